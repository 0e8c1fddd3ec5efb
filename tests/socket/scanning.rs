//! `SCAN`'s guarantee, across shards and while the tables change size.

use std::collections::HashSet;

use crate::harness::on_one_and_four_shards;

#[test]
fn a_key_that_is_there_throughout_is_listed_while_others_come_and_go() {
    const LASTING: usize = 2000;
    const PASSING_PER_CALL: usize = 400;
    const CALLS_PER_WAVE: usize = 25;
    on_one_and_four_shards(&[], |server| {
        let mut client = server.client();
        client.pipeline((0..LASTING).map(|number| format!("SET lasting:{number} v")));
        let (mut cursor, mut listed) = ("0".to_owned(), HashSet::new());
        for call in 0.. {
            let reply = client.call(&["SCAN", &cursor, "MATCH", "lasting:*", "COUNT", "80"]);
            cursor = reply.items()[0].text();
            listed.extend(reply.items()[1].items().iter().map(|key| key.text()));
            if cursor == "0" {
                assert!(call > 2 * CALLS_PER_WAVE, "the tables grew and shrank meanwhile");
                break;
            }
            let is_rising = (call / CALLS_PER_WAVE).is_multiple_of(2);
            client.pipeline((0..PASSING_PER_CALL).map(|number| {
                let key = format!("passing:{}:{number}", call % CALLS_PER_WAVE);
                if is_rising { format!("SET {key} v") } else { format!("DEL {key}") }
            }));
        }
        assert_eq!(listed.len(), LASTING);
    });
}

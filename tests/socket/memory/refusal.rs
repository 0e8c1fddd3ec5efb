//! With nothing to evict, a write is refused whole or not at all. `transcripts/memory.txt` has the rules.

use super::*;
use crate::harness::{assert_error, on_one_and_four_shards};

const KEYS_PER_WRITE: usize = 8;

/// Writes groups of keys in one way until that is refused, and returns how many groups were taken.
fn write_until_refused(client: &mut Client, way: &str) -> usize {
    let value = "x".repeat(500);
    let write = |client: &mut Client, group: usize| {
        let keys = (0..KEYS_PER_WRITE).map(|key| format!("{way}:{group}:{key}"));
        let pairs: Vec<_> = keys.map(|key| format!("{key} {value}")).collect();
        match way {
            "mset" => client.pipeline([format!("MSET {}", pairs.join(" "))]).remove(0),
            "exec" => client.transaction(pairs.iter().map(|pair| format!("SET {pair}"))),
            _ => {
                let script = "for i = 1, #ARGV, 2 do redis.call('SET', ARGV[i], ARGV[i + 1]) end";
                let words = pairs.iter().flat_map(|pair| pair.split(' '));
                client.call(&["EVAL", script, "0"].into_iter().chain(words).collect::<Vec<_>>())
            }
        }
    };
    let is_refused = |&group: &usize| match write(client, group) {
        Value::Error(text) => {
            assert!(text.starts_with(b"OOM") || text.starts_with(b"EXECABORT"));
            true
        }
        _ => false,
    };
    (0..5000).find(is_refused).expect("memory runs out")
}

#[test]
fn racing_writes_stop_at_the_limit_and_none_is_torn() {
    const WAYS: [&str; 3] = ["mset", "exec", "script"];
    on_one_and_four_shards(&["--maxmemory", "6mb"], |server| {
        let taken = std::thread::scope(|scope| {
            let writers =
                WAYS.map(|way| scope.spawn(move || write_until_refused(&mut server.client(), way)));
            writers.map(|writer| writer.join().unwrap())
        });
        let client = &mut server.client();
        assert!((5 * MB..7 * MB).contains(&number(client, "used_memory_peak")));
        assert_eq!(
            WAYS.map(|way| count_keys(client, way)),
            taken.map(|groups| groups * KEYS_PER_WRITE)
        );
    });
}

#[test]
fn deleting_makes_room_when_no_key_may_be_evicted() {
    on_one_and_four_shards(&["--maxmemory-policy", "volatile-lru"], |server| {
        let client = &mut server.client();
        fill(client, "", 100, 100_000);
        client.ok(&["SET", "passing", "v", "EX", "1000"]);
        set_limit(client, 5 * MB);
        assert_error(client.call(&["SET", "k", "v"]), "OOM");
        assert_eq!(count_keys(client, ""), 100);
        wait_until("the excess is timed", || number(client, "current_eviction_exceeded_time") > 0);
        repeat(client, 90, "DEL #");
        client.ok(&["SET", "k", "v"]);
        assert_eq!(number(client, "current_eviction_exceeded_time"), 0);
        assert!(number(client, "total_eviction_exceeded_time") > 0);
    });
}

#[test]
fn pipelined_commands_that_make_much_out_of_little_stop_near_the_limit() {
    for line in ["SETRANGE k# 2000000 x", "SETBIT k# 16000000 1", "BITOP NOT k# source"] {
        on_one_and_four_shards(&["--maxmemory", "10mb"], |server| {
            let mut client = server.client();
            client.call(&["SETRANGE", "source", "2000000", "x"]);
            let replies = client.pipeline((0..40).map(|n| line.replace('#', &n.to_string())));
            assert_error(replies[39].clone(), "OOM");
            assert!(number(&mut client, "used_memory") < 16 * MB);
        });
    }
}

#[test]
fn so_do_pipelined_scripts() {
    let script = "return redis.call('SETRANGE', KEYS[1], 1000000, 'x')";
    on_one_and_four_shards(&["--maxmemory", "10mb"], |server| {
        let mut client = server.client();
        let digest = client.call(&["SCRIPT", "LOAD", script]).text();
        let replies = client.pipeline((0..100).map(|n| format!("EVALSHA {digest} 1 k{n}")));
        assert_error(replies[99].clone(), "OOM");
        assert!(number(&mut client, "used_memory") < 14 * MB);
    });
}

#[test]
fn replies_that_were_sent_take_no_room() {
    on_one_and_four_shards(&[], |server| {
        let client = &mut server.client();
        fill(client, "", 200, 2000);
        let used = number(client, "used_memory");
        set_limit(client, used + MB / 4);
        repeat(client, 200, "GET #");
        client.ok(&["SET", "k", "v"]);
    });
}

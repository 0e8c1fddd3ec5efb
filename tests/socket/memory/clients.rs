//! `maxmemory-clients` closes the clients that hold the most.

use super::*;
use crate::harness::{encode, on_one_and_four_shards};

const LIMIT: &[&str] = &["--maxmemory-clients", "3mb"];

/// Queues so many kilobytes in a transaction, and tells whether the connection lasted.
fn hold(client: &mut Client, kilobytes: usize) -> bool {
    let write = encode(&["SET", "k", &"x".repeat(100_000)]);
    let mut requests = [encode(&["MULTI"])].into_iter().chain(vec![write; kilobytes / 100]);
    requests.all(|request| {
        client.try_send_bytes(&request).is_ok() && client.try_read().unwrap().is_some()
    })
}

#[test]
fn the_largest_client_goes_whichever_worker_has_it() {
    on_one_and_four_shards(LIMIT, |server| {
        let [mut large, mut small, mut other, mut observer] = [(); 4].map(|()| server.client());
        assert!(hold(&mut large, 2000) && hold(&mut small, 700));
        assert!(number(&mut observer, "mem_clients_normal") > 2_700_000);
        assert_eq!(number(&mut observer, "evicted_clients"), 0);
        assert!(hold(&mut other, 700));
        assert_eq!(large.try_read().unwrap(), None);
        assert_eq!([small, other].map(|mut it| it.call(&["EXEC"]).items().len()), [7, 7]);
        assert_eq!(number(&mut observer, "evicted_clients"), 1);
    });
}

#[test]
fn unread_replies_and_unfinished_requests_count() {
    on_one_and_four_shards(LIMIT, |server| {
        let [mut deaf, mut endless, mut observer] = [(); 3].map(|()| server.client());
        fill(&mut observer, "", 1, MB);
        deaf.send_bytes(&encode(&["GET", "0"]).repeat(100));
        wait_until("one is evicted", || number(&mut observer, "evicted_clients") == 1);
        _ = endless.try_send_bytes(&encode(&["SET", "k", &"x".repeat(8 * MB)])[..4 * MB]);
        wait_until("both are", || number(&mut observer, "evicted_clients") == 2);
    });
}

#[test]
fn a_client_may_ask_to_be_spared() {
    on_one_and_four_shards(&["--maxmemory", "100mb", "--maxmemory-clients", "2%"], |server| {
        let client = &mut server.client();
        client.ok(&["CLIENT", "NO-EVICT", "on"]);
        assert!(hold(client, 4000));
        client.ok(&["DISCARD"]);
        client.ok(&["CLIENT", "NO-EVICT", "off"]);
        assert!(!hold(client, 4000));
    });
}

#[test]
fn a_new_limit_reaches_idle_clients_and_what_their_sessions_hold() {
    on_one_and_four_shards(&[], |server| {
        let [mut queuer, mut watcher, mut subscriber, mut admin] =
            [(); 4].map(|()| server.client());
        assert!(hold(&mut queuer, 1000));
        repeat(&mut watcher, 2000, "WATCH #");
        repeat(&mut subscriber, 2000, "SUBSCRIBE #");
        admin.ok(&["CONFIG", "SET", "maxmemory-clients", "200kb"]);
        assert_eq!(
            [queuer, watcher, subscriber].map(|mut it| it.try_read().unwrap()),
            [None, None, None]
        );
    });
}

#[test]
fn a_request_that_just_passes_the_limit_does_not_run() {
    on_one_and_four_shards(LIMIT, |server| {
        let [mut greedy, mut observer] = [(); 2].map(|()| server.client());
        _ = greedy.try_send_bytes(&encode(&["SET", "k", &"x".repeat(3 * MB)]));
        assert_eq!(greedy.try_read().unwrap(), None);
        assert_eq!(observer.call(&["EXISTS", "k"]), Value::Int(0));
    });
}

//! Eviction takes the right keys, and no more of them than it must.

use std::collections::BTreeSet;

use super::*;
use crate::harness::{Server, encode, on_one_and_four_shards};

const LRU: &[&str] = &["--maxmemory-policy", "allkeys-lru"];

/// Like [`fill`], with a lifetime in milliseconds and the options of `RESTORE`.
fn restore(client: &mut Client, prefix: &str, count: usize, lifetime: &str, options: &[&str]) {
    client.ok(&["SET", "model", &"x".repeat(2000)]);
    let Value::Bulk(payload) = client.call(&["DUMP", "model"]) else { panic!("there is no dump") };
    client.call(&["DEL", "model"]);
    for number in 0..count {
        let key = format!("{prefix}{number}");
        let words = [&b"RESTORE"[..], key.as_bytes(), lifetime.as_bytes(), &payload];
        let options = options.iter().map(|word| word.as_bytes());
        client.send_bytes(&encode(&words.into_iter().chain(options).collect::<Vec<_>>()));
    }
    (0..count).for_each(|_| assert_eq!(client.read(), Value::ok()));
}

/// Stages keys that the policy should value and others, with deadlines and without, and makes room for a tenth.
fn check_policy(client: &mut Client, scope: &str, ranking: &str) {
    const EACH: usize = 500;
    let policy = format!("{scope}-{ranking}");
    client.ok(&["CONFIG", "SET", "maxmemory", "0", "maxmemory-policy", &policy]);
    client.ok(&["FLUSHALL"]);
    let (long, short) = ("90000000", "9000000");
    // Only `ttl` values the keys with the longer lives.
    let (dear_life, cheap_life) = if ranking == "ttl" { (long, short) } else { (short, long) };
    let classes =
        [("dear:t", dear_life), ("cheap:t", cheap_life), ("dear:p", "0"), ("cheap:p", "0")];
    for (prefix, lifetime) in classes {
        let is_dear = prefix.starts_with("dear");
        let (options, command) = match (ranking, is_dear) {
            ("lfu", true) => (["FREQ", "100"], "TYPE k"),
            ("lfu", false) => (["FREQ", "1"], "STRLEN k"),
            ("lrm", true) => (["IDLETIME", "9000"], "SETRANGE k 0 y"),
            ("lru", true) => (["IDLETIME", "9000"], "STRLEN k"),
            ("lrm" | "ttl", false) => (["IDLETIME", "5000"], "STRLEN k"),
            _ => (["IDLETIME", "5000"], "TYPE k"),
        };
        restore(client, prefix, EACH, lifetime, &options);
        repeat(client, EACH, &command.replace('k', &format!("{prefix}#")));
    }
    // Buffers may come and go meanwhile, so the limit falls until keys have gone.
    while client.call(&["DBSIZE"]).int() as usize > 4 * EACH - 150 {
        let used = number(client, "used_memory");
        set_limit(client, used - 100_000);
    }
    set_limit(client, 0);
    let lost = classes.map(|(prefix, _)| EACH - count_keys(client, prefix));
    let total: usize = lost.iter().sum();
    for ((prefix, _), of_class) in classes.into_iter().zip(lost) {
        let expected = match (scope, ranking, prefix) {
            ("volatile", _, "dear:p" | "cheap:p") => 0..=0,
            (_, "random", _) => total / 20..=total,
            // One of the two may be a second older, and bear it all.
            (_, _, "cheap:t" | "cheap:p") => 0..=total,
            _ => 0..=total / 10,
        };
        assert!(expected.contains(&of_class), "{policy} took {lost:?} of {classes:?}");
    }
}

#[test]
fn every_policy_for_all_keys_takes_those_that_it_values_least() {
    on_one_and_four_shards(&[], |server| {
        for ranking in ["lru", "lrm", "lfu", "random"] {
            check_policy(&mut server.client(), "allkeys", ranking);
        }
    });
}

#[test]
fn every_volatile_policy_does_so_among_keys_with_deadlines() {
    on_one_and_four_shards(&[], |server| {
        for ranking in ["lru", "lrm", "lfu", "random", "ttl"] {
            check_policy(&mut server.client(), "volatile", ranking);
        }
    });
}

#[test]
fn a_few_megabytes_hold_a_cache_while_many_clients_write() {
    on_one_and_four_shards(&[LRU, &["--maxmemory", "4mb"]].concat(), |server| {
        std::thread::scope(|scope| {
            for writer in 0..4 {
                scope.spawn(move || fill(&mut server.client(), &format!("{writer}:"), 4000, 1000));
            }
        });
        let client = &mut server.client();
        await_use_below(client, 4 * MB);
        set_limit(client, 0);
        let kept = count_keys(client, "");
        assert!(kept > 1500, "{kept}");
        assert_eq!(kept + number(client, "evicted_keys"), 16_000);
        assert!(number(client, "used_memory_peak") < 6 * MB);
    });
}

#[test]
fn one_shard_and_one_database_take_their_room_from_all_others() {
    on_one_and_four_shards(LRU, |server| {
        let client = &mut server.client();
        for db in ["1", "2", "15"] {
            client.ok(&["SELECT", db]);
            restore(client, "old", 1000, "0", &["IDLETIME", "5000"]);
        }
        let limit = number(client, "used_memory");
        set_limit(client, limit);
        client.ok(&["SELECT", "0"]);
        fill(client, "{one}", 1500, 2000);
        assert!(count_keys(client, "{one}") > 1400);
        fill(client, "{one}more", 6000, 2000);
        await_use_below(client, limit);
        assert!(count_keys(client, "{one}") > 2400);
        for db in ["1", "2", "15"] {
            client.ok(&["SELECT", db]);
            assert!(count_keys(client, "old") < 50);
        }
    });
}

#[test]
fn evictions_reach_the_log_and_its_buffers_cause_none() {
    for shards in [1, 4] {
        let logging = ["--appendonly", "yes"];
        let server = Server::start(shards, &[LRU, &logging, &["--maxmemory", "8mb"]].concat());
        let client = &mut server.client();
        fill(client, "", 8000, 2000);
        set_limit(client, 0);
        let keys =
            |client: &mut Client| BTreeSet::from_iter(client.call(&["KEYS", "*"]).items().to_vec());
        let kept = keys(client);
        assert!((2200..4200).contains(&kept.len()), "{}", kept.len());
        assert!(keys(&mut server.restart(2, &logging).client()) == kept);
    }
}

/// Fills 12 MB, leaves 3 MB of room, and checks that `burden` costs no key.
fn assert_evicts_nothing(value_bytes: usize, burden: impl Fn(&mut Client, usize)) {
    on_one_and_four_shards(LRU, |server| {
        let (client, count) = (&mut server.client(), 12 * MB / value_bytes);
        fill(client, "", count, value_bytes);
        let limit = number(client, "used_memory") + 3 * MB;
        set_limit(client, limit);
        burden(client, limit);
        fill(client, "", count, value_bytes);
        assert_eq!(number(client, "evicted_keys"), 0);
    });
}

#[test]
fn the_copies_of_a_snapshot_evict_nothing() {
    for value_bytes in [3000, 100_000] {
        assert_evicts_nothing(value_bytes, |client, _| _ = client.call(&["BGSAVE"]));
        assert_evicts_nothing(value_bytes, |client, _| _ = client.pipeline(["BGSAVE", "FLUSHDB"]));
    }
}

#[test]
fn a_value_that_is_being_freed_evicts_nothing() {
    assert_evicts_nothing(100_000, |client, limit| {
        set_limit(client, 0);
        client.call(&["SETRANGE", "huge", "50000000", "x"]);
        client.transaction(["UNLINK huge".into(), format!("CONFIG SET maxmemory {limit}")]);
    });
}

#[test]
fn the_garbage_of_a_script_evicts_nothing() {
    assert_evicts_nothing(100_000, |client, _| {
        let script = "return #string.rep(string.rep('x', 1000), 5000)";
        assert_eq!(client.call(&["EVAL", script, "0"]), Value::Int(5_000_000));
    });
}

#[test]
fn replies_that_share_large_values_evict_nothing() {
    assert_evicts_nothing(100_000, |client, _| _ = repeat(client, 120, "GET #"));
}

#[test]
fn bulk_writers_that_add_no_data_evict_nothing_and_are_not_refused() {
    const KEYS: usize = 400;
    const WRITES: usize = 600;
    let requests = &encode(&["SET", "0", &"x".repeat(10_000)]).repeat(WRITES);
    for policy in ["allkeys-lru", "noeviction"] {
        on_one_and_four_shards(&["--maxmemory", "8mb", "--maxmemory-policy", policy], |server| {
            fill(&mut server.client(), "", KEYS, 10_000);
            let write = || {
                let mut client = server.client();
                client.send_bytes(requests);
                (0..WRITES).for_each(|_| assert_eq!(client.read(), Value::ok()));
            };
            std::thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(write)));
            assert_eq!(count_keys(&mut server.client(), ""), KEYS);
        });
    }
}

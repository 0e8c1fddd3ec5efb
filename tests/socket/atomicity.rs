//! At any shard count, clients that race each other see only what a single-threaded Redis could have shown.
//!
//! Writers do a fixed amount of work over keys on many shards, while observers check an invariant until they end.

use std::collections::HashSet;
use std::sync::Mutex;
use std::thread;

use crate::harness::{Client, Server, Value};

/// The last is far more than a test machine has cores, so workers are preempted at awkward moments.
const SHARD_COUNTS: [usize; 3] = [1, 4, 32];
const KEY_COUNT: usize = 16;
const ROUNDS: usize = 200;
const OBSERVERS: usize = 2;

fn at_each_shard_count(test: impl Fn(&Server)) {
    for shards in SHARD_COUNTS {
        eprintln!("with --shards {shards}");
        test(&Server::start(shards, &[]));
    }
}

/// Calls `write(client, writer, round)` for each round on each writer's thread, and `observe` meanwhile.
fn race(
    server: &Server,
    writers: usize,
    write: impl Fn(&mut Client, usize, usize) + Sync,
    observe: impl Fn(&mut Client) + Sync,
) {
    let write = &write;
    thread::scope(|scope| {
        let start = |writer| {
            let mut client = server.client();
            scope.spawn(move || (1..=ROUNDS).for_each(|round| write(&mut client, writer, round)))
        };
        let writers: Vec<_> = (0..writers).map(start).collect();
        let keep_observing = || {
            let mut client = server.client();
            while !writers.iter().all(|writer| writer.is_finished()) {
                observe(&mut client);
            }
            observe(&mut client);
        };
        thread::scope(|scope| (0..OBSERVERS).for_each(|_| drop(scope.spawn(keep_observing))));
    });
}

fn keys() -> impl DoubleEndedIterator<Item = String> {
    (0..KEY_COUNT).map(|number| format!("key:{number}"))
}

/// `name key:0 key:1 …`
fn on_all_keys(name: &str) -> String {
    keys().fold(name.to_owned(), |line, key| format!("{line} {key}"))
}

/// `name key:0 value key:1 value …`
fn setting_all_keys(name: &str, value: impl std::fmt::Display) -> String {
    keys().fold(name.to_owned(), |line, key| format!("{line} {key} {value}"))
}

/// Asserts that all the keys have one value, or are all missing, and returns that.
fn common_value(client: &mut Client) -> Value {
    let reply = client.pipeline([on_all_keys("MGET")]).remove(0);
    assert_eq!(
        reply.items(),
        vec![reply.items()[0].clone(); KEY_COUNT],
        "a write was seen in part"
    );
    reply.items()[0].clone()
}

fn number(value: &Value) -> usize {
    if *value == Value::Nil { 0 } else { value.text().parse().unwrap() }
}

#[track_caller]
fn assert_all_ok(replies: Vec<Value>) {
    assert_eq!(replies, vec![Value::ok(); replies.len()]);
}

#[test]
fn mset_and_del_are_never_torn() {
    at_each_shard_count(|server| {
        let write = |client: &mut Client, writer, round| {
            let set = |step| setting_all_keys("MSET", format!("{writer}.{round}.{step}"));
            let replies = client.pipeline([set(1), on_all_keys("DEL"), set(2), set(3)]);
            assert!(
                [0, KEY_COUNT as i64].map(Value::Int).contains(&replies[1]),
                "DEL removed {}",
                replies[1]
            );
        };
        race(server, 3, write, |client| drop(common_value(client)));
    });
}

#[test]
fn rename_is_never_seen_halfway() {
    at_each_shard_count(|server| {
        server.client().ok(&["SET", "key:0", "token"]);
        // The writers pass one token round a ring in opposite directions, so they want shards in opposite orders.
        let write = |client: &mut Client, writer: usize, _| {
            let next = |from| (from + [1, KEY_COUNT - 1][writer]) % KEY_COUNT;
            for reply in client.pipeline(
                (0..KEY_COUNT).map(|from| format!("RENAME key:{from} key:{}", next(from))),
            ) {
                assert!(
                    ["+OK", "-ERR no such key"].contains(&reply.to_string().as_str()),
                    "{reply}"
                );
            }
        };
        race(server, 2, write, |client| {
            assert_eq!(client.pipeline([on_all_keys("EXISTS")]), [Value::Int(1)])
        });
    });
}

#[test]
fn msetnx_has_one_winner_and_is_never_seen_halfway() {
    at_each_shard_count(|server| {
        let write = |client: &mut Client, writer, _| match client
            .pipeline([setting_all_keys("MSETNX", writer)])[..]
        {
            [Value::Int(0)] => {}
            [Value::Int(1)] => {
                assert_eq!(number(&common_value(client)), writer);
                assert_eq!(client.pipeline([on_all_keys("DEL")]), [Value::Int(KEY_COUNT as i64)]);
            }
            ref other => panic!("MSETNX answered {other:?}"),
        };
        race(server, 3, write, |client| drop(common_value(client)));
    });
}

/// Each key is the flag for the data in the key before it.
#[test]
fn a_pipelined_flag_is_never_seen_before_its_data() {
    at_each_shard_count(|server| {
        let write =
            |client: &mut Client, _, round| {
                let versions = 4 * round..4 * (round + 1);
                assert_all_ok(client.pipeline(
                    versions.flat_map(|n| keys().map(move |key| format!("SET {key} {n}"))),
                ));
            };
        race(server, 1, write, |client| {
            let flags_first = client.pipeline(keys().rev().map(|key| format!("GET {key}")));
            assert!(flags_first.iter().map(number).is_sorted(), "{flags_first:?}");
            let at_once = client.pipeline([on_all_keys("MGET")]).remove(0);
            assert!(at_once.items().iter().rev().map(number).is_sorted(), "{at_once}");
        });
    });
}

#[test]
fn an_acknowledged_write_is_seen_by_every_connection() {
    at_each_shard_count(|server| {
        let mut clients: Vec<_> = (0..5).map(|_| server.client()).collect();
        for (round, key) in (0..ROUNDS).zip(keys().collect::<Vec<_>>().iter().cycle()) {
            clients[round % 5].ok(&["SET", key, &round.to_string()]);
            assert_eq!(number(&clients[(round + 2) % 5].call(&["GET", key])), round);
        }
    });
}

#[test]
fn every_increment_counts_once() {
    let writers = 4;
    at_each_shard_count(|server| {
        let results = Mutex::new(HashSet::new());
        let write = |client: &mut Client, _, _| {
            for (key, reply) in keys().zip(client.pipeline(keys().map(|key| format!("INCR {key}"))))
            {
                assert!(
                    results.lock().unwrap().insert(format!("{key} {reply}")),
                    "{key} reached {reply} twice"
                );
            }
        };
        race(server, writers, write, |client| {
            let twice = client.pipeline(["GET key:0", "GET key:0"]);
            assert!(twice.iter().map(number).is_sorted(), "{twice:?}");
        });
        assert_eq!(number(&common_value(&mut server.client())), writers * ROUNDS);
    });
}

#[test]
fn a_pipeline_of_every_kind_of_command_stays_in_order() {
    at_each_shard_count(|server| {
        let write = |client: &mut Client, writer: usize, round| {
            let [a, b, c] = ["a", "b", "c"].map(|name| format!("{name}:{writer}:{round}"));
            let (directive, setting) = (["timeout", "maxclients"][writer], 500 + round);
            let (lines, expected): (Vec<_>, Vec<_>) = [
                (format!("SET {a} 1"), "+OK"),
                (format!("MSET {b} 10 {c} 20"), "+OK"),
                (format!("RENAME {a} {b}"), "+OK"),
                (format!("INCR {b}"), ":2"),
                (format!("CONFIG SET {directive} {setting}"), "+OK"),
                (format!("MGET {a} {b} {c}"), r#"[nil "2" "20"]"#),
                (format!("CONFIG GET {directive}"), &format!(r#"["{directive}" "{setting}"]"#)),
                ("SELECT 1".into(), "+OK"),
                (format!("MSETNX {a} 5 {b} 6"), ":1"),
                (format!("MOVE {a} 0"), ":1"),
                ("SELECT 0".into(), "+OK"),
                (format!("INCR {a}"), ":6"),
                (setting_all_keys("MSET", &a), "+OK"),
                (format!("DEL {a} {b} {c}"), ":3"),
            ]
            .map(|(line, reply)| (line, reply.to_owned()))
            .into_iter()
            .unzip();
            assert_eq!(
                client.pipeline(lines).iter().map(Value::to_string).collect::<Vec<_>>(),
                expected
            );
        };
        race(server, 2, write, |client| drop(common_value(client)));
    });
}

#[test]
fn flushall_is_atomic() {
    at_each_shard_count(|server| {
        let write = |client: &mut Client, writer: usize, round| {
            let flush = ["FLUSHALL SYNC", "FLUSHALL ASYNC", "FLUSHDB"][writer].to_owned();
            assert_all_ok(client.pipeline([flush, setting_all_keys("MSET", round)]));
        };
        race(server, 3, write, |client| {
            common_value(client);
            let size = client.call(&["DBSIZE"]);
            assert!([0, KEY_COUNT as i64].map(Value::Int).contains(&size), "DBSIZE was {size}");
        });
    });
}

#[test]
fn swapdb_is_atomic() {
    at_each_shard_count(|server| {
        let fill =
            [setting_all_keys("MSET", "zero"), "SELECT 1".into(), setting_all_keys("MSET", "one")];
        assert_all_ok(server.client().pipeline(fill));
        let write = |client: &mut Client, _, _| client.ok(&["SWAPDB", "0", "1"]);
        race(server, 2, write, |client| assert_ne!(common_value(client), Value::Nil));
        assert_eq!(common_value(&mut server.client()), Value::bulk("zero"));
    });
}

#[test]
fn scan_returns_every_stable_key_while_the_table_grows_and_shrinks() {
    let batch = |name: &str, prefix: &str, value: &str| {
        format!(
            "{name} {}",
            (0..500).map(|n| format!("{prefix}:{n}{value}")).collect::<Vec<_>>().join(" ")
        )
    };
    at_each_shard_count(|server| {
        let mut client = server.client();
        client.pipeline([batch("MSET", "stable", " v")]);
        // The table changes its size sixtyfold, a batch after each call, early in each scan.
        for (name, value, count) in [("MSET", " v", "20"), ("DEL", "", "200")] {
            let mut changes = (0..60).map(|number| batch(name, &number.to_string(), value));
            let (mut cursor, mut stable) = ("0".to_owned(), HashSet::new());
            loop {
                let count = if changes.len() > 0 { count } else { "500" };
                let reply = client.call(&["SCAN", &cursor, "COUNT", count]);
                stable.extend(
                    reply.items()[1]
                        .items()
                        .iter()
                        .map(Value::text)
                        .filter(|key| key.starts_with("stable")),
                );
                cursor = reply.items()[0].text();
                if cursor == "0" {
                    break;
                }
                client.pipeline(changes.next());
            }
            assert_eq!(stable.len(), 500, "during {name}");
            client.pipeline(changes);
        }
        assert_eq!(client.call(&["DBSIZE"]), Value::Int(500));
    });
}

//! The values of `INFO` follow what happens, summed over all shards and workers.

use crate::harness::{Client, Program, Server, on_one_and_four_shards, wait_until};

fn number(client: &mut Client, field: &str) -> u64 {
    client.info("all", field).parse().unwrap()
}

/// One number of a value like `keys=3,expires=1`.
pub fn part(value: &str, name: &str) -> u64 {
    let found = value.split(',').find_map(|part| part.strip_prefix(name)?.strip_prefix('='));
    found.unwrap().parse().unwrap()
}

#[test]
fn the_server_section_identifies_the_process() {
    let run_ids = [1, 4].map(|shards| {
        let server = Server::start(shards, &[]);
        let mut client = server.client();
        assert_eq!(client.info("server", "process_id"), server.pid().as_raw_pid().to_string());
        assert_eq!(number(&mut client, "tcp_port"), u64::from(server.address().port()));
        let executable = Program::under_test(shards).path().canonicalize().unwrap();
        assert_eq!(client.info("server", "executable"), executable.to_str().unwrap());
        assert_eq!(client.info("server", "config_file"), "");
        client.info("server", "run_id")
    });
    assert_ne!(run_ids[0], run_ids[1]);
    assert!(run_ids.iter().all(|id| id.len() == 40 && id.chars().all(|c| c.is_ascii_hexdigit())));
}

#[test]
fn totals_count_from_their_reset() {
    on_one_and_four_shards(&[], |server| {
        let mut client = server.client();
        client.pipeline(["SET a text", "GET a", "GET b", "NOSUCH", "INCR a", "CONFIG RESETSTAT"]);
        for _ in 0..4 {
            server.client().pipeline(["MGET a b c", "INCR a", "NOSUCH"]);
        }
        for (field, total) in [
            ("total_commands_processed", 9),
            ("total_connections_received", 4),
            ("keyspace_hits", 4),
            ("keyspace_misses", 8),
            ("total_error_replies", 8),
            ("rdb_changes_since_last_save", 1),
            ("expired_keys", 0),
        ] {
            assert_eq!(number(&mut client, field), total, "{field}");
        }
        client.pipeline((0..20).map(|key| format!("SET {key} v PX 1")));
        wait_until("all have expired", || number(&mut client, "expired_keys") == 20);
    });
}

#[test]
fn the_totals_of_background_work_are_reset_too() {
    let server = Server::start(2, &[]);
    let mut client = server.client();
    client.pipeline(["SET k v", "FLUSHDB ASYNC", "SAVE", "BGREWRITEAOF"]);
    let totals = ["rdb_saves", "aof_rewrites", "lazyfreed_objects"];
    wait_until("each has counted", || totals.iter().all(|field| number(&mut client, field) > 0));
    wait_until("all is freed", || number(&mut client, "lazyfree_pending_objects") == 0);
    client.ok(&["CONFIG", "RESETSTAT"]);
    assert_eq!(totals.map(|field| number(&mut client, field)), [0; 3]);
}

#[test]
fn the_keyspace_section_counts_keys_and_deadlines() {
    on_one_and_four_shards(&[], |server| {
        let mut client = server.client();
        client.pipeline(["SET k v", "SELECT 9", "MSET a 1 b 2 c 3"]);
        client.pipeline((0..10).map(|key| format!("SET {key} v EX 1000")));
        assert!(client.info("keyspace", "db0").starts_with("keys=1,expires=0,avg_ttl=0"));
        assert!(client.info("keyspace", "db9").starts_with("keys=13,expires=10,"));
        wait_until("the mean time to live is known", || {
            (900_000..=1_000_000).contains(&part(&client.info("keyspace", "db9"), "avg_ttl"))
        });
    });
}

#[test]
fn memory_and_cpu_time_follow_use() {
    const BYTES: usize = 32 << 20;
    let server = Server::start(4, &[]);
    let mut client = server.client();
    let before = number(&mut client, "used_memory");
    client.ok(&["SET", "k", &"x".repeat(BYTES)]);
    assert!(number(&mut client, "used_memory") > before + BYTES as u64 * 9 / 10);
    wait_until("it is resident", || number(&mut client, "used_memory_rss") > BYTES as u64);
    assert!(client.info("memory", "used_memory_human").ends_with('M'));
    client.ok(&["FLUSHALL"]);
    wait_until("it is freed", || number(&mut client, "used_memory") < before + BYTES as u64 / 2);
    wait_until("time was spent", || client.info("cpu", "used_cpu_user") != "0.000000");
}

#[test]
fn the_shards_section_adds_up() {
    let server = Server::spawn(Program::Tutti { shards: 4 }, &[], |_| {}).ready();
    let mut client = server.client();
    client.pipeline((0..100).map(|key| format!("SET {key} v")));
    let shards = [0, 1, 2, 3].map(|number| client.info("shards", &format!("shard{number}")));
    let total = |name| shards.iter().map(|shard| part(shard, name)).sum::<u64>();
    assert_eq!(["clients", "keys", "changes"].map(total), [1, 100, 100]);
    assert!(shards.iter().all(|shard| part(shard, "keys") > 0));
}

#[test]
fn calls_are_counted_exactly_however_they_run() {
    on_one_and_four_shards(&[], |server| {
        for _ in 0..4 {
            let mut client = server.client();
            client.pipeline((0..100).map(|key| format!("SET {key} v")));
            client.pipeline((0..50).flat_map(|key| [format!("GET {key}"), format!("INCR {key}")]));
            client.pipeline([
                "MGET 1 2 3 4",
                "LRANGE a 0 1",
                "LRANGE b 0 1",
                "LRANGE 1 0 1",
                "GET",
            ]);
            client.transaction(["GET 1", "MGET 1 2 3", "RENAME 1 1"]);
            client.call(&["EVAL", "for i = 1, 10 do redis.call('GET', KEYS[1]) end", "1", "k"]);
        }
        let mut client = server.client();
        for (command, counts) in [
            ("set", [400, 0, 0]),
            ("get", [244, 4, 0]),
            ("incr", [200, 0, 200]),
            ("mget", [8, 0, 0]),
            ("lrange", [12, 0, 4]),
            ("rename", [4, 0, 0]),
            ("exec", [4, 0, 0]),
            ("eval", [4, 0, 0]),
        ] {
            let line = client.info("commandstats", &format!("cmdstat_{command}"));
            let counted = ["calls", "rejected_calls", "failed_calls"].map(|name| part(&line, name));
            assert_eq!(counted, counts, "{command}");
        }
        assert!(part(&client.info("commandstats", "cmdstat_set"), "usec") > 0);
        assert_eq!(client.info("errorstats", "errorstat_ERR"), "count=204");
    });
}

#[test]
fn rates_rise_with_work_and_fall_without() {
    let server = Server::start(4, &[]);
    let mut client = server.client();
    wait_until("the rates have risen", || {
        client.pipeline(["GET k"; 1000]);
        number(&mut client, "instantaneous_ops_per_sec") > 100
            && client.info("stats", "instantaneous_input_kbps") != "0.00"
    });
    assert!(number(&mut client, "total_reads_processed") > 0);
    assert!(number(&mut client, "total_writes_processed") > 0);
    wait_until("they have fallen", || number(&mut client, "instantaneous_ops_per_sec") < 100);
}

#[test]
fn the_shards_section_tells_where_time_went_and_who_borrowed() {
    let server = Server::spawn(Program::Tutti { shards: 4 }, &[], |_| {}).ready();
    let mut client = server.client();
    let spin = "for i = 1, 1e6 do end";
    let [keeper, borrower] = [spin.into(), format!("{spin} return redis.call('DBSIZE')")]
        .map(|script: String| client.call(&["SCRIPT", "LOAD", &script]).text());
    let spent = |client: &mut Client, command, name| {
        let micros = part(&client.info("commandstats", command), "usec");
        let shards = [0, 1, 2, 3].map(|number| client.info("shards", &format!("shard{number}")));
        shards.iter().filter(|shard| part(shard, name) >= micros).count()
    };
    client.call(&["EVALSHA", &keeper, "1", "k"]);
    assert!(spent(&mut client, "cmdstat_evalsha", "busy_usec") >= 1);
    client.pipeline([(); 3].map(|()| format!("EVALSHA_RO {borrower} 0")));
    assert_eq!(spent(&mut client, "cmdstat_evalsha_ro", "lent_usec"), 4);
    assert_eq!(client.info("shards", &format!("borrower_{borrower}")), "runs=3");
    assert_eq!(client.info("shards", "borrowing_scripts"), "1");
    client.ok(&["CONFIG", "RESETSTAT"]);
    assert_eq!(client.info("shards", "borrowing_scripts"), "0");
}

#[cfg(feature = "reference")]
#[test]
fn fields_and_sections_have_the_names_that_redis_gives_them() {
    let tutti = Server::spawn(Program::Tutti { shards: 1 }, &[], |_| {}).ready();
    let redis = Server::spawn(Program::Redis, &[], |_| {}).ready();
    let [ours, theirs] = [tutti, redis].map(|server| {
        let report = server.client().call(&["INFO"]).text();
        report.lines().map(|line| line.split(':').next().unwrap().to_owned()).collect::<Vec<_>>()
    });
    let only_ours: Vec<_> = ours.iter().filter(|name| !theirs.contains(name)).collect();
    assert_eq!(
        only_ours,
        [
            "tutti_version",
            "io_driver",
            "shards",
            "# Shards",
            "shard0",
            "serving_workers",
            "borrowing_scripts"
        ]
    );
}

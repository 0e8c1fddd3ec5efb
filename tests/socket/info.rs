//! The values of `INFO` follow what happens, summed over all shards and workers.

use crate::harness::{Client, Program, Server, on_one_and_four_shards, wait_until};

fn number(client: &mut Client, field: &str) -> u64 {
    client.info("all", field).parse().unwrap()
}

/// One number of a value like `keys=3,expires=1`.
fn part(value: &str, name: &str) -> u64 {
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
    assert_eq!(only_ours, ["tutti_version", "io_driver", "shards", "# Shards", "shard0"]);
}

//! `INFO` and `MEMORY` tell the truth, and what is freed goes back.

use super::*;
use crate::harness::{Server, on_one_and_four_shards};

/// One part of each shard's line.
fn of_shards(client: &mut Client, name: &str) -> Vec<usize> {
    let report = client.call(&["INFO", "shards"]).text();
    let parts =
        report.split([',', '\r']).filter_map(|part| part.strip_prefix(name)?.strip_prefix('='));
    parts.map(|number| number.parse().unwrap()).collect()
}

#[test]
fn the_peak_is_caught_within_one_command() {
    on_one_and_four_shards(&[], |server| {
        let client = &mut server.client();
        client.transaction(["SETRANGE k 3000000 x", "DEL k"]);
        let added = number(client, "used_memory_peak") - number(client, "used_memory");
        assert!((2_700_000..3_600_000).contains(&added), "{added}");
    });
}

#[test]
fn a_shard_counts_its_large_values_as_they_change() {
    let server = Server::start(4, &[]);
    let client = &mut server.client();
    let await_weight = |client: &mut Client| {
        let usage = |key| client.call(&["MEMORY", "USAGE", key, "SAMPLES", "0"]).int() as usize;
        let expected: usize = ["{a}list", "{a}text"].map(usage).iter().sum();
        wait_until("its shard has weighed it", || {
            let mut shards = of_shards(client, "memory");
            shards.sort();
            shards[2] < 50_000 && shards[3].abs_diff(expected) < expected / 10
        });
        expected
    };
    repeat(client, 2000, &format!("RPUSH {{a}}list {}", "x".repeat(1000)));
    client.call(&["SETRANGE", "{a}text", "1000000", "x"]);
    assert!((3_000_000..3_300_000).contains(&await_weight(client)));
    assert!(number(client, "used_memory_dataset") > 2_900_000);
    client.ok(&["LTRIM", "{a}list", "0", "499"]);
    assert!((1_500_000..1_700_000).contains(&await_weight(client)));
}

#[test]
fn sparse_pages_are_compacted_and_go_back_to_the_system() {
    on_one_and_four_shards(&[], |server| {
        let client = &mut server.client();
        let line = |digit| format!("SET #:{digit} #{}", "x".repeat(3000));
        for first in 0..1000 {
            client.pipeline((0..10).map(|digit| line(digit).replace('#', &first.to_string())));
        }
        let full = number(client, "used_memory_rss");
        (1..10).for_each(|digit| _ = repeat(client, 1000, &format!("DEL #:{digit}")));
        wait_until("few cells are free", || {
            of_shards(client, "free_cells").iter().sum::<usize>() < MB
        });
        // A purge skips the pages that the allocator's own thread is giving back.
        wait_until("the pages have gone back", || {
            client.ok(&["MEMORY", "PURGE"]);
            number(client, "used_memory_rss") < full - 20 * MB
        });
        for (first, value) in repeat(client, 1000, "GET #:0").into_iter().enumerate() {
            assert!(value == Value::bulk(format!("{first}{}", "x".repeat(3000))));
        }
    });
}

#[test]
fn a_bare_flush_frees_in_the_background_if_so_configured() {
    on_one_and_four_shards(&[], |server| {
        let client = &mut server.client();
        client.pipeline(["SET k v", "FLUSHALL", "CONFIG SET lazyfree-lazy-user-flush yes"]);
        client.pipeline(["SET k v", "FLUSHALL SYNC", "SET k v", "FLUSHDB", "SET k v", "FLUSHALL"]);
        wait_until("all is freed", || number(client, "lazyfree_pending_objects") == 0);
        assert_eq!(number(client, "lazyfreed_objects"), 2);
    });
}

#[test]
fn lua_and_the_doctor_tell_of_what_is_large() {
    let server = Server::start(4, &[]);
    let client = &mut server.client();
    assert_eq!(client.call(&["MEMORY", "DOCTOR"]).text(), "Nothing is unusual.\n");
    client.call(&["EVAL", "return #string.rep(string.rep('x', 1000), 1000)", "0"]);
    assert!(number(client, "used_memory_lua") > 1_000_000);
    client.call(&["SETRANGE", "k", "100000000", "x"]);
    wait_until("it is weighed", || {
        client.call(&["MEMORY", "DOCTOR"]).text().contains("One shard holds 95 MB")
    });
}

#[test]
fn scripts_and_libraries_are_weighed_apart() {
    const FIELDS: [&str; 3] =
        ["used_memory_scripts_eval", "used_memory_functions", "used_memory_vm_functions"];
    let server = Server::start(4, &[]);
    let client = &mut server.client();
    let hundreds_of_kb = |client: &mut Client| FIELDS.map(|field| number(client, field) / 100_000);
    let constant = format!("return '{}'", "x".repeat(100_000));
    client.call(&["SCRIPT", "LOAD", &constant]);
    assert_eq!(hundreds_of_kb(client), [1, 0, 0]);
    let library = "#!lua name=a
        local kept = ('x'):rep(1e6) redis.register_function('f', function() return #kept end)";
    client.call(&["FUNCTION", "LOAD", &format!("{library} --{constant}")]);
    assert!(matches!(hundreds_of_kb(client), [1, 1, 10..100]));
    client.pipeline(["SCRIPT FLUSH", "FUNCTION FLUSH"]);
    assert_eq!(hundreds_of_kb(client), [0, 0, 0]);
}

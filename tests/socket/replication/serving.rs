//! What a replica's own clients see.

use std::thread;

use super::node::Node;
use crate::harness::{Value, wait_until};

pub fn load_library(name: &str) -> String {
    let body = format!(
        "{{function_name='{name}', callback=function() return 7 end, flags={{'no-writes'}}}}"
    );
    format!(r##"FUNCTION LOAD "#!lua name={name}\nredis.register_function{body}""##)
}

#[test]
fn a_replica_shows_only_prefixes_of_its_masters_history() {
    const ROUNDS: i64 = 600;
    let mut master = Node::tutti(4, "");
    master.run(&["MSET a 0 b 0 c 0 d 0 e 0 f 0 g 0 h 0"]);
    let mut middle = master.new_replica(3, "");
    let tail = middle.new_replica(2, "");
    let readers = [&middle, &tail].map(|node| {
        let mut reader = node.server.client();
        thread::spawn(move || {
            let mut last = 0;
            wait_until("the last write shows", || {
                for reply in reader.pipeline(["MGET a b c d e f g h"; 20]) {
                    let seen: Vec<i64> =
                        reply.items().iter().map(|it| it.text().parse().unwrap()).collect();
                    let is_whole = seen[..6].chunks(2).all(|pair| pair[0] == pair[1]);
                    let is_prefix = seen.is_sorted_by(|a, b| a >= b) && seen[0] <= seen[7] + 1;
                    assert!(is_whole && is_prefix && seen[7] >= last, "{seen:?} after {last}");
                    last = seen[7];
                }
                last == ROUNDS
            });
        })
    });
    for rounds in (1..=ROUNDS).collect::<Vec<_>>().chunks(3) {
        let script = "EVAL redis.call('incr','e');redis.call('incr','f') 0";
        master.pipeline(rounds.iter().flat_map(|round| {
            let set = format!("MSET a {round} b {round}");
            [&set, "MULTI", "INCR c", "INCR d", "EXEC", script, "INCR g", "INCR h"]
                .map(String::from)
        }));
    }
    readers.into_iter().for_each(|reader| reader.join().unwrap());
}

#[test]
fn messages_and_functions_go_down_a_chain() {
    let mut master = Node::tutti(2, "");
    master.run(&[&load_library("early")]);
    let mut middle = master.new_replica(1, "");
    let mut tail = middle.new_replica(3, "");
    let mut listener = tail.server.client();
    listener.run(&["SUBSCRIBE news", "SSUBSCRIBE shard"]);
    // A replica's own messages stay with it.
    middle.says("PUBLISH news local", ":0");
    master.run(&["PUBLISH news 1", "SPUBLISH shard 2", "EVAL redis.call('publish','news',3) 0"]);
    listener.hears(r#"["message" "news" "1"]"#);
    listener.hears(r#"["smessage" "shard" "2"]"#);
    listener.hears(r#"["message" "news" "3"]"#);

    tail.says("FCALL_RO early 0", ":7");
    let dump = master.ask("FUNCTION DUMP");
    master.run(&["MULTI", &load_library("late"), "INCR n", "FUNCTION DELETE early", "EXEC"]);
    tail.assert_copy_of(&mut master);
    tail.says("FCALL_RO late 0", ":7");
    tail.says("FCALL_RO early 0", "-ERR Function not found");
    master.run(&["FUNCTION FLUSH"]);
    master.ok(&[&b"FUNCTION"[..], b"RESTORE", dump.as_text().unwrap().1]);
    tail.catch_up(&mut master);
    assert_eq!(tail.ask("FUNCTION DUMP"), dump);
}

#[test]
fn a_replica_hides_lapsed_keys_and_leaves_removing_them_to_its_master() {
    let mut master = Node::tutti(2, "");
    master.run(&["DEBUG SET-ACTIVE-EXPIRE 0", "SET synced v PX 1"]);
    let mut replica = master.new_replica(3, "");
    master.run(&[
        "SET streamed v PX 1",
        "SET last v PX 1",
        "HSETEX h PX 1 FIELDS 1 f v",
        "WAIT 1 0",
    ]);
    replica.comes_to_say("HGET h f", "nil");
    replica.says("MGET synced streamed last", "[nil nil nil]");
    replica.says("HRANDFIELD h", "nil");
    replica.says("DBSIZE", ":4");
    master.run(&["MGET synced streamed", "HGET h f", "WAIT 1 0"]);
    replica.says("DBSIZE", ":1");

    // These deadlines have passed by the time that it applies the writes.
    replica.freeze();
    master.run(&[
        "MULTI",
        "SET kept 1 PX 1",
        "INCR kept",
        "PERSIST kept",
        "SET clock v PX 2",
        "EXEC",
    ]);
    master.comes_to_say("GET clock", "nil");
    replica.thaw();
    replica.assert_copy_of(&mut master);
    replica.says("GET kept", "\"2\"");
    replica.run(&["REPLICAOF NO ONE"]);
    replica.comes_to_say("DBSIZE", ":1");
}

#[test]
fn a_script_chooses_who_gets_its_writes_but_cannot_hide_what_lapsed() {
    const LOGGING: &str = "--appendonly yes --appendfsync always";
    let mut master = Node::tutti(2, LOGGING);
    let replica = master.new_replica(3, "");
    master.run(&["DEBUG SET-ACTIVE-EXPIRE 0", "SET n 5 PX 1", "HSET h kept v"]);
    master.run(&["HSETEX h PX 1 FIELDS 2 named 5 other 5", "SET clock v PX 1"]);
    master.comes_to_say("GET clock", "nil");
    let script = "redis.set_repl(redis.REPL_AOF) redis.call('SET', 'logged', 1) \
        redis.set_repl(redis.REPL_REPLICA) redis.call('SET', 'streamed', 1) \
        redis.set_repl(redis.REPL_NONE) redis.call('SET', 'neither', 1) \
        redis.call('GET', 'n') redis.call('HGET', 'h', 'named') redis.call('HRANDFIELD', 'h')";
    master.run(&[&format!(r#"EVAL "{script}" 0"#)]);
    master.run(&["INCR n", "HINCRBY h named 1", "HINCRBY h other 1", "WAIT 1 0"]);
    let copies =
        [(replica, r#"[nil "1" nil "1"]"#), (master.relaunch(1, LOGGING), r#"["1" nil nil "1"]"#)];
    for (mut copy, values) in copies {
        copy.says("MGET logged streamed neither n", values);
        copy.says("HMGET h named other", r#"["1" "1"]"#);
    }
}

#[test]
fn no_read_changes_a_replicas_data() {
    let mut master = Node::tutti(1, "");
    let mut replica = master.new_replica(2, "");
    master.run(&["DEBUG SET-ACTIVE-EXPIRE 0", "HSET h kept 1", "HSETEX h PX 1 FIELDS 1 lapsing 2"]);
    master.run(&["PFADD seen a b", "WAIT 1 0"]);
    replica.comes_to_say("HMGET h kept lapsing", r#"["1" nil]"#);
    replica.says("HRANDFIELD h -2 WITHVALUES", r#"["kept" "1" "kept" "1"]"#);
    replica.says("HRANDFIELD h 5", r#"["kept"]"#);
    replica.says("HTTL h FIELDS 1 lapsing", "[:-2]");
    replica.says("PFCOUNT seen", ":2");
    replica.says("HLEN h", ":2");
    replica.assert_copy_of(&mut master);
}

#[test]
fn a_writable_replica_keeps_its_writes_to_itself_and_expires_them() {
    let mut master = Node::tutti(1, "");
    let mut writable = master.new_replica(2, "--replica-read-only no");
    let mut tail = writable.new_replica(1, "");
    writable.run(&["SELECT 3", "SET own v", "SET brief v PX 1", "SET again 5 PX 1"]);
    writable.comes_to_say("GET again", "nil");
    writable.says("INCR again", ":1");
    writable.comes_to_say("DBSIZE", ":2");
    master.run(&["INCR n"]);
    tail.assert_copy_of(&mut master);
}

#[test]
fn eviction_is_the_masters_and_reaches_replicas() {
    let mut master = Node::tutti(2, "--maxmemory-policy allkeys-lru");
    let mut replica = master.new_replica(3, "--maxmemory-policy allkeys-lru --maxmemory 1");
    master.run(&["DEBUG POPULATE 300 key 20000"]);
    replica.assert_copy_of(&mut master);
    wait_until("keys are evicted", || {
        let limit =
            master.number("used_memory") - master.number("mem_not_counted_for_evict") - (1 << 20);
        master.run(&[&format!("CONFIG SET maxmemory {limit}")]);
        master.number("evicted_keys") > 0
    });
    master.run(&["CONFIG SET maxmemory 0"]);
    replica.assert_copy_of(&mut master);
    assert_eq!(replica.number("evicted_keys"), 0);

    replica.run(&["CONFIG SET replica-ignore-maxmemory no"]);
    replica.comes_to_say("DBSIZE", ":0");
}

#[test]
fn a_demotion_ends_blocked_commands_and_the_stream_serves_readers() {
    let [mut master, mut demoted] = [1, 4].map(|shards| Node::tutti(shards, ""));
    let [mut popper, mut queuer, mut reader] = [(); 3].map(|()| demoted.server.client());
    popper.post("BLPOP jobs more 0");
    queuer.run(&["MULTI", "SET k v"]);
    demoted.await_field("blocked_clients", "1");
    demoted.follow(&master);
    popper.hears("-UNBLOCKED force unblock");
    assert_eq!(popper.try_read().unwrap(), None);
    demoted.catch_up(&mut master);
    queuer.says("EXEC", "-EXECABORT Transaction discarded because of: READONLY");

    reader.post("XREAD BLOCK 0 STREAMS log other $ $");
    demoted.await_field("blocked_clients", "1");
    master.run(&["RPUSH jobs a", "XADD log 1-1 f v"]);
    reader.hears(r#"[["log" [["1-1" ["f" "v"]]]]]"#);
    demoted.assert_copy_of(&mut master);
}

#[test]
fn the_stream_and_a_full_sync_break_watches_and_invalidate_caches() {
    let [mut first, mut second] = [(); 2].map(|()| Node::tutti(1, ""));
    first.run(&["MSET cached 1 gone 1"]);
    second.run(&["MSET cached 3 new 1"]);
    let mut replica = first.new_replica(3, "");
    let mut cacher = replica.server.client();
    cacher.run(&["HELLO 3", "CLIENT TRACKING ON", "GET cached"]);
    replica.run(&["WATCH cached"]);
    first.run(&["INCR cached"]);
    cacher.hears(r#">["invalidate" ["cached"]]"#);
    assert_eq!(replica.transaction(["PING"]), Value::NilArray);

    cacher.says("GET cached", "\"2\"");
    let watchers = ["cached", "gone", "new"].map(|key| {
        let mut watcher = replica.server.client();
        watcher.ok(&["WATCH", key]);
        watcher
    });
    replica.follow(&second);
    cacher.hears(r#">["invalidate" null]"#);
    replica.assert_copy_of(&mut second);
    for mut watcher in watchers {
        assert_eq!(watcher.transaction(["PING"]), Value::NilArray);
    }
}

#[test]
fn stale_data_is_withheld_while_the_master_is_away() {
    let mut master = Node::tutti(1, "");
    let mut replica = master.new_replica(2, "--replica-serve-stale-data no");
    replica.says("GET k", "nil");
    master.server.crash();
    replica.comes_to_say("GET k", "-MASTERDOWN");
    assert!(replica.field("master_link_down_since_seconds").parse::<u64>().is_ok());
    let _master = master.relaunch(1, "");
    replica.comes_to_say("GET k", "nil");
}

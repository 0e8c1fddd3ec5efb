//! What holds writes until replicas have caught up: `FAILOVER`, and a shutdown.

use std::thread;

use rustix::process::Signal;

use super::node::Node;
use crate::harness::{Client, Value, assert_error, wait_until};

const STATE: &str = "master_failover_state";

/// A master, and a frozen replica that lacks its last write.
fn with_lagging_replica(args: &str) -> (Node, Node) {
    let mut master = Node::tutti(2, args);
    let replica = master.new_replica(1, "");
    replica.freeze();
    master.run(&["INCR n"]);
    (master, replica)
}

fn held_writer(master: &mut Node, blocked_clients: &str) -> Client {
    let mut writer = master.server.client();
    writer.post("INCR n");
    master.await_field("blocked_clients", blocked_clients);
    master.says("GET n", "\"1\"");
    writer
}

#[test]
fn a_failover_under_writes_loses_none_and_needs_no_full_sync() {
    let mut old = Node::tutti(4, "");
    let [mut other, mut heir] = [1, 2].map(|shards| old.new_replica(shards, ""));
    let mut writer = old.server.client();
    let writing = thread::spawn(move || {
        let replies = std::iter::repeat_with(|| writer.pipeline(["INCR n"; 10])).flatten();
        let mut numbered = replies.zip(1..);
        let (refusal, number) = numbered.find(|(reply, it)| *reply != Value::Int(*it)).unwrap();
        assert_error(refusal, "READONLY");
        number - 1
    });
    old.comes_to_say("EXISTS n", ":1");
    old.says(&format!("FAILOVER TO {}", heir.place()), "+OK");
    let acknowledged = writing.join().unwrap();
    heir.says("INCR n", &format!(":{}", acknowledged + 1));
    [&mut old, &mut other].into_iter().for_each(|node| node.assert_copy_of(&mut heir));
    assert_eq!([heir.syncs(), old.syncs()], [[0, 1], [2, 1]]);
    assert_eq!(old.field(STATE), "no-failover");
}

#[test]
fn a_failover_takes_whichever_replica_catches_up() {
    let (mut old, _frozen) = with_lagging_replica("");
    let mut heir = old.new_replica(1, "");
    old.says("FAILOVER TO 127.0.0.1 0", "-ERR FAILOVER target HOST and PORT is not a replica.");
    old.says("FAILOVER FORCE TIMEOUT 9", "-ERR FAILOVER with force option requires both");
    old.says("FAILOVER", "+OK");
    old.assert_copy_of(&mut heir);
    assert_eq!(heir.field("role"), "master");
}

#[test]
fn a_failover_that_is_aborted_or_times_out_lets_the_writes_go_on() {
    let (mut master, mut replica) = with_lagging_replica("");
    master.says("FAILOVER", "+OK");
    let mut writer = held_writer(&mut master, "1");
    assert_eq!(master.field(STATE), "waiting-for-sync");
    master.says("FAILOVER", "-ERR FAILOVER already in progress.");
    master.says("REPLICAOF NO ONE", "-ERR REPLICAOF not allowed while failing over.");
    master.server.client().says("PSYNC ? -1", "-NOMASTERLINK");
    master.says("FAILOVER ABORT", "+OK");
    writer.hears(":2");

    master.says("FAILOVER TIMEOUT 20", "+OK");
    master.says("INCR n", ":3");
    assert_eq!(master.field(STATE), "no-failover");
    replica.thaw();
    replica.assert_copy_of(&mut master);
}

#[test]
fn a_forced_failover_goes_ahead_at_its_time_out() {
    let (mut old, mut heir) = with_lagging_replica("");
    old.says(&format!("FAILOVER TO {} FORCE TIMEOUT 1", heir.place()), "+OK");
    old.await_field(STATE, "failover-in-progress");
    let mut writer = held_writer(&mut old, "1");
    heir.thaw();
    writer.hears("-READONLY");
    old.assert_copy_of(&mut heir);
    assert_eq!(heir.field("role"), "master");
}

#[test]
fn a_master_whose_heir_refuses_stays_the_master() {
    let mut master = Node::tutti(1, "");
    let mut heir = master.new_replica(1, "");
    heir.run(&["ACL SETUSER default -psync"]);
    master.says("FAILOVER", "+OK");
    master.says("INCR n", ":1");
    heir.assert_copy_of(&mut master);
    assert_eq!(master.syncs()[0], 1);
}

#[test]
fn sigterm_holds_writes_until_a_lagging_replica_has_the_rest() {
    let (mut master, mut replica) = with_lagging_replica("--shutdown-timeout 1000");
    master.flood(12);
    let digest = master.digest();
    master.signal(Signal::TERM);
    wait_until("it waits", || !master.field("shutdown_in_milliseconds").is_empty());
    let mut writer = held_writer(&mut master, "1");
    replica.thaw();
    assert!(master.server.wait_for_exit().success());
    assert_eq!(writer.try_read().unwrap(), None);
    assert_eq!(replica.digest(), digest);
}

#[test]
fn a_shutdown_that_waits_can_be_aborted_or_hurried() {
    let (mut master, _frozen) = with_lagging_replica("--shutdown-timeout 1000");
    let mut closer = master.server.client();
    closer.post("SHUTDOWN");
    master.await_field("blocked_clients", "1");
    let mut writer = held_writer(&mut master, "2");
    master.says("SHUTDOWN ABORT", "+OK");
    closer.hears("-ERR Errors trying to SHUTDOWN");
    writer.hears(":2");
    closer.post("SHUTDOWN NOW");
    assert!(master.server.wait_for_exit().success());
}

#[test]
fn a_shutdown_waits_no_longer_than_its_time_out() {
    let (mut master, _frozen) = with_lagging_replica("--shutdown-timeout 1");
    master.post("SHUTDOWN");
    assert!(master.server.wait_for_exit().success());
    assert!(master.server.log().contains("has not caught up"));
}

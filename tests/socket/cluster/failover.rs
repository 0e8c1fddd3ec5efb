//! Masters that die, step down or are cut off.

use super::nodes::{TUTTI, form, set_timeout, settle};
use super::traffic::{Follower, TAG, counting_through};
use crate::harness::{Value, assert_error, wait_until};

#[test]
fn a_killed_master_is_replaced_and_returns_as_a_replica() {
    let mut nodes = form(TUTTI, "", 3, &[0]);
    nodes[0].ok(&format!("SET {TAG}a before"));
    nodes[3].await_sync_with(&nodes[0]);
    nodes[0].server = None;
    set_timeout(&nodes[1..], 1000);
    wait_until("the replica is promoted", || nodes[3].is_master());
    set_timeout(&nodes[1..], 15000);

    let mut follower = Follower::new(&nodes[3]);
    assert_eq!(follower.call(&format!("APPEND {TAG}a -after")), Value::Int(12));
    nodes[0].run(TUTTI);
    let early = nodes[0].call(&format!("SET {TAG}a stale"));
    assert!(matches!(early, Value::Error(_)), "the old master took a write");
    nodes[0].await_sync_with(&nodes[3]);
    settle(&nodes);
    let replies = nodes[0].client().pipeline(["READONLY".into(), format!("GET {TAG}a")]);
    assert_eq!(replies[1], Value::bulk("before-after"));
}

#[test]
fn a_manual_failover_loses_no_write() {
    let nodes = form(TUTTI, "", 2, &[0]);
    for (old, new) in [(0, 2), (2, 0)] {
        counting_through(&nodes[1], || {
            nodes[new].ok("CLUSTER FAILOVER");
            nodes[old].await_sync_with(&nodes[new]);
        });
        settle(&nodes);
    }
    assert_eq!(nodes[2].client().info("stats", "sync_full"), "0");
}

#[test]
fn a_master_in_the_minority_refuses_writes_until_the_others_are_back() {
    let mut nodes = form(TUTTI, "--cluster-require-full-coverage no", 3, &[]);
    let write = format!("SET {TAG}a 1");
    nodes[0].ok(&write);
    (nodes[1].server, nodes[2].server) = (None, None);
    set_timeout(&nodes[..1], 500);
    wait_until("writes are refused", || nodes[0].call(&write) != Value::ok());
    assert_error(nodes[0].call(&write), "CLUSTERDOWN The cluster is down");
    nodes[1].run(TUTTI);
    wait_until("writes are taken", || nodes[0].call(&write) == Value::ok());
}

#[test]
fn a_replica_without_a_majority_can_be_told_to_take_over() {
    let mut nodes = form(TUTTI, "", 1, &[0]);
    nodes[0].ok("SET a 1");
    nodes[1].await_sync_with(&nodes[0]);
    nodes[0].server = None;
    wait_until("the link is down", || nodes[1].view().concat().contains("disconnected"));
    assert_error(nodes[1].call("CLUSTER FAILOVER"), "ERR Master is down or failed");
    nodes[1].ok("CLUSTER FAILOVER TAKEOVER");
    assert_eq!(Follower::new(&nodes[1]).call("INCR a"), Value::Int(2));
}

#[test]
fn a_reset_replica_is_an_empty_master_also_after_a_restart() {
    let mut nodes = form(TUTTI, "--appendonly yes", 1, &[0]);
    nodes[0].ok("SET a 1");
    nodes[1].await_sync_with(&nodes[0]);
    let id = nodes[1].id();
    nodes[1].ok("CLUSTER RESET");
    for _ in 0..2 {
        assert!(nodes[1].is_master() && nodes[1].reports("cluster_known_nodes:1"));
        assert_eq!((nodes[1].id(), nodes[1].call("DBSIZE")), (id.clone(), Value::Int(0)));
        nodes[1].run(TUTTI);
    }
}

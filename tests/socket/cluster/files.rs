//! What a node finds when it starts.

use std::fs;

use super::nodes::{Node, TUTTI, form, settle};
use super::traffic::TAG;
use crate::harness::{Server, Value, assert_error};

#[test]
fn a_whole_cluster_comes_back_from_its_files() {
    let mut nodes = form(TUTTI, "--appendonly yes", 2, &[0]);
    nodes[0].ok(&format!("SET {TAG}a 1"));
    let before = nodes[0].view();
    nodes[0].ok(&format!("CLUSTER SETSLOT 0 MIGRATING {}", nodes[1].id()));
    nodes.iter_mut().for_each(|node| node.server = None);
    nodes.iter_mut().for_each(|node| node.run(TUTTI));
    assert!(nodes[0].view().concat().contains(&format!("[0->-{}]", nodes[1].id())));
    nodes[0].ok("CLUSTER SETSLOT 0 STABLE");
    settle(&nodes);
    assert_eq!(nodes[2].view(), before);
    assert_eq!(nodes[0].call(&format!("INCR {TAG}a")), Value::Int(2));
    nodes[2].await_sync_with(&nodes[0]);
}

#[test]
fn keys_from_outside_a_cluster_bring_their_slots_if_they_are_in_database_0() {
    let mut node = Node::new("");
    let save = |lines: [&str; 3]| Server::start_in(&node.folder, 1, &[]).client().pipeline(lines);
    save(["SELECT 1", "SET foo 1", "SAVE"]);
    assert_refusal(&node, "database");
    save(["FLUSHALL", "SET foo 1", "SAVE"]);
    node.run(TUTTI);
    assert!(node.view()[0].ends_with(" connected 12182"));
}

#[track_caller]
fn assert_refusal(node: &Node, complaint: &str) {
    let mut server = node.spawn(TUTTI);
    assert!(!server.wait_for_exit().success());
    assert!(server.log().contains(complaint), "{}", server.log());
}

#[test]
fn a_node_does_not_start_on_a_damaged_or_shared_file_or_with_settings_that_clash() {
    let mut node = Node::start(TUTTI, "");
    let twin = Node { folder: node.folder.clone(), ..Node::new("") };
    assert_refusal(&twin, "nodes.conf");

    node.server = None;
    let path = node.folder.join("nodes.conf");
    let damaged = fs::read_to_string(&path).unwrap().replace("currentEpoch 0", "currentEpoch x");
    fs::write(&path, &damaged).unwrap();
    assert_refusal(&node, "nodes.conf is damaged: line 2: expected an epoch, found \"x\"");
    assert_eq!(fs::read_to_string(&path).unwrap(), damaged);

    assert_refusal(
        &Node::new("--replicaof 127.0.0.1 1"),
        "replicaof directive not allowed in cluster mode",
    );
    assert_refusal(&Node::new("--tls-cluster yes"), "the cluster bus needs a port of its own");
}

#[test]
fn a_node_that_cannot_write_its_file_stops_unless_told_to_go_on() {
    let mut node = Node::new(
        "--cluster-config-file state/nodes.conf --cluster-config-save-behavior best-effort",
    );
    fs::create_dir(node.folder.join("state")).unwrap();
    node.run(TUTTI);
    fs::remove_dir_all(node.folder.join("state")).unwrap();
    node.ok("CLUSTER ADDSLOTS 1");
    assert_error(node.call("CLUSTER SAVECONFIG"), "ERR error saving");
    let mut client = node.client();
    client.ok(&["CONFIG", "SET", "cluster-config-save-behavior", "sync"]);
    client.send(&["CLUSTER", "ADDSLOTS", "2"]);
    assert_eq!(client.try_read().unwrap(), None);
    assert!(!node.server.unwrap().wait_for_exit().success());
}

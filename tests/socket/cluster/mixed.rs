//! With Redis's and Valkey's own tools, and among their nodes. The moves are those of `docs/cluster.md`.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::NamedTempFile;

use super::bus::{assert_messages_reach_all, assert_tls_works_between};
use super::nodes::{Node, TUTTI, form, join, set_timeout, settle};
use super::traffic::{Follower, TAG, counting_through};
use crate::harness::{Program, Value, child, eventually, wait_until};

/// Runs the `--cluster` tool that comes with a server.
#[track_caller]
fn manage(maker: Program, args: &str) -> String {
    let tool = maker.path().with_file_name("redis-cli");
    let output = NamedTempFile::new().unwrap();
    let read = |path: &Path| fs::read_to_string(path).unwrap();
    let mut command = Command::new(tool);
    command.args(["--cluster-yes", "--cluster"]).args(args.split(' ')).stdin(Stdio::null());
    command
        .stdout(output.as_file().try_clone().unwrap())
        .stderr(output.as_file().try_clone().unwrap());
    child::die_with_this_thread(&mut command);
    let mut process = command.spawn().unwrap();
    let has_ended = eventually(|| process.try_wait().unwrap().is_some());
    assert!(has_ended && process.wait().unwrap().success(), "{args}:\n{}", read(output.path()));
    read(output.path())
}

/// Moves the lowest slots of one node to another, while a client writes to the first of them.
#[track_caller]
fn reshard(maker: Program, nodes: &[Node], from: usize, to: usize) {
    let (entry, from, to) = (nodes[from].port.address(), nodes[from].id(), &nodes[to]);
    counting_through(to, || {
        manage(
            maker,
            &format!(
                "reshard {entry} --cluster-from {from} --cluster-to {} --cluster-slots 5",
                to.id()
            ),
        );
    });
    settle(nodes);
    assert_eq!(to.call(&format!("EXISTS {TAG}count0")), Value::Int(1));
}

#[test]
fn redis_cli_builds_grows_and_shrinks_a_cluster() {
    let mut nodes: Vec<_> = (0..6).map(|_| Node::start(TUTTI, "")).collect();
    let addresses: Vec<_> = nodes.iter().map(|node| node.port.address().to_string()).collect();
    let (entry, cli) = (&addresses[0], |args: String| manage(Program::Redis, &args));
    cli(format!("create {} --cluster-replicas 1", addresses.join(" ")));
    settle(&nodes);
    assert!(cli(format!("check {entry}")).contains("All 16384 slots covered"));

    nodes.push(Node::start(TUTTI, ""));
    cli(format!("add-node {} {entry}", nodes[6].port.address()));
    settle(&nodes);
    reshard(Program::Redis, &nodes, 0, 6);
    // The tool goes on to address it as a master.
    nodes[6].ok("CONFIG SET cluster-allow-replica-migration no");
    counting_through(&nodes[0], || {
        _ = cli(format!("rebalance {entry} --cluster-weight {}=0", nodes[6].id()))
    });
    settle(&nodes);
    nodes[6].ok("CONFIG SET cluster-allow-replica-migration yes");
    reshard(Program::Redis, &nodes, 0, 6);
    reshard(Program::Redis, &nodes, 6, 0);
    // Having given away its last slot, it follows the node that took it.
    nodes[6].await_sync_with(&nodes[0]);
    cli(format!("del-node {entry} {}", nodes[6].id()));
    assert!(nodes[6].reports("cluster_known_nodes:1"));
    settle(&nodes[..6]);

    nodes[1].ok(&format!("CLUSTER SETSLOT 100 IMPORTING {}", nodes[0].id()));
    cli(format!("fix {entry}"));
    settle(&nodes[..6]);
    assert!(!cli(format!("check {entry}")).contains("WARNING"));
}

/// Replaces the first of three masters by way of a replica, and then lets each kind elect the other.
fn take_part_in_a_cluster_of(maker: Program) {
    let mut nodes = form(
        maker,
        "--cluster-announce-hostname theirs --cluster-announce-human-nodename n",
        3,
        &[],
    );
    let (entry, old) = (nodes[1].port.address(), nodes[0].id());
    assert_eq!(Follower::new(&nodes[0]).call(&format!("SET {TAG}kept yes")), Value::ok());
    nodes.push(Node::start(TUTTI, "--cluster-announce-hostname ours"));
    manage(
        maker,
        &format!(
            "add-node {} {entry} --cluster-slave --cluster-master-id {old}",
            nodes[3].port.address()
        ),
    );
    nodes[3].await_sync_with(&nodes[0]);
    settle(&nodes);
    assert_messages_reach_all(&nodes);
    assert_eq!(nodes[3].call("CLUSTER MYSHARDID"), nodes[0].call("CLUSTER MYSHARDID"));

    let hand_over = |nodes: &[Node], old: usize, new: usize| {
        counting_through(&nodes[1], || {
            nodes[new].ok("CLUSTER FAILOVER");
            nodes[old].await_sync_with(&nodes[new]);
        });
        settle(nodes);
    };
    hand_over(&nodes, 0, 3);
    reshard(maker, &nodes, 3, 1);
    reshard(maker, &nodes, 1, 3);
    hand_over(&nodes, 3, 0);

    // A Valkey master sends this to its replicas, and waits for them.
    nodes[0].ok(&format!("CLUSTER SETSLOT 7 MIGRATING {}", nodes[1].id()));
    nodes[0].ok("CLUSTER SETSLOT 7 STABLE");
    nodes[3].await_sync_with(&nodes[0]);
    nodes[0].server = None;
    set_timeout(&nodes[1..], 1000);
    wait_until("their votes elect ours", || nodes[3].is_master());
    set_timeout(&nodes[1..], 15000);
    assert_eq!(Follower::new(&nodes[3]).call(&format!("GET {TAG}kept")), Value::bulk("yes"));
    nodes[0].run(maker);
    nodes[0].await_sync_with(&nodes[3]);
    settle(&nodes);
    manage(maker, &format!("del-node {entry} {old}"));
    settle(&nodes[1..]);
}

#[test]
fn a_node_takes_part_in_a_redis_cluster() {
    take_part_in_a_cluster_of(Program::Redis);
}

#[test]
fn a_node_takes_part_in_a_valkey_cluster() {
    take_part_in_a_cluster_of(Program::Valkey);
}

#[test]
fn redis_and_valkey_replicas_are_elected_by_tutti_masters() {
    for maker in [Program::Redis, Program::Valkey] {
        let mut nodes = [TUTTI, TUTTI, TUTTI, maker].map(|program| Node::start(program, ""));
        join(&nodes, &[0]);
        nodes[0].server = None;
        set_timeout(&nodes[1..], 1000);
        wait_until("our votes elect theirs", || nodes[3].is_master());
    }
}

#[test]
fn a_node_can_be_swapped_in_place_and_back() {
    for maker in [Program::Redis7, Program::Redis, Program::Valkey] {
        let mut nodes = form(maker, "--cluster-announce-hostname node", 2, &[0]);
        let before = nodes[1].view();
        assert_eq!(Follower::new(&nodes[0]).call(&format!("SET {TAG}a 1")), Value::ok());
        for program in [TUTTI, maker] {
            wait_until("no sync is saving", || nodes[0].call("SAVE") == Value::ok());
            for swapped in [0, 2] {
                nodes[swapped].run(program);
            }
            nodes[2].await_sync_with(&nodes[0]);
            settle(&nodes);
            assert_eq!(nodes[0].view(), before, "{program:?} among {maker:?}");
            assert_eq!(nodes[0].call(&format!("GET {TAG}a")), Value::bulk("1"));
        }
    }
}

#[test]
fn the_encrypted_bus_is_that_of_redis() {
    assert_tls_works_between([TUTTI, Program::Redis]);
}

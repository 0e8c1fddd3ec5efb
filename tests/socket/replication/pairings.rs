//! Every kind of master with every kind of replica, under the differential test's writes.

use super::node::Node;
use crate::differential::peers::{expect_equal, load_for_follower, load_for_leader};
use crate::differential::replay::{Load, culprit, digests};
use crate::harness::Program::{self, Redis, Redis7, Tutti, Valkey};

/// A command of the master's that fails ends the server, and an idle one notices time-outs at once.
const STRICT: &str = "--propagation-error-behavior panic --hz 500";
/// Each dwells on one family.
const ROUNDS: usize = 12;

/// Writes before the replica comes, while it takes its snapshot, and after that.
fn replicate(
    load: &mut Load,
    master: &mut Node,
    replica: &mut Node,
    before_sync: impl FnOnce(&Node),
) {
    let mut rounds = 0..ROUNDS;
    rounds.by_ref().take(4).for_each(|round| load.write(&master.server, round));
    before_sync(master);
    let [earlier, _] = master.syncs();
    master.run(&["CONFIG SET rdb-key-save-delay 10000"]);
    replica.run(&["SET stale v"]);
    replica.follow(master);
    master.await_field("sync_full", &(earlier + 1).to_string());
    rounds.by_ref().take(3).for_each(|round| load.write(&master.server, round));
    replica.catch_up(master);
    rounds.for_each(|round| load.write(&master.server, round));
    replica.catch_up(master);
    assert_eq!(master.syncs(), [earlier + 1, 0]);
    assert_eq!(replica.number("unexpected_error_replies"), 0);
}

fn expect_same_digests(load: &Load, one: &mut Node, other: &mut Node) {
    if let Some(key) = culprit(&digests(one), &digests(other)) {
        load.fail(ROUNDS, key, "it differs on the replica");
    }
}

fn follows_tutti(peer: Program) {
    let (mut master, mut replica) = (Node::tutti(4, ""), Node::start(peer, STRICT));
    let mut load = load_for_follower(peer);
    replicate(&mut load, &mut master, &mut replica, |_| {});
    expect_equal(&mut load, ROUNDS, &mut master, &mut replica, peer);
}

/// Their streams leave some things out, so tutti is compared with a replica of their own kind.
fn is_followed_by_tutti(peer: Program) {
    let [mut master, mut twin] = [(); 2].map(|()| Node::start(peer, STRICT));
    let (mut replica, mut load) = (Node::tutti(3, ""), load_for_leader());
    // Redis 7.0 and Valkey keep an impossible count of reads, and each server makes its own token of an entry's fields.
    load.skips = |words| words.contains(&"ENTRIESREAD") || words.contains(&"IDMPAUTO");
    replicate(&mut load, &mut master, &mut replica, |master| {
        twin.follow(master);
        twin.await_field("master_link_status", "up");
    });
    twin.catch_up(&mut master);
    replica.run(&["REPLICAOF NO ONE"]);
    expect_equal(&mut load, ROUNDS, &mut replica, &mut twin, peer);
}

#[test]
fn tutti_follows_tutti_with_other_shards() {
    for [from, to] in [[1, 4], [4, 3]] {
        let [mut master, mut replica] = [from, to].map(|shards| Node::tutti(shards, ""));
        let mut load = load_for_follower(Tutti { shards: to });
        replicate(&mut load, &mut master, &mut replica, |_| {});
        expect_same_digests(&load, &mut master, &mut replica);
    }
}

#[test]
fn redis_7_redis_and_valkey_follow_tutti() {
    [Redis7, Redis, Valkey].into_iter().for_each(follows_tutti);
}

#[test]
fn tutti_follows_redis_7_redis_and_valkey() {
    [Redis7, Redis, Valkey].into_iter().for_each(is_followed_by_tutti);
}

#[test]
fn a_chain_through_redis_ends_with_the_same_data() {
    let mut head = Node::tutti(3, "");
    let mut second = head.new_replica(1, "");
    let (mut third, mut load) = (Node::start(Redis, STRICT), load_for_follower(Redis));
    let mut tail = Node::tutti(2, "");
    for round in 0..ROUNDS {
        load.write(&head.server, round);
        match round {
            2 => third.follow(&second),
            5 => tail.follow(&third),
            8 => second.run(&["CLIENT KILL TYPE master"]),
            _ => {}
        }
    }
    [&mut second, &mut tail].into_iter().for_each(|node| node.catch_up(&mut head));
    expect_same_digests(&load, &mut head, &mut second);
    expect_equal(&mut load, ROUNDS, &mut head, &mut tail, Redis);
}

//! Where requests are served, and how the others are sent on. The cases are a transcript, `routing.txt`.

use super::nodes::{Node, join, settle};
use crate::harness::{Program, Value};
use crate::transcripts::play::{Pace, play};
use crate::transcripts::script;

#[test]
fn on_one_shard() {
    check(Program::Tutti { shards: 1 });
}

#[test]
fn on_four_shards() {
    check(Program::Tutti { shards: 4 });
}

#[cfg(feature = "reference")]
#[test]
fn on_redis() {
    check(Program::Redis);
}

fn check(program: Program) {
    let nodes = [(); 3].map(|()| Node::start(program, ""));
    join(&nodes, &[0]);
    let [me, other, replica] = &nodes;
    let text = include_str!("routing.txt")
        .replace("$MY_ID", &me.id())
        .replace("$MY_PORT", &me.port.number())
        .replace("$OTHER_ID", &other.id())
        .replace("$OTHER_PORT", &other.port.number())
        .replace("$REPLICA_ID", &replica.id())
        .replace("$REPLICA_PORT", &replica.port.number());
    let address_of = |connection: &str| match connection {
        "other" => other.port.address(),
        "replica" => replica.port.address(),
        _ => me.port.address(),
    };
    let is_tutti = matches!(program, Program::Tutti { .. });
    let sections = script::parse(&text).unwrap();
    for section in sections.iter().filter(|section| is_tutti || !section.settings.tutti_only) {
        let pipelined = section.can_be_pipelined().then_some(Pace::Pipelined);
        for pace in [Pace::OneByOne].into_iter().chain(pipelined) {
            prepare(&nodes);
            let findings = play(&address_of, section, pace);
            assert!(findings.is_empty(), "these lines of routing.txt failed: {findings:#?}");
        }
    }
}

/// Brings about the data and the moves that a section starts with.
fn prepare(nodes: &[Node; 3]) {
    let [me, other, replica] = nodes;
    for line in ["FLUSHALL", "CLUSTER SETSLOT 7365 STABLE", "CLUSTER SETSLOT 15495 STABLE"] {
        me.ok(line);
        other.ok(line);
    }
    settle(nodes);
    me.ok("MSET {b}1 1 {b}2 2");
    me.ok("MSET {c}1 1 {c}2 2");
    for (slot, from, to) in [(7365, me, other), (15495, other, me)] {
        to.ok(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", from.id()));
        from.ok(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", to.id()));
    }
    let arrivals = me.client().pipeline(["ASKING", "SET {a}1 1", "ASKING", "SET {a}2 2"]);
    assert!(arrivals.iter().all(|reply| *reply == Value::ok()), "{arrivals:?}");
    replica.await_sync_with(me);
}

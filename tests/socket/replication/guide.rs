//! Runs the steps that `docs/migrating.md` gives, as they stand there.

use std::thread;

use super::node::Node;
use crate::folders::guide::{run_script, steps_under};
use crate::folders::sample;
use crate::harness::{Program, Value, wait_until};

const GUIDE: &str = include_str!("../../../docs/migrating.md");

fn follow(heading: &str, old: &Node, new: &Node) {
    let [names, steps] = ["Name the servers", heading].map(|it| steps_under(GUIDE, it));
    run_script(&format!("redis-cli() {{ \"$CLI\" \"$@\"; }}\n{names}{steps}"), |shell| {
        shell.env("OLD_HOST", "127.0.0.1").env("OLD_PORT", old.port().to_string());
        shell.env("NEW_HOST", "127.0.0.1").env("NEW_PORT", new.port().to_string())
    });
}

/// Moves the master's role while a client writes, and checks that the new one has all that the client was told.
fn hand_over(old: &mut Node, new: &mut Node) {
    let mut writer = old.server.client();
    let mut acknowledged = writer.ask("INCR n").int();
    let writing = thread::spawn(move || {
        wait_until("the old master refuses writes", || {
            let replies = writer.pipeline(["INCR n"; 5]);
            acknowledged += replies.iter().filter(|it| matches!(it, Value::Int(_))).count() as i64;
            replies[4].to_string().starts_with("-READONLY")
        });
        acknowledged
    });
    ["Copy the data", "Switch"].iter().for_each(|heading| follow(heading, old, new));
    new.says("INCR n", &format!(":{}", writing.join().unwrap() + 1));
    old.catch_up(new);
}

#[test]
fn the_data_moves_in_and_out_with_no_write_lost() {
    let tutti = Program::Tutti { shards: 2 };
    let mut old = Node::start(Program::Redis7, "");
    sample::write(&mut old, "a");
    let mut digests = Vec::new();
    for program in [tutti, Program::Valkey, tutti, Program::Redis, tutti, Program::Redis7] {
        eprintln!("to {program:?}");
        let mut new = Node::start(program, "");
        hand_over(&mut old, &mut new);
        assert_eq!(new.syncs(), [0, 1], "the way back is open without a full sync");
        new.run(&["DEL n"]);
        digests.extend((program == tutti).then(|| new.digest()));
        old = new;
    }
    assert!(digests.iter().all(|digest| *digest == digests[0]));
    old.says("FCALL a 0", ":7");
    old.says("LLEN a:big-list", ":2401");
}

#[test]
fn a_rolling_upgrade_needs_no_full_sync() {
    let mut master = Node::tutti(2, "");
    sample::write(&mut master, "a");
    let mut replica = master.new_replica(2, "");
    // The first master gave one full sync, to set the replica up.
    for full_syncs in [1, 0] {
        follow("Stop a replica", &master, &replica);
        assert!(replica.server.wait_for_exit().success());
        replica = replica.relaunch(3, &format!("--replicaof {}", master.place()));
        hand_over(&mut master, &mut replica);
        master.assert_copy_of(&mut replica);
        assert_eq!([master.syncs()[0], replica.syncs()[0]], [full_syncs, 0]);
        (master, replica) = (replica, master);
    }
}

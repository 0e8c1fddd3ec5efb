//! Which promotions and restarts need a full sync, and what a replica's own files hold.

use super::node::Node;
use crate::durability::{await_jobs, shut_down};
use crate::harness::wait_until;

const SAVING: &str = "--save 3600 1";
const LOGGING: &str = "--appendonly yes";

#[test]
fn after_a_promotion_only_a_node_that_wrote_more_needs_a_full_sync() {
    for (lost_writes, syncs) in [(0, [0, 2]), (1, [1, 1])] {
        let mut old = Node::tutti(2, "");
        let [mut heir, mut sibling] = [1, 3].map(|shards| old.new_replica(shards, ""));
        let mut nephew = sibling.new_replica(1, "");
        old.run(&["CONFIG SET repl-ping-replica-period 9999", "SELECT 5", "INCR n"]);
        [&mut heir, &mut sibling].into_iter().for_each(|it| it.catch_up(&mut old));
        heir.run(&["REPLICAOF NO ONE", "INCR own"]);
        assert_eq!(heir.field("master_replid2"), old.field("master_replid"));
        sibling.follow(&heir);
        (0..lost_writes).for_each(|_| old.run(&["INCR lost"]));
        old.follow(&heir);
        for node in [&mut old, &mut sibling, &mut nephew] {
            node.assert_copy_of(&mut heir);
        }
        assert_eq!([heir.syncs(), sibling.syncs()], [syncs, [1, 1]]);
    }
}

#[test]
fn a_clean_restart_of_either_side_needs_only_a_partial_sync() {
    for files in [SAVING, LOGGING] {
        let mut master = Node::tutti(2, files);
        let mut replica = master.new_replica(3, files);
        master.run(&["SELECT 9", "INCR n", "WAIT 1 0"]);
        shut_down(&mut replica.server);
        master.run(&["INCR n"]);
        replica = replica.relaunch(1, &format!("{files} --replicaof {}", master.place()));
        replica.assert_copy_of(&mut master);
        assert_eq!(master.syncs(), [1, 1]);

        // The replica has this key until it is told otherwise.
        master.run(&["DEBUG SET-ACTIVE-EXPIRE 0", "SELECT 0", "SET lapsing v PX 1"]);
        shut_down(&mut master.server);
        master = master.relaunch(4, files);
        master.run(&["INCR n"]);
        master.comes_to_say("DBSIZE", ":1");
        replica.assert_copy_of(&mut master);
        replica.says("DBSIZE", ":1");
        assert_eq!(master.syncs(), [0, 1]);
    }
}

#[test]
fn a_master_that_crashed_gives_a_full_sync_even_at_the_same_offset() {
    for files in [SAVING, LOGGING] {
        let mut master = Node::tutti(2, files);
        let mut replica = master.new_replica(1, "");
        master.run(&["SET k a"]);
        // It leaves a checkpoint, which the next run outdates.
        shut_down(&mut master.server);
        master = master.relaunch(2, files);
        master.run(&["SET k b", "WAIT 1 0"]);
        replica.freeze();
        master = master.relaunch(2, files);
        master.run(&["SET k c", "SET k d"]);
        replica.thaw();
        replica.assert_copy_of(&mut master);
        assert_eq!(master.syncs(), [1, 0]);
    }
}

#[test]
fn a_backlog_that_nobody_comes_back_for_ends_its_history() {
    let mut master = Node::tutti(1, "--repl-backlog-ttl 1");
    let mut replica = master.new_replica(1, "");
    replica.freeze();
    master.run(&["CLIENT KILL TYPE replica"]);
    master.await_field("repl_backlog_active", "0");
    master.run(&["INCR unseen"]);
    replica.thaw();
    replica.assert_copy_of(&mut master);
    assert_eq!(master.syncs(), [2, 0]);
}

#[test]
fn a_replicas_log_has_the_old_data_or_the_new_and_never_a_mix() {
    let [mut master, mut replica] = ["", LOGGING].map(|args| Node::tutti(2, args));
    master.run(&["DEBUG POPULATE 3000 new"]);
    replica.run(&["DEBUG POPULATE 10 old", "CONFIG SET rdb-key-save-delay 100000"]);
    let old = replica.digest();
    replica.follow(&master);
    replica.await_field("aof_rewrite_in_progress", "1");
    master.run(&["INCR n", "WAIT 1 0"]);
    replica = replica.relaunch(3, LOGGING);
    assert_eq!(replica.digest(), old);

    replica.follow(&master);
    replica.catch_up(&mut master);
    master.run(&["INCR n"]);
    master.says("WAITAOF 0 1 0", "[:0 :1]");
    await_jobs(&mut replica);
    assert_eq!(replica.relaunch(1, LOGGING).digest(), master.digest());
}

#[test]
fn a_full_sync_counts_towards_a_replicas_save_rules() {
    let mut master = Node::tutti(1, "");
    master.run(&["DEBUG POPULATE 100"]);
    let replica = master.new_replica(2, "--save 1 100");
    wait_until("it has saved", || replica.server.folder().join("dump.rdb").exists());
    assert_eq!(replica.relaunch(1, "").digest(), master.digest());
}

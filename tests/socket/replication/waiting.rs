//! `WAIT` and `WAITAOF`.

use super::node::Node;
use crate::harness::Client;

/// A client that has written, and waits for more than there is.
fn waiter(master: &mut Node, line: &str) -> (Client, i64) {
    let mut client = master.server.client();
    let id = client.ask("CLIENT ID").int();
    client.run(&["INCR n", "WAIT 1 0"]);
    client.post(line);
    master.await_field("blocked_clients", "1");
    (client, id)
}

#[test]
fn wait_counts_the_replicas_that_have_the_clients_writes() {
    let mut master = Node::tutti(4, "");
    let [mut quick, slow] = [1, 2].map(|shards| master.new_replica(shards, ""));
    for round in 1..=50 {
        let replies = master.pipeline(["INCR n", "WAIT 2 0", "PING"]);
        assert_eq!(format!("{replies:?}"), format!("[:{round}, :2, +PONG]"));
        quick.says("GET n", &format!("\"{round}\""));
    }
    slow.freeze();
    master.says("WAIT 2 0", ":2");
    // A transaction cannot wait, but must not count a replica that lacks the write before it.
    let replies = master.pipeline(["INCR n", "MULTI", "WAIT 2 0", "EXEC"]);
    assert!(replies[3].items()[0].int() < 2);
    master.says("WAIT 1 0", ":1");
    master.says("WAIT 2 1", ":1");

    let (mut client, _) = waiter(&mut master, "WAIT 2 0");
    client.post("PING");
    slow.thaw();
    client.hears(":2");
    client.hears("+PONG");
}

#[test]
fn a_wait_ends_with_client_unblock_a_hang_up_or_a_demotion() {
    let mut master = Node::tutti(2, "");
    let mut replica = master.new_replica(1, "");
    for (reason, reply) in [("TIMEOUT", ":1"), ("ERROR", "-UNBLOCKED client unblocked")] {
        let (mut client, id) = waiter(&mut master, "WAIT 2 0");
        master.says(&format!("CLIENT UNBLOCK {id} {reason}"), ":1");
        client.hears(reply);
        master.says(&format!("CLIENT UNBLOCK {id}"), ":0");
        assert!(client.is_served());
    }
    drop(waiter(&mut master, "WAIT 2 0"));
    master.await_field("blocked_clients", "0");

    let (mut client, _) = waiter(&mut master, "WAITAOF 0 1 0");
    replica.run(&["REPLICAOF NO ONE"]);
    master.follow(&replica);
    client.hears("-UNBLOCKED force unblock");
}

#[test]
fn waitaof_counts_the_logs_that_have_synced() {
    const ALWAYS: &str = "--appendonly yes --appendfsync always";
    let mut master = Node::tutti(2, ALWAYS);
    let [logging, mut other] = [ALWAYS, ""].map(|args| master.new_replica(2, args));
    master.run(&["INCR n"]);
    master.says("WAITAOF 1 1 0", "[:1 :1]");
    let (mut client, _) = waiter(&mut master, "WAITAOF 1 2 0");
    other.run(&["CONFIG SET appendonly yes"]);
    client.hears("[:1 :2]");
    logging.relaunch(1, ALWAYS).says("GET n", "\"2\"");

    master.run(&["CONFIG SET appendfsync no"]);
    let (mut client, _) = waiter(&mut master, "WAITAOF 1 0 0");
    master.run(&["CONFIG SET appendonly no"]);
    client.hears("-ERR WAITAOF cannot be used when numlocal is set");
}

#[test]
fn writes_need_enough_good_replicas() {
    let mut master = Node::tutti(2, "--min-replicas-to-write 1 --min-replicas-max-lag 1000");
    master.says("INCR n", "-NOREPLICAS");
    let replica = master.new_replica(1, "");
    master.comes_to_say("INCR n", ":1");
    assert_eq!(master.number("min_slaves_good_slaves"), 1);
    replica.freeze();
    master.run(&["CONFIG SET min-replicas-max-lag 1"]);
    master.comes_to_say("DEL nothing", "-NOREPLICAS");
    master.says("GET n", "\"1\"");
    replica.thaw();
    master.comes_to_say("INCR n", ":2");
}

//! The connections between servers: much data, breaks, peers that stop, and TLS.

use super::node::Node;
use crate::harness::{Client, Folder, Port, Program, connect_socket, wait_until};
use crate::tls::certificates::Authority;

#[test]
fn large_values_and_a_long_lag_arrive_whole() {
    for streams in ["yes", "no"] {
        let args = format!("--repl-diskless-sync {streams} --repl-backlog-size 1");
        let mut master = Node::tutti(2, &format!("{args} --rdbcompression no"));
        master.run(&["DEBUG POPULATE 3 large 1500000", "DEBUG POPULATE 1000"]);
        let mut replica = master.new_replica(3, "--proto-max-bulk-len 1mb");
        replica.freeze();
        master.ok(&["SET", "huge", &"0123456789".repeat(700_000)]);
        master.pipeline((0..3000).map(|number| format!("RPUSH list-{} {number}", number % 7)));
        master.flood(6);
        replica.thaw();
        replica.assert_copy_of(&mut master);
        assert_eq!(master.syncs(), [1, 0]);
    }
}

#[test]
fn a_break_needs_a_full_sync_only_beyond_the_backlog() {
    let mut master = Node::tutti(2, "--repl-backlog-size 100kb");
    let mut replica = master.new_replica(1, "");
    master.run(&["SELECT 9", "INCR n", "WAIT 1 0"]);
    replica.says("CLIENT KILL TYPE master", ":1");
    master.run(&["INCR n"]);
    replica.assert_copy_of(&mut master);
    for (megabytes, syncs) in [(0, [1, 2]), (1, [2, 2])] {
        replica.freeze();
        master.says("CLIENT KILL TYPE replica", ":1");
        master.await_field("connected_slaves", "0");
        master.run(&["INCR n"]);
        master.flood(megabytes);
        replica.thaw();
        replica.assert_copy_of(&mut master);
        assert_eq!(master.syncs(), syncs);
    }
    assert_eq!(master.number("sync_partial_err"), 1);
}

#[test]
fn the_stream_selects_a_database_only_when_it_changes() {
    let mut master = Node::tutti(2, "--repl-ping-replica-period 9999");
    let mut replica = master.new_replica(1, "");
    let start = master.number("master_repl_offset");
    let lines = ["SELECT 9", "INCR n", "INCR m", "SELECT 0", "INCR n", "INCR m"];
    lines.iter().for_each(|line| master.run(&[line]));
    let bytes: usize = lines.iter().map(|line| super::node::request(line).len()).sum();
    assert_eq!(master.number("master_repl_offset") - start, bytes as u64);
    replica.assert_copy_of(&mut master);
}

#[test]
fn a_slow_replica_evicts_nothing_and_is_dropped_at_its_limit() {
    let mut master = Node::tutti(2, "--maxmemory-policy allkeys-random");
    let [mut slow, mut other] = [(); 2].map(|()| master.new_replica(1, ""));
    master.run(&["DEBUG POPULATE 100"]);
    let limit = master.number("used_memory") + (10 << 20);
    master.run(&[&format!("CONFIG SET maxmemory {limit}")]);
    slow.freeze();
    wait_until("the backlog has more than the limit for it", || {
        master.flood(2);
        master.run(&["WAIT 1 0"]);
        master.number("mem_clients_slaves") > limit
    });
    assert_eq!(master.number("evicted_keys"), 0);

    master.run(&[r#"CONFIG SET client-output-buffer-limit "replica 8mb 0 0""#, "INCR n"]);
    master.await_field("connected_slaves", "1");
    wait_until("that memory is free", || master.number("used_memory") < limit);
    assert_eq!(master.number("client_output_buffer_limit_disconnections"), 1);
    slow.thaw();
    [&mut slow, &mut other].into_iter().for_each(|replica| replica.assert_copy_of(&mut master));
    assert_eq!(master.syncs(), [3, 0]);
}

#[test]
fn silent_peers_are_dropped_at_the_time_out() {
    let mut head = Node::tutti(1, "--rdbcompression no");
    head.run(&["DEBUG POPULATE 4 large 1000000"]);
    let mut middle = head.new_replica(2, "--rdbcompression no");
    let mut tail = middle.new_replica(1, "");
    let socket = connect_socket(middle.server.address()).unwrap();
    socket.set_recv_buffer_size(1).unwrap();
    head.run(&["DEBUG POPULATE 8 larger 1000000"]);
    tail.catch_up(&mut head);
    // This one stops reading within its snapshot.
    let mut stuck = Client::over(socket);
    stuck.post("PSYNC ? -1");
    middle.await_field("connected_slaves", "2");

    [&head, &tail].into_iter().for_each(Node::freeze);
    middle.run(&["CONFIG SET repl-timeout 1"]);
    middle.await_field("master_link_status", "down");
    middle.await_field("connected_slaves", "0");
    middle.run(&["CONFIG SET repl-timeout 60"]);
    [&head, &tail].into_iter().for_each(Node::thaw);
    head.run(&["INCR n"]);
    tail.assert_copy_of(&mut head);
    assert_eq!(head.number("sync_full"), 1);
}

#[test]
fn tls_carries_the_snapshot_and_the_stream() {
    let tutti = Program::Tutti { shards: 2 };
    #[cfg(feature = "reference")]
    let chain = [tutti, tutti, Program::Redis, tutti];
    #[cfg(not(feature = "reference"))]
    let chain = [tutti, tutti];
    let (folder, authority) = (Folder::new(), Authority::new("ours"));
    authority.save(&folder.join("ca.crt"));
    authority.issue("node").save(&folder, "node");
    Authority::new("other").save(&folder.join("other.crt"));
    let start = |program, master: Option<&Port>| {
        let (port, at) = (Port::reserve(), folder.display());
        let mut args = format!(
            "--tls-port {} --tls-replication yes --tls-ca-cert-file {at}/ca.crt \
             --tls-cert-file {at}/node.crt --tls-key-file {at}/node.key --rdbcompression no",
            port.number()
        );
        args.extend(master.map(|port| format!(" --replicaof 127.0.0.1 {}", port.number())));
        (Node::start(program, &args), port)
    };
    let mut nodes = vec![start(chain[0], None)];
    nodes[0].0.run(&["DEBUG POPULATE 4 large 200000"]);
    for &program in &chain[1..] {
        let (master, port) = nodes.last_mut().unwrap();
        let mut next = start(program, Some(port));
        next.0.catch_up(master);
        assert!(master.field("slave0").contains(&format!("port={},", next.1.number())));
        nodes.push(next);
    }
    let [(head, _), .., (tail, _)] = &mut nodes[..] else { unreachable!() };
    head.flood(1);
    tail.assert_copy_of(head);

    let distrust = format!("CONFIG SET tls-ca-cert-file {}/other.crt", folder.display());
    tail.run(&[&distrust, "CLIENT KILL TYPE master"]);
    wait_until("the master is refused", || tail.server.log().contains("UnknownIssuer"));
    assert_eq!(tail.field("master_link_status"), "down");
}

//! What travels on the bus, and what is kept off it.

use std::io::{Read, Write};

use rustix::process::{Signal, kill_process};

use super::nodes::{Node, TUTTI, form, join, settle};
use super::traffic::TAG;
use crate::harness::{Client, Port, Program, Value, connect_socket, wait_until};
use crate::tls::certificates::{Authority, connect};

fn subscriber(node: &Node, command: &str) -> Client {
    let mut client = node.client();
    assert_eq!(client.pipeline([command])[0].items()[2], Value::Int(1));
    client
}

/// Has each node publish a series that ends in a large message, which all must hear in order.
pub fn assert_messages_reach_all(nodes: &[Node]) {
    let mut subscribers: Vec<_> =
        nodes.iter().map(|node| subscriber(node, "SUBSCRIBE news")).collect();
    let series: Vec<_> =
        (0..50).map(|number| number.to_string()).chain(["x".repeat(300_000)]).collect();
    for node in nodes {
        node.client().pipeline(series.iter().map(|text| format!("PUBLISH news {text}")));
        for subscriber in &mut subscribers {
            assert!(series.iter().all(|text| subscriber.read().items()[2].text() == *text));
        }
    }
}

#[test]
fn a_message_reaches_every_node_once_and_a_shard_message_its_replicas() {
    let nodes = form(TUTTI, "", 2, &[0]);
    assert_messages_reach_all(&nodes);
    let mut listener = subscriber(&nodes[2], &format!("SSUBSCRIBE {TAG}"));
    for text in ["one", "two"] {
        assert_eq!(nodes[0].call(&format!("SPUBLISH {TAG} {text}")), Value::Int(0));
        assert_eq!(listener.read().items()[2], Value::bulk(text));
    }
    assert!(!nodes[1].call("CLUSTER INFO").text().contains("publishshard"));
}

#[test]
fn a_malformed_message_closes_its_link_and_nothing_else() {
    let nodes = form(TUTTI, "", 2, &[]);
    wait_until("both links are known", || nodes[0].call("CLUSTER LINKS").items().len() == 2);
    let links = nodes[0].call("CLUSTER LINKS");
    let start =
        |length: u32| [&b"RCmb"[..], &length.to_be_bytes(), &[0, 1, 0, 0, 0, 0, 0, 0]].concat();
    let nameless = [start(2256), vec![0; 2240]].concat();
    for bytes in [b"PING\r\n".to_vec(), start(8), start(16), start(u32::MAX), nameless] {
        let mut socket = connect_socket(nodes[0].bus.address()).unwrap();
        socket.write_all(&bytes).unwrap();
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    }
    assert_eq!(nodes[0].call("CLUSTER LINKS"), links);
    assert_eq!(nodes[0].client().info("clients", "cluster_connections"), "2");
}

#[test]
fn a_link_to_a_node_that_reads_nothing_is_closed_at_its_limit() {
    let nodes = form(TUTTI, "--cluster-link-sendbuf-limit 1mb", 2, &[]);
    let stalled = nodes[1].server.as_ref().unwrap().pid();
    kill_process(stalled, Signal::STOP).unwrap();
    let publish = format!("PUBLISH news {}", "x".repeat(500_000));
    wait_until("the link overflows", || {
        nodes[0].call(&publish);
        !nodes[0].reports("total_cluster_links_buffer_limit_exceeded:0")
    });
    kill_process(stalled, Signal::CONT).unwrap();
    settle(&nodes);
}

#[test]
fn a_node_answers_pings_while_its_shards_are_busy() {
    let nodes = form(TUTTI, "--busy-reply-threshold 10", 2, &[]);
    let mut busy = nodes[0].client();
    busy.send(&["EVAL", "while true do end", "0"]);
    wait_until("the script runs", || nodes[0].call("PING") != Value::pong());
    let pongs = || {
        let report = nodes[1].call("CLUSTER INFO").text();
        let count = report
            .lines()
            .find_map(|line| line.strip_prefix("cluster_stats_messages_pong_received:"));
        count.unwrap().parse::<u64>().unwrap()
    };
    // A new name changes the busy node's duties, which must wait without holding up its bus.
    nodes[1].ok("CONFIG SET cluster-announce-hostname other");
    let before = pongs();
    wait_until("pongs go on", || pongs() > before + 3);
    nodes[0].ok("SCRIPT KILL");
}

#[test]
fn announced_names_reach_clients_of_other_nodes() {
    let nodes = form(TUTTI, "--cluster-preferred-endpoint-type hostname", 2, &[]);
    nodes[0].ok("CONFIG SET cluster-announce-hostname one.example cluster-announce-client-port 1 cluster-announce-ip localhost");
    let moved = Value::Error(b"MOVED 0 one.example:1".into());
    wait_until("the name spreads", || nodes[1].call(&format!("GET {TAG}")) == moved);
    settle(&nodes);
    assert!(nodes[1].view().concat().contains(" localhost:1@"));
}

/// Joins two nodes over TLS, and then has the second replicate the first.
pub fn assert_tls_works_between(programs: [Program; 2]) {
    let (authority, ports) = (Authority::new("ours"), [Port::reserve(), Port::reserve()]);
    let start = |(program, port): (Program, &Port)| {
        let mut node = Node::new(&format!(
            "--tls-cluster yes --tls-replication yes --tls-auth-clients no --tls-port {} \
             --tls-cert-file node.crt --tls-key-file node.key --tls-ca-cert-file ca.crt",
            port.number()
        ));
        authority.save(&node.folder.join("ca.crt"));
        authority.issue("node").save(&node.folder, "node");
        node.run(program);
        node
    };
    let nodes: Vec<_> = programs.into_iter().zip(&ports).map(start).collect();
    join(&nodes, &[]);
    assert_messages_reach_all(&nodes);

    let anonymous = authority.client(None, rustls::ALL_VERSIONS);
    let mut secured = Client::over(connect(ports[1].address(), &anonymous));
    let moved = |port: &Port| Value::Error(format!("MOVED 0 {}", port.address()).into());
    assert_eq!(secured.call(&["GET", TAG]), moved(&ports[0]));
    assert_eq!(nodes[1].call(&format!("GET {TAG}")), moved(&nodes[0].port));

    // Clients need no certificate here, but nodes always do.
    let mut stranger = connect(nodes[0].bus.address(), &anonymous);
    assert_ne!(stranger.read(&mut [0]).unwrap_err().kind(), std::io::ErrorKind::WouldBlock);

    nodes[1].ok("CLUSTER FLUSHSLOTS");
    nodes[1].ok(&format!("CLUSTER REPLICATE {}", nodes[0].id()));
    wait_until("the replica streams", || {
        nodes[1].client().info("replication", "master_link_status") == "up"
    });
    assert_eq!(nodes[1].client().info("replication", "master_port"), ports[0].number());
}

#[test]
fn the_bus_can_be_encrypted() {
    assert_tls_works_between([TUTTI; 2]);
}

#[test]
fn messages_that_wait_for_a_busy_script_are_bounded() {
    let nodes = form(TUTTI, "--busy-reply-threshold 10", 2, &[]);
    nodes[0].client().ok(&["CONFIG", "SET", "client-output-buffer-limit", "pubsub 64kb 0 0"]);
    let (mut listener, mut busy) = (subscriber(&nodes[0], "SUBSCRIBE news"), nodes[0].client());
    busy.send(&["EVAL", "while true do end", "0"]);
    wait_until("the script runs", || nodes[0].call("PING") != Value::pong());
    nodes[1].call("PUBLISH news before");
    nodes[1].call(&format!("PUBLISH news {}", "x".repeat(100_000)));
    let server = nodes[0].server.as_ref().unwrap();
    wait_until("a message is dropped", || server.log().contains("Dropping messages"));
    nodes[0].ok("SCRIPT KILL");
    busy.read();
    nodes[1].call("PUBLISH news after");
    assert_eq!([(); 2].map(|()| listener.read().items()[2].text()), ["before", "after"]);
}

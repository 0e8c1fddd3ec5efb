//! The replies of `CLUSTER`, which real Redis must give too.

use super::nodes::{Node, TUTTI, form};
use crate::harness::{Program, Server, Value, assert_error};

/// For the first of two masters, the other of which has a replica. A reply need only start as given.
const CASES: &str = "\
CLUSTER KEYSLOT {foo}bar => :12182
SET {06S}a 1 => +OK
CLUSTER COUNTKEYSINSLOT 0 => :1
CLUSTER GETKEYSINSLOT 0 5 => [\"{06S}a\"]
CLUSTER GETKEYSINSLOT 0 0 => []
CLUSTER COUNTKEYSINSLOT 16384 => -ERR Invalid slot
CLUSTER GETKEYSINSLOT 0 -1 => -ERR Invalid slot or number of keys
CLUSTER MEET 127.0.0.1 x => -ERR Invalid base port specified: x
CLUSTER MEET 127.0.0.1 1 x => -ERR Invalid bus port specified: x
CLUSTER MEET 127.0.0.1 60000 => -ERR Invalid node address specified: 127.0.0.1:60000
CLUSTER MEET name 1 => -ERR Invalid node address specified: name:1
CLUSTER MEET 127.0.0.1 1 2 3 => -ERR unknown subcommand or wrong number of arguments for 'MEET'
CLUSTER ADDSLOTS 1 => -ERR Slot 1 is already busy
CLUSTER ADDSLOTS 1 x => -ERR Invalid or out of range slot
CLUSTER DELSLOTS 1 1 => -ERR Slot 1 specified multiple times
CLUSTER DELSLOTSRANGE 2 1 => -ERR start slot number 2 is greater than end slot number 1
CLUSTER DELSLOTSRANGE 1 2 3 => -ERR wrong number of arguments for 'cluster|delslotsrange' command
CLUSTER FLUSHSLOTS => -ERR DB must be empty to perform CLUSTER FLUSHSLOTS.
CLUSTER RESET => -ERR CLUSTER RESET can't be called with master nodes containing keys
CLUSTER RESET GENTLY => -ERR syntax error
CLUSTER FAILOVER => -ERR You should send CLUSTER FAILOVER to a replica
CLUSTER FAILOVER NOW => -ERR syntax error
CLUSTER FORGET x => -ERR Unknown node x
CLUSTER FORGET $me => -ERR I tried hard but I can't forget myself...
CLUSTER REPLICATE $me => -ERR Can't replicate myself
CLUSTER REPLICATE $replica => -ERR I can only replicate a master, not a replica.
CLUSTER REPLICATE $other => -ERR To set a master the node must be empty and without assigned slots.
CLUSTER REPLICAS $replica => -ERR The specified node is not a master
CLUSTER REPLICAS $other => [\"$replica 127.0.0.1:
CLUSTER SLAVES $me => []
CLUSTER COUNT-FAILURE-REPORTS $other => :0
CLUSTER SET-CONFIG-EPOCH -1 => -ERR Invalid config epoch specified: -1
CLUSTER SET-CONFIG-EPOCH 9 => -ERR The user can assign a config epoch only when the node does not know
CLUSTER SETSLOT 0 NODE => -ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP
CLUSTER SETSLOT 0 NODE x => -ERR Unknown node x
CLUSTER SETSLOT 0 NODE $other => -ERR Can't assign hashslot 0 to a different node while I still hold keys for this
CLUSTER SETSLOT 0 MIGRATING x => -ERR I don't know about node x
CLUSTER SETSLOT 0 MIGRATING $replica => -ERR Target node is not a master
CLUSTER SETSLOT 0 IMPORTING $other => -ERR I'm already the owner of hash slot 0
CLUSTER SETSLOT 9000 MIGRATING $other => -ERR I'm not the owner of hash slot 9000
CLUSTER SETSLOT 0 MIGRATING $other => +OK
GET {06S}b => -ASK 0 127.0.0.1:
CLUSTER SETSLOT 0 STABLE => +OK
CLUSTER BUMPEPOCH => +BUMPED 4
CLUSTER BUMPEPOCH => +STILL 4
CLUSTER SAVECONFIG => +OK
CLUSTER DELSLOTS 0 => +OK
CLUSTER DELSLOTS 0 => -ERR Slot 0 is already unassigned
GET {06S}a => -CLUSTERDOWN Hash slot not served
CLUSTER ADDSLOTS 0 => +OK
CONFIG GET databases => [\"databases\" \"1\"]";

/// Checks the cases, and returns the replies that describe the cluster, with its names and numbers taken out.
fn examine(program: Program) -> Vec<String> {
    let nodes = form(program, "--cluster-announce-hostname node.example", 2, &[1]);
    let names = ["$me", "$other", "$replica"];
    let ids: Vec<_> = nodes.iter().map(Node::id).collect();
    let mut client = nodes[0].client();
    assert_eq!(client.info("server", "redis_mode"), "cluster");
    assert_eq!(client.info("cluster", "cluster_enabled"), "1");
    assert!(client.call(&["HELLO", "3"]).items().contains(&Value::bulk("cluster")));
    assert_error(
        nodes[2].call("CLUSTER SETSLOT 1 STABLE"),
        "ERR Please use SETSLOT only with masters.",
    );
    assert_error(
        nodes[2].call(&format!("CLUSTER FORGET {}", ids[1])),
        "ERR Can't forget my master!",
    );
    assert_eq!(nodes[2].call("CLUSTER MYSHARDID"), nodes[1].call("CLUSTER MYSHARDID"));

    let anonymous = |reply: &Value| {
        names.iter().zip(&ids).zip(&nodes).fold(reply.to_string(), |text, ((name, id), node)| {
            text.replace(id, name).replace(&node.port.number(), "port")
        })
    };
    let mut descriptions = Vec::new();
    for kind in ["hostname", "unknown-endpoint", "ip"] {
        client.ok(&["CONFIG", "SET", "cluster-preferred-endpoint-type", kind]);
        let shards = client.call(&["CLUSTER", "SHARDS"]);
        descriptions
            .extend(shards.items().iter().map(anonymous).filter(|shard| shard.contains("$me")));
        descriptions.push(anonymous(&client.call(&["CLUSTER", "SLOTS"]).items()[0]));
    }

    let cases =
        names.iter().zip(&ids).fold(CASES.to_owned(), |cases, (name, id)| cases.replace(name, id));
    for (request, expected) in cases.lines().map(|case| case.split_once(" => ").unwrap()) {
        let reply = match nodes[0].call(request) {
            Value::Error(text) => format!("-{}", String::from_utf8_lossy(&text)),
            other => other.to_string(),
        };
        assert!(reply.starts_with(expected), "{program:?}: {request} => {reply}");
    }
    descriptions
}

#[test]
fn subcommands_answer_as_those_of_redis() {
    let descriptions = examine(TUTTI);
    assert!(descriptions[1].contains("node.example"), "{descriptions:?}");
    #[cfg(feature = "reference")]
    assert_eq!(descriptions, examine(Program::Redis));
}

#[test]
fn outside_cluster_mode_every_subcommand_says_so() {
    let server = Server::start(2, &[]);
    let requests =
        ["INFO", "KEYSLOT a", "COUNTKEYSINSLOT x", "ADDSLOTS x", "SETSLOT 1 x", "RESET x y"];
    for reply in server.client().pipeline(requests.map(|request| format!("CLUSTER {request}"))) {
        assert_error(reply, "ERR This instance has cluster support disabled");
    }
}

//! Nodes that keep their ports and folder through a restart, and clusters of them.

use crate::harness::{Client, Folder, Port, Program, Server, Value, eventually, wait_until};

pub const TUTTI: Program = Program::Tutti { shards: 2 };

pub struct Node {
    pub server: Option<Server>,
    pub folder: Folder,
    pub port: Port,
    pub bus: Port,
    pub options: String,
}

impl Node {
    /// One that has not started.
    pub fn new(options: &str) -> Self {
        let (port, bus) = (Port::reserve(), Port::reserve());
        let options = format!(
            "--cluster-enabled yes --port {} --cluster-port {} --repl-diskless-sync-delay 0 {options}",
            port.number(),
            bus.number()
        );
        Self { server: None, folder: Folder::new(), port, bus, options }
    }

    pub fn start(program: Program, options: &str) -> Self {
        let mut node = Self::new(options);
        node.run(program);
        node
    }

    pub fn spawn(&self, program: Program) -> Server {
        let pace: &[_] = match program {
            #[cfg(feature = "reference")]
            Program::Redis7 => &[],
            _ => &["--cluster-ping-interval", "200"],
        };
        let args: Vec<_> = self.options.split_whitespace().chain(pace.iter().copied()).collect();
        Server::spawn_in(&self.folder, program, &args, |_| {})
    }

    /// Ends its process as `kill -9` does, if it has one, and starts `program` in its place.
    pub fn run(&mut self, program: Program) {
        self.server = None;
        self.server = Some(self.spawn(program));
        wait_until("the node answers", || {
            Client::connect(self.port.address()).is_ok_and(|mut client| client.is_served())
        });
    }

    pub fn client(&self) -> Client {
        Client::connect(self.port.address()).expect("the node accepts connections")
    }

    #[track_caller]
    pub fn call(&self, line: &str) -> Value {
        self.client().pipeline([line]).remove(0)
    }

    #[track_caller]
    pub fn ok(&self, line: &str) {
        assert_eq!(self.call(line), Value::ok(), "{line}");
    }

    pub fn id(&self) -> String {
        self.call("CLUSTER MYID").text()
    }

    pub fn reports(&self, line: &str) -> bool {
        self.call("CLUSTER INFO").text().lines().any(|reported| reported == line)
    }

    pub fn is_master(&self) -> bool {
        self.client().info("replication", "role") == "master"
    }

    pub fn meet(&self, other: &Self) {
        self.ok(&format!("CLUSTER MEET 127.0.0.1 {} {}", other.port.number(), other.bus.number()));
    }

    /// Waits until it streams from `master`, and has all that was written there so far.
    #[track_caller]
    pub fn await_sync_with(&self, master: &Self) {
        let written: u64 =
            master.client().info("replication", "master_repl_offset").parse().unwrap();
        wait_until("the replica is in sync", || {
            let role = self.call("ROLE");
            matches!(role.items(), [_, _, port, state, offset]
                if port.int().to_string() == master.port.number()
                    && state.text() == "connected"
                    && offset.int() as u64 >= written)
        });
    }

    /// Its `CLUSTER NODES` without what differs from node to node.
    pub fn view(&self) -> Vec<String> {
        let line = |line: &str| {
            let fields: Vec<_> = line.split(' ').collect();
            [&fields[..4], &fields[6..]].concat().join(" ").replace("myself,", "")
        };
        let mut lines: Vec<_> = self.call("CLUSTER NODES").text().lines().map(line).collect();
        lines.sort();
        lines
    }
}

/// Starts a cluster, and waits until it serves. The nodes after the masters follow those that `masters_of` says.
pub fn form(program: Program, options: &str, masters: usize, masters_of: &[usize]) -> Vec<Node> {
    let nodes: Vec<_> =
        (0..masters + masters_of.len()).map(|_| Node::start(program, options)).collect();
    join(&nodes, masters_of);
    nodes
}

pub fn join(nodes: &[Node], masters_of: &[usize]) {
    let masters = nodes.len() - masters_of.len();
    for (number, node) in nodes.iter().enumerate() {
        node.ok(&format!("CLUSTER SET-CONFIG-EPOCH {}", number + 1));
        if number < masters {
            let (first, end) = (number * 16384 / masters, (number + 1) * 16384 / masters);
            node.ok(&format!("CLUSTER ADDSLOTSRANGE {first} {}", end - 1));
        }
    }
    nodes[1..].iter().for_each(|node| node.meet(&nodes[0]));
    settle(nodes);
    let pairs = || nodes[masters..].iter().zip(masters_of.iter().map(|&master| &nodes[master]));
    pairs().for_each(|(replica, master)| replica.ok(&format!("CLUSTER REPLICATE {}", master.id())));
    pairs().for_each(|(replica, master)| replica.await_sync_with(master));
    settle(nodes);
}

/// Waits until the nodes serve, know each other and no others, and agree on everything.
#[track_caller]
pub fn settle(nodes: &[Node]) {
    let views = || nodes.iter().map(Node::view).collect::<Vec<_>>();
    let is_settled = eventually(|| {
        let views = views();
        views.iter().all(|view| view.len() == nodes.len() && *view == views[0])
            && nodes.iter().all(|node| node.reports("cluster_state:ok"))
    });
    assert!(is_settled, "the nodes never agreed: {:#?}", views());
}

pub fn set_timeout(nodes: &[Node], millis: u32) {
    nodes.iter().for_each(|node| node.ok(&format!("CONFIG SET cluster-node-timeout {millis}")));
}

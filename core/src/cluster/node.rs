//! What the cluster agrees on about one node.
//!
//! Invariant: no text here holds a character that would end a field or a line of `nodes.conf`.

use std::fmt;

use super::SlotSet;

/// Orders the claims to a slot: the greater one wins.
pub type Epoch = u64;

/// The bus port is this far above the client port, unless it is given.
pub const BUS_PORT_OFFSET: u16 = 10000;

/// The name of a node, or of a master together with its replicas.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeId([u8; 40]);

impl NodeId {
    pub fn parse(text: &[u8]) -> Option<Self> {
        let id = Self(text.try_into().ok()?);
        text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z')).then_some(id)
    }

    pub fn random(rng: &mut fastrand::Rng) -> Self {
        Self(std::array::from_fn(|_| rng.digit(16) as u8))
    }

    pub fn bytes(&self) -> &[u8; 40] {
        &self.0
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&String::from_utf8_lossy(&self.0))
    }
}

impl fmt::Debug for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Where other nodes reach a node. An empty host and a port of 0 are unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub tls_port: u16,
    pub bus_port: u16,
}

impl Address {
    pub fn is_known(&self) -> bool {
        !self.host.is_empty()
    }

    pub fn client_port(&self, over_tls: bool) -> u16 {
        if over_tls { self.tls_port } else { self.port }
    }

    /// From the client ports in the order of the bus, where the kind that the bus uses comes first.
    pub(super) fn new(host: String, [first, second]: [u16; 2], bus_port: u16, tls: bool) -> Self {
        let (port, tls_port) = if tls { (second, first) } else { (first, second) };
        Self { host, port, tls_port, bus_port }
    }
}

/// What a node says about itself beyond its address. Empty texts and ports of 0 are unset.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    pub hostname: String,
    pub human_name: String,
    pub client_ip: String,
    pub client_port: u16,
    pub client_tls_port: u16,
}

/// Whether the address field of a message can hold it.
pub fn is_host(text: &[u8]) -> bool {
    text.len() < 46
        && text.iter().all(|byte| byte.is_ascii_alphanumeric() || b".:-_%".contains(byte))
}

/// Whether every reader of `nodes.conf` takes it as a name.
pub fn is_label(text: &[u8]) -> bool {
    let is_plain =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"-._/`".contains(byte) || *byte > 127;
    text.len() <= 256 && text.iter().all(is_plain)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Master,
    /// Of a master that may be unknown here.
    Replica(Option<NodeId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    Fine,
    /// It does not answer this node.
    Suspected,
    /// It does not answer a majority.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub id: NodeId,
    pub address: Address,
    pub labels: Labels,
    /// The name that a master shares with its replicas. Redis calls it the shard ID.
    pub group: NodeId,
    pub role: Role,
    pub health: Health,
    pub never_fails_over: bool,
    /// The epoch of its latest claim as a master.
    pub epoch: Epoch,
    pub slots: SlotSet,
}

impl Node {
    pub(super) fn new(id: NodeId, group: NodeId, address: Address) -> Self {
        Self {
            id,
            address,
            labels: Labels::default(),
            group,
            role: Role::Master,
            health: Health::Fine,
            never_fails_over: false,
            epoch: 0,
            slots: SlotSet::default(),
        }
    }

    pub fn is_master(&self) -> bool {
        self.role == Role::Master
    }

    pub fn master(&self) -> Option<NodeId> {
        match self.role {
            Role::Master => None,
            Role::Replica(master) => master,
        }
    }

    /// Only masters with slots count towards a majority.
    pub fn is_voter(&self) -> bool {
        !self.slots.is_empty()
    }

    /// Its address as clients are told it.
    pub fn public_address(&self) -> Address {
        let (address, labels) = (&self.address, &self.labels);
        let either = |given, usual| if given == 0 { usual } else { given };
        Address {
            host: if labels.client_ip.is_empty() { &address.host } else { &labels.client_ip }
                .clone(),
            port: either(labels.client_port, address.port),
            tls_port: either(labels.client_tls_port, address.tls_port),
            bus_port: address.bus_port,
        }
    }
}

/// For the log.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Address { host, port, tls_port, .. } = &self.address;
        match self.labels.human_name.as_str() {
            "" => write!(f, "{} ({host}:{})", self.id, if *port == 0 { tls_port } else { port }),
            name => write!(f, "{} ({name})", self.id),
        }
    }
}

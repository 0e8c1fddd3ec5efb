//! What a member is told from outside: its configuration, and how its replication stands.

use super::node::{Address, Labels, Node};
use crate::Millis;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// What other nodes are told. Without a host, they go by where this node's links come from.
    pub address: Address,
    pub labels: Labels,
    /// Whether the bus is encrypted, which also decides the order of ports in its messages.
    pub tls: bool,
    pub endpoint_type: EndpointType,
    pub node_timeout: Millis,
    pub ping_interval: Millis,
    pub requires_full_coverage: bool,
    pub never_fails_over: bool,
    /// How long a replica may have been without its master and still stand for election.
    pub max_silence: Option<Millis>,
    pub manual_failover_timeout: Millis,
    pub allows_replica_migration: bool,
    pub migration_barrier: usize,
    pub ban_time: Millis,
}

/// How clients are told where a node is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EndpointType {
    Ip,
    Hostname,
    /// They are to use the host that they asked.
    Unknown,
}

impl EndpointType {
    pub fn host_of(self, node: &Node) -> String {
        match self {
            Self::Ip => node.public_address().host,
            Self::Hostname if node.labels.hostname.is_empty() => "?".into(),
            Self::Hostname => node.labels.hostname.clone(),
            Self::Unknown => String::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// How much of the replication stream this node has made or applied.
    pub offset: i64,
    /// How long ago a replica last heard from its master, if it ever had that master's data.
    pub silence: Option<Millis>,
}

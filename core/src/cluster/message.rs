//! What nodes say to each other. `wire` has the bytes.

use bitflags::bitflags;

use super::SlotSet;
use super::node::{Address, Epoch, Health, Labels, Node, NodeId};
use super::topology::Claim;
use crate::pubsub::Scope;

/// The types of message by their numbers, as `CLUSTER INFO` names them.
pub const KIND_NAMES: [&str; 11] = [
    "ping",
    "pong",
    "meet",
    "fail",
    "publish",
    "auth-req",
    "auth-ack",
    "update",
    "mfstart",
    "module",
    "publishshard",
];

bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct NodeFlags: u16 {
        const MASTER = 1;
        const REPLICA = 1 << 1;
        const SUSPECTED = 1 << 2;
        const FAILED = 1 << 3;
        const MYSELF = 1 << 4;
        const HANDSHAKE = 1 << 5;
        const NO_ADDRESS = 1 << 6;
        const NEVER_FAILS_OVER = 1 << 9;
        const READS_EXTENSIONS = 1 << 10;
        const READS_LIGHT_MESSAGES = 1 << 11;
    }

    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Marks: u8 {
        /// The sender holds back writes, so its offset is final.
        const PAUSED = 1;
        /// An operator wants this election, though the master may be well.
        const MANUAL = 1 << 1;
        const READS_EXTENSIONS = 1 << 2;
    }
}

impl NodeFlags {
    pub fn of(node: &Node) -> Self {
        let mut flags = if node.is_master() { Self::MASTER } else { Self::REPLICA };
        flags.set(Self::SUSPECTED, node.health == Health::Suspected);
        flags.set(Self::FAILED, node.health == Health::Failed);
        flags.set(Self::NEVER_FAILS_OVER, node.never_fails_over);
        flags
    }
}

/// How much a peer understands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    /// Redis before 7.2 may drop a message that has extensions.
    Plain,
    #[default]
    Extended,
    /// Valkey's has light messages, and extensions whose numbers Redis uses for other things.
    Valkey,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[expect(clippy::large_enum_variant, reason = "it is matched as soon as it is decoded")]
pub enum Message<'a> {
    Full(Header, Body<'a>),
    /// Without a header: the link tells who sent it.
    Light(Publication<'a>),
    /// Of a type or version that means nothing here.
    Foreign,
}

/// The sender's account of itself. A replica gives its master's epoch and slots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub sender: NodeId,
    /// Has a host only if the sender is set to announce one.
    pub address: Address,
    pub master: Option<NodeId>,
    pub current_epoch: Epoch,
    pub epoch: Epoch,
    pub slots: SlotSet,
    pub offset: i64,
    pub flags: NodeFlags,
    pub marks: Marks,
    pub is_down: bool,
}

impl Header {
    pub fn dialect(&self) -> Dialect {
        if self.flags.contains(NodeFlags::READS_LIGHT_MESSAGES) {
            Dialect::Valkey
        } else if self.marks.contains(Marks::READS_EXTENSIONS) {
            Dialect::Extended
        } else {
            Dialect::Plain
        }
    }

    pub fn claim(&self) -> Claim {
        let master = self.master.unwrap_or(self.sender);
        Claim { master, epoch: self.epoch, slots: self.slots.clone() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Body<'a> {
    Heartbeat(Beat, Gossip),
    Failed(NodeId),
    Publish(Publication<'a>),
    VoteRequest,
    Vote,
    /// Corrects a peer that has made an outdated claim.
    Update(Claim),
    /// From a replica that wants to take over.
    PauseRequest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Beat {
    Ping,
    Pong,
    /// A ping that also asks a stranger to admit the sender.
    Meet,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Gossip {
    pub rumours: Vec<Rumour>,
    pub extras: Option<Extras>,
}

/// What the sender knows of a third node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rumour {
    pub id: NodeId,
    pub address: Address,
    pub flags: NodeFlags,
    pub ping_sent_seconds: u32,
    pub pong_received_seconds: u32,
}

/// What extensions carry.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extras {
    pub labels: Labels,
    pub group: Option<NodeId>,
    /// Each with the seconds that its ban has left.
    pub forgotten: Vec<(NodeId, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Publication<'a> {
    pub scope: Scope,
    pub channel: &'a [u8],
    pub payload: &'a [u8],
}

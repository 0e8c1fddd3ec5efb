//! Redis Cluster, as state machines. The server moves their bytes and keeps their time.
//!
//! A [`Member`] is one node. It keeps a [`Topology`], which is what `nodes.conf` holds, and derives from it
//! the [`Routes`] that requests follow.

mod contact;
mod election;
mod file;
mod links;
mod member;
mod message;
mod node;
mod orphans;
mod routes;
mod settings;
mod slot_set;
#[cfg(test)]
mod tests;
mod topology;
mod wire;

pub use file::{DamagedFile, read as read_file};
pub use links::{Action, Direction, Ends, Link, LinkId, Links, Traffic};
pub use member::{Duties, Failover, Member, Output, SlotChange, TICK};
pub use message::KIND_NAMES;
pub use node::{
    Address, BUS_PORT_OFFSET, Epoch, Health, Labels, Node, NodeId, Role, is_host, is_label,
};
pub use routes::{Endpoint, Owner, Routes};
pub use settings::{EndpointType, Progress, Settings};
pub use slot_set::SlotSet;
pub use topology::{Moves, Topology};

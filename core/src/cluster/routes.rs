//! Who serves which slot, as far as routing a request needs to know. A change makes a new one.

use std::collections::BTreeMap;

use crate::slot::{SLOT_COUNT, Slot};

/// Where a redirection sends a client.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    /// As `cluster-preferred-endpoint-type` has it, so it may be empty.
    pub host: String,
    pub port: u16,
    pub tls_port: u16,
}

/// Another node is an index of [`Routes::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Nobody,
    Myself,
    MyMaster(u16),
    Other(u16),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Routes {
    pub is_down: bool,
    pub nodes: Vec<Endpoint>,
    /// By slot.
    pub owners: Box<[Owner; SLOT_COUNT]>,
    /// The slots that are on their way out, each with the node that it goes to.
    pub migrating: BTreeMap<Slot, u16>,
    /// The slots that are on their way in, each with the node that it comes from.
    pub importing: BTreeMap<Slot, u16>,
}

/// Those of a node that knows of no slots.
impl Default for Routes {
    fn default() -> Self {
        Self {
            is_down: true,
            nodes: Vec::new(),
            owners: Box::new([Owner::Nobody; SLOT_COUNT]),
            migrating: BTreeMap::new(),
            importing: BTreeMap::new(),
        }
    }
}

//! What one node has heard from and about another. None of it outlives the process.

use std::collections::BTreeMap;

use super::message::Dialect;
use super::node::NodeId;
use super::topology::Topology;
use crate::Millis;

#[derive(Default)]
pub(super) struct Contact {
    /// When the oldest ping that is still unanswered was sent, or could not be.
    pub ping_sent: Option<Millis>,
    pub pong_received: Millis,
    /// Any bytes count, since a pong may wait behind much that was published.
    pub heard_at: Option<Millis>,
    pub failed_at: Millis,
    pub offset: i64,
    pub dialect: Dialect,
    /// The masters that have said that they cannot reach it, and when.
    pub accusers: BTreeMap<NodeId, Millis>,
}

impl Contact {
    /// How long it has owed an answer without a sign of life.
    pub fn silence(&self, now: Millis) -> Millis {
        self.ping_sent.map_or(0, |sent| now - sent.max(self.heard_at.unwrap_or(sent)))
    }

    /// How many voters have lately said that they cannot reach it.
    pub fn accusations(&self, now: Millis, node_timeout: Millis, topology: &Topology) -> usize {
        let is_voter = |id| topology.get(id).is_some_and(|node| node.is_voter());
        self.accusers
            .iter()
            .filter(|&(&id, &at)| now - at <= 2 * node_timeout && is_voter(id))
            .count()
    }
}

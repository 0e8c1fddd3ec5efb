//! Replica migration: a master that is left without a working replica gets a spare one.
//!
//! Every replica applies the same rule to nearly the same view, so one moves and no message is needed.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::node::{Health, NodeId};
use super::topology::Topology;
use crate::Millis;

/// After a failover the other replicas need time to find the winner, which looks alone until then.
const PATIENCE: Millis = 5000;

#[derive(Default)]
pub(super) struct Orphans {
    /// The nodes that are meant to have a replica as masters. One that never had any is left so.
    entitled: BTreeSet<NodeId>,
    alone_since: BTreeMap<NodeId, Millis>,
}

impl Orphans {
    /// A master that joins a cluster with replicas is meant to have one too.
    pub fn note_first_slots(&mut self, master: NodeId, topology: &Topology) {
        if topology.nodes().any(|node| !node.is_master()) {
            self.entitled.insert(master);
        }
    }

    /// The master that this node should move to, if any. Its own keeps at least `barrier` replicas.
    pub fn review(&mut self, now: Millis, barrier: usize, topology: &Topology) -> Option<NodeId> {
        self.entitled.retain(|&id| topology.get(id).is_some());
        let mut working = BTreeMap::<_, Vec<_>>::new();
        for replica in topology.nodes() {
            let Some(master) = replica.master() else { continue };
            self.entitled.extend([master, replica.id]);
            if replica.health != Health::Failed {
                working.entry(master).or_default().push(replica);
            }
        }
        let alone = topology.voters().filter(|master| {
            master.health != Health::Failed
                && !working.contains_key(&master.id)
                && self.entitled.contains(&master.id)
        });
        let since = |id| self.alone_since.get(&id).copied().unwrap_or(now);
        self.alone_since = alone.map(|master| (master.id, since(master.id))).collect();

        let (&orphan, _) = self.alone_since.iter().find(|&(_, since)| now - since > PATIENCE)?;
        let richest =
            working.values().max_by_key(|replicas| (replicas.len(), Reverse(replicas[0].id)))?;
        let reachable = richest.iter().filter(|replica| replica.health == Health::Fine).count();
        (richest[0].id == topology.my_id() && reachable > barrier.max(1)).then_some(orphan)
    }
}

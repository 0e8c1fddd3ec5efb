//! One node's view of the cluster: all that `nodes.conf` holds, and the rules for who owns a slot.
//!
//! Every change goes through a method that moves the revision on, so none can miss the disk.
//! Invariants: a slot has at most one owner, which is a master; every node that is named is known.

use std::collections::BTreeMap;

use super::node::{Epoch, Node, NodeId, Role};
use super::{Endpoint, Owner, Routes, SlotSet};
use crate::slot::Slot;

/// More nodes than slots serve no purpose, and a peer must not grow the table without end.
pub(super) const MAX_NODES: usize = crate::slot::SLOT_COUNT;

/// A master's word on which slots it serves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Claim {
    pub master: NodeId,
    pub epoch: Epoch,
    pub slots: SlotSet,
}

/// The slots whose keys an operator is moving, each with the node at the other end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Moves {
    pub migrating: BTreeMap<Slot, NodeId>,
    pub importing: BTreeMap<Slot, NodeId>,
}

#[derive(Clone, Debug)]
pub struct Topology {
    my_id: NodeId,
    nodes: BTreeMap<NodeId, Node>,
    current_epoch: Epoch,
    last_vote_epoch: Epoch,
    moves: Moves,
    /// Slots that their owners have stopped claiming. Those still redirect clients, but any claim wins.
    disowned: SlotSet,
    revision: u64,
}

impl Topology {
    pub(super) fn new(myself: Node) -> Self {
        Self {
            my_id: myself.id,
            nodes: [(myself.id, myself)].into(),
            current_epoch: 0,
            last_vote_epoch: 0,
            moves: Moves::default(),
            disowned: SlotSet::default(),
            revision: 0,
        }
    }

    pub fn my_id(&self) -> NodeId {
        self.my_id
    }

    pub fn myself(&self) -> &Node {
        &self[self.my_id]
    }

    pub fn get(&self, id: NodeId) -> Option<&Node> {
        self.nodes.get(&id)
    }

    pub fn nodes(&self) -> impl ExactSizeIterator<Item = &Node> {
        self.nodes.values()
    }

    pub fn others(&self) -> impl Iterator<Item = &Node> {
        self.nodes().filter(|node| node.id != self.my_id)
    }

    pub fn voters(&self) -> impl Iterator<Item = &Node> {
        self.nodes().filter(|node| node.is_voter())
    }

    pub fn replicas(&self, master: NodeId) -> impl Iterator<Item = &Node> {
        self.nodes().filter(move |node| node.master() == Some(master))
    }

    /// The master of a replica, and otherwise the node itself.
    pub fn head<'a>(&'a self, node: &'a Node) -> &'a Node {
        node.master().map_or(node, |master| &self[master])
    }

    pub fn my_head(&self) -> &Node {
        self.head(self.myself())
    }

    pub fn owner(&self, slot: Slot) -> Option<&Node> {
        self.nodes().find(|node| node.slots.contains(slot))
    }

    pub fn moves(&self) -> &Moves {
        &self.moves
    }

    pub fn current_epoch(&self) -> Epoch {
        self.current_epoch
    }

    pub(super) fn last_vote_epoch(&self) -> Epoch {
        self.last_vote_epoch
    }

    pub(super) fn revision(&self) -> u64 {
        self.revision
    }

    pub(super) fn majority(&self) -> usize {
        self.voters().count() / 2 + 1
    }

    pub(super) fn see_epoch(&mut self, epoch: Epoch) {
        if epoch > self.current_epoch {
            self.current_epoch = epoch;
            self.revision += 1;
        }
    }

    pub(super) fn next_epoch(&mut self) -> Epoch {
        self.see_epoch(self.current_epoch.saturating_add(1));
        self.current_epoch
    }

    pub(super) fn spend_vote(&mut self, epoch: Epoch) {
        self.last_vote_epoch = self.last_vote_epoch.max(epoch);
        self.revision += 1;
    }

    /// For anything but its role, epoch and slots, which have methods of their own.
    pub(super) fn amend(&mut self, id: NodeId, change: impl FnOnce(&mut Node)) {
        let node = self.nodes.get_mut(&id).expect("only known nodes change");
        let before = node.clone();
        change(node);
        self.revision += u64::from(*node != before);
    }

    pub(super) fn amend_moves(&mut self, change: impl FnOnce(&mut Moves)) {
        change(&mut self.moves);
        self.revision += 1;
    }

    pub(super) fn set_epoch(&mut self, id: NodeId, epoch: Epoch) {
        self.see_epoch(epoch);
        self.amend(id, |node| node.epoch = epoch);
    }

    /// Makes this node's claim the newest without asking anyone. Tells whether it was not already.
    pub(super) fn outbid_all(&mut self) -> bool {
        let mine = self.myself().epoch;
        let is_behind = mine == 0 || mine < self.current_epoch;
        if is_behind {
            let epoch = self.next_epoch();
            self.set_epoch(self.my_id, epoch);
        }
        is_behind
    }

    /// A replica takes its master's group, and has no slots.
    pub(super) fn set_role(&mut self, id: NodeId, role: Role) {
        self.amend(id, |node| node.role = role);
        if role != Role::Master && self[id].is_voter() {
            self.assign(&self[id].slots.clone(), None);
        }
        self.set_group(id, self.head(&self[id]).group);
    }

    /// Names a node's group, and so that of its replicas.
    pub(super) fn set_group(&mut self, id: NodeId, group: NodeId) {
        if self[id].group != group {
            let members = self.nodes.values_mut();
            members
                .filter(|node| node.id == id || node.master() == Some(id))
                .for_each(|node| node.group = group);
            self.revision += 1;
        }
    }

    pub(super) fn add(&mut self, node: Node) {
        self.see_epoch(node.epoch);
        self.nodes.insert(node.id, node);
        self.revision += 1;
    }

    pub(super) fn remove(&mut self, id: NodeId) {
        self.assign(&self[id].slots.clone(), None);
        self.nodes.remove(&id);
        for orphan in self.nodes.values_mut().filter(|node| node.master() == Some(id)) {
            orphan.role = Role::Replica(None);
        }
        self.moves.migrating.retain(|_, target| *target != id);
        self.moves.importing.retain(|_, source| *source != id);
    }

    /// Starts again with one node. The revision goes on.
    pub(super) fn replace(&mut self, other: Self) {
        *self = Self { revision: self.revision + 1, ..other };
    }

    pub(super) fn assign(&mut self, slots: &SlotSet, owner: Option<NodeId>) {
        for node in self.nodes.values_mut() {
            if Some(node.id) == owner {
                node.slots = &node.slots | slots;
            } else if node.is_voter() {
                node.slots = &node.slots - slots;
            }
        }
        self.disowned = &self.disowned - slots;
        self.revision += 1;
    }

    /// What a master would claim, as far as is known here.
    pub(super) fn claim_of(&self, master: &Node) -> Claim {
        Claim { master: master.id, epoch: master.epoch, slots: &master.slots - &self.disowned }
    }

    /// The masters that hold any of these slots in `epoch` or a later one.
    pub(super) fn holders(&self, slots: &SlotSet, epoch: Epoch) -> impl Iterator<Item = &Node> {
        let held = slots - &self.disowned;
        self.voters().filter(move |node| node.epoch >= epoch && !(&node.slots & &held).is_empty())
    }

    /// Gives a master what it claims, except what others hold as recently. Returns what it gained.
    pub(super) fn grant(&mut self, claim: &Claim) -> SlotSet {
        let known = &self[claim.master];
        if claim.epoch >= known.epoch {
            if known.slots != claim.slots || !self.disowned.is_empty() {
                self.disowned = &(&self.disowned - &known.slots) | &(&known.slots - &claim.slots);
            }
            self.set_epoch(claim.master, claim.epoch);
        }
        if self[claim.master].slots == claim.slots {
            return SlotSet::default();
        }
        let wanted = &claim.slots - &self[claim.master].slots;
        let holders = self.holders(&wanted, claim.epoch);
        let gained = holders.fold(wanted.clone(), |left, node| &left - &self.claim_of(node).slots);
        if !gained.is_empty() {
            self.assign(&gained, Some(claim.master));
            self.redirect_moves(claim.master, &gained);
        }
        gained
    }

    /// A move outlives a failover at either end, but not the loss of its slot to another group.
    fn redirect_moves(&mut self, master: NodeId, gained: &SlotSet) {
        let Moves { migrating, importing } = &mut self.moves;
        let group = self.nodes[&master].group;
        if group != self.nodes[&self.my_id].group {
            migrating.retain(|&slot, _| !gained.contains(slot));
        }
        for other_end in migrating.values_mut().chain(importing.values_mut()) {
            if self.nodes[other_end].group == group && !self.nodes[other_end].is_voter() {
                *other_end = master;
            }
        }
    }

    pub(super) fn routes(&self, is_down: bool, endpoint: impl Fn(&Node) -> Endpoint) -> Routes {
        let mut routes = Routes { is_down, ..Routes::default() };
        let mut indexes = BTreeMap::new();
        let mut index_of = |node: &Node| {
            *indexes.entry(node.id).or_insert_with(|| {
                routes.nodes.push(endpoint(node));
                (routes.nodes.len() - 1) as u16
            })
        };
        for node in self.voters() {
            let owner = if node.id == self.my_id {
                Owner::Myself
            } else if node.id == self.my_head().id {
                Owner::MyMaster(index_of(node))
            } else {
                Owner::Other(index_of(node))
            };
            node.slots.ranges().for_each(|range| routes.owners[range].fill(owner));
        }
        // A replica only keeps its master's moves for the day that it is promoted.
        if self.myself().is_master() {
            let mut route = |(&slot, &id): (&Slot, &NodeId)| (slot, index_of(&self[id]));
            routes.migrating = self.moves.migrating.iter().map(&mut route).collect();
            routes.importing = self.moves.importing.iter().map(&mut route).collect();
        }
        routes
    }
}

impl std::ops::Index<NodeId> for Topology {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[&id]
    }
}

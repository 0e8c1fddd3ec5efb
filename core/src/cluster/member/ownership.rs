//! Who leads and who owns what, as learned from other nodes, and what follows for this one.

use super::Member;
use super::failover::Succession;
use crate::Millis;
use crate::cluster::SlotSet;
use crate::cluster::links::LinkId;
use crate::cluster::message::{Body, Header};
use crate::cluster::node::{NodeId, Role};
use crate::cluster::topology::{Claim, Moves};

impl Member {
    /// Takes in a member's account of itself, and corrects it if it is behind.
    pub(super) fn learn_standpoint(&mut self, link: LinkId, header: &Header) {
        self.topology.see_epoch(header.current_epoch);
        match header.master {
            None => self.learn_of_master(header),
            Some(master) => self.learn_of_replica(header, master),
        }
        let head = self.topology.head(&self.topology[header.sender]);
        if head.slots != header.slots || head.epoch > header.epoch {
            let newer = self.topology.holders(&header.slots, header.epoch + 1);
            let newer = newer.filter(|owner| owner.id != header.sender);
            let corrections: Vec<_> = newer.map(|owner| self.topology.claim_of(owner)).collect();
            corrections.into_iter().for_each(|claim| self.send(link, &Body::Update(claim)));
        }
    }

    fn learn_of_master(&mut self, header: &Header) {
        self.learn_claim(&header.claim());
        // Of two masters with one epoch, the one with the smaller name moves on.
        let myself = self.topology.myself();
        if myself.is_master() && myself.epoch == header.epoch && myself.id < header.sender {
            let (id, epoch) = (myself.id, self.topology.next_epoch());
            self.topology.set_epoch(id, epoch);
        }
    }

    fn learn_of_replica(&mut self, header: &Header, master: NodeId) {
        let node = &self.topology[header.sender];
        let master = self.topology.get(master).filter(|master| master.id != node.id);
        let role = Role::Replica(master.map(|master| master.id));
        if node.is_voter() {
            // A pair has two links, so a word from before a promotion can arrive after it.
            let is_same_group = master.is_some_and(|master| master.group == node.group);
            if header.current_epoch < node.epoch || (is_same_group && header.epoch < node.epoch) {
                return;
            }
            // Its successor may not have spoken yet, and the slots must not go without an owner.
            self.learn_second_hand(&header.claim());
        }
        if self.topology[header.sender].role != role {
            self.topology.set_role(header.sender, role);
        }
    }

    pub(super) fn learn_second_hand(&mut self, claim: &Claim) {
        if self.contacts.contains_key(&claim.master)
            && self.topology[claim.master].epoch < claim.epoch
        {
            self.learn_claim(claim);
        }
    }

    fn learn_claim(&mut self, claim: &Claim) {
        if !self.topology[claim.master].is_master() {
            self.topology.set_role(claim.master, Role::Master);
            self.topology.set_epoch(claim.master, claim.epoch);
        }
        let head = self.topology.my_head();
        let (ours, was_voter) = (head.slots.clone(), self.topology[claim.master].is_voter());
        let gained = self.topology.grant(claim);
        if gained.is_empty() {
            return;
        }
        if !was_voter {
            self.orphans.note_first_slots(claim.master, &self.topology);
        }
        let taken = &ours & &gained;
        if taken.is_empty() {
            return;
        }
        let is_successor = taken == claim.slots
            || self.topology[claim.master].group == self.topology.myself().group;
        if taken == ours && (is_successor || self.settings.allows_replica_migration) {
            self.follow(claim.master);
        } else if self.topology.myself().is_master() {
            self.lost = &self.lost | &taken;
        }
    }

    /// Becomes a replica of `master`, whose data then replaces this node's.
    pub(super) fn follow(&mut self, master: NodeId) {
        let myself = self.topology.myself();
        if myself.master() == Some(master) {
            return;
        }
        self.topology.set_role(myself.id, Role::Replica(Some(master)));
        self.topology.amend_moves(|moves| *moves = Moves::default());
        (self.succession, self.handover, self.lost) =
            (Succession::default(), None, SlotSet::default());
        self.log(format!("Becoming a replica of {}", self.topology[master]));
    }

    /// Leaves a master that has itself become a replica, or that can spare this node for an orphan.
    pub(super) fn seek_better_master(&mut self, now: Millis) {
        let orphan = self.orphans.review(now, self.settings.migration_barrier, &self.topology);
        let orphan = orphan.filter(|_| self.settings.allows_replica_migration && !self.is_down);
        let above = self.topology.my_head().master().filter(|&id| self.topology[id].is_master());
        if let Some(master) = above.or(orphan) {
            self.follow(master);
        }
    }
}

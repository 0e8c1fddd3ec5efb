//! What an operator can tell a member to do. A refusal changes nothing.

use std::net::IpAddr;

use super::Member;
use super::failover::Succession;
use crate::cluster::SlotSet;
use crate::cluster::message::Beat;
use crate::cluster::node::{Address, Epoch, Node, NodeId, Role};
use crate::cluster::topology::Topology;
use crate::slot::Slot;
use crate::{CommandError, Millis, Result};

/// The forms of `CLUSTER SETSLOT`, each with the name that it was given.
#[derive(Clone, Copy, Debug)]
pub enum SlotChange<'a> {
    Migrating(&'a [u8]),
    Importing(&'a [u8]),
    Stable,
    Owner(&'a [u8]),
}

fn refuse<T>(message: &'static str) -> Result<T> {
    Err(CommandError::Fixed(message))
}

impl Member {
    /// The node that a command names.
    pub fn named(&self, name: &[u8]) -> Result<&Node> {
        let node = NodeId::parse(name).and_then(|id| self.topology.get(id));
        node.ok_or_else(|| CommandError::quoting(&[b"ERR Unknown node ", name]))
    }

    pub fn meet(&mut self, now: Millis, ip: IpAddr, port: u16, bus_port: u16) {
        let address = Address::new(ip.to_string(), [port, 0], bus_port, self.settings.tls);
        self.start_handshake(now, address, Beat::Meet);
    }

    pub fn forget(&mut self, now: Millis, name: &[u8]) -> Result {
        let id = match self.named(name) {
            Ok(node) => node.id,
            Err(unknown) => {
                let Some(id) = NodeId::parse(name) else { return Err(unknown) };
                self.links.hang_up_on(id);
                let is_gone = self.handshakes.remove(&id).is_some() || self.bans.contains_key(&id);
                return if is_gone { Ok(()) } else { Err(unknown) };
            }
        };
        if id == self.topology.my_id() {
            return refuse("ERR I tried hard but I can't forget myself...");
        } else if id == self.topology.my_head().id {
            return refuse("ERR Can't forget my master!");
        }
        self.expel(now, id, self.settings.ban_time);
        Ok(())
    }

    pub fn replicate(&mut self, name: &[u8], has_keys: bool) -> Result {
        let (master, myself) = (self.named(name)?, self.topology.myself());
        if master.id == myself.id {
            return refuse("ERR Can't replicate myself");
        } else if !master.is_master() {
            return refuse("ERR I can only replicate a master, not a replica.");
        } else if myself.is_master() && (myself.is_voter() || has_keys) {
            return refuse(
                "ERR To set a master the node must be empty and without assigned slots.",
            );
        }
        self.follow(master.id);
        Ok(())
    }

    /// The slots that have an owner.
    pub fn assigned_slots(&self) -> SlotSet {
        self.topology.voters().fold(SlotSet::default(), |all, node| &all | &node.slots)
    }

    pub fn add_slots(&mut self, slots: &SlotSet) -> Result {
        if !self.topology.myself().is_master() {
            return refuse("ERR Please use ADDSLOTS only with masters.");
        }
        self.topology.assign(slots, Some(self.topology.my_id()));
        self.topology.amend_moves(|moves| moves.importing.retain(|&slot, _| !slots.contains(slot)));
        Ok(())
    }

    pub fn delete_slots(&mut self, slots: &SlotSet) {
        self.topology.assign(slots, None);
        self.topology.amend_moves(|moves| {
            moves.importing.retain(|&slot, _| !slots.contains(slot));
            moves.migrating.retain(|&slot, _| !slots.contains(slot));
        });
    }

    /// A replica, which is told this by a Valkey master, does for its master what that does for itself.
    pub fn set_slot(&mut self, slot: Slot, change: SlotChange, has_keys: bool) -> Result {
        let (head, number) = (self.topology.my_head(), slot.index());
        let is_ours = head.slots.contains(slot);
        let master = |node: &Node| {
            if node.is_master() { Ok(node.id) } else { refuse("ERR Target node is not a master") }
        };
        let other_end = |name| {
            let unknown = |_| CommandError::quoting(&[b"ERR I don't know about node ", name]);
            self.named(name).map_err(unknown).and_then(master)
        };
        let complain = |message| Err(CommandError::formatted(message));
        match change {
            SlotChange::Migrating(_) if !is_ours => {
                return complain(format!("ERR I'm not the owner of hash slot {number}"));
            }
            SlotChange::Importing(_) if is_ours => {
                return complain(format!("ERR I'm already the owner of hash slot {number}"));
            }
            SlotChange::Migrating(name) => {
                let target = other_end(name)?;
                self.topology.amend_moves(|moves| _ = moves.migrating.insert(slot, target));
            }
            SlotChange::Importing(name) => {
                let source = other_end(name)?;
                self.topology.amend_moves(|moves| _ = moves.importing.insert(slot, source));
            }
            SlotChange::Stable => self.topology.amend_moves(|moves| {
                moves.migrating.remove(&slot);
                moves.importing.remove(&slot);
            }),
            SlotChange::Owner(name) => {
                let owner = master(self.named(name)?)?;
                if is_ours && owner != head.id && has_keys {
                    return complain(format!(
                        "ERR Can't assign hashslot {number} to a different node while I still hold keys \
                         for this hash slot."
                    ));
                }
                self.hand_slot_to(slot, owner, has_keys);
            }
        }
        Ok(())
    }

    fn hand_slot_to(&mut self, slot: Slot, owner: NodeId, has_keys: bool) {
        let head = self.topology.my_head();
        let (head, was_ours) = (head.id, head.slots.contains(slot));
        let ends_import = owner == head && self.topology.moves().importing.contains_key(&slot);
        self.topology.assign(&SlotSet::from_iter([slot]), Some(owner));
        self.topology.amend_moves(|moves| {
            if !has_keys {
                moves.migrating.remove(&slot);
            }
            if ends_import {
                moves.importing.remove(&slot);
            }
        });
        if ends_import && head == self.topology.my_id() {
            self.topology.outbid_all();
        }
        if was_ours && !self.topology[head].is_voter() && self.settings.allows_replica_migration {
            self.follow(owner);
        }
    }

    /// Accounts for keys that were loaded in slots that this master does not serve: it takes a slot that
    /// is free, and marks any other as being imported, so that `redis-cli --cluster fix` finds it.
    pub fn account_for(&mut self, slots_with_keys: &SlotSet) {
        let myself = self.topology.myself();
        let strays = slots_with_keys - &myself.slots;
        if !myself.is_master() || strays.is_empty() {
            return;
        }
        let strays =
            strays.iter().filter(|slot| !self.topology.moves().importing.contains_key(slot));
        let (mut free, mut taken) = (SlotSet::default(), Vec::new());
        for slot in strays {
            match self.topology.owner(slot) {
                Some(owner) => taken.push((slot, owner.id)),
                None => _ = free.insert(slot),
            }
        }
        self.log(format!(
            "There are keys in slots that this node did not serve: taking {} free slots, importing {}",
            free.len(),
            taken.len(),
        ));
        self.topology.assign(&free, Some(self.topology.my_id()));
        self.topology.amend_moves(|moves| moves.importing.extend(taken));
    }

    /// Tells whether this node's epoch was not the newest already.
    pub fn bump_epoch(&mut self) -> bool {
        self.topology.outbid_all()
    }

    pub fn set_first_epoch(&mut self, epoch: Epoch) -> Result {
        if self.known_nodes() > 1 {
            return refuse(
                "ERR The user can assign a config epoch only when the node does not know any other node.",
            );
        } else if self.topology.myself().epoch != 0 {
            return refuse("ERR Node config epoch is already non-zero");
        }
        self.topology.set_epoch(self.topology.my_id(), epoch);
        Ok(())
    }

    /// Becomes an empty master that knows nobody. A hard reset also drops its name and its epochs.
    pub fn reset(&mut self, is_hard: bool) {
        let (old, group) = (&self.topology, NodeId::random(&mut self.rng));
        let mut myself =
            Node { role: Role::Master, slots: SlotSet::default(), ..old.myself().clone() };
        if is_hard || !old.myself().is_master() {
            myself.group = group;
        }
        if is_hard {
            (myself.id, myself.epoch) = (NodeId::random(&mut self.rng), 0);
        }
        let mut fresh = Topology::new(myself);
        if !is_hard {
            fresh.see_epoch(old.current_epoch());
            fresh.spend_vote(old.last_vote_epoch());
        }
        self.topology.replace(fresh);
        self.contacts.clear();
        self.handshakes.clear();
        self.bans.clear();
        self.links.close_if(|_| true);
        (self.succession, self.handover) = (Succession::default(), None);
    }
}

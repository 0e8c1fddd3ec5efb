//! Tied slots: those whose keys a client may block on together with keys of other slots.
//!
//! Serving such a client takes several shards, inside the very step that readies one of its keys. So
//! every command on a tied slot runs joint, and borrows all the shards that have one.
//!
//! Invariant: every slot of a waiter that has more than one is tied. Ties linger after their last
//! use, so that queue workers, which block on the same keys again and again, rarely change them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tutti_core::Millis;
use tutti_core::slot::{SLOT_COUNT, Slot};

/// How often the ties that went unused since the last time are undone.
pub const LINGER: Millis = 10_000;

#[derive(Clone)]
pub struct Ties {
    tied: [u64; SLOT_COUNT / 64],
    slots: Vec<Slot>,
    shards: Vec<usize>,
    /// By slot, and shared by all versions of the ties.
    used_lately: Arc<[AtomicBool]>,
}

impl Default for Ties {
    fn default() -> Self {
        let used_lately = (0..SLOT_COUNT).map(|_| AtomicBool::new(false)).collect();
        Self { tied: [0; _], slots: Vec::new(), shards: Vec::new(), used_lately }
    }
}

impl Ties {
    #[inline]
    pub fn contains(&self, slot: Slot) -> bool {
        self.tied[slot.index() / 64] >> (slot.index() % 64) & 1 == 1
    }

    /// The shards that have a tied slot.
    pub fn shards(&self) -> &[usize] {
        &self.shards
    }

    /// Keeps a slot tied for longer, and tells whether it is.
    pub fn renew(&self, slot: Slot) -> bool {
        let used = &self.used_lately[slot.index()];
        if !used.load(Relaxed) {
            used.store(true, Relaxed);
        }
        self.contains(slot)
    }

    pub fn with(&self, slots: impl IntoIterator<Item = Slot>, shard_count: usize) -> Self {
        let mut ties = self.clone();
        let mut shards: BTreeSet<_> = self.shards.iter().copied().collect();
        for slot in slots {
            if !ties.contains(slot) {
                ties.tied[slot.index() / 64] |= 1 << (slot.index() % 64);
                ties.slots.push(slot);
                shards.insert(slot.shard(shard_count));
            }
        }
        ties.shards = shards.into_iter().collect();
        ties
    }

    /// Only the ties that were renewed since the last call.
    pub fn without_stale(&self, shard_count: usize) -> Self {
        let none = Self {
            tied: [0; _],
            slots: Vec::new(),
            shards: Vec::new(),
            used_lately: self.used_lately.clone(),
        };
        let renewed =
            self.slots.iter().filter(|slot| self.used_lately[slot.index()].swap(false, Relaxed));
        none.with(renewed.copied(), shard_count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tie_lasts_while_it_is_renewed() {
        let [busy, idle] = [b"a", b"b"].map(|key| Slot::of(key));
        let ties = Ties::default().with([busy, idle], 4);
        assert_eq!(ties.shards(), [idle.shard(4), busy.shard(4)]);
        assert!(ties.renew(busy));
        let ties = ties.without_stale(4);
        assert_eq!((ties.contains(idle), ties.shards()), (false, &[busy.shard(4)][..]));
        assert!(ties.without_stale(4).shards().is_empty());
    }
}

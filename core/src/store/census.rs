//! How a table in cluster mode knows the keys of each slot, at no cost in memory for each key.
//!
//! ```text
//! hash:  | group u8 | seeded, 34 bits | slot, 14 bits | seeded tag u8 |
//! ```
//!
//! The top bits pick a segment, so a slot's keys lie in the segments of its **group**, which holds a
//! 251st of the slots. Within a group keys spread evenly, even if all share one tag. Groups differ in
//! size, so a random key is drawn from a group that is picked by its size.
//!
//! Invariant: a table that has a census has no segment that spans groups.

use std::cell::Cell;

use crate::slot::{SLOT_COUNT, Slot};

pub const GROUP_BITS: u32 = 8;
pub const GROUP_MASK: u64 = !(u64::MAX >> GROUP_BITS);
const GROUPS: usize = 1 << GROUP_BITS;
/// A prime, so that the slots of any range and any shard spread evenly over the groups.
const USED_GROUPS: usize = 251;
/// So many groups make a band, so that picking one by size takes two short searches.
const BAND: usize = 16;
const SLOT_SHIFT: u32 = 8;
const SLOT_MASK: u64 = (SLOT_COUNT as u64 - 1) << SLOT_SHIFT;

/// A key's seeded hash, with its slot and group in it.
#[inline]
pub fn stamped(hash: u64, slot: Slot) -> u64 {
    hash & !(GROUP_MASK | SLOT_MASK)
        | first_hash(group_of(slot))
        | (slot.index() as u64) << SLOT_SHIFT
}

#[inline]
fn group_of(slot: Slot) -> usize {
    slot.index() % USED_GROUPS
}

#[inline]
fn first_hash(group: usize) -> u64 {
    (group as u64) << (64 - GROUP_BITS)
}

/// How many keys each slot, group and band has.
pub struct Census {
    slots: Box<[usize]>,
    groups: [usize; GROUPS],
    bands: [usize; GROUPS / BAND],
    /// Where each group's last listing found its first key. Resharding removes the keys that it
    /// lists, so a listing that always began at the start would pass over ever more of the group.
    bookmarks: [Cell<u64>; GROUPS],
}

impl Census {
    pub fn new() -> Box<Self> {
        Box::new(Self {
            slots: vec![0; SLOT_COUNT].into(),
            groups: [0; _],
            bands: [0; _],
            bookmarks: std::array::from_fn(|group| first_hash(group).into()),
        })
    }

    pub fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.slots)
    }

    /// Counts a key that came or went.
    #[inline(never)]
    pub fn count(&mut self, hash: u64, change: isize) {
        let (slot, group) =
            ((hash & SLOT_MASK) >> SLOT_SHIFT, (hash >> (64 - GROUP_BITS)) as usize);
        let Self { slots, groups, bands, .. } = self;
        for count in [&mut slots[slot as usize], &mut groups[group], &mut bands[group / BAND]] {
            *count = count.wrapping_add_signed(change);
        }
    }

    pub fn len_of(&self, slot: Slot) -> usize {
        self.slots[slot.index()]
    }

    /// A hash in the slot's group.
    pub fn bookmark(&self, slot: Slot) -> &Cell<u64> {
        &self.bookmarks[group_of(slot)]
    }

    /// The first hash of the group that holds the key of this rank.
    #[inline(never)]
    pub fn group_at(&self, mut rank: usize) -> u64 {
        let mut pick = |lens: &[usize]| {
            let holds = |&len: &usize| rank.checked_sub(len).map(|rest| rank = rest).is_none();
            lens.iter().position(holds).expect("a rank is below the number of keys")
        };
        let first = pick(&self.bands) * BAND;
        first_hash(first + pick(&self.groups[first..]))
    }
}

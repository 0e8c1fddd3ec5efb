//! The hash table: from a key's hash to the address of its record.
//!
//! It holds a byte of each hash and no keys, so it asks the records whenever it needs more.
//! Invariant: no segment is left crowded.

use std::iter::successors;

use super::census::{Census, GROUP_BITS, GROUP_MASK};
use super::slabs::{Address, PackedAddress};
use crate::hashing::{Directory, Index, MAX_FRESH_LEN, Place, Prefix, Reference, Segment};
use crate::slot::Slot;
use crate::weight::Samples;

/// The records, which a table must consult because it stores no hashes.
pub trait Records {
    fn prefetch(&self, address: Address);
    fn hash(&self, address: Address) -> u64;
    fn groups_by_slot(&self) -> bool;
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct CacheLine;

impl Reference for PackedAddress {
    type Alignment = CacheLine;
}

impl Segment for Index<PackedAddress> {
    fn prefix(&self) -> Prefix {
        self.prefix()
    }

    fn weight(&self) -> usize {
        self.len()
    }
}

/// Where an entry was when it was found. Any insertion or removal may move it.
#[derive(Clone, Copy, Debug, Default)]
#[repr(align(8))]
pub struct Position {
    segment: u32,
    place: Place,
}

pub struct Table {
    directory: Directory<Index<PackedAddress>>,
    len: usize,
    /// Only if keys are grouped by slot, and once they have outgrown the first bucket.
    census: Option<Box<Census>>,
}

impl Default for Table {
    fn default() -> Self {
        Self { directory: Directory::new(Index::new(Prefix::default(), 0)), len: 0, census: None }
    }
}

impl Table {
    pub fn len(&self) -> usize {
        self.len
    }

    /// The memory that it holds.
    pub fn bytes(&self, samples: Samples) -> usize {
        self.directory.bytes(samples, Index::bytes)
            + self.census.as_deref().map_or(0, Census::bytes)
    }

    /// Makes room for `len` entries, unless it has some.
    pub fn presize(&mut self, len: usize, groups_by_slot: bool) {
        if self.len == 0 {
            let min_depth = if groups_by_slot { GROUP_BITS } else { 0 };
            // The last eighth takes some of the room that a fresh segment keeps for growth.
            self.directory = Directory::with_min_depth(min_depth, len - len / 8, Index::new);
            self.census = groups_by_slot.then(Census::new);
        }
    }

    /// Undoes a [`Self::presize`] for entries that never came.
    pub fn shrink_to_fit(&mut self, records: &impl Records) {
        let mut from = Some(0);
        while let Some(hash) = from {
            let segment = self.directory.locate(hash);
            if self.directory[segment].is_sparse() {
                self.shrink(segment, records);
            }
            from = self.segment_of(hash).prefix().next_hash();
        }
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        self.segment_of(hash).prefetch(hash);
    }

    /// The first entry that may have this hash and that `accept` takes.
    #[inline(always)]
    pub fn find(
        &self,
        hash: u64,
        mut accept: impl FnMut(Address) -> bool,
    ) -> Option<(Position, Address)> {
        let segment = self.directory.locate(hash);
        let (place, address) = self.directory[segment].find(
            hash,
            #[inline(always)]
            |packed| accept(packed.unpack()),
        )?;
        Some((Position { segment: segment as u32, place }, address.unpack()))
    }

    /// The entry at a position, whichever that is by now.
    #[inline(always)]
    pub fn get(&self, position: Position) -> Option<Address> {
        Some(
            self.directory.segments().get(position.segment as usize)?.get(position.place)?.unpack(),
        )
    }

    /// Adds an entry that is not in the table.
    #[inline]
    pub fn insert(&mut self, hash: u64, address: Address, records: &impl Records) {
        let segment = self.directory.locate(hash);
        self.directory[segment].insert(hash, address.pack());
        self.len += 1;
        if let Some(census) = &mut self.census {
            census.count(hash, 1);
        }
        if self.directory[segment].is_crowded() {
            self.grow(segment, records);
        }
    }

    /// Follows a record that moved.
    pub fn repoint(&mut self, position: Position, address: Address) {
        self.directory[position.segment as usize].repoint(position.place, address.pack());
    }

    pub fn remove(&mut self, hash: u64, position: Position, records: &impl Records) {
        let segment = position.segment as usize;
        self.directory[segment].remove(hash, position.place);
        self.len -= 1;
        if let Some(census) = &mut self.census {
            census.count(hash, -1);
        }
        if self.directory[segment].is_sparse() {
            self.shrink(segment, records);
        }
    }

    /// Visits the entries from hash `from` to the end of its bucket, and returns the hash after them.
    pub fn scan(
        &self,
        mut from: u64,
        records: &impl Records,
        mut visit: impl FnMut(Address),
    ) -> Option<u64> {
        // Empty groups must not use up the budget of a call.
        while self.segment_of(from).len() == 0 {
            from = self.segment_of(from).prefix().next_hash()?;
        }
        let prefetch = |packed: PackedAddress| records.prefetch(packed.unpack());
        self.segment_of(from).scan(
            from,
            prefetch,
            |packed| records.hash(packed.unpack()),
            |packed| visit(packed.unpack()),
        )
    }

    /// None without a census.
    pub fn len_of_slot(&self, slot: Slot) -> Option<usize> {
        self.census.as_ref().map(|census| census.len_of(slot))
    }

    /// The entries of a slot, found a segment at a time by going once around its group. Without a
    /// census that is the whole table.
    pub fn in_slot(
        &self,
        slot: Slot,
        records: impl Records,
        is_in_slot: impl Fn(Address) -> bool,
    ) -> impl Iterator<Item = Address> {
        let mut bookmark = self.census.as_ref().map(|census| census.bookmark(slot));
        let (start, fixed_bits) = bookmark.map_or((0, 0), |it| (it.get(), GROUP_MASK));
        let hashes = successors(Some(start), move |&hash| {
            let next = self.segment_of(hash).prefix().next_hash().unwrap_or(0);
            let next = start & fixed_bits | next & !fixed_bits;
            (!self.segment_of(next).prefix().contains(start)).then_some(next)
        });
        let entries = hashes.flat_map(move |hash| {
            let (mut found, prefetch) =
                (Vec::new(), |it: PackedAddress| records.prefetch(it.unpack()));
            self.segment_of(hash).for_each(prefetch, |it| {
                found.extend(Some(it.unpack()).filter(|&it| is_in_slot(it)))
            });
            bookmark.take_if(|_| !found.is_empty()).inspect(|bookmark| bookmark.set(hash));
            found
        });
        entries.take(self.len_of_slot(slot).unwrap_or(self.len))
    }

    /// Visits the entries of a random bucket. The table must not be empty.
    #[inline]
    pub fn random_bucket(&self, rng: &mut fastrand::Rng, mut visit: impl FnMut(Position, Address)) {
        let segment = self.directory.locate(self.random_hashes(rng)(rng));
        self.directory[segment].random_bucket(rng, |place, packed| {
            visit(Position { segment: segment as u32, place }, packed.unpack())
        });
    }

    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Address> {
        let hash = (self.len > 0).then(|| self.random_hashes(rng))?;
        let attempts = std::iter::repeat_with(|| self.segment_of(hash(rng)).try_random(rng));
        attempts.flatten().next().map(|(_, packed)| packed.unpack())
    }

    /// Draws hashes from the group of a random key, or from all.
    #[inline]
    fn random_hashes(&self, rng: &mut fastrand::Rng) -> impl Fn(&mut fastrand::Rng) -> u64 + use<> {
        let (group, fixed_bits) = match &self.census {
            Some(census) => (census.group_at(rng.usize(..self.len)), GROUP_MASK),
            None => (0, 0),
        };
        move |rng| group | rng.u64(..) & !fixed_bits
    }

    #[inline(always)]
    fn segment_of(&self, hash: u64) -> &Index<PackedAddress> {
        &self.directory[self.directory.locate(hash)]
    }

    #[cold]
    fn grow(&mut self, segment: usize, records: &impl Records) {
        let entries = entries_of(&[&self.directory[segment]], records);
        if records.groups_by_slot() && self.census.is_none() {
            *self = Self::default();
            self.presize(0, true);
            return entries
                .into_iter()
                .for_each(|(hash, it)| self.insert(hash, it.unpack(), records));
        }
        let prefix = self.directory[segment].prefix();
        match prefix.halves().filter(|_| entries.len() > MAX_FRESH_LEN) {
            Some([low, high]) => {
                let (lower, higher): (Vec<_>, Vec<_>) =
                    entries.into_iter().partition(|&(hash, _)| low.contains(hash));
                self.directory.split(segment, [index_of(low, &lower), index_of(high, &higher)]);
            }
            None => self.directory[segment] = index_of(prefix, &entries),
        }
    }

    #[cold]
    fn shrink(&mut self, segment: usize, records: &impl Records) {
        if self.directory[segment].is_one_bucket() && self.directory.is_widest(segment) {
            return;
        }
        self.directory
            .merge(segment, |prefix, parts| index_of(prefix, &entries_of(parts, records)));
    }
}

fn entries_of(
    segments: &[&Index<PackedAddress>],
    records: &impl Records,
) -> Vec<(u64, PackedAddress)> {
    let mut entries = Vec::with_capacity(segments.iter().map(|segment| segment.len()).sum());
    for segment in segments {
        let prefetch = |packed: PackedAddress| records.prefetch(packed.unpack());
        segment.for_each(prefetch, |packed| entries.push((records.hash(packed.unpack()), packed)));
    }
    entries
}

fn index_of(prefix: Prefix, entries: &[(u64, PackedAddress)]) -> Index<PackedAddress> {
    let mut index = Index::new(prefix, entries.len());
    entries.iter().for_each(|&(hash, address)| index.insert(hash, address));
    index
}

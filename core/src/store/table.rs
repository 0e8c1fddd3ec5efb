//! The hash table: from a key's hash to the address of its record.
//!
//! The hash's top bits pick a segment through a directory, and the bits after them a bucket in it.
//! A segment is rebuilt, split or merged on its own, so no change of size rehashes more than a few
//! thousand keys. Buckets lie in hash order at every size, which makes a `SCAN` cursor a plain hash.
//!
//! ```text
//! bucket, one cache line:  tags 10 x u8 | overflow u16 | unused 2 | addresses 10 x 5 bytes
//! ```
//!
//! Invariant: a bucket's `overflow` counts the entries that were placed past it because it was full.

use std::mem;

use wide::u8x16;

use super::slabs::Address;
use crate::prefetch::prefetch;

const SLOTS: usize = 10;
const MAX_BUCKETS: usize = 256;
/// A segment grows past this load and shrinks below the next, in percent.
const MAX_LOAD: usize = 85;
const MIN_LOAD: usize = 20;
/// The most that a segment holds right after a rebuild, in percent.
const FRESH_LOAD: usize = 66;
const MAX_FRESH_LEN: usize = MAX_BUCKETS * SLOTS * FRESH_LOAD / 100;
/// How many bits of a hash place it within its segment.
const FRACTION_BITS: u32 = 16;
/// Keeps every bucket boundary within the top [`ORDER_BITS`].
const MAX_DEPTH: u32 = ORDER_BITS - FRACTION_BITS;
/// How many of a hash's top bits decide its place in the table.
pub const ORDER_BITS: u32 = 40;

/// The records, which a table must consult because it stores no hashes.
pub trait Records {
    fn prefetch(&self, address: Address);
    fn hash(&self, address: Address) -> u64;
}

#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
struct Bucket {
    /// A byte of each entry's hash, or zero for a free slot.
    tags: [u8; SLOTS],
    overflow: u16,
    addresses: [Address; SLOTS],
}

const _: () = assert!(size_of::<Bucket>() == 64);

impl Bucket {
    /// The slots that hold `tag`.
    #[inline(always)]
    fn matching(&self, tag: u8) -> impl Iterator<Item = usize> + use<> {
        let mut lanes = [0; 16];
        lanes[..SLOTS].copy_from_slice(&self.tags);
        let mut mask =
            u8x16::from_array(lanes).simd_eq(u8x16::splat(tag)).to_bitmask() & ((1 << SLOTS) - 1);
        std::iter::from_fn(move || {
            let slot = (mask != 0).then_some(mask.trailing_zeros() as usize);
            mask &= mask.wrapping_sub(1);
            slot
        })
    }

    fn entries(&self) -> impl Iterator<Item = Address> {
        self.tags
            .iter()
            .zip(self.addresses)
            .filter(|(tag, _)| **tag != 0)
            .map(|(_, address)| address)
    }
}

#[inline(always)]
fn tag_of(hash: u64) -> u8 {
    (hash as u8).max(1)
}

/// The entries whose hashes start with the same `depth` bits.
struct Segment {
    buckets: Box<[Bucket]>,
    /// The lowest hash that belongs here.
    first_hash: u64,
    depth: u32,
    len: u32,
}

impl Segment {
    fn new(first_hash: u64, depth: u32, entries: &[(u64, Address)]) -> Self {
        let buckets = vec![Bucket::default(); buckets_for(entries.len())].into();
        let mut segment = Self { buckets, first_hash, depth, len: 0 };
        entries.iter().for_each(|&(hash, address)| segment.insert(hash, address));
        segment
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        (((hash << self.depth) >> (64 - FRACTION_BITS)) as usize * self.buckets.len())
            >> FRACTION_BITS
    }

    #[inline(always)]
    fn after(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() { 0 } else { bucket + 1 }
    }

    fn load_percent_above(&self, percent: usize) -> bool {
        self.len as usize * 100 > self.buckets.len() * SLOTS * percent
    }

    #[inline]
    fn insert(&mut self, hash: u64, address: Address) {
        let mut index = self.home(hash);
        loop {
            let bucket = &mut self.buckets[index];
            if let Some(slot) = bucket.matching(0).next() {
                (bucket.tags[slot], bucket.addresses[slot]) = (tag_of(hash), address);
                self.len += 1;
                return;
            }
            bucket.overflow += 1;
            index = self.after(index);
        }
    }

    fn collect_into(&self, entries: &mut Vec<(u64, Address)>, records: &impl Records) {
        const AHEAD: usize = 3;
        entries.reserve(self.len as usize);
        for (index, bucket) in self.buckets.iter().enumerate() {
            if let Some(later) = self.buckets.get(index + AHEAD) {
                later.entries().for_each(|address| records.prefetch(address));
            }
            entries.extend(bucket.entries().map(|address| (records.hash(address), address)));
        }
    }
}

/// Powers of two and the sizes halfway between: the allocator wastes nothing on either.
fn buckets_for(len: usize) -> usize {
    let needed = (len * 100).div_ceil(SLOTS * FRESH_LOAD).max(1);
    let power = needed.next_power_of_two();
    if power / 4 * 3 >= needed { power / 4 * 3 } else { power }
}

/// Where an entry is, until the next insertion or removal.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    segment: u32,
    bucket: u16,
    slot: u16,
}

pub struct Table {
    /// Indexes of `segments`, by the top `depth` bits of a hash.
    directory: Vec<u32>,
    segments: Vec<Segment>,
    depth: u32,
    len: usize,
}

impl Default for Table {
    fn default() -> Self {
        Self { directory: vec![0], segments: vec![Segment::new(0, 0, &[])], depth: 0, len: 0 }
    }
}

impl Table {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn directory_index(&self, hash: u64) -> usize {
        ((hash >> 1) >> (63 - self.depth)) as usize
    }

    #[inline(always)]
    fn segment_of(&self, hash: u64) -> usize {
        self.directory[self.directory_index(hash)] as usize
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        let segment = &self.segments[self.segment_of(hash)];
        prefetch(segment.buckets.as_ptr().wrapping_add(segment.home(hash)));
    }

    /// The first entry that may have this hash and that `accept` takes.
    #[inline(always)]
    pub fn find(
        &self,
        hash: u64,
        mut accept: impl FnMut(Address) -> bool,
    ) -> Option<(Position, Address)> {
        let segment_index = self.segment_of(hash);
        let segment = &self.segments[segment_index];
        let mut index = segment.home(hash);
        for _ in 0..segment.buckets.len() {
            let bucket = &segment.buckets[index];
            for slot in bucket.matching(tag_of(hash)) {
                let address = bucket.addresses[slot];
                if accept(address) {
                    let (segment, bucket, slot) = (segment_index as u32, index as u16, slot as u16);
                    return Some((Position { segment, bucket, slot }, address));
                }
            }
            if bucket.overflow == 0 {
                break;
            }
            index = segment.after(index);
        }
        None
    }

    /// Adds an entry that is not in the table.
    #[inline]
    pub fn insert(&mut self, hash: u64, address: Address, records: &impl Records) {
        let index = self.segment_of(hash);
        self.segments[index].insert(hash, address);
        self.len += 1;
        if self.segments[index].load_percent_above(MAX_LOAD) {
            self.grow(index, records);
        }
    }

    /// Follows a record that moved.
    pub fn repoint(&mut self, position: Position, address: Address) {
        let bucket =
            &mut self.segments[position.segment as usize].buckets[position.bucket as usize];
        bucket.addresses[position.slot as usize] = address;
    }

    pub fn remove(&mut self, hash: u64, position: Position, records: &impl Records) {
        let segment = &mut self.segments[position.segment as usize];
        let mut index = segment.home(hash);
        while index != position.bucket as usize {
            segment.buckets[index].overflow -= 1;
            index = segment.after(index);
        }
        segment.buckets[index].tags[position.slot as usize] = 0;
        segment.len -= 1;
        self.len -= 1;
        if !segment.load_percent_above(MIN_LOAD) && (segment.buckets.len() > 1 || segment.depth > 0)
        {
            self.shrink(position.segment as usize, records);
        }
    }

    /// Visits the entries from hash `from` to the end of its bucket, and returns the hash after them.
    pub fn scan(
        &self,
        from: u64,
        records: &impl Records,
        mut visit: impl FnMut(Address),
    ) -> Option<u64> {
        let segment = &self.segments[self.segment_of(from)];
        let home = segment.home(from);
        let mut index = home;
        // The next call will want these.
        segment.buckets[segment.after(home)]
            .entries()
            .for_each(|address| records.prefetch(address));
        for _ in 0..segment.buckets.len() {
            let bucket = &segment.buckets[index];
            for address in bucket.entries() {
                let hash = records.hash(address);
                if hash >= from && segment.home(hash) == home {
                    visit(address);
                }
            }
            if bucket.overflow == 0 {
                break;
            }
            index = segment.after(index);
        }
        let fraction = ((home + 1) << FRACTION_BITS).div_ceil(segment.buckets.len());
        let offset = (fraction as u128) << (64 - FRACTION_BITS - segment.depth);
        (u128::from(segment.first_hash) + offset).try_into().ok()
    }

    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Address> {
        let attempts = std::iter::repeat_with(|| {
            let hash = rng.u64(..);
            let segment = &self.segments[self.segment_of(hash)];
            let (bucket, slot) = (&segment.buckets[segment.home(hash)], rng.usize(..SLOTS));
            (bucket.tags[slot] != 0).then_some(bucket.addresses[slot])
        });
        attempts.take_while(|_| self.len > 0).flatten().next()
    }

    #[cold]
    fn grow(&mut self, index: usize, records: &impl Records) {
        let mut entries = Vec::new();
        self.segments[index].collect_into(&mut entries, records);
        let Segment { first_hash, depth, .. } = self.segments[index];
        if entries.len() <= MAX_FRESH_LEN || depth == MAX_DEPTH {
            self.segments[index] = Segment::new(first_hash, depth, &entries);
            return;
        }
        if depth == self.depth {
            self.directory = self.directory.iter().flat_map(|&segment| [segment; 2]).collect();
            self.depth += 1;
        }
        let middle = first_hash | 1 << (63 - depth);
        let (low, high): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|(hash, _)| *hash < middle);
        self.segments[index] = Segment::new(first_hash, depth + 1, &low);
        self.segments.push(Segment::new(middle, depth + 1, &high));
        self.publish(self.segments.len() - 1);
    }

    #[cold]
    fn shrink(&mut self, mut index: usize, records: &impl Records) {
        let mut entries = Vec::new();
        self.segments[index].collect_into(&mut entries, records);
        let Segment { mut first_hash, mut depth, .. } = self.segments[index];
        let was_deepest = depth == self.depth;
        while depth > 0 {
            let bit = 1 << (64 - depth);
            let buddy_index = self.segment_of(first_hash ^ bit);
            let buddy = &self.segments[buddy_index];
            if buddy.depth != depth || entries.len() + buddy.len as usize > MAX_FRESH_LEN / 2 {
                break;
            }
            self.segments.swap_remove(buddy_index).collect_into(&mut entries, records);
            if buddy_index < self.segments.len() {
                self.publish(buddy_index);
            }
            if index == self.segments.len() {
                index = buddy_index;
            }
            (first_hash, depth) = (first_hash & !bit, depth - 1);
        }
        let old =
            mem::replace(&mut self.segments[index], Segment::new(first_hash, depth, &entries));
        if old.depth != depth {
            self.publish(index);
            while was_deepest && self.segments.iter().all(|segment| segment.depth < self.depth) {
                self.directory = self.directory.iter().copied().step_by(2).collect();
                self.depth -= 1;
            }
        }
    }

    /// Points the directory at a segment, for all the hashes that it covers.
    fn publish(&mut self, index: usize) {
        let Segment { first_hash, depth, .. } = self.segments[index];
        let first = self.directory_index(first_hash);
        self.directory[first..][..1 << (self.depth - depth)].fill(index as u32);
    }
}

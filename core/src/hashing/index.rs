//! One segment's buckets: from a hash to references to the entries that may have it.
//!
//! ```text
//! bucket, within one cache line:  tags 10 x u8 | overflow u16 | references 10 x R
//! ```
//!
//! Invariant: a bucket's `overflow` counts the entries that were placed past it because it was full.

use wide::u8x16;

use super::{FRACTION_BITS, Prefix};
use crate::prefetch::prefetch;
use crate::weight;

const SEATS: usize = 10;
const MAX_BUCKETS: usize = 256;
/// An index is crowded past this load and sparse below the next, in percent.
const MAX_LOAD: usize = 88;
const MIN_LOAD: usize = 20;
/// Some indexes are crowded up to this much sooner.
const LOAD_SPREAD: usize = 8;
/// The most that an index holds right after a rebuild, in percent.
const FRESH_LOAD: usize = 66;
/// A segment that must be rebuilt with more entries than this is split.
pub const MAX_FRESH_LEN: usize = MAX_BUCKETS * SEATS * FRESH_LOAD / 100;

/// What an index holds in place of an entry.
pub trait Reference: Copy + Default {
    /// A type whose alignment is the size of a bucket of these.
    type Alignment: Copy + Default;
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Bucket<R: Reference> {
    aligned: [R::Alignment; 0],
    /// A byte of each entry's hash, or zero for a free seat.
    tags: [u8; SEATS],
    overflow: u16,
    references: [R; SEATS],
}

impl<R: Reference> Bucket<R> {
    /// The seats that hold `tag`.
    #[inline(always)]
    fn matching(&self, tag: u8) -> impl Iterator<Item = usize> + use<R> {
        let mut lanes = [0; 16];
        lanes[..SEATS].copy_from_slice(&self.tags);
        let mut mask =
            u8x16::from_array(lanes).simd_eq(u8x16::splat(tag)).to_bitmask() & ((1 << SEATS) - 1);
        std::iter::from_fn(move || {
            let seat = (mask != 0).then_some(mask.trailing_zeros() as usize);
            mask &= mask.wrapping_sub(1);
            seat
        })
    }

    fn entries(&self) -> impl Iterator<Item = R> {
        let seats = self.tags.iter().zip(self.references);
        seats.filter(|(tag, _)| **tag != 0).map(|(_, reference)| reference)
    }
}

#[inline(always)]
fn tag_of(hash: u64) -> u8 {
    (hash as u8).max(1)
}

/// Powers of two and the sizes halfway between: the allocator wastes nothing on either.
fn buckets_for(len: usize) -> usize {
    let needed = (len * 100).div_ceil(SEATS * FRESH_LOAD).max(1);
    let power = needed.next_power_of_two();
    if power / 4 * 3 >= needed { power / 4 * 3 } else { power }
}

/// Where an entry is in its index, until that is rebuilt.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    bucket: u16,
    seat: u16,
}

#[derive(Clone)]
pub struct Index<R: Reference> {
    buckets: Box<[Bucket<R>]>,
    prefix: Prefix,
    len: u32,
}

impl<R: Reference> Index<R> {
    /// An empty index with room for `len` entries and some more.
    pub fn new(prefix: Prefix, len: usize) -> Self {
        const { assert!(size_of::<Bucket<R>>() == align_of::<Bucket<R>>()) };
        Self { buckets: vec![Bucket::default(); buckets_for(len)].into(), prefix, len: 0 }
    }

    pub fn prefix(&self) -> Prefix {
        self.prefix
    }

    pub fn len(&self) -> usize {
        self.len as usize
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        weight::of_box(&*self.buckets)
    }

    /// Whether it must be rebuilt larger, or split, before the next insertion.
    #[inline]
    pub fn is_crowded(&self) -> bool {
        // Segments fill evenly, so with one threshold they would all be rebuilt at nearly the same time.
        let stagger = self.prefix.first_hash.reverse_bits() as usize % LOAD_SPREAD;
        self.load_percent_above(MAX_LOAD - stagger)
    }

    pub fn is_one_bucket(&self) -> bool {
        self.buckets.len() == 1
    }

    /// Whether it should be rebuilt smaller, or merged.
    #[inline]
    pub fn is_sparse(&self) -> bool {
        !self.load_percent_above(MIN_LOAD) && (self.buckets.len() > 1 || self.prefix.depth > 0)
    }

    #[inline]
    pub fn prefetch(&self, hash: u64) {
        let home = self.buckets.as_ptr().wrapping_add(self.home(hash));
        prefetch(home);
        // Up to one entry in ten has overflowed, nearly always into the next bucket.
        prefetch(home.wrapping_add(1));
    }

    /// The first entry that may have this hash and that `accept` takes.
    #[inline(always)]
    pub fn find(&self, hash: u64, mut accept: impl FnMut(R) -> bool) -> Option<(Place, R)> {
        let mut index = self.home(hash);
        for _ in 0..self.buckets.len() {
            let bucket = &self.buckets[index];
            for seat in bucket.matching(tag_of(hash)) {
                let reference = bucket.references[seat];
                if accept(reference) {
                    return Some((Place { bucket: index as u16, seat: seat as u16 }, reference));
                }
            }
            if bucket.overflow == 0 {
                break;
            }
            index = self.after(index);
        }
        None
    }

    /// The entry at a place, which need not have come from this index.
    #[inline(always)]
    pub fn get(&self, place: Place) -> Option<R> {
        let (bucket, seat) =
            (self.buckets.get(usize::from(place.bucket))?, usize::from(place.seat));
        (bucket.tags[seat] != 0).then_some(bucket.references[seat])
    }

    /// Adds an entry that is not there.
    #[inline]
    pub fn insert(&mut self, hash: u64, reference: R) {
        let mut index = self.home(hash);
        loop {
            let bucket = &mut self.buckets[index];
            if let Some(seat) = bucket.matching(0).next() {
                (bucket.tags[seat], bucket.references[seat]) = (tag_of(hash), reference);
                self.len += 1;
                return;
            }
            bucket.overflow += 1;
            index = self.after(index);
        }
    }

    /// Follows an entry that moved.
    #[inline]
    pub fn repoint(&mut self, place: Place, reference: R) {
        self.buckets[place.bucket as usize].references[place.seat as usize] = reference;
    }

    #[inline]
    pub fn remove(&mut self, hash: u64, place: Place) {
        let mut index = self.home(hash);
        while index != place.bucket as usize {
            self.buckets[index].overflow -= 1;
            index = self.after(index);
        }
        self.buckets[index].tags[place.seat as usize] = 0;
        self.len -= 1;
    }

    /// Visits every entry, some time after showing it to `prefetch`.
    pub fn for_each(&self, prefetch: impl Fn(R), mut visit: impl FnMut(R)) {
        const AHEAD: usize = 3;
        for (index, bucket) in self.buckets.iter().enumerate() {
            if let Some(later) = self.buckets.get(index + AHEAD) {
                later.entries().for_each(&prefetch);
            }
            bucket.entries().for_each(&mut visit);
        }
    }

    /// Visits the entries from hash `from` to the end of its bucket, and returns the hash after them.
    pub fn scan(
        &self,
        from: u64,
        prefetch: impl Fn(R),
        hash_of: impl Fn(R) -> u64,
        mut visit: impl FnMut(R),
    ) -> Option<u64> {
        let home = self.home(from);
        let mut index = home;
        // The next call will want these.
        self.buckets[self.after(home)].entries().for_each(prefetch);
        for _ in 0..self.buckets.len() {
            let bucket = &self.buckets[index];
            for reference in bucket.entries() {
                let hash = hash_of(reference);
                if hash >= from && self.home(hash) == home {
                    visit(reference);
                }
            }
            if bucket.overflow == 0 {
                break;
            }
            index = self.after(index);
        }
        let fraction = ((home + 1) << FRACTION_BITS).div_ceil(self.buckets.len());
        let offset = (fraction as u128) << (64 - FRACTION_BITS - self.prefix.depth);
        (u128::from(self.prefix.first_hash) + offset).try_into().ok()
    }

    /// Visits the entries of a random bucket.
    #[inline]
    pub fn random_bucket(&self, rng: &mut fastrand::Rng, mut visit: impl FnMut(Place, R)) {
        let index = rng.usize(..self.buckets.len());
        let bucket = &self.buckets[index];
        for seat in (0..SEATS).filter(|&seat| bucket.tags[seat] != 0) {
            visit(Place { bucket: index as u16, seat: seat as u16 }, bucket.references[seat]);
        }
    }

    /// What a random seat holds.
    #[inline]
    pub fn try_random(&self, rng: &mut fastrand::Rng) -> Option<(Place, R)> {
        let (index, seat) = (rng.usize(..self.buckets.len()), rng.usize(..SEATS));
        let (bucket, place) =
            (&self.buckets[index], Place { bucket: index as u16, seat: seat as u16 });
        (bucket.tags[seat] != 0).then_some((place, bucket.references[seat]))
    }

    #[inline(always)]
    fn home(&self, hash: u64) -> usize {
        let fraction = (hash << self.prefix.depth) >> (64 - FRACTION_BITS);
        (fraction as usize * self.buckets.len()) >> FRACTION_BITS
    }

    #[inline(always)]
    fn after(&self, bucket: usize) -> usize {
        if bucket + 1 == self.buckets.len() { 0 } else { bucket + 1 }
    }

    #[inline(always)]
    fn load_percent_above(&self, percent: usize) -> bool {
        self.len() * 100 > self.buckets.len() * SEATS * percent
    }
}

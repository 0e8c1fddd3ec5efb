//! Which leaf holds a member. The index keeps no member's bytes, only eight of its own for each:
//!
//! ```text
//! | seeded hash: 28 bits | the run's tag: 8 bits | leaf + 1: 28 bits |
//!  \_______________ fingerprint _______________/
//! ```
//!
//! A directory maps a fingerprint's first bits to a segment, which probes linearly. Segments grow, shrink
//! and split one at a time, and without looking at a member.
//!
//! Invariant: there is one seat for each member. Two may be equal, and then either stands for either member.

use std::ops::Range;
use std::sync::Arc;

use super::arena::Id;
use crate::collections::allocation_bytes;
use crate::prefetch::prefetch;
use crate::weight::{self, Samples};

const LEAF_BITS: u32 = 28;
const FINGERPRINT_BITS: u32 = u64::BITS - LEAF_BITS;
/// One more than the largest fingerprint.
pub const FINGERPRINTS: u64 = 1 << FINGERPRINT_BITS;
const EMPTY: u64 = 0;
/// A segment of this many members splits rather than grows. That keeps it in jemalloc's small classes.
const SPLIT_LEN: usize = if cfg!(test) { 16 } else { 900 };

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Fingerprint(u64);

impl Fingerprint {
    #[inline]
    pub fn new(hash: u64, tag: u8) -> Self {
        Self(hash >> (LEAF_BITS + 8) << 8 | u64::from(tag))
    }

    #[inline]
    pub fn tag(self) -> u8 {
        self.0 as u8
    }

    #[inline]
    fn seat(self, leaf: Id) -> u64 {
        assert!(leaf + 1 < 1 << LEAF_BITS, "memory ends before the numbers of leaves do");
        self.0 << LEAF_BITS | u64::from(leaf + 1)
    }
}

#[inline]
fn parts(seat: u64) -> (Fingerprint, Id) {
    (Fingerprint(seat >> LEAF_BITS), (seat % (1 << LEAF_BITS)) as Id - 1)
}

#[derive(Clone)]
struct Segment {
    /// Never full, so every probe ends.
    seats: Arc<[u64]>,
    len: u32,
    /// How many first bits its fingerprints share.
    depth: u32,
}

/// Where the probe for a seat starts. Homes ascend with fingerprints, which is what a scan relies on.
#[inline]
fn home(seat: u64, depth: u32, capacity: usize) -> usize {
    let distinct_bits = seat >> LEAF_BITS << LEAF_BITS << depth;
    (((distinct_bits >> 32) * capacity as u64) >> 32) as usize
}

#[inline]
fn after(place: usize, capacity: usize) -> usize {
    if place + 1 == capacity { 0 } else { place + 1 }
}

/// The first place that holds `wanted`, on the probe for `seat`.
#[inline]
fn probe(seats: &[u64], depth: u32, seat: u64, wanted: u64) -> usize {
    let mut place = home(seat, depth, seats.len());
    while seats[place] != wanted {
        assert!(seats[place] != EMPTY, "every member is in the index");
        place = after(place, seats.len());
    }
    place
}

impl Segment {
    /// A segment of `members`, which is at most 60% full once it has `expected_len` of them.
    fn new(depth: u32, expected_len: usize, members: impl Iterator<Item = u64>) -> Self {
        const COUNTS_BYTES: usize = 2 * size_of::<usize>();
        let bytes = allocation_bytes((expected_len * 5 / 3 + 4) * 8 + COUNTS_BYTES);
        let mut seats: Arc<[u64]> =
            std::iter::repeat_n(EMPTY, (bytes - COUNTS_BYTES) / 8).collect();
        let (places, mut len) = (Arc::make_mut(&mut seats), 0);
        for seat in members {
            places[probe(places, depth, seat, EMPTY)] = seat;
            len += 1;
        }
        Self { seats, len, depth }
    }

    fn members(&self) -> impl Iterator<Item = u64> + Clone {
        self.seats.iter().copied().filter(|&seat| seat != EMPTY)
    }

    fn refit(&mut self) {
        *self = Self::new(self.depth, self.len as usize, self.members());
    }

    #[inline]
    fn home(&self, seat: u64) -> usize {
        home(seat, self.depth, self.seats.len())
    }

    /// Every seat once, from `place` on and around the end.
    #[inline]
    fn from(&self, place: usize) -> impl Iterator<Item = u64> {
        self.seats[place..].iter().chain(&self.seats[..place]).copied()
    }

    /// Closes the gap by moving later seats back, so that there are no tombstones.
    fn remove(&mut self, seat: u64) {
        let seats = Arc::make_mut(&mut self.seats);
        let mut gap = probe(seats, self.depth, seat, seat);
        let mut place = after(gap, seats.len());
        while seats[place] != EMPTY {
            let home = home(seats[place], self.depth, seats.len());
            if place.wrapping_sub(home) >= place.wrapping_sub(gap) {
                seats[gap] = seats[place];
                gap = place;
            }
            place = after(place, seats.len());
        }
        seats[gap] = EMPTY;
        self.len -= 1;
        if (self.len as usize + 4) * 5 < seats.len() {
            self.refit();
        }
    }
}

#[derive(Clone)]
pub struct Index {
    /// The segment for each value of a fingerprint's first `depth` bits.
    directory: Vec<u32>,
    depth: u32,
    segments: Vec<Segment>,
}

impl Index {
    pub fn with_capacity(len: usize) -> Self {
        let count = len.div_ceil(SPLIT_LEN).next_power_of_two();
        let depth = count.ilog2();
        let segments = (0..count).map(|_| Segment::new(depth, len / count, std::iter::empty()));
        Self { directory: (0..count as u32).collect(), depth, segments: segments.collect() }
    }

    #[inline]
    pub fn prefetch(&self, fingerprint: Fingerprint) {
        let segment = &self.segments[self.segment_of(fingerprint)];
        prefetch(&segment.seats[segment.home(fingerprint.seat(0))]);
        // A write checks the reference counts, which lie just before the seats.
        prefetch(segment.seats.as_ptr());
    }

    /// The leaves that may hold a member. A wrong one is very rare.
    #[inline]
    pub fn leaves(&self, fingerprint: Fingerprint) -> impl Iterator<Item = Id> {
        let segment = &self.segments[self.segment_of(fingerprint)];
        let probed = segment.from(segment.home(fingerprint.seat(0)));
        let members = probed.take_while(|&seat| seat != EMPTY).map(parts);
        members.filter(move |(found, _)| *found == fingerprint).map(|(_, leaf)| leaf)
    }

    #[inline]
    pub fn insert(&mut self, fingerprint: Fingerprint, leaf: Id) {
        let (number, seat) = (self.segment_of(fingerprint), fingerprint.seat(leaf));
        let segment = &mut self.segments[number];
        let seats = Arc::make_mut(&mut segment.seats);
        seats[probe(seats, segment.depth, seat, EMPTY)] = seat;
        segment.len += 1;
        if segment.len as usize * 5 > seats.len() * 4 {
            if (segment.len as usize) < SPLIT_LEN {
                segment.refit();
            } else {
                self.split(fingerprint);
            }
        }
    }

    #[inline]
    pub fn repoint(&mut self, fingerprint: Fingerprint, from: Id, to: Id) {
        let (number, seat) = (self.segment_of(fingerprint), fingerprint.seat(from));
        let segment = &mut self.segments[number];
        let seats = Arc::make_mut(&mut segment.seats);
        seats[probe(seats, segment.depth, seat, seat)] = fingerprint.seat(to);
    }

    pub fn remove(&mut self, fingerprint: Fingerprint, leaf: Id) {
        let number = self.segment_of(fingerprint);
        self.segments[number].remove(fingerprint.seat(leaf));
    }

    /// Visits the members whose fingerprints are in `range`.
    pub fn scan(&self, mut range: Range<u64>, mut visit: impl FnMut(Fingerprint, Id)) {
        while !range.is_empty() {
            let segment = &self.segments[self.segment_of(Fingerprint(range.start))];
            let last = (range.start | ((FINGERPRINTS - 1) >> segment.depth)).min(range.end - 1);
            let homes = segment.home(range.start << LEAF_BITS)..segment.home(last << LEAF_BITS);
            for (step, seat) in segment.from(homes.start).enumerate() {
                if seat == EMPTY && step >= homes.len() {
                    break;
                }
                if seat != EMPTY && (range.start..=last).contains(&(seat >> LEAF_BITS)) {
                    let (fingerprint, leaf) = parts(seat);
                    visit(fingerprint, leaf);
                }
            }
            range.start = last + 1;
        }
    }

    #[inline]
    fn segment_of(&self, fingerprint: Fingerprint) -> usize {
        self.directory[(fingerprint.0 >> (FINGERPRINT_BITS - self.depth)) as usize] as usize
    }

    /// Halves the segment that holds `fingerprint`.
    fn split(&mut self, fingerprint: Fingerprint) {
        let number = self.segment_of(fingerprint);
        let (old, depth) = (&self.segments[number], self.segments[number].depth + 1);
        let [low, high] = [0, 1].map(|bit| {
            let half = old.members().filter(|seat| seat >> (u64::BITS - depth) & 1 == bit);
            Segment::new(depth, half.clone().count(), half)
        });
        if depth > self.depth {
            self.directory = self.directory.iter().flat_map(|&number| [number; 2]).collect();
            self.depth = depth;
        }
        let prefix = (fingerprint.0 >> (FINGERPRINT_BITS - depth)) as usize | 1;
        let width = 1 << (self.depth - depth);
        self.directory[prefix * width..][..width].fill(self.segments.len() as u32);
        self.segments[number] = low;
        self.segments.push(high);
    }

    pub fn weight(&self, samples: Samples) -> usize {
        weight::of_vec(&self.directory)
            + weight::of_vec(&self.segments)
            + samples.total(&self.segments, |segment| weight::of_arc(&segment.seats))
    }
}

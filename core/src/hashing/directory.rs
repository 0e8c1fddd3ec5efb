//! From a hash to its segment.
//!
//! Invariant: the segments' prefixes cover every hash exactly once.

use std::ops::{Index, IndexMut};

use super::{MAX_FRESH_LEN, Prefix};
use crate::weight::{self, Samples};

pub trait Segment {
    fn prefix(&self) -> Prefix;

    /// How full it is, in entries.
    fn weight(&self) -> usize;
}

#[derive(Clone)]
pub struct Directory<S> {
    /// Indexes of `segments`, by the top `depth` bits of a hash. A lone segment needs none.
    routes: Box<[u32]>,
    segments: Vec<S>,
    depth: u32,
    /// No prefix is shorter.
    min_depth: u32,
}

impl<S: Segment> Directory<S> {
    pub fn new(only: S) -> Self {
        Self { routes: Box::default(), segments: vec![only], depth: 0, min_depth: 0 }
    }

    /// Segments for `len` entries. `empty` makes one with room for its share.
    pub fn with_capacity(len: usize, empty: impl Fn(Prefix, usize) -> S) -> Self {
        Self::with_min_depth(0, len, empty)
    }

    /// The same, and hashes that differ in their top `min_depth` bits never share a segment.
    pub fn with_min_depth(min_depth: u32, len: usize, empty: impl Fn(Prefix, usize) -> S) -> Self {
        if len <= MAX_FRESH_LEN && min_depth == 0 {
            return Self::new(empty(Prefix::default(), len));
        }
        let mut prefixes = vec![Prefix::default()];
        while prefixes[0].depth < min_depth
            || len / prefixes.len() > MAX_FRESH_LEN && prefixes[0].halves().is_some()
        {
            prefixes = prefixes.into_iter().filter_map(Prefix::halves).flatten().collect();
        }
        let (count, depth) = (prefixes.len(), prefixes[0].depth);
        let share = (len / count).min(MAX_FRESH_LEN);
        Self {
            routes: (0..count as u32).collect(),
            segments: prefixes.into_iter().map(|prefix| empty(prefix, share)).collect(),
            depth,
            min_depth,
        }
    }

    pub fn segments(&self) -> &[S] {
        &self.segments
    }

    pub fn depth(&self) -> u32 {
        self.depth
    }

    /// Whether a segment can merge no further.
    pub fn is_widest(&self, index: usize) -> bool {
        self[index].prefix().depth == self.min_depth
    }

    /// The memory that it holds, given that of a segment.
    pub fn bytes(&self, samples: Samples, of_segment: impl Fn(&S) -> usize) -> usize {
        weight::of_box(&*self.routes)
            + weight::of_vec(&self.segments)
            + samples.total(&self.segments, of_segment)
    }

    /// The index of the segment that a hash belongs to.
    #[inline(always)]
    pub fn locate(&self, hash: u64) -> usize {
        self.routes.get(self.route_of(hash)).map_or(0, |&index| index as usize)
    }

    /// Replaces a segment with its two halves.
    pub fn split(&mut self, index: usize, [low, high]: [S; 2]) {
        if low.prefix().depth > self.depth {
            self.set_depth(self.depth + 1);
        }
        self.segments[index] = low;
        self.segments.push(high);
        self.publish(self.segments.len() - 1);
    }

    /// Replaces a segment, and the neighbours that are light enough to join it, with the one that
    /// `build` makes of them all.
    pub fn merge(&mut self, mut index: usize, build: impl FnOnce(Prefix, &[&S]) -> S) {
        let (old, mut weight) = (self[index].prefix(), self[index].weight());
        let (mut prefix, mut buddies) = (old, Vec::new());
        while prefix.depth > self.min_depth
            && let Some((buddy, whole)) = prefix.buddy_and_whole()
        {
            let buddy_index = self.locate(buddy.first_hash);
            weight += self[buddy_index].weight();
            if self[buddy_index].prefix() != buddy || weight > MAX_FRESH_LEN / 2 {
                break;
            }
            buddies.push(self.segments.swap_remove(buddy_index));
            if buddy_index < self.segments.len() {
                self.publish(buddy_index);
            }
            if index == self.segments.len() {
                index = buddy_index;
            }
            prefix = whole;
        }
        let parts: Vec<_> = buddies.iter().chain([&self[index]]).collect();
        self[index] = build(prefix, &parts);
        if prefix != old {
            self.publish(index);
            while old.depth >= self.depth
                && self.segments.iter().all(|segment| segment.prefix().depth < self.depth)
            {
                self.set_depth(self.depth - 1);
            }
        }
    }

    #[inline(always)]
    fn route_of(&self, hash: u64) -> usize {
        ((hash >> 1) >> (63 - self.depth)) as usize
    }

    fn set_depth(&mut self, depth: u32) {
        let routes = if depth == 0 { 0..0 } else { 0..1u64 << depth };
        self.routes = routes.map(|route| self.locate(route << (64 - depth)) as u32).collect();
        self.depth = depth;
    }

    /// Routes to a segment all the hashes that it covers.
    fn publish(&mut self, index: usize) {
        let Prefix { first_hash, depth } = self[index].prefix();
        let first = self.route_of(first_hash);
        self.routes[first..][..1 << (self.depth - depth)].fill(index as u32);
    }
}

impl<S> Index<usize> for Directory<S> {
    type Output = S;

    #[inline(always)]
    fn index(&self, index: usize) -> &S {
        &self.segments[index]
    }
}

impl<S> IndexMut<usize> for Directory<S> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut S {
        &mut self.segments[index]
    }
}

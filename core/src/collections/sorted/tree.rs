//! A large sorted set: a B+tree whose leaves hold the members, and an index from a member to its leaf.
//!
//! A member's bytes are stored once, in order, so ranges and ties read nothing but leaves. Finding a member
//! waits for memory twice, for its index seat and for its leaf, which is fetched whole. A new score waits
//! for one more leaf. The price is that members which move to another leaf must tell the index.
//!
//! Invariant: only the sole leaf of an empty set is empty, and only a leaf of one member exceeds
//! `MAX_LEAF_BYTES`. So no step moves a huge member for the sake of its neighbours.

use std::ops::Range;

use super::arena::{Arena, Id};
use super::branches::{Branches, Fence};
use super::index::{FINGERPRINTS, Fingerprint, Index};
use super::run::{self, Leaf, Run, RunMut, encoded};
use super::{Direction, Scored, SortedSet};
use crate::prefetch::prefetch_all;
use crate::store::{KeyHasher, Object};
use crate::weight::{self, Samples};

const MAX_LEAF_LEN: usize = if cfg!(test) { 8 } else { 64 };
const MAX_LEAF_BYTES: usize = MAX_LEAF_LEN * 64;
/// A set that has shrunk to this many leaves is rebuilt, if it once had many times more.
const REBUILD_LEAVES: usize = 16;

/// Whether a leaf of this length and size is at most so many quarters full.
fn is_within(quarters: usize, len: usize, size: usize) -> bool {
    len <= MAX_LEAF_LEN * quarters / 4 && size <= MAX_LEAF_BYTES * quarters / 4
}

fn has_room(len: usize, size: usize, member: &[u8]) -> bool {
    len == 0 || is_within(4, len + 1, size + run::cost(member))
}

#[derive(Clone)]
pub struct Tree {
    leaves: Arena<Leaf, 16>,
    pub(super) branches: Branches,
    index: Index,
    hasher: KeyHasher,
    len: usize,
}

impl Tree {
    /// A set of distinct members that are in order. Its leaves are full.
    pub fn from_sorted<'a>(
        members: impl ExactSizeIterator<Item = Scored<'a>>,
        hasher: KeyHasher,
    ) -> Self {
        let mut leaves = Arena::default();
        let mut leaf = leaves.add(Leaf::default());
        let (branches, index) = (Branches::new((leaf, 0)), Index::with_capacity(members.len()));
        let mut tree = Self { leaves, branches, index, hasher, len: members.len() };
        let (mut members, mut batch) = (members.peekable(), Vec::with_capacity(MAX_LEAF_LEN));
        loop {
            let mut size = 0;
            while let Some(new) = members.next_if(|new| has_room(batch.len(), size, new.member)) {
                size += run::cost(new.member);
                batch.push(new);
            }
            tree.leaves[leaf] = Leaf(encoded(batch.iter().copied()));
            tree.branches.recount(leaf, batch.len() as isize);
            tree.reindex(leaf, 0..batch.len(), |index, member| index.insert(member, leaf));
            let Some(&next) = members.peek() else { return tree };
            leaf = tree.add_leaf_beside(leaf, next, Direction::Up);
            batch.clear();
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// Starts loading a whole leaf.
    #[inline]
    pub(super) fn fetch(&self, leaf: Id) {
        let Leaf(bytes) = &self.leaves[leaf];
        prefetch_all(&bytes[..bytes.len().min(MAX_LEAF_BYTES)]);
    }

    #[inline]
    pub(super) fn run(&self, leaf: Id) -> Run<'_> {
        self.leaves[leaf].run()
    }

    /// A member's leaf, and its position there.
    #[inline]
    pub(super) fn find(&self, member: &[u8]) -> Option<(Id, usize)> {
        self.locate(member, self.fingerprint(member))
    }

    /// See [`SortedSet::count_below`].
    #[inline]
    pub(super) fn count_below(&self, score: f64, is_below: impl Fn(&[u8]) -> bool) -> usize {
        let leaf = self.branches.leaf_by_key(score, &is_below);
        self.fetch(leaf);
        self.branches.count_before(leaf) + self.run(leaf).count_below(score, is_below)
    }

    /// Gives a member the score that `decide` makes of its present one, if it makes one.
    #[inline]
    pub fn upsert(&mut self, member: &[u8], decide: impl FnOnce(Option<f64>) -> Option<f64>) {
        let fingerprint = self.fingerprint(member);
        self.index.prefetch(fingerprint);
        let found = self.locate(member, fingerprint);
        let old = found.map(|(leaf, position)| self.run(leaf).score(position));
        if let Some(score) = decide(old) {
            self.put(Scored { score, member }, fingerprint, found);
        }
    }

    pub fn remove(&mut self, member: &[u8]) -> bool {
        let fingerprint = self.fingerprint(member);
        self.index.prefetch(fingerprint);
        let Some((leaf, position)) = self.locate(member, fingerprint) else { return false };
        self.index.remove(fingerprint, leaf);
        self.cut(leaf, position..position + 1);
        self.settle(leaf);
        true
    }

    pub fn remove_ranks(&mut self, mut ranks: Range<usize>) {
        while !ranks.is_empty() {
            let (leaf, first) = self.leaf_by_rank(ranks.start);
            let positions = first..self.run(leaf).len().min(first + ranks.len());
            ranks.end -= positions.len();
            self.reindex(leaf, positions.clone(), |index, member| index.remove(member, leaf));
            self.cut(leaf, positions);
            self.settle(leaf);
        }
    }

    /// Visits about `count` members from `cursor` on, and returns the next cursor, or 0 at the end.
    /// A cursor is a fingerprint, so neither new scores nor growth make a scan miss a member.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Scored<'a>)) -> u64 {
        let span = FINGERPRINTS.div_ceil(self.len.max(1) as u64).saturating_mul(count as u64);
        let end = cursor.saturating_add(span).min(FINGERPRINTS);
        self.index.scan(cursor..end, |fingerprint, leaf| {
            self.fetch(leaf);
            let run = self.run(leaf);
            let tagged = run.tagged(fingerprint.tag()).map(|position| run.get(position));
            tagged
                .filter(|found| self.fingerprint(found.member) == fingerprint)
                .for_each(&mut visit);
        });
        end % FINGERPRINTS
    }

    /// The leaf that holds a rank, and the position in it. Queues only ever ask for the two ends.
    #[inline]
    pub(super) fn leaf_by_rank(&self, rank: usize) -> (Id, usize) {
        if rank + 1 < self.len {
            return self.branches.leaf_by_rank(rank);
        }
        let leaf = self.branches.first_leaf(Direction::Down);
        (leaf, self.run(leaf).len() - 1)
    }

    #[inline]
    fn fingerprint(&self, member: &[u8]) -> Fingerprint {
        Fingerprint::new(self.hasher.hash(member), run::tag(member))
    }

    #[inline]
    fn locate(&self, member: &[u8], fingerprint: Fingerprint) -> Option<(Id, usize)> {
        self.index.leaves(fingerprint).find_map(|leaf| {
            self.fetch(leaf);
            Some((leaf, self.run(leaf).find(member, fingerprint.tag())?))
        })
    }

    #[inline]
    fn leaf_for(&self, new: Scored) -> Id {
        self.branches.leaf_by_key(new.score, |fence| fence <= new.member)
    }

    fn put(&mut self, new: Scored, fingerprint: Fingerprint, found: Option<(Id, usize)>) {
        let target = self.leaf_for(new);
        self.fetch(target);
        match found {
            None => {
                let leaf = self.place(target, new, fingerprint.tag());
                self.index.insert(fingerprint, leaf);
            }
            Some((leaf, position)) if leaf == target => {
                self.leaves[leaf].rescore(position, new, fingerprint.tag());
            }
            Some((old_leaf, position)) => {
                // This goes first, to have something to do while the target is on its way.
                self.cut(old_leaf, position..position + 1);
                let leaf = self.place(target, new, fingerprint.tag());
                self.index.repoint(fingerprint, old_leaf, leaf);
                self.settle(old_leaf);
            }
        }
    }

    /// Adds a member to the leaf where it belongs, or to a new one beside that, and returns which.
    #[inline]
    fn place(&mut self, mut leaf: Id, new: Scored, tag: u8) -> Id {
        while !has_room(self.run(leaf).len(), self.run(leaf).size(), new.member) {
            leaf = self.divide(leaf, new);
        }
        self.branches.recount(leaf, 1);
        self.len += 1;
        let bytes = &mut self.leaves[leaf];
        bytes.insert(bytes.run().position_for(new), new, tag);
        leaf
    }

    #[inline]
    fn cut(&mut self, leaf: Id, positions: Range<usize>) {
        self.len -= positions.len();
        self.branches.recount(leaf, -(positions.len() as isize));
        self.leaves[leaf].remove(positions);
    }

    /// Makes two leaves of a full one, and returns the one where `new` belongs.
    fn divide(&mut self, leaf: Id, new: Scored) -> Id {
        let run = self.run(leaf);
        let (len, position) = (run.len(), run.position_for(new));
        // A set that grows at one end, as one scored by time does, leaves full leaves behind.
        let side = if position == 0 { Direction::Down } else { Direction::Up };
        if position % len == 0 && (len == 1 || self.branches.neighbour(leaf, side).is_none()) {
            return self.add_leaf_beside(leaf, new, side);
        }
        let cut = len / 2;
        let fence = Fence::between(run.get(cut - 1), run.get(cut));
        let [left, right] = [0..cut, cut..len].map(|half| Leaf(encoded(run.iter(half))));
        let sibling = self.leaves.add(right);
        self.leaves[leaf] = left;
        self.reindex(sibling, 0..len - cut, |index, member| index.repoint(member, leaf, sibling));
        self.branches.split_leaf(leaf, [(leaf, cut), (sibling, len - cut)], fence);
        self.leaf_for(new)
    }

    /// Adds an empty leaf for `new`, which lies beyond all the members of `leaf` on that side.
    fn add_leaf_beside(&mut self, leaf: Id, new: Scored, side: Direction) -> Id {
        let added = self.leaves.add(Leaf::default());
        let run = self.run(leaf);
        let (old, empty) = ((leaf, run.len()), (added, 0));
        let (halves, fence) = match side {
            Direction::Up => ([old, empty], Fence::between(run.get(run.len() - 1), new)),
            Direction::Down => ([empty, old], Fence::between(new, run.get(0))),
        };
        self.branches.split_leaf(leaf, halves, fence);
        added
    }

    /// Gets rid of a leaf that lost members, if it is empty, or small and fits into a sibling.
    #[inline]
    fn settle(&mut self, leaf: Id) {
        let run = self.run(leaf);
        if is_within(1, run.len(), run.size()) && self.leaves.len() > 1 {
            self.dissolve(leaf);
        }
    }

    fn dissolve(&mut self, leaf: Id) {
        let run = self.run(leaf);
        if run.len() == 0 {
            self.branches.remove_leaf(leaf);
        } else {
            let fits =
                |other: Run| is_within(3, run.len() + other.len(), run.size() + other.size());
            let Some(heir) = self.branches.siblings(leaf).find(|&other| fits(self.run(other)))
            else {
                return;
            };
            let other = self.run(heir);
            let (left, right) = if run.get(0) < other.get(0) { (run, other) } else { (other, run) };
            let (merged, moved) = (encoded(left.all().chain(right.all())), 0..run.len());
            self.reindex(leaf, moved, |index, member| index.repoint(member, leaf, heir));
            self.leaves[heir] = Leaf(merged);
            self.branches.merge_leaf(leaf, heir);
        }
        self.leaves.take(leaf);
        // The arenas and the index's directory never shrink in place.
        if self.leaves.len() <= REBUILD_LEAVES && self.leaves.peak() >= REBUILD_LEAVES * 8 {
            *self = Self::from_sorted(SortedSet::Large(self).iter(), self.hasher.clone());
        }
    }

    /// Calls `change` for some members of a leaf, once all their seats in the index are on their way.
    fn reindex(
        &mut self,
        leaf: Id,
        positions: Range<usize>,
        change: impl Fn(&mut Index, Fingerprint),
    ) {
        let mut fingerprints = [Fingerprint::new(0, 0); MAX_LEAF_LEN];
        let fingerprints = &mut fingerprints[..positions.len()];
        for (fingerprint, scored) in fingerprints.iter_mut().zip(self.run(leaf).iter(positions)) {
            *fingerprint = self.fingerprint(scored.member);
            self.index.prefetch(*fingerprint);
        }
        fingerprints.iter().for_each(|&fingerprint| change(&mut self.index, fingerprint));
    }
}

impl Object for Tree {
    fn encoding(&self) -> &'static str {
        "skiplist"
    }

    fn duplicate(&self) -> Box<dyn Object> {
        Box::new(self.clone())
    }

    fn is_spent(&self) -> bool {
        self.len == 0
    }

    fn allocations(&self) -> usize {
        self.leaves.len()
    }

    fn weight(&self, samples: Samples) -> usize {
        self.leaves.weight(samples, |leaf| weight::of_vec(&leaf.0))
            + self.branches.weight(samples)
            + self.index.weight(samples)
    }
}

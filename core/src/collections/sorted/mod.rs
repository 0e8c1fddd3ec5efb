//! Sorted sets. A small one is a single run of bytes, and a large one is a tree of such runs.
//!
//! Every range, by score or by name, is first turned into ranks. So counting, skipping and removing
//! are written once, and cost no walk.
//!
//! Invariant: members ascend by score, then by their bytes. No score is NaN.

mod arena;
mod branches;
mod edit;
mod index;
mod run;
#[cfg(test)]
mod tests;
mod tree;

use std::ops::Range;

pub use edit::{Limits, SortedSetMut};
pub use tree::Tree;

use crate::store::{Form, Value};
use arena::Id;
use run::Run;

/// A member and its score, ordered as a sorted set orders them.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub struct Scored<'a> {
    pub score: f64,
    pub member: &'a [u8],
}

impl Scored<'_> {
    /// Puts members in a sorted set's order. It is quick for those that mostly are.
    pub fn sort(members: &mut [Self]) {
        members.sort_by(|one, other| one.partial_cmp(other).expect("no score is NaN"));
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// From the lowest score to the highest.
    Up,
    Down,
}

impl Direction {
    /// The ranks that a walk through `ranks` passes in these steps. Steps past the end are dropped.
    pub fn part(self, ranks: Range<usize>, steps: Range<usize>) -> Range<usize> {
        let (from, to) = (steps.start.min(ranks.len()), steps.end.min(ranks.len()));
        match self {
            Self::Up => ranks.start + from..ranks.start + to,
            Self::Down => ranks.end - to..ranks.end - from,
        }
    }

    #[inline]
    fn first(self, len: usize) -> usize {
        if self == Self::Up { 0 } else { len - 1 }
    }

    /// The next position, which is out of bounds after either end.
    #[inline]
    fn step(self, position: usize) -> usize {
        position.wrapping_add_signed(if self == Self::Up { 1 } else { -1 })
    }
}

/// A sorted set in either form, for reading.
#[derive(Clone, Copy)]
pub enum SortedSet<'a> {
    Packed(Run<'a>),
    Large(&'a Tree),
}

impl<'a> From<Form<&'a [u8], &'a Tree>> for SortedSet<'a> {
    #[inline]
    fn from(form: Form<&'a [u8], &'a Tree>) -> Self {
        match form {
            Form::Packed(bytes) => Self::Packed(Run::new(bytes)),
            Form::Large(tree) => Self::Large(tree),
        }
    }
}

impl<'a> SortedSet<'a> {
    /// Views a value of this kind. A missing key is an empty set.
    #[inline]
    pub fn of(value: Option<Value<'a>>) -> Self {
        value.map_or(Self::Packed(Run::default()), |value| value.form().into())
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self {
            Self::Packed(run) => run.len(),
            Self::Large(tree) => tree.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn score(&self, member: &[u8]) -> Option<f64> {
        match self {
            Self::Packed(run) => run.find(member, run::tag(member)).map(|at| run.score(at)),
            Self::Large(tree) => tree.find(member).map(|(leaf, at)| tree.run(leaf).score(at)),
        }
    }

    /// A member's rank and score.
    #[inline]
    pub fn rank(&self, member: &[u8]) -> Option<(usize, f64)> {
        match self {
            Self::Packed(run) => run.find(member, run::tag(member)).map(|at| (at, run.score(at))),
            Self::Large(tree) => tree.find(member).map(|(leaf, at)| {
                (tree.branches.count_before(leaf) + at, tree.run(leaf).score(at))
            }),
        }
    }

    /// The member of a rank that exists.
    #[inline]
    pub fn get(&self, rank: usize) -> Scored<'a> {
        self.range(rank..rank + 1, Direction::Up).next().expect("the range has one member")
    }

    /// How many members have a lower score, or this score and a name that `is_below`.
    #[inline]
    pub fn count_below(&self, score: f64, is_below: impl Fn(&[u8]) -> bool) -> usize {
        match self {
            Self::Packed(run) => run.count_below(score, is_below),
            Self::Large(tree) => tree.count_below(score, is_below),
        }
    }

    /// How many members have a name that `is_below`, provided that names ascend with ranks.
    pub fn count_names_below(&self, is_below: impl Fn(&[u8]) -> bool) -> usize {
        let Some(last) = self.len().checked_sub(1) else { return 0 };
        let score = self.get(0).score;
        if score == self.get(last).score {
            return self.count_below(score, is_below);
        }
        bisect(0..self.len(), |rank| is_below(self.get(rank).member))
    }

    /// All members, from the lowest score to the highest.
    pub fn iter(&self) -> Members<'a> {
        self.range(0..self.len(), Direction::Up)
    }

    /// The members of some ranks that exist.
    #[inline]
    pub fn range(&self, ranks: Range<usize>, direction: Direction) -> Members<'a> {
        let mut members =
            Members { run: Run::default(), position: 0, len: ranks.len(), direction, ahead: None };
        if ranks.is_empty() {
            return members;
        }
        let first = ranks.start + direction.first(ranks.len());
        match *self {
            Self::Packed(run) => (members.run, members.position) = (run, first),
            Self::Large(tree) => {
                let (leaf, position) = tree.leaf_by_rank(first);
                tree.fetch(leaf);
                (members.run, members.position) = (tree.run(leaf), position);
                members.look_ahead(tree, leaf);
            }
        }
        members
    }
}

/// A walk through consecutive ranks.
#[derive(Clone)]
pub struct Members<'a> {
    run: Run<'a>,
    position: usize,
    len: usize,
    direction: Direction,
    /// The next leaf, if the walk reaches it. It is on its way from memory.
    ahead: Option<(&'a Tree, Id)>,
}

impl<'a> Members<'a> {
    fn look_ahead(&mut self, tree: &'a Tree, leaf: Id) {
        let in_this_leaf = match self.direction {
            Direction::Up => self.run.len() - self.position,
            Direction::Down => self.position + 1,
        };
        if self.len > in_this_leaf {
            let next = tree.branches.neighbour(leaf, self.direction);
            self.ahead = next.inspect(|&next| tree.fetch(next)).map(|next| (tree, next));
        }
    }

    fn enter_next_leaf(&mut self) {
        let (tree, leaf) = self.ahead.take().expect("a walk stays inside its set");
        self.run = tree.run(leaf);
        self.position = self.direction.first(self.run.len());
        self.look_ahead(tree, leaf);
    }
}

impl<'a> Iterator for Members<'a> {
    type Item = Scored<'a>;

    #[inline]
    fn next(&mut self) -> Option<Scored<'a>> {
        if self.len == 0 {
            return None;
        }
        if self.position >= self.run.len() {
            self.enter_next_leaf();
        }
        let scored = self.run.get(self.position);
        (self.position, self.len) = (self.direction.step(self.position), self.len - 1);
        Some(scored)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        (self.len, Some(self.len))
    }
}

impl ExactSizeIterator for Members<'_> {}

/// How many of the ascending `keys` are below `score`, or equal it and have a position that `is_below`.
#[inline(always)]
fn count_below<K>(
    keys: &[K],
    score_of: impl Fn(&K) -> f64,
    score: f64,
    is_below: impl Fn(usize) -> bool,
) -> usize {
    let first_tie = keys.partition_point(|key| score_of(key) < score);
    if keys.get(first_tie).is_none_or(|key| score_of(key) > score) {
        return first_tie;
    }
    let ties = keys[first_tie..].partition_point(|key| score_of(key) == score);
    bisect(first_tie..first_tie + ties, is_below)
}

/// The first number of a range that is not below.
#[inline]
fn bisect(mut range: Range<usize>, is_below: impl Fn(usize) -> bool) -> usize {
    while !range.is_empty() {
        let middle = range.start.midpoint(range.end);
        if is_below(middle) { range.start = middle + 1 } else { range.end = middle }
    }
    range.start
}

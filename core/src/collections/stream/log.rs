//! A stream's entries, and what it remembers of those that are gone.
//!
//! The newest node stays outside the index, so that most appends touch nothing else.
//! Invariants: no node is empty, and no entry is newer than `last_id`.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::iter::successors;
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::ops::RangeBounds;

use super::node::Node;
use super::{Fields, Id, NodeLimits, StreamEntry, Verdict};
use crate::collections::ordered::OrderedMap;
use crate::weight::Samples;

#[derive(Clone, Default)]
pub struct Log {
    /// By their bases.
    sealed: OrderedMap<Id, Node>,
    newest: Option<Node>,
    len: usize,
    pub last_id: Id,
    /// The newest entry that was deleted by its ID. Trimming does not count.
    pub max_deleted_id: Id,
    pub entries_added: u64,
}

/// How far to trim.
#[derive(Clone, Copy, Debug)]
pub enum Threshold {
    MaxLen(usize),
    MinId(Id),
}

#[derive(Clone, Copy, Debug)]
pub struct Trim {
    pub threshold: Threshold,
    /// Whether it may stop at a node that cannot go as a whole.
    pub is_approximate: bool,
    /// It stops at a node whose entries would make it remove more than this.
    pub limit: usize,
}

impl Log {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn node_count(&self) -> usize {
        self.sealed.len() + usize::from(self.newest.is_some())
    }

    /// Each node's length and entries, oldest first.
    pub fn nodes(&self) -> impl Iterator<Item = (usize, impl Iterator<Item = StreamEntry<'_>>)> {
        let nodes = self.sealed.iter().map(|(_, node)| node).chain(&self.newest);
        nodes.map(|node| (node.len(), node.entries()))
    }

    /// The pages of the index of nodes, counting the place of the newest as one.
    pub fn index_page_count(&self) -> usize {
        self.sealed.page_count() + 1
    }

    /// `id` must be above `last_id`.
    #[inline]
    pub fn append<'a>(&mut self, id: Id, fields: impl Fields<'a>, limits: NodeLimits) {
        match &mut self.newest {
            Some(node) if node.has_room(fields.clone(), limits) => node.push(id, fields),
            _ => self.open_node(id, fields),
        }
        self.last_id = id;
        self.len += 1;
        self.entries_added += 1;
    }

    #[cold]
    fn open_node<'a>(&mut self, id: Id, fields: impl Fields<'a>) {
        let mut expected_bytes = 0;
        if let Some(mut full) = self.newest.take() {
            expected_bytes = full.seal() * 9 / 8;
            self.sealed.insert(full.base, full);
        }
        self.newest = Some(Node::new(id, fields, expected_bytes));
    }

    pub fn first(&self) -> Option<StreamEntry<'_>> {
        self.node_from(Unbounded)?.entries().next()
    }

    pub fn last(&self) -> Option<StreamEntry<'_>> {
        self.node_until(Unbounded)?.entries().next_back()
    }

    pub fn first_id(&self) -> Id {
        self.first().map_or(Id::ZERO, |entry| entry.id)
    }

    pub fn get(&self, id: Id) -> Option<StreamEntry<'_>> {
        let mut entries = self.node_around(id)?.entries();
        entries.find(|entry| entry.id >= id).filter(|entry| entry.id == id)
    }

    /// The entries from `start` on, oldest first.
    pub fn ascending(&self, start: Id) -> impl Iterator<Item = StreamEntry<'_>> {
        let first = self.node_around(start).or_else(|| self.node_from(Excluded(&start)));
        successors(first, |node| self.node_from(Excluded(&node.base)))
            .flat_map(Node::entries)
            .skip_while(move |entry| entry.id < start)
    }

    pub fn after(&self, id: Id) -> impl Iterator<Item = StreamEntry<'_>> {
        id.next().into_iter().flat_map(|start| self.ascending(start))
    }

    /// The entries up to `end`, newest first.
    pub fn descending(&self, end: Id) -> impl Iterator<Item = StreamEntry<'_>> {
        successors(self.node_until(Included(&end)), |node| self.node_until(Excluded(&node.base)))
            .flat_map(|node| node.entries().rev())
            .skip_while(move |entry| entry.id > end)
    }

    /// Tells whether the entry existed.
    pub fn delete(&mut self, id: Id) -> bool {
        let Some(node) = self.node_around(id) else { return false };
        let removed = self.remove_where(node.base, |other| match other.cmp(&id) {
            Less => Verdict::Keep,
            Equal => Verdict::Remove,
            Greater => Verdict::Stop,
        });
        if removed > 0 {
            self.max_deleted_id = self.max_deleted_id.max(id);
        }
        removed > 0
    }

    /// Removes old entries, and returns how many. A `judge` has a say on each of them, and then
    /// the trim is exact.
    #[inline]
    pub fn trim(&mut self, trim: Trim, mut judge: Option<&mut dyn FnMut(Id) -> Verdict>) -> usize {
        let (old_len, mut passed) = (self.len, Unbounded);
        while let Some(node) = self.node_from(passed.as_ref()) {
            let is_wholly_due = match trim.threshold {
                Threshold::MaxLen(max) if self.len <= max => break,
                Threshold::MaxLen(max) => self.len - node.len() >= max,
                Threshold::MinId(min) => node.last < min,
            };
            let (base, mut goes_on) = (node.base, is_wholly_due);
            if old_len - self.len + node.len() > trim.limit {
                break;
            } else if judge.is_none() && is_wholly_due {
                self.remove_node(base);
            } else if judge.is_some() || !trim.is_approximate {
                let mut len = self.len;
                self.remove_where(base, |id| {
                    let verdict = match trim.threshold {
                        Threshold::MaxLen(max) if len <= max => Verdict::Stop,
                        Threshold::MinId(min) if id >= min => Verdict::Stop,
                        _ => judge.as_mut().map_or(Verdict::Remove, |judge| judge(id)),
                    };
                    len -= usize::from(verdict == Verdict::Remove);
                    goes_on &= verdict != Verdict::Stop;
                    verdict
                });
            }
            if !goes_on {
                break;
            }
            passed = Excluded(base);
        }
        old_len - self.len
    }

    /// Whether a deletion may have left a gap at or after `id`.
    pub fn has_gap_from(&self, id: Id) -> bool {
        !self.is_empty() && self.max_deleted_id != Id::ZERO && id <= self.max_deleted_id
    }

    /// How many entries were ever added up to `id`, where that follows from the counters alone.
    pub fn added_until(&self, id: Id) -> Option<u64> {
        if self.entries_added == 0 || self.is_empty() && id <= self.last_id {
            return Some(self.entries_added);
        }
        if id > self.last_id || id != Id::ZERO && id < self.max_deleted_id {
            return None;
        }
        if id == self.last_id {
            return Some(self.entries_added);
        }
        let (first, gone) = (self.first_id(), self.entries_added - self.len as u64);
        (self.max_deleted_id < first && id <= first).then(|| gone + u64::from(id == first))
    }

    fn remove_where(&mut self, base: Id, judge: impl FnMut(Id) -> Verdict) -> usize {
        let newest = self.newest.as_mut().filter(|node| node.base == base);
        let node = newest.or_else(|| self.sealed.get_mut(&base)).expect("the node exists");
        let old_len = node.len();
        node.remove_where(judge);
        let removed = old_len - node.len();
        self.len -= removed;
        if removed == old_len {
            self.remove_node(base);
        }
        removed
    }

    fn remove_node(&mut self, base: Id) {
        let newest = self.newest.take_if(|node| node.base == base);
        self.len -= newest.or_else(|| self.sealed.remove(&base)).expect("the node exists").len();
        if self.newest.is_none() {
            let last_base = self.sealed.last_until(Unbounded).map(|&(base, _)| base);
            self.newest = last_base.and_then(|base| self.sealed.remove(&base));
        }
    }

    /// The only node that can hold `id`.
    fn node_around(&self, id: Id) -> Option<&Node> {
        self.node_until(Included(&id)).filter(|node| id <= node.last)
    }

    /// The first node whose base is within the bound.
    #[inline]
    fn node_from(&self, start: Bound<&Id>) -> Option<&Node> {
        let is_within = |node: &&Node| (start, Unbounded).contains(&node.base);
        let sealed = self.sealed.first_from(start).map(|(_, node)| node);
        sealed.or(self.newest.as_ref().filter(is_within))
    }

    /// The last node whose base is within the bound.
    #[inline]
    fn node_until(&self, end: Bound<&Id>) -> Option<&Node> {
        let newest = self.newest.as_ref().filter(|node| (Unbounded, end).contains(&node.base));
        newest.or_else(|| self.sealed.last_until(end).map(|(_, node)| node))
    }

    pub fn weight(&self, samples: Samples) -> usize {
        self.sealed.weight(samples, |_, node| node.weight())
            + self.newest.as_ref().map_or(0, Node::weight)
    }
}

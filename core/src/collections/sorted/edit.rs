//! Changing the sorted set under a key, whichever form it has.
//!
//! Invariant: a set turns large when Redis's would, and never turns back.

use std::ops::Range;

use super::run::{self, RunMut};
use super::{Scored, SortedSet, Tree};
use crate::Result;
use crate::event::Event;
use crate::keyspace::{Entry, Keyspace, Ttl};
use crate::settings::Settings;
use crate::store::{Content, KeyHasher, Kind};

/// When a set turns large, and what it needs then.
pub struct Limits {
    len: usize,
    member_bytes: usize,
    hasher: KeyHasher,
}

impl Limits {
    #[inline]
    pub fn of(db: &Keyspace) -> Self {
        Self::new(db.settings(), db.hasher())
    }

    #[inline]
    pub fn new(settings: &Settings, hasher: KeyHasher) -> Self {
        Self {
            len: settings.zset_max_listpack_entries,
            member_bytes: settings.zset_max_listpack_value,
            hasher,
        }
    }

    /// The value for distinct members that are in order, unless there are none.
    pub fn build<'a>(
        self,
        members: impl ExactSizeIterator<Item = Scored<'a>> + Clone,
    ) -> Option<Content<'static>> {
        let (len, mut size) = (members.len(), 0);
        if len == 0 {
            return None;
        }
        let is_small = members.clone().all(|Scored { member, .. }| {
            size += run::cost(member);
            self.admit(len, size, member)
        });
        Some(if is_small {
            run::encoded(members.map(packed)).into()
        } else {
            Content::object(Tree::from_sorted(members, self.hasher))
        })
    }

    /// Whether a packed set can have this length and size, with this member in it.
    #[inline]
    fn admit(&self, len: usize, size: usize, member: &[u8]) -> bool {
        len <= self.len && member.len() <= self.member_bytes && size < run::MAX_BYTES
    }
}

/// A small set forgets the sign of a zero, as it does in Redis.
#[inline]
fn packed(scored: Scored) -> Scored {
    Scored { score: scored.score + 0.0, ..scored }
}

/// A sorted set held for writing. It reports its event when dropped, if a member or a score changed.
pub struct SortedSetMut<'a> {
    entry: Entry<'a>,
    limits: Limits,
    changed: bool,
}

impl<'a> SortedSetMut<'a> {
    #[inline]
    pub fn open(db: &'a mut Keyspace, key: &'a [u8], event: Event) -> Result<Self> {
        let limits = Limits::of(db);
        Ok(Self { entry: db.edit(key, Kind::SortedSet, event)?, limits, changed: false })
    }

    #[inline]
    pub fn view(&self) -> SortedSet<'_> {
        self.entry.form().into()
    }

    /// Turns large at once if so many members are on their way that it would anyway.
    #[inline]
    pub fn prepare_for(&mut self, members: usize) {
        if members > self.limits.len && matches!(self.view(), SortedSet::Packed(_)) {
            self.enlarge();
        }
    }

    /// Gives a member the score that `decide` makes of its present one, if it makes one.
    #[inline]
    pub fn upsert(&mut self, member: &[u8], decide: impl FnOnce(Option<f64>) -> Option<f64>) {
        let decide =
            |old| decide(old).filter(|&new| Some(new) != old).inspect(|_| self.changed = true);
        if let Some(tree) = self.entry.object_mut::<Tree>() {
            return tree.upsert(member, decide);
        }
        let (run, tag) = (self.entry.run(), run::tag(member));
        let found = run.find(member, tag);
        let Some(score) = decide(found.map(|position| run.score(position))) else { return };
        let new = packed(Scored { score, member });
        match found {
            Some(position) => self.entry.rescore(position, new, tag),
            None if self.limits.admit(run.len() + 1, run.size() + run::cost(member), member) => {
                self.entry.insert(run.position_for(new), new, tag);
            }
            None => self.enlarge().upsert(member, |_| Some(score)),
        }
    }

    pub fn remove(&mut self, member: &[u8]) -> bool {
        let removed = match self.entry.object_mut::<Tree>() {
            Some(tree) => tree.remove(member),
            None => {
                let found = self.entry.run().find(member, run::tag(member));
                found.map(|at| RunMut::remove(&mut self.entry, at..at + 1)).is_some()
            }
        };
        self.changed |= removed;
        removed
    }

    pub fn remove_ranks(&mut self, ranks: Range<usize>) {
        if ranks.is_empty() {
            return;
        }
        self.changed = true;
        if ranks.len() == self.view().len() {
            // Replacing the value lets another thread free a large one.
            return self.entry.put(&[][..], Ttl::Keep);
        }
        match self.entry.object_mut::<Tree>() {
            Some(tree) => tree.remove_ranks(ranks),
            None => RunMut::remove(&mut self.entry, ranks),
        }
    }

    fn enlarge(&mut self) -> &mut Tree {
        let tree = Tree::from_sorted(self.view().iter(), self.limits.hasher.clone());
        self.entry.put(Content::object(tree), Ttl::Keep);
        self.entry.object_mut().expect("it was just put")
    }
}

impl Drop for SortedSetMut<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.changed {
            self.entry.unchanged();
        }
    }
}

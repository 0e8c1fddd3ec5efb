//! A stream: a log of entries, the groups that consume it, and the producers that feed it.
//!
//! Every part is built of shared pages, so a copy costs the same at any size.

mod group;
mod id;
mod log;
mod node;
mod producers;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use group::{Consumer, Delivery, Group};
pub use id::Id;
pub use log::{Log, Threshold, Trim};
pub use node::{Fields, NodeLimits, StreamEntry, Verdict};
pub use producers::{Producers, Retention};

use super::ordered::OrderedMap;
use crate::Millis;
use crate::store::Object;
use crate::weight::{self, Samples};

/// The name of a group, a consumer or a producer.
pub type Name = Arc<[u8]>;

#[derive(Clone)]
pub struct Stream {
    pub log: Log,
    pub groups: OrderedMap<Name, Group>,
    pub retention: Retention,
    /// Most streams never have any.
    pub producers: Option<Box<Producers>>,
    /// When a pending entry will have idled for as long as a blocked reader asked.
    alarm: Option<Millis>,
}

/// What the removal of an entry does about the groups that still need it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum References {
    /// It stays on their pending lists.
    #[default]
    Keep,
    /// It leaves those too.
    Delete,
    /// It is not removed until every group has read and acknowledged it.
    Respect,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    Missing = -1,
    Done = 1,
    StillNeeded = 2,
}

/// The entries that a trim removed.
#[derive(Default)]
pub struct Trimmed {
    pub count: usize,
    /// Those that it also took off pending lists.
    pub released: Vec<Id>,
    /// Those that came after an entry that stays.
    pub gaps: Vec<Id>,
}

impl Stream {
    pub fn new(retention: Retention) -> Self {
        let (log, groups) = Default::default();
        Self { log, groups, retention, producers: None, alarm: None }
    }

    /// Whether any group awaits an acknowledgement of the entry.
    pub fn is_pending(&self, id: Id) -> bool {
        self.groups.iter().any(|(_, group)| group.pending().get(&id).is_some())
    }

    pub fn delete(&mut self, id: Id, references: References) -> Deletion {
        match references {
            References::Respect if veto(&self.groups, id) != Verdict::Remove => {
                return Deletion::StillNeeded;
            }
            References::Delete => _ = acknowledge_everywhere(&mut self.groups, id),
            _ => {}
        }
        if self.log.delete(id) { Deletion::Done } else { Deletion::Missing }
    }

    #[inline]
    pub fn trim(&mut self, trim: Trim, references: References) -> Trimmed {
        let Self { log, groups, .. } = self;
        let (mut released, mut gaps, mut has_kept) = (Vec::new(), Vec::new(), false);
        let count = match references {
            References::Keep => log.trim(trim, None),
            References::Respect => {
                let mut respect = |id| {
                    let verdict = veto(groups, id);
                    has_kept |= verdict == Verdict::Keep;
                    gaps.extend((has_kept && verdict == Verdict::Remove).then_some(id));
                    verdict
                };
                log.trim(trim, Some(&mut respect))
            }
            References::Delete => {
                let mut release = |id| {
                    released.extend(acknowledge_everywhere(groups, id).then_some(id));
                    Verdict::Remove
                };
                log.trim(trim, Some(&mut release))
            }
        };
        Trimmed { count, released, gaps }
    }

    /// Has the stream's blocked readers try again at `moment`, if not sooner.
    pub fn wake_readers_at(&mut self, moment: Millis) {
        // A deadline passes once its millisecond is over.
        self.alarm = Some(self.alarm.unwrap_or(Millis::MAX).min(moment - 1));
    }
}

/// `Stop` if a group has yet to read the entry, and so all later ones. `Keep` if it is pending.
fn veto(groups: &OrderedMap<Name, Group>, id: Id) -> Verdict {
    let objection = groups.iter().find_map(|(_, group)| {
        if group.last_delivered < id {
            return Some(Verdict::Stop);
        }
        group.pending().get(&id).map(|_| Verdict::Keep)
    });
    objection.unwrap_or(Verdict::Remove)
}

/// Tells whether the entry was pending anywhere.
fn acknowledge_everywhere(groups: &mut OrderedMap<Name, Group>, id: Id) -> bool {
    let holders = groups.iter().filter(|(_, group)| group.pending().get(&id).is_some());
    let names: Vec<_> = holders.map(|(name, _)| name.clone()).collect();
    for name in &names {
        groups.get_mut(name).expect("it was just listed").acknowledge(id);
    }
    !names.is_empty()
}

impl Object for Stream {
    fn encoding(&self) -> &'static str {
        "stream"
    }

    fn duplicate(&self) -> Box<dyn Object> {
        Box::new(self.clone())
    }

    /// An empty stream still holds its last ID and its groups.
    fn is_spent(&self) -> bool {
        false
    }

    fn allocations(&self) -> usize {
        let groups = self
            .groups
            .iter()
            .map(|(_, group)| 1 + group.consumers().len() + group.pending().len() / 16);
        let tokens = self.producers.as_ref().map_or(0, |producers| producers.token_count());
        2 * self.log.node_count() + groups.sum::<usize>() + tokens
    }

    fn weight(&self, samples: Samples) -> usize {
        let of_group = |name: &Name, group: &Group| weight::of_arc(name) + group.weight(samples);
        let producers = self.producers.as_deref();
        self.log.weight(samples)
            + self.groups.weight(samples, of_group)
            + producers.map_or(0, |it| weight::of_box(it) + it.weight(samples))
    }

    #[inline]
    fn earliest_deadline(&self) -> Option<Millis> {
        let tokens = self.producers.as_ref().and_then(|all| all.earliest_deadline(self.retention));
        tokens.into_iter().chain(self.alarm).min()
    }

    fn expire(&mut self, now: Millis, limit: usize, _: &mut dyn FnMut(&[u8])) -> usize {
        self.alarm.take_if(|alarm| *alarm < now);
        self.producers.as_mut().map_or(0, |producers| producers.expire(self.retention, now, limit))
    }
}

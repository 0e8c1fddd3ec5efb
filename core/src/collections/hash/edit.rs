//! Changing a hash, and moving it to a larger form when deadlines or the configured limits say so.
//!
//! Invariant: an event is reported only if a field or a deadline changed, whatever became of the form.

use super::large::LargeHash;
use super::small::{self, TimedHash};
use super::{Hash, NEVER};
use crate::collections::map::{Map, Pair, with_lookahead};
use crate::collections::{counted, has_repeats};
use crate::event::Event;
use crate::keyspace::{Entry, Keyspace, Removed, Ttl};
use crate::settings::Settings;
use crate::store::{Content, KeyHasher, Kind};
use crate::{Millis, Result};

/// What a new value does to a field's deadline.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FieldTtl {
    Keep,
    Clear,
}

/// A hash that is held for writing. A missing key is an empty one.
pub struct HashMut<'a> {
    entry: Entry<'a>,
    settings: &'a Settings,
    horizon: Millis,
    event: Event,
    changed: bool,
}

impl<'a> HashMut<'a> {
    #[inline(always)]
    pub fn open(db: &'a mut Keyspace, key: &'a [u8], event: Event) -> Result<Self> {
        let (settings, horizon) = (db.settings(), db.horizon());
        let entry = db.edit(key, Kind::Hash, event)?;
        Ok(Self { entry, settings, horizon, event, changed: false })
    }

    #[inline(always)]
    pub fn view(&self) -> Hash<'_> {
        Hash::of(self.entry.value())
    }

    /// Reports what changed so far, and names the event of the changes to come.
    pub fn then(&mut self, event: Event) {
        if !std::mem::take(&mut self.changed) {
            self.entry.unchanged();
        }
        self.entry.then(event);
        self.event = event;
    }

    /// Removes those of these fields that have lapsed. A command does so before it reads them.
    #[inline(always)]
    pub fn reap<'n>(&mut self, names: impl Iterator<Item = &'n [u8]>) {
        let horizon = self.horizon;
        if self.view().has_lapsed_fields(horizon) {
            self.expiring(|hash| {
                let (key, mut removed) = (hash.entry.key(), Removed::default());
                let lapsed =
                    names.filter(|name| hash.view().is_lapsed(name, horizon) && hash.remove(name));
                let count = lapsed.map(|name| removed.push(name)).count();
                if let Some(effects) = hash.entry.effects() {
                    effects.report_lapsed_fields(key, &removed);
                }
                count
            });
        }
    }

    /// Removes every field that has lapsed.
    pub fn reap_all(&mut self) {
        let horizon = self.horizon;
        self.expiring(|hash| hash.entry.expire_parts(horizon));
    }

    /// Sets fields, and returns how many are new.
    #[inline]
    pub fn set_all<'p>(
        &mut self,
        pairs: impl ExactSizeIterator<Item = Pair<'p>> + Clone,
        ttl: FieldTtl,
    ) -> usize {
        self.changed = true;
        self.entry.note_subkeys(pairs.clone().map(|(name, _)| name));
        if !fits_small(pairs.clone(), self.settings) {
            self.enlarge();
        }
        if let Some(large) = self.entry.object_mut::<LargeHash>() {
            let added = with_lookahead(pairs).map(|(pair, ahead)| {
                large.fields().prefetch(ahead.map(|(name, _)| name));
                usize::from(large.set(pair, ttl))
            });
            return added.sum();
        }
        if !self.entry.exists()
            && !has_repeats(pairs.clone().map(|(name, _)| name), self.entry.hasher())
        {
            let count = pairs.len();
            counted::append(&mut self.entry, count, pairs.flat_map(<[_; 2]>::from));
            return count;
        }
        pairs.filter(|&pair| self.set_short(pair, ttl)).count()
    }

    /// Sets a field, and keeps its deadline.
    #[inline]
    pub fn set(&mut self, name: &[u8], value: &[u8]) {
        self.set_all([(name, value)].into_iter(), FieldTtl::Keep);
    }

    /// Removes a field, and tells whether it was there.
    #[inline]
    pub fn remove(&mut self, name: &[u8]) -> bool {
        let removed = if let Some(large) = self.entry.object_mut::<LargeHash>() {
            large.remove(name)
        } else if let Some(timed) = self.entry.object_mut::<TimedHash>() {
            timed.remove(name)
        } else {
            small::remove(&mut self.entry, name).is_some()
        };
        self.changed |= removed;
        self.entry.note_subkeys(removed.then_some(name));
        removed
    }

    /// Sets or clears the deadline of a field that exists.
    pub fn set_deadline(&mut self, name: &[u8], deadline: Option<Millis>) {
        self.changed = true;
        self.entry.note_subkeys([name]);
        let deadline = deadline.unwrap_or(NEVER);
        match self.entry.object_mut::<LargeHash>() {
            Some(large) => large.set_deadline(name, deadline),
            None => self.timed().set_deadline(name, deadline),
        }
    }

    /// Takes a form that can hold deadlines. Redis does so even for a command that then sets none.
    pub fn prepare_for_deadlines(&mut self) {
        if self.entry.value().is_some_and(|value| value.any_object().is_none()) {
            self.entry.put(Content::object(TimedHash::new(self.entry.bytes())), Ttl::Keep);
        }
    }

    /// Sets a field whose name and value suit a small hash, and tells whether it is new.
    #[inline(always)]
    fn set_short(&mut self, pair: Pair, ttl: FieldTtl) -> bool {
        let is_new = if let Some(large) = self.entry.object_mut::<LargeHash>() {
            return large.set(pair, ttl);
        } else if let Some(timed) = self.entry.object_mut::<TimedHash>() {
            let (is_new, deadline) = timed.set(pair);
            if ttl == FieldTtl::Clear {
                *deadline = NEVER;
            }
            is_new
        } else {
            small::set(&mut self.entry, pair).is_none()
        };
        if is_new && self.view().len() > max_small_len(self.settings) {
            self.enlarge();
        }
        is_new
    }

    /// Runs a step that removes lapsed fields and counts them, as an event of its own.
    #[cold]
    fn expiring(&mut self, remove: impl FnOnce(&mut Self) -> usize) {
        let event = self.event;
        self.then(Event::HExpired);
        let count = remove(self);
        self.entry.count_expired_fields(count);
        if self.view().is_empty() {
            // The key went with its last field, so what the command writes next starts a new one.
            self.entry.set_deadline(None);
        }
        self.changed = count > 0;
        self.then(event);
    }

    /// A small hash that exists.
    fn timed(&mut self) -> &mut TimedHash {
        self.prepare_for_deadlines();
        self.entry.object_mut().expect("the hash exists and is small")
    }

    #[inline]
    fn enlarge(&mut self) {
        if let small @ Hash::Packed { .. } = self.view() {
            let large = LargeHash::new(small, self.entry.hasher());
            self.entry.put(Content::object(large), Ttl::Keep);
        }
    }
}

impl Drop for HashMut<'_> {
    #[inline]
    fn drop(&mut self) {
        if !self.changed {
            self.entry.unchanged();
        }
    }
}

/// The value of a new hash, unless a name repeats. It must have a field. `deadlines` has one for
/// each pair, or none at all.
pub fn build<'p>(
    pairs: impl ExactSizeIterator<Item = Pair<'p>> + Clone,
    deadlines: &[Option<Millis>],
    settings: &Settings,
    hasher: &KeyHasher,
) -> Option<Content<'static>> {
    let names = pairs.clone().map(|(name, _)| name);
    if !fits_small(pairs.clone(), settings) {
        let mut large = LargeHash::of(Map::of_distinct(pairs, hasher)?);
        names.zip(deadlines).for_each(|(name, at)| large.set_deadline(name, at.unwrap_or(NEVER)));
        return Some(Content::object(large));
    }
    if has_repeats(names, hasher) {
        return None;
    }
    let mut bytes = Vec::new();
    counted::append(&mut bytes, pairs.len(), pairs.flat_map(<[_; 2]>::from));
    Some(match deadlines {
        [] => bytes.into(),
        _ => Content::object(TimedHash::with_deadlines(bytes, deadlines)),
    })
}

#[inline]
fn fits_small<'p>(mut pairs: impl ExactSizeIterator<Item = Pair<'p>>, settings: &Settings) -> bool {
    pairs.len() <= max_small_len(settings)
        && pairs
            .all(|(name, value)| name.len().max(value.len()) <= settings.hash_max_listpack_value)
}

#[inline]
fn max_small_len(settings: &Settings) -> usize {
    settings.hash_max_listpack_entries.min(counted::MAX_LEN)
}

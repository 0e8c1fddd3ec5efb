//! What a handler sees: the keys of one database at one moment, whichever shards hold them.
//!
//! Invariant: the engine lends a command every shard that its declared keys live on, so a handler
//! knows nothing of shards. A lookup never returns a key whose deadline has passed.

mod blocking;
mod channels;
mod databases;
mod effects;
mod entry;
mod eviction;
mod expiry;
mod footprint;
mod key_map;
mod loading;
mod local_keys;
mod lookahead;
mod restraints;
mod run;
mod shard;
mod snapshot;
mod tracking;
mod usage;
mod watch;

pub use blocking::{Client, Served, Wait, Waiter};
pub use databases::{DbIndex, Freeing};
pub use effects::{Effects, Removed, Reporter, Targets, Word};
pub use entry::{Entry, Ttl};
pub use eviction::Evicted;
pub use expiry::Sweep;
pub use loading::{Loading, Remembered};
use lookahead::Guess;
pub use lookahead::{Hint, Lookahead};
pub use restraints::{Author, Restraints};
pub use shard::{Garbage, Shard, ShardStats};
pub use snapshot::Slice;
pub use tracking::{Caller, Tracker};
pub use usage::UsageClock;
pub use watch::Watch;

use crate::event::{Arrival, Event};
use crate::pubsub::Notices;
use crate::settings::Settings;
use crate::slot::shard_of;
use crate::store::{Content, Found, KeyHasher, Kind, TableHasher, Value};
use crate::{CommandError, Millis, Result};

/// The shards that are lent to a command: one on its own, or a place for each with those that are held.
pub type Lent = [Option<Box<Shard>>];

/// Whether a lookup counts as a use of the key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Touch {
    Yes,
    No,
}

pub struct Keyspace<'a> {
    shards: &'a mut Lent,
    settings: &'a Settings,
    restraints: &'a Restraints,
    now: Millis,
    horizon: Millis,
    clock: UsageClock,
    db: usize,
    touch: Touch,
    may_block: bool,
    /// Whether a script is calling, whose results must not depend on the order of a hash table.
    pub is_scripted: bool,
    notices: Notices,
    /// Where the lookahead saw the key that the current command is likely to ask for.
    guess: Guess,
}

impl<'a> Keyspace<'a> {
    pub fn new(shards: &'a mut Lent, settings: &'a Settings, now: Millis) -> Self {
        let clock = UsageClock::new(settings.usage, now);
        let mut notices = Notices::default();
        notices.classes = settings.notify_keyspace_events;
        notices.effects.follow(settings);
        Self {
            shards,
            settings,
            restraints: Restraints::NONE,
            now,
            horizon: now,
            clock,
            db: 0,
            touch: Touch::Yes,
            may_block: false,
            is_scripted: false,
            notices,
            guess: Guess::default(),
        }
    }

    /// A keyspace for applying effects, in which nothing lapses but by an effect that says so.
    pub fn for_effects(shards: &'a mut Lent, settings: &'a Settings, now: Millis) -> Self {
        Self { horizon: 0, ..Self::new(shards, settings, now) }
    }

    /// Takes on the state of the client whose command comes next.
    #[inline]
    pub fn act_for(&mut self, db: DbIndex, touch: Touch) {
        (self.db, self.touch) = (db.index(), touch);
    }

    /// The time of the batch, which all its commands share.
    #[inline]
    pub fn now(&self) -> Millis {
        self.now
    }

    /// The moment that deadlines are compared with: now, except where effects are applied.
    #[inline]
    pub fn horizon(&self) -> Millis {
        self.horizon
    }

    #[inline]
    pub fn settings(&self) -> &'a Settings {
        self.settings
    }

    pub fn usage_clock(&self) -> UsageClock {
        self.clock
    }

    /// Whether a command that finds nothing may wait.
    pub fn may_block(&self) -> bool {
        self.may_block
    }

    /// The hasher for a collection's members.
    pub fn hasher(&self) -> KeyHasher {
        self.table_hasher().plain().clone()
    }

    /// The hasher for a [`Hint`].
    pub fn table_hasher(&self) -> &TableHasher {
        self.shards().next().expect("a shard is lent").stores[0].table_hasher()
    }

    /// A generator of its own for one command.
    pub fn rng(&mut self) -> fastrand::Rng {
        self.any_shard().rng.fork()
    }

    /// Reads a key of any kind.
    #[inline(always)]
    pub fn get(&mut self, key: &[u8]) -> Option<Value<'_>> {
        self.read(key, self.touch)
    }

    /// Reads a key that must be of this kind if it exists.
    #[inline(always)]
    pub fn get_as(&mut self, key: &[u8], kind: Kind) -> Result<Option<Value<'_>>> {
        self.get(key).map(|value| value.of_kind(kind)).transpose()
    }

    /// Reads a key, and says whether that is a use of it: `TYPE` and `TTL` are not, `TOUCH` always is.
    #[inline(always)]
    pub fn read(&mut self, key: &[u8], touch: Touch) -> Option<Value<'_>> {
        let db = self.db;
        let (shard, notices, found) = self.look_up(key, touch);
        shard.count_read(db, key, found.is_some(), notices);
        Some(shard.stores[db].value(found?))
    }

    /// Reads a key's makeup, for `OBJECT`. That is no use of it, and a miss has no event.
    pub fn inspect(&mut self, key: &[u8]) -> Option<Value<'_>> {
        let db = self.db;
        let (shard, _, found) = self.look_up(key, Touch::No);
        shard.count_read(db, key, found.is_some(), &mut Notices::default());
        Some(shard.stores[db].value(found?))
    }

    /// Reads several keys, to be looked at side by side. It stops at one that is of none of these kinds.
    pub fn get_all<'k>(
        &mut self,
        keys: impl Iterator<Item = &'k [u8]> + Clone,
        kinds: &[Kind],
    ) -> Result<Vec<Option<Value<'_>>>> {
        if keys.clone().any(|key| self.get(key).is_some_and(|value| !kinds.contains(&value.kind())))
        {
            return Err(crate::CommandError::WrongType);
        }
        Ok(keys.map(|key| self.peek(key)).collect())
    }

    /// Looks at a key without any effect, so that other values can be borrowed meanwhile.
    pub fn peek(&self, key: &[u8]) -> Option<Value<'_>> {
        self.stored(key).filter(|value| !value.has_lapsed(self.horizon))
    }

    /// As [`Self::peek`], but it also finds a lapsed key that was not removed yet.
    pub fn stored(&self, key: &[u8]) -> Option<Value<'_>> {
        let store = &self.shard(shard_of(key, self.shards.len())).stores[self.db];
        Some(store.value(store.search(key)?))
    }

    /// Holds a key for writing. It must be of this kind if it exists.
    #[inline(always)]
    pub fn edit<'e>(&'e mut self, key: &'e [u8], kind: Kind, event: Event) -> Result<Entry<'e>> {
        let (db, fresh_usage) = (self.db, self.clock.fresh);
        let (shard, notices, found) = self.look_up_to_write(key);
        // Before the entry exists, so that it is built in place.
        if found.is_some_and(|found| !shard.stores[db].is(found, kind)) {
            return Err(CommandError::WrongType);
        }
        let arrival = found.map_or(Arrival::New, |_| Arrival::Over { is_other_kind: false });
        Ok(Entry {
            shard,
            notices,
            db,
            key,
            found,
            kind,
            fresh_usage,
            event,
            changed: false,
            arrival,
        })
    }

    /// Holds a key of any kind, to put a value of this kind there.
    #[inline(always)]
    pub fn overwrite<'e>(&'e mut self, key: &'e [u8], kind: Kind, event: Event) -> Entry<'e> {
        let (db, fresh_usage) = (self.db, self.clock.fresh);
        let (shard, notices, found) = self.look_up_to_write(key);
        let arrival = found.map_or(Arrival::New, |found| Arrival::Over {
            is_other_kind: shard.stores[db].value(found).kind() != kind,
        });
        Entry { shard, notices, db, key, found, kind, fresh_usage, event, changed: false, arrival }
    }

    /// Holds a key of any kind, to delete it, move it or change its deadline.
    #[inline]
    pub fn entry<'e>(&'e mut self, key: &'e [u8], event: Event) -> Entry<'e> {
        self.overwrite(key, Kind::String, event)
    }

    /// Ends a `*STORE` command: `key` gets the result and no deadline, or is deleted if there is none.
    pub fn store(&mut self, key: &[u8], kind: Kind, result: Option<Content>, event: Event) {
        match result {
            Some(content) => self.overwrite(key, kind, event).put(content, Ttl::Clear),
            None => _ = self.entry(key, Event::Del).remove(),
        }
    }

    /// The shards that are lent.
    pub fn shards(&self) -> impl Iterator<Item = &Shard> {
        self.shards.iter().flatten().map(|shard| &**shard)
    }

    pub fn shards_mut(&mut self) -> impl Iterator<Item = &mut Shard> {
        self.shards.iter_mut().flatten().map(|shard| &mut **shard)
    }

    /// A shard for what belongs to none in particular.
    pub fn any_shard(&mut self) -> &mut Shard {
        self.shards_mut().next().expect("a shard is lent")
    }

    /// The shard at this place among those lent.
    #[inline(always)]
    pub fn shard(&self, place: usize) -> &Shard {
        self.shards[place].as_deref().expect("a command is lent the shards of its keys")
    }

    #[inline(always)]
    fn shard_for(&mut self, key: &[u8]) -> &mut Shard {
        shard_among(self.shards, key)
    }

    #[inline(always)]
    fn look_up_to_write(&mut self, key: &[u8]) -> (&mut Shard, &mut Notices, Option<Found>) {
        let db = self.db;
        let (shard, notices, found) = self.find::<true>(key, self.touch);
        if let Some(found) = found {
            shard.preserve(db, found);
        }
        (shard, notices, found)
    }

    #[inline(always)]
    fn look_up(&mut self, key: &[u8], touch: Touch) -> (&mut Shard, &mut Notices, Option<Found>) {
        self.find::<false>(key, touch)
    }

    #[inline(always)]
    fn find<const TO_WRITE: bool>(
        &mut self,
        key: &[u8],
        touch: Touch,
    ) -> (&mut Shard, &mut Notices, Option<Found>) {
        let Self { db, horizon, clock, guess, .. } = *self;
        let place = shard_of(key, self.shards.len());
        let (shard, notices) = (shard_at(self.shards, place), &mut self.notices);
        let is_local_write = TO_WRITE && self.restraints.author == Author::Local;
        if is_local_write {
            shard.local_keys.note(db, key);
        }
        let store = &mut shard.stores[db];
        let found =
            if place == guess.place { store.find(key, guess.position) } else { store.search(key) };
        let Some(found) = found else { return (shard, notices, None) };
        // A script mostly asks for the same key again.
        self.guess = Guess { position: found.position(), place };
        let value = store.value(found);
        if value.has_lapsed(horizon) {
            if !self.restraints.keeps_lapsed || is_local_write {
                shard.remove_lapsed(db, found, key, notices);
            }
            return (shard, notices, None);
        }
        if touch == Touch::Yes {
            let usage = clock.touched(value.usage(), TO_WRITE, &mut shard.rng);
            // Not writing keeps the cache line clean.
            if usage != value.usage() {
                store.set_usage(found, usage);
            }
        }
        (shard, notices, Some(found))
    }
}

#[inline(always)]
fn shard_among<'a>(shards: &'a mut Lent, key: &[u8]) -> &'a mut Shard {
    shard_at(shards, shard_of(key, shards.len()))
}

#[inline(always)]
fn shard_at(shards: &mut Lent, place: usize) -> &mut Shard {
    shards[place].as_deref_mut().expect("a command is lent the shards of its keys")
}

/// Runs `test` on an empty keyspace of one shard.
#[cfg(test)]
pub fn with_test_keyspace<T>(settings: &Settings, test: impl FnOnce(&mut Keyspace) -> T) -> T {
    let shard = Shard::new(16, &KeyHasher::new([1, 2, 3, 4]), 5);
    test(&mut Keyspace::new(&mut [Some(Box::new(shard))], settings, 1_000_000))
}

//! Taking in stored keys: one for `RESTORE`, or a snapshot's into a fresh shard.
//!
//! Invariant: nobody else knows of a shard that is loading, so there is nobody to tell of its keys.

use super::{Keyspace, Shard, UsageClock};
use crate::Millis;
use crate::event::Event;
use crate::store::{Attributes, Content, Kind, TableHasher};

/// What a snapshot or a `RESTORE` says of a key, besides its name and value.
#[derive(Clone, Copy, Default)]
pub struct Remembered {
    pub deadline: Option<Millis>,
    pub idle_seconds: Option<u32>,
    pub frequency: Option<u8>,
}

impl Remembered {
    #[inline]
    fn attributes(self, kind: Kind, clock: UsageClock) -> Attributes {
        Attributes::new(kind, clock.restored(self.idle_seconds, self.frequency), self.deadline)
    }
}

impl Keyspace<'_> {
    /// Puts a key in the place of any of its name.
    pub fn restore(&mut self, key: &[u8], kind: Kind, content: Content, remembered: Remembered) {
        let attributes = remembered.attributes(kind, self.clock);
        self.overwrite(key, kind, Event::Restore).install(attributes, content);
    }
}

pub struct Loading<'a> {
    shard: &'a mut Shard,
    clock: UsageClock,
}

impl<'a> Loading<'a> {
    pub fn new(shard: &'a mut Shard, clock: UsageClock) -> Self {
        Self { shard, clock }
    }

    pub fn databases(&self) -> usize {
        self.shard.stores.len()
    }

    pub fn hasher(&self) -> &TableHasher {
        self.shard.stores[0].table_hasher()
    }

    /// Makes room for so many keys in a database, unless it has some.
    pub fn presize(&mut self, db: usize, keys: usize) {
        self.shard.stores[db].presize(keys);
    }

    /// Prepares for the insertion of keys, given their databases and hashes. As in
    /// [`super::Lookahead`], the waits for their pages overlap only because they come together.
    #[inline]
    pub fn prefetch(&self, keys: &[(usize, u64)]) {
        keys.iter().for_each(|&(db, hash)| self.shard.stores[db].prefetch_bucket(hash));
    }

    /// Adds a key, and tells whether it did. It does not if the key exists.
    #[inline]
    pub fn insert(
        &mut self,
        db: usize,
        key: &[u8],
        kind: Kind,
        content: Content,
        remembered: Remembered,
    ) -> bool {
        let store = &mut self.shard.stores[db];
        let is_new = store.search(key).is_none();
        if is_new {
            store.insert(key, remembered.attributes(kind, self.clock), content);
        }
        is_new
    }

    /// Gives back the room that was made for keys which never came.
    pub fn finish(self) {
        self.shard.stores.iter_mut().for_each(|store| store.shrink_to_fit());
    }
}

//! What commands do to whole databases. Each method covers the shards that are lent.

use std::mem;

use super::{Keyspace, Shard};
use crate::hashing::ORDER_BITS;
use crate::rdb::{Reader, Version};
use crate::slot::Slot;
use crate::store::{Store, Value};
use crate::{CommandError, Result};

/// The number of a database that exists.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct DbIndex(pub(super) u32);

impl DbIndex {
    pub fn new(number: i64, databases: usize) -> Result<Self> {
        let index = u32::try_from(number).ok().filter(|&index| (index as usize) < databases);
        index.map(Self).ok_or(CommandError::NoSuchDatabase)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Whether a flush waits until its memory is free.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freeing {
    Now,
    InBackground,
}

impl Keyspace<'_> {
    pub fn selected(&self) -> DbIndex {
        DbIndex(self.db as u32)
    }

    /// Turns to another database for the rest of this command.
    pub fn select(&mut self, db: DbIndex) {
        self.db = db.index();
    }

    /// For what takes a second database.
    pub fn refuse_in_cluster(&self, what: &str) -> Result {
        match self.settings.is_clustered {
            true => Err(CommandError::formatted(format_args!(
                "ERR {what} is not allowed in cluster mode"
            ))),
            false => Ok(()),
        }
    }

    pub fn database(&self, number: i64) -> Result<DbIndex> {
        DbIndex::new(number, self.databases().len())
    }

    pub fn databases(&self) -> impl ExactSizeIterator<Item = DbIndex> + use<> {
        (0..self.shards().next().map_or(0, |shard| shard.stores.len() as u32)).map(DbIndex)
    }

    /// How many keys there are, counting lapsed ones that were not removed yet.
    pub fn key_count(&self) -> usize {
        self.shards().map(|shard| shard.key_count(self.db)).sum()
    }

    /// The version of the RDB format that all databases need, unless only their values can tell.
    pub fn rdb_version(&self, reader: Reader, has_libraries: bool) -> Option<Version> {
        let stores = || self.shards().flat_map(|shard| &shard.stores);
        if reader == Reader::Valkey {
            Some(Version::VALKEY_9)
        } else if stores().any(Store::has_streams) {
            None
        } else if stores().any(|store| store.hashes_with_deadlines() > 0) {
            Some(Version::FIELD_DEADLINES)
        } else {
            Some(if has_libraries { Version::FUNCTIONS } else { Version::STREAMS })
        }
    }

    /// How many keys a slot has, counting lapsed ones that were not removed yet. It needs the slot's shard.
    pub fn count_keys_in_slot(&self, slot: Slot) -> usize {
        self.store_of(slot).len_of_slot(slot)
    }

    /// Those keys, in no particular order. Both are cheap only in cluster mode.
    pub fn keys_in_slot(&self, slot: Slot) -> impl Iterator<Item = &[u8]> {
        self.store_of(slot).keys_in_slot(slot)
    }

    fn store_of(&self, slot: Slot) -> &Store {
        &self.shard(slot.shard(self.shards.len())).stores[self.db]
    }

    /// Every key, in no particular order.
    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        let values = self.shards().flat_map(|shard| shard.stores[self.db].values());
        values.filter(|value| !value.has_lapsed(self.horizon))
    }

    /// Visits about `count` keys from `cursor` on, and returns the next cursor, or 0 at the end.
    /// It needs every shard. The lapsed keys that it meets are removed instead.
    pub fn scan(&mut self, cursor: u64, count: usize, mut visit: impl FnMut(Value)) -> u64 {
        let mut lapsed = Vec::new();
        let next = self.walk(cursor, count, |value| {
            if value.has_lapsed(self.horizon) {
                lapsed.push(value.key().to_vec())
            } else {
                visit(value)
            }
        });
        lapsed.iter().for_each(|key| _ = self.look_up(key, super::Touch::No));
        next
    }

    /// A cursor is a shard's number followed by the top bits of a hash. That stays under 2⁵³, so
    /// that clients whose numbers are doubles can hold it.
    fn walk(&self, cursor: u64, count: usize, mut visit: impl FnMut(Value)) -> u64 {
        let mut from = cursor << (64 - ORDER_BITS);
        // Empty buckets count a little too, so that a call ends even in a sparse table.
        let mut budget = count.saturating_mul(10);
        for (number, shard) in self.shards().enumerate().skip((cursor >> ORDER_BITS) as usize) {
            let store = &shard.stores[self.db];
            while store.len() > 0 {
                if budget == 0 {
                    return (number as u64) << ORDER_BITS | from >> (64 - ORDER_BITS);
                }
                let mut spent = 0;
                let next = store.scan(from, |value| {
                    spent += 10;
                    visit(value);
                });
                budget = budget.saturating_sub(spent.max(1));
                let Some(next) = next else { break };
                from = next;
            }
            from = 0;
        }
        0
    }

    pub fn random_key(&mut self) -> Option<Vec<u8>> {
        let (mut rng, mut tries) = (self.rng(), 0);
        while self.key_count() > 0 {
            let (rank, mut passed) = (rng.usize(..self.key_count()), 0);
            let store = self.shards().map(|shard| &shard.stores[self.db]).find(|store| {
                passed += store.len();
                rank < passed
            })?;
            let key = store.random(&mut rng)?.key().to_vec();
            // Where lapsed keys stay, they may be all that there is. Redis then answers with one too.
            tries += 1;
            if self.look_up(&key, super::Touch::No).2.is_some()
                || (self.restraints.keeps_lapsed && tries == 100)
            {
                return Some(key);
            }
        }
        None
    }

    pub fn flush(&mut self, db: DbIndex, freeing: Freeing) {
        self.notices.effects.has_change = true;
        for shard in self.shards.iter_mut().flatten() {
            shard.change_watched(db.index(), &[db.index()]);
            let store = &mut shard.stores[db.index()];
            if store.page_count() == 0 {
                continue;
            }
            let mut old = mem::replace(store, Store::new(store.table_hasher().clone()));
            shard.changes += old.len() as u64;
            shard.waiters.database_changed(db.index(), &mut self.notices);
            if let Some(snapshot) = shard.snapshot.as_mut().filter(|_| old.has_unsaved()) {
                // No sweep weighs it from here on, and `maxmemory` must leave all of it out.
                while old.weigh_some().is_some() {}
                snapshot.flushed.push(old);
            } else if freeing == Freeing::InBackground {
                shard.garbage.push(Box::new(old));
            }
        }
    }

    pub fn flush_all(&mut self, freeing: Freeing) {
        self.databases().for_each(|db| self.flush(db, freeing));
        self.any_shard().was_all_flushed = true;
    }

    /// Empties every database and tells all who cache keys, without being an effect or a reason to save.
    pub fn clear(&mut self) {
        self.databases().for_each(|db| self.flush(db, Freeing::InBackground));
        self.notices.effects.has_change = false;
        self.invalidate_everything();
    }

    /// Replaces all the keys with those of shards that were loaded apart. It needs every shard.
    pub fn adopt_keys(&mut self, loaded: impl Iterator<Item = Box<Shard>>) {
        self.clear();
        for (shard, loaded) in self.shards.iter_mut().flatten().zip(loaded) {
            shard.stores = loaded.stores;
            for db in 0..shard.stores.len() {
                shard.changes += shard.stores[db].len() as u64;
                shard.change_watched(db, &[db]);
                shard.waiters.database_changed(db, &mut self.notices);
            }
        }
    }

    /// Whether every database was flushed since the last call.
    #[inline]
    pub fn take_flush_of_all(&mut self) -> bool {
        mem::take(&mut self.any_shard().was_all_flushed)
    }

    pub fn swap_databases(&mut self, one: DbIndex, other: DbIndex) {
        self.remove_lapsed_watched([one, other]);
        self.notices.effects.has_change = true;
        for shard in self.shards.iter_mut().flatten() {
            if one != other {
                let both = [one.index(), other.index()];
                both.into_iter().for_each(|db| shard.change_watched(db, &both));
            }
            shard.stores.swap(one.index(), other.index());
            shard.changes += 1;
            shard.waiters.database_changed(one.index(), &mut self.notices);
            shard.waiters.database_changed(other.index(), &mut self.notices);
        }
    }
}

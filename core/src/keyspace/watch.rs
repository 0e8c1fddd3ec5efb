//! `WATCH`, by versions. A key has one only while somebody watches it, and every change moves it on.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::shard::Shard;
use super::{DbIndex, Keyspace, Touch};

#[derive(Default)]
pub(super) struct Version {
    pub number: u64,
    watchers: usize,
}

/// One client's watch on one key.
pub struct Watch {
    pub db: DbIndex,
    pub key: Box<[u8]>,
    /// The version that it saw. Only the holder of the key's shard touches it.
    seen: AtomicU64,
}

impl Watch {
    pub fn new(db: DbIndex, key: &[u8]) -> Self {
        Self { db, key: key.into(), seen: AtomicU64::new(0) }
    }
}

impl Keyspace<'_> {
    pub fn watch(&mut self, watch: &Watch) {
        let version = self.version(watch);
        version.watchers += 1;
        watch.seen.store(version.number, Relaxed);
    }

    pub fn is_unchanged(&mut self, watch: &Watch) -> bool {
        self.version(watch).number == watch.seen.load(Relaxed)
    }

    pub fn unwatch(&mut self, watch: &Watch) {
        let versions = &mut self.shard_for(&watch.key).versions;
        let version = versions.get_mut(watch.db.index(), &watch.key).expect("it is watched");
        version.watchers -= 1;
        if version.watchers == 0 {
            versions.remove(watch.db.index(), &watch.key);
        }
    }

    /// Removes from both databases the lapsed keys that are watched in either. Otherwise swapping
    /// them would pass for the arrival of a key.
    pub(super) fn remove_lapsed_watched(&mut self, both: [DbIndex; 2]) {
        let (selected, mut keys) = (self.db, Vec::new());
        for shard in self.shards_mut() {
            for db in both {
                keys.extend(shard.versions.in_database(db.index()).map(|(key, _)| key.to_vec()));
            }
        }
        for db in both {
            self.select(db);
            keys.iter().for_each(|key| _ = self.look_up(key, Touch::No));
        }
        self.db = selected;
    }

    fn version(&mut self, watch: &Watch) -> &mut Version {
        self.select(watch.db);
        // A deadline that has passed is a change, whether or not the key was removed yet.
        let (shard, ..) = self.look_up(&watch.key, Touch::No);
        shard.versions.get_or_default(watch.db.index(), &watch.key)
    }
}

impl Shard {
    /// Moves on the versions in `db` of the keys that exist in any of `sources`.
    pub(super) fn change_watched(&mut self, db: usize, sources: &[usize]) {
        for (key, version) in self.versions.in_database(db) {
            let exists = sources.iter().any(|&source| self.stores[source].search(key).is_some());
            version.number += u64::from(exists);
        }
    }
}

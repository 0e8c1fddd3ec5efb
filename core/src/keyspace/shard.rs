//! A shard: one core's keys in every database. It is plain data that one thread holds at a time.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use super::blocking::Waiters;
use super::expiry::SweepCursor;
use super::key_map::KeyMap;
use super::local_keys::LocalKeys;
use super::snapshot::Snapshot;
use super::tracking::TrackingTable;
use super::watch::Version;
use crate::event::{Arrival, Event};
use crate::pubsub::{Notices, Subscriptions};
use crate::store::{External, Found, Store, TableHasher};

/// Freeing more than this is left to another thread.
const INLINE_FREE_ALLOCATIONS: usize = 64;
const INLINE_FREE_BYTES: usize = 4 << 20;

/// Something that takes long to free.
pub type Garbage = Box<dyn Send>;

#[derive(Clone, Copy, Debug, Default)]
pub struct ShardStats {
    pub hits: u64,
    pub misses: u64,
    pub expired_keys: u64,
    pub expired_fields: u64,
    pub evicted_keys: u64,
}

pub struct Shard {
    pub(super) stores: Vec<Store>,
    pub(super) rng: fastrand::Rng,
    pub(super) sweep: SweepCursor,
    pub(super) local_keys: LocalKeys,
    pub(super) waiters: Waiters,
    pub(super) versions: KeyMap<Version>,
    /// How many subscribers each of its channels has, and each pattern.
    pub subscribers: Subscriptions<usize>,
    pub tracking: TrackingTable,
    pub(super) snapshot: Option<Box<Snapshot>>,
    /// The memory of the slices that it handed out, until they are done with.
    pub(super) slice_bytes: Arc<AtomicUsize>,
    pub(super) garbage: Vec<Garbage>,
    pub(super) changes: u64,
    pub(super) was_all_flushed: bool,
    pub stats: ShardStats,
}

impl Shard {
    pub fn new(databases: usize, hasher: impl Into<TableHasher>, seed: u64) -> Self {
        let table_hasher = hasher.into();
        let hasher = table_hasher.plain();
        Self {
            stores: (0..databases).map(|_| Store::new(table_hasher.clone())).collect(),
            rng: fastrand::Rng::with_seed(seed),
            sweep: SweepCursor::default(),
            local_keys: LocalKeys::default(),
            waiters: Waiters::new(hasher),
            versions: KeyMap::new(hasher),
            subscribers: Subscriptions::new(hasher),
            tracking: TrackingTable::new(hasher),
            snapshot: None,
            slice_bytes: Arc::default(),
            garbage: Vec::new(),
            changes: 0,
            was_all_flushed: false,
            stats: ShardStats::default(),
        }
    }

    pub fn hashes_with_deadlines(&self, db: usize) -> usize {
        self.stores[db].hashes_with_deadlines()
    }

    pub fn key_count(&self, db: usize) -> usize {
        self.stores[db].len()
    }

    /// How many keys have a deadline, and the sum of those deadlines.
    pub fn deadlines(&self, db: usize) -> (usize, i128) {
        self.stores[db].deadlines()
    }

    /// How many times a command changed a key.
    pub fn changes(&self) -> u64 {
        self.changes
    }

    /// Hands over what commands let go of, to be dropped where nobody waits for it.
    pub fn take_garbage(&mut self) -> Vec<Garbage> {
        std::mem::take(&mut self.garbage)
    }

    /// Every change to a key ends here, so that no command can forget who must hear of it.
    #[inline]
    pub(super) fn changed(
        &mut self,
        db: usize,
        key: &[u8],
        event: Event,
        arrival: Arrival,
        notices: &mut Notices,
    ) {
        self.waiters.key_changed(db, key, notices);
        if !self.versions.is_empty() | self.tracking.is_in_use() | notices.wants_events() {
            self.tell_of_change(db, key, event, arrival, notices);
        }
    }

    #[inline(never)]
    fn tell_of_change(
        &mut self,
        db: usize,
        key: &[u8],
        event: Event,
        arrival: Arrival,
        notices: &mut Notices,
    ) {
        let is_visible = event.is_visible(arrival);
        if is_visible && let Some(version) = self.versions.get_mut(db, key) {
            version.number += 1;
        }
        if is_visible && self.tracking.is_in_use() {
            // Expiry is nobody's write, even when a command comes upon it.
            self.tracking.key_changed(
                key,
                (!event.is_expiry()).then_some(notices.caller.id),
                notices,
            );
        }
        if notices.wants_events() {
            notices.publish_write(db, key, event, arrival);
        }
    }

    #[inline(always)]
    pub(super) fn count_read(
        &mut self,
        db: usize,
        key: &[u8],
        is_hit: bool,
        notices: &mut Notices,
    ) {
        if is_hit {
            self.stats.hits += 1;
        } else {
            self.stats.misses += 1;
            notices.event(db, key, Event::KeyMiss);
        }
    }

    pub(super) fn remove(&mut self, db: usize, found: Found) {
        let external = self.stores[db].remove(found);
        self.dispose(external);
    }

    #[cold]
    pub(super) fn remove_lapsed(
        &mut self,
        db: usize,
        found: Found,
        key: &[u8],
        notices: &mut Notices,
    ) {
        self.preserve(db, found);
        self.remove(db, found);
        if let Some(effects) = notices.reporter(db) {
            effects.report_lapsed_key(key);
        }
        self.stats.expired_keys += 1;
        self.changed(db, key, Event::Expired, Arrival::Told, notices);
    }

    #[inline]
    pub(super) fn dispose(&mut self, external: Option<External>) {
        let Some(external) = external else { return };
        let is_slow = match &external {
            External::Bytes(bytes) => bytes.len() > INLINE_FREE_BYTES,
            External::Object(object) => object.allocations() > INLINE_FREE_ALLOCATIONS,
        };
        if is_slow {
            self.garbage.push(Box::new(external));
        }
    }
}

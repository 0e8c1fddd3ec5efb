//! Active expiry: removing lapsed keys that nobody asks for.
//!
//! A sweep goes round the pages of records and reads only those whose earliest deadline has passed.
//! Keys that are written together mostly lapse together, so those pages are usually full of work.

use super::shard::Shard;
use super::{Keyspace, Removed};
use crate::Millis;
use crate::event::{Arrival, Event};
use crate::pubsub::Notices;
use crate::store::{External, Kind, Object};

/// The work of one sweep, in units of about two nanoseconds.
const BUDGET: usize = 100_000;
const REMOVAL_COST: usize = 50;
/// The most parts of one object that lapse in one visit.
const PARTS_PER_VISIT: usize = 500;
/// How many large values it weighs besides, for the statistics.
const WEIGHED_PER_SWEEP: usize = 500;

#[derive(Default)]
pub(super) struct SweepCursor {
    db: usize,
    page: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sweep {
    /// What may be left is too little to be worth more time before the next tick.
    CaughtUp,
    /// The budget ran out while it was finding plenty.
    Behind,
}

impl Keyspace<'_> {
    /// Spends a bounded time on the lapsed keys and the sparse pages of the shard at this place among those lent.
    pub fn sweep(&mut self, place: usize) -> Sweep {
        let shard = self.shards[place].as_mut().expect("a sweep is lent its shard");
        shard.weigh(WEIGHED_PER_SWEEP);
        if shard.sweep_local_keys(self.now, &mut self.notices) {
            return Sweep::Behind;
        }
        let horizon = if self.restraints.keeps_lapsed { 0 } else { self.horizon };
        match shard.sweep(horizon, &mut self.notices) {
            // Only then, as pages that are lapsing will empty by themselves.
            Sweep::CaughtUp if !shard.compact(BUDGET / REMOVAL_COST) => Sweep::CaughtUp,
            _ => Sweep::Behind,
        }
    }
}

impl Notices {
    /// Removes at most `limit` lapsed parts of an object, tells of those that are fields, and counts them.
    ///
    /// A stream's tokens lapse without an effect: a copy that still has one replaces it when told to.
    pub(super) fn expire_parts(
        &mut self,
        db: usize,
        key: &[u8],
        object: &mut dyn Object,
        now: Millis,
        limit: usize,
    ) -> usize {
        let mut fields = self.reporter(db).map(|_| Removed::default());
        let count = object.expire(now, limit, &mut |field| {
            self.note_subkeys([field]);
            fields.iter_mut().for_each(|fields| fields.push(field));
        });
        if let Some((effects, fields)) = self.reporter(db).zip(fields) {
            effects.report_lapsed_fields(key, &fields);
        }
        count
    }
}

impl Shard {
    fn sweep(&mut self, now: Millis, notices: &mut Notices) -> Sweep {
        let (mut looking, mut removing) = (0, 0);
        let (mut due, mut key) = (Vec::new(), Vec::new());
        // The database where the cursor stands is visited twice, for the pages on both sides of it.
        let mut databases_left = self.stores.len() + 1;
        while looking + removing < BUDGET {
            let SweepCursor { db, page } = self.sweep;
            looking += 1;
            if page >= self.stores[db].page_count() {
                self.sweep = SweepCursor { db: (db + 1) % self.stores.len(), page: 0 };
                databases_left -= 1;
                if databases_left == 0 {
                    break;
                }
                continue;
            }
            self.sweep.page += 1;
            looking += self.stores[db].collect_due(page, now, &mut due);
            for found in due.drain(..) {
                self.preserve(db, found);
                let value = self.stores[db].value(found);
                value.key().clone_into(&mut key);
                let kind = value.kind();
                if value.has_lapsed(now) {
                    self.remove_lapsed(db, found, &key, notices);
                    removing += REMOVAL_COST;
                } else if let Some(External::Object(object)) = self.stores[db].external_mut(found) {
                    let limit = if removing < BUDGET { PARTS_PER_VISIT } else { 1 };
                    let lapsed = notices.expire_parts(db, &key, &mut **object, now, limit);
                    removing += lapsed * REMOVAL_COST;
                    if kind == Kind::Stream {
                        // No field lapsed, but a pending entry may be ready for a reader to claim.
                        self.waiters.key_changed(db, &key, notices);
                    } else if lapsed > 0 {
                        self.stats.expired_fields += lapsed as u64;
                        self.changed(db, &key, Event::HExpired, Arrival::Told, notices);
                    }
                    self.settle_object(db, found, &key, notices);
                    databases_left += usize::from(lapsed == limit) * self.stores.len();
                }
            }
        }
        if databases_left > 0 && removing * 2 >= looking { Sweep::Behind } else { Sweep::CaughtUp }
    }
}

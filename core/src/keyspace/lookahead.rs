//! Loading the buckets and records of keys before their commands run.
//!
//! A lookup costs two cache misses, and usually two TLB misses. A prefetch does not retire until its
//! page is found, so those overlap only if the prefetches stand close together. Hence groups: while
//! one group's commands run, the next one's records and the buckets of the one after are on their way.

use super::{DbIndex, Keyspace};
use crate::prefetch::prefetch;

const GROUP: usize = 16;

/// A key that a command is going to look up.
#[derive(Clone, Copy)]
pub struct Hint {
    pub hash: u64,
    pub db: DbIndex,
    /// Its shard's place among those lent.
    pub place: u32,
}

pub struct Lookahead<'a> {
    hints: &'a [Hint],
    /// How many of them have had their record prefetched.
    done: usize,
}

impl<'a> Lookahead<'a> {
    pub fn new(db: &Keyspace, hints: &'a [Hint]) -> Self {
        let lookahead = Self { hints, done: 0 };
        lookahead.prefetch_buckets(db, 0);
        lookahead
    }

    /// Gets ready for a command whose hints end at `needed`.
    #[inline(always)]
    pub fn advance(&mut self, db: &Keyspace, needed: usize) {
        while self.done < self.hints.len().min(needed + GROUP / 2) {
            self.next_group(db);
        }
    }

    #[inline(never)]
    fn next_group(&mut self, db: &Keyspace) {
        let mut records = [std::ptr::null(); GROUP];
        for (hint, record) in self.hints[self.done..].iter().zip(&mut records) {
            *record =
                db.shard(hint.place as usize).stores[hint.db.index()].likely_record(hint.hash);
        }
        let records = records.iter().filter(|record| !record.is_null());
        records.clone().for_each(|&record| prefetch(record));
        // Even a small record often straddles two cache lines.
        records.for_each(|record| prefetch(record.wrapping_add(47)));
        self.done += GROUP;
        self.prefetch_buckets(db, self.done);
    }

    fn prefetch_buckets(&self, db: &Keyspace, first: usize) {
        for hint in self.hints.iter().skip(first).take(GROUP) {
            db.shard(hint.place as usize).stores[hint.db.index()].prefetch_bucket(hint.hash);
        }
    }
}

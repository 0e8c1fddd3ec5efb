//! Loading the buckets and records of keys before their commands run.
//!
//! A lookup costs two cache misses, and usually two TLB misses. A prefetch does not retire until its
//! page is found, so those overlap only if the prefetches stand close together. Hence groups: while
//! one group's commands run, the next one's records and the buckets of the one after are on their way.

use super::{DbIndex, Keyspace};
use crate::prefetch::prefetch;
use crate::store::Position;

const GROUP: usize = 16;

/// A key that a command is going to look up.
#[derive(Clone, Copy)]
pub struct Hint {
    pub hash: u64,
    pub db: DbIndex,
    /// Its shard's place among those lent.
    pub place: u32,
}

/// Where a key was seen.
#[derive(Clone, Copy, Default)]
pub(super) struct Guess {
    pub position: Position,
    /// Its shard's place among those lent. In any other, looking there would cost two cache misses.
    pub place: usize,
}

pub struct Lookahead<'a> {
    hints: &'a [Hint],
    /// How many of them have had their record prefetched.
    done: usize,
    /// Where the last of those were seen, by their index modulo the length.
    guesses: [Guess; 2 * GROUP],
}

impl<'a> Lookahead<'a> {
    pub fn new(db: &Keyspace, hints: &'a [Hint]) -> Self {
        let lookahead = Self { hints, done: 0, guesses: [Guess::default(); _] };
        lookahead.prefetch_buckets(db, 0);
        lookahead
    }

    /// Gets ready for a command whose hints end at `needed`.
    #[inline(always)]
    pub fn advance(&mut self, db: &mut Keyspace, needed: usize) {
        while self.done < self.hints.len().min(needed + GROUP / 2) {
            self.next_group(db);
        }
        db.guess = self.guesses[needed.wrapping_sub(1) % (2 * GROUP)];
    }

    #[inline(never)]
    fn next_group(&mut self, db: &Keyspace) {
        let guesses = &mut self.guesses[self.done % (2 * GROUP)..][..GROUP];
        let (mut records, mut count) = ([std::ptr::null(); GROUP], 0);
        for (hint, guess) in self.hints[self.done..].iter().zip(guesses) {
            let store = &db.shard(hint.place as usize).stores[hint.db.index()];
            if let Some((position, record)) = store.guess(hint.hash) {
                (*guess, records[count]) = (Guess { position, place: hint.place as usize }, record);
                count += 1;
            }
        }
        for &record in &records[..count] {
            prefetch(record);
            // Even a small record often straddles two cache lines.
            prefetch(record.wrapping_add(47));
        }
        self.done += GROUP;
        self.prefetch_buckets(db, self.done);
    }

    fn prefetch_buckets(&self, db: &Keyspace, first: usize) {
        for hint in self.hints.iter().skip(first).take(GROUP) {
            db.shard(hint.place as usize).stores[hint.db.index()].prefetch_bucket(hint.hash);
        }
    }
}

//! A hash map from bytes to bytes: the large form of hashes, and with empty values that of sets.
//!
//! Entries lie inside the chunks that index them, so a lookup misses the cache twice, for a bucket
//! and for the entry, and an entry costs about seven bytes beyond its text. A clone shares its
//! chunks until either side writes to one.
//!
//! Invariant: no chunk is left crowded, so the next write has room.

mod chunk;

use std::iter::Take;
use std::sync::Arc;

use chunk::{Chunk, Spot};

use crate::hashing::{Directory, MAX_FRESH_LEN, ORDER_BITS, Prefix, Segment};
use crate::store::KeyHasher;
use crate::weight::{self, Samples};

/// A key and its value.
pub type Pair<'a> = (&'a [u8], &'a [u8]);

/// Pairs each key with those to [prefetch](Map::prefetch) before it is looked up: a window's worth
/// at the start of each window, and otherwise none.
#[inline]
pub fn with_lookahead<I: ExactSizeIterator + Clone>(
    mut keys: I,
) -> impl Iterator<Item = (I::Item, Take<I>)> {
    (0..keys.len()).filter_map(move |index| {
        let starts_window = index % Map::PREFETCH_WINDOW == 0 && keys.len() > 1;
        let ahead = keys.clone().take(if starts_window { Map::PREFETCH_WINDOW } else { 0 });
        Some((keys.next()?, ahead))
    })
}

#[derive(Clone)]
pub struct Map {
    chunks: Directory<Arc<Chunk>>,
    hasher: KeyHasher,
    len: usize,
    /// No chunk has more entries than this.
    chunk_len_bound: usize,
}

impl Map {
    /// How many keys one call of [`Self::prefetch`] covers.
    const PREFETCH_WINDOW: usize = 16;

    /// A map that is about to get `len` entries. Those that come from another map come in hash
    /// order, and would pile up in the first buckets of a map that grew as they came.
    pub fn with_capacity(hasher: KeyHasher, len: usize) -> Self {
        let chunks = Directory::with_capacity(len, |prefix, len| Arc::new(Chunk::new(prefix, len)));
        Self { chunks, hasher, len: 0, chunk_len_bound: 0 }
    }

    /// A map of these entries, unless a key repeats.
    pub fn of_distinct<'a>(
        pairs: impl ExactSizeIterator<Item = Pair<'a>> + Clone,
        hasher: &KeyHasher,
    ) -> Option<Self> {
        let mut map = Self::with_capacity(hasher.clone(), pairs.len());
        let are_distinct = with_lookahead(pairs).all(|((key, value), ahead)| {
            map.prefetch(ahead.map(|(key, _)| key));
            map.insert(key, value)
        });
        are_distinct.then_some(map)
    }

    pub fn hasher(&self) -> &KeyHasher {
        &self.hasher
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn allocations(&self) -> usize {
        self.chunks.segments().iter().map(|chunk| chunk.allocations()).sum()
    }

    pub fn weight(&self, samples: Samples) -> usize {
        self.chunks.bytes(samples, |chunk| weight::of_arc(chunk) + chunk.bytes(samples))
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&[u8]> {
        let hash = self.hasher.hash(key);
        let chunk = self.chunk_of(hash);
        chunk.find(hash, key).map(|(_, offset)| chunk.pair_at(offset).1)
    }

    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        self.get(key).is_some()
    }

    /// Loads the entries of a window of keys, with their cache misses overlapped.
    #[inline]
    pub fn prefetch<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        if self.chunks.depth() == 0 || keys.size_hint().1 == Some(0) {
            return;
        }
        let (mut hashes, mut count) = ([0; Self::PREFETCH_WINDOW], 0);
        for (hash, key) in hashes.iter_mut().zip(keys) {
            *hash = self.hasher.hash(key);
            self.chunk_of(*hash).prefetch_bucket(*hash);
            count += 1;
        }
        hashes[..count].iter().for_each(|&hash| self.chunk_of(hash).prefetch_record(hash));
    }

    /// Sets a key's value, and tells whether the key is new.
    #[inline]
    pub fn insert(&mut self, key: &[u8], value: &[u8]) -> bool {
        let hash = self.hasher.hash(key);
        let index = self.chunks.locate(hash);
        let chunk = &mut self.chunks[index];
        let spot = chunk.find(hash, key);
        if spot.is_some_and(|(_, offset)| chunk.pair_at(offset).1 == value) {
            return false;
        }
        let chunk = Arc::make_mut(chunk);
        match spot {
            Some(spot) => chunk.replace(hash, spot, (key, value)),
            None => {
                chunk.insert(hash, (key, value));
                self.len += 1;
                self.chunk_len_bound = self.chunk_len_bound.max(chunk.len());
            }
        }
        if chunk.is_crowded() {
            self.grow(index);
        } else if spot.is_some() && chunk.is_wasteful() {
            self.shrink(index);
        }
        spot.is_none()
    }

    /// Removes a key, and tells whether it was there.
    #[inline]
    pub fn remove(&mut self, key: &[u8]) -> bool {
        let hash = self.hasher.hash(key);
        let index = self.chunks.locate(hash);
        let Some(spot) = self.chunks[index].find(hash, key) else { return false };
        self.remove_at(index, hash, spot);
        true
    }

    /// The entries, in no particular order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Pair<'_>> + Clone {
        self.chunks.segments().iter().flat_map(|chunk| chunk.pairs())
    }

    /// Visits about `count` entries from `cursor` on, and returns the next cursor, or 0 at the end.
    /// An entry that is there throughout a walk is visited once. A cursor is the top bits of a hash.
    pub fn scan<'a>(&'a self, cursor: u64, count: usize, mut visit: impl FnMut(Pair<'a>)) -> u64 {
        let (mut from, mut visited) = (cursor << (64 - ORDER_BITS), 0);
        // Empty buckets count a little too, so that a call ends even in a sparse stretch.
        for _ in 0..count.saturating_mul(10) {
            let next = self.chunk_of(from).scan(from, &self.hasher, |pair| {
                visited += 1;
                visit(pair);
            });
            let Some(next) = next else { return 0 };
            from = next;
            if visited >= count {
                break;
            }
        }
        from >> (64 - ORDER_BITS)
    }

    /// Picks an entry, each with the same chance.
    #[inline]
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Pair<'_>> {
        self.random_spot(rng).map(|(index, (_, offset))| self.chunks[index].pair_at(offset))
    }

    /// Removes a random entry, and returns what `read` makes of it.
    pub fn take_random<T>(
        &mut self,
        rng: &mut fastrand::Rng,
        read: impl FnOnce(Pair) -> T,
    ) -> Option<T> {
        let (index, spot) = self.random_spot(rng)?;
        let chunk = &self.chunks[index];
        let read = read(chunk.pair_at(spot.1));
        self.remove_at(index, chunk.hash_at(spot.1, &self.hasher), spot);
        Some(read)
    }

    #[inline(always)]
    fn chunk_of(&self, hash: u64) -> &Chunk {
        &self.chunks[self.chunks.locate(hash)]
    }

    #[inline]
    fn random_spot(&self, rng: &mut fastrand::Rng) -> Option<(usize, Spot)> {
        let chunks = self.chunks.segments();
        if self.is_empty() {
            return None;
        }
        loop {
            // A chunk is accepted in proportion to its entries.
            let index = rng.usize(..chunks.len());
            if chunks.len() == 1 || rng.usize(..self.chunk_len_bound) < chunks[index].len() {
                return Some((index, chunks[index].random(rng)));
            }
        }
    }

    #[inline]
    fn remove_at(&mut self, index: usize, hash: u64, spot: Spot) {
        let chunk = Arc::make_mut(&mut self.chunks[index]);
        chunk.remove(hash, spot);
        self.len -= 1;
        if chunk.is_wasteful() {
            self.shrink(index);
        }
    }

    #[cold]
    fn grow(&mut self, index: usize) {
        let chunk = &self.chunks[index];
        let entries: Vec<_> = chunk.moving(&self.hasher).collect();
        let part = |prefix: Prefix| {
            let entries = entries.iter().copied().filter(|entry| prefix.contains(entry.hash));
            Arc::new(Chunk::rebuilt(prefix, entries))
        };
        match chunk.prefix().halves().filter(|_| chunk.weight() > MAX_FRESH_LEN) {
            Some(halves) => {
                self.chunks.split(index, halves.map(part));
                // One half may have got nearly all.
                for half in [index, self.chunks.segments().len() - 1] {
                    if self.chunks[half].is_crowded() {
                        self.grow(half);
                    }
                }
            }
            None => self.chunks[index] = part(chunk.prefix()),
        }
    }

    #[cold]
    fn shrink(&mut self, index: usize) {
        if self.chunks[index].weight() > MAX_FRESH_LEN {
            return self.grow(index);
        }
        let depth = self.chunks.depth();
        self.chunks.merge(index, |prefix, parts| {
            let entries: Vec<_> = parts.iter().flat_map(|part| part.moving(&self.hasher)).collect();
            self.chunk_len_bound = self.chunk_len_bound.max(entries.len());
            Arc::new(Chunk::rebuilt(prefix, entries.into_iter()))
        });
        if self.chunks.depth() < depth {
            let lens = self.chunks.segments().iter().map(|chunk| chunk.len());
            self.chunk_len_bound = lens.max().unwrap_or(0);
        }
    }
}

#[cfg(test)]
mod tests;

//! Seeded hashes, so that clients cannot choose keys or members that collide.

use std::hash::{BuildHasher, Hasher};

use super::census;
use crate::slot::Slot;

/// Hashes members, and keys for anything but the table.
#[derive(Clone)]
pub struct KeyHasher(ahash::RandomState);

impl KeyHasher {
    pub fn new([a, b, c, d]: [u64; 4]) -> Self {
        Self(ahash::RandomState::with_seeds(a, b, c, d))
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> u64 {
        let mut hasher = self.0.build_hasher();
        hasher.write(key);
        hasher.finish()
    }
}

impl BuildHasher for KeyHasher {
    type Hasher = ahash::AHasher;

    fn build_hasher(&self) -> Self::Hasher {
        self.0.build_hasher()
    }
}

/// Hashes keys for the table of a store.
#[derive(Clone)]
pub struct TableHasher {
    plain: KeyHasher,
    groups_by_slot: bool,
}

impl TableHasher {
    /// Cluster mode `groups_by_slot`, which makes one slot's keys cheap to count and list.
    pub fn new(plain: KeyHasher, groups_by_slot: bool) -> Self {
        Self { plain, groups_by_slot }
    }

    #[inline]
    pub fn plain(&self) -> &KeyHasher {
        &self.plain
    }

    pub(super) fn groups_by_slot(&self) -> bool {
        self.groups_by_slot
    }

    #[inline]
    pub fn hash(&self, key: &[u8]) -> u64 {
        if self.groups_by_slot { self.grouped_hash(key) } else { self.plain.hash(key) }
    }

    /// For a caller that knows the key's slot.
    #[inline]
    pub fn hash_in(&self, slot: Slot, key: &[u8]) -> u64 {
        let hash = self.plain.hash(key);
        if self.groups_by_slot { census::stamped(hash, slot) } else { hash }
    }

    #[inline(never)]
    fn grouped_hash(&self, key: &[u8]) -> u64 {
        self.hash_in(Slot::of(key), key)
    }
}

impl From<&KeyHasher> for TableHasher {
    fn from(plain: &KeyHasher) -> Self {
        Self::new(plain.clone(), false)
    }
}

impl From<&TableHasher> for TableHasher {
    fn from(hasher: &TableHasher) -> Self {
        hasher.clone()
    }
}

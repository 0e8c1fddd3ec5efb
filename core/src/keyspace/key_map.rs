//! Side tables by database and key, for the few keys that somebody waits for or watches.

use std::collections::HashMap;

use crate::store::KeyHasher;

/// Invariant: no database's map is empty, so having no entries at all is one cheap check.
pub(super) struct KeyMap<T>(HashMap<usize, HashMap<Box<[u8]>, T, KeyHasher>, KeyHasher>);

impl<T: Default> KeyMap<T> {
    pub fn new(hasher: &KeyHasher) -> Self {
        Self(HashMap::with_hasher(hasher.clone()))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get_mut(&mut self, db: usize, key: &[u8]) -> Option<&mut T> {
        self.0.get_mut(&db)?.get_mut(key)
    }

    pub fn get_or_default(&mut self, db: usize, key: &[u8]) -> &mut T {
        let hasher = self.0.hasher().clone();
        self.0
            .entry(db)
            .or_insert_with(|| HashMap::with_hasher(hasher))
            .entry(key.into())
            .or_default()
    }

    pub fn remove(&mut self, db: usize, key: &[u8]) {
        if self.0.get_mut(&db).is_some_and(|keys| keys.remove(key).is_some() && keys.is_empty()) {
            self.0.remove(&db);
        }
    }

    pub fn in_database(&mut self, db: usize) -> impl Iterator<Item = (&[u8], &mut T)> {
        self.0.get_mut(&db).into_iter().flatten().map(|(key, value)| (&**key, value))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.0.values().flat_map(HashMap::values)
    }
}

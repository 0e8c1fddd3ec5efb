//! The keys that a writable replica's own clients wrote. Its master knows nothing of them, so it expires them itself.

use std::collections::BTreeSet;

use super::Shard;
use crate::Millis;
use crate::pubsub::Notices;

const CHECKS_PER_SWEEP: usize = 1000;

/// Databases and keys. One that is found without a deadline is forgotten.
#[derive(Default)]
pub(super) struct LocalKeys {
    unchecked: BTreeSet<(usize, Box<[u8]>)>,
    checked: BTreeSet<(usize, Box<[u8]>)>,
}

impl LocalKeys {
    #[cold]
    pub fn note(&mut self, db: usize, key: &[u8]) {
        self.checked.insert((db, key.into()));
    }
}

impl Shard {
    pub fn local_key_count(&self) -> usize {
        self.local_keys.unchecked.len() + self.local_keys.checked.len()
    }

    /// Returns whether most of those that it looked at were done with, and more wait.
    pub(super) fn sweep_local_keys(&mut self, now: Millis, notices: &mut Notices) -> bool {
        let LocalKeys { unchecked, checked } = &mut self.local_keys;
        if unchecked.is_empty() {
            std::mem::swap(unchecked, checked);
        }
        let mut kept = 0;
        for _ in 0..CHECKS_PER_SWEEP {
            let Some((db, key)) = self.local_keys.unchecked.pop_first() else { return false };
            let Some(found) = self.stores[db].search(&key) else { continue };
            let value = self.stores[db].value(found);
            if value.has_lapsed(now) {
                self.remove_lapsed(db, found, &key, notices);
            } else if value.deadline().is_some() {
                self.local_keys.checked.insert((db, key));
                kept += 1;
            }
        }
        kept < CHECKS_PER_SWEEP / 2
    }
}

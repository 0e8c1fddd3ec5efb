//! What a script's next run is likely to add to memory, going by its last runs.
//!
//! Its request says nothing of that, and a batch is admitted whole. So a batch takes only as many runs as it has
//! room for, and just one of a script that has yet to be measured.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const UNKNOWN: usize = usize::MAX;
/// A smaller change is not worth a write that all threads share.
const TOLERANCE_BYTES: usize = 256;

pub struct Growth(AtomicUsize);

impl Default for Growth {
    fn default() -> Self {
        Self(AtomicUsize::new(UNKNOWN))
    }
}

impl Growth {
    #[inline]
    pub fn expected_bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    /// The estimate rises at once, and falls by a quarter with each run.
    #[inline]
    pub fn note(&self, bytes: usize) {
        let old = self.expected_bytes();
        let new = if old == UNKNOWN { bytes } else { bytes.max(old - old / 4) };
        if old.abs_diff(new) > TOLERANCE_BYTES {
            self.0.store(new, Relaxed);
        }
    }
}

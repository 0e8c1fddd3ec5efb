//! How much memory the Lua states of all threads hold. As in Redis, it is reported apart from the data's.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// A smaller change is not worth a write that all threads share.
const TOLERANCE_KIB: usize = 16;

static TOTAL_KIB: AtomicUsize = AtomicUsize::new(0);

/// As of the end of each state's last run.
#[inline]
pub fn used_bytes() -> usize {
    TOTAL_KIB.load(Relaxed) * 1024
}

/// One state's part of the total.
#[derive(Default)]
pub(super) struct Gauge {
    kib: usize,
}

impl Gauge {
    pub fn bytes(&self) -> usize {
        self.kib * 1024
    }

    #[inline]
    pub fn follow(&mut self, kib: usize) {
        if self.kib.abs_diff(kib) > TOLERANCE_KIB {
            TOTAL_KIB.fetch_add(kib.wrapping_sub(self.kib), Relaxed);
            self.kib = kib;
        }
    }
}

impl Drop for Gauge {
    fn drop(&mut self) {
        TOTAL_KIB.fetch_sub(self.kib, Relaxed);
    }
}

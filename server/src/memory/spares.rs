//! The buffers that workers keep from one turn to the next.
//!
//! They are bounded, come and go with the traffic of the last second, and hold nothing that a client owns. Counting
//! them would have a burst of reads evict keys, or refuse a write for the sake of the reply before it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

static TOTAL_BYTES: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub fn total_bytes() -> usize {
    TOTAL_BYTES.load(Relaxed)
}

/// One owner's part of the total. In a steady state it writes nothing that threads share.
#[derive(Default)]
pub struct Spare {
    bytes: usize,
}

impl Spare {
    #[inline]
    pub fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            TOTAL_BYTES.fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
            self.bytes = bytes;
        }
    }

    #[inline]
    pub fn raise_to(&mut self, bytes: usize) {
        self.set(bytes.max(self.bytes));
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        self.set(0);
    }
}

//! The buffers that `maxmemory` leaves out. Counting them would have a burst of requests evict keys, or refuse a
//! write for the sake of the reply before it.
//!
//! - **Spares** are what workers keep from one turn to the next. They are bounded, come and go with the traffic of
//!   the last second, and hold nothing that a client owns.
//! - **Read-ahead** is input that was received before its turn, which Redis would have left in the kernel.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub type Spare = Part<0>;
pub type ReadAhead = Part<1>;

static TOTALS: [AtomicUsize; 2] = [const { AtomicUsize::new(0) }; _];

/// One owner's part of a total. In a steady state it writes nothing that threads share.
#[derive(Default)]
pub struct Part<const KIND: usize> {
    bytes: usize,
}

impl<const KIND: usize> Part<KIND> {
    #[inline]
    pub fn total_bytes() -> usize {
        TOTALS[KIND].load(Relaxed)
    }

    #[inline]
    pub fn set(&mut self, bytes: usize) {
        if bytes != self.bytes {
            TOTALS[KIND].fetch_add(bytes.wrapping_sub(self.bytes), Relaxed);
            self.bytes = bytes;
        }
    }

    #[inline]
    pub fn raise_to(&mut self, bytes: usize) {
        self.set(bytes.max(self.bytes));
    }
}

impl<const KIND: usize> Drop for Part<KIND> {
    fn drop(&mut self) {
        self.set(0);
    }
}

//! The messages that tell of evicted keys, while they are on their way.
//!
//! With a few listeners they take more than the keys did. To evict for them would make more of them, until the
//! cache was empty. So they start no eviction for a moment, though writes still wait for them above the ceiling.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use tutti_core::pubsub::Notices;

use crate::insight::Nanos;

/// Enough for every worker to have had a turn. What is left then belongs to a client that reads slowly.
const LIFETIME: Nanos = 20_000_000;
/// The notices themselves, and their copies in ropes that grow by doubling.
const COPIES: usize = 3;
/// What a message has around its name and its body, and its place in the list.
const OVERHEAD_BYTES: usize = 100;

#[derive(Default)]
pub struct Echo {
    bytes: AtomicUsize,
    until: AtomicU64,
}

impl Echo {
    pub fn bytes(&self, now: Nanos) -> usize {
        if now < self.until.load(Relaxed) { self.bytes.load(Relaxed) } else { 0 }
    }

    /// Notes the notices from number `first` on. Only the holder of every shard may call this.
    pub fn note(&self, notices: &Notices, first: usize, now: Nanos) {
        let size = |notice| notices.name(notice).len() + notices.body(notice).len();
        let bytes: usize = notices.list()[first..].iter().map(|it| size(it) + OVERHEAD_BYTES).sum();
        if bytes > 0 {
            self.bytes.store(self.bytes(now).max(COPIES * bytes), Relaxed);
            self.until.store(now + LIFETIME, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_covers_the_new_notices_for_a_moment() {
        let (echo, mut notices) = (Echo::default(), Notices::default());
        notices.monitor_line(&[0; 100_000]);
        echo.note(&notices, 1, 0);
        assert_eq!(echo.bytes(0), 0);
        notices.monitor_line(&[0; 900]);
        echo.note(&notices, 1, 0);
        assert_eq!([echo.bytes(LIFETIME - 1), echo.bytes(LIFETIME)], [3000, 0]);
    }
}

//! Keeping resident memory near `maxmemory`.
//!
//! jemalloc keeps freed pages for a second, and for longer while every core is busy. That is fast, but when the
//! sizes of values shift, old pages and new ones add up. So a thread watches, and returns them early.
//! It also tells how much is stranded: free blocks on pages that other blocks keep in use, which cannot go back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{fs, io, thread};

use rustix::param::page_size;

use super::allocator::{self, Totals};

/// How often it looks while the process is far below the limit, and while it is not.
const FAR: Duration = Duration::from_millis(100);
const NEAR: Duration = Duration::from_millis(10);
/// How far the count moves before it asks what is stranded.
const STEP_BYTES: usize = 64 * 1024;

pub struct Watcher {
    /// Takes each new limit. Zero is none.
    limits: mpsc::Sender<usize>,
    stranded_bytes: Arc<AtomicUsize>,
}

impl Watcher {
    pub fn start() -> io::Result<Self> {
        let (sender, limits) = mpsc::channel();
        let stranded_bytes = Arc::<AtomicUsize>::default();
        let stranded = stranded_bytes.clone();
        thread::Builder::new().name("resident".into()).spawn(move || watch(&limits, &stranded))?;
        Ok(Self { limits: sender, stranded_bytes })
    }

    #[inline]
    pub fn stranded_bytes(&self) -> usize {
        self.stranded_bytes.load(Relaxed)
    }

    pub fn set_limit(&self, limit: usize) {
        self.limits.send(limit).expect("the watcher runs as long as the process");
    }
}

fn watch(limits: &mpsc::Receiver<usize>, stranded: &AtomicUsize) {
    let (mut limit, mut pause, mut lowest, mut last_allocated) = (0, FAR, 0, 0);
    loop {
        match limits.recv_timeout(if limit == 0 { Duration::MAX } else { pause }) {
            Ok(new) => (limit, lowest) = (new, 0),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        let Some(resident) = resident_bytes().filter(|_| limit > 0) else { continue };
        pause = if resident > limit / 2 { NEAR } else { FAR };
        lowest = resident.min(lowest);
        // What the last purge left is not worth another.
        if resident > limit.saturating_add(limit / 8).max(lowest + limit / 32 + (1 << 20)) {
            allocator::purge();
            lowest = resident_bytes().unwrap_or(0);
        }
        // Reading the totals takes a while, and an idle server's do not change.
        let allocated = allocator::allocated_bytes();
        if allocated.abs_diff(last_allocated) > STEP_BYTES {
            last_allocated = allocated;
            let Totals { active, allocated, .. } = Totals::read();
            stranded.store(active.saturating_sub(allocated), Relaxed);
        }
    }
}

/// None where `/proc` cannot be read.
pub fn resident_bytes() -> Option<usize> {
    let statm = fs::read_to_string("/proc/self/statm").ok()?;
    let pages: usize = statm.split(' ').nth(1)?.parse().ok()?;
    Some(pages * page_size())
}

//! Giving memory back where no client waits for it.
//!
//! Workers use every core, so these threads share cores with them, and must yield.
#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, mpsc};
use std::{io, thread};

use tutti_core::keyspace::{Garbage, Shard};

/// A tenth of a busy core, which keeps up because freeing is that much cheaper than filling.
const NICENESS: i32 = 10;

/// Hands what is slow to free to a thread of its own.
pub struct Reclaimer {
    sender: mpsc::Sender<Vec<Garbage>>,
    totals: Arc<Totals>,
}

#[derive(Default)]
struct Totals {
    pending: AtomicUsize,
    freed: AtomicUsize,
}

impl Reclaimer {
    /// Also starts jemalloc's threads, which would not have survived going into the background.
    pub fn start() -> io::Result<Self> {
        thread::spawn(start_purging).join().expect("a panic ends the process")?;
        let ((sender, receiver), totals) =
            (mpsc::channel::<Vec<Garbage>>(), Arc::<Totals>::default());
        let own = totals.clone();
        thread::Builder::new().name("reclaimer".into()).spawn(move || {
            // On Linux this concerns the calling thread alone. If it is refused, pauses are a little longer.
            let _ = rustix::process::nice(NICENESS);
            for garbage in receiver.into_iter().flatten() {
                drop(garbage);
                own.freed.fetch_add(1, Relaxed);
                own.pending.fetch_sub(1, Release);
            }
        })?;
        Ok(Self { sender, totals })
    }

    /// How many values are yet to be freed.
    #[inline]
    pub fn pending(&self) -> usize {
        self.totals.pending.load(Acquire)
    }

    pub fn freed(&self) -> usize {
        self.totals.freed.load(Relaxed)
    }

    pub fn reset_totals(&self) {
        self.totals.freed.store(0, Relaxed);
    }

    #[inline]
    pub fn take_from(&self, shard: &mut Shard) {
        let garbage = shard.take_garbage();
        if !garbage.is_empty() {
            self.totals.pending.fetch_add(garbage.len(), Relaxed);
            self.sender.send(garbage).expect("the reclaimer runs as long as the process");
        }
    }
}

/// Starts the threads that return free pages to the system. They inherit this thread's policy, and so
/// run only on an idle core. Until they do, the allocator can use those pages again.
fn start_purging() -> io::Result<()> {
    // SAFETY: all zeros is a valid `sched_param`, and the one that `SCHED_IDLE` takes.
    unsafe {
        libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_IDLE, &std::mem::zeroed())
    };
    tikv_jemalloc_ctl::background_thread::write(true)
        .map_err(|error| io::Error::other(error.to_string()))
}

//! Waking the workers that wait for the log, the stream or a replica to move.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};

use crate::driver::Waker;

/// By worker: whether it asked to be woken, and how.
pub struct Watchers(Box<[(AtomicBool, Arc<Waker>)]>);

impl Watchers {
    pub fn new(wakers: &[Arc<Waker>]) -> Self {
        Self(wakers.iter().map(|waker| (false.into(), waker.clone())).collect())
    }

    /// The worker must look once more before it sleeps.
    pub fn ask(&self, worker: usize) {
        self.0[worker].0.store(true, SeqCst);
        fence(SeqCst);
    }

    /// For a worker that is awake, and will look by itself.
    #[inline]
    pub fn withdraw(&self, worker: usize) {
        if self.0[worker].0.load(Relaxed) {
            self.0[worker].0.store(false, Relaxed);
        }
    }

    pub fn wake(&self) {
        // Pairs with the fence of a worker that asks.
        fence(SeqCst);
        for (has_asked, waker) in &self.0 {
            if has_asked.load(Relaxed) && has_asked.swap(false, Relaxed) {
                waker.wake();
            }
        }
    }
}

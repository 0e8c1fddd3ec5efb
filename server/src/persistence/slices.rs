//! A background job's way to the shards: exclusive steps, and slices of a snapshot.
//!
//! A shard's thread asks for a slice, the shard's worker copies one in an ordinary step, and the thread encodes it.
//! So a slow disk slows the asking, and nothing piles up but what writes force out of the shard.
//!
//! Invariant: a job that is over touches no shard, so the next one may cut at once.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tutti_core::Millis;
use tutti_core::keyspace::{Keyspace, Shard, Slice};
use tutti_core::store::{Image, Value};
use tutti_persistence::{Outline, Source};

use super::{JobKind, outline};
use crate::server::{Message, Server};

/// How soon a wait notices that its job was cancelled. Whoever did that may be holding every shard.
const CHECK_EVERY: Duration = Duration::from_millis(10);

pub struct Job {
    pub kind: JobKind,
    pub started_at: Millis,
    /// Set if the command that started it made the cut.
    pub(super) cut: Mutex<Option<Cut>>,
    is_over: AtomicBool,
}

pub struct Cut {
    pub outline: Outline,
    pub changes: u64,
}

impl Cut {
    pub fn make(server: &Server, db: &mut Keyspace) -> Self {
        for shard in db.shards_mut() {
            shard.abandon_snapshot();
            shard.begin_snapshot();
        }
        Self { outline: outline(server, db), changes: db.shards().map(Shard::changes).sum() }
    }
}

impl Job {
    pub(super) fn new(kind: JobKind, started_at: Millis) -> Self {
        Self { kind, started_at, cut: Mutex::default(), is_over: false.into() }
    }

    pub fn cancel(&self) {
        self.is_over.store(true, SeqCst);
    }

    pub(super) fn is_over(&self) -> bool {
        self.is_over.load(SeqCst)
    }

    /// Has a worker run an exclusive step, unless the job is cancelled first.
    pub fn exclusively<T: Send + 'static>(
        self: &Arc<Self>,
        server: &Server,
        step: impl FnOnce(&mut Keyspace) -> T + Send + 'static,
    ) -> io::Result<T> {
        let (job, (sender, result)) = (self.clone(), mpsc::channel());
        server.exclusively(move |db| {
            if !job.is_over() {
                _ = sender.send(step(db));
            }
        });
        self.wait_for(&result)
    }

    pub fn sources(self: &Arc<Self>, server: &'static Server) -> Vec<Slices> {
        (0..server.workers.len()).map(|shard| Slices { server, job: self.clone(), shard }).collect()
    }

    fn wait_for<T>(&self, receiver: &Receiver<T>) -> io::Result<T> {
        while !self.is_over() {
            if let Ok(received) = receiver.recv_timeout(CHECK_EVERY) {
                return Ok(received);
            }
        }
        Err(cancelled())
    }
}

pub(super) fn cancelled() -> io::Error {
    io::Error::other("the job was cancelled")
}

/// One shard's keys as they were at the cut.
pub struct Slices {
    server: &'static Server,
    job: Arc<Job>,
    shard: usize,
}

impl Slices {
    fn ask(&self, spare: Image, sender: &Sender<Slice>) {
        let (job, sender) = (self.job.clone(), sender.clone());
        let chore = move |db: &mut Keyspace| {
            if !job.is_over() {
                _ = sender.send(db.any_shard().next_slice(spare));
            }
        };
        self.server.engine.send(self.shard, Message::Chore(Box::new(chore)));
    }
}

impl Source for Slices {
    fn drain(self, mut sink: impl FnMut(usize, Value) -> io::Result<()>) -> io::Result<()> {
        let ((sender, slices), mut spare) = (mpsc::channel(), Image::default());
        let delay =
            Duration::from_micros(self.server.rules().config.rdb_key_save_delay.max(0) as u64);
        self.ask(Image::default(), &sender);
        loop {
            let Slice { mut image, is_last } = self.job.wait_for(&slices)?;
            if !is_last {
                self.ask(spare, &sender);
            }
            for (db, value) in image.values() {
                sink(db, value)?;
                if !delay.is_zero() && !self.job.is_over() {
                    std::thread::sleep(delay);
                }
            }
            if is_last {
                return if self.job.is_over() { Err(cancelled()) } else { Ok(()) };
            }
            // Here, so that freeing the frozen values costs the shard nothing.
            image.clear();
            spare = image;
        }
    }
}

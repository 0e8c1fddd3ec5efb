//! Scripts that run for long: holding other clients, answering `BUSY`, and killing.
//!
//! A batch that is posted behind a script cannot be answered until the script ends. So as soon as
//! one has run for a moment, workers leave requests unread, as Redis does. Past
//! `busy-reply-threshold` they answer them with `BUSY`, without any batch being posted.
//! Reads that were posted already get it too. A write that was may have run, so it waits.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use tutti_core::resp::Args;
use tutti_core::script::ScriptKind;
use tutti_core::{CommandError, Result};

use crate::lock;
use crate::server::Server;

/// How long a script runs before requests are held.
const HOLD_AFTER: Duration = Duration::from_millis(1);

/// How long other scripts are still posted beside it. One that needs its shard then waits, and gets no `BUSY`.
const OVERTAKE_FOR: Duration = Duration::from_millis(50);

/// How workers take requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pace {
    Normal,
    Holding,
    Busy,
}

pub struct SlowScript {
    pub kind: ScriptKind,
    pub since: Instant,
    /// The request that started it.
    pub request: Vec<Vec<u8>>,
    is_busy: AtomicBool,
    has_written: AtomicBool,
    must_stop: AtomicBool,
}

#[derive(Default)]
pub struct SlowScripts {
    running: Mutex<Vec<Arc<SlowScript>>>,
    pace: AtomicU8,
}

impl SlowScripts {
    #[inline]
    pub fn pace(&self) -> Pace {
        [Pace::Normal, Pace::Holding, Pace::Busy][usize::from(self.pace.load(Ordering::Acquire))]
    }

    /// The one that has run longest.
    pub fn first(&self) -> Option<Arc<SlowScript>> {
        self.running().first().cloned()
    }

    pub fn may_be_overtaken(&self) -> bool {
        self.running().first().is_none_or(|script| script.since.elapsed() < OVERTAKE_FOR)
    }

    pub fn busy_error(&self) -> CommandError {
        busy_error(self.first().map_or(ScriptKind::Script, |script| script.kind))
    }

    /// Asks the slow scripts of this kind to stop, as `SCRIPT KILL` and `FUNCTION KILL` do.
    pub fn kill(&self, kind: ScriptKind) -> Result {
        let running = self.running();
        let first = running
            .first()
            .ok_or(CommandError::Fixed("NOTBUSY No scripts in execution right now."))?;
        let harmless =
            || running.iter().filter(|script| !script.has_written.load(Ordering::Acquire));
        if harmless().next().is_none() {
            return Err(CommandError::Fixed(
                "UNKILLABLE Sorry the script already executed write commands against the dataset. You can either \
                 wait the script termination or kill the server in a hard way using the SHUTDOWN NOSAVE command.",
            ));
        }
        let killed = harmless().filter(|script| script.kind == kind);
        match killed.inspect(|script| script.must_stop.store(true, Ordering::Release)).count() {
            0 => Err(busy_error(first.kind)),
            _ => Ok(()),
        }
    }

    fn running(&self) -> MutexGuard<'_, Vec<Arc<SlowScript>>> {
        lock(&self.running)
    }
}

fn busy_error(kind: ScriptKind) -> CommandError {
    CommandError::Fixed(match kind {
        ScriptKind::Script => {
            "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE."
        }
        ScriptKind::Function => {
            "BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE."
        }
    })
}

/// Watches one run of a script. It costs nothing until the script's first [`Self::check`].
pub struct Watchdog {
    server: &'static Server,
    kind: ScriptKind,
    first_check: Option<Instant>,
    slow: Option<Arc<SlowScript>>,
    has_written: bool,
}

impl Watchdog {
    #[inline]
    pub fn new(server: &'static Server, kind: ScriptKind) -> Self {
        Self { server, kind, first_check: None, slow: None, has_written: false }
    }

    #[inline]
    pub fn has_written(&self) -> bool {
        self.has_written
    }

    /// To be called before the script writes. Returns false if it was killed, and so must not.
    #[inline]
    pub fn may_write(&mut self) -> bool {
        if let Some(slow) = &self.slow {
            // Under the lock, so that a kill sees the write or the write sees the kill.
            let _running = self.server.slow_scripts.running();
            if slow.must_stop.load(Ordering::Acquire) {
                return false;
            }
            slow.has_written.store(true, Ordering::Release);
        }
        self.has_written = true;
        true
    }

    /// To be called every fraction of a millisecond. Returns false if the script must stop.
    pub fn check(&mut self, args: &Args) -> bool {
        let since = *self.first_check.get_or_insert_with(Instant::now);
        let (server, elapsed) = (self.server, since.elapsed());
        if elapsed < HOLD_AFTER {
            return true;
        }
        let slow = self.slow.get_or_insert_with(|| {
            let slow = Arc::new(SlowScript {
                kind: self.kind,
                since,
                request: args.from(0).map(Vec::from).collect(),
                is_busy: false.into(),
                has_written: self.has_written.into(),
                must_stop: false.into(),
            });
            change_pace(server, |running| running.push(slow.clone()));
            slow
        });
        if !slow.is_busy.load(Ordering::Relaxed) {
            let threshold = server.rules().config.busy_reply_threshold;
            if threshold == 0 || elapsed < Duration::from_millis(threshold) {
                return true;
            }
            change_pace(server, |_| slow.is_busy.store(true, Ordering::Relaxed));
            tracing::warn!(
                "A script has run for {} ms: other clients get BUSY until it ends",
                elapsed.as_millis()
            );
        }
        crate::worker::turn_while_busy();
        !slow.must_stop.load(Ordering::Acquire)
    }
}

impl Drop for Watchdog {
    #[inline]
    fn drop(&mut self) {
        if let Some(slow) = &self.slow {
            change_pace(self.server, |running| running.retain(|other| !Arc::ptr_eq(other, slow)));
        }
    }
}

fn change_pace(server: &Server, change: impl FnOnce(&mut Vec<Arc<SlowScript>>)) {
    let mut running = server.slow_scripts.running();
    change(&mut running);
    let pace_of = |script: &Arc<SlowScript>| {
        if script.is_busy.load(Ordering::Relaxed) { Pace::Busy } else { Pace::Holding }
    };
    let pace = running.iter().map(pace_of).max().unwrap_or(Pace::Normal);
    if server.slow_scripts.pace.swap(pace as u8, Ordering::AcqRel) != pace as u8 {
        server.release_held();
    }
}

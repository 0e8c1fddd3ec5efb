//! What the server knows of its own work: totals, slow commands, pauses, hot keys and monitors.
//!
//! A batch keeps its own books in plain memory, and its worker enters them here when it has retired.
//! So a command writes to nothing that another thread uses.

pub mod hotkeys;
pub mod latency;
mod load;
pub mod monitor;
mod rates;
mod redaction;
pub mod slowlog;
mod tally;
mod timing;
mod totals;

use std::sync::atomic::AtomicUsize;
use std::sync::{Mutex, MutexGuard};

use hotkeys::Hotkeys;
use latency::Events;
pub use load::{Load, Tenancy};
use rates::Rates;
use slowlog::Slowlog;
pub use tally::Tally;
pub use timing::{Brevity, Nanos};
pub use totals::{CommandTotals, SlowCalls, Totals};
use tutti_core::keyspace::Waiter;
use tutti_core::{CommandError, Millis};

use crate::client::client_of;
use crate::commands::Registry;
use crate::lock;
pub use crate::process::clock;
use crate::server::Server;

/// A lock on cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
pub struct Guarded<T>(Mutex<T>);

impl<T> Guarded<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        lock(&self.0)
    }
}

pub struct Insight {
    pub brevity: Brevity,
    /// By worker.
    pub totals: Box<[Guarded<Totals>]>,
    pub slowlog: Guarded<Slowlog>,
    pub events: Guarded<Events>,
    pub rates: Guarded<Rates>,
    pub hotkeys: Hotkeys,
    /// How many connections are in `MONITOR`. It rises only in an exclusive step.
    pub monitors: AtomicUsize,
}

/// Where a running script reports the commands that it calls.
#[derive(Default)]
pub struct ScriptNotes {
    pub tally: Tally,
    /// How many more bytes of lines monitors can take.
    pub monitor_room: usize,
}

impl Insight {
    pub fn new(registry: &Registry, workers: usize) -> Self {
        Self {
            brevity: Brevity::new(registry),
            totals: (0..workers).map(|_| Guarded::default()).collect(),
            slowlog: Guarded::default(),
            events: Guarded::default(),
            rates: Guarded::default(),
            hotkeys: Hotkeys::default(),
            monitors: AtomicUsize::new(0),
        }
    }

    /// The totals of all workers.
    pub fn sum(&self) -> Totals {
        let mut sum = Totals::default();
        self.totals.iter().for_each(|totals| sum.add(&totals.lock()));
        sum
    }

    pub fn commands_processed(&self) -> u64 {
        self.totals.iter().map(|totals| totals.lock().calls).sum()
    }

    pub fn reset_totals(&self) {
        self.totals.iter().for_each(|totals| *totals.lock() = Totals::default());
        *self.rates.lock() = Rates::default();
    }
}

/// One worker calls this ten times a second.
pub fn tick(server: &Server, now: Millis) {
    let reading = rates::Reading::of(server);
    server.insight.rates.lock().push(reading);
    server.insight.hotkeys.stop_if_due(now);
}

/// Counts a blocked command that an exclusive step answers, with an error or as if it had timed out.
pub fn count_dismissal(server: &Server, waiter: &Waiter, error: Option<&CommandError>) {
    let spec = server.registry.named(&waiter.args()).expect("it ran before");
    let mut totals = server.insight.totals[client_of(waiter).worker()].lock();
    totals.count_calls(spec, 1).failed += u64::from(error.is_some());
    error.inspect(|error| totals.errors.count(&error.message()));
}

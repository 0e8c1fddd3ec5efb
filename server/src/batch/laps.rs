//! A lane's stopwatch. It is read where a timed command starts or ends, and never between brief ones.

use std::ops::Range;
use std::sync::Arc;

use tutti_core::keyspace::{Served, Waiter};
use tutti_core::resp::Request;

use super::recycle;
use crate::insight::latency::Event;
use crate::insight::{Nanos, ScriptNotes, clock};

/// Whose time some steps are.
#[derive(Clone, Copy)]
pub(super) enum Owner {
    /// The brief commands share it.
    Shared,
    /// An index of the ledger's calls.
    Call(u32),
    Housekeeping(Event),
}

/// Consecutive steps of a lane.
#[derive(Clone)]
pub(super) struct Span {
    pub steps: Range<u32>,
    pub owner: Owner,
}

pub(super) struct Lap {
    pub span: Span,
    pub nanos: Nanos,
    pub reply_bytes: usize,
}

/// A blocked command that was answered.
pub(super) struct Service {
    pub waiter: Arc<Waiter>,
    pub nanos: Nanos,
    pub has_failed: bool,
    pub was_refused: bool,
}

/// What running a lane has for the ledger.
#[derive(Default)]
pub(super) struct Laps {
    pub laps: Vec<Lap>,
    pub failed: Vec<Request>,
    pub services: Vec<Service>,
    pub scripts: ScriptNotes,
    /// How many of the lane's spans have begun.
    begun: usize,
    /// The last reading.
    pub time: Nanos,
    reply_bytes: usize,
}

impl Laps {
    /// The span that starts with the first of `left`: the next of `spans`, or the steps before that.
    #[inline]
    pub fn next_span(&mut self, spans: &[Span], left: Range<u32>) -> Span {
        let end = match spans.get(self.begun) {
            Some(span) if span.steps.start == left.start => {
                self.begun += 1;
                return span.clone();
            }
            Some(span) => span.steps.start,
            None => left.end,
        };
        Span { steps: left.start..end, owner: Owner::Shared }
    }

    /// Ends a span, after which the lane's replies have this length.
    #[inline]
    pub fn end_span(&mut self, span: Span, reply_bytes: usize) {
        let (time, before) = (clock(), std::mem::replace(&mut self.reply_bytes, reply_bytes));
        let nanos = time - std::mem::replace(&mut self.time, time);
        self.laps.push(Lap { span, nanos, reply_bytes: reply_bytes - before });
    }

    /// Charges the time since `start` to clients that were served in it, and to no span.
    #[inline]
    pub fn end_serving(&mut self, start: Nanos, served: &[Served]) {
        let nanos = clock() - start;
        self.time += nanos;
        for &Served { ref waiter, ref reply, was_refused } in served {
            let error = reply.error_at(0).inspect(|error| self.scripts.tally.errors.count(error));
            let (waiter, nanos) = (waiter.clone(), nanos / served.len() as u64);
            self.services.push(Service { waiter, nanos, has_failed: error.is_some(), was_refused });
        }
    }

    pub fn note_time_out(&mut self, waiter: &Arc<Waiter>) {
        let waiter = waiter.clone();
        self.services.push(Service { waiter, nanos: 0, has_failed: false, was_refused: false });
    }

    /// Returns the bytes that it keeps.
    pub fn clear(&mut self) -> usize {
        (self.begun, self.reply_bytes) = (0, 0);
        let lists =
            recycle(&mut self.laps) + recycle(&mut self.failed) + recycle(&mut self.services);
        lists + self.scripts.tally.capacity()
    }
}

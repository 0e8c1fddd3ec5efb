//! The steps that one shard, or the joint part, runs for a batch.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use tutti_core::command::{Handler, Piece};
use tutti_core::keyspace::{
    DbIndex, Hint, Keyspace, Lookahead, Served, Sweep, Touch, Tracker, Waiter, Watch,
};
use tutti_core::pubsub::{Notices, Position};
use tutti_core::resp::{Args, Protocol, Reply, Request, Requests};
use tutti_core::{CommandError, Result};

use super::caps::Caps;
use super::laps::{Laps, Span};
use super::tracked::Tracked;
use super::{KEEP_BYTES, Recipient, Subscription, recycle};
use crate::client::{Client, ClientId};
use crate::cluster::routing::Transit;
use crate::commands::Spec;
use crate::insight::{Nanos, ScriptNotes, clock};
use crate::lock;
use crate::memory::spares::Spare;
use crate::rules::Rules;
use crate::server::Chore;

/// Work that routing prepared for one call of a command, such as a script that it looked up.
pub trait Job: Send + Sync {
    fn run(
        &self,
        db: &mut Keyspace,
        args: &Args,
        reply: &mut Reply,
        notes: &mut ScriptNotes,
    ) -> Result;
}

#[derive(Clone, Copy)]
pub(super) enum Task {
    Command(Handler),
    /// One piece of a split command, with the index of its key.
    Piece(Piece, u32),
    /// An index of the lane's errands.
    Errand(u32),
    /// An index of the lane's tracked steps.
    Tracked(u32),
}

/// A step that is too rare to deserve room in every [`Task`].
pub(super) enum Errand {
    Job(Arc<dyn Job>),
    /// A command that may block its client. It counts 1 if it did.
    MayBlock(Handler, Arc<Client>),
    /// Counts 1 if the waiter had not been served.
    Unblock(Arc<Waiter>),
    Watch(Arc<Watch>),
    Unwatch(Arc<Watch>),
    /// Starts a transaction of this many commands. If a watched key changed, it counts 1, and the
    /// transaction's other steps, which are all in this lane, are skipped.
    Guard(Vec<Arc<Watch>>, usize),
    /// A guard too, which fails if the command after it must go to another node.
    KeyCheck(Box<KeyCheck>),
    Count(Subscription),
    Track(ClientId, Option<Arc<Tracker>>),
    /// Active expiry for the shard at this place among those lent. It counts 1 if there is more to do.
    Sweep(usize),
    /// Taken by the step that does it.
    Chore(Mutex<Option<Chore>>),
}

pub struct KeyCheck {
    pub transit: Transit,
    pub spec: &'static Spec,
    pub client: Arc<Client>,
    pub rules: Arc<Rules>,
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub task: Task,
    pub request: Request,
    pub db: DbIndex,
    pub protocol: Protocol,
    pub touch: Touch,
    /// Whether it is of the same transaction as the step before it, so that nobody is served in between.
    pub continues: bool,
    pub position: Position,
    /// How many hints this step and those before it have.
    pub hints_end: u32,
}

/// Where a step's reply ends, and the sum of what it and the steps before it counted.
#[derive(Clone, Copy, Default)]
pub(super) struct End {
    pub mark: usize,
    pub total: usize,
}

#[derive(Default)]
pub(super) struct Output {
    pub reply: Reply,
    /// One before the first step, and one after each that has run.
    pub ends: Vec<End>,
    /// In the order of their steps.
    pub blocked: VecDeque<Arc<Waiter>>,
    pub served: Vec<Served>,
    pub notices: Notices,
    pub laps: Laps,
    /// Whether the last guard failed.
    pub is_skipping: bool,
    /// The connections whose replies were dropped for their size.
    pub overflowed: Vec<Recipient>,
}

/// Aligned so that the shards that run neighbouring lanes share no cache line.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Lane {
    pub steps: Vec<Step>,
    pub hints: Vec<Hint>,
    pub errands: Vec<Errand>,
    pub tracked: Vec<Tracked>,
    /// The steps that are timed on their own, in order.
    pub spans: Vec<Span>,
    /// Locked by whichever thread runs the lane.
    output: Mutex<Output>,
    spare: Spare,
}

impl Lane {
    pub fn weight(&self) -> usize {
        // A script does the work of several commands.
        self.steps.len().max(self.hints.len()) + 4 * self.errands.len()
    }

    pub fn output(&mut self) -> &mut Output {
        self.output.get_mut().expect("a panic ends the process")
    }

    pub fn clear(&mut self) {
        let lists = recycle(&mut self.steps)
            + recycle(&mut self.hints)
            + recycle(&mut self.errands)
            + recycle(&mut self.tracked)
            + recycle(&mut self.spans);
        let output = self.output();
        output.reply.rope.clear(KEEP_BYTES);
        output.is_skipping = false;
        let outputs =
            output.laps.clear() + output.reply.rope.capacity() + recycle(&mut output.ends);
        self.spare.set(lists + outputs);
    }

    /// Runs the steps that have not run yet, and then `last`, which gets the list of served clients.
    /// Returns when it ran.
    pub fn run(
        &self,
        db: &mut Keyspace,
        requests: &Requests,
        monitor_room: usize,
        caps: &Caps,
        last: &mut dyn FnMut(&mut Keyspace, &mut Vec<Served>),
    ) -> Range<Nanos> {
        let start = clock();
        let output = &mut *lock(&self.output);
        db.swap_notices(&mut output.notices);
        if output.ends.is_empty() {
            output.ends.push(End::default());
        }
        let done = output.ends.len() - 1;
        let (mut lookahead, mut total) = (Lookahead::new(db, &self.hints), output.ends[done].total);
        let reports_effects = db.settings().reports_effects;
        (output.laps.time, output.laps.scripts.monitor_room) = (start, monitor_room);
        let mut next_check = caps.first_check();
        let mut left = done as u32..self.steps.len() as u32;
        while !left.is_empty() {
            let span = output.laps.next_span(&self.spans, left.clone());
            for step in &self.steps[left.start as usize..span.steps.end as usize] {
                if !step.continues {
                    if db.has_ready_keys() {
                        output.serve_blocked(db);
                    }
                    output.is_skipping = false;
                }
                if !output.is_skipping {
                    lookahead.advance(db, step.hints_end as usize);
                    total += self.run_step(step, db, requests, output);
                    if reports_effects {
                        db.end_command(&requests.args(step.request));
                    }
                }
                if output.reply.mark() > next_check {
                    next_check = caps.enforce(self, output);
                }
                output.ends.push(End { mark: output.reply.mark(), total });
            }
            left.start = span.steps.end;
            output.laps.end_span(span, output.reply.rope.len());
        }
        let before = output.served.len();
        last(db, &mut output.served);
        if output.served.len() > before {
            output.laps.end_serving(output.laps.time, &output.served[before..]);
        }
        db.swap_notices(&mut output.notices);
        start..output.laps.time
    }

    /// Returns what the step counted.
    #[inline(always)]
    pub fn run_step(
        &self,
        step: &Step,
        db: &mut Keyspace,
        requests: &Requests,
        output: &mut Output,
    ) -> usize {
        db.act_for(step.db, step.touch);
        db.notices().position = step.position;
        let reply = &mut output.reply;
        reply.protocol = step.protocol;
        let (args, mark) = (requests.args(step.request), reply.mark());
        let result = match step.task {
            Task::Command(handler) => handler(db, &args, reply),
            Task::Piece(piece, key) => return piece(db, &args, key as usize, reply),
            Task::Tracked(index) => {
                return self.tracked[index as usize].run(self, step, db, requests, output);
            }
            Task::Errand(index) => match self.errands[index as usize].run(db, &args, output) {
                Ok(counts) => return counts.into(),
                Err(error) => Err(error),
            },
        };
        if let Err(error) = result {
            output.fail(db, step, mark, &error);
        }
        0
    }
}

impl Output {
    #[cold]
    fn fail(&mut self, db: &mut Keyspace, step: &Step, mark: usize, error: &CommandError) {
        db.fail(&mut self.reply, mark, error);
        if let Some(message) = self.reply.error_at(mark) {
            self.laps.scripts.tally.errors.count(message);
            self.laps.failed.push(step.request);
        }
    }

    #[inline(never)]
    fn serve_blocked(&mut self, db: &mut Keyspace) {
        let (start, before) = (clock(), self.served.len());
        db.serve_blocked(&mut self.served);
        self.laps.end_serving(start, &self.served[before..]);
    }
}

impl Errand {
    /// Returns whether it counts.
    #[inline(never)]
    fn run(&self, db: &mut Keyspace, args: &Args, output: &mut Output) -> Result<bool> {
        let reply = &mut output.reply;
        match self {
            Self::Job(job) => job.run(db, args, reply, &mut output.laps.scripts)?,
            Self::MayBlock(handler, client) => {
                let mark = reply.mark();
                match db.run_blocking(*handler, args, reply) {
                    Err(CommandError::Blocked(wait)) => {
                        reply.rope.truncate(mark);
                        output.blocked.push_back(db.block(
                            client.clone(),
                            *handler,
                            args,
                            reply.protocol,
                            *wait,
                        ));
                        return Ok(true);
                    }
                    result => result?,
                }
            }
            Self::Unblock(waiter) => {
                let was_waiting = db.unblock(waiter);
                if was_waiting && waiter.wait.deadline.is_some_and(|deadline| deadline <= db.now())
                {
                    output.laps.note_time_out(waiter);
                }
                return Ok(was_waiting);
            }
            Self::Watch(watch) => db.watch(watch),
            Self::Unwatch(watch) => db.unwatch(watch),
            Self::Guard(watches, commands) => {
                output.is_skipping = !watches.iter().all(|watch| db.is_unchanged(watch));
                if output.is_skipping {
                    reply.null_array()
                } else {
                    reply.array(*commands)
                }
                return Ok(output.is_skipping);
            }
            Self::KeyCheck(check) => {
                let KeyCheck { transit, spec, client, rules } = &**check;
                if let (Err(refusal), Some(routes)) =
                    (transit.check(db, [(&spec.meta, *args)]), &rules.routes)
                {
                    let (error, tally) =
                        (refusal.to_error(routes, client), &mut output.laps.scripts.tally);
                    tally.of(spec).rejected += 1;
                    tally.errors.count(&error.message());
                    reply.error(&error);
                    output.is_skipping = true;
                }
                return Ok(output.is_skipping);
            }
            Self::Count(change) => db.count_subscriber(change.scope, &change.name, change.joins),
            Self::Track(client, tracker) => db.set_tracker(*client, tracker.as_ref()),
            Self::Chore(chore) => {
                let chore = lock(chore).take();
                chore.expect("a step runs once")(db);
            }
            Self::Sweep(place) => return Ok(db.sweep(*place) == Sweep::Behind),
        }
        Ok(false)
    }
}

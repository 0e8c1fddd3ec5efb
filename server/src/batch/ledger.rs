//! A batch's own books: which commands it has, and how long they took.
//!
//! Routing counts a brief command and lists any other, with spans for its steps. The lanes time the
//! spans. Once they have run, the books are [settled](Batch::settle) into the worker's totals.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tutti_core::command::Flag;
use tutti_core::keyspace::{Author, DbIndex};
use tutti_core::pubsub::{Notices, Position};
use tutti_core::resp::{Args, Request, Requests};

use super::lane::Lane;
use super::laps::{Lap, Owner, Service, Span};
use super::stitch::Stitch;
use super::{Batch, recycle};
use crate::client::{Client, client_of};
use crate::commands::{Action, Spec};
use crate::insight::latency::Event;
use crate::insight::{Brevity, Nanos, SlowCalls, Tally, Totals, clock, monitor, slowlog};

use crate::replication::note_failed_effect;

/// No threshold that brief commands can pass is below this.
const STALL: Nanos = 1_000_000;
/// Among brief commands that were slow together, one that moved this much is the reason.
const HEAVY_BYTES: usize = 1 << 20;

pub struct Ledger {
    /// The brief calls, and what was refused or failed in routing.
    pub tally: Tally,
    brevity: &'static Brevity,
    /// How many bytes of lines monitors can take.
    pub(super) monitor_room: usize,
    calls: Vec<TimedCall>,
    /// How many of them are in the totals.
    settled: usize,
    /// Whose steps those below each number are.
    callers: Vec<(usize, Arc<Client>)>,
    /// The lane and the step of the guard that the calls being routed depend on.
    guard: Option<(usize, u32)>,
    pub(super) opened_at: Nanos,
    /// When its routing ended.
    pub(super) sealed_at: Nanos,
}

struct TimedCall {
    spec: &'static Spec,
    request: Request,
    db: DbIndex,
    position: Position,
    guard: Option<(usize, u32)>,
    nanos: Nanos,
    reply_bytes: usize,
    has_blocked: bool,
}

impl Default for Ledger {
    fn default() -> Self {
        Self {
            tally: Tally::default(),
            brevity: Brevity::NONE,
            monitor_room: 0,
            calls: Vec::new(),
            settled: 0,
            callers: Vec::new(),
            guard: None,
            opened_at: 0,
            sealed_at: 0,
        }
    }
}

impl Ledger {
    #[inline(always)]
    pub fn is_brief(&self, spec: &Spec, args: &Args) -> bool {
        self.brevity.covers(spec, args.len())
    }

    /// Has the calls that a guard may skip listed, so that they count only if they run.
    pub(super) fn enter_guard(&mut self, lane: usize, step: u32) {
        (self.guard, self.brevity) = (Some((lane, step)), Brevity::NONE);
    }

    pub fn seal(&mut self) {
        self.sealed_at = clock();
    }

    /// Returns the bytes that it keeps.
    pub(super) fn clear(&mut self) -> usize {
        self.settled = 0;
        recycle(&mut self.calls) + recycle(&mut self.callers) + self.tally.capacity()
    }

    fn caller_of(&self, position: Position) -> Option<&Client> {
        let index = self.callers.partition_point(|(end, _)| *end <= position.step());
        self.callers.get(index).map(|(_, client)| &**client)
    }
}

impl Batch {
    /// Decides what is measured of the commands that are about to be routed.
    pub fn open_ledger(&mut self) {
        let (insight, ledger) = (&self.server.insight, &mut self.ledger);
        // A monitor that is sent more than its limit is closed, so further lines are of no use.
        let limit = self.rules.config.client_output_buffer_limit.pubsub.hard_bytes;
        let room = if limit == 0 { usize::MAX } else { limit };
        ledger.monitor_room = if insight.monitors.load(Relaxed) > 0 { room } else { 0 };
        ledger.opened_at = clock();
        ledger.sealed_at = ledger.opened_at;
        self.leave_guard();
    }

    pub(super) fn leave_guard(&mut self) {
        let insight = &self.server.insight;
        self.ledger.guard = None;
        self.ledger.brevity =
            if self.is_alone { Brevity::NONE } else { insight.brevity_under(&self.rules.config) };
    }

    /// Says whose the steps since the last such call are, and in an exclusive step, those to come.
    #[inline]
    pub fn note_caller(&mut self, client: Arc<Client>) {
        self.ledger.callers.push((if self.is_alone { usize::MAX } else { self.steps }, client));
    }

    /// Counts a brief command, whose steps are those from number `first` on.
    #[inline(always)]
    pub fn count_call(&mut self, spec: &'static Spec, first: usize) {
        let count = self.ledger.tally.of(spec);
        count.calls += 1;
        count.further_steps += (self.steps - first).saturating_sub(1) as u64;
    }

    /// Lists a command, and has its steps timed: those from number `first` on.
    #[inline(never)]
    pub fn time_call(&mut self, spec: &'static Spec, request: Request, db: DbIndex, first: usize) {
        let owner = Owner::Call(self.ledger.calls.len() as u32);
        match self.plan.last() {
            Some(Stitch::Copy { lane, steps }) if self.steps == first + 1 => {
                self.lanes[*lane].spans.push(Span { steps: steps.end - 1..steps.end, owner });
            }
            _ => {
                for lane in self.parts.iter().copied().chain([self.joint_lane()]) {
                    let Lane { steps, spans, .. } = &mut self.lanes[lane];
                    let start = steps.partition_point(|step| step.position.step() < first);
                    let steps = start as u32..steps.len() as u32;
                    spans.extend((!steps.is_empty()).then_some(Span { steps, owner }));
                }
            }
        }
        self.list_call(spec, request, db, first, 0);
    }

    /// Lists a command that ran while it was routed. It comes after the steps that it placed.
    pub fn note_call(&mut self, spec: &'static Spec, request: Request, db: DbIndex, nanos: Nanos) {
        self.list_call(spec, request, db, self.steps, nanos);
        self.steps += 1;
    }

    #[inline]
    fn list_call(
        &mut self,
        spec: &'static Spec,
        request: Request,
        db: DbIndex,
        step: usize,
        nanos: Nanos,
    ) {
        let (position, guard) = (Position::new(step, self.follows_joint), self.ledger.guard);
        self.ledger.calls.push(TimedCall {
            spec,
            request,
            db,
            position,
            guard,
            nanos,
            reply_bytes: 0,
            has_blocked: false,
        });
    }

    /// Has a step that is no command's timed as a cause of pauses.
    pub(super) fn time_housekeeping(&mut self, lane: usize, step: u32, event: Event) {
        self.lanes[lane]
            .spans
            .push(Span { steps: step..step + 1, owner: Owner::Housekeeping(event) });
    }

    #[inline]
    fn was_skipped(&mut self, call: usize) -> bool {
        self.ledger.calls[call]
            .guard
            .is_some_and(|(lane, step)| self.count(lane, step..step + 1) > 0)
    }

    /// The lines for monitors of all but scripts' commands.
    pub(super) fn monitor_lines(&mut self) -> Notices {
        let mut notices = Notices::default();
        for index in 0..self.ledger.calls.len() {
            if self.was_skipped(index) {
                continue;
            }
            let TimedCall { spec, request, db, position, .. } = self.ledger.calls[index];
            let Some(client) = self.ledger.caller_of(position) else { continue };
            notices.position = position;
            let line = monitor::line(db, &client.source(), spec, &self.requests.args(request));
            line.inspect(|line| notices.monitor_line(line));
        }
        notices
    }

    /// Enters what has run into the totals. All that was placed must have.
    pub fn settle(&mut self, requests: &Requests) {
        let server = self.server;
        let totals = &mut *server.insight.totals[self.home].lock();
        let (mut shared_nanos, mut shared_steps) = (0, 0);
        for index in 0..=self.parts.len() {
            let lane = self.parts.get(index).copied().unwrap_or(self.joint_lane());
            let mut laps = std::mem::take(&mut self.lanes[lane].output().laps.laps);
            for Lap { span: Span { steps, owner }, nanos, reply_bytes } in laps.drain(..) {
                match owner {
                    Owner::Shared => {
                        shared_nanos += nanos;
                        shared_steps += steps.len() as u64;
                        if nanos >= STALL {
                            self.explain_stall(totals, requests, lane, steps, nanos);
                        }
                    }
                    Owner::Call(call) => {
                        let may_block = self.ledger.calls[call as usize].spec.has(Flag::Blocking);
                        let has_blocked = may_block && self.count(lane, steps) > 0;
                        let call = &mut self.ledger.calls[call as usize];
                        call.nanos += nanos;
                        call.reply_bytes += reply_bytes;
                        call.has_blocked = has_blocked;
                    }
                    Owner::Housekeeping(event) => {
                        server.insight.note_pause(&self.rules.config, event, nanos)
                    }
                }
            }
            let output = &mut self.lanes[lane].output().laps;
            output.laps = laps;
            totals.take(&mut output.scripts.tally, |_, _, _, _| {});
            for request in output.failed.drain(..) {
                let (registry, args) = (&server.registry, requests.args(request));
                let spec =
                    registry.named(&args).or_else(|| Some(registry.resolve_declared(&args)?.0));
                let spec = spec.expect("it was resolved before");
                totals.of(spec.id).failed += 1;
                if self.admission.restraints.author == Author::Master {
                    note_failed_effect(server, &self.rules.config, spec.meta.name);
                }
            }
        }
        let Ledger { tally, opened_at, sealed_at, .. } = &mut self.ledger;
        totals.take(tally, |spec, command, calls, steps| {
            let nanos = match spec.run {
                Some(Action::Data(_)) => shared_nanos * steps / shared_steps.max(steps),
                _ => (*sealed_at - *opened_at) * calls / (self.steps as u64).max(calls),
            };
            command.spend(nanos, calls, self.rules.config.latency_tracking);
        });
        if self.ledger.settled < self.ledger.calls.len() {
            self.settle_calls(totals, requests);
        }
        self.settle_services(totals);
    }

    fn settle_calls(&mut self, totals: &mut Totals, requests: &Requests) {
        let first = std::mem::replace(&mut self.ledger.settled, self.ledger.calls.len());
        let (hotkeys, mut surveyed) = (&self.server.insight.hotkeys, Vec::new());
        let is_surveyed = hotkeys.is_tracking();
        for index in first..self.ledger.settled {
            if self.was_skipped(index) {
                continue;
            }
            let call @ &TimedCall { spec, nanos, .. } = &self.ledger.calls[index];
            // One that blocked is counted and judged when it is answered.
            if !call.has_blocked {
                totals.count_calls(spec, 1).spend(nanos, 1, self.rules.config.latency_tracking);
            }
            if !call.has_blocked
                && self.may_be_slow(nanos)
                && let Some(client) = self.ledger.caller_of(call.position)
            {
                self.judge(totals, client, spec, &requests.args(call.request), nanos);
            }
            if is_surveyed {
                surveyed.push((spec, requests.args(call.request), nanos, call.reply_bytes));
            }
        }
        if is_surveyed {
            hotkeys.enter(surveyed.into_iter());
        }
    }

    fn settle_services(&mut self, totals: &mut Totals) {
        for lane in self.parts.iter().copied().chain([self.joint_lane()]) {
            if self.lanes[lane].output().laps.services.is_empty() {
                continue;
            }
            let services = std::mem::take(&mut self.lanes[lane].output().laps.services);
            for Service { waiter, nanos, has_failed, was_refused } in services {
                let args = waiter.args();
                let spec = self.server.registry.named(&args).expect("it ran before");
                if was_refused {
                    totals.of(spec.id).rejected += 1;
                    continue;
                }
                let command = totals.count_calls(spec, 1);
                command.failed += u64::from(has_failed);
                command.spend(nanos, 1, self.rules.config.latency_tracking);
                self.judge(totals, client_of(&waiter), spec, &args, nanos);
            }
        }
    }

    /// Finds the one among brief steps that made them slow. If none stands out, the thread was held up.
    #[cold]
    fn explain_stall(
        &mut self,
        totals: &mut Totals,
        requests: &Requests,
        lane: usize,
        steps: std::ops::Range<u32>,
        nanos: Nanos,
    ) {
        let is_alone = steps.len() == 1;
        let weigh = |index: u32| {
            let (lane, index) = (&mut self.lanes[lane], index as usize);
            let (step, ends) = (lane.steps[index], &lane.output().ends);
            let request_bytes: usize = requests.args(step.request).from(0).map(<[u8]>::len).sum();
            (request_bytes + ends[index + 1].mark - ends[index].mark, step)
        };
        let heaviest = steps.map(weigh).max_by_key(|(bytes, _)| *bytes);
        if let Some((_, step)) = heaviest.filter(|(bytes, _)| is_alone || *bytes >= HEAVY_BYTES)
            && let args = requests.args(step.request)
            && let Some(spec) = args.get(0).and_then(|_| self.server.registry.named(&args))
            && let Some(client) = self.ledger.caller_of(step.position)
        {
            self.judge(totals, client, spec, &args, nanos);
        } else {
            self.server.insight.note_pause(&self.rules.config, Event::FastCommand, nanos);
        }
    }

    #[inline]
    fn may_be_slow(&self, nanos: Nanos) -> bool {
        nanos >= STALL || nanos / 1000 >= self.rules.config.slowlog_log_slower_than as u64
    }

    /// Holds a command's time against the thresholds.
    fn judge(&self, totals: &mut Totals, client: &Client, spec: &Spec, args: &Args, nanos: Nanos) {
        let (insight, config) = (&self.server.insight, &self.rules.config);
        let event = if spec.has(Flag::Fast) { Event::FastCommand } else { Event::Command };
        insight.note_pause(config, event, nanos);
        if slowlog::takes(config, spec, nanos) {
            totals.of(spec.id).slow.add(SlowCalls { count: 1, nanos, longest: nanos });
            insight.slowlog.lock().push(config, client, spec, args, nanos);
        }
    }
}

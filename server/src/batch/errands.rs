//! Placing what is not a plain command: transactions, watches, subscriptions and housekeeping.

use std::sync::Arc;

use tutti_core::keyspace::{Waiter, Watch};
use tutti_core::pubsub::Scope;
use tutti_core::resp::{Args, Request};
use tutti_core::slot::Slot;

use super::Batch;
use super::lane::{Errand, Job, KeyCheck, Step, Task};
use super::stitch::{Question, Recipient, Stitch};
use crate::client::Session;
use crate::commands::Spec;
use crate::insight::latency::Event;
use crate::server::Chore;

/// What routing prepared for one call of a command.
pub struct Plan {
    pub job: Arc<dyn Job>,
    /// Whether it needs every shard, and not just those of its declared keys.
    pub reaches_everywhere: bool,
    pub may_write: bool,
    /// How much memory it is likely to add.
    pub growth_bytes: usize,
}

/// A connection joining or leaving a channel or a pattern.
#[derive(Clone)]
pub struct Subscription {
    pub scope: Scope,
    pub name: Arc<[u8]>,
    pub joins: bool,
}

impl Batch {
    pub fn place_plan(
        &mut self,
        args: &Args,
        request: Request,
        spec: &Spec,
        plan: Plan,
        session: &Session,
    ) {
        if plan.reaches_everywhere {
            self.lane_for_all();
        }
        // Its declared keys are worth prefetching either way.
        let lane = self.lane_for_keys(args, &spec.meta, session.db);
        let task = self.errand(lane, Errand::Job(plan.job));
        self.push(lane, Step::new(task, request, session));
    }

    /// Starts steps that are one atomic whole. They may be spread over the shards' lanes, where the
    /// agreed order makes them atomic, but if any could be joint, all must be.
    pub fn begin_transaction(&mut self, is_joint: bool) {
        self.follows_joint |= is_joint && self.shard_count() > 1;
        self.transaction_start = self.steps;
    }

    /// Makes the rest of a joint transaction depend on its watches, and starts its reply.
    pub fn place_guard(&mut self, watches: Vec<Arc<Watch>>, commands: usize, session: &Session) {
        let lane = self.lane_for_slots(watches.iter().map(|watch| Slot::of(&watch.key)));
        let guard = self.errand(lane, Errand::Guard(watches, commands));
        self.ledger.enter_guard(lane, self.lanes[lane].steps.len() as u32);
        self.push_question(
            lane,
            Step::new(guard, Request::default(), session),
            Question::DidGuardFail,
        );
    }

    /// Makes the rest of a joint transaction, which is one command, depend on where that command's keys are.
    pub fn place_key_check(
        &mut self,
        args: &Args,
        request: Request,
        check: KeyCheck,
        session: &Session,
    ) {
        let lane = self.lane_for_keys(args, &check.spec.meta, session.db);
        let guard = self.errand(lane, Errand::KeyCheck(Box::new(check)));
        self.ledger.enter_guard(lane, self.lanes[lane].steps.len() as u32);
        self.push_question(lane, Step::new(guard, request, session), Question::DidGuardFail);
    }

    pub fn end_transaction(&mut self) {
        let start = std::mem::replace(&mut self.transaction_start, usize::MAX);
        self.note_whole(start..self.steps);
    }

    /// Ends what a failed guard drops.
    pub fn end_guard(&mut self) {
        self.plan.push(Stitch::EndOfGuard);
        self.leave_guard();
    }

    pub fn place_watch(&mut self, watch: Arc<Watch>) {
        let lane = self.lane_for_slots([Slot::of(&watch.key)]);
        self.push_silent(lane, Errand::Watch(watch));
    }

    /// Ends a watch that began in an earlier batch.
    pub fn place_unwatch(&mut self, watch: Arc<Watch>) {
        let lane = Slot::of(&watch.key).shard(self.shard_count());
        self.push_silent(lane, Errand::Unwatch(watch));
    }

    /// Changes a subscription: on the shards, which count it, and on the worker, which delivers to it.
    pub fn place_subscription(&mut self, change: Subscription, session: &Session) {
        let lanes = if change.scope == Scope::Pattern {
            self.lanes_for_each_shard()
        } else {
            let lane = self.lane_for_slots([Slot::of(&change.name)]);
            lane..lane + 1
        };
        self.hear(session.protocol);
        if !session.subscriptions.is_written_off {
            lanes.for_each(|lane| _ = self.push_silent(lane, Errand::Count(change.clone())));
        }
        self.plan.push(Stitch::Subscription(change));
    }

    pub fn place_monitoring(&mut self, starts: bool, session: &Session) {
        self.hear(session.protocol);
        self.plan.push(Stitch::Monitoring(starts));
    }

    /// Takes a blocked client off its queues, unless it is served first.
    pub fn place_unblock(&mut self, recipient: Recipient, waiter: Arc<Waiter>) {
        self.begin(recipient);
        let args = waiter.args();
        let lane =
            self.lane_for_slots(waiter.wait.keys.clone().map(|index| Slot::of(args.bytes(index))));
        let task = self.errand(lane, Errand::Unblock(waiter));
        self.push_question(lane, Step::of_nobody(task), Question::WasUnblocked);
    }

    pub fn place_sweep(&mut self, shard: usize) {
        let rules = self.rules.clone();
        // A stream that lapses wakes its readers.
        let (lane, place) = if rules.ties.shards().contains(&shard) {
            (self.borrow(rules.ties.shards().iter().copied()), shard)
        } else {
            (shard, 0)
        };
        let step = self.push_silent(lane, Errand::Sweep(place));
        self.time_housekeeping(lane, step, Event::ExpireCycle);
        self.sweep = Some((lane, step));
    }

    pub fn place_chore(&mut self, shard: usize, chore: Chore, event: Event) {
        let step = self.push_silent(shard, Errand::Chore(Some(chore).into()));
        self.time_housekeeping(shard, step, event);
    }

    pub fn place_joint_chore(&mut self, chore: Chore, event: Event) {
        let lane = self.lane_for_all();
        self.place_chore(lane, chore, event);
    }

    pub(super) fn errand(&mut self, lane: usize, errand: Errand) -> Task {
        let errands = &mut self.lanes[lane].errands;
        errands.push(errand);
        Task::Errand(errands.len() as u32 - 1)
    }

    pub(super) fn push_question(&mut self, lane: usize, step: Step, question: Question) {
        let step = self.push_unplanned(lane, step);
        self.plan.push(Stitch::Question { lane, step, question });
    }

    /// Adds a step that replies nothing, and returns its index.
    pub(super) fn push_silent(&mut self, lane: usize, errand: Errand) -> u32 {
        let task = self.errand(lane, errand);
        self.push_unplanned(lane, Step::of_nobody(task))
    }
}

//! A batch: the commands that a worker read in one turn, from routing to replies.
//!
//! It has a lane of steps for each shard and one for the joint part. A plan says how the lanes'
//! outputs are stitched back into each connection's order. Batches are reused, so in a steady
//! state none of this allocates.

mod caps;
mod errands;
mod lane;
mod laps;
mod ledger;
mod record;
mod route;
mod stitch;
mod tracked;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use caps::Caps;
pub use errands::{Plan, Subscription};
use lane::Lane;
pub use lane::{Job, KeyCheck};
use ledger::Ledger;
pub use record::Gate;
use record::Record;
pub use route::{Flow, untied_slots};
use stitch::Stitch;
pub use stitch::{Listener, Outcome, Recipient, Replies};
use tutti_core::Millis;
use tutti_core::keyspace::{Keyspace, Lent, Served, Shard, Watch};
use tutti_core::pubsub::Notices;
use tutti_core::resp::{Reply, Requests};
use tutti_core::slot::Slot;

use crate::admission::Admission;
use crate::insight::clock;
use crate::insight::latency::Event;
use crate::memory::spares::Spare;
use crate::rules::Rules;
use crate::server::{Message, Server};
use crate::{engine, memory, persistence};

/// The most memory that one of a batch's buffers keeps for the next turn.
const KEEP_BYTES: usize = 512 * 1024;

pub struct Batch {
    server: &'static Server,
    home: usize,
    pub rules: Arc<Rules>,
    pub admission: Admission,
    pub gate: Gate,
    pub ledger: Ledger,
    pub requests: Requests,
    /// The replies that the worker gave while routing.
    pub local: Reply,
    /// Watches that its commands ended. A later batch takes them off their shards.
    pub stale_watches: Vec<Arc<Watch>>,
    /// One for each shard, and then the joint one.
    lanes: Box<[Lane]>,
    parts: Vec<usize>,
    joint_shards: Vec<usize>,
    /// By shard.
    is_joint_shard: Box<[bool]>,
    borrows_ties: bool,
    goes_by_slots: bool,
    /// Scratch space for the keys of one command, by index.
    keys: Vec<(usize, Slot)>,
    plan: Vec<Stitch>,
    /// The lane and the step of its sweep.
    sweep: Option<(usize, u32)>,
    /// What its lanes left for connections that listen, once they have all run.
    notices: Option<Arc<Notices>>,
    steps: usize,
    /// Whether the connection that is being routed has a joint command here, which the rest must follow.
    follows_joint: bool,
    /// The number of the first step of the transaction that is being routed, or the maximum.
    transaction_start: usize,
    /// The steps of each transaction and split command, if effects are reported.
    wholes: Vec<Range<usize>>,
    caps: Caps,
    spare: Spare,
    /// The arena's part, which is known before it runs.
    spare_arena: Spare,
    is_alone: bool,
    record: Record,
}

impl Batch {
    pub fn new(server: &'static Server, home: usize, rules: Arc<Rules>) -> Self {
        let shards = rules.config.shards;
        Self {
            server,
            home,
            goes_by_slots: shards > 1 || rules.config.cluster_enabled,
            rules,
            admission: Admission::default(),
            gate: Gate::default(),
            ledger: Ledger::default(),
            requests: Requests::default(),
            local: Reply::default(),
            stale_watches: Vec::new(),
            lanes: (0..=shards).map(|_| Lane::default()).collect(),
            parts: Vec::new(),
            joint_shards: Vec::new(),
            is_joint_shard: vec![false; shards].into(),
            borrows_ties: false,
            keys: Vec::new(),
            plan: Vec::new(),
            sweep: None,
            notices: None,
            steps: 0,
            follows_joint: false,
            transaction_start: usize::MAX,
            wholes: Vec::new(),
            caps: Caps::default(),
            spare: Spare::default(),
            spare_arena: Spare::default(),
            is_alone: false,
            record: Record::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.plan.is_empty() && self.steps == 0
    }

    pub fn steps(&self) -> usize {
        self.steps
    }

    /// How much its lanes wrote, leaving out shared strings.
    pub fn reply_bytes(&mut self) -> usize {
        let lanes = self.parts.iter().copied().chain([self.joint_lane()]);
        lanes.map(|lane| self.lanes[lane].output().reply.mark()).sum()
    }

    /// Starts routing another connection's commands.
    pub fn begin(&mut self, recipient: Recipient) {
        self.plan.push(Stitch::For(recipient));
        self.follows_joint = false;
    }

    /// Ends a connection's share, and tells whether there is anything in it.
    pub fn end(&mut self) -> bool {
        self.plan.pop_if(|last| matches!(last, Stitch::For(_))).is_none()
    }

    /// Ends routing.
    pub fn seal(&mut self) {
        self.spare_arena.set(self.requests.capacity());
        self.ledger.seal();
    }

    /// Starts a share that is never posted, but runs in an exclusive step with [`Self::run_alone`].
    pub fn begin_alone(&mut self, recipient: Option<Recipient>) {
        recipient.into_iter().for_each(|recipient| self.begin(recipient));
        self.is_alone = true;
        self.open_ledger();
        self.lane_for_all();
    }

    /// Runs what was placed since the last call, and then `last`. Returns false if a guard failed.
    pub fn run_alone(
        &mut self,
        requests: &Requests,
        shards: &mut Lent,
        now: Millis,
        last: &mut dyn FnMut(&mut Keyspace, &mut Vec<Served>),
    ) -> bool {
        let lane = self.lane_for_all();
        self.enlist(lane);
        self.run(lane, requests, shards, now, last);
        !self.lanes[lane].output().is_skipping
    }

    /// Ends such a share.
    pub fn end_alone(&mut self, requests: &Requests, shards: &mut Lent, now: Millis) {
        let server = self.server;
        self.run_alone(requests, shards, now, &mut |_, _| {});
        // The step may have been slow, and a key that lapsed meanwhile must serve nobody.
        self.run_alone(requests, shards, crate::server::now(), &mut |db, served| {
            end_lane(server, db, served)
        });
        let held = clock() - self.ledger.opened_at;
        server.shards.iter().for_each(|shard| shard.load.lent.add_lane(held, 0));
    }

    /// Ends the batch with a step of eviction.
    pub fn place_eviction(&mut self) {
        let (server, config) = (self.server, self.rules.config.clone());
        self.place_joint_chore(
            Box::new(move |db| memory::evict(server, db, &config)),
            Event::EvictionCycle,
        );
    }

    pub fn clear(&mut self) {
        let joint = self.joint_lane();
        for lane in self.parts.drain(..).chain([joint]) {
            self.lanes[lane].clear();
        }
        self.joint_shards.drain(..).for_each(|shard| self.is_joint_shard[shard] = false);
        self.requests.clear(KEEP_BYTES);
        self.local.rope.clear(KEEP_BYTES);
        self.spare_arena.set(self.requests.capacity());
        let buffers = self.local.rope.capacity();
        let lists = self.ledger.clear() + recycle(&mut self.plan) + recycle(&mut self.wholes);
        self.spare.set(size_of::<Self>() + size_of_val(&*self.lanes) + buffers + lists);
        self.caps.clear();
        (self.is_alone, self.gate) = (false, Gate::default());
        (self.steps, self.borrows_ties, self.sweep) = (0, false, None);
    }

    #[inline(always)]
    fn shard_count(&self) -> usize {
        self.is_joint_shard.len()
    }

    #[inline(always)]
    fn joint_lane(&self) -> usize {
        self.shard_count()
    }

    /// Notes that a lane is in use.
    #[cold]
    fn enlist(&mut self, lane: usize) {
        if lane != self.joint_lane() && self.parts.last() != Some(&lane) {
            self.parts.push(lane);
        }
    }

    fn run(
        &self,
        lane: usize,
        requests: &Requests,
        shards: &mut Lent,
        now: Millis,
        last: &mut dyn FnMut(&mut Keyspace, &mut Vec<Served>),
    ) {
        let mut db = Keyspace::new(shards, &self.rules.settings, now);
        db.restrain(&self.admission.restraints);
        let ran =
            self.lanes[lane].run(&mut db, requests, self.ledger.monitor_room, &self.caps, last);
        // The joint lane has a place for every shard, and any other for its own.
        let gauges = &self.server.shards[lane % self.shard_count()..];
        for (shard, gauges) in shards.iter_mut().zip(gauges) {
            let Some(shard) = shard else { continue };
            self.server.reclaimer.take_from(shard);
            gauges.changes.store(shard.changes(), Relaxed);
            if self.rules.config.maxmemory > 0 || self.sweep.is_some() {
                self.server.memory.measure(shard, gauges, &self.rules.config);
            }
            if !self.is_alone {
                let load =
                    if lane == self.joint_lane() { &gauges.load.lent } else { &gauges.load.own };
                load.add_lane(ran.end - ran.start, ran.start - self.ledger.sealed_at);
            }
        }
    }
}

impl engine::Batch for Batch {
    type Shard = Box<Shard>;
    type Message = Message;

    fn parts(&self) -> &[usize] {
        &self.parts
    }

    fn joint_shards(&self) -> &[usize] {
        &self.joint_shards
    }

    fn weight(&self, shard: Option<usize>) -> usize {
        self.lanes[shard.unwrap_or(self.joint_lane())].weight()
    }

    fn run_part(&self, number: usize, shard: &mut Option<Self::Shard>, now: Millis) {
        self.run(number, &self.requests, std::slice::from_mut(shard), now, &mut |db, served| {
            end_lane(self.server, db, served)
        });
    }

    fn run_joint(&self, shards: &mut Lent, now: Millis) {
        self.run(self.joint_lane(), &self.requests, shards, now, &mut |db, served| {
            end_lane(self.server, db, served)
        });
    }

    fn retire(&mut self) {
        self.append_record();
    }

    fn take_messages(&mut self) -> Vec<(usize, Message)> {
        if self.is_alone
            || self.rules.settings.reports_effects
            || self.rules.settings.reports_messages
        {
            self.compose_record();
        }
        let (mut messages, mut notices, mut caching) = (Vec::new(), Vec::new(), Vec::new());
        for lane in self.parts.iter().copied().chain([self.joint_lane()]) {
            let output = self.lanes[lane].output();
            let callers = output.served.iter().map(|served| served.waiter.caller);
            caching.extend(callers.filter(|caller| caller.caches).map(|caller| caller.id));
            messages.extend(output.served.drain(..).map(Message::served));
            if !output.notices.list().is_empty() {
                notices.push(std::mem::take(&mut output.notices));
            }
        }
        if self.ledger.monitor_room > 0 {
            notices.extend(Some(self.monitor_lines()).filter(|lines| !lines.list().is_empty()));
        }
        if !notices.is_empty() {
            let notices = self.notices.insert(Arc::new(Notices::merge(notices)));
            let workers = self.server.workers.iter().enumerate();
            let listening = workers.filter(|(worker, stats)| {
                *worker != self.home && stats.listeners.load(Relaxed) > 0
            });
            messages
                .extend(listening.map(|(worker, _)| (worker, Message::Notices(notices.clone()))));
            // The home worker delivers the notices with the batch itself, which goes before its messages.
            let again = |id| (self.home, Message::InvalidationsAgain(id, notices.clone()));
            messages.extend(caching.into_iter().map(again));
        }
        messages
    }
}

fn end_lane(server: &Server, db: &mut Keyspace, served: &mut Vec<Served>) {
    db.serve_blocked(served);
    if db.take_flush_of_all() {
        persistence::after_flush_of_all(server, db);
    }
}

/// Empties a list, and returns the bytes that it keeps.
fn recycle<T>(list: &mut Vec<T>) -> usize {
    list.clear();
    list.shrink_to(KEEP_BYTES / size_of::<T>());
    list.capacity() * size_of::<T>()
}

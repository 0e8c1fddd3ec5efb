//! The side of a worker that faces its connections: polling, filling batches, and sending replies.
//!
//! Nothing here runs a shard. That lets a script that is busy on this very thread borrow it, to tell
//! other clients so.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use tutti_core::Millis;
use tutti_core::keyspace::Author;

use super::audience::Audience;
use super::connection::State;
use super::connections::{Connections, Delivery};
use super::housekeeping::Housekeeping;
use super::invalidations;
use crate::admission::Admission;
use crate::batch::{Batch, Gate, Recipient, Replies};
use crate::driver::Driver;
use crate::engine::{Exclusive, Mail, Permit};
use crate::memory;
use crate::router::Router;
use crate::rules::Rules;
use crate::server::{Chore, Message, Server, now};
use crate::slow_scripts::Pace;
use crate::{crew, insight, replication, ties};

/// How often housekeeping runs.
pub const TICK: Millis = 100;
/// With this many batches out, new requests gather. So contention makes batches larger, not more numerous.
const MAX_IN_FLIGHT: usize = 2;
/// A batch takes no further connection past these sizes, which keeps it within the CPU's cache.
const BATCH_STEPS_PER_SHARD: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;
/// Nor past the steps whose replies are likely to take this much, going by the batch before it.
const BATCH_REPLY_BYTES: usize = 384 * 1024;

/// Work on the shards that came by mail.
pub enum Duty {
    RunOwnShard,
    Post(Permit),
    RunAlone(Exclusive),
}

/// What a worker asked for an exclusive step for.
pub enum Occasion {
    Command(Recipient),
    UntieStaleSlots,
    Step(Chore),
}

pub struct Front {
    number: usize,
    server: &'static Server,
    driver: Box<dyn Driver>,
    pub connections: Connections,
    audience: Audience,
    rules: Arc<Rules>,
    epoch: u64,
    #[expect(clippy::vec_box, reason = "the engine passes batches on in their boxes")]
    spare_batches: Vec<Box<Batch>>,
    in_flight: usize,
    reply_bytes_per_step: usize,
    awaits_permit: bool,
    pub duties: VecDeque<Duty>,
    pub occasions: Vec<Occasion>,
    mail: Vec<Mail<Batch>>,
    /// The connections in [`State::Held`]. They try again whenever a reason for that may have ended.
    held: Vec<Recipient>,
    /// When they try again at the latest.
    retry_at: Millis,
    housekeeping: Housekeeping,
    watch: crew::Watch,
    last_tick: Millis,
    ticks: Millis,
}

impl Front {
    pub fn new(number: usize, server: &'static Server, driver: Box<dyn Driver>) -> Self {
        Self {
            number,
            server,
            driver,
            connections: Connections::new(server, number),
            audience: Audience::new(server.hasher.plain()),
            epoch: server.epoch(),
            rules: server.rules(),
            spare_batches: Vec::new(),
            in_flight: 0,
            reply_bytes_per_step: 1,
            awaits_permit: false,
            duties: VecDeque::new(),
            occasions: Vec::new(),
            mail: Vec::new(),
            held: Vec::new(),
            housekeeping: Housekeeping::default(),
            retry_at: 0,
            watch: crew::Watch::default(),
            last_tick: now(),
            ticks: 0,
        }
    }

    /// Takes in what the sockets, the mail and the clock have, waiting for it if `may_wait`.
    pub fn poll(&mut self, may_wait: bool) {
        let timeout = if may_wait { self.patience() } else { Duration::ZERO };
        self.driver.poll(timeout, &mut self.connections);
        self.server.watchers.withdraw(self.number);
        self.connections.now = now();
        self.connections.follow_log();
        self.collect_mail();
        self.run_timers();
        if self.server.slow_scripts.pace() == Pace::Busy {
            let mut batch = self.new_batch();
            self.take_shares(&mut batch, Pace::Busy);
            self.finish(batch);
        }
    }

    pub fn flush(&mut self) {
        self.connections.follow_log();
        self.refresh_rules();
        self.connections.flush(&mut *self.driver, &self.rules);
    }

    /// Asks for a permit if there is something to post.
    pub fn ask_to_post(&mut self) -> Option<Permit> {
        if !self.can_post() {
            return None;
        }
        let permit = self.server.engine.permit(self.number);
        self.awaits_permit = permit.is_none();
        permit
    }

    /// Routes what there is into a batch, which the caller must post.
    pub fn fill(&mut self) -> Option<Box<Batch>> {
        let (mut batch, pace) = (self.new_batch(), self.server.slow_scripts.pace());
        if let Some(&first) = self.connections.ready.front() {
            self.admit_for(first, &mut batch);
        }
        self.housekeeping.place(self.number, &mut batch, &mut self.connections);
        if pace != Pace::Busy {
            self.take_shares(&mut batch, pace);
        }
        if batch.admission.memory.evicts && pace == Pace::Normal {
            batch.place_eviction();
        }
        if batch.is_empty() {
            self.finish(batch);
            return None;
        }
        self.in_flight += 1;
        batch.seal();
        Some(batch)
    }

    /// An empty batch under the rules of this moment.
    pub fn new_batch(&mut self) -> Box<Batch> {
        self.refresh_rules();
        let new_batch = || Box::new(Batch::new(self.server, self.number, self.rules.clone()));
        let mut batch = self.spare_batches.pop().unwrap_or_else(new_batch);
        if !Arc::ptr_eq(&batch.rules, &self.rules) {
            batch.rules = self.rules.clone();
        }
        batch.admission = Admission::decide(self.server, &self.rules, self.connections.now);
        batch.open_ledger();
        batch
    }

    /// Makes a new batch the master's, if the connection that comes first in it is.
    pub fn admit_for(&mut self, recipient: Recipient, batch: &mut Batch) {
        if self.connections.touch(recipient).is_some_and(|it| it.upstream().is_some()) {
            batch.admission =
                std::mem::take(&mut batch.admission).for_master(self.server, &self.rules);
        }
    }

    /// Hands out the replies of a batch that was never posted, and keeps it for another turn.
    pub fn finish(&mut self, batch: Box<Batch>) {
        self.hand_out(batch, false);
    }

    fn hand_out(&mut self, mut batch: Box<Batch>, was_posted: bool) {
        if batch.gate.is_own {
            self.server.persistence.log.submit(self.number);
        }
        if batch.gate.offset.is_some() {
            self.server.watchers.wake();
        }
        let requests = std::mem::take(&mut batch.requests);
        batch.settle(&requests);
        batch.requests = requests;
        self.connections.await_gate(batch.gate);
        // A write that changed nothing counts too, as it may owe that to one that is not kept.
        let has_writes = batch.rules.settings.reports_effects
            && batch.admission.restraints.write_refusal.is_none();
        batch.stitch(&mut Delivery {
            has_writes,
            connections: &mut self.connections,
            audience: &mut self.audience,
            was_posted,
        });
        for recipient in batch.take_overflowed() {
            self.connections.overflow(recipient);
        }
        self.reply_bytes_per_step = batch.reply_bytes() / batch.steps().max(1) + 1;
        self.housekeeping.follow(&mut batch);
        batch.clear();
        self.spare_batches.push(batch);
    }

    pub fn collect_mail(&mut self) {
        let mut mail = std::mem::take(&mut self.mail);
        if self.server.engine.collect(self.number, &mut mail) {
            self.duties.push_back(Duty::RunOwnShard);
        }
        for mail in mail.drain(..) {
            match mail {
                Mail::Retired(batch) => {
                    self.in_flight -= 1;
                    if batch.admission.memory.evicts {
                        self.release_held();
                    }
                    self.hand_out(batch, true);
                }
                Mail::Message(message) => self.deliver(message),
                Mail::Permit(permit) => {
                    self.awaits_permit = false;
                    self.duties.push_back(Duty::Post(permit));
                }
                Mail::Exclusive(right) => self.duties.push_back(Duty::RunAlone(right)),
            }
        }
        self.mail = mail;
    }

    /// How long the driver may wait.
    fn patience(&self) -> Duration {
        let is_refusing =
            self.server.slow_scripts.pace() == Pace::Busy && !self.connections.ready.is_empty();
        let is_sending =
            !self.connections.listeners.is_empty() || !self.connections.moving.is_empty();
        if self.can_post()
            || is_refusing
            || is_sending
            || !self.connections.may_sleep()
            || !self.server.engine.may_sleep(self.number)
        {
            return Duration::ZERO;
        }
        let wake_at =
            (self.last_tick + TICK).min(self.connections.next_time_out().unwrap_or(Millis::MAX));
        let wake_at = if self.held.is_empty() { wake_at } else { wake_at.min(self.retry_at) };
        Duration::from_millis((wake_at - self.connections.now).clamp(0, TICK) as u64)
    }

    fn can_post(&self) -> bool {
        (!self.connections.ready.is_empty()
            || self.housekeeping.has_work(&self.connections)
            || self.must_evict())
            && self.in_flight < MAX_IN_FLIGHT
            && !self.awaits_permit
            && self.server.slow_scripts.pace() != Pace::Busy
    }

    /// Whether memory calls for a batch, even if no client does.
    fn must_evict(&self) -> bool {
        self.rules.config.maxmemory > 0
            && self.in_flight == 0
            && self.server.slow_scripts.pace() == Pace::Normal
            && Admission::decide(self.server, &self.rules, self.connections.now).memory.evicts
    }

    fn run_timers(&mut self) {
        self.connections.time_out_blocked();
        self.watch.look(&self.server.crew, self.number, self.connections.now);
        if self.connections.now >= self.retry_at {
            self.release_held();
        }
        // The clock may also have been set back.
        if self.connections.now.abs_diff(self.last_tick) < TICK as u64 {
            return;
        }
        (self.last_tick, self.ticks) = (self.connections.now, self.ticks + 1);
        self.refresh_rules();
        self.release_held();
        self.connections.must_review_waits = true;
        self.housekeeping.tick();
        if self.number == 0 {
            memory::observe(self.server, &self.rules.config, self.connections.now);
            insight::tick(self.server, self.connections.now);
            replication::tick(self.server, &self.rules, self.connections.now);
        }
        if self.ticks % (1000 / TICK) == 0 {
            self.drop_spares();
            self.connections.review(&self.rules.config);
        }
        if self.number == 0
            && self.ticks % (ties::LINGER / TICK) == 0
            && !self.rules.ties.shards().is_empty()
        {
            self.request_exclusive(Occasion::UntieStaleSlots);
        }
    }

    /// Gives back what a burst made them grow to.
    fn drop_spares(&mut self) {
        self.spare_batches.clear();
        self.connections.drop_spare_ropes();
    }

    fn release_held(&mut self) {
        self.held
            .drain(..)
            .for_each(|recipient| self.connections.set_state(recipient, State::Open));
    }

    /// Does what is due for a connection whose requests were routed.
    pub fn after_routing(&mut self, recipient: Recipient) {
        match self.connections.touch(recipient).map(|connection| &connection.state) {
            Some(State::Exclusive) => self.request_exclusive(Occasion::Command(recipient)),
            Some(State::Held) => {
                self.held.push(recipient);
                self.retry_at = self.rules.pause.until.max(self.connections.now + 1);
            }
            Some(_) => self.connections.queue_if_ready(recipient.token),
            None => {}
        }
    }

    fn refresh_rules(&mut self) {
        let epoch = self.server.epoch();
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.rules = self.server.rules();
        }
    }

    /// Gives each ready connection one share. It goes to the back of the queue if it has more.
    fn take_shares(&mut self, batch: &mut Batch, pace: Pace) {
        let (server, now) = (self.server, self.connections.now);
        let max_steps = BATCH_STEPS_PER_SHARD.min(BATCH_REPLY_BYTES / self.reply_bytes_per_step)
            * server.workers.len();
        let hard_bytes = self.rules.config.client_output_buffer_limit.normal.hard_bytes;
        let clients_limit = memory::clients::limit(&self.rules.config);
        let limits = [hard_bytes, clients_limit];
        let max_reply_bytes = limits.into_iter().filter(|&bytes| bytes > 0).min().unwrap_or(0);
        let is_masters_batch = batch.admission.restraints.author == Author::Master;
        let housekeeping = batch.steps();
        let mut requests = std::mem::take(&mut batch.requests);
        for _ in 0..self.connections.ready.len() {
            let max_bytes = BATCH_BYTES.min(batch.admission.memory.request_bytes);
            if batch.steps() > housekeeping + max_steps || requests.size() > max_bytes {
                break;
            }
            let recipient = self.connections.ready.pop_front().expect("they were counted");
            let Some(connection) = self.connections.touch(recipient) else { continue };
            let is_master = connection.upstream().is_some();
            // Nothing lapses in the master's batch, so it shares that with no client.
            if is_master != is_masters_batch && pace != Pace::Busy {
                self.connections.ready.push_front(recipient);
                break;
            }
            connection.is_queued = false;
            if !connection.can_route() {
                continue;
            }
            if pace == Pace::Busy && (is_master || !connection.shares.is_empty()) {
                // `BUSY` would overtake the replies that it is still owed, or drop the master's write.
                connection.state = State::Held;
            } else if server.crew.place_of(connection.client.home) != self.number
                && connection.may_move()
            {
                connection.state = State::Moving;
                self.connections.moving.push(recipient);
            } else if clients_limit > 0 && connection.charge() > clients_limit {
                // The end of the turn evicts it, and the request that took it past the limit must not have run.
            } else {
                let client = connection.client.clone();
                let mut session = client.session();
                let before = session.commands;
                batch.begin(recipient);
                // Other limits apply to a subscriber, and `CLIENT NO-EVICT` lifts one of the two.
                let is_capped = !connection.is_subscriber
                    && !is_master
                    && (!session.is_spared || max_reply_bytes == hard_bytes);
                batch.cap_replies(is_capped.then_some(recipient), max_reply_bytes);
                connection.take_share(&mut Router {
                    server,
                    batch,
                    requests: &mut requests,
                    client: &client,
                    session: &mut session,
                    now,
                    pace,
                    alone: None,
                });
                let has_effects = std::mem::take(&mut session.has_effects);
                if batch.end() {
                    connection
                        .shares
                        .push_back((!has_effects).then_some(session.commands - before));
                }
                connection.chargeable_bytes = session.is_evictable().then(|| session.held_bytes());
                drop(session);
                batch.note_caller(client);
            }
            self.after_routing(recipient);
        }
        batch.requests = requests;
    }

    fn request_exclusive(&mut self, occasion: Occasion) {
        if self.occasions.is_empty() {
            self.server.engine.request_exclusive(self.number);
        }
        self.occasions.push(occasion);
    }

    fn deliver(&mut self, message: Message) {
        let connections = &mut self.connections;
        let (record, offset) =
            (self.server.persistence.log.last(), self.server.replication.news().offset);
        connections.await_gate(Gate { record, is_own: true, offset: Some(offset) });
        match message {
            Message::Chore(chore) => self.housekeeping.chores.push(chore),
            Message::JointChore(chore) => self.housekeeping.joint_chores.push(chore),
            Message::ChannelsMoved => {
                self.housekeeping.subscribers_to_review = connections.subscribers()
            }
            Message::Exclusive(step) => self.request_exclusive(Occasion::Step(step)),
            Message::Adopt(client) => connections.adopt_client(client, &mut *self.driver),
            Message::Arrive(traveller) => connections.take_in(*traveller, &mut *self.driver),
            Message::Replica(id, transfer) => connections.adopt_replica(id, transfer),
            Message::Master(master) => connections.adopt_master(*master, &mut *self.driver),
            Message::EndWait(id, error) => connections.end_wait(id, error),
            Message::Dismiss(id, reply) => {
                if let Some(recipient) = connections.find(id) {
                    connections.resume_with(recipient, &reply);
                    connections.set_state(recipient, State::Finished);
                }
            }
            Message::Served(id, reply) => {
                if let Some(recipient) = connections.find(id) {
                    connections.note_write(recipient);
                    connections.resume_with(recipient, &reply);
                }
            }
            Message::Notices(notices) => Delivery {
                connections,
                audience: &mut self.audience,
                was_posted: true,
                has_writes: false,
            }
            .deliver(&notices, notices.list()),
            Message::InvalidationsAgain(id, notices) => {
                invalidations::deliver(connections, &notices, notices.list(), |client| client == id)
            }
            Message::Close(id) => {
                if let Some(connection) =
                    connections.find(id).and_then(|recipient| connections.touch(recipient))
                {
                    connection.is_broken = true;
                }
            }
            Message::PaceChanged => {
                if self.server.slow_scripts.pace() == Pace::Busy {
                    connections.refuse_reads_in_flight(&self.server.slow_scripts.busy_error());
                }
                self.release_held();
            }
        }
    }
}

//! A worker: one thread, its connections, and the shard that it owns.
//!
//! A turn reads what is ready, routes it into one batch, posts that, runs whatever shards it can,
//! and sends the replies of the batches that have retired. A worker never waits but in its driver.

mod connection;
mod connections;
mod exclusive;
mod intake;
mod outbox;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use connection::State;
use connections::Connections;
use exclusive::{Errand, ExclusiveStep};
use intake::Intake;
use tutti_core::Millis;

use crate::batch::Batch;
use crate::driver::Driver;
use crate::engine::{Mail, Permit, Ticket};
use crate::rules::Rules;
use crate::server::{Message, Server, now};
use crate::ties;

/// How often housekeeping runs.
const TICK: Millis = 100;
/// With this many batches out, new requests gather. So contention makes batches larger, not more numerous.
const MAX_IN_FLIGHT: usize = 2;
/// A batch takes no further connection past these sizes, which keeps it within the CPU's cache.
const BATCH_STEPS_PER_SHARD: usize = 1024;
const BATCH_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Sweep {
    Resting,
    Due,
    InFlight,
}

pub struct Worker {
    number: usize,
    server: &'static Server,
    driver: Box<dyn Driver>,
    connections: Connections,
    rules: Arc<Rules>,
    epoch: u64,
    #[expect(clippy::vec_box, reason = "the engine passes batches on in their boxes")]
    spare_batches: Vec<Box<Batch>>,
    in_flight: usize,
    awaits_permit: bool,
    /// What it asked for an exclusive step for.
    errands: Vec<Errand>,
    tickets: Vec<Ticket>,
    mail: Vec<Mail<Batch>>,
    sweep: Sweep,
    last_tick: Millis,
    ticks: Millis,
}

impl Worker {
    pub fn new(number: usize, server: &'static Server, driver: Box<dyn Driver>) -> Self {
        Self {
            number,
            server,
            driver,
            connections: Connections::new(server, number),
            epoch: server.epoch(),
            rules: server.rules(),
            spare_batches: Vec::new(),
            in_flight: 0,
            awaits_permit: false,
            errands: Vec::new(),
            tickets: Vec::new(),
            mail: Vec::new(),
            sweep: Sweep::Resting,
            last_tick: now(),
            ticks: 0,
        }
    }

    pub fn run(mut self) -> ! {
        loop {
            self.turn();
        }
    }

    fn turn(&mut self) {
        let timeout = self.patience();
        self.driver.poll(timeout, &mut self.connections);
        self.connections.now = now();
        self.collect_mail();
        self.run_timers();
        if self.can_post() {
            match self.server.engine.permit(self.number) {
                Some(permit) => self.post(permit),
                None => self.awaits_permit = true,
            }
            self.collect_mail();
        }
        self.connections.flush(&mut *self.driver, &self.rules.config);
    }

    /// How long the driver may wait.
    fn patience(&self) -> Duration {
        if self.can_post() || !self.server.engine.may_sleep(self.number) {
            return Duration::ZERO;
        }
        let wake_at =
            (self.last_tick + TICK).min(self.connections.next_time_out().unwrap_or(Millis::MAX));
        Duration::from_millis((wake_at - self.connections.now).clamp(0, TICK) as u64)
    }

    fn can_post(&self) -> bool {
        let Connections { ready, to_unblock, .. } = &self.connections;
        let has_work = !ready.is_empty() || !to_unblock.is_empty() || self.sweep == Sweep::Due;
        has_work && self.in_flight < MAX_IN_FLIGHT && !self.awaits_permit
    }

    fn run_timers(&mut self) {
        self.connections.time_out_blocked();
        // The clock may also have been set back.
        if self.connections.now.abs_diff(self.last_tick) < TICK as u64 {
            return;
        }
        (self.last_tick, self.ticks) = (self.connections.now, self.ticks + 1);
        self.refresh_rules();
        if self.sweep == Sweep::Resting && self.rules.expires_actively {
            self.sweep = Sweep::Due;
        }
        if self.ticks % (1000 / TICK) == 0 {
            self.connections.review(&self.rules.config);
        }
        if self.number == 0
            && self.ticks % (ties::LINGER / TICK) == 0
            && !self.rules.ties.shards().is_empty()
        {
            self.request_exclusive(Errand::UntieStaleSlots);
        }
    }

    fn refresh_rules(&mut self) {
        let epoch = self.server.epoch();
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.rules = self.server.rules();
        }
    }

    fn post(&mut self, permit: Permit) {
        self.refresh_rules();
        let Server { engine, hasher, reclaimer, .. } = self.server;
        let new_batch =
            || Box::new(Batch::new(self.rules.clone(), hasher.clone(), reclaimer.clone()));
        let mut batch = self.spare_batches.pop().unwrap_or_else(new_batch);
        if !Arc::ptr_eq(&batch.rules, &self.rules) {
            batch.rules = self.rules.clone();
        }
        self.fill(&mut batch);
        if batch.is_empty() {
            self.spare_batches.push(batch);
            return engine.withdraw(permit);
        }
        self.in_flight += 1;
        engine.post(permit, self.number, batch, &mut self.tickets);
        engine.help(self.number, &mut self.tickets);
    }

    fn fill(&mut self, batch: &mut Batch) {
        // The rules may have changed since it fell due.
        if self.sweep == Sweep::Due && !self.rules.expires_actively {
            self.sweep = Sweep::Resting;
        }
        if self.sweep == Sweep::Due {
            self.sweep = Sweep::InFlight;
            batch.place_sweep(self.number);
        }
        while let Some((recipient, waiter)) = self.connections.to_unblock.pop() {
            batch.place_unblock(recipient, waiter);
            if let Some(connection) = self.connections.touch(recipient) {
                connection.shares_in_flight += 1;
            }
        }

        let (server, now) = (self.server, self.connections.now);
        let stats = &server.workers[self.number];
        let max_steps = BATCH_STEPS_PER_SHARD * server.workers.len();
        let mut requests = std::mem::take(&mut batch.requests);
        let mut commands = 0;
        // Each connection gets one share, and goes to the back if it has more.
        for _ in 0..self.connections.ready.len() {
            if batch.steps() >= max_steps || requests.size() >= BATCH_BYTES {
                break;
            }
            let recipient = self.connections.ready.pop_front().expect("they were counted");
            let Some(connection) = self.connections.touch(recipient) else { continue };
            connection.is_queued = false;
            if !connection.can_route() {
                continue;
            }
            connection.shares_in_flight += 1;
            batch.begin(recipient);
            commands += Intake { server, stats, batch, requests: &mut requests, now }
                .take_share(connection);
            if matches!(connection.state, State::Exclusive(_)) {
                self.request_exclusive(Errand::Command(recipient));
            }
            self.connections.queue_if_ready(recipient.token);
        }
        batch.requests = requests;
        stats.commands.fetch_add(commands, Relaxed);
    }

    fn request_exclusive(&mut self, errand: Errand) {
        if self.errands.is_empty() {
            self.server.engine.request_exclusive(self.number);
        }
        self.errands.push(errand);
    }

    fn collect_mail(&mut self) {
        let (server, mut mail) = (self.server, std::mem::take(&mut self.mail));
        if server.engine.collect(self.number, &mut mail) {
            server.engine.run_own(self.number);
        }
        for mail in mail.drain(..) {
            match mail {
                Mail::Retired(batch) => self.retire(batch),
                Mail::Message(message) => self.deliver(message),
                Mail::Permit(permit) => {
                    self.awaits_permit = false;
                    self.post(permit);
                }
                Mail::Exclusive(right) => {
                    let connections = &mut self.connections;
                    server.engine.run_exclusive(right, |shards, now| {
                        let mut step = ExclusiveStep { server, connections, shards, now };
                        self.errands.drain(..).for_each(|errand| step.run(errand));
                    });
                    self.refresh_rules();
                }
            }
        }
        self.mail = mail;
    }

    fn retire(&mut self, mut batch: Box<Batch>) {
        if let Some(is_behind) = batch.stitch(&mut self.connections) {
            self.sweep =
                if is_behind && self.rules.expires_actively { Sweep::Due } else { Sweep::Resting };
        }
        batch.clear();
        self.spare_batches.push(batch);
        self.in_flight -= 1;
    }

    fn deliver(&mut self, message: Message) {
        let connections = &mut self.connections;
        match message {
            Message::Adopt(client) => connections.adopt(client, &mut *self.driver),
            Message::Served(id, reply) => {
                if let Some(recipient) = connections.find(id) {
                    connections.resume_with(recipient, &reply);
                }
            }
            Message::Close(id) => {
                if let Some(connection) =
                    connections.find(id).and_then(|recipient| connections.touch(recipient))
                {
                    connection.is_broken = true;
                }
            }
        }
    }
}

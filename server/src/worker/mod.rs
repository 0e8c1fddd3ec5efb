//! A worker: one thread, its connections, and the shard that it owns.
//!
//! A turn reads what is ready, routes it into one batch, posts that, runs whatever shards it can,
//! and sends the replies of the batches that have retired. A worker never waits but in its driver.
//!
//! Invariant: its [`Front`] is not borrowed while a shard runs.

mod audience;
mod connection;
mod connections;
mod front;
mod housekeeping;
mod intake;
mod invalidations;
mod outbox;

use std::cell::{Cell, RefCell, RefMut};

pub use connections::Traveller;
pub use front::TICK;
use front::{Duty, Front, Occasion};
use tutti_core::Millis;
use tutti_core::keyspace::{Keyspace, Lent};
use tutti_core::resp::Requests;
use tutti_core::slot::Slot;

use crate::batch::{Batch, Recipient};
use crate::client::Kind;
use crate::driver::Driver;
use crate::engine::{Batch as _, Permit, Ticket};
use crate::memory::allocator;
use crate::router::Router;
use crate::rules::Rules;
use crate::server::{Chore, Server};
use crate::slow_scripts::Pace;
use crate::{persistence, replication};

thread_local! {
    static FRONT: Cell<Option<&'static RefCell<Front>>> = const { Cell::new(None) };
}

/// Serves this thread's connections once, from inside a script that is busy.
pub fn turn_while_busy() {
    let mut front = FRONT.get().expect("scripts run on workers").borrow_mut();
    front.poll(false);
    front.flush();
}

pub struct Worker {
    number: usize,
    server: &'static Server,
    front: &'static RefCell<Front>,
    tickets: Vec<Ticket>,
}

impl Worker {
    pub fn run(number: usize, server: &'static Server, driver: Box<dyn Driver>) -> ! {
        let front = &*Box::leak(Box::new(RefCell::new(Front::new(number, server, driver))));
        FRONT.set(Some(front));
        allocator::gather_counts();
        let mut worker = Self { number, server, front, tickets: Vec::new() };
        loop {
            worker.turn();
        }
    }

    fn front(&self) -> RefMut<'static, Front> {
        self.front.borrow_mut()
    }

    fn turn(&mut self) {
        self.front().poll(true);
        self.do_duties();
        let permit = self.front().ask_to_post();
        if let Some(permit) = permit {
            self.post(permit);
            self.front().collect_mail();
            self.do_duties();
        }
        self.front().flush();
        allocator::publish();
    }

    fn do_duties(&mut self) {
        let engine = &self.server.engine;
        loop {
            let Some(duty) = self.front().duties.pop_front() else { return };
            match duty {
                Duty::RunOwnShard => engine.run_own(self.number),
                Duty::Post(permit) => self.post(permit),
                Duty::RunAlone(right) => engine.run_exclusive(right, |shards, now| {
                    let occasions = std::mem::take(&mut self.front().occasions);
                    for occasion in occasions {
                        match occasion {
                            Occasion::Command(recipient) => self.run_alone(recipient, shards, now),
                            Occasion::Step(step) => self.run_step(step, shards, now),
                            Occasion::UntieStaleSlots => self.untie_stale_slots(shards, now),
                        }
                    }
                }),
            }
        }
    }

    fn post(&mut self, permit: Permit) {
        let engine = &self.server.engine;
        let Some(batch) = self.front().fill() else { return engine.withdraw(permit) };
        engine.post(permit, self.number, batch, &mut self.tickets);
        engine.help(self.number, &mut self.tickets);
    }

    /// Routes a connection's next command again, into a batch that runs on the spot.
    fn run_alone(&self, recipient: Recipient, shards: &mut Lent, now: Millis) {
        let mut front = self.front();
        // What an earlier command of this step sent to this worker's connections goes first.
        front.collect_mail();
        // Such a command may also have killed this one's connection.
        let Some(connection) = front.connections.touch(recipient).filter(|it| !it.is_broken) else {
            return;
        };
        connection.shares.push_back(None);
        let (client, held_over) = (connection.client.clone(), connection.held_over.take());
        let mut batch = front.new_batch();
        front.admit_for(recipient, &mut batch);
        drop(front);

        let (server, mut locked) = (self.server, client.session());
        let session = &mut *locked;
        let mut requests = std::mem::take(&mut batch.requests);
        let request = requests.push(&held_over.expect("it waits with its request").args());
        let resolved = server.registry.resolve(&requests.args(request));
        batch.begin_alone(Some(recipient));
        if session.kind == Kind::Master {
            batch.mute();
        }
        batch.note_caller(client.clone());
        let (client, pace) = (&client, Pace::Normal);
        let mut router = Router {
            server,
            batch: &mut batch,
            requests: &mut requests,
            client,
            session,
            now,
            pace,
            alone: Some(shards),
        };
        let flow = router.take_uncommon(request, resolved);
        if let Some(connection) = self.front().connections.touch(recipient) {
            connection.conclude_alone(flow, request, &mut router);
        }
        // Or its next share would be taken for a write, and could not be refused with `BUSY`.
        session.has_effects = false;
        drop(locked);
        self.retire_alone(batch, requests, shards, now);
        self.front().after_routing(recipient);
    }

    fn run_step(&self, step: Chore, shards: &mut Lent, now: Millis) {
        self.front().collect_mail();
        let (mut batch, mut step) = (self.front().new_batch(), Some(step));
        let requests = std::mem::take(&mut batch.requests);
        batch.begin_alone(None);
        batch
            .run_alone(&requests, shards, now, &mut |db, _| step.take().expect("it runs once")(db));
        self.retire_alone(batch, requests, shards, now);
    }

    fn retire_alone(
        &self,
        mut batch: Box<Batch>,
        requests: Requests,
        shards: &mut Lent,
        now: Millis,
    ) {
        let server = self.server;
        batch.end_alone(&requests, shards, now);
        batch.requests = requests;
        let messages = batch.take_messages();
        batch.retire();
        messages.into_iter().for_each(|(worker, message)| server.engine.send(worker, message));
        let db = &mut Keyspace::new(shards, &batch.rules.settings, now);
        persistence::after_exclusive(server, db);
        replication::after_exclusive(server, db);
        self.front().finish(batch);
    }

    fn untie_stale_slots(&self, shards: &mut Lent, now: Millis) {
        let rules = self.server.rules();
        for waiter in Keyspace::new(shards, &rules.settings, now).waiters() {
            let args = waiter.args();
            let spec = self.server.registry.get(args.bytes(0)).expect("it ran before");
            spec.meta
                .for_each_key(&args, |index, _| _ = rules.ties.renew(Slot::of(args.bytes(index))));
        }
        let ties = rules.ties.without_stale(shards.len());
        self.server.set_rules(Rules { ties, ..Rules::clone(&rules) });
    }
}

//! One order for many shards.
//!
//! Workers post batches. A batch has a part for each shard that it touches, and possibly a joint
//! part that needs several shards at once. Every shard runs its parts in the order of posting, so
//! the result is that of running the batches one by one, and joint parts cannot deadlock.
//!
//! The engine knows nothing of commands or sockets, which lets loom check this very code.
//!
//! Invariants:
//! - A shard is in its channel, with one thread that runs it, or parked at a joint part. No thread
//!   waits for anything but a short lock while it holds one.
//! - If a free shard has work at the head of its channel, its owner has been told, or the worker that
//!   posted that work is yet to call [`Engine::help`].
//! - Batches retire in the order of posting, and each worker gets its mail in the order of retirement.

mod channel;
mod mailbox;
mod order;

use std::sync::Arc;

use channel::{Channel, Job};
pub use mailbox::Mail;
use mailbox::Mailbox;
pub use order::{Finished, Order};
use tutti_core::Millis;

// The standard library's, except in `tests/engine.rs`.
use super::sync::{Mutex, MutexGuard};

/// From this weight on, a part is worth waking its shard's owner for.
const HEAVY_PART: usize = 256;
/// The weight that a worker runs on one shard before it turns back to its sockets.
pub const RUN_BUDGET: usize = 4096;

/// What a worker posts.
pub trait Batch: Send + Sync + 'static {
    type Shard: Send;
    /// What a batch has to tell the connections of other batches.
    type Message: Send;

    /// The shards that it has a part for.
    fn parts(&self) -> &[usize];
    /// The shards that its joint part borrows, after their own parts.
    fn joint_shards(&self) -> &[usize];
    /// Roughly how many keys a part touches. `None` stands for the joint part.
    fn weight(&self, shard: Option<usize>) -> usize;
    fn run_part(&self, number: usize, shard: &mut Option<Self::Shard>, now: Millis);
    /// Runs the joint part. `shards` has a place for each shard, filled for those that it borrows.
    fn run_joint(&self, shards: &mut [Option<Self::Shard>], now: Millis);
    /// Once it has run: its messages in order, each with the worker that it is for.
    fn take_messages(&mut self) -> Vec<(usize, Self::Message)>;

    /// Called after that, for one batch at a time and in their order. It must be quick.
    fn retire(&mut self) {}
}

/// A batch on its way through the channels. Whoever drops the last reference retires it.
struct Posted<B: Batch> {
    batch: Box<B>,
    home: usize,
    sequence: u64,
    now: Millis,
    parked: Mutex<Parked<B::Shard>>,
}

struct Parked<S> {
    shards: Vec<Option<S>>,
    missing: usize,
}

/// The right to route one batch and post it. While any exists, nothing exclusive runs.
#[must_use]
pub struct Permit(());

/// The right to run something exclusive: all batches have retired, and no more are posted.
#[must_use]
pub struct Exclusive(());

/// A place in a shard's channel.
#[derive(Clone, Copy, Debug)]
pub struct Ticket {
    shard: usize,
    number: u64,
    is_joint: bool,
}

impl Ticket {
    /// The order gives it its number.
    pub fn new(shard: usize, is_joint: bool) -> Self {
        Self { shard, number: 0, is_joint }
    }
}

pub struct Engine<B: Batch> {
    order: Padded<Order<B>>,
    channels: Box<[Padded<Channel<B>>]>,
    mailboxes: Box<[Padded<Mailbox<B>>]>,
    clock: fn() -> Millis,
    wake: Box<dyn Fn(usize) + Send + Sync>,
}

/// A lock on cache lines of its own.
#[repr(align(128))]
struct Padded<T>(Mutex<T>);

impl<T> Padded<T> {
    fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().expect("a panic ends the process")
    }
}

impl<B: Batch> Engine<B> {
    /// Worker `n` owns shard `n`. `wake` must end that worker's current or next sleep.
    pub fn new(
        shards: Vec<B::Shard>,
        clock: fn() -> Millis,
        wake: impl Fn(usize) + Send + Sync + 'static,
    ) -> Self {
        Self {
            order: Padded::new(Order::new(shards.len())),
            mailboxes: shards.iter().map(|_| Padded::new(Mailbox::default())).collect(),
            channels: shards.into_iter().map(|shard| Padded::new(Channel::new(shard))).collect(),
            clock,
            wake: Box::new(wake),
        }
    }

    /// Asks for a permit. If posting is closed, one comes by mail when it opens.
    pub fn permit(&self, worker: usize) -> Option<Permit> {
        self.order.lock().permit(worker)
    }

    /// Gives back a permit that there is no batch for.
    pub fn withdraw(&self, _permit: Permit) {
        self.reorder(|order, send| order.leave(send));
    }

    /// Gives a batch its place in the order. The worker must then [`Self::help`] with `tickets`.
    pub fn post(&self, _permit: Permit, worker: usize, batch: Box<B>, tickets: &mut Vec<Ticket>) {
        let first = tickets.len();
        let parts = batch.parts().iter().map(|&shard| (shard, false));
        let places = parts.chain(batch.joint_shards().iter().map(|&shard| (shard, true)));
        tickets.extend(places.map(|(shard, is_joint)| Ticket::new(shard, is_joint)));
        // The serial part is only this numbering: the channels are filled outside of it.
        let (sequence, now) = {
            let mut order = self.order.lock();
            (order.number(&mut tickets[first..]), (self.clock)())
        };
        let parked = Mutex::new(Parked { shards: Vec::new(), missing: batch.joint_shards().len() });
        let posted = Arc::new(Posted { batch, home: worker, sequence, now, parked });
        for &Ticket { shard, number, is_joint } in &tickets[first..] {
            let weight = posted.batch.weight((!is_joint).then_some(shard));
            self.channels[shard]
                .lock()
                .put(number, Job { posted: posted.clone(), is_joint, weight });
            // Shards only park at a joint part, which takes no time.
            if shard != worker && !is_joint && weight >= HEAVY_PART {
                self.tell_owner(shard);
            }
        }
        self.finish(posted);
    }

    /// Runs the worker's own shard.
    pub fn run_own(&self, worker: usize) {
        self.run(worker, u64::MAX);
    }

    /// Runs the channels that a worker waits for up to its own parts, where their shards are free.
    /// Waking a thread costs more than a small part does.
    pub fn help(&self, worker: usize, tickets: &mut Vec<Ticket>) {
        if tickets.iter().any(|ticket| ticket.shard == worker) {
            self.run_own(worker);
        }
        // Latest first, so that a shard's part and its joint part take one visit.
        for ticket in tickets.drain(..).rev().filter(|ticket| ticket.shard != worker) {
            self.run(ticket.shard, ticket.number);
        }
    }

    /// Closes posting. An [`Exclusive`] comes by mail when the batches before it have retired.
    pub fn request_exclusive(&self, worker: usize) {
        self.reorder(|order, send| order.close(worker, send));
    }

    /// Lends `step` every shard, and then opens posting.
    pub fn run_exclusive(
        &self,
        _right: Exclusive,
        step: impl FnOnce(&mut [Option<B::Shard>], Millis),
    ) {
        let mut shards: Vec<_> =
            self.channels.iter().map(|channel| channel.lock().shard.take()).collect();
        assert!(shards.iter().all(Option::is_some), "a shard is back before its batch retires");
        step(&mut shards, (self.clock)());
        for (channel, shard) in self.channels.iter().zip(shards) {
            channel.lock().shard = shard;
        }
        self.reorder(|order, send| order.reopen(send));
    }

    /// Sends a message outside of any batch.
    pub fn send(&self, worker: usize, message: B::Message) {
        if self.mailboxes[worker].lock().put(Mail::Message(message)) {
            (self.wake)(worker);
        }
    }

    /// Moves a worker's mail into `mail`, and tells whether it must [`Self::run_own`].
    pub fn collect(&self, worker: usize, mail: &mut Vec<Mail<B>>) -> bool {
        self.mailboxes[worker].lock().take(mail)
    }

    /// Tells whether a worker may sleep. If so, it is woken when there is something to collect.
    pub fn may_sleep(&self, worker: usize) -> bool {
        self.mailboxes[worker].lock().fall_asleep()
    }

    /// Runs a shard's channel up to ticket `last`, if the shard is free.
    fn run(&self, number: usize, last: u64) {
        let (mut shard, mut budget) = (None, RUN_BUDGET);
        let mut previous = None;
        loop {
            let mut channel = self.channels[number].lock();
            if shard.is_none() {
                if !channel.has_work(last) || channel.shard.is_none() {
                    return;
                }
                shard = channel.shard.take();
            }
            let job = if budget > 0 { channel.pop(last) } else { None };
            let Some(Job { posted, is_joint, weight }) = job else {
                self.put_back(number, channel, shard);
                break;
            };
            drop(channel);
            if let Some(previous) = previous.take() {
                self.finish(previous);
            }
            if is_joint {
                self.park(&posted, number, shard);
                return self.finish(posted);
            }
            posted.batch.run_part(number, &mut shard, posted.now);
            budget = budget.saturating_sub(weight.max(1));
            previous = Some(posted);
        }
        // Only now, so that every shard is in its channel when the last batch retires.
        if let Some(previous) = previous {
            self.finish(previous);
        }
    }

    /// Leaves a shard at a joint part. The last to arrive runs the part.
    fn park(&self, posted: &Posted<B>, number: usize, shard: Option<B::Shard>) {
        let mut shards = {
            let mut parked = posted.parked.lock().expect("a panic ends the process");
            parked.shards.resize_with(self.channels.len(), || None);
            parked.shards[number] = shard;
            parked.missing -= 1;
            if parked.missing > 0 {
                return;
            }
            std::mem::take(&mut parked.shards)
        };
        posted.batch.run_joint(&mut shards, posted.now);
        for &number in posted.batch.joint_shards() {
            self.put_back(number, self.channels[number].lock(), shards[number].take());
        }
    }

    /// Whoever leaves work in a channel tells its owner.
    fn put_back(
        &self,
        number: usize,
        mut channel: MutexGuard<Channel<B>>,
        shard: Option<B::Shard>,
    ) {
        channel.shard = shard;
        let leaves_work = channel.has_work(u64::MAX);
        drop(channel);
        if leaves_work {
            self.tell_owner(number);
        }
    }

    fn tell_owner(&self, shard: usize) {
        if self.mailboxes[shard].lock().note_work() {
            (self.wake)(shard);
        }
    }

    fn finish(&self, posted: Arc<Posted<B>>) {
        let Some(Posted { mut batch, home, sequence, .. }) = Arc::into_inner(posted) else {
            return;
        };
        let messages = batch.take_messages();
        self.reorder(|order, send| {
            order.retire(sequence, Finished { batch, home, messages }, send)
        });
    }

    /// Changes the order. Mail goes out under its lock, which keeps it in order, and wake-ups after.
    fn reorder(&self, change: impl FnOnce(&mut Order<B>, &mut dyn FnMut(usize, Mail<B>))) {
        let mut sleepers = Vec::new();
        change(&mut self.order.lock(), &mut |worker, mail| {
            if self.mailboxes[worker].lock().put(mail) {
                sleepers.push(worker);
            }
        });
        sleepers.into_iter().for_each(&self.wake);
    }
}

/// Puts an item that came out of turn at its place in a queue.
fn place<T>(queue: &mut std::collections::VecDeque<Option<T>>, index: u64, item: T) {
    let index = index as usize;
    queue.resize_with(queue.len().max(index + 1), || None);
    queue[index] = Some(item);
}

//! Blocked clients. They are served inside the step that readies their key, first come first served.
//!
//! Serving a client is running its command again, so a blocking command is an ordinary handler that
//! answers [`Wait`] when it finds nothing.
//!
//! Invariant: a waiter is queued on all of its keys or on none. The engine sees to it that a step
//! which changes one of those keys is lent the shards of all that the waiter may touch.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::key_map::KeyMap;
use super::{Caller, DbIndex, Keyspace, Shard};
use crate::command::Handler;
use crate::pubsub::Notices;
use crate::resp::{Args, OwnedRequest, Protocol, Reply};
use crate::store::{KeyHasher, Kind};
use crate::{CommandError, Millis};

/// What a blocking command waits for.
#[derive(Debug)]
pub struct Wait {
    /// The indexes of the arguments that name its keys.
    pub keys: Range<usize>,
    /// It runs again when one of them changes and holds this kind.
    pub kind: Kind,
    /// Whether it also runs again when one is deleted or becomes another kind, as `XREADGROUP` must.
    pub even_if_gone: bool,
    pub deadline: Option<Millis>,
    /// Arguments to replace, by ascending index, because they mean "now": the `$` of `XREAD`.
    pub pinned: Vec<(usize, Vec<u8>)>,
}

impl Wait {
    pub fn new(keys: Range<usize>, kind: Kind, deadline: Option<Millis>) -> Self {
        Self { keys, kind, even_if_gone: false, deadline, pinned: Vec::new() }
    }
}

/// The connection behind a waiter.
pub trait Client: std::any::Any + Send + Sync {
    /// Whether it hung up. Its worker may not have noticed yet, and what it is served would be lost.
    fn is_gone(&self) -> bool;

    /// Asked just before it is served. An error, because it lost the right to its command, is its reply.
    fn admit(&self) -> crate::Result;

    /// Told within the step that blocks or unblocks it.
    fn set_blocked(&self, is_blocked: bool);
}

pub struct Waiter {
    pub client: Arc<dyn Client>,
    pub wait: Wait,
    pub caller: Caller,
    request: OwnedRequest,
    handler: Handler,
    db: DbIndex,
    protocol: Protocol,
    /// Its place in the queue of each key. Only the holder of all those shards touches them.
    tickets: Box<[AtomicU64]>,
}

impl Waiter {
    pub fn args(&self) -> Args<'_> {
        self.request.args()
    }

    fn keys(&self) -> impl Iterator<Item = (&[u8], &AtomicU64)> {
        self.args().from(self.wait.keys.start).zip(&self.tickets)
    }
}

/// A blocked client's reply.
pub struct Served {
    pub waiter: Arc<Waiter>,
    pub reply: Reply,
    /// Whether [`Client::admit`] kept its command from running.
    pub was_refused: bool,
}

#[derive(Default)]
struct Queue {
    by_ticket: BTreeMap<u64, Arc<Waiter>>,
    /// How many of them must hear of a deletion. With none, a pop that empties the key ends the walk.
    even_if_gone: usize,
    is_ready: bool,
}

/// The clients that are blocked on one shard's keys.
pub(super) struct Waiters {
    queues: KeyMap<Queue>,
    last_ticket: u64,
}

impl Waiters {
    pub fn new(hasher: &KeyHasher) -> Self {
        Self { queues: KeyMap::new(hasher), last_ticket: 0 }
    }

    #[inline]
    pub fn key_changed(&mut self, db: usize, key: &[u8], notices: &mut Notices) {
        if !self.queues.is_empty() {
            self.mark_ready(db, key, notices);
        }
    }

    pub fn database_changed(&mut self, db: usize, notices: &mut Notices) {
        let keys: Vec<_> = self.queues.in_database(db).map(|(key, _)| key.to_vec()).collect();
        keys.iter().for_each(|key| self.mark_ready(db, key, notices));
    }

    fn mark_ready(&mut self, db: usize, key: &[u8], notices: &mut Notices) {
        if let Some(queue) = self.queues.get_mut(db, key)
            && !std::mem::replace(&mut queue.is_ready, true)
        {
            notices.ready_keys.push_back((db, key.into()));
        }
    }

    fn enqueue(&mut self, key: &[u8], waiter: &Arc<Waiter>) -> u64 {
        self.last_ticket += 1;
        let queue = self.queues.get_or_default(waiter.db.index(), key);
        queue.by_ticket.insert(self.last_ticket, waiter.clone());
        queue.even_if_gone += usize::from(waiter.wait.even_if_gone);
        self.last_ticket
    }

    fn dequeue(&mut self, db: usize, key: &[u8], ticket: u64) -> Option<Arc<Waiter>> {
        let queue = self.queues.get_mut(db, key)?;
        let waiter = queue.by_ticket.remove(&ticket)?;
        queue.even_if_gone -= usize::from(waiter.wait.even_if_gone);
        if queue.by_ticket.is_empty() {
            self.queues.remove(db, key);
        }
        Some(waiter)
    }
}

impl Shard {
    /// For each key that somebody waits for, whether one of them must hear of its deletion.
    pub fn awaited_keys(&self) -> impl Iterator<Item = bool> {
        self.waiters.queues.values().map(|queue| queue.even_if_gone > 0)
    }
}

impl Keyspace<'_> {
    /// Runs a command that may answer [`CommandError::Blocked`].
    pub fn run_blocking(
        &mut self,
        handler: Handler,
        args: &Args,
        reply: &mut Reply,
    ) -> crate::Result {
        self.may_block = true;
        let result = handler(self, args, reply);
        self.may_block = false;
        result
    }

    /// Queues a command that answered `wait`.
    pub fn block(
        &mut self,
        client: Arc<dyn Client>,
        handler: Handler,
        args: &Args,
        protocol: Protocol,
        wait: Wait,
    ) -> Arc<Waiter> {
        let request = OwnedRequest::replacing(args, &wait.pinned);
        let tickets = wait.keys.clone().map(|_| AtomicU64::new(0)).collect();
        let waiter = Arc::new(Waiter {
            client,
            wait,
            caller: self.notices.caller,
            request,
            handler,
            db: self.selected(),
            protocol,
            tickets,
        });
        waiter.client.set_blocked(true);
        for (key, ticket) in waiter.keys() {
            ticket.store(self.shard_for(key).waiters.enqueue(key, &waiter), Relaxed);
        }
        waiter
    }

    /// Takes a waiter off its queues. Returns false if it was served first.
    pub fn unblock(&mut self, waiter: &Waiter) -> bool {
        let mut was_queued = false;
        for (key, ticket) in waiter.keys() {
            let waiters = &mut self.shard_for(key).waiters;
            was_queued |= waiters.dequeue(waiter.db.index(), key, ticket.load(Relaxed)).is_some();
        }
        if was_queued {
            waiter.client.set_blocked(false);
        }
        was_queued
    }

    /// Every queued waiter, once for each of its keys.
    pub fn waiters(&self) -> impl Iterator<Item = &Arc<Waiter>> {
        let queues = self.shards().flat_map(|shard| shard.waiters.queues.values());
        queues.flat_map(|queue| queue.by_ticket.values())
    }

    /// Whether [`Self::serve_blocked`] has anything to look at.
    #[inline]
    pub fn has_ready_keys(&self) -> bool {
        !self.notices.ready_keys.is_empty()
    }

    /// Serves the clients whose keys the last step changed, and those that serving them readies in turn.
    #[inline]
    pub fn serve_blocked(&mut self, served: &mut Vec<Served>) {
        while let Some((db, key)) = self.notices.ready_keys.pop_front() {
            self.serve_key(db, &key, served);
        }
    }

    #[inline(never)]
    fn serve_key(&mut self, db: usize, key: &[u8], served: &mut Vec<Served>) {
        self.act_for(DbIndex(db as u32), super::Touch::Yes);
        let mut first_ticket = 0;
        while let Some(queue) = self.shard_for(key).waiters.queues.get_mut(db, key) {
            if first_ticket == 0 {
                queue.is_ready = false;
            }
            let cares_if_gone = queue.even_if_gone > 0;
            let Some((ticket, waiter)) = queue.by_ticket.range(first_ticket..).next() else {
                return;
            };
            let waiter = waiter.clone();
            first_ticket = ticket + 1;
            let kind = self.peek(key).map(|value| value.kind());
            if kind.is_none() && !cares_if_gone {
                return;
            }
            let is_ready = kind == Some(waiter.wait.kind) || waiter.wait.even_if_gone;
            if !is_ready || waiter.client.is_gone() {
                continue;
            }
            let mut reply = Reply::new(waiter.protocol);
            let admission = waiter.client.admit();
            let was_refused = admission.is_err();
            let result = self.as_caller(waiter.caller, |db| {
                admission?;
                let result = db.run_blocking(waiter.handler, &waiter.args(), &mut reply);
                db.end_command(&waiter.args());
                result.inspect(|()| waiter.keys().for_each(|(key, _)| db.remember_read(key)))
            });
            match result {
                Ok(()) => {}
                Err(CommandError::Blocked(_)) => continue,
                Err(error) => self.fail(&mut reply, 0, &error),
            }
            self.unblock(&waiter);
            served.push(Served { waiter, reply, was_refused });
        }
    }
}

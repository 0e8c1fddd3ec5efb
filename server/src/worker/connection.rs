//! One connection, as its worker sees it.

use std::collections::VecDeque;
use std::sync::Arc;

use tutti_core::Millis;
use tutti_core::keyspace::Waiter;
use tutti_core::resp::{Inbox, OwnedRequest, Protocol};

use super::connections::{Peer, Side};
use super::outbox::Outbox;
use crate::client::{Client, ClientId};
use crate::config::OutputLimit;
use crate::memory::spares::ReadAhead;
use crate::replication::waits::Wait;

/// The most memory that an empty inbox keeps.
const IDLE_INBOX_BYTES: usize = 1024;
/// What Redis reads at a time. An inbox's room beyond that is read-ahead.
const COUNTED_INBOX_BYTES: usize = 16 * 1024;

/// Why a connection's next command is, or is not, routed.
pub enum State {
    Open,
    /// Its last command may block, and has not retired.
    MayBlock,
    Blocked(Arc<Waiter>),
    Waiting(Box<Wait>),
    /// The request that it holds over waits for an exclusive step.
    Exclusive,
    /// It waits for a slow script to end or become busy, for a pause to end, or for the log to catch up.
    Held,
    /// It is about to be passed to another worker.
    Moving,
    /// It closes once its replies are sent.
    Finished,
}

pub struct Connection {
    pub id: ClientId,
    pub client: Arc<Client>,
    pub state: State,
    pub inbox: Inbox,
    read_ahead: ReadAhead,
    /// A request that was read already, and goes before those in the inbox.
    pub held_over: Option<OwnedRequest>,
    pub outbox: Outbox,
    /// What its last command waits for, once the shares in flight have retired.
    pub next_wait: Option<Box<Wait>>,
    /// Set if it is a replica's or the master's.
    pub peer: Option<Box<Peer>>,
    /// Its shares in batches that have not retired, oldest first. One of nothing but plain reads has their number.
    pub shares: VecDeque<Option<u64>>,
    /// The shares before those, which were answered with `BUSY`. Their own replies are dropped.
    pub refused_shares: usize,
    /// Whether `CLIENT REPLY` drops the reply of the command that it is waiting for.
    pub is_muted: bool,
    /// Whether the inbox may hold a whole request.
    pub has_input: bool,
    /// Whether it is subscribed or in `MONITOR`, and so has the limits of a subscriber.
    pub is_subscriber: bool,
    /// Whether it has yet to log in, or to be found not to need that.
    pub is_anonymous: bool,
    /// Whether it ever had. Replies that it was given then may still be unsent.
    pub has_logged_in: bool,
    /// The protocol of its messages, as of the last reply that it was given.
    pub protocol: Protocol,
    /// How many subscriptions it has, as of the same reply.
    pub subscriptions: usize,
    pub peer_has_ended: bool,
    pub is_reading: bool,
    /// Until that is found not to be so.
    pub is_movable: bool,
    /// Whether it must close at once, replies or not.
    pub is_broken: bool,
    /// Whether replies were dropped for their size, so that no more may be sent.
    pub has_overflowed: bool,
    /// Whether it is in the worker's queue of connections to route.
    pub is_queued: bool,
    /// Whether it is in the worker's list of connections to look at when the turn ends.
    pub is_touched: bool,
    /// Whether it is in the worker's queue of connections with messages to send.
    pub has_messages: bool,
    /// Whether it is in the worker's list of connections whose replies wait for the log.
    pub awaits_log: bool,
    /// The last record that may hold a write of its own.
    pub last_write: u64,
    /// What its session holds. None if `CLIENT NO-EVICT` spares it.
    pub chargeable_bytes: Option<usize>,
    pub last_active: Millis,
    over_soft_limit_since: Option<Millis>,
}

impl Connection {
    pub fn new(client: Arc<Client>, now: Millis) -> Self {
        Self {
            id: client.id,
            client,
            state: State::Open,
            inbox: Inbox::default(),
            read_ahead: ReadAhead::default(),
            held_over: None,
            outbox: Outbox::default(),
            next_wait: None,
            peer: None,
            shares: VecDeque::new(),
            refused_shares: 0,
            is_muted: false,
            has_input: false,
            is_subscriber: false,
            is_anonymous: true,
            has_logged_in: false,
            protocol: Protocol::Resp2,
            subscriptions: 0,
            peer_has_ended: false,
            is_reading: true,
            is_movable: true,
            is_broken: false,
            has_overflowed: false,
            is_queued: false,
            is_touched: false,
            has_messages: false,
            awaits_log: false,
            last_write: 0,
            chargeable_bytes: Some(0),
            last_active: now,
            over_soft_limit_since: None,
        }
    }

    #[inline]
    pub fn receive(&mut self, bytes: &[u8]) {
        // Beforehand, or another worker could evict for it in between.
        let exempt =
            |capacity: usize| self.read_ahead.set(capacity.saturating_sub(COUNTED_INBOX_BYTES));
        self.inbox.push_announcing(bytes, exempt);
        self.has_input = true;
    }

    /// Ends its inbox's turn. A parked client is read on without a bound, so all its input counts.
    #[inline]
    pub fn trim_inbox(&mut self) {
        if self.inbox.capacity() > IDLE_INBOX_BYTES {
            self.inbox.release();
            let capacity = if self.is_parked() { 0 } else { self.inbox.capacity() };
            self.read_ahead.set(capacity.saturating_sub(COUNTED_INBOX_BYTES));
        }
    }

    pub fn can_route(&self) -> bool {
        matches!(self.state, State::Open) && self.has_input && !self.is_broken
    }

    /// Whether nothing more will be read or sent.
    pub fn is_done(&self) -> bool {
        let reads_no_more = match self.state {
            State::Finished => true,
            State::Open => self.peer_has_ended && !self.has_input,
            State::Blocked(_) | State::Waiting(_) => self.peer_has_ended,
            State::MayBlock | State::Exclusive | State::Held | State::Moving => false,
        };
        self.is_broken
            || (reads_no_more && self.shares.is_empty() && self.outbox.unsent_bytes() == 0)
    }

    /// Whether it may have watches or subscriptions to release.
    pub fn may_hold_anything(&self) -> bool {
        // With a share in flight, an exclusive step of this very thread may have the session locked.
        !self.shares.is_empty() || {
            let session = self.client.session();
            session.listens() || !session.transaction.watches.is_empty()
        }
    }

    /// The input that counts against its limit. What it sent ahead is bounded by pausing, unless it is blocked.
    pub fn query_bytes(&self) -> usize {
        let sent_ahead = if self.is_parked() { 0 } else { self.inbox.unread() };
        self.inbox.buffered() - sent_ahead
    }

    /// Whether it waits for something that may take any time.
    pub fn is_parked(&self) -> bool {
        matches!(self.state, State::Blocked(_) | State::Waiting(_))
    }

    /// With what the backlog holds for a replica.
    #[inline]
    pub fn unsent_bytes(&self) -> usize {
        let owed = match self.peer.as_deref() {
            Some(Peer { side: Side::Replica(replica), .. }) => replica.owed_bytes,
            _ => 0,
        };
        self.outbox.unsent_bytes() + owed
    }

    /// What it counts for against `maxmemory-clients`.
    #[inline]
    pub fn charge(&self) -> usize {
        let buffers = || self.inbox.buffered() + self.outbox.unsent_bytes();
        self.chargeable_bytes.map_or(0, |session| session + buffers())
    }

    pub fn disconnect(&mut self, limit: &str) {
        tracing::warn!("Closing client {}, which passed {limit}", self.client.id);
        self.is_broken = true;
    }

    pub fn exceeds(&mut self, limit: &OutputLimit, now: Millis) -> bool {
        let unsent_bytes = self.unsent_bytes();
        let reaches = |bytes| bytes > 0 && unsent_bytes >= bytes;
        if !reaches(limit.soft_bytes) {
            self.over_soft_limit_since = None;
        } else if (now - *self.over_soft_limit_since.get_or_insert(now)) / 1000
            > limit.soft_seconds as Millis
        {
            return true;
        }
        reaches(limit.hard_bytes)
    }
}

//! One connection, as its worker sees it.

use std::sync::Arc;

use tutti_core::Millis;
use tutti_core::keyspace::Waiter;
use tutti_core::resp::{Inbox, OwnedRequest};

use super::outbox::Outbox;
use crate::client::Client;
use crate::config::OutputLimit;

/// Why a connection's next command is, or is not, routed.
pub enum State {
    Open,
    /// Its last command may block, and has not retired.
    MayBlock,
    Blocked(Arc<Waiter>),
    /// Its next command is exclusive, or needs its slots tied, and waits for posting to close.
    Exclusive(OwnedRequest),
    /// It closes once its replies are sent.
    Finished,
}

pub struct Connection {
    pub client: Arc<Client>,
    pub state: State,
    pub inbox: Inbox,
    /// A request that was read already, and goes before those in the inbox.
    pub held_over: Option<OwnedRequest>,
    pub outbox: Outbox,
    /// Its shares in batches that have not retired.
    pub shares_in_flight: usize,
    /// Whether `CLIENT REPLY` drops the reply of the command that it is waiting for.
    pub is_muted: bool,
    /// Whether the inbox may hold a whole request.
    pub has_input: bool,
    pub peer_has_ended: bool,
    pub is_reading: bool,
    /// Whether it must close at once, replies or not.
    pub is_broken: bool,
    /// Whether it is in the worker's queue of connections to route.
    pub is_queued: bool,
    /// Whether it is in the worker's list of connections to look at when the turn ends.
    pub is_touched: bool,
    pub last_active: Millis,
    over_soft_limit_since: Option<Millis>,
}

impl Connection {
    pub fn new(client: Arc<Client>, now: Millis) -> Self {
        Self {
            client,
            state: State::Open,
            inbox: Inbox::default(),
            held_over: None,
            outbox: Outbox::default(),
            shares_in_flight: 0,
            is_muted: false,
            has_input: false,
            peer_has_ended: false,
            is_reading: true,
            is_broken: false,
            is_queued: false,
            is_touched: false,
            last_active: now,
            over_soft_limit_since: None,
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
            State::Blocked(_) => self.peer_has_ended,
            State::MayBlock | State::Exclusive(_) => false,
        };
        self.is_broken
            || (reads_no_more && self.shares_in_flight == 0 && self.outbox.unsent_bytes() == 0)
    }

    pub fn exceeds(&mut self, limit: &OutputLimit, now: Millis) -> bool {
        let reaches = |bytes| bytes > 0 && self.outbox.unsent_bytes() >= bytes;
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

//! Putting a batch's replies and messages into the outboxes of the connections that they are for.

use std::sync::atomic::Ordering::Relaxed;

use tutti_core::CommandError;
use tutti_core::pubsub::{Notice, Notices};
use tutti_core::resp::{Protocol, Reply, Rope};

use super::Connections;
use crate::batch::{Listener, Outcome, Recipient, Replies, Subscription};
use crate::worker::audience::{Audience, Ears, Frames};
use crate::worker::connection::{Connection, State};
use crate::worker::invalidations;

impl Ears for Connections {
    #[inline]
    fn protocol(&self, recipient: Recipient) -> Option<Protocol> {
        let connection = self.by_token[recipient.token].as_ref()?;
        (connection.id == recipient.id && !matches!(connection.state, State::Finished))
            .then_some(connection.protocol)
    }

    #[inline]
    fn push(&mut self, recipient: Recipient, frames: Frames) {
        if let Some((_, waiting)) =
            self.within_reply.as_mut().filter(|(whose, _)| *whose == recipient)
        {
            return waiting.extend_from_slice(frames.bytes());
        }
        let connection = self.by_token[recipient.token].as_mut();
        let Some(connection) = connection.filter(|connection| connection.id == recipient.id) else {
            return;
        };
        if !std::mem::replace(&mut connection.has_messages, true) {
            self.listeners.push_back(recipient);
        }
        let rope = connection.outbox.rope(&mut self.spare_ropes, self.awaited);
        match frames {
            Frames::Copied(bytes) => rope.append_bytes(bytes),
            Frames::Shared(bytes) => rope.append_shared(bytes),
        }
    }
}

/// Where a batch's replies and messages go.
pub struct Delivery<'a> {
    pub connections: &'a mut Connections,
    pub audience: &'a mut Audience,
    /// Whether the batch was posted, and so may hold shares that were refused meanwhile.
    pub was_posted: bool,
    /// Whether the batch may hold a write of one of its clients.
    pub has_writes: bool,
}

impl Replies for Delivery<'_> {
    #[inline]
    fn rope(&mut self, recipient: Recipient, tells_of_data: bool) -> Option<&mut Rope> {
        if self.was_posted && self.connections.touch(recipient)?.refused_shares > 0 {
            return None;
        }
        self.connections.rope(recipient, if tells_of_data { self.connections.awaited } else { 0 })
    }

    fn settle(&mut self, recipient: Recipient, outcome: Outcome) {
        match self.connections.touch(recipient) {
            Some(connection) if self.was_posted && connection.refused_shares > 0 => {
                connection.refused_shares -= 1
            }
            Some(connection) if self.has_writes && connection.shares.front() == Some(&None) => {
                self.connections.note_write(recipient);
                self.connections.settle(recipient, outcome)
            }
            _ => self.connections.settle(recipient, outcome),
        }
    }

    fn listen(&mut self, recipient: Recipient, listener: Listener) {
        let connections = &mut *self.connections;
        if listener.is_within_reply {
            connections.within_reply.get_or_insert((recipient, Vec::new()));
        } else if let Some((whose, waiting)) = connections.within_reply.take() {
            connections.push(whose, Frames::Copied(&waiting));
        }
        if let Some(connection) = connections.touch(recipient) {
            connection.protocol = listener.protocol;
        }
    }

    fn subscribe(&mut self, recipient: Recipient, change: &Subscription) {
        self.audience.change(recipient, change);
        if let Some(Connection { subscriptions, .. }) = self.connections.touch(recipient) {
            *subscriptions = if change.joins { *subscriptions + 1 } else { *subscriptions - 1 };
        }
        if !change.joins {
            self.connections.stats.listeners.fetch_sub(1, Relaxed);
        }
    }

    fn monitor(&mut self, recipient: Recipient, starts: bool) {
        self.audience.set_monitor(recipient, starts);
    }

    fn deliver(&mut self, notices: &Notices, which: &[Notice]) {
        invalidations::deliver(self.connections, notices, which, |_| true);
        self.audience.deliver(notices, which, self.connections);
    }
}

impl Connections {
    #[inline]
    pub(super) fn rope(&mut self, recipient: Recipient, record: u64) -> Option<&mut Rope> {
        self.touch(recipient)?;
        Some(self.by_token[recipient.token].as_mut()?.outbox.rope(&mut self.spare_ropes, record))
    }

    /// Answers the reads that wait behind a busy script. Whether or not they ran, they changed nothing.
    pub fn refuse_reads_in_flight(&mut self, busy: &CommandError) {
        for token in 0..self.by_token.len() {
            let Some(connection) = &mut self.by_token[token] else { continue };
            while let Some(Some(commands)) = connection.shares.pop_front_if(|share| share.is_some())
            {
                connection.refused_shares += 1;
                let rope = connection.outbox.rope(&mut self.spare_ropes, 0);
                Reply::onto(rope, |reply| (0..commands).for_each(|_| reply.error(busy)));
                let mut totals = self.server.insight.totals[connection.client.worker()].lock();
                (0..commands).for_each(|_| totals.errors.count(&busy.message()));
            }
            if connection.refused_shares > 0 {
                self.touch_token(token);
            }
        }
    }

    fn settle(&mut self, recipient: Recipient, outcome: Outcome) {
        let Some(connection) = self.touch(recipient) else {
            if let Outcome::Blocked(waiter) = outcome {
                self.to_unblock.push((recipient, waiter));
            }
            return;
        };
        connection.shares.pop_front();
        if connection.shares.is_empty()
            && let Some(wait) = connection.next_wait.take()
        {
            self.set_state(recipient, State::Waiting(wait));
            return self.begin_wait(recipient);
        }
        match outcome {
            Outcome::Replied => {}
            Outcome::DidNotBlock => self.set_state(recipient, State::Open),
            Outcome::Blocked(waiter) => self.set_state(recipient, State::Blocked(waiter)),
            Outcome::Unblocked => {
                let mut reply = Reply::new(connection.client.session().protocol);
                reply.null_array();
                self.resume_with(recipient, &reply.rope);
            }
        }
    }
}

//! Holding replies back until the log has what they tell of.
//!
//! Invariant: no reply leaves while a crash could undo a write that it acknowledges or reveals. Once the log has
//! failed, reads stop waiting, and a client whose write it could not keep is closed without an answer.

use std::sync::atomic::Ordering::Relaxed;

use super::Connections;
use crate::batch::{Gate, Recipient};
use crate::worker::connection::Connection;

/// How far the log had got when the worker last looked.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct LogState {
    has_failed: bool,
    acknowledged: u64,
    synced: u64,
}

impl LogState {
    /// The last record whose replies a connection may send.
    pub fn release(&self, connection: &mut Connection) -> u64 {
        if !self.has_failed {
            return self.acknowledged;
        }
        if connection.last_write > self.acknowledged {
            tracing::warn!("Closing client {}, whose write the log failed to keep", connection.id);
            connection.is_broken = true;
        }
        u64::MAX
    }
}

impl Connections {
    fn read_log(&self) -> LogState {
        let log = &self.server.persistence.log;
        LogState {
            has_failed: log.has_failed(),
            acknowledged: log.acknowledged(),
            synced: log.synced(),
        }
    }

    /// Makes the replies and messages that follow wait for a gate's record.
    pub fn await_gate(&mut self, gate: Gate) {
        self.gate = gate;
        self.awaited = if gate.record > self.log.acknowledged { gate.record } else { 0 };
    }

    /// Notes that a connection's last replies may acknowledge a write.
    pub fn note_write(&mut self, recipient: Recipient) {
        let (awaited, gate) = (self.awaited, self.gate);
        if let Some(connection) = self.touch(recipient) {
            connection.last_write = connection.last_write.max(awaited);
            let last = &connection.client.last_write;
            gate.offset.inspect(|&offset| last.offset.store(offset, Relaxed));
            if gate.is_own {
                last.record.store(gate.record, Relaxed);
            }
        }
    }

    /// Has those that wait looked at again, if the log has moved.
    pub fn follow_log(&mut self) {
        let state = self.read_log();
        if std::mem::replace(&mut self.log, state) == state {
            return;
        }
        self.must_review_waits = true;
        while let Some(recipient) = self.awaiting_log.pop() {
            self.stop_awaiting(recipient);
        }
    }

    /// Asks to be woken when the log or the stream moves, if anybody waits for that. Returns false if it has already.
    pub fn may_sleep(&self) -> bool {
        if self.awaiting_log.is_empty() && self.peers.is_empty() && self.waiting.is_empty() {
            return true;
        }
        self.server.watchers.ask(self.worker);
        self.read_log() == self.log
            && self.server.replication.news() == self.news
            && !self.can_feed_more()
    }

    fn stop_awaiting(&mut self, recipient: Recipient) {
        if let Some(connection) = self.touch(recipient) {
            connection.awaits_log = false;
        }
    }
}

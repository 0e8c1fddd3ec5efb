//! What a connection's own commands have set. Its worker reads this for every command that it routes.

use tutti_core::Millis;
use tutti_core::keyspace::{DbIndex, Touch};
use tutti_core::resp::Protocol;

use super::Client;
use crate::cluster::routing::Manner;
use crate::commands::acl::Login;
use crate::commands::subscriptions::Subscribed;
use crate::commands::tracking::Tracking;
use crate::commands::transactions::Transaction;
use crate::replication::Wishes;
use crate::replication::waits::Wait;

pub struct Session {
    pub kind: Kind,
    pub login: Login,
    pub db: DbIndex,
    pub protocol: Protocol,
    pub touch: Touch,
    pub manner: Manner,
    pub replies: ReplyMode,
    pub transaction: Transaction,
    /// Whether the commands being routed are those of an `EXEC`.
    pub is_executing: bool,
    pub subscriptions: Subscribed,
    pub tracking: Option<Box<Tracking>>,
    /// `CLIENT NO-EVICT` asked that it be kept when memory runs short.
    pub is_spared: bool,
    /// Nothing more is read, and the connection closes once its replies are sent.
    pub is_quitting: bool,
    pub is_monitor: bool,
    pub library_name: Vec<u8>,
    pub library_version: Vec<u8>,
    pub last_command: Option<&'static str>,
    pub last_command_at: Millis,
    pub commands: u64,
    /// Whether anything but plain reads was routed since its worker last asked.
    pub has_effects: bool,
    /// What the command that was just routed waits for, until its worker takes that.
    pub wait: Option<Box<Wait>>,
    pub wishes: Option<Box<Wishes>>,
    /// Whether the master asked how far its stream is applied, since its worker last looked.
    pub owes_acknowledgement: bool,
}

/// Who is at the other end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Client,
    Replica,
    Master,
}

/// What `CLIENT REPLY` asked for. It is read after each command, to decide on that command's reply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ReplyMode {
    On,
    Off,
    /// Drops this many replies.
    Skip(u8),
}

impl Session {
    /// A session of the server's own, which may do everything.
    pub fn new(now: Millis) -> Self {
        Self {
            kind: Kind::Client,
            login: Login::default(),
            db: DbIndex::default(),
            protocol: Protocol::Resp2,
            touch: Touch::Yes,
            manner: Manner::default(),
            replies: ReplyMode::On,
            transaction: Transaction::default(),
            is_executing: false,
            subscriptions: Subscribed::default(),
            tracking: None,
            is_spared: false,
            is_quitting: false,
            is_monitor: false,
            library_name: Vec::new(),
            library_version: Vec::new(),
            last_command: None,
            last_command_at: now,
            commands: 0,
            has_effects: false,
            wait: None,
            wishes: None,
            owes_acknowledgement: false,
        }
    }

    /// Whether a command on keys needs nothing but a place in the batch.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.replies == ReplyMode::On
            && !self.transaction.is_open
            && !self.listens()
            && !self.manner.is_asking
    }

    /// Whether `maxmemory-clients` may close it.
    #[inline]
    pub fn is_evictable(&self) -> bool {
        !self.is_spared && self.kind == Kind::Client
    }

    /// Whether its worker sends it nothing but replies, and no shard keeps anything for it.
    pub fn is_self_contained(&self) -> bool {
        self.kind == Kind::Client && !self.listens() && self.transaction.watches.is_empty()
    }

    /// Whether it has the limits of a subscriber.
    #[inline]
    pub fn is_subscriber(&self) -> bool {
        self.subscriptions.any() | self.is_monitor
    }

    /// Whether it may be sent what it did not ask for.
    #[inline(always)]
    pub fn listens(&self) -> bool {
        self.subscriptions.any() | self.tracking.is_some() | self.is_monitor
    }

    /// The memory of its client and its open transaction, and about that of its watches, subscriptions and prefixes.
    #[inline]
    pub fn held_bytes(&self) -> usize {
        /// An entry here and one on a shard. As in Redis, the length of the name is left out.
        const ENTRY_BYTES: usize = 128;
        let prefixes = self.tracking.as_ref().map_or(0, |tracking| tracking.prefix_count());
        let entries = self.transaction.watches.len() + self.subscriptions.total() + prefixes;
        size_of::<Client>() + self.transaction.size.bytes + entries * ENTRY_BYTES
    }

    /// Undoes what the connection chose. What is known about it stays.
    pub fn reset(&mut self, login: Login) {
        *self = Self {
            kind: self.kind,
            login,
            // A skip that was asked for takes the reply of `RESET` too.
            replies: if self.replies == ReplyMode::Off { ReplyMode::On } else { self.replies },
            library_name: std::mem::take(&mut self.library_name),
            library_version: std::mem::take(&mut self.library_version),
            last_command: self.last_command,
            commands: self.commands,
            has_effects: true,
            ..Self::new(self.last_command_at)
        };
    }

    /// Whether the reply of the command that was just routed is dropped.
    #[inline]
    pub fn mutes_reply(&mut self) -> bool {
        match self.replies {
            ReplyMode::On => return false,
            ReplyMode::Off => {}
            ReplyMode::Skip(count) => {
                self.replies = if count > 1 { ReplyMode::Skip(count - 1) } else { ReplyMode::On }
            }
        }
        true
    }
}

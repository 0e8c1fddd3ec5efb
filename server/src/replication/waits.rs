//! What a client can wait for besides keys: its writes reaching replicas or disks, and the end of a shutdown.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use tutti_core::resp::Reply;
use tutti_core::{CommandError, Millis};

pub use super::roles::DEMOTED;
use crate::server::{Server, now};

pub const SHUTDOWN_FAILED: CommandError =
    CommandError::Fixed("ERR Errors trying to SHUTDOWN. Check logs.");
pub const NO_LOG: CommandError = CommandError::Fixed(
    "ERR WAITAOF cannot be used when numlocal is set but appendonly is disabled.",
);

/// Where a client's last write ends at the latest. Its worker keeps this.
#[derive(Default)]
pub struct LastWrite {
    pub offset: AtomicU64,
    pub record: AtomicU64,
}

#[derive(Clone, Copy)]
pub struct Wait {
    pub goal: Goal,
    pub deadline: Option<Millis>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Goal {
    /// `WAIT`.
    Applied { replicas: usize },
    /// `WAITAOF`.
    Synced { locally: bool, replicas: usize },
    /// It is answered only if that fails.
    Shutdown,
}

impl Goal {
    /// Replies and returns true if the goal is reached, or if `must_answer`. Otherwise it hurries the replicas.
    pub fn answer(
        self,
        server: &Server,
        last: &LastWrite,
        must_answer: bool,
        reply: &mut Reply,
    ) -> bool {
        let (replication, offset) = (&server.replication, last.offset.load(Relaxed));
        let (wanted, count, local) = match self {
            Self::Shutdown => {
                let has_failed = !replication.is_shutting_down();
                return has_failed.then(|| reply.error(&SHUTDOWN_FAILED)).is_some();
            }
            Self::Applied { replicas } => (
                replicas,
                replication.with_source(|source| source.count(offset, |it| it.applied)),
                None,
            ),
            Self::Synced { locally, replicas } => {
                let is_synced =
                    server.persistence.synced_record() >= Some(last.record.load(Relaxed));
                let count = replication.with_source(|source| source.count(offset, |it| it.synced));
                (replicas, count, Some((locally, is_synced)))
            }
        };
        if !must_answer && (count < wanted || local == Some((true, false))) {
            if count < wanted
                && replication.with_source(|it| it.ask_for_acknowledgement(offset, now()))
            {
                replication.watchers.wake();
            }
            return false;
        }
        if let Some((_, is_synced)) = local {
            reply.array(2);
            reply.flag(is_synced);
        }
        reply.count(count);
        true
    }
}

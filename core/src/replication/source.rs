//! A server as its replicas see it: its history, the backlog, and how far each of them has got.
//!
//! A master appends its own effects, and a replica its master's bytes unchanged, so a chain has one offset.
//! Invariant: the backlog holds all that any attached replica has yet to be sent.

use super::backlog::Backlog;
use super::{Checkpoint, HistoryId};
use crate::Millis;
use crate::resp::{Reply, Rope};

const PING: &[u8] = b"*1\r\n$4\r\nPING\r\n";
const GETACK: &[u8] = b"*3\r\n$8\r\nREPLCONF\r\n$6\r\nGETACK\r\n$1\r\n*\r\n";

/// Whole commands and whole transactions, for the stream.
pub struct Stretch {
    pub bytes: Rope,
    /// The database that it counts on being selected.
    pub first_db: Option<u32>,
    /// The database that it leaves selected, unless it has only commands that need none.
    pub last_db: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    AwaitingSnapshot,
    Transferring,
    /// It finds the snapshot's end by a mark, so nothing may follow until it has acknowledged.
    AwaitingAck,
    Streaming,
}

/// `L` is what the server knows of it.
pub struct Replica<L> {
    pub id: u64,
    pub link: L,
    pub phase: Phase,
    /// Where its stream goes on. None while that is open, and for one that wants only a snapshot.
    pub sent: Option<u64>,
    pub applied: Option<u64>,
    /// How much of the stream its own log has synced.
    pub synced: Option<u64>,
    pub acknowledged_at: Millis,
}

impl<L> Replica<L> {
    pub fn lag_seconds(&self, now: Millis) -> u64 {
        (now - self.acknowledged_at).max(0) as u64 / 1000
    }
}

pub struct Source<L> {
    id: HistoryId,
    /// The history that this one branched from, and the last offset that they share.
    parent: Option<(HistoryId, u64)>,
    backlog: Backlog,
    /// Whether every write since the history began is in the stream. A master without replicas saves that work.
    is_recording: bool,
    /// None if replicas cannot be counted on to know.
    db: Option<u32>,
    /// Where the last request for acknowledgements ends.
    asked_at: Option<u64>,
    /// Until then it adds no pings or requests of its own. A replica never does.
    pub silent_until: Millis,
    pub backlog_bytes: u64,
    replicas: Vec<Replica<L>>,
}

impl<L> Source<L> {
    pub fn new(id: HistoryId, backlog_bytes: u64) -> Self {
        Self {
            id,
            parent: None,
            backlog: Backlog::at(0),
            is_recording: false,
            db: None,
            asked_at: None,
            silent_until: 0,
            backlog_bytes,
            replicas: Vec::new(),
        }
    }

    pub fn id(&self) -> HistoryId {
        self.id
    }

    pub fn parent(&self) -> Option<(HistoryId, u64)> {
        self.parent
    }

    pub fn offset(&self) -> u64 {
        self.backlog.end
    }

    pub fn held_bytes(&self) -> u64 {
        self.backlog.end - self.backlog.start
    }

    pub fn is_recording(&self) -> bool {
        self.is_recording
    }

    pub fn replicas(&self) -> &[Replica<L>] {
        &self.replicas
    }

    pub fn replica(&mut self, id: u64) -> Option<&mut Replica<L>> {
        self.replicas.iter_mut().find(|replica| replica.id == id)
    }

    /// Where the data stands, if the stream tells.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        let (id, offset, db) = (self.id, self.offset(), self.db.unwrap_or(0));
        self.is_recording.then_some(Checkpoint { id, offset, db })
    }

    /// Starts the stream, unless it runs, and returns where it stands. Nobody has seen the present id with a stream.
    pub fn record(&mut self) -> Checkpoint {
        self.is_recording = true;
        self.checkpoint().expect("it is recording")
    }

    /// Starts a history that nobody shares, because the data is about to change unseen by the stream.
    #[must_use = "the replicas must be disconnected"]
    pub fn forget(&mut self, id: HistoryId) -> Vec<Replica<L>> {
        let (backlog, silent_until) = (Backlog::at(self.offset()), self.silent_until);
        let fresh = Self { backlog, silent_until, ..Self::new(id, self.backlog_bytes) };
        std::mem::replace(self, fresh).replicas
    }

    /// Takes on the history of data that was loaded.
    #[must_use = "the replicas must be disconnected"]
    pub fn adopt(&mut self, Checkpoint { id, offset, db }: Checkpoint) -> Vec<Replica<L>> {
        let replicas = self.forget(id);
        (self.backlog, self.is_recording, self.db) = (Backlog::at(offset), true, Some(db));
        replicas
    }

    /// Goes on under another id: its own as a new master, or that of a new master with the same past.
    #[must_use = "the replicas must be disconnected, which is how they learn of the id"]
    pub fn branch(&mut self, id: HistoryId) -> Vec<Replica<L>> {
        if id == self.id {
            return Vec::new();
        }
        self.parent = self.is_recording.then_some((self.id, self.offset()));
        (self.id, self.asked_at) = (id, None);
        std::mem::take(&mut self.replicas)
    }

    /// As [`Self::branch`], for a server that writes the stream from here on.
    #[must_use = "the replicas must be disconnected"]
    pub fn promote(&mut self, id: HistoryId) -> Vec<Replica<L>> {
        self.db = None;
        self.branch(id)
    }

    pub fn append(&mut self, Stretch { bytes, first_db, last_db }: Stretch) {
        if let Some(db) = first_db.filter(|&db| self.db != Some(db)) {
            let mut select = Reply::default();
            select.bulks(["SELECT", &db.to_string()]);
            self.backlog.push(select.rope);
        }
        self.db = last_db.or(self.db);
        self.backlog.push(bytes);
        self.trim();
    }

    /// Shows replicas that their master lives.
    pub fn ping(&mut self, now: Millis) {
        if self.may_interject(now) {
            self.backlog.push_small(PING);
            self.trim();
        }
    }

    fn may_interject(&self, now: Millis) -> bool {
        self.is_recording && !self.replicas.is_empty() && now >= self.silent_until
    }

    /// Has replicas acknowledge `offset` as soon as they have it. Returns whether that took a request.
    pub fn ask_for_acknowledgement(&mut self, offset: u64, now: Millis) -> bool {
        // A client may have written far ahead, in a history that a full sync has replaced since.
        let must_ask = self.may_interject(now) && self.asked_at < Some(offset.min(self.offset()));
        if must_ask {
            self.backlog.push_small(GETACK);
            self.asked_at = Some(self.offset());
        }
        must_ask
    }

    pub fn trim(&mut self) {
        let wanted = self.replicas.iter().filter_map(|replica| replica.sent);
        self.backlog.trim(wanted.fold(self.offset().saturating_sub(self.backlog_bytes), u64::min));
    }

    /// Takes on a replica that has a history up to an offset, or nothing. It streams at once if it can go on from there.
    pub fn attach(
        &mut self,
        id: u64,
        link: L,
        has: Option<(HistoryId, u64)>,
        now: Millis,
    ) -> Phase {
        let is_ours = |&(history, offset): &(HistoryId, u64)| {
            history == self.id
                || self.parent.is_some_and(|(id, last)| history == id && offset <= last)
        };
        let is_held = |offset: &u64| (self.backlog.start..=self.backlog.end).contains(offset);
        let sent = has
            .filter(|_| self.is_recording)
            .filter(is_ours)
            .map(|(_, offset)| offset)
            .filter(is_held);
        let phase = if sent.is_some() { Phase::Streaming } else { Phase::AwaitingSnapshot };
        self.replicas.push(Replica {
            id,
            link,
            phase,
            sent,
            applied: sent,
            synced: None,
            acknowledged_at: now,
        });
        phase
    }

    pub fn detach(&mut self, id: u64) -> Option<Replica<L>> {
        let replica = self.replicas.remove(self.replicas.iter().position(|it| it.id == id)?);
        self.trim();
        Some(replica)
    }

    /// Notes that a replica is sent a snapshot, which the stream follows from an offset that is still held.
    pub fn begin_transfer(&mut self, id: u64, follows_from: Option<u64>) {
        assert!(
            follows_from.is_none_or(|offset| offset >= self.backlog.start),
            "no write is skipped"
        );
        if let Some(replica) = self.replica(id) {
            (replica.phase, replica.sent) = (Phase::Transferring, follows_from);
        }
    }

    pub fn end_transfer(&mut self, id: u64, has_mark: bool, now: Millis) {
        if let Some(replica) = self.replica(id) {
            replica.phase = if has_mark { Phase::AwaitingAck } else { Phase::Streaming };
            replica.acknowledged_at = now;
        }
    }

    pub fn acknowledge(&mut self, id: u64, applied: u64, synced: Option<u64>, now: Millis) {
        if let Some(replica) = self.replica(id)
            && matches!(replica.phase, Phase::AwaitingAck | Phase::Streaming)
        {
            (replica.phase, replica.acknowledged_at) = (Phase::Streaming, now);
            replica.applied = replica.applied.max(Some(applied));
            replica.synced = replica.synced.max(synced);
        }
    }

    /// Appends about `room` bytes of what is due to a replica. Returns how much more is held for it, if it has a stream.
    pub fn feed(&mut self, id: u64, room: usize, out: &mut Rope) -> Option<u64> {
        let replica = self.replicas.iter_mut().find(|replica| replica.id == id);
        let Some(Replica { phase, sent: Some(sent), .. }) = replica else { return None };
        if *phase == Phase::Streaming {
            *sent = self.backlog.read(*sent, room, out);
        }
        Some(self.backlog.end - *sent)
    }

    /// How many replicas have told that they got as far as `offset`, by one of their measures.
    pub fn count(&self, offset: u64, measure: impl Fn(&Replica<L>) -> Option<u64>) -> usize {
        self.replicas.iter().filter(|replica| measure(replica) >= Some(offset)).count()
    }
}

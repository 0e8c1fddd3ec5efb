//! The connections that are other servers': feeding replicas, and acknowledging to the master.
//!
//! A replica's outbox takes only a window of the stream. The rest waits in the backlog, once for all of them.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender, TryRecvError};

use tutti_core::Millis;
use tutti_core::resp::{Reply, SharedBytes};

use super::Connections;
use crate::batch::Recipient;
use crate::client::ClientId;
use crate::driver::{Driver, Events, Token};
use crate::replication::{self, Link, MasterConnection};
use crate::server::Server;
use crate::worker::connection::{Connection, State};

pub const WINDOW_BYTES: usize = 1 << 20;
/// How much of the stream may wait unread. Pausing and resuming a socket is not free.
pub const READ_AHEAD_BYTES: usize = 4 << 20;
const ACKNOWLEDGE_EVERY: Millis = 1000;
/// Past this many unsynced places, the last one moves on instead. That only delays `WAITAOF`.
const MAX_UNSYNCED_MARKS: usize = 4096;

pub struct Peer {
    pub side: Side,
    heard_at: Millis,
}

pub enum Side {
    Replica(Downstream),
    Master(Upstream),
}

pub struct Downstream {
    /// Its snapshot, while that lasts.
    transfer: Option<Receiver<SharedBytes>>,
    /// What the backlog holds for it.
    pub owed_bytes: usize,
    is_expected_to_speak: bool,
    /// Whether the last feeding stopped at the end of the window.
    is_cut_short: bool,
}

pub struct Upstream {
    link: Arc<Link>,
    _held: Sender<()>,
    /// What has arrived and is in no batch yet, to be passed on to this server's own stream.
    unapplied: VecDeque<u8>,
    /// Where the last command that is in a batch ends.
    routed: u64,
    /// The offset that the master wants to hear of as soon as it is applied.
    awaited: Option<u64>,
    acknowledge_at: Millis,
    /// Offsets that are not synced yet, each after the record of the log that holds it.
    unsynced: VecDeque<(u64, u64)>,
    synced: Option<u64>,
}

impl Peer {
    pub(super) fn received(&mut self, server: &Server, bytes: &[u8], now: Millis) {
        self.heard_at = now;
        if let Side::Master(upstream) = &mut self.side {
            upstream.unapplied.extend(bytes);
            upstream.link.note_received(server, bytes.len());
        }
    }
}

impl Connection {
    pub fn upstream(&mut self) -> Option<&mut Upstream> {
        match &mut self.peer.as_mut()?.side {
            Side::Master(upstream) => Some(upstream),
            Side::Replica(_) => None,
        }
    }

    /// Whether another server has neither spoken nor read for so long, while it had to.
    pub(super) fn has_timed_out(&mut self, timeout: Millis, now: Millis) -> bool {
        let Some(peer) = &mut self.peer else { return false };
        let is_in_transfer = matches!(&peer.side, Side::Replica(it) if it.transfer.is_some());
        let is_excused = matches!(&peer.side, Side::Replica(it) if !it.is_expected_to_speak);
        if is_in_transfer || is_excused || self.has_input {
            peer.heard_at = now;
        }
        if self.outbox.unsent_bytes() == 0 && is_in_transfer {
            // A send that ends at once is not noted as activity.
            self.last_active = now;
        }
        let is_stuck = is_in_transfer && now - self.last_active > timeout;
        is_stuck || now - peer.heard_at > timeout
    }
}

impl Connections {
    /// Makes a connection a replica's, which is first sent `transfer` if it has one.
    pub fn adopt_replica(&mut self, id: ClientId, transfer: Option<Receiver<SharedBytes>>) {
        let Some(recipient) = self.find(id) else { return replication::detach(self.server, id) };
        let is_expected_to_speak = self
            .server
            .replication
            .with_source(|source| source.replica(id).is_some_and(|it| it.link.acknowledges));
        self.add_peer(
            recipient,
            Side::Replica(Downstream {
                transfer,
                owed_bytes: 0,
                is_expected_to_speak,
                is_cut_short: false,
            }),
        );
    }

    pub fn adopt_master(&mut self, master: MasterConnection, driver: &mut dyn Driver) {
        let MasterConnection { client, tls, unread, link, _held } = master;
        let (id, tls) = (client.id, tls.map(|session| Ok((*session).into())));
        let Some(token) = self.open(Connection::new(client, self.now), tls, driver) else { return };
        let recipient = Recipient { token, id };
        let upstream = Upstream {
            link,
            _held,
            unapplied: VecDeque::new(),
            routed: self.server.replication.news().offset,
            awaited: None,
            acknowledge_at: 0,
            unsynced: VecDeque::new(),
            synced: None,
        };
        self.add_peer(recipient, Side::Master(upstream));
        self.received(recipient.token, &unread);
    }

    fn add_peer(&mut self, recipient: Recipient, side: Side) {
        let heard_at = self.now;
        let connection = self.touch_token(recipient.token);
        (connection.peer, connection.chargeable_bytes) =
            (Some(Box::new(Peer { side, heard_at })), None);
        self.peers.push(recipient.token);
    }

    /// Gives other servers what is due to them.
    pub(super) fn serve_peers(&mut self, is_logging: bool) {
        for index in 0..self.peers.len() {
            let token = self.peers[index];
            let connection =
                self.by_token[token].as_mut().expect("a peer is forgotten as it closes");
            let room = WINDOW_BYTES.saturating_sub(connection.outbox.unsent_bytes());
            let out = connection.outbox.rope(&mut self.spare_ropes, 0);
            let before = out.len();
            match &mut connection.peer.as_mut().expect("it is a peer").side {
                Side::Master(upstream) => {
                    if upstream.must_acknowledge(
                        self.server,
                        self.news.offset,
                        is_logging,
                        self.now,
                    ) {
                        let words = [
                            Some(("ACK", self.news.offset)),
                            upstream.synced.map(|it| ("FACK", it)),
                        ];
                        let words = words
                            .iter()
                            .flatten()
                            .flat_map(|(name, it)| [name.to_string(), it.to_string()]);
                        let words: Vec<_> = ["REPLCONF".into()].into_iter().chain(words).collect();
                        Reply::onto(out, |out| out.bulks(words));
                    }
                }
                Side::Replica(replica) => {
                    while let Some(transfer) =
                        replica.transfer.as_ref().filter(|_| out.len() - before < room)
                    {
                        match transfer.try_recv() {
                            Ok(piece) => out.append_shared(&piece),
                            Err(TryRecvError::Empty) => break,
                            Err(TryRecvError::Disconnected) => replica.transfer = None,
                        }
                    }
                    let for_stream = if replica.transfer.is_some() { 0 } else { room };
                    let replication = &self.server.replication;
                    match replication
                        .with_source(|source| source.feed(connection.id, for_stream, out))
                    {
                        Some(owed) => replica.owed_bytes = owed as usize,
                        None if replica.transfer.is_none() => connection.state = State::Finished,
                        None => {}
                    }
                    replica.is_cut_short = out.len() - before >= room;
                    replication.totals.bytes_out.fetch_add((out.len() - before) as u64, Relaxed);
                }
            }
            self.touch_token(token);
        }
    }

    /// Whether a replica has room for more, and there may be more for it.
    pub(super) fn can_feed_more(&self) -> bool {
        self.peers.iter().flat_map(|&token| &self.by_token[token]).any(|connection| {
            matches!(connection.peer.as_deref(), Some(Peer { side: Side::Replica(it), .. }) if it.is_cut_short)
                && connection.outbox.unsent_bytes() < WINDOW_BYTES
        })
    }

    pub(super) fn forget_peer(&mut self, token: Token, connection: &Connection) {
        let Some(peer) = &connection.peer else { return };
        self.peers.retain(|&other| other != token);
        if let Side::Replica(_) = peer.side {
            replication::detach(self.server, connection.id);
        }
    }
}

impl Upstream {
    /// Hands over what has arrived, up to the last `unread` bytes.
    pub fn take_all_but(&mut self, unread: usize) -> Vec<u8> {
        let (count, (front, back)) = (self.unapplied.len() - unread, self.unapplied.as_slices());
        let front = &front[..count.min(front.len())];
        let bytes = [front, &back[..count - front.len()]].concat();
        self.unapplied.drain(..count);
        if self.unapplied.capacity() > 4 * READ_AHEAD_BYTES.max(unread) {
            self.unapplied.shrink_to(READ_AHEAD_BYTES);
        }
        self.routed += count as u64;
        bytes
    }

    pub fn await_routed(&mut self) {
        self.awaited = Some(self.routed);
    }

    fn must_acknowledge(
        &mut self,
        server: &Server,
        applied: u64,
        is_logging: bool,
        now: Millis,
    ) -> bool {
        let synced = self.synced;
        if is_logging {
            self.follow_log(server, applied);
        } else {
            (self.synced, self.unsynced) = (None, VecDeque::new());
        }
        let is_awaited = self.awaited.take_if(|awaited| *awaited <= applied).is_some();
        // The clock may also have been set back.
        let is_due = !(now + 1..=now + ACKNOWLEDGE_EVERY).contains(&self.acknowledge_at);
        if is_due {
            self.acknowledge_at = now + ACKNOWLEDGE_EVERY;
        }
        is_awaited || is_due || self.synced != synced
    }

    fn follow_log(&mut self, server: &Server, applied: u64) {
        let log = &server.persistence.log;
        if self.unsynced.back().map(|(_, offset)| *offset).or(self.synced) != Some(applied) {
            self.unsynced.truncate(MAX_UNSYNCED_MARKS);
            self.unsynced.push_back((log.last(), applied));
        }
        if self.unsynced.front().is_some_and(|(record, _)| *record <= log.synced()) {
            let synced = server.persistence.synced_record();
            while let Some((_, offset)) =
                self.unsynced.pop_front_if(|(record, _)| Some(*record) <= synced)
            {
                self.synced = Some(offset);
            }
        }
    }
}

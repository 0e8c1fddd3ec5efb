//! A worker's connections: what the driver reports of them, and what it is told to do with them.
//!
//! Events only change a connection and mark it as touched. Sending, pausing and closing are decided
//! in one place, [`Connections::flush`], when the turn ends.

mod delivery;
mod gate;
mod moving;
mod peers;
mod waiting;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub use delivery::Delivery;
use gate::LogState;
pub use moving::Traveller;
pub use peers::{Peer, Side};
use rustls::ServerConnection;
use tutti_core::Millis;
use tutti_core::keyspace::Waiter;
use tutti_core::resp::{Rope, SHARE_FROM_BYTES};

use super::connection::{Connection, State};
use super::outbox::SpareRopes;
use crate::batch::{Gate, Recipient};
use crate::client::{Client, ClientId};
use crate::commands::acl;
use crate::config::{Config, OutputLimit};
use crate::driver::{Driver, Events, Token};
use crate::memory::clients;
use crate::memory::spares::ReadAhead;
use crate::replication::News;
use crate::rules::Rules;
use crate::server::{Server, WorkerStats};

/// Reading pauses at this much unread input, and leaves the rest to the kernel's flow control.
const MAX_BACKLOG_BYTES: usize = 256 * 1024;
/// While all connections together have read this much ahead, it pauses at the smaller amount.
const MAX_READ_AHEAD_BYTES: usize = 16 << 20;
const SCARCE_BACKLOG_BYTES: usize = 16 * 1024;
/// A wide fan-out is sent over a few turns, at least this many at a time. Other clients are served in
/// between, and the messages that come meanwhile leave in the same sends.
const LISTENERS_PER_TURN: usize = 256;
/// What a client that has yet to log in may leave unread. The limits on its requests bound its input.
const ANONYMOUS_OUTPUT: OutputLimit =
    OutputLimit { hard_bytes: 64 * 1024, soft_bytes: 0, soft_seconds: 0 };

pub struct Connections {
    pub server: &'static Server,
    stats: &'static WorkerStats,
    by_token: Vec<Option<Connection>>,
    tokens: HashMap<ClientId, Token, ahash::RandomState>,
    spare_ropes: SpareRopes,
    touched: Vec<Token>,
    /// Those of this turn.
    reads: u64,
    /// Those that were given messages, and take turns to be sent them.
    pub listeners: VecDeque<Recipient>,
    /// The deadlines of blocked clients.
    deadlines: BTreeSet<(Millis, Token)>,
    /// Those with requests to route, oldest first.
    pub ready: VecDeque<Recipient>,
    /// Blocked clients that timed out or went away, and must be taken off their queues.
    pub to_unblock: Vec<(Recipient, Arc<Waiter>)>,
    /// Clients that went away, whose watches and subscriptions must be ended.
    pub closed: Vec<(Recipient, Arc<Client>)>,
    /// The connection whose `EXEC` is being stitched, and the messages that wait for the end of that.
    within_reply: Option<(Recipient, Vec<u8>)>,
    log: LogState,
    /// The record that the replies and messages which are being handed out wait for.
    awaited: u64,
    awaiting_log: Vec<Recipient>,
    /// That of the batch whose replies are being handed out.
    gate: Gate,
    /// Those in [`State::Moving`], and some that were.
    pub moving: Vec<Recipient>,
    /// Those of replicas, and the master's.
    peers: Vec<Token>,
    /// Those in [`State::Waiting`], and some that were.
    waiting: Vec<Recipient>,
    pub must_review_waits: bool,
    /// What peers and waiting connections were last served by.
    news: News,
    worker: usize,
    pub now: Millis,
}

/// Adds to a counter that only this thread writes, which needs no locked instruction.
fn add(counter: &AtomicU64, amount: usize) {
    counter.store(counter.load(Relaxed) + amount as u64, Relaxed);
}

impl Connections {
    pub fn new(server: &'static Server, worker: usize) -> Self {
        Self {
            server,
            stats: &server.workers[worker],
            by_token: Vec::new(),
            tokens: HashMap::default(),
            spare_ropes: SpareRopes::default(),
            touched: Vec::new(),
            reads: 0,
            listeners: VecDeque::new(),
            deadlines: BTreeSet::new(),
            ready: VecDeque::new(),
            to_unblock: Vec::new(),
            closed: Vec::new(),
            within_reply: None,
            log: LogState::default(),
            awaited: 0,
            awaiting_log: Vec::new(),
            gate: Gate::default(),
            moving: Vec::new(),
            peers: Vec::new(),
            waiting: Vec::new(),
            must_review_waits: false,
            news: News::default(),
            worker,
            now: crate::server::now(),
        }
    }

    pub fn adopt_client(&mut self, client: Arc<Client>, driver: &mut dyn Driver) {
        let tls =
            client.tls.clone().map(|settings| ServerConnection::new(settings).map(Into::into));
        self.open(Connection::new(client, self.now), tls, driver);
    }

    fn open(
        &mut self,
        connection: Connection,
        tls: Option<Result<rustls::Connection, rustls::Error>>,
        driver: &mut dyn Driver,
    ) -> Option<Token> {
        let socket = connection.client.socket.clone();
        let opened = match tls {
            Some(tls) => tls.map_err(io::Error::other).and_then(|tls| driver.open_tls(socket, tls)),
            None => driver.open(socket),
        };
        let Ok(token) =
            opened.inspect_err(|error| tracing::warn!("Cannot serve a client: {error}"))
        else {
            self.forget(&connection.client);
            return None;
        };
        self.by_token.resize_with(self.by_token.len().max(token + 1), || None);
        self.tokens.insert(connection.id, token);
        self.by_token[token] = Some(connection);
        Some(token)
    }

    /// The connection, if it is still there. It will be looked at when the turn ends.
    pub fn touch(&mut self, recipient: Recipient) -> Option<&mut Connection> {
        self.by_token[recipient.token]
            .as_ref()
            .filter(|connection| connection.id == recipient.id)?;
        Some(self.touch_token(recipient.token))
    }

    /// Has a connection closed whose replies passed a limit while they were made.
    pub fn overflow(&mut self, recipient: Recipient) {
        if let Some(connection) = self.touch(recipient) {
            connection.has_overflowed = true;
        }
    }

    pub fn subscribers(&self) -> Vec<Recipient> {
        let open =
            self.by_token.iter().enumerate().filter_map(|(token, it)| Some((token, it.as_ref()?)));
        open.filter(|(_, it)| it.is_subscriber)
            .map(|(token, it)| Recipient { token, id: it.id })
            .collect()
    }

    pub fn find(&self, id: ClientId) -> Option<Recipient> {
        self.tokens.get(&id).map(|&token| Recipient { token, id })
    }

    /// Sends the reply that a connection was held up for, and lets it go on.
    pub fn resume_with(&mut self, recipient: Recipient, reply: &Rope) {
        if self.touch(recipient).is_some_and(|connection| !connection.is_muted)
            && let Some(rope) = self.rope(recipient, self.awaited)
        {
            rope.append(reply, 0..reply.mark());
        }
        self.set_state(recipient, State::Open);
    }

    pub fn set_state(&mut self, recipient: Recipient, state: State) {
        let deadline = |state: &State| match state {
            State::Blocked(waiter) => {
                waiter.wait.deadline.map(|deadline| (deadline, recipient.token))
            }
            State::Waiting(wait) => wait.deadline.map(|deadline| (deadline, recipient.token)),
            _ => None,
        };
        let (new, now) = (deadline(&state), self.now);
        let Some(connection) = self.touch(recipient) else { return };
        connection.last_active = now;
        if let Some(old) = deadline(&std::mem::replace(&mut connection.state, state)) {
            self.deadlines.remove(&old);
        }
        self.deadlines.extend(new);
        self.queue_if_ready(recipient.token);
    }

    pub fn queue_if_ready(&mut self, token: Token) {
        let connection = self.touch_token(token);
        if connection.can_route() && !std::mem::replace(&mut connection.is_queued, true) {
            let id = connection.id;
            self.ready.push_back(Recipient { token, id });
        }
    }

    /// The first moment at which a blocked client has waited too long.
    pub fn next_time_out(&self) -> Option<Millis> {
        self.deadlines.first().map(|(deadline, _)| deadline.saturating_add(1))
    }

    pub fn time_out_blocked(&mut self) {
        while self.next_time_out().is_some_and(|time_out| time_out <= self.now) {
            let (_, token) = self.deadlines.pop_first().expect("there is a first");
            self.must_review_waits = true;
            self.unblock(token);
        }
    }

    pub fn drop_spare_ropes(&mut self) {
        self.spare_ropes = SpareRopes::default();
    }

    /// Closes the connections that were silent for too long, and has those with unsent replies checked.
    pub fn review(&mut self, config: &Config) {
        for token in 0..self.by_token.len() {
            let Some(connection) = &mut self.by_token[token] else { continue };
            let is_waiting_for_us =
                !connection.shares.is_empty() || connection.awaits_log || connection.has_input;
            let is_idle = matches!(connection.state, State::Open | State::Finished)
                && !is_waiting_for_us
                && !connection.is_subscriber
                && connection.peer.is_none();
            let silent_seconds = (self.now - connection.last_active) / 1000;
            connection.is_broken |=
                is_idle && (1..silent_seconds).contains(&(config.timeout as Millis));
            if connection.has_timed_out(1000 * config.repl_timeout as Millis, self.now) {
                connection.disconnect("repl-timeout");
            }
            if connection.is_broken
                || connection.outbox.unsent_bytes() + connection.inbox.buffered() > 0
            {
                self.touch_token(token);
            }
        }
    }

    /// Ends the turn for each connection that something happened to.
    pub fn flush(&mut self, driver: &mut dyn Driver, rules: &Rules) {
        let config = &*rules.config;
        if !self.peers.is_empty() || !self.waiting.is_empty() {
            self.follow_replication(rules);
        }
        let slice = LISTENERS_PER_TURN.max(self.listeners.len() / 4).min(self.listeners.len());
        for _ in 0..slice {
            let recipient = self.listeners.pop_front().expect("they were counted");
            if let Some(connection) = self.touch(recipient) {
                connection.has_messages = false;
            }
        }
        let mut touched = std::mem::take(&mut self.touched);
        let (mut sent_bytes, mut sends, clients_limit) = (0, 0, clients::limit(config));
        let is_scarce = ReadAhead::total_bytes() > MAX_READ_AHEAD_BYTES;
        let max_backlog = if is_scarce { SCARCE_BACKLOG_BYTES } else { MAX_BACKLOG_BYTES };
        for token in touched.drain(..) {
            let connection =
                self.by_token[token].as_mut().expect("only a flush removes a connection");
            connection.is_touched = false;
            enforce_limits(connection, config, self.server, self.now);
            let released = self.log.release(connection);
            while !connection.is_broken
                && let Some(rope) = connection.outbox.start_send(&mut self.spare_ropes, released)
            {
                (sent_bytes, sends) = (sent_bytes + rope.len(), sends + 1);
                add(&connection.client.traffic.bytes_out, rope.len());
                let Some(rope) = driver.send(token, rope) else { break };
                connection.outbox.finish_send(rope, &mut self.spare_ropes);
            }
            if connection.is_done() {
                self.close(token, driver);
                continue;
            }
            if connection.outbox.awaits_log(released)
                && !std::mem::replace(&mut connection.awaits_log, true)
            {
                self.awaiting_log.push(Recipient { token, id: connection.id });
            }
            // A blocked client is read on, or its hanging up would go unnoticed. So is a finished
            // one, which may not read its replies until it has sent the rest.
            let max_unread =
                if connection.peer.is_some() { peers::READ_AHEAD_BYTES } else { max_backlog };
            let wants_bytes = match connection.state {
                State::Blocked(_) | State::Waiting(_) | State::Finished => true,
                State::Moving => false,
                _ => connection.inbox.unread() < max_unread || !connection.has_input,
            };
            if std::mem::replace(&mut connection.is_reading, wants_bytes) != wants_bytes {
                driver.set_reading(token, wants_bytes);
            }
            connection.trim_inbox();
            // A worker that has yet to hear of a new limit must not undo the charge that came with it.
            if clients_limit > 0 {
                self.server.memory.clients.charge(&connection.client, connection.charge());
            }
            let traffic = &connection.client.traffic;
            traffic.buffered_bytes.store(connection.inbox.buffered() as u64, Relaxed);
            traffic.buffer_capacity.store(connection.inbox.capacity() as u64, Relaxed);
            traffic.unsent_bytes.store(connection.unsent_bytes() as u64, Relaxed);
        }
        self.stats.bytes_out.fetch_add(sent_bytes as u64, Relaxed);
        self.stats.writes.fetch_add(sends, Relaxed);
        self.stats.reads.fetch_add(std::mem::take(&mut self.reads), Relaxed);
        self.touched = touched;
        if !self.moving.is_empty() {
            self.send_off(driver);
        }
        if clients_limit > 0 {
            clients::enforce(self.server, clients_limit);
        }
    }

    fn follow_replication(&mut self, rules: &Rules) {
        let replication = &self.server.replication;
        let events = replication.news().events;
        if std::mem::take(&mut self.must_review_waits) || events != self.news.events {
            self.review_waits(rules);
        }
        // The waits may have added to the stream.
        self.news = News { events, ..replication.news() };
        self.serve_peers(rules.is_logging);
    }

    fn touch_token(&mut self, token: Token) -> &mut Connection {
        let connection = self.by_token[token].as_mut().expect("a driver reports only open sockets");
        if !std::mem::replace(&mut connection.is_touched, true) {
            self.touched.push(token);
        }
        connection
    }

    fn unblock(&mut self, token: Token) {
        if let Some(Connection { state: State::Blocked(waiter), client, .. }) =
            &self.by_token[token]
        {
            self.deadlines.remove(&(waiter.wait.deadline.unwrap_or_default(), token));
            self.to_unblock.push((Recipient { token, id: client.id }, waiter.clone()));
        }
    }

    fn close(&mut self, token: Token, driver: &mut dyn Driver) {
        self.unblock(token);
        let connection = self.by_token[token].take().expect("it is open");
        if let State::Waiting(wait) = &connection.state {
            self.deadlines.remove(&(wait.deadline.unwrap_or_default(), token));
        }
        self.forget_peer(token, &connection);
        self.forget(&connection.client);
        driver.close(token);
        // Releasing takes a batch, which may wait for a script, and keeps the socket until then.
        if connection.may_hold_anything() {
            self.closed.push((Recipient { token, id: connection.id }, connection.client));
        }
    }

    fn forget(&mut self, client: &Client) {
        self.tokens.remove(&client.id);
        self.server.clients.remove(&client.id);
        self.server.memory.clients.charge(client, 0);
        self.stats.clients.fetch_sub(1, Relaxed);
        self.server.workers[client.home].homes.fetch_sub(1, Relaxed);
    }
}

fn enforce_limits(connection: &mut Connection, config: &Config, server: &Server, now: Millis) {
    let stats = &server.workers[connection.client.home];
    let limits = &config.client_output_buffer_limit;
    let of_replica;
    let output_limit = if connection.upstream().is_some() {
        return;
    } else if connection.peer.is_some() {
        // Or a replica that goes on from the start of the backlog would be dropped for it.
        let floor = |bytes: usize| {
            if bytes == 0 {
                0
            } else {
                bytes.max(config.repl_backlog_size as usize + peers::WINDOW_BYTES)
            }
        };
        of_replica = OutputLimit { hard_bytes: floor(limits.replica.hard_bytes), ..limits.replica };
        &of_replica
    } else if !connection.has_logged_in {
        &ANONYMOUS_OUTPUT
    } else if connection.is_subscriber {
        &limits.pubsub
    } else {
        &limits.normal
    };
    let (limit, disconnections) = if connection.query_bytes() > config.client_query_buffer_limit {
        ("client-query-buffer-limit", &stats.query_buffer_disconnections)
    } else if connection.has_overflowed
        && !(1..=clients::limit(config)).contains(&output_limit.hard_bytes)
        && clients::limit(config) > 0
    {
        ("maxmemory-clients", &server.memory.clients.evicted)
    } else if connection.has_overflowed || connection.exceeds(output_limit, now) {
        ("client-output-buffer-limit", &stats.output_buffer_disconnections)
    } else {
        return;
    };
    disconnections.fetch_add(1, Relaxed);
    connection.disconnect(limit);
}

impl Events for Connections {
    fn certified(&mut self, token: Token, certificate: &[u8]) {
        acl::log_in_by_certificate(self.server, &self.touch_token(token).client, certificate);
    }

    fn received(&mut self, token: Token, bytes: &[u8]) {
        self.stats.bytes_in.fetch_add(bytes.len() as u64, Relaxed);
        self.reads += 1;
        let (server, now) = (self.server, self.now);
        let connection = self.touch_token(token);
        if let Some(peer) = &mut connection.peer {
            peer.received(server, bytes, now);
        }
        add(&connection.client.traffic.bytes_in, bytes.len());
        add(&connection.client.traffic.reads, 1);
        if !matches!(connection.state, State::Finished) {
            connection.receive(bytes);
            if bytes.len() >= SHARE_FROM_BYTES && connection.inbox.unread() == bytes.len() {
                connection.anticipate(server);
            }
            self.queue_if_ready(token);
        }
    }

    fn sent(&mut self, token: Token, rope: Rope) {
        self.touch_token(token);
        let connection = self.by_token[token].as_mut().expect("it was just touched");
        connection.last_active = self.now;
        connection.outbox.finish_send(rope, &mut self.spare_ropes);
    }

    fn ended(&mut self, token: Token) {
        self.touch_token(token).peer_has_ended = true;
    }

    fn failed(&mut self, token: Token) {
        self.touch_token(token).is_broken = true;
    }
}

//! A replica's link to its master. A thread connects, shakes hands and takes any snapshot, and then passes the
//! connection to a worker. When that connection ends, it starts over.
//!
//! Invariant: a link that has ended touches nothing, so the next one may start at once.

use std::io;
use std::net::Shutdown;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use socket2::Socket;
use tutti_core::Millis;
use tutti_core::keyspace::{DbIndex, Keyspace};
use tutti_core::replication::{Checkpoint, Handshake, Introduction, Resync};

use super::{draining, lock, payload, roles};
use crate::client::{Client, Kind};
use crate::commands::acl::Login;
use crate::config::{Address, Config};
use crate::outbound::{Outbound, Parts};
use crate::persistence::Attempt;
use crate::server::{Message, Server, now};

/// The least time between two attempts. It doubles after a transfer that failed, as each costs the master a snapshot,
/// and after a stream whose first command could not be applied.
const RETRY_AFTER: Duration = Duration::from_millis(250);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

pub struct Link {
    pub master: Address,
    standing: Mutex<Standing>,
    heard_at: AtomicI64,
    /// Of the snapshot, and then the offset up to which the stream has arrived.
    received: AtomicU64,
    holder: Mutex<Holder>,
    has_ended: AtomicBool,
}

/// Who has the connection.
#[derive(Default)]
enum Holder {
    #[default]
    Nobody,
    Thread(Arc<Socket>),
    Worker(Arc<Client>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LinkState {
    #[default]
    Resting,
    Connecting,
    Handshake,
    /// With the snapshot's size, if that is known.
    Transfer(Option<u64>),
    Up,
}

#[derive(Clone, Copy, Default)]
pub struct Standing {
    pub state: LinkState,
    /// How much of the stream is applied.
    pub offset: u64,
    /// How much has arrived: of the snapshot during a transfer, and of the stream while the link is up.
    pub received: u64,
    /// When the master last sent anything. Zero if it never did.
    pub heard_at: Millis,
    /// When the link last came up or went down. None if it never was up.
    pub changed_at: Option<Millis>,
    pub attempts: u64,
}

/// What a worker gets. The link goes down when the worker drops `_held`.
pub struct MasterConnection {
    pub client: Arc<Client>,
    pub tls: Option<Box<rustls::ClientConnection>>,
    pub unread: Vec<u8>,
    pub link: Arc<Link>,
    pub _held: Sender<()>,
}

impl Link {
    pub(super) fn start(server: &'static Server, master: Address) -> Arc<Self> {
        let link = Arc::new(Self {
            master,
            standing: Mutex::default(),
            heard_at: 0.into(),
            received: 0.into(),
            holder: Mutex::default(),
            has_ended: false.into(),
        });
        let own = link.clone();
        // It tries the snapshot's libraries.
        let builder = thread::Builder::new().stack_size(tutti_core::script::STACK_BYTES);
        if let Err(error) = builder.name("master-link".into()).spawn(move || own.keep_up(server)) {
            tracing::warn!("Cannot follow the master: {error}");
        }
        link
    }

    /// Only an exclusive step may call this, or [`Self::hang_up`].
    pub(super) fn end(&self, server: &Server) {
        self.has_ended.store(true, SeqCst);
        self.hang_up(server);
    }

    /// Nothing more of the present connection is applied.
    pub(super) fn hang_up(&self, server: &Server) {
        server.replication.is_link_up.store(false, Release);
        match std::mem::take(&mut *lock(&self.holder)) {
            Holder::Nobody => {}
            Holder::Thread(socket) => _ = socket.shutdown(Shutdown::Both),
            Holder::Worker(client) => {
                client.session().is_quitting = true;
                server.hang_up(&client);
            }
        }
    }

    pub fn standing(&self) -> Standing {
        let (received, heard_at) = (self.received.load(Relaxed), self.heard_at.load(Relaxed));
        Standing { received, heard_at, ..*lock(&self.standing) }
    }

    pub fn note_received(&self, server: &Server, bytes: usize) {
        self.heard_at.store(now(), Relaxed);
        self.received.fetch_add(bytes as u64, Relaxed);
        server.replication.totals.bytes_in.fetch_add(bytes as u64, Relaxed);
    }

    pub(super) fn note_transfer(&self, size: Option<u64>) {
        self.received.store(0, Relaxed);
        self.enter(LinkState::Transfer(size));
    }

    fn enter(&self, state: LinkState) {
        let mut standing = lock(&self.standing);
        if (standing.state == LinkState::Up) != (state == LinkState::Up) {
            standing.changed_at = Some(now());
        }
        standing.attempts += u64::from(state == LinkState::Connecting);
        standing.state = state;
    }

    /// Has a worker run an exclusive step, unless the link ends first.
    pub(super) fn exclusively<T: Send + 'static>(
        self: &Arc<Self>,
        server: &Server,
        step: impl FnOnce(&mut Keyspace) -> T + Send + 'static,
    ) -> io::Result<T> {
        let link = self.clone();
        let result = server.ask(move |db| (!link.has_ended.load(SeqCst)).then(|| step(db)));
        result.ok_or_else(|| io::Error::other("the link has ended"))
    }

    fn keep_up(self: Arc<Self>, server: &'static Server) {
        let (mut pause, mut last_complaint) = (RETRY_AFTER, String::new());
        while !self.has_ended.load(SeqCst) {
            let (began, offset) = (Instant::now(), server.replication.news().offset);
            let failure =
                self.attempt(server).map(|held| _ = held.recv()).err().map(|it| it.to_string());
            let Standing { state, received, .. } = self.standing();
            self.enter(LinkState::Resting);
            let (link, why) =
                (self.clone(), failure.clone().unwrap_or("the connection has ended".into()));
            let complaint = format!("The link to the master at {} is down: {why}", self.master);
            let ended = self.exclusively(server, move |_| {
                link.hang_up(server);
                draining::abort_failover(server, &why);
            });
            if ended.is_ok() && (failure.is_none() || complaint != last_complaint) {
                tracing::warn!("{complaint}");
            }
            last_complaint = complaint;
            let is_stuck = match state {
                LinkState::Up => received > offset && server.replication.news().offset == offset,
                state => matches!(state, LinkState::Transfer(_)),
            };
            pause = if is_stuck { MAX_RETRY_AFTER.min(pause * 2) } else { RETRY_AFTER };
            thread::sleep(if is_stuck { pause } else { pause.saturating_sub(began.elapsed()) });
        }
    }

    /// Returns what tells when the connection has ended.
    fn attempt(self: &Arc<Self>, server: &'static Server) -> Attempt<Receiver<()>> {
        self.enter(LinkState::Connecting);
        let config = &server.rules().config;
        let (address, timeout) =
            ((&*self.master.host, self.master.port), Duration::from_secs(config.repl_timeout));
        let mut master = Outbound::connect(address, config, config.tls_replication, timeout)?;
        let (link, socket) = (self.clone(), master.socket().clone());
        let checkpoint = self.exclusively(server, move |_| {
            *lock(&link.holder) = Holder::Thread(socket);
            server.replication.with_source(|source| source.checkpoint())
        })?;

        self.enter(LinkState::Handshake);
        let resync =
            shake_hands(&mut master, config, checkpoint, server.replication.is_failing_over())?;
        self.exclusively(server, move |_| {
            draining::end_failover(server);
            if let Resync::Partial(id) = resync {
                roles::hang_up(server, server.replication.with_source(|source| source.branch(id)));
            }
        })?;
        if let Resync::Full(id, offset) = resync {
            tracing::info!("Taking a full sync from the master at {}", self.master);
            self.note_transfer(None);
            payload::take(server, self, &mut master, Checkpoint { id, offset, db: 0 })?;
        }
        let (link, parts) = (self.clone(), master.into_parts()?);
        self.exclusively(server, move |_| link.pass_to_worker(server, parts))?
    }

    fn pass_to_worker(self: Arc<Self>, server: &Server, parts: Parts) -> Attempt<Receiver<()>> {
        let Parts { socket, tls, unread } = parts;
        let checkpoint = server.replication.with_source(|source| source.checkpoint());
        let Checkpoint { offset, db, .. } = checkpoint.ok_or("the data was reloaded meanwhile")?;
        // The first worker has the timers.
        let (worker, peer) = (server.workers.len() - 1, socket.peer_addr()?.as_socket());
        let client = Arc::new(Client::new(
            server.next_client_id(),
            (worker, worker),
            socket,
            peer,
            Login::default(),
            now(),
        ));
        let db = DbIndex::new(db.into(), server.rules().config.databases)?;
        let mut session = client.session();
        (session.kind, session.db) = (Kind::Master, db);
        drop(session);

        tracing::info!("The link to the master at {} is up, at offset {offset}", self.master);
        self.received.store(offset, Relaxed);
        self.heard_at.store(now(), Relaxed);
        self.enter(LinkState::Up);
        server.replication.is_link_up.store(true, Release);
        *lock(&self.holder) = Holder::Worker(client.clone());
        server.enlist(&client);
        let (_held, released) = mpsc::channel();
        let connection = MasterConnection { client, tls, unread, link: self, _held };
        server.engine.send(worker, Message::Master(Box::new(connection)));
        Ok(released)
    }
}

fn shake_hands(
    master: &mut Outbound,
    config: &Config,
    checkpoint: Option<Checkpoint>,
    hands_over: bool,
) -> Attempt<Resync> {
    let own_port =
        if config.tls_replication && config.tls_port > 0 { config.tls_port } else { config.port };
    let mut handshake = Handshake::new(Introduction {
        user: &config.masteruser.0,
        password: &config.masterauth.0,
        host: &config.replica_announce_ip,
        port: if config.replica_announce_port > 0 {
            config.replica_announce_port
        } else {
            own_port
        },
        checkpoint,
        hands_over,
    });
    loop {
        master.send_command(&handshake.request())?;
        if let Some(resync) = handshake.reply(&master.line()?)? {
            return Ok(resync);
        }
    }
}

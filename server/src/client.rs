//! A connection as every thread may see it. Its buffers stay with its worker.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use socket2::Socket;
use tutti_core::Millis;
use tutti_core::keyspace::{self, DbIndex, Touch};
use tutti_core::resp::Protocol;

use crate::cluster::routing::Manner;
use crate::commands::acl::{Login, Refusal};
use crate::commands::subscriptions::Subscribed;
use crate::commands::tracking::Tracking;
use crate::commands::transactions::Transaction;
use crate::replication::Wishes;
use crate::replication::waits::{LastWrite, Wait};

/// Counts up from 1, and is never used again.
pub type ClientId = u64;

pub struct Client {
    pub id: ClientId,
    /// The worker that serves it while all do.
    pub home: usize,
    pub socket: Arc<Socket>,
    /// None on a Unix socket.
    pub peer: Option<SocketAddr>,
    /// The settings of its handshake, if it connected to the TLS port.
    pub tls: Option<Arc<rustls::ServerConfig>>,
    pub connected_at: Millis,
    /// Changed only by the steps that block and serve it, so an exclusive step sees the truth.
    pub is_blocked: AtomicBool,
    /// Whether its next command waits for a pause to end, or the like.
    pub is_held: AtomicBool,
    /// Whether it waits for replicas, or the like.
    pub is_waiting: AtomicBool,
    pub last_write: LastWrite,
    /// Whether an invalidation found that the client it is redirected to had gone.
    pub has_broken_redirect: AtomicBool,
    pub traffic: Traffic,
    /// Apart from the session, so that it can be read while that is locked.
    name: Mutex<Vec<u8>>,
    place: Mutex<Place>,
    session: Mutex<Session>,
    refusal: Mutex<Option<Box<Refusal>>>,
}

pub struct Place {
    pub worker: usize,
    /// Other connections count on finding it there.
    pub is_fixed: bool,
}

/// Gauges and totals that the client's worker keeps up to date.
#[derive(Default)]
pub struct Traffic {
    pub bytes_in: AtomicU64,
    pub bytes_out: AtomicU64,
    pub reads: AtomicU64,
    /// Input that waits to be read as requests.
    pub buffered_bytes: AtomicU64,
    pub buffer_capacity: AtomicU64,
    /// Replies that wait to be sent.
    pub unsent_bytes: AtomicU64,
    /// What it counts for in `maxmemory-clients`.
    pub charged_bytes: AtomicU64,
}

/// What a connection's commands have set.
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

impl Client {
    pub fn new(
        id: ClientId,
        (home, worker): (usize, usize),
        socket: impl Into<Arc<Socket>>,
        peer: Option<SocketAddr>,
        login: Login,
        now: Millis,
    ) -> Self {
        Self {
            id,
            home,
            socket: socket.into(),
            peer,
            tls: None,
            connected_at: now,
            is_blocked: AtomicBool::new(false),
            is_held: AtomicBool::new(false),
            is_waiting: AtomicBool::new(false),
            last_write: LastWrite::default(),
            has_broken_redirect: AtomicBool::new(false),
            traffic: Traffic::default(),
            name: Mutex::default(),
            place: Mutex::new(Place { worker, is_fixed: false }),
            session: Mutex::new(Session { login, ..Session::new(now) }),
            refusal: Mutex::default(),
        }
    }

    pub fn with_tls(self, tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        Self { tls, ..self }
    }

    /// Its worker holds this lock while it routes the client's commands.
    pub fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().expect("a panic ends the process")
    }

    /// What it gets in place of being served, if it lost the right to the command that it is blocked in.
    pub fn refusal(&self) -> MutexGuard<'_, Option<Box<Refusal>>> {
        self.refusal.lock().expect("a panic ends the process")
    }

    pub fn place(&self) -> MutexGuard<'_, Place> {
        self.place.lock().expect("a panic ends the process")
    }

    /// The one that serves it at this moment. That stays so while it is routed, waits for a reply, or listens.
    pub fn worker(&self) -> usize {
        self.place().worker
    }

    /// Keeps it with its worker for good, and returns that.
    pub fn fix_place(&self) -> usize {
        let mut place = self.place();
        place.is_fixed = true;
        place.worker
    }

    pub fn name(&self) -> MutexGuard<'_, Vec<u8>> {
        self.name.lock().expect("a panic ends the process")
    }

    pub fn address(&self) -> String {
        self.peer.map_or_else(|| self.local_address(), |peer| peer.to_string())
    }

    pub fn local_address(&self) -> String {
        let local = self.socket.local_addr().ok().and_then(|local| match local.as_pathname() {
            Some(path) => Some(format!("{}:0", path.display()).replace(['\r', '\n'], " ")),
            None => Some(local.as_socket()?.to_string()),
        });
        local.unwrap_or_else(|| "?:0".into())
    }

    /// Where `MONITOR` says that its commands come from.
    pub fn source(&self) -> String {
        let address = self.address();
        if self.peer.is_some() {
            address
        } else {
            format!("unix:{}", &address[..address.len() - 2])
        }
    }

    /// The memory of its buffers and its session.
    pub fn held_bytes(&self, session: &Session) -> usize {
        let Traffic { buffered_bytes, buffer_capacity, unsent_bytes, .. } = &self.traffic;
        let [buffered, capacity, unsent] = [buffered_bytes, buffer_capacity, unsent_bytes]
            .map(|it| it.load(Ordering::Relaxed) as usize);
        session.held_bytes() + capacity.max(buffered) + unsent
    }

    /// Whether its next reply waits for anything but its turn.
    pub fn is_kept_waiting(&self) -> bool {
        [&self.is_blocked, &self.is_held, &self.is_waiting]
            .iter()
            .any(|it| it.load(Ordering::Relaxed))
    }

    /// Whether it connected over loopback or a Unix socket.
    pub fn is_local(&self) -> bool {
        is_local(self.peer)
    }
}

pub fn is_local(peer: Option<SocketAddr>) -> bool {
    peer.is_none_or(|peer| peer.ip().to_canonical().is_loopback())
}

/// The connection that a waiter stands for.
pub fn client_of(waiter: &keyspace::Waiter) -> &Client {
    (&*waiter.client as &dyn std::any::Any)
        .downcast_ref()
        .expect("every waiter is one of our clients")
}

impl keyspace::Client for Client {
    fn is_gone(&self) -> bool {
        let mut socket = [PollFd::new(&self.socket, PollFlags::RDHUP)];
        poll(&mut socket, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
    }

    fn admit(&self) -> tutti_core::Result {
        self.refusal().take().map_or(Ok(()), |refusal| Err(refusal.record()))
    }

    fn set_blocked(&self, is_blocked: bool) {
        if !is_blocked {
            *self.refusal() = None;
        }
        self.is_blocked.store(is_blocked, Ordering::Relaxed);
    }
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

//! A connection as every thread may see it. Its buffers stay with its worker.

mod session;

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
pub use session::{Kind, ReplyMode, Session};
use socket2::Socket;
use tutti_core::{Millis, keyspace};

use crate::commands::acl::{Login, Refusal};
use crate::lock;
use crate::replication::waits::LastWrite;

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
        lock(&self.session)
    }

    /// What it gets in place of being served, if it lost the right to the command that it is blocked in.
    pub fn refusal(&self) -> MutexGuard<'_, Option<Box<Refusal>>> {
        lock(&self.refusal)
    }

    pub fn place(&self) -> MutexGuard<'_, Place> {
        lock(&self.place)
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
        lock(&self.name)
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
        match self.peer {
            Some(_) => address,
            None => format!("unix:{}", address.strip_suffix(":0").unwrap_or(&address)),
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

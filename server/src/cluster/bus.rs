//! The bus's thread. It moves the member's bytes and keeps its time, and decides nothing.
//!
//! Sockets are read before the member ticks, so a node that was itself stalled does not suspect all the others.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{mem, thread};

use mio::{Events, Interest, Poll, Token};
use rustls::{ClientConfig, ClientConnection, ServerConfig, ServerConnection};
use socket2::Socket;
use tutti_core::Millis;
use tutti_core::cluster::{Action, Ends, LinkId, Output, TICK};
use tutti_core::pubsub::Scope;
use tutti_core::resp::{Inbox, Limits, Requests, Rope};

use super::channel::Channel;
use super::names::Names;
use super::{Cluster, Mail, routing};
use crate::config::Config;
use crate::server::Server;
use crate::slow_scripts::Pace;
use crate::{lock, outbound, tls};

const WAKER: Token = Token(usize::MAX);
/// What one link may bring in a turn, so that a flood on it delays no other's ping.
const READ_BYTES: usize = 64 * 1024;
/// A link fails ten times a second while its cause lasts.
const COMPLAINT_INTERVAL: Millis = 10_000;
/// About what a message takes in a worker's queue, besides its bytes.
const MESSAGE_OVERHEAD_BYTES: usize = 128;

struct Bus {
    server: &'static Server,
    cluster: &'static Cluster,
    poll: Poll,
    names: Names,
    channels: HashMap<LinkId, Channel>,
    /// The links that may have more to read, and those that may have something to write.
    readable: BTreeSet<LinkId>,
    writable: BTreeSet<LinkId>,
    buffer: Box<[u8]>,
    /// The settings for dialling, and the configuration that they were loaded for.
    tls: Option<(Arc<Config>, Arc<ClientConfig>)>,
    /// What other nodes have published since a script became busy.
    waiting_bytes: usize,
    next_tick: Millis,
    next_complaint: Millis,
}

/// Starts the thread, in cluster mode.
pub fn start(server: &'static Server) -> io::Result<()> {
    let Some(cluster) = &server.cluster else { return Ok(()) };
    let poll = Poll::new()?;
    cluster.waker.set(mio::Waker::new(poll.registry(), WAKER)?).expect("the bus starts once");
    let bus = Bus {
        server,
        cluster,
        poll,
        names: Names::start()?,
        channels: HashMap::new(),
        readable: BTreeSet::new(),
        writable: BTreeSet::new(),
        buffer: vec![0; READ_BYTES].into(),
        tls: None,
        waiting_bytes: 0,
        next_tick: 0,
        next_complaint: 0,
    };
    thread::Builder::new().name("bus".into()).spawn(|| bus.run()).map(drop)
}

impl Bus {
    fn run(mut self) {
        let mut events = Events::with_capacity(1024);
        loop {
            let idle =
                if self.readable.is_empty() { self.next_tick - self.cluster.now() } else { 0 };
            match self.poll.poll(&mut events, Some(Duration::from_millis(idle.max(0) as u64))) {
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                polled => polled.expect("the poller is sound"),
            }
            let ready = events.iter().filter(|event| event.token() != WAKER);
            self.readable.extend(ready.map(|event| LinkId(event.token().0)));
            self.turn();
        }
    }

    fn turn(&mut self) {
        let (server, cluster, config) =
            (self.server, self.cluster, self.server.rules().config.clone());
        let mail = mem::take(&mut *lock(&cluster.mail));
        for letter in mail {
            match letter {
                Mail::Accepted(socket, tls) => {
                    self.accept(socket, tls).unwrap_or_else(|error| self.complain(&error))
                }
                Mail::Published(commands) => self.publish(&commands),
            }
        }
        for link in mem::take(&mut self.readable) {
            self.writable.insert(link);
            self.read(link).unwrap_or_else(|error| self.fail(link, &error));
        }
        if cluster.now() >= self.next_tick {
            self.tick();
        }

        let file = lock(&cluster.file);
        let Output { file: unsaved, actions } = cluster.state(server).member.output(cluster.now());
        unsaved.inspect(|text| file.keep(server, text));
        drop(file);
        cluster.request_step(server);
        actions.into_iter().for_each(|action| self.perform(action, &config));
        for link in mem::take(&mut self.writable) {
            self.write(link, &config).unwrap_or_else(|error| self.fail(link, &error));
        }
    }

    fn tick(&mut self) {
        let mut state = self.cluster.state(self.server);
        state.member.tick(self.cluster.now());
        let backlogs = self.channels.iter().map(|(&link, channel)| (link, channel.backlog_bytes()));
        state.backlogs = backlogs.filter(|&(_, bytes)| bytes > 0).collect();
        self.next_tick = self.cluster.now() + TICK;
    }

    fn publish(&mut self, commands: &Rope) {
        let (mut inbox, mut arena) = (Inbox::default(), Requests::default());
        commands.pieces(0).for_each(|piece| inbox.push(piece));
        let member = &mut self.cluster.state(self.server).member;
        while inbox.unread() > 0 {
            arena.clear(usize::MAX);
            let mut share = inbox.share(&mut arena, READ_BYTES);
            let limits = Limits { max_bulk_bytes: usize::MAX };
            while let Some(request) =
                inbox.next(&mut share, &mut arena, limits).expect("effects are RESP")
            {
                let args = arena.args(request);
                let scope =
                    if args.is(0, "spublish") { Scope::ShardChannel } else { Scope::Channel };
                member.publish(scope, args.bytes(1), args.bytes(2));
            }
        }
    }

    fn read(&mut self, link: LinkId) -> io::Result<()> {
        let Some(channel) = self.channels.get_mut(&link) else { return Ok(()) };
        if channel.fill(&mut self.buffer)? {
            self.readable.insert(link);
            let mut state = self.cluster.state(self.server);
            let used = state.member.receive(self.cluster.now(), link, &channel.inbox);
            if used > 0 {
                channel.inbox = channel.inbox.split_off(used);
            }
        }
        Ok(())
    }

    fn write(&mut self, link: LinkId, config: &Config) -> io::Result<()> {
        let Some(channel) = self.channels.get_mut(&link) else { return Ok(()) };
        channel.flush()?;
        let limit = config.cluster_link_sendbuf_limit;
        if limit > 0 && channel.backlog_bytes() > limit {
            self.cluster.overflows.fetch_add(1, Relaxed);
            return Err(io::Error::other("its backlog is over cluster-link-sendbuf-limit"));
        }
        Ok(())
    }

    fn perform(&mut self, action: Action, config: &Arc<Config>) {
        match action {
            Action::Dial { link, host, port } => {
                let peer = self.names.address_of(host).ok_or(ErrorKind::HostUnreachable.into());
                let dialled =
                    peer.and_then(|ip| self.dial(link, SocketAddr::new(ip, port), config));
                dialled.unwrap_or_else(|error| self.fail(link, &error));
            }
            Action::Send(link, frame) => {
                if let Some(channel) = self.channels.get_mut(&link) {
                    channel.queue(frame);
                    self.writable.insert(link);
                }
            }
            Action::Close(link) => _ = self.channels.remove(&link),
            Action::Deliver { scope, channel, payload } => {
                if self.has_room_for(channel.len() + payload.len(), config) {
                    routing::deliver(self.server, scope, channel, payload);
                }
            }
            Action::Log(text) => tracing::info!("{text}"),
        }
    }

    /// Messages wait while a script is busy, which may be for ever. Not reading would delay the peer's pings too.
    fn has_room_for(&mut self, bytes: usize, config: &Config) -> bool {
        let limit = config.client_output_buffer_limit.pubsub.hard_bytes;
        if limit == 0 || self.server.slow_scripts.pace() != Pace::Busy {
            self.waiting_bytes = 0;
            return true;
        }
        let had_room = self.waiting_bytes <= limit;
        self.waiting_bytes += bytes + MESSAGE_OVERHEAD_BYTES;
        if had_room && self.waiting_bytes > limit {
            tracing::warn!("Dropping messages from other nodes until the busy script ends");
        }
        self.waiting_bytes <= limit
    }

    fn accept(&mut self, socket: Socket, tls: Option<Arc<ServerConfig>>) -> io::Result<()> {
        socket.set_tcp_nodelay(true)?;
        let tls = tls.map(ServerConnection::new).transpose().map_err(io::Error::other)?;
        let channel = Channel::new(socket, tls.map(Into::into));
        let ends = Ends {
            local: channel.socket.local_addr()?.ip(),
            remote: channel.socket.peer_addr()?.ip(),
        };
        let link = lock(&self.cluster.state).member.accepted(self.cluster.now(), ends);
        self.watch(link, channel).inspect_err(|error| self.fail(link, error))
    }

    fn dial(&mut self, link: LinkId, peer: SocketAddr, config: &Arc<Config>) -> io::Result<()> {
        let start_tls = || {
            ClientConnection::new(self.client_tls(config)?, peer.ip().into())
                .map_err(io::Error::other)
        };
        let tls = config.tls_cluster.then(start_tls).transpose()?;
        let socket = outbound::socket_for(peer, config)?;
        socket.set_nonblocking(true)?;
        match socket.connect(&peer.into()) {
            Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => Err(error),
            _ => self.watch(link, Channel::new(socket, tls.map(Into::into))),
        }
    }

    fn client_tls(&mut self, config: &Arc<Config>) -> io::Result<Arc<ClientConfig>> {
        let loaded = self.tls.take().filter(|(loaded_for, _)| Arc::ptr_eq(loaded_for, config));
        let settings =
            loaded.map_or_else(|| tls::load_client(config), |(_, settings)| Ok(settings));
        Ok(self.tls.insert((config.clone(), settings.map_err(io::Error::other)?)).1.clone())
    }

    fn watch(&mut self, link: LinkId, mut channel: Channel) -> io::Result<()> {
        let interest = Interest::READABLE | Interest::WRITABLE;
        self.poll.registry().register(&mut channel.socket, Token(link.0), interest)?;
        self.channels.insert(link, channel);
        Ok(())
    }

    fn fail(&mut self, link: LinkId, error: &io::Error) {
        self.channels.remove(&link);
        lock(&self.cluster.state).member.closed(link);
        self.complain(error);
    }

    /// That a peer is gone is the member's news to tell.
    fn complain(&mut self, error: &io::Error) {
        use ErrorKind::{
            BrokenPipe, ConnectionRefused, ConnectionReset, HostUnreachable, UnexpectedEof,
        };
        let is_plain_loss = matches!(
            error.kind(),
            BrokenPipe | ConnectionRefused | ConnectionReset | HostUnreachable | UnexpectedEof
        );
        if !is_plain_loss && self.cluster.now() >= self.next_complaint {
            self.next_complaint = self.cluster.now() + COMPLAINT_INTERVAL;
            tracing::warn!("A bus link has failed: {error}");
        }
    }
}

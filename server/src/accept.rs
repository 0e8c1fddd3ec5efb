//! The main thread's job: taking connections.
//!
//! One thread accepts for all workers, so it can give each connection a home with the worker that has the fewest,
//! and a worker that runs a slow command keeps nobody from connecting.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use socket2::{Socket, TcpKeepalive};

use crate::client::{Client, is_local};
use crate::commands::acl::Login;
use crate::listen::{Listener, Service};
use crate::metrics::Scrapers;
use crate::server::{Message, Server, now};

const TOO_MANY_CLIENTS: &[u8] = b"-ERR max number of clients reached\r\n";
const PROTECTED: &[u8] = b"-DENIED Redis is running in protected mode, so it serves only clients on loopback \
    and Unix sockets. To serve others, give the default user a password with 'requirepass'. Or make sure \
    that no untrusted host can reach this port, and then start with '--protected-mode no', or send \
    'CONFIG SET protected-mode no' over loopback.\r\n";
/// How long to leave a listener alone when descriptors or memory have run out.
const SHORTAGE_PAUSE: Duration = Duration::from_millis(50);
/// How often a shortage or a refused node is logged while it lasts.
const COMPLAINT_INTERVAL: Duration = Duration::from_secs(10);
/// The longest `TCP_KEEPIDLE` that Linux takes.
const MAX_KEEPALIVE_SECONDS: u64 = 32767;

pub fn serve(server: &'static Server) -> ! {
    let mut acceptor = Acceptor { server, scrapers: Scrapers::default(), last_complaint: None };
    loop {
        let (listeners, changed) = server.listeners.watch();
        let fds = listeners.iter().map(|listener| listener.socket.as_fd()).chain([changed]);
        let mut polled: Vec<_> =
            fds.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN)).collect();
        if poll(&mut polled, None).is_err() {
            continue;
        }
        let ready = listeners.iter().zip(&polled).filter(|(_, fd)| !fd.revents().is_empty());
        for (listener, _) in ready {
            let held = server.listeners.hold();
            if !Arc::ptr_eq(&held, &listeners) {
                break;
            }
            let accepted = acceptor.accept(listener);
            drop(held);
            if let Err(error) = accepted
                && !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionAborted)
            {
                acceptor.complain(format_args!("Cannot accept on {listener}: {error}"));
                thread::sleep(SHORTAGE_PAUSE);
            }
        }
    }
}

struct Acceptor {
    server: &'static Server,
    scrapers: Scrapers,
    last_complaint: Option<Instant>,
}

impl Acceptor {
    fn accept(&mut self, listener: &Listener) -> io::Result<()> {
        let (socket, peer) = listener.socket.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC)?;
        let (server, peer) = (self.server, peer.as_socket());
        match listener.service {
            Service::Commands => admit(server, listener, socket, peer),
            Service::Metrics => self.scrapers.serve(server, socket, is_shut_out(server, peer)),
            Service::Bus if is_shut_out(server, peer) => {
                self.complain("Protected mode keeps another host off the cluster bus");
            }
            Service::Bus => {
                let cluster = server.cluster.as_ref().expect("only a node has a bus");
                cluster.accept(socket, listener.tls.clone());
            }
        }
        Ok(())
    }

    fn complain(&mut self, complaint: impl Display) {
        if self.last_complaint.is_none_or(|at| at.elapsed() > COMPLAINT_INTERVAL) {
            self.last_complaint = Some(Instant::now());
            tracing::warn!("{complaint}");
        }
    }
}

fn admit(server: &Server, listener: &Listener, socket: Socket, peer: Option<SocketAddr>) {
    let config = &server.rules().config;
    let loads = server.workers.iter().map(|worker| worker.homes.load(Relaxed));
    let (home, _) =
        loads.clone().enumerate().min_by_key(|&(_, load)| load).expect("there is a worker");
    let worker = server.crew.place_of(home);
    let login = Login::new(&server.acl);
    let client = Client::new(server.next_client_id(), (home, worker), socket, peer, login, now());
    let refusal = if loads.sum::<usize>() >= config.maxclients {
        Some(TOO_MANY_CLIENTS)
    } else {
        is_shut_out(server, peer).then_some(PROTECTED)
    };
    if let Some(refusal) = refusal {
        server.connections.rejected.fetch_add(1, Relaxed);
        if listener.tls.is_some() {
            // Telling the client would take a handshake.
            return tracing::warn!("Refusing a TLS client: {}", String::from_utf8_lossy(refusal));
        }
        // The client may be gone already, and then there is nobody to tell.
        let _ = client.socket.send_with_flags(refusal, libc::MSG_NOSIGNAL);
        return;
    }
    if peer.is_some()
        && let Err(error) = tune(&client.socket, config.tcp_keepalive)
    {
        tracing::debug!("Cannot set up a client's socket: {error}");
    }
    let client = Arc::new(client.with_tls(listener.tls.clone()));
    server.connections.accepted.fetch_add(1, Relaxed);
    server.enlist(&client);
    server.engine.send(worker, Message::Adopt(client));
}

/// Whether protected mode refuses a peer.
fn is_shut_out(server: &Server, peer: Option<SocketAddr>) -> bool {
    let needs_password = server.acl.users().default_user().needs_password();
    is_unsafe_to_serve(peer, server.rules().config.protected_mode, needs_password)
}

fn is_unsafe_to_serve(peer: Option<SocketAddr>, is_protected: bool, needs_password: bool) -> bool {
    is_protected && !needs_password && !is_local(peer)
}

fn tune(socket: &Socket, keepalive_seconds: u64) -> io::Result<()> {
    socket.set_tcp_nodelay(true)?;
    if keepalive_seconds == 0 {
        return Ok(());
    }
    // Three probes take as long again as the silence before them.
    let silence = Duration::from_secs(keepalive_seconds.min(MAX_KEEPALIVE_SECONDS));
    let interval = (silence / 3).max(Duration::from_secs(1));
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(silence).with_interval(interval).with_retries(3),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn protected_mode_shuts_out_other_hosts_until_there_is_a_password() {
        for local in ["127.0.0.1:1", "[::1]:1", "[::ffff:127.0.0.9]:1", "a Unix socket"] {
            assert!(!is_unsafe_to_serve(local.parse().ok(), true, false), "{local}");
        }
        for remote in ["192.0.2.1:1", "[2001:db8::1]:1", "[::ffff:192.0.2.1]:1"] {
            let peer = Some(remote.parse().unwrap());
            assert!(is_unsafe_to_serve(peer, true, false), "{remote}");
            assert!(
                !is_unsafe_to_serve(peer, true, true) && !is_unsafe_to_serve(peer, false, false)
            );
        }
    }
}

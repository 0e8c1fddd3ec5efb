//! The generator's connections: over TCP, TLS or a Unix socket, in either protocol.
//!
//! It asks the server over its plain port where else it listens, so rows of every kind share one
//! loaded server, and `drive` needs no further options.
//! Invariant: a socket is returned only after the server has answered on it, so no run times a
//! handshake and no backlog overflows.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use mio::unix::SourceFd;
use mio::{Interest, Registry, Token};
use rustix::io::ioctl_fionbio;
use rustix::net::sockopt::{Timeout, set_socket_linger, set_socket_timeout};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use tempfile::TempDir;

use crate::client::{Client, PATIENCE, connect};
use crate::rows::Wire;
use crate::scanner::{Misses, Scanner};
use crate::server::free_port;

const HOST_NAME: &str = "localhost";

/// Non-blocking once `open` returns it.
pub trait Socket: Read + Write + Send {
    fn fd(&self) -> BorrowedFd<'_>;

    /// Whether a read that leaves room in its buffer has taken all that there was.
    fn reads_all_at_once(&self) -> bool {
        true
    }

    fn register(&self, registry: &Registry, token: Token) -> Result<()> {
        let interest = Interest::READABLE | Interest::WRITABLE;
        Ok(registry.register(&mut SourceFd(&self.fd().as_raw_fd()), token, interest)?)
    }
}

impl Socket for TcpStream {
    fn fd(&self) -> BorrowedFd<'_> {
        self.as_fd()
    }
}

impl Socket for UnixStream {
    fn fd(&self) -> BorrowedFd<'_> {
        self.as_fd()
    }
}

impl Socket for StreamOwned<ClientConnection, TcpStream> {
    fn fd(&self) -> BorrowedFd<'_> {
        self.sock.as_fd()
    }

    fn reads_all_at_once(&self) -> bool {
        false
    }
}

/// Opens `count` connections to the server whose plain port is `port`.
pub fn open(port: u16, wire: Wire, count: usize) -> Result<Vec<Box<dyn Socket>>> {
    let greeting = if wire == Wire::Resp3 { "HELLO 3\r\n" } else { "PING\r\n" };
    let all = |dial: &dyn Fn() -> Result<Box<dyn Socket>>| -> Result<Vec<_>> {
        (0..count).map(|_| greet(dial()?, greeting)).collect()
    };
    match wire {
        Wire::Tcp | Wire::Resp3 => all(&|| Ok(Box::new(connect(port)?))),
        Wire::Unix => {
            let mut client = Client::connect(port)?;
            let reply = str::from_utf8(client.call("CONFIG GET unixsocket")?)?;
            let path = reply.lines().last().unwrap_or_default();
            ensure!(path.starts_with('/'), "the server needs an absolute `unixsocket`");
            all(&|| Ok(Box::new(UnixStream::connect(path)?)))
        }
        Wire::Tls => {
            let mut client = Client::connect(port)?;
            let (tls_port, config) = listen_for_tls(&mut client)?;
            let sockets = all(&|| {
                let session = ClientConnection::new(config.clone(), HOST_NAME.try_into()?)?;
                Ok(Box::new(StreamOwned::new(session, connect(tls_port)?)))
            });
            client.call("CONFIG SET tls-port 0").and(sockets)
        }
    }
}

fn greet(mut socket: Box<dyn Socket>, greeting: &str) -> Result<Box<dyn Socket>> {
    // Closing with a reset leaves no thousands of ports in TIME_WAIT.
    set_socket_linger(socket.fd(), Some(Duration::ZERO))?;
    set_socket_timeout(socket.fd(), Timeout::Recv, Some(PATIENCE))?;
    ioctl_fionbio(socket.fd(), false)?;
    socket.write_all(greeting.as_bytes())?;
    let (mut scanner, mut buffer) = (Scanner::new(Misses::Expected), [0; 512]);
    loop {
        let length = socket.read(&mut buffer).context("a new connection got no answer")?;
        ensure!(length > 0, "the server closed a new connection");
        if scanner.scan(&buffer[..length])? > 0 {
            ioctl_fionbio(socket.fd(), true)?;
            return Ok(socket);
        }
    }
}

/// Gives the server a new certificate and a TLS port. Every server gets the same cipher.
fn listen_for_tls(client: &mut Client) -> Result<(u16, Arc<ClientConfig>)> {
    let identity = rcgen::generate_simple_self_signed([HOST_NAME.to_owned()])?;
    let folder = TempDir::with_prefix("tutti-bench-")?;
    let pem = folder.path().join("identity.pem");
    fs::write(&pem, identity.cert.pem() + &identity.signing_key.serialize_pem())?;
    let (pem, port) = (pem.display(), free_port()?);
    client.call(&format!(
        "CONFIG SET tls-cert-file {pem} tls-key-file {pem} tls-auth-clients no \
         tls-ciphersuites TLS_AES_128_GCM_SHA256 tls-port {port}"
    ))?;
    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone())?;
    #[expect(deprecated, reason = "the server has no post-quantum key exchange either")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok((port, Arc::new(config)))
}

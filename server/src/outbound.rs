//! A blocking connection to another server, for a thread or a step that may wait.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use rustls::ClientConnection;
use socket2::{Domain, Socket, Type};
use tutti_core::resp::Reply;

use crate::config::Config;
use crate::tls;

const MAX_LINE_BYTES: u64 = 64 * 1024;

/// Reading and writing fail with [`ErrorKind::TimedOut`] after so long without progress.
pub struct Outbound(BufReader<Wire>);

struct Wire {
    socket: Arc<Socket>,
    tls: Option<Box<ClientConnection>>,
}

/// What a driver needs to go on with such a connection.
pub struct Parts {
    pub socket: Arc<Socket>,
    pub tls: Option<Box<ClientConnection>>,
    pub unread: Vec<u8>,
}

/// A socket for reaching `peer`, on `bind-source-addr` if that is set.
pub fn socket_for(peer: SocketAddr, config: &Config) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(peer), Type::STREAM, None)?;
    socket.set_tcp_nodelay(true)?;
    if !config.bind_source_addr.is_empty() {
        let source = String::from_utf8_lossy(&config.bind_source_addr).parse::<IpAddr>();
        let source = source.map_err(|_| io::Error::other("bind-source-addr is no IP address"))?;
        socket.bind(&SocketAddr::new(source, 0).into())?;
    }
    Ok(socket)
}

impl Outbound {
    /// Resolves `host`, and tries each of its addresses.
    pub fn connect(
        (host, port): (&str, u16),
        config: &Config,
        uses_tls: bool,
        timeout: Duration,
    ) -> io::Result<Self> {
        let mut connected = Err(io::Error::new(ErrorKind::NotFound, "the name has no address"));
        let mut addresses = (host, port).to_socket_addrs()?;
        while let (Err(_), Some(peer)) = (&connected, addresses.next()) {
            connected = socket_for(peer, config).and_then(|socket| {
                socket.connect_timeout(&peer.into(), timeout).map(|()| (socket, peer))
            });
        }
        let (socket, peer) = connected?;
        let start_tls = || -> io::Result<_> {
            let name = host.to_owned().try_into().unwrap_or(peer.ip().into());
            let settings = tls::load_client(config).map_err(io::Error::other)?;
            ClientConnection::new(settings, name).map(Box::new).map_err(io::Error::other)
        };
        let wire = Wire { socket: socket.into(), tls: uses_tls.then(start_tls).transpose()? };
        let outbound = Self(BufReader::new(wire));
        outbound.set_timeout(timeout).map(|()| outbound)
    }

    pub fn set_timeout(&self, timeout: Duration) -> io::Result<()> {
        self.socket().set_read_timeout(Some(timeout))?;
        self.socket().set_write_timeout(Some(timeout))
    }

    /// Shutting it down ends a wait on another thread.
    pub fn socket(&self) -> &Arc<Socket> {
        &self.0.get_ref().socket
    }

    pub fn send_command(&mut self, words: &[&[u8]]) -> io::Result<()> {
        let mut command = Reply::default();
        command.bulks(words);
        self.send(&command.rope.to_vec())
    }

    pub fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().with_stream(|stream| stream.write_all(bytes).and_then(|()| stream.flush()))
    }

    /// The next line that is not empty, without its end. A master sends empty ones to show that it lives.
    pub fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        while line.is_empty() {
            (&mut self.0).take(MAX_LINE_BYTES).read_until(b'\n', &mut line)?;
            match line.last() {
                Some(b'\n') => line.truncate(line.trim_ascii_end().len()),
                _ if line.len() as u64 == MAX_LINE_BYTES => {
                    return Err(io::Error::other("a line has no end"));
                }
                _ => return Err(io::Error::new(ErrorKind::UnexpectedEof, "the peer hung up")),
            }
        }
        Ok(line)
    }

    pub fn into_parts(self) -> io::Result<Parts> {
        let mut unread = self.0.buffer().to_vec();
        let Wire { socket, mut tls } = self.0.into_inner();
        if let Some(tls) = &mut tls {
            // This ends with an error once all that was decrypted is out.
            _ = tls.reader().read_to_end(&mut unread);
        }
        socket.set_nonblocking(true).map(|()| Parts { socket, tls, unread })
    }
}

impl Read for Outbound {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

impl Wire {
    fn with_stream<T>(
        &mut self,
        work: impl FnOnce(&mut dyn Stream) -> io::Result<T>,
    ) -> io::Result<T> {
        let socket = &mut &*self.socket;
        let result = match &mut self.tls {
            Some(tls) => work(&mut rustls::Stream::new(&mut **tls, socket)),
            None => work(socket),
        };
        // That is how a blocking socket tells of its time-out.
        result.map_err(|error| match error.kind() {
            ErrorKind::WouldBlock => ErrorKind::TimedOut.into(),
            _ => error,
        })
    }
}

impl Read for Wire {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.with_stream(|stream| stream.read(buffer))
    }
}

//! One connection of the bus: a socket that never blocks, TLS if there is any, and the bytes that wait each way.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, IoSlice, Read, Write};
use std::sync::Arc;

use mio::net::TcpStream;
use rustls::Connection;

/// The frames in one write.
const MAX_SLICES: usize = 256;

pub struct Channel {
    pub socket: TcpStream,
    tls: Option<Box<Connection>>,
    /// What has arrived of the next messages.
    pub inbox: Vec<u8>,
    /// A frame for many nodes is shared among their channels.
    outbox: VecDeque<Arc<[u8]>>,
    /// Of the first frame.
    sent_bytes: usize,
    backlog_bytes: usize,
}

impl Channel {
    /// The socket may still be connecting.
    pub fn new(socket: socket2::Socket, tls: Option<Connection>) -> Self {
        Self {
            socket: TcpStream::from_std(socket.into()),
            tls: tls.map(Box::new),
            inbox: Vec::new(),
            outbox: VecDeque::new(),
            sent_bytes: 0,
            backlog_bytes: 0,
        }
    }

    pub fn backlog_bytes(&self) -> usize {
        self.backlog_bytes
    }

    pub fn queue(&mut self, frame: Arc<[u8]>) {
        self.backlog_bytes += frame.len();
        self.outbox.push_back(frame);
    }

    /// Adds up to a buffer's worth to the inbox. Tells whether there was anything. The end is an error.
    pub fn fill(&mut self, buffer: &mut [u8]) -> io::Result<bool> {
        match unless_blocked(self.read(buffer))? {
            Some(0) => Err(ErrorKind::UnexpectedEof.into()),
            Some(count) => {
                self.inbox.extend_from_slice(&buffer[..count]);
                Ok(true)
            }
            None => Ok(false),
        }
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(tls) = &mut self.tls else { return self.socket.read(buffer) };
        loop {
            if let Some(count) = unless_blocked(tls.reader().read(buffer))? {
                return Ok(count);
            }
            tls.read_tls(&mut self.socket)?;
            tls.process_new_packets()
                .map_err(|error| io::Error::new(ErrorKind::InvalidData, error))?;
        }
    }

    /// Sends as much as the socket takes.
    pub fn flush(&mut self) -> io::Result<()> {
        unless_blocked(self.write_all()).map(drop)
    }

    fn write_all(&mut self) -> io::Result<()> {
        loop {
            while let Some(tls) = self.tls.as_mut().filter(|tls| tls.wants_write()) {
                tls.write_tls(&mut self.socket)?;
            }
            let mut slices: Vec<_> =
                self.outbox.iter().take(MAX_SLICES).map(|frame| IoSlice::new(frame)).collect();
            let Some(first) = slices.first_mut() else { return Ok(()) };
            first.advance(self.sent_bytes);
            let count = match &mut self.tls {
                Some(tls) if tls.is_handshaking() => return Ok(()),
                Some(tls) => tls.writer().write_vectored(&slices)?,
                None => self.socket.write_vectored(&slices)?,
            };
            if count == 0 {
                return Err(ErrorKind::WriteZero.into());
            }
            self.backlog_bytes -= count;
            self.sent_bytes += count;
            while let Some(frame) = self.outbox.pop_front_if(|frame| frame.len() <= self.sent_bytes)
            {
                self.sent_bytes -= frame.len();
            }
        }
    }
}

fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
        result => result.map(Some),
    }
}

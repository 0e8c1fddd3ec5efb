//! The driver for where io_uring is forbidden, as it is in most containers.
//!
//! Sockets are edge-triggered. A short read shows that one is drained, which saves the call that
//! would only fail.

use std::io::{self, ErrorKind, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Interest, Poll};
use slab::Slab;
use socket2::Socket;
use tutti_core::resp::Rope;

use super::{
    Driver, Events, READ_BYTES, Release, Sending, Starter, Token, Waker, hang_up, starter,
};

const WAKER: mio::Token = mio::Token(usize::MAX);
const EVENTS_PER_POLL: usize = 256;

struct Link {
    socket: Arc<Socket>,
    sending: Option<Sending>,
    wants_bytes: bool,
    /// Whether a read may find something.
    is_readable: bool,
    /// The end of the stream makes no further edge, so it must be read up to.
    has_hung_up: bool,
    is_listed: bool,
}

struct Epoll {
    poll: Poll,
    ready: mio::Events,
    links: Slab<Link>,
    /// The sockets to read from in the next poll.
    to_read: Vec<Token>,
    /// The sockets whose send failed since the last poll.
    broken: Vec<Token>,
    buffer: Box<[u8]>,
    _waker: Arc<Waker>,
}

pub fn prepare(waker: Arc<Waker>) -> io::Result<Starter> {
    let poll = Poll::new()?;
    poll.registry().register(
        &mut SourceFd(&waker.as_fd().as_raw_fd()),
        WAKER,
        Interest::READABLE,
    )?;
    Ok(starter(move || {
        Ok(Epoll {
            poll,
            ready: mio::Events::with_capacity(EVENTS_PER_POLL),
            links: Slab::new(),
            to_read: Vec::new(),
            broken: Vec::new(),
            buffer: vec![0; READ_BYTES].into(),
            _waker: waker,
        })
    }))
}

impl Link {
    fn list_if_due(&mut self, token: Token, to_read: &mut Vec<Token>) {
        if self.wants_bytes && self.is_readable && !self.is_listed {
            self.is_listed = true;
            to_read.push(token);
        }
    }

    /// Reads once, and tells whether there may be more.
    fn read(&mut self, token: Token, buffer: &mut [u8], events: &mut dyn Events) -> bool {
        match (&*self.socket).read(buffer) {
            Ok(0) => events.ended(token),
            Ok(len) => {
                events.received(token, &buffer[..len]);
                return len == buffer.len() || self.has_hung_up;
            }
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            Err(_) => events.failed(token),
        }
        false
    }
}

impl Driver for Epoll {
    fn open(&mut self, socket: Arc<Socket>) -> io::Result<Token> {
        let (fd, token) = (socket.as_raw_fd(), mio::Token(self.links.vacant_key()));
        self.poll.registry().register(
            &mut SourceFd(&fd),
            token,
            Interest::READABLE | Interest::WRITABLE,
        )?;
        Ok(self.links.insert(Link {
            socket,
            sending: None,
            wants_bytes: true,
            is_readable: false,
            has_hung_up: false,
            is_listed: false,
        }))
    }

    fn set_reading(&mut self, token: Token, reading: bool) {
        self.links[token].wants_bytes = reading;
        self.links[token].list_if_due(token, &mut self.to_read);
    }

    fn send(&mut self, token: Token, rope: Rope) -> Option<Rope> {
        let (link, mut sending) = (&mut self.links[token], Sending::new(rope));
        match sending.write_to(&link.socket) {
            Ok(()) if sending.is_done() => return Some(sending.rope),
            Ok(()) => link.sending = Some(sending),
            Err(_) => self.broken.push(token),
        }
        None
    }

    fn close(&mut self, token: Token) {
        hang_up(&self.links[token].socket);
        // Others may hold the socket a little longer, so closing it would not be enough.
        self.release(token);
    }

    fn release(&mut self, token: Token) -> Release {
        let link = self.links.remove(token);
        let deregistered = self.poll.registry().deregister(&mut SourceFd(&link.socket.as_raw_fd()));
        deregistered.expect("an open socket is registered");
        self.to_read.retain(|&listed| listed != token);
        self.broken.retain(|&listed| listed != token);
        Release::Done(None)
    }

    fn poll(&mut self, timeout: Duration, events: &mut dyn Events) {
        let is_idle = self.to_read.is_empty() && self.broken.is_empty();
        if let Err(error) =
            self.poll.poll(&mut self.ready, Some(if is_idle { timeout } else { Duration::ZERO }))
        {
            assert_eq!(error.kind(), ErrorKind::Interrupted, "epoll works");
        }
        for event in self.ready.iter().filter(|event| event.token() != WAKER) {
            let token = event.token().0;
            let link = &mut self.links[token];
            link.has_hung_up |= event.is_read_closed() || event.is_error();
            link.is_readable |= event.is_readable() || link.has_hung_up;
            link.list_if_due(token, &mut self.to_read);
            if let Some(mut sending) =
                link.sending.take_if(|_| event.is_writable() || event.is_write_closed())
            {
                match sending.write_to(&link.socket) {
                    Ok(()) if sending.is_done() => events.sent(token, sending.rope),
                    Ok(()) => link.sending = Some(sending),
                    Err(_) => self.broken.push(token),
                }
            }
        }
        self.broken.drain(..).for_each(|token| events.failed(token));
        self.to_read.retain(|&token| {
            let link = &mut self.links[token];
            if link.wants_bytes {
                link.is_readable = link.read(token, &mut self.buffer, events);
            }
            link.is_listed = link.wants_bytes && link.is_readable;
            link.is_listed
        });
    }
}

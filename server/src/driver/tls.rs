//! TLS, as a layer over any other driver. Sockets without it pass straight through.
//!
//! What arrives is decrypted at once, so pausing the inner driver pauses the plain text too. A rope is
//! encrypted one slice a turn, each after the last has left, so a large reply holds up nobody and is never
//! in memory twice.
//!
//! Invariant: a link with something to encrypt or send is listed in `due`, or waits for the inner driver.

use std::collections::VecDeque;
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::Connection;
use socket2::Socket;
use tutti_core::resp::Rope;

use super::{Driver, Events, Release, Sending, Token};

/// The most that one connection has encrypted and not yet sent.
const SLICE_BYTES: usize = 128 * 1024;
/// Until its handshake ends a peer has proved nothing, yet it counts towards `maxclients`.
const HANDSHAKE_PATIENCE: Duration = Duration::from_secs(30);

pub struct Tls<D> {
    inner: D,
    /// By the inner driver's tokens. Empty until the first TLS client.
    links: Vec<Option<Box<Link>>>,
    /// May repeat a token, or hold one that was closed since.
    due: Vec<Token>,
    /// When each recent socket was opened, oldest first.
    handshakes: VecDeque<(Instant, Token)>,
}

struct Link {
    socket: Arc<Socket>,
    session: Connection,
    opened_at: Instant,
    /// The worker's rope. What counts as sent is encrypted.
    plain: Option<Sending>,
    /// Whether the inner driver has records of ours.
    is_sending: bool,
    has_failed: bool,
}

impl<D: Driver> Tls<D> {
    pub fn new(inner: D) -> Self {
        Self { inner, links: Vec::new(), due: Vec::new(), handshakes: VecDeque::new() }
    }

    /// Sends a link's next slice, and returns the worker's rope once all of it has left.
    fn advance(&mut self, token: Token) -> io::Result<Option<Rope>> {
        let Some(link) = link(&mut self.links, token).filter(|link| !link.is_sending) else {
            return Ok(None);
        };
        let records = link.encrypt_slice()?;
        if !records.is_empty() && self.inner.send(token, records).is_none() {
            link.is_sending = true;
            return Ok(None);
        }
        let finished = link.plain.take_if(|plain| plain.is_done());
        if link.has_output() {
            self.due.push(token);
        }
        Ok(finished.map(|plain| plain.rope))
    }

    fn end_stalled_handshakes(&mut self, now: Instant, events: &mut dyn Events) {
        while let Some((opened_at, token)) =
            self.handshakes.pop_front_if(|(opened_at, _)| now - *opened_at > HANDSHAKE_PATIENCE)
        {
            if let Some(link) = link(&mut self.links, token)
                && link.opened_at == opened_at
                && link.session.is_handshaking()
            {
                link.fail(token, &io::Error::other("the handshake took too long"), events);
            }
        }
    }
}

#[inline]
fn link(links: &mut [Option<Box<Link>>], token: Token) -> Option<&mut Link> {
    links.get_mut(token)?.as_deref_mut()
}

impl Link {
    fn has_output(&self) -> bool {
        self.session.wants_write() || (self.plain.is_some() && !self.session.is_handshaking())
    }

    /// The records that are ready to go, with as much of the rope as a slice takes.
    fn encrypt_slice(&mut self) -> io::Result<Rope> {
        if let Some(plain) = self.plain.as_mut().filter(|_| !self.session.is_handshaking()) {
            plain.sent += match plain.rope.contiguous() {
                Some(bytes) => self.session.writer().write(&bytes[plain.sent..]),
                None => self.session.writer().write_vectored(&plain.slices().collect::<Vec<_>>()),
            }?;
        }
        self.take_records()
    }

    fn take_records(&mut self) -> io::Result<Rope> {
        let mut records = Vec::new();
        while self.session.wants_write() {
            self.session.write_tls(&mut records)?;
        }
        Ok(records.into())
    }

    fn decrypt(&mut self, token: Token, bytes: &[u8], events: &mut dyn Events) -> io::Result<()> {
        let mut arrived = Arrived(bytes);
        loop {
            match self.session.read_tls(&mut arrived) {
                // The peer has sent `close_notify`.
                Ok(0) => {
                    events.ended(token);
                    break Ok(());
                }
                Ok(_) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => break Ok(()),
                Err(error) => break Err(error),
            }
            let was_handshaking = self.session.is_handshaking();
            self.session.process_new_packets().map_err(io::Error::other)?;
            if was_handshaking
                && !self.session.is_handshaking()
                && let Some([certificate, ..]) = self.session.peer_certificates()
            {
                events.certified(token, certificate);
            }
            let mut reader = self.session.reader();
            while let Ok(plain @ [_, ..]) = reader.fill_buf() {
                let len = plain.len();
                events.received(token, plain);
                reader.consume(len);
            }
        }
    }

    fn fail(&mut self, token: Token, error: &io::Error, events: &mut dyn Events) {
        if !std::mem::replace(&mut self.has_failed, true) {
            let peer = self.socket.peer_addr().ok().and_then(|peer| peer.as_socket());
            let peer = peer.map_or("a client".into(), |peer| peer.to_string());
            tracing::warn!("TLS with {peer} failed: {error}");
            events.failed(token);
        }
    }

    /// Sends the alert of a failure, or `close_notify`, if the socket takes it at once.
    fn say_goodbye(&mut self) -> io::Result<()> {
        // After part of a reply, a clean close would be a lie.
        if self.is_sending || self.plain.is_some() {
            return Ok(());
        }
        self.session.send_close_notify();
        Sending::new(self.take_records()?).write_to(&self.socket)
    }
}

/// Bytes that read like a non-blocking socket. At the read that finds none, rustls trims its buffer.
struct Arrived<'a>(&'a [u8]);

impl Read for Arrived<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.is_empty() { Err(ErrorKind::WouldBlock.into()) } else { self.0.read(buffer) }
    }
}

impl<D: Driver> Driver for Tls<D> {
    fn open(&mut self, socket: Arc<Socket>) -> io::Result<Token> {
        self.inner.open(socket)
    }

    fn open_tls(&mut self, socket: Arc<Socket>, mut session: Connection) -> io::Result<Token> {
        session.set_buffer_limit(Some(SLICE_BYTES));
        let (token, opened_at) = (self.inner.open(socket.clone())?, Instant::now());
        self.links.resize_with(self.links.len().max(token + 1), || None);
        let link =
            Link { socket, session, opened_at, plain: None, is_sending: false, has_failed: false };
        self.links[token] = Some(Box::new(link));
        self.handshakes.push_back((opened_at, token));
        Ok(token)
    }

    fn set_reading(&mut self, token: Token, reading: bool) {
        self.inner.set_reading(token, reading);
    }

    fn send(&mut self, token: Token, rope: Rope) -> Option<Rope> {
        let Some(link) = link(&mut self.links, token) else { return self.inner.send(token, rope) };
        link.plain = Some(Sending::new(rope));
        // A session that failed fails again in the next poll, which reports it.
        self.advance(token).inspect_err(|_| self.due.push(token)).ok()?
    }

    fn release(&mut self, token: Token) -> Release {
        // Records of its own may wait for a peer that does not read.
        if link(&mut self.links, token)
            .is_some_and(|link| link.is_sending || link.has_output() || link.has_failed)
        {
            return Release::Never;
        }
        match self.inner.release(token) {
            Release::Done(_) => Release::Done(
                self.links.get_mut(token).and_then(Option::take).map(|link| Box::new(link.session)),
            ),
            other => other,
        }
    }

    fn close(&mut self, token: Token) {
        if let Some(mut link) = self.links.get_mut(token).and_then(Option::take) {
            // The peer may be gone already, and then there is nobody to tell.
            let _ = link.say_goodbye();
        }
        self.inner.close(token);
    }

    fn poll(&mut self, timeout: Duration, events: &mut dyn Events) {
        if self.links.is_empty() {
            return self.inner.poll(timeout, events);
        }
        let timeout = if self.due.is_empty() { timeout } else { Duration::ZERO };
        let mut decrypting = Decrypting { links: &mut self.links, due: &mut self.due, events };
        self.inner.poll(timeout, &mut decrypting);

        let mut due = std::mem::take(&mut self.due);
        due.sort_unstable();
        due.dedup();
        for &token in &due {
            if link(&mut self.links, token).is_none_or(|link| link.has_failed) {
                continue;
            }
            match self.advance(token) {
                Ok(Some(rope)) => events.sent(token, rope),
                Ok(None) => {}
                Err(error) => {
                    link(&mut self.links, token).expect("it is open").fail(token, &error, events)
                }
            }
        }
        self.end_stalled_handshakes(Instant::now(), events);
    }
}

/// Stands between the inner driver and the worker during a poll.
struct Decrypting<'a> {
    links: &'a mut [Option<Box<Link>>],
    due: &'a mut Vec<Token>,
    events: &'a mut dyn Events,
}

impl Events for Decrypting<'_> {
    fn certified(&mut self, token: Token, certificate: &[u8]) {
        self.events.certified(token, certificate);
    }

    fn received(&mut self, token: Token, bytes: &[u8]) {
        let Some(link) = link(self.links, token) else { return self.events.received(token, bytes) };
        match link.decrypt(token, bytes, self.events) {
            Ok(()) if link.has_output() => self.due.push(token),
            Ok(()) => {}
            Err(error) => link.fail(token, &error, self.events),
        }
    }

    fn sent(&mut self, token: Token, rope: Rope) {
        let Some(link) = link(self.links, token) else { return self.events.sent(token, rope) };
        link.is_sending = false;
        self.due.push(token);
    }

    /// Many clients skip `close_notify`. That is safe, because a request that was cut short never runs.
    fn ended(&mut self, token: Token) {
        self.events.ended(token);
    }

    fn failed(&mut self, token: Token) {
        self.events.failed(token);
    }
}

#[cfg(test)]
mod tests {
    use rustls::server::ResolvesServerCertUsingSni;
    use socket2::{Domain, Type};

    use super::*;

    /// A driver with one socket, on which nothing happens.
    struct Silent;

    impl Driver for Silent {
        fn open(&mut self, _: Arc<Socket>) -> io::Result<Token> {
            Ok(0)
        }

        fn set_reading(&mut self, _: Token, _: bool) {}

        fn send(&mut self, _: Token, rope: Rope) -> Option<Rope> {
            Some(rope)
        }

        fn close(&mut self, _: Token) {}

        fn poll(&mut self, _: Duration, _: &mut dyn Events) {}
    }

    #[derive(Default)]
    struct Failures(Vec<Token>);

    impl Events for Failures {
        fn certified(&mut self, _: Token, _: &[u8]) {}

        fn received(&mut self, _: Token, _: &[u8]) {}

        fn sent(&mut self, _: Token, _: Rope) {}

        fn ended(&mut self, _: Token) {}

        fn failed(&mut self, token: Token) {
            self.0.push(token);
        }
    }

    #[test]
    fn a_handshake_has_its_own_time_however_its_token_was_used_before() {
        #[expect(deprecated, reason = "ring is the one provider that is built")]
        let settings = rustls::ServerConfig::builder().with_no_client_auth();
        let settings =
            Arc::new(settings.with_cert_resolver(Arc::new(ResolvesServerCertUsingSni::new())));
        let socket = Arc::new(Socket::pair(Domain::UNIX, Type::STREAM, None).unwrap().0);
        let (mut tls, mut failures) = (Tls::new(Silent), Failures::default());

        let session = || rustls::ServerConnection::new(settings.clone()).unwrap().into();
        let token = tls.open_tls(socket.clone(), session()).unwrap();
        tls.close(token);
        tls.handshakes[0].0 -= Duration::from_secs(1);
        tls.open_tls(socket, session()).unwrap();
        let deadline = tls.handshakes[1].0 + HANDSHAKE_PATIENCE;

        tls.end_stalled_handshakes(deadline, &mut failures);
        assert_eq!((failures.0.len(), tls.handshakes.len()), (0, 1));
        tls.end_stalled_handshakes(deadline + Duration::from_millis(1), &mut failures);
        assert_eq!(failures.0, [token]);
    }
}

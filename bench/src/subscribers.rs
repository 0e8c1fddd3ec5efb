//! The receiving side of a fan-out.
//!
//! Every message of a row is the same, so one is checked byte for byte and the rest are counted by
//! their length. The kernel discards them without a copy, which lets one core outpace any server.
//! Invariant: a subscriber is owed at most `backlog_bytes` and one pipeline, far below the limit at
//! which a server would drop it.

use anyhow::{Context, Result, ensure};
use mio::net::TcpStream;
use mio::{Interest, Registry, Token};
use rustix::io::Errno;
use rustix::net::{RecvFlags, recv};

use crate::client::Client;
use crate::rows::Traffic;
use crate::template::Template;

/// How many pipelines each publisher may be ahead of the slowest subscriber. With just one, the
/// server would idle while the generator reads.
const PIPELINES_AHEAD: usize = 4;

/// The default is nobody, who holds no publisher back.
#[derive(Default)]
pub struct Subscribers {
    sockets: Vec<TcpStream>,
    received_bytes: Vec<usize>,
    /// The least of `received_bytes`, as of the last `find_slowest`.
    slowest_bytes: usize,
    /// What each subscriber gets, for all the pipelines sent and for one.
    published_bytes: usize,
    pipeline_bytes: usize,
    backlog_bytes: usize,
}

impl Subscribers {
    /// Subscribes `count` connections to the channel that `traffic` publishes on.
    pub fn connect(port: u16, traffic: Traffic, count: usize) -> Result<Self> {
        let arguments = traffic.operation.strip_prefix("PUBLISH ");
        let (channel, payload) = arguments
            .and_then(|arguments| arguments.split_once(' '))
            .expect("a fan-out should be one PUBLISH");
        let mut message = Vec::new();
        Template::in_order(&format!("message {channel} {payload}"), 1)
            .encode_operation(&mut message);

        let mut clients = Vec::new();
        for _ in 0..count {
            let mut client = Client::connect(port)?;
            client.call(&format!("SUBSCRIBE {channel}"))?;
            clients.push(client);
        }
        Client::connect(port)?.call(traffic.operation)?;
        for client in &mut clients {
            let pushed = client.receive_push()?;
            ensure!(pushed == message, "a subscriber got {}", pushed.escape_ascii());
        }
        let pipeline_bytes = message.len() * traffic.depth;
        Ok(Self {
            sockets: clients.into_iter().map(|c| TcpStream::from_std(c.into_socket())).collect(),
            received_bytes: vec![0; count],
            pipeline_bytes,
            backlog_bytes: pipeline_bytes * traffic.connections * PIPELINES_AHEAD,
            ..Self::default()
        })
    }

    /// Gives the subscribers consecutive tokens.
    pub fn register(&mut self, registry: &Registry, first_token: usize) -> Result<()> {
        for (token, socket) in (first_token..).zip(&mut self.sockets) {
            registry.register(socket, Token(token), Interest::READABLE)?;
        }
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.sockets.len()
    }

    pub fn expect_pipeline(&mut self) {
        self.published_bytes += self.pipeline_bytes;
    }

    /// `buffer` only bounds one read: nothing is written to it.
    pub fn receive(&mut self, subscriber: usize, buffer: &mut [u8]) -> Result<()> {
        loop {
            let length = match recv(&self.sockets[subscriber], &mut *buffer, RecvFlags::TRUNC) {
                Err(Errno::WOULDBLOCK) => return Ok(()),
                lengths => lengths.context("cannot read as a subscriber")?.1,
            };
            self.record(subscriber, length)?;
            if length < buffer.len() {
                return Ok(());
            }
        }
    }

    fn record(&mut self, subscriber: usize, bytes: usize) -> Result<()> {
        let received = &mut self.received_bytes[subscriber];
        *received += bytes;
        ensure!(*received <= self.published_bytes, "a subscriber got more than was published");
        Ok(())
    }

    pub fn find_slowest(&mut self) {
        self.slowest_bytes = self.received_bytes.iter().copied().min().unwrap_or_default();
    }

    pub fn are_keeping_up(&self) -> bool {
        self.published_bytes - self.slowest_bytes <= self.backlog_bytes
    }

    pub fn have_everything(&self) -> bool {
        self.slowest_bytes == self.published_bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slowest_sets_the_pace_and_a_surplus_fails() {
        let mut two = Subscribers {
            received_bytes: vec![0; 2],
            pipeline_bytes: 10,
            backlog_bytes: 10,
            ..Subscribers::default()
        };
        two.expect_pipeline();
        two.expect_pipeline();
        for (subscriber, bytes, expected) in [
            (0, 20, (false, false)),
            (1, 9, (false, false)),
            (1, 1, (true, false)),
            (1, 9, (true, false)),
            (1, 1, (true, true)),
        ] {
            two.record(subscriber, bytes).unwrap();
            two.find_slowest();
            assert_eq!((two.are_keeping_up(), two.have_everything()), expected);
        }
        assert!(two.record(0, 1).is_err());
    }
}

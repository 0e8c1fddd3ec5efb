//! The load generator: a closed loop in which each connection has one pipeline in flight.
//!
//! Requests are encoded before the clock starts, so a pipeline costs one write, normally one read,
//! and a scan of the replies.
//! Invariant: a run ends only when every operation that it began is answered and delivered, so
//! operations that undo themselves leave the data as it was, and server time belongs to the
//! operations counted.

use std::io::{ErrorKind, Read, Write};
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use mio::{Events, Poll, Token};
use rustix::time::{ClockId, clock_gettime};

use crate::client::{Client, PATIENCE};
use crate::cores::Core;
use crate::rows::{Audience, Traffic, Unit};
use crate::scanner::Scanner;
use crate::stats::Latency;
use crate::subscribers::Subscribers;
use crate::template::Template;
use crate::wire::{self, Socket};

const READ_BYTES: usize = 256 * 1024;

/// Enough encoded pipelines to touch the whole data set.
///
/// A connection takes a *turn* of them at a time. That is one pipeline of whole operations, or, if
/// an operation has more commands than the depth allows, one pipeline for each command.
pub struct Requests {
    traffic: Traffic,
    bytes: Vec<u8>,
    /// Pipeline `p` is `bytes[bounds[p]..bounds[p + 1]]`.
    bounds: Vec<usize>,
    commands_per_pipeline: usize,
    pipelines_per_turn: usize,
    units_per_turn: usize,
    pipelines_taken: AtomicUsize,
}

impl Requests {
    pub fn encode(traffic: Traffic) -> Self {
        let mut template = Template::shuffled(traffic.operation, traffic.data.size);
        let commands = template.commands();
        let (operations_per_turn, pipelines_per_turn) = match traffic.depth / commands {
            _ if traffic.unit() == Unit::Transaction => (traffic.depth, 1),
            0 => (1, commands),
            operations => (operations, 1),
        };
        let units_per_operation = match traffic.unit() {
            Unit::Script => commands,
            Unit::Delivery { subscribers } => subscribers,
            Unit::Command | Unit::Sequence { .. } | Unit::Transaction => 1,
        };
        let commands_per_pipeline = operations_per_turn * commands / pipelines_per_turn;
        let operations = template.operations_to_cover().next_multiple_of(operations_per_turn);
        let (mut bytes, mut bounds) = (Vec::new(), vec![0]);
        for command in 0..operations * commands {
            template.encode_command(command % commands, &mut bytes);
            if (command + 1).is_multiple_of(commands_per_pipeline) {
                bounds.push(bytes.len());
            }
        }
        Self {
            traffic,
            bytes,
            bounds,
            commands_per_pipeline,
            pipelines_per_turn,
            units_per_turn: operations_per_turn * units_per_operation,
            pipelines_taken: AtomicUsize::new(0),
        }
    }

    fn take_turn(&self) -> Range<usize> {
        let taken = self.pipelines_taken.fetch_add(self.pipelines_per_turn, Ordering::Relaxed);
        let first = taken % (self.bounds.len() - 1);
        first..first + self.pipelines_per_turn
    }
}

pub struct Run {
    /// In the traffic's unit.
    pub operations: usize,
    pub elapsed: Duration,
    /// From sending a pipeline to its last reply.
    pub latency: Latency,
    /// The share of the time that the busiest thread spent working rather than waiting.
    pub busy: f64,
}

pub struct Generator<'a> {
    requests: &'a Requests,
    lanes: Vec<Lane<'a>>,
    /// Its subscriptions last as long as its connection.
    _bystander: Option<Client>,
}

impl<'a> Generator<'a> {
    pub fn connect(port: u16, requests: &'a Requests, cores: &[Core]) -> Result<Self> {
        let Traffic { connections, audience, wire, .. } = requests.traffic;
        // Publishers wait for subscribers, so they all share a thread.
        let cores = if let Audience::Subscribers(_) = audience { &cores[..1] } else { cores };
        let mut lanes = Vec::new();
        for &core in cores.iter().take(connections) {
            let subscribers = Subscribers::default();
            lanes.push(Lane { core, poll: Poll::new()?, connections: Vec::new(), subscribers });
        }
        for (number, socket) in wire::open(port, wire, connections)?.into_iter().enumerate() {
            let lane = &mut lanes[number % cores.len()];
            socket.register(lane.poll.registry(), Token(lane.connections.len()))?;
            lane.connections.push(Connection {
                socket,
                scanner: Scanner::new(requests.traffic.misses),
                turn: 0..0,
                unsent: &[],
                replies_owed: 0,
                sent_at: Instant::now(),
            });
        }
        let mut bystander = None;
        match audience {
            Audience::Nobody => {}
            Audience::Bystander(patterns) => {
                bystander.insert(Client::connect(port)?).load(patterns)?
            }
            Audience::Subscribers(count) => {
                let lane = &mut lanes[0];
                lane.subscribers = Subscribers::connect(port, requests.traffic, count)?;
                lane.subscribers.register(lane.poll.registry(), connections)?;
            }
        }
        Ok(Self { requests, lanes, _bystander: bystander })
    }

    /// Starts operations for `duration`, and at least one on each connection.
    pub fn run(&mut self, duration: Duration) -> Result<Run> {
        let requests = self.requests;
        let start = Instant::now();
        let tallies = thread::scope(|scope| {
            let lanes = self.lanes.iter_mut();
            let threads: Vec<_> = lanes
                .map(|lane| scope.spawn(move || lane.run(requests, start + duration)))
                .collect();
            let joined = threads.into_iter().map(|lane| lane.join().expect("a panic aborts"));
            joined.collect::<Result<Vec<_>>>()
        })?;
        let elapsed = start.elapsed();
        let busy = tallies.iter().map(|tally| tally.busy).max().unwrap_or_default();
        let round_trips: Vec<f64> =
            tallies.into_iter().flat_map(|tally| tally.round_trips).collect();
        Ok(Run {
            operations: round_trips.len() / requests.pipelines_per_turn * requests.units_per_turn,
            elapsed,
            latency: Latency::of(round_trips).context("no pipeline was sent")?,
            busy: busy.div_duration_f64(elapsed),
        })
    }
}

/// One thread's share of the connections.
struct Lane<'a> {
    core: Core,
    poll: Poll,
    connections: Vec<Connection<'a>>,
    /// Their tokens follow those of `connections`.
    subscribers: Subscribers,
}

struct Tally {
    round_trips: Vec<f64>,
    busy: Duration,
}

impl<'a> Lane<'a> {
    /// Needs a new thread, whose CPU clock starts at zero.
    fn run(&mut self, requests: &'a Requests, deadline: Instant) -> Result<Tally> {
        self.core.enter()?;
        let start = Instant::now();
        let timeout = if let Core::Own(_) = self.core { Duration::ZERO } else { PATIENCE };
        let mut events = Events::with_capacity(self.connections.len() + self.subscribers.count());
        let mut buffer = vec![0; READ_BYTES];
        let mut round_trips = Vec::new();
        let mut spinning = Duration::ZERO;
        let mut active = self.connections.len();
        // The connections that send again as soon as the subscribers allow.
        let mut held: Vec<usize> = (0..active).collect();
        while active > 0 || !self.subscribers.have_everything() {
            while let Some(number) = held.pop_if(|_| self.subscribers.are_keeping_up()) {
                self.send_next(number, requests, Instant::now())?;
            }
            let idle_since = Instant::now();
            let mut polled_at = idle_since;
            loop {
                match self.poll.poll(&mut events, Some(timeout)) {
                    Err(error) if error.kind() != ErrorKind::Interrupted => bail!(error),
                    _ if !events.is_empty() => break,
                    _ => polled_at = Instant::now(),
                }
                ensure!(polled_at - idle_since < PATIENCE, "the server stopped replying");
            }
            spinning += polled_at - idle_since;
            for event in &events {
                ensure!(!event.is_read_closed(), "the server closed a connection");
                let Token(number) = event.token();
                let Some(connection) = self.connections.get_mut(number) else {
                    self.subscribers.receive(number - self.connections.len(), &mut buffer)?;
                    continue;
                };
                connection.flush()?;
                if !event.is_readable() || !connection.receive(&mut buffer)? {
                    continue;
                }
                let now = Instant::now();
                round_trips.push((now - connection.sent_at).as_secs_f64());
                if now >= deadline && connection.turn.is_empty() {
                    active -= 1;
                } else if self.subscribers.are_keeping_up() {
                    self.send_next(number, requests, now)?;
                } else {
                    held.push(number);
                }
            }
            self.subscribers.find_slowest();
        }
        let busy = match self.core {
            Core::Own(_) => start.elapsed() - spinning,
            Core::WithReplica(_) | Core::Shared => {
                clock_gettime(ClockId::ThreadCPUTime).try_into()?
            }
        };
        Ok(Tally { round_trips, busy })
    }

    fn send_next(&mut self, number: usize, requests: &'a Requests, now: Instant) -> Result<()> {
        self.subscribers.expect_pipeline();
        self.connections[number].send_next(requests, now)
    }
}

struct Connection<'a> {
    socket: Box<dyn Socket>,
    scanner: Scanner,
    /// The pipelines of its turn that it has yet to send.
    turn: Range<usize>,
    unsent: &'a [u8],
    replies_owed: usize,
    sent_at: Instant,
}

impl<'a> Connection<'a> {
    fn send_next(&mut self, requests: &'a Requests, now: Instant) -> Result<()> {
        if self.turn.is_empty() {
            self.turn = requests.take_turn();
        }
        let pipeline = self.turn.next().expect("a turn should have a pipeline");
        self.unsent = &requests.bytes[requests.bounds[pipeline]..requests.bounds[pipeline + 1]];
        self.replies_owed = requests.commands_per_pipeline;
        self.sent_at = now;
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        while !self.unsent.is_empty() {
            match self.socket.write(self.unsent) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                written => self.unsent = &self.unsent[written?..],
            }
        }
        // TLS may hold back what it has taken.
        match self.socket.flush() {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
            flushed => Ok(flushed?),
        }
    }

    /// Returns whether the pipeline's last reply arrived.
    fn receive(&mut self, buffer: &mut [u8]) -> Result<bool> {
        loop {
            let length = match self.socket.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                length => length?,
            };
            ensure!(length > 0, "the server closed a connection");
            let replies = self.scanner.scan(&buffer[..length])?;
            let owed = self.replies_owed.checked_sub(replies);
            self.replies_owed =
                owed.context("the server sent more replies than it got commands")?;
            // A short read has drained the socket, and new bytes raise a new event.
            let is_drained = length < buffer.len() && self.socket.reads_all_at_once();
            if self.replies_owed == 0 || is_drained {
                return Ok(self.replies_owed == 0 && replies > 0);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows::Data;

    #[test]
    fn depth_and_count_follow_the_unit() {
        let data = &Data { name: "four", size: 4, fill: &[] };
        for (operation, audience, commands, units) in [
            ("A {i}", Audience::Nobody, 16, 16),
            ("A {i}; B {=}", Audience::Nobody, 16, 8),
            ("MULTI; A {i}; B {i}; EXEC", Audience::Nobody, 64, 16),
            ("EVALSHA {lock.sha} 0; EVAL {unlock.lua} 0", Audience::Nobody, 16, 16),
            ("PUBLISH news {64B}", Audience::Subscribers(100), 16, 1600),
        ] {
            let requests = Requests::encode(Traffic { audience, ..data.traffic(operation, 16) });
            let counts = (requests.commands_per_pipeline, requests.units_per_turn);
            assert_eq!(counts, (commands, units), "{operation}");
        }
    }

    #[test]
    fn turns_hold_whole_operations_and_wrap() {
        let data = &Data { name: "four", size: 4, fill: &[] };
        for (depth, commands, turns) in [(4, 4, [0..1, 1..2, 0..1]), (1, 1, [0..2, 2..4, 4..6])] {
            let requests = Requests::encode(data.traffic("A {i}; B {=}", depth));
            assert_eq!([(); 3].map(|()| requests.take_turn()), turns);
            for bounds in requests.bounds.windows(2) {
                let pipeline = &requests.bytes[bounds[0]..bounds[1]];
                let mut scanner = Scanner::new(requests.traffic.misses);
                assert_eq!(scanner.scan(pipeline).unwrap(), commands);
            }
        }
    }
}

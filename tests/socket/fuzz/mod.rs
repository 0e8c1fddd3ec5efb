//! Random requests that get past the parsers, with arguments on the edges: none may end the server, hang it,
//! garble a reply or make it allocate without bound.
//!
//! Invariant: a round draws only from its own seed, so `TUTTI_SEED` with `TUTTI_ROUNDS=1` sends it again.

mod data;
pub mod fixtures;
mod grammar;
mod scripts;
mod sessions;
mod vocabulary;

use std::thread;

use fastrand::Rng;
use rustix::process::{Resource, Rlimit, prlimit};

use crate::harness::words::line_of;
use crate::harness::{Client, Program, Server, Value, encode, number_in_env};

type Request = Vec<Vec<u8>>;

/// Far more than any round needs, with values of a megabyte at most.
const MAX_PEAK_BYTES: usize = 512 << 20;
/// Ends a server that runs away before it harms the machine.
const MAX_MAPPED_BYTES: u64 = 4 << 30;
const REPORTED_REQUESTS: usize = 80;

struct Round {
    seed: u64,
    rng: Rng,
    server: Server,
    sent: Vec<Request>,
}

/// Plays each round on a server of its own.
fn play(default_rounds: usize, args: &[&str], play_one: impl Fn(&mut Round)) {
    let first = number_in_env("TUTTI_SEED").unwrap_or(1) as u64;
    for seed in (first..).take(number_in_env("TUTTI_ROUNDS").unwrap_or(default_rounds)) {
        let program = Program::Tutti { shards: if seed % 3 == 2 { 1 } else { 4 } };
        let args = [&["--proto-max-bulk-len", "1mb"], args].concat();
        let server = Server::spawn(program, &args, |_| {}).ready();
        let limit = Rlimit { current: Some(MAX_MAPPED_BYTES), maximum: Some(MAX_MAPPED_BYTES) };
        prlimit(Some(server.pid()), Resource::Data, limit).unwrap();
        let mut round = Round { seed, rng: Rng::with_seed(seed), server, sent: Vec::new() };
        play_one(&mut round);
        let peak = round.server.client().info("memory", "used_memory_peak");
        assert!(peak.parse::<usize>().unwrap() < MAX_PEAK_BYTES, "memory peaked at {peak} bytes");
    }
}

impl Round {
    /// The bytes of requests that are about to be sent.
    fn record(&mut self, requests: &[Request]) -> Vec<u8> {
        self.sent.extend_from_slice(requests);
        requests.iter().flat_map(|request| encode(request)).collect()
    }

    /// Sends a pipeline, which must get one reply for each request.
    fn exchange(&mut self, client: &mut Client, requests: &[Request]) -> Vec<Value> {
        client.send_bytes(&[self.record(requests), encode(&["ECHO", "the end"])].concat());
        let replies = requests.iter().map(|_| client.read()).collect();
        assert_eq!(client.read(), Value::bulk("the end"));
        replies
    }
}

impl Drop for Round {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- the last requests of TUTTI_SEED={} ---", self.seed);
            let last = &self.sent[self.sent.len().saturating_sub(REPORTED_REQUESTS)..];
            last.iter().for_each(|request| eprintln!("{:.2000}", line_of(request)));
        }
    }
}

fn request(words: &[&str]) -> Request {
    words.iter().map(|&word| word.into()).collect()
}

fn pick<'a, T>(options: &'a [T], rng: &mut Rng) -> &'a T {
    &options[rng.usize(..options.len())]
}

//! How good a cache a server is: its hits for the memory that it takes, and how well it keeps to its limit.
//!
//! Every server gets the same requests, from one seed.

use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use fastrand::Rng;

use crate::client::{Client, LOAD_PIPELINE_BYTES};
use crate::server::Endpoint;
use crate::zipf::Zipf;

/// What each server's whole process may keep resident in the trace, and by what share it may miss that.
const BUDGET_BYTES: u64 = 48 << 20;
const BUDGET_TOLERANCE: f64 = 0.03;
const KEYS: usize = 4_000_000;
const VALUE_BYTES: usize = 100;
/// The trace is in rounds of pipelines of lookups. The first half of the rounds warms the cache.
const ROUNDS: usize = 80;
const PIPELINES: usize = 100;
const LOOKUPS: usize = 500;
/// Servers tell the age of a key in seconds, so all must see the trace at one pace.
const ROUND_TIME: Duration = Duration::from_millis(250);

const CHURN_LIMIT_BYTES: usize = 128 << 20;
/// The least size of a value in each phase. The largest is twice that.
const PHASES: [usize; 8] = [20, 20_000, 150, 4000, 50, 1000, 10_000, 400];
/// Every so many keys stay in use, and so outlive their neighbours.
const LASTING: usize = 64;

/// The share of lookups that hit, once `maxmemory` has been raised until the budget is resident.
pub fn hit_rate(server: Endpoint) -> Result<f64> {
    let mut client = Client::connect_sleeping(server.port)?;
    let (zipf, mut rng) = (Zipf::new(KEYS), Rng::with_seed(1));
    let (start, mut limit, mut hits) = (Instant::now(), 0, 0);
    for round in 0..ROUNDS {
        let is_warming = round < ROUNDS / 2;
        // From below, as not every server gives memory back.
        if is_warming && let room @ 1.. = BUDGET_BYTES.saturating_sub(server.resident_bytes()?) {
            limit = limit.max(client.number("memory", "used_memory")? + room / 2);
            client.call(&format!("CONFIG SET maxmemory {limit}"))?;
        }
        for _ in 0..PIPELINES {
            let found = look_aside(&mut client, [(); LOOKUPS].map(|()| zipf.draw(&mut rng)))?;
            hits += if is_warming { 0 } else { found };
        }
        thread::sleep((ROUND_TIME * (round as u32 + 1)).saturating_sub(start.elapsed()));
    }
    let share = server.resident_bytes()? as f64 / BUDGET_BYTES as f64;
    ensure!((share - 1.0).abs() < BUDGET_TOLERANCE, "{share:.2} of the budget is resident");
    Ok(hits as f64 / (ROUNDS / 2 * PIPELINES * LOOKUPS) as f64)
}

/// The most resident memory as a multiple of `maxmemory`, while each phase writes more than fits.
pub fn peak_resident(server: Endpoint) -> Result<f64> {
    let mut client = Client::connect_sleeping(server.port)?;
    client.call(&format!("CONFIG SET maxmemory {CHURN_LIMIT_BYTES}"))?;
    let (mut rng, mut pipeline, mut key) = (Rng::with_seed(1), Pipeline::default(), 0);
    for least in PHASES {
        let mut written = 0;
        while written < CHURN_LIMIT_BYTES * 3 / 2 {
            while pipeline.bytes.len() < LOAD_PIPELINE_BYTES {
                let lifetime = (key % 3 == 1).then(|| rng.u32(100..10_000));
                pipeline.set(key, rng.usize(least..=2 * least), lifetime);
                if key % 8 == 0 {
                    pipeline.ask("TOUCH", rng.usize(..=key / LASTING) * LASTING);
                }
                key += 1;
            }
            written += pipeline.bytes.len();
            pipeline.send(&mut client)?;
        }
    }
    Ok(server.peak_resident_bytes()? as f64 / CHURN_LIMIT_BYTES as f64)
}

/// Asks for the keys, stores those that are missing, and counts the others.
fn look_aside(client: &mut Client, keys: [usize; LOOKUPS]) -> Result<usize> {
    let mut pipeline = Pipeline::default();
    keys.iter().for_each(|&key| pipeline.ask("GET", key));
    // No value holds a dollar sign.
    let replies = pipeline.send(client)?.split(|&byte| byte == b'$').skip(1);
    for (key, _) in keys.into_iter().zip(replies).filter(|(_, reply)| reply.starts_with(b"-1")) {
        pipeline.set(key, VALUE_BYTES, None);
    }
    let misses = pipeline.commands;
    pipeline.send(client)?;
    Ok(LOOKUPS - misses)
}

#[derive(Default)]
struct Pipeline {
    bytes: Vec<u8>,
    commands: usize,
}

impl Pipeline {
    fn ask(&mut self, command: &str, key: usize) {
        self.begin(2, command, key);
    }

    fn set(&mut self, key: usize, value_bytes: usize, lifetime_millis: Option<u32>) {
        self.begin(if lifetime_millis.is_some() { 5 } else { 3 }, "SET", key);
        self.write(format_args!("${value_bytes}\r\n"));
        self.bytes.resize(self.bytes.len() + value_bytes, b'x');
        self.bytes.extend(b"\r\n");
        if let Some(millis) = lifetime_millis {
            self.write(format_args!("$2\r\nPX\r\n${}\r\n{millis}\r\n", millis.ilog10() + 1));
        }
    }

    fn begin(&mut self, words: usize, command: &str, key: usize) {
        self.write(format_args!(
            "*{words}\r\n${}\r\n{command}\r\n$16\r\nkey:{key:012}\r\n",
            command.len()
        ));
        self.commands += 1;
    }

    fn write(&mut self, text: std::fmt::Arguments) {
        self.bytes.write_fmt(text).expect("a vector takes any text");
    }

    fn send<'c>(&mut self, client: &'c mut Client) -> Result<&'c [u8]> {
        let replies = client.exchange(&self.bytes, std::mem::take(&mut self.commands));
        self.bytes.clear();
        replies
    }
}

//! The soak's clients. Each plays one role in rounds, and checks what it sees in every round.
//!
//! Invariant: only the keys `bulk:*` and `brief:*` have deadlines, so eviction takes nothing that is checked.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use super::words;
use crate::caching::Cache;
use crate::harness::{Client, Server, Value, assert_error, encode, wait_until};

const ACCOUNTS: usize = 32;
const QUEUES: [&str; 3] = ["urgent", "normal", "idle"];
/// How far a job may fall behind the newest before the producer waits for it.
const JOBS_AHEAD: usize = 1000;
const CHANNELS: [&str; 4] = ["news:a", "news:b", "news:c", "news:d"];
const SETTINGS: usize = 16;
const BULK_KEYS: usize = 100_000;

/// Moves an amount between keys that it declares, and counts that in one that it does not.
const TRANSFER: &str = "redis.call('DECRBY',KEYS[1],ARGV[1]);redis.call('INCR','transfers');\
                        return(redis.call('INCRBY',KEYS[2],ARGV[1]))";
const PUBLISH: &str = "return(redis.call('PUBLISH',ARGV[1],ARGV[2]))";

pub struct Role<'a> {
    pub name: &'static str,
    /// After each round. It bounds the rate of requests.
    pub rest: Duration,
    pub round: Box<dyn FnMut(usize) + Send + 'a>,
}

impl<'a> Role<'a> {
    pub fn new(name: &'static str, rest_millis: u64, round: impl FnMut(usize) + Send + 'a) -> Self {
        Self { name, rest: Duration::from_millis(rest_millis), round: Box::new(round) }
    }
}

/// Makes the keys that must exist, and fills the server up to its limit.
pub fn prepare(master: &mut Client) {
    let keys = accounts().chain(settings()).chain(["transfers".to_owned()]);
    succeed(master, keys.map(|key| format!("SET {key} 0")));
    while master.info("stats", "evicted_keys") == "0" {
        succeed(master, (0..100).map(|_| bulk_string()));
    }
}

pub fn roles<'a>(master: &'a Server, replica: &'a Server, jobs: &'a Jobs) -> Vec<Role<'a>> {
    vec![
        banker(master),
        banker(master),
        auditor("master's auditor", master),
        auditor("replica's auditor", replica),
        jobs.producer(master),
        jobs.consumer(master, "BLPOP urgent normal idle 0.05"),
        jobs.consumer(master, "BRPOP idle urgent 0.01"),
        jobs.consumer(master, "BLMOVE normal working LEFT LEFT 0.05"),
        publisher(master, replica),
        setter(master),
        tracker(master),
        filler(master),
        deserter(master),
    ]
}

#[track_caller]
fn succeed(client: &mut Client, lines: impl IntoIterator<Item = String>) {
    for reply in client.pipeline(lines) {
        let parts =
            if let Value::Array(parts) = &reply { parts } else { std::slice::from_ref(&reply) };
        assert!(!parts.iter().any(|part| matches!(part, Value::Error(_))), "{reply}");
    }
}

fn atomically<const N: usize>(lines: [String; N]) -> Vec<String> {
    [vec!["MULTI".into()], lines.into(), vec!["EXEC".into()]].concat()
}

fn number<T: std::str::FromStr<Err: std::fmt::Debug>>(value: &Value) -> T {
    value.text().parse().unwrap()
}

fn accounts() -> impl Iterator<Item = String> {
    (0..ACCOUNTS).map(|account| format!("account:{account}"))
}

fn two_accounts() -> [String; 2] {
    let from = fastrand::usize(..ACCOUNTS);
    [from, (from + fastrand::usize(1..ACCOUNTS)) % ACCOUNTS].map(|it| format!("account:{it}"))
}

fn transfer() -> Vec<String> {
    let ([from, to], amount) = (two_accounts(), fastrand::u8(1..));
    if fastrand::bool() {
        return vec![format!("EVAL {TRANSFER} 2 {from} {to} {amount}")];
    }
    atomically([format!("DECRBY {from} {amount}"), format!("INCRBY {to} {amount}")])
}

fn banker(master: &Server) -> Role<'_> {
    let mut client = master.client();
    Role::new("banker", 8, move |_| {
        succeed(&mut client, (0..4).flat_map(|_| transfer()));
        let [from, to] = two_accounts();
        let replies = client.pipeline([format!("WATCH {from} {to}"), format!("MGET {from} {to}")]);
        let [had, has]: [i64; 2] = [0, 1].map(|side| number(&replies[1].items()[side]));
        succeed(&mut client, atomically([format!("MSET {from} {} {to} {}", had - 1, has + 1)]));
    })
}

fn auditor<'a>(name: &'static str, server: &Server) -> Role<'a> {
    let (mut client, mut transfers) = (server.client(), 0u64);
    let read: Vec<String> =
        ["MGET".into(), "transfers".into()].into_iter().chain(accounts()).collect();
    Role::new(name, 10, move |_| match client.call(&read) {
        Value::Array(values) => {
            assert_eq!(
                values[1..].iter().map(number::<i64>).sum::<i64>(),
                0,
                "the sum of the accounts"
            );
            let before = std::mem::replace(&mut transfers, number(&values[0]));
            assert!(
                transfers >= before,
                "the count of transfers fell from {before} to {transfers}"
            );
        }
        refusal => assert_error(refusal, "LOADING"),
    })
}

/// The jobs that have been pushed, and not yet received.
#[derive(Default)]
pub struct Jobs(Mutex<BTreeSet<usize>>);

impl Jobs {
    fn producer(&self, master: &Server) -> Role<'_> {
        let mut client = master.client();
        Role::new("producer", 8, move |job| {
            wait_until("the oldest job is received", || {
                self.0.lock().unwrap().first().is_none_or(|oldest| job - oldest < JOBS_AHEAD)
            });
            self.0.lock().unwrap().insert(job);
            let push = format!("RPUSH {} {job}", QUEUES[fastrand::usize(..QUEUES.len())]);
            succeed(&mut client, if job % 2 == 0 { vec![push] } else { atomically([push]) });
        })
    }

    fn consumer(&self, master: &Server, pop: &'static str) -> Role<'_> {
        let mut client = master.client();
        Role::new("consumer", 1, move |_| match client.call(&words(pop)) {
            Value::Nil | Value::NilArray => {}
            Value::Array(queue_and_job) => self.receive(&queue_and_job[1]),
            moved => {
                assert_eq!(client.call(&["LPOP", "working"]), moved);
                self.receive(&moved);
            }
        })
    }

    fn receive(&self, job: &Value) {
        let was_owed = self.0.lock().unwrap().remove(&number(job));
        assert!(was_owed, "job {job} came twice");
    }

    pub fn assert_rest_is_queued(&self, master: &mut Client) {
        for queued in master.pipeline(QUEUES.map(|queue| format!("LRANGE {queue} 0 -1"))) {
            queued.items().iter().for_each(|job| self.receive(job));
        }
        assert_eq!(*self.0.lock().unwrap(), BTreeSet::new(), "jobs were lost");
    }
}

/// Numbers its messages across channels on all shards. The replica's subscriber misses some in a full sync.
fn publisher<'a>(master: &Server, replica: &Server) -> Role<'a> {
    let subscribe = |server: &Server, command: &str, names: &[&str]| {
        let mut client = server.client();
        client.pipeline(names.iter().map(|name| format!("{command} {name}")));
        client
    };
    let mut subscribers =
        [subscribe(master, "SUBSCRIBE", &CHANNELS), subscribe(master, "PSUBSCRIBE", &["news:*"])];
    let (mut distant, mut last_heard) = (subscribe(replica, "SUBSCRIBE", &CHANNELS), None);
    let mut client = master.client();
    Role::new("publisher", 15, move |round| {
        let serials = round * CHANNELS.len()..(round + 1) * CHANNELS.len();
        let publish = |(serial, channel)| match fastrand::u8(..4) {
            0 => format!("EVAL {PUBLISH} 0 {channel} {serial}"),
            _ => format!("PUBLISH {channel} {serial}"),
        };
        let counts = client.pipeline(serials.clone().zip(CHANNELS).map(publish));
        assert!(counts.iter().all(|count| count.int() == 2), "{counts:?}");
        for subscriber in &mut subscribers {
            for serial in serials.clone() {
                assert_eq!(subscriber.read().items().last().map(number), Some(serial));
            }
        }
        distant.send(&["PING"]);
        while let Value::Array(message) = distant.read()
            && let [_, _, serial] = &message[..]
        {
            let before = last_heard.replace(number::<usize>(serial));
            assert!(last_heard > before, "the replica sent message {serial} after {before:?}");
        }
    })
}

fn settings() -> impl Iterator<Item = String> {
    (0..SETTINGS).map(|setting| format!("setting:{setting}"))
}

fn setter(master: &Server) -> Role<'_> {
    let mut client = master.client();
    Role::new("setter", 10, move |round| {
        let [one, other] = [(); 2].map(|()| fastrand::usize(..SETTINGS));
        succeed(&mut client, [format!("MSET setting:{one} {round} setting:{other} {round}")]);
    })
}

fn tracker(master: &Server) -> Role<'_> {
    let (mut cache, keys) = (Cache::new(master, &[]), settings().collect::<Vec<_>>());
    Role::new("tracker", 15, move |round| {
        cache.check(&keys);
        cache.fetch([(); 2].map(|()| &*keys[fastrand::usize(..SETTINGS)]), round);
    })
}

/// Mostly small, and now and then large enough to be shared by reference.
fn text() -> String {
    let longest = if fastrand::u8(..32) == 0 { 60_000 } else { 2000 };
    fastrand::alphabetic().to_string().repeat(fastrand::usize(1..longest))
}

fn bulk_string() -> String {
    format!("SET bulk:{} {} EX 86400", fastrand::usize(..BULK_KEYS), text())
}

/// Writes what is evicted and what expires, in every type.
fn filler(master: &Server) -> Role<'_> {
    let mut client = master.client();
    Role::new("filler", 10, move |round| {
        let (command, between) = [
            ("HSET", "field"),
            ("RPUSH", "item"),
            ("SADD", "member"),
            ("ZADD", ""),
            ("XADD", "field"),
        ][round % 5];
        let key = format!("bulk:{command}:{}", fastrand::usize(..BULK_KEYS));
        let id = if command == "XADD" { " *" } else { "" };
        let longest = if fastrand::u8(..16) == 0 { 600 } else { 10 };
        let pairs: String =
            (0..fastrand::usize(1..longest)).map(|n| format!(" {between}{n} v{n}")).collect();
        let mut lines =
            atomically([format!("{command} {key}{id}{pairs}"), format!("EXPIRE {key} 86400")]);
        lines.extend((0..4).map(|_| bulk_string()));
        lines.push(format!("SET brief:{round} {} PX {}", text(), fastrand::u32(1..500)));
        lines.push(format!("UNLINK bulk:{}", fastrand::usize(..BULK_KEYS)));
        succeed(&mut client, lines);
    })
}

/// Hangs up at any byte of something that leaves state behind, without reading a reply.
fn deserter(master: &Server) -> Role<'_> {
    Role::new("deserter", 25, move |round| {
        let lines = match round % 7 {
            0 => (0..4).flat_map(|_| transfer()).collect(),
            1 => vec![bulk_string()],
            2 => vec![format!("BLPOP never:{round} never 0")],
            3 => vec![format!("SUBSCRIBE other:{round}"), "PSUBSCRIBE __key*".into()],
            4 => vec!["HELLO 3".into(), "CLIENT TRACKING ON".into(), "GET setting:0".into()],
            5 => vec![
                format!("WATCH account:0 never:{round}"),
                "MULTI".into(),
                "INCR account:0".into(),
            ],
            _ => (0..50).map(|_| format!("GET bulk:{}", fastrand::usize(..BULK_KEYS))).collect(),
        };
        let bytes: Vec<u8> = lines.iter().flat_map(|line| encode(&words(line))).collect();
        let sent = if fastrand::bool() { bytes.len() } else { fastrand::usize(..bytes.len()) };
        master.client().send_bytes(&bytes[..sent]);
    })
}

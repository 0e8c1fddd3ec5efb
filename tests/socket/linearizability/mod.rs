//! Records what concurrent clients of a server with four shards saw, and has the Porcupine checker look for
//! one order of it all that respects real time, each connection's own order, and the rules of [`model`].

mod model;
mod request;

use std::sync::Barrier;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::thread;

use fastrand::Rng;
use model::{CONNECTIONS, Exchange, Redis};
use porcupine_rs::{Operation, check_operations};
use request::{Command, Request, Verb, key_name};

use crate::harness::{Client, Server, Value, wait_until};

const HISTORIES: u64 = 10;
const PIPELINES_PER_CONNECTION: usize = 100;

type History = Vec<Operation<Redis>>;

/// Orders the sending and receiving of all threads.
fn tick() -> i64 {
    static CLOCK: AtomicI64 = AtomicI64::new(0);
    CLOCK.fetch_add(1, SeqCst)
}

/// A connection that notes what it asks and is told.
struct Recorder {
    client: Client,
    connection: usize,
    history: History,
}

impl Recorder {
    fn new(server: &Server, connection: usize) -> Self {
        Self { client: server.client(), connection, history: Vec::new() }
    }

    fn pipeline(&mut self, requests: Vec<Request>) {
        let encoded: Vec<_> = requests.iter().map(Request::encoded).collect();
        let (bytes, call_time) = (encoded.concat().concat(), tick());
        self.client.send_bytes(&bytes);
        for (request, commands) in requests.into_iter().zip(encoded) {
            let mut replies: Vec<_> = commands.iter().map(|_| self.client.read()).collect();
            self.note(call_time, request, replies.pop().unwrap());
        }
    }

    /// Notes a request whose reply has just come.
    fn note(&mut self, call_time: i64, request: Request, reply: Value) {
        let (connection, number) = (self.connection, self.history.len());
        let op = Exchange { connection, number, request, reply };
        self.history.push(Operation {
            client_id: None,
            call_time,
            return_time: tick(),
            op,
            metadata: None,
        });
    }
}

fn check_random_histories(server: &Server, max_depth: usize) {
    for seed in 0..HISTORIES {
        server.client().ok(&["FLUSHALL"]);
        let (mut rng, start) = (Rng::with_seed(seed), &Barrier::new(CONNECTIONS));
        let history: History = thread::scope(|scope| {
            let clients: [_; CONNECTIONS] = std::array::from_fn(|connection| {
                let (mut recorder, mut rng) = (Recorder::new(server, connection), rng.fork());
                scope.spawn(move || {
                    start.wait();
                    for _ in 0..PIPELINES_PER_CONNECTION {
                        let depth = rng.usize(1..=max_depth);
                        recorder.pipeline((0..depth).map(|_| Request::random(&mut rng)).collect());
                    }
                    recorder.history
                })
            });
            clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
        });
        assert!(check_operations(&history), "no order explains this:\n{}", describe(history));
    }
}

fn describe(mut history: History) -> String {
    history.sort_by_key(|operation| operation.call_time);
    let line = |Operation { call_time, return_time, op, .. }| {
        format!("{call_time}..{return_time} {op:?}\n")
    };
    history.into_iter().map(line).collect()
}

#[test]
fn concurrent_requests_are_linearizable() {
    check_random_histories(&Server::start(4, &[]), 1);
}

#[test]
fn pipelines_are_linearizable_in_the_order_they_were_sent() {
    check_random_histories(&Server::start(4, &[]), 6);
}

/// A client that waits on two slots ties them, so that even single commands on them are joint.
#[test]
fn commands_on_tied_slots_are_linearizable() {
    let server = Server::start(4, &[]);
    let [first, second] = [0, 1].map(|key| format!("{{{}}}queue", key_name(key)));
    let (mut waiter, mut observer) = (server.client(), server.client());
    waiter.send(&["BLPOP", &first, &second, "0"]);
    wait_until("it blocks", || observer.info("clients", "blocked_clients") == "1");
    check_random_histories(&server, 6);
}

fn plain(verb: Verb, keys: &[usize]) -> Request {
    Request::Plain(Command { verb, keys: keys.into(), value: 1 })
}

/// The verdict on a writer that sets two keys one by one while a reader looks in between, but is recorded as
/// having sent `claimed` in one pipeline.
fn accepts(order: [usize; 2], claimed: Vec<Request>) -> bool {
    let server = Server::start(4, &[]);
    let (mut writer, mut reader) = (Recorder::new(&server, 0), Recorder::new(&server, 1));
    let call_time = tick();
    for key in order {
        writer.client.ok(&["SET", &key_name(key), "1"]);
        reader.pipeline(vec![plain(Verb::MGet, &[0, 1])]);
    }
    claimed.into_iter().for_each(|request| writer.note(call_time, request, Value::ok()));
    check_operations(&[writer.history, reader.history].concat())
}

#[test]
fn the_checker_rejects_a_torn_mset() {
    assert!(!accepts([0, 1], vec![plain(Verb::MSet, &[0, 1])]));
}

#[test]
fn the_checker_rejects_a_pipeline_that_ran_out_of_order() {
    let pipeline = || vec![plain(Verb::Set, &[0]), plain(Verb::Set, &[1])];
    assert!(accepts([0, 1], pipeline()));
    assert!(!accepts([1, 0], pipeline()));
}

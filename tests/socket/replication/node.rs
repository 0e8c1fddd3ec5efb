//! A server with a connection to it, and commands and replies in the notation of transcripts.

use std::collections::HashMap;
use std::ops::{Deref, DerefMut};

use rustix::process::{Signal, WaitOptions, kill_process, waitpid};

use crate::harness::words::Scanner;
use crate::harness::{Client, Program, Server, Value, encode, wait_until};

/// Redis waits five seconds for more replicas unless told otherwise.
const COMMON_ARGS: &str = "--enable-debug-command yes --repl-diskless-sync-delay 0";

pub fn request(line: &str) -> Vec<u8> {
    let mut scanner = Scanner(line);
    let words = std::iter::from_fn(|| scanner.more().then(|| scanner.word(&[]).unwrap()));
    encode(&words.collect::<Vec<_>>())
}

impl Client {
    #[track_caller]
    pub fn post(&mut self, line: &str) {
        self.send_bytes(&request(line));
    }

    #[track_caller]
    pub fn ask(&mut self, line: &str) -> Value {
        self.post(line);
        self.read()
    }

    /// None may fail.
    #[track_caller]
    pub fn run(&mut self, lines: &[&str]) {
        for line in lines {
            let reply = self.ask(line);
            assert!(!matches!(reply, Value::Error(_)), "{line}: {reply}");
        }
    }

    /// Checks the next reply. Of an error, the start is enough.
    #[track_caller]
    pub fn hears(&mut self, expected: &str) {
        let reply = self.read().to_string();
        let fits = reply == expected || (expected.starts_with('-') && reply.starts_with(expected));
        assert!(fits, "expected {expected}, got {reply}");
    }

    #[track_caller]
    pub fn says(&mut self, line: &str, expected: &str) {
        self.post(line);
        self.hears(expected);
    }

    #[track_caller]
    pub fn comes_to_say(&mut self, line: &str, start: &str) {
        let what = format!("{line} gives {start}");
        wait_until(&what, || self.ask(line).to_string().starts_with(start));
    }
}

pub struct Node {
    pub server: Server,
    client: Client,
}

impl Node {
    pub fn start(program: Program, args: &str) -> Self {
        Self::of(Server::spawn(program, &arguments(args), |_| {}).ready())
    }

    pub fn of(server: Server) -> Self {
        Self { client: server.client(), server }
    }

    pub fn tutti(shards: usize, args: &str) -> Self {
        Self::start(Program::Tutti { shards }, args)
    }

    /// Starts a replica of this node, and waits until it has all the data.
    #[track_caller]
    pub fn new_replica(&mut self, shards: usize, args: &str) -> Self {
        let mut replica = Self::tutti(shards, &format!("--replicaof {} {args}", self.place()));
        replica.catch_up(self);
        replica
    }

    /// Ends it as `kill -9` does, unless it has exited, and starts tutti in its place.
    pub fn relaunch(self, shards: usize, args: &str) -> Self {
        Self::of(self.server.relaunch(Program::Tutti { shards }, &arguments(args)))
    }

    pub fn port(&self) -> u16 {
        self.server.address().port()
    }

    /// Its host and port, as two words.
    pub fn place(&self) -> String {
        format!("127.0.0.1 {}", self.port())
    }

    #[track_caller]
    pub fn follow(&mut self, master: &Self) {
        self.says(&format!("REPLICAOF {}", master.place()), "+OK");
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(self.server.pid(), signal).unwrap();
    }

    pub fn freeze(&self) {
        self.signal(Signal::STOP);
        waitpid(Some(self.server.pid()), WaitOptions::UNTRACED).unwrap();
    }

    pub fn thaw(&self) {
        self.signal(Signal::CONT);
    }

    fn fields(&mut self, sections: &str) -> HashMap<String, String> {
        let report = self.ask(&format!("INFO {sections}")).text();
        let pairs = report.lines().filter_map(|line| line.split_once(':'));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Empty if `INFO` lacks it.
    pub fn field(&mut self, name: &str) -> String {
        self.fields("default").remove(name).unwrap_or_default()
    }

    #[track_caller]
    pub fn number(&mut self, name: &str) -> u64 {
        self.field(name).parse().expect(name)
    }

    #[track_caller]
    pub fn await_field(&mut self, name: &str, value: &str) {
        wait_until(&format!("{name} is {value}"), || self.field(name) == value);
    }

    /// How many full syncs it has given, and how many partial ones.
    pub fn syncs(&mut self) -> [u64; 2] {
        ["sync_full", "sync_partial_ok"].map(|name| self.number(name))
    }

    /// Waits until it is where `master` is, which may be further up a chain.
    #[track_caller]
    pub fn catch_up(&mut self, master: &mut Self) {
        wait_until("the replica catches up", || {
            let [own, other] = [&mut *self, master].map(|node| node.fields("replication"));
            own.get("master_link_status").is_some_and(|status| status == "up")
                && ["master_replid", "master_repl_offset"].iter().all(|&it| own[it] == other[it])
        });
    }

    /// Both must be tutti.
    #[track_caller]
    pub fn assert_copy_of(&mut self, master: &mut Self) {
        self.catch_up(master);
        assert_eq!(self.digest(), master.digest());
    }

    pub fn digest(&mut self) -> Value {
        self.ask("DEBUG DIGEST")
    }

    /// Adds about so many megabytes to the stream, and little to the data.
    pub fn flood(&mut self, megabytes: usize) {
        let value = "x".repeat(1 << 18);
        (0..4 * megabytes).for_each(|_| self.ok(&["SET", "flood", &value]));
    }
}

fn arguments(args: &str) -> Vec<&str> {
    COMMON_ARGS.split(' ').chain(args.split_whitespace()).collect()
}

impl Deref for Node {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for Node {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.client
    }
}

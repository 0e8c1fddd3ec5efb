//! A master and a replica with everything on, under every kind of client at once, for a long time.
//!
//! The clients check their invariants in every round. At the end the master, the replica and a restart from the log
//! hold the same data, and a long run has not made either server grow.

mod clients;
mod usage;

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crate::harness::{Client, Server, Value, number_in_env, wait_until};
use clients::{Jobs, Role};
use usage::Usage;

const DEFAULT_SECONDS: usize = 3;
/// A shorter run ends before caches and allocators have settled.
const LONG_RUN: Duration = Duration::from_secs(60);
const LONGEST_BETWEEN_CHORES: Duration = Duration::from_secs(5);

const ALWAYS: &str = "--appendonly yes --enable-debug-command yes --repl-diskless-sync-delay 0";
const ON_MASTER: &str = "--maxmemory 32mb --maxmemory-policy volatile-lru --repl-backlog-size 4mb \
    --auto-aof-rewrite-min-size 1mb --auto-aof-rewrite-percentage 50 --notify-keyspace-events KEA";

/// The master's counts that show that the run did all that it should.
const EVENTS: [(&str, &str); 6] = [
    ("persistence", "aof_rewrites"),
    ("persistence", "rdb_saves"),
    ("stats", "evicted_keys"),
    ("stats", "expired_keys"),
    ("stats", "sync_partial_ok"),
    ("stats", "sync_full"),
];

#[test]
fn everything_at_once_keeps_its_invariants() {
    let seconds = number_in_env("TUTTI_SOAK_SECONDS").unwrap_or(DEFAULT_SECONDS);
    let length = Duration::from_secs(seconds as u64);
    let master = Server::start(4, &words(&format!("{ALWAYS} {ON_MASTER}")));
    let replica = Server::start(3, &words(ALWAYS));
    let mut operator = Operator::new(&master, &replica);
    clients::prepare(&mut operator.master);
    operator.sync_in_full();

    let (jobs, has_ended) = (Jobs::default(), AtomicBool::new(false));
    let mut usage = [Usage::of("master", &master), Usage::of("replica", &replica)];
    let mut roles = clients::roles(&master, &replica, &jobs);
    roles.push(Role::new("usage", 250, |_| usage.iter_mut().for_each(Usage::record)));
    thread::scope(|scope| {
        let _end = End(&has_ended);
        for role in roles {
            let (thread, end) = (thread::Builder::new().name(role.name.into()), End(&has_ended));
            thread.spawn_scoped(scope, move || end.play(role)).unwrap();
        }
        operator.work(length, &has_ended);
    });

    jobs.assert_rest_is_queued(&mut operator.master);
    let digest = operator.common_digest();
    if length >= LONG_RUN {
        usage.iter().for_each(Usage::assert_flat);
    }
    let restarted = master.restart(2, &words(ALWAYS));
    assert_eq!(digest_of(&mut restarted.client()), digest, "the log should hold the same data");
}

fn words(text: &str) -> Vec<&str> {
    text.split_whitespace().collect()
}

fn digest_of(client: &mut Client) -> Value {
    let digest = client.call(&["DEBUG", "DIGEST"]);
    assert!(matches!(digest, Value::Simple(_)), "{digest}");
    digest
}

/// Ends the run when dropped, so that the first failure stops everybody.
struct End<'a>(&'a AtomicBool);

impl End<'_> {
    fn play(self, mut role: Role) {
        for round in (0..).take_while(|_| !self.0.load(Relaxed)) {
            (role.round)(round);
            thread::sleep(role.rest);
        }
    }
}

impl Drop for End<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Asks for snapshots, and breaks the replica's link.
struct Operator {
    master: Client,
    replica: Client,
    master_port: String,
}

impl Operator {
    fn new(master: &Server, replica: &Server) -> Self {
        let master_port = master.address().port().to_string();
        Self { master: master.client(), replica: replica.client(), master_port }
    }

    /// Goes on past `length` to finish the chores, and until every event has happened.
    fn work(&mut self, length: Duration, has_failed: &AtomicBool) {
        let chores = [Self::save, Self::cut_link, Self::save, Self::cut_link, Self::sync_in_full];
        // Each chore raises memory the first time, so all of them belong in the warm-up.
        let rest = (length / 30).min(LONGEST_BETWEEN_CHORES);
        let start = Instant::now();
        while start.elapsed() < length {
            for chore in chores {
                thread::sleep(rest);
                if has_failed.load(Relaxed) {
                    return;
                }
                chore(self);
            }
            let counts = EVENTS.map(|event| format!("{} {}", event.1, self.count(event)));
            println!("{:.0?}: {}", start.elapsed(), counts.join(", "));
        }
        for event in EVENTS {
            wait_until(event.1, || has_failed.load(Relaxed) || self.count(event) > 0);
        }
        for status in
            ["rdb_last_bgsave_status", "aof_last_bgrewrite_status", "aof_last_write_status"]
        {
            assert_eq!(self.master.info("persistence", status), "ok", "{status}");
        }
    }

    fn count(&mut self, (section, field): (&str, &str)) -> u64 {
        self.master.info(section, field).parse().unwrap()
    }

    fn save(&mut self) {
        wait_until("a save starts", || matches!(self.master.call(&["BGSAVE"]), Value::Simple(_)));
    }

    fn cut_link(&mut self) {
        self.break_link(|it| {
            assert_eq!(it.master.call(&["CLIENT", "KILL", "TYPE", "replica"]).int(), 1)
        });
    }

    /// A server that has been a master has a history of its own, which no other can continue.
    fn sync_in_full(&mut self) {
        self.break_link(|it| {
            it.replica.ok(&["REPLICAOF", "NO", "ONE"]);
            it.replica.ok(&["REPLICAOF", "127.0.0.1", &it.master_port]);
        });
    }

    fn break_link(&mut self, how: impl FnOnce(&mut Self)) {
        let syncs = |it: &mut Self| {
            it.count(("stats", "sync_full")) + it.count(("stats", "sync_partial_ok"))
        };
        let before = syncs(self);
        how(self);
        wait_until("the replica is back", || {
            syncs(self) > before
                && self.replica.info("replication", "master_link_status") == "up"
                && self.master.info("replication", "connected_slaves") == "1"
        });
    }

    /// Stops eviction and waits out the short deadlines, after which nothing changes the data.
    fn common_digest(&mut self) -> Value {
        self.master.ok(&["CONFIG", "SET", "maxmemory", "0"]);
        wait_until("the brief keys have expired", || {
            let keys = self.master.call(&["KEYS", "*"]);
            keys.items().iter().all(|key| !key.text().starts_with("brief:"))
                && self.master.call(&["DBSIZE"]).int() == keys.items().len() as i64
        });
        self.master.ok(&["SET", "finished", "yes"]);
        wait_until("the replica has caught up", || {
            self.replica.call(&["GET", "finished"]) == Value::bulk("yes")
        });
        let digest = digest_of(&mut self.master);
        assert_eq!(digest_of(&mut self.replica), digest, "the replica should hold the same data");
        digest
    }
}

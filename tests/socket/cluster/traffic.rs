//! A client that follows redirections, and writes all through a change of the cluster.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use super::nodes::Node;
use crate::harness::{Client, Value, wait_until};

/// Its keys are in slot 0.
pub const TAG: &str = "{06S}";

pub struct Follower {
    clients: HashMap<SocketAddr, Client>,
    owner: SocketAddr,
}

impl Follower {
    pub fn new(entry: &Node) -> Self {
        Self { clients: HashMap::new(), owner: entry.port.address() }
    }

    #[track_caller]
    pub fn call(&mut self, line: &str) -> Value {
        let (mut asked, mut reply) = (None, Value::Nil);
        wait_until("some node serves the request", || {
            let address = asked.unwrap_or(self.owner);
            let client =
                self.clients.entry(address).or_insert_with(|| Client::connect(address).unwrap());
            reply = client
                .pipeline(asked.take().map(|_| "ASKING").into_iter().chain([line]))
                .pop()
                .unwrap();
            let Value::Error(text) = &reply else { return true };
            match String::from_utf8_lossy(text).split(' ').collect::<Vec<_>>()[..] {
                ["MOVED", _, owner] => self.owner = owner.parse().unwrap(),
                ["ASK", _, target] => asked = target.parse().ok(),
                ["TRYAGAIN" | "CLUSTERDOWN", ..] => {}
                _ => return true,
            }
            false
        });
        reply
    }
}

/// Counts up ten keys of slot 0 from before `change` until after it. No count may be lost or made twice.
pub fn counting_through(entry: &Node, change: impl FnOnce()) {
    /// Stops the counting also when `change` panics.
    struct Stop<'a>(&'a AtomicBool);

    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }

    let (rounds, is_over, mut follower) =
        (AtomicI64::new(0), AtomicBool::new(false), Follower::new(entry));
    let keys = || (0..10).map(|number| format!("{TAG}count{number}"));
    keys().for_each(|key| assert_eq!(follower.call(&format!("SET {key} 0")), Value::ok()));
    thread::scope(|scope| {
        let counter = scope.spawn(|| {
            while !is_over.load(Relaxed) {
                let next = Value::Int(rounds.load(Relaxed) + 1);
                keys().for_each(|key| assert_eq!(follower.call(&format!("INCR {key}")), next));
                rounds.fetch_add(1, Relaxed);
                // It leaves the machine to the nodes.
                thread::sleep(Duration::from_millis(2));
            }
        });
        let await_rounds = || {
            let goal = rounds.load(Relaxed) + 2;
            wait_until("the counting goes on", || {
                counter.is_finished() || rounds.load(Relaxed) >= goal
            });
        };
        let _stop = Stop(&is_over);
        await_rounds();
        change();
        await_rounds();
    });
}

//! What every socket test needs: a server of its own, a client, and a way to wait without guessing how long.

pub mod child;
mod client;
mod server;
mod value;
pub mod words;

use std::time::{Duration, Instant};
use std::{env, thread};

pub use client::{Client, Stream, connect_socket, encode};
#[cfg(feature = "reference")]
pub use server::redis_tool;
pub use server::{Folder, Port, Program, Server};
pub use value::Value;

/// How long anything may take before it counts as a hang. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asks `condition` again and again, and says whether it came to hold.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        thread::sleep(
            (start.elapsed() / 4).clamp(Duration::from_millis(1), Duration::from_millis(50)),
        );
    }
    true
}

#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(eventually(condition), "gave up waiting until {what}");
}

#[track_caller]
pub fn assert_error(reply: Value, start: &str) {
    assert!(matches!(&reply, Value::Error(text) if text.starts_with(start.as_bytes())), "{reply}");
}

/// Runs `test` on a new server with one shard, then on one with four.
pub fn on_one_and_four_shards(args: &[&str], test: impl Fn(&Server)) {
    for shards in [1, 4] {
        eprintln!("with --shards {shards}");
        test(&Server::start(shards, args));
    }
}

/// The items that the comma-separated environment `variable` names, or all of them if it is unset.
pub fn selected<T: Clone>(variable: &str, items: &[T], name_of: impl Fn(&T) -> &str) -> Vec<T> {
    let Ok(names) = env::var(variable) else { return items.to_vec() };
    let find = |name| items.iter().find(|item| name_of(item) == name).cloned();
    names
        .split(',')
        .map(|name| find(name).unwrap_or_else(|| panic!("{variable}: there is no `{name}`")))
        .collect()
}

pub fn number_in_env(name: &str) -> Option<usize> {
    env::var(name).ok().map(|text| text.parse().expect(name))
}

//! The server: workers, I/O drivers, connections, routing and configuration.

mod accept;
mod admission;
mod batch;
mod client;
mod cluster;
mod commands;
pub mod config;
mod crew;
mod driver;
pub mod engine;
#[cfg(test)]
mod generated;
mod insight;
mod listen;
mod memory;
mod metrics;
pub mod offline;
mod outbound;
mod persistence;
mod process;
mod reclaimer;
mod replication;
mod router;
mod rules;
mod server;
mod signals;
mod slow_scripts;
mod start;
mod ties;
mod tls;
mod watchers;
mod worker;

use std::sync;

pub use memory::allocator::Allocator;
pub use start::{Error, serve};

fn lock<T>(mutex: &sync::Mutex<T>) -> sync::MutexGuard<'_, T> {
    mutex.lock().expect("a panic ends the process")
}

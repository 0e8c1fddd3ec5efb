//! Tests that talk to the server's binary through a real socket. `docs/testing.md` is the guide.

mod access;
mod atomicity;
mod blocking;
mod busy;
mod caching;
mod client;
mod cluster;
mod command_table;
mod config;
#[cfg(feature = "reference")]
mod differential;
mod durability;
mod folders;
mod fuzz;
mod harness;
mod info;
mod lifecycle;
mod limits;
mod linearizability;
mod listening;
mod memory;
mod metrics;
mod migrate;
mod monitor;
mod operating;
mod pause;
mod protocol;
mod pubsub;
#[cfg(feature = "reference")]
mod rdb;
mod replication;
mod resources;
mod rewrite;
mod scanning;
mod scripting;
mod seccomp;
mod slow_commands;
mod soak;
#[cfg(feature = "reference")]
mod stock_tools;
mod tls;
mod transactions;
mod transcripts;
mod workers;

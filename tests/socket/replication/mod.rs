//! Replication between real processes: tutti on both sides, or with Redis, Valkey or Sentinel on one.
//!
//! A node that must lag is stopped with `SIGSTOP`, so no test depends on how fast anything runs.

mod failover;
#[cfg(feature = "reference")]
mod guide;
mod links;
mod node;
#[cfg(feature = "reference")]
mod pairings;
mod resuming;
#[cfg(feature = "reference")]
mod sentinel;
mod serving;
mod setup;
mod transfers;
mod waiting;

//! Cluster mode, with real nodes on loopback.
//!
//! Nodes keep the long default timeout, so that a busy machine causes no failover. A test that wants one
//! shortens it at that moment.

mod bus;
mod commands;
mod failover;
mod files;
#[cfg(feature = "reference")]
mod mixed;
mod nodes;
mod routing;
mod traffic;

//! The protocol, the commands and the keyspace. No sockets, files, threads or clock live here:
//! time and randomness are passed in.

pub mod acl;
pub mod cluster;
pub mod collections;
pub mod command;
pub mod commands;
pub mod digest;
mod error;
pub mod event;
pub mod float;
pub mod glob;
mod hashing;
pub mod keyspace;
pub mod number;
pub mod patterns;
mod prefetch;
pub mod pubsub;
pub mod rdb;
pub mod replication;
pub mod resp;
pub mod script;
pub mod settings;
pub mod slot;
pub mod store;
pub mod weight;
pub mod words;

pub use error::{CommandError, Result};

/// A moment, in milliseconds since the Unix epoch.
pub type Millis = i64;

/// The Redis whose behaviour this server has. Clients and scripts choose their features by it.
pub const REDIS_VERSION: &str = "8.8.0";
const REDIS_VERSION_NUMBER: u32 = 0x08_08_00;

//! The protocol, the commands and the keyspace. No sockets, files, threads or clock live here.

pub mod glob;
pub mod words;

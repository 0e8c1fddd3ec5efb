//! Redis's replication protocol, as state machines. The server moves their bytes and keeps their time.
//!
//! A server's writes make one **stream** of commands. An **offset** counts its bytes, and a [`HistoryId`] names
//! it. Invariant: two servers that are at one offset of one history hold the same data.

mod backlog;
mod checkpoint;
mod handshake;
mod source;

pub use checkpoint::{Checkpoint, HistoryId};
pub use handshake::{Handshake, HandshakeError, Introduction, Resync};
pub use source::{Phase, Replica, Source, Stretch};

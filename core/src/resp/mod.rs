//! The wire protocol: requests in, RESP2 and RESP3 replies out.

mod inbox;
mod reply;
mod request;
mod rope;

pub use inbox::{Inbox, Limits, ProtocolError, Share};
pub use reply::{Protocol, Reply};
pub use request::{Args, OwnedRequest, Request, Requests};
pub use rope::Rope;

/// Bytes that requests, the keyspace and replies pass on by reference.
pub type SharedBytes = std::sync::Arc<Vec<u8>>;

/// From this size on, sharing a string is cheaper than copying it.
pub const SHARE_FROM_BYTES: usize = 16 * 1024;

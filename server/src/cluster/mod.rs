//! Cluster mode.

pub mod requests;
pub mod routing;

use tutti_core::resp::Rope;

use crate::server::Server;

/// Passes a batch's `PUBLISH` and `SPUBLISH` commands on to the other nodes. Batches call this in their order.
pub fn forward(_server: &Server, _commands: Rope) {}

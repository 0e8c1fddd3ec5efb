//! RDB files: Redis's snapshots, written and read by several threads at once.
//!
//! ```text
//! file:  | REDIS0009 | auxiliary fields | libraries | keys and database numbers | end | checksum u64 |
//! key:   | [deadline] | [idle time or frequency] | type | key | value |
//! ```
//!
//! The values' encodings are in [`tutti_core::rdb`].

mod filler;
mod loader;
mod scanner;
mod writer;

pub use loader::{Fault, LoadError, LoadOptions, Loaded, check, load, read_header};
pub use writer::{Header, Part, Writer};

/// A server's name and its version of the format, in digits.
const MAGIC_BYTES: usize = 9;

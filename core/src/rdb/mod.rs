//! Values in Redis's RDB format, as snapshots and `DUMP` payloads hold them.
//!
//! Writing uses the oldest format version that holds a value exactly, so that data can go back to
//! the server it came from. Reading takes every encoding that Redis 6.2 to 8.8 and Valkey 8 to 9 write.
//!
//! Invariant: no input makes a reader panic, or yields a value that commands could not have built.
//! Memory follows the bytes that are there, never a length that they announce.

mod compression;
mod decode;
mod encode;
mod extent;
mod format;
mod input;
mod listpack;
mod module;
pub mod payload;
mod stream;
mod strings;
mod ziplist;

pub use decode::Decoder;
pub use encode::{Encoder, Output, PIECE_BYTES};
pub use extent::skip_value;
pub use format::{CHECKSUM, Dialect, Reader, Type, Version, opcode};
pub use input::{Input, Text};
pub use module::skip_module_data;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the data ends too soon")]
    Truncated,
    #[error("the data is damaged: {0}")]
    Damaged(&'static str),
    /// Sound data that has no equivalent here.
    #[error("tutti cannot hold {0}")]
    Unsupported(Box<str>),
}

impl DecodeError {
    #[cold]
    pub fn unsupported(what: impl std::fmt::Display) -> Self {
        Self::Unsupported(what.to_string().into())
    }
}

type Result<T = ()> = std::result::Result<T, DecodeError>;

#[inline]
fn ensure(holds: bool, damage: &'static str) -> Result {
    if holds { Ok(()) } else { Err(DecodeError::Damaged(damage)) }
}

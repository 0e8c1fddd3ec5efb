//! Lua scripts and functions.
//!
//! The interpreter is PUC Lua 5.1, as in Redis, so messages, line numbers and the order of `pairs`
//! agree. It raises errors with `longjmp`, which is sound under `panic = "abort"` as long as the
//! Rust frames that it crosses own nothing. It has no `bit` library of its own.

pub mod libraries;
pub mod reach;

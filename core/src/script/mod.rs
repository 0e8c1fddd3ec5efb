//! Lua scripts and functions.
//!
//! The interpreter is PUC Lua 5.1, as in Redis, so messages, line numbers and, for keys under 32
//! bytes, the order of `pairs` agree. It raises errors with `longjmp`, which suits `panic = "abort"`;
//! LuaJIT raises them with the system's unwinder, which does not. The sandbox keeps scripts away from its
//! known faults, which `tests/transcripts/scripts-faults.txt` lists.
//!
//! Invariant: a [`Program`] behaves the same in every [`Interpreter`], whatever ran there before.
//! The exception is a function that can keep state: it stays where its library was loaded.

mod api;
mod conversion;
mod gauge;
mod interpreter;
pub mod libraries;
mod library;
mod program;
mod random;
pub mod reach;
mod sandbox;
mod shebang;
mod stack;
#[cfg(test)]
mod tests;

pub use gauge::used_bytes;
pub use interpreter::Interpreter;
pub use library::{Library, Loader};
pub use program::{Digest, Flags, Program, ScriptKind, digest};

use crate::Result;
use crate::keyspace::Targets;
use crate::resp::{Args, Reply};

/// The most memory that one interpreter may hold, and the size of the largest command or reply that a
/// script may build. It also keeps every length within the `int` that Lua counts in.
pub const MEMORY_LIMIT_BYTES: usize = i32::MAX as usize;

/// The stack that a thread needs to run scripts. Lua nests 200 C calls, each with a buffer of 8 KiB.
pub const STACK_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LogLevel {
    Debug,
    Verbose,
    Notice,
    Warning,
}

/// What a running script needs of the server.
pub trait Host {
    /// Runs a command, and writes its reply or its error.
    fn call(&mut self, args: &Args, reply: &mut Reply);

    /// Whether the script's user may run a command.
    fn permits(&mut self, args: &Args) -> Result<bool>;

    /// Is asked every few microseconds. An error ends the script, which cannot catch it.
    fn carry_on(&mut self) -> Result;

    fn log(&mut self, level: LogLevel, message: &[u8]);

    /// `redis.set_repl`, which holds until the script ends.
    fn send_effects_to(&mut self, _targets: Targets) {}
    fn random_seed(&mut self) -> u32;

    /// The script answered with an error that came from none of its commands.
    fn count_error(&mut self, message: &[u8]);
}

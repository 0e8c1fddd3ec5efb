//! A script or a function, compiled once and shared by every thread.
//!
//! Invariant: bytecode comes from our own compiler alone. Lua trusts it blindly.

use std::borrow::Cow;

use mlua::chunk::ChunkMode;
use mlua::{Function, Lua, LuaOptions, StdLib};

use super::reach::Reach;
use super::{MEMORY_LIMIT_BYTES, shebang};
use crate::{CommandError, Result};

/// Lua's lexer counts lines, and twice the `=` of a long bracket, in an `int`.
const MAX_SOURCE_BYTES: usize = MEMORY_LIMIT_BYTES / 2;

/// A SHA-1 in lower-case hexadecimal.
pub type Digest = [u8; 40];

pub fn digest(bytes: &[u8]) -> Digest {
    let sum = sha1_smol::Sha1::from(bytes).digest().bytes();
    std::array::from_fn(|at| b"0123456789abcdef"[usize::from(sum[at / 2] >> (4 - at % 2 * 4) & 15)])
}

bitflags::bitflags! {
    /// What a script declares about itself.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
    }
}

impl Flags {
    /// In the order of their bits.
    const NAMES: [&str; 5] =
        ["no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"];

    pub(super) fn named(name: &[u8]) -> Option<Self> {
        Self::from_bits(1 << Self::NAMES.iter().position(|known| known.as_bytes() == name)?)
    }

    pub fn names(self) -> impl Iterator<Item = &'static str> {
        self.iter().map(|flag| Self::NAMES[flag.bits().ilog2() as usize])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScriptKind {
    /// Finds its arguments in `KEYS` and `ARGV`.
    Script,
    /// Takes them as parameters.
    Function,
}

pub struct Program {
    pub kind: ScriptKind,
    /// A script's digest, or a function's name.
    pub name: String,
    pub description: Option<Vec<u8>>,
    /// None for a script without a `#!` line, which is judged by each command that it calls.
    pub flags: Option<Flags>,
    /// None for a function with upvalues, in which it may keep state from call to call.
    pub(super) portable: Option<Portable>,
}

pub(super) struct Portable {
    pub bytecode: Box<[u8]>,
    pub reach: Reach,
}

thread_local! {
    /// Runs nothing, so it is free even while a script runs on this thread.
    static COMPILER: Lua = bare_state(StdLib::NONE, MEMORY_LIMIT_BYTES);
}

impl Program {
    pub fn of_script(source: &[u8]) -> Result<Self> {
        let (flags, code) = shebang::of_script(source)?;
        let bytecode = COMPILER.with(|lua| {
            compile(lua, code, "@user_script", "ERR Error compiling script (new function): ")
                .map(|function| function.dump(false).into())
        })?;
        Ok(Self {
            kind: ScriptKind::Script,
            name: String::from_utf8_lossy(&digest(source)).into(),
            description: None,
            flags,
            portable: Some(Portable { bytecode, reach: Reach::of_script(code) }),
        })
    }

    /// Whether any interpreter can run it. Not if it can keep state, and so must run in the interpreter that
    /// loaded it, in one order with all its other calls.
    pub fn is_portable(&self) -> bool {
        self.portable.is_some()
    }

    /// Whether it is a script that provably changes nothing that it is given.
    #[inline]
    pub(super) fn is_trusted(&self) -> bool {
        self.kind == ScriptKind::Script && self.reach().is_some_and(Reach::is_known)
    }

    /// The memory that it takes outside any interpreter, less that of its [`Reach`].
    pub fn bytes(&self) -> usize {
        let bytecode = self.portable.as_ref().map_or(0, |portable| portable.bytecode.len());
        size_of::<Self>()
            + self.name.len()
            + self.description.as_ref().map_or(0, Vec::len)
            + bytecode
    }

    /// None unless it is portable.
    pub fn reach(&self) -> Option<&Reach> {
        self.portable.as_ref().map(|portable| &portable.reach)
    }
}

pub(super) fn bare_state(libraries: StdLib, memory_limit_bytes: usize) -> Lua {
    let lua = Lua::new_with(libraries, LuaOptions::new()).expect("these libraries are safe");
    limit_memory(&lua, memory_limit_bytes);
    lua
}

#[inline]
pub(super) fn limit_memory(lua: &Lua, limit_bytes: usize) {
    lua.set_memory_limit(limit_bytes).expect("the state has our allocator");
}

/// Compiles text. An error's message starts with `lead`.
pub(super) fn compile(lua: &Lua, code: &[u8], name: &str, lead: &str) -> Result<Function> {
    if code.len() > MAX_SOURCE_BYTES {
        return Err(CommandError::quoting(&[lead.as_bytes(), b"the source is too large"]));
    }
    // Lua takes whatever starts with an escape for bytecode. After a blank, it is a syntax error.
    let text: Cow<[u8]> =
        if code.starts_with(b"\x1b") { [b" ", code].concat().into() } else { code.into() };
    let compiled = lua.load(&*text).set_name(name).set_mode(ChunkMode::Text).into_function();
    compiled.map_err(|error| {
        let message = match error {
            mlua::Error::SyntaxError { message, .. } | mlua::Error::MemoryError(message) => message,
            other => other.to_string(),
        };
        CommandError::quoting(&[lead.as_bytes(), message.as_bytes()])
    })
}

//! The libraries that Redis adds to Lua: `bit`, `cjson`, `cmsgpack` and `struct`.
//!
//! Each works straight on Lua's stack, and builds its tables in the same steps as Redis does, so that `#`
//! and the order of `pairs` agree too. Lua's limit on that stack bounds their recursion.
//!
//! Invariant: their buffer and their settings belong to the run, so nothing passes from one script to the next.

mod bits;
mod json;
mod message_pack;
mod structs;

use mlua::{Lua, Table};

use super::MEMORY_LIMIT_BYTES;
use super::conversion::set_field;
use super::interpreter::Run;
use super::stack::{Results, Stack, Type, native};

pub(super) use json::Settings as JsonSettings;

/// How much an encoder writes between asking whether its script should stop.
const BYTES_PER_CHECK: usize = 64 * 1024;

/// Sets the libraries as globals.
pub fn open(lua: &Lua) -> mlua::Result<()> {
    let libraries = [
        ("bit", native(lua, bits::open, ())?),
        ("cjson", native(lua, json::open, ())?),
        ("cmsgpack", native(lua, message_pack::open, ())?),
        ("struct", native(lua, structs::open, ())?),
    ];
    libraries.iter().try_for_each(|(name, open)| lua.globals().set(*name, open.call::<Table>(())?))
}

/// Adds a function to the table on top.
fn export(stack: Stack, name: &str, body: impl Fn(Stack) -> Results + Copy) {
    set_field(stack, name, || stack.push_native(body, 0));
}

fn set_name_and_version(stack: Stack, name: &str, version: &str) {
    set_field(stack, "_NAME", || stack.push_bytes(name.as_bytes()));
    set_field(stack, "_VERSION", || stack.push_bytes(version.as_bytes()));
}

/// Reserves slots on the stack, and beyond them enough to put an error's message together.
#[inline]
fn has_room(stack: Stack, slots: i32) -> bool {
    const SLOTS_FOR_AN_ERROR: i32 = 4;
    stack.reserve(slots + SLOTS_FOR_AN_ERROR)
}

/// Raises a formatted message, which starts with the caller's line.
#[cold]
fn raise(stack: Stack, message: std::fmt::Arguments) -> ! {
    stack.raise_here(&[short_text(message).as_bytes()])
}

/// Text that needs no destructor, and so may be held while an error is raised.
fn short_text(text: std::fmt::Arguments) -> arrayvec::ArrayString<128> {
    text.try_into().expect("the text is made of constants and numbers")
}

/// The string that an encoder is building.
struct Output<'a, 'r> {
    stack: Stack,
    run: &'a mut Run<'r>,
    next_check: usize,
}

impl Output<'_, '_> {
    /// Pushes what `write` writes.
    fn push(stack: Stack, write: impl FnOnce(&mut Output)) -> Results {
        stack.with_run(|run| {
            run.buffers.scratch.clear();
            let mut output = Output { stack, run, next_check: BYTES_PER_CHECK };
            write(&mut output);
            stack.push_bytes(&output.run.buffers.scratch);
        });
        1
    }

    fn len(&self) -> usize {
        self.run.buffers.scratch.len()
    }

    /// The buffer, for a few bytes or for `bytes` more.
    #[inline]
    fn room(&mut self, bytes: usize) -> &mut Vec<u8> {
        if self.len() + bytes > self.next_check {
            self.check(self.len() + bytes);
        }
        &mut self.run.buffers.scratch
    }

    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.room(bytes.len()).extend_from_slice(bytes);
    }

    /// A few tables that hold each other many times make an output of any size.
    #[cold]
    fn check(&mut self, len: usize) {
        if len > MEMORY_LIMIT_BYTES {
            self.stack.raise_here(&[b"not enough memory"]);
        }
        self.run.check(self.stack);
        self.next_check = len + BYTES_PER_CHECK;
    }
}

/// How many keys the table on top has, and the highest of them, if all are positions in an array.
fn positions(stack: Stack) -> Option<(i32, i32)> {
    let (mut count, mut highest) = (0, 0);
    stack.push_nil();
    while stack.next(-2) {
        let is_number = stack.type_of(-2) == Type::Number;
        let key = if is_number { stack.number(-2) } else { 0.0 };
        if key < 1.0 || f64::from(key as i32) != key {
            stack.pop(2);
            return None;
        }
        (count, highest) = (count + 1, highest.max(key as i32));
        stack.pop(1);
    }
    Some((count, highest))
}

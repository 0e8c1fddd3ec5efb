//! What scripts can see and change: a list of globals, and nothing.
//!
//! Lua has no read-only tables, so a script gets *sealed* ones: empty, with a hidden metatable that
//! reads from the contents and refuses to write. The functions that bypass metatables are wrapped.
//! So are those through which a script could reach a memory fault of Lua 5.1.5: bytecode, a reader
//! that runs inside the parser, the range of `unpack`, and the recursion of patterns. Without
//! `newproxy`, no script has a finalizer.
//!
//! Invariant: no script that could change them gets hold of a sealed table's contents or metatable.

use mlua::{Function, Lua, Table};

use super::stack::{Results, Stack, Type, native};
use super::{api, libraries, random};
use crate::number::parse_int;

pub const INPUT_NAMES: [&str; 2] = ["KEYS", "ARGV"];

/// Each of those has a spare table for every length below this.
pub const SPARE_LENGTHS: usize = 16;
/// Where a sealed table's metatable says so. A script can mark a table of its own, and only loses by it.
const SEAL_MARK: i32 = 0x5ea1;
const READ_ONLY: &[u8] = b"Attempt to modify a readonly table";

/// The matcher recurses for each of these in a pattern.
const RECURSING: &[u8] = b"?*+-()";
const MAX_PATTERN_DEPTH: usize = 5000;

pub struct Sandbox {
    /// The contents of the globals, while a script runs.
    pub globals: Table,
    /// Their unsealed copy, for a script that the analysis followed.
    pub trusting_globals: Table,
    /// The tables of `KEYS` and `ARGV` that such scripts use again, as they never change or keep one.
    pub spare_lists: Table,
    /// The contents of the `redis` table, while a library loads.
    pub loading_api: Table,
    loading_globals: Table,
    metatable: Table,
}

impl Sandbox {
    /// Replaces the globals of `lua`.
    pub fn new(lua: &Lua) -> mlua::Result<Self> {
        libraries::open(lua)?;
        wrap_library(lua)?;
        let natives = lua.create_table()?;
        natives.set("seal_mark", SEAL_MARK)?;
        natives.set("refuse_write", native(lua, |stack| stack.raise_here(&[READ_ONLY]), ())?)?;
        natives.set("refuse_read", native(lua, refuse_read, ())?)?;
        natives.set("is_stopped", native(lua, is_stopped, ())?)?;
        let loading_api = api::for_loading(lua)?;
        let (sealed, globals, trusting_globals, loading_globals): (Table, _, _, _) = lua
            .load(include_str!("sandbox.lua"))
            .set_name("=sandbox")
            .call((natives, api::for_running(lua)?, &loading_api))?;
        let metatable = sealed.metatable().expect("a sealed table has a metatable");
        lua.set_globals(sealed)?;
        let spare_lists = lua.create_table_with_capacity(2 * SPARE_LENGTHS, 0)?;
        Ok(Self { globals, trusting_globals, spare_lists, loading_api, loading_globals, metatable })
    }

    /// Lets go of the last script's `KEYS` and `ARGV`, which the next one would replace.
    pub fn drop_input(&self) {
        for globals in [&self.globals, &self.trusting_globals] {
            INPUT_NAMES.into_iter().for_each(|name| _ = globals.raw_remove(name));
        }
        _ = self.spare_lists.clear();
    }

    /// Shows the few globals that a library has while it loads, or the usual ones again.
    pub fn set_loading(&self, is_loading: bool) {
        let contents = if is_loading { &self.loading_globals } else { &self.globals };
        self.metatable.raw_set("__index", contents).expect("memory is limited only in a run");
    }
}

fn wrap_library(lua: &Lua) -> mlua::Result<()> {
    /// Replaces functions with a native, which has the original as its upvalue.
    fn wrap(
        lua: &Lua,
        library: &Table,
        names: &[&str],
        wrapper: impl Fn(Stack) -> Results + Copy,
    ) -> mlua::Result<()> {
        names.iter().try_for_each(|&name| {
            library.set(name, native(lua, wrapper, library.get::<Function>(name)?)?)
        })
    }
    let base = lua.globals();
    let library = |name: &str| base.get::<Table>(name);
    wrap(lua, &base, &["rawset", "setmetatable"], writing)?;
    wrap(lua, &library("table")?, &["insert"], writing)?;
    wrap(lua, &base, &["next", "rawget"], reading)?;
    wrap(lua, &library("table")?, &["foreach"], reading)?;
    wrap(lua, &base, &["tonumber"], tonumber)?;
    wrap(lua, &base, &["collectgarbage"], collectgarbage)?;
    wrap(lua, &library("coroutine")?, &["create", "wrap"], spawning)?;
    wrap(lua, &library("string")?, &["find"], find)?;
    wrap(lua, &library("string")?, &["match", "gmatch", "gfind", "gsub"], matching)?;
    base.set("pairs", native(lua, pairs, base.get::<Function>("next")?)?)?;
    base.set("pcall", native(lua, pcall, ())?)?;
    base.set("unpack", native(lua, unpack, ())?)?;
    library("math")?.set("random", native(lua, random::random, ())?)?;
    library("math")?.set("randomseed", native(lua, random::randomseed, ())?)
}

fn original(stack: Stack) -> Results {
    stack.delegate(Stack::upvalue(1))
}

/// Pushes the metatable of the first argument, if that is sealed.
#[inline]
fn push_seal(stack: Stack) -> bool {
    if stack.type_of(1) != Type::Table || !stack.push_metatable(1) {
        return false;
    }
    stack.push_item(-1, SEAL_MARK);
    let is_sealed = stack.is_true(-1);
    stack.pop(if is_sealed { 1 } else { 2 });
    is_sealed
}

fn writing(stack: Stack) -> Results {
    if push_seal(stack) {
        stack.push_bytes(READ_ONLY);
        stack.raise();
    }
    original(stack)
}

fn reading(stack: Stack) -> Results {
    if push_seal(stack) {
        if stack.push_field("__index", Type::Table) {
            stack.replace(1);
        }
        stack.pop(1);
    }
    original(stack)
}

fn pairs(stack: Stack) -> Results {
    stack.expect_table(1);
    stack.push_copy(Stack::upvalue(1));
    stack.push_copy(1);
    stack.push_nil();
    3
}

fn refuse_read(stack: Stack) -> Results {
    let Some(name) = stack.bytes(2) else {
        stack.raise_here(&[b"Second argument to luaProtectedTableError must be a string or number"])
    };
    stack.raise_here(&[b"Script attempted to access nonexistent global variable '", name, b"'"])
}

fn is_stopped(stack: Stack) -> Results {
    stack.push_bool(stack.with_run(|run| run.is_stopped()));
    1
}

/// Most of what scripts convert are whole numbers, for which `strtod` takes a tenth of their time.
fn tonumber(stack: Stack) -> Results {
    let is_one_string = stack.top() == 1 && stack.type_of(1) == Type::String;
    match is_one_string.then(|| parse_int(stack.bytes(1)?)).flatten() {
        Some(number) => stack.push_number(number as f64),
        None => return original(stack),
    }
    1
}

fn collectgarbage(stack: Stack) -> Results {
    stack.with_run(|run| run.has_used_collector = true);
    original(stack)
}

/// Each coroutine counts its own instructions, so a tree of short ones would never meet a hook.
fn spawning(stack: Stack) -> Results {
    stack.with_run(|run| run.check(stack));
    original(stack)
}

fn find(stack: Stack) -> Results {
    let is_plain = stack.is_true(4);
    if is_plain { original(stack) } else { matching(stack) }
}

fn matching(stack: Stack) -> Results {
    let pattern = stack.bytes(2).unwrap_or_default();
    if pattern.len() > MAX_PATTERN_DEPTH
        && pattern.iter().filter(|byte| RECURSING.contains(byte)).count() > MAX_PATTERN_DEPTH
    {
        stack.raise_here(&[b"pattern too complex"]);
    }
    original(stack)
}

/// Gives the message of a command's error in place of its table, which is what older scripts expect.
fn pcall(stack: Stack) -> Results {
    if stack.top() == 0 {
        stack.raise_bad_argument(1, c"value expected");
    }
    stack.push_bool(true);
    stack.insert(1);
    if !stack.call_protected(stack.top() - 2) {
        stack.push_bool(false);
        stack.replace(1);
        if stack.type_of(2) == Type::Table
            && (stack.push_field("err", Type::String) || stack.push_field("err", Type::Number))
        {
            stack.replace(2);
        }
    }
    stack.top()
}

fn unpack(stack: Stack) -> Results {
    stack.expect_table(1);
    let (first, last) = (
        stack.optional_int(2).unwrap_or(1),
        stack.optional_int(3).unwrap_or_else(|| stack.len(1) as i32),
    );
    let count = (i64::from(last) - i64::from(first) + 1).clamp(0, i32::MAX.into()) as i32;
    if !stack.reserve(count) {
        stack.raise_here(&[b"too many results to unpack"]);
    }
    (first..=last).for_each(|position| stack.push_item(1, position));
    count
}

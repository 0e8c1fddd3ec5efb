//! Lua's C interface. A script of four calls takes less than half the time through it that it takes
//! through the safe wrappers of `mlua`, which protect and allocate at every step.
//!
//! Only this folder can name a [`Stack`], and whatever holds one keeps four rules:
//!
//! 1. Any method may raise a Lua error, which leaves by `longjmp`. So no frame owns a value with a
//!    destructor while it calls one. Buffers belong to the [`Run`], which outlives the jump.
//! 2. An index names a value on the stack, and a table where a table is read or written. A native
//!    has twenty free slots, and reserves any more.
//! 3. The bytes of a string are used only while that string is on the stack.
//! 4. No Lua code runs inside [`Stack::with_run`].
//!
//! Debug builds compile Lua with assertions that check the second rule.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{CStr, c_int};
use std::{mem, ptr, slice};

use mlua::ffi::{self, lua_State};
use mlua::{Function, Lua, RegistryKey};

use super::interpreter::{Interpreter, Run};

pub type Index = c_int;
/// How many values a native returns, from the top of the stack.
pub type Results = c_int;

thread_local! {
    /// The innermost [`Run`] of this thread. A hook has no other way to find it.
    static RUN: Cell<*mut ()> = const { Cell::new(ptr::null_mut()) };
}

// SAFETY: Lua has no state outside a `lua_State`, and every handle to that state, like every `Rc`
// that its callbacks share, is private to the interpreter, so that they all move together.
unsafe impl Send for Interpreter {}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Nil,
    Boolean,
    Number,
    String,
    Table,
    Other,
}

/// Where a function was running.
pub struct Place<'a> {
    pub is_native: bool,
    pub source: &'a [u8],
    pub line: c_int,
}

/// The stack of a Lua thread, within a protected call.
#[derive(Clone, Copy)]
pub struct Stack(*mut lua_State);

/// Calls C functions on a stack's state.
macro_rules! lua {
    ($stack:expr, $function:ident $(, $argument:expr)*) => {
        // SAFETY: the state is alive and within a protected call, and the caller keeps the module's rules.
        unsafe { ffi::$function($stack.0 $(, $argument)*) }
    };
}

/// The only value of a function's own type.
fn conjure<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0, "a native captures nothing") };
    // SAFETY: the type has no bytes, and whoever named it showed a value of it.
    unsafe { mem::zeroed() }
}

fn c_function<F: Fn(Stack) -> Results + Copy>(_: F) -> ffi::lua_CFunction {
    extern "C-unwind" fn enter<F: Fn(Stack) -> Results + Copy>(state: *mut lua_State) -> c_int {
        conjure::<F>()(Stack(state))
    }
    enter::<F>
}

/// Makes a Lua function of `body`, which finds `upvalues` at [`Stack::upvalue`].
pub fn native(
    lua: &Lua,
    body: impl Fn(Stack) -> Results + Copy,
    upvalues: impl mlua::IntoLuaMulti,
) -> mlua::Result<Function> {
    let function = c_function(body);
    // SAFETY: the closure replaces the values that it is given with one function, and owns nothing.
    unsafe {
        lua.exec_raw(upvalues, |state| {
            ffi::lua_pushcclosure(state, function, ffi::lua_gettop(state));
        })
    }
}

/// The main thread of a Lua state, between calls.
pub struct MainThread {
    state: *mut lua_State,
    /// Keeps `state` alive.
    _lua: Lua,
}

impl MainThread {
    pub fn of(lua: &Lua) -> mlua::Result<Self> {
        let mut state = ptr::null_mut();
        // SAFETY: the closure leaves the stack alone.
        unsafe { lua.exec_raw::<()>((), |main| state = main) }?;
        Ok(Self { state, _lua: lua.clone() })
    }

    /// Calls `entry` with `argument`, and lends `run` to the natives meanwhile. If it raises an error,
    /// `on_error` sees that first, unless memory ran out. Returns whether it ended well.
    #[inline]
    pub fn call(&mut self, run: &mut Run, [on_error, entry, argument]: [&RegistryKey; 3]) -> bool {
        let outer = RUN.replace(ptr::from_mut(run).cast());
        // SAFETY: an idle state has room for three values, and reading the registry raises no error.
        let status = unsafe {
            let base = ffi::lua_gettop(self.state);
            for key in [on_error, entry, argument] {
                ffi::lua_rawgeti_(self.state, ffi::LUA_REGISTRYINDEX, key.id());
            }
            let status = ffi::lua_pcall(self.state, 1, 0, base + 1);
            ffi::lua_settop(self.state, base);
            status
        };
        RUN.set(outer);
        status == ffi::LUA_OK
    }

    /// As [`Stack::set_hook`], which raises no error. New coroutines inherit the hook.
    pub fn set_hook(&mut self, hook: impl Fn(Stack) + Copy, instructions: c_int) {
        Stack(self.state).set_hook(hook, instructions);
    }

    #[inline]
    pub fn used_kib(&self) -> usize {
        // SAFETY: the state is alive, and counting raises no error.
        unsafe { ffi::lua_gc(self.state, ffi::LUA_GCCOUNT, 0) as usize }
    }
}

impl Stack {
    #[inline]
    pub fn with_run<T>(self, work: impl FnOnce(&mut Run) -> T) -> T {
        // SAFETY: `MainThread::call` holds the run exclusively for as long as the pointer is set, and
        // by the fourth rule no other native can start before `work` has ended.
        let run = unsafe { RUN.get().cast::<Run>().as_mut() };
        work(run.expect("Lua code runs only within a run"))
    }

    pub const fn upvalue(number: c_int) -> Index {
        ffi::lua_upvalueindex(number)
    }

    /// Calls `hook` after each so many instructions of this thread.
    pub fn set_hook<F: Fn(Stack) + Copy>(self, _: F, instructions: c_int) {
        extern "C-unwind" fn enter<F: Fn(Stack) + Copy>(
            state: *mut lua_State,
            _: *mut ffi::lua_Debug,
        ) {
            conjure::<F>()(Stack(state));
        }
        lua!(self, lua_sethook, Some(enter::<F>), ffi::LUA_MASKCOUNT, instructions);
    }

    /// What runs `level` calls further out.
    pub fn place<'a>(self, level: c_int) -> Option<Place<'a>> {
        // SAFETY: the record is plain data. Its strings are constants, or belong to a running function.
        unsafe {
            let mut record: ffi::lua_Debug = mem::zeroed();
            if ffi::lua_getstack(self.0, level, &mut record) == 0 {
                return None;
            }
            ffi::lua_getinfo(self.0, c"Sl".as_ptr(), &mut record);
            Some(Place {
                is_native: CStr::from_ptr(record.what) == c"C",
                source: CStr::from_ptr(record.source).to_bytes(),
                line: record.currentline,
            })
        }
    }

    #[inline]
    pub fn top(self) -> Index {
        lua!(self, lua_gettop)
    }

    #[inline]
    pub fn set_top(self, top: Index) {
        lua!(self, lua_settop, top);
    }

    #[inline]
    pub fn pop(self, count: c_int) {
        self.set_top(-count - 1);
    }

    /// Makes room for more values, unless that passes Lua's limit of 8,000 to a call.
    #[inline]
    #[must_use]
    pub fn reserve(self, slots: c_int) -> bool {
        lua!(self, lua_checkstack, slots) != 0
    }

    /// Pops a value into the place of another.
    pub fn replace(self, index: Index) {
        lua!(self, lua_replace, index);
    }

    /// Pops a value, and puts it under another.
    pub fn insert(self, index: Index) {
        lua!(self, lua_insert, index);
    }

    /// An argument that was not given is nil.
    #[inline]
    pub fn type_of(self, index: Index) -> Type {
        match lua!(self, lua_type, index) {
            ffi::LUA_TNIL | ffi::LUA_TNONE => Type::Nil,
            ffi::LUA_TBOOLEAN => Type::Boolean,
            ffi::LUA_TNUMBER => Type::Number,
            ffi::LUA_TSTRING => Type::String,
            ffi::LUA_TTABLE => Type::Table,
            _ => Type::Other,
        }
    }

    #[inline]
    pub fn is_true(self, index: Index) -> bool {
        lua!(self, lua_toboolean, index) != 0
    }

    /// Whether it is a number, or a string that spells one.
    pub fn is_numeric(self, index: Index) -> bool {
        lua!(self, lua_isnumber, index) != 0
    }

    /// Zero, unless it is numeric.
    #[inline]
    pub fn number(self, index: Index) -> f64 {
        lua!(self, lua_tonumber, index)
    }

    /// The bytes of a string, or of a number, which becomes a string where it lies.
    #[inline]
    pub fn bytes<'a>(self, index: Index) -> Option<&'a [u8]> {
        let mut len = 0;
        let start = lua!(self, lua_tolstring, index, &mut len);
        // SAFETY: Lua never moves or changes a string, and by the third rule this one stays alive.
        (!start.is_null()).then(|| unsafe { slice::from_raw_parts(start.cast(), len) })
    }

    /// The border of a table, which `#` gives.
    pub fn len(self, table: Index) -> usize {
        lua!(self, lua_objlen, table)
    }

    /// An argument as the C `int` that Lua's own library would take it for.
    pub fn int_argument(self, index: Index) -> c_int {
        lua!(self, luaL_checkinteger, index) as c_int
    }

    pub fn optional_int(self, index: Index) -> Option<c_int> {
        (self.type_of(index) != Type::Nil).then(|| self.int_argument(index))
    }

    #[inline]
    pub fn number_argument(self, index: Index) -> f64 {
        lua!(self, luaL_checknumber, index)
    }

    #[inline]
    pub fn bytes_argument<'a>(self, index: Index) -> &'a [u8] {
        lua!(self, luaL_checklstring, index, ptr::null_mut());
        self.bytes(index).unwrap_or_default()
    }

    pub fn type_name(self, index: Index) -> &'static str {
        let name = lua!(self, luaL_typename, index);
        // SAFETY: the names of types are C constants.
        unsafe { CStr::from_ptr(name) }.to_str().unwrap_or_default()
    }

    /// Whether it is `cjson.null`, the only light userdata that scripts see.
    pub fn is_null(self, index: Index) -> bool {
        lua!(self, lua_type, index) == ffi::LUA_TLIGHTUSERDATA
    }

    pub fn push_null(self) {
        lua!(self, lua_pushlightuserdata, ptr::null_mut());
    }

    /// Replaces so many values with a function that has them as its upvalues.
    pub fn push_native(self, body: impl Fn(Stack) -> Results + Copy, upvalues: c_int) {
        lua!(self, lua_pushcclosure, c_function(body), upvalues);
    }

    /// Pops a table, and makes it the metatable of another.
    pub fn set_metatable(self, table: Index) {
        lua!(self, lua_setmetatable, table);
    }

    pub fn expect_table(self, index: Index) {
        lua!(self, luaL_checktype, index, ffi::LUA_TTABLE);
    }

    #[inline]
    pub fn push_nil(self) {
        lua!(self, lua_pushnil);
    }

    #[inline]
    pub fn push_bool(self, yes: bool) {
        lua!(self, lua_pushboolean, yes.into());
    }

    #[inline]
    pub fn push_number(self, number: f64) {
        lua!(self, lua_pushnumber, number);
    }

    #[inline]
    pub fn push_bytes(self, bytes: &[u8]) {
        lua!(self, lua_pushlstring_, bytes.as_ptr().cast(), bytes.len());
    }

    #[inline]
    pub fn push_copy(self, index: Index) {
        lua!(self, lua_pushvalue, index);
    }

    /// A new table, with room for so many items and fields.
    #[inline]
    pub fn push_table(self, items: usize, fields: usize) {
        let room = |count| c_int::try_from(count).unwrap_or(0);
        lua!(self, lua_createtable, room(items), room(fields));
    }

    /// Replaces the strings on top with one.
    pub fn concatenate(self, count: c_int) {
        lua!(self, lua_concat, count);
    }

    /// Pushes a value's metatable, if it has one.
    #[inline]
    #[must_use]
    pub fn push_metatable(self, index: Index) -> bool {
        lua!(self, lua_getmetatable, index) != 0
    }

    /// Replaces the key on top with its value. Like all access here, it ignores metatables.
    #[inline]
    pub fn get(self, table: Index) {
        lua!(self, lua_rawget_, table);
    }

    /// Pushes a field of the table on top if it has this type.
    #[inline]
    #[must_use]
    pub fn push_field(self, name: &str, expected: Type) -> bool {
        self.push_bytes(name.as_bytes());
        self.get(-2);
        let is_expected = self.type_of(-1) == expected;
        if !is_expected {
            self.pop(1);
        }
        is_expected
    }

    #[inline]
    pub fn push_item(self, table: Index, position: c_int) {
        lua!(self, lua_rawgeti_, table, position);
    }

    /// Pops a value and the key under it into a table.
    #[inline]
    pub fn set(self, table: Index) {
        lua!(self, lua_rawset, table);
    }

    /// Pops a value into the table under it.
    #[inline]
    pub fn set_item(self, position: c_int) {
        lua!(self, lua_rawseti_, -2, position);
    }

    /// Replaces the key on top with the next key and its value, or with nothing after the last.
    pub fn next(self, table: Index) -> bool {
        lua!(self, lua_next, table) != 0
    }

    /// Replaces a function and its arguments with its first result.
    #[inline]
    pub fn call(self, arguments: c_int) {
        lua!(self, lua_call, arguments, 1);
    }

    /// Replaces a function and its arguments with all its results, or with its error.
    pub fn call_protected(self, arguments: c_int) -> bool {
        lua!(self, lua_pcall, arguments, ffi::LUA_MULTRET, 0) == ffi::LUA_OK
    }

    /// Hands this call over to a C function without upvalues, whose errors then name the caller's line.
    #[inline]
    pub fn delegate(self, function: Index) -> Results {
        let function = lua!(self, lua_tocfunction, function).expect("a C function is wrapped");
        // SAFETY: it is called as Lua would call it, with its arguments alone on the stack.
        unsafe { function(self.0) }
    }

    /// Raises the value on top.
    pub fn raise(self) -> ! {
        lua!(self, lua_error)
    }

    /// Raises a message that starts with the caller's line.
    pub fn raise_here(self, pieces: &[&[u8]]) -> ! {
        lua!(self, luaL_where, 1);
        for piece in pieces {
            self.push_bytes(piece);
            self.concatenate(2);
        }
        self.raise()
    }

    /// As [`Self::raise_bad_argument`], with a reason that has to be put together.
    pub fn raise_bad_argument_of(self, index: Index, pieces: &[&[u8]]) -> ! {
        pieces.iter().chain([&&b"\0"[..]]).for_each(|piece| self.push_bytes(piece));
        self.concatenate(pieces.len() as c_int + 1);
        let why = CStr::from_bytes_until_nul(self.bytes(-1).unwrap_or_default());
        self.raise_bad_argument(index, why.unwrap_or_default())
    }

    pub fn raise_bad_argument(self, index: Index, why: &CStr) -> ! {
        lua!(self, luaL_argerror, index, why.as_ptr());
        unreachable!("an error does not return")
    }
}

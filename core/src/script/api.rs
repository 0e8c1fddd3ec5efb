//! The `redis` table. Its functions raise errors as tables, which carry no line number of their own.

use mlua::{Lua, Table};

use super::conversion::{push_error, push_reply, push_wrapped, raise_error, truncated, until_nul};
use super::interpreter::{Buffers, Run};
use super::stack::{Results, Stack, Type, native};
use super::{LogLevel, MEMORY_LIMIT_BYTES, digest};
use crate::float::FloatText;
use crate::keyspace::Targets;
use crate::resp::{Protocol, Request, Requests};
use crate::{REDIS_VERSION, REDIS_VERSION_NUMBER};

const LOG_LEVELS: [(&str, LogLevel); 4] = [
    ("LOG_DEBUG", LogLevel::Debug),
    ("LOG_VERBOSE", LogLevel::Verbose),
    ("LOG_NOTICE", LogLevel::Notice),
    ("LOG_WARNING", LogLevel::Warning),
];
const REPL_ALL: i64 = 3;
const REPLICATION: [(&str, i64); 5] = [
    ("REPL_NONE", 0),
    ("REPL_AOF", 1),
    ("REPL_SLAVE", 2),
    ("REPL_REPLICA", 2),
    ("REPL_ALL", REPL_ALL),
];

const NO_COMMAND: &[u8] = b"ERR Please specify at least one argument for this redis lib call";
const BAD_ARGUMENT: &[u8] = b"ERR Lua redis lib command arguments must be strings or integers";
const TOO_LARGE: &[u8] = b"ERR the arguments of the command are too large";
const NOT_ONE_STRING: &[u8] = b"ERR wrong number or type of arguments";

/// What a library has while it loads.
pub fn for_loading(lua: &Lua) -> mlua::Result<Table> {
    let api = lua.create_table()?;
    api.set("REDIS_VERSION", REDIS_VERSION)?;
    api.set("REDIS_VERSION_NUM", REDIS_VERSION_NUMBER)?;
    api.set("log", native(lua, log, ())?)?;
    for (number, (name, _)) in LOG_LEVELS.iter().enumerate() {
        api.set(*name, number)?;
    }
    Ok(api)
}

pub fn for_running(lua: &Lua) -> mlua::Result<Table> {
    let api = for_loading(lua)?;
    for (name, number) in REPLICATION {
        api.set(name, number)?;
    }
    api.set("call", native(lua, call, ())?)?;
    api.set("pcall", native(lua, pcall, ())?)?;
    api.set("acl_check_cmd", native(lua, acl_check_cmd, ())?)?;
    api.set("setresp", native(lua, setresp, ())?)?;
    api.set("set_repl", native(lua, set_repl, ())?)?;
    api.set("sha1hex", native(lua, sha1hex, ())?)?;
    api.set("error_reply", native(lua, error_reply, ())?)?;
    api.set("status_reply", native(lua, status_reply, ())?)?;
    // A script is always replicated as its writes, and no debugger is ever attached.
    api.set("replicate_commands", native(lua, |stack| answer(stack, true), ())?)?;
    api.set("breakpoint", native(lua, |stack| answer(stack, false), ())?)?;
    api.set("debug", native(lua, |_| 0, ())?)?;
    Ok(api)
}

fn answer(stack: Stack, yes: bool) -> Results {
    stack.push_bool(yes);
    1
}

fn call(stack: Stack) -> Results {
    if stack.with_run(|run| push_outcome(stack, run)) { 1 } else { stack.raise() }
}

fn pcall(stack: Stack) -> Results {
    stack.with_run(|run| push_outcome(stack, run));
    1
}

/// Runs the command that the arguments spell, pushes its reply, and says whether it succeeded.
fn push_outcome(stack: Stack, run: &mut Run) -> bool {
    // A coroutine that resumed the stopped one may not have met its own hook yet.
    if run.is_stopped() {
        run.check(stack);
    }
    let Buffers { request, reply, joined, .. } = &mut *run.buffers;
    let args = match read_request(stack, request) {
        Ok(read) => request.args(read),
        Err(message) => {
            push_error(stack, message);
            return false;
        }
    };
    // The arguments may fill the stack, and the reply needs some of it.
    stack.set_top(0);
    reply.rope.truncate(0);
    run.host.call(&args, reply);
    let resp = reply.rope.contiguous().unwrap_or_else(|| {
        *joined = reply.rope.to_vec();
        joined
    });
    push_reply(stack, resp);
    resp[0] != b'-'
}

#[inline]
fn read_request(stack: Stack, arena: &mut Requests) -> Result<Request, &'static [u8]> {
    arena.clear(usize::MAX);
    let count = stack.top();
    for index in 1..=count {
        match stack.type_of(index) {
            Type::String => {
                let bytes = stack.bytes(index).unwrap_or_default();
                if arena.size() + bytes.len() > MEMORY_LIMIT_BYTES {
                    return Err(TOO_LARGE);
                }
                arena.push_arg(bytes);
            }
            // Every digit counts, where Lua itself would print fourteen.
            Type::Number => match stack.number(index) {
                0.0 => arena.push_arg(b"0"),
                nan if nan.is_nan() && nan.is_sign_negative() => arena.push_arg(b"-nan"),
                number => arena.push_arg(FloatText::new(number).as_ref()),
            },
            _ => return Err(BAD_ARGUMENT),
        }
    }
    if count == 0 { Err(NO_COMMAND) } else { Ok(arena.request_from(0)) }
}

fn acl_check_cmd(stack: Stack) -> Results {
    stack.with_run(|run| {
        let Buffers { request, joined, .. } = &mut *run.buffers;
        let read = read_request(stack, request).unwrap_or_else(|why| raise_error(stack, why));
        let verdict = run.host.permits(&request.args(read));
        match verdict.map_err(|error| *joined = error.message().into()) {
            Ok(is_permitted) => stack.push_bool(is_permitted),
            Err(()) => raise_error(stack, joined),
        }
    });
    1
}

fn setresp(stack: Stack) -> Results {
    let protocol = match only_number(stack, b"ERR redis.setresp() requires one argument.") {
        2 => Protocol::Resp2,
        3 => Protocol::Resp3,
        _ => raise_error(stack, b"ERR RESP version must be 2 or 3."),
    };
    stack.with_run(|run| run.buffers.reply.protocol = protocol);
    0
}

fn set_repl(stack: Stack) -> Results {
    let flags = only_number(stack, b"ERR redis.set_repl() requires one argument.");
    if flags & !REPL_ALL != 0 {
        raise_error(
            stack,
            b"ERR Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.",
        );
    }
    stack.with_run(|run| run.host.send_effects_to(Targets::from_bits_truncate(flags as u8)));
    0
}

fn only_number(stack: Stack, otherwise: &[u8]) -> i64 {
    if stack.top() != 1 {
        raise_error(stack, otherwise);
    }
    truncated(stack.number(1))
}

fn sha1hex(stack: Stack) -> Results {
    if stack.top() != 1 {
        raise_error(stack, b"ERR wrong number of arguments");
    }
    stack.push_bytes(&digest(stack.bytes(1).unwrap_or_default()));
    1
}

fn error_reply(stack: Stack) -> Results {
    let message = only_string(stack).map_or(NOT_ONE_STRING, until_nul);
    push_error(stack, message.strip_prefix(b"-").unwrap_or(message));
    1
}

fn status_reply(stack: Stack) -> Results {
    match only_string(stack) {
        Some(_) => push_wrapped(stack, "ok", || stack.push_copy(1)),
        None => push_error(stack, NOT_ONE_STRING),
    }
    1
}

fn only_string<'a>(stack: Stack) -> Option<&'a [u8]> {
    (stack.top() == 1 && stack.type_of(1) == Type::String).then(|| stack.bytes(1))?
}

fn log(stack: Stack) -> Results {
    if stack.top() < 2 {
        raise_error(stack, b"ERR redis.log() requires two arguments or more.");
    }
    if !stack.is_numeric(1) {
        raise_error(stack, b"ERR First argument must be a number (log level).");
    }
    let level = usize::try_from(truncated(stack.number(1))).ok().and_then(|at| LOG_LEVELS.get(at));
    let Some(&(_, level)) = level else { raise_error(stack, b"ERR Invalid log level.") };
    stack.with_run(|run| {
        let message = &mut run.buffers.joined;
        message.clear();
        for word in (2..=stack.top()).filter_map(|index| stack.bytes(index)) {
            if message.len() + word.len() > MEMORY_LIMIT_BYTES {
                raise_error(stack, TOO_LARGE);
            }
            message.extend(word.iter().chain(b" "));
        }
        message.pop();
        run.host.log(level, message);
    });
    0
}

//! `OBJECT`: how a value is stored and how it has been used. Asking is not a use.

use super::generic;
use crate::collections::set::Set;
use crate::command::Handler;
use crate::commands::prelude::*;
use crate::number::parse_int;
use crate::store::Value;

pub const FAMILY: Family = generic(&[
    Command::container("object").docs("2.2.3", "Tells how a value is stored and used."),
    question("object|encoding", reply_encoding)
        .docs("2.2.3", "Names the form in which Redis would store the value."),
    question("object|freq", freq).docs(
        "4.0.0",
        "Tells how often a key is used, on a logarithmic scale. Needs an LFU policy.",
    ),
    question("object|idletime", idletime)
        .docs("2.2.3", "Tells how many seconds ago a key was used, unless the policy is LFU."),
    question("object|refcount", refcount)
        .docs("2.2.3", "Counts the keys that own the value, which is always one."),
]);

const fn question(name: &'static str, handler: Handler) -> Command {
    Command::new(name, Exactly(3), Run::Keyed(handler))
        .flags(&[ReadOnly])
        .keys(const { &[Keys::at(2, &[RO])] })
        .tips(&["nondeterministic_output"])
        .syntax("key")
}

fn reply_encoding(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let value = db.inspect(args.bytes(2));
    reply.bulk_or_null(value.map(encoding));
    Ok(())
}

/// What `OBJECT ENCODING` answers: the form that Redis would have chosen.
pub fn encoding(value: Value) -> &'static str {
    if let Some(object) = value.any_object() {
        return object.encoding();
    }
    match value.kind() {
        Kind::String => string_encoding(value),
        Kind::Set if matches!(Set::of(Some(value)), Set::Ints(_)) => "intset",
        _ => "listpack",
    }
}

fn string_encoding(value: Value) -> &'static str {
    /// What Redis fits into one cache line, of a key and its value together.
    const EMBEDDED_BYTES: usize = 41;
    match value.bytes() {
        _ if value.was_edited() => "raw",
        bytes if parse_int(bytes).is_some() => "int",
        bytes if value.key().len() + bytes.len() <= EMBEDDED_BYTES => "embstr",
        _ => "raw",
    }
}

fn freq(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let clock = db.usage_clock();
    measure(db, args, reply, |value| {
        clock.frequency(value.usage()).ok_or_else(|| untracked("not selected, access frequency"))
    })
}

fn idletime(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let clock = db.usage_clock();
    measure(db, args, reply, |value| {
        clock.idle_seconds(value.usage()).ok_or_else(|| untracked("selected, idle time"))
    })
}

fn refcount(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    measure(db, args, reply, |_| Ok(1))
}

fn measure(
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    number_of: impl FnOnce(Value) -> Result<u32>,
) -> Result {
    match db.inspect(args.bytes(2)) {
        Some(value) => reply.int(number_of(value)?.into()),
        None => reply.null(),
    }
    Ok(())
}

fn untracked(what: &str) -> CommandError {
    CommandError::formatted(format_args!(
        "ERR An LFU maxmemory policy is {what} not tracked. Please note that when switching between \
         policies at runtime LRU and LFU data will take some time to adjust."
    ))
}

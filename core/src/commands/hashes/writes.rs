//! Commands that set and remove the fields of a hash.
//!
//! As in Redis, the counts of `HSET` and `HDEL` take a lapsed field that is still stored for one that exists.

use std::iter::once;

use super::effects::{report_fields, report_removal};
use super::field_list::{answer_each, trailing_fields};
use crate::collections::hash::{FieldTtl, HashMut};
use crate::collections::map::with_lookahead;
use crate::commands::prelude::*;
use crate::float::LongDouble;
use crate::number::parse_int;

const NOT_AN_INTEGER: CommandError = CommandError::Fixed("ERR hash value is not an integer");
const NOT_A_FLOAT: CommandError = CommandError::Fixed("ERR hash value is not a float");
const INFINITE_STEP: CommandError = CommandError::Fixed("ERR value is NaN or Infinity");

pub const FAMILY: Family = super::family(&[
    Command::new("hset", AtLeast(4), Run::Keyed(hset))
        .flags(&[Write, DenyOom, Fast])
        .keys(&[Keys::at(1, &[RW, Update])])
        .syntax("key (field value)...")
        .docs("2.0.0", "Writes fields of a hash, drops their deadlines, and counts the new ones."),
    Command::new("hmset", AtLeast(4), Run::Keyed(hmset))
        .flags(&[Write, DenyOom, Fast])
        .keys(&[Keys::at(1, &[RW, Update])])
        .syntax("key (field value)...")
        .docs("2.0.0", "As HSET, but answers OK."),
    Command::new("hsetnx", Exactly(4), Run::Keyed(hsetnx))
        .flags(&[Write, DenyOom, Fast])
        .keys(&[Keys::at(1, &[RW, Insert])])
        .syntax("key field value")
        .docs("2.0.0", "Writes a field that a hash does not have yet."),
    Command::new("hincrby", Exactly(4), Run::Keyed(hincrby))
        .flags(&[Write, DenyOom, Fast])
        .keys(&[Keys::at(1, &[RW, Read, Update])])
        .syntax("key field increment:int")
        .docs("2.0.0", "Adds to an integer in a hash. A missing field counts as 0."),
    Command::new("hincrbyfloat", Exactly(4), Run::Keyed(hincrbyfloat))
        .flags(&[Write, DenyOom, Fast])
        .keys(&[Keys::at(1, &[RW, Read, Update])])
        .syntax("key field increment:float")
        .docs("2.6.0", "Adds to a decimal number in a hash. A missing field counts as 0."),
    Command::new("hdel", AtLeast(3), Run::Keyed(hdel))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Delete])])
        .syntax("key field...")
        .docs("2.0.0", "Takes fields out of a hash, and counts those that were there."),
    Command::new("hgetdel", AtLeast(5), Run::Keyed(hgetdel))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Read, Delete])])
        .syntax("key FIELDS numfields:int field...")
        .docs("8.0.0", "Takes fields out of a hash, and answers with their values."),
]);

#[inline(always)]
fn set_fields(db: &mut Keyspace, args: &Args, command: &'static str) -> Result<usize> {
    if args.len() % 2 == 1 {
        return Err(CommandError::WrongArity(command));
    }
    let mut hash = HashMut::open(db, args.bytes(1), Event::HSet)?;
    Ok(hash.set_all(args.pairs(2..args.len()), FieldTtl::Clear))
}

fn hset(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    reply.count(set_fields(db, args, "hset")?);
    Ok(())
}

fn hmset(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    set_fields(db, args, "hmset")?;
    reply.ok();
    Ok(())
}

/// Holds the hash of a command whose one field follows its key.
#[inline(always)]
fn open_field<'d, 'a: 'd>(
    db: &'d mut Keyspace,
    args: &Args<'a>,
    event: Event,
) -> Result<(HashMut<'d>, &'a [u8])> {
    let mut hash = HashMut::open(db, args.bytes(1), event)?;
    hash.reap(once(args.bytes(2)));
    Ok((hash, args.bytes(2)))
}

fn hsetnx(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (mut hash, name) = open_field(db, args, Event::HSet)?;
    let is_new = hash.view().get(name).is_none();
    if is_new {
        hash.set(name, args.bytes(3));
    }
    reply.flag(is_new);
    Ok(())
}

fn hincrby(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let step = args.int(3)?;
    let (mut hash, name) = open_field(db, args, Event::HIncrBy)?;
    let old = hash.view().get(name).map_or(Some(0), parse_int).ok_or(NOT_AN_INTEGER)?;
    let new = old.checked_add(step).ok_or(CommandError::Overflow)?;
    hash.set(name, itoa::Buffer::new().format(new).as_bytes());
    reply.int(new);
    Ok(())
}

fn hincrbyfloat(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let step = LongDouble::parse(args.bytes(3)).ok_or(CommandError::NotAFloat)?;
    if !step.is_finite() {
        return Err(INFINITE_STEP);
    }
    let (mut hash, name) = open_field(db, args, Event::HIncrByFloat)?;
    let old = hash.view().get(name).map_or(Some(LongDouble::ZERO), LongDouble::parse);
    let new = old.ok_or(NOT_A_FLOAT)?.plus(step)?.to_text();
    hash.set(name, &new);
    drop(hash);
    report_fields(db, args.bytes(1), once((name, &new[..])), Ttl::Keep);
    reply.bulk(new);
    Ok(())
}

fn hdel(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let mut hash = HashMut::open(db, args.bytes(1), Event::HDel)?;
    let mut removed = 0;
    for (name, ahead) in with_lookahead(args.from(2)) {
        hash.view().prefetch(ahead);
        removed += usize::from(hash.remove(name));
    }
    reply.count(removed);
    Ok(())
}

fn hgetdel(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let hash = HashMut::open(db, args.bytes(1), Event::HDel)?;
    answer_each(hash, trailing_fields(args)?, reply, |hash, name, reply| {
        reply.bulk_or_null(hash.view().get(name));
        hash.remove(name);
    });
    report_removal(db, args.bytes(1), args.from(4));
    Ok(())
}

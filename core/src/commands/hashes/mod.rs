//! Commands that read hashes, and what all hash commands share.

pub mod deadlines;
mod effects;
mod field_list;
pub mod writes;

use std::iter::once;

use super::prelude::*;
use super::sampling::{Population, Sample};
use super::scan::scan_collection;
use crate::collections::hash::{Hash, HashMut};
use crate::collections::map::{Pair, with_lookahead};
use crate::command::Handler;

const fn listing(name: &'static str, handler: Handler, summary: &'static str) -> Command {
    Command::new(name, Exactly(2), Run::Keyed(handler))
        .flags(&[ReadOnly])
        .keys(const { &[Keys::at(1, &[RO, Read])] })
        .tips(&["nondeterministic_output_order"])
        .syntax("key")
        .docs("2.0.0", summary)
}

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "hash", acl: &[Category::Hash], commands }
}

pub const FAMILY: Family = family(&[
    Command::new("hget", Exactly(3), Run::Keyed(hget))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key field")
        .docs("2.0.0", "Reads one field of a hash."),
    Command::new("hmget", AtLeast(3), Run::Keyed(hmget))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key field...")
        .docs("2.0.0", "Reads several fields of a hash."),
    Command::new("hexists", Exactly(3), Run::Keyed(hexists))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO])])
        .syntax("key field")
        .docs("2.0.0", "Tells whether a hash has a field."),
    Command::new("hstrlen", Exactly(3), Run::Keyed(hstrlen))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO])])
        .syntax("key field")
        .docs("3.2.0", "Counts the bytes of a field's value."),
    Command::new("hlen", Exactly(2), Run::Keyed(hlen))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO])])
        .syntax("key")
        .docs("2.0.0", "Counts a hash's fields, with lapsed ones that were not removed yet."),
    listing("hgetall", hgetall, "Reads a whole hash."),
    listing("hkeys", hkeys, "Reads the names of a hash's fields."),
    listing("hvals", hvals, "Reads the values of a hash's fields."),
    Command::new("hrandfield", AtLeast(2), Run::Keyed(hrandfield))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .tips(&["nondeterministic_output"])
        .syntax("key [count:int [WITHVALUES]]")
        .docs("6.2.0", "Draws fields of a hash at random. A negative count allows repeats."),
    Command::new("hscan", AtLeast(3), Run::Keyed(hscan))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .tips(&["nondeterministic_output"])
        .syntax("key cursor:int [MATCH pattern] [COUNT count:int] [NOVALUES]")
        .docs("2.8.0", "Walks a hash a few fields at a time."),
]);

#[inline(always)]
fn read<'a>(db: &'a mut Keyspace, args: &Args) -> Result<Hash<'a>> {
    db.get_as(args.bytes(1), Kind::Hash).map(Hash::of)
}

/// Shows `answer` the value of each field, after removing those that have lapsed, or hiding
/// them if they must stay.
#[inline(always)]
fn read_fields<'n>(
    db: &mut Keyspace,
    args: &Args,
    names: impl ExactSizeIterator<Item = &'n [u8]> + Clone,
    mut answer: impl FnMut(Option<&[u8]>),
) -> Result {
    let (horizon, keeps_lapsed) = (db.horizon(), db.restraints().keeps_lapsed);
    let mut hash = read(db, args)?;
    if hash.has_lapsed_fields(horizon) {
        if keeps_lapsed {
            let live = |name| hash.get(name).filter(|_| !hash.is_lapsed(name, horizon));
            names.map(live).for_each(answer);
            return Ok(());
        }
        HashMut::open(db, args.bytes(1), Event::HExpired)?.reap(names.clone());
        hash = Hash::of(db.peek(args.bytes(1)));
    }
    for (name, ahead) in with_lookahead(names) {
        hash.prefetch(ahead);
        answer(hash.get(name));
    }
    Ok(())
}

fn hget(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    read_fields(db, args, once(args.bytes(2)), |value| reply.bulk_or_null(value))
}

fn hmget(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    reply.array(args.len() - 2);
    read_fields(db, args, args.from(2), |value| reply.bulk_or_null(value))
}

fn hexists(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    read_fields(db, args, once(args.bytes(2)), |value| reply.flag(value.is_some()))
}

fn hstrlen(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    read_fields(db, args, once(args.bytes(2)), |value| reply.count(value.map_or(0, <[u8]>::len)))
}

fn hlen(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    reply.count(read(db, args)?.len());
    Ok(())
}

/// Replies with every field that has not lapsed, after a header that takes their number.
#[inline(always)]
fn list(
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    header: fn(&mut Reply, usize),
    write: impl Fn(Pair, &mut Reply),
) -> Result {
    let horizon = db.horizon();
    let hash = read(db, args)?;
    if hash.has_lapsed_fields(horizon) {
        let start = reply.mark();
        let len = hash.iter_live(horizon).map(|pair| write(pair, reply)).count();
        reply.insert_at(start, |reply| header(reply, len));
    } else {
        header(reply, hash.len());
        hash.iter().for_each(|pair| write(pair, reply));
    }
    Ok(())
}

#[inline(always)]
fn write_pair((name, value): Pair, reply: &mut Reply) {
    reply.bulk(name);
    reply.bulk(value);
}

fn write_name((name, _): Pair, reply: &mut Reply) {
    reply.bulk(name);
}

fn hgetall(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    list(db, args, reply, Reply::map, write_pair)
}

fn hkeys(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    list(db, args, reply, Reply::array, write_name)
}

fn hvals(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    list(db, args, reply, Reply::array, |(_, value), reply| reply.bulk(value))
}

impl<'a> Population for Hash<'a> {
    type Item = Pair<'a>;

    fn size(&self) -> usize {
        self.len()
    }

    fn items(&self) -> impl Iterator<Item = Pair<'a>> {
        self.iter()
    }

    fn draw(&self, rng: &mut fastrand::Rng) -> Option<(usize, Pair<'a>)> {
        self.map()?.random(rng).map(|pair| (pair.0.as_ptr().addr(), pair))
    }
}

/// The fields that have not lapsed, of a hash whose others must stay.
struct Live<'a>(Vec<Pair<'a>>);

impl<'a> Population for Live<'a> {
    type Item = Pair<'a>;

    fn size(&self) -> usize {
        self.0.len()
    }

    fn items(&self) -> impl Iterator<Item = Pair<'a>> {
        self.0.iter().copied()
    }

    fn draw(&self, rng: &mut fastrand::Rng) -> Option<(usize, Pair<'a>)> {
        rng.choice(self.0.iter().copied().enumerate())
    }
}

fn hrandfield(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let sample = Sample::parse(db, args, Some("withvalues"))?;
    let with_values = sample.with_values;
    let write = |pair: Pair, reply: &mut Reply| {
        if with_values { write_pair(pair, reply) } else { write_name(pair, reply) }
    };
    let (horizon, keeps_lapsed) = (db.horizon(), db.restraints().keeps_lapsed);
    let mut hash = read(db, args)?;
    if hash.has_lapsed_fields(horizon) {
        if keeps_lapsed {
            return sample.reply(&Live(hash.iter_live(horizon).collect()), reply, write);
        }
        HashMut::open(db, args.bytes(1), Event::HExpired)?.reap_all();
        hash = Hash::of(db.peek(args.bytes(1)));
    }
    sample.reply(&hash, reply, write)
}

fn hscan(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let horizon = db.horizon();
    scan_collection(db, args, reply, Kind::Hash, |value, page| {
        let (hash, cursor, count) = (Hash::of(Some(value)), page.cursor, page.count);
        let mut offer = |(name, value): Pair| page.pair(name, |reply| reply.bulk(value));
        let Some(map) = hash.map() else {
            hash.iter_live(horizon).for_each(offer);
            return 0;
        };
        let all_live = !hash.has_lapsed_fields(horizon);
        map.scan(cursor, count, |pair| {
            if all_live || !hash.is_lapsed(pair.0, horizon) {
                offer(pair);
            }
        })
    })
}

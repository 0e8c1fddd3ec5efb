//! Commands on the members of one set, and `SMOVE`.

pub mod algebra;

use std::iter::once;

use super::pops::{POPPED, optional_count};
use super::prelude::*;
use super::sampling::{Population, Sample};
use super::scan::scan_collection;
use crate::collections::map::with_lookahead;
use crate::collections::set::{Member, Set, SetMut};
use crate::keyspace::Removed;

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "set", acl: &[Category::Set], commands }
}

pub const FAMILY: Family = family(&[
    Command::new("sadd", AtLeast(3), Run::Keyed(sadd))
        .flags(&[Write, DenyOom, Fast])
        .keys(&[Keys::at(1, &[RW, Insert])])
        .syntax("key member...")
        .docs("1.0.0", "Puts members into a set, and counts the new ones."),
    Command::new("srem", AtLeast(3), Run::Keyed(srem))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Delete])])
        .syntax("key member...")
        .docs("1.0.0", "Takes members out of a set, and counts those that were there."),
    Command::new("smove", Exactly(4), Run::Keyed(smove))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Read, Delete]), Keys::at(2, &[RW, Insert])])
        .syntax("source:key destination:key member")
        .docs("1.0.0", "Takes a member out of one set and puts it into another, in one step."),
    Command::new("spop", AtLeast(2), Run::Keyed(spop))
        .flags(&[Write, Fast])
        .keys(POPPED)
        .tips(&["nondeterministic_output"])
        .syntax("key [count:int]")
        .docs("1.0.0", "Takes members out of a set at random."),
    Command::new("scard", Exactly(2), Run::Keyed(scard))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO])])
        .syntax("key")
        .docs("1.0.0", "Counts a set's members."),
    Command::new("sismember", Exactly(3), Run::Keyed(sismember))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO])])
        .syntax("key member")
        .docs("1.0.0", "Tells whether a set has a member."),
    Command::new("smismember", AtLeast(3), Run::Keyed(smismember))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key member...")
        .docs("6.2.0", "Tells of each of several members whether a set has it."),
    Command::new("smembers", Exactly(2), Run::Keyed(smembers))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .tips(&["nondeterministic_output_order"])
        .syntax("key")
        .docs("1.0.0", "Reads a whole set."),
    Command::new("srandmember", AtLeast(2), Run::Keyed(srandmember))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .tips(&["nondeterministic_output"])
        .syntax("key [count:int]")
        .docs("1.0.0", "Draws members of a set at random. A negative count allows repeats."),
    Command::new("sscan", AtLeast(3), Run::Keyed(sscan))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .tips(&["nondeterministic_output"])
        .syntax("key cursor:int [MATCH pattern] [COUNT count:int]")
        .docs("2.8.0", "Walks a set a few members at a time."),
]);

#[inline(always)]
fn read<'a>(db: &'a mut Keyspace, args: &Args) -> Result<Set<'a>> {
    db.get_as(args.bytes(1), Kind::Set).map(Set::of)
}

#[inline]
fn write_member(member: Member, reply: &mut Reply) {
    member.with_bytes(|bytes| reply.bulk(bytes));
}

fn sadd(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    reply.count(SetMut::open(db, args.bytes(1), Event::SAdd)?.insert(args.from(2)));
    Ok(())
}

fn srem(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    reply.count(SetMut::open(db, args.bytes(1), Event::SRem)?.remove(args.from(2)));
    Ok(())
}

fn smove(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (from, to, member) = (args.bytes(1), args.bytes(2), args.bytes(3));
    let target_fits = SetMut::open(db, to, Event::SAdd).map(drop);
    let mut source = SetMut::open(db, from, Event::SRem)?;
    if from == to || source.view().is_empty() {
        reply.flag(source.view().contains(member));
        return Ok(());
    }
    target_fits?;
    let moves = source.remove(once(member)) > 0;
    drop(source);
    if moves {
        SetMut::open(db, to, Event::SAdd)?.insert(once(member));
    }
    reply.flag(moves);
    Ok(())
}

fn spop(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let count = optional_count(args)?;
    let (key, wants_effects) = (args.bytes(1), db.effects().is_some());
    let mut set = SetMut::open(db, key, Event::SPop)?;
    let len = set.view().len();
    match (count, len) {
        (Some(count), len) => reply.set(count.min(len)),
        (None, 0) => reply.null(),
        (None, _) => {}
    }
    let count = count.unwrap_or(1);
    if !wants_effects {
        set.pop(count, |member| write_member(member, reply));
        return Ok(());
    }
    let mut popped = Removed::default();
    set.pop(count, |member| {
        write_member(member, reply);
        if count < len {
            member.with_bytes(|bytes| popped.push(bytes));
        }
    });
    drop(set);
    db.report_change(key, |mut effects, rest| match rest {
        Some(_) => effects.report_each(&effect!["SREM", key], popped.words(), &[]),
        None => effects.report(effect!["DEL", key]),
    });
    Ok(())
}

fn scard(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    reply.count(read(db, args)?.len());
    Ok(())
}

fn sismember(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    reply.flag(read(db, args)?.contains(args.bytes(2)));
    Ok(())
}

fn smismember(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let set = read(db, args)?;
    reply.array(args.len() - 2);
    for (member, ahead) in with_lookahead(args.from(2)) {
        if let Some(map) = set.map() {
            map.prefetch(ahead);
        }
        reply.flag(set.contains(member));
    }
    Ok(())
}

fn smembers(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let set = read(db, args)?;
    reply.set(set.len());
    set.iter().for_each(|member| write_member(member, reply));
    Ok(())
}

impl<'a> Population for Set<'a> {
    type Item = Member<'a>;

    fn size(&self) -> usize {
        self.len()
    }

    fn items(&self) -> impl Iterator<Item = Member<'a>> {
        self.iter()
    }

    fn draw(&self, rng: &mut fastrand::Rng) -> Option<(usize, Member<'a>)> {
        if let Set::Ints(ints) = *self {
            let rank = rng.usize(..ints.len());
            return Some((rank, Member::Int(ints.get(rank))));
        }
        let (member, _) = self.map()?.random(rng)?;
        Some((member.as_ptr().addr(), Member::Text(member)))
    }
}

fn srandmember(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    Sample::parse(db, args, None)?.reply(&read(db, args)?, reply, write_member)
}

fn sscan(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    scan_collection(db, args, reply, Kind::Set, |value, page| match Set::of(Some(value)) {
        Set::Large(map) => map.scan(page.cursor, page.count, |(member, _)| _ = page.member(member)),
        set => {
            set.iter().for_each(|member| _ = member.with_bytes(|bytes| page.member(bytes)));
            0
        }
    })
}

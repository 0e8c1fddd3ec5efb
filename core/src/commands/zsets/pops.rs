//! Taking the lowest or highest members, blocking or not: a sorted set as a priority queue.

use super::{Scores, family};
use crate::collections::sorted::Direction::{self, Down, Up};
use crate::collections::sorted::{Members, SortedSetMut};
use crate::commands::pops::{FIRST_POPPED, MultiPop, POPPED, optional_count};
use crate::commands::prelude::*;
use crate::commands::timeout::deadline_in_seconds;
use crate::keyspace::Wait;

pub const FAMILY: Family = family(&[
    Command::new("zpopmin", AtLeast(2), Run::Keyed(|db, args, reply| pop(db, args, reply, Up)))
        .flags(&[Write, Fast])
        .keys(POPPED)
        .syntax("key [count:int]")
        .docs("5.0.0", "Takes the members whose scores are lowest."),
    Command::new("zpopmax", AtLeast(2), Run::Keyed(|db, args, reply| pop(db, args, reply, Down)))
        .flags(&[Write, Fast])
        .keys(POPPED)
        .syntax("key [count:int]")
        .docs("5.0.0", "Takes the members whose scores are highest."),
    Command::new("bzpopmin", AtLeast(3), Run::Keyed(|db, args, reply| wait(db, args, reply, Up)))
        .flags(&[Write, Blocking, Fast])
        .keys(FIRST_POPPED)
        .syntax("key... timeout:float")
        .docs("5.0.0", "Takes the lowest member of the first set that has one, or waits for one."),
    Command::new("bzpopmax", AtLeast(3), Run::Keyed(|db, args, reply| wait(db, args, reply, Down)))
        .flags(&[Write, Blocking, Fast])
        .keys(FIRST_POPPED)
        .syntax("key... timeout:float")
        .docs("5.0.0", "Takes the highest member of the first set that has one, or waits for one."),
    Command::new("zmpop", AtLeast(4), Run::Keyed(zmpop))
        .flags(&[Write])
        .keys(&[Keys::counted(1, 1, &[RW, Read, Delete])])
        .syntax("numkeys:int key... (MIN | MAX) [COUNT count:int]")
        .docs("7.0.0", "Takes members from one end of the first sorted set that has any."),
    Command::new("bzmpop", AtLeast(5), Run::Keyed(bzmpop))
        .flags(&[Write, Blocking])
        .keys(&[Keys::counted(2, 1, &[RW, Read, Delete])])
        .syntax("timeout:float numkeys:int key... (MIN | MAX) [COUNT count:int]")
        .docs("7.0.0", "As ZMPOP, but waits while all the sets are empty."),
]);

/// Pops up to `count` members from the first of `keys` that exists, once `show` has seen that key
/// and them. Tells whether one did exist.
#[inline]
fn take(
    db: &mut Keyspace,
    args: &Args,
    MultiPop { keys, end, count }: &MultiPop<Direction>,
    show: impl FnOnce(&[u8], Members),
) -> Result<bool> {
    let event = if *end == Up { Event::ZPopMin } else { Event::ZPopMax };
    for key in args.within(keys.clone()) {
        let mut set = SortedSetMut::open(db, key, event)?;
        let view = set.view();
        if !view.is_empty() {
            let ranks = end.part(0..view.len(), 0..*count);
            show(key, view.range(ranks.clone(), *end));
            set.remove_ranks(ranks);
            drop(set);
            if let Some(mut effects) = db.effects().filter(|_| *count > 0) {
                let name = if *end == Up { "ZPOPMIN" } else { "ZPOPMAX" };
                effects.report(effect![name, key, *count as i64]);
            }
            return Ok(true);
        }
    }
    Ok(false)
}

fn pop(db: &mut Keyspace, args: &Args, reply: &mut Reply, end: Direction) -> Result {
    let count = optional_count(args)?;
    let scores = if count.is_some() { Scores::when(true, reply) } else { Scores::Flat };
    let pop = MultiPop { keys: 1..2, end, count: count.unwrap_or(1) };
    if !take(db, args, &pop, |_, members| scores.reply(members, reply))? {
        reply.array(0);
    }
    Ok(())
}

fn wait(db: &mut Keyspace, args: &Args, reply: &mut Reply, end: Direction) -> Result {
    let pop = MultiPop { keys: 1..args.len() - 1, end, count: 1 };
    let deadline = deadline_in_seconds(args, pop.keys.end, db.now())?;
    let found = take(db, args, &pop, |key, members| {
        reply.array(3);
        reply.bulk(key);
        members.for_each(|scored| Scores::Flat.write(scored, reply));
    })?;
    if found { Ok(()) } else { Err(Wait::new(pop.keys, Kind::SortedSet, deadline).into()) }
}

fn parse_end(args: &Args, index: usize) -> Result<Direction> {
    args.one_of(index, &[("min", Up), ("max", Down)]).ok_or(CommandError::Syntax)
}

fn reply_with_key(key: &[u8], members: Members, reply: &mut Reply) {
    reply.array(2);
    reply.bulk(key);
    Scores::Paired.reply(members, reply);
}

fn zmpop(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let pop = MultiPop::parse(args, 1, parse_end)?;
    if !take(db, args, &pop, |key, members| reply_with_key(key, members, reply))? {
        reply.null_array();
    }
    Ok(())
}

fn bzmpop(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let pop = MultiPop::parse(args, 2, parse_end)?;
    let deadline = deadline_in_seconds(args, 1, db.now())?;
    let found = take(db, args, &pop, |key, members| reply_with_key(key, members, reply))?;
    if found { Ok(()) } else { Err(Wait::new(pop.keys, Kind::SortedSet, deadline).into()) }
}

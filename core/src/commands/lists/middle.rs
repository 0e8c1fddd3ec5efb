//! Reading and editing a list by position or by value.

use crate::collections::list::{Element, End, List, ListMut};
use crate::commands::arguments::zero_means_all;
use crate::commands::prelude::*;
use crate::commands::ranges;

const NO_SUCH_INDEX: CommandError = CommandError::Fixed("ERR index out of range");
const ZERO_RANK: CommandError = CommandError::Fixed(
    "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... \
     or use negative to start from the end of the list",
);
const NEGATIVE_COUNT: CommandError = CommandError::Fixed("ERR COUNT can't be negative");
const NEGATIVE_MAXLEN: CommandError = CommandError::Fixed("ERR MAXLEN can't be negative");

pub const FAMILY: Family = super::family(&[
    Command::new("llen", Exactly(2), Run::Keyed(llen))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO])])
        .syntax("key")
        .docs("1.0.0", "Counts the elements of a list."),
    Command::new("lindex", Exactly(3), Run::Keyed(lindex))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key index:int")
        .docs("1.0.0", "Reads the element at a position. Negative ones count from the tail."),
    Command::new("lrange", Exactly(4), Run::Keyed(lrange))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key start:int stop:int")
        .docs("1.0.0", "Reads the elements between two positions, both included."),
    Command::new("lpos", AtLeast(3), Run::Keyed(lpos))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key element [RANK rank:int] [COUNT num-matches:int] [MAXLEN len:int]")
        .docs("6.0.6", "Finds where a list has an element."),
    Command::new("lset", Exactly(4), Run::Keyed(lset))
        .flags(&[Write, DenyOom])
        .keys(&[Keys::at(1, &[RW, Update])])
        .syntax("key index:int element")
        .docs("1.0.0", "Replaces the element at a position."),
    Command::new("linsert", Exactly(5), Run::Keyed(linsert))
        .flags(&[Write, DenyOom])
        .keys(&[Keys::at(1, &[RW, Insert])])
        .syntax("key (BEFORE | AFTER) pivot element")
        .docs("2.2.0", "Adds an element next to the first that equals the pivot."),
    Command::new("lrem", Exactly(4), Run::Keyed(lrem))
        .flags(&[Write])
        .keys(&[Keys::at(1, &[RW, Delete])])
        .syntax("key count:int element")
        .docs("1.0.0", "Removes copies of an element: the first few, the last few or all."),
    Command::new("ltrim", Exactly(4), Run::Keyed(ltrim))
        .flags(&[Write])
        .keys(&[Keys::at(1, &[RW, Delete])])
        .syntax("key start:int stop:int")
        .docs("1.0.0", "Keeps only the elements between two positions, both included."),
]);

#[inline(always)]
fn read<'k>(db: &'k mut Keyspace, args: &Args) -> Result<List<'k>> {
    db.get_as(args.bytes(1), Kind::List).map(List::of)
}

/// An integer whose sign names an end: the left one unless it is negative.
fn from_an_end(args: &Args, index: usize) -> Result<(End, usize)> {
    let number = args.int_in(index, -i64::MAX..=i64::MAX)?;
    Ok((if number < 0 { End::Right } else { End::Left }, number.unsigned_abs() as usize))
}

fn llen(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    reply.count(read(db, args)?.len());
    Ok(())
}

fn lindex(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let list = read(db, args)?;
    let position = if list.is_empty() { None } else { ranges::position(args.int(2)?, list.len()) };
    match position {
        Some(position) => list.get(position).reply(reply),
        None => reply.null(),
    }
    Ok(())
}

fn lrange(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (first, last) = (args.int(2)?, args.int(3)?);
    let list = read(db, args)?;
    let positions = ranges::between(first, last, list.len());
    reply.array(positions.len());
    list.range(positions).for_each(|element| element.reply(reply));
    Ok(())
}

fn lpos(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (mut end, mut rank, mut count, mut max_len) = (End::Left, 1, None, 0);
    for option in (3..args.len()).step_by(2) {
        let is = |word| args.is_option(option, word, 1);
        if is("rank") {
            (end, rank) = from_an_end(args, option + 1)?;
            if rank == 0 {
                return Err(ZERO_RANK);
            }
        } else if is("count") {
            count = Some(zero_means_all(args.at_least(option + 1, 0, NEGATIVE_COUNT)?));
        } else if is("maxlen") {
            max_len = args.at_least(option + 1, 0, NEGATIVE_MAXLEN)?;
        } else {
            return Err(CommandError::Syntax);
        }
    }
    let (list, wanted) = (read(db, args)?, args.bytes(2));
    let mut searched = end.outermost(zero_means_all(max_len).min(list.len()), list.len());
    let mut elements = list.range(searched.clone());
    let matches = std::iter::from_fn(|| match end {
        End::Left => searched.nth(elements.position(|element| element.is(wanted))?),
        End::Right => {
            searched.nth_back(elements.by_ref().rev().position(|element| element.is(wanted))?)
        }
    });
    let mark = reply.mark();
    let ranked = matches.skip(rank - 1).take(count.unwrap_or(1));
    let found = ranked.map(|position| reply.count(position)).count();
    if count.is_some() {
        reply.insert_at(mark, |reply| reply.array(found));
    } else if found == 0 {
        reply.null();
    }
    Ok(())
}

fn lset(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let mut list = ListMut::open(db, args.bytes(1), Event::LSet)?;
    if !list.entry.exists() {
        return Err(CommandError::NoSuchKey);
    }
    let position = ranges::position(args.int(2)?, list.view().len()).ok_or(NO_SUCH_INDEX)?;
    list.set(position, Element::of_arg(args, 3));
    reply.ok();
    Ok(())
}

fn linsert(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let past_pivot = args.one_of(2, &[("before", 0), ("after", 1)]).ok_or(CommandError::Syntax)?;
    let mut list = ListMut::open(db, args.bytes(1), Event::LInsert)?;
    let (view, pivot) = (list.view(), args.bytes(3));
    let (len, found) = (view.len(), view.iter().position(|element| element.is(pivot)));
    match found {
        Some(position) => {
            list.insert(position + past_pivot, Element::of_arg(args, 4));
            reply.count(len + 1);
        }
        None => reply.int(if len == 0 { 0 } else { -1 }),
    }
    Ok(())
}

fn lrem(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    // Redis 7.0 takes the lowest count too, and passes it on.
    let is_lowest = db.applies_effects() && args.int(2)? == i64::MIN;
    let (end, limit) = if is_lowest { (End::Right, 0) } else { from_an_end(args, 2)? };
    let mut list = ListMut::open(db, args.bytes(1), Event::LRem)?;
    reply.count(list.remove_equal(args.bytes(3), end, zero_means_all(limit)));
    Ok(())
}

fn ltrim(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (first, last) = (args.int(2)?, args.int(3)?);
    let mut list = ListMut::open(db, args.bytes(1), Event::LTrim)?;
    if list.entry.exists() {
        list.trim(ranges::between(first, last, list.view().len()));
        // Redis announces a trim that removed nothing, too.
        list.entry.unchanged();
        list.entry.also(Event::LTrim);
    }
    reply.ok();
    Ok(())
}

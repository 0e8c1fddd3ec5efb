//! Pushes, pops and moves, blocking or not: a list as a queue.

use std::ops::Range;

use smallvec::SmallVec;

use crate::collections::list::End::{self, Left, Right};
use crate::collections::list::{Element, ListMut};
use crate::commands::pops::{FIRST_POPPED, MultiPop, POPPED, optional_count};
use crate::commands::prelude::*;
use crate::commands::timeout::deadline_in_seconds;
use crate::keyspace::Wait;
use crate::resp::SharedBytes;

const PUSHED: &[Keys] = &[Keys::at(1, &[RW, Insert])];
const MOVED: &[Keys] = &[Keys::at(1, &[RW, Read, Delete]), Keys::at(2, &[RW, Insert])];

pub const FAMILY: Family = super::family(&[
    Command::new("lpush", AtLeast(3), Run::Keyed(lpush))
        .flags(&[Write, DenyOom, Fast])
        .keys(PUSHED)
        .syntax("key element...")
        .docs("1.0.0", "Adds elements at the head of a list, one after another."),
    Command::new("rpush", AtLeast(3), Run::Keyed(rpush))
        .flags(&[Write, DenyOom, Fast])
        .keys(PUSHED)
        .syntax("key element...")
        .docs("1.0.0", "Adds elements at the tail of a list."),
    Command::new("lpushx", AtLeast(3), Run::Keyed(lpushx))
        .flags(&[Write, DenyOom, Fast])
        .keys(PUSHED)
        .syntax("key element...")
        .docs("2.2.0", "As LPUSH, but leaves a missing key missing."),
    Command::new("rpushx", AtLeast(3), Run::Keyed(rpushx))
        .flags(&[Write, DenyOom, Fast])
        .keys(PUSHED)
        .syntax("key element...")
        .docs("2.2.0", "As RPUSH, but leaves a missing key missing."),
    Command::new("lpop", AtLeast(2), Run::Keyed(lpop))
        .flags(&[Write, Fast])
        .keys(POPPED)
        .syntax("key [count:int]")
        .docs("1.0.0", "Takes elements from the head of a list."),
    Command::new("rpop", AtLeast(2), Run::Keyed(rpop))
        .flags(&[Write, Fast])
        .keys(POPPED)
        .syntax("key [count:int]")
        .docs("1.0.0", "Takes elements from the tail of a list."),
    Command::new("blpop", AtLeast(3), Run::Keyed(blpop))
        .flags(&[Write, Blocking])
        .keys(FIRST_POPPED)
        .syntax("key... timeout:float")
        .docs("2.0.0", "Takes the head of the first list that has one, or waits for one."),
    Command::new("brpop", AtLeast(3), Run::Keyed(brpop))
        .flags(&[Write, Blocking])
        .keys(FIRST_POPPED)
        .syntax("key... timeout:float")
        .docs("2.0.0", "Takes the tail of the first list that has one, or waits for one."),
    Command::new("lmpop", AtLeast(4), Run::Keyed(lmpop))
        .flags(&[Write])
        .keys(&[Keys::counted(1, 1, &[RW, Read, Delete])])
        .syntax("numkeys:int key... (LEFT | RIGHT) [COUNT count:int]")
        .docs("7.0.0", "Takes elements from one end of the first list that has any."),
    Command::new("blmpop", AtLeast(5), Run::Keyed(blmpop))
        .flags(&[Write, Blocking])
        .keys(&[Keys::counted(2, 1, &[RW, Read, Delete])])
        .syntax("timeout:float numkeys:int key... (LEFT | RIGHT) [COUNT count:int]")
        .docs("7.0.0", "As LMPOP, but waits while all the lists are empty."),
    Command::new("lmove", Exactly(5), Run::Keyed(lmove))
        .flags(&[Write, DenyOom])
        .keys(MOVED)
        .syntax("source:key destination:key (LEFT | RIGHT) (LEFT | RIGHT)")
        .docs("6.2.0", "Carries an element from an end of one list to an end of another."),
    Command::new("blmove", Exactly(6), Run::Keyed(blmove))
        .flags(&[Write, DenyOom, Blocking])
        .keys(MOVED)
        .syntax("source:key destination:key (LEFT | RIGHT) (LEFT | RIGHT) timeout:float")
        .docs("6.2.0", "As LMOVE, but waits while the source is empty."),
    Command::new("rpoplpush", Exactly(3), Run::Keyed(rpoplpush))
        .flags(&[Write, DenyOom])
        .keys(MOVED)
        .syntax("source:key destination:key")
        .docs("1.2.0", "As LMOVE from RIGHT to LEFT."),
    Command::new("brpoplpush", Exactly(4), Run::Keyed(brpoplpush))
        .flags(&[Write, DenyOom, Blocking])
        .keys(MOVED)
        .syntax("source:key destination:key timeout:float")
        .docs("2.2.0", "As BLMOVE from RIGHT to LEFT."),
]);

impl End {
    fn parse(args: &Args, index: usize) -> Result<Self> {
        args.one_of(index, &[("left", Left), ("right", Right)]).ok_or(CommandError::Syntax)
    }

    fn word(self) -> &'static str {
        if self == Left { "LEFT" } else { "RIGHT" }
    }

    fn push_event(self) -> Event {
        if self == Left { Event::LPush } else { Event::RPush }
    }

    fn pop_event(self) -> Event {
        if self == Left { Event::LPop } else { Event::RPop }
    }
}

#[derive(PartialEq, Eq)]
enum IfMissing {
    Create,
    Skip,
}

fn lpush(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    push(db, args, reply, Left, IfMissing::Create)
}

fn rpush(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    push(db, args, reply, Right, IfMissing::Create)
}

fn lpushx(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    push(db, args, reply, Left, IfMissing::Skip)
}

fn rpushx(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    push(db, args, reply, Right, IfMissing::Skip)
}

fn push(db: &mut Keyspace, args: &Args, reply: &mut Reply, end: End, missing: IfMissing) -> Result {
    let mut list = ListMut::open(db, args.bytes(1), end.push_event())?;
    let elements = (2..args.len()).map(|index| Element::of_arg(args, index));
    let is_wanted = list.entry.exists() || missing == IfMissing::Create;
    reply.count(if is_wanted { list.push(end, elements) } else { 0 });
    Ok(())
}

fn lpop(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    pop(db, args, reply, Left, "lpop")
}

fn rpop(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    pop(db, args, reply, Right, "rpop")
}

fn pop(db: &mut Keyspace, args: &Args, reply: &mut Reply, end: End, name: &'static str) -> Result {
    if args.len() > 3 {
        return Err(CommandError::WrongArity(name));
    }
    let count = optional_count(args)?;
    let mut list = ListMut::open(db, args.bytes(1), end.pop_event())?;
    match (list.entry.exists(), count) {
        (true, _) => take(&mut list, end, count, reply),
        (false, None) => reply.null(),
        (false, Some(_)) => reply.null_array(),
    }
    Ok(())
}

/// Pops and replies with one element, or with an array of up to `count`.
#[inline]
fn take(list: &mut ListMut, end: End, count: Option<usize>, reply: &mut Reply) {
    let count = count.map(|count| count.min(list.view().len()));
    if let Some(count) = count {
        reply.array(count);
    }
    list.pop(end, count.unwrap_or(1), |element| element.reply(reply));
}

/// Replies with the first of `keys` that exists and what is taken from it. Tells whether one did.
fn take_from_first(
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    keys: Range<usize>,
    end: End,
    count: Option<usize>,
) -> Result<bool> {
    for key in args.within(keys) {
        let mut list = ListMut::open(db, key, end.pop_event())?;
        if list.entry.exists() {
            reply.array(2);
            reply.bulk(key);
            take(&mut list, end, count, reply);
            if let Some(mut effects) = list.entry.effects() {
                let pop = effect![if end == Left { "LPOP" } else { "RPOP" }, key];
                effects.report(pop.into_iter().chain(count.map(|count| Word::Int(count as i64))));
            }
            return Ok(true);
        }
    }
    Ok(false)
}

fn blpop(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    pop_or_wait(db, args, reply, Left)
}

fn brpop(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    pop_or_wait(db, args, reply, Right)
}

fn pop_or_wait(db: &mut Keyspace, args: &Args, reply: &mut Reply, end: End) -> Result {
    let keys = 1..args.len() - 1;
    let deadline = deadline_in_seconds(args, keys.end, db.now())?;
    if take_from_first(db, args, reply, keys.clone(), end, None)? {
        return Ok(());
    }
    Err(Wait::new(keys, Kind::List, deadline).into())
}

fn lmpop(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let MultiPop { keys, end, count } = MultiPop::parse(args, 1, End::parse)?;
    if !take_from_first(db, args, reply, keys, end, Some(count))? {
        reply.null_array();
    }
    Ok(())
}

fn blmpop(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let MultiPop { keys, end, count } = MultiPop::parse(args, 2, End::parse)?;
    let deadline = deadline_in_seconds(args, 1, db.now())?;
    if take_from_first(db, args, reply, keys.clone(), end, Some(count))? {
        return Ok(());
    }
    Err(Wait::new(keys, Kind::List, deadline).into())
}

fn lmove(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    move_or_wait(db, args, reply, (End::parse(args, 3)?, End::parse(args, 4)?), None)
}

fn blmove(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    move_or_wait(db, args, reply, (End::parse(args, 3)?, End::parse(args, 4)?), Some(5))
}

fn rpoplpush(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    move_or_wait(db, args, reply, (Right, Left), None)
}

fn brpoplpush(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    move_or_wait(db, args, reply, (Right, Left), Some(3))
}

/// Moves an element, or waits for one if there is a time-out among the arguments.
fn move_or_wait(
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    (from, to): (End, End),
    timeout_index: Option<usize>,
) -> Result {
    let wait = timeout_index.map(|index| deadline_in_seconds(args, index, db.now())).transpose()?;
    let (source, destination) = (args.bytes(1), args.bytes(2));
    let mut list = ListMut::open(db, source, to.push_event())?;
    if !list.entry.exists() {
        drop(list);
        if let Some(deadline) = wait.filter(|_| db.may_block()) {
            return Err(Wait::new(1..2, Kind::List, deadline).into());
        }
        reply.null();
        return Ok(());
    }
    let view = list.view();
    let carried = Carried::new(view.get(from.outermost(1, view.len()).start));
    let elements = [carried.element()].into_iter();
    // Redis announces the push before the pop.
    if source == destination {
        list.pop(from, 1, |_| {});
        list.push(to, elements);
        list.entry.also(from.pop_event());
        drop(list);
    } else {
        drop(list);
        ListMut::open(db, destination, to.push_event())?.push(to, elements);
        ListMut::open(db, source, from.pop_event())?.pop(from, 1, |_| {});
    }
    if let Some(mut effects) = db.effects() {
        effects.report(effect!["LMOVE", source, destination, from.word(), to.word()]);
    }
    carried.element().reply(reply);
    Ok(())
}

/// An element on its way between two lists, which cannot be held at once.
enum Carried {
    Copied(SmallVec<[u8; 128]>),
    Shared(SharedBytes),
}

impl Carried {
    fn new(element: Element) -> Self {
        match element.shared {
            Some(shared) => Self::Shared(shared.clone()),
            None => Self::Copied(SmallVec::from_slice(element.bytes)),
        }
    }

    fn element(&self) -> Element<'_> {
        match self {
            Self::Copied(bytes) => bytes[..].into(),
            Self::Shared(bytes) => bytes.into(),
        }
    }
}

//! A stream's consumer groups.
//!
//! Invariant: each pending entry is claimed exactly once, by a consumer or as released.

use std::ops::Bound::Unbounded;

use super::{counter, raw_id, read_id, read_raw_id, write_id};
use crate::Millis;
use crate::collections::stream::{Group, Id, Log, Name};
use crate::rdb::{DecodeError, Input, Output, Reader, Result, Type, ensure};

const UNKNOWN_COUNT: u64 = u64::MAX;
const NEVER_ACTIVE: Millis = -1;

/// Readers of older layouts guess at what is missing. This is the first whose guesses are right.
pub fn oldest_layout(group: &Group, log: &Log, reader: Reader) -> Type {
    let consumers = || group.consumers().iter().map(|(_, consumer)| consumer);
    if consumers().map(|consumer| consumer.pending_count()).sum::<usize>() < group.pending().len() {
        Type::StreamWithReleases
    } else if reader != Reader::Redis
        && consumers().any(|consumer| consumer.active_at != Some(consumer.seen_at))
    {
        Type::StreamWithActivity
    } else if group.entries_read != log.added_until(group.last_delivered) {
        Type::StreamWithCounters
    } else {
        Type::Stream
    }
}

pub fn write(out: &mut Output, group: &Group, layout: Type) {
    write_id(out, group.last_delivered);
    if layout >= Type::StreamWithCounters {
        out.length(group.entries_read.unwrap_or(UNKNOWN_COUNT));
    }
    out.count(group.pending().len());
    for (id, delivery) in group.pending().iter() {
        out.raw(&raw_id(*id));
        out.raw(&delivery.at().to_le_bytes());
        out.length(delivery.count as u64);
    }
    if layout < Type::StreamWithReleases && group.released().next().is_some() {
        return write_consumers(out, &with_released_adopted(group), layout);
    }
    write_consumers(out, group, layout);
    if layout >= Type::StreamWithReleases {
        out.count(group.released().count());
        group.released().for_each(|id| out.raw(&raw_id(id)));
    }
}

/// Where every pending entry needs an owner, released ones can still be claimed from a nameless one.
fn with_released_adopted(group: &Group) -> Group {
    let mut copy = group.clone();
    let (nameless, _) = copy.greet(b"", 0);
    group.released().for_each(|id| copy.assign(id, Some(&nameless), 0, 0));
    copy
}

fn write_consumers(out: &mut Output, group: &Group, layout: Type) {
    out.count(group.consumers().len());
    for (name, consumer) in group.consumers().iter() {
        out.string(name);
        out.raw(&consumer.seen_at.to_le_bytes());
        if layout >= Type::StreamWithActivity {
            out.raw(&consumer.active_at.unwrap_or(NEVER_ACTIVE).to_le_bytes());
        }
        out.count(consumer.pending_count());
        consumer.pending_from(Unbounded).for_each(|id| out.raw(&raw_id(id)));
    }
}

struct Pending {
    id: Id,
    at: Millis,
    count: i64,
    owner: Option<Name>,
    is_claimed: bool,
}

pub fn read(input: &mut Input, log: &Log, layout: Type) -> Result<Group> {
    let mut group = Group::default();
    group.last_delivered = read_id(input)?;
    group.entries_read = if layout >= Type::StreamWithCounters {
        Some(input.length()?).filter(|&count| count != UNKNOWN_COUNT).map(counter).transpose()?
    } else {
        log.added_until(group.last_delivered)
    };
    let mut pending = Vec::<Pending>::new();
    input.repeat(|input| {
        let (id, at) = (read_raw_id(input)?, time(input.int(8)?)?);
        let count = input.length()?.try_into().unwrap_or(i64::MAX);
        let ascends = pending.last().is_none_or(|last| last.id < id);
        pending.push(Pending { id, at, count, owner: None, is_claimed: false });
        ensure(ascends, "a group's pending entries are out of order")
    })?;
    input.repeat(|input| {
        let name = read_consumer(input, &mut group, layout)?;
        input.repeat(|input| claim(input, &mut pending).map(|it| it.owner = Some(name.clone())))
    })?;
    if layout >= Type::StreamWithReleases {
        input.repeat(|input| {
            claim(input, &mut pending).map(|it| group.assign(it.id, None, 0, it.count))
        })?;
    }
    for Pending { id, at, count, owner, is_claimed } in pending {
        ensure(is_claimed, "a pending entry has no consumer")?;
        if owner.is_some() {
            group.assign(id, owner.as_ref(), at, count);
        }
    }
    Ok(group)
}

fn read_consumer(input: &mut Input, group: &mut Group, layout: Type) -> Result<Name> {
    let (name, seen_at) = (input.text()?.to_vec()?, time(input.int(8)?)?);
    let (name, is_new) = group.greet(&name, seen_at);
    ensure(is_new, "a group has a consumer twice")?;
    let active_at = if layout >= Type::StreamWithActivity { input.int(8)? } else { seen_at };
    if active_at != NEVER_ACTIVE {
        group.note_activity(&name, time(active_at)?);
    }
    Ok(name)
}

/// The pending entry whose ID comes next.
fn claim<'p>(input: &mut Input, pending: &'p mut [Pending]) -> Result<&'p mut Pending> {
    let place = pending.binary_search_by_key(&read_raw_id(input)?, |pending| pending.id);
    let place = place.map_err(|_| DecodeError::Damaged("a claimed entry is not pending"))?;
    let was_claimed = std::mem::replace(&mut pending[place].is_claimed, true);
    ensure(!was_claimed, "a pending entry is claimed twice").map(|()| &mut pending[place])
}

/// A moment that sums and differences cannot overflow on.
fn time(moment: Millis) -> Result<Millis> {
    ensure((0..1 << 62).contains(&moment), "a group has a time out of range").map(|()| moment)
}

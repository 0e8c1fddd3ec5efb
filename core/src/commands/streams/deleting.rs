//! Removing entries by their IDs.

use std::ops::Range;

use super::effects::report_deletions;
use super::*;
use crate::collections::stream::{Deletion, References};

pub const FAMILY: Family = family(&[
    Command::new("xdel", AtLeast(3), Run::Keyed(xdel))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Delete])])
        .syntax("key id...")
        .docs("5.0.0", "Removes entries by their IDs."),
    Command::new("xdelex", AtLeast(5), Run::Keyed(xdelex))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Delete])])
        .syntax("key [KEEPREF | DELREF | ACKED] IDS numids:int id...")
        .docs("8.2.0", "Removes entries by their IDs, minding the groups that still need them."),
    Command::new("xackdel", AtLeast(6), Run::Keyed(xackdel))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Update, Delete])])
        .syntax("key group [KEEPREF | DELREF | ACKED] IDS numids:int id...")
        .docs("8.2.0", "Takes entries off a group's pending list, and out of the stream."),
]);

const BAD_ID_COUNT: CommandError =
    CommandError::Fixed("ERR Number of IDs must be a positive integer");
const TOO_FEW_IDS: CommandError =
    CommandError::Fixed("ERR The `numids` parameter must match the number of arguments");
const NO_IDS: CommandError = CommandError::Fixed("ERR IDS option is required");

/// Takes the argument at `index` if it is the first to say what happens to references.
pub fn parse_references(args: &Args, index: usize, chosen: &mut Option<References>) -> bool {
    let words = [
        ("keepref", References::Keep),
        ("delref", References::Delete),
        ("acked", References::Respect),
    ];
    if chosen.is_some() {
        return false;
    }
    *chosen = args.one_of(index, &words);
    chosen.is_some()
}

fn xdel(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    change_stream(hold(db, args.bytes(1))?, |stream| {
        let deleted = match stream {
            Some(stream) => {
                ids::list(args, 2..args.len())?.filter(|&id| stream.log.delete(id)).count()
            }
            None => 0,
        };
        reply.count(deleted);
        Ok(Outcome::of(deleted > 0, Event::XDel))
    })
}

/// Parses `[KEEPREF | DELREF | ACKED] IDS numids id...`, in any order, into the indexes of the IDs.
fn parse_deletion(args: &Args, mut index: usize) -> Result<(References, Range<usize>)> {
    let (mut references, mut indexes) = (None, None);
    while index < args.len() {
        if parse_references(args, index, &mut references) {
            index += 1;
        } else if args.is_option(index, "ids", 1) {
            let first = index + 2;
            index = first + args.at_least(index + 1, 1, BAD_ID_COUNT)?;
            indexes = Some(first..index);
        } else {
            return Err(CommandError::Syntax);
        }
    }
    if index > args.len() {
        return Err(TOO_FEW_IDS);
    }
    Ok((references.unwrap_or_default(), indexes.ok_or(NO_IDS)?))
}

fn reply_all_missing(reply: &mut Reply, indexes: Range<usize>) -> Result<Outcome> {
    indexes.for_each(|_| reply.int(Deletion::Missing as i64));
    Ok(Outcome::Unchanged)
}

fn xdelex(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    change_stream(hold(db, args.bytes(1))?, |stream| {
        let (references, indexes) = parse_deletion(args, 2)?;
        reply.array(indexes.len());
        let Some(stream) = stream else { return reply_all_missing(reply, indexes) };
        let (old_len, mut released) = (stream.log.len(), false);
        for id in ids::list(args, indexes)? {
            released |= references == References::Delete && stream.is_pending(id);
            reply.int(stream.delete(id, references) as i64);
        }
        Ok(deletion_outcome(stream.log.len() < old_len, released))
    })?;
    report_deletion(db, args, None);
    Ok(())
}

fn xackdel(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let name = args.bytes(2);
    change_stream(hold_counted(db, args.bytes(1))?, |stream| {
        let (references, indexes) = parse_deletion(args, 3)?;
        reply.array(indexes.len());
        let Some(stream) = stream.filter(|stream| stream.groups.get(name).is_some()) else {
            return reply_all_missing(reply, indexes);
        };
        let (old_len, mut released) = (stream.log.len(), false);
        for id in ids::list(args, indexes)? {
            let was_pending =
                stream.groups.get_mut(name).is_some_and(|group| group.acknowledge(id));
            released |= was_pending;
            reply.int(match was_pending.then(|| stream.delete(id, references)) {
                None => Deletion::Missing,
                Some(Deletion::StillNeeded) => Deletion::StillNeeded,
                Some(Deletion::Done | Deletion::Missing) => Deletion::Done,
            } as i64);
        }
        Ok(deletion_outcome(stream.log.len() < old_len, released))
    })?;
    report_deletion(db, args, Some(name));
    Ok(())
}

/// Follows `XDELEX`, or the `XACKDEL` of a group.
#[inline]
fn report_deletion(db: &mut Keyspace, args: &Args, group: Option<&[u8]>) {
    report_stream(db, args.bytes(1), |effects, Stream { groups, log, .. }| {
        let (references, ids) = parse_deletion(args, 2 + usize::from(group.is_some()))
            .and_then(|(references, indexes)| Ok((references, ids::list(args, indexes)?)))
            .expect("the command has run");
        if references == References::Delete {
            let all = groups.iter().map(|(name, group)| (&name[..], group));
            report_deletions(effects, args.bytes(1), all, log, ids);
        } else {
            let named = group.and_then(|name| Some((name, groups.get(name)?)));
            report_deletions(effects, args.bytes(1), named.into_iter(), log, ids);
        }
    });
}

fn deletion_outcome(deleted_entries: bool, released_pending: bool) -> Outcome {
    if deleted_entries { Outcome::Changed(Event::XDel) } else { Outcome::quiet(released_pending) }
}

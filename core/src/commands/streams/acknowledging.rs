//! A group's pending list: looking at it, and settling or handing back its entries.

use std::ops::Bound::{Included, Unbounded};
use std::ops::{Range, RangeInclusive};

use super::*;

pub const FAMILY: Family = family(&[
    Command::new("xack", AtLeast(4), Run::Keyed(xack))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Update])])
        .syntax("key group id...")
        .docs("5.0.0", "Takes entries off a group's pending list."),
    Command::new("xnack", AtLeast(7), Run::Keyed(xnack))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Update])])
        .syntax(
            "key group (SILENT | FAIL | FATAL) IDS numids:int id... [RETRYCOUNT count:int] [FORCE]",
        )
        .docs("8.8.0", "Hands pending entries back, so that any consumer can claim them at once."),
    Command::new("xpending", AtLeast(3), Run::Keyed(xpending))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .tips(&["nondeterministic_output"])
        .syntax("key group [[IDLE min-idle-time:int] start end count:int [consumer]]")
        .docs("5.0.0", "Sums up or lists the entries that a group has not acknowledged."),
]);

const BAD_MODE: CommandError = CommandError::Fixed("ERR mode must be SILENT, FAIL, or FATAL");
const BAD_ID_COUNT: CommandError = CommandError::Fixed("ERR numids must be a positive integer");
const TOO_FEW_IDS: CommandError = CommandError::Fixed("ERR number of IDs doesn't match numids");
const NO_IDS: CommandError = CommandError::Fixed("ERR syntax error, expected IDS keyword");
const NEGATIVE_RETRIES: CommandError =
    CommandError::Fixed("ERR Invalid RETRYCOUNT value, must be >= 0");

fn xack(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    change_stream(hold_counted(db, args.bytes(1))?, |stream| {
        let settled = match stream.and_then(|stream| stream.groups.get_mut(args.bytes(2))) {
            Some(group) => {
                ids::list(args, 3..args.len())?.filter(|&id| group.acknowledge(id)).count()
            }
            None => 0,
        };
        reply.count(settled);
        Ok(Outcome::quiet(settled > 0))
    })
}

/// What handing an entry back does to its count of deliveries.
#[derive(Clone, Copy)]
enum Recount {
    Undo,
    Keep,
    Set(i64),
}

struct Nack {
    ids: Range<usize>,
    recount: Recount,
    /// Whether entries that are not pending become so.
    is_forced: bool,
}

impl Nack {
    fn parse(args: &Args) -> Result<Self> {
        let modes =
            [("silent", Recount::Undo), ("fail", Recount::Keep), ("fatal", Recount::Set(i64::MAX))];
        let recount = args.one_of(3, &modes).ok_or(BAD_MODE)?;
        let (mut nack, mut index) = (Self { ids: 0..0, recount, is_forced: false }, 4);
        while let Some(option) = args.get(index) {
            if args.is_option(index, "ids", 1) {
                nack.ids = index + 2..index + 2 + args.at_least(index + 1, 1, BAD_ID_COUNT)?;
                if nack.ids.end > args.len() {
                    return Err(TOO_FEW_IDS);
                }
                index = nack.ids.end;
            } else if args.is_option(index, "retrycount", 1) {
                nack.recount = match args.int(index + 1)? {
                    ..0 => return Err(NEGATIVE_RETRIES),
                    count => Recount::Set(count),
                };
                index += 2;
            } else if args.is(index, "force") {
                nack.is_forced = true;
                index += 1;
            } else {
                let pieces = [b"ERR Unrecognized XNACK option '", option, b"'"];
                return Err(CommandError::quoting(&pieces));
            }
        }
        if nack.ids.is_empty() { Err(NO_IDS) } else { Ok(nack) }
    }
}

fn xnack(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    change_stream(hold(db, args.bytes(1))?, |stream| {
        let (group, log) = named_group(stream, args)?;
        let (nack, mut released) = (Nack::parse(args)?, 0);
        for id in ids::list(args, nack.ids)? {
            let old_count = match group.pending().get(&id) {
                Some(delivery) => delivery.count,
                None if nack.is_forced && log.get(id).is_some() => 0,
                None => continue,
            };
            let count = match nack.recount {
                Recount::Undo => (old_count - 1).max(0),
                Recount::Keep => old_count,
                Recount::Set(count) => count,
            };
            // The earliest time puts it first in line to be claimed.
            group.assign(id, None, 0, count);
            released += 1;
        }
        reply.count(released);
        Ok(Outcome::quiet(released > 0))
    })
}

/// Which pending entries to list.
struct Listing<'a> {
    min_idle: Millis,
    ids: RangeInclusive<Id>,
    limit: usize,
    consumer: Option<&'a [u8]>,
}

impl<'a> Listing<'a> {
    fn parse(args: &Args<'a>) -> Result<Self> {
        if !(6..=9).contains(&args.len()) {
            return Err(CommandError::Syntax);
        }
        let (min_idle, start) = if args.is(3, "idle") { (args.int(4)?, 5) } else { (0, 3) };
        if args.len() < start + 3 {
            return Err(CommandError::Syntax);
        }
        let limit = args.int(start + 2)?.max(0) as usize;
        let ids = ids::interval(args.bytes(start), args.bytes(start + 1))?;
        Ok(Self { min_idle, ids, limit, consumer: args.get(start + 3) })
    }

    fn reply<'g>(
        &self,
        pending: impl Iterator<Item = (Id, &'g Delivery)>,
        now: Millis,
        reply: &mut Reply,
    ) {
        let in_range = pending.take_while(|(id, _)| id <= self.ids.end());
        let idle = in_range.filter(|(_, delivery)| delivery.has_idled(self.min_idle, now));
        reply_each(reply, idle.take(self.limit), |reply, (id, delivery)| {
            reply_delivery(reply, id, delivery, delivery.idle(now).unwrap_or(-1));
        });
    }
}

fn xpending(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let listing = (args.len() > 3).then(|| Listing::parse(args)).transpose()?;
    let (key, name, now) = (args.bytes(1), args.bytes(2), db.now());
    let group = get_stream(db, key)?.and_then(|stream| stream.groups.get(name));
    let group = group.ok_or_else(|| no_key_or_group(key, name, b""))?;
    let Some(listing) = listing else {
        reply_summary(group, reply);
        return Ok(());
    };
    let start = Included(*listing.ids.start());
    match listing.consumer.map(|name| group.consumers().get(name)) {
        Some(None) => reply.array(0),
        Some(Some(consumer)) => listing.reply(group.pending_of(consumer, start), now, reply),
        None => {
            let pending = group.pending().iter_from(start.as_ref());
            listing.reply(pending.map(|(id, delivery)| (*id, delivery)), now, reply);
        }
    }
    Ok(())
}

fn reply_summary(group: &Group, reply: &mut Reply) {
    let pending = group.pending();
    reply.array(4);
    reply.count(pending.len());
    for end in [pending.first(), pending.last_until(Unbounded)] {
        reply.bulk_or_null(end.map(|(id, _)| id.text()));
    }
    if pending.is_empty() {
        return reply.null_array();
    }
    let owners = group.consumers().iter().filter(|(_, consumer)| consumer.pending_count() > 0);
    reply_each(reply, owners, |reply, (name, consumer)| {
        reply.array(2);
        reply.bulk(name);
        reply.bulk_int(consumer.pending_count());
    });
}

//! Passing pending entries from one consumer to another.

use std::ops::Bound::{Excluded, Included};

use super::effects::{Deeds, Progress};
use super::visit::{Visit, reporting_deeds};
use super::*;

pub const FAMILY: Family = family(&[
    Command::new("xclaim", AtLeast(6), Run::Keyed(xclaim))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Update])])
        .tips(&["nondeterministic_output"])
        .syntax(
            "key group consumer min-idle-time id... [IDLE ms:int] [TIME unix-time-milliseconds:int] \
             [RETRYCOUNT count:int] [FORCE] [JUSTID] [LASTID lastid]",
        )
        .docs("5.0.0", "Gives a consumer the named pending entries, if they idled long enough."),
    Command::new("xautoclaim", AtLeast(6), Run::Keyed(xautoclaim))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Delete])])
        .tips(&["nondeterministic_output"])
        .syntax("key group consumer min-idle-time start [COUNT count:int] [JUSTID]")
        .docs("6.2.0", "Walks a pending list, and gives a consumer what idled long enough."),
]);

const BAD_COUNT: CommandError = CommandError::Fixed("ERR COUNT must be > 0");
const DEFAULT_COUNT: i64 = 100;
const MAX_COUNT: i64 = i64::MAX / 16;
/// `XAUTOCLAIM` looks at this many pending entries for each that it may claim.
const LOOKS_PER_CLAIM: usize = 10;

/// The terms on which entries change hands.
struct Claim {
    min_idle: Millis,
    delivered_at: Millis,
    count: Option<i64>,
    /// Whether entries that are not pending become so.
    is_forced: bool,
    /// Whether the reply has only IDs, which does not count as a delivery.
    just_id: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Attempt {
    Claimed,
    Refused,
    /// The entry is gone from the stream, and so it left the pending list.
    Dropped,
}

impl Claim {
    fn new(args: &Args, command: &str, now: Millis) -> Result<Self> {
        let min_idle = int_for(args, 4, "min-idle-time", command)?;
        Ok(Self { min_idle, delivered_at: now, count: None, is_forced: false, just_id: false })
    }

    /// Reads the options of `XCLAIM` from `index` on, and returns its `LASTID`.
    fn parse_options(&mut self, args: &Args, mut index: usize, now: Millis) -> Result<Id> {
        let mut last_id = Id::ZERO;
        while let Some(option) = args.get(index) {
            let takes_value = |name| args.is_option(index, name, 1);
            let value = |what| int_for(args, index + 1, what, "XCLAIM");
            let mut taken = 2;
            if args.is(index, "force") {
                (self.is_forced, taken) = (true, 1);
            } else if args.is(index, "justid") {
                (self.just_id, taken) = (true, 1);
            } else if takes_value("idle") {
                self.delivered_at = now.saturating_sub(value("IDLE option")?);
            } else if takes_value("time") {
                self.delivered_at = value("TIME option")?;
            } else if takes_value("retrycount") {
                self.count = Some(value("RETRYCOUNT option")?).filter(|&count| count >= 0);
            } else if takes_value("lastid") {
                last_id = ids::exact(args.bytes(index + 1))?;
            } else {
                let pieces = [b"ERR Unrecognized XCLAIM option '", option, b"'"];
                return Err(CommandError::quoting(&pieces));
            }
            index += taken;
        }
        Ok(last_id)
    }

    /// Replies with the entry if it is claimed.
    fn attempt(&self, visit: &mut Visit, log: &Log, id: Id, reply: &mut Reply) -> Attempt {
        let Some(entry) = log.get(id) else {
            return if visit.drop_pending(id) { Attempt::Dropped } else { Attempt::Refused };
        };
        let old_count = match visit.group.pending().get(&id) {
            Some(delivery) if delivery.has_idled(self.min_idle, visit.now) => delivery.count,
            None if self.is_forced => 1,
            _ => return Attempt::Refused,
        };
        let count = self.count.unwrap_or(old_count.saturating_add((!self.just_id).into()));
        visit.deliver(id, self.delivered_at, count);
        visit.note_activity();
        if self.just_id {
            reply.bulk(id.text());
        } else {
            reply_entry(reply, entry);
        }
        Attempt::Claimed
    }
}

fn int_for(args: &Args, index: usize, what: &str, command: &str) -> Result<i64> {
    let complaint = || format!("ERR Invalid {what} argument for {command}");
    args.int(index).map_err(|_| CommandError::formatted(complaint()))
}

fn xclaim(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let names = [1, 2, 3].map(|index| args.bytes(index));
    reporting_deeds(db, names, |db, deeds| claim_named(db, args, reply, deeds))
}

fn xautoclaim(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let names = [1, 2, 3].map(|index| args.bytes(index));
    reporting_deeds(db, names, |db, deeds| claim_idle(db, args, reply, deeds))
}

fn claim_named(
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    mut deeds: Option<&mut Deeds>,
) -> Result {
    let now = db.now();
    let latest = if db.applies_effects() { Millis::MAX } else { now };
    change_stream(hold_counted(db, args.bytes(1))?, |stream| {
        let (group, log) = named_group(stream, args)?;
        let mut claim = Claim::new(args, "XCLAIM", now)?;
        let ids = args.from(5).map_while(|id| ids::exact(id).ok());
        let last_id = claim.parse_options(args, 5 + ids.clone().count(), now)?;
        // A client's clock may differ from ours, so an impossible time is no error.
        if !(0..=latest).contains(&claim.delivered_at) {
            claim.delivered_at = now;
        }

        let mut is_changed = last_id > group.last_delivered;
        if is_changed && let Some(deeds) = &mut deeds {
            deeds.progress = Some(Progress::Skipped { last: last_id });
        }
        group.last_delivered = group.last_delivered.max(last_id);
        let mut visit = Visit::new(group, args.bytes(3), now, deeds);
        reply_array(reply, |reply| {
            ids.map(|id| claim.attempt(&mut visit, log, id, reply))
                .inspect(|&attempt| is_changed |= attempt != Attempt::Refused)
                .filter(|&attempt| attempt == Attempt::Claimed)
                .count()
        });
        Ok(visit.outcome(is_changed))
    })
}

fn claim_idle(
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    deeds: Option<&mut Deeds>,
) -> Result {
    let now = db.now();
    // Redis looks the key up first, and minds what it found last.
    let entry = hold_counted(db, args.bytes(1));
    let mut claim = Claim::new(args, "XAUTOCLAIM", now)?;
    let start = ids::start(args.bytes(5))?;
    let (mut count, mut index) = (DEFAULT_COUNT, 6);
    while index < args.len() {
        if args.is_option(index, "count", 1) {
            count = args.int_in(index + 1, 1..=MAX_COUNT).or(Err(BAD_COUNT))?;
            index += 2;
        } else if args.is(index, "justid") {
            claim.just_id = true;
            index += 1;
        } else {
            return Err(CommandError::Syntax);
        }
    }
    let limit = count as usize;
    change_stream(entry?, |stream| {
        let (group, log) = named_group(stream, args)?;
        let mut visit = Visit::new(group, args.bytes(3), now, deeds);
        let mut next = visit.group.pending().first_from(Included(&start)).map(|(id, _)| *id);
        let (mark, mut claimed, mut dropped) = (reply.mark(), 0, Vec::new());
        for _ in 0..limit * LOOKS_PER_CLAIM {
            let Some(id) = next.filter(|_| claimed + dropped.len() < limit) else { break };
            match claim.attempt(&mut visit, log, id, reply) {
                Attempt::Claimed => claimed += 1,
                Attempt::Dropped => dropped.push(id),
                Attempt::Refused => {}
            }
            next = visit.group.pending().first_from(Excluded(&id)).map(|(id, _)| *id);
        }
        reply.insert_at(mark, |reply| {
            reply.array(3);
            reply.bulk(next.unwrap_or(Id::ZERO).text());
            reply.array(claimed);
        });
        reply.bulks(dropped.iter().map(|id| id.text()));
        Ok(visit.outcome(claimed + dropped.len() > 0))
    })
}

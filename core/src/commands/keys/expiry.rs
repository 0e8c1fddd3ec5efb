//! Setting, reading and clearing the deadline of a key.

use super::generic;
use crate::Millis;
use crate::command::{Arity, Handler};
use crate::commands::deadline::{Condition, Unit};
use crate::commands::effects::report_deadline;
use crate::commands::prelude::*;
use crate::keyspace::Touch;

const NO_KEY: i64 = -2;
const NO_DEADLINE: i64 = -1;

pub const FAMILY: Family = generic(&[
    writer("expire", AtLeast(3), |db, args, reply| expire(db, args, reply, Unit::Ex, "expire"))
        .syntax("key seconds:int [NX | XX | GT | LT]")
        .docs("1.0.0", "Makes a key lapse after so many seconds."),
    writer("pexpire", AtLeast(3), |db, args, reply| expire(db, args, reply, Unit::Px, "pexpire"))
        .syntax("key milliseconds:int [NX | XX | GT | LT]")
        .docs("2.6.0", "Makes a key lapse after so many milliseconds."),
    writer("expireat", AtLeast(3), |db, args, reply| {
        expire(db, args, reply, Unit::ExAt, "expireat")
    })
    .syntax("key unix-time-seconds:time [NX | XX | GT | LT]")
    .docs("1.2.0", "Makes a key lapse at a Unix time in seconds."),
    writer("pexpireat", AtLeast(3), |db, args, reply| {
        expire(db, args, reply, Unit::PxAt, "pexpireat")
    })
    .syntax("key unix-time-milliseconds:time [NX | XX | GT | LT]")
    .docs("2.6.0", "Makes a key lapse at a Unix time in milliseconds."),
    writer("persist", Exactly(2), persist).syntax("key").docs("2.2.0", "Clears a key's deadline."),
    reader("ttl", |db, args, reply| tell(db, args, reply, Unit::Ex))
        .tips(&["nondeterministic_output"])
        .docs("1.0.0", "Tells how many seconds a key has left."),
    reader("pttl", |db, args, reply| tell(db, args, reply, Unit::Px))
        .tips(&["nondeterministic_output"])
        .docs("2.6.0", "Tells how many milliseconds a key has left."),
    reader("expiretime", |db, args, reply| tell(db, args, reply, Unit::ExAt))
        .docs("7.0.0", "Tells a key's deadline, as a Unix time in seconds."),
    reader("pexpiretime", |db, args, reply| tell(db, args, reply, Unit::PxAt))
        .docs("7.0.0", "Tells a key's deadline, as a Unix time in milliseconds."),
]);

const fn writer(name: &'static str, arity: Arity, handler: Handler) -> Command {
    Command::new(name, arity, Run::Keyed(handler))
        .flags(&[Write, Fast])
        .keys(const { &[Keys::at(1, &[RW, Update])] })
}

const fn reader(name: &'static str, handler: Handler) -> Command {
    Command::new(name, Exactly(2), Run::Keyed(handler))
        .flags(&[ReadOnly, Fast])
        .keys(const { &[Keys::at(1, &[RO, Read])] })
        .syntax("key")
}

fn expire(
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    unit: Unit,
    name: &'static str,
) -> Result {
    let (condition, now) = (Condition::parse(args.from(3))?, db.now());
    let deadline = unit.deadline(args.int(2)?, now, name)?;
    let is_past = deadline <= db.horizon();
    let mut entry = db.entry(args.bytes(1), if is_past { Event::Del } else { Event::Expire });
    let applies = entry.value().is_some_and(|value| condition.allows(value.deadline(), deadline));
    if applies && is_past {
        entry.remove();
    } else if applies {
        entry.set_deadline(Some(deadline));
    }
    drop(entry);
    report_deadline(db, args.bytes(1));
    reply.flag(applies);
    Ok(())
}

fn persist(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let mut entry = db.entry(args.bytes(1), Event::Persist);
    let had_deadline = entry.value().is_some_and(|value| value.deadline().is_some());
    if had_deadline {
        entry.set_deadline(None);
    }
    reply.flag(had_deadline);
    Ok(())
}

/// Replies with a key's deadline, or with the time left until then.
fn tell(db: &mut Keyspace, args: &Args, reply: &mut Reply, unit: Unit) -> Result {
    let now = db.now();
    reply.int(match db.read(args.bytes(1), Touch::No).map(|value| value.deadline()) {
        None => NO_KEY,
        Some(None) => NO_DEADLINE,
        Some(Some(deadline)) => match unit {
            Unit::Ex => nearest_second(deadline - now),
            Unit::Px => deadline - now,
            Unit::ExAt => nearest_second(deadline),
            Unit::PxAt => deadline,
        },
    });
    Ok(())
}

fn nearest_second(millis: Millis) -> i64 {
    millis / 1000 + i64::from(millis % 1000 >= 500)
}

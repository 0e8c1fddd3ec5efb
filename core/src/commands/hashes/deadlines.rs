//! Commands that set, read and clear the deadlines of a hash's fields.

use super::effects::{report_deadlines, report_fields};
use super::field_list::{Grammar, answer_each, trailing_fields};
use super::read;
use crate::Millis;
use crate::collections::hash::{FieldTtl, HashMut};
use crate::command::Handler;
use crate::commands::deadline::{Condition, Unit};
use crate::commands::prelude::*;

/// The latest deadline that Redis can give a field.
const MAX_DEADLINE: Millis = (1 << 46) - 1;

// What is answered for a field.
const NO_FIELD: i64 = -2;
const NO_DEADLINE: i64 = -1;
const REFUSED: i64 = 0;
const CHANGED: i64 = 1;
const DELETED: i64 = 2;

const NEGATIVE_TIME: CommandError = CommandError::Fixed("ERR invalid expire time, must be >= 0");
const MISSING_TIME: CommandError = CommandError::Fixed("ERR missing expire time");
const NO_FIELDS: CommandError =
    CommandError::Fixed("ERR FIELDS requires at least numfields and one field argument");
const NOT_POSITIVE: CommandError =
    CommandError::Fixed("ERR Parameter `numFields` should be greater than 0");
const INVALID_COUNT: CommandError = CommandError::Fixed("ERR invalid number of fields");
const TWO_CONDITIONS: CommandError = CommandError::Fixed("ERR Multiple condition flags specified");
const FXX_WITH_FNX: CommandError =
    CommandError::Fixed("ERR Only one of FXX or FNX arguments can be specified");

const UPDATES: &[Keys] = &[Keys::at(1, &[RW, Update])];

const fn setting(name: &'static str, handler: Handler, summary: &'static str) -> Command {
    Command::new(name, AtLeast(6), Run::Keyed(handler))
        .flags(&[Write, Fast])
        .keys(UPDATES)
        .docs("7.4.0", summary)
}

const fn reading(name: &'static str, handler: Handler, summary: &'static str) -> Command {
    Command::new(name, AtLeast(5), Run::Keyed(handler))
        .flags(&[ReadOnly, Fast])
        .keys(const { &[Keys::at(1, &[RO, Read])] })
        .syntax("key FIELDS numfields:int field...")
        .docs("7.4.0", summary)
}

pub const FAMILY: Family = super::family(&[
    setting(
        "hexpire",
        |db, args, reply| set_deadlines(db, args, reply, Unit::Ex, "hexpire"),
        "Makes fields of a hash lapse after some seconds.",
    )
    .syntax("key seconds:int [NX | XX | GT | LT] FIELDS numfields:int field..."),
    setting(
        "hpexpire",
        |db, args, reply| set_deadlines(db, args, reply, Unit::Px, "hpexpire"),
        "Makes fields of a hash lapse after some milliseconds.",
    )
    .syntax("key milliseconds:int [NX | XX | GT | LT] FIELDS numfields:int field..."),
    setting(
        "hexpireat",
        |db, args, reply| set_deadlines(db, args, reply, Unit::ExAt, "hexpireat"),
        "Makes fields of a hash lapse at a Unix time in seconds.",
    )
    .syntax("key unix-time-seconds:int [NX | XX | GT | LT] FIELDS numfields:int field..."),
    setting(
        "hpexpireat",
        |db, args, reply| set_deadlines(db, args, reply, Unit::PxAt, "hpexpireat"),
        "Makes fields of a hash lapse at a Unix time in milliseconds.",
    )
    .syntax("key unix-time-milliseconds:int [NX | XX | GT | LT] FIELDS numfields:int field..."),
    reading(
        "httl",
        |db, args, reply| read_deadlines(db, args, reply, |at, now| seconds(at - now)),
        "Tells how many seconds fields of a hash have left.",
    )
    .tips(&["nondeterministic_output"]),
    reading(
        "hpttl",
        |db, args, reply| read_deadlines(db, args, reply, |at, now| at - now),
        "Tells how many milliseconds fields of a hash have left.",
    )
    .tips(&["nondeterministic_output"]),
    reading(
        "hexpiretime",
        |db, args, reply| read_deadlines(db, args, reply, |at, _| seconds(at)),
        "Tells when fields of a hash lapse, as Unix times in seconds.",
    ),
    reading(
        "hpexpiretime",
        |db, args, reply| read_deadlines(db, args, reply, |at, _| at),
        "Tells when fields of a hash lapse, as Unix times in milliseconds.",
    ),
    Command::new("hpersist", AtLeast(5), Run::Keyed(hpersist))
        .flags(&[Write, Fast])
        .keys(UPDATES)
        .syntax("key FIELDS numfields:int field...")
        .docs("7.4.0", "Drops the deadlines of fields of a hash."),
    Command::new("hgetex", AtLeast(5), Run::Keyed(hgetex))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Read, Update])])
        .syntax(
            "key [EX seconds:int | PX milliseconds:int | EXAT unix-time-seconds:int \
             | PXAT unix-time-milliseconds:int | PERSIST] FIELDS numfields:int field...",
        )
        .docs("8.0.0", "Reads fields of a hash, and sets or drops their deadlines."),
    Command::new("hsetex", AtLeast(6), Run::Keyed(hsetex))
        .flags(&[Write, DenyOom, Fast])
        .keys(UPDATES)
        .syntax(
            "key [FNX | FXX] [EX seconds:int | PX milliseconds:int | EXAT unix-time-seconds:int \
             | PXAT unix-time-milliseconds:int | KEEPTTL] FIELDS numfields:int (field value)...",
        )
        .docs(
            "8.0.0",
            "Writes fields of a hash with a deadline, perhaps only if all or none exist.",
        ),
]);

/// What a command needs of the keyspace to read and set deadlines while it holds a hash.
#[derive(Clone, Copy)]
struct Clock {
    now: Millis,
    horizon: Millis,
    applies_effects: bool,
}

impl Clock {
    fn of(db: &Keyspace) -> Self {
        Self { now: db.now(), horizon: db.horizon(), applies_effects: db.applies_effects() }
    }

    fn deadline(self, amount: i64, unit: Unit, command: &'static str) -> Result<Millis> {
        if amount < 0 {
            return Err(NEGATIVE_TIME);
        }
        match unit.deadline(amount, self.now, command)? {
            deadline @ ..=MAX_DEADLINE => Ok(deadline),
            // Valkey has later ones. The latest here lies in the year 4199.
            _ if self.applies_effects => Ok(MAX_DEADLINE),
            _ => Err(CommandError::InvalidExpireTime(command)),
        }
    }

    /// A deadline that has come deletes its fields.
    fn event_of(self, deadline: Millis) -> Event {
        if deadline <= self.horizon { Event::HDel } else { Event::HExpire }
    }

    /// Gives a deadline to a field that exists, and returns the answer for it.
    fn expire(self, hash: &mut HashMut, name: &[u8], deadline: Millis) -> i64 {
        if deadline <= self.horizon {
            hash.remove(name);
            return DELETED;
        }
        hash.set_deadline(name, Some(deadline));
        CHANGED
    }
}

/// Drops the deadline of a field that exists, and returns the answer for it.
fn persist(hash: &mut HashMut, name: &[u8]) -> i64 {
    if hash.view().deadline(name).is_none() {
        return NO_DEADLINE;
    }
    hash.set_deadline(name, None);
    CHANGED
}

fn set_deadlines(
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    unit: Unit,
    command: &'static str,
) -> Result {
    let clock = Clock::of(db);
    let mut hash = HashMut::open(db, args.bytes(1), Event::HExpire)?;
    let deadline = clock.deadline(args.int(2)?, unit, command)?;
    let mut condition = Condition::empty();
    let grammar =
        Grammar { first: 3, width: 1, cut_short: (2, NO_FIELDS), bad_count: NOT_POSITIVE };
    let fields = grammar.parse(args, |at| {
        let Some(named) = Condition::named(args.bytes(at)) else { return Ok(0) };
        condition |= named;
        Ok(1)
    })?;
    if condition.bits().count_ones() > 1 {
        return Err(TWO_CONDITIONS);
    }
    hash.then(clock.event_of(deadline));
    hash.prepare_for_deadlines();
    answer_each(hash, args.within(fields.clone()), reply, |hash, name, reply| {
        let view = hash.view();
        reply.int(if view.get(name).is_none() {
            NO_FIELD
        } else if condition.is_empty() || condition.allows(view.deadline(name), deadline) {
            clock.expire(hash, name, deadline)
        } else {
            REFUSED
        });
    });
    report_deadlines(db, args.bytes(1), args.within(fields), Ttl::At(deadline));
    Ok(())
}

/// Rounds up, unlike `TTL`.
fn seconds(millis: Millis) -> i64 {
    (millis + 999) / 1000
}

/// `show` makes the answer of a deadline and the present time.
fn read_deadlines(
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    show: fn(Millis, Millis) -> i64,
) -> Result {
    let (now, horizon) = (db.now(), db.horizon());
    let (hash, names) = (read(db, args)?, trailing_fields(args)?);
    reply.array(names.len());
    for name in names {
        reply.int(match hash.deadline(name) {
            Some(deadline) if deadline > horizon => show(deadline, now),
            None if hash.get(name).is_some() => NO_DEADLINE,
            _ => NO_FIELD,
        });
    }
    Ok(())
}

fn hpersist(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let hash = HashMut::open(db, args.bytes(1), Event::HPersist)?;
    let fields = trailing_fields(args)?;
    answer_each(hash, fields.clone(), reply, |hash, name, reply| {
        reply.int(if hash.view().get(name).is_some() { persist(hash, name) } else { NO_FIELD });
    });
    report_deadlines(db, args.bytes(1), fields, Ttl::Clear);
    Ok(())
}

/// The option of `HGETEX` or `HSETEX` that says what becomes of the deadlines.
struct TtlOption {
    command: &'static str,
    /// The word for the one choice that takes no time, and what that means.
    timeless: (&'static str, Ttl),
    clock: Clock,
    chosen: Option<Ttl>,
}

impl TtlOption {
    /// Reads the option if it is at this index, and returns how many arguments it took.
    fn read(&mut self, args: &Args, at: usize) -> Result<usize> {
        let (unit, (word, ttl)) = (Unit::named(args.bytes(at)), self.timeless);
        if unit.is_none() && !args.is(at, word) {
            return Ok(0);
        }
        if self.chosen.is_some() {
            return Err(CommandError::formatted(format_args!(
                "ERR Only one of EX, PX, EXAT, PXAT or {word} arguments can be specified"
            )));
        }
        self.chosen = Some(match unit {
            None => ttl,
            Some(_) if at + 1 == args.len() => return Err(MISSING_TIME),
            Some(unit) => Ttl::At(self.clock.deadline(args.int(at + 1)?, unit, self.command)?),
        });
        Ok(1 + usize::from(unit.is_some()))
    }

    fn grammar(&self, width: usize) -> Grammar {
        let cut_short = (1, CommandError::WrongArity(self.command));
        Grammar { first: 2, width, cut_short, bad_count: INVALID_COUNT }
    }
}

fn hgetex(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let clock = Clock::of(db);
    let mut hash = HashMut::open(db, args.bytes(1), Event::HPersist)?;
    let mut ttl =
        TtlOption { command: "hgetex", timeless: ("PERSIST", Ttl::Clear), clock, chosen: None };
    let fields = ttl.grammar(1).parse(args, |at| ttl.read(args, at))?;
    if let Some(Ttl::At(deadline)) = ttl.chosen {
        hash.then(clock.event_of(deadline));
    }
    if ttl.chosen.is_some() {
        hash.prepare_for_deadlines();
    }
    answer_each(hash, args.within(fields.clone()), reply, |hash, name, reply| {
        let value = hash.view().get(name);
        reply.bulk_or_null(value);
        match value.and(ttl.chosen) {
            Some(Ttl::At(deadline)) => _ = clock.expire(hash, name, deadline),
            Some(Ttl::Clear) => _ = persist(hash, name),
            Some(Ttl::Keep) | None => {}
        }
    });
    if let Some(ttl) = ttl.chosen {
        report_deadlines(db, args.bytes(1), args.within(fields), ttl);
    }
    Ok(())
}

fn hsetex(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (clock, mut must_exist) = (Clock::of(db), None);
    let mut ttl =
        TtlOption { command: "hsetex", timeless: ("KEEPTTL", Ttl::Keep), clock, chosen: None };
    let fields = ttl.grammar(2).parse(args, |at| {
        let Some(wanted) = args.one_of(at, &[("fxx", true), ("fnx", false)]) else {
            return ttl.read(args, at);
        };
        if must_exist.replace(wanted).is_some() { Err(FXX_WITH_FNX) } else { Ok(1) }
    })?;
    let pairs = args.pairs(fields);
    let names = pairs.clone().map(|(name, _)| name);
    let mut hash = HashMut::open(db, args.bytes(1), Event::HSet)?;
    hash.reap(names.clone());
    let allowed = must_exist
        .is_none_or(|wanted| names.clone().all(|name| hash.view().get(name).is_some() == wanted));
    reply.flag(allowed);
    if !allowed {
        return Ok(());
    }
    let field_ttl = if ttl.chosen.is_some() { FieldTtl::Keep } else { FieldTtl::Clear };
    hash.set_all(pairs.clone(), field_ttl);
    if let Some(Ttl::At(deadline)) = ttl.chosen {
        hash.then(clock.event_of(deadline));
        hash.prepare_for_deadlines();
        names.for_each(|name| _ = clock.expire(&mut hash, name, deadline));
    }
    drop(hash);
    report_fields(db, args.bytes(1), pairs, ttl.chosen.unwrap_or(Ttl::Clear));
    Ok(())
}

//! Commands that write whole strings.

use std::ops::Range;

use super::expiry::{Expiry, put_expiring};
use super::guard::Guard;
use super::read::reply_with;
use crate::command::Access;
use crate::commands::deadline::Unit;
use crate::commands::effects::report_string;
use crate::commands::prelude::*;

const TO_EACH_SHARD: &[&str] = &["request_policy:multi_shard", "response_policy:all_succeeded"];

pub const FAMILY: Family = super::family(&[
    Command::new("set", AtLeast(3), Run::Keyed(set))
        .flags(&[Write, DenyOom])
        .keys(&[Keys::at(1, &[RW, Read, Update, Variable])])
        .key_finder(set_key)
        .syntax(
            "key value [NX | XX | IFEQ value | IFNE value | IFDEQ digest | IFDNE digest] [GET] \
             [EX seconds:int | PX milliseconds:int | EXAT unix-seconds:time \
             | PXAT unix-milliseconds:time | KEEPTTL]",
        )
        .docs("1.0.0", "Writes a string over whatever the key holds."),
    Command::new("setex", Exactly(4), Run::Keyed(setex))
        .flags(&[Write, DenyOom])
        .keys(&[Keys::at(1, &[OW, Update])])
        .syntax("key seconds:int value")
        .docs("2.0.0", "Writes a string that lasts some seconds."),
    Command::new("psetex", Exactly(4), Run::Keyed(psetex))
        .flags(&[Write, DenyOom])
        .keys(&[Keys::at(1, &[OW, Update])])
        .syntax("key milliseconds:int value")
        .docs("2.6.0", "Writes a string that lasts some milliseconds."),
    Command::new("setnx", Exactly(3), Run::Keyed(setnx))
        .flags(&[Write, DenyOom, Fast])
        .keys(&[Keys::at(1, &[OW, Insert])])
        .syntax("key value")
        .docs("1.0.0", "Writes a string unless the key exists."),
    Command::new("getset", Exactly(3), Run::Keyed(getset))
        .flags(&[Write, DenyOom, Fast])
        .keys(&[Keys::at(1, &[RW, Read, Update])])
        .syntax("key value")
        .docs("1.0.0", "Writes a string and answers with the one that it replaced."),
    Command::new("mset", AtLeast(3), Run::EachKey(mset, Merge::Ok))
        .flags(&[Write, DenyOom])
        .keys(&[Keys::range(1, -1, 2, &[OW, Update])])
        .tips(TO_EACH_SHARD)
        .syntax("(key value)...")
        .docs("1.0.1", "Writes several strings at one instant."),
    Command::new("msetnx", AtLeast(3), Run::Keyed(msetnx))
        .flags(&[Write, DenyOom])
        .keys(&[Keys::range(1, -1, 2, &[OW, Insert])])
        .syntax("(key value)...")
        .docs("1.0.1", "Writes several strings, or none if one of the keys exists."),
    Command::new("msetex", AtLeast(4), Run::Keyed(msetex))
        .flags(&[Write, DenyOom])
        .keys(&[Keys::counted(1, 2, &[OW, Update])])
        .tips(TO_EACH_SHARD)
        .syntax(
            "numkeys:int (key value)... [NX | XX] [EX seconds:int | PX milliseconds:int \
             | EXAT unix-seconds:time | PXAT unix-milliseconds:time | KEEPTTL]",
        )
        .docs("8.4.0", "Writes several strings with one deadline, all of them or none."),
]);

const BAD_KEY_COUNT: CommandError = CommandError::Fixed("ERR invalid numkeys value");
const TOO_FEW_PAIRS: CommandError = CommandError::Fixed("ERR wrong number of key-value pairs");

/// The options of `SET`, of which `MSETEX` takes some.
#[derive(Default)]
struct Options<'a> {
    /// `XX` or `NX`.
    must_exist: Option<bool>,
    guard: Option<(Guard, &'a [u8])>,
    wants_old: bool,
    expiry: Option<Expiry>,
}

impl<'a> Options<'a> {
    #[inline]
    fn parse(args: &Args<'a>, mut index: usize) -> Result<Self> {
        let mut options = Self::default();
        while index < args.len() {
            index += options.take(args, index)?;
        }
        Ok(options)
    }

    /// Notes the option at `index`, and returns how many arguments it takes up.
    #[inline]
    fn take(&mut self, args: &Args<'a>, index: usize) -> Result<usize> {
        if let Some(expiry) = Expiry::at(args, index, Expiry::KeepTtl) {
            self.expiry = Some(expiry.after(self.expiry)?);
            return Ok(expiry.width());
        }
        if args.is(index, "nx") && self.must_exist != Some(true) {
            self.must_exist = Some(false);
        } else if args.is(index, "xx") && self.must_exist != Some(false) {
            self.must_exist = Some(true);
        } else if args.is(index, "get") {
            self.wants_old = true;
        } else if let Some((guard, operand)) = Guard::at(args, index).zip(args.get(index + 1))
            // Redis refuses a guard after NX or XX, but takes those after a guard.
            && self.must_exist.is_none()
            && self.guard.is_none_or(|(earlier, _)| earlier == guard)
        {
            self.guard = Some((guard, operand));
            return Ok(2);
        } else {
            return Err(CommandError::Syntax);
        }
        Ok(1)
    }

    #[inline]
    fn ttl(&self, db: &Keyspace, args: &Args, command: &'static str) -> Result<Ttl> {
        self.expiry.map_or(Ok(Ttl::Clear), |expiry| expiry.ttl(args, db.now(), command))
    }
}

/// The two forms that most clients send skip the general parser.
fn set(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let ttl = match args.len() {
        3 => Ttl::Clear,
        5 if let Some(unit) = Unit::named(args.bytes(3)) => {
            Expiry::Timed(unit, 4).ttl(args, db.now(), "set")?
        }
        _ => return set_with_options(db, args, reply),
    };
    write(db, args, 2, ttl, reply);
    Ok(())
}

#[inline(never)]
fn set_with_options(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let options = Options::parse(args, 3)?;
    let (ttl, horizon) = (options.ttl(db, args, "set")?, db.horizon());
    let mut entry = db.overwrite(args.bytes(1), Kind::String, Event::Set);
    if options.wants_old {
        reply_with(entry.read_as(Kind::String)?, reply);
    }
    let mut is_admitted = options.must_exist.is_none_or(|must_exist| must_exist == entry.exists());
    if is_admitted && let Some((guard, operand)) = options.guard {
        // Redis counts a guard's look as a hit, and never as a miss.
        let old = if entry.exists() { entry.read_as(Kind::String)? } else { None };
        is_admitted = guard.admits(old.map(|old| old.bytes()), operand)?;
    }
    if is_admitted {
        put_expiring(&mut entry, Content::of_arg(args, 2), ttl, horizon);
    }
    if !options.wants_old {
        if is_admitted { reply.ok() } else { reply.null() }
    }
    Ok(())
}

fn set_key(args: &Args, visit: &mut dyn FnMut(usize, &'static [Access])) {
    let mut options = 3..args.len();
    if options.clone().any(|index| args.is(index, "get")) {
        visit(1, &[RW, Read, Update]);
    } else if options.any(|index| Guard::at(args, index).is_some()) {
        visit(1, &[RW, Update]);
    } else {
        visit(1, &[OW, Update]);
    }
}

fn setex(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let ttl = Expiry::Timed(Unit::Ex, 2).ttl(args, db.now(), "setex")?;
    write(db, args, 3, ttl, reply);
    Ok(())
}

fn psetex(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let ttl = Expiry::Timed(Unit::Px, 2).ttl(args, db.now(), "psetex")?;
    write(db, args, 3, ttl, reply);
    Ok(())
}

/// Writes the argument at index `value` to the command's key, whatever that holds.
#[inline(always)]
fn write(db: &mut Keyspace, args: &Args, value: usize, ttl: Ttl, reply: &mut Reply) {
    let horizon = db.horizon();
    let mut entry = db.overwrite(args.bytes(1), Kind::String, Event::Set);
    put_expiring(&mut entry, Content::of_arg(args, value), ttl, horizon);
    reply.ok();
}

fn setnx(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let mut entry = db.overwrite(args.bytes(1), Kind::String, Event::Set);
    let is_new = !entry.exists();
    if is_new {
        entry.put(Content::of_arg(args, 2), Ttl::Clear);
    }
    reply.flag(is_new);
    Ok(())
}

fn getset(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let mut entry = db.overwrite(args.bytes(1), Kind::String, Event::Set);
    reply_with(entry.read_as(Kind::String)?, reply);
    entry.put(Content::of_arg(args, 2), Ttl::Clear);
    Ok(())
}

fn mset(db: &mut Keyspace, args: &Args, key: usize, _: &mut Reply) -> usize {
    db.overwrite(args.bytes(key), Kind::String, Event::Set)
        .put(Content::of_arg(args, key + 1), Ttl::Clear);
    if let Some(effects) = db.effects() {
        report_string(effects, args.bytes(key), Word::of_arg(args, key + 1), Ttl::Clear);
    }
    0
}

fn msetnx(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    if args.len().is_multiple_of(2) {
        return Err(CommandError::WrongArity("msetnx"));
    }
    reply.flag(write_pairs(db, args, 1..args.len(), Some(false), Ttl::Clear));
    Ok(())
}

fn msetex(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let count = args.int_in(1, 1..=i32::MAX.into()).or(Err(BAD_KEY_COUNT))?;
    let end = 2 + 2 * count as usize;
    if end > args.len() {
        return Err(TOO_FEW_PAIRS);
    }
    let options = Options::parse(args, end)?;
    if options.wants_old || options.guard.is_some() {
        return Err(CommandError::Syntax);
    }
    let ttl = options.ttl(db, args, "msetex")?;
    reply.flag(write_pairs(db, args, 2..end, options.must_exist, ttl));
    Ok(())
}

/// Writes all the pairs or, if one of their keys fails `must_exist`, none. Tells which.
fn write_pairs(
    db: &mut Keyspace,
    args: &Args,
    pairs: Range<usize>,
    must_exist: Option<bool>,
    ttl: Ttl,
) -> bool {
    let keys = pairs.step_by(2);
    if let Some(must_exist) = must_exist
        && keys.clone().any(|key| db.entry(args.bytes(key), Event::Set).exists() != must_exist)
    {
        return false;
    }
    // Unlike SET, MSETEX announces the deadline first, and stores one that is past.
    let first_event = if let Ttl::At(_) = ttl { Event::ExpireOfNewValue } else { Event::Set };
    for key in keys {
        let mut entry = db.overwrite(args.bytes(key), Kind::String, first_event);
        entry.put(Content::of_arg(args, key + 1), ttl);
        if let Some(effects) = entry.effects() {
            report_string(effects, args.bytes(key), Word::of_arg(args, key + 1), ttl);
        }
        if first_event != Event::Set {
            entry.also(Event::Set);
        }
    }
    true
}

//! Commands that combine sets.

use std::ops::Range;

use super::write_member;
use crate::collections::set::Set;
use crate::collections::set::algebra::{Outcome, difference, intersection, union};
use crate::command::Handler;
use crate::commands::prelude::*;
use crate::store::KeyHasher;

const TOO_FEW_KEYS: CommandError =
    CommandError::Fixed("ERR Number of keys can't be greater than number of args");

type Operation = for<'a> fn(&mut [Set<'a>], &KeyHasher) -> Outcome<'a>;

const INTERSECTION: Operation = |sets, _| Outcome::Picked(intersection(sets).collect());
const UNION: Operation = |sets, hasher| union(sets, hasher);
const DIFFERENCE: Operation = |sets, hasher| difference(sets, hasher);

const fn replying(name: &'static str, handler: Handler, summary: &'static str) -> Command {
    Command::new(name, AtLeast(2), Run::Keyed(handler))
        .flags(&[ReadOnly])
        .keys(const { &[Keys::from(1, &[RO, Read])] })
        .tips(&["nondeterministic_output_order"])
        .syntax("key...")
        .docs("1.0.0", summary)
}

const fn storing(name: &'static str, handler: Handler, summary: &'static str) -> Command {
    Command::new(name, AtLeast(3), Run::Keyed(handler))
        .flags(&[Write, DenyOom])
        .keys(const { &[Keys::at(1, &[OW, Update]), Keys::from(2, &[RO, Read])] })
        .syntax("destination:key key...")
        .docs("1.0.0", summary)
}

pub const FAMILY: Family = super::family(&[
    replying(
        "sinter",
        |db, args, reply| combine(db, args, reply, INTERSECTION),
        "Reads the members that all the sets have.",
    ),
    replying(
        "sunion",
        |db, args, reply| combine(db, args, reply, UNION),
        "Reads the members that any of the sets has.",
    ),
    replying(
        "sdiff",
        |db, args, reply| combine(db, args, reply, DIFFERENCE),
        "Reads the members of the first set that none of the others has.",
    ),
    storing(
        "sinterstore",
        |db, args, reply| store(db, args, reply, INTERSECTION, Event::SInterStore),
        "Makes a set of the members that all the sets have.",
    ),
    storing(
        "sunionstore",
        |db, args, reply| store(db, args, reply, UNION, Event::SUnionStore),
        "Makes a set of the members that any of the sets has.",
    ),
    storing(
        "sdiffstore",
        |db, args, reply| store(db, args, reply, DIFFERENCE, Event::SDiffStore),
        "Makes a set of the members of the first set that none of the others has.",
    ),
    Command::new("sintercard", AtLeast(3), Run::Keyed(sintercard))
        .flags(&[ReadOnly])
        .keys(&[Keys::counted(1, 1, &[RO, Read])])
        .syntax("numkeys:int key... [LIMIT limit:int]")
        .docs("7.0.0", "Counts the members that all the sets have, up to a limit."),
]);

fn read_all<'a>(db: &'a mut Keyspace, args: &Args, keys: Range<usize>) -> Result<Vec<Set<'a>>> {
    let values = db.get_all(args.within(keys), &[Kind::Set])?;
    Ok(values.into_iter().map(Set::of).collect())
}

fn combine(db: &mut Keyspace, args: &Args, reply: &mut Reply, operation: Operation) -> Result {
    let hasher = db.hasher();
    let outcome = operation(&mut read_all(db, args, 1..args.len())?, &hasher);
    reply.set(outcome.count());
    outcome.iter().for_each(|member| write_member(member, reply));
    Ok(())
}

fn store(
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    operation: Operation,
    event: Event,
) -> Result {
    let (hasher, settings) = (db.hasher(), db.settings());
    let outcome = operation(&mut read_all(db, args, 2..args.len())?, &hasher);
    reply.count(outcome.count());
    let content = outcome.into_content(settings, &hasher);
    db.store(args.bytes(1), Kind::Set, content, event);
    Ok(())
}

fn sintercard(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let keys = args.counted_keys(1)?;
    if keys.end > args.len() {
        return Err(TOO_FEW_KEYS);
    }
    let mut limit = usize::MAX;
    for at in (keys.end..args.len()).step_by(2) {
        if !args.is_option(at, "limit", 1) {
            return Err(CommandError::Syntax);
        }
        limit = args.cardinality_limit(at + 1)?;
    }
    let mut sets = read_all(db, args, keys)?;
    reply.count(intersection(&mut sets).take(limit).count());
    Ok(())
}

//! Taking a value, with its deadline, to another key or another database.

use super::{database_number, generic};
use crate::commands::prelude::*;
use crate::keyspace::DbIndex;

const SAME_PLACE: CommandError =
    CommandError::Fixed("ERR source and destination objects are the same");

pub const FAMILY: Family = generic(&[
    Command::new("rename", Exactly(3), Run::Keyed(rename))
        .flags(&[Write])
        .keys(&[Keys::at(1, &[RW, Read, Delete]), Keys::at(2, &[OW, Update])])
        .syntax("key newkey:key")
        .docs("1.0.0", "Gives a key another name, replacing whatever had that name."),
    Command::new("renamenx", Exactly(3), Run::Keyed(renamenx))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Read, Delete]), Keys::at(2, &[OW, Insert])])
        .syntax("key newkey:key")
        .docs("1.0.0", "Gives a key another name, if that name is free."),
    Command::new("copy", AtLeast(3), Run::Keyed(copy))
        .flags(&[Write, DenyOom])
        .keys(&[Keys::at(1, &[RO, Read]), Keys::at(2, &[OW, Update])])
        .syntax("source:key destination:key [DB destination-db:int] [REPLACE]")
        .docs("6.2.0", "Duplicates a value and its deadline under another key."),
    Command::new("move", Exactly(3), Run::Keyed(move_to_database))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Read, Update])])
        .syntax("key db:int")
        .docs("1.0.0", "Takes a key to another database, if its name is free there."),
]);

fn rename(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (from, to) = (args.bytes(1), args.bytes(2));
    require(db, from)?;
    if from != to {
        change_name(db, from, to);
    }
    reply.ok();
    Ok(())
}

fn renamenx(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (from, to) = (args.bytes(1), args.bytes(2));
    require(db, from)?;
    let is_free = !exists(db, to);
    if is_free {
        change_name(db, from, to);
    }
    reply.flag(is_free);
    Ok(())
}

fn copy(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (from, to) = (args.bytes(1), args.bytes(2));
    let (mut target, mut replace) = (db.selected(), false);
    let mut at = 3;
    while at < args.len() {
        if args.is(at, "replace") {
            replace = true;
        } else if args.is_option(at, "db", 1) {
            at += 1;
            target = db.database(database_number(args, at)?)?;
        } else {
            return Err(CommandError::Syntax);
        }
        at += 1;
    }
    if from == to && target == db.selected() {
        return Err(SAME_PLACE);
    }
    let copies = db.get(from).is_some() && (replace || !exists_in(db, target, to));
    if copies && let Some(value) = db.peek(from).map(|value| value.duplicate()) {
        within(db, target, |db| db.overwrite(to, value.kind(), Event::CopyTo).attach(value));
    }
    reply.flag(copies);
    Ok(())
}

fn move_to_database(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    db.refuse_in_cluster("MOVE")?;
    let (key, target) = (args.bytes(1), db.database(database_number(args, 2)?)?);
    if target == db.selected() {
        return Err(SAME_PLACE);
    }
    let moves = exists(db, key) && !exists_in(db, target, key);
    if moves {
        relocate(db, (key, Event::MoveFrom), target, (key, Event::MoveTo));
    }
    reply.flag(moves);
    Ok(())
}

/// A writer's lookup, which counts as neither a hit nor a miss.
fn exists(db: &mut Keyspace, key: &[u8]) -> bool {
    db.entry(key, Event::Unannounced).exists()
}

fn exists_in(db: &mut Keyspace, other: DbIndex, key: &[u8]) -> bool {
    within(db, other, |db| exists(db, key))
}

/// Turns back afterwards, because the command is an effect in the database where it began.
fn within<T>(db: &mut Keyspace, other: DbIndex, work: impl FnOnce(&mut Keyspace) -> T) -> T {
    let selected = db.selected();
    db.select(other);
    let result = work(db);
    db.select(selected);
    result
}

fn require(db: &mut Keyspace, key: &[u8]) -> Result {
    if exists(db, key) { Ok(()) } else { Err(CommandError::NoSuchKey) }
}

fn change_name(db: &mut Keyspace, from: &[u8], to: &[u8]) {
    relocate(db, (from, Event::RenameFrom), db.selected(), (to, Event::RenameTo));
}

fn relocate(
    db: &mut Keyspace,
    (from, leaves): (&[u8], Event),
    target: DbIndex,
    (to, arrives): (&[u8], Event),
) {
    let source = db.selected();
    let value = db.entry(from, Event::Unannounced).take().expect("the key was just found");
    within(db, target, |db| {
        let mut entry = db.overwrite(to, value.kind(), arrives);
        entry.attach(value);
        // Redis tells of the new key before it tells of the old one's leaving.
        entry.announce(source.index(), from, leaves);
    });
}

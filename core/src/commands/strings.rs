//! String commands.

use super::prelude::*;
use crate::number::parse_int;

pub const FAMILY: Family = Family {
    group: "string",
    acl: &[Category::String],
    commands: &[
        Command::new("get", Exactly(2), Run::Keyed(get))
            .flags(&[ReadOnly, Fast])
            .keys(&[Keys::at(1, &[RO, Read])])
            .syntax("key")
            .docs("1.0.0", "Reads a string."),
        Command::new("incrby", Exactly(3), Run::Keyed(incrby))
            .flags(&[Write, DenyOom, Fast])
            .keys(&[Keys::at(1, &[RW, Read, Update])])
            .syntax("key increment:int")
            .docs("1.0.0", "Adds to an integer. A missing key counts as 0."),
        Command::new("mget", AtLeast(2), Run::EachKey(mget, Merge::Array))
            .flags(&[ReadOnly, Fast])
            .keys(&[Keys::from(1, &[RO, Read])])
            .tips(&["request_policy:multi_shard"])
            .syntax("key...")
            .docs("1.0.0", "Reads several strings at one instant."),
        Command::new("mset", AtLeast(3), Run::EachKey(mset, Merge::Ok))
            .flags(&[Write, DenyOom])
            .keys(&[Keys::range(1, -1, 2, &[OW, Update])])
            .tips(&["request_policy:multi_shard", "response_policy:all_succeeded"])
            .syntax("(key value)...")
            .docs("1.0.1", "Writes several strings at one instant."),
    ],
};

fn get(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    match db.get_as(args.bytes(1), Kind::String)? {
        Some(value) => value.reply(reply),
        None => reply.null(),
    }
    Ok(())
}

fn incrby(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let step = args.int(2)?;
    let mut entry = db.edit(args.bytes(1), Kind::String, Event::IncrBy)?;
    let old = entry.value().map_or(Some(0), |value| parse_int(value.bytes()));
    let new =
        old.ok_or(CommandError::NotAnInteger)?.checked_add(step).ok_or(CommandError::Overflow)?;
    entry.put(itoa::Buffer::new().format(new).as_bytes(), Ttl::Keep);
    reply.int(new);
    Ok(())
}

fn mget(db: &mut Keyspace, args: &Args, key: usize, reply: &mut Reply) -> usize {
    match db.get_as(args.bytes(key), Kind::String) {
        Ok(Some(value)) => value.reply(reply),
        _ => reply.null(),
    }
    1
}

fn mset(db: &mut Keyspace, args: &Args, key: usize, _: &mut Reply) -> usize {
    db.overwrite(args.bytes(key), Kind::String, Event::Set)
        .put(Content::of_arg(args, key + 1), Ttl::Clear);
    0
}

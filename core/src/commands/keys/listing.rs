//! Finding the keys of a database without knowing their names.

use super::{DANGEROUS, generic};
use crate::commands::prelude::*;
use crate::commands::scan::scan_database;
use crate::glob;

pub const FAMILY: Family = generic(&[
    Command::new("keys", Exactly(2), Run::EachShard(keys, Merge::Array))
        .flags(&[ReadOnly])
        .acl(DANGEROUS)
        .tips(&["request_policy:all_shards", "nondeterministic_output_order"])
        .syntax("pattern:pattern")
        .docs("1.0.0", "Lists every key that matches a pattern, in one walk of the database."),
    Command::new("scan", AtLeast(2), Run::Everywhere(scan))
        .flags(&[ReadOnly])
        .tips(&["nondeterministic_output", "request_policy:special", "response_policy:special"])
        .syntax("cursor:int [MATCH pattern:pattern] [COUNT count:int] [TYPE type]")
        .docs("2.8.0", "Lists the keys a few at a time, from cursor 0 until it is 0 again."),
    Command::new("randomkey", Exactly(1), Run::Everywhere(randomkey))
        .flags(&[ReadOnly])
        .tips(&["request_policy:all_shards", "response_policy:special", "nondeterministic_output"])
        .docs("1.0.0", "Picks a key at random."),
]);

fn keys(db: &mut Keyspace, args: &Args, _: usize, reply: &mut Reply) -> usize {
    let pattern = args.bytes(1);
    let matching = db.values().map(|value| value.key()).filter(|key| glob::matches(pattern, key));
    matching.inspect(|key| reply.bulk(key)).count()
}

fn scan(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    scan_database(args, reply, |page| db.scan(page.cursor, page.count, |value| page.key(value)))
}

fn randomkey(db: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    reply.bulk_or_null(db.random_key());
    Ok(())
}

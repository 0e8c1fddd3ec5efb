//! Counting, emptying and swapping whole databases.

use super::{DANGEROUS, database_number};
use crate::commands::prelude::*;
use crate::keyspace::Freeing;

const INVALID_FIRST: CommandError = CommandError::Fixed("ERR invalid first DB index");
const INVALID_SECOND: CommandError = CommandError::Fixed("ERR invalid second DB index");

pub const FAMILY: Family = Family {
    group: "server",
    acl: DANGEROUS,
    commands: &[
        Command::new("dbsize", Exactly(1), Run::EachShard(dbsize, Merge::Sum))
            .flags(&[ReadOnly, Fast])
            .acl(&[Category::Keyspace])
            .tips(&["request_policy:all_shards", "response_policy:agg_sum"])
            .docs("1.0.0", "Counts the keys of the selected database."),
        flush("flushdb", Run::Everywhere(flushdb)).docs("1.0.0", "Empties the selected database."),
        flush("flushall", Run::Everywhere(flushall)).docs("1.0.0", "Empties every database."),
        Command::new("swapdb", Exactly(3), Run::Everywhere(swapdb))
            .flags(&[Write, Fast])
            .syntax("index1:int index2:int")
            .docs("4.0.0", "Exchanges the contents of two databases, for every client at once."),
    ],
};

const fn flush(name: &'static str, run: Run) -> Command {
    Command::new(name, AtLeast(1), run)
        .flags(&[Write])
        .tips(&["request_policy:all_shards", "response_policy:all_succeeded"])
        .syntax("[ASYNC | SYNC]")
}

fn dbsize(db: &mut Keyspace, _: &Args, _: usize, _: &mut Reply) -> usize {
    db.key_count()
}

fn flushdb(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    db.flush(db.selected(), freeing(db, args)?);
    db.invalidate_everything();
    reply.ok();
    Ok(())
}

fn flushall(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    db.flush_all(freeing(db, args)?);
    db.invalidate_everything();
    reply.ok();
    Ok(())
}

fn freeing(db: &Keyspace, args: &Args) -> Result<Freeing> {
    match args.len() {
        1 if db.settings().lazyfree_lazy_user_flush => Ok(Freeing::InBackground),
        1 => Ok(Freeing::Now),
        2 if args.is(1, "sync") => Ok(Freeing::Now),
        2 if args.is(1, "async") => Ok(Freeing::InBackground),
        _ => Err(CommandError::Syntax),
    }
}

fn swapdb(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    db.refuse_in_cluster("SWAPDB")?;
    let first = database_number(args, 1).or(Err(INVALID_FIRST))?;
    let second = database_number(args, 2).or(Err(INVALID_SECOND))?;
    db.swap_databases(db.database(first)?, db.database(second)?);
    // Redis tells nobody, which leaves caches stale.
    db.invalidate_everything();
    reply.ok();
    Ok(())
}

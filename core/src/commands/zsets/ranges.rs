//! Reading, counting, copying and removing ranges, by rank, by score and by name.

use std::ops::Range;

use super::bounds::{Bounds, By};
use super::{COPIED, Scores, family, read};
use crate::collections::sorted::Direction::{self, Down, Up};
use crate::collections::sorted::{Limits, SortedSet, SortedSetMut};
use crate::command::Handler;
use crate::commands::prelude::*;

const LIMIT_BY_RANK: CommandError = CommandError::Fixed(
    "ERR syntax error, LIMIT is only supported in combination with either BYSCORE or BYLEX",
);
const SCORES_BY_LEX: CommandError =
    CommandError::Fixed("ERR syntax error, WITHSCORES not supported in combination with BYLEX");

const fn reader(name: &'static str, run: Handler) -> Command {
    Command::new(name, AtLeast(4), Run::Keyed(run))
        .flags(&[ReadOnly])
        .keys(const { &[Keys::at(1, &[RO, Read])] })
}

const fn counter(name: &'static str, run: Handler) -> Command {
    Command::new(name, Exactly(4), Run::Keyed(run))
        .flags(&[ReadOnly, Fast])
        .keys(const { &[Keys::at(1, &[RO, Read])] })
}

const fn remover(name: &'static str, run: Handler) -> Command {
    const SHRUNK: &[Keys] = &[Keys::at(1, &[RW, Delete])];
    Command::new(name, Exactly(4), Run::Keyed(run)).flags(&[Write]).keys(SHRUNK)
}

pub const FAMILY: Family = family(&[
    reader("zrange", |db, args, reply| list(db, args, reply, None))
        .syntax("key start stop [BYSCORE | BYLEX] [REV] [LIMIT offset:int count:int] [WITHSCORES]")
        .docs("1.2.0", "Lists the members between two ranks, scores or names."),
    reader("zrevrange", |db, args, reply| list(db, args, reply, Some((By::Rank, Down))))
        .syntax("key start:int stop:int [WITHSCORES]")
        .docs("1.2.0", "As ZRANGE with REV."),
    reader("zrangebyscore", |db, args, reply| list(db, args, reply, Some((By::Score, Up))))
        .syntax("key min:float max:float [WITHSCORES] [LIMIT offset:int count:int]")
        .docs("1.0.5", "As ZRANGE with BYSCORE."),
    reader("zrevrangebyscore", |db, args, reply| list(db, args, reply, Some((By::Score, Down))))
        .syntax("key max:float min:float [WITHSCORES] [LIMIT offset:int count:int]")
        .docs("2.2.0", "As ZRANGE with BYSCORE and REV."),
    reader("zrangebylex", |db, args, reply| list(db, args, reply, Some((By::Lex, Up))))
        .syntax("key min max [LIMIT offset:int count:int]")
        .docs("2.8.9", "As ZRANGE with BYLEX."),
    reader("zrevrangebylex", |db, args, reply| list(db, args, reply, Some((By::Lex, Down))))
        .syntax("key max min [LIMIT offset:int count:int]")
        .docs("2.8.9", "As ZRANGE with BYLEX and REV."),
    Command::new("zrangestore", AtLeast(5), Run::Keyed(zrangestore))
        .flags(&[Write, DenyOom])
        .keys(COPIED)
        .syntax("dst:key src:key min max [BYSCORE | BYLEX] [REV] [LIMIT offset:int count:int]")
        .docs("6.2.0", "Makes a sorted set of what ZRANGE would list."),
    counter("zcount", |db, args, reply| count(db, args, reply, By::Score))
        .syntax("key min:float max:float")
        .docs("2.0.0", "Counts the members between two scores."),
    counter("zlexcount", |db, args, reply| count(db, args, reply, By::Lex))
        .syntax("key min max")
        .docs("2.8.9", "Counts the members between two names, where all scores are equal."),
    remover("zremrangebyrank", |db, args, reply| remove(db, args, reply, By::Rank))
        .syntax("key start:int stop:int")
        .docs("2.0.0", "Deletes the members between two ranks."),
    remover("zremrangebyscore", |db, args, reply| remove(db, args, reply, By::Score))
        .syntax("key min:float max:float")
        .docs("1.2.0", "Deletes the members between two scores."),
    remover("zremrangebylex", |db, args, reply| remove(db, args, reply, By::Lex))
        .syntax("key min max")
        .docs("2.8.9", "Deletes the members between two names, where all scores are equal."),
]);

/// What the name of an older command says, and the options of `ZRANGE` otherwise do.
type Implied = Option<(By, Direction)>;

/// `key start stop [option...]`.
struct Query<'a> {
    key: &'a [u8],
    bounds: Bounds<'a>,
    direction: Direction,
    /// The steps of the walk that `LIMIT` keeps.
    steps: Range<usize>,
    with_scores: bool,
}

impl<'a> Query<'a> {
    /// Parses from the key, which is at `key_index`. Scores cannot be asked for after a destination.
    #[inline]
    fn parse(args: &Args<'a>, key_index: usize, implied: Implied) -> Result<Self> {
        let (mut by, mut direction) = implied.unzip();
        let (mut offset, mut count, mut with_scores) = (0, -1, false);
        let mut index = key_index + 3;
        while index < args.len() {
            if key_index == 1 && args.is(index, "withscores") {
                with_scores = true;
            } else if args.is_option(index, "limit", 2) {
                (offset, count) = (args.int(index + 1)?, args.int(index + 2)?);
                index += 2;
            } else if direction.is_none() && args.is(index, "rev") {
                direction = Some(Down);
            } else if by.is_none() && args.is(index, "byscore") {
                by = Some(By::Score);
            } else if by.is_none() && args.is(index, "bylex") {
                by = Some(By::Lex);
            } else {
                return Err(CommandError::Syntax);
            }
            index += 1;
        }
        let (by, direction) = (by.unwrap_or(By::Rank), direction.unwrap_or(Up));
        // As `usize`, a negative offset skips everything and a negative count keeps everything.
        let steps = match by {
            By::Rank if count != -1 => return Err(LIMIT_BY_RANK),
            By::Lex if with_scores => return Err(SCORES_BY_LEX),
            By::Rank => 0..usize::MAX,
            _ => offset as usize..(offset as usize).saturating_add(count as usize),
        };
        let bounds = Bounds::parse(args, key_index + 1, by, direction)?;
        Ok(Self { key: args.bytes(key_index), bounds, direction, steps, with_scores })
    }

    /// The ranks that it selects.
    #[inline]
    fn ranks(&self, set: SortedSet) -> Range<usize> {
        self.direction.part(self.bounds.ranks(set), self.steps.clone())
    }
}

fn list(db: &mut Keyspace, args: &Args, reply: &mut Reply, implied: Implied) -> Result {
    let query = Query::parse(args, 1, implied)?;
    let set = read(db, query.key)?;
    let members = set.range(query.ranks(set), query.direction);
    Scores::when(query.with_scores, reply).reply(members, reply);
    Ok(())
}

fn zrangestore(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (destination, query) = (args.bytes(1), Query::parse(args, 2, None)?);
    let limits = Limits::of(db);
    let set = read(db, query.key)?;
    let ranks = query.ranks(set);
    reply.count(ranks.len());
    let result = limits.build(set.range(ranks.clone(), Up));
    db.store(destination, Kind::SortedSet, result, Event::ZRangeStore);
    db.report_change(destination, |mut effects, stored| match stored {
        Some(_) => effects.report(by_rank(&effect!["ZRANGESTORE", destination, query.key], ranks)),
        None => effects.report(effect!["DEL", destination]),
    });
    Ok(())
}

/// An effect on some ranks. Among unequal scores, a search by name ends where the set's form has it.
fn by_rank<'w>(head: &[Word<'w>], ranks: Range<usize>) -> impl Iterator<Item = Word<'w>> + Clone {
    head.iter().copied().chain(effect![ranks.start as i64, ranks.end as i64 - 1])
}

fn count(db: &mut Keyspace, args: &Args, reply: &mut Reply, by: By) -> Result {
    reply.count(Bounds::parse(args, 2, by, Up)?.ranks(read(db, args.bytes(1))?).len());
    Ok(())
}

fn remove(db: &mut Keyspace, args: &Args, reply: &mut Reply, by: By) -> Result {
    let bounds = Bounds::parse(args, 2, by, Up)?;
    let event = match by {
        By::Rank => Event::ZRemRangeByRank,
        By::Score => Event::ZRemRangeByScore,
        By::Lex => Event::ZRemRangeByLex,
    };
    let mut set = SortedSetMut::open(db, args.bytes(1), event)?;
    let ranks = bounds.ranks(set.view());
    reply.count(ranks.len());
    set.remove_ranks(ranks.clone());
    drop(set);
    if let Some(mut effects) = db.effects().filter(|_| !ranks.is_empty()) {
        effects.report(by_rank(&effect!["ZREMRANGEBYRANK", args.bytes(1)], ranks));
    }
    Ok(())
}

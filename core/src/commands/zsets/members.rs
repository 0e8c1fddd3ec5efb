//! Adding, removing and looking up members, by name, at random or by a scan.

use fastrand::Rng;

use super::{Scores, family, read};
use crate::collections::sorted::{Scored, SortedSet, SortedSetMut};
use crate::commands::effects::is_hexadecimal;
use crate::commands::prelude::*;
use crate::commands::sampling::{Population, Sample};
use crate::commands::scan::scan_collection;
use crate::float::FloatText;

const NX_WITH_XX: CommandError =
    CommandError::Fixed("ERR XX and NX options at the same time are not compatible");
const CONFLICTING_COMPARISONS: CommandError =
    CommandError::Fixed("ERR GT, LT, and/or NX options at the same time are not compatible");
const INCR_OF_SEVERAL: CommandError =
    CommandError::Fixed("ERR INCR option supports a single increment-element pair");
const SUM_IS_NAN: CommandError = CommandError::Fixed("ERR resulting score is not a number (NaN)");

pub const FAMILY: Family = family(&[
    Command::new("zadd", AtLeast(4), Run::Keyed(zadd))
        .flags(&[Write, DenyOom, Fast])
        .keys(&[Keys::at(1, &[RW, Update])])
        .syntax("key [NX | XX] [GT | LT] [CH] [INCR] (score:float member)...")
        .docs("1.2.0", "Gives members their scores, adding those that are new."),
    Command::new("zincrby", Exactly(4), Run::Keyed(zincrby))
        .flags(&[Write, DenyOom, Fast])
        .keys(&[Keys::at(1, &[RW, Read, Update])])
        .syntax("key increment:float member")
        .docs("1.2.0", "Adds to a member's score. A missing member starts from 0."),
    Command::new("zrem", AtLeast(3), Run::Keyed(zrem))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Delete])])
        .syntax("key member...")
        .docs("1.2.0", "Takes members out of a sorted set by name."),
    Command::new("zcard", Exactly(2), Run::Keyed(zcard))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO])])
        .syntax("key")
        .docs("1.2.0", "Counts a sorted set's members."),
    Command::new("zscore", Exactly(3), Run::Keyed(zscore))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key member")
        .docs("1.2.0", "Reads a member's score."),
    Command::new("zmscore", AtLeast(3), Run::Keyed(zmscore))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key member...")
        .docs("6.2.0", "Reads the scores of several members."),
    Command::new("zrank", AtLeast(3), Run::Keyed(zrank))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key member [WITHSCORE]")
        .docs("2.0.0", "Tells how many members come before one."),
    Command::new("zrevrank", AtLeast(3), Run::Keyed(zrevrank))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key member [WITHSCORE]")
        .docs("2.0.0", "Tells how many members come after one."),
    Command::new("zrandmember", AtLeast(2), Run::Keyed(zrandmember))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .tips(&["nondeterministic_output"])
        .syntax("key [count:int [WITHSCORES]]")
        .docs("6.2.0", "Draws members by chance. A negative count lets them repeat."),
    Command::new("zscan", AtLeast(3), Run::Keyed(zscan))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .tips(&["nondeterministic_output"])
        .syntax("key cursor:int [MATCH pattern] [COUNT count:int]")
        .docs("2.8.0", "Lists a sorted set a part at a time, with its scores."),
]);

bitflags::bitflags! {
    /// The options of `ZADD`, of which `GEOADD` has some.
    #[derive(Clone, Copy)]
    pub struct AddOptions: u8 {
        const NX = 1 << 0;
        const XX = 1 << 1;
        const CH = 1 << 2;
        const GT = 1 << 3;
        const LT = 1 << 4;
        const INCR = 1 << 5;
    }
}

impl AddOptions {
    /// Reads those among `known` that follow the key. Returns them, and the index after the last.
    #[inline]
    pub fn parse(args: &Args, known: Self) -> (Self, usize) {
        let (mut options, mut index) = (Self::empty(), 2);
        while args.get(index).and_then(<[u8]>::first).is_some_and(u8::is_ascii_alphabetic)
            && let Some((_, option)) = known.iter_names().find(|(name, _)| args.is(index, name))
        {
            (options, index) = (options | option, index + 1);
        }
        (options, index)
    }

    #[inline]
    fn allow(self, old: Option<f64>, new: f64) -> bool {
        let Some(old) = old else { return !self.contains(Self::XX) };
        !(self.contains(Self::NX)
            || (self.contains(Self::GT) && new <= old)
            || (self.contains(Self::LT) && new >= old))
    }

    /// Adds members, and replies how many were new or, with `CH`, different.
    #[inline]
    pub fn add(self, db: &mut Keyspace, key: &[u8], new: &[Scored], reply: &mut Reply) -> Result {
        let mut set = SortedSetMut::open(db, key, Event::ZAdd)?;
        if !(self.contains(Self::XX) && set.view().is_empty()) {
            set.prepare_for(new.len());
        }
        let mut count = 0;
        for &Scored { score, member } in new {
            set.upsert(member, |old| {
                let is_allowed = self.allow(old, score);
                let counts = old.is_none_or(|old| old != score && self.contains(Self::CH));
                count += usize::from(is_allowed && counts);
                is_allowed.then_some(score)
            });
        }
        reply.count(count);
        Ok(())
    }

    /// Reports an [`Self::add`] by its scores, for a command whose own numbers may be read otherwise.
    pub fn report(self, db: &mut Keyspace, key: &[u8], new: &[Scored]) {
        db.report_change(key, |mut effects, _| {
            let options = self.iter_names().map(|(name, _)| name.into());
            let head: Vec<_> = effect!["ZADD", key].into_iter().chain(options).collect();
            let words = new.iter().flat_map(|one| [Word::Float(one.score), one.member.into()]);
            effects.report_each(&head, words, &[]);
        });
    }

    #[inline]
    fn increment(self, db: &mut Keyspace, key: &[u8], by: Scored, reply: &mut Reply) -> Result {
        let mut sum = None;
        SortedSetMut::open(db, key, Event::ZIncr)?.upsert(by.member, |old| {
            sum = Some(old.map_or(by.score, |old| old + by.score))
                .filter(|&new| self.allow(old, new));
            sum.filter(|sum| !sum.is_nan())
        });
        if sum.is_some_and(f64::is_nan) {
            return Err(SUM_IS_NAN);
        }
        if let Some(sum) = sum {
            db.report_change(key, |mut effects, _| {
                effects.report(effect!["ZADD", key, Word::Float(sum), by.member]);
            });
        }
        reply_score(sum, reply);
        Ok(())
    }
}

/// Members that were all parsed before any is added. A few need no allocation.
pub type Additions<'a> = smallvec::SmallVec<[Scored<'a>; 8]>;

fn zadd(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (options, first) = AddOptions::parse(args, AddOptions::all());
    let words = args.len() - first;
    if words == 0 || !words.is_multiple_of(2) {
        return Err(CommandError::Syntax);
    }
    if options.contains(AddOptions::NX | AddOptions::XX) {
        return Err(NX_WITH_XX);
    }
    if (options & (AddOptions::NX | AddOptions::GT | AddOptions::LT)).bits().count_ones() > 1 {
        return Err(CONFLICTING_COMPARISONS);
    }
    let scored = |index| Ok(Scored { score: args.float(index)?, member: args.bytes(index + 1) });
    match (options.contains(AddOptions::INCR), words) {
        (true, 2) => options.increment(db, args.bytes(1), scored(first)?, reply),
        (true, _) => Err(INCR_OF_SEVERAL),
        (false, _) => {
            let new: Additions =
                (first..args.len()).step_by(2).map(scored).collect::<Result<_>>()?;
            options.add(db, args.bytes(1), &new, reply)?;
            if db.effects().is_some() && args.from(first).step_by(2).any(is_hexadecimal) {
                options.report(db, args.bytes(1), &new);
            }
            Ok(())
        }
    }
}

fn zincrby(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    // Redis reads ZADD's options here too, and then finds no pair after them.
    if AddOptions::parse(args, AddOptions::all()).1 > 2 {
        return Err(CommandError::Syntax);
    }
    let by = Scored { score: args.float(2)?, member: args.bytes(3) };
    AddOptions::empty().increment(db, args.bytes(1), by, reply)
}

fn zrem(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let mut set = SortedSetMut::open(db, args.bytes(1), Event::ZRem)?;
    reply.count(args.from(2).filter(|member| set.remove(member)).count());
    Ok(())
}

fn zcard(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    reply.count(read(db, args.bytes(1))?.len());
    Ok(())
}

#[inline]
fn reply_score(score: Option<f64>, reply: &mut Reply) {
    match score {
        Some(score) => reply.double(score),
        None => reply.null(),
    }
}

fn zscore(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    reply_score(read(db, args.bytes(1))?.score(args.bytes(2)), reply);
    Ok(())
}

fn zmscore(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let set = read(db, args.bytes(1))?;
    reply.array(args.len() - 2);
    args.from(2).for_each(|member| reply_score(set.score(member), reply));
    Ok(())
}

fn zrank(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    rank(db, args, reply, "zrank", |rank, _| rank)
}

fn zrevrank(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    rank(db, args, reply, "zrevrank", |rank, len| len - 1 - rank)
}

#[inline]
fn rank(
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    name: &'static str,
    shown: fn(usize, usize) -> usize,
) -> Result {
    let with_score = match args.len() {
        3 => false,
        4 if args.is(3, "withscore") => true,
        4 => return Err(CommandError::Syntax),
        _ => return Err(CommandError::WrongArity(name)),
    };
    let set = read(db, args.bytes(1))?;
    match (set.rank(args.bytes(2)), with_score) {
        (Some((rank, _)), false) => reply.count(shown(rank, set.len())),
        (Some((rank, score)), true) => {
            reply.array(2);
            reply.count(shown(rank, set.len()));
            reply.double(score);
        }
        (None, false) => reply.null(),
        (None, true) => reply.null_array(),
    }
    Ok(())
}

impl<'a> Population for SortedSet<'a> {
    type Item = Scored<'a>;

    fn size(&self) -> usize {
        self.len()
    }

    fn items(&self) -> impl Iterator<Item = Scored<'a>> {
        self.iter()
    }

    fn draw(&self, rng: &mut Rng) -> Option<(usize, Scored<'a>)> {
        let rank = rng.usize(..self.len());
        Some((rank, self.get(rank)))
    }
}

fn zrandmember(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let sample = Sample::parse(db, args, Some("withscores"))?;
    let set = read(db, args.bytes(1))?;
    let scores = Scores::when(sample.with_values, reply);
    sample.reply(&set, reply, |scored, reply| scores.write(scored, reply))
}

fn zscan(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    scan_collection(db, args, reply, Kind::SortedSet, |value, page| {
        let set = SortedSet::of(Some(value));
        let SortedSet::Large(tree) = set else {
            for Scored { score, member } in set.iter() {
                page.pair(member, |reply| reply.bulk(FloatText::new(score)));
            }
            return 0;
        };
        tree.scan(page.cursor, page.count, |Scored { score, member }| {
            page.pair(member, |reply| reply_17_digits(score, reply));
        })
    })
}

/// C's `%.17g`, in which Redis prints scores only when it scans a large set.
fn reply_17_digits(score: f64, reply: &mut Reply) {
    if score.is_infinite() || (score.fract() == 0.0 && score.abs() < 1e17) {
        return reply.bulk(FloatText::new(score));
    }
    let scientific = format!("{score:.16e}");
    let (digits, exponent) = scientific.split_once('e').expect("it has an exponent");
    let trimmed = |digits: &str| digits.trim_end_matches('0').trim_end_matches('.').to_owned();
    reply.bulk(match exponent.parse::<i32>().expect("an exponent is a number") {
        exponent @ -4..17 => trimmed(&format!("{score:.*}", (16 - exponent) as usize)),
        exponent => format!("{}e{exponent:+03}", trimmed(digits)),
    });
}

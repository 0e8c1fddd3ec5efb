//! Unions, intersections and differences of sorted sets. A plain set counts as one whose scores are 1.
//!
//! Scores are combined from the smallest input to the largest, as in Redis: the order shows in rounding.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use super::{Scores, family};
use crate::collections::packed;
use crate::collections::set::{Member, Set};
use crate::collections::sorted::{Limits, Scored, SortedSet};
use crate::command::Handler;
use crate::commands::effects::{is_hexadecimal, report_outcome};
use crate::commands::prelude::*;
use crate::store::{KeyHasher, Value};
use Operation::{Difference, Intersection, Union};

const BAD_WEIGHT: CommandError = CommandError::Fixed("ERR weight value is not a float");

const fn reader(name: &'static str, run: Handler) -> Command {
    const INPUTS: &[Keys] = &[Keys::counted(1, 1, &[RO, Read])];
    Command::new(name, AtLeast(3), Run::Keyed(run)).flags(&[ReadOnly]).keys(INPUTS)
}

const fn writer(name: &'static str, run: Handler) -> Command {
    const KEYS: &[Keys] = &[Keys::at(1, &[OW, Update]), Keys::counted(2, 1, &[RO, Read])];
    Command::new(name, AtLeast(4), Run::Keyed(run)).flags(&[Write, DenyOom]).keys(KEYS)
}

const LISTED: &str = "numkeys:int key... [WEIGHTS weight:float...] \
    [AGGREGATE (SUM | MIN | MAX | COUNT)] [WITHSCORES]";
const STORED: &str = "destination:key numkeys:int key... [WEIGHTS weight:float...] \
    [AGGREGATE (SUM | MIN | MAX | COUNT)]";

pub const FAMILY: Family = family(&[
    reader("zunion", |db, args, reply| list(db, args, reply, Union))
        .syntax(LISTED)
        .docs("6.2.0", "Lists the members that any of the sets has, with their scores combined."),
    reader("zinter", |db, args, reply| list(db, args, reply, Intersection))
        .syntax(LISTED)
        .docs("6.2.0", "Lists the members that all the sets have, with their scores combined."),
    reader("zdiff", |db, args, reply| list(db, args, reply, Difference))
        .syntax("numkeys:int key... [WITHSCORES]")
        .docs("6.2.0", "Lists the members that only the first set has."),
    reader("zintercard", zintercard)
        .syntax("numkeys:int key... [LIMIT limit:int]")
        .docs("7.0.0", "Counts what ZINTER would list, up to a limit."),
    writer("zunionstore", |db, args, reply| store(db, args, reply, Union))
        .syntax(STORED)
        .docs("2.0.0", "Makes a sorted set of what ZUNION would list."),
    writer("zinterstore", |db, args, reply| store(db, args, reply, Intersection))
        .syntax(STORED)
        .docs("2.0.0", "Makes a sorted set of what ZINTER would list."),
    writer("zdiffstore", |db, args, reply| store(db, args, reply, Difference))
        .syntax("destination:key numkeys:int key...")
        .docs("6.2.0", "Makes a sorted set of what ZDIFF would list."),
]);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Union,
    Intersection,
    Difference,
}

/// What becomes of the result.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    Listed,
    Stored,
    Counted,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Aggregate {
    Sum,
    Min,
    Max,
    /// Sums the weights alone.
    Count,
}

impl Aggregate {
    const NAMES: [(&str, Self); 4] =
        [("sum", Self::Sum), ("min", Self::Min), ("max", Self::Max), ("count", Self::Count)];

    fn weigh(self, score: f64, weight: f64) -> f64 {
        if self == Self::Count { weight } else { score * weight }
    }

    fn combine(self, total: f64, next: f64) -> f64 {
        match self {
            Self::Sum | Self::Count => nan_as_zero(total + next),
            Self::Min if next < total => next,
            Self::Max if next > total => next,
            Self::Min | Self::Max => total,
        }
    }
}

fn nan_as_zero(score: f64) -> f64 {
    if score.is_nan() { 0.0 } else { score }
}

/// One key's members. At most one of its two sets has any.
struct Input<'a> {
    sorted: SortedSet<'a>,
    plain: Set<'a>,
    /// The digits of the members that `plain` holds as integers, as a packed sequence, once it is walked.
    digits: OnceCell<Vec<u8>>,
    weight: f64,
}

impl<'a> Input<'a> {
    fn of(value: Option<Value<'a>>) -> Self {
        let (sorted, plain) = match value.map(|value| value.kind()) {
            Some(Kind::Set) => (SortedSet::of(None), Set::of(value)),
            _ => (SortedSet::of(value), Set::of(None)),
        };
        Self { sorted, plain, digits: OnceCell::new(), weight: 1.0 }
    }

    fn len(&self) -> usize {
        self.sorted.len() + self.plain.len()
    }

    fn score(&self, member: &[u8]) -> Option<f64> {
        if self.sorted.is_empty() {
            return self.plain.contains(member).then_some(1.0);
        }
        self.sorted.score(member)
    }

    fn iter(&self) -> impl Iterator<Item = Scored<'_>> {
        let digits = self.digits.get_or_init(|| {
            let mut digits = Vec::new();
            for number in self.plain.iter().take_while(|member| matches!(member, Member::Int(_))) {
                number.with_bytes(|text| packed::push(&mut digits, text));
            }
            digits
        });
        let texts = self.plain.iter().map_while(|member| match member {
            Member::Text(text) => Some(text),
            Member::Int(_) => None,
        });
        let plain = packed::iter(digits).chain(texts);
        self.sorted.iter().chain(plain.map(|member| Scored { score: 1.0, member }))
    }
}

/// `numkeys key... [option...]`, with the keys looked up.
struct Request<'a> {
    operation: Operation,
    inputs: Vec<Input<'a>>,
    aggregate: Aggregate,
    with_scores: bool,
    limit: usize,
    hasher: KeyHasher,
}

impl<'a> Request<'a> {
    fn parse(
        db: &'a mut Keyspace,
        args: &Args,
        operation: Operation,
        output: Output,
    ) -> Result<Self> {
        let first = if output == Output::Stored { 3 } else { 2 };
        let count @ 1.. = args.int(first - 1)? else {
            let name = args.bytes(0).to_ascii_lowercase();
            let pieces: [&[u8]; 3] =
                [b"ERR at least 1 input key is needed for '", &name, b"' command"];
            return Err(CommandError::quoting(&pieces));
        };
        let keys = first..first + count as usize;
        if keys.end > args.len() {
            return Err(CommandError::Syntax);
        }
        let hasher = db.hasher();
        let values = db.get_all(args.within(keys.clone()), &[Kind::SortedSet, Kind::Set])?;
        let inputs = values.into_iter().map(Input::of).collect();
        let aggregate = Aggregate::Sum;
        let mut request =
            Self { operation, inputs, aggregate, with_scores: false, limit: usize::MAX, hasher };
        request.read_options(args, keys.end, output)?;
        if operation != Difference {
            request.inputs.sort_by_key(Input::len);
        }
        Ok(request)
    }

    fn read_options(&mut self, args: &Args, mut index: usize, output: Output) -> Result {
        let combines = self.operation != Difference && output != Output::Counted;
        while index < args.len() {
            let has = |word, operands| args.is_option(index, word, operands);
            if combines && has("weights", self.inputs.len()) {
                for input in &mut self.inputs {
                    index += 1;
                    input.weight = args.float(index).or(Err(BAD_WEIGHT))?;
                }
            } else if combines && has("aggregate", 1) {
                index += 1;
                self.aggregate =
                    args.one_of(index, &Aggregate::NAMES).ok_or(CommandError::Syntax)?;
            } else if output == Output::Listed && has("withscores", 0) {
                self.with_scores = true;
            } else if output == Output::Counted && has("limit", 1) {
                index += 1;
                self.limit = args.cardinality_limit(index)?;
            } else {
                return Err(CommandError::Syntax);
            }
            index += 1;
        }
        Ok(())
    }

    /// The members of the result, in order.
    fn result(&self) -> Vec<Scored<'_>> {
        let mut members = match self.operation {
            Union => self.union(),
            Intersection => self.intersection().collect(),
            Difference => self.difference(),
        };
        Scored::sort(&mut members);
        members
    }

    /// Keeps members in the order in which they came, which is often most of their final order.
    fn union(&self) -> Vec<Scored<'_>> {
        let largest = self.inputs.last().map_or(0, Input::len);
        let mut members: Vec<Scored> = Vec::with_capacity(largest);
        let mut places = HashMap::with_capacity_and_hasher(largest, self.hasher.clone());
        for input in &self.inputs {
            input.iter().for_each(|Scored { score, member }| {
                let score = nan_as_zero(self.aggregate.weigh(score, input.weight));
                let place = *places.entry(member).or_insert(members.len());
                match members.get_mut(place) {
                    Some(known) => known.score = self.aggregate.combine(known.score, score),
                    None => members.push(Scored { score, member }),
                }
            });
        }
        members
    }

    fn intersection(&self) -> impl Iterator<Item = Scored<'_>> {
        let (smallest, others) = self.inputs.split_first().expect("there is an input");
        smallest.iter().filter_map(|Scored { score, member }| {
            let first = nan_as_zero(self.aggregate.weigh(score, smallest.weight));
            let score = others.iter().try_fold(first, |total, other| {
                let next = self.aggregate.weigh(other.score(member)?, other.weight);
                Some(self.aggregate.combine(total, next))
            })?;
            Some(Scored { score, member })
        })
    }

    /// An input that is smaller than the first is walked, and any other is probed. So each costs
    /// only the shorter of the two lengths.
    fn difference(&self) -> Vec<Scored<'_>> {
        let (first, others) = self.inputs.split_first().expect("there is an input");
        let (walked, probed): (Vec<_>, Vec<_>) =
            others.iter().partition(|other| other.len() < first.len());
        let mut excluded = HashSet::with_hasher(self.hasher.clone());
        excluded.extend(walked.into_iter().flat_map(Input::iter).map(|scored| scored.member));
        let is_kept = |&Scored { member, .. }: &Scored| {
            !excluded.contains(member) && probed.iter().all(|other| other.score(member).is_none())
        };
        first.iter().filter(is_kept).collect()
    }
}

fn list(db: &mut Keyspace, args: &Args, reply: &mut Reply, operation: Operation) -> Result {
    let request = Request::parse(db, args, operation, Output::Listed)?;
    Scores::when(request.with_scores, reply).reply(request.result().into_iter(), reply);
    Ok(())
}

fn store(db: &mut Keyspace, args: &Args, reply: &mut Reply, operation: Operation) -> Result {
    let limits = Limits::of(db);
    let request = Request::parse(db, args, operation, Output::Stored)?;
    let (members, aggregate) = (request.result(), request.aggregate);
    reply.count(members.len());
    let result = limits.build(members.iter().copied());
    let event = match operation {
        Union => Event::ZUnionStore,
        Intersection => Event::ZInterStore,
        Difference => Event::ZDiffStore,
    };
    db.store(args.bytes(1), Kind::SortedSet, result, event);
    // Only Redis 8.8 and later know this aggregate.
    if aggregate == Aggregate::Count || args.from(3).any(is_hexadecimal) {
        report_outcome(db, args.bytes(1));
    }
    Ok(())
}

fn zintercard(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let request = Request::parse(db, args, Intersection, Output::Counted)?;
    reply.count(request.intersection().take(request.limit).count());
    Ok(())
}

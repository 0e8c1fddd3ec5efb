//! Bloom filters, with the replies and error texts of the RedisBloom module.

use std::ops::RangeInclusive;

use super::prelude::*;
use crate::collections::bloom::{Bloom, Parameters, Refusal};
use crate::command::{Arity, Handler};
use crate::keyspace::Entry;

const DEFAULTS: Parameters = Parameters { error_rate: 0.01, capacity: 100, expansion: Some(2) };
/// A rate above this is lowered to it.
const LAXEST_RATE: f64 = 0.25;
const CAPACITIES: RangeInclusive<i64> = 1..=1 << 30;
const EXPANSIONS: RangeInclusive<i64> = 0..=1 << 15;

const NOT_FOUND: CommandError = CommandError::Fixed("ERR not found");
const ALREADY_EXISTS: CommandError = CommandError::Fixed("ERR item exists");
const CANNOT_CREATE: CommandError = CommandError::Fixed("ERR could not create filter");
const CANNOT_GROW: CommandError = CommandError::Fixed("ERR problem inserting into filter");
const FULL: CommandError = CommandError::Fixed("ERR non scaling filter is full");
const UNKNOWN_FIELD: CommandError = CommandError::Fixed("Invalid information value");

// `BF.RESERVE` and `BF.INSERT` word the same complaints differently.
const BAD_RATE: CommandError = CommandError::Fixed("ERR bad error rate");
const BAD_CAPACITY: CommandError = CommandError::Fixed("ERR bad capacity");
const BAD_EXPANSION: CommandError = CommandError::Fixed("ERR bad expansion");
const NO_EXPANSION: CommandError = CommandError::Fixed("ERR no expansion");
const RATE_RANGE: CommandError =
    CommandError::Fixed("ERR error rate must be in the range (0.000000, 1.000000)");
const CAPACITY_RANGE: CommandError =
    CommandError::Fixed("ERR capacity must be in the range [1, 1073741824]");
const EXPANSION_RANGE: CommandError =
    CommandError::Fixed("ERR expansion must be in the range [0, 32768]");
const CANNOT_EXPAND: CommandError = CommandError::Fixed("Nonscaling filters cannot expand");
const INSERT_BAD_RATE: CommandError = CommandError::Fixed("Bad error rate");
const INSERT_BAD_CAPACITY: CommandError = CommandError::Fixed("Bad capacity");
const INSERT_BAD_EXPANSION: CommandError = CommandError::Fixed("Bad expansion");
const INSERT_UNKNOWN_OPTION: CommandError = CommandError::Fixed("Unknown argument received");

pub const FAMILY: Family = Family {
    group: "bf",
    acl: &[Category::Bloom],
    commands: &[
        writer("bf.reserve", AtLeast(4), reserve)
            .properties(&[Property::GrowsByNumber])
            .syntax("key error_rate:float capacity:int [EXPANSION expansion:int] [NONSCALING]")
            .docs(
                "1.0.0",
                "Creates a Bloom filter for so many items and this rate of false positives.",
            ),
        writer("bf.add", Exactly(3), add)
            .syntax("key item")
            .docs("1.0.0", "Adds an item to a Bloom filter, and tells whether it seems new."),
        writer("bf.madd", AtLeast(3), madd)
            .syntax("key item...")
            .docs("1.0.0", "Adds items to a Bloom filter, and tells of each whether it seems new."),
        writer("bf.insert", AtLeast(4), insert)
            .syntax(
                "key [CAPACITY capacity:int] [ERROR error:float] [EXPANSION expansion:int] \
                 [NOCREATE] [NONSCALING] ITEMS item...",
            )
            .docs(
                "1.0.0",
                "Adds items to a Bloom filter, and says how to create it if it is missing.",
            ),
        reader("bf.exists", Exactly(3), exists)
            .syntax("key item")
            .docs("1.0.0", "Tells whether an item may have been added. A no is certain."),
        reader("bf.mexists", AtLeast(3), mexists)
            .syntax("key item...")
            .docs("1.0.0", "Tells of each item whether it may have been added. A no is certain."),
        reader("bf.card", Exactly(2), card)
            .syntax("key")
            .docs("2.4.4", "Counts the items that seemed new when they were added."),
        reader("bf.info", AtLeast(2), info)
            .syntax("key [CAPACITY | SIZE | FILTERS | ITEMS | EXPANSION]")
            .docs("1.0.0", "Tells how large and how full a Bloom filter is."),
    ],
};

const fn writer(name: &'static str, arity: Arity, handler: Handler) -> Command {
    Command::new(name, arity, Run::Keyed(handler))
        .flags(&[Write, DenyOom])
        .keys(const { &[Keys::at(1, &[RW, Read, Insert])] })
}

const fn reader(name: &'static str, arity: Arity, handler: Handler) -> Command {
    Command::new(name, arity, Run::Keyed(handler))
        .flags(&[ReadOnly, Fast])
        .keys(const { &[Keys::at(1, &[RO, Read])] })
}

fn reserve(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let error_rate = error_rate(args.float(2).or(Err(BAD_RATE))?).ok_or(RATE_RANGE)?;
    let capacity = within(CAPACITIES, args.int(3).or(Err(BAD_CAPACITY))?).ok_or(CAPACITY_RANGE)?;
    let (mut factor, mut scales) = (None, true);
    let mut options = 4..args.len();
    while let Some(at) = options.next() {
        if args.is(at, "nonscaling") {
            scales = false;
        } else if args.is(at, "expansion") {
            let number = args.int(options.next().ok_or(NO_EXPANSION)?).or(Err(BAD_EXPANSION))?;
            factor = Some(within(EXPANSIONS, number).ok_or(EXPANSION_RANGE)?);
        } else {
            return Err(CommandError::Syntax);
        }
    }
    if !scales && factor.is_some_and(|factor| factor > 0) {
        return Err(CANNOT_EXPAND);
    }
    let mut entry = edit(db, args)?;
    if entry.exists() {
        return Err(ALREADY_EXISTS);
    }
    let parameters = Parameters { error_rate, capacity, expansion: expansion(factor, scales) };
    create(&mut entry, parameters)?;
    if let Some(mut effects) = entry.effects() {
        effects.report(reservation(args.bytes(1), parameters));
    }
    reply.ok();
    Ok(())
}

fn add(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let is_new = update(db, args, Some(DEFAULTS), |filter| filter.insert(args.bytes(2)))?;
    reply.bool(is_new.map_err(refused)?);
    Ok(())
}

fn madd(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    update(db, args, Some(DEFAULTS), |filter| add_each(filter, args.from(2), reply))
}

fn insert(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    const INCOMPLETE: CommandError = CommandError::WrongArity("bf.insert");
    let (mut parameters, mut factor, mut scales, mut creates) = (DEFAULTS, None, true, true);
    let mut rest = 2..args.len();
    loop {
        let at = rest.next().filter(|_| !rest.is_empty()).ok_or(INCOMPLETE)?;
        let mut int_within = |range| within(range, args.int(rest.next()?).ok()?);
        if args.is(at, "items") {
            break;
        } else if args.is(at, "nocreate") {
            creates = false;
        } else if args.is(at, "nonscaling") {
            scales = false;
        } else if args.is(at, "capacity") {
            parameters.capacity = int_within(CAPACITIES).ok_or(INSERT_BAD_CAPACITY)?;
        } else if args.is(at, "expansion") {
            factor = Some(int_within(EXPANSIONS).ok_or(INSERT_BAD_EXPANSION)?);
        } else if args.is(at, "error") {
            let rate = rest.next().and_then(|at| error_rate(args.float(at).ok()?));
            parameters.error_rate = rate.ok_or(INSERT_BAD_RATE)?;
        } else {
            return Err(INSERT_UNKNOWN_OPTION);
        }
    }
    parameters.expansion = expansion(factor, scales);
    let items = args.from(rest.start);
    update(db, args, creates.then_some(parameters), |filter| add_each(filter, items, reply))
}

fn exists(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    reply.bool(get(db, args)?.is_some_and(|filter| filter.contains(args.bytes(2))));
    Ok(())
}

fn mexists(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (filter, items) = (get(db, args)?, args.from(2));
    reply.array(items.len());
    items.for_each(|item| reply.bool(filter.is_some_and(|filter| filter.contains(item))));
    Ok(())
}

fn card(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    reply.count(get(db, args)?.map_or(0, Bloom::items) as usize);
    Ok(())
}

fn info(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    if args.len() > 3 {
        return Err(CommandError::WrongArity("bf.info"));
    }
    let filter = get(db, args)?.ok_or(NOT_FOUND)?;
    let all = [
        ("capacity", "Capacity", Some(filter.capacity())),
        ("size", "Size", Some(filter.size_bytes())),
        ("filters", "Number of filters", Some(filter.layer_count() as u64)),
        ("items", "Number of items inserted", Some(filter.items())),
        ("expansion", "Expansion rate", filter.expansion()),
    ];
    let fields = match args.len() {
        2 => &all[..],
        _ => {
            let named = all.iter().find(|(keyword, ..)| args.is(2, keyword));
            std::slice::from_ref(named.ok_or(UNKNOWN_FIELD)?)
        }
    };
    // In RESP2 a single field comes without its title.
    let has_titles = fields.len() > 1 || reply.is_resp3();
    if has_titles {
        reply.map(fields.len());
    } else {
        reply.array(1);
    }
    for &(_, title, number) in fields {
        if has_titles {
            reply.status(title);
        }
        match number {
            Some(number) => reply.count(number as usize),
            None => reply.null(),
        }
    }
    Ok(())
}

fn error_rate(rate: f64) -> Option<f64> {
    (rate > 0.0 && rate < 1.0).then_some(rate.min(LAXEST_RATE))
}

fn within(range: RangeInclusive<i64>, number: i64) -> Option<u64> {
    range.contains(&number).then_some(number as u64)
}

/// `EXPANSION 0` is another way to say `NONSCALING`.
fn expansion(factor: Option<u64>, scales: bool) -> Option<u64> {
    factor.or(DEFAULTS.expansion).filter(|&factor| scales && factor > 0)
}

fn get<'d>(db: &'d mut Keyspace, args: &Args) -> Result<Option<&'d Bloom>> {
    Ok(db.get_as(args.bytes(1), Kind::Bloom)?.and_then(|value| value.object()))
}

fn edit<'e>(db: &'e mut Keyspace, args: &Args<'e>) -> Result<Entry<'e>> {
    db.edit(args.bytes(1), Kind::Bloom, Event::Unannounced)
}

fn create(entry: &mut Entry, parameters: Parameters) -> Result {
    entry.put(Content::object(Bloom::new(parameters).ok_or(CANNOT_CREATE)?), Ttl::Clear);
    Ok(())
}

/// The effect that creates a filter. It leaves nothing to the defaults, which in Redis are configured.
fn reservation(key: &[u8], parameters: Parameters) -> impl Iterator<Item = Word<'_>> + Clone {
    let Parameters { error_rate, capacity, expansion } = parameters;
    let growth = if expansion.is_some() { "EXPANSION" } else { "NONSCALING" };
    let words = effect!["BF.RESERVE", key, Word::Float(error_rate), capacity as i64, growth];
    words.into_iter().chain(expansion.map(|factor| Word::Int(factor as i64)))
}

/// Lets `add` at the filter, after creating a missing one if there are parameters for that.
fn update<T>(
    db: &mut Keyspace,
    args: &Args,
    if_missing: Option<Parameters>,
    add: impl FnOnce(&mut Bloom) -> T,
) -> Result<T> {
    let mut entry = edit(db, args)?;
    if !entry.exists() {
        let parameters = if_missing.ok_or(NOT_FOUND)?;
        create(&mut entry, parameters)?;
        if let Some(mut effects) = entry.effects() {
            effects.report_aside(reservation(args.bytes(1), parameters));
        }
    }
    let filter: &mut Bloom = entry.object_mut().expect("a filter is an object");
    let items_before = filter.items();
    let outcome = add(filter);
    if filter.items() == items_before {
        entry.unchanged();
    }
    Ok(outcome)
}

/// Replies for each item in turn. The first that is refused gets an error, and ends the array.
fn add_each<'a>(filter: &mut Bloom, items: impl Iterator<Item = &'a [u8]>, reply: &mut Reply) {
    let (start, mut len) = (reply.mark(), 0);
    for item in items {
        len += 1;
        match filter.insert(item) {
            Ok(is_new) => reply.bool(is_new),
            Err(refusal) => {
                reply.error(&refused(refusal));
                break;
            }
        }
    }
    reply.insert_at(start, |reply| reply.array(len));
}

fn refused(refusal: Refusal) -> CommandError {
    match refusal {
        Refusal::Full => FULL,
        Refusal::TooLarge => CANNOT_GROW,
    }
}

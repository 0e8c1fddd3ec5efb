//! `SORT`: orders the elements of a list or of either kind of set, by themselves or by other keys.
//!
//! The elements are copied out first, because each key that a pattern names is a lookup of its own.

mod pattern;

use std::cmp::Ordering;
use std::ops::Range;

use smallvec::SmallVec;

use self::pattern::{Output, Template};
use super::effects::report_outcome;
use super::prelude::*;
use crate::collections::list::{self, List};
use crate::collections::packed;
use crate::collections::set::Set;
use crate::collections::sorted::{Direction, SortedSet};
use crate::command::{Access, Begin, Find};
use crate::float::parse_float;
use crate::slot::Slot;
use crate::store::Value;

const NOT_A_NUMBER: CommandError =
    CommandError::Fixed("ERR One or more scores can't be converted into double");

const READ: &[Access] = &[RO, Read];
const STORED: &[Access] = &[OW, Update];

const fn unknown(access: &'static [Access]) -> Keys {
    Keys { begin: Begin::Unknown, find: Find::Unknown, access }
}

pub const FAMILY: Family = Family {
    group: "generic",
    acl: &[Category::Set, Category::SortedSet, Category::List, Category::Dangerous],
    commands: &[
        Command::new("sort", AtLeast(2), Run::EverywhereIf(reaches_other_keys, sort))
            .flags(&[Write, DenyOom])
            .keys(&[Keys::at(1, READ), unknown(READ), unknown(STORED)])
            .key_finder(source_and_destination)
            .pattern_option(pattern_option)
            .syntax(
                "key [BY by-pattern:pattern] [LIMIT offset:int count:int] \
                 [GET get-pattern:pattern]... [ASC | DESC] [ALPHA] [STORE destination:key]",
            )
            .docs("1.0.0", "Orders a list, set or sorted set, by its elements or by other keys."),
        Command::new("sort_ro", AtLeast(2), Run::EverywhereIf(reaches_other_keys, sort_ro))
            .flags(&[ReadOnly])
            .keys(&[Keys::at(1, READ), unknown(READ)])
            .pattern_option(pattern_option)
            .syntax(
                "key [BY by-pattern:pattern] [LIMIT offset:int count:int] \
                 [GET get-pattern:pattern]... [ASC | DESC] [ALPHA]",
            )
            .docs("7.0.0", "As SORT, without STORE, so that a replica can run it."),
    ],
};

#[derive(Default)]
struct Options<'a> {
    by: Option<Template<'a>>,
    /// Set by a `BY` that names the same key for every element.
    keeps_order: bool,
    is_alphabetical: bool,
    is_descending: bool,
    offset: usize,
    count: Option<usize>,
    outputs: SmallVec<[Output<'a>; 2]>,
    /// The index of the argument after `STORE`.
    destination: Option<usize>,
    /// The first `BY` with a `*`, or `GET` of any kind.
    pattern_option: Option<&'static str>,
}

#[derive(PartialEq, Eq)]
enum Storing {
    Allowed,
    Refused,
}

impl<'a> Options<'a> {
    fn parse(args: &Args<'a>, storing: Storing) -> Result<Self> {
        let (mut options, mut index) = (Self::default(), 2);
        while index < args.len() {
            let takes = |word, operands| args.is_option(index, word, operands);
            if takes("asc", 0) || takes("desc", 0) {
                options.is_descending = takes("desc", 0);
            } else if takes("alpha", 0) {
                options.is_alphabetical = true;
            } else if takes("limit", 2) {
                options.offset = args.int(index + 1)?.try_into().unwrap_or(0);
                options.count = args.int(index + 2)?.try_into().ok();
                index += 2;
            } else if takes("store", 1) && storing == Storing::Allowed {
                index += 1;
                options.destination = Some(index);
            } else if takes("by", 1) {
                index += 1;
                options.by = Template::parse(args.bytes(index));
                options.keeps_order |= options.by.is_none();
                options.pattern_option = options.pattern_option.or(options.by.and(Some("BY")));
            } else if takes("get", 1) {
                options.pattern_option.get_or_insert("GET");
                index += 1;
                options.outputs.push(Output::parse(args.bytes(index)));
            } else {
                return Err(CommandError::Syntax);
            }
            index += 1;
        }
        if options.outputs.is_empty() {
            options.outputs.push(Output::Itself);
        }
        Ok(options)
    }

    fn templates(&self) -> impl Iterator<Item = &Template<'a>> {
        self.outputs.iter().filter_map(|output| match output {
            Output::Named(template) => Some(template),
            _ => None,
        })
    }

    /// In a cluster, patterns must keep to the slot of the key.
    fn keep_to_slot(&self, key: &[u8]) -> Result {
        let slot = Slot::of(key);
        let strays = |output: &Output| match output {
            Output::Itself => false,
            Output::Named(template) => !template.keeps_to(slot),
            Output::Null => true,
        };
        let option = if self.by.is_some_and(|by| !by.keeps_to(slot)) {
            "BY"
        } else if self.outputs.iter().any(strays) {
            "GET"
        } else {
            return Ok(());
        };
        Err(CommandError::formatted(format_args!(
            "ERR {option} option of SORT denied in Cluster mode when keys formed by the pattern \
             may be in different slots."
        )))
    }

    /// The ranks that `LIMIT` leaves of `len`.
    fn window(&self, len: usize) -> Range<usize> {
        let start = self.offset.min(len);
        start..start + self.count.unwrap_or(len).min(len - start)
    }
}

fn reaches_other_keys(args: &Args) -> bool {
    Options::parse(args, Storing::Allowed)
        .is_ok_and(|options| options.by.is_some() || options.templates().next().is_some())
}

fn pattern_option(args: &Args) -> Option<&'static str> {
    Options::parse(args, Storing::Allowed).ok()?.pattern_option
}

fn source_and_destination(args: &Args, visit: &mut dyn FnMut(usize, &'static [Access])) {
    visit(1, READ);
    if let Ok(Options { destination: Some(index), .. }) = Options::parse(args, Storing::Allowed) {
        visit(index, STORED);
    }
}

fn sort(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    run(db, args, reply, Options::parse(args, Storing::Allowed)?)
}

fn sort_ro(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    run(db, args, reply, Options::parse(args, Storing::Refused)?)
}

fn run(db: &mut Keyspace, args: &Args, reply: &mut Reply, mut options: Options) -> Result {
    if db.settings().is_clustered {
        options.keep_to_slot(args.bytes(1))?;
    }
    // A set's own order differs between servers, and must not reach a key or a script.
    let must_repeat = options.destination.is_some() || db.is_scripted;
    let source = db.get(args.bytes(1));
    if options.keeps_order && must_repeat && source.is_some_and(|set| set.kind() == Kind::Set) {
        (options.keeps_order, options.is_alphabetical, options.by) = (false, true, None);
    }
    let (copies, len) = copy_elements(source, &options)?;
    let mut elements = Vec::with_capacity(len);
    elements.extend(packed::iter(&copies));
    if !options.keeps_order {
        order(db, &mut elements, &options)?;
    }
    match options.destination {
        Some(index) => reply.count(store(db, args.bytes(index), &elements, &options)),
        None => answer(db, reply, &elements, &options),
    }
    Ok(())
}

/// Packs the elements to be ordered, and counts them. If they keep their order, that is only
/// those that are asked for, as they are asked for.
fn copy_elements(source: Option<Value>, options: &Options) -> Result<(Vec<u8>, usize)> {
    let (mut copies, mut count) = (Vec::with_capacity(256), 0);
    let mut copy = |element: &[u8]| {
        packed::push(&mut copies, element);
        count += 1;
    };
    let steps = |len| if options.keeps_order { options.window(len) } else { 0..len };
    let is_reversed = options.keeps_order && options.is_descending;
    let direction = if is_reversed { Direction::Down } else { Direction::Up };
    let ranks = |len| direction.part(0..len, steps(len));
    match source.map(|value| value.kind()) {
        None | Some(Kind::List) => {
            let list = List::of(source);
            let elements = list.range(ranks(list.len())).map(|element| element.bytes);
            if is_reversed { elements.rev().for_each(copy) } else { elements.for_each(copy) }
        }
        Some(Kind::SortedSet) => {
            let set = SortedSet::of(source);
            set.range(ranks(set.len()), direction).for_each(|scored| copy(scored.member));
        }
        Some(Kind::Set) => {
            let set = Set::of(source);
            let Range { start, end } = steps(set.len());
            set.iter().take(end).skip(start).for_each(|member| member.with_bytes(&mut copy));
        }
        Some(_) => return Err(CommandError::WrongType),
    }
    Ok((copies, count))
}

/// What an element is ordered by: a number, then a text, then the place where it was.
struct Weight<'a> {
    number: f64,
    text: &'a [u8],
    position: usize,
}

/// Sorts the elements, and keeps those within the limit.
fn order(db: &mut Keyspace, elements: &mut Vec<&[u8]>, options: &Options) -> Result {
    let mut weights = weigh(db, elements, options)?;
    let compare = |one: &Weight, other: &Weight| {
        let by_number = one.number.partial_cmp(&other.number).unwrap_or(Ordering::Equal);
        let ascending = by_number.then_with(|| one.text.cmp(other.text));
        let ordering = if options.is_descending { ascending.reverse() } else { ascending };
        ordering.then(one.position.cmp(&other.position))
    };
    // Only the window is sorted. Finding what belongs in it takes linear time.
    let window = options.window(weights.len());
    if window.end < weights.len() {
        weights.select_nth_unstable_by(window.end, compare);
    }
    if window.start > 0 {
        weights[..window.end].select_nth_unstable_by(window.start - 1, compare);
    }
    let weights = &mut weights[window];
    weights.sort_unstable_by(compare);
    *elements = weights.iter().map(|weight| elements[weight.position]).collect();
    Ok(())
}

fn weigh<'w>(
    db: &'w mut Keyspace,
    elements: &[&'w [u8]],
    options: &Options,
) -> Result<Vec<Weight<'w>>> {
    let mut weights = Vec::with_capacity(elements.len());
    for (position, &text) in elements.iter().enumerate() {
        let weight = match options.by {
            Some(template) => template.read(db, text).map(|weight| weight.bytes),
            None => Some(text),
        };
        let number = match (weight, options.is_alphabetical) {
            (Some(weight), false) => parse_float(weight).unwrap_or(f64::NAN),
            // A missing text goes before an empty one.
            (Some(_), true) => 1.0,
            (None, _) => 0.0,
        };
        weights.push(Weight { number, text, position });
    }
    // Redis reads every weight before it minds a bad one.
    if weights.iter().any(|weight| weight.number.is_nan()) {
        return Err(NOT_A_NUMBER);
    }
    if let Some(template) = options.by.filter(|_| options.is_alphabetical) {
        for weight in &mut weights {
            weight.text = template.peek(db, weight.text).map_or(&[], |text| text.bytes);
        }
    }
    Ok(weights)
}

fn answer(db: &mut Keyspace, reply: &mut Reply, elements: &[&[u8]], options: &Options) {
    reply.array(elements.len() * options.outputs.len());
    for &element in elements {
        for output in &options.outputs {
            match output.of(element, |template| template.read(db, element)) {
                Some(found) => found.reply(reply),
                None => reply.null(),
            }
        }
    }
}

/// Stores the outputs as a list, with an empty string for each null, and returns its length.
fn store(db: &mut Keyspace, key: &[u8], elements: &[&[u8]], options: &Options) -> usize {
    for element in elements {
        options.templates().for_each(|template| _ = template.read(db, element));
    }
    let (lookups, width) = (&*db, options.outputs.len());
    let outputs = (0..elements.len() * width).map(|at| {
        let (element, output) = (elements[at / width], options.outputs[at % width]);
        output.of(element, |template| template.peek(lookups, element)).unwrap_or(b""[..].into())
    });
    let (len, content) = (outputs.len(), list::build(outputs, db.settings()));
    db.store(key, Kind::List, content, Event::SortStore);
    // Equal weights keep a set's own order, and a field that has lapsed counts as missing.
    report_outcome(db, key);
    len
}

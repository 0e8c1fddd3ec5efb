//! Finding the members within a circle or a box: `GEOSEARCH`, and the `GEORADIUS` commands before it.

use std::cmp::Ordering;

use super::area::{Area, Shape};
use super::grid::Point;
use super::polygon::Polygon;
use super::{parse_point, parse_unit, reply_distance, reply_point};
use crate::collections::sorted::{Direction, Limits, Scored, SortedSet};
use crate::command::{Access, Begin};
use crate::commands::effects::report_outcome;
use crate::commands::prelude::*;
use crate::commands::zsets::{COPIED, read};

const NO_SUCH_MEMBER: CommandError =
    CommandError::Fixed("ERR could not decode requested zset member");
const BAD_RADIUS: CommandError = CommandError::Fixed("ERR need numeric radius");
const BAD_WIDTH: CommandError = CommandError::Fixed("ERR need numeric width");
const BAD_HEIGHT: CommandError = CommandError::Fixed("ERR need numeric height");
const NEGATIVE_RADIUS: CommandError = CommandError::Fixed("ERR radius cannot be negative");
const NEGATIVE_SIDE: CommandError = CommandError::Fixed("ERR height or width cannot be negative");
const BAD_COUNT: CommandError = CommandError::Fixed("ERR COUNT must be > 0");
const ANY_WITHOUT_COUNT: CommandError =
    CommandError::Fixed("ERR the ANY argument requires COUNT argument");

const DESTINATION: &[Access] = &[OW, Update];

/// The source, and the destinations that may follow their keywords from `first` on.
const fn radius_keys(first: usize) -> [Keys; 3] {
    let destination = Keys::at(0, DESTINATION);
    [
        Keys::at(1, &[RO, Read]),
        Keys { begin: Begin::Keyword("STORE", first), ..destination },
        Keys { begin: Begin::Keyword("STOREDIST", first), ..destination },
    ]
}

/// The specifications find only the first use of each keyword, but it is the last that counts.
fn find_radius_keys(args: &Args, visit: &mut dyn FnMut(usize, &'static [Access])) {
    visit(1, &[RO, Read]);
    let mut index = 5;
    while index + 1 < args.len() {
        if args.is(index, "store") || args.is(index, "storedist") {
            index += 1;
            visit(index, DESTINATION);
        }
        index += 1;
    }
}

macro_rules! radius_syntax {
    ($center:literal $(, $store:ident)?) => {
        concat!(
            "key ", $center, " radius:float (M | KM | FT | MI) [WITHCOORD] [WITHDIST] [WITHHASH] ",
            "[COUNT count:int [ANY]] [ASC | DESC]" $(, radius_syntax!($store))?
        )
    };
    (store) => {
        " [STORE storekey:key | STOREDIST storedistkey:key]"
    };
}

macro_rules! search_syntax {
    ($keys:literal, $output:literal) => {
        concat!(
            $keys,
            " (FROMMEMBER member | FROMLONLAT longitude:float latitude:float) ",
            "(BYRADIUS radius:float (M | KM | FT | MI) | ",
            "BYBOX width:float height:float (M | KM | FT | MI)) ",
            "[ASC | DESC] [COUNT count:int [ANY]] ",
            $output
        )
    };
}

pub const FAMILY: Family = Family {
    commands: &[
        Command::new("geosearch", AtLeast(7), Run::Keyed(geosearch))
            .flags(&[ReadOnly])
            .keys(&[Keys::at(1, &[RO, Read])])
            .syntax(search_syntax!("key", "[WITHCOORD] [WITHDIST] [WITHHASH]"))
            .docs("6.2.0", "Lists the members within a circle or a box."),
        Command::new("geosearchstore", AtLeast(8), Run::Keyed(geosearchstore))
            .flags(&[Write, DenyOom])
            .keys(COPIED)
            .syntax(search_syntax!("destination:key source:key", "[STOREDIST]"))
            .docs("6.2.0", "Makes a sorted set of what GEOSEARCH would list."),
        Command::new("georadius", AtLeast(6), Run::Keyed(georadius))
            .flags(&[Write, DenyOom])
            .keys(&radius_keys(6))
            .key_finder(find_radius_keys)
            .syntax(radius_syntax!("longitude:float latitude:float", store))
            .docs("3.2.0", "Lists or stores the members within a circle around a point."),
        Command::new("georadius_ro", AtLeast(6), Run::Keyed(georadius_ro))
            .flags(&[ReadOnly])
            .keys(&[Keys::at(1, &[RO, Read])])
            .syntax(radius_syntax!("longitude:float latitude:float"))
            .docs("3.2.10", "As GEORADIUS, but cannot store."),
        Command::new("georadiusbymember", AtLeast(5), Run::Keyed(georadiusbymember))
            .flags(&[Write, DenyOom])
            .keys(&radius_keys(5))
            .key_finder(find_radius_keys)
            .syntax(radius_syntax!("member", store))
            .docs("3.2.0", "Lists or stores the members within a circle around one of them."),
        Command::new("georadiusbymember_ro", AtLeast(5), Run::Keyed(georadiusbymember_ro))
            .flags(&[ReadOnly])
            .keys(&[Keys::at(1, &[RO, Read])])
            .syntax(radius_syntax!("member"))
            .docs("3.2.10", "As GEORADIUSBYMEMBER, but cannot store."),
    ],
    ..super::FAMILY
};

fn geosearch(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    search(db, args, reply, Origin::Options, Storing::Never)
}

fn geosearchstore(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    search(db, args, reply, Origin::Options, Storing::Always)
}

fn georadius(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    search(db, args, reply, Origin::Point, Storing::OnRequest)
}

fn georadius_ro(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    search(db, args, reply, Origin::Point, Storing::Never)
}

fn georadiusbymember(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    search(db, args, reply, Origin::Member, Storing::OnRequest)
}

fn georadiusbymember_ro(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    search(db, args, reply, Origin::Member, Storing::Never)
}

/// What gives a search its center.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Origin {
    Point,
    Member,
    Options,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Storing {
    Never,
    OnRequest,
    Always,
}

#[derive(Default)]
struct Query<'a> {
    /// How the center was given. There still is none if it is a member of a missing key.
    origin: Option<Origin>,
    center: Option<Point>,
    shape: Option<Shape>,
    /// Whether the command is an effect, which alone may have a polygon in the place of a shape.
    is_effect: bool,
    polygon: Option<Polygon>,
    unit_meters: f64,
    order: Option<Direction>,
    count: Option<usize>,
    any: bool,
    with_distance: bool,
    with_hash: bool,
    with_point: bool,
    destination: Option<&'a [u8]>,
    stores_distance: bool,
}

/// A member inside the area, and its distance in the query's unit.
type Hit<'a> = (Scored<'a>, f64);

fn search(
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    origin: Origin,
    storing: Storing,
) -> Result {
    let (limits, is_effect) = (Limits::of(db), db.applies_effects());
    let set = read(db, args.bytes(if storing == Storing::Always { 2 } else { 1 }))?;
    let query = Query::parse(args, set, origin, storing, is_effect)?;
    let hits = query.hits(set);
    let Some(destination) = query.destination else {
        query.reply(&hits, reply);
        return Ok(());
    };
    reply.count(hits.len());
    let stored =
        |(scored, score)| if query.stores_distance { Scored { score, ..scored } } else { scored };
    let mut members: Vec<_> = hits.into_iter().map(stored).collect();
    Scored::sort(&mut members);
    let result = limits.build(members.iter().copied());
    let event =
        if origin == Origin::Options { Event::GeoSearchStore } else { Event::GeoRadiusStore };
    db.store(destination, Kind::SortedSet, result, event);
    // The last bits of a distance differ between math libraries.
    report_outcome(db, destination);
    Ok(())
}

impl<'a> Query<'a> {
    fn parse(
        args: &Args<'a>,
        set: SortedSet,
        origin: Origin,
        storing: Storing,
        is_effect: bool,
    ) -> Result<Self> {
        let destination = (storing == Storing::Always).then(|| args.bytes(1));
        let mut query = Self { destination, is_effect, ..Self::default() };
        let mut index = match origin {
            Origin::Options => 2 + usize::from(destination.is_some()),
            Origin::Point => {
                let next = query.read_point(args, 2)?;
                query.read_radius(args, next)?
            }
            // Redis does not look at the radius around a member of a missing key.
            Origin::Member if set.is_empty() => 5,
            Origin::Member => {
                let next = query.read_member(args, 2, set)?;
                query.read_radius(args, next)?
            }
        };
        while index < args.len() {
            index = match query.read_output_option(args, index, storing)? {
                Some(next) => next,
                None if origin == Origin::Options => query.read_area_option(args, index, set)?,
                None => return Err(CommandError::Syntax),
            };
        }
        query.check(args, origin)?;
        Ok(query)
    }

    // Each `read_` method starts at an index, and returns the one after what it read.

    fn read_point(&mut self, args: &Args, index: usize) -> Result<usize> {
        (self.origin, self.center) = (Some(Origin::Point), Some(parse_point(args, index)?));
        Ok(index + 2)
    }

    fn read_member(&mut self, args: &Args, index: usize, set: SortedSet) -> Result<usize> {
        self.origin = Some(Origin::Member);
        self.center = set.score(args.bytes(index)).map(Point::of_score);
        if self.center.is_none() && !set.is_empty() { Err(NO_SUCH_MEMBER) } else { Ok(index + 1) }
    }

    fn read_radius(&mut self, args: &Args, index: usize) -> Result<usize> {
        let radius = args.float(index).or(Err(BAD_RADIUS))?;
        if radius < 0.0 {
            return Err(NEGATIVE_RADIUS);
        }
        self.unit_meters = parse_unit(args, index + 1)?;
        self.shape = Some(Shape::Circle { radius: radius * self.unit_meters });
        Ok(index + 2)
    }

    fn read_box(&mut self, args: &Args, index: usize) -> Result<usize> {
        let sides =
            [args.float(index).or(Err(BAD_WIDTH))?, args.float(index + 1).or(Err(BAD_HEIGHT))?];
        if sides.iter().any(|&side| side < 0.0) {
            return Err(NEGATIVE_SIDE);
        }
        self.unit_meters = parse_unit(args, index + 2)?;
        let [half_width, half_height] = sides.map(|side| side * self.unit_meters / 2.0);
        self.shape = Some(Shape::Box { half_width, half_height });
        Ok(index + 3)
    }

    fn read_area_option(&mut self, args: &Args, index: usize, set: SortedSet) -> Result<usize> {
        let has = |word, operands| args.is_option(index, word, operands);
        if has("frommember", 1) && self.origin != Some(Origin::Point) {
            self.read_member(args, index + 1, set)
        } else if has("fromlonlat", 2) && self.origin != Some(Origin::Member) {
            self.read_point(args, index + 1)
        } else if has("byradius", 2) && !matches!(self.shape, Some(Shape::Box { .. })) {
            self.read_radius(args, index + 1)
        } else if has("bybox", 3) && !matches!(self.shape, Some(Shape::Circle { .. })) {
            self.read_box(args, index + 1)
        } else if has("bypolygon", 1) && self.is_effect {
            let (polygon, next) = Polygon::parse(args, index + 1)?;
            (self.center, self.unit_meters) = (Some(polygon.center()), 1.0);
            self.polygon = Some(polygon);
            Ok(next)
        } else {
            Err(CommandError::Syntax)
        }
    }

    /// Returns nothing if the word is no such option.
    fn read_output_option(
        &mut self,
        args: &Args<'a>,
        index: usize,
        storing: Storing,
    ) -> Result<Option<usize>> {
        let (is, operand) = (|word| args.is(index, word), args.get(index + 1));
        if is("count") && operand.is_some() {
            let count @ 1.. = args.int(index + 1)? else { return Err(BAD_COUNT) };
            self.count = Some(count as usize);
            return Ok(Some(index + 2));
        }
        if storing == Storing::OnRequest && (is("store") || is("storedist")) && operand.is_some() {
            (self.destination, self.stores_distance) = (operand, is("storedist"));
            return Ok(Some(index + 2));
        }
        match () {
            () if is("withdist") => self.with_distance = true,
            () if is("withhash") => self.with_hash = true,
            () if is("withcoord") => self.with_point = true,
            () if is("any") => self.any = true,
            () if is("asc") => self.order = Some(Direction::Up),
            () if is("desc") => self.order = Some(Direction::Down),
            () if is("storedist") && storing == Storing::Always => self.stores_distance = true,
            () => return Ok(None),
        }
        Ok(Some(index + 1))
    }

    fn check(&self, args: &Args, origin: Origin) -> Result {
        let has_options = origin == Origin::Options;
        if self.destination.is_some() && self.details() > 0 {
            let what = if has_options { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            return Err(CommandError::formatted(format_args!(
                "ERR {what} is not compatible with WITHDIST, WITHHASH and WITHCOORD options"
            )));
        }
        let lacking: &[u8] = match (self.origin, self.shape) {
            _ if self.polygon.is_some() => return Ok(()),
            (None, _) if has_options => b"FROMMEMBER or FROMLONLAT",
            (_, None) if has_options => b"BYRADIUS and BYBOX",
            _ if self.any && self.count.is_none() => return Err(ANY_WITHOUT_COUNT),
            _ => return Ok(()),
        };
        let pieces = [b"ERR exactly one of ", lacking, b" can be specified for ", args.bytes(0)];
        Err(CommandError::quoting(&pieces))
    }

    /// How many things a reply tells about each member besides its name.
    fn details(&self) -> usize {
        [self.with_distance, self.with_hash, self.with_point].into_iter().map(usize::from).sum()
    }

    fn hits<'s>(&self, set: SortedSet<'s>) -> Vec<Hit<'s>> {
        match (self.center, self.shape, &self.polygon) {
            (Some(center), _, Some(polygon)) => self.chosen(set.iter().filter_map(|scored| {
                let point = Point::of_score(scored.score);
                polygon.contains(point).then(|| (scored, center.distance(point)))
            })),
            (Some(center), Some(shape), _) => self.hits_in(Area { center, shape }, set),
            _ => Vec::new(),
        }
    }

    fn hits_in<'s>(&self, area: Area, set: SortedSet<'s>) -> Vec<Hit<'s>> {
        let candidates = area.cells().flat_map(|cell| {
            let rank = |score| set.count_below(score, |_| false);
            set.range(rank(cell.scores().start)..rank(cell.scores().end), Direction::Up)
        });
        let inside = candidates.filter_map(|scored| {
            let meters = area.distance_if_inside(Point::of_score(scored.score))?;
            Some((scored, meters / self.unit_meters))
        });
        self.chosen(inside)
    }

    /// Applies the count and the order.
    fn chosen<'s>(&self, inside: impl Iterator<Item = Hit<'s>>) -> Vec<Hit<'s>> {
        let count = self.count.unwrap_or(usize::MAX);
        let mut hits: Vec<_> = inside.take(if self.any { count } else { usize::MAX }).collect();
        // A count alone asks for the nearest.
        let implied = self.count.filter(|_| !self.any).map(|_| Direction::Up);
        if let Some(order) = self.order.or(implied) {
            let compare = |one: &Hit, other: &Hit| -> Ordering {
                let ascending = one.1.total_cmp(&other.1);
                if order == Direction::Up { ascending } else { ascending.reverse() }
            };
            if count < hits.len() {
                hits.select_nth_unstable_by(count, compare);
                hits.truncate(count);
            }
            hits.sort_by(compare);
        }
        hits
    }

    fn reply(&self, hits: &[Hit], reply: &mut Reply) {
        reply.array(hits.len());
        for &(Scored { score, member }, distance) in hits {
            if self.details() > 0 {
                reply.array(1 + self.details());
            }
            reply.bulk(member);
            if self.with_distance {
                reply_distance(distance, reply);
            }
            if self.with_hash {
                reply.int(score as i64);
            }
            if self.with_point {
                reply_point(Point::of_score(score), reply);
            }
        }
    }
}

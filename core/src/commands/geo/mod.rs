//! Geo commands. A place is a member of a sorted set, whose score is its cell on a grid.

mod area;
mod grid;
mod polygon;
pub mod search;

use super::prelude::*;
use super::zsets::members::{AddOptions, Additions};
use super::zsets::read;
use crate::collections::sorted::Scored;
use grid::Point;

const UNKNOWN_UNIT: CommandError =
    CommandError::Fixed("ERR unsupported unit provided. please use M, KM, FT, MI");

pub const FAMILY: Family = Family {
    group: "geo",
    acl: &[Category::Geo],
    commands: &[
        Command::new("geoadd", AtLeast(5), Run::Keyed(geoadd))
            .flags(&[Write, DenyOom])
            .keys(&[Keys::at(1, &[RW, Update])])
            .syntax("key [NX | XX] [CH] (longitude:float latitude:float member)...")
            .docs("3.2.0", "Puts members at places on the map."),
        Command::new("geopos", AtLeast(2), Run::Keyed(geopos))
            .flags(&[ReadOnly])
            .keys(&[Keys::at(1, &[RO, Read])])
            .syntax("key [member...]")
            .docs("3.2.0", "Tells where members are, in degrees."),
        Command::new("geohash", AtLeast(2), Run::Keyed(geohash))
            .flags(&[ReadOnly])
            .keys(&[Keys::at(1, &[RO, Read])])
            .syntax("key [member...]")
            .docs("3.2.0", "Tells where members are, as standard geohashes."),
        Command::new("geodist", AtLeast(4), Run::Keyed(geodist))
            .flags(&[ReadOnly])
            .keys(&[Keys::at(1, &[RO, Read])])
            .syntax("key member1 member2 [M | KM | FT | MI]")
            .docs("3.2.0", "Measures how far apart two members are."),
    ],
};

/// The longitude at `index`, and the latitude after it.
fn parse_point(args: &Args, index: usize) -> Result<Point> {
    let (longitude, latitude) = (args.float(index)?, args.float(index + 1)?);
    let point = Point { longitude, latitude };
    if point.is_on_the_map() {
        return Ok(point);
    }
    let complaint =
        format_args!("ERR invalid longitude,latitude pair {longitude:.6},{latitude:.6}");
    Err(CommandError::formatted(complaint))
}

/// How many meters the unit at `index` has.
fn parse_unit(args: &Args, index: usize) -> Result<f64> {
    let units = [("m", 1.0), ("km", 1000.0), ("ft", 0.3048), ("mi", 1609.34)];
    args.one_of(index, &units).ok_or(UNKNOWN_UNIT)
}

fn reply_point(point: Point, reply: &mut Reply) {
    reply.array(2);
    reply.double(point.longitude);
    reply.double(point.latitude);
}

/// A string with four decimals, in both protocols.
fn reply_distance(distance: f64, reply: &mut Reply) {
    let parts = (distance * 1e4).round_ties_even() as u64;
    let mut text = arrayvec::ArrayString::<32>::new();
    text.push_str(itoa::Buffer::new().format(parts / 10_000));
    text.push('.');
    text.push_str(&itoa::Buffer::new().format(parts % 10_000 + 10_000)[1..]);
    reply.bulk(text.as_bytes());
}

fn geoadd(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let both = AddOptions::NX | AddOptions::XX;
    let (options, first) = AddOptions::parse(args, both | AddOptions::CH);
    let words = args.len() - first;
    if words == 0 || !words.is_multiple_of(3) || options.contains(both) {
        return Err(CommandError::Syntax);
    }
    let place =
        |at| Ok(Scored { score: parse_point(args, at)?.score(), member: args.bytes(at + 2) });
    let places: Additions = (first..args.len()).step_by(3).map(place).collect::<Result<_>>()?;
    options.add(db, args.bytes(1), &places, reply)?;
    options.report(db, args.bytes(1), &places);
    Ok(())
}

fn geopos(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    locate_each(db, args, reply, |point, reply| match point {
        Some(point) => reply_point(point, reply),
        None => reply.null_array(),
    })
}

fn geohash(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    locate_each(db, args, reply, |point, reply| reply.bulk_or_null(point.map(Point::geohash)))
}

fn locate_each(
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    write: impl Fn(Option<Point>, &mut Reply),
) -> Result {
    let set = read(db, args.bytes(1))?;
    reply.array(args.len() - 2);
    args.from(2).for_each(|member| write(set.score(member).map(Point::of_score), reply));
    Ok(())
}

fn geodist(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let unit = match args.len() {
        4 => 1.0,
        5 => parse_unit(args, 4)?,
        _ => return Err(CommandError::Syntax),
    };
    let set = read(db, args.bytes(1))?;
    match [2, 3].map(|index| set.score(args.bytes(index)).map(Point::of_score)) {
        [Some(one), Some(other)] => reply_distance(one.distance(other) / unit, reply),
        _ => reply.null(),
    }
    Ok(())
}

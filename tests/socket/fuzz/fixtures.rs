//! Every kind of value in each of its forms.

use crate::harness::{Client, Value};

/// How often a line with `#` is sent, with a count in its place.
const REPEATS: usize = 700;

pub struct Fixture {
    pub key: &'static str,
    /// The group of the commands that suit it.
    pub group: &'static str,
    /// With `@` for the key.
    lines: &'static [&'static str],
}

const fn of(group: &'static str, key: &'static str, lines: &'static [&'static str]) -> Fixture {
    Fixture { key, group, lines }
}

/// Those named large are so where a packed form holds three elements.
pub const SMALL: &[Fixture] = &[
    of("string", "text", &["SET @ hello"]),
    of("string", "number", &["SET @ 7 EX 100000"]),
    of("list", "list", &["RPUSH @ a b"]),
    of("list", "large-list", &["RPUSH @ a b 1 2 a b 1 2"]),
    of("set", "ints", &["SADD @ 1 2"]),
    of("set", "set", &["SADD @ a b"]),
    of("set", "large-set", &["SADD @ a b c 1 2"]),
    of("hash", "hash", &["HSET @ a 1 b text"]),
    of("hash", "large-hash", &["HSET @ a 1 b 2 1 c 2 d"]),
    of("hash", "lapsing-hash", &["HSETEX @ EX 100000 FIELDS 2 a 1 b 2"]),
    of("hash", "large-lapsing-hash", &["HSETEX @ EX 100000 FIELDS 4 a 1 b 2 1 c 2 d"]),
    of("sorted-set", "zset", &["ZADD @ 1 a inf b"]),
    of("sorted-set", "large-zset", &["ZADD @ 1 a 1 b -inf c 2 1 1e300 2"]),
    of("geo", "places", &["GEOADD @ 1 2 a 2 1 b"]),
    of(
        "stream",
        "stream",
        &[
            "XADD @ 1-1 a b",
            "XADD @ 1-2 a 1",
            "XADD @ 2-0 b 2",
            "XGROUP CREATE @ a 0",
            "XREADGROUP GROUP a b COUNT 2 STREAMS @ >",
        ],
    ),
    of("hyperloglog", "hyperloglog", &["PFADD @ a b"]),
    of("bf", "bloom", &["BF.ADD @ a"]),
];

/// Values of many chunks, and values on the edge of a range.
pub const EXTREME: &[Fixture] = &[
    of("bitmap", "bits", &["SETBIT @ 70 1"]),
    of("bitmap", "shared-text", &["SETRANGE @ 20000 a"]),
    of("string", "highest", &["SET @ 9223372036854775807 PXAT 9223372036854775807"]),
    of("list", "long-list", &["RPUSH @ a # element-number-#"]),
    of("set", "long-set", &["SADD @ #"]),
    of("hash", "long-hash", &["HSET @ # #", "HPEXPIREAT @ 70368744177663 FIELDS 2 1 2"]),
    of("sorted-set", "long-zset", &["ZADD @ # # 1 m#"]),
    of(
        "geo",
        "far-places",
        &["GEOADD @ 180 85.05112878 a -180 -85.05112878 b", "ZADD @ -1 1 inf 2"],
    ),
    of(
        "stream",
        "long-stream",
        &[
            "XADD @ #-1 a #",
            "XGROUP CREATE @ a 0",
            "XGROUP CREATE @ b $",
            "XREADGROUP GROUP a a COUNT 300 STREAMS @ >",
            "XDEL @ 2-1 100-1",
        ],
    ),
    of(
        "stream",
        "full-stream",
        &[
            "XADD @ 18446744073709551615-18446744073709551614 a b",
            "XSETID @ 18446744073709551615-18446744073709551614 ENTRIESADDED 9223372036854775807",
            "XGROUP CREATE @ a 0 ENTRIESREAD 9223372036854775807",
        ],
    ),
    of("stream", "empty-stream", &["XGROUP CREATE @ a $ MKSTREAM"]),
    of("hyperloglog", "dense-hyperloglog", &["PFADD @ a", "PFDEBUG TODENSE @"]),
    of("bf", "layered-bloom", &["BF.RESERVE @ 0.1 1 EXPANSION 1", "BF.MADD @ a b c d e"]),
];

pub fn build(client: &mut Client, fixtures: &[Fixture]) {
    let lines = fixtures.iter().flat_map(|fixture| {
        fixture.lines.iter().flat_map(|line| {
            let counts = 1..=if line.contains('#') { REPEATS } else { 1 };
            counts.map(|count| line.replace('@', fixture.key).replace('#', &count.to_string()))
        })
    });
    let replies = client.pipeline(lines);
    assert_eq!(replies.iter().find(|reply| matches!(reply, Value::Error(_))), None);
}

//! Inputs unlike those of the targets: none may be slower than in the peers.
//!
//! `commands` has the smallest and largest values, and the collections of 10 and of 1M elements.

use std::time::Duration;

use super::commands::{Family, KEYS as FEW_KEYS, MANY};
use super::targets::{GET, KEYS, SET};
use super::{
    Data, Figure, Group, K, Lineup, M, Measure, NEVER_SLOWER, Placement, Row, Target, Traffic, Wire,
};

pub fn groups() -> [Group; 4] {
    let rows = FAMILIES.iter().flat_map(Family::rows).chain(skews()).chain(crowds()).chain(wires());
    let inputs = Group::new("inputs", "Other sizes, keys and connections", rows);
    [inputs, epoll(), mix(), tenfold()]
        .map(|group| Group { duration: Duration::from_millis(200), ..group })
}

fn row(name: &str, traffic: Traffic) -> Row {
    Row::new(name, Measure::Traffic(traffic, Figure::PerSecond), NEVER_SLOWER)
}

/// `GET` at P1 and P16, and `SET` at P16.
fn usual_rows(prefix: &str, adapt: impl Fn(Traffic) -> Traffic) -> [Row; 3] {
    [("get", GET, 1), ("get", GET, 16), ("set", SET, 16)].map(|(name, operation, depth)| {
        row(&format!("{prefix}{name}-p{depth}"), adapt(KEYS.traffic(operation, depth)))
    })
}

fn skews() -> [Row; 4] {
    [
        ("hot-key/get", "GET key:000000000000"),
        ("hot-key/set", "SET key:000000000000 {16B}"),
        ("zipf/get", "GET key:{z}"),
        ("zipf/set", "SET key:{z} {16B}"),
    ]
    .map(|(name, operation)| row(name, KEYS.traffic(operation, 16)))
}

fn crowds() -> impl Iterator<Item = Row> {
    [1, 4, 500, 5000].into_iter().flat_map(|connections| {
        usual_rows(&format!("connections-{connections}/"), |usual| Traffic { connections, ..usual })
    })
}

fn wires() -> impl Iterator<Item = Row> {
    [("resp3/", Wire::Resp3), ("tls/", Wire::Tls), ("unix/", Wire::Unix)]
        .into_iter()
        .flat_map(|(prefix, wire)| usual_rows(prefix, |usual| Traffic { wire, ..usual }))
}

fn epoll() -> Group {
    let crowd = row("crowd-p1", Traffic { connections: 5000, ..KEYS.traffic(GET, 1) });
    let rows = usual_rows("", |usual| usual).into_iter().chain([crowd]);
    let group = Group::new("inputs/epoll", "On epoll, as in most containers", rows);
    Group { lineup: Lineup::DriverBesidePeers("epoll"), ..group }
}

/// Nine plain commands, and then this one.
macro_rules! tenth {
    ($command:literal) => {
        concat!(
            "GET key:{i}; GET key:{i}; GET key:{i}; SET key:{i} {16B}; GET key:{i}; ",
            "GET key:{i}; GET key:{i}; SET key:{i} {16B}; GET key:{i}; ",
            $command
        )
    };
}

fn mix() -> Group {
    const DATA: &Data = &Data {
        name: "keys and a script",
        size: M,
        fill: &[(M, SET), (1, "SCRIPT LOAD {exchange.lua}")],
    };
    let mixes = [
        ("script", tenth!("EVALSHA {exchange.sha} 2 key:{i} key:{i}")),
        ("mset", tenth!("MSET 4*key:{i},{16B}")),
        ("copy", tenth!("COPY key:{i} key:{i} REPLACE")),
    ];
    let rows = mixes.into_iter().flat_map(|(name, operation)| {
        [1, 20].map(|depth| {
            let measure = Measure::Traffic(DATA.traffic(operation, depth), Figure::PerCpuSecond);
            Row::new(&format!("{name}-p{depth}"), measure, NEVER_SLOWER)
        })
    });
    let group = Group::new("inputs/mix", "One command in ten is a script or spans shards", rows);
    Group { placement: Placement::TwoShardsUnpinned, ..group }
}

fn tenfold() -> Group {
    const fn keys(fill: &'static [(usize, &'static str)]) -> Data {
        Data { name: "keys", size: fill[0].0, fill }
    }
    const MANY_KEYS: &Data = &keys(&[(10 * M, SET)]);
    const WEIGHED: [&Data; 2] = [&keys(&[(15 * M, SET)]), &keys(&[(1500 * K, SET)])];
    let cost = |operation, depth| {
        [MANY_KEYS, KEYS]
            .map(|data| Measure::Traffic(data.traffic(operation, depth), Figure::PerCpuSecond))
    };
    let rows = [
        ("get-p16", cost(GET, 16)),
        ("set-p16", cost(SET, 16)),
        ("bytes-per-key", WEIGHED.map(Measure::BytesPerItem)),
    ]
    .map(|(name, [tenfold, usual])| Row {
        baseline: Some(usual),
        ..Row::new(name, tenfold, Target::TimesSecond(0.95))
    });
    let group = Group::new("inputs/tenfold", "Ten times the keys, against the usual count", rows);
    Group { lineup: Lineup::Twice(["ten times", "usual"]), ..group }
}

/// `GET` and `SET` on one size of key and value.
macro_rules! strings {
    ($name:literal, $size:expr, $clients:expr, $key:literal, $value:literal) => {
        Family {
            data: Data {
                name: $name,
                size: $size,
                fill: &[($size, concat!("SET ", $key, " ", $value))],
            },
            clients: $clients,
            operations: &[concat!("GET ", $key), concat!("SET ", $key, " ", $value)],
            slow: &[],
        }
    };
}

const fn family(data: Data, operations: &'static [&'static str]) -> Family {
    Family { data, clients: MANY, operations, slow: &[] }
}

#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    strings!("string-128",  FEW_KEYS, MANY,    "key:{i}",        "{128B}"),
    strings!("string-1k",   50 * K,   MANY,    "key:{i}",        "{1024B}"),
    strings!("string-8k",   8 * K,    (50, 4), "key:{i}",        "{8192B}"),
    strings!("string-16k",  4 * K,    (50, 1), "key:{i}",        "{16384B}"),
    strings!("string-256k", 256,      (8, 1),  "key:{i}",        "{262144B}"),
    strings!("key-256",     FEW_KEYS, MANY,    "{240B}key:{i}",  "{16B}"),
    strings!("key-4k",      10 * K,   (50, 4), "{4080B}key:{i}", "{16B}"),
    family(
        Data { name: "hash-3", size: FEW_KEYS, fill: &[(FEW_KEYS, "HSET key:{i} 3*f{k},{16B}")] },
        &["HGET key:{i} f1", "HSET key:{i} f1 {16B}", "HDEL key:{i} f1; HSET key:{=} f1 {16B}"],
    ),
    family(
        Data { name: "hash-1k", size: K, fill: &[(K, "HSET key:{i} 1000*f{k},{16B}")] },
        &[
            "HGET key:{i} f{n}",
            "HSET key:{i} f{n} {16B}",
            "HGETALL key:{i}",
            "HDEL key:{i} f500; HSET key:{=} f500 {16B}",
        ],
    ),
    family(
        Data { name: "list-3", size: FEW_KEYS, fill: &[(FEW_KEYS, "RPUSH key:{i} 3*{16B}")] },
        &["LRANGE key:{i} 0 -1", "LINDEX key:{i} 1", "RPUSH key:{i} {16B}; LPOP key:{=}"],
    ),
    family(
        Data { name: "list-1k", size: K, fill: &[(K, "RPUSH key:{i} 1000*{16B}")] },
        &[
            "LRANGE key:{i} 0 -1",
            "LINDEX key:{i} {n}",
            "LSET key:{i} {n} {16B}",
            "RPUSH key:{i} {16B}; LPOP key:{=}",
        ],
    ),
    family(
        Data { name: "set-3", size: FEW_KEYS, fill: &[(FEW_KEYS, "SADD key:{i} 3*member{k}")] },
        &["SISMEMBER key:{i} member1", "SMEMBERS key:{i}", "SREM key:{i} member1; SADD key:{=} member1"],
    ),
    family(
        Data { name: "set-1k", size: K, fill: &[(K, "SADD key:{i} 1000*member{k}")] },
        &[
            "SISMEMBER key:{i} member{n}",
            "SMEMBERS key:{i}",
            "SINTERCARD 2 key:{i} key:{i}",
            "SREM key:{i} member500; SADD key:{=} member500",
        ],
    ),
    family(
        Data { name: "zset-3", size: FEW_KEYS, fill: &[(FEW_KEYS, "ZADD key:{i} 3*{k},member{k}")] },
        &[
            "ZSCORE key:{i} member1",
            "ZRANGE key:{i} 0 -1 WITHSCORES",
            "ZINCRBY key:{i} {n} member1",
            "ZREM key:{i} member1; ZADD key:{=} 1 member1",
        ],
    ),
    family(
        Data { name: "zset-1k", size: K, fill: &[(K, "ZADD key:{i} 1000*{k},member{k}")] },
        &[
            "ZSCORE key:{i} member{n}",
            "ZRANK key:{i} member{n}",
            "ZRANGE key:{i} 0 -1 WITHSCORES",
            "ZINCRBY key:{i} 100 member0; ZINCRBY key:{=} -100 member0",
            "ZREM key:{i} member500; ZADD key:{=} 500 member500",
        ],
    ),
    family(
        Data { name: "stream-3", size: 30 * K, fill: &[(90 * K, "XADD key:{i} * f {16B}")] },
        &["XRANGE key:{i} - +", "XADD key:{i} MAXLEN 3 * f {16B}"],
    ),
    family(
        Data { name: "stream-1k", size: 200, fill: &[(200 * K, "XADD key:{i} * f {16B}")] },
        &["XRANGE key:{i} - +", "XREVRANGE key:{i} + - COUNT 10", "XADD key:{i} MAXLEN 1000 * f {16B}"],
    ),
];

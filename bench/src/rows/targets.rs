//! The rows that have a target of their own. Rows with the same data set stand together.

use std::time::Duration;

use super::Target::{AtMost, Reference, TimesBest, TimesSecond};
use super::{
    Audience, Data, Figure, Group, Job, K, Lineup, M, Measure, NO_KEYS, Placement, Row, SaveFigure,
    Traffic,
};

pub const GET: &str = "GET key:{i}";
pub const SET: &str = "SET key:{i} {16B}";
const SET_100: &str = "SET key:{i} {100B}";
const SET_EX: &str = "SET key:{i} {16B} EX 86400";
const MSET: &str = "MSET 10*key:{i},{16B}";
/// With its key, 64 bytes.
const HSET: &str = "HSET key:{i} name {12B} city {12B} role {12B}";
const XADD: &str = "XADD log:{i} MAXLEN ~ 1000 * field {16B}";
/// The index moves within the name. A new prefix alone would flip fixed bits of the slot's CRC,
/// and the two keys might then never be on different shards.
const RENAME: &str = "RENAME key:{i} {=}:key; RENAME {=}:key key:{=}";
const MULTI: &str = "MULTI; SET key:{i} {16B}; SET key:{i} {16B}; EXEC";
const LOCK: &str = "EVALSHA {lock.sha} 1 lock:{i} {16B} 30000; \
                    EVALSHA {unlock.sha} 1 lock:{=} {16B} unlocked";
/// The index moves as in `RENAME`. No run is long enough to reach the buyer's limit or sell out.
const SALE: &str = "EVALSHA {sale.sha} 2 key:{i} {=}:own {16B} 1000000000";

pub const KEYS: &Data = &Data { name: "keys", size: M, fill: &[(M, SET)] };
const EXPIRING: &Data = &Data { name: "expiring keys", size: M, fill: &[(M, SET_EX)] };
const COUNTERS: &Data = &Data { name: "counters", size: M, fill: &[(M, "SET key:{i} {n}")] };
const HASHES: &Data = &Data { name: "hashes", size: M, fill: &[(M, HSET)] };
const LISTS: &Data = &Data { name: "lists", size: M, fill: &[(M, "RPUSH key:{i} 3*{16B}")] };
const SETS: &Data = &Data { name: "sets", size: M, fill: &[(M, "SADD key:{i} 3*{15B}{k}")] };
const BOARD: &Data =
    &Data { name: "a leaderboard", size: M, fill: &[(M, "ZADD board {n} player:{i}")] };
const SHOP: &Data = &Data {
    name: "a shop",
    size: M / 2,
    fill: &[
        (M / 2, "SET key:{i} 1000000000; HSET {=}:own {16B} 1"),
        (1, "SCRIPT LOAD {lock.lua}; SCRIPT LOAD {unlock.lua}; SCRIPT LOAD {sale.lua}"),
    ],
};
// These have fewer keys so that three servers fit in memory. The first two still dwarf a CPU cache.
const PAGES: &Data =
    &Data { name: "4 KB values", size: 100 * K, fill: &[(100 * K, "SET key:{i} {4096B}")] };
const LONG_LISTS: &Data =
    &Data { name: "long lists", size: 100 * K, fill: &[(100 * K, "RPUSH key:{i} 100*{16B}")] };
const STREAMS: &Data = &Data { name: "streams", size: K, fill: &[(M, XADD)] };

const CACHE: &Data = &Data { name: "a cache", size: 4 * M, fill: &[(4 * M, SET_100)] };

pub fn groups() -> Vec<Group> {
    vec![
        core(),
        shards(),
        drivers(),
        features(),
        snapshots(),
        replication(),
        cluster(),
        memory(),
        cache(),
        churn(),
        pauses(),
    ]
}

/// A name, a data set, an operation, a depth, and the least ratio to the faster peer.
type Entry = (&'static str, &'static Data, &'static str, usize, f64);

#[rustfmt::skip]
const GET_AND_SET: [Entry; 6] = [
    ("get-p1",     KEYS,     GET,    1,   1.2),
    ("get-p16",    KEYS,     GET,    16,  2.0),
    ("get-p128",   KEYS,     GET,    128, 3.0),
    ("set-p16",    KEYS,     SET,    16,  2.0),
    ("set-p128",   KEYS,     SET,    128, 3.0),
    ("set-ex-p16", EXPIRING, SET_EX, 16,  2.0),
];

#[rustfmt::skip]
const MULTI_KEY: [Entry; 3] = [
    ("mget-p16",  KEYS, "MGET 10*key:{i}", 16, 2.0),
    ("mset-p16",  KEYS, MSET,              16, 2.0),
    ("multi-p16", KEYS, MULTI,             16, 2.0),
];

#[rustfmt::skip]
const OTHER_DATA: [Entry; 10] = [
    ("incr-p64",   COUNTERS,   "INCR key:{i}", 64, 3.0),
    ("get-4k-p8",  PAGES,      GET, 8, 1.2),
    ("hash-p32",   HASHES,     "HSET key:{i} name {12B} city {12B} role {12B}; HGETALL key:{=}", 32, 2.0),
    ("list-p32",   LISTS,      "LPUSH key:{i} {16B}; RPOP key:{=}", 32, 2.0),
    ("sadd-p32",   SETS,       "SADD key:{i} {15B}1; SISMEMBER key:{=} {15B}2", 32, 2.0),
    ("lrange-p16", LONG_LISTS, "LRANGE key:{i} 0 99", 16, 2.0),
    ("zset-p32",   BOARD,      "ZINCRBY board {n} player:{i}; ZREVRANK board player:{=}", 32, 2.0),
    ("xadd-p64",   STREAMS,    XADD, 64, 2.0),
    ("lock-p16",   SHOP,       LOCK, 16, 2.0),
    ("sale-p16",   SHOP,       SALE, 16, 2.0),
];

/// A name, the subscribers, the publishers' depth, and the least ratio to the faster peer.
#[rustfmt::skip]
const FAN_OUT: [(&str, usize, usize, f64); 3] = [
    ("fanout-100-p64",  100,  64, 2.5),
    ("fanout-1000-p64", 1000, 64, 3.5),
    ("fanout-1000-p16", 1000, 16, 2.2),
];

#[rustfmt::skip]
const TWO_SHARDS: [Entry; 8] = [
    ("get-p1",     KEYS, GET,    1,   1.0),
    ("get-p16",    KEYS, GET,    16,  1.5),
    ("get-p128",   KEYS, GET,    128, 2.5),
    ("set-p128",   KEYS, SET,    128, 2.5),
    ("mset-p16",   KEYS, MSET,   16,  1.3),
    ("rename-p16", KEYS, RENAME, 16,  1.3),
    ("multi-p16",  KEYS, MULTI,  16,  1.3),
    ("sale-p16",   SHOP, SALE,   16,  1.3),
];

fn row((name, data, operation, depth, least): Entry, figure: Figure) -> Row {
    Row::new(name, Measure::Traffic(data.traffic(operation, depth), figure), TimesBest(least))
}

fn core() -> Group {
    let entries = MULTI_KEY.into_iter().chain(GET_AND_SET).chain(OTHER_DATA);
    let fan_out = FAN_OUT.map(|(name, subscribers, depth, least)| {
        let publish = NO_KEYS.traffic("PUBLISH news {64B}", depth);
        let audience = Audience::Subscribers(subscribers);
        let traffic = Traffic { connections: 4, audience, ..publish };
        Row::new(name, Measure::Traffic(traffic, Figure::PerSecond), TimesBest(least))
    });
    let rows = entries.map(|entry| row(entry, Figure::PerSecond)).chain(fan_out);
    Group::new("core", "Throughput, pinned", rows)
}

fn shards() -> Group {
    let one_client = Traffic { connections: 1, ..KEYS.traffic(GET, 1) };
    let rows = [
        Row::new("round-trip", Measure::Traffic(one_client, Figure::RoundTrip), TimesBest(1.0)),
        Row::new("idle", Measure::IdleCpu(KEYS), AtMost(0.01)),
    ];
    let rows = rows.into_iter().chain(TWO_SHARDS.map(|entry| row(entry, Figure::PerCpuSecond)));
    let group = Group::new("shards", "Two shards, unpinned", rows);
    Group { placement: Placement::TwoShardsUnpinned, ..group }
}

fn drivers() -> Group {
    let rows =
        GET_AND_SET.map(|entry| Row { target: TimesSecond(0.85), ..row(entry, Figure::PerSecond) });
    let group = Group::new("drivers", "I/O drivers: epoll against io_uring", rows);
    Group { lineup: Lineup::Drivers(&["epoll", "io_uring", "glommio"]), ..group }
}

/// A run is long enough for the log's automatic rewrites to be part of it.
fn features() -> Group {
    let rows: [(Entry, &[_]); 3] = [
        (("log-everysec-p64", KEYS, SET, 64, 3.0), &[("appendonly", "yes")]),
        (
            ("log-always-p16", KEYS, SET, 16, 1.3),
            &[("appendonly", "yes"), ("appendfsync", "always")],
        ),
        (
            ("evict-p64", CACHE, SET_100, 64, 2.0),
            &[("maxmemory", "128mb"), ("maxmemory-policy", "allkeys-lru")],
        ),
    ];
    let rows = rows.map(|(entry, directives)| Row { directives, ..row(entry, Figure::PerSecond) });
    Group {
        duration: Duration::from_secs(3),
        ..Group::new("features", "With the log, and while evicting", rows)
    }
}

fn snapshots() -> Group {
    let save = |figure| Measure::Save(CACHE.traffic(SET_100, 16), figure);
    let rows = [
        Row::new("save-memory", save(SaveFigure::ExtraMemory), AtMost(0.1)),
        Row::new("save-time", save(SaveFigure::Duration), TimesBest(2.0)),
        Row::new("restart", Measure::Restart(CACHE), TimesBest(3.0)),
    ];
    Group::new("snapshots", "Snapshots of 4M keys of 100 bytes", rows)
}

fn replication() -> Group {
    let rows = [
        Row::new("set-p64", Measure::Replicated(KEYS.traffic(SET, 64)), TimesBest(2.0)),
        Row::new("full-sync", Measure::FullSync(CACHE), TimesBest(2.0)),
    ];
    Group {
        placement: Placement::PinnedWithReplica,
        duration: Duration::from_secs(1),
        ..Group::new("replication", "With a replica", rows)
    }
}

fn cluster() -> Group {
    let rows = [("get", GET), ("set", SET)].into_iter().flat_map(|(name, operation)| {
        [1, 16, 128].map(|depth| {
            let measure = Measure::Traffic(KEYS.traffic(operation, depth), Figure::PerSecond);
            Row::new(&format!("{name}-p{depth}"), measure, TimesSecond(0.9))
        })
    });
    let group = Group::new("cluster", "Cluster mode, against tutti standalone", rows);
    Group { lineup: Lineup::Cluster, ..group }
}

#[rustfmt::skip]
fn memory() -> Group {
    const ITEMS: usize = 1500 * K;
    let items: [(&Data, f64); 5] = [
        (&Data { name: "key",          size: ITEMS, fill: &[(ITEMS, SET)] }, 52.0),
        (&Data { name: "expiring-key", size: ITEMS, fill: &[(ITEMS, SET_EX)] }, 62.0),
        (&Data { name: "hash",         size: ITEMS, fill: &[(ITEMS, HSET)] }, 100.0),
        (&Data { name: "zset-member",  size: ITEMS, fill: &[(ITEMS, "ZADD board {n} player:{i}")] }, 62.0),
        (&Data { name: "set-member",   size: ITEMS, fill: &[(ITEMS, "SADD seen visitor:{i}")] }, 36.0),
    ];
    let rows = items.map(|(data, bytes)| Row::new(data.name, Measure::BytesPerItem(data), AtMost(bytes)));
    Group::new("memory", "Resident bytes per item", rows)
}

const LRU: &[(&str, &str)] = &[("maxmemory-policy", "allkeys-lru")];
const LFU: &[(&str, &str)] = &[("maxmemory-policy", "allkeys-lfu")];

fn cache() -> Group {
    let row =
        |name, directives| Row { directives, ..Row::new(name, Measure::HitRate, TimesBest(1.0)) };
    Group::new("cache", "Hit rate at equal resident memory", [row("lru", LRU), row("lfu", LFU)])
}

fn churn() -> Group {
    let row = Row { directives: LRU, ..Row::new("peak", Measure::PeakResident, AtMost(1.25)) };
    let group = Group::new("churn", "Resident memory as a multiple of `maxmemory`", [row]);
    Group { lineup: Lineup::Alone, ..group }
}

fn pauses() -> Group {
    let keys = CACHE;
    let set = &Data { name: "a set", size: 5 * M, fill: &[(50 * K, "SADD seen 100*visitor:{i}")] };
    let pause = |name, job| Row::new(name, Measure::Pause(job), AtMost(0.005));
    let rows = [
        Row::new("noise-floor", Measure::Pause(Job::Idle), Reference),
        pause("growth", Job::Load(keys)),
        pause("expiry", Job::Expire(keys)),
        pause("flushall", Job::Command(keys, "FLUSHALL ASYNC")),
        pause("unlink", Job::Command(set, "UNLINK seen")),
        pause("snapshot", Job::Command(set, "BGSAVE")),
    ];
    let group = Group::new("pauses", "The longest time that a shard serves nobody", rows);
    Group { lineup: Lineup::Alone, placement: Placement::OneShardPinned, ..group }
}

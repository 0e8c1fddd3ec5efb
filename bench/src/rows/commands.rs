//! Short runs of the other commands, small and large: none may be slower than in the peers.
//!
//! A command that adds or removes something is paired with one that undoes it. A row is named after
//! its data set and its commands, as in `hash-10/hdel+hset`.

use std::time::Duration;

use super::{Audience, Data, Figure, Group, K, M, Measure, NEVER_SLOWER, NO_KEYS, Row, Traffic};
use crate::scanner::Misses;

/// Operations on one data set.
pub struct Family {
    pub data: Data,
    /// Connections, and the depth of their pipelines, for `operations`.
    pub clients: (usize, usize),
    pub operations: &'static [&'static str],
    /// These take milliseconds each, so one client sends them one at a time.
    pub slow: &'static [&'static str],
}

pub const MANY: (usize, usize) = (50, 16);
pub const KEYS: usize = 100 * K;

/// How the operations begin that may rightly reply with a nil or an empty array.
const MAY_MISS: [&str; 3] = ["GET absent:", "SCAN ", "ZRANGEBYSCORE big {n}"];

pub fn group() -> Group {
    let rows = FAMILIES.iter().flat_map(Family::rows);
    let group = Group::new("commands", "Other commands, small and large", rows.chain([publish()]));
    Group { duration: Duration::from_millis(150), ..group }
}

impl Family {
    pub fn rows(&'static self) -> impl Iterator<Item = Row> {
        let fast = self.operations.iter().map(|operation| row(&self.data, operation, self.clients));
        fast.chain(self.slow.iter().map(|operation| row(&self.data, operation, (1, 1))))
    }
}

fn row(data: &'static Data, operation: &'static str, (connections, depth): (usize, usize)) -> Row {
    let may_miss = MAY_MISS.iter().any(|start| operation.starts_with(start));
    let misses = if may_miss { Misses::Expected } else { Misses::Fail };
    named_after(data, Traffic { connections, misses, ..data.traffic(operation, depth) })
}

fn publish() -> Row {
    const PATTERNS: &Data =
        &Data { name: "pattern-10k", size: 10 * K, fill: &[(10 * K, "PSUBSCRIBE room:{i}:*")] };
    let traffic = NO_KEYS.traffic("PUBLISH room:lobby:chat {64B}", 16);
    named_after(
        PATTERNS,
        Traffic { connections: 8, audience: Audience::Bystander(PATTERNS), ..traffic },
    )
}

fn named_after(data: &Data, traffic: Traffic) -> Row {
    let name = format!("{}/{}", data.name, traffic.command_names().join("+").to_lowercase());
    Row::new(&name, Measure::Traffic(traffic, Figure::PerSecond), NEVER_SLOWER)
}

#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    Family {
        data: Data { name: "string-1", size: KEYS, fill: &[(KEYS, "SET key:{i} 1")] },
        clients: MANY,
        operations: &[
            "GET key:{i}",
            "SET key:{i} 1",
            "INCRBY key:{i} 5; DECRBY key:{=} 5",
            "INCRBYFLOAT key:{i} 0.5; INCRBYFLOAT key:{=} -0.5",
        ],
        slow: &[],
    },
    Family {
        data: Data { name: "string-100", size: KEYS, fill: &[(KEYS, "SET key:{i} {100B}")] },
        clients: MANY,
        operations: &[
            "GETSET key:{i} {100B}",
            "GETDEL key:{i}; SETNX key:{=} {100B}",
            "APPEND key:{i} {16B}; SET key:{=} {100B}",
            "GETRANGE key:{i} 10 49",
            "SETRANGE key:{i} 10 {16B}",
            "MSETNX new:{i} {16B} other:{=} {16B}; DEL new:{=} other:{=}",
            "SETBIT key:{i} 77 1; GETBIT key:{=} 78",
            "BITFIELD key:{i} INCRBY u8 16 1 GET i16 32",
            "BITCOUNT key:{i}",
            "LCS key:{i} key:{i} LEN",
        ],
        slow: &[],
    },
    Family {
        data: Data { name: "string-64k", size: K, fill: &[(K, "SET key:{i} {65536B}")] },
        clients: (50, 1),
        operations: &["GET key:{i}", "SET key:{i} {65536B}"],
        slow: &[],
    },
    Family {
        data: Data { name: "string-1m", size: 64, fill: &[(64, "SET key:{i} {1048576B}")] },
        clients: (8, 1),
        operations: &[
            "GET key:{i}",
            "SET key:{i} {1048576B}",
            "SETRANGE key:{i} 500000 {16B}",
            "SETBIT key:{i} 4000000 1",
            "BITCOUNT key:{i}",
            "BITOP XOR result key:{i} key:{i}",
        ],
        slow: &[],
    },
    Family {
        data: Data { name: "bitmap-1m", size: 64, fill: &[(64, "SETBIT key:{i} 8388607 1")] },
        clients: (8, 1),
        operations: &["BITPOS key:{i} 1"],
        slow: &[],
    },
    Family {
        data: Data { name: "key", size: M, fill: &[(M, "SET key:{i} {16B}")] },
        clients: MANY,
        operations: &[
            "PING",
            "GET absent:{i}",
            "EXISTS key:{i}",
            "TYPE key:{i}",
            "DEL key:{i}; SET key:{=} {16B}",
            "COPY key:{i} new:{=}; UNLINK new:{=}",
            "RENAME key:{i} new:{=}; RENAMENX new:{=} key:{=}",
            "EXPIRE key:{i} 86400; TTL key:{=}; GETEX key:{=} PERSIST",
            "WATCH key:{i}; MULTI; SET key:{=} {16B}; EXEC",
            "RANDOMKEY",
            "SCAN {n} COUNT 10",
        ],
        slow: &["KEYS key:*99"],
    },
    Family {
        data: Data { name: "hash-10", size: KEYS, fill: &[(KEYS, "HSET key:{i} 9*f{k},{16B} n 0")] },
        clients: MANY,
        operations: &[
            "HGET key:{i} f5",
            "HMGET key:{i} f1 f4 f8",
            "HGETALL key:{i}",
            "HDEL key:{i} f5; HSET key:{=} f5 {16B}",
            "HINCRBY key:{i} n 1",
            "HRANDFIELD key:{i}",
            "HEXPIRE key:{i} 86400 FIELDS 1 f5; HPERSIST key:{=} FIELDS 1 f5",
        ],
        slow: &[],
    },
    Family {
        data: Data { name: "hash-1m", size: M, fill: &[(10 * K, "HSET big 100*f:{i},{n}")] },
        clients: MANY,
        operations: &[
            "HGET big f:{i}",
            "HDEL big f:{i}; HSET big f:{=} {n}",
            "HINCRBY big f:{i} 1",
            "HRANDFIELD big",
            "HEXPIRE big 86400 FIELDS 1 f:{i}; HPERSIST big FIELDS 1 f:{=}",
        ],
        slow: &["HSCAN big 0 COUNT 1000", "HGETALL big"],
    },
    Family {
        data: Data { name: "list-10", size: KEYS, fill: &[(KEYS, "RPUSH key:{i} 10*{15B}{k}")] },
        clients: MANY,
        operations: &[
            "LRANGE key:{i} 0 -1",
            "LINDEX key:{i} 5",
            "LPOS key:{i} {15B}5",
            "LSET key:{i} 5 {15B}5",
            "LINSERT key:{i} BEFORE {15B}5 new; LREM key:{=} 1 new",
            "RPUSH key:{i} {16B}; LTRIM key:{=} 0 9",
            "SORT key:{i} ALPHA DESC",
            "LMOVE key:{i} key:{=} LEFT RIGHT",
        ],
        slow: &[],
    },
    Family {
        data: Data { name: "list-1m", size: M, fill: &[(10 * K, "RPUSH big 100*{n}")] },
        clients: (8, 16),
        operations: &[
            "RPUSH big {n}; LPOP big",
            "LPUSH big 10*{n}; LMPOP 1 big RIGHT COUNT 10",
            "LINDEX big {n}",
            "LSET big {n} {n}",
            "LRANGE big 500000 500099",
        ],
        slow: &["LREM big 0 absent", "SORT big LIMIT 0 10"],
    },
    Family {
        data: Data { name: "set-10", size: KEYS, fill: &[(KEYS, "SADD key:{i} 10*member{k}")] },
        clients: MANY,
        operations: &[
            "SMISMEMBER key:{i} member1 member8 absent",
            "SMEMBERS key:{i}",
            "SREM key:{i} member5; SADD key:{=} member5",
            "SPOP key:{i}; SADD key:{=} 10*member{k}",
            "SMOVE key:{i} new:{=} member5; SMOVE new:{=} key:{=} member5",
            "SINTER key:{i} key:{i}",
            "SUNIONSTORE result key:{i} key:{i}",
        ],
        slow: &[],
    },
    Family {
        data: Data { name: "intset-10", size: KEYS, fill: &[(KEYS, "SADD key:{i} 10*{n}")] },
        clients: MANY,
        operations: &[
            "SISMEMBER key:{i} {n}",
            "SADD key:{i} -1; SREM key:{=} -1",
            "SORT key:{i} BY absent:* GET #",
        ],
        slow: &[],
    },
    Family {
        data: Data { name: "set-1m", size: M, fill: &[(10 * K, "SADD big 100*m:{i}"), (1, "SADD small 10*m:{i}")] },
        clients: MANY,
        operations: &[
            "SISMEMBER big m:{i}",
            "SREM big m:{i}; SADD big m:{=}",
            "SRANDMEMBER big",
            "SINTER big small",
        ],
        slow: &["SSCAN big 0 COUNT 1000", "SMEMBERS big", "SDIFFSTORE result big small"],
    },
    Family {
        data: Data { name: "zset-10", size: KEYS, fill: &[(KEYS, "ZADD key:{i} 10*{k}.5,member{k}")] },
        clients: MANY,
        operations: &[
            "ZSCORE key:{i} member5",
            "ZRANK key:{i} member5",
            "ZRANGE key:{i} 0 -1 WITHSCORES",
            "ZRANGEBYSCORE key:{i} 2 7",
            "ZREM key:{i} member5; ZADD key:{=} 5.5 member5",
            "ZADD key:{i} 99 new; ZPOPMAX key:{=}",
            "ZUNIONSTORE result 2 key:{i} key:{i}",
            "ZINTER 2 key:{i} key:{i}",
        ],
        slow: &[],
    },
    Family {
        data: Data { name: "zset-1m", size: M, fill: &[(10 * K, "ZADD big 100*{n},m:{i}")] },
        clients: MANY,
        operations: &[
            "ZSCORE big m:{i}",
            "ZRANK big m:{i}",
            "ZCOUNT big {n} +inf",
            "ZREVRANGE big 0 9 WITHSCORES",
            "ZRANGEBYSCORE big {n} +inf LIMIT 0 10",
            "ZRANDMEMBER big",
            "ZREM big m:{i}; ZADD big {n} m:{=}",
            "ZADD big -1 new:{i}; ZPOPMIN big",
            "ZADD big -1 new:{i}; ZREMRANGEBYSCORE big -inf -1",
        ],
        slow: &["ZRANGE big 0 -1", "ZRANGESTORE result big 0 99999"],
    },
    Family {
        data: Data {
            name: "stream-10",
            size: 10 * K,
            fill: &[(KEYS, "XADD key:{i} * f v"), (10 * K, "XGROUP CREATE key:{i} workers $")],
        },
        clients: MANY,
        operations: &[
            "XRANGE key:{i} - +",
            "XREAD COUNT 5 STREAMS key:{i} 0",
            "XADD key:{i} MAXLEN 10 * f v; XREADGROUP GROUP workers one NOACK STREAMS key:{=} >",
            "XADD key:{i} * f v; XTRIM key:{=} MAXLEN 10",
        ],
        slow: &[],
    },
    Family {
        data: Data { name: "stream-1m", size: M, fill: &[(M, "XADD big 1-* f {16B}"), (1, "XGROUP CREATE big workers 0")] },
        clients: MANY,
        operations: &[
            "XRANGE big 1-{n} + COUNT 10",
            "XREVRANGE big + - COUNT 10",
            "XGROUP SETID big workers 1-499999; XREADGROUP GROUP workers one COUNT 1 STREAMS big >; XACK big workers 1-500000",
        ],
        slow: &["XREAD COUNT 100000 STREAMS big 0"],
    },
    Family {
        data: Data { name: "hll-10", size: KEYS, fill: &[(KEYS, "PFADD key:{i} 10*{=}{k}")] },
        clients: MANY,
        operations: &["PFADD key:{i} {=}5", "PFCOUNT key:{i}"],
        slow: &[],
    },
    Family {
        data: Data { name: "hll-1m", size: M, fill: &[(10 * K, "PFADD big 100*{i}"), (10 * K, "PFADD other 100*m:{i}")] },
        clients: (8, 16),
        operations: &["PFADD big {i}", "PFCOUNT big other", "PFMERGE result big other"],
        slow: &[],
    },
    Family {
        data: Data { name: "geo-10", size: KEYS, fill: &[(KEYS, "GEOADD key:{i} 10*13.{n},52.{n},place{k}")] },
        clients: MANY,
        operations: &[
            "GEOADD key:{i} 13.{n} 52.{n} place5",
            "GEODIST key:{i} place1 place8",
            "GEOSEARCH key:{i} FROMMEMBER place5 BYRADIUS 50 km ASC",
        ],
        slow: &[],
    },
    Family {
        data: Data { name: "geo-1m", size: M, fill: &[(10 * K, "GEOADD big 100*13.{n},52.{n},m:{i}")] },
        clients: (8, 16),
        operations: &[
            "GEOADD big 13.{n} 52.{n} m:{i}",
            "GEOPOS big m:{i}",
            "GEOSEARCH big FROMMEMBER m:{i} BYRADIUS 200 m ASC COUNT 10 WITHDIST",
        ],
        slow: &[],
    },
    Family {
        data: Data {
            name: "script",
            size: KEYS,
            fill: &[(KEYS, "SET key:{i} {16B}"), (1, "FUNCTION LOAD REPLACE {library.lua}")],
        },
        clients: MANY,
        operations: &["EVAL {swap.lua} 1 key:{i} {16B}", "FCALL swap 1 key:{i} {16B}"],
        slow: &[],
    },
    Family {
        data: Data {
            name: "cjson+cmsgpack",
            size: KEYS,
            fill: &[(1, "SCRIPT LOAD {codecs.lua}"), (KEYS, "EVALSHA {codecs.sha} 1 key:{i} {=}")],
        },
        clients: MANY,
        operations: &["EVALSHA {codecs.sha} 1 key:{i} {=}"],
        slow: &[],
    },
    // Each client consumes a job and then produces one, in separate round trips. With 10 jobs among
    // 50 clients most are blocked at any moment, and every push wakes one.
    Family {
        data: Data { name: "queue", size: 4, fill: &[(10, "LPUSH queue:{i} {100B}")] },
        clients: (50, 1),
        operations: &["BRPOP 4*queue:00000000000{k} 0; LPUSH queue:{i} {100B}"],
        slow: &[],
    },
];

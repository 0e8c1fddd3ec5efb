//! Commands on keys of any kind, and on whole databases.

use super::Family;
use super::compare::Comparison::{Exact, Shape, Unordered};

pub const FAMILY: Family = Family {
    name: "keys",
    pools: &[],
    templates: &[
        (Exact, "MSET {key} {value} {key} {value} {key} {value}"),
        (Exact, "SET {key} {value} [PXAT {unix-millis}]"),
        (Exact, "RPUSH {key} {value}..."),
        (Exact, "SADD {key} {member}..."),
        (Exact, "HSET {key} {member} {value}"),
        (Exact, "ZADD {key} {small} {member}"),
        (Exact, "(DEL|UNLINK) {key}..."),
        (Exact, "(EXISTS|TOUCH) {key}..."),
        (Exact, "TYPE {key}"),
        (Exact, "(RENAME|RENAMENX) {key} {key}"),
        (Exact, "COPY {key} {key} [DB {db}] [REPLACE]"),
        (Exact, "MOVE {key} ({db}|{int})"),
        (Exact, "(EXPIRE {key} {seconds}|PEXPIRE {key} {millis}) [NX|XX] [NX|XX]"),
        (Exact, "EXPIREAT {key} {unix-seconds} [NX|XX|GT|LT] [XX|GT|LT]"),
        (Exact, "PEXPIREAT {key} {unix-millis} [NX|XX|GT|LT]"),
        (Exact, "PERSIST {key}"),
        (Shape, "(TTL|PTTL|EXPIRETIME|PEXPIRETIME) {key}"),
        (Shape, "OBJECT (ENCODING|REFCOUNT|IDLETIME|FREQ) {key}"),
        (Unordered, "KEYS {pattern}"),
        (Shape, "SCAN 0 COUNT 1000 [MATCH {pattern}] [TYPE (string|LIST|set|x)]"),
        (Shape, "RANDOMKEY"),
        (Exact, "(DBSIZE|DBSIZE|DBSIZE|SWAPDB {db} {db}|SWAPDB 0 {int}|FLUSHDB [ASYNC|SYNC])"),
    ],
};

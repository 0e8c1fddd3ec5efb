//! Hash commands. Only a small hash without deadlines has the same order in both servers, so
//! order is left to the transcripts.

use super::Family;
use super::compare::Comparison::{Exact, Pairs, Shape, Unordered};

pub const FAMILY: Family = Family {
    name: "hashes",
    pools: &[
        ("field", r#"a a b b c c d d e e f g h 0 1 -1 01 "" "\x00\xff" fields "m"*64"#),
        ("short", r#"a b "" 0 1 -1 10 007 1.5 3.0e3 inf 9223372036854775807 "\xff\r\n" "y"*64"#),
    ],
    templates: &[
        (Exact, "HSET {key} ({field} {short})..."),
        (Exact, "HSET {key} ({field} {short})..."),
        (Exact, "(HSET|HMSET) {key} ({member} {value})..."),
        (Exact, "HSETNX {key} {member} {short}"),
        (Exact, "HINCRBY {key} {field} {int}"),
        (Exact, "HINCRBYFLOAT {key} {field} {float}"),
        (Exact, "HDEL {key} {member}..."),
        (Exact, "(HGET|HEXISTS|HSTRLEN) {key} {member}"),
        (Exact, "HMGET {key} {member}..."),
        (Exact, "HLEN {key}"),
        (Pairs, "HGETALL {key}"),
        (Unordered, "(HKEYS|HVALS) {key}"),
        (Shape, "HRANDFIELD {key} [{small} [WITHVALUES]]"),
        (Unordered, "HRANDFIELD {key} 1000 [WITHVALUES]!"),
        (Shape, "HSCAN {key} 0 COUNT 1000 [MATCH {pattern}] [NOVALUES]!"),
        (Exact, "OBJECT ENCODING {key}"),
        (Exact, "HGETDEL {key} FIELDS # {field}..."),
        (Exact, "HEXPIRE {key} {seconds} [NX|XX] FIELDS # {field}... [NX|XX]"),
        (Exact, "HPEXPIRE {key} {millis} [NX|XX] FIELDS # {field}..."),
        (Exact, "HEXPIREAT {key} {unix-seconds} [NX|XX|GT|LT] FIELDS # {field}..."),
        (Exact, "HPEXPIREAT {key} {unix-millis} FIELDS # {field}... [NX|XX|GT|LT]"),
        (Shape, "(HTTL|HPTTL|HEXPIRETIME|HPEXPIRETIME) {key} FIELDS # {field}..."),
        (Exact, "HPERSIST {key} FIELDS # {field}..."),
        (
            Exact,
            "HGETEX {key} [EX {seconds}|PXAT {unix-millis}|PERSIST] FIELDS # {field}... \
             [||PX {millis}|EXAT {unix-seconds}]",
        ),
        (
            Exact,
            "HSETEX {key} [FNX|FXX] [EX {seconds}|PXAT {unix-millis}|KEEPTTL] \
             FIELDS # ({member} {short})... [||||PX {millis}|FXX]",
        ),
    ],
};

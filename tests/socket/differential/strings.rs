//! String commands.

use super::Family;
use super::compare::Comparison::Exact;

pub const FAMILY: Family = Family {
    name: "strings",
    pools: &[
        // Of "a", of "hello" in capitals, and of nothing here.
        ("digest", "e6c632b61e964e1f 9555E8555C62DCFD zzzzzzzzzzzzzzzz"),
        ("bound", "0 1 5 10 -1 -5 100 1.5 inf -inf 9223372036854775807 -9223372036854775808 x"),
        ("prose", r#"abcabba cbabac "the cat sat" "a hat that sits" "abc"*30 "cab"*25"ba"*9 """#),
    ],
    templates: &[
        (Exact, "SET {key} {value} [NX|XX] [GET] [EX {seconds}|PXAT {unix-millis}|KEEPTTL]"),
        (Exact, "SET {key} {value} (PX {millis}|EXAT {unix-seconds}|KEEPTTL|PERSIST|NX|XX|GET)..."),
        (
            Exact,
            "SET {key} (a|hello) [NX] (IFEQ {value}|IFNE {value}|IFDEQ {digest}|IFDNE {digest}) [XX] [GET]",
        ),
        // With GET, Redis answers a bad digest twice.
        (Exact, "SET {key} {value} (IFEQ|IFNE|IFDEQ|IFDNE) (a|{digest}) [IFEQ a]"),
        (Exact, "SET {key} ({int}|{float}|{prose})"),
        (Exact, "(SETEX {key} {seconds}|PSETEX {key} {millis}) {value}"),
        (Exact, "(SETNX|GETSET|APPEND) {key} {value}"),
        (Exact, "(GET|STRLEN|DIGEST|GETDEL) {key}"),
        (
            Exact,
            "GETEX {key} [EX {seconds}|PX {millis}|EXAT {unix-seconds}|PXAT {unix-millis}] [PERSIST]",
        ),
        (
            Exact,
            "DELEX {key} [IFEQ {value}|IFNE {value}|IFDEQ {digest}|IFDNE {digest}|(IFDEQ|NX) a]",
        ),
        (Exact, "MGET {key}..."),
        (Exact, "(MSET|MSETNX) ({key} {value})..."),
        (
            Exact,
            "MSETEX # ({key} {value})... [NX|XX] [EX {seconds}|PXAT {unix-millis}|KEEPTTL|GET]",
        ),
        (Exact, "(INCR|DECR) {key}"),
        (Exact, "(INCRBY|DECRBY) {key} {int}"),
        (Exact, "INCRBYFLOAT {key} {float}"),
        (
            Exact,
            "INCREX {key} [BYINT {int}|BYFLOAT {float}] [LBOUND {bound}] [UBOUND {bound}] [SATURATE]",
        ),
        (
            Exact,
            "INCREX {key} (BYINT {small}|UBOUND {bound}|SATURATE|EX {seconds}|PXAT {unix-millis}|PERSIST|ENX)...",
        ),
        (Exact, "(GETRANGE|SUBSTR) {key} ({small}|{int}) ({small}|{int})"),
        (Exact, "SETRANGE {key} ({small}|536870912|9223372036854775807) {value}"),
        (Exact, "LCS {key} {key} [LEN] [IDX] [MINMATCHLEN {small}] [WITHMATCHLEN]"),
    ],
};

//! List commands. A blocking one never waits for long: every time-out is a millisecond, or invalid.

use super::Family;
use super::compare::Comparison::Exact;

pub const FAMILY: Family = Family {
    name: "lists",
    pools: &[
        ("key", r#"k0 k1 k2 {tag}a {tag}b """#),
        (
            "element",
            r#"a a a b b c "" 0 1 -1 01 70000 "\x00\r\n" "x"*127 "x"*128 "y"*700 "y"*700 "z"*3000 "w"*17000"#,
        ),
        ("end", "LEFT LEFT LEFT RIGHT RIGHT right UP"),
        ("timeout", r#"0.001 0.001 0.001 1e-3 -1 inf nan x """#),
    ],
    templates: &[
        (Exact, "(LPUSH|RPUSH) {key} {element}..."),
        (Exact, "(LPUSH|RPUSH) {key} {element}... {element}..."),
        (Exact, "(LPUSH|RPUSH|LPUSHX|RPUSHX) {key} {element}..."),
        (Exact, "(LPOP|RPOP) {key} [{small}]"),
        (Exact, "LLEN {key}"),
        (Exact, "LINDEX {key} ({small}|{int})"),
        (Exact, "LRANGE {key} ({small}|{int}) ({small}|{int})"),
        (Exact, "LPOS {key} {element} [RANK ({small}|{int})] [COUNT {small}] [MAXLEN {int}]"),
        (Exact, "LSET {key} {small} {element}"),
        (Exact, "LINSERT {key} (BEFORE|AFTER) {element} {element}"),
        (Exact, "LREM {key} ({small}|{int}) {element}"),
        (Exact, "LTRIM {key} (0|1|2|{small}) (-1|-2|100|{int})"),
        (Exact, "(LMOVE {key} {key} {end} {end}|RPOPLPUSH {key} {key})"),
        (Exact, "LMPOP # {key}... {end} [COUNT {small}]"),
        (Exact, "(BLPOP|BRPOP) {key}... {timeout} !"),
        (Exact, "(BLMOVE {key} {key} {end} {end}|BRPOPLPUSH {key} {key}) {timeout}"),
        (Exact, "BLMPOP {timeout} # {key}... {end} [COUNT {small}]"),
    ],
};

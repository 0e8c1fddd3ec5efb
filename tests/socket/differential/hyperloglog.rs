//! HyperLogLog commands. `GET` compares the very bytes.
//!
//! The damage never cuts a run in half: an edit of one makes Redis drop a further byte.

use super::Family;
use super::compare::Comparison::Exact;

pub const FAMILY: Family = Family {
    name: "hyperloglog",
    pools: &[
        ("key", "k0 k1 k2 k3 {tag}a"),
        ("c", "a b c d e f g h i j k l m n o p q r s t u v w x y z 0 1 2 3 4 5 6 7 8 9"),
        ("offset", "0 4 8 15 15"),
        ("damage", r#""\x00" "\x01" "\x3f" "\x80" "\x83" "\xff""#),
    ],
    templates: &[
        (Exact, "PFADD {key} [{value}...]"),
        (Exact, "PFADD {key} {c}{c}{c}... {c}{c}{c}... {c}{c}{c}... {c}{c}{c}{c}..."),
        (Exact, "PFADD {key} ({c}{c}{c} {c}{c}{c} {c}{c}{c} {c}{c}{c} {c}{c}{c} {c}{c}{c})..."),
        (Exact, "PFADD {key} ({c}{c}{c}{c} {c}{c}{c}{c} {c}{c}{c}{c} {c}{c}{c}{c})..."),
        (Exact, "PFCOUNT {key}"),
        (Exact, "PFCOUNT {key}..."),
        (Exact, "PFMERGE {key}..."),
        (Exact, "GET {key}"),
        (Exact, "PFDEBUG (DECODE|ENCODING) {key}"),
        (
            Exact,
            "(DEL {key}|PFDEBUG TODENSE {key}|(APPEND {key}|SETRANGE {key} {offset}) {damage})",
        ),
    ],
};

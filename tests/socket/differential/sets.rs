//! Set commands. A pop takes all members or none, since the servers would otherwise part ways.

use super::Family;
use super::compare::Comparison::{Exact, Shape, Unordered};

pub const FAMILY: Family = Family {
    name: "sets",
    pools: &[(
        "number",
        "0 1 2 3 -1 32767 32768 -32768 -32769 70000 2147483648 5000000000 -9223372036854775808",
    )],
    templates: &[
        (Exact, "SADD {key} {member}..."),
        (Exact, "SADD {key} {number}..."),
        (Exact, "SADD {key} {number}..."),
        (Exact, "SREM {key} ({member}|{number})..."),
        (Exact, "SMOVE {key} {key} ({member}|{number})"),
        (Unordered, "SPOP {key} (0|0|1000|-1|x)!"),
        (Exact, "SCARD {key}"),
        (Exact, "SISMEMBER {key} ({member}|{number})"),
        (Exact, "SMISMEMBER {key} ({member}|{number})..."),
        (Unordered, "SMEMBERS {key}"),
        (Shape, "SRANDMEMBER {key} [{small}]"),
        (Unordered, "SRANDMEMBER {key} 1000!"),
        (Shape, "SSCAN {key} 0 COUNT 1000 [MATCH {pattern}]!"),
        (Unordered, "(SINTER|SUNION|SDIFF) {key}..."),
        (Exact, "(SINTERSTORE|SUNIONSTORE|SDIFFSTORE) {key} {key}..."),
        (Exact, "SINTERCARD # {key}... [LIMIT {small}]"),
        (Exact, "OBJECT ENCODING {key}"),
    ],
};

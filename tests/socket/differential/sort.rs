//! `SORT`. It leaves out what Redis gives no order: a set that is not sorted, and with `ALPHA`,
//! equal weights and what follows a NUL.

use super::Family;
use super::compare::Comparison::Exact;

pub const FAMILY: Family = Family {
    name: "sort",
    pools: &[
        ("key", "sorted0 sorted1 sorted2 {tag}sorted"),
        ("item", "1 2 3 4 5 6 7 8 10 10 -1 1.0 2.5 1e1 inf"),
        ("weight", "1 1 2 2 3 3 4 5 -1 -2 0 0 0.5 1e2 -inf 7 8 9 x"),
        ("lookup", r##"w_* w_* h_*->f h_*->g h_* w_*->f h_*-> *_absent"##),
    ],
    templates: &[
        (Exact, "RPUSH {key} {item}..."),
        (Exact, "SADD {key} {item}..."),
        (Exact, "ZADD {key} ({item} {item})..."),
        (Exact, "SET w_{item} {weight}"),
        (Exact, "HSET h_{item} (f|g) {weight}"),
        (Exact, "(SORT|SORT_RO) {key} [ALPHA] [ASC|DESC] [LIMIT {small} ({small}|{int})]"),
        (
            Exact,
            r##"SORT {key} [BY {lookup}|ALPHA] [LIMIT {small} {small}] [GET ({lookup}|"#"|w_1)]... [DESC] [STORE stored]"##,
        ),
        (Exact, "SORT {key} BY nosort [DESC] [LIMIT {small} {small}] STORE {key} !"),
    ],
};

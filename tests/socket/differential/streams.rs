//! Stream commands. No ID comes from the clock, and every idle time is none or very long.

use super::Family;
use super::compare::Comparison::{Exact, Shape};

pub const FAMILY: Family = Family {
    name: "streams",
    pools: &[
        ("key", "k0 k0 k0 k1 k1 {tag}a"),
        ("group", r#"g g g g streams "g\r\n""#),
        ("consumer", r#"ann ann bob """#),
        (
            "id",
            r#"0 1 1 1 1-0 1-1 1-1 1-2 1-2 1-3 1-3 1-4 1-4 1-5 1-6 1-7 1-8 1-9 1-10 1-12 1-15 1-20 2 2-1
            01-+2 1-18446744073709551615 1-18446744073709551616 1- x"#,
        ),
        ("start", r#"- - - - 0 1 1-2 1-7 "(1-1" "(1" "(-" + x"#),
        ("end", r#"+ + + + 1 2 1-3 1-9 "(1-5" "(2" "(0-0" -"#),
        ("length", "0 2 5 10 10 20 20 50 -1 x"),
        ("idle", "0 0 0 -1 100000000 100000000 x"),
        ("references", "KEEPREF DELREF ACKED ACKED"),
    ],
    templates: &[
        (Exact, "XADD {key} 1-* f {value}"),
        (Exact, "XADD {key} 1-* f {int}"),
        (Exact, "XADD {key} 1-* f {member}"),
        (Exact, "XADD {key} 1-* ({member} {value})..."),
        (Exact, "XADD {key} [NOMKSTREAM] (1-*|1-*|1-*|1-*|1-*|0-*|{id}) f v"),
        (Exact, "XADD {key} [{references}] MAXLEN [=|~] {length} [LIMIT {small}] 1-* f v"),
        (Exact, "XTRIM {key} (MAXLEN [=|~] {length}|MINID {id}) [LIMIT {small}] [{references}]"),
        (Exact, "XDEL {key} {id}..."),
        (Exact, "XDELEX {key} [{references}] IDS # {id}..."),
        (Exact, "XACKDEL {key} {group} [{references}] IDS # {id}..."),
        (Exact, "XSETID {key} {id} [ENTRIESADDED {length}] [MAXDELETEDID {id}]"),
        (Exact, "XCFGSET {key} [IDMP-DURATION {int}] [IDMP-MAXSIZE {int}]"),
        (Exact, "XLEN {key}"),
        (Exact, "XRANGE {key} {start} {end} [COUNT {small}]"),
        (Exact, "XREVRANGE {key} {end} {start} [COUNT {small}]"),
        (Exact, "XREAD [COUNT {small}] STREAMS {key} [{key} {id}] ({id}|+|$|>)"),
        (Exact, "XGROUP CREATE {key} {group} (0|0|$|{id}) [MKSTREAM] [ENTRIESREAD {small}]"),
        (Exact, "XGROUP CREATE {key} {group} 0"),
        (Exact, "XGROUP SETID {key} {group} (-|$|{id}) [ENTRIESREAD {small}]"),
        (Exact, "XGROUP (CREATECONSUMER|DELCONSUMER) {key} {group} {consumer}"),
        (Exact, "XGROUP DESTROY {key} (streams|{group})"),
        (Exact, "XREADGROUP GROUP {group} {consumer} [COUNT {small}] [NOACK] STREAMS {key} >"),
        (Exact, "XREADGROUP COUNT 2 GROUP {group} {consumer} STREAMS {key} [{key} >] (>|{id}|$)"),
        (Shape, "XREADGROUP GROUP {group} {consumer} CLAIM {idle} [COUNT {small}] STREAMS {key} >"),
        (Exact, "XACK {key} {group} {id}..."),
        (
            Exact,
            "XNACK {key} {group} (SILENT|FAIL|FATAL) IDS # {id}... [RETRYCOUNT {small}] [FORCE]",
        ),
        (
            Exact,
            "XCLAIM {key} {group} {consumer} {idle} {id}... [IDLE 200000000|TIME 5] \
             [RETRYCOUNT {small}] [FORCE] [JUSTID] [LASTID {id}]",
        ),
        (Exact, "XAUTOCLAIM {key} {group} {consumer} {idle} {start} [COUNT {small}] [JUSTID]"),
        (Exact, "XPENDING {key} {group}"),
        (Shape, "XPENDING {key} {group} [IDLE {idle}] {start} {end} {small} [{consumer}]"),
        (Exact, "XINFO GROUPS {key}"),
        (Shape, "XINFO CONSUMERS {key} {group}"),
        (Shape, "XINFO STREAM {key} [FULL [COUNT {small}]]"),
    ],
};

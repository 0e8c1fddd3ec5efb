//! Sorted-set commands.

use super::Family;
use super::compare::Comparison::{Exact, Shape};

pub const FAMILY: Family = Family {
    name: "zsets",
    pools: &[
        ("score", "0 0 1 1 2 3 4 5 -1 -0 0.5 0.1 2.5 1e17 1e308 inf -inf"),
        (
            "score-bound",
            r#"-inf -inf +inf +inf 0 1 2 3 5 0.5 -0 "(0" "(1" "(3" "(-inf" "(inf" "(" "" " 1" 1e400 0x2 nan x"#,
        ),
        // A range of names means something only among equal scores, so those sets have keys of their own.
        ("lex-key", "names0 names1"),
        (
            "name-bound",
            r#"- - + + "[a" "(a" "[c" "(e" "[h" "[0" "(2" "[" "(" "[m" "[\xff" a "" +a"#,
        ),
        // Redis loses the sign of some zeros while it copies a range, so those sources hold no -0.
        ("source", "source0 source1"),
        ("weight", "1 2 3 0 -1 0.5 inf -inf x"),
        ("stop", "0 1 2 3 -1 -1 -2 10 9223372036854775807 -9223372036854775808"),
    ],
    templates: &[
        (Exact, "ZADD {key} ({score} {member})..."),
        (Exact, "ZADD {key} {score} {member} {score} {member} {score} {member} {score} {member}"),
        (Exact, "ZADD {key} [NX|XX] [GT|LT|XX] [CH] [INCR] ({float} {member})..."),
        (Exact, "ZADD {key} [NX|XX] [GT|LT] [CH] [INCR] {score} {member}"),
        (Exact, "ZINCRBY {key} ({score}|{float}|NX) {member}"),
        (Exact, "ZREM {key} {member}..."),
        (Exact, "ZCARD {key}"),
        (Exact, "ZSCORE {key} {member}"),
        (Exact, "ZMSCORE {key} {member}..."),
        (Exact, "(ZRANK|ZREVRANK) {key} {member} [WITHSCORE]"),
        (Shape, "ZRANDMEMBER {key} [{small} [WITHSCORES]]"),
        (Shape, "ZSCAN {key} 0 COUNT 1000 [MATCH {pattern}]"),
        (
            Exact,
            "(ZRANGE|ZREVRANGE) {key} {small} {stop} [REV] [LIMIT {small} {small}] [WITHSCORES]",
        ),
        (
            Exact,
            "ZRANGE {key} {score-bound} {score-bound} BYSCORE [REV] [LIMIT {small} {stop}] [WITHSCORES]",
        ),
        (
            Exact,
            "(ZRANGEBYSCORE|ZREVRANGEBYSCORE) {key} {score-bound} {score-bound} [WITHSCORES] [LIMIT {small} {stop}]",
        ),
        (Exact, "ZADD {source} ({small} {member})..."),
        (Exact, "ZRANGESTORE ({key}|{source}) {source} {small} {stop} [REV]"),
        (
            Exact,
            "ZRANGESTORE {key} {source} {score-bound} {score-bound} BYSCORE [REV] [LIMIT {small} {stop}]",
        ),
        (Exact, "(ZCOUNT|ZREMRANGEBYSCORE) {key} {score-bound} {score-bound}"),
        (Exact, "ZREMRANGEBYRANK {key} {small} {small}"),
        (Exact, "ZADD {lex-key} (0 {member})..."),
        (
            Exact,
            "ZRANGE {lex-key} {name-bound} {name-bound} BYLEX [REV] [LIMIT {small} {stop}] [WITHSCORES]",
        ),
        (
            Exact,
            "(ZRANGEBYLEX|ZREVRANGEBYLEX) {lex-key} {name-bound} {name-bound} [LIMIT {small} {stop}]",
        ),
        (Exact, "ZRANGESTORE {key} {lex-key} {name-bound} {name-bound} BYLEX [REV]"),
        (Exact, "(ZLEXCOUNT|ZREMRANGEBYLEX) {lex-key} {name-bound} {name-bound}"),
        (Exact, "(ZPOPMIN|ZPOPMAX) {key} [{small}]"),
        (Exact, "ZMPOP # {key}... (MIN|MAX) [COUNT {small}]"),
        (Exact, "(BZPOPMIN|BZPOPMAX) {key}... (-1|x) !"),
        (Exact, "SADD {key} {member}..."),
        (Exact, "(ZUNION|ZINTER|ZDIFF) # {key}... [AGGREGATE (SUM|MIN|MAX|COUNT)] [WITHSCORES]"),
        (
            Exact,
            "(ZUNION|ZINTER) 2 {key} {key} WEIGHTS {weight} {weight} [AGGREGATE (MIN|MAX|COUNT)] WITHSCORES",
        ),
        (Exact, "(ZUNIONSTORE|ZINTERSTORE|ZDIFFSTORE) {key} # {key}... [WEIGHTS {weight}...]"),
        (Exact, "ZINTERCARD # {key}... [LIMIT {small}]"),
        (Exact, "DEL {key}"),
    ],
};

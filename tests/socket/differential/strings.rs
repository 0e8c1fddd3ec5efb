//! String commands.

use super::Family;
use super::compare::Comparison::Exact;

pub const FAMILY: Family = Family {
    name: "strings",
    pools: &[],
    templates: &[
        (Exact, "SET {key} {value} [NX|XX] [GET] [EX {seconds}|PXAT {unix-millis}|KEEPTTL]"),
        (Exact, "GET {key}"),
        (Exact, "DEL {key}..."),
        (Exact, "EXPIRE {key} {seconds} [NX|XX]"),
    ],
};

//! List commands: those that work at the ends, and those that work anywhere in between.

pub mod ends;
pub mod middle;

use super::prelude::*;

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "list", acl: &[Category::List], commands }
}

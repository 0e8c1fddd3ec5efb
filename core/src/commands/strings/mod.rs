//! String commands. A string is plain bytes, also when it holds a number.

pub mod counters;
mod expiry;
mod guard;
pub mod increx;
pub mod lcs;
pub mod parts;
pub mod read;
pub mod write;

use super::prelude::*;

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "string", acl: &[Category::String], commands }
}

//! String commands. A string is plain bytes, also when it holds a number.

mod counters;
mod expiry;
mod guard;
mod increx;
mod lcs;
pub(super) mod parts;
mod read;
mod write;

pub use counters::FAMILY as COUNTERS;
pub use increx::FAMILY as INCREX;
pub use lcs::FAMILY as LCS;
pub use parts::FAMILY as PARTS;
pub use read::FAMILY as READ;
pub use write::FAMILY as WRITE;

use super::prelude::*;

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "string", acl: &[Category::String], commands }
}

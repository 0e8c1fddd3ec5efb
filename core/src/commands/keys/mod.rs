//! The commands that work on keys of any kind, and on whole databases.

mod databases;
mod dump;
mod expiry;
mod listing;
mod moving;
mod object;
mod presence;

pub use databases::FAMILY as DATABASES;
pub use dump::{ASKING_FAMILY as ASKING, FAMILY as DUMP};
pub use expiry::FAMILY as EXPIRY;
pub use listing::FAMILY as LISTING;
pub use moving::FAMILY as MOVING;
pub use object::FAMILY as OBJECT;
pub use presence::FAMILY as PRESENCE;

use super::prelude::*;

const fn generic(commands: &'static [Command]) -> Family {
    Family { group: "generic", acl: &[Category::Keyspace], commands }
}

const DANGEROUS: &[Category] = &[Category::Keyspace, Category::Dangerous];

/// The number of a database, which Redis reads as a C `int` before it asks whether there is one.
fn database_number(args: &Args, index: usize) -> Result<i64> {
    args.int_in(index, i32::MIN.into()..=i32::MAX.into())
}

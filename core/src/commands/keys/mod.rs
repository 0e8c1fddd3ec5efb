//! The commands that work on keys of any kind, and on whole databases.

pub mod databases;
pub mod dump;
pub mod expiry;
pub mod listing;
pub mod moving;
pub mod object;
pub mod presence;

use super::prelude::*;

const fn generic(commands: &'static [Command]) -> Family {
    Family { group: "generic", acl: &[Category::Keyspace], commands }
}

const DANGEROUS: &[Category] = &[Category::Keyspace, Category::Dangerous];

/// The number of a database, which Redis reads as a C `int` before it asks whether there is one.
fn database_number(args: &Args, index: usize) -> Result<i64> {
    args.int_in(index, i32::MIN.into()..=i32::MAX.into())
}

//! The commands that work on keys, a family to a module.

mod arguments;
mod bitmaps;
mod bloom;
mod deadline;
mod effects;
mod geo;
mod hashes;
mod hyperloglog;
mod keys;
mod lists;
mod pops;
mod pubsub;
mod ranges;
mod sampling;
mod scan;
mod sets;
mod sort;
mod streams;
mod strings;
mod timeout;
mod zsets;

use crate::collections::set::Set;
use crate::command::Family;
use crate::store::{Kind, Value};

pub const FAMILIES: &[&Family] = &[
    // One family a line.
    &pubsub::FAMILY,
    &bitmaps::BITFIELD,
    &bitmaps::BITOP,
    &bitmaps::BITS,
    &bloom::FAMILY,
    &hashes::FAMILY,
    &hashes::deadlines::FAMILY,
    &hashes::writes::FAMILY,
    &keys::ASKING,
    &keys::DATABASES,
    &keys::DUMP,
    &keys::EXPIRY,
    &keys::LISTING,
    &keys::MOVING,
    &keys::OBJECT,
    &keys::PRESENCE,
    &sets::FAMILY,
    &sets::algebra::FAMILY,
    &lists::ends::FAMILY,
    &lists::middle::FAMILY,
    &sort::FAMILY,
    &streams::ACKNOWLEDGING,
    &streams::ADDING,
    &streams::CLAIMING,
    &streams::GROUPS,
    &streams::INFO,
    &streams::READING,
    &streams::REMOVING,
    &strings::COUNTERS,
    &strings::INCREX,
    &strings::LCS,
    &strings::PARTS,
    &strings::READ,
    &strings::WRITE,
    &hyperloglog::FAMILY,
    &zsets::algebra::FAMILY,
    &zsets::members::FAMILY,
    &zsets::pops::FAMILY,
    &zsets::ranges::FAMILY,
    &geo::FAMILY,
    &geo::search::FAMILY,
];

/// What `OBJECT ENCODING` answers: the form that Redis would have chosen.
pub fn encoding(value: Value) -> &'static str {
    if let Some(object) = value.any_object() {
        return object.encoding();
    }
    match value.kind() {
        Kind::String => string_encoding(value),
        Kind::Set if matches!(Set::of(Some(value)), Set::Ints(_)) => "intset",
        _ => "listpack",
    }
}

fn string_encoding(value: Value) -> &'static str {
    /// What Redis fits into one cache line, of a key and its value together.
    const EMBEDDED_BYTES: usize = 41;
    match value.bytes() {
        _ if value.was_edited() => "raw",
        bytes if crate::number::parse_int(bytes).is_some() => "int",
        bytes if value.key().len() + bytes.len() <= EMBEDDED_BYTES => "embstr",
        _ => "raw",
    }
}

/// What the module of every family needs.
mod prelude {
    pub use crate::command::Access::*;
    pub use crate::command::Arity::*;
    pub use crate::command::Flag::*;
    pub use crate::command::{Category, Command, Family, Keys, Merge, Property, Run};
    pub use crate::event::Event;
    pub use crate::keyspace::{Keyspace, Ttl, Word};
    pub use crate::resp::{Args, Reply};
    pub use crate::store::{Content, Kind};
    pub use crate::{CommandError, Result, effect};
}

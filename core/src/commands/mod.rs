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

pub use keys::object::encoding;

use crate::command::Family;

pub const FAMILIES: &[&Family] = &[
    &pubsub::FAMILY,
    &bitmaps::bitfield::FAMILY,
    &bitmaps::bitop::FAMILY,
    &bitmaps::bits::FAMILY,
    &bloom::FAMILY,
    &hashes::FAMILY,
    &hashes::deadlines::FAMILY,
    &hashes::writes::FAMILY,
    &keys::dump::ASKING_FAMILY,
    &keys::databases::FAMILY,
    &keys::dump::FAMILY,
    &keys::expiry::FAMILY,
    &keys::listing::FAMILY,
    &keys::moving::FAMILY,
    &keys::object::FAMILY,
    &keys::presence::FAMILY,
    &sets::FAMILY,
    &sets::algebra::FAMILY,
    &lists::ends::FAMILY,
    &lists::middle::FAMILY,
    &sort::FAMILY,
    &streams::acknowledging::FAMILY,
    &streams::adding::FAMILY,
    &streams::metadata::FAMILY,
    &streams::claiming::FAMILY,
    &streams::groups::FAMILY,
    &streams::info::FAMILY,
    &streams::ranges::FAMILY,
    &streams::reading::FAMILY,
    &streams::trimming::FAMILY,
    &streams::deleting::FAMILY,
    &strings::counters::FAMILY,
    &strings::increx::FAMILY,
    &strings::lcs::FAMILY,
    &strings::parts::FAMILY,
    &strings::read::FAMILY,
    &strings::write::FAMILY,
    &hyperloglog::FAMILY,
    &zsets::algebra::FAMILY,
    &zsets::members::FAMILY,
    &zsets::pops::FAMILY,
    &zsets::ranges::FAMILY,
    &geo::FAMILY,
    &geo::search::FAMILY,
];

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

//! The commands that work on keys, a family to a module.

pub mod deadline;
pub mod pops;
pub mod ranges;
pub mod sampling;
mod strings;

use crate::command::Family;

pub const FAMILIES: &[&Family] = &[
    // One family a line.
    &strings::FAMILY,
];

/// What the module of every family needs.
mod prelude {
    pub use crate::command::Access::*;
    pub use crate::command::Arity::*;
    pub use crate::command::Flag::*;
    pub use crate::command::{Category, Command, Family, Keys, Merge, Run};
    pub use crate::event::Event;
    pub use crate::keyspace::{Keyspace, Ttl};
    pub use crate::resp::{Args, Reply};
    pub use crate::store::{Content, Kind};
    pub use crate::{CommandError, Result};
}

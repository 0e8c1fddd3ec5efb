//! What a batch may not do to the data, whatever its commands.

use std::borrow::Cow;

use super::Keyspace;
use crate::{CommandError, Result};

const OUT_OF_MEMORY: CommandError =
    CommandError::Fixed("OOM command not allowed when used memory > 'maxmemory'.");

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Restraints {
    /// The error for any write.
    pub write_refusal: Option<Cow<'static, str>>,
    pub is_out_of_memory: bool,
    /// Lapsed keys are hidden and not removed. Only reads may run then, and [`Author::Local`]'s writes.
    pub keeps_lapsed: bool,
    /// The master is away, and its replica is not to tell what it has.
    pub is_stale: bool,
    pub author: Author,
}

/// Whose the writes are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Author {
    /// A master's clients.
    #[default]
    Client,
    /// The master of this replica. They are effects, so nothing lapses meanwhile.
    Master,
    /// The clients of a writable replica. No master will remove their keys when those lapse.
    Local,
}

impl Restraints {
    pub const NONE: &Self = &Self {
        write_refusal: None,
        is_out_of_memory: false,
        keeps_lapsed: false,
        is_stale: false,
        author: Author::Client,
    };

    /// Checks a command that writes or not, and that may need more memory or not.
    #[inline]
    pub fn allow(&self, writes: bool, may_grow: bool) -> Result {
        match &self.write_refusal {
            _ if may_grow && self.is_out_of_memory => Err(OUT_OF_MEMORY),
            Some(refusal) if writes => Err(CommandError::formatted(refusal)),
            _ => Ok(()),
        }
    }
}

impl<'a> Keyspace<'a> {
    #[inline]
    pub fn restraints(&self) -> &'a Restraints {
        self.restraints
    }

    #[inline]
    pub fn restrain(&mut self, restraints: &'a Restraints) {
        self.restraints = restraints;
        if restraints.author == Author::Master {
            self.horizon = 0;
        }
    }
}

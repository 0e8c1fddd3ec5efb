//! Which arguments of a command are keys, in the terms of Redis's key specifications.
//!
//! Invariant: for any arguments, malformed ones too, a `Keyed` handler touches no key but those found here.

use std::iter::StepBy;
use std::ops::Range;

use super::{Meta, named};
use crate::number::parse_int;
use crate::resp::Args;
use crate::{CommandError, Result};

named! {
    /// What a command does with a key: one of the first four, and any of the rest.
    Access {
        RO = "RO",
        RW = "RW",
        OW = "OW",
        RM = "RM",
        Read = "access",
        Update = "update",
        Insert = "insert",
        Delete = "delete",
        NotKey = "not_key",
        Incomplete = "incomplete",
        Variable = "variable_flags",
    }
}

/// Calls back with the index and access of each key.
pub type KeyFinder = fn(&Args, &mut dyn FnMut(usize, &'static [Access]));

/// Where the search for keys starts.
#[derive(Clone, Copy, Debug)]
pub enum Begin {
    Index(usize),
    /// After this word, looked for from this index on.
    Keyword(&'static str, usize),
    /// The same, looked for backwards from so many arguments before the end.
    LastKeyword(&'static str, usize),
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub enum Find {
    /// Up to `last` arguments further, or counted from the end if negative. A `limit` above 1
    /// takes only that fraction of what remains.
    Range {
        last: isize,
        step: usize,
        limit: usize,
    },
    /// As many as the first argument says.
    Counted {
        step: usize,
    },
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub struct Keys {
    pub begin: Begin,
    pub find: Find,
    pub access: &'static [Access],
}

impl Keys {
    pub const fn at(index: usize, access: &'static [Access]) -> Self {
        Self::range(index, 0, 1, access)
    }

    /// Every argument from `first` on.
    pub const fn from(first: usize, access: &'static [Access]) -> Self {
        Self::range(first, -1, 1, access)
    }

    pub const fn range(first: usize, last: isize, step: usize, access: &'static [Access]) -> Self {
        Self { begin: Begin::Index(first), find: Find::Range { last, step, limit: 0 }, access }
    }

    /// The keys that follow their number, which is at `index`.
    pub const fn counted(index: usize, step: usize, access: &'static [Access]) -> Self {
        Self { begin: Begin::Index(index), find: Find::Counted { step }, access }
    }

    /// The indexes of the keys. There are none if the arguments do not fit.
    #[inline]
    pub fn indexes(&self, args: &Args) -> StepBy<Range<usize>> {
        let (range, step) = self.locate(args).unwrap_or((0..0, 1));
        range.step_by(step)
    }

    #[inline]
    fn locate(&self, args: &Args) -> Option<(Range<usize>, usize)> {
        let first = match self.begin {
            Begin::Index(index) => index,
            Begin::Keyword(word, from) => {
                (from..args.len()).find(|&index| args.is(index, word))? + 1
            }
            Begin::LastKeyword(word, from_end) => {
                (1..=args.len().checked_sub(from_end)?).rfind(|&index| args.is(index, word))? + 1
            }
            Begin::Unknown => return None,
        };
        let (range, step) = match self.find {
            Find::Range { last: last @ 0.., step, .. } => (first..first + last as usize + 1, step),
            Find::Range { last, step, limit } => {
                let remaining = args.len().checked_sub(first)? / limit.max(1);
                (first..(first + remaining).checked_add_signed(last + 1)?, step)
            }
            Find::Counted { step } => {
                let count = usize::try_from(parse_int(args.get(first)?)?).ok()?;
                (first + 1..count.checked_mul(step)?.checked_add(first + 1)?, step)
            }
            Find::Unknown => return None,
        };
        (range.end <= args.len()).then_some((range, step))
    }
}

impl Meta {
    /// The indexes of a split command's keys, each of which starts a group of arguments.
    #[inline]
    pub fn split_keys(&self, args: &Args) -> Result<StepBy<Range<usize>>> {
        let Find::Range { step, .. } = self.keys[0].find else {
            panic!("a split command's keys are a range")
        };
        if !(args.len() - 1).is_multiple_of(step) {
            return Err(CommandError::WrongArity(self.name));
        }
        Ok((1..args.len()).step_by(step))
    }

    /// Calls back with the index and access of each key.
    #[inline]
    pub fn for_each_key(&self, args: &Args, mut visit: impl FnMut(usize, &'static [Access])) {
        if let Some(finder) = self.key_finder {
            return finder(args, &mut visit);
        }
        for keys in self.keys {
            keys.indexes(args).for_each(|index| visit(index, keys.access));
        }
    }
}

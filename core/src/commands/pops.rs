//! The keys and arguments that pops of lists and of both kinds of set share.

use std::ops::Range;

use super::prelude::*;

pub const POPPED: &[Keys] = &[Keys::at(1, &[RW, Read, Delete])];
/// Those of a blocking pop, which its time-out follows.
pub const FIRST_POPPED: &[Keys] = &[Keys::range(1, -2, 1, &[RW, Read, Delete])];

const BAD_COUNT: CommandError = CommandError::Fixed("ERR count should be greater than 0");

/// The count of `key [count]`.
#[inline(always)]
pub fn optional_count(args: &Args) -> Result<Option<usize>> {
    match args.len() {
        2 => Ok(None),
        3 => args.at_least(2, 0, CommandError::NotPositive).map(Some),
        _ => Err(CommandError::Syntax),
    }
}

/// `numkeys key... end [COUNT count]`.
pub struct MultiPop<End> {
    /// The indexes of the keys.
    pub keys: Range<usize>,
    pub end: End,
    pub count: usize,
}

impl<End> MultiPop<End> {
    /// Parses from `numkeys`, which is at `index`. `parse_end` reads the word at an index.
    pub fn parse(
        args: &Args,
        index: usize,
        parse_end: impl FnOnce(&Args, usize) -> Result<End>,
    ) -> Result<Self> {
        let keys = args.counted_keys(index)?;
        if keys.end >= args.len() {
            return Err(CommandError::Syntax);
        }
        let end = parse_end(args, keys.end)?;
        let (mut count, mut next) = (1, keys.end + 1);
        if args.is_option(next, "count", 1) {
            count = args.at_least(next + 1, 1, BAD_COUNT)?;
            next += 2;
        }
        if next < args.len() { Err(CommandError::Syntax) } else { Ok(Self { keys, end, count }) }
    }
}

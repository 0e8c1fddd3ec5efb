//! The arguments that pops of lists and of sorted sets share: time-outs, and those of `*MPOP`.

use std::ops::Range;

use super::prelude::*;
use crate::Millis;

const BAD_SECONDS: CommandError = CommandError::Fixed("ERR timeout is not a float or out of range");
const BAD_MILLIS: CommandError =
    CommandError::Fixed("ERR timeout is not an integer or out of range");
const NEGATIVE_TIMEOUT: CommandError = CommandError::Fixed("ERR timeout is negative");
const HUGE_TIMEOUT: CommandError = CommandError::Fixed("ERR timeout is out of range");
pub const BAD_NUMKEYS: CommandError = CommandError::Fixed("ERR numkeys should be greater than 0");
const BAD_COUNT: CommandError = CommandError::Fixed("ERR count should be greater than 0");

/// When a wait of the seconds at `index` ends. A wait of 0 never does.
#[inline]
pub fn deadline_in_seconds(args: &Args, index: usize, now: Millis) -> Result<Option<Millis>> {
    let millis = match args.int(index) {
        Ok(seconds) => seconds as f64 * 1000.0,
        Err(_) => (args.float(index).or(Err(BAD_SECONDS))? * 1000.0).ceil(),
    };
    // The conversion saturates, and no deadline is that far.
    deadline(millis as i64, now)
}

/// When a wait of the milliseconds at `index` ends. A wait of 0 never does.
pub fn deadline_in_millis(args: &Args, index: usize, now: Millis) -> Result<Option<Millis>> {
    deadline(args.int(index).or(Err(BAD_MILLIS))?, now)
}

fn deadline(millis: i64, now: Millis) -> Result<Option<Millis>> {
    match millis {
        ..0 => Err(NEGATIVE_TIMEOUT),
        0 => Ok(None),
        _ => now.checked_add(millis).map(Some).ok_or(HUGE_TIMEOUT),
    }
}

/// The integer at `index`, which must be at least `least`. Anything else is `error`.
#[inline]
pub fn at_least(args: &Args, index: usize, least: usize, error: CommandError) -> Result<usize> {
    let number = args.int(index).ok().and_then(|number| usize::try_from(number).ok());
    number.filter(|&number| number >= least).ok_or(error)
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
        let keys = index + 1..index + 1 + at_least(args, index, 1, BAD_NUMKEYS)?;
        if keys.end >= args.len() {
            return Err(CommandError::Syntax);
        }
        let end = parse_end(args, keys.end)?;
        let (mut count, mut next) = (1, keys.end + 1);
        if args.is(next, "count") && next + 1 < args.len() {
            count = at_least(args, next + 1, 1, BAD_COUNT)?;
            next += 2;
        }
        if next < args.len() { Err(CommandError::Syntax) } else { Ok(Self { keys, end, count }) }
    }
}

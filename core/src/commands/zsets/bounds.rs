//! The two ends of a range, as commands spell them, and the ranks that lie between them.

use std::ops::Range;

use crate::collections::sorted::{Direction, SortedSet};
use crate::commands::prelude::*;
use crate::commands::ranges::between;
use crate::float::parse_float;

const BAD_SCORE: CommandError = CommandError::Fixed("ERR min or max is not a float");
const BAD_NAME: CommandError = CommandError::Fixed("ERR min or max not valid string range item");

/// What the ends of a range are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum By {
    Rank,
    Score,
    Lex,
}

/// A place between two members. `past` puts it after those that equal its value, not before them.
#[derive(Clone, Copy)]
pub enum Cut<'a> {
    Start,
    Score { score: f64, past: bool },
    Name { name: &'a [u8], past: bool },
    End,
}

impl<'a> Cut<'a> {
    /// `past` is for an end that includes its value, and a `(` reverses it.
    fn of_score(text: &[u8], past: bool) -> Result<Self> {
        let (text, past) = text.strip_prefix(b"(").map_or((text, past), |rest| (rest, !past));
        Ok(match (parse_float(text).or_else(|| parse_loosely(text)).ok_or(BAD_SCORE)?, past) {
            (f64::NEG_INFINITY, false) => Self::Start,
            (f64::INFINITY, true) => Self::End,
            (score, _) => Self::Score { score, past },
        })
    }

    fn of_name(text: &'a [u8], past: bool) -> Result<Self> {
        match text {
            [b'-'] | [b'-', 0, ..] => Ok(Self::Start),
            [b'+'] | [b'+', 0, ..] => Ok(Self::End),
            [b'[', name @ ..] => Ok(Self::Name { name, past }),
            [b'(', name @ ..] => Ok(Self::Name { name, past: !past }),
            _ => Err(BAD_NAME),
        }
    }

    #[inline]
    fn rank(self, set: SortedSet) -> usize {
        match self {
            Self::Start => 0,
            Self::Score { score, past } => set.count_below(score, |_| past),
            Self::Name { name, past } => {
                set.count_names_below(|member| if past { member <= name } else { member < name })
            }
            Self::End => set.len(),
        }
    }
}

/// Unlike a score, a bound ends at a NUL, and may be empty, start with spaces, overflow or underflow.
#[cold]
fn parse_loosely(text: &[u8]) -> Option<f64> {
    let text = text.split(|&byte| byte == 0).next()?;
    if text.is_empty() {
        return Some(0.0);
    }
    let text = text.trim_ascii_start();
    parse_float(text)
        .or_else(|| fast_float2::parse(text).ok().filter(|bound: &f64| !bound.is_nan()))
}

#[derive(Clone, Copy)]
pub enum Bounds<'a> {
    /// The first and the last index, counted in a direction.
    Ranks(i64, i64, Direction),
    Cuts(Cut<'a>, Cut<'a>),
}

impl<'a> Bounds<'a> {
    /// Parses the two arguments from `index` on, where a walk in `direction` starts and ends.
    #[inline]
    pub fn parse(args: &Args<'a>, index: usize, by: By, direction: Direction) -> Result<Self> {
        let (first, last) = (args.bytes(index), args.bytes(index + 1));
        let (min, max) = if direction == Direction::Up { (first, last) } else { (last, first) };
        Ok(match by {
            By::Rank => Self::Ranks(args.int(index)?, args.int(index + 1)?, direction),
            By::Score => Self::Cuts(Cut::of_score(min, false)?, Cut::of_score(max, true)?),
            By::Lex => Self::Cuts(Cut::of_name(min, false)?, Cut::of_name(max, true)?),
        })
    }

    #[inline]
    pub fn ranks(self, set: SortedSet) -> Range<usize> {
        match self {
            Self::Ranks(first, last, direction) => {
                direction.part(0..set.len(), between(first, last, set.len()))
            }
            Self::Cuts(min, max) => {
                let start = min.rank(set);
                start..max.rank(set).max(start)
            }
        }
    }
}

//! `FIELDS numfields field...`, and the options around it.
//!
//! Redis has three parsers for this, each with its own error texts.

use std::ops::Range;

use crate::collections::hash::HashMut;
use crate::collections::map::with_lookahead;
use crate::commands::prelude::*;

const MISPLACED: CommandError =
    CommandError::Fixed("ERR Mandatory argument FIELDS is missing or not at the right position");
const NOT_POSITIVE: CommandError =
    CommandError::Fixed("ERR Number of fields must be a positive integer");
const MISCOUNTED: CommandError =
    CommandError::Fixed("ERR The `numfields` parameter must match the number of arguments");
const REPEATED: CommandError = CommandError::Fixed("ERR FIELDS keyword specified multiple times");
const MISSING: CommandError = CommandError::Fixed("ERR missing FIELDS argument");
const TOO_FEW: CommandError = CommandError::Fixed("ERR wrong number of arguments");

/// The fields of a command that has nothing else after its key.
pub fn trailing_fields<'a>(
    args: &Args<'a>,
) -> Result<impl ExactSizeIterator<Item = &'a [u8]> + Clone> {
    if !args.is(2, "fields") {
        return Err(MISPLACED);
    }
    if args.at_least(3, 1, NOT_POSITIVE)? != args.len() - 4 {
        return Err(MISCOUNTED);
    }
    Ok(args.from(4))
}

/// The arguments of a command that takes options before and after its fields.
pub struct Grammar {
    /// The index of the first option.
    pub first: usize,
    /// How many arguments a field takes.
    pub width: usize,
    /// The error for a `FIELDS` that fewer than so many arguments follow.
    pub cut_short: (usize, CommandError),
    pub bad_count: CommandError,
}

impl Grammar {
    /// Returns the indexes of the fields. `option` reads the option at an index, and returns how
    /// many arguments that took, which is none if it does not know it.
    pub fn parse(
        self,
        args: &Args,
        mut option: impl FnMut(usize) -> Result<usize>,
    ) -> Result<Range<usize>> {
        let (mut at, mut fields) = (self.first, None);
        while at < args.len() {
            if !args.is(at, "fields") {
                let taken = option(at)?;
                if taken == 0 {
                    let pieces = [b"ERR unknown argument: ", args.bytes(at)];
                    return Err(CommandError::quoting(&pieces));
                }
                at += taken;
                continue;
            }
            if fields.is_some() {
                return Err(REPEATED);
            }
            if at + self.cut_short.0 >= args.len() {
                return Err(self.cut_short.1);
            }
            let Ok(count) = args.int_in(at + 1, 1..=i32::MAX.into()) else {
                return Err(self.bad_count);
            };
            let range = at + 2..at + 2 + count as usize * self.width;
            if range.end > args.len() {
                return Err(TOO_FEW);
            }
            (at, fields) = (range.end, Some(range));
        }
        fields.ok_or(MISSING)
    }
}

/// Replies with an array, to which `answer` adds an element for each field.
#[inline]
pub fn answer_each<'n>(
    mut hash: HashMut,
    names: impl ExactSizeIterator<Item = &'n [u8]> + Clone,
    reply: &mut Reply,
    mut answer: impl FnMut(&mut HashMut, &[u8], &mut Reply),
) {
    hash.reap(names.clone());
    reply.array(names.len());
    for (name, ahead) in with_lookahead(names) {
        hash.view().prefetch(ahead);
        answer(&mut hash, name, reply);
    }
}

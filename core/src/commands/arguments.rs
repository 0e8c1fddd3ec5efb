//! The shapes of arguments that many families read: options, keywords, counts and runs.

use std::ops::Range;

use super::prelude::*;

const BAD_NUMKEYS: CommandError = CommandError::Fixed("ERR numkeys should be greater than 0");
const NEGATIVE_LIMIT: CommandError = CommandError::Fixed("ERR LIMIT can't be negative");

impl<'a> Args<'a> {
    /// Whether `keyword` is at `index`, with at least so many arguments after it.
    #[inline]
    pub(super) fn is_option(&self, index: usize, keyword: &str, operands: usize) -> bool {
        self.is(index, keyword) && index + operands < self.len()
    }

    /// What the keyword at `index` stands for, if it is one of these.
    #[inline]
    pub(super) fn one_of<T: Copy>(&self, index: usize, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(keyword, _)| self.is(index, keyword)).map(|&(_, choice)| choice)
    }

    /// The integer at `index`, which must be at least `least`. Anything else is `error`.
    #[inline]
    pub(super) fn at_least(
        &self,
        index: usize,
        least: usize,
        error: CommandError,
    ) -> Result<usize> {
        let number = self.int(index).ok().and_then(|number| usize::try_from(number).ok());
        number.filter(|&number| number >= least).ok_or(error)
    }

    /// The `LIMIT` at `index` on the size of an intersection.
    pub(super) fn cardinality_limit(&self, index: usize) -> Result<usize> {
        self.at_least(index, 0, NEGATIVE_LIMIT).map(zero_means_all)
    }

    /// The indexes of the keys that the `numkeys` at `index` announces. They may reach past the end.
    #[inline]
    pub(super) fn counted_keys(&self, index: usize) -> Result<Range<usize>> {
        Ok(index + 1..index + 1 + self.at_least(index, 1, BAD_NUMKEYS)?)
    }

    #[inline]
    pub(super) fn within(
        &self,
        indexes: Range<usize>,
    ) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone + use<'a> {
        let args = *self;
        indexes.map(move |index| args.bytes(index))
    }

    /// The arguments at an even number of indexes, two at a time.
    #[inline]
    pub(super) fn pairs(
        &self,
        indexes: Range<usize>,
    ) -> impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone {
        indexes.step_by(2).map(|index| (self.bytes(index), self.bytes(index + 1)))
    }
}

pub fn zero_means_all(limit: usize) -> usize {
    if limit == 0 { usize::MAX } else { limit }
}

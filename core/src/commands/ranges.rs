//! Indexes as commands take them: from 0 at the start, or from -1 at the end.

use std::ops::Range;

/// The position that `index` names among `len` elements, if there is one.
#[inline]
pub fn position(index: i64, len: usize) -> Option<usize> {
    usize::try_from(from_start(index, len)).ok().filter(|&position| position < len)
}

/// The positions from `first` to `last`, both included, that exist among `len` elements.
/// If there are none, the range is `0..0`.
#[inline]
pub fn between(first: i64, last: i64, len: usize) -> Range<usize> {
    let first = from_start(first, len).max(0);
    let last = from_start(last, len).min(len as i64 - 1);
    if first > last { 0..0 } else { first as usize..last as usize + 1 }
}

#[inline]
fn from_start(index: i64, len: usize) -> i64 {
    if index < 0 { index + len as i64 } else { index }
}

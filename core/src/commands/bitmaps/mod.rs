//! Strings as arrays of bits. Bit 0 is the highest of the first byte, and bits past the end are 0.

pub mod bitfield;
pub mod bitop;
pub mod bits;

use super::prelude::*;

const BAD_OFFSET: CommandError =
    CommandError::Fixed("ERR bit offset is not an integer or out of range");

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "bitmap", acl: &[Category::Bitmap], commands }
}

/// The offset, if there is one and it lies within the longest string allowed.
#[inline]
fn checked_offset(offset: Option<i64>, max_bytes: usize) -> Result<usize> {
    match offset.map(usize::try_from) {
        Some(Ok(offset)) if offset / 8 < max_bytes => Ok(offset),
        _ => Err(BAD_OFFSET),
    }
}

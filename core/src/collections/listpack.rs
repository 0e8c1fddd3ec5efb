//! The bytes that an element takes in one of Redis's listpacks.
//!
//! We keep none in memory. But clients can see where Redis's would end: in the encoding of a list,
//! and in what an approximate trim removes from a stream.

use super::packed;
use crate::number::parse_int;

#[inline]
pub fn size(element: &[u8]) -> usize {
    parse_int(element).map_or_else(|| text_size(element.len()), int_size)
}

#[inline]
pub fn int_size(number: i64) -> usize {
    match number {
        0..0x80 => 2,
        -0x1000..0x1000 => 3,
        -0x8000..0x8000 => 4,
        -0x80_0000..0x80_0000 => 5,
        -0x8000_0000..0x8000_0000 => 6,
        _ => 10,
    }
}

/// For text that is no integer: a tag, the text, and the length of those two at 7 bits a byte.
#[inline]
pub fn text_size(len: usize) -> usize {
    match len {
        ..64 => len + 2,
        64..4096 => packed::size(len + 2),
        _ => packed::size(len + 5),
    }
}

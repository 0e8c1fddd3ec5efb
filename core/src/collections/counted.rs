//! A packed sequence that knows how many items it has, which is what small hashes and sets are.
//!
//! ```text
//! | count u16 | the strings of the first item | those of the second | ...
//! ```
//!
//! Invariant: a sequence of no items is no bytes, so that its key is deleted.

use std::ops::Range;

use super::buffer::Buffer;
use super::packed;

pub const HEADER_BYTES: usize = size_of::<u16>();
/// The most items, whatever the configuration. Larger counts are free to mean something else.
pub const MAX_LEN: usize = 0xff00;

#[inline]
pub fn len(bytes: &[u8]) -> usize {
    bytes.first_chunk().map_or(0, |&header| u16::from_le_bytes(header).into())
}

#[inline]
pub fn set_len(bytes: &mut [u8], len: usize) {
    bytes[..HEADER_BYTES].copy_from_slice(&(len as u16).to_le_bytes());
}

/// All that follows the count. The ranges that this module takes are ranges of it.
#[inline]
pub fn body(bytes: &[u8]) -> &[u8] {
    bytes.get(HEADER_BYTES..).unwrap_or_default()
}

/// Adds `items` items, which are made of `strings`.
#[inline]
pub fn append<'s>(
    buffer: &mut impl Buffer,
    items: usize,
    strings: impl Iterator<Item = &'s [u8]> + Clone,
) {
    let (end, count) = (buffer.bytes().len(), len(buffer.bytes()));
    let start = end.max(HEADER_BYTES);
    let size: usize = strings.clone().map(|string| packed::size(string.len())).sum();
    let bytes = buffer.make_room(end..end, start - end + size);
    set_len(bytes, count + items);
    strings.fold(&mut bytes[start..], packed::write);
}

/// Puts a string in the place of the one at `span`.
#[inline]
pub fn replace(buffer: &mut impl Buffer, span: Range<usize>, string: &[u8]) {
    let span = past_header(span);
    let bytes = buffer.make_room(span.clone(), packed::size(string.len()));
    packed::write(&mut bytes[span.start..], string);
}

/// Removes the item at `span`.
#[inline]
pub fn remove(buffer: &mut impl Buffer, span: Range<usize>) {
    let count = len(buffer.bytes());
    let bytes = cut(buffer, span);
    if !bytes.is_empty() {
        set_len(bytes, count - 1);
    }
}

/// Removes `span`, and the header too if nothing else is left. Returns all the bytes.
#[inline]
pub fn cut(buffer: &mut impl Buffer, span: Range<usize>) -> &mut [u8] {
    let size = buffer.bytes().len();
    buffer.make_room(if HEADER_BYTES + span.len() == size { 0..size } else { past_header(span) }, 0)
}

#[inline]
fn past_header(span: Range<usize>) -> Range<usize> {
    HEADER_BYTES + span.start..HEADER_BYTES + span.end
}

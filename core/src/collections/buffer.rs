//! Where a packed form keeps its bytes, so that one routine edits a key's record and a vector alike.

use std::ops::Range;

use crate::keyspace::Entry;
use crate::store::resize_range;

/// Bytes that can be edited in place.
pub trait Buffer {
    fn bytes(&self) -> &[u8];

    /// Replaces `range` with `len` unspecified bytes, and returns all the bytes.
    fn make_room(&mut self, range: Range<usize>, len: usize) -> &mut [u8];

    #[inline]
    fn bytes_mut(&mut self) -> &mut [u8] {
        self.make_room(0..0, 0)
    }

    #[inline]
    fn replace(&mut self, range: Range<usize>, bytes: &[u8]) {
        let start = range.start;
        self.make_room(range, bytes.len())[start..][..bytes.len()].copy_from_slice(bytes);
    }
}

impl Buffer for Entry<'_> {
    #[inline]
    fn bytes(&self) -> &[u8] {
        self.bytes()
    }

    #[inline]
    fn make_room(&mut self, range: Range<usize>, len: usize) -> &mut [u8] {
        self.make_room(range, len)
    }
}

impl Buffer for Vec<u8> {
    fn bytes(&self) -> &[u8] {
        self
    }

    fn make_room(&mut self, range: Range<usize>, len: usize) -> &mut [u8] {
        resize_range(self, range, len);
        self
    }
}

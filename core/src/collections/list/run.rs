//! Elements in one stretch of bytes that can be read from either end.
//!
//! ```text
//! under 128 bytes:  | 0lllllll | bytes | 0lllllll |
//! longer:           | 1hhhhhhh | llllllll | bytes | llllllll | 1hhhhhhh |
//! ```
//!
//! A packed list is one run, and so is each chunk of a large one. Invariant: no element is longer
//! than [`MAX_ELEMENT_BYTES`].

use std::ops::Range;

use super::End;
use crate::collections::same;
use crate::resp::SHARE_FROM_BYTES;

const LONG: u8 = 0x80;
pub const MAX_ELEMENT_BYTES: usize = SHARE_FROM_BYTES - 1;
const _: () = assert!(MAX_ELEMENT_BYTES < (LONG as usize) << 8);

/// The bytes that an element takes in a run.
#[inline]
pub fn size(element: &[u8]) -> usize {
    element.len() + if element.len() < usize::from(LONG) { 2 } else { 4 }
}

/// Writes an element at the start of `room`, and returns the room that is left.
#[inline]
pub fn write<'a>(room: &'a mut [u8], element: &[u8]) -> &'a mut [u8] {
    let (room, rest) = room.split_at_mut(size(element));
    let (len, [high, low]) = (element.len(), (element.len() as u16).to_be_bytes());
    if len < usize::from(LONG) {
        (room[0], room[len + 1]) = (low, low);
        room[1..=len].copy_from_slice(element);
    } else {
        room[..2].copy_from_slice(&[high | LONG, low]);
        room[2..len + 2].copy_from_slice(element);
        room[len + 2..].copy_from_slice(&[low, high | LONG]);
    }
    rest
}

/// An element's length and the width of each of its two labels, from one label's outer byte.
#[inline(always)]
fn read_label(outer: u8, inner: impl FnOnce() -> u8) -> (usize, usize) {
    if outer < LONG {
        (outer.into(), 1)
    } else {
        (u16::from_be_bytes([outer & !LONG, inner()]).into(), 2)
    }
}

/// A run, and an iterator over what is left of it.
#[derive(Clone, Copy, Default)]
pub struct Run<'a> {
    pub bytes: &'a [u8],
    pub count: usize,
}

impl<'a> Iterator for Run<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        let (len, label) = read_label(*self.bytes.first()?, || self.bytes[1]);
        let (labelled, rest) = self.bytes.split_at(len + 2 * label);
        *self = Self { bytes: rest, count: self.count - 1 };
        Some(&labelled[label..label + len])
    }
}

impl<'a> DoubleEndedIterator for Run<'a> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<&'a [u8]> {
        let end = self.bytes.len();
        let (len, label) = read_label(*self.bytes.last()?, || self.bytes[end - 2]);
        let (rest, labelled) = self.bytes.split_at(end - len - 2 * label);
        *self = Self { bytes: rest, count: self.count - 1 };
        Some(&labelled[label..label + len])
    }
}

impl<'a> Run<'a> {
    #[inline(always)]
    pub fn next_at(&mut self, end: End) -> Option<&'a [u8]> {
        match end {
            End::Left => self.next(),
            End::Right => self.next_back(),
        }
    }

    /// The bytes that the elements at these positions take.
    #[inline]
    pub fn span(self, positions: Range<usize>) -> Range<usize> {
        let start = self.offset(positions.start);
        let rest = Self { bytes: &self.bytes[start..], count: self.count - positions.start };
        start..start + rest.offset(positions.len())
    }

    /// The elements at these positions.
    #[inline]
    pub fn part(self, positions: Range<usize>) -> Self {
        Self { count: positions.len(), bytes: &self.bytes[self.span(positions)] }
    }

    /// Where the element at `position` starts, found from the nearer end.
    #[inline]
    fn offset(self, position: usize) -> usize {
        let mut rest = self;
        if position <= self.count / 2 {
            (0..position).for_each(|_| _ = rest.next());
            self.bytes.len() - rest.bytes.len()
        } else {
            (position..self.count).for_each(|_| _ = rest.next_back());
            rest.bytes.len()
        }
    }

    /// Counts up to `limit` elements that equal `element`, from one end, and finds the bytes
    /// between that end and the last of them.
    fn find_equal(self, element: &[u8], end: End, limit: usize) -> (usize, Range<usize>) {
        let (mut rest, mut found, mut passed) = (self, 0, 0);
        while found < limit
            && let Some(candidate) = rest.next_at(end)
        {
            if same(candidate, element) {
                (found, passed) = (found + 1, self.bytes.len() - rest.bytes.len());
            }
        }
        (found, end.outermost(passed, self.bytes.len()))
    }
}

/// What holds a run and can resize it.
pub trait RunMut {
    fn run(&self) -> Run<'_>;

    /// Replaces the bytes of `span` with `len` unspecified ones, which it returns. That leaves
    /// `count` elements.
    fn make_room(&mut self, span: Range<usize>, len: usize, count: usize) -> &mut [u8];

    /// All the run's bytes, to be changed in place.
    fn bytes_mut(&mut self) -> &mut [u8];

    /// Adds room for `count` elements of `len` bytes in all at one end.
    #[inline]
    fn extend(&mut self, end: End, len: usize, count: usize) -> &mut [u8] {
        let run = self.run();
        self.make_room(end.outermost(0, run.bytes.len()), len, run.count + count)
    }

    /// Puts one element in place of those at `positions`, unless that makes the run longer than
    /// `max_bytes`.
    fn try_replace(&mut self, positions: Range<usize>, element: &[u8], max_bytes: usize) -> bool {
        let run = self.run();
        let (count, span) = (run.count - positions.len() + 1, run.span(positions));
        let fits = run.bytes.len() - span.len() + size(element) <= max_bytes;
        if fits {
            write(self.make_room(span, size(element), count), element);
        }
        fits
    }

    /// Removes up to `limit` elements that equal `element`, from one end, and returns how many.
    fn remove_equal(&mut self, element: &[u8], end: End, limit: usize) -> usize {
        let run = self.run();
        let (count, (found, span)) = (run.count, run.find_equal(element, end, limit));
        if found == 0 {
            return 0;
        }
        let bytes = self.bytes_mut();
        let (mut read, mut kept) = (span.start, span.start);
        while let Some(next) = (Run { bytes: &bytes[read..span.end], count }).next() {
            let next_size = size(next);
            if !same(next, element) {
                bytes.copy_within(read..read + next_size, kept);
                kept += next_size;
            }
            read += next_size;
        }
        self.make_room(kept..span.end, 0, count - found);
        found
    }
}

//! A sequence of strings in one run of bytes, which is what a small collection is made of.
//!
//! ```text
//! | length | bytes | length | bytes | ...
//! ```
//!
//! A length takes 7 bits a byte, lowest first, and a set top bit says that another byte follows.
//! There is no header, so an empty sequence is no bytes, and sequences can be cut and joined at
//! any string's offset. Invariant: only this module's writers made the bytes that it reads.

use std::ops::Range;

const MORE: u8 = 0x80;

/// The bytes that a string of `len` bytes takes.
#[inline]
pub fn size(len: usize) -> usize {
    if len < usize::from(MORE) { len + 1 } else { len + len.ilog2() as usize / 7 + 1 }
}

/// Writes a string at the start of `room`, and returns the room that is left.
#[inline]
pub fn write<'a>(room: &'a mut [u8], string: &[u8]) -> &'a mut [u8] {
    let (mut len, mut at) = (string.len(), 0);
    while len >= usize::from(MORE) {
        room[at] = len as u8 | MORE;
        (len, at) = (len >> 7, at + 1);
    }
    room[at] = len as u8;
    let (bytes, rest) = room[at + 1..].split_at_mut(string.len());
    bytes.copy_from_slice(string);
    rest
}

/// Appends a string to a sequence that is being built.
#[inline]
pub fn push(sequence: &mut Vec<u8>, string: &[u8]) {
    let end = sequence.len();
    sequence.resize(end + size(string.len()), 0);
    write(&mut sequence[end..], string);
}

/// Splits the first string from what follows it. There is none if `bytes` is empty.
#[inline]
pub fn split_first(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (&first, rest) = bytes.split_first()?;
    Some(if first < MORE { rest.split_at(first.into()) } else { split_long(bytes) })
}

fn split_long(bytes: &[u8]) -> (&[u8], &[u8]) {
    let last = bytes.iter().position(|&byte| byte < MORE).expect("a length ends");
    let (prefix, rest) = bytes.split_at(last + 1);
    rest.split_at(prefix.iter().rfold(0, |len, &byte| len << 7 | usize::from(byte & !MORE)))
}

#[inline]
pub fn iter(sequence: &[u8]) -> Iter<'_> {
    Iter { rest: sequence, sequence_len: sequence.len() }
}

/// Each string, with the range that it and its length take.
#[inline]
pub fn spans(sequence: &[u8]) -> impl Iterator<Item = (Range<usize>, &[u8])> + Clone {
    let mut strings = iter(sequence);
    std::iter::from_fn(move || {
        let start = strings.offset();
        strings.next().map(|string| (start..strings.offset(), string))
    })
}

#[derive(Clone)]
pub struct Iter<'a> {
    rest: &'a [u8],
    sequence_len: usize,
}

impl Iter<'_> {
    /// Where the next string starts.
    #[inline]
    pub fn offset(&self) -> usize {
        self.sequence_len - self.rest.len()
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = &'a [u8];

    #[inline]
    fn next(&mut self) -> Option<&'a [u8]> {
        let string;
        (string, self.rest) = split_first(self.rest)?;
        Some(string)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn strings_come_back_with_their_spans(
            lens in prop::collection::vec(prop_oneof![0..3usize, 126..130usize, 16382..16386usize], 0..6),
        ) {
            let strings: Vec<_> = lens.iter().map(|&len| vec![len as u8; len]).collect();
            let mut sequence = Vec::new();
            strings.iter().for_each(|string| push(&mut sequence, string));
            prop_assert!(iter(&sequence).eq(&strings));
            for (span, string) in spans(&sequence) {
                prop_assert_eq!(span.len(), size(string.len()));
                prop_assert_eq!(split_first(&sequence[span]), Some((string, &[][..])));
            }
        }
    }
}

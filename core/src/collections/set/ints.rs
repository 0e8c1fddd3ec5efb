//! A small set of integers: sorted, and each as wide as the widest needs.
//!
//! ```text
//! | MAX_LEN + width, u16 | integer | integer | ...
//! ```
//!
//! The header lies where a counted sequence has its count, which tells the two apart.

use std::ops::Range;

use crate::collections::buffer::Buffer;
use crate::collections::counted::{self, HEADER_BYTES, MAX_LEN};

#[derive(Clone, Copy)]
pub struct Ints<'a> {
    body: &'a [u8],
    /// 2, 4 or 8 bytes.
    width: usize,
}

impl<'a> Ints<'a> {
    pub const EMPTY: Self = Self { body: &[], width: 2 };

    /// The integers in a packed set, if that is what it is made of.
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Option<Self> {
        let width = counted::len(bytes).checked_sub(MAX_LEN).filter(|&width| width > 0)?;
        Some(Self { body: counted::body(bytes), width })
    }

    #[inline]
    pub fn len(self) -> usize {
        self.body.len() >> self.width.trailing_zeros()
    }

    #[inline]
    pub fn span(self, rank: usize) -> Range<usize> {
        rank * self.width..(rank + 1) * self.width
    }

    #[inline]
    pub fn get(self, rank: usize) -> i64 {
        match self.width {
            2 => i16::from_le_bytes(self.body.as_chunks().0[rank]).into(),
            4 => i32::from_le_bytes(self.body.as_chunks().0[rank]).into(),
            _ => i64::from_le_bytes(self.body.as_chunks().0[rank]),
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = i64> + Clone {
        (0..self.len()).map(move |rank| self.get(rank))
    }

    /// The rank that a number has, or else would have.
    #[inline]
    pub fn search(self, number: i64) -> Result<usize, usize> {
        fn among<const WIDTH: usize>(
            body: &[u8],
            number: i64,
            read: impl Fn([u8; WIDTH]) -> i64,
        ) -> Result<usize, usize> {
            body.as_chunks().0.binary_search_by_key(&number, |&bytes| read(bytes))
        }
        match self.width {
            2 => among(self.body, number, |bytes| i16::from_le_bytes(bytes).into()),
            4 => among(self.body, number, |bytes| i32::from_le_bytes(bytes).into()),
            _ => among(self.body, number, i64::from_le_bytes),
        }
    }
}

fn width_of(number: i64) -> usize {
    match number {
        -0x8000..0x8000 => 2,
        -0x8000_0000..0x8000_0000 => 4,
        _ => 8,
    }
}

/// Packs numbers that ascend, of which there must be some.
pub fn pack(numbers: &[i64]) -> Vec<u8> {
    let width = width_of(numbers[0]).max(width_of(numbers[numbers.len() - 1]));
    let mut bytes = vec![0; HEADER_BYTES + numbers.len() * width];
    counted::set_len(&mut bytes, MAX_LEN + width);
    for (room, number) in bytes[HEADER_BYTES..].chunks_exact_mut(width).zip(numbers) {
        room.copy_from_slice(&number.to_le_bytes()[..width]);
    }
    bytes
}

/// Adds a number at the rank that a search gave, to integers or to no bytes at all.
#[inline]
pub fn insert(buffer: &mut impl Buffer, rank: usize, number: i64) {
    let ints = Ints::of(buffer.bytes());
    if let Some(Ints { width, .. }) = ints.filter(|ints| width_of(number) <= ints.width) {
        let at = HEADER_BYTES + rank * width;
        let room = &mut buffer.make_room(at..at, width)[at..][..width];
        return room.copy_from_slice(&number.to_le_bytes()[..width]);
    }
    let mut numbers: Vec<_> = ints.unwrap_or(Ints::EMPTY).iter().collect();
    numbers.insert(rank, number);
    buffer.replace(0..buffer.bytes().len(), &pack(&numbers));
}

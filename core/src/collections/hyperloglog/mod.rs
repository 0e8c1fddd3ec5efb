//! HyperLogLogs: strings in Redis's format, so that `GET` and `SET` carry them between servers.
//!
//! ```text
//! | "HYLL" | 0: dense, 1: sparse | 3 unused bytes | cached count: u64 | registers |
//! ```
//!
//! The count is little-endian, and stale if its top bit is set.
//!
//! Clients can write any bytes here. Invariant: a [`Sketch`] has a valid header and, if dense, the
//! right length. Sparse registers are checked as they are read.

pub mod dense;
mod estimate;
pub mod sparse;

use std::ops::Range;

use dense::Registers;
use estimate::Histogram;
use sparse::{Cursor, Raise};

use super::buffer::Buffer;
use crate::{CommandError, Result};

const NOT_A_SKETCH: CommandError =
    CommandError::Fixed("WRONGTYPE Key is not a valid HyperLogLog string value.");
const CORRUPT: CommandError = CommandError::Fixed("INVALIDOBJ Corrupted HLL object detected");

const INDEX_BITS: u32 = 14;
pub const REGISTERS: usize = 1 << INDEX_BITS;
/// The bits of a hash that are left to count zeros in.
const RANK_BITS: usize = 64 - INDEX_BITS as usize;
const HASH_SEED: u64 = 0xadc8_3b19;

const ENCODING_AT: usize = 4;
pub const CACHE: Range<usize> = 8..16;
const HEADER_BYTES: usize = 16;
const DENSE: u8 = 0;
const SPARSE: u8 = 1;
const STALE: u8 = 0x80;
/// A header, and one run of 16,384 zeros.
const EMPTY: &[u8] = b"HYLL\x01\0\0\0\0\0\0\0\0\0\0\x80\x7f\xff";

/// The register that an element falls in, and the value that it asks of it.
#[inline]
fn register_of(element: &[u8]) -> (usize, u8) {
    let hash = murmur2::murmur64a(element, HASH_SEED);
    let zeros = (hash >> INDEX_BITS | 1 << RANK_BITS).trailing_zeros();
    (hash as usize % REGISTERS, zeros as u8 + 1)
}

/// A HyperLogLog, borrowed.
#[derive(Clone, Copy)]
pub enum Sketch<'a> {
    Dense(&'a Registers),
    Sparse(&'a [u8]),
}

impl<'a> Sketch<'a> {
    #[inline]
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        match bytes.split_first_chunk::<HEADER_BYTES>() {
            Some(([b'H', b'Y', b'L', b'L', SPARSE, ..], runs)) => Ok(Self::Sparse(runs)),
            Some(([b'H', b'Y', b'L', b'L', DENSE, ..], registers)) => {
                registers.try_into().map(Self::Dense).or(Err(NOT_A_SKETCH))
            }
            _ => Err(NOT_A_SKETCH),
        }
    }

    /// Estimates how many different elements were added.
    pub fn count(self) -> Result<i64> {
        let mut histogram: Histogram = [0; _];
        match self {
            Self::Dense(registers) => histogram = dense::histogram(registers),
            Self::Sparse(runs) => sparse::for_each_run(runs, |indexes, value| {
                histogram[usize::from(value)] += indexes.len() as u32;
            })?,
        }
        Ok(estimate::cardinality(&histogram))
    }

    /// Raises each register of `union` to this sketch's.
    pub fn merge_into(self, union: &mut Registers) -> Result {
        match self {
            Self::Dense(registers) => dense::merge(union, registers),
            Self::Sparse(runs) => sparse::for_each_run(runs, |indexes, value| {
                if value > 0 {
                    for index in indexes {
                        let higher = value.max(dense::get(union, index));
                        dense::set(union, index, higher);
                    }
                }
            })?,
        }
        Ok(())
    }
}

/// The count in a HyperLogLog's header, unless it is stale.
#[inline]
pub fn cached_count(bytes: &[u8]) -> Result<Option<i64>> {
    Sketch::parse(bytes)?;
    let count = i64::from_le_bytes(bytes[CACHE].try_into().expect("the cache is eight bytes"));
    Ok((count >= 0).then_some(count))
}

/// A HyperLogLog that is held for writing. It writes to its storage only what changes.
pub struct SketchMut<S> {
    pub storage: S,
    /// The length past which it turns dense.
    max_sparse_bytes: usize,
}

impl<S: Buffer> SketchMut<S> {
    #[inline]
    pub fn open(storage: S, max_sparse_bytes: usize) -> Result<Self> {
        Sketch::parse(storage.bytes())?;
        Ok(Self { storage, max_sparse_bytes })
    }

    /// Starts a sketch in a storage that has no bytes.
    pub fn create(mut storage: S, max_sparse_bytes: usize) -> Self {
        storage.replace(0..0, EMPTY);
        Self { storage, max_sparse_bytes }
    }

    #[inline]
    pub fn view(&self) -> Sketch<'_> {
        Sketch::parse(self.storage.bytes()).expect("edits keep the header valid")
    }

    /// Adds an element, and tells whether that changed a register.
    #[inline]
    pub fn add(&mut self, element: &[u8]) -> Result<bool> {
        let (index, value) = register_of(element);
        self.raise(index, value, &mut Cursor::default())
    }

    /// Takes on registers that are all at least as high as its own, staying sparse if it can.
    pub fn raise_all(&mut self, registers: &Registers) -> Result {
        if let Sketch::Dense(_) = self.view() {
            self.storage.bytes_mut()[HEADER_BYTES..].copy_from_slice(registers);
        } else {
            let mut cursor = Cursor::default();
            for (index, value) in dense::raised(registers) {
                self.raise(index, value, &mut cursor)?;
            }
        }
        self.storage.bytes_mut()[CACHE.end - 1] |= STALE;
        Ok(())
    }

    /// Counts, and caches the count.
    pub fn refresh_count(&mut self) -> Result<i64> {
        let count = self.view().count()?;
        self.storage.bytes_mut()[CACHE].copy_from_slice(&count.to_le_bytes());
        Ok(count)
    }

    /// Tells whether it was sparse.
    pub fn make_dense(&mut self) -> Result<bool> {
        let sketch @ Sketch::Sparse(runs) = self.view() else { return Ok(false) };
        let mut registers = dense::ZEROS;
        sketch.merge_into(&mut registers)?;
        self.storage.replace(HEADER_BYTES..HEADER_BYTES + runs.len(), &registers);
        self.storage.bytes_mut()[ENCODING_AT] = DENSE;
        Ok(true)
    }

    #[inline]
    fn raise(&mut self, index: usize, value: u8, cursor: &mut Cursor) -> Result<bool> {
        match self.view() {
            Sketch::Dense(registers) if dense::get(registers, index) >= value => return Ok(false),
            Sketch::Dense(_) => {
                dense::set(&mut self.storage.bytes_mut()[HEADER_BYTES..], index, value)
            }
            Sketch::Sparse(runs) => {
                let room = self.max_sparse_bytes.saturating_sub(HEADER_BYTES + runs.len());
                match sparse::raise(runs, index, value, room, cursor)? {
                    Raise::Needless => return Ok(false),
                    Raise::Replace(range, runs) => {
                        let range = HEADER_BYTES + range.start..HEADER_BYTES + range.end;
                        self.storage.replace(range, &runs);
                    }
                    Raise::OnlyIfDense => {
                        self.make_dense()?;
                        return self.raise(index, value, cursor);
                    }
                }
            }
        }
        self.storage.bytes_mut()[CACHE.end - 1] |= STALE;
        Ok(true)
    }
}

#[cfg(test)]
mod tests;

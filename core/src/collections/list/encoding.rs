//! Whether Redis would hold a list as a listpack or as a quicklist.
//!
//! That decides only what `OBJECT ENCODING` says. A list becomes a quicklist when an addition takes
//! it past `list-max-listpack-size`, and a listpack again once removals bring it down to half.

use super::chunks::Chunks;
use crate::collections::listpack;

const LISTPACK_HEADER_BYTES: usize = 7;
/// The size of a listpack that is limited by its number of elements.
const SAFE_BYTES: usize = 8192;

/// The value of `list-max-listpack-size`.
#[derive(Clone, Copy)]
pub struct Limit(pub i64);

impl Limit {
    /// How many elements and bytes a listpack may have.
    #[inline]
    pub fn bounds(self) -> (usize, usize) {
        match usize::try_from(self.0) {
            Ok(count) => (count.max(1), SAFE_BYTES),
            Err(_) => (usize::MAX, 2048 << self.0.unsigned_abs().min(5)),
        }
    }

    #[inline]
    fn halved_bounds(self) -> (usize, usize) {
        let (count, bytes) = self.bounds();
        if self.0 < 0 { (count, bytes / 2) } else { (count / 2, bytes) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    /// With the bytes that the listpack would take.
    Listpack(usize),
    Quicklist,
}

impl Encoding {
    pub fn listpack_of(chunks: &Chunks) -> Self {
        let elements = chunks.pieces(0..chunks.len()).flatten();
        let bytes: usize = elements.map(|element| listpack::size(element.bytes)).sum();
        Self::Listpack(LISTPACK_HEADER_BYTES + bytes)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Listpack(_) => "listpack",
            Self::Quicklist => "quicklist",
        }
    }

    /// Prepares for elements of `added_bytes` in all, which will make `count`.
    #[inline]
    pub fn before_growth(&mut self, limit: Limit, count: usize, added_bytes: usize) {
        if let Self::Listpack(bytes) = *self
            && let (max_count, max_bytes) = limit.bounds()
            && (count > max_count || bytes + added_bytes > max_bytes)
        {
            *self = Self::Quicklist;
        }
    }

    #[inline]
    pub fn after_shrinking(&mut self, limit: Limit, chunks: &Chunks) {
        let (max_count, max_bytes) = limit.halved_bounds();
        let add_within = |bytes: usize, more| Some(bytes + more).filter(|&sum| sum <= max_bytes);
        if matches!(self, Self::Quicklist)
            && chunks.len() <= max_count.min(max_bytes / 2)
            && let mut sizes = chunks.chunks().map(|chunk| chunk.size())
            && sizes.try_fold(LISTPACK_HEADER_BYTES, add_within).is_some()
        {
            *self = Self::listpack_of(chunks);
        }
    }

    #[inline]
    pub fn add(&mut self, element: &[u8]) {
        if let Self::Listpack(bytes) = self {
            *bytes += listpack::size(element);
        }
    }

    #[inline]
    pub fn remove(&mut self, element: &[u8], times: usize) {
        if let Self::Listpack(bytes) = self {
            *bytes -= listpack::size(element) * times;
        }
    }
}

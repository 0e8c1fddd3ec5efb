//! Output bytes, with large strings spliced in by reference.

use std::ops::Range;

use super::SharedBytes;

#[derive(Debug, Default)]
pub struct Rope {
    pub(super) bytes: Vec<u8>,
    /// Each string goes before the byte at its offset. Offsets ascend.
    pub(super) spliced: Vec<(usize, SharedBytes)>,
    spliced_bytes: usize,
}

impl From<Vec<u8>> for Rope {
    fn from(bytes: Vec<u8>) -> Self {
        Self { bytes, ..Self::default() }
    }
}

impl Rope {
    pub fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.bytes.len() + self.spliced_bytes
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The memory that the rope itself holds.
    pub fn capacity(&self) -> usize {
        self.bytes.capacity()
    }

    /// The position between two replies that [`Self::append`] and [`Self::truncate`] take.
    #[inline]
    pub fn mark(&self) -> usize {
        self.bytes.len()
    }

    pub fn truncate(&mut self, mark: usize) {
        self.bytes.truncate(mark);
        while let Some((_, string)) = self.spliced.pop_if(|(offset, _)| *offset > mark) {
            self.spliced_bytes -= string.len();
        }
    }

    /// Empties the rope, keeping at most `keep_bytes` of its memory.
    pub fn clear(&mut self, keep_bytes: usize) {
        self.bytes.clear();
        self.spliced.clear();
        self.spliced_bytes = 0;
        self.bytes.shrink_to(keep_bytes);
    }

    /// Appends what lies between two marks of `other`.
    #[inline]
    pub fn append(&mut self, other: &Rope, marks: Range<usize>) {
        if !other.spliced.is_empty() {
            self.append_spliced(other, &marks);
        }
        self.bytes.extend_from_slice(&other.bytes[marks]);
    }

    /// Appends bytes that are RESP already.
    #[inline]
    pub fn append_bytes(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    /// Appends whole replies, by reference. The rope must not be cut at marks afterwards, as they
    /// would not tell on which side the string lies.
    #[inline]
    pub fn append_shared(&mut self, replies: &SharedBytes) {
        self.splice(self.mark(), replies);
    }

    fn append_spliced(&mut self, other: &Rope, marks: &Range<usize>) {
        let first = other.spliced.partition_point(|(offset, _)| *offset <= marks.start);
        for (offset, string) in other.spliced[first..].iter().take_while(|(at, _)| *at < marks.end)
        {
            self.splice(self.bytes.len() + offset - marks.start, string);
        }
    }

    pub(super) fn splice(&mut self, offset: usize, string: &SharedBytes) {
        self.spliced_bytes += string.len();
        self.spliced.push((offset, string.clone()));
    }

    /// All its bytes, if nothing is spliced in.
    #[inline]
    pub fn contiguous(&self) -> Option<&[u8]> {
        self.spliced.is_empty().then_some(&self.bytes)
    }

    /// The rope's contiguous pieces in order, less the first `skip` bytes.
    pub fn pieces(&self, mut skip: usize) -> impl Iterator<Item = &[u8]> {
        let mut from = 0;
        let tail = &self.bytes[self.spliced.last().map_or(0, |(offset, _)| *offset)..];
        let spliced = self.spliced.iter().flat_map(move |(offset, string)| {
            [&self.bytes[std::mem::replace(&mut from, *offset)..*offset], &string[..]]
        });
        spliced.chain([tail]).filter_map(move |piece| {
            let skipped = skip.min(piece.len());
            skip -= skipped;
            Some(&piece[skipped..]).filter(|rest| !rest.is_empty())
        })
    }

    /// Its pieces in order. Only what lies between spliced strings is copied.
    pub fn into_shared(self) -> Vec<SharedBytes> {
        if self.spliced.is_empty() {
            return vec![self.bytes.into()];
        }
        let (mut pieces, mut from) = (Vec::new(), 0);
        for (offset, string) in self.spliced {
            pieces.push(self.bytes[std::mem::replace(&mut from, offset)..offset].to_vec().into());
            pieces.push(string);
        }
        pieces.push(self.bytes[from..].to_vec().into());
        pieces
    }

    pub fn to_vec(&self) -> Vec<u8> {
        self.pieces(0).collect::<Vec<_>>().concat()
    }
}

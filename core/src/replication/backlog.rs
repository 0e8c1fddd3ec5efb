//! The end of the stream, kept once for all replicas: those that are behind, and those that may come back.
//!
//! Invariant: it holds exactly the bytes from `start` to `end`.

use std::collections::VecDeque;
use std::mem;

use crate::resp::{Rope, SharedBytes};

/// Less than this is gathered into chunks of about [`CHUNK_BYTES`], and more is a chunk as it is.
const SMALL_BYTES: usize = 2048;
const CHUNK_BYTES: usize = 16 * 1024;

pub(super) struct Backlog {
    /// Each with the offset at which it ends.
    chunks: VecDeque<(SharedBytes, u64)>,
    /// What follows them.
    tail: Vec<u8>,
    pub start: u64,
    pub end: u64,
}

impl Backlog {
    pub fn at(offset: u64) -> Self {
        Self { chunks: VecDeque::new(), tail: Vec::new(), start: offset, end: offset }
    }

    pub fn push(&mut self, rope: Rope) {
        match rope.contiguous() {
            Some(bytes) if bytes.len() < SMALL_BYTES => self.push_small(bytes),
            _ => {
                self.seal_tail();
                for chunk in rope.into_shared() {
                    self.end += chunk.len() as u64;
                    self.chunks.push_back((chunk, self.end));
                }
            }
        }
    }

    pub fn push_small(&mut self, bytes: &[u8]) {
        if self.tail.len() + bytes.len() > CHUNK_BYTES {
            self.seal_tail();
        }
        self.tail.extend_from_slice(bytes);
        self.end += bytes.len() as u64;
    }

    fn seal_tail(&mut self) {
        if !self.tail.is_empty() {
            let mut chunk = mem::take(&mut self.tail);
            chunk.shrink_to_fit();
            self.chunks.push_back((chunk.into(), self.end));
        }
    }

    /// Drops the chunks that have nothing after `offset`.
    pub fn trim(&mut self, offset: u64) {
        while let Some((_, end)) = self.chunks.pop_front_if(|(_, end)| *end <= offset) {
            self.start = end;
        }
    }

    /// Appends about `room` bytes from `offset` on, and returns the offset after them.
    pub fn read(&self, mut offset: u64, room: usize, out: &mut Rope) -> u64 {
        let goal = self.end.min(offset + room as u64);
        let first = self.chunks.partition_point(|(_, end)| *end <= offset);
        for (chunk, end) in self.chunks.range(first..) {
            if offset >= goal {
                return offset;
            }
            let left = (end - offset) as usize;
            if left == chunk.len() {
                out.append_shared(chunk);
                offset = *end;
            } else {
                let taken = left.min((goal - offset) as usize);
                out.append_bytes(&chunk[chunk.len() - left..][..taken]);
                offset += taken as u64;
            }
        }
        if offset >= goal {
            return offset;
        }
        out.append_bytes(&self.tail[self.tail.len() - (self.end - offset) as usize..]);
        self.end
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_reads_as_the_end_of_one_long_string(
            sizes in prop::collection::vec(prop_oneof![0..100usize, 1000..20_000usize], 1..40),
            (keep, from, room) in (0..100_000u64, any::<u64>(), 1..30_000usize),
        ) {
            let (mut backlog, mut all) = (Backlog::at(0), Vec::new());
            for size in sizes {
                let bytes: Vec<_> = (all.len()..all.len() + size).map(|at| (at % 251) as u8).collect();
                all.extend(&bytes);
                backlog.push(bytes.into());
                backlog.trim(backlog.end.saturating_sub(keep));
            }
            prop_assert!(backlog.start <= backlog.end.saturating_sub(keep));
            let from = backlog.start + from % (backlog.end - backlog.start + 1);
            let (mut offset, mut out) = (from, Rope::default());
            while offset < backlog.end {
                offset = backlog.read(offset, room, &mut out);
            }
            prop_assert_eq!(out.to_vec(), &all[from as usize..]);
        }
    }
}

//! A large list: a deque of chunks, each labelled with the number of its first element.
//!
//! Numbers count from wherever the list began, and go negative to the left. So a push or a pop
//! relabels one chunk, and a position is a binary search away. A change in the middle lifts off the
//! chunks between it and an end, and puts them back.
//!
//! Invariant: no chunk is empty, and each one's number follows its left neighbour's last.

use std::collections::VecDeque;
use std::ops::Range;

use super::chunk::{CHUNK_BYTES, Chunk, Elements};
use super::{Element, End};
use crate::weight::{self, Samples};

#[derive(Clone)]
struct Link {
    first: isize,
    chunk: Chunk,
}

impl Link {
    #[inline]
    fn numbers(&self) -> Range<isize> {
        self.first..self.first + self.chunk.len() as isize
    }

    /// The positions in the chunk of those `numbers` that it has.
    #[inline]
    fn positions(&self, numbers: &Range<isize>) -> Range<usize> {
        let position =
            |number: isize| ((number - self.first).max(0) as usize).min(self.chunk.len());
        position(numbers.start)..position(numbers.end)
    }
}

#[derive(Clone, Default)]
pub struct Chunks {
    links: VecDeque<Link>,
    len: usize,
}

impl Chunks {
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn chunks(&self) -> impl ExactSizeIterator<Item = &Chunk> {
        self.links.iter().map(|link| &link.chunk)
    }

    /// The elements at these positions, a chunk at a time.
    #[inline]
    pub fn pieces(&self, positions: Range<usize>) -> impl DoubleEndedIterator<Item = Elements<'_>> {
        let numbers = self.numbers(positions);
        let links = match numbers.is_empty() {
            true => 0..0,
            false => self.link_of(numbers.start)..self.link_of(numbers.end - 1) + 1,
        };
        self.links.range(links).map(move |link| link.chunk.elements(link.positions(&numbers)))
    }

    #[inline]
    pub fn push(&mut self, end: End, element: Element) {
        if let Some(link) = self.outermost(end)
            && link.chunk.try_push(end, element.bytes)
        {
            link.first -= isize::from(end == End::Left);
            self.len += 1;
        } else {
            // The first chunks are smaller, so that a short list is not mostly room.
            let max_bytes = CHUNK_BYTES >> 4usize.saturating_sub(self.links.len());
            self.attach(end, Chunk::of(element, end, max_bytes));
        }
    }

    /// Removes `count` elements, which it must have, from one end, showing each to `visit`.
    #[inline]
    pub fn pop(&mut self, end: End, mut count: usize, mut visit: impl FnMut(Element)) {
        while let Some(chunk) = self.detach_within(end, &mut count) {
            let mut elements = chunk.elements(0..chunk.len());
            std::iter::from_fn(|| elements.next_at(end)).for_each(&mut visit);
        }
        if let Some(link) = self.outermost(end) {
            link.chunk.pop(end, count, &mut visit);
            link.first += if end == End::Left { count as isize } else { 0 };
            self.len -= count;
        }
    }

    /// As [`Self::pop`], without reading the chunks that go whole.
    pub fn discard(&mut self, end: End, mut count: usize) {
        while self.detach_within(end, &mut count).is_some() {}
        self.pop(end, count, |_| {});
    }

    /// Puts an element in place of the one at `positions`, or between two if the range is empty.
    /// The list must have elements.
    pub fn replace(&mut self, positions: Range<usize>, element: Element) {
        let numbers = self.numbers(positions);
        let index = self.link_of(numbers.start);
        let link = &mut self.links[index];
        let positions = link.positions(&numbers);
        let fitted = link.chunk.try_replace(positions.clone(), element);
        if fitted && !positions.is_empty() {
            return;
        }
        self.len += usize::from(fitted);
        let (end, depth) = match self.links.len() - 1 - index {
            to_right if to_right < index => (End::Right, to_right),
            _ => (End::Left, index),
        };
        let mut lifted: Vec<_> = (0..=depth).filter_map(|_| self.detach(end)).collect();
        if let Some(full) = lifted.pop_if(|_| !fitted) {
            let mut parts = [
                full.part(0..positions.start),
                Some(Chunk::of(element, end, 0)),
                full.part(positions.end..full.len()),
            ];
            if end == End::Right {
                parts.reverse();
            }
            lifted.extend(parts.into_iter().flatten());
        }
        self.put_back(end, lifted);
    }

    /// Removes up to `limit` elements that equal `element`, from one end, and returns how many.
    pub fn remove_equal(&mut self, element: &[u8], end: End, limit: usize) -> usize {
        let (mut lifted, mut removed) = (Vec::new(), 0);
        while removed < limit
            && let Some(chunk) = self.detach(end)
        {
            let len = chunk.len();
            let rest = chunk.without(element, end, limit - removed);
            removed += len - rest.as_ref().map_or(0, Chunk::len);
            lifted.extend(rest);
        }
        self.put_back(end, lifted);
        removed
    }

    pub fn attach(&mut self, end: End, chunk: Chunk) {
        let edge = self.outermost(end).map_or(0..0, |link| link.numbers());
        self.len += chunk.len();
        match end {
            End::Left => {
                self.links.push_front(Link { first: edge.start - chunk.len() as isize, chunk })
            }
            End::Right => self.links.push_back(Link { first: edge.end, chunk }),
        }
    }

    fn detach(&mut self, end: End) -> Option<Chunk> {
        let Link { chunk, .. } = match end {
            End::Left => self.links.pop_front(),
            End::Right => self.links.pop_back(),
        }?;
        self.len -= chunk.len();
        Some(chunk)
    }

    /// Detaches the outermost chunk if it has at most `count` elements, and counts them off.
    #[inline]
    fn detach_within(&mut self, end: End, count: &mut usize) -> Option<Chunk> {
        *count = count.checked_sub(self.outermost(end)?.chunk.len())?;
        if self.links.len() < self.links.capacity() / 8 {
            self.links.shrink_to(self.links.len() * 2);
        }
        self.detach(end)
    }

    /// Returns chunks in the reverse of the order they were lifted in, and joins small neighbours.
    fn put_back(&mut self, end: End, lifted: Vec<Chunk>) {
        for chunk in lifted.into_iter().rev() {
            if let Some(link) = self.outermost(end)
                && link.chunk.try_absorb(end, &chunk)
            {
                link.first -= if end == End::Left { chunk.len() as isize } else { 0 };
                self.len += chunk.len();
            } else {
                self.attach(end, chunk);
            }
        }
    }

    #[inline]
    fn outermost(&mut self, end: End) -> Option<&mut Link> {
        match end {
            End::Left => self.links.front_mut(),
            End::Right => self.links.back_mut(),
        }
    }

    #[inline]
    fn numbers(&self, positions: Range<usize>) -> Range<isize> {
        let first = self.links.front().map_or(0, |link| link.first);
        first + positions.start as isize..first + positions.end as isize
    }

    /// The last chunk that starts at or before `number`.
    #[inline]
    fn link_of(&self, number: isize) -> usize {
        self.links.partition_point(|link| link.first <= number) - 1
    }

    pub fn weight(&self, samples: Samples) -> usize {
        weight::room_for::<Link>(self.links.capacity())
            + samples.total(&self.links, |link| link.chunk.weight())
    }
}

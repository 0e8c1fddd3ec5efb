//! Small hashes: a counted sequence of names and values, oldest first.
//!
//! It lies in the key's record until a field gets a deadline. Then it moves into a [`TimedHash`],
//! because active expiry looks only into objects.

use std::ops::Range;

use super::{Hash, NEVER};
use crate::Millis;
use crate::collections::buffer::Buffer;
use crate::collections::map::Pair;
use crate::collections::{counted, packed, same};
use crate::store::Object;
use crate::weight::{self, Samples};

/// A field of a small hash.
pub struct Found<'a> {
    pub position: usize,
    pub value: &'a [u8],
    /// Where its name and value lie.
    span: Range<usize>,
}

#[inline]
pub fn pairs(bytes: &[u8]) -> impl Iterator<Item = Pair<'_>> {
    let mut strings = packed::iter(counted::body(bytes));
    std::iter::from_fn(move || Some((strings.next()?, strings.next()?)))
}

#[inline]
pub fn find<'a>(bytes: &'a [u8], name: &[u8]) -> Option<Found<'a>> {
    let (mut strings, mut position) = (packed::iter(counted::body(bytes)), 0);
    loop {
        let (start, candidate, value) = (strings.offset(), strings.next()?, strings.next()?);
        if same(candidate, name) {
            return Some(Found { position, value, span: start..strings.offset() });
        }
        position += 1;
    }
}

/// Sets a field, and returns its position if it was there already.
#[inline]
pub fn set(buffer: &mut impl Buffer, (name, value): Pair) -> Option<usize> {
    let Some(Found { position, span, .. }) = find(buffer.bytes(), name) else {
        counted::append(buffer, 1, [name, value].into_iter());
        return None;
    };
    counted::replace(buffer, span.start + packed::size(name.len())..span.end, value);
    Some(position)
}

/// Removes a field, and returns the position that it had.
#[inline]
pub fn remove(buffer: &mut impl Buffer, name: &[u8]) -> Option<usize> {
    let Found { position, span, .. } = find(buffer.bytes(), name)?;
    counted::remove(buffer, span);
    Some(position)
}

/// A small hash whose fields can have deadlines.
#[derive(Clone)]
pub struct TimedHash {
    pairs: Vec<u8>,
    /// One for each pair.
    deadlines: Vec<Millis>,
}

impl TimedHash {
    pub fn new(pairs: &[u8]) -> Self {
        Self { pairs: pairs.to_vec(), deadlines: vec![NEVER; counted::len(pairs)] }
    }

    pub fn with_deadlines(pairs: Vec<u8>, deadlines: &[Option<Millis>]) -> Self {
        Self { pairs, deadlines: deadlines.iter().map(|at| at.unwrap_or(NEVER)).collect() }
    }

    pub fn view(&self) -> Hash<'_> {
        Hash::Packed { pairs: &self.pairs, deadlines: &self.deadlines }
    }

    /// Sets a field and tells whether it is new. Also returns its deadline, which stays as it was.
    pub fn set(&mut self, pair: Pair) -> (bool, &mut Millis) {
        let old = set(&mut self.pairs, pair);
        let position = old.unwrap_or(self.deadlines.len());
        self.deadlines.resize(counted::len(&self.pairs), NEVER);
        (old.is_none(), &mut self.deadlines[position])
    }

    pub fn remove(&mut self, name: &[u8]) -> bool {
        remove(&mut self.pairs, name).map(|position| self.deadlines.remove(position)).is_some()
    }

    /// Sets the deadline of a field, if it exists.
    pub fn set_deadline(&mut self, name: &[u8], deadline: Millis) {
        if let Some(found) = find(&self.pairs, name) {
            self.deadlines[found.position] = deadline;
        }
    }
}

impl Object for TimedHash {
    fn encoding(&self) -> &'static str {
        "listpackex"
    }

    fn duplicate(&self) -> Box<dyn Object> {
        Box::new(self.clone())
    }

    fn is_spent(&self) -> bool {
        self.deadlines.is_empty()
    }

    fn allocations(&self) -> usize {
        3
    }

    fn weight(&self, _: Samples) -> usize {
        weight::of_vec(&self.pairs) + weight::of_vec(&self.deadlines)
    }

    fn earliest_deadline(&self) -> Option<Millis> {
        self.deadlines.iter().copied().min().filter(|&deadline| deadline != NEVER)
    }

    fn expire(&mut self, now: Millis, limit: usize, visit: &mut dyn FnMut(&[u8])) -> usize {
        let (mut kept, mut removed) = (Self::new(&[]), 0);
        for ((name, value), &deadline) in pairs(&self.pairs).zip(&self.deadlines) {
            if deadline < now && removed < limit {
                removed += 1;
                visit(name);
            } else {
                counted::append(&mut kept.pairs, 1, [name, value].into_iter());
                kept.deadlines.push(deadline);
            }
        }
        *self = kept;
        removed
    }
}

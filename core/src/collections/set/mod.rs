//! Sets, in the three forms that Redis has: sorted integers, a short list, and a hash map.
//!
//! A set takes the same form as it would in Redis, because clients can see the order of the first two.
//! Invariant: a set only ever moves towards the larger forms.

pub mod algebra;
mod edit;
mod ints;

use std::ops::Range;

pub use edit::SetMut;
use ints::Ints;

use super::map::Map;
use super::{counted, packed, same};
use crate::number::parse_int;
use crate::store::{Form, Object, Value};
use crate::weight::Samples;

/// A member, in whichever way its set holds it. The same member can come in both.
#[derive(Clone, Copy, Debug)]
pub enum Member<'a> {
    Int(i64),
    Text(&'a [u8]),
}

impl Member<'_> {
    #[inline]
    pub fn with_bytes<T>(self, read: impl FnOnce(&[u8]) -> T) -> T {
        let mut digits = itoa::Buffer::new();
        read(match self {
            Self::Int(number) => digits.format(number).as_bytes(),
            Self::Text(text) => text,
        })
    }

    #[inline]
    fn to_int(self) -> Option<i64> {
        match self {
            Self::Int(number) => Some(number),
            Self::Text(text) => parse_int(text),
        }
    }
}

/// A map whose values are empty.
#[derive(Clone)]
pub struct LargeSet(Map);

impl Object for LargeSet {
    fn encoding(&self) -> &'static str {
        "hashtable"
    }

    fn duplicate(&self) -> Box<dyn Object> {
        Box::new(self.clone())
    }

    fn is_spent(&self) -> bool {
        self.0.is_empty()
    }

    fn allocations(&self) -> usize {
        self.0.allocations()
    }

    fn weight(&self, samples: Samples) -> usize {
        self.0.weight(samples)
    }
}

/// A set, borrowed. A missing key is an empty one.
#[derive(Clone, Copy)]
pub enum Set<'a> {
    Ints(Ints<'a>),
    /// A counted sequence, oldest first.
    Listed(&'a [u8]),
    Large(&'a Map),
}

impl<'a> Set<'a> {
    /// Views a value, which must be a set.
    #[inline]
    pub fn of(value: Option<Value<'a>>) -> Self {
        match value.map_or(Form::Packed(&[][..]), |value| value.form()) {
            Form::Packed(bytes) => Ints::of(bytes).map_or(Self::Listed(bytes), Self::Ints),
            Form::Large(LargeSet(map)) => Self::Large(map),
        }
    }

    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Ints(ints) => ints.len(),
            Self::Listed(bytes) => counted::len(bytes),
            Self::Large(map) => map.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn contains(self, member: &[u8]) -> bool {
        self.has(Member::Text(member))
    }

    #[inline]
    pub fn has(self, member: Member) -> bool {
        match self {
            Self::Large(map) => member.with_bytes(|member| map.contains(member)),
            _ => self.span_of(member).is_some(),
        }
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = Member<'a>> + Clone {
        let (ints, listed, map) = match self {
            Self::Ints(ints) => (ints, &[][..], None),
            Self::Listed(bytes) => (Ints::EMPTY, counted::body(bytes), None),
            Self::Large(map) => (Ints::EMPTY, &[][..], Some(map)),
        };
        let keys = map.into_iter().flat_map(|map| map.iter().map(|(key, _)| key));
        ints.iter().map(Member::Int).chain(packed::iter(listed).chain(keys).map(Member::Text))
    }

    /// The map of a large set.
    #[inline]
    pub fn map(self) -> Option<&'a Map> {
        if let Self::Large(map) = self { Some(map) } else { None }
    }

    /// Where a member of a packed set lies.
    #[inline]
    fn span_of(self, member: Member) -> Option<Range<usize>> {
        match self {
            Self::Ints(ints) => ints.search(member.to_int()?).ok().map(|rank| ints.span(rank)),
            Self::Listed(bytes) => member.with_bytes(|member| {
                let mut spans = packed::spans(counted::body(bytes));
                spans.find(|&(_, text)| same(text, member)).map(|(span, _)| span)
            }),
            Self::Large(_) => None,
        }
    }
}

#[cfg(test)]
mod tests;

//! What a key can hold. To the store, a value is either plain bytes or an object that it cannot see into.
//!
//! Strings and small collections are bytes, and live inside their record while they fit a cell.

use std::any::Any;
use std::borrow::Cow;

use super::record::{EDITED, Header, INNER_DEADLINES};
use super::slabs::Slabs;
use crate::Millis;
use crate::prefetch::prefetch_all;
use crate::resp::{Args, Reply, SharedBytes};
use crate::weight::{self, Samples};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    String = 1,
    List,
    Set,
    SortedSet,
    Hash,
    Stream,
    Bloom,
}

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::String,
        Self::List,
        Self::Set,
        Self::SortedSet,
        Self::Hash,
        Self::Stream,
        Self::Bloom,
    ];

    /// What `TYPE` answers.
    pub fn name(self) -> &'static str {
        match self {
            Self::String => "string",
            Self::List => "list",
            Self::Set => "set",
            Self::SortedSet => "zset",
            Self::Hash => "hash",
            Self::Stream => "stream",
            Self::Bloom => "MBbloom--",
        }
    }
}

/// A large collection.
pub trait Object: Any + Send {
    /// What `OBJECT ENCODING` answers.
    fn encoding(&self) -> &'static str;

    /// A copy that shares its chunks with this one until either is written.
    fn duplicate(&self) -> Box<dyn Object>;

    /// Whether its key should cease to exist.
    fn is_spent(&self) -> bool;

    /// Roughly how many allocations it holds, which decides whether another thread frees it.
    fn allocations(&self) -> usize;

    /// The bytes of those allocations.
    fn weight(&self, samples: Samples) -> usize;

    /// A lower bound for the deadlines of its parts.
    fn earliest_deadline(&self) -> Option<Millis> {
        None
    }

    /// Removes at most `limit` parts whose deadline is before `now`, names them, and returns how many.
    fn expire(&mut self, _now: Millis, _limit: usize, _name: &mut dyn FnMut(&[u8])) -> usize {
        0
    }
}

/// A value that lives outside its record.
pub enum External {
    Bytes(SharedBytes),
    Object(Box<dyn Object>),
}

impl External {
    pub(super) fn weight(&self, samples: Samples) -> usize {
        match self {
            Self::Bytes(bytes) => weight::of_string(bytes),
            Self::Object(object) => weight::of_box(&**object) + object.weight(samples),
        }
    }
}

/// A value on its way into or out of the store.
pub enum Content<'a> {
    Bytes(Cow<'a, [u8]>),
    Shared(SharedBytes),
    Object(Box<dyn Object>),
}

impl<'a> Content<'a> {
    /// An argument, by reference if it is large.
    #[inline]
    pub fn of_arg(args: &Args<'a>, index: usize) -> Self {
        match args.shared(index) {
            Some(shared) => Self::Shared(shared.clone()),
            None => args.bytes(index).into(),
        }
    }

    pub fn object(object: impl Object) -> Self {
        Self::Object(Box::new(object))
    }

    #[inline]
    pub(super) fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::Bytes(bytes) => Some(bytes),
            Self::Shared(bytes) => Some(bytes),
            Self::Object(_) => None,
        }
    }

    pub(super) fn into_external(self) -> External {
        match self {
            Self::Bytes(bytes) => External::Bytes(bytes.into_owned().into()),
            Self::Shared(bytes) => External::Bytes(bytes),
            Self::Object(object) => External::Object(object),
        }
    }
}

impl<'a> From<&'a [u8]> for Content<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl From<Vec<u8>> for Content<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl From<External> for Content<'_> {
    fn from(external: External) -> Self {
        match external {
            External::Bytes(bytes) => Self::Shared(bytes),
            External::Object(object) => Self::Object(object),
        }
    }
}

/// A value with all that goes along when it is renamed, moved or copied.
pub struct Detached {
    pub(super) header: Header,
    pub(super) content: Content<'static>,
    pub deadline: Option<Millis>,
}

impl Detached {
    pub fn kind(&self) -> Kind {
        self.header.kind()
    }
}

/// The two forms of a collection: `P` views its bytes while it is small, `L` its object once it is large.
pub enum Form<P, L> {
    Packed(P),
    Large(L),
}

/// A stored value, borrowed.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    pub(super) header: Header,
    pub(super) record: &'a [u8],
    pub(super) external: Option<&'a External>,
}

impl<'a> Value<'a> {
    #[inline]
    pub fn key(&self) -> &'a [u8] {
        &self.record[self.header.key()]
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.header.kind()
    }

    /// The value, if it is of this kind.
    #[inline]
    pub fn of_kind(self, kind: Kind) -> crate::Result<Self> {
        if self.header.is(kind) { Ok(self) } else { Err(crate::CommandError::WrongType) }
    }

    #[inline]
    pub fn deadline(&self) -> Option<Millis> {
        self.header.deadline(self.record)
    }

    /// A key lives through the millisecond of its deadline.
    #[inline]
    pub fn has_lapsed(&self, now: Millis) -> bool {
        self.deadline().is_some_and(|deadline| deadline < now)
    }

    /// Whether its bytes were changed in place since they were put.
    pub fn was_edited(&self) -> bool {
        self.header.has(EDITED)
    }

    /// Whether its parts had deadlines when it was last written.
    pub(crate) fn has_inner_deadlines(&self) -> bool {
        self.header.has(INNER_DEADLINES)
    }

    /// The memory that it holds: its record's cell, and what lies outside.
    #[inline]
    pub fn weight(&self, samples: Samples) -> usize {
        Slabs::cell_bytes(self.header.size()) + self.external.map_or(0, |it| it.weight(samples))
    }

    pub fn usage(&self) -> u32 {
        self.header.usage
    }

    /// The bytes of a string or of a packed collection.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        match self.external {
            None => &self.record[self.header.value()],
            Some(External::Bytes(bytes)) => bytes,
            Some(External::Object(_)) => panic!("an object has no bytes"),
        }
    }

    /// The allocation of a string that has one of its own.
    #[inline]
    pub fn shared(&self) -> Option<&'a SharedBytes> {
        match self.external? {
            External::Bytes(bytes) => Some(bytes),
            External::Object(_) => None,
        }
    }

    pub fn any_object(&self) -> Option<&'a dyn Object> {
        match self.external? {
            External::Object(object) => Some(&**object),
            External::Bytes(_) => None,
        }
    }

    /// The value's object, if it is a `T`.
    #[inline]
    pub fn object<T: Object>(&self) -> Option<&'a T> {
        (self.any_object()? as &dyn Any).downcast_ref()
    }

    /// The value of a kind whose only object is `T`.
    #[inline]
    pub fn form<T: Object>(&self) -> Form<&'a [u8], &'a T> {
        self.object().map_or_else(|| Form::Packed(self.bytes()), Form::Large)
    }

    /// Replies with a string, by reference if it is large.
    #[inline]
    pub fn reply(&self, reply: &mut Reply) {
        let bytes = self.bytes();
        // The lookahead loaded only its start, and a copy, ours or the kernel's, would wait for each line.
        // A turn's worth of longer ones does not fit the cache.
        if (256..=32 << 10).contains(&bytes.len()) {
            prefetch_all(bytes);
        }
        match self.external {
            Some(External::Bytes(shared)) => reply.bulk_shared(shared),
            _ => reply.bulk(bytes),
        }
    }

    pub fn duplicate(&self) -> Detached {
        let content = match self.external {
            None => self.bytes().to_vec().into(),
            Some(External::Bytes(bytes)) => Content::Shared(bytes.clone()),
            Some(External::Object(object)) => Content::Object(object.duplicate()),
        };
        Detached { header: self.header, content, deadline: self.deadline() }
    }
}

//! The patterns of `BY` and `GET`, which name another key for each element.

use memchr::{memchr, memmem};
use smallvec::SmallVec;

use crate::Millis;
use crate::collections::hash::Hash;
use crate::collections::list::Element;
use crate::commands::prelude::*;
use crate::slot::{Slot, tag};
use crate::store::Value;

/// A key with an element in place of its first `*`, and after `->` a field of that key.
#[derive(Clone, Copy)]
pub struct Template<'a> {
    prefix: &'a [u8],
    suffix: &'a [u8],
    field: Option<&'a [u8]>,
}

type KeyBuffer = SmallVec<[u8; 64]>;

impl<'a> Template<'a> {
    pub fn parse(pattern: &'a [u8]) -> Option<Self> {
        let searched = before_nul(pattern);
        let star = memchr(b'*', searched)?;
        let (prefix, rest) = (&pattern[..star], &pattern[star + 1..]);
        let searched = &searched[star + 1..];
        Some(match memmem::find(searched, b"->").filter(|arrow| arrow + 2 < searched.len()) {
            Some(arrow) => Self { prefix, suffix: &rest[..arrow], field: Some(&rest[arrow + 2..]) },
            None => Self { prefix, suffix: rest, field: None },
        })
    }

    /// Whether all its keys are in this slot, which takes a tag before the `*`.
    pub fn keeps_to(&self, slot: Slot) -> bool {
        tag(self.prefix).map(Slot::of) == Some(slot)
    }

    fn key(&self, element: &[u8]) -> KeyBuffer {
        let mut key = KeyBuffer::from_slice(self.prefix);
        key.extend_from_slice(element);
        key.extend_from_slice(self.suffix);
        key
    }

    /// Reads what it names for an element. A key of the wrong kind counts as missing.
    pub fn read<'k>(&self, db: &'k mut Keyspace, element: &[u8]) -> Option<Element<'k>> {
        let horizon = db.horizon();
        self.select(db.get(&self.key(element))?, horizon)
    }

    /// Looks again at what was read, so that many can be borrowed at once.
    pub fn peek<'k>(&self, db: &'k Keyspace, element: &[u8]) -> Option<Element<'k>> {
        self.select(db.peek(&self.key(element))?, db.horizon())
    }

    fn select<'k>(&self, value: Value<'k>, horizon: Millis) -> Option<Element<'k>> {
        match (self.field, value.kind()) {
            (None, Kind::String) => Some(Element { bytes: value.bytes(), shared: value.shared() }),
            (Some(field), Kind::Hash) => {
                let hash = Hash::of(Some(value));
                hash.get(field).filter(|_| !hash.is_lapsed(field, horizon)).map(Element::from)
            }
            _ => None,
        }
    }
}

/// Redis sees no `*`, `->` or further text in a pattern past a NUL.
fn before_nul(pattern: &[u8]) -> &[u8] {
    &pattern[..memchr(0, pattern).unwrap_or(pattern.len())]
}

/// What a `GET` gives for each element.
#[derive(Clone, Copy)]
pub enum Output<'a> {
    Itself,
    Named(Template<'a>),
    Null,
}

impl<'a> Output<'a> {
    pub fn parse(pattern: &'a [u8]) -> Self {
        match Template::parse(pattern) {
            Some(template) => Self::Named(template),
            None if before_nul(pattern) == b"#" => Self::Itself,
            None => Self::Null,
        }
    }

    pub fn of<'e>(
        &self,
        element: &'e [u8],
        look_up: impl FnOnce(&Template) -> Option<Element<'e>>,
    ) -> Option<Element<'e>> {
        match self {
            Self::Itself => Some(element.into()),
            Self::Named(template) => look_up(template),
            Self::Null => None,
        }
    }
}

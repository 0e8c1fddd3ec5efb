//! Lists, in two forms behind one view. Both are made of runs, which can be read from either end.
//!
//! ```text
//! packed:  | count: u8 | run |      inside the key's record
//! large:   a deque of chunks        each a run, or one element that is held by reference
//! ```
//!
//! Invariant: a packed list is one that Redis too would hold as a listpack, and is so short that
//! moving all of it costs about as much as finding its key.

mod chunk;
mod chunks;
mod encoding;
mod run;

use std::ops::Range;

use chunk::{Chunk, Elements};
use chunks::Chunks;
use encoding::{Encoding, Limit};
use run::{Run, RunMut};

use super::same;
use crate::Result;
use crate::event::Event;
use crate::keyspace::{Entry, Keyspace, Ttl};
use crate::resp::{Args, Reply, SharedBytes};
use crate::settings::Settings;
use crate::store::{Content, Form, Kind, Object, Value};
use crate::weight::Samples;

const MAX_PACKED_BYTES: usize = 2048;
const MAX_PACKED_COUNT: usize = u8::MAX as usize;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Left,
    Right,
}

impl End {
    #[inline]
    pub fn opposite(self) -> Self {
        if self == Self::Left { Self::Right } else { Self::Left }
    }

    /// The `count` positions at this end of `len`.
    #[inline]
    pub fn outermost(self, count: usize, len: usize) -> Range<usize> {
        if self == Self::Left { 0..count } else { len - count..len }
    }
}

/// An element, with its allocation if it has one of its own.
#[derive(Clone, Copy)]
pub struct Element<'a> {
    pub bytes: &'a [u8],
    pub shared: Option<&'a SharedBytes>,
}

impl<'a> Element<'a> {
    #[inline]
    pub fn of_arg(args: &Args<'a>, index: usize) -> Self {
        Self { bytes: args.bytes(index), shared: args.shared(index) }
    }

    #[inline(always)]
    pub fn is(self, other: &[u8]) -> bool {
        same(self.bytes, other)
    }

    #[inline(always)]
    pub fn reply(self, reply: &mut Reply) {
        match self.shared {
            Some(shared) => reply.bulk_shared(shared),
            None => reply.bulk(self.bytes),
        }
    }

    fn to_shared(self) -> SharedBytes {
        self.shared.cloned().unwrap_or_else(|| self.bytes.to_vec().into())
    }
}

impl<'a> From<&'a [u8]> for Element<'a> {
    #[inline]
    fn from(bytes: &'a [u8]) -> Self {
        Self { bytes, shared: None }
    }
}

impl<'a> From<&'a SharedBytes> for Element<'a> {
    #[inline]
    fn from(shared: &'a SharedBytes) -> Self {
        Self { bytes: shared, shared: Some(shared) }
    }
}

#[derive(Clone)]
struct Large {
    chunks: Chunks,
    encoding: Encoding,
}

impl Large {
    fn new(run: Run) -> Self {
        let mut chunks = Chunks::default();
        if run.count > 0 {
            chunks.attach(End::Right, Chunk::of_run(run));
        }
        Self { encoding: Encoding::listpack_of(&chunks), chunks }
    }

    #[inline]
    fn push<'a>(&mut self, end: End, elements: impl Batch<'a>, limit: Limit) {
        let added_bytes = elements.clone().map(|element| element.bytes.len()).sum();
        self.encoding.before_growth(limit, self.chunks.len() + elements.len(), added_bytes);
        for element in elements {
            self.encoding.add(element.bytes);
            self.chunks.push(end, element);
        }
    }
}

impl Object for Large {
    fn encoding(&self) -> &'static str {
        self.encoding.name()
    }

    fn duplicate(&self) -> Box<dyn Object> {
        Box::new(self.clone())
    }

    fn is_spent(&self) -> bool {
        self.chunks.len() == 0
    }

    fn allocations(&self) -> usize {
        self.chunks.chunks().len()
    }

    fn weight(&self, samples: Samples) -> usize {
        self.chunks.weight(samples)
    }
}

/// Elements that are pushed together.
pub trait Batch<'a>: ExactSizeIterator<Item = Element<'a>> + DoubleEndedIterator + Clone {}
impl<'a, T: ExactSizeIterator<Item = Element<'a>> + DoubleEndedIterator + Clone> Batch<'a> for T {}

/// The value of a new list, unless it has no elements.
pub fn build<'a>(elements: impl Batch<'a>, settings: &Settings) -> Option<Content<'static>> {
    let limit = Limit(settings.list_max_listpack_size);
    if elements.len() == 0 {
        return None;
    }
    let Some(size) = packed_growth(Run::default(), elements.clone(), limit) else {
        let mut large = Large::new(Run::default());
        elements.for_each(|element| large.push(End::Right, [element].into_iter(), limit));
        return Some(Content::object(large));
    };
    let mut bytes = vec![elements.len() as u8; 1 + size];
    elements.fold(&mut bytes[1..], |room, element| run::write(room, element.bytes));
    Some(bytes.into())
}

/// The bytes that `elements` add to a packed list, if it can stay packed.
#[inline]
fn packed_growth<'a>(run: Run, elements: impl Batch<'a>, limit: Limit) -> Option<usize> {
    if run.count + elements.len() > limit.bounds().0.min(MAX_PACKED_COUNT) {
        return None;
    }
    let size = elements.map(|element| run::size(element.bytes)).sum();
    (run.bytes.len() + size <= MAX_PACKED_BYTES).then_some(size)
}

#[inline]
fn packed_run(bytes: &[u8]) -> Run<'_> {
    bytes.split_first().map_or(Run::default(), |(&count, bytes)| Run { bytes, count: count.into() })
}

impl RunMut for Entry<'_> {
    #[inline]
    fn run(&self) -> Run<'_> {
        packed_run(self.bytes())
    }

    #[inline]
    fn make_room(&mut self, span: Range<usize>, len: usize, count: usize) -> &mut [u8] {
        if count == 0 {
            return Entry::make_room(self, 0..self.bytes().len(), 0);
        }
        let bytes = match self.bytes().is_empty() {
            true => Entry::make_room(self, 0..0, 1 + len),
            false => Entry::make_room(self, 1 + span.start..1 + span.end, len),
        };
        bytes[0] = count as u8;
        &mut bytes[1 + span.start..][..len]
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        &mut Entry::bytes_mut(self)[1..]
    }
}

/// A list, borrowed. A missing key is an empty one.
pub struct List<'a>(Form<Run<'a>, &'a Chunks>);

impl<'a> List<'a> {
    #[inline]
    pub fn of(value: Option<Value<'a>>) -> Self {
        Self(match value.map(|value| value.form::<Large>()) {
            Some(Form::Large(large)) => Form::Large(&large.chunks),
            Some(Form::Packed(bytes)) => Form::Packed(packed_run(bytes)),
            None => Form::Packed(Run::default()),
        })
    }

    #[inline]
    pub fn len(&self) -> usize {
        match self.0 {
            Form::Packed(run) => run.count,
            Form::Large(chunks) => chunks.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The elements at these positions, which must exist.
    #[inline]
    pub fn range(
        &self,
        positions: Range<usize>,
    ) -> impl DoubleEndedIterator<Item = Element<'a>> + use<'a> {
        let (packed, large) = match self.0 {
            Form::Packed(run) => (Some(Elements::from(run.part(positions))), None),
            Form::Large(chunks) => (None, Some(chunks.pieces(positions))),
        };
        packed.into_iter().chain(large.into_iter().flatten()).flatten()
    }

    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Element<'a>> + use<'a> {
        self.range(0..self.len())
    }

    /// The element at a position, which must exist.
    #[inline]
    pub fn get(&self, position: usize) -> Element<'a> {
        let positions = position..position + 1;
        let element = match self.0 {
            Form::Packed(run) => run.part(positions).next().map(Element::from),
            Form::Large(chunks) => chunks.pieces(positions).next().and_then(|mut one| one.next()),
        };
        element.expect("the position exists")
    }
}

/// A list that is held for writing. A missing key is an empty one, and only what changes the list
/// counts as a change of its key.
pub struct ListMut<'e> {
    pub entry: Entry<'e>,
    limit: Limit,
}

impl<'e> ListMut<'e> {
    #[inline(always)]
    pub fn open(db: &'e mut Keyspace, key: &'e [u8], event: Event) -> Result<Self> {
        let limit = Limit(db.settings().list_max_listpack_size);
        Ok(Self { entry: db.edit(key, Kind::List, event)?, limit })
    }

    #[inline]
    pub fn view(&self) -> List<'_> {
        List::of(self.entry.value())
    }

    /// Pushes each element in turn, and returns the list's length.
    #[inline]
    pub fn push<'a>(&mut self, end: End, elements: impl Batch<'a>) -> usize {
        let limit = self.limit;
        if let Form::Packed(run) = self.view().0
            && let Some(size) = packed_growth(run, elements.clone(), limit)
        {
            let len = run.count + elements.len();
            let room = self.entry.extend(end, size, elements.len());
            let strings = elements.map(|element| element.bytes);
            match end {
                End::Left => strings.rfold(room, run::write),
                End::Right => strings.fold(room, run::write),
            };
            return len;
        }
        let large = self.large();
        large.push(end, elements, limit);
        large.chunks.len()
    }

    /// Removes `count` elements, which it must have, from one end, showing each to `visit`.
    #[inline]
    pub fn pop(&mut self, end: End, count: usize, mut visit: impl FnMut(Element)) {
        if count == 0 {
            return;
        }
        let Some(Large { chunks, encoding }) = self.entry.object_mut() else {
            let mut rest = self.entry.run();
            let size = rest.bytes.len();
            (0..count).filter_map(|_| rest.next_at(end)).for_each(|bytes| visit(bytes.into()));
            let (span, count) = (end.outermost(size - rest.bytes.len(), size), rest.count);
            RunMut::make_room(&mut self.entry, span, 0, count);
            return;
        };
        chunks.pop(end, count, |element| {
            encoding.remove(element.bytes, 1);
            visit(element);
        });
        encoding.after_shrinking(self.limit, chunks);
    }

    /// Keeps only the elements at these positions.
    pub fn trim(&mut self, kept: Range<usize>) {
        for (end, count) in [(End::Right, self.view().len() - kept.end), (End::Left, kept.start)] {
            match self.entry.object_mut() {
                Some(Large { chunks, encoding: encoding @ Encoding::Quicklist }) => {
                    chunks.discard(end, count);
                    encoding.after_shrinking(self.limit, chunks);
                }
                _ => self.pop(end, count, |_| {}),
            }
        }
    }

    /// Puts an element before the one at `position`, or at the end. The list must have elements.
    pub fn insert(&mut self, position: usize, element: Element) {
        self.replace(position..position, element);
    }

    /// Replaces the element at a position, which must exist.
    pub fn set(&mut self, position: usize, element: Element) {
        self.replace(position..position + 1, element);
    }

    /// Removes up to `limit` elements that equal `element`, from one end, and returns how many.
    pub fn remove_equal(&mut self, element: &[u8], end: End, limit: usize) -> usize {
        let Some(Large { chunks, encoding }) = self.entry.object_mut() else {
            return self.entry.remove_equal(element, end, limit);
        };
        let removed = chunks.remove_equal(element, end, limit);
        if removed == 0 {
            self.entry.unchanged();
        } else {
            encoding.remove(element, removed);
            encoding.after_shrinking(self.limit, chunks);
        }
        removed
    }

    fn replace(&mut self, positions: Range<usize>, element: Element) {
        let limit = self.limit;
        // Redis makes room for the new element while it still holds the old one.
        if let Form::Packed(run) = self.view().0
            && run.count < limit.bounds().0.min(MAX_PACKED_COUNT)
            && self.entry.try_replace(positions.clone(), element.bytes, MAX_PACKED_BYTES)
        {
            return;
        }
        let Large { chunks, encoding } = self.large();
        encoding.before_growth(limit, chunks.len() + 1, element.bytes.len());
        encoding.add(element.bytes);
        if matches!(encoding, Encoding::Listpack(_)) {
            let replaced = chunks.pieces(positions.clone()).flatten();
            replaced.for_each(|old| encoding.remove(old.bytes, 1));
        }
        chunks.replace(positions.clone(), element);
        if !positions.is_empty() {
            encoding.after_shrinking(limit, chunks);
        }
    }

    /// The large form, which a packed list is turned into.
    #[inline]
    fn large(&mut self) -> &mut Large {
        if self.entry.value().is_none_or(|value| value.any_object().is_none()) {
            self.entry.put(Content::object(Large::new(self.entry.run())), Ttl::Keep);
        }
        self.entry.object_mut().expect("a list has one kind of object")
    }
}

#[cfg(test)]
mod tests;

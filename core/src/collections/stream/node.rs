//! A run of a stream's entries, packed into bytes that copies share.
//!
//! ```text
//! node:  | names | entry | entry | ...
//! entry: | size | ms | seq | own names | value | value | ... | size, backwards |
//! value: | length × 2 | bytes |   or   | zigzagged integer × 2 + 1 |
//! ```
//!
//! Numbers take 7 bits a byte, and an ID is stored as its distance from the node's base. The node's
//! names are those of its first entry. Own names are a length, which is 0 for an entry that has the
//! node's, and then that many bytes. Names are a [`packed`] sequence.
//!
//! Invariant: the entries ascend, and lie within `base..=last`.

use std::sync::Arc;

use super::Id;
use crate::collections::{listpack, packed};
use crate::number::parse_int;
use crate::settings::Settings;
use crate::weight;

/// Bounds what one deletion moves or one write copies, whatever the configuration says.
const MAX_NODE_BYTES: usize = 1 << 18;
/// What the listpack of a node takes before it has names or entries.
const EMPTY_LISTPACK_BYTES: usize = 13;
const MORE: u8 = 0x80;
const MAX_NUMBER_BYTES: usize = 10;

/// An entry's names and values.
pub trait Fields<'a>: ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone {}

impl<'a, T: ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone> Fields<'a> for T {}

/// `stream-node-max-bytes` and `stream-node-max-entries`. Zero is no limit.
#[derive(Clone, Copy, Debug)]
pub struct NodeLimits {
    pub bytes: usize,
    pub entries: usize,
}

impl NodeLimits {
    #[inline]
    pub fn of(settings: &Settings) -> Self {
        Self { bytes: settings.stream_node_max_bytes, entries: settings.stream_node_max_entries }
    }
}

/// What a walk that removes entries does at one of them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Remove,
    Keep,
    Stop,
}

#[derive(Clone)]
pub(super) struct Node {
    pub base: Id,
    /// The newest entry that it was given, which may be gone.
    pub last: Id,
    bytes: Arc<Vec<u8>>,
    names_len: usize,
    len: u32,
    /// How many entries it was given.
    appended: u32,
    /// How large Redis's node of those entries is. Ending nodes where Redis does makes approximate
    /// trimming remove the same entries.
    listpack_bytes: usize,
}

impl Node {
    /// A node of one entry, with room to grow to `expected_bytes`.
    pub fn new<'a>(id: Id, fields: impl Fields<'a>, expected_bytes: usize) -> Self {
        let framing = (2 * fields.len() + 5) * MAX_NUMBER_BYTES;
        let needed = text_len(fields.clone()) + framing;
        let mut bytes = Vec::with_capacity(needed.max(expected_bytes.min(MAX_NODE_BYTES)));
        let listpack_bytes = EMPTY_LISTPACK_BYTES + push_names(&mut bytes, fields.clone());
        let (names_len, bytes) = (bytes.len(), Arc::new(bytes));
        let mut node =
            Self { base: id, last: id, bytes, names_len, len: 0, appended: 0, listpack_bytes };
        node.push(id, fields);
        node
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn weight(&self) -> usize {
        weight::of_string(&self.bytes)
    }

    #[inline]
    pub fn has_room<'a>(&self, fields: impl Fields<'a>, limits: NodeLimits) -> bool {
        let max_bytes =
            if limits.bytes == 0 { MAX_NODE_BYTES } else { limits.bytes.min(MAX_NODE_BYTES) };
        (limits.entries == 0 || (self.appended as usize) < limits.entries)
            && self.listpack_bytes + text_len(fields) < max_bytes
    }

    #[inline]
    pub fn push<'a>(&mut self, id: Id, fields: impl Fields<'a>) {
        let bytes = Arc::make_mut(&mut self.bytes);
        let names = fields.clone().map(|(name, _)| name);
        let shares_names = packed::iter(&bytes[..self.names_len]).eq(names.clone());
        let (ms, seq) = (id.ms - self.base.ms, id.seq.wrapping_sub(self.base.seq));
        // Besides its fields, Redis's entry has flags, an ID and a count of its items.
        let numbers = [0, ms as i64, seq as i64, fields.len() as i64 + 3];
        let mut added: usize = numbers.into_iter().map(listpack::int_size).sum();

        let start = bytes.len();
        bytes.push(0);
        push_number(bytes, ms);
        push_number(bytes, if ms == 0 { seq } else { id.seq });
        if shares_names {
            bytes.push(0);
        } else {
            push_number(bytes, names.map(|name| packed::size(name.len()) as u64).sum());
            added += push_names(bytes, fields.clone());
        }
        added += fields.map(|(_, value)| push_value(bytes, value)).sum::<usize>();
        frame(bytes, start);

        (self.last, self.len, self.appended) = (id, self.len + 1, self.appended + 1);
        self.listpack_bytes += added;
    }

    /// Gives back its spare room, and returns its size.
    pub fn seal(&mut self) -> usize {
        if let Some(bytes) = Arc::get_mut(&mut self.bytes) {
            bytes.shrink_to_fit();
        }
        self.bytes.len()
    }

    /// Walks from its first entry, and removes those that `judge` says.
    pub fn remove_where(&mut self, mut judge: impl FnMut(Id) -> Verdict) {
        let (mut kept_end, mut next) = (self.names_len, self.names_len);
        let bytes = Arc::make_mut(&mut self.bytes);
        loop {
            let mut entries = Entries { base: self.base, names: &[], rest: &bytes[next..] };
            let Some(entry) = entries.next() else { break };
            let end = bytes.len() - entries.rest.len();
            match judge(entry.id) {
                Verdict::Stop => break,
                Verdict::Remove => self.len -= 1,
                Verdict::Keep if kept_end == next => kept_end = end,
                Verdict::Keep => {
                    bytes.copy_within(next..end, kept_end);
                    kept_end += end - next;
                }
            }
            next = end;
        }
        bytes.drain(kept_end..next);
    }

    #[inline]
    pub fn entries(&self) -> Entries<'_> {
        let (names, rest) = self.bytes.split_at(self.names_len);
        Entries { base: self.base, names, rest }
    }
}

pub(super) struct Entries<'a> {
    base: Id,
    names: &'a [u8],
    rest: &'a [u8],
}

impl<'a> Entries<'a> {
    #[inline(always)]
    fn decode(&self, mut body: &'a [u8]) -> StreamEntry<'a> {
        let (ms, seq) = (take_number(&mut body), take_number(&mut body));
        let id = Id { ms: self.base.ms + ms, seq: if ms == 0 { self.base.seq + seq } else { seq } };
        StreamEntry { id, node_names: self.names, body }
    }
}

impl<'a> Iterator for Entries<'a> {
    type Item = StreamEntry<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        let (size, width) = read_number(self.rest.iter());
        let (body, rest) = self.rest[width..].split_at(size as usize);
        self.rest = &rest[width..];
        Some(self.decode(body))
    }
}

impl DoubleEndedIterator for Entries<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        if self.rest.is_empty() {
            return None;
        }
        let (size, width) = read_number(self.rest.iter().rev());
        let (rest, entry) = self.rest.split_at(self.rest.len() - size as usize - 2 * width);
        self.rest = rest;
        Some(self.decode(&entry[width..][..size as usize]))
    }
}

#[derive(Clone, Copy)]
pub struct StreamEntry<'a> {
    pub id: Id,
    node_names: &'a [u8],
    /// From its own names on.
    body: &'a [u8],
}

impl<'a> StreamEntry<'a> {
    #[inline]
    pub fn field_count(&self) -> usize {
        self.names().count()
    }

    #[inline]
    pub fn names(&self) -> packed::Iter<'a> {
        packed::iter(self.names_and_values().0)
    }

    /// Calls back with each name and value.
    #[inline]
    pub fn for_each_field(&self, mut visit: impl FnMut(&[u8], &[u8])) {
        let (names, mut values) = self.names_and_values();
        for name in packed::iter(names) {
            let tagged = take_number(&mut values);
            if tagged & 1 == 0 {
                let value;
                (value, values) = values.split_at((tagged >> 1) as usize);
                visit(name, value);
            } else {
                let number = (tagged >> 2) as i64 ^ -((tagged >> 1 & 1) as i64);
                visit(name, itoa::Buffer::new().format(number).as_bytes());
            }
        }
    }

    #[inline]
    fn names_and_values(&self) -> (&'a [u8], &'a [u8]) {
        let mut body = self.body;
        match take_number(&mut body) {
            0 => (self.node_names, body),
            len => body.split_at(len as usize),
        }
    }
}

#[inline]
fn text_len<'a>(fields: impl Fields<'a>) -> usize {
    fields.map(|(name, value)| name.len() + value.len()).sum()
}

/// Returns what they and their count take in a listpack.
fn push_names<'a>(bytes: &mut Vec<u8>, fields: impl Fields<'a>) -> usize {
    let mut total = listpack::int_size(fields.len() as i64);
    for (name, _) in fields {
        packed::push(bytes, name);
        total += listpack::size(name);
    }
    total
}

/// Returns what it takes in a listpack.
#[inline]
fn push_value(bytes: &mut Vec<u8>, value: &[u8]) -> usize {
    let number = parse_int(value);
    match number.map(|number| (number << 1 ^ number >> 63) as u64) {
        Some(zigzagged) if zigzagged >> 63 == 0 => push_number(bytes, zigzagged << 1 | 1),
        _ => {
            push_number(bytes, (value.len() as u64) << 1);
            bytes.extend_from_slice(value);
        }
    }
    number.map_or_else(|| listpack::text_size(value.len()), listpack::int_size)
}

/// Puts the size at both ends of the last entry, for which one byte was left at `start`.
#[inline]
fn frame(bytes: &mut Vec<u8>, start: usize) {
    let end = bytes.len();
    push_number(bytes, (end - start - 1) as u64);
    if bytes.len() == end + 1 {
        bytes[start] = bytes[end];
        return;
    }
    let mut size = [0; MAX_NUMBER_BYTES];
    let size = &mut size[..bytes.len() - end];
    size.copy_from_slice(&bytes[end..]);
    bytes[end..].reverse();
    bytes.splice(start..=start, size.iter().copied());
}

#[inline(always)]
fn push_number(bytes: &mut Vec<u8>, mut number: u64) {
    while number >= MORE.into() {
        bytes.push(number as u8 | MORE);
        number >>= 7;
    }
    bytes.push(number as u8);
}

/// The first number, and how many bytes it takes.
#[inline(always)]
fn read_number<'a>(bytes: impl Iterator<Item = &'a u8>) -> (u64, usize) {
    let mut number = 0;
    for (index, &byte) in bytes.enumerate() {
        number |= u64::from(byte & !MORE) << (7 * index);
        if byte < MORE {
            return (number, index + 1);
        }
    }
    unreachable!("a number ends inside its node")
}

#[inline(always)]
fn take_number(bytes: &mut &[u8]) -> u64 {
    let (number, width) = read_number(bytes.iter());
    *bytes = &bytes[width..];
    number
}

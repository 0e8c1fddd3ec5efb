//! Storage: the keys of one database on one shard, as a table of addresses and slabs of records.
//!
//! It knows nothing of time, clients or events. The keyspace adds those.

mod census;
mod compaction;
mod cut;
mod hasher;
mod record;
mod sampling;
mod slabs;
mod table;
mod value;

use std::ops::Range;
use std::sync::Arc;

pub use cut::Image;
pub use hasher::{KeyHasher, TableHasher};
use record::{EDITED, EXTERNAL, HANDLE_BYTES, HAS_DEADLINE, Header, INNER_DEADLINES};
use slabs::{Address, MAX_CELL_BYTES, Slabs};
pub(crate) use table::Position;
use table::{Records, Table};
pub(crate) use value::External;
pub use value::{Content, Detached, Form, Kind, Object, Value};

use crate::Millis;
use crate::slot::Slot;

/// A key that exists. It stays valid until its record is changed through another `Found`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Found {
    address: Address,
    /// Only a guess, which saves a search when it is right.
    position: Position,
}

impl Found {
    /// Tells it from the other keys of its store.
    #[inline]
    pub fn identity(self) -> u64 {
        self.address.bits()
    }

    #[inline(always)]
    pub fn position(self) -> Position {
        self.position
    }

    fn at(address: Address) -> Self {
        Self { address, position: Position::default() }
    }
}

/// What a new record holds besides its key and value.
#[derive(Clone, Copy)]
pub(crate) struct Attributes {
    flags: u8,
    usage: u32,
    deadline: Option<Millis>,
}

impl Attributes {
    #[inline]
    pub fn new(kind: Kind, usage: u32, deadline: Option<Millis>) -> Self {
        Self { flags: kind as u8, usage, deadline }
    }
}

impl Detached {
    pub(crate) fn into_parts(self) -> (Attributes, Content<'static>) {
        let Header { flags, usage, .. } = self.header;
        (Attributes { flags, usage, deadline: self.deadline }, self.content)
    }
}

struct Keys<'a>(&'a Slabs, &'a TableHasher);

impl Records for Keys<'_> {
    #[inline]
    fn prefetch(&self, address: Address) {
        self.0.prefetch(address);
    }

    #[inline]
    fn hash(&self, address: Address) -> u64 {
        self.1.hash(key_at(self.0, address))
    }

    fn groups_by_slot(&self) -> bool {
        self.1.groups_by_slot()
    }
}

#[inline(always)]
fn key_at(slabs: &Slabs, address: Address) -> &[u8] {
    let record = slabs.at(address);
    &record[Header::read(record).key()]
}

/// Equality that takes no call for keys of the usual lengths.
#[inline(always)]
fn same_bytes(one: &[u8], other: &[u8]) -> bool {
    fn same_ends<const N: usize>(one: &[u8], other: &[u8]) -> bool {
        (one.first_chunk::<N>() == other.first_chunk())
            & (one.last_chunk::<N>() == other.last_chunk())
    }
    one.len() == other.len()
        && match one.len() {
            16..=32 => same_ends::<16>(one, other),
            8..16 => same_ends::<8>(one, other),
            _ => one == other,
        }
}

pub(crate) struct Store {
    table: Table,
    slabs: Slabs,
    hasher: TableHasher,
    deadline_count: usize,
    deadline_sum: i128,
    hashes_with_deadlines: usize,
    stream_count: usize,
    last_drawn_page: usize,
}

impl Store {
    pub fn new(hasher: TableHasher) -> Self {
        Self {
            table: Table::default(),
            slabs: Slabs::default(),
            hasher,
            deadline_count: 0,
            deadline_sum: 0,
            hashes_with_deadlines: 0,
            stream_count: 0,
            last_drawn_page: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Makes room for `len` keys, unless it has some.
    pub fn presize(&mut self, len: usize) {
        self.table.presize(len, self.hasher.groups_by_slot());
    }

    pub fn shrink_to_fit(&mut self) {
        self.table.shrink_to_fit(&Keys(&self.slabs, &self.hasher));
    }

    /// How many keys have a deadline, and the sum of those deadlines.
    pub fn deadlines(&self) -> (usize, i128) {
        (self.deadline_count, self.deadline_sum)
    }

    /// How many hashes have a field with a deadline.
    pub fn hashes_with_deadlines(&self) -> usize {
        self.hashes_with_deadlines
    }

    pub fn has_streams(&self) -> bool {
        self.stream_count > 0
    }

    #[inline(always)]
    pub fn hasher(&self) -> &KeyHasher {
        self.hasher.plain()
    }

    pub fn table_hasher(&self) -> &TableHasher {
        &self.hasher
    }

    #[inline]
    pub fn prefetch_bucket(&self, hash: u64) {
        self.table.prefetch(hash);
    }

    /// Where the key with this hash most likely is, going by the table alone, and its record.
    #[inline(always)]
    pub fn guess(&self, hash: u64) -> Option<(Position, *const u8)> {
        let (position, address) = self.table.find(hash, |_| true)?;
        Some((position, self.slabs.at(address).as_ptr()))
    }

    /// Looks at `guess` first. A wrong one, even from another store, costs only time.
    #[inline(always)]
    pub fn find(&self, key: &[u8], guess: Position) -> Option<Found> {
        match self.table.get(guess) {
            Some(address) if same_bytes(key_at(&self.slabs, address), key) => {
                Some(Found { address, position: guess })
            }
            _ => self.search(key),
        }
    }

    #[inline(never)]
    pub fn search(&self, key: &[u8]) -> Option<Found> {
        let is_key = |address| same_bytes(key_at(&self.slabs, address), key);
        let (position, address) = self.table.find(self.hasher.hash(key), is_key)?;
        Some(Found { address, position })
    }

    #[inline(always)]
    pub fn value(&self, found: Found) -> Value<'_> {
        self.value_at(found.address)
    }

    #[inline(always)]
    pub fn is(&self, found: Found, kind: Kind) -> bool {
        Header::read(self.slabs.at(found.address)).is(kind)
    }

    #[inline(always)]
    pub fn value_at(&self, address: Address) -> Value<'_> {
        let record = self.slabs.at(address);
        let header = Header::read(record);
        let external =
            header.has(EXTERNAL).then(|| &self.slabs.externals(address)[header.handle(record)]);
        Value { header, record, external }
    }

    #[inline]
    pub fn set_usage(&mut self, found: Found, usage: u32) {
        Header::write_usage(self.slabs.at_mut(found.address), usage);
    }

    /// Adds a key that does not exist.
    #[inline]
    pub fn insert(&mut self, key: &[u8], attributes: Attributes, content: Content) -> Found {
        let header = header_for(key, attributes, &content);
        let address = self.slabs.allocate(header.size());
        self.slabs.at_mut(address)[header.key()].copy_from_slice(key);
        self.fill(address, header, attributes.deadline, content);
        self.table.insert(self.hasher.hash(key), address, &Keys(&self.slabs, &self.hasher));
        Found::at(address)
    }

    /// Overwrites a value that lives in its record with bytes of the same length, if that is all it takes.
    #[inline(always)]
    pub fn overwrite(
        &mut self,
        found: Found,
        kind: Kind,
        bytes: &[u8],
        keeps_deadline: bool,
    ) -> bool {
        let record = self.slabs.at_mut(found.address);
        let header = Header::read(record);
        let kept = if keeps_deadline { HAS_DEADLINE } else { 0 };
        let fits = header.flags & !kept == kind as u8 && header.value_len == bytes.len();
        if fits {
            record[header.value()].copy_from_slice(bytes);
        }
        fits
    }

    /// Gives a key a new value, and returns the old one if that was external.
    #[inline]
    pub fn replace(
        &mut self,
        found: &mut Found,
        key: &[u8],
        attributes: Attributes,
        content: Content,
    ) -> Option<External> {
        let header = header_for(key, attributes, &content);
        let (old, external) = self.vacate(found.address);
        let moves = !Slabs::same_cell(old.size(), header.size());
        if moves {
            self.slabs.free(found.address);
            let address = self.slabs.allocate(header.size());
            self.repoint(found, key, address);
        }
        if moves || old.key() != header.key() {
            self.slabs.at_mut(found.address)[header.key()].copy_from_slice(key);
        }
        self.fill(found.address, header, attributes.deadline, content);
        external
    }

    /// Removes a key, and returns its value if that was external.
    pub fn remove(&mut self, found: Found) -> Option<External> {
        let position = self.position(&found, key_at(&self.slabs, found.address));
        let keys = Keys(&self.slabs, &self.hasher);
        self.table.remove(keys.hash(found.address), position, &keys);
        let (_, external) = self.vacate(found.address);
        self.slabs.free(found.address);
        external
    }

    pub fn take(&mut self, found: Found) -> Detached {
        let value = self.value(found);
        let (header, deadline) = (value.header, value.deadline());
        let inline = if value.external.is_none() { value.bytes().to_vec() } else { Vec::new() };
        let content = self.remove(found).map_or(inline.into(), Content::from);
        Detached { header, content, deadline }
    }

    pub fn set_deadline(&mut self, found: &mut Found, key: &[u8], deadline: Option<Millis>) {
        let value = self.value(*found);
        match (value.deadline(), deadline) {
            (None, None) => {}
            (Some(old), Some(new)) => {
                Header::write_deadline(self.slabs.at_mut(found.address), new);
                self.slabs.note_deadline(found.address, new);
                self.deadline_sum += i128::from(new) - i128::from(old);
            }
            _ => {
                let attributes =
                    Attributes { flags: value.header.flags, usage: value.usage(), deadline };
                let content = match self.external_mut(*found) {
                    Some(external) => {
                        std::mem::replace(external, External::Bytes(Arc::default())).into()
                    }
                    None => self.value(*found).bytes().to_vec().into(),
                };
                self.replace(found, key, attributes, content);
            }
        }
    }

    #[inline]
    pub fn external_mut(&mut self, found: Found) -> Option<&mut External> {
        let record = self.slabs.at(found.address);
        let header = Header::read(record);
        let handle = header.has(EXTERNAL).then(|| header.handle(record))?;
        Some(&mut self.slabs.externals_mut(found.address)[handle])
    }

    /// Replaces `range` of a value's bytes with `len` unspecified ones, and returns all its bytes.
    #[inline]
    pub fn splice(
        &mut self,
        found: &mut Found,
        key: &[u8],
        range: Range<usize>,
        len: usize,
    ) -> &mut [u8] {
        let record = self.slabs.at_mut(found.address);
        let old = Header::read(record);
        let mut new = Header { flags: old.flags | EDITED, ..old };
        if old.has(EXTERNAL) {
            new.write(record);
            let bytes = self.external_bytes(*found);
            resize_range(bytes, range, len);
            return bytes;
        }
        assert!(
            range.start <= range.end && range.end <= old.value_len,
            "a splice lies within its value"
        );
        new.value_len = old.value_len - range.len() + len;
        let start = old.value().start;
        let (head, tail, tail_to) =
            (start + range.start, start + range.end..old.size(), start + range.start + len);
        if Slabs::same_cell(old.size(), new.size()) {
            if tail.start != tail_to {
                record.copy_within(tail, tail_to);
            }
        } else if new.size() <= MAX_CELL_BYTES {
            let (from, to) = (found.address, self.slabs.allocate(new.size()));
            let [source, target] = self.slabs.both_mut(from, to);
            target[..head].copy_from_slice(&source[..head]);
            target[tail_to..new.size()].copy_from_slice(&source[tail]);
            if let Some(deadline) = old.deadline(source) {
                self.slabs.note_deadline(to, deadline);
            }
            self.slabs.free(from);
            self.repoint(found, key, to);
        } else {
            let attributes =
                Attributes { flags: new.flags, usage: new.usage, deadline: old.deadline(record) };
            let mut bytes = record[old.value()].to_vec();
            resize_range(&mut bytes, range, len);
            self.replace(found, key, attributes, bytes.into());
            return self.external_bytes(*found);
        }
        let record = self.slabs.at_mut(found.address);
        new.write(record);
        &mut record[new.value()]
    }

    /// Makes active expiry aware of the deadlines inside an object that changed.
    pub fn note_inner_deadline(&mut self, found: Found, deadline: Option<Millis>) {
        let record = self.slabs.at_mut(found.address);
        let mut header = Header::read(record);
        self.hashes_with_deadlines -= usize::from(header.is_hash_with_deadlines());
        header.set(INNER_DEADLINES, deadline.is_some());
        header.write(record);
        self.hashes_with_deadlines += usize::from(header.is_hash_with_deadlines());
        deadline.into_iter().for_each(|deadline| self.slabs.note_deadline(found.address, deadline));
    }

    pub fn page_count(&self) -> usize {
        self.slabs.page_count()
    }

    /// Lists the keys on a page that have lapsed or hold something that has.
    /// The caller must deal with each of them. Returns how many records it read.
    pub fn collect_due(&mut self, page: usize, now: Millis, due: &mut Vec<Found>) -> usize {
        if !self.slabs.take_due(page, now) {
            return 0;
        }
        let (mut read, mut earliest) = (0, None);
        for address in self.slabs.records(page) {
            read += 1;
            let record = self.slabs.at(address);
            let header = Header::read(record);
            let inner = header
                .has(INNER_DEADLINES)
                .then(|| self.value_at(address).any_object()?.earliest_deadline());
            let mut is_due = false;
            for deadline in [header.deadline(record), inner.flatten()].into_iter().flatten() {
                if deadline < now {
                    is_due = true;
                } else if earliest.is_none_or(|(earliest, _)| deadline < earliest) {
                    earliest = Some((deadline, address));
                }
            }
            if is_due {
                self.table.prefetch(self.hasher.hash(&record[header.key()]));
                due.push(Found::at(address));
            }
        }
        if let Some((deadline, address)) = earliest {
            self.slabs.note_deadline(address, deadline);
        }
        read
    }

    /// Visits a few keys from hash `from` on, and returns the hash to go on from.
    pub fn scan<'a>(&'a self, from: u64, mut visit: impl FnMut(Value<'a>)) -> Option<u64> {
        self.table
            .scan(from, &Keys(&self.slabs, &self.hasher), |address| visit(self.value_at(address)))
    }

    /// Every key, in memory order.
    pub fn values(&self) -> impl Iterator<Item = Value<'_>> {
        (0..self.page_count())
            .flat_map(|page| self.slabs.records(page))
            .map(|address| self.value_at(address))
    }

    pub fn len_of_slot(&self, slot: Slot) -> usize {
        self.table.len_of_slot(slot).unwrap_or_else(|| self.keys_in_slot(slot).count())
    }

    /// Outside cluster mode this walks all keys.
    pub fn keys_in_slot(&self, slot: Slot) -> impl Iterator<Item = &[u8]> {
        let key = |address| key_at(&self.slabs, address);
        let is_in_slot = move |address| Slot::of(key(address)) == slot;
        self.table.in_slot(slot, Keys(&self.slabs, &self.hasher), is_in_slot).map(key)
    }

    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<Value<'_>> {
        self.table.random(rng).map(|address| self.value_at(address))
    }

    fn external_bytes(&mut self, found: Found) -> &mut Vec<u8> {
        match self.external_mut(found) {
            Some(External::Bytes(bytes)) => Arc::make_mut(bytes),
            _ => panic!("only bytes can be spliced"),
        }
    }

    /// Writes all of a record but its key.
    #[inline(always)]
    fn fill(
        &mut self,
        address: Address,
        mut header: Header,
        deadline: Option<Millis>,
        content: Content,
    ) {
        if let Some(deadline) = deadline {
            Header::write_deadline(self.slabs.at_mut(address), deadline);
            self.slabs.note_deadline(address, deadline);
            self.deadline_count += 1;
            self.deadline_sum += i128::from(deadline);
        }
        if let Some(bytes) = content.bytes().filter(|_| !header.has(EXTERNAL)) {
            self.slabs.at_mut(address)[header.value()].copy_from_slice(bytes);
        } else {
            if let Content::Object(object) = &content
                && let Some(deadline) = object.earliest_deadline()
            {
                header.set(INNER_DEADLINES, true);
                self.hashes_with_deadlines += usize::from(header.is_hash_with_deadlines());
                self.slabs.note_deadline(address, deadline);
            }
            self.stream_count += usize::from(header.is(Kind::Stream));
            let handle = self.slabs.externals_mut(address).insert(content.into_external());
            header.write_handle(self.slabs.at_mut(address), handle);
        }
        header.write(self.slabs.at_mut(address));
    }

    /// Undoes [`Self::fill`].
    #[inline(always)]
    fn vacate(&mut self, address: Address) -> (Header, Option<External>) {
        let record = self.slabs.at(address);
        let header = Header::read(record);
        if let Some(deadline) = header.deadline(record) {
            self.deadline_count -= 1;
            self.deadline_sum -= i128::from(deadline);
        }
        self.hashes_with_deadlines -= usize::from(header.is_hash_with_deadlines());
        if !header.has(EXTERNAL) {
            return (header, None);
        }
        self.stream_count -= usize::from(header.is(Kind::Stream));
        let handle = header.handle(record);
        (header, Some(self.slabs.externals_mut(address).remove(handle)))
    }

    fn repoint(&mut self, found: &mut Found, key: &[u8], address: Address) {
        *found = Found { address, position: self.position(found, key) };
        self.table.repoint(found.position, address);
    }

    fn position(&self, found: &Found, key: &[u8]) -> Position {
        if self.table.get(found.position) == Some(found.address) {
            return found.position;
        }
        self.table
            .find(self.hasher.hash(key), |address| address == found.address)
            .expect("the key exists")
            .0
    }
}

#[inline(always)]
fn header_for(key: &[u8], attributes: Attributes, content: &Content) -> Header {
    let Attributes { flags, usage, deadline } = attributes;
    let value_len = content.bytes().map_or(MAX_CELL_BYTES, <[u8]>::len);
    let mut header = Header {
        flags: flags & !(EXTERNAL | INNER_DEADLINES),
        usage,
        key_len: key.len(),
        value_len,
    };
    header.set(HAS_DEADLINE, deadline.is_some());
    if header.size() > MAX_CELL_BYTES {
        header.set(EXTERNAL, true);
        header.value_len = HANDLE_BYTES;
    }
    header
}

/// Replaces `range` with `len` unspecified bytes.
pub(crate) fn resize_range(bytes: &mut Vec<u8>, range: Range<usize>, len: usize) {
    let (old_len, new_len) = (bytes.len(), bytes.len() - range.len() + len);
    if new_len > bytes.capacity() {
        // Appends stay amortized without doubling a string of hundreds of megabytes.
        bytes.reserve_exact(new_len.max(old_len + old_len / 4) - old_len);
    }
    bytes.resize(new_len.max(old_len), 0);
    if range.len() != len {
        bytes.copy_within(range.end..old_len, range.start + len);
    }
    bytes.truncate(new_len);
    if new_len < bytes.capacity() / 4 {
        bytes.shrink_to(new_len * 2);
    }
}

#[cfg(test)]
mod tests;

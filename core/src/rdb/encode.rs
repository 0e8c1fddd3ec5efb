//! From a value to its bytes, which leave in pieces so that a huge value needs no huge buffer.
//!
//! Collections are written member by member. Every reader then picks its own form for them.

use super::compression::{self, Compressor};
use super::format::prefix;
use super::{Reader, Type, Version, module, opcode, stream};
use crate::collections::hash::Hash;
use crate::collections::list::List;
use crate::collections::set::Set;
use crate::collections::sorted::{Direction, SortedSet};
use crate::collections::stream::Retention;
use crate::number::parse_int;
use crate::settings::Settings;
use crate::store::{Kind, Object, Value};

/// A buffer that grows to this size is passed on, even in the middle of a value.
pub const PIECE_BYTES: usize = 512 << 10;

/// What lasts from one value to the next.
pub struct Encoder {
    buffer: Vec<u8>,
    reader: Reader,
    version: Version,
    compressor: Option<Compressor>,
    /// What a stream gets that is stored without one.
    default_retention: Retention,
}

impl Encoder {
    pub fn new(settings: &Settings, reader: Reader, compresses: bool) -> Self {
        Self {
            buffer: Vec::new(),
            reader,
            version: reader.oldest_version(),
            compressor: compresses.then(Compressor::default),
            default_retention: Retention::default_of(settings),
        }
    }

    /// The oldest version that holds all that was written.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Goes on writing. `sink` gets the pieces, if any fill up.
    #[inline]
    pub fn output<'a>(&'a mut self, sink: &'a mut dyn FnMut(&[u8])) -> Output<'a> {
        Output { encoder: self, sink }
    }

    /// How many bytes no sink has got yet.
    #[inline]
    pub fn buffered(&self) -> usize {
        self.buffer.len()
    }
}

pub struct Output<'a> {
    encoder: &'a mut Encoder,
    sink: &'a mut dyn FnMut(&[u8]),
}

impl Output<'_> {
    /// Gives the sink all that is buffered.
    pub fn flush(&mut self) {
        (self.sink)(&self.encoder.buffer);
        self.encoder.buffer.clear();
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) {
        self.encoder.buffer.push(byte);
    }

    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        if self.encoder.buffer.len() + bytes.len() < PIECE_BYTES {
            return self.encoder.buffer.extend_from_slice(bytes);
        }
        self.flush();
        bytes.chunks(PIECE_BYTES).for_each(&mut self.sink);
    }

    #[inline]
    pub fn length(&mut self, length: u64) {
        let buffer = &mut self.encoder.buffer;
        let [.., a, b, c, d] = length.to_be_bytes();
        match length {
            ..0x40 => buffer.push(d),
            0x40..0x4000 => buffer.extend_from_slice(&[prefix::LENGTH_14 | c, d]),
            0x4000..=0xffff_ffff => buffer.extend_from_slice(&[prefix::LENGTH_32, a, b, c, d]),
            _ => {
                buffer.push(prefix::LENGTH_64);
                buffer.extend_from_slice(&length.to_be_bytes());
            }
        }
    }

    #[inline]
    pub(super) fn count(&mut self, count: usize) {
        self.length(count as u64);
    }

    #[inline]
    pub fn string(&mut self, string: &[u8]) {
        if string.len() >= compression::MIN_BYTES {
            return self.long_string(string.len(), string.chunks(PIECE_BYTES));
        }
        let Some(int) = parse_int(string).and_then(|int| i32::try_from(int).ok()) else {
            self.count(string.len());
            return self.raw(string);
        };
        let [a, b, c, d] = int.to_le_bytes();
        match int {
            -0x80..0x80 => self.raw(&[prefix::INT_8, a]),
            -0x8000..0x8000 => self.raw(&[prefix::INT_16, a, b]),
            _ => self.raw(&[prefix::INT_32, a, b, c, d]),
        }
    }

    /// A string of `len` bytes that lies in pieces.
    #[inline(never)]
    pub(super) fn long_string(
        &mut self,
        len: usize,
        pieces: impl Iterator<Item: AsRef<[u8]>> + Clone,
    ) {
        let compressor = self.encoder.compressor.as_mut().filter(|_| len >= compression::MIN_BYTES);
        let Some(compressed) = compressor.and_then(|it| it.compress(pieces.clone())) else {
            self.count(len);
            return pieces.for_each(|piece| self.raw(piece.as_ref()));
        };
        self.byte(prefix::COMPRESSED);
        self.count(compressed.len());
        self.count(len);
        self.raw(&compressed);
    }

    /// The source of a library of functions.
    pub fn library(&mut self, source: &[u8]) {
        self.require(Version::FUNCTIONS);
        self.byte(opcode::LIBRARY);
        self.string(source);
    }

    /// A value's type, then the key if one is given, then the value.
    #[inline]
    pub fn value(&mut self, key: Option<&[u8]>, value: Value) {
        if value.kind() == Kind::String {
            self.begin(Type::String, key);
            self.string(value.bytes());
        } else {
            self.collection(key, value);
        }
    }

    fn collection(&mut self, key: Option<&[u8]>, value: Value) {
        match value.kind() {
            Kind::List => {
                let list = List::of(Some(value));
                self.begin(Type::List, key);
                self.count(list.len());
                list.iter().for_each(|element| self.string(element.bytes));
            }
            Kind::Set => {
                let set = Set::of(Some(value));
                self.begin(Type::Set, key);
                self.count(set.len());
                set.iter().for_each(|member| member.with_bytes(|member| self.string(member)));
            }
            Kind::SortedSet => {
                let set = SortedSet::of(Some(value));
                self.begin(Type::SortedSet, key);
                self.count(set.len());
                // Redis's skip list takes members fastest from the highest down.
                for scored in set.range(0..set.len(), Direction::Down) {
                    self.string(scored.member);
                    self.raw(&scored.score.to_le_bytes());
                }
            }
            Kind::Hash => self.hash(key, value),
            Kind::Stream => {
                let stream = value.object().expect("a stream is an object");
                let Encoder { default_retention, reader, .. } = *self.encoder;
                let layout = stream::oldest_layout(stream, default_retention, reader);
                self.begin(layout, key);
                stream::write(self, stream, layout);
            }
            Kind::Bloom => {
                self.begin(Type::Module, key);
                module::write_bloom(self, value.object().expect("a filter is an object"));
            }
            Kind::String => unreachable!("a string is no collection"),
        }
    }

    fn hash(&mut self, key: Option<&[u8]>, value: Value) {
        let hash = Hash::of(Some(value));
        let earliest = value.any_object().and_then(Object::earliest_deadline);
        let layout = match (earliest, self.encoder.reader) {
            (None, _) => Type::Hash,
            (Some(_), Reader::Valkey) => Type::ValkeyTimedHash,
            (Some(_), _) => Type::TimedHash,
        };
        let earliest = earliest.filter(|_| layout == Type::TimedHash);
        self.begin(layout, key);
        earliest.inspect(|earliest| self.raw(&earliest.to_le_bytes()));
        self.count(hash.len());
        for ((name, value), deadline) in hash.iter_with_deadlines() {
            if let Some(earliest) = earliest {
                self.length(deadline.map_or(0, |deadline| deadline.abs_diff(earliest) + 1));
            }
            self.string(name);
            self.string(value);
            if layout == Type::ValkeyTimedHash {
                self.raw(&deadline.unwrap_or(-1).to_le_bytes());
            }
        }
    }

    #[inline(always)]
    fn begin(&mut self, layout: Type, key: Option<&[u8]>) {
        self.require(layout.version());
        self.byte(layout.number());
        key.inspect(|key| self.string(key));
    }

    #[inline]
    pub(super) fn require(&mut self, version: Version) {
        self.encoder.version = self.encoder.version.max(version);
    }
}

//! From a stored value to the form that the settings give it, whichever form it had.

use super::strings::Strings;
use super::{DecodeError, Input, Result, Text, Type, ensure, listpack, module, stream, ziplist};
use crate::Millis;
use crate::collections::sorted::{Limits, Scored};
use crate::collections::{has_repeats, hash, list, set};
use crate::float::parse_float;
use crate::number::parse_int;
use crate::resp::SHARE_FROM_BYTES;
use crate::settings::Settings;
use crate::store::{Content, KeyHasher, Kind};

/// The latest deadline of a field that Redis reads back, in the year 10889.
const MAX_FIELD_DEADLINE: Millis = (1 << 48) - 1;
/// What a node of a list is: one element, or a listpack.
const PLAIN_NODE: u64 = 1;
const PACKED_NODE: u64 = 2;
const REPEAT: DecodeError = DecodeError::Damaged("a member occurs twice");
const BAD_SCORE: DecodeError = DecodeError::Damaged("a score is not a number");

type Unpack = fn(&[u8], &mut Strings) -> Result;
type Built = Result<Option<Content<'static>>>;

/// Decodes values one after another, in buffers that it keeps.
pub struct Decoder<'s> {
    settings: &'s Settings,
    hasher: KeyHasher,
    scratch: Vec<u8>,
    strings: Strings,
}

impl<'s> Decoder<'s> {
    pub fn new(settings: &'s Settings, hasher: KeyHasher) -> Self {
        Self { settings, hasher, scratch: Vec::new(), strings: Strings::default() }
    }

    /// The value that takes all of `bytes`, or none if it is a collection without members.
    /// Fields whose deadlines have passed are kept, for expiry to remove.
    #[inline]
    pub fn value<'a>(&'a mut self, layout: Type, bytes: &'a [u8]) -> Result<Option<Content<'a>>> {
        let mut input = Input(bytes);
        let content = match layout {
            Type::String => Some(match input.text()? {
                text @ Text::Compressed { len: SHARE_FROM_BYTES.., .. } => text.to_vec()?.into(),
                text => text.bytes(&mut self.scratch)?.into(),
            }),
            _ => self.collection(layout, &mut input)?,
        };
        input.finish().map(|()| content)
    }

    fn collection(&mut self, layout: Type, input: &mut Input) -> Built {
        self.strings.clear();
        match layout.kind() {
            Kind::List => self.list(layout, input),
            Kind::Set => self.set(layout, input),
            Kind::SortedSet => self.sorted_set(layout, input),
            Kind::Hash => self.hash(layout, input),
            Kind::Stream => Ok(Some(Content::object(stream::read(input, layout, self.settings)?))),
            Kind::Bloom => Ok(Some(Content::object(module::read_bloom(input)?))),
            Kind::String => unreachable!("a string is no collection"),
        }
    }

    fn list(&mut self, layout: Type, input: &mut Input) -> Built {
        match layout {
            Type::ListZiplist => self.unpack(input, ziplist::read),
            Type::ListOfZiplists => input.repeat(|input| self.unpack(input, ziplist::read)),
            Type::ListOfListpacks => input.repeat(|input| match input.length()? {
                PLAIN_NODE => self.strings.push(input.text()?),
                PACKED_NODE => self.unpack(input, listpack::read),
                _ => Err(DecodeError::Damaged("a list has an unknown kind of node")),
            }),
            _ => input.repeat(|input| self.strings.push(input.text()?)),
        }?;
        Ok(list::build(self.strings.groups().map(|[element]| element.into()), self.settings))
    }

    fn set(&mut self, layout: Type, input: &mut Input) -> Built {
        match layout {
            Type::Intset => self.unpack(input, ziplist::read_intset),
            Type::SetListpack => self.unpack(input, listpack::read),
            _ => input.repeat(|input| self.strings.push(input.text()?)),
        }?;
        let members = self.strings.groups().map(|[member]| member);
        let members = set::algebra::distinct(members, self.settings, &self.hasher).ok_or(REPEAT)?;
        Ok(members.into_content(self.settings, &self.hasher))
    }

    fn sorted_set(&mut self, layout: Type, input: &mut Input) -> Built {
        let (settings, hasher) = (self.settings, self.hasher.clone());
        let members = match layout {
            Type::SortedSetZiplist => self.packed_members(input, ziplist::read),
            Type::SortedSetListpack => self.packed_members(input, listpack::read),
            Type::SortedSetWithTextScores => self.loose_members(input, text_score),
            _ => self.loose_members(input, |input| input.array().map(f64::from_le_bytes)),
        }?;
        if has_repeats(members.iter().map(|scored| scored.member), &hasher) {
            return Err(REPEAT);
        }
        Ok(Limits::new(settings, hasher).build(members.iter().copied()))
    }

    fn packed_members(&mut self, input: &mut Input, unpack: Unpack) -> Result<Vec<Scored<'_>>> {
        self.unpack_groups(input, unpack, 2)?;
        let scored = |[member, score]: [_; 2]| Some(Scored { score: parse_float(score)?, member });
        let members: Vec<_> =
            self.strings.groups().map(scored).collect::<Option<_>>().ok_or(BAD_SCORE)?;
        ensure(members.is_sorted(), "a sorted set is out of order").map(|()| members)
    }

    fn loose_members(
        &mut self,
        input: &mut Input,
        read_score: impl Fn(&mut Input) -> Result<f64>,
    ) -> Result<Vec<Scored<'_>>> {
        let mut scores = Vec::new();
        input.repeat(|input| {
            self.strings.push(input.text()?)?;
            scores.push(Some(read_score(input)?).filter(|score| !score.is_nan()).ok_or(BAD_SCORE)?);
            Ok(())
        })?;
        let members = self.strings.groups().zip(scores);
        let mut members: Vec<_> =
            members.map(|([member], score)| Scored { score, member }).collect();
        Scored::sort(&mut members);
        Ok(members)
    }

    fn hash(&mut self, layout: Type, input: &mut Input) -> Built {
        let has_earliest = matches!(layout, Type::TimedHash | Type::TimedHashListpack);
        let earliest = if has_earliest { input.int(8)? } else { 0 };
        let mut deadlines = Vec::new();
        match layout {
            Type::HashZiplist => self.unpack_groups(input, ziplist::read, 2)?,
            Type::HashListpack => self.unpack_groups(input, listpack::read, 2)?,
            Type::Hash => input.repeat(|input| self.field(input))?,
            Type::TimedHashListpack | Type::PrereleaseTimedHashListpack => {
                self.unpack_groups(input, listpack::read, 3)?;
                for [_, _, deadline] in self.strings.groups() {
                    let deadline = parse_int(deadline)
                        .ok_or(DecodeError::Damaged("a field's deadline is not a number"))?;
                    deadlines.push(field_deadline(deadline != 0, deadline.into())?);
                }
                let pairs = self.strings.groups().map(|[name, value, _]| (name, value));
                return self.build_hash(pairs, &deadlines);
            }
            Type::ValkeyTimedHash => input.repeat(|input| {
                self.field(input)?;
                let deadline = input.int(8)?;
                deadlines.push(field_deadline(deadline != -1, deadline.into())?);
                Ok(())
            })?,
            _ => input.repeat(|input| {
                // Zero is none, so distances from the earliest deadline count from one.
                let base = i128::from(earliest) - i128::from(has_earliest);
                let stored = input.length()?;
                deadlines.push(field_deadline(stored != 0, base + i128::from(stored))?);
                self.field(input)
            })?,
        }
        self.build_hash(self.strings.groups().map(|[name, value]| (name, value)), &deadlines)
    }

    fn build_hash<'a>(
        &self,
        pairs: impl ExactSizeIterator<Item = (&'a [u8], &'a [u8])> + Clone,
        deadlines: &[Option<Millis>],
    ) -> Built {
        if pairs.len() == 0 {
            return Ok(None);
        }
        hash::build(pairs, deadlines, self.settings, &self.hasher).map(Some).ok_or(REPEAT)
    }

    #[inline]
    fn field(&mut self, input: &mut Input) -> Result {
        self.strings.push(input.text()?)?;
        self.strings.push(input.text()?)
    }

    /// Reads a string that holds packed elements.
    fn unpack(&mut self, input: &mut Input, unpack: Unpack) -> Result {
        unpack(input.text()?.bytes(&mut self.scratch)?, &mut self.strings)
    }

    fn unpack_groups(&mut self, input: &mut Input, unpack: Unpack, group_len: usize) -> Result {
        self.unpack(input, unpack)?;
        ensure(self.strings.len().is_multiple_of(group_len), "a member lacks its value")
    }
}

fn field_deadline(exists: bool, deadline: i128) -> Result<Option<Millis>> {
    if exists && deadline > MAX_FIELD_DEADLINE.into() {
        return Err(DecodeError::unsupported("a field whose deadline is after the year 10889"));
    }
    ensure(!exists || deadline >= 0, "a field's deadline is negative")?;
    Ok(exists.then_some(deadline as Millis))
}

/// A score as Redis stored it before version 4.0.
pub(super) fn text_score(input: &mut Input) -> Result<f64> {
    match input.byte()? {
        253 => Err(BAD_SCORE),
        254 => Ok(f64::INFINITY),
        255 => Ok(f64::NEG_INFINITY),
        len => parse_float(input.take(len.into())?).ok_or(BAD_SCORE),
    }
}

//! A run of scored members in order, as plain bytes: a whole small sorted set, or one leaf of a large one.
//!
//! ```text
//! | card 0 | card 1 | ... | member 0 | member 1 | ...
//!
//! card: | score: f64 | tag: u8 | start of its member: u24 |
//! ```
//!
//! Cards have one size, so ranks index them and scores are bisected. A tag is one byte of the member's
//! hash, which spares a search by name nearly all comparisons.
//!
//! Invariant: members lie in card order without gaps, so the first start also gives the number of cards.

use std::ops::Range;

use super::Scored;
use crate::collections::allocation_bytes;
use crate::collections::buffer::Buffer;
use crate::store::resize_range;

const CARD_BYTES: usize = 12;
const TAG_AT: usize = 8;
type Card = [u8; CARD_BYTES];

/// The size that a run of more than one member must stay under, for its starts to fit their cards.
pub const MAX_BYTES: usize = 1 << 24;

/// The bytes that a member adds to a run.
#[inline]
pub fn cost(member: &[u8]) -> usize {
    CARD_BYTES + member.len()
}

/// Needs no seed: members that were made to collide only cost a comparison each, within one run.
#[inline]
pub fn tag(member: &[u8]) -> u8 {
    xxhash_rust::xxh3::xxh3_64(member) as u8
}

#[inline]
fn card(score: f64, tag: u8, start: usize) -> Card {
    let mut card = [0; CARD_BYTES];
    card[..TAG_AT].copy_from_slice(&score.to_le_bytes());
    card[TAG_AT..].copy_from_slice(&((start as u32) << 8 | u32::from(tag)).to_le_bytes());
    card
}

#[inline(always)]
fn score_of(&[score @ .., _, _, _, _]: &Card) -> f64 {
    f64::from_le_bytes(score)
}

#[inline(always)]
fn start_of(&[.., tag, a, b, c]: &Card) -> usize {
    (u32::from_le_bytes([tag, a, b, c]) >> 8) as usize
}

#[inline]
fn move_starts(cards: &mut [Card], by: isize) {
    for [_, _, _, _, _, _, _, _, word @ ..] in cards {
        *word = u32::from_le_bytes(*word).wrapping_add((by as u32) << 8).to_le_bytes();
    }
}

#[derive(Clone, Copy, Default)]
pub struct Run<'a> {
    bytes: &'a [u8],
    cards: &'a [Card],
}

impl<'a> Run<'a> {
    #[inline]
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, cards: bytes[..bytes.first_chunk().map_or(0, start_of)].as_chunks().0 }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.cards.len()
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn score(&self, position: usize) -> f64 {
        score_of(&self.cards[position])
    }

    #[inline]
    pub fn member(&self, position: usize) -> &'a [u8] {
        &self.bytes[self.start(position)..self.start(position + 1)]
    }

    #[inline]
    pub fn get(&self, position: usize) -> Scored<'a> {
        Scored { score: self.score(position), member: self.member(position) }
    }

    pub fn iter(self, positions: Range<usize>) -> impl Iterator<Item = Scored<'a>> + Clone {
        positions.map(move |position| self.get(position))
    }

    pub fn all(self) -> impl Iterator<Item = Scored<'a>> + Clone {
        self.iter(0..self.len())
    }

    /// The positions of the members that have this tag.
    #[inline]
    pub fn tagged(self, tag: u8) -> impl Iterator<Item = usize> {
        let cards = self.cards.iter().enumerate();
        cards.filter(move |(_, card)| card[TAG_AT] == tag).map(|(position, _)| position)
    }

    #[inline]
    pub fn find(&self, member: &[u8], tag: u8) -> Option<usize> {
        self.tagged(tag).find(|&position| self.member(position) == member)
    }

    /// How many members have a lower score, or this score and a name that `is_below`.
    #[inline]
    pub fn count_below(&self, score: f64, is_below: impl Fn(&[u8]) -> bool) -> usize {
        super::count_below(self.cards, score_of, score, |position| is_below(self.member(position)))
    }

    /// Where a member belongs.
    #[inline]
    pub fn position_for(&self, new: Scored) -> usize {
        self.count_below(new.score, |member| member < new.member)
    }

    #[inline]
    fn start(&self, position: usize) -> usize {
        self.cards.get(position).map_or(self.bytes.len(), start_of)
    }
}

/// The run of some members that are in order.
pub fn encoded<'a>(members: impl Iterator<Item = Scored<'a>> + Clone) -> Vec<u8> {
    let (len, size) =
        members.clone().fold((0, 0), |(len, size), new| (len + 1, size + cost(new.member)));
    let mut bytes = Vec::with_capacity(allocation_bytes(size));
    bytes.resize(len * CARD_BYTES, 0);
    for (position, Scored { score, member }) in members.enumerate() {
        let start = bytes.len();
        bytes.as_chunks_mut().0[position] = card(score, tag(member), start);
        bytes.extend_from_slice(member);
    }
    bytes
}

/// Bytes that hold a run.
pub trait RunMut: Buffer {
    #[inline]
    fn run(&self) -> Run<'_> {
        Run::new(self.bytes())
    }

    #[inline]
    fn insert(&mut self, position: usize, new: Scored, tag: u8) {
        let (len, start) = (self.run().len(), self.run().start(position));
        let bytes = self.make_room(start..start, cost(new.member));
        bytes.copy_within(position * CARD_BYTES..start, (position + 1) * CARD_BYTES);
        bytes[start + CARD_BYTES..][..new.member.len()].copy_from_slice(new.member);
        let cards = &mut bytes.as_chunks_mut().0[..=len];
        move_starts(&mut cards[..position], CARD_BYTES as isize);
        cards[position] = card(new.score, tag, start + CARD_BYTES);
        move_starts(&mut cards[position + 1..], cost(new.member) as isize);
    }

    #[inline]
    fn remove(&mut self, positions: Range<usize>) {
        let run = self.run();
        let (len, members) = (run.len(), run.start(positions.start)..run.start(positions.end));
        let card_bytes = positions.len() * CARD_BYTES;
        let bytes = self.bytes_mut();
        let cards = &mut bytes.as_chunks_mut().0[..len];
        move_starts(&mut cards[..positions.start], -(card_bytes as isize));
        move_starts(&mut cards[positions.end..], -((card_bytes + members.len()) as isize));
        bytes.copy_within(positions.end * CARD_BYTES..members.start, positions.start * CARD_BYTES);
        self.make_room(members.start - card_bytes..members.end, 0);
    }

    /// Gives the member at `position` the score of `new`, and moves it to where that belongs.
    #[inline]
    fn rescore(&mut self, position: usize, new: Scored, tag: u8) {
        let target = self.run().position_for(new);
        if target == position || target == position + 1 {
            let card = &mut self.bytes_mut()[position * CARD_BYTES..];
            return card[..TAG_AT].copy_from_slice(&new.score.to_le_bytes());
        }
        self.remove(position..position + 1);
        self.insert(target - usize::from(target > position), new, tag);
    }
}

impl<B: Buffer> RunMut for B {}

/// A run of its own. It grows by the allocator's steps rather than by doubling, so that one which is
/// half full wastes nothing.
#[derive(Clone, Default)]
pub struct Leaf(pub Vec<u8>);

impl Buffer for Leaf {
    #[inline]
    fn bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline]
    fn make_room(&mut self, range: Range<usize>, len: usize) -> &mut [u8] {
        let Self(bytes) = self;
        let (old_size, size) = (bytes.len(), bytes.len() - range.len() + len);
        if size > bytes.capacity() {
            bytes.reserve_exact(allocation_bytes(size) - old_size);
        }
        resize_range(bytes, range, len);
        if size < bytes.capacity() / 2 {
            bytes.shrink_to(allocation_bytes(size));
        }
        bytes
    }
}

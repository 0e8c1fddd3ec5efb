//! A set of slots, laid out as the bus sends it: slot `n` is bit `n % 8` of byte `n / 8`.

use std::fmt;
use std::ops::{BitAnd, BitOr, RangeInclusive, Sub};

use crate::slot::{SLOT_COUNT, Slot};

const BYTES: usize = SLOT_COUNT / 8;

#[derive(Clone, PartialEq, Eq)]
pub struct SlotSet(Box<[u8; BYTES]>);

impl SlotSet {
    pub fn from_bytes(bytes: &[u8; BYTES]) -> Self {
        Self(Box::new(*bytes))
    }

    pub fn bytes(&self) -> &[u8; BYTES] {
        &self.0
    }

    pub fn contains(&self, slot: Slot) -> bool {
        self.has(slot.index())
    }

    /// Tells whether it was missing.
    pub fn insert(&mut self, slot: Slot) -> bool {
        let was_missing = !self.contains(slot);
        self.0[slot.index() / 8] |= 1 << (slot.index() % 8);
        was_missing
    }

    pub fn is_empty(&self) -> bool {
        *self.0 == [0; BYTES]
    }

    pub fn len(&self) -> usize {
        let words = self.0.as_chunks().0.iter();
        words.map(|&word| u64::from_le_bytes(word).count_ones() as usize).sum()
    }

    /// The longest runs of slot numbers, in order.
    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<usize>> {
        let mut next = if self.is_empty() { SLOT_COUNT } else { 0 };
        std::iter::from_fn(move || {
            let first = self.skip(next, false);
            next = self.skip(first, true);
            (first < next).then(|| first..=next - 1)
        })
    }

    pub fn iter(&self) -> impl Iterator<Item = Slot> {
        self.ranges().flatten().filter_map(|index| Slot::new(index as i64))
    }

    fn has(&self, index: usize) -> bool {
        self.0[index / 8] >> (index % 8) & 1 == 1
    }

    /// Where the run of members, or of others, that starts at `index` ends.
    fn skip(&self, mut index: usize, members: bool) -> usize {
        let (words, uniform) = (self.0.as_chunks().0, [if members { u8::MAX } else { 0 }; 8]);
        while index < SLOT_COUNT && self.has(index) == members {
            index = if words[index / 64] == uniform { (index | 63) + 1 } else { index + 1 };
        }
        index
    }

    fn combine(&self, other: &Self, operation: impl Fn(u128, u128) -> u128) -> Self {
        let mut result = self.clone();
        for (left, &right) in result.0.as_chunks_mut().0.iter_mut().zip(other.0.as_chunks().0) {
            *left = operation(u128::from_ne_bytes(*left), u128::from_ne_bytes(right)).to_ne_bytes();
        }
        result
    }
}

impl Default for SlotSet {
    fn default() -> Self {
        Self::from_bytes(&[0; BYTES])
    }
}

impl BitAnd for &SlotSet {
    type Output = SlotSet;

    fn bitand(self, other: Self) -> SlotSet {
        self.combine(other, |left, right| left & right)
    }
}

impl BitOr for &SlotSet {
    type Output = SlotSet;

    fn bitor(self, other: Self) -> SlotSet {
        self.combine(other, |left, right| left | right)
    }
}

impl Sub for &SlotSet {
    type Output = SlotSet;

    fn sub(self, other: Self) -> SlotSet {
        self.combine(other, |left, right| left & !right)
    }
}

impl FromIterator<Slot> for SlotSet {
    fn from_iter<T: IntoIterator<Item = Slot>>(slots: T) -> Self {
        let mut set = Self::default();
        for slot in slots {
            set.insert(slot);
        }
        set
    }
}

impl fmt::Debug for SlotSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_set().entries(self.ranges()).finish()
    }
}

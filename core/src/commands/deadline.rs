//! The ways in which commands give a deadline, and the conditions under which it replaces another.

use super::prelude::*;
use crate::Millis;

const NX_WITH_OTHERS: CommandError =
    CommandError::Fixed("ERR NX and XX, GT or LT options at the same time are not compatible");
const GT_WITH_LT: CommandError =
    CommandError::Fixed("ERR GT and LT options at the same time are not compatible");

/// What the number in a deadline argument means, named after the option that introduces it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Ex,
    Px,
    ExAt,
    PxAt,
}

impl Unit {
    #[inline]
    pub fn named(word: &[u8]) -> Option<Self> {
        [("ex", Self::Ex), ("px", Self::Px), ("exat", Self::ExAt), ("pxat", Self::PxAt)]
            .into_iter()
            .find_map(|(name, unit)| word.eq_ignore_ascii_case(name.as_bytes()).then_some(unit))
    }

    /// The moment that `amount` stands for, which may be past. An overflow is blamed on `command`.
    #[inline]
    pub fn deadline(self, amount: i64, now: Millis, command: &'static str) -> Result<Millis> {
        let (scale, origin) = match self {
            Self::Ex => (1000, now),
            Self::Px => (1, now),
            Self::ExAt => (1000, 0),
            Self::PxAt => (1, 0),
        };
        match amount.checked_mul(scale).and_then(|millis| millis.checked_add(origin)) {
            Some(deadline) => Ok(deadline),
            None => Err(CommandError::InvalidExpireTime(command)),
        }
    }
}

bitflags::bitflags! {
    /// When a deadline is set. With none of these, always.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Condition: u8 {
        const NX = 1 << 0;
        const XX = 1 << 1;
        const GT = 1 << 2;
        const LT = 1 << 3;
    }
}

impl Condition {
    pub fn named(word: &[u8]) -> Option<Self> {
        Self::all()
            .iter_names()
            .find_map(|(name, flag)| word.eq_ignore_ascii_case(name.as_bytes()).then_some(flag))
    }

    /// Reads all the options of `EXPIRE` and its kin.
    pub fn parse<'a>(words: impl Iterator<Item = &'a [u8]>) -> Result<Self> {
        let mut condition = Self::empty();
        for word in words {
            condition |= Self::named(word)
                .ok_or_else(|| CommandError::quoting(&[b"ERR Unsupported option ", word]))?;
        }
        if condition.contains(Self::NX) && condition != Self::NX {
            return Err(NX_WITH_OTHERS);
        }
        if condition.contains(Self::GT | Self::LT) {
            return Err(GT_WITH_LT);
        }
        Ok(condition)
    }

    /// Whether `new` may replace `old`. No deadline counts as later than any.
    #[inline]
    pub fn allows(self, old: Option<Millis>, new: Millis) -> bool {
        !self.intersects(match old {
            None => Self::XX | Self::GT,
            Some(old) if new > old => Self::NX | Self::LT,
            Some(old) if new < old => Self::NX | Self::GT,
            Some(_) => Self::NX | Self::GT | Self::LT,
        })
    }
}

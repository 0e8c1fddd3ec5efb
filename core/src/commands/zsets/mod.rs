//! Sorted-set commands: on single members, on ranges, on the two ends, and on several sets.

pub mod algebra;
mod bounds;
pub mod members;
pub mod pops;
pub mod ranges;

use super::prelude::*;
use crate::collections::sorted::{Scored, SortedSet};

/// A destination, and the source after it.
pub(super) const COPIED: &[Keys] = &[Keys::at(1, &[OW, Update]), Keys::at(2, &[RO, Read])];

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "sorted-set", acl: &[Category::SortedSet], commands }
}

/// Reads a sorted set. A missing key is an empty one.
#[inline(always)]
pub(super) fn read<'d>(db: &'d mut Keyspace, key: &[u8]) -> Result<SortedSet<'d>> {
    db.get_as(key, Kind::SortedSet).map(SortedSet::of)
}

/// How an array of members shows their scores.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scores {
    Omitted,
    /// Each follows its member.
    Flat,
    /// Each is in an array with its member.
    Paired,
}

impl Scores {
    /// As `WITHSCORES` asks, if it was given.
    fn when(is_wanted: bool, reply: &Reply) -> Self {
        match (is_wanted, reply.is_resp3()) {
            (false, _) => Self::Omitted,
            (true, false) => Self::Flat,
            (true, true) => Self::Paired,
        }
    }

    #[inline]
    fn reply<'a>(self, members: impl ExactSizeIterator<Item = Scored<'a>>, reply: &mut Reply) {
        reply.array(members.len() * if self == Self::Flat { 2 } else { 1 });
        members.for_each(|scored| {
            if self == Self::Paired {
                reply.array(2);
            }
            self.write(scored, reply);
        });
    }

    #[inline]
    fn write(self, scored: Scored, reply: &mut Reply) {
        reply.bulk(scored.member);
        if self != Self::Omitted {
            reply.double(scored.score);
        }
    }
}

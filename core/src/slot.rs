//! Where a key lives. Its shard follows from its cluster hash slot, so `{tags}` co-locate.

use crc::{CRC_16_XMODEM, Crc, Table};

pub const SLOT_COUNT: usize = 16384;

static CRC16: Crc<u16, Table<16>> = Crc::<u16, Table<16>>::new(&CRC_16_XMODEM);

/// A cluster hash slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Slot(u16);

impl Slot {
    #[inline(never)]
    pub fn of(key: &[u8]) -> Self {
        Self(CRC16.checksum(tag(key).unwrap_or(key)) % SLOT_COUNT as u16)
    }

    pub fn new(number: i64) -> Option<Self> {
        u16::try_from(number).ok().filter(|&number| usize::from(number) < SLOT_COUNT).map(Self)
    }

    pub fn all() -> impl DoubleEndedIterator<Item = Self> + Clone {
        (0..SLOT_COUNT as u16).map(Self)
    }

    /// The slots from this one to `last`, both included.
    pub fn through(self, last: Self) -> impl Iterator<Item = Self> {
        (self.0..=last.0).map(Self)
    }

    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }

    /// Slots are dealt out in turn, so that any range of them loads all shards alike.
    #[inline]
    pub fn shard(self, shard_count: usize) -> usize {
        (u32::from(self.0) % shard_count as u32) as usize
    }
}

#[inline(always)]
pub fn shard_of(key: &[u8], shard_count: usize) -> usize {
    if shard_count == 1 { 0 } else { Slot::of(key).shard(shard_count) }
}

#[inline]
pub fn tag(key: &[u8]) -> Option<&[u8]> {
    // Most keys have no tag. Without an early exit this is vectorized, and cheaper than a call.
    if !key.iter().fold(false, |found, &byte| found | (byte == b'{')) {
        return None;
    }
    let rest = &key[memchr::memchr(b'{', key)? + 1..];
    Some(&rest[..memchr::memchr(b'}', rest)?]).filter(|tag| !tag.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_are_those_of_redis_cluster() {
        assert_eq!(Slot::of(b"123456789").index(), 0x31c3);
        assert_eq!(Slot::of(b"foo").index(), 12182);
    }

    #[test]
    fn only_the_first_tag_counts_and_only_if_it_is_not_empty() {
        assert_eq!(Slot::of(b"a{foo}b{bar}"), Slot::of(b"foo"));
        assert_eq!(tag(b"a{}{foo}"), None);
        assert_eq!(tag(b"a{foo"), None);
        assert_eq!(tag(b"{{foo}}"), Some(&b"{foo"[..]));
    }
}

//! Effects that several families share.
//!
//! An effect is the oldest command that says it, because older servers follow them too. It names its
//! outcome, and leaves out the conditions that led there.

#[cfg(test)]
mod tests;

use super::prelude::*;
use crate::collections::list::List;
use crate::collections::sorted::SortedSet;
use crate::keyspace::Reporter;

/// Whether a word may be a hexadecimal float, which Redis reads and Valkey refuses.
#[inline]
pub fn is_hexadecimal(word: &[u8]) -> bool {
    matches!(
        word.trim_ascii_start(),
        [b'0', b'x' | b'X', ..] | [b'+' | b'-', b'0', b'x' | b'X', ..]
    )
}

#[inline(never)]
pub fn report_string(mut effects: Reporter, key: &[u8], string: Word, ttl: Ttl) {
    match ttl {
        Ttl::Clear => effects.report(effect!["SET", key, string]),
        Ttl::Keep => effects.report(effect!["SET", key, string, "KEEPTTL"]),
        Ttl::At(deadline) => effects.report(effect!["SET", key, string, "PXAT", deadline]),
    }
}

/// Reports the deadline that a command gave a key, that it has none, or that it is gone.
#[inline(always)]
pub fn report_deadline(db: &mut Keyspace, key: &[u8]) {
    db.report_change(key, |mut effects, value| match value.map(|value| value.deadline()) {
        Some(Some(deadline)) => effects.report(effect!["PEXPIREAT", key, deadline]),
        Some(None) => effects.report(effect!["PERSIST", key]),
        None => effects.report(effect!["DEL", key]),
    });
}

/// Reports the string, list or sorted set that a command left in a key, or that it left none. That is
/// for results which another server might compute otherwise, or not know how to.
#[inline(always)]
pub fn report_outcome(db: &mut Keyspace, key: &[u8]) {
    db.report_change(key, |mut effects, value| {
        if let Some(string) = value.filter(|value| value.kind() == Kind::String) {
            let bytes = string.shared().map_or(Word::Bytes(string.bytes()), Word::Shared);
            let ttl = string.deadline().map_or(Ttl::Clear, Ttl::At);
            return report_string(effects, key, bytes, ttl);
        }
        effects.report(effect!["DEL", key]);
        if value.is_some_and(|value| value.kind() == Kind::List) {
            let elements = List::of(value).iter();
            let words = elements.map(|one| one.shared.map_or(Word::Bytes(one.bytes), Word::Shared));
            effects.report_each(&effect!["RPUSH", key], words, &[]);
        } else {
            let members = SortedSet::of(value).iter();
            let words = members.flat_map(|one| [Word::Float(one.score), one.member.into()]);
            effects.report_each(&effect!["ZADD", key], words, &[]);
        }
    });
}

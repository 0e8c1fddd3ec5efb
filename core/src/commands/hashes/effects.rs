//! The effects of commands on fields. They come after the command, and go by what it left.

use crate::collections::hash::Hash;
use crate::collections::map::Pair;
use crate::commands::prelude::*;

/// Reports that those of these fields that it changed have this deadline, have none, or are gone.
#[inline]
pub fn report_deadlines<'n>(
    db: &mut Keyspace,
    key: &'n [u8],
    names: impl Iterator<Item = &'n [u8]> + Clone,
    ttl: Ttl,
) {
    match ttl {
        Ttl::At(deadline) if deadline <= db.horizon() => report_removal(db, key, names),
        Ttl::At(deadline) => db.report_change(key, |mut effects, value| {
            let names = names.filter(|name| Hash::of(value).deadline(name) == Some(deadline));
            let head = effect!["HPEXPIREAT", key, deadline, "FIELDS", names.clone().count() as i64];
            effects.report(head.into_iter().chain(names.map(Word::Bytes)));
        }),
        // A Redis that gets `HPERSIST` after the old deadline lets the field lapse.
        Ttl::Clear | Ttl::Keep => db.report_change(key, |mut effects, value| {
            let pairs = names.filter_map(|name| Some(effect![name, Hash::of(value).get(name)?]));
            effects.report_each(&effect!["HSET", key], pairs.flatten(), &[]);
        }),
    }
}

/// Reports those of these fields that are gone.
#[inline]
pub fn report_removal<'n>(db: &mut Keyspace, key: &'n [u8], names: impl Iterator<Item = &'n [u8]>) {
    db.report_change(key, |mut effects, value| {
        let gone = names.filter(|name| Hash::of(value).get(name).is_none());
        effects.report_each(&effect!["HDEL", key], gone.map(Word::Bytes), &[]);
    });
}

/// Reports fields that were written, with what became of their deadlines.
#[inline]
pub fn report_fields<'n>(
    db: &mut Keyspace,
    key: &'n [u8],
    pairs: impl ExactSizeIterator<Item = Pair<'n>> + Clone,
    ttl: Ttl,
) {
    let mut names = pairs.clone().map(|(name, _)| name);
    if matches!(ttl, Ttl::At(deadline) if deadline <= db.horizon()) {
        return report_removal(db, key, names);
    }
    db.report_change(key, |mut effects, value| {
        let count = pairs.len() as i64;
        let head: &[Word] = match ttl {
            Ttl::At(deadline) => &effect!["HSETEX", key, "PXAT", deadline, "FIELDS", count],
            Ttl::Keep if names.any(|name| Hash::of(value).deadline(name).is_some()) => {
                &effect!["HSETEX", key, "KEEPTTL", "FIELDS", count]
            }
            Ttl::Keep | Ttl::Clear => &effect!["HSET", key],
        };
        let words = pairs.flat_map(|(name, value)| effect![name, value]);
        effects.report(head.iter().copied().chain(words));
    });
}

//! The data structures behind collections. Small ones are packed bytes; large ones are built of
//! bounded, reference-counted chunks that are copied on write, so that a copy or a snapshot is cheap.

pub mod bloom;
pub mod buffer;
mod counted;
pub mod hash;
pub mod hyperloglog;
pub mod list;
mod listpack;
pub mod map;
pub mod ordered;
pub mod packed;
pub mod set;
pub mod sorted;
pub mod stream;

use std::collections::HashSet;

use crate::store::KeyHasher;

/// Up to this many names, comparing each with each is quicker than hashing them.
const MAX_COMPARED_NAMES: usize = 24;

#[inline]
pub fn has_repeats<'n>(
    mut names: impl ExactSizeIterator<Item = &'n [u8]> + Clone,
    hasher: &KeyHasher,
) -> bool {
    if names.len() > MAX_COMPARED_NAMES {
        let mut seen = HashSet::with_capacity_and_hasher(names.len(), hasher.clone());
        return !names.all(|name| seen.insert(name));
    }
    while let Some(name) = names.next() {
        if names.clone().any(|other| same(name, other)) {
            return true;
        }
    }
    false
}

/// Equality for a search through many strings. Names that are equally long mostly differ at their
/// end, which is cheaper to look at than a call of `memcmp`.
#[inline(always)]
fn same(one: &[u8], other: &[u8]) -> bool {
    one.len() == other.len() && one.last() == other.last() && one == other
}

/// Says of each of `size` items in turn whether it is among `count` random ones.
pub fn selector(
    mut count: usize,
    mut size: usize,
    rng: &mut fastrand::Rng,
) -> impl FnMut() -> bool {
    move || {
        let chosen = count >= size || rng.usize(..size) < count;
        (count, size) = (count - usize::from(chosen), size - 1);
        chosen
    }
}

/// What jemalloc hands out when asked for so many bytes: it has four sizes to each doubling.
fn allocation_bytes(bytes: usize) -> usize {
    bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(16))
}

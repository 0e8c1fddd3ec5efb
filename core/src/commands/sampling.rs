//! Random members: the counts that `SRANDMEMBER`, `HRANDFIELD` and `ZRANDMEMBER` take, and how to
//! draw that many.
//!
//! Invariant: every member has the same chance, and no count makes a reply much longer than
//! `proto-max-bulk-len` out of repeats.

use std::collections::HashSet;

use fastrand::Rng;

use super::prelude::*;
use crate::collections::selector;

const OUT_OF_RANGE: CommandError = CommandError::Fixed("ERR value is out of range");
/// How many draws show well enough how long all of them will be.
const TELLING_DRAWS: usize = 1024;

/// A collection to draw from.
pub trait Population {
    type Item: Copy;

    fn size(&self) -> usize;

    fn items(&self) -> impl Iterator<Item = Self::Item>;

    /// A random item, with a number that no other item has. None if the collection can only be walked.
    fn draw(&self, rng: &mut Rng) -> Option<(usize, Self::Item)>;
}

/// A random item, if there is any.
fn one<P: Population>(from: &P, rng: &mut Rng) -> Option<P::Item> {
    let size = Some(from.size()).filter(|&size| size > 0)?;
    from.draw(rng).map(|(_, item)| item).or_else(|| from.items().nth(rng.usize(..size)))
}

/// What follows the key, `[count [WITHVALUES]]`, and what it takes to draw that.
pub struct Sample {
    /// Negative if members may repeat. None asks for one member, outside an array.
    count: Option<i64>,
    pub with_values: bool,
    rng: Rng,
    max_bytes: usize,
}

impl Sample {
    /// `keyword` asks for values, if there are any.
    #[inline]
    pub fn parse(db: &mut Keyspace, args: &Args, keyword: Option<&str>) -> Result<Self> {
        let count = match (args.len(), keyword) {
            (..=2, _) => None,
            (4.., None) => return Err(CommandError::Syntax),
            _ => Some(args.int_in(2, -i64::MAX..=i64::MAX)?),
        };
        let with_values = keyword.is_some_and(|keyword| args.is(3, keyword));
        if args.len() > 3 + usize::from(with_values) {
            return Err(CommandError::Syntax);
        }
        if with_values && count.is_some_and(|count| count.abs() > i64::MAX / 2) {
            return Err(OUT_OF_RANGE);
        }
        Ok(Self { count, with_values, rng: db.rng(), max_bytes: db.settings().proto_max_bulk_len })
    }

    /// Replies with the sample. `write` adds an item's member, and its value if that was asked for.
    pub fn reply<P: Population>(
        mut self,
        from: &P,
        reply: &mut Reply,
        write: impl Fn(P::Item, &mut Reply),
    ) -> Result {
        let rng = &mut self.rng;
        let Some(asked) = self.count else {
            match one(from, rng) {
                Some(item) => write(item, reply),
                None => reply.null(),
            }
            return Ok(());
        };
        let (size, wanted) = (from.size(), asked.unsigned_abs() as usize);
        let repeats = asked < 0 && size > 0;
        let count = if repeats { wanted } else { wanted.min(size) };
        let nested = self.with_values && reply.is_resp3();
        reply.array(if self.with_values && !nested { count * 2 } else { count });
        let write = |item, reply: &mut Reply| {
            if nested {
                reply.array(2);
            }
            write(item, reply);
        };
        if !repeats {
            distinct(from, count, rng, |item| write(item, reply));
            return Ok(());
        }
        let (start, mut listed) = (reply.mark(), Vec::new());
        for drawn in 1..=count {
            let item = from.draw(rng).map(|(_, item)| item).unwrap_or_else(|| {
                if listed.is_empty() {
                    listed.reserve_exact(size);
                    listed.extend(from.items());
                }
                listed[rng.usize(..size)]
            });
            write(item, reply);
            let written = reply.mark() - start;
            let expected = if drawn == TELLING_DRAWS {
                (written / drawn).saturating_mul(count)
            } else {
                written
            };
            if expected > self.max_bytes && drawn > 1 {
                return Err(OUT_OF_RANGE);
            }
        }
        Ok(())
    }
}

/// Visits `count` different items, of which there must be as many.
fn distinct<P: Population>(from: &P, count: usize, rng: &mut Rng, mut visit: impl FnMut(P::Item)) {
    // A draw costs about as much as walking past this many items.
    const WALK_RATIO: usize = 8;
    if count < from.size() / WALK_RATIO {
        let mut seen = HashSet::with_hasher(ahash::RandomState::with_seeds(0, 0, 0, 0));
        while seen.len() < count
            && let Some((number, item)) = from.draw(rng)
        {
            seen.reserve(count - seen.len());
            if seen.insert(number) {
                visit(item);
            }
        }
        if seen.len() == count {
            return;
        }
    }
    let mut is_chosen = selector(count, from.size(), rng);
    from.items().filter(|_| is_chosen()).take(count).for_each(visit);
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Numbers {
        can_draw: bool,
    }

    impl Population for Numbers {
        type Item = usize;

        fn size(&self) -> usize {
            40
        }

        fn items(&self) -> impl Iterator<Item = usize> {
            0..self.size()
        }

        fn draw(&self, rng: &mut Rng) -> Option<(usize, usize)> {
            self.can_draw.then(|| rng.usize(..self.size())).map(|number| (number, number))
        }
    }

    #[test]
    fn distinct_samples_are_full_and_fair() {
        let mut rng = Rng::with_seed(1);
        for (can_draw, count) in [(true, 4), (false, 4), (true, 20), (true, 40)] {
            let mut tally = [0; 40];
            for _ in 0..16_000 / count {
                let mut sample = HashSet::new();
                distinct(&Numbers { can_draw }, count, &mut rng, |item| {
                    assert!(sample.insert(item))
                });
                assert_eq!(sample.len(), count);
                sample.into_iter().for_each(|item| tally[item] += 1);
            }
            assert!(tally.iter().all(|times| (320..480).contains(times)), "{tally:?}");
        }
    }
}

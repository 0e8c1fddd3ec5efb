//! A shard's part of a snapshot, taken without a fork while writes go on.
//!
//! From the cut on, the shard hands out its records in slices. A write to a record that was not handed out
//! yet first copies it into the next slice. A large value is only frozen, and shares its chunks with the copy.
//!
//! Invariant: the slices together hold each key that existed at the cut once, as it was then.

use std::sync::atomic::Ordering::Relaxed;

use super::Shard;
use crate::store::{Found, Image, Store, Value};

/// What a slice weighs before it takes no further page. Copying that takes about 0.1 ms.
const SLICE_BYTES: usize = 512 * 1024;

/// What is allowed for the buffers of whoever writes the slices.
const WRITER_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Snapshot {
    pub next_slice: Image,
    /// Databases that were flushed before all their records were handed out.
    pub flushed: Vec<Store>,
}

pub struct Slice {
    pub image: Image,
    pub is_last: bool,
}

impl Shard {
    /// Makes the cut.
    pub fn begin_snapshot(&mut self) {
        assert!(self.snapshot.is_none(), "snapshots are taken one at a time");
        self.stores.iter_mut().enumerate().for_each(|(db, store)| store.begin_cut(db));
        self.snapshot = Some(Box::default());
    }

    /// The last slice ends the snapshot. `spare` is an empty image, whose memory is used again.
    pub fn next_slice(&mut self, spare: Image) -> Slice {
        let Snapshot { next_slice, flushed } = self.snapshot.as_deref_mut().expect("it has begun");
        // The flushed ones first, as nothing else holds their memory.
        let mut stores = flushed.iter_mut().chain(&mut self.stores);
        let is_last = stores.all(|store| store.copy_unsaved(next_slice, SLICE_BYTES));

        let mut image = std::mem::replace(next_slice, spare);
        image.charge(&self.slice_bytes);
        self.garbage
            .extend(flushed.extract_if(.., |it| !it.has_unsaved()).map(|it| Box::new(it) as _));
        if is_last {
            self.snapshot = None;
        }
        Slice { image, is_last }
    }

    /// About how much memory is held only for a snapshot, by the shard or by whoever writes its slices.
    pub fn snapshot_bytes(&self) -> usize {
        let lent = self.slice_bytes.load(Relaxed);
        let Some(snapshot) = &self.snapshot else {
            return if lent > 0 { lent + WRITER_BYTES } else { 0 };
        };
        let flushed: usize = snapshot.flushed.iter().map(Store::held_bytes).sum();
        lent + WRITER_BYTES + snapshot.next_slice.held_bytes() + flushed
    }

    /// Gives up the snapshot, if there is one.
    pub fn abandon_snapshot(&mut self) {
        self.stores.iter_mut().for_each(Store::end_cut);
        self.garbage.extend(self.snapshot.take().map(|snapshot| snapshot as _));
    }

    /// Every key with its database, for a snapshot during which nothing runs.
    pub fn values(&self) -> impl Iterator<Item = (usize, Value<'_>)> {
        let stores = self.stores.iter().enumerate();
        stores.flat_map(|(db, store)| store.values().map(move |value| (db, value)))
    }

    /// Must come before any change to a record.
    #[inline(always)]
    pub(super) fn preserve(&mut self, db: usize, found: Found) {
        if let Some(snapshot) = &mut self.snapshot {
            self.stores[db].preserve(found, &mut snapshot.next_slice);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::prelude::*;

    use super::*;
    use crate::command::{Registry, Run};
    use crate::commands::FAMILIES;
    use crate::keyspace::{Keyspace, Touch};
    use crate::resp::{OwnedRequest, Reply};
    use crate::settings::Settings;
    use crate::store::KeyHasher;

    type Contents = BTreeMap<(usize, Vec<u8>), (Vec<u8>, Option<i64>)>;

    fn note<'a>(contents: &mut Contents, values: impl Iterator<Item = (usize, Value<'a>)>) {
        for (db, value) in values {
            let seen = (value.bytes().to_vec(), value.deadline());
            assert_eq!(contents.insert((db, value.key().to_vec()), seen), None, "a key comes once");
        }
    }

    fn write_at_random(db: &mut Keyspace, registry: &Registry<Run>, rng: &mut fastrand::Rng) {
        let [key, other] = [(); 2].map(|()| rng.u32(..3000));
        let text = "x".repeat([1, 30, 900, 901, 5000][rng.usize(..5)]);
        let line = match rng.u32(..2000) {
            0 => "flushdb".into(),
            1..4 => "swapdb 0 1".into(),
            4..200 => format!("del {key}"),
            200..400 => format!("append {key} {text}"),
            400..500 => format!("pexpire {key} {}", rng.u32(1..9)),
            500..600 => format!("rename {key} {other}"),
            600..700 => format!("move {key} 1"),
            700..800 => format!("get {key}"),
            _ => format!("set {key} {text}"),
        };
        let request: OwnedRequest = line.split(' ').collect();
        let (spec, run) = registry.resolve(&request.args()).unwrap();
        db.act_for(db.database(rng.i64(0..2)).unwrap(), Touch::Yes);
        _ = db.run(&spec.meta, run, &request.args(), &mut Reply::default());
    }

    proptest! {
            #![proptest_config(ProptestConfig::with_cases(12))]

            #[test]
            fn slices_hold_the_keys_of_the_cut_whatever_is_written_meanwhile(seed: u64) {
                let mut registry = Registry::new(Run::Keyed(|_, _, _| Ok(())));
                FAMILIES.iter().for_each(|family| registry.add(family));
                let (settings, mut rng, mut now) = (Settings::default(), fastrand::Rng::with_seed(seed), 1);
                let mut shards = [Some(Box::new(Shard::new(2, &KeyHasher::new([seed; 4]), seed)))];
                let mut churn = |shards: &mut [_], writes| {
                    now += 3;
                    let mut db = Keyspace::new(shards, &settings, now);
                    (0..writes).for_each(|_| write_at_random(&mut db, &registry, &mut rng));
                    db.sweep(0);
    db.any_shard().compact(50);
                };
                for _ in 0..2 {
                    churn(&mut shards, 5000);
                    let (mut expected, mut saved) = Default::default();
                    note(&mut expected, shards[0].as_ref().unwrap().values());
                    shards[0].as_mut().unwrap().begin_snapshot();
                    loop {
                        churn(&mut shards, 200);
                        let slice = shards[0].as_mut().unwrap().next_slice(Image::default());
                        note(&mut saved, slice.image.values());
                        if slice.is_last {
                            break;
                        }
                    }
                    prop_assert!(saved == expected);
                }
            }
        }
}

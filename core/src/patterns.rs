//! A map from glob patterns to values that finds the patterns which match a text without trying them all.
//!
//! A text that matches a pattern holds each of that pattern's literal runs. So each pattern is filed under
//! one run, the one that the fewest others use, and a lookup tries only those whose run the text holds.
//!
//! Invariant: each pattern is in exactly one bucket, at the position that its entry records.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::glob;
use crate::store::KeyHasher;

/// A run that may lie anywhere is looked for at every position and in every length, so it is cut short.
const MAX_FLOATING_BYTES: usize = 8;

type Bytes = Arc<[u8]>;

/// Where a matching text holds a run.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Anchor {
    Start,
    End,
    Floating,
}

struct Entry<T> {
    value: T,
    anchor: Anchor,
    run: Bytes,
    position: usize,
}

pub struct PatternIndex<T> {
    entries: HashMap<Bytes, Entry<T>, KeyHasher>,
    /// By anchor.
    runs: [Runs; 3],
}

impl<T> PatternIndex<T> {
    pub fn new(hasher: &KeyHasher) -> Self {
        let runs =
            |_| Runs { buckets: HashMap::with_hasher(hasher.clone()), lens: BTreeMap::new() };
        Self { entries: HashMap::with_hasher(hasher.clone()), runs: std::array::from_fn(runs) }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &T)> {
        self.entries.iter().map(|(pattern, entry)| (&**pattern, &entry.value))
    }

    pub fn get(&self, pattern: &[u8]) -> Option<&T> {
        self.entries.get(pattern).map(|entry| &entry.value)
    }

    pub fn get_mut(&mut self, pattern: &[u8]) -> Option<&mut T> {
        self.entries.get_mut(pattern).map(|entry| &mut entry.value)
    }

    pub fn get_or_default(&mut self, pattern: &[u8]) -> &mut T
    where
        T: Default,
    {
        if !self.entries.contains_key(pattern) {
            let (anchor, run) = self.rarest_run(pattern);
            let pattern = Bytes::from(pattern);
            let position = self.runs[anchor as usize].add(&run, pattern.clone());
            self.entries.insert(pattern, Entry { value: T::default(), anchor, run, position });
        }
        self.get_mut(pattern).expect("the pattern has an entry")
    }

    pub fn remove(&mut self, pattern: &[u8]) -> Option<T> {
        let Entry { value, anchor, run, position } = self.entries.remove(pattern)?;
        if let Some(moved) = self.runs[anchor as usize].remove(&run, position) {
            self.entries.get_mut(&moved).expect("a filed pattern has an entry").position = position;
        }
        shrink_if_sparse(&mut self.entries);
        Some(value)
    }

    /// Calls back once with each pattern that matches `text`, in no particular order.
    pub fn for_each_match(&self, text: &[u8], mut visit: impl FnMut(&[u8], &T)) {
        let mut try_all = |patterns: &[Bytes]| {
            for pattern in patterns.iter().filter(|pattern| glob::matches(pattern, text)) {
                visit(pattern, &self.entries[pattern].value);
            }
        };
        let [starts, ends, floating] = &self.runs;
        for len in starts.lens_up_to(text.len()) {
            try_all(starts.bucket(&text[..len]));
        }
        for len in ends.lens_up_to(text.len()) {
            try_all(ends.bucket(&text[text.len() - len..]));
        }
        for len in floating.lens_up_to(text.len()) {
            for (start, run) in text.windows(len).enumerate() {
                let patterns = floating.bucket(run);
                // Looking back only as far as the previous occurrence keeps a repetitive text linear.
                let is_repeat =
                    || text[..start + len - 1].windows(len).rev().any(|seen| seen == run);
                if !patterns.is_empty() && !is_repeat() {
                    try_all(patterns);
                }
            }
        }
    }

    /// A pattern with no literal gets the empty run, which every text starts with.
    fn rarest_run(&self, pattern: &[u8]) -> (Anchor, Bytes) {
        let mut bytes = Vec::new();
        let mut best: Option<(_, Anchor, Bytes)> = None;
        let mut offer = |anchor: Anchor, run: &[u8]| {
            let crowd = self.runs[anchor as usize].bucket(run).len();
            let cost = (crowd, anchor == Anchor::Floating, Reverse(run.len()));
            if !run.is_empty() && best.as_ref().is_none_or(|(least, ..)| cost < *least) {
                best = Some((cost, anchor, Bytes::from(run)));
            }
        };
        let mut anchor = Anchor::Start;
        for literal in glob::literals(pattern) {
            if let Some(byte) = literal {
                bytes.push(byte);
                continue;
            }
            if anchor == Anchor::Start {
                offer(anchor, &bytes);
            } else {
                let len = bytes.len().clamp(1, MAX_FLOATING_BYTES);
                bytes.windows(len).for_each(|run| offer(anchor, run));
            }
            anchor = Anchor::Floating;
            bytes.clear();
        }
        offer(Anchor::End, &bytes);
        best.map_or((Anchor::Start, Bytes::default()), |(_, anchor, run)| (anchor, run))
    }
}

/// The patterns filed under runs of one anchor.
struct Runs {
    buckets: HashMap<Bytes, Vec<Bytes>, KeyHasher>,
    /// How many runs there are of each length.
    lens: BTreeMap<usize, usize>,
}

impl Runs {
    fn bucket(&self, run: &[u8]) -> &[Bytes] {
        self.buckets.get(run).map_or(&[], Vec::as_slice)
    }

    fn lens_up_to(&self, max: usize) -> impl Iterator<Item = usize> {
        self.lens.keys().copied().take_while(move |&len| len <= max)
    }

    /// Returns the pattern's position in its bucket.
    fn add(&mut self, run: &Bytes, pattern: Bytes) -> usize {
        let bucket = self.buckets.entry(run.clone()).or_insert_with(|| {
            *self.lens.entry(run.len()).or_default() += 1;
            Vec::with_capacity(1)
        });
        bucket.push(pattern);
        bucket.len() - 1
    }

    /// Returns the pattern that moved into the gap, if one did.
    fn remove(&mut self, run: &[u8], position: usize) -> Option<Bytes> {
        let bucket = self.buckets.get_mut(run).expect("a filed pattern has a bucket");
        bucket.swap_remove(position);
        if !bucket.is_empty() {
            if bucket.len() < bucket.capacity() / 4 {
                bucket.shrink_to_fit();
            }
            return bucket.get(position).cloned();
        }
        self.buckets.remove(run);
        shrink_if_sparse(&mut self.buckets);
        let count = self.lens.get_mut(&run.len()).expect("a run's length is counted");
        *count -= 1;
        if *count == 0 {
            self.lens.remove(&run.len());
        }
        None
    }
}

fn shrink_if_sparse<V>(map: &mut HashMap<Bytes, V, KeyHasher>) {
    if map.len() <= map.capacity() / 8 {
        map.shrink_to(map.len() * 2);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::{collection::vec, sample::select};

    fn index<T>() -> PatternIndex<T> {
        PatternIndex::new(&KeyHasher::new([1, 2, 3, 4]))
    }

    fn joined(pieces: &'static str, max: usize) -> impl Strategy<Value = Vec<u8>> {
        let pieces: Vec<_> = pieces.split(' ').collect();
        vec(select(pieces), 0..max).prop_map(|pieces| pieces.concat().into_bytes())
    }

    proptest! {
        #[test]
        fn agrees_with_a_scan(
            steps in vec((joined(r"a b ab aaaaabbbb * * * ? [ ] [^ - \", 6), any::<bool>()), 0..60),
            texts in vec(joined(r"a a b b aaaaabbbb * ] \", 7), 20),
        ) {
            let (mut index, mut model) = (index::<usize>(), BTreeMap::<Vec<u8>, usize>::new());
            for (step, (pattern, also_remove)) in steps.iter().enumerate() {
                *index.get_or_default(pattern) += step;
                *model.entry(pattern.clone()).or_default() += step;
                if *also_remove {
                    let earlier = &steps[step / 2].0;
                    prop_assert_eq!(index.remove(earlier), model.remove(earlier));
                }
                prop_assert_eq!((index.len(), index.get(pattern)), (model.len(), model.get(pattern)));
            }
            for text in &texts {
                let mut found = Vec::new();
                index.for_each_match(text, |pattern, value| found.push((pattern.to_vec(), *value)));
                found.sort();
                let scan = model.clone().into_iter().filter(|(pattern, _)| glob::matches(pattern, text));
                prop_assert_eq!(found, scan.collect::<Vec<_>>());
            }
        }
    }

    #[test]
    fn buckets_stay_small_and_memory_goes_back() {
        for shape in ["user:#:*", "*:#", "news.*.#.*", "*#*", "?:a-long-shared-part:#:*:events"] {
            let mut index = index::<()>();
            let patterns = || (0..3000).map(|id| shape.replace('#', &id.to_string()).into_bytes());
            patterns().for_each(|pattern| *index.get_or_default(&pattern) = ());
            let buckets = index.runs.iter().flat_map(|runs| runs.buckets.values());
            assert_eq!(buckets.map(Vec::len).max(), Some(1), "{shape}");

            patterns().for_each(|pattern| index.remove(&pattern).unwrap());
            assert_eq!(index.entries.capacity(), 0);
            assert!(index.runs.iter().all(|runs| runs.buckets.capacity() + runs.lens.len() == 0));
        }
    }
}

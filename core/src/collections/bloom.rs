//! A Bloom filter that grows by adding layers, each larger and stricter than the one before.
//!
//! An item sets the same bits as in RedisBloom, whose format records each layer's size, so that a
//! filter means the same in both. The sizes are ours: RedisBloom's come from a formula for ideal
//! hashing, which its own hashing misses slightly in a large filter and by far in a small, strict one.
//!
//! Invariant: the layers' expected rates of false positives add up to less than the rate asked for,
//! or than [`STRICTEST_RATE`].

use std::f64::consts::LN_2;
use std::sync::Arc;

use murmur2::murmur64a;

use crate::store::Object;
use crate::weight::{self, Samples};

/// With the header of its `Arc`, a chunk fills an allocation of 8 KiB.
const CHUNK_WORDS: usize = 1022;
const MAX_LAYER_BITS: f64 = (32u64 << 30) as f64;
/// As many as the smallest rate that a double holds calls for.
const MAX_PROBES: u64 = 1075;
const HASH_SEED: u64 = 0xc6a4_a793_5bd1_e995;
/// The part of the allowed rate that a layer aims at, so that an unlucky filter also stays within it.
const AIM: f64 = 0.75;
/// Beyond this, bits spent on [`expected_rate`]'s second term would dwarf the filter.
const STRICTEST_RATE: f64 = 1e-9;

#[derive(Clone, Copy, Debug)]
pub struct Parameters {
    /// Above 0 and below 1.
    pub error_rate: f64,
    /// Of the first layer. At least 1.
    pub capacity: u64,
    /// How many times more each further layer holds. None for a filter that does not grow.
    pub expansion: Option<u64>,
}

/// Why an item could not be added.
#[derive(Debug, PartialEq, Eq)]
pub enum Refusal {
    Full,
    TooLarge,
}

#[derive(Clone)]
pub struct Bloom {
    parameters: Parameters,
    /// Never empty. All but the last are full.
    layers: Vec<Layer>,
}

impl Bloom {
    /// None if it would be too large.
    pub fn new(parameters: Parameters) -> Option<Self> {
        Some(Self { parameters, layers: vec![Layer::sized(parameters, 1, parameters.capacity)?] })
    }

    /// A filter that was stored, or none if its numbers make no sense.
    pub fn of_layers(parameters: Parameters, layers: Vec<Layer>) -> Option<Self> {
        let capacity =
            layers.iter().try_fold(0u64, |sum, layer| sum.checked_add(layer.capacity))?;
        let is_sound = (1..1 << 62).contains(&capacity)
            && (f64::MIN_POSITIVE..1.0).contains(&parameters.error_rate)
            && parameters.expansion.is_none_or(|times| (1..=u32::MAX.into()).contains(&times));
        is_sound.then_some(Self { parameters, layers })
    }

    pub fn parameters(&self) -> Parameters {
        self.parameters
    }

    pub fn layers(&self) -> &[Layer] {
        &self.layers
    }

    pub fn contains(&self, item: &[u8]) -> bool {
        self.has(Hashes::of(item))
    }

    /// Returns whether the item is new, as far as the filter can tell.
    pub fn insert(&mut self, item: &[u8]) -> Result<bool, Refusal> {
        let hashes = Hashes::of(item);
        if self.has(hashes) {
            return Ok(false);
        }
        let newest = self.layers.len() - 1;
        let Layer { capacity, items, .. } = self.layers[newest];
        if items < capacity {
            self.layers[newest].insert(hashes);
            return Ok(true);
        }
        let capacity = capacity.saturating_mul(self.parameters.expansion.ok_or(Refusal::Full)?);
        let layer = Layer::sized(self.parameters, self.layers.len() + 1, capacity);
        self.layers.push_mut(layer.ok_or(Refusal::TooLarge)?).insert(hashes);
        Ok(true)
    }

    /// How many items were new when they were added.
    pub fn items(&self) -> u64 {
        self.layers.iter().map(|layer| layer.items).sum()
    }

    /// How many items fit before it must grow.
    pub fn capacity(&self) -> u64 {
        self.layers.iter().map(|layer| layer.capacity).sum()
    }

    pub fn layer_count(&self) -> usize {
        self.layers.len()
    }

    pub fn expansion(&self) -> Option<u64> {
        self.parameters.expansion
    }

    /// The memory that it takes once all its chunks are written.
    pub fn size_bytes(&self) -> u64 {
        let layers = self.layers.iter().map(|layer| size_of::<Layer>() as u64 + layer.bits / 8);
        size_of::<Self>() as u64 + layers.sum::<u64>()
    }

    fn has(&self, hashes: Hashes) -> bool {
        self.layers.iter().rev().any(|layer| layer.has(hashes))
    }
}

impl Object for Bloom {
    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn duplicate(&self) -> Box<dyn Object> {
        Box::new(self.clone())
    }

    fn is_spent(&self) -> bool {
        false
    }

    fn allocations(&self) -> usize {
        self.layers.iter().map(|layer| layer.chunks.len()).sum()
    }

    fn weight(&self, samples: Samples) -> usize {
        let of_chunk = |chunk: &Arc<[u64]>| match chunk.iter().all(|&word| word == 0) {
            true => weight::share_of(chunk),
            false => weight::of_arc(chunk),
        };
        let of_layer =
            |layer: &Layer| weight::of_vec(&layer.chunks) + samples.total(&layer.chunks, of_chunk);
        weight::of_vec(&self.layers) + self.layers.iter().map(of_layer).sum::<usize>()
    }
}

/// An item's bits in any layer are `start`, `start + step`, and so on.
#[derive(Clone, Copy)]
struct Hashes {
    start: u64,
    step: u64,
}

impl Hashes {
    fn of(item: &[u8]) -> Self {
        let start = murmur64a(item, HASH_SEED);
        Self { start, step: murmur64a(item, start) }
    }
}

#[derive(Clone)]
pub struct Layer {
    /// Those that were never written share one allocation, so even a huge layer is made at once.
    chunks: Vec<Arc<[u64]>>,
    pub bits: u64,
    /// How many bits an item sets.
    pub probes: u64,
    pub capacity: u64,
    pub items: u64,
}

impl Layer {
    fn new(words: usize, probes: u64, capacity: u64) -> Self {
        let lengths = [(CHUNK_WORDS, words / CHUNK_WORDS), (words % CHUNK_WORDS, 1)];
        let runs = lengths.into_iter().filter(|&(len, count)| len * count > 0);
        let chunks = runs.flat_map(|(len, count)| vec![vec![0; len].into(); count]).collect();
        Self { chunks, bits: words as u64 * 64, probes, capacity, items: 0 }
    }

    /// A layer that was stored, or none if its numbers make no sense.
    pub fn of_bytes(bytes: &[u8], probes: u64, capacity: u64, items: u64) -> Option<Self> {
        let (words @ [_, ..], []) = bytes.as_chunks() else { return None };
        let chunks = words.chunks(CHUNK_WORDS);
        let chunks = chunks.map(|words| words.iter().copied().map(u64::from_le_bytes).collect());
        let bits = words.len() as u64 * 64;
        let is_sound = (1..=MAX_PROBES).contains(&probes) && items <= capacity && capacity > 0;
        is_sound.then(|| Self { chunks: chunks.collect(), bits, probes, capacity, items })
    }

    /// Its bits as bytes, a chunk at a time.
    pub fn pieces(&self) -> impl Iterator<Item = Vec<u8>> + Clone {
        self.chunks.iter().map(|words| words.iter().flat_map(|word| word.to_le_bytes()).collect())
    }

    /// The layer at this place, counted from 1, or none if it would be too large.
    fn sized(parameters: Parameters, place: usize, capacity: u64) -> Option<Self> {
        let (place, items) = (place as f64, capacity as f64);
        // RedisBloom halves the rate with each layer, which settles the probes and the least size.
        // Our shares also add up to 1, but fall slowly enough for real hashing to keep up.
        let (halvings, share) = match parameters.expansion {
            Some(_) => (place, 1.0 / (place * (place + 1.0))),
            None => (0.0, 1.0),
        };
        let ideal_probes = halvings - parameters.error_rate.log2();
        let probes = ideal_probes.ceil();
        let allowed = parameters.error_rate.max(STRICTEST_RATE) * share * AIM;
        if ideal_probes >= -f64::from(f64::MIN_EXP) {
            return None;
        }
        let ideal_bits = items * ideal_probes / LN_2;
        let bits = std::iter::successors(Some(ideal_bits), |bits| Some(bits * 1.01))
            .take_while(|&bits| bits <= MAX_LAYER_BITS)
            .find(|&bits| expected_rate(bits, probes, items) <= allowed)?;
        // A size that divides 2⁶⁴ would leave an item's bits in a plain progression: see `expected_rate`.
        let words = ((bits / 64.0).ceil() as usize | 1).max(3);
        Some(Self::new(words, probes as u64, capacity))
    }

    /// The chunk, word and mask of each of an item's bits.
    fn places(&self, hashes: Hashes) -> impl Iterator<Item = (usize, usize, u64)> + use<> {
        let bits = self.bits;
        (0..self.probes).map(move |probe| {
            let bit = hashes.start.wrapping_add(hashes.step.wrapping_mul(probe)) % bits;
            let word = (bit / 64) as usize;
            (word / CHUNK_WORDS, word % CHUNK_WORDS, 1 << (bit % 64))
        })
    }

    fn has(&self, hashes: Hashes) -> bool {
        self.places(hashes).all(|(chunk, word, mask)| self.chunks[chunk][word] & mask != 0)
    }

    fn insert(&mut self, hashes: Hashes) {
        for (chunk, word, mask) in self.places(hashes) {
            if self.chunks[chunk][word] & mask == 0 {
                Arc::make_mut(&mut self.chunks[chunk])[word] |= mask;
            }
        }
        self.items += 1;
    }
}

/// The rate of false positives in a full layer.
///
/// The first term is that of independent probes. The second is for the steps that are near a
/// multiple of the size, and so probe the same few bits again and again until the sum wraps around
/// 2⁶⁴. Its factor is measured.
fn expected_rate(bits: f64, probes: f64, items: f64) -> f64 {
    let fill = -(-probes * items / bits).exp_m1();
    fill.powf(probes) + 8.0 * fill / (bits * probes)
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::prelude::*;

    use super::*;

    fn filter(error_rate: f64, capacity: u64, expansion: Option<u64>) -> Bloom {
        Bloom::new(Parameters { error_rate, capacity, expansion }).unwrap()
    }

    /// The mean rate of several filters, each with that many layers filled to the brim.
    fn measured_rate(empty: &Bloom, layers: usize, filters: u64, trials: u64) -> f64 {
        let mut items = (0u64..).map(u64::to_le_bytes);
        let mut false_positives = 0;
        for _ in 0..filters {
            let mut bloom = empty.clone();
            while bloom.layer_count() < layers || bloom.items() < bloom.capacity() {
                bloom.insert(&items.next().unwrap()).unwrap();
            }
            let strangers = items.by_ref().take((trials / filters) as usize);
            false_positives += strangers.filter(|item| bloom.contains(item)).count();
        }
        false_positives as f64 / trials as f64
    }

    #[test]
    fn false_positives_stay_within_the_rate_asked_for() {
        for (rate, capacity, expansion, layers, filters) in [
            (0.25, 5000, None, 1, 1),
            (0.1, 1, None, 1, 100),
            (0.01, 20_000, None, 1, 1),
            (0.001, 10, None, 1, 20),
            (0.01, 100, Some(2), 8, 1),
            (0.05, 20, Some(1), 30, 5),
            (0.01, 3, Some(4), 6, 5),
        ] {
            let empty = filter(rate, capacity, expansion);
            let measured = measured_rate(&empty, layers, filters, (400.0 / rate) as u64);
            assert!(measured <= rate, "{measured} with {:?}", empty.parameters);
            assert!(measured > 0.0 || capacity < 100, "it is no filter if it is exact");
        }
    }

    #[test]
    fn a_large_filter_is_barely_larger_than_an_ideal_one() {
        let ideal_bytes = 1e6 * -0.01f64.log2() / LN_2 / 8.0;
        assert!((filter(0.01, 1_000_000, None).size_bytes() as f64) < ideal_bytes * 1.08);
    }

    /// The bytes are those that the documentation of `BF.SCANDUMP` shows for this item.
    #[test]
    fn an_item_sets_the_same_bits_as_in_redisbloom() {
        let mut layer = Layer::new(1, filter(0.1, 10, Some(2)).layers[0].probes, 10);
        layer.insert(Hashes::of(b"item1"));
        assert_eq!(layer.chunks[0][0].to_le_bytes(), *b"\x01\x08\x00\x80\x00\x04\x20\x00");
    }

    #[test]
    fn growth_ends_at_the_limit_and_loses_nothing() {
        let mut bloom = filter(0.01, 1, Some(1 << 40));
        assert_eq!(bloom.insert(b"first"), Ok(true));
        assert_eq!(bloom.insert(b"second"), Err(Refusal::TooLarge));
        assert!(bloom.contains(b"first") && bloom.items() == 1);
    }

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(64))]

        #[test]
        fn it_holds_all_that_a_set_does_and_a_copy_stays_as_it_was(
            capacity in prop_oneof![1..20u64, 5000..30_000u64],
            expansion in proptest::option::of(1..4u64),
            items in proptest::collection::vec(0..200u8, 0..200),
        ) {
            let mut bloom = filter(0.01, capacity, expansion);
            let (copy, mut model, mut new) = (bloom.clone(), HashSet::new(), 0);
            for item in items {
                match bloom.insert(&[item]) {
                    Ok(is_new) => {
                        prop_assert!(model.insert(item) || !is_new);
                        new += u64::from(is_new);
                    }
                    Err(refusal) => {
                        prop_assert_eq!((refusal, expansion, new), (Refusal::Full, None, capacity));
                    }
                }
            }
            prop_assert_eq!(bloom.items(), new);
            prop_assert!(model.iter().all(|&item| bloom.contains(&[item]) && !copy.contains(&[item])));
        }
    }
}

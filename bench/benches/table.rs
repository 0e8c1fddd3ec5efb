//! The table, through the keyspace as handlers use it.
//!
//! An iteration visits every key once, in an order unrelated to where the records lie. So the small
//! table stays in the CPU's cache and the large one does not.

use std::hint::black_box;
use std::sync::LazyLock;

use criterion::{BatchSize, BenchmarkId, Criterion, SamplingMode, Throughput};
use criterion::{criterion_group, criterion_main};
use tutti_core::event::Event;
use tutti_core::keyspace::{DbIndex, Hint, Keyspace, Lookahead, Shard, Ttl};
use tutti_core::settings::Settings;
use tutti_core::store::{KeyHasher, Kind};

#[global_allocator]
static ALLOCATOR: tutti_server::Allocator = tutti_server::Allocator;

static HASHER: LazyLock<KeyHasher> = LazyLock::new(|| KeyHasher::new([1, 2, 3, 4]));
static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::default);

struct Keys {
    names: Vec<[u8; 16]>,
    /// The server has these from routing by the time that it prefetches.
    hints: Vec<Hint>,
}

fn shuffled_keys(numbers: std::ops::Range<usize>, seed: u64) -> Keys {
    let names = numbers.map(|number| format!("key:{number:012}").into_bytes());
    let mut names: Vec<[u8; 16]> =
        names.map(|name| name.try_into().expect("it is padded")).collect();
    fastrand::Rng::with_seed(seed).shuffle(&mut names);
    let hint = |name: &[u8; 16]| Hint { hash: HASHER.hash(name), db: DbIndex::default(), place: 0 };
    Keys { hints: names.iter().map(hint).collect(), names }
}

struct Table([Option<Box<Shard>>; 1]);

impl Table {
    fn new() -> Self {
        Self([Some(Box::new(Shard::new(1, &*HASHER, 0)))])
    }

    /// Runs `step` on each key, and returns how many of them it found.
    fn visit(
        &mut self,
        keys: &Keys,
        prefetches: bool,
        step: impl Fn(&mut Keyspace, &[u8]) -> bool,
    ) -> usize {
        let (mut db, mut found) = (Keyspace::new(&mut self.0, &SETTINGS, 0), 0);
        let mut lookahead = Lookahead::new(&db, if prefetches { &keys.hints } else { &[] });
        for (index, name) in keys.names.iter().enumerate() {
            lookahead.advance(&mut db, index + 1);
            found += usize::from(step(&mut db, black_box(&name[..])));
        }
        found
    }
}

fn get(db: &mut Keyspace, key: &[u8]) -> bool {
    black_box(db.get(key)).is_some()
}

fn set(db: &mut Keyspace, key: &[u8]) -> bool {
    let mut entry = db.overwrite(key, Kind::String, Event::Set);
    let existed = entry.exists();
    entry.put(black_box(&b"xxx"[..]), Ttl::Clear);
    existed
}

fn table(criterion: &mut Criterion) {
    for (size, count) in [("1k", 1_000), ("1m", 1_000_000)] {
        let (present, absent) = (shuffled_keys(0..count, 1), shuffled_keys(count..2 * count, 2));
        let mut full = Table::new();
        full.visit(&shuffled_keys(0..count, 3), true, set);

        let mut group = criterion.benchmark_group(format!("table/{size}"));
        group.throughput(Throughput::Elements(count as u64));
        group.sampling_mode(SamplingMode::Flat).sample_size(20);
        for (mode, prefetches) in [("plain", false), ("prefetched", true)] {
            group.bench_function(BenchmarkId::new("hit", mode), |bencher| {
                bencher.iter(|| assert_eq!(full.visit(&present, prefetches, get), count));
            });
            group.bench_function(BenchmarkId::new("miss", mode), |bencher| {
                bencher.iter(|| assert_eq!(full.visit(&absent, prefetches, get), 0));
            });
            group.bench_function(BenchmarkId::new("overwrite", mode), |bencher| {
                bencher.iter(|| assert_eq!(full.visit(&present, prefetches, set), count));
            });
            // From empty, so that growth is included.
            group.bench_function(BenchmarkId::new("insert", mode), |bencher| {
                let fill =
                    |table: &mut Table| assert_eq!(table.visit(&present, prefetches, set), 0);
                bencher.iter_batched_ref(Table::new, fill, BatchSize::PerIteration);
            });
        }
        group.finish();
    }
}

criterion_group!(benches, table);
criterion_main!(benches);

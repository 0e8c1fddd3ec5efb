//! The serial part alone: what one batch takes of the order's lock, for its permit, its posting and its retiring.
//!
//! With two threads that do nothing else, the lock and the order pass between cores as they would on a large machine.
//! The time for a batch is then the inverse of the most batches that any number of workers could have.

use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use tutti_core::Millis;
use tutti_server::engine::{Batch, Finished, Mail, Order, Ticket};

#[global_allocator]
static ALLOCATOR: tutti_server::Allocator = tutti_server::Allocator;

struct Nothing;

impl Batch for Nothing {
    type Shard = ();
    type Message = ();

    fn parts(&self) -> &[usize] {
        &[]
    }

    fn joint_shards(&self) -> &[usize] {
        &[]
    }

    fn weight(&self, _: Option<usize>) -> usize {
        0
    }

    fn run_part(&self, _: usize, _: &mut Option<()>, _: Millis) {}

    fn run_joint(&self, _: &mut [Option<()>], _: Millis) {}

    fn take_messages(&mut self) -> Vec<(usize, ())> {
        Vec::new()
    }
}

#[derive(Default)]
#[repr(align(128))]
struct Mailbox(Mutex<Vec<Mail<Nothing>>>);

/// Has each thread take its share of `batches` through the order, with a part for every shard.
fn time(shards: usize, threads: usize, batches: u64) -> Duration {
    let (order, start) = (Mutex::new(Order::new(shards)), Barrier::new(threads));
    let mailboxes: Vec<_> = (0..threads).map(|_| Mailbox::default()).collect();
    let work = |home: usize| {
        let mut tickets: Vec<_> = (0..shards).map(|shard| Ticket::new(shard, false)).collect();
        start.wait();
        let began = Instant::now();
        for _ in 0..batches.div_ceil(threads as u64) {
            let _permit = order.lock().unwrap().permit(home);
            let (sequence, _now) = {
                let mut order = order.lock().unwrap();
                (order.number(&mut tickets), std::hint::black_box(SystemTime::now()))
            };
            let finished = Finished { batch: Box::new(Nothing), home, messages: Vec::new() };
            let send = &mut |worker: usize, mail| mailboxes[worker].0.lock().unwrap().push(mail);
            order.lock().unwrap().retire(sequence, finished, send);
            mailboxes[home].0.lock().unwrap().clear();
        }
        began.elapsed()
    };
    thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|home| scope.spawn(move || work(home))).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).max().unwrap()
    })
}

fn order(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("order");
    for shards in [2, 4, 8, 16, 32, 64] {
        for (name, threads) in [("alone", 1), ("contended", 2)] {
            group.bench_function(BenchmarkId::new(name, shards), |bencher| {
                bencher.iter_custom(|batches| time(shards, threads, batches));
            });
        }
    }
    group.finish();
}

criterion_group!(benches, order);
criterion_main!(benches);

//! How many workers serve connections.
//!
//! Under light traffic most of a request's cost is waking a thread whose caches have gone cold, and each further worker
//! wakes by itself. So connections then gather on as few workers as have room for them, and those run the other shards
//! by helping. The moment one of them is nearly full, every connection goes back to its home.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use tutti_core::Millis;

use crate::insight::Nanos;
use crate::process::thread_time;

/// How long a worker is nearly full before the others are called in.
const ALARM_MILLIS: Millis = 20;
const FULL_PERCENT: u64 = 85;
/// How long all workers are watched before they are made fewer, and how busy that may make them.
const CALM_MILLIS: Millis = 1000;
const ROOMY_PERCENT: u64 = 60;
/// An idle server has nothing to gain, and stays ready for a burst.
const IDLE_PERCENT: u64 = 2;

pub struct Crew {
    workers: usize,
    serving: AtomicUsize,
    /// The processor time of all workers.
    spent: AtomicU64,
    alarms: AtomicU64,
}

impl Crew {
    pub fn new(workers: usize) -> Self {
        Self { workers, serving: workers.into(), spent: 0.into(), alarms: 0.into() }
    }

    #[inline]
    pub fn serving(&self) -> usize {
        self.serving.load(Relaxed)
    }

    pub fn set_serving(&self, workers: usize) {
        self.serving.store(workers.clamp(1, self.workers), Relaxed);
    }

    /// The worker for a connection that has this home.
    #[inline]
    pub fn place_of(&self, home: usize) -> usize {
        let serving = self.serving();
        if home < serving { home } else { home % serving }
    }

    /// How many should serve, if all together were this busy, in percent of one core.
    fn enough_for(&self, percent: u64) -> usize {
        // Halving keeps the homes evenly dealt.
        let fewer =
            std::iter::successors(Some(self.serving()), |&it| (it > 1).then(|| it.div_ceil(2)));
        let roomy = fewer.take_while(|&count| percent <= ROOMY_PERCENT * count as u64).last();
        if percent < IDLE_PERCENT { self.workers } else { roomy.unwrap_or(self.serving()) }
    }
}

/// A worker's watch on its own load. The first worker's also watches the whole crew.
#[derive(Default)]
pub struct Watch {
    own: Reading,
    all: Reading,
    alarms: u64,
}

#[derive(Default)]
struct Reading {
    at: Millis,
    spent: Nanos,
}

impl Reading {
    /// Moves on, and returns the time spent since the last one, and that in percent.
    fn advance(&mut self, now: Millis, spent: Nanos) -> (Nanos, u64) {
        let last = std::mem::replace(self, Self { at: now, spent });
        (spent - last.spent, (spent - last.spent) / 10_000 / now.abs_diff(last.at))
    }
}

impl Watch {
    #[inline]
    pub fn look(&mut self, crew: &Crew, worker: usize, now: Millis) {
        if crew.workers > 1 && now.abs_diff(self.own.at) >= ALARM_MILLIS as u64 {
            self.judge(crew, worker, now, thread_time());
        }
    }

    fn judge(&mut self, crew: &Crew, worker: usize, now: Millis, thread_time: Nanos) {
        let (spent, percent) = self.own.advance(now, thread_time);
        crew.spent.fetch_add(spent, Relaxed);
        if percent >= FULL_PERCENT {
            crew.alarms.fetch_add(1, Relaxed);
            if crew.serving() < crew.workers {
                crew.set_serving(crew.workers);
            }
        }
        if worker == 0 && now.abs_diff(self.all.at) >= CALM_MILLIS as u64 {
            let ((_, percent), alarms) =
                (self.all.advance(now, crew.spent.load(Relaxed)), crew.alarms.load(Relaxed));
            if std::mem::replace(&mut self.alarms, alarms) == alarms {
                crew.set_serving(crew.enough_for(percent));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of eight workers serve after each of some spells, in which the first four are this busy.
    fn serving_after(spells: &[(Millis, u64)]) -> Vec<usize> {
        let (crew, mut watches) = (Crew::new(8), [(); 4].map(|()| Watch::default()));
        let (mut now, mut spent) = (0, 0);
        let spell = |&(millis, percent): &(Millis, u64)| {
            for _ in 0..millis / ALARM_MILLIS {
                (now, spent) = (now + ALARM_MILLIS, spent + ALARM_MILLIS as u64 * percent * 10_000);
                (0..4).rev().for_each(|worker| watches[worker].judge(&crew, worker, now, spent));
            }
            crew.serving()
        };
        spells.iter().map(spell).collect()
    }

    #[test]
    fn light_traffic_gathers_after_a_calm_second() {
        assert_eq!(serving_after(&[(980, 10), (20, 10)]), [8, 1]);
        assert_eq!(serving_after(&[(1000, 25)]), [2]);
        assert_eq!(serving_after(&[(1000, 70)]), [8]);
    }

    #[test]
    fn a_full_worker_calls_in_all_at_once_and_for_a_whole_second() {
        assert_eq!(serving_after(&[(1000, 10), (20, 95), (980, 10), (1000, 10)]), [1, 8, 8, 1]);
    }

    #[test]
    fn an_idle_server_keeps_all_ready() {
        assert_eq!(serving_after(&[(1000, 0), (1000, 10), (1000, 0)]), [8, 1, 8]);
    }
}

//! Ranks drawn by Zipf's law, as the popularity of a cache's keys is.

use fastrand::Rng;

const SKEW: f64 = 0.99;

/// For each rank, the odds of it and all that are more popular.
pub struct Zipf(Vec<f64>);

impl Zipf {
    pub fn new(ranks: usize) -> Self {
        let odds = (1..=ranks).scan(0.0, |sum, rank| {
            *sum += (rank as f64).powf(-SKEW);
            Some(*sum)
        });
        Self(odds.collect())
    }

    /// The most popular rank is 0.
    pub fn draw(&self, rng: &mut Rng) -> usize {
        let lot = rng.f64() * self.0[self.0.len() - 1];
        self.0.partition_point(|&sum| sum < lot)
    }
}

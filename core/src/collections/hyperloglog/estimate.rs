//! The improved estimator of Otmar Ertl, "New cardinality estimation algorithms for HyperLogLog
//! sketches" (2017). It needs no bias table and no switch between small and large counts.

use std::f64::consts::LOG2_E;

use super::{RANK_BITS, REGISTERS, dense};

/// How many registers have each value.
pub type Histogram = [u32; dense::MAX_VALUE as usize + 1];

pub fn cardinality(histogram: &Histogram) -> i64 {
    let registers = REGISTERS as f64;
    let share = |value: usize| f64::from(histogram[value]) / registers;
    let saturated = registers * tau(1.0 - share(RANK_BITS + 1));
    let ordinary = histogram[1..=RANK_BITS].iter();
    let sum = ordinary.rfold(saturated, |sum, &count| (sum + f64::from(count)) / 2.0);
    let denominator = sum + registers * sigma(share(0));
    (LOG2_E / 2.0 * registers * registers / denominator).round() as i64
}

/// The correction for empty registers: x + Σ x^(2^k) · 2^(k-1), for k from 1.
fn sigma(x: f64) -> f64 {
    if x == 1.0 {
        return f64::INFINITY;
    }
    let (mut power, mut weight) = (x, 0.5);
    converge(x, || {
        (power, weight) = (power * power, weight * 2.0);
        power * weight
    })
}

/// The correction for saturated registers: (1 - x - Σ (1 - x^(2^-k))² · 2^-k) / 3, for k from 1.
fn tau(x: f64) -> f64 {
    if x == 0.0 {
        return 0.0;
    }
    let (mut root, mut weight) = (x, 1.0);
    let sum = converge(1.0 - x, || {
        (root, weight) = (root.sqrt(), weight / 2.0);
        -(1.0 - root).powi(2) * weight
    });
    sum / 3.0
}

/// Adds terms to `sum` until one changes nothing.
fn converge(mut sum: f64, mut next_term: impl FnMut() -> f64) -> f64 {
    loop {
        let next = sum + next_term();
        if next == sum {
            return sum;
        }
        sum = next;
    }
}

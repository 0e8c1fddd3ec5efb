//! Order statistics. Every sample is kept, so percentiles are exact.

/// The middle value, or the mean of the middle two.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_unstable_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[last.div_ceil(2)]))
}

/// Round trips, in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
    pub worst: f64,
}

impl Latency {
    pub fn of(mut samples: Vec<f64>) -> Option<Self> {
        samples.sort_unstable_by(f64::total_cmp);
        let worst = *samples.last()?;
        let nearest_rank = |percent: usize| samples[(samples.len() * percent).div_ceil(100) - 1];
        Some(Self { p50: nearest_rank(50), p99: nearest_rank(99), worst })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn median_of_none_odd_and_even() {
        assert_eq!(median([]), None);
        assert_eq!(median([9.0, 1.0, 2.0]), Some(2.0));
        assert_eq!(median([9.0, 1.0, 2.0, 4.0]), Some(3.0));
    }

    #[test]
    fn percentiles_are_by_nearest_rank() {
        let of = |count: u32| Latency::of((1..=count).rev().map(f64::from).collect());
        assert_eq!(of(0), None);
        assert_eq!(of(1), Some(Latency { p50: 1.0, p99: 1.0, worst: 1.0 }));
        assert_eq!(of(3), Some(Latency { p50: 2.0, p99: 3.0, worst: 3.0 }));
        assert_eq!(of(200), Some(Latency { p50: 100.0, p99: 198.0, worst: 200.0 }));
    }
}

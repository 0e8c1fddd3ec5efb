//! `math.random`, which gives Redis's numbers after `math.randomseed`: those of POSIX's `lrand48`.
//!
//! A script that does not seed it gets a seed from the host, so none continues another's sequence.

use super::stack::{Results, Stack};

#[derive(Clone, Copy)]
pub struct Generator(u64);

impl Generator {
    fn new(seed: u32) -> Self {
        Self(u64::from(seed) << 16 | 0x330e)
    }

    /// A number from 0 up to, but not including, 1.
    fn fraction(&mut self) -> f64 {
        const RANGE: u64 = i32::MAX as u64;
        self.0 = self.0.wrapping_mul(0x5_deec_e66d).wrapping_add(11) % (1 << 48);
        ((self.0 >> 17) % RANGE) as f64 / RANGE as f64
    }
}

pub fn random(stack: Stack) -> Results {
    let fraction = stack.with_run(|run| {
        run.generator.get_or_insert_with(|| Generator::new(run.host.random_seed())).fraction()
    });
    let (low, high) = match stack.top() {
        0 => {
            stack.push_number(fraction);
            return 1;
        }
        1 => (1, stack.int_argument(1)),
        2 => (stack.int_argument(1), stack.int_argument(2)),
        _ => stack.raise_here(&[b"wrong number of arguments"]),
    };
    if low > high {
        stack.raise_bad_argument(stack.top(), c"interval is empty");
    }
    let (low, high) = (f64::from(low), f64::from(high));
    stack.push_number((fraction * (high - low + 1.0)).floor() + low);
    1
}

pub fn randomseed(stack: Stack) -> Results {
    let seed = stack.int_argument(1);
    stack.with_run(|run| run.generator = Some(Generator::new(seed as u32)));
    0
}

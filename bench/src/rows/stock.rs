//! The default tests of redis-benchmark, a row for each, with and without `-P 16`.

use std::fmt;
use std::time::Duration;

use super::{Group, K, Measure, NEVER_SLOWER, Row};

/// redis-benchmark's default.
pub const CONNECTIONS: usize = 50;

#[derive(Clone, Copy)]
pub struct StockTest {
    pub arguments: &'static str,
    pub before: Before,
    pub depth: usize,
    /// Roughly what one thread of redis-benchmark sends in a second. It only sizes the run.
    pub usual_rate: usize,
}

/// What the tests ahead of this one leave for it in a whole run.
#[derive(Clone, Copy)]
pub enum Before {
    Nothing,
    Once(&'static str),
    /// `mylist`, with an element for each request.
    List,
}

/// A name, the arguments, the data, and the usual rates in thousands at P1 and at P16.
///
/// `-t lrange_100` would first run a test of `LPUSH`, so those rows spell out the same request.
#[rustfmt::skip]
const TESTS: [(&str, &str, Before, [usize; 2]); 20] = [
    ("ping-inline", "-t ping_inline",      Before::Nothing, [100, 1000]),
    ("ping-mbulk",  "-t ping_mbulk",       Before::Nothing, [100, 1000]),
    ("set",         "-t set",              Before::Nothing, [100, 1000]),
    ("get",         "-t get",              Before::Once("SET key:__rand_int__ {3B}"), [100, 1000]),
    ("incr",        "-t incr",             Before::Nothing, [100, 1000]),
    ("lpush",       "-t lpush",            Before::Nothing, [100, 1000]),
    ("rpush",       "-t rpush",            Before::Nothing, [100, 1000]),
    ("lpop",        "-t lpop",             Before::List,    [100, 1000]),
    ("rpop",        "-t rpop",             Before::List,    [100, 1000]),
    ("sadd",        "-t sadd",             Before::Nothing, [100, 1000]),
    ("hset",        "-t hset",             Before::Nothing, [100, 1000]),
    ("spop",        "-t spop",             Before::Once("SADD myset element:__rand_int__"), [100, 1000]),
    ("zadd",        "-t zadd",             Before::Nothing, [100, 1000]),
    ("zpopmin",     "-t zpopmin",          Before::Once("ZADD myzset 0 element:__rand_int__"), [100, 1000]),
    ("lrange-100",  "LRANGE mylist 0 99",  Before::List,    [60, 120]),
    ("lrange-300",  "LRANGE mylist 0 299", Before::List,    [30, 35]),
    ("lrange-500",  "LRANGE mylist 0 499", Before::List,    [20, 20]),
    ("lrange-600",  "LRANGE mylist 0 599", Before::List,    [15, 15]),
    ("mset",        "-t mset",             Before::Nothing, [100, 300]),
    ("xadd",        "-t xadd",             Before::Nothing, [100, 500]),
];

pub fn group() -> Group {
    let rows = [1, 16].into_iter().enumerate().flat_map(|(column, depth)| {
        TESTS.map(|(name, arguments, before, rates)| {
            let test = StockTest { arguments, before, depth, usual_rate: rates[column] * K };
            Row::new(&format!("p{depth}/{name}"), Measure::Stock(test), NEVER_SLOWER)
        })
    });
    let group = Group::new("stock", "The default tests of redis-benchmark", rows);
    Group { duration: Duration::from_millis(250), ..group }
}

impl fmt::Display for StockTest {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`redis-benchmark -P {} {}`", self.depth, self.arguments)
    }
}

//! Compares all the data of the two servers, by reading it with the commands of each type.
//!
//! Deadlines are compared as present or absent, since the servers read their clocks at different moments.

use super::compare::Comparison::{Exact, Pairs, Shape, Unordered};
use super::{Difference, Round};
use crate::harness::Value;

const DATABASES: usize = 16;

pub fn compare(round: &mut Round) -> Result<(), Difference> {
    for database in 0..DATABASES {
        round.ask(Exact, &[b"SELECT", database.to_string().as_bytes()])?;
        for key in strings(&round.ask(Unordered, &[b"KEYS", b"*"])?) {
            compare_key(round, key)?;
        }
    }
    Ok(())
}

fn compare_key(round: &mut Round, key: &[u8]) -> Result<(), Difference> {
    round.ask(Shape, &[b"PTTL", key])?;
    match round.ask(Exact, &[b"TYPE", key])?.to_string().as_str() {
        "+string" => round.ask(Exact, &[b"GET", key])?,
        "+list" => round.ask(Exact, &[b"LRANGE", key, b"0", b"-1"])?,
        "+set" => round.ask(Unordered, &[b"SMEMBERS", key])?,
        "+zset" => round.ask(Exact, &[b"ZRANGE", key, b"0", b"-1", b"WITHSCORES"])?,
        "+hash" => {
            let entries = round.ask(Pairs, &[b"HGETALL", key])?;
            let fields: Vec<_> = strings(&entries).step_by(2).collect();
            let count = fields.len().to_string();
            round.ask(
                Shape,
                &[[b"HPTTL", key, b"FIELDS", count.as_bytes()].as_slice(), &fields].concat(),
            )?
        }
        "+stream" => {
            round.ask(Exact, &[b"XRANGE", key, b"-", b"+"])?;
            round.ask(Exact, &[b"XINFO", b"GROUPS", key])?
        }
        other => panic!("there is no way to compare a key of type {other}"),
    };
    Ok(())
}

fn strings(aggregate: &Value) -> impl Iterator<Item = &[u8]> {
    aggregate.items().iter().map(|item| item.as_text().expect("Redis lists strings").1)
}

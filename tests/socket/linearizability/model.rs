//! A single-threaded Redis of a few integer keys, as the checker's specification.
//!
//! The requests of a pipeline overlap in time, so plain linearizability would let them take effect in any
//! order. The model therefore numbers each connection's requests, and accepts them only in that order.

use porcupine_rs::Model;

use super::request::{Command, KEYS, Request, Verb};
use crate::harness::Value;

pub const CONNECTIONS: usize = 4;

/// A request with its reply.
#[derive(Clone, Debug)]
pub struct Exchange {
    pub connection: usize,
    /// How many requests the connection sent before this one.
    pub number: usize,
    pub request: Request,
    pub reply: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Redis {
    values: [Option<i64>; KEYS],
    requests_taken: [usize; CONNECTIONS],
    watches: [Watches; CONNECTIONS],
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Watches {
    keys: [bool; KEYS],
    is_broken: bool,
}

impl Model for Redis {
    type State = Self;
    type Op = Exchange;
    type Metadata = ();

    fn init() -> Self {
        Self::default()
    }

    fn step(before: &Self, exchange: &Exchange) -> (bool, Self) {
        let (mut after, connection) = (before.clone(), exchange.connection);
        after.requests_taken[connection] += 1;
        let is_possible = exchange.number == before.requests_taken[connection]
            && after.answer(connection, &exchange.request) == exchange.reply;
        (is_possible, after)
    }
}

impl Redis {
    fn answer(&mut self, connection: usize, request: &Request) -> Value {
        match request {
            Request::Plain(command) => self.run(command),
            Request::Watch(keys) => {
                keys.iter().for_each(|&key| self.watches[connection].keys[key] = true);
                Value::ok()
            }
            Request::Transaction(_) if std::mem::take(&mut self.watches[connection]).is_broken => {
                Value::NilArray
            }
            Request::Transaction(commands) | Request::Script(commands, _) => {
                Value::Array(commands.iter().map(|command| self.run(command)).collect())
            }
        }
    }

    fn run(&mut self, &Command { verb, ref keys, value }: &Command) -> Value {
        let existing = keys.iter().filter(|&&key| self.values[key].is_some()).count() as i64;
        let read =
            |&key: &usize| self.values[key].map_or(Value::Nil, |n| Value::bulk(n.to_string()));
        match verb {
            Verb::Get => read(&keys[0]),
            Verb::MGet => Value::Array(keys.iter().map(read).collect()),
            Verb::DbSize => Value::Int(self.values.iter().flatten().count() as i64),
            Verb::Exclusive => Value::Int(0),
            Verb::Set | Verb::MSet => {
                self.write(keys, Some(value));
                Value::ok()
            }
            Verb::Incr => {
                let sum = self.values[keys[0]].unwrap_or(0) + 1;
                self.write(keys, Some(sum));
                Value::Int(sum)
            }
            Verb::Del => {
                self.write(keys, None);
                Value::Int(existing)
            }
            Verb::MSetNx if existing > 0 => Value::Int(0),
            Verb::MSetNx => {
                self.write(keys, Some(value));
                Value::Int(1)
            }
            Verb::Rename if self.values[keys[0]].is_none() => {
                Value::Error(b"ERR no such key".into())
            }
            Verb::Rename => {
                self.write(&keys[1..], self.values[keys[0]]);
                self.write(&keys[..1], None);
                Value::ok()
            }
        }
    }

    fn write(&mut self, keys: &[usize], value: Option<i64>) {
        for &key in keys {
            let is_change = std::mem::replace(&mut self.values[key], value).or(value).is_some();
            for watches in &mut self.watches {
                watches.is_broken |= is_change && watches.keys[key];
            }
        }
    }
}

//! Sends the same random commands to tutti with four shards and to real Redis, and compares replies, keyspace events and data.
//!
//! A run is a series of rounds. Each starts from empty servers, dwells on one family so that its values grow,
//! and ends by comparing all the data. Invariant: the seed alone decides the commands.

mod compare;
mod dataset;
mod events;
pub mod peers;
mod pools;
pub mod replay;
mod template;
mod transactions;

use compare::Comparison::{self, Exact, Shape};
use events::Listeners;
use fastrand::Rng;
use pools::Pool;
use template::{Command, Generator};
use transactions::Queue;

use crate::harness::words::{line_of, spell};
use crate::harness::{Client, Program, Server, Value, encode, number_in_env, selected};

mod bitmaps;
mod geo;
mod hashes;
mod hyperloglog;
mod keys;
mod lists;
mod scripts;
mod sets;
mod sort;
mod streams;
mod strings;
mod zsets;

/// Every family, one to a line.
#[rustfmt::skip]
const FAMILIES: &[&Family] = &[
    &bitmaps::FAMILY,
    &geo::FAMILY,
    &hashes::FAMILY,
    &hyperloglog::FAMILY,
    &keys::FAMILY,
    &lists::FAMILY,
    &scripts::FAMILY,
    &sets::FAMILY,
    &sort::FAMILY,
    &streams::FAMILY,
    &strings::FAMILY,
    &zsets::FAMILY,
];

pub struct Family {
    pub name: &'static str,
    /// Pools of its own. One that has the name of a common pool replaces it.
    pub pools: &'static [Pool],
    /// Drawn with equal chances: list a template twice to double its share.
    pub templates: &'static [(Comparison, &'static str)],
}

/// Mixed into every round: wrong types, deadlines, and changes of database.
const BACKGROUND: Family = Family {
    name: "background",
    pools: &[],
    templates: &[
        (Exact, "SET {key} {value}"),
        (Exact, "DEL {key}"),
        (Exact, "EXPIRE {key} {seconds}"),
        (Exact, "TYPE {key}"),
        (Shape, "TTL {key}"),
        (Exact, "SELECT (0|0|0|{db})"),
    ],
};

const COMMANDS_PER_ROUND: usize = 500;
const DEFAULT_COMMANDS_PER_FAMILY: usize = 10_000;
const SHOWN_COMMANDS: usize = 40;
/// An idle Redis notices a time-out only at its next tick.
const PROMPT_TIMEOUTS: &[&str] = &["--hz", "500"];

#[test]
fn tutti_answers_as_redis_does() {
    run(None, DEFAULT_COMMANDS_PER_FAMILY);
}

/// Every family again, on two connections that take turns, in and around transactions.
#[test]
fn transactions_answer_as_in_redis() {
    run(Some(&Generator::new(&transactions::FAMILY)), DEFAULT_COMMANDS_PER_FAMILY / 2);
}

/// The families that a run draws from, and its seed, as the environment chooses them.
pub struct Mix {
    seed: u64,
    generators: Vec<Generator>,
    background: Generator,
}

impl Mix {
    fn from_env() -> Self {
        let families = selected("TUTTI_FAMILIES", FAMILIES, |family| family.name);
        Self {
            seed: number_in_env("TUTTI_SEED").unwrap_or(1) as u64,
            generators: families.iter().map(|family| Generator::new(family)).collect(),
            background: Generator::new(&BACKGROUND),
        }
    }

    fn rounds(&self, commands_per_round: usize, default_per_family: usize) -> usize {
        let default = default_per_family * self.generators.len();
        number_in_env("TUTTI_COMMANDS").unwrap_or(default).div_ceil(commands_per_round)
    }

    /// Mostly a command of the family that this round dwells on.
    fn command(&self, rng: &mut Rng, round: usize, transactions: Option<&Generator>) -> Command {
        let families = self.generators.len();
        match rng.u8(..100) {
            0..4 => self.background.command(rng),
            4..10 => self.generators[rng.usize(..families)].command(rng),
            10..45 if let Some(transactions) = transactions => transactions.command(rng),
            _ => self.generators[round % families].command(rng),
        }
    }
}

fn run(transactions: Option<&Generator>, commands_per_family: usize) {
    let mix @ Mix { seed, .. } = &Mix::from_env();
    let (tutti, redis) =
        (Server::start(4, &[]), Server::spawn(Program::Redis, PROMPT_TIMEOUTS, |_| {}).ready());
    let mut listeners = Listeners::new(&tutti, &redis);
    let mut rng = Rng::with_seed(*seed);
    for number in 0..mix.rounds(COMMANDS_PER_ROUND, commands_per_family) {
        let names = if transactions.is_some() { &["", "@other "][..] } else { &[""] };
        let connect = |&name| Connection {
            name,
            tutti: tutti.client(),
            redis: redis.client(),
            queue: transactions.map(|_| Queue::default()),
        };
        let mut round = Round {
            connections: names.iter().map(connect).collect(),
            listeners: &mut listeners,
            history: Vec::new(),
        };
        let draw = |rng: &mut Rng| mix.command(rng, number, transactions);
        if let Err(difference) = round.play(&mut rng, draw) {
            panic!("TUTTI_SEED={seed}, round {number}:\n{}", round.report(&difference));
        }
    }
}

struct Round<'a> {
    /// The first is the one in use.
    connections: Vec<Connection>,
    listeners: &'a mut Listeners,
    history: Vec<Step>,
}

/// One client, as connected to both servers.
struct Connection {
    /// What starts its lines in a transcript.
    name: &'static str,
    tutti: Client,
    redis: Client,
    /// Only in the run with transactions.
    queue: Option<Queue>,
}

/// A command that was sent, with Redis's reply.
struct Step {
    connection: &'static str,
    command: Command,
    expected: Value,
}

impl Step {
    /// As a transcript has it.
    fn line(&self) -> String {
        format!("{}{} => {}", self.connection, line_of(&self.command.words), self.expected)
    }
}

/// The last command of the history got this from tutti.
struct Difference(String);

impl Round<'_> {
    fn play(
        &mut self,
        rng: &mut Rng,
        draw: impl Fn(&mut Rng) -> Command,
    ) -> Result<(), Difference> {
        self.ask(Exact, &[b"FLUSHALL"])?;
        if rng.bool() {
            let Connection { name, tutti, redis, .. } = &mut self.connections[0];
            for client in [tutti, redis] {
                assert!(matches!(client.call(&["HELLO", "3"]), Value::Map(_)));
            }
            let command = Command::new(Shape, &[b"HELLO", b"3"]);
            self.history.push(Step { connection: name, command, expected: Value::Null });
        }
        while self.history.len() < COMMANDS_PER_ROUND {
            let depth = [1, 1, 2, 8, 50][rng.usize(..5)];
            let is_probed = self.connections[0].queue.is_some() && rng.u8(..3) == 0;
            let commands = (0..depth).map(|_| draw(rng));
            self.exchange(match is_probed {
                true => commands.flat_map(transactions::probe).collect(),
                false => commands.collect(),
            })?;
            self.connections.rotate_left(1);
        }
        self.ask(Exact, &[b"DISCARD"])?;
        // The servers read their clocks at different moments.
        dataset::compare(Shape, &mut |comparison, words| self.ask(comparison, words))
    }

    /// Sends `commands` to both servers as one pipeline, and compares the replies.
    fn exchange(&mut self, commands: Vec<Command>) -> Result<(), Difference> {
        let start = self.history.len();
        let requests: Vec<u8> =
            commands.iter().flat_map(|command| encode(&command.words)).collect();
        let Connection { name, tutti, redis, queue } = &mut self.connections[0];
        tutti.send_bytes(&requests);
        redis.send_bytes(&requests);
        for command in commands {
            let expected = redis.read();
            let mut agrees = |reply: &Value| match queue {
                Some(queue) => queue.agree(&command, reply, &expected),
                None => command.comparison.agree(reply, &expected),
            };
            let difference = match tutti.try_read() {
                Ok(Some(reply)) if agrees(&reply) => None,
                Ok(Some(reply)) => Some(reply.to_string()),
                Ok(None) => {
                    Some("nothing: it closed the connection, here or later in the pipeline".into())
                }
                Err(error) => Some(format!("nothing: {error}")),
            };
            self.history.push(Step { connection: name, command, expected });
            difference.map_or(Ok(()), |reply| Err(Difference(reply)))?;
        }
        self.listeners.compare(&self.history[start..])
    }

    /// Compares the replies to one command, and returns Redis's.
    fn ask(&mut self, comparison: Comparison, words: &[&[u8]]) -> Result<Value, Difference> {
        self.exchange(vec![Command::new(comparison, words)])?;
        Ok(self.history.last().expect("it was just added").expected.clone())
    }

    /// The commands that may have led to the difference, as the lines of a transcript.
    fn report(&self, Difference(reply): &Difference) -> String {
        let culprit = &self.history.last().expect("a difference follows a command").command;
        let is_named = |command: &Command, names: &[&str]| {
            names.iter().any(|name| command.words[0] == name.as_bytes())
        };
        let mut lines = Vec::new();
        for step @ Step { connection, command, expected } in self.history.iter().rev() {
            let is_recent = lines.len() < SHOWN_COMMANDS;
            let shares_a_key = culprit.keys.is_empty()
                || culprit.keys.iter().any(|key| command.keys.contains(key));
            let failed = matches!(expected, Value::Error(_));
            if is_named(command, &["HELLO"]) {
                lines.push(format!("{connection}HELLO 3 => *"));
            } else if lines.is_empty()
                || !failed
                    && (is_recent && shares_a_key
                        || is_named(command, &["SELECT", "SWAPDB", "FLUSHDB", "FLUSHALL"]))
            {
                lines.push(step.line());
            }
        }
        lines.reverse();
        format!("{}\n# To the last line, tutti answered {reply}", lines.join("\n"))
    }
}

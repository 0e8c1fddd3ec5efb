//! Random requests that take each way through the server, and their spelling on the wire.

use fastrand::Rng;

use crate::harness::encode;

/// Few enough to collide. With four shards, some share one and most do not.
pub const KEYS: usize = 6;

#[derive(Clone, Copy, Debug)]
pub enum Verb {
    Get,
    Set,
    Incr,
    MGet,
    MSet,
    Del,
    DbSize,
    Rename,
    MSetNx,
    /// Does nothing, but in an exclusive step.
    Exclusive,
}

#[derive(Clone, Debug)]
pub struct Command {
    pub verb: Verb,
    /// All different.
    pub keys: Vec<usize>,
    /// What it writes to each key, if it takes values.
    pub value: i64,
}

/// How a script comes by its keys.
#[derive(Clone, Copy, Debug)]
pub enum Keys {
    Declared,
    Undeclared,
}

/// What must take effect at one instant.
#[derive(Clone, Debug)]
pub enum Request {
    Plain(Command),
    Watch(Vec<usize>),
    Transaction(Vec<Command>),
    Script(Vec<Command>, Keys),
}

pub fn key_name(key: usize) -> String {
    format!("key:{key}")
}

fn some_keys(rng: &mut Rng, count: usize) -> Vec<usize> {
    let mut keys = rng.choose_multiple(0..KEYS, count);
    rng.shuffle(&mut keys);
    keys
}

impl Command {
    fn random(rng: &mut Rng) -> Self {
        let several = rng.usize(2..=4);
        let (verb, count) = match rng.u8(..16) {
            0..3 => (Verb::Get, 1),
            3..5 => (Verb::Set, 1),
            5..7 => (Verb::Incr, 1),
            7..10 => (Verb::MGet, several),
            10 | 11 => (Verb::MSet, several),
            12 => (Verb::Del, several),
            13 => (Verb::DbSize, 0),
            14 => (Verb::Rename, 2),
            _ => (Verb::MSetNx, 2),
        };
        Self { verb, keys: some_keys(rng, count), value: rng.u32(..).into() }
    }

    fn words(
        &self,
        mut spell_key: impl FnMut(usize) -> String,
        spell: fn(&str) -> String,
    ) -> Vec<String> {
        let mut words = match self.verb {
            Verb::Exclusive => ["CLIENT", "UNBLOCK", "0"].map(spell).into(),
            verb => vec![spell(&format!("{verb:?}").to_uppercase())],
        };
        for &key in &self.keys {
            words.push(spell_key(key));
            if matches!(self.verb, Verb::Set | Verb::MSet | Verb::MSetNx) {
                words.push(spell(&self.value.to_string()));
            }
        }
        words
    }

    fn encoded(&self) -> Vec<u8> {
        encode(&self.words(key_name, str::to_owned))
    }
}

impl Request {
    pub fn random(rng: &mut Rng) -> Self {
        let count = rng.usize(1..=3);
        let mut commands: Vec<_> = (0..count).map(|_| Command::random(rng)).collect();
        match rng.u8(..100) {
            0..60 => Self::Plain(commands.remove(0)),
            60..68 => Self::Watch(some_keys(rng, count)),
            68..84 => Self::Transaction(commands),
            84..86 => {
                commands.insert(1, Command { verb: Verb::Exclusive, keys: Vec::new(), value: 0 });
                Self::Transaction(commands)
            }
            86..94 => Self::Script(commands, Keys::Declared),
            _ => Self::Script(commands, Keys::Undeclared),
        }
    }

    /// The commands to send. The reply to the last one is the request's.
    pub fn encoded(&self) -> Vec<Vec<u8>> {
        match self {
            Self::Plain(command) => vec![command.encoded()],
            Self::Watch(keys) => {
                let names = keys.iter().copied().map(key_name);
                vec![encode(&["WATCH".into()].into_iter().chain(names).collect::<Vec<_>>())]
            }
            Self::Transaction(commands) => {
                let queued = commands.iter().map(Command::encoded).collect();
                [vec![encode(&["MULTI"])], queued, vec![encode(&["EXEC"])]].concat()
            }
            Self::Script(commands, keys) => vec![eval(commands, *keys)],
        }
    }
}

fn eval(commands: &[Command], keys: Keys) -> Vec<u8> {
    let quote = |word: &str| format!("'{word}'");
    let mut declared = Vec::new();
    let mut spell_key = |key| match keys {
        Keys::Undeclared => quote(&key_name(key)),
        Keys::Declared => {
            declared.push(key_name(key));
            format!("KEYS[{}]", declared.len())
        }
    };
    let calls: Vec<_> = commands
        .iter()
        .map(|command| format!("redis.pcall({})", command.words(&mut spell_key, quote).join(", ")))
        .collect();
    let script = format!("return {{{}}}", calls.join(", "));
    encode(&[vec!["EVAL".into(), script, declared.len().to_string()], declared].concat())
}

//! Requests that follow the syntax which the server itself gives in `COMMAND DOCS`, so that a new command is
//! covered once it is declared. A few are then mangled.

use fastrand::Rng;

use super::fixtures::{EXTREME, SMALL};
use super::vocabulary::Vocabulary;
use super::{Request, pick};
use crate::harness::{Server, Value};

pub struct Syntax {
    /// As in `client|kill`.
    pub name: String,
    pub group: String,
    arguments: Vec<Argument>,
}

struct Argument {
    name: String,
    kind: String,
    token: Option<String>,
    is_optional: bool,
    is_multiple: bool,
    repeats_token: bool,
    parts: Vec<Argument>,
}

pub struct Grammar {
    pub commands: Vec<Syntax>,
    pub vocabulary: Vocabulary,
    /// What `DUMP` and its like gave.
    pub payloads: Vec<Vec<u8>>,
}

fn field<'a>(map: &'a Value, name: &str) -> Option<&'a Value> {
    map.items().chunks(2).find(|entry| entry[0] == Value::bulk(name)).map(|entry| &entry[1])
}

fn items<'a>(map: &'a Value, name: &str) -> &'a [Value] {
    field(map, name).map_or(&[], Value::items)
}

fn commands(docs: &[Value]) -> Vec<Syntax> {
    let of_entry = |entry: &[Value]| {
        let (name, group) = (entry[0].text(), field(&entry[1], "group").unwrap().text());
        let own = Syntax { name, group, arguments: arguments(&entry[1]) };
        [own].into_iter().chain(commands(items(&entry[1], "subcommands")))
    };
    docs.chunks(2).flat_map(of_entry).collect()
}

fn arguments(owner: &Value) -> Vec<Argument> {
    let of_docs = |docs| {
        let text = |name| field(docs, name).map(Value::text);
        let has = |flag: &str| items(docs, "flags").contains(&Value::Simple(flag.into()));
        Argument {
            name: text("name").unwrap(),
            kind: text("type").unwrap(),
            token: text("token"),
            is_optional: has("optional"),
            is_multiple: has("multiple"),
            repeats_token: has("multiple_token"),
            parts: arguments(docs),
        }
    };
    items(owner, "arguments").iter().map(of_docs).collect()
}

/// Such a command would have the server connect to wherever random words lead.
fn names_a_host(arguments: &[Argument]) -> bool {
    arguments
        .iter()
        .any(|it| ["host", "ip", "port"].contains(&&*it.name) || names_a_host(&it.parts))
}

impl Grammar {
    pub fn of(server: &Server, is_wanted: impl Fn(&str) -> bool) -> Self {
        let mut commands = commands(server.client().call(&["COMMAND", "DOCS"]).items());
        commands.retain(|command| is_wanted(&command.name) && !names_a_host(&command.arguments));
        commands.sort_by(|a, b| a.name.cmp(&b.name));
        Self { commands, vocabulary: Vocabulary::new(), payloads: vec![Vec::new()] }
    }

    /// Most of its keys are `key`.
    pub fn request(&self, syntax: &Syntax, key: &str, rng: &mut Rng) -> Request {
        let words: Request = syntax.name.split('|').map(Vec::from).collect();
        let (name_len, repeats) = (words.len(), *pick(&[1, 1, 2, 2, 3, 9], rng));
        let boldness = *pick(&[0, 1, 2, 5], rng);
        let mut draft = Draft { grammar: self, syntax, key, repeats, boldness, rng, words };
        syntax.arguments.iter().for_each(|argument| draft.add(argument));
        let mut words = draft.words;
        while rng.u8(..8) == 0 {
            let [at, other] = [(); 2].map(|()| rng.usize(name_len..=words.len()));
            match (rng.u8(..5), at.max(other) < words.len()) {
                (0, _) => words.truncate(at),
                (1, true) => _ = words.remove(at),
                (2, true) => words.swap(at, other),
                (3, _) => words.extend_from_within(at.min(other)..at.max(other)),
                _ => words.insert(at, self.vocabulary.draw_any(rng)),
            }
        }
        words
    }
}

struct Draft<'a> {
    grammar: &'a Grammar,
    syntax: &'a Syntax,
    key: &'a str,
    /// The same throughout, so that counts and paired lists agree.
    repeats: usize,
    boldness: u8,
    rng: &'a mut Rng,
    words: Request,
}

impl Draft<'_> {
    fn add(&mut self, argument: &Argument) {
        if argument.is_optional && self.rng.u8(..5) >= 2 {
            return;
        }
        for repeat in 0..if argument.is_multiple { self.repeats } else { 1 } {
            if repeat == 0 || argument.repeats_token {
                self.words.extend(argument.token.clone().map(Vec::from));
            }
            match argument.kind.as_str() {
                "pure-token" => {}
                "block" => argument.parts.iter().for_each(|part| self.add(part)),
                "oneof" => {
                    let choice = pick(&argument.parts, self.rng);
                    self.add(choice);
                }
                kind => {
                    let word = self.value(&argument.name, kind);
                    self.words.push(word);
                }
            }
        }
    }

    fn value(&mut self, name: &str, kind: &str) -> Vec<u8> {
        match (name, kind, self.rng.u8(..10)) {
            (_, "key", 0) => "missing".into(),
            (_, "key", 1) => pick(EXTREME, self.rng).key.into(),
            (_, "key", 2) => pick(SMALL, self.rng).key.into(),
            (_, "key", _) => self.key.into(),
            ("numkeys" | "numfields" | "numids", _, 1..) => self.repeats.to_string().into(),
            ("serialized-value", ..) => pick(&self.grammar.payloads, self.rng).clone(),
            _ => {
                let Syntax { name: command, group, .. } = self.syntax;
                let is_lex = command.contains("lex") && matches!(name, "min" | "max");
                let name = if is_lex { "lex" } else { name };
                let names = [&format!("{command}:{name}"), &format!("{group}:{name}"), name, kind];
                self.grammar.vocabulary.draw(&names, self.boldness, self.rng)
            }
        }
    }
}

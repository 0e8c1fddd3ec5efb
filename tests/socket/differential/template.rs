//! Turns templates such as `SET {key} {value} [NX|XX] [EX {seconds}]` into random commands.
//!
//! | Spelling | Becomes |
//! |---|---|
//! | `{name}` | A word from that pool. Pieces that touch make one argument, as in `{ms}-{seq}` |
//! | `(A\|B C)`, `[A\|B C]` | One of the choices; one or none |
//! | `X...` | `X`, one or more times |
//! | `#` | How often the next `...` repeats, as in `# {key}...`; now and then a wrong count |
//! | `"(1"` | Text that would otherwise be special |
//! | A final `!` | Nothing, but the command is never mangled (below) |
//!
//! A few commands are mangled: cut short, or given a stray argument. A stray is never a number, so that it
//! cannot become a near deadline.

use std::collections::HashMap;

use fastrand::Rng;

use super::Family;
use super::compare::Comparison;
use super::pools::COMMON;
use crate::harness::words::Scanner;

const STRAY: &[u8] = b"stray";

pub struct Command {
    pub words: Vec<Vec<u8>>,
    /// The words that came from the `key` pool.
    pub keys: Vec<Vec<u8>>,
    pub comparison: Comparison,
}

impl Command {
    /// A fixed command, whose first argument counts as its key.
    pub fn new(comparison: Comparison, words: &[&[u8]]) -> Self {
        let words: Vec<_> = words.iter().map(|word| word.to_vec()).collect();
        let keys = words.get(1).filter(|_| words[0] != b"KEYS").cloned().into_iter().collect();
        Self { words, keys, comparison }
    }

    fn mangle(&mut self, rng: &mut Rng) {
        let at = rng.usize(1..=self.words.len());
        match rng.u8(..100) {
            0..2 => self.words.truncate(at),
            2 => self.words.push(STRAY.into()),
            3 if at < self.words.len() => self.words[at] = STRAY.into(),
            _ => {}
        }
    }
}

enum Node {
    /// One argument: a draw from each piece, joined.
    Word(Vec<Piece>),
    Choice(Vec<Vec<Node>>),
    Optional(Box<Node>),
    Repeat(Box<Node>),
    Count,
}

struct Piece {
    options: Vec<Vec<u8>>,
    is_key: bool,
}

struct Template {
    nodes: Vec<Node>,
    comparison: Comparison,
    may_be_mangled: bool,
}

pub struct Generator(Vec<Template>);

impl Generator {
    pub fn new(family: &Family) -> Self {
        let pools = COMMON.iter().chain(family.pools).copied().collect();
        let compile = |&(comparison, text): &(Comparison, &str)| {
            let mut scanner = Scanner(text.trim_end_matches('!'));
            match parse_sequence(&mut scanner, &pools) {
                Ok(nodes) if !scanner.more() => {
                    Template { nodes, comparison, may_be_mangled: !text.ends_with('!') }
                }
                Ok(_) => panic!("in the template `{text}`: unexpected `{}`", scanner.0),
                Err(error) => panic!("in the template `{text}`: {error}"),
            }
        };
        Self(family.templates.iter().map(compile).collect())
    }

    pub fn command(&self, rng: &mut Rng) -> Command {
        let template = pick(&self.0, rng);
        let command =
            Command { words: Vec::new(), keys: Vec::new(), comparison: template.comparison };
        let mut expansion = Expansion { rng, command, announced: None };
        template.nodes.iter().for_each(|node| expansion.expand(node));
        let mut command = expansion.command;
        if template.may_be_mangled {
            command.mangle(rng);
        }
        command
    }
}

fn pick<'a, T>(options: &'a [T], rng: &mut Rng) -> &'a T {
    &options[rng.usize(..options.len())]
}

struct Expansion<'a> {
    rng: &'a mut Rng,
    command: Command,
    /// The repetitions that a `#` has promised.
    announced: Option<usize>,
}

impl Expansion<'_> {
    fn expand(&mut self, node: &Node) {
        match node {
            Node::Word(pieces) => {
                let word: Vec<u8> = pieces
                    .iter()
                    .flat_map(|piece| pick(&piece.options, self.rng))
                    .copied()
                    .collect();
                if pieces.iter().any(|piece| piece.is_key) {
                    self.command.keys.push(word.clone());
                }
                self.command.words.push(word);
            }
            Node::Choice(choices) => {
                pick(choices, self.rng).iter().for_each(|node| self.expand(node))
            }
            Node::Optional(node) if self.rng.u8(..5) < 2 => self.expand(node),
            Node::Optional(_) => {}
            Node::Repeat(node) => {
                let count = self.announced.take().unwrap_or_else(|| self.repetitions());
                (0..count).for_each(|_| self.expand(node));
            }
            Node::Count => {
                let count = self.repetitions();
                self.announced = Some(count);
                let stated = if self.rng.u8(..20) == 0 {
                    self.rng.i64(-1..=count as i64 + 1)
                } else {
                    count as i64
                };
                self.command.words.push(stated.to_string().into_bytes());
            }
        }
    }

    fn repetitions(&mut self) -> usize {
        *pick(&[1, 1, 1, 2, 2, 2, 3, 3, 4, 9], self.rng)
    }
}

type Pools = HashMap<&'static str, &'static str>;

fn parse_sequence(scanner: &mut Scanner, pools: &Pools) -> Result<Vec<Node>, String> {
    let mut nodes = Vec::new();
    while scanner.more() && !scanner.0.starts_with(['|', ')', ']']) {
        let node = if scanner.eat("(") {
            parse_choice(scanner, pools, ")")?
        } else if scanner.eat("[") {
            Node::Optional(parse_choice(scanner, pools, "]")?.into())
        } else if scanner.eat("#") {
            Node::Count
        } else {
            parse_word(scanner, pools)?
        };
        nodes.push(if scanner.eat("...") { Node::Repeat(node.into()) } else { node });
    }
    Ok(nodes)
}

fn parse_choice(scanner: &mut Scanner, pools: &Pools, close: &str) -> Result<Node, String> {
    let mut choices = vec![parse_sequence(scanner, pools)?];
    while scanner.eat("|") {
        choices.push(parse_sequence(scanner, pools)?);
    }
    if scanner.eat(close) {
        Ok(Node::Choice(choices))
    } else {
        Err(format!("`{close}` is missing"))
    }
}

fn parse_word(scanner: &mut Scanner, pools: &Pools) -> Result<Node, String> {
    let mut pieces = Vec::new();
    loop {
        pieces.push(Piece {
            options: vec![scanner.word(&["{", "|", ")", "]", "...", "\n"])?],
            is_key: false,
        });
        if !scanner.eat("{") {
            return Ok(Node::Word(pieces));
        }
        let name = scanner.take_while(|c| c != '}');
        let pool = pools
            .get(name)
            .filter(|_| scanner.eat("}"))
            .ok_or(format!("there is no pool `{name}`"))?;
        let (mut words, mut options) = (Scanner(pool), Vec::new());
        while words.more() {
            options.push(words.word(&["\n"])?);
        }
        pieces.push(Piece { options, is_key: name == "key" });
    }
}

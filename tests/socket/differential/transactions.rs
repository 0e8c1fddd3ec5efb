//! The commands that make transactions of any other family's, and the comparing of what `EXEC` answers.

use super::Family;
use super::compare::Comparison::{self, Encoding, Exact};
use super::template::Command;
use crate::harness::Value;

pub const FAMILY: Family = Family {
    name: "transactions",
    pools: &[],
    templates: &[
        (Exact, "MULTI"),
        (Exact, "MULTI"),
        (Exact, "EXEC"),
        (Exact, "EXEC"),
        (Exact, "WATCH {key}"),
        (Exact, "WATCH {key}..."),
        (Exact, "(EXEC|EXEC|DISCARD|UNWATCH|PING)"),
    ],
};

/// Shows whether `command` alone breaks a watch on its keys, which other writes would mostly mask.
pub fn probe(command: Command) -> Vec<Command> {
    if command.keys.is_empty() {
        return vec![command];
    }
    let keys = command.keys.iter().map(Vec::as_slice);
    let watch: Vec<_> = std::iter::once(&b"WATCH"[..]).chain(keys).collect();
    let watch = Command::new(Exact, &watch);
    vec![watch, command, Command::new(Exact, &[b"MULTI"]), Command::new(Exact, &[b"EXEC"])]
}

/// How to compare the replies of the commands that a connection has queued.
#[derive(Default)]
pub struct Queue(Vec<Comparison>);

impl Queue {
    /// Compares the replies to the connection's next command.
    pub fn agree(&mut self, command: &Command, ours: &Value, theirs: &Value) -> bool {
        let comparison = match (command.comparison, command.words.as_slice()) {
            (Exact, [name, subcommand, _]) if name == b"OBJECT" && subcommand == b"ENCODING" => {
                Encoding
            }
            (comparison, _) => comparison,
        };
        match (command.words[0].as_slice(), ours, theirs) {
            (b"EXEC", Value::Array(ours), Value::Array(theirs)) => {
                let mut replies = self.0.iter().zip(ours.iter().zip(theirs));
                return [ours.len(), theirs.len()] == [self.0.len(); 2]
                    && replies.all(|(how, (ours, theirs))| how.agree(ours, theirs));
            }
            (b"MULTI", ..) if *theirs == Value::ok() => self.0.clear(),
            (.., Value::Simple(status)) if status == b"QUEUED" => self.0.push(comparison),
            _ => {}
        }
        comparison.agree(ours, theirs)
    }
}

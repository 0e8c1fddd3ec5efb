//! The lines of a transcript, parsed into sections of steps.

use super::pattern::{Pattern, Variables};
use crate::harness::encode;
use crate::harness::words::Scanner;

/// Commands whose effects outlast `FLUSHALL`.
const LASTING: &[&str] = &["ACL", "CONFIG", "DEBUG", "FUNCTION", "REPLICAOF", "SCRIPT", "SHUTDOWN"];

#[derive(Default)]
pub struct Section {
    pub settings: Settings,
    pub steps: Vec<Step>,
}

#[derive(Clone, Default)]
pub struct Settings {
    pub server_args: Vec<String>,
    pub tutti_only: bool,
    unpipelined: bool,
}

pub struct Step {
    pub line_number: usize,
    pub connection: String,
    /// Empty if the step only reads.
    command: Vec<Argument>,
    pub expectation: Expectation,
}

enum Argument {
    Literal(Vec<u8>),
    Variable(String),
}

pub enum Expectation {
    Reply(Pattern),
    /// The command is repeated until its reply matches.
    Eventually(Pattern),
    Closed,
    /// A later step reads the reply.
    Deferred,
    Unrecorded,
}

/// Parses a whole file. An error comes with its line number.
pub fn parse(text: &str) -> Result<Vec<Section>, (usize, String)> {
    let mut sections = vec![Section::default()];
    for (line_number, line) in (1..).zip(text.lines().map(str::trim)) {
        let section = sections.last_mut().expect("there is always a section");
        if line.starts_with("==") {
            sections.push(Section { settings: sections[0].settings.clone(), steps: Vec::new() });
        } else if let Some(setting) = line.strip_prefix('%') {
            section.settings.apply(setting).map_err(|error| (line_number, error))?;
        } else if !line.is_empty() && !line.starts_with('#') {
            section
                .steps
                .push(Step::parse(line_number, line).map_err(|error| (line_number, error))?);
        }
    }
    sections.retain(|section| !section.steps.is_empty());
    Ok(sections)
}

impl Settings {
    fn apply(&mut self, line: &str) -> Result<(), String> {
        let mut scanner = Scanner(line);
        match (scanner.take_while(|c| c != ' '), scanner.more()) {
            ("tutti-only", true) => self.tutti_only = true,
            ("unpipelined", true) => self.unpipelined = true,
            ("server", true) => {
                while scanner.more() {
                    self.server_args
                        .push(String::from_utf8_lossy(&scanner.word(&[])?).into_owned());
                }
            }
            _ => {
                return Err(
                    "expected `%server ARGS`, `%tutti-only REASON` or `%unpipelined REASON`".into(),
                );
            }
        }
        Ok(())
    }
}

impl Section {
    /// Whether every command can be sent before any reply is read.
    pub fn can_be_pipelined(&self) -> bool {
        !self.settings.unpipelined
            && self.steps.iter().all(|step| {
                step.connection == self.steps[0].connection
                    && matches!(step.expectation, Expectation::Reply(_) | Expectation::Deferred)
                    && step.command.iter().all(|argument| matches!(argument, Argument::Literal(_)))
            })
    }

    /// Whether the next section needs a new server rather than a flushed one.
    pub fn leaves_traces(&self) -> bool {
        let lasts = |name: &[u8]| {
            LASTING.iter().any(|lasting| name.eq_ignore_ascii_case(lasting.as_bytes()))
        };
        self.steps.iter().any(
            |step| matches!(step.command.first(), Some(Argument::Literal(name)) if lasts(name)),
        )
    }
}

impl Step {
    fn parse(line_number: usize, line: &str) -> Result<Self, String> {
        let mut scanner = Scanner(line);
        let connection =
            if scanner.eat("@") { scanner.take_while(|c| c != ' ') } else { "" }.to_owned();
        let mut command = Vec::new();
        let expectation = loop {
            if !scanner.more() || scanner.0 == "=>" {
                break Expectation::Unrecorded;
            } else if scanner.0 == "&" {
                break Expectation::Deferred;
            } else if scanner.eat("~> ") {
                break Expectation::Eventually(Pattern::parse(scanner.0.trim())?);
            } else if scanner.eat("=> ") {
                break match scanner.0.trim() {
                    "closed" => Expectation::Closed,
                    reply => Expectation::Reply(Pattern::parse(reply)?),
                };
            }
            let is_variable = scanner
                .0
                .strip_prefix('$')
                .is_some_and(|name| name.starts_with(char::is_alphabetic));
            command.push(if is_variable {
                Argument::Variable(scanner.take_while(|c| c != ' ')[1..].to_owned())
            } else {
                Argument::Literal(scanner.word(&[])?)
            });
        };
        Ok(Self { line_number, connection, command, expectation })
    }

    /// The bytes to send.
    pub fn request(&self, variables: &Variables) -> Result<Vec<u8>, String> {
        let arguments = self.command.iter().map(|argument| match argument {
            Argument::Literal(bytes) => Ok(bytes),
            Argument::Variable(name) => {
                variables.get(name).ok_or_else(|| format!("nothing has captured ${name}"))
            }
        });
        let arguments: Vec<_> = arguments.collect::<Result<_, _>>()?;
        Ok(if arguments.is_empty() { Vec::new() } else { encode(&arguments) })
    }
}

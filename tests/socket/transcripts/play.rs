//! Plays one section of a transcript against a server, and notes where the replies differ.

use std::collections::BTreeMap;
use std::error::Error;
use std::net::SocketAddr;

use super::pattern::Variables;
use super::script::{Expectation, Section, Step};
use crate::harness::{Client, eventually};

#[derive(Clone, Copy, PartialEq)]
pub enum Pace {
    OneByOne,
    Pipelined,
}

/// What happened at a line that did not simply pass.
#[derive(Debug)]
pub enum Finding {
    Mismatch(String),
    /// The line has no expectation, and this was the reply.
    Unrecorded(String),
}

/// Gives the server of the connection with this name.
type Directory<'a> = &'a dyn Fn(&str) -> SocketAddr;

/// Returns the findings with their line numbers. It goes on after a wrong reply, but not after a lost one.
pub fn play(address_of: Directory, section: &Section, pace: Pace) -> Vec<(usize, Finding)> {
    let mut player = Player {
        address_of,
        pace,
        clients: BTreeMap::new(),
        variables: Variables::new(),
        findings: vec![],
    };
    let last = section.steps.last().expect("a section has steps");
    let ahead = if pace == Pace::Pipelined { section.steps.as_slice() } else { &[] };
    let outcome = (player.send(ahead).map_err(|error| (last, error)))
        .and_then(|()| {
            section
                .steps
                .iter()
                .try_for_each(|step| player.take(step).map_err(|error| (step, error)))
        })
        .and_then(|()| player.hang_up().map_err(|error| (last, error)));
    if let Err((step, error)) = outcome {
        player.findings.push((step.line_number, Finding::Mismatch(error.to_string())));
    }
    player.findings
}

type Fallible<T = ()> = Result<T, Box<dyn Error>>;

struct Player<'a> {
    address_of: Directory<'a>,
    pace: Pace,
    clients: BTreeMap<String, Client>,
    variables: Variables,
    findings: Vec<(usize, Finding)>,
}

impl Player<'_> {
    fn client(&mut self, step: &Step) -> Fallible<&mut Client> {
        if !self.clients.contains_key(&step.connection) {
            let address = (self.address_of)(&step.connection);
            self.clients.insert(step.connection.clone(), Client::connect(address)?);
        }
        Ok(self.clients.get_mut(&step.connection).expect("it was just connected"))
    }

    /// Sends the commands of `steps`, which share a connection, in one write.
    fn send(&mut self, steps: &[Step]) -> Fallible {
        let Some(first) = steps.first() else { return Ok(()) };
        let requests = steps
            .iter()
            .map(|step| step.request(&self.variables))
            .collect::<Result<Vec<_>, _>>()?;
        Ok(self.client(first)?.try_send_bytes(&requests.concat())?)
    }

    fn take(&mut self, step: &Step) -> Fallible {
        let mut outcome = self.attempt(step);
        if matches!(step.expectation, Expectation::Eventually(_)) && matches!(outcome, Ok(Some(_)))
        {
            eventually(|| {
                outcome = self.attempt(step);
                !matches!(outcome, Ok(Some(_)))
            });
        }
        self.findings.extend(outcome?.map(|finding| (step.line_number, finding)));
        Ok(())
    }

    fn attempt(&mut self, step: &Step) -> Fallible<Option<Finding>> {
        if self.pace == Pace::OneByOne {
            self.send(std::slice::from_ref(step))?;
        }
        if matches!(step.expectation, Expectation::Deferred) {
            return Ok(None);
        }
        let Some(reply) = self.client(step)?.try_read()? else {
            self.clients.remove(&step.connection);
            return match step.expectation {
                Expectation::Closed => Ok(None),
                _ => Err("the server closed the connection".into()),
            };
        };
        Ok(match &step.expectation {
            Expectation::Unrecorded => Some(Finding::Unrecorded(reply.to_string())),
            Expectation::Reply(pattern) | Expectation::Eventually(pattern)
                if pattern.matches(&reply, &mut self.variables) =>
            {
                None
            }
            _ => Some(Finding::Mismatch(format!("got {reply}"))),
        })
    }

    /// Waits until the server has let go of every connection, so that none can disturb the next section.
    fn hang_up(&mut self) -> Fallible {
        while let Some((name, client)) = self.clients.pop_first() {
            if let Some(reply) = client.finish()?.first() {
                return Err(format!(
                    "the section ends with a reply unread on connection @{name}: {reply}"
                )
                .into());
            }
        }
        Ok(())
    }
}

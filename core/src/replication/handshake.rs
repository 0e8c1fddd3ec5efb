//! What a replica says to its master, up to the answer to `PSYNC`.

use std::collections::VecDeque;

use super::checkpoint::parse_offset;
use super::{Checkpoint, HistoryId};

/// How much of a reply an error quotes.
const QUOTED_BYTES: usize = 200;
/// Valkey sends hash field deadlines only to a replica that claims a version which has them.
const VALKEY_VERSION: &str = "9.0.0";

/// What a replica tells of itself. Empty texts are left out.
pub struct Introduction<'a> {
    pub user: &'a [u8],
    pub password: &'a [u8],
    pub host: &'a [u8],
    pub port: u16,
    pub checkpoint: Option<Checkpoint>,
    /// Whether it asks a replica of its own to take over as the master.
    pub hands_over: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resync {
    /// The stream goes on from the replica's checkpoint, under this id.
    Partial(HistoryId),
    /// A snapshot comes first, as of this offset.
    Full(HistoryId, u64),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the master answered {command} with \"{}\"", .reply.escape_ascii())]
pub struct HandshakeError {
    command: &'static str,
    reply: Vec<u8>,
}

pub struct Handshake {
    /// Each one's name and arguments.
    requests: VecDeque<(&'static str, Vec<Vec<u8>>)>,
    checkpoint: Option<Checkpoint>,
}

impl Handshake {
    pub fn new(introduction: Introduction) -> Self {
        let Introduction { user, password, host, port, checkpoint, hands_over } = introduction;
        let mut requests = VecDeque::new();
        let mut ask = |command, args: &[&[u8]]| {
            let given = args.iter().filter(|arg| !arg.is_empty());
            requests.push_back((command, given.map(|arg| arg.to_vec()).collect()));
        };
        if !password.is_empty() {
            ask("AUTH", &[user, password]);
        }
        ask("REPLCONF", &[b"listening-port", port.to_string().as_bytes()]);
        if !host.is_empty() {
            ask("REPLCONF", &[b"ip-address", host]);
        }
        ask("REPLCONF", &[b"capa", b"eof", b"capa", b"psync2", b"capa", b"tutti"]);
        ask("REPLCONF", &[b"version", VALKEY_VERSION.as_bytes()]);
        let [id, next] = checkpoint.map_or(["?", "-1"].map(String::from), |it| {
            [it.id.to_string(), (it.offset + 1).to_string()]
        });
        ask("PSYNC", &[id.as_bytes(), next.as_bytes(), if hands_over { b"FAILOVER" } else { b"" }]);
        Self { requests, checkpoint }
    }

    /// The words to send next.
    pub fn request(&self) -> Vec<&[u8]> {
        let (command, args) = &self.requests[0];
        [command.as_bytes()].into_iter().chain(args.iter().map(Vec::as_slice)).collect()
    }

    /// Takes the reply to that request, without its line end. Another request follows unless it returns how to go on.
    pub fn reply(&mut self, line: &[u8]) -> Result<Option<Resync>, HandshakeError> {
        let (command, _) = self.requests.pop_front().expect("a reply follows a request");
        let error =
            || HandshakeError { command, reply: line[..line.len().min(QUOTED_BYTES)].to_vec() };
        let words: Vec<_> = line.split(|&byte| byte == b' ').collect();
        let resync = match (command, &words[..], self.checkpoint) {
            // Each server knows only some of the options, and needs none.
            ("AUTH" | "REPLCONF", [b"+OK"], _) | ("REPLCONF", [b"-ERR", ..], _) => return Ok(None),
            ("PSYNC", [b"+CONTINUE"], Some(own)) => Some(Resync::Partial(own.id)),
            ("PSYNC", [b"+CONTINUE", id], Some(_)) => HistoryId::parse(id).map(Resync::Partial),
            ("PSYNC", [b"+FULLRESYNC", id, offset], _) => {
                HistoryId::parse(id).zip(parse_offset(offset)).map(|(id, at)| Resync::Full(id, at))
            }
            _ => None,
        };
        resync.map(Some).ok_or_else(error)
    }
}

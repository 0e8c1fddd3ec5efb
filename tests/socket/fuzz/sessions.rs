//! Every command, on connections that overlap, change their state and the server's settings, send damaged
//! bytes, and hang up.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;

use socket2::Socket;

use super::fixtures::{self, SMALL};
use super::grammar::{Grammar, Syntax};
use super::{Request, Round, pick, play, request};
use crate::harness::{Value, connect_socket};

const VISITS_PER_ROUND: usize = 400;
const OPEN_CONNECTIONS: usize = 5;

/// They end the server, take long whatever they are given, get their arguments here, or would connect to a random host.
const LEFT_OUT: &[&str] =
    &["shutdown", "pfselftest", "client|pause", "config|set", "replicaof", "slaveof", "migrate"];
/// Beginnings of the directives that would move the server, give it a master, lock the test out or lift its cap
/// on values.
const FIXED_DIRECTIVES: [&str; 10] = [
    "bind",
    "port",
    "tls-",
    "metrics-port",
    "requirepass",
    "maxclients",
    "proto-max",
    "rdma-",
    "replicaof",
    "slaveof",
];
/// What changes how the commands after it are handled.
const MODES: &[&str] = &[
    "MULTI",
    "EXEC",
    "EXEC",
    "WATCH list text",
    "HELLO 3",
    "RESET",
    "AUTH a a",
    "SUBSCRIBE a",
    "PSUBSCRIBE *",
    "CLIENT TRACKING ON",
    "CLIENT TRACKING ON BCAST",
    "CLIENT PAUSE 1 WRITE",
    "CLIENT PAUSE 1",
];

struct Visitor {
    socket: Socket,
    /// A replica is sent a snapshot, which is no reply.
    may_be_replica: bool,
}

#[test]
fn connections_survive_any_sequence() {
    play(4, &[], |round| {
        let mut grammar = Grammar::of(&round.server, |name| !LEFT_OUT.contains(&name));
        let mut admin = round.server.client();
        fixtures::build(&mut admin, SMALL);
        for dump in [&["DUMP", "stream"], &["FUNCTION", "DUMP"]] {
            grammar.payloads.push(admin.call(dump).as_text().unwrap().1.into());
        }
        let settings = admin.call(&["CONFIG", "GET", "*"]);
        let mut directives: Vec<_> = settings.items().iter().step_by(2).map(Value::text).collect();
        directives.retain(|name| !FIXED_DIRECTIVES.iter().any(|start| name.starts_with(start)));
        let is_on_server = |it: &&Syntax| {
            ["connection", "pubsub", "scripting", "server", "transactions"].contains(&&*it.group)
        };
        let (on_server, on_data): (Vec<_>, Vec<_>) =
            grammar.commands.iter().partition(is_on_server);

        let mut open = VecDeque::new();
        for _ in 0..VISITS_PER_ROUND {
            if open.len() < OPEN_CONNECTIONS {
                let socket = connect_socket(round.server.address()).unwrap();
                open.push_back(Visitor { socket, may_be_replica: false });
            }
            let rng = &mut round.rng;
            let draw = |_| match rng.u8(..10) {
                0 => request(&Vec::from_iter(pick(MODES, rng).split(' '))),
                1..3 => {
                    let name = pick(&directives, rng);
                    let value = grammar.vocabulary.draw(&["setting"], 5, rng);
                    [request(&["CONFIG", "SET", name]), vec![value]].concat()
                }
                share => {
                    let syntax = *pick(if share < 6 { &on_data } else { &on_server }, rng);
                    grammar.request(syntax, pick(SMALL, rng).key, rng)
                }
            };
            let requests: Vec<Request> = (0..12).map(draw).collect();
            let wire = wire_of(round, &requests);
            let chosen = round.rng.usize(..open.len());
            open[chosen].may_be_replica |= requests.iter().any(|words| words[0].ends_with(b"sync"));
            // The server may have closed it, as some of these ask.
            let _ = open[chosen].socket.write_all(&wire);
            if round.rng.bool() {
                hang_up(open.pop_front().unwrap());
            }
        }
        open.into_iter().for_each(hang_up);
        let unlimited =
            ["CONFIG", "SET", "client-output-buffer-limit", "normal 0 0 0", "timeout", "0"];
        round.server.client().ok(&unlimited);
    });
}

fn wire_of(round: &mut Round, requests: &[Request]) -> Vec<u8> {
    let (mut wire, rng) = (round.record(requests), &mut round.rng);
    let at = rng.usize(..wire.len());
    match rng.u8(..30) {
        0 => wire.truncate(at),
        1 => wire[at] = *pick(b"*$-09\r\n\"\0\xff", rng),
        2 => _ = wire.drain(..at),
        _ => {}
    }
    wire
}

/// The server must hang up too, after nothing but replies. A limit or a kill may cut the last one short.
fn hang_up(Visitor { mut socket, may_be_replica }: Visitor) {
    let _ = socket.shutdown(Shutdown::Write);
    let mut received = Vec::new();
    if let Err(error) = socket.read_to_end(&mut received) {
        assert_eq!(error.kind(), ErrorKind::ConnectionReset, "the server ends the connection");
    }
    let mut rest = &received[..];
    while !rest.is_empty() && !may_be_replica {
        if let Err(error) = Value::read(&mut rest) {
            assert!(rest.is_empty(), "{error}");
        }
    }
}

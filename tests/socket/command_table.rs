//! What must hold for every command, shown by walking the table: a new one is covered once it is declared.

use fastrand::Rng;
use tutti_core::command::{Arity, Flag, Meta};
use tutti_core::commands::FAMILIES;

use crate::fuzz::fixtures::{self, SMALL};
use crate::harness::{Client, Server, Value, encode};

/// Limits so low that a few words build a large collection, and none builds a huge value.
const LIMITS: &[&str] = &[
    "--proto-max-bulk-len=1mb",
    "--list-max-listpack-size=3",
    "--set-max-listpack-entries=3",
    "--hash-max-listpack-entries=3",
    "--zset-max-listpack-entries=3",
    "--stream-node-max-entries=2",
];

const SMALL_NUMBERS: &str = "0 1 1 1 2 2 3 -1 -2";
const JUNK: &str = "a b  \0 * - + ( [ (1 [a $ > 0-0 1-1 1-* 0.5 -0 1e308 nan inf -inf u8 i64 #1 64 \
    2147483648 -2147483649 4294967296 4611686018427387904 9223372036854775807 \
    -9223372036854775807 -9223372036854775808 18446744073709551615";

const TRIES_PER_KEY_AND_LENGTH: usize = 3;

#[test]
fn no_arguments_end_the_server_or_confuse_the_replies() {
    let limits: Vec<_> = LIMITS.iter().flat_map(|limit| limit.split('=')).collect();
    let server = Server::start(4, &limits);
    let mut clients = [server.client(), server.client()];
    clients[1].call(&["HELLO", "3"]);
    let mut rng = Rng::with_seed(1);
    let commands = FAMILIES.iter().flat_map(|family| family.commands);
    for meta in commands.filter(|command| command.run.is_some()).map(|command| &command.meta) {
        let longest = match meta.arity {
            Arity::Exactly(len) => len + 1,
            Arity::AtLeast(len) => (len + 5).max(9),
        };
        for len in meta.name.split('|').count()..=longest {
            let client = &mut clients[rng.usize(..2)];
            restore_fixtures(client);
            let tries = if meta.arity.allows(len) { TRIES_PER_KEY_AND_LENGTH } else { 1 };
            let keys = keys().flat_map(|key| std::iter::repeat_n(key, tries));
            let requests: Vec<_> = keys.map(|key| junk_request(meta, key, len, &mut rng)).collect();
            if meta.flags.contains(&Flag::Blocking) {
                requests.iter().for_each(|request| send_and_hang_up(&server, request));
            } else {
                expect_one_reply_each(client, &requests);
            }
        }
    }
    assert!(clients[0].is_served());
}

fn keys() -> impl Iterator<Item = &'static str> {
    SMALL.iter().map(|fixture| fixture.key).chain(["missing"])
}

fn restore_fixtures(client: &mut Client) {
    client.ok(&["FLUSHALL"]);
    fixtures::build(client, SMALL);
}

/// `len` words that lean towards `key` and the command's own keywords, so as to get past its parser.
fn junk_request(meta: &Meta, key: &'static str, len: usize, rng: &mut Rng) -> Vec<&'static str> {
    let syntax = meta.syntax.split(|c| " []()|.".contains(c));
    let keywords = syntax.filter(|word| !word.is_empty() && !word.contains(char::is_lowercase));
    let pools: [Vec<_>; _] = [
        SMALL_NUMBERS.split(' ').collect(),
        keywords.chain(["1"]).collect(),
        JUNK.split(' ').collect(),
        keys().chain([key; 10]).collect(),
    ];
    let mut words: Vec<_> = meta.name.split('|').collect();
    if meta.syntax.starts_with("key") && words.len() < len {
        words.push(key);
    }
    words.resize_with(len, || {
        let pool = &pools[rng.usize(..pools.len())];
        pool[rng.usize(..pool.len())]
    });
    words
}

fn expect_one_reply_each(client: &mut Client, requests: &[Vec<&str>]) {
    client.send_bytes(&requests.iter().flat_map(|request| encode(request)).collect::<Vec<_>>());
    for _ in requests {
        assert!(matches!(client.try_read(), Ok(Some(_))), "no reply to one of {requests:?}");
    }
    assert_eq!(client.call(&["ECHO", "end"]), Value::bulk("end"), "after {requests:?}");
}

/// For a command that may wait for ever.
fn send_and_hang_up(server: &Server, request: &[&str]) {
    let mut client = server.client();
    client.send_bytes(&encode(request));
    assert!(client.finish().is_ok_and(|replies| replies.len() <= 1), "{request:?}");
}

#[cfg(feature = "reference")]
mod against_redis {
    use super::*;
    use crate::harness::Program;

    /// Where a reply of `COMMAND INFO` has its subcommands.
    const SUBCOMMANDS: usize = 9;

    #[test]
    fn every_command_is_declared_as_in_redis() {
        let tutti = Server::start(1, &[]);
        let redis = Server::spawn(Program::Redis, &[], |_| {}).ready();
        let mut clients = [tutti.client(), redis.client()];
        clients.iter_mut().for_each(|client| _ = client.call(&["HELLO", "3"]));
        let mut differences = Vec::new();
        for name in clients[0].call(&["COMMAND", "LIST"]).items().iter().map(Value::text) {
            // The reference is built without the Bloom module.
            if name.starts_with("bf.") {
                continue;
            }
            let [ours, theirs] = clients.each_mut().map(|client| declaration(client, &name));
            if ours != theirs {
                differences.push(format!("tutti: {ours:?}\nRedis: {theirs:?}"));
            }
        }
        assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    }

    /// All of `COMMAND INFO` but the subcommands and the prose, with the version and group from `COMMAND DOCS`.
    fn declaration(client: &mut Client, name: &str) -> Vec<Value> {
        let info = client.call(&["COMMAND", "INFO", name]);
        let Value::Array(info) = &info.items()[0] else { return Vec::new() };
        let mut declaration: Vec<_> = info[..SUBCOMMANDS].iter().map(without_notes).collect();
        let docs = client.call(&["COMMAND", "DOCS", name]);
        // A `HELP` has no declaration of its own, and takes its container's version.
        let facts = if name.ends_with("|help") { &["group"][..] } else { &["since", "group"] };
        let is_fact = |entry: &&[Value]| facts.contains(&&*entry[0].text());
        declaration.extend(docs.items()[1].items().chunks(2).filter(is_fact).flatten().cloned());
        declaration
    }

    fn without_notes(value: &Value) -> Value {
        match value {
            Value::Set(items) => Value::Set(items.iter().map(without_notes).collect()),
            Value::Map(entries) => {
                let kept = entries.chunks(2).filter(|entry| entry[0].text() != "notes");
                Value::Map(kept.flatten().cloned().collect())
            }
            other => other.clone(),
        }
    }
}

//! The commands on data, against every form of value: pipelined, in transactions, from scripts, and blocking.
//! Whatever they leave behind must survive `DUMP`, a snapshot and the log.

use tutti_core::command::{Flag, Meta};
use tutti_core::commands::FAMILIES;

use super::fixtures::{self, EXTREME, Fixture, SMALL};
use super::grammar::Grammar;
use super::{Request, Round, pick, play, request};
use crate::harness::{Client, Value};

const CASES_PER_ROUND: usize = 300;
const REQUESTS_PER_CASE: usize = 30;

const PACKING_LIMITS: [&str; 10] = [
    "list-max-listpack-size",
    "set-max-intset-entries",
    "set-max-listpack-entries",
    "set-max-listpack-value",
    "hash-max-listpack-entries",
    "hash-max-listpack-value",
    "zset-max-listpack-entries",
    "zset-max-listpack-value",
    "stream-node-max-entries",
    "hll-sparse-max-bytes",
];

const COPY_BY_DUMP: &str = "redis.call('del', KEYS[2]) redis.call('persist', KEYS[1])
    local payload = redis.call('dump', KEYS[1])
    if payload then redis.call('restore', KEYS[2], 0, payload) end";

fn declaration(name: &str) -> Option<&'static Meta> {
    let commands = FAMILIES.iter().flat_map(|family| family.commands);
    commands.map(|command| &command.meta).find(|meta| meta.name == name)
}

#[test]
fn commands_survive_any_arguments() {
    let args = ["--enable-debug-command", "yes", "--appendonly", "yes", "--appendfsync", "no"];
    play(2, &args, |round| {
        let client = &mut round.server.client();
        // It takes no arguments, and long.
        let is_wanted = |name: &str| declaration(name).is_some() && name != "pfselftest";
        let mut grammar = Grammar::of(&round.server, is_wanted);
        vary_settings(round, client);
        let fixtures: Vec<_> = SMALL.iter().chain(EXTREME).collect();
        [SMALL, EXTREME].into_iter().for_each(|some| fixtures::build(client, some));
        let dump =
            |fixture: &&Fixture| client.call(&["DUMP", fixture.key]).as_text().unwrap().1.into();
        grammar.payloads = fixtures.iter().map(dump).collect();

        for _ in 0..CASES_PER_ROUND {
            let chosen = round.rng.usize(..fixtures.len());
            let mut restore = request(&["RESTORE", fixtures[chosen].key, "0", "REPLACE"]);
            restore.insert(3, grammar.payloads[chosen].clone());
            if round.rng.u8(..4) > 0 {
                round.exchange(client, &[restore]);
            }
            play_case(round, client, &grammar, fixtures[chosen]);
            expect_a_true_dump(round, client, fixtures[chosen].key);
        }
        let errors = client.info("stats", "total_error_replies").parse::<usize>().unwrap();
        assert!(errors < CASES_PER_ROUND * REQUESTS_PER_CASE * 2 / 3, "most requests were refused");
        let reloads = [request(&["DEBUG", "LOADAOF"]), request(&["DEBUG", "RELOAD"])];
        assert_eq!(round.exchange(client, &reloads), [Value::ok(), Value::ok()]);
    });
}

fn vary_settings(round: &mut Round, client: &mut Client) {
    for name in PACKING_LIMITS {
        let limit = pick(&["0", "1", "3", "3", "128", "2147483647"], &mut round.rng);
        client.ok(&["CONFIG", "SET", name, limit]);
    }
    let events = pick(&["", "KEA"], &mut round.rng);
    client.ok(&["CONFIG", "SET", "notify-keyspace-events", events]);
    client.call(&["HELLO", ["2", "3"][round.rng.usize(..2)]]);
}

fn play_case(round: &mut Round, client: &mut Client, grammar: &Grammar, fixture: &Fixture) {
    let all: Vec<_> = grammar.commands.iter().collect();
    let suitable: Vec<_> = all.iter().copied().filter(|it| it.group == fixture.group).collect();
    let draw = |_| {
        let syntax = pick(if round.rng.u8(..4) == 0 { &all } else { &suitable }, &mut round.rng);
        let may_block = declaration(&syntax.name).unwrap().flags.contains(&Flag::Blocking);
        (grammar.request(syntax, fixture.key, &mut round.rng), may_block)
    };
    let drawn: Vec<_> = (0..REQUESTS_PER_CASE).map(draw).collect();
    let each_after = |start: &[&str]| -> Vec<Request> {
        drawn.iter().map(|(words, _)| [request(start), words.clone()].concat()).collect()
    };
    let mut waiters = Vec::new();
    let requests = match round.rng.u8(..10) {
        0 => each_after(&["COMMAND", "GETKEYSANDFLAGS"]),
        1..3 => each_after(&[
            "EVAL",
            "redis.setresp(2 + #ARGV % 2) return redis.pcall(unpack(ARGV))",
            "0",
        ]),
        // Few to a transaction, since one of the wrong length discards it.
        3..5 => each_after(&[])
            .chunks(4)
            .flat_map(|queued| [&[request(&["MULTI"])], queued, &[request(&["EXEC"])]].concat())
            .collect(),
        _ => {
            let (blocking, prompt): (Vec<_>, _) = drawn.into_iter().partition(|it| it.1);
            for (words, _) in blocking {
                let mut waiter = round.server.client();
                waiter.send_bytes(&round.record(&[words]));
                waiters.push(waiter);
            }
            prompt.into_iter().map(|(words, _)| words).collect()
        }
    };
    round.exchange(client, &requests);
    for waiter in waiters {
        assert!(waiter.finish().unwrap().len() <= 1);
    }
}

/// In a transaction, where time stands still.
fn expect_a_true_dump(round: &mut Round, client: &mut Client, key: &str) {
    let steps: [&[&str]; _] = [
        &["MULTI"],
        &["EVAL", COPY_BY_DUMP, "2", key, "copy"],
        &["DEBUG", "DIGEST-VALUE", key, "copy"],
        &["EXEC"],
    ];
    let replies = round.exchange(client, &steps.map(request));
    let [copied, digests] = replies[3].items() else { panic!("{replies:?}") };
    assert!(digests.items()[0] == digests.items()[1], "{key} came back changed: {copied}");
}

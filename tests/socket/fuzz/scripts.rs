//! Lua: every function that a script can see, and the analysis of which keys a script reaches.

use fastrand::Rng;

use super::{pick, play, request};
use crate::harness::Value;

const SCRIPTS_PER_ROUND: usize = 40;
const SOURCES_PER_ROUND: usize = 1500;

#[test]
fn libraries_survive_any_values() {
    play(2, &["--loglevel", "nothing"], |round| {
        let client = &mut round.server.client();
        client.call(&["HELLO", ["2", "3"][round.rng.usize(..2)]]);
        let digest = client.call(&["SCRIPT", "LOAD", include_str!("libraries.lua")]).text();
        for _ in 0..SCRIPTS_PER_ROUND {
            let seed = round.rng.u32(..1 << 31).to_string();
            let replies = round.exchange(client, &[request(&["EVALSHA", &digest, "0", &seed])]);
            assert!(matches!(replies[0], Value::Array(_)), "{}", replies[0]);
        }
    });
}

/// What a capital letter after `$` stands for. The first choice of each ends the recursion. No loop is endless, and no
/// error is swallowed.
#[rustfmt::skip]
const LUA: &[(char, &[&str])] = &[
    ('B', &["$C", "$S $B", "$S; $B", "$S --[==[ ]] ]==] $B", "$S -- $S\r$B"]),
    ('S', &[
        "$C", "local $N = $K", "local $N = $E", "local $N, $N = $E, $E", "$N = $E", "$N, $N = $E, $K", "$T[$E] = $E",
        "do $B end", "if $E then $B else $B end", "for $N = 1, #$T do $B end", "for $N, $N in ipairs($T) do $B break end",
        "repeat $B until true", "while $E do $B break end", "local f = function($N, ...) $B end f($E)",
        "local $T = {$E, $E}", "local $N = redis.call $N('get', $K)", "table.insert($T, 1, $E)", "table.sort($T)",
        "rawset($T, 1, $E)", "assert(pcall(function($N) $B end, $E))", "setmetatable($T, {__index = function() return $E end})",
    ]),
    ('C', &[
        "redis.call('get', KEYS[1])", "redis.call('get', $K)", "redis.call('mset', $K, $E, $K, $E)",
        "redis.call($E, $K)", "redis.call(ARGV[1], $K, $E)", "redis.call('del', unpack($T))",
        "redis.call('set', $K, unpack($T))", "redis['call']('\\103et', $K)", "server.call([[exists]], $K, $K)",
        "redis.call('sintercard', $E, $K, $E)", "redis.call('sort', $K, $E, $E)", "assert(pcall(redis.call, 'get', $K))",
    ]),
    ('K', &["KEYS[1]", "KEYS[2]", "KEYS[1]", "$N", "$N", "KEYS[$E]", "($K)", "$E and $K or $K", "$E"]),
    ('E', &[
        "1", "2", "0x1", "1e0", "'other'", "'store'", "nil", "$K", "$N", "ARGV[2]", "$T[$E]", "#$T", "$K .. ''", "not $E",
        "$E == $E", "{$E, a = $E}", "$C", "unpack($T)", "select(2, $E, $E)", "tostring($E)", "(function() $B end)()",
    ]),
    ('T', &["KEYS", "KEYS", "ARGV"]),
    ('N', &["a", "a", "b"]),
];

fn expand(text: &str, depth: usize, rng: &mut Rng) -> String {
    let mut pieces = text.split('$');
    let mut source = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let (_, choices) = LUA.iter().find(|(letter, _)| piece.starts_with(*letter)).unwrap();
        let choice = if depth == 0 { &choices[0] } else { pick(choices, rng) };
        source += &(expand(choice, depth.saturating_sub(1), rng) + &piece[1..]);
    }
    source
}

#[test]
fn no_script_reaches_beyond_what_was_proven() {
    play(1, &[], |round| {
        let client = &mut round.server.client();
        let mut successes = 0;
        for _ in 0..SOURCES_PER_ROUND {
            let source = expand("local a, b = KEYS[1], 'other' $S $B", 4, &mut round.rng);
            let command = pick(&["get", "exists", "rename"], &mut round.rng);
            let eval = request(&["EVAL", &source, "2", "first", "second", command, "other"]);
            let reply = round.exchange(client, &[eval]).remove(0);
            assert!(!reply.to_string().contains("reached beyond"), "{reply}");
            successes += usize::from(!matches!(reply, Value::Error(_)));
        }
        assert!(successes > SOURCES_PER_ROUND / 10, "only {successes} scripts ran to their end");
    });
}

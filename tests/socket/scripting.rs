//! Scripts among other clients: no script outlasts a kill, and their cache is bounded.

use crate::harness::{Client, Server, Value, assert_error, on_one_and_four_shards, wait_until};

const IMPATIENT: &[&str] = &["--busy-reply-threshold", "1"];
const SPIN: &str = "while true do end";
const KILLED: &str = "ERR Script killed by user with SCRIPT KILL...";

/// Sends a command whose script does not end. Requests that arrive in its first moment wait for it,
/// so the log says when others are refused.
fn occupy(server: &Server, command: &[&str]) -> Client {
    let warnings = || server.log().matches("BUSY").count();
    let (before, mut client) = (warnings(), server.client());
    client.send(command);
    wait_until("the server is busy", || warnings() > before);
    client
}

#[test]
fn nothing_in_a_script_outlasts_a_kill() {
    let scripts = [
        SPIN,
        "while true do pcall(spin) end",
        "xpcall(spin, spin)",
        "while true do coroutine.resume(coroutine.create(spin)) end",
        "coroutine.resume(coroutine.create(spin)) redis.call('set', 'k', 1)",
        "local function f(n) for i = 1, n do coroutine.wrap(f)(n - 1) end end f(50)",
        "local t = {} for i = 1, 60 do t = {t, t} end return t",
    ];
    on_one_and_four_shards(IMPATIENT, |server| {
        let mut other = server.client();
        for script in scripts.map(|script| format!("local function spin() {SPIN} end {script}")) {
            let mut slow = occupy(server, &["EVAL", &script, "0"]);
            for refused in other.pipeline(["GET k", "FUNCTION KILL", "FUNCTION STATS"]) {
                assert_error(refused, "BUSY Redis is busy running a script. You can only call SCR");
            }
            other.ok(&["SCRIPT", "KILL"]);
            assert_error(slow.read(), KILLED);
            assert_eq!(slow.call(&["EVAL", "return redis.call('dbsize')", "0"]), Value::Int(0));
        }
    });
}

#[test]
fn a_slow_function_is_named_and_can_be_killed() {
    let library = format!("#!lua name=lib\nredis.register_function('f', function() {SPIN} end)");
    on_one_and_four_shards(IMPATIENT, |server| {
        let mut other = server.client();
        assert_eq!(other.call(&["FUNCTION", "LOAD", &library]).text(), "lib");
        let mut slow = occupy(server, &["FCALL", "f", "1", "k"]);
        let stats = other.call(&["FUNCTION", "STATS"]).to_string();
        assert!(stats.contains(r#"["name" "f" "command" ["FCALL" "f" "1" "k"]"#), "{stats}");
        assert_error(other.call(&["SCRIPT", "KILL"]), "BUSY");
        other.ok(&["FUNCTION", "KILL"]);
        assert_error(slow.read(), KILLED);
    });
}

#[test]
fn the_script_that_was_used_longest_ago_is_evicted_unless_it_was_loaded() {
    on_one_and_four_shards(&[], |server| {
        let (mut client, mut other) = (server.client(), server.client());
        let mut digest_of = |script| client.call(&["SCRIPT", "LOAD", script]).text();
        let (used, unused) = (digest_of("return(1)"), digest_of("return(2)"));
        client.ok(&["SCRIPT", "FLUSH"]);
        let loaded = client.call(&["SCRIPT", "LOAD", "return 0"]).text();
        client.pipeline((1..=2).map(|number| format!("EVAL return({number}) 0")));
        assert_eq!(other.call(&["EVALSHA", &unused, "0"]), Value::Int(2));
        client.pipeline((3..=500).map(|number| format!("EVAL return({number}) 0")));
        assert_eq!(other.call(&["EVALSHA", &used, "0"]), Value::Int(1));
        client.pipeline(["EVAL return(501) 0"]);

        assert_error(other.call(&["EVALSHA", &unused, "0"]), "NOSCRIPT");
        assert_eq!(other.call(&["SCRIPT", "EXISTS", &used, &loaded]).to_string(), "[:1 :1]");
        assert_eq!(client.info("stats", "evicted_scripts"), "1");
    });
}

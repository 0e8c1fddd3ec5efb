//! `MIGRATE` between two servers. The transcripts have what needs only one.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::thread;

use crate::harness::{Client, Port, Program, Server, Value, assert_error, wait_until};

/// Runs `MIGRATE 127.0.0.1 port` with the rest of its words, of which `""` is an empty one.
pub fn migrate(client: &mut Client, port: u16, rest: &str) -> Value {
    let line = format!("MIGRATE 127.0.0.1 {port} {}", rest.replace("\"\"", ""));
    client.pipeline([line]).remove(0)
}

/// A source with four shards and a target, each with a client, and the target's port.
fn pair(source: &[&str], target: &[&str]) -> ([Server; 2], [Client; 2], u16) {
    let servers = [Server::start(4, source), Server::start(2, target)];
    let (clients, port) = (servers.each_ref().map(Server::client), servers[1].address().port());
    (servers, clients, port)
}

const REFUSED: &str = "ERR Target instance replied with error: ";

#[test]
fn keys_move_with_their_deadlines_and_stay_where_the_target_refuses_them() {
    let (_servers, [mut from, mut to], port) = pair(&[], &[]);
    from.pipeline(["SET a 1 EX 10000", "RPUSH b x y", "SET c 3", "SET d 4"]);
    to.pipeline(["SELECT 5", "SET c old"]);
    assert_eq!(migrate(&mut from, port, "none 5 9000"), Value::Simple("NOKEY".into()));
    let busy = migrate(&mut from, port, r#""" 5 9000 KEYS a none c b"#);
    assert_error(busy, &format!("{REFUSED}BUSYKEY"));
    assert_eq!(from.call(&["EXISTS", "a", "b"]), Value::Int(0));
    assert!((9000..=10000).contains(&to.call(&["TTL", "a"]).int()));
    assert_eq!(to.pipeline(["LLEN b", "GET c"]), [Value::Int(2), Value::bulk("old")]);

    assert_eq!(migrate(&mut from, port, "c 5 9000 COPY REPLACE"), Value::ok());
    assert_eq!([&mut from, &mut to].map(|it| it.call(&["GET", "c"]).text()), ["3", "3"]);
    assert_error(migrate(&mut from, port, "d 99 9000"), &format!("{REFUSED}ERR DB index"));
    assert_eq!([&mut from, &mut to].map(|it| it.call(&["EXISTS", "d"]).int()), [1, 0]);
    assert_eq!(from.info("stats", "migrate_cached_sockets"), "1");
}

#[test]
fn more_keys_than_fit_a_round_move_in_one_command() {
    let (_servers, [mut from, mut to], port) = pair(&[], &[]);
    let keys: Vec<_> = (0..1500).map(|number| number.to_string()).collect();
    from.pipeline(keys.iter().map(|key| format!("SET {key} {key}")));
    let moved = migrate(&mut from, port, &format!(r#""" 0 9000 KEYS {}"#, keys.join(" ")));
    assert_eq!(moved, Value::ok());
    assert_eq!([from.call(&["DBSIZE"]).int(), to.call(&["DBSIZE"]).int()], [0, 1500]);
}

#[test]
fn a_move_is_a_deletion_to_listeners_and_the_log_even_in_transactions_and_scripts() {
    let logging = ["--appendonly", "yes", "--notify-keyspace-events", "Eg"];
    let ([source, _target], [mut from, mut to], port) = pair(&logging, &[]);
    let mut listener = source.client();
    listener.call(&["SUBSCRIBE", "__keyevent@0__:del"]);
    from.ok(&["MSET", "a", "1", "b", "2", "c", "3", "stays", "4"]);
    assert_eq!(migrate(&mut from, port, "a 0 9000"), Value::ok());
    let queued = [format!("MIGRATE 127.0.0.1 {port} b 0 9000"), "EXISTS b".into()];
    assert_eq!(from.transaction(queued).items(), [Value::ok(), Value::Int(0)]);
    let script = format!("return redis.call('migrate', '127.0.0.1', {port}, KEYS[1], 0, 9000)");
    assert_error(from.call(&["EVAL_RO", &script, "1", "c"]), "ERR Write commands are not allowed");
    from.ok(&["EVAL", &script, "1", "c"]);
    assert_eq!([(); 3].map(|()| listener.read().items()[2].text()), ["a", "b", "c"]);
    assert_eq!(to.call(&["DBSIZE"]), Value::Int(3));
    let restarted = source.restart(2, &logging);
    assert_eq!(restarted.client().call(&["KEYS", "*"]).items(), [Value::bulk("stays")]);
}

#[test]
fn a_move_waits_for_a_pause_of_writes_to_end() {
    let ([source, _target], [mut from, mut to], port) = pair(&[], &[]);
    from.pipeline(["SET a 1", "CLIENT PAUSE 600000 WRITE"]);
    from.send(&["MIGRATE", "127.0.0.1", &port.to_string(), "a", "0", "9000"]);
    let mut other = source.client();
    wait_until("it is held", || other.info("clients", "blocked_clients") == "1");
    assert_eq!(to.call(&["DBSIZE"]), Value::Int(0));
    other.ok(&["CLIENT", "UNPAUSE"]);
    assert_eq!(from.read(), Value::ok());
}

#[test]
fn credentials_are_checked_each_time_and_never_shown() {
    let (_servers, [mut from, mut to], port) =
        pair(&["--slowlog-log-slower-than", "0"], &["--requirepass", "hush"]);
    to.pipeline(["AUTH hush", "ACL SETUSER mover on >hush2 ~* +@all"]);
    from.ok(&["MSET", "a", "1", "b", "2", "c", "3"]);
    assert_eq!(migrate(&mut from, port, "a 0 9000 AUTH hush"), Value::ok());
    assert_eq!(migrate(&mut from, port, r#""" 0 9000 AUTH2 mover hush2 KEYS b"#), Value::ok());
    assert_error(migrate(&mut from, port, "c 0 9000 AUTH hush3"), &format!("{REFUSED}WRONGPASS"));
    assert_error(migrate(&mut from, port, "c 0 9000"), &format!("{REFUSED}NOAUTH"));
    assert_eq!([from.call(&["DBSIZE"]).int(), to.call(&["DBSIZE"]).int()], [1, 2]);
    let log = from.call(&["SLOWLOG", "GET"]).to_string();
    assert!(log.contains("AUTH2") && !log.contains("hush") && !log.contains("mover"), "{log}");
}

#[test]
fn a_kept_connection_is_replaced_if_the_target_closed_it_and_closed_once_idle() {
    let (_servers, [mut from, mut to], port) = pair(&[], &[]);
    from.ok(&["MSET", "a", "1", "b", "2"]);
    assert_eq!(migrate(&mut from, port, "a 0 9000"), Value::ok());
    assert_eq!(to.call(&["CLIENT", "KILL", "TYPE", "normal"]), Value::Int(1));
    assert_eq!(migrate(&mut from, port, "b 0 9000"), Value::ok());
    wait_until("it is closed", || from.info("stats", "migrate_cached_sockets") == "0");
    wait_until("the target sees that", || to.info("clients", "connected_clients") == "1");
}

#[test]
fn keys_stay_unless_the_target_confirms_them() {
    for shards in [1, 4] {
        let source = Server::spawn(Program::Tutti { shards }, &[], |_| {}).ready();
        let mut from = source.client();
        from.ok(&["MSET", "a", "1", "b", "2"]);
        let closed = Port::reserve();
        let unreachable = migrate(&mut from, closed.address().port(), "a 0 9000");
        assert_error(unreachable, "IOERR error or timeout connecting");
        let to_itself = migrate(&mut from, source.address().port(), "a 0 50");
        assert_error(to_itself, "IOERR error or timeout reading");

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let target = thread::spawn(move || {
            let (mut socket, _) = listener.accept().unwrap();
            socket.write_all(b"+OK\r\nHTTP/1.1 400\r\n").unwrap();
            _ = socket.read_to_end(&mut Vec::new());
        });
        assert_error(migrate(&mut from, port, r#""" 0 9000 KEYS b a"#), "IOERR");
        target.join().unwrap();
        assert_eq!(from.call(&["KEYS", "*"]).items(), [Value::bulk("a")]);
    }
}

#[cfg(feature = "reference")]
#[test]
fn keys_go_to_redis_and_valkey_and_come_back() {
    for peer in [Program::Redis7, Program::Redis, Program::Valkey] {
        let tutti = Server::start(4, &["--enable-debug-command", "yes"]);
        let other = Server::spawn(peer, &[], |_| {}).ready();
        let (mut ours, mut theirs) = (tutti.client(), other.client());
        ours.pipeline(["SET s 1", "ZADD z 1 a", "HSET h a 1 b 2", "XADD x 1-1 f v"]);
        ours.pipeline(["XGROUP CREATE x g 0", "XGROUP CREATECONSUMER x g idle"]);
        if peer != Program::Redis7 {
            ours.call(&["HEXPIRE", "h", "9999", "FIELDS", "1", "a"]);
        }
        let (digest, all) = (ours.call(&["DEBUG", "DIGEST"]), r#""" 0 9000 KEYS s z h x"#);
        assert_eq!(migrate(&mut ours, other.address().port(), all), Value::ok(), "{peer:?}");
        assert_eq!(ours.call(&["DBSIZE"]), Value::Int(0));
        assert_eq!(migrate(&mut theirs, tutti.address().port(), all), Value::ok(), "{peer:?}");
        assert_eq!(ours.call(&["DEBUG", "DIGEST"]), digest, "{peer:?}");
    }
}

//! Full syncs that fail, overlap or meet a busy script, and streams that cannot be applied.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, SocketAddr};

use socket2::{Domain, Socket, Type};

use super::node::{Node, request};
use super::serving::load_library;
use crate::harness::{Client, PATIENCE, connect_socket, wait_until};

const ID: &str = "0123456789012345678901234567890123456789";
const MARK: &str = "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmm";
const KEY_RECORD: &[u8] = b"\x00\x03new\x01v";

/// A master that sends what a test tells it to.
struct MockMaster(Socket);

impl MockMaster {
    fn of(replica: &mut Node) -> Self {
        let socket = Socket::new(Domain::IPV4, Type::STREAM, None).unwrap();
        socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).unwrap();
        socket.listen(8).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let port = socket.local_addr().unwrap().as_socket().unwrap().port();
        replica.run(&[&format!("REPLICAOF 127.0.0.1 {port}")]);
        Self(socket)
    }

    /// Shakes hands as far as `PSYNC`, and returns the offset that it asks for.
    fn accept(&self) -> (Client, String) {
        let mut link = Client::over(self.0.accept().unwrap().0);
        loop {
            match link.read().items() {
                [name, _, next] if name.text() == "PSYNC" => return (link, next.text()),
                _ => link.send_bytes(b"+OK\r\n"),
            }
        }
    }
}

/// An RDB file without a checksum.
fn snapshot(records: &[u8]) -> Vec<u8> {
    [b"REDIS0010", KEY_RECORD, records, b"\xff", &[0; 8]].concat()
}

fn full_sync(snapshot: &[u8], has_mark: bool) -> Vec<u8> {
    let (size, end) =
        if has_mark { (format!("EOF:{MARK}"), MARK) } else { (snapshot.len().to_string(), "") };
    [format!("\n+FULLRESYNC {ID} 1000\r\n\n\n${size}\r\n").as_bytes(), snapshot, end.as_bytes()]
        .concat()
}

fn stream(lines: &[&str]) -> Vec<u8> {
    lines.iter().flat_map(|line| request(line)).collect()
}

#[test]
fn a_transfer_that_fails_leaves_the_old_data() {
    let good = snapshot(b"");
    let cases = [
        ([b"REDIS0099", &good[9..]].concat(), "version 99"),
        (b"<html>Not Found</html>".into(), "not an RDB file"),
        ([&good[..good.len() - 1], b"\x01"].concat(), "checksum"),
        (snapshot(b"\xfe\x20"), "database 32"),
        (snapshot(b"\x10\x04hash\x04junk"), "key \"hash\""),
        (snapshot(b"\x07\x04json\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x00"), "key \"json\""),
        (snapshot(b"\xf5\x0f#!lua name=l\nx("), "compiling"),
    ];
    for writes in [&["DEBUG POPULATE 20"][..], &[]] {
        let mut replica = Node::tutti(2, "");
        replica.run(&[writes, &[&load_library("old")]].concat());
        let old = replica.digest();
        for has_mark in [true, false] {
            let whole = full_sync(&good, has_mark);
            let cut_short =
                [1, 12].map(|missing| (whole[..whole.len() - missing].to_vec(), "is down"));
            let faulty = cases.iter().map(|(bytes, why)| (full_sync(bytes, has_mark), *why));
            for (bytes, why) in faulty.chain(cut_short) {
                let (logged, master) = (replica.server.log().len(), MockMaster::of(&mut replica));
                let (mut link, _) = master.accept();
                link.send_bytes(&bytes);
                assert_eq!(link.finish().unwrap(), [], "{why}");
                wait_until(why, || replica.server.log()[logged..].contains(why));
                assert_eq!(replica.digest(), old, "{why}");
                replica.says("FCALL_RO old 0", ":7");
                replica.run(&["REPLICAOF NO ONE"]);
            }
        }
        let master = MockMaster::of(&mut replica);
        let (mut link, _) = master.accept();
        link.send_bytes(&full_sync(&good, true));
        link.hears(r#"["REPLCONF" "ACK" "1000"]"#);
        replica.says("KEYS *", r#"["new"]"#);
        replica.says("FUNCTION LIST", "[]");
    }
}

#[test]
fn a_promotion_during_a_transfer_keeps_the_old_data() {
    let mut replica = Node::tutti(2, "");
    replica.run(&["SET old v"]);
    let master = MockMaster::of(&mut replica);
    let ((mut link, _), bytes) = (master.accept(), full_sync(&snapshot(b""), false));
    link.send_bytes(&bytes[..bytes.len() - 1]);
    replica.await_field("master_sync_left_bytes", "1");
    replica.says("GET old", "\"v\"");
    replica.run(&["REPLICAOF NO ONE"]);
    assert_eq!(link.try_read().unwrap(), None);
    replica.says("KEYS *", r#"["old"]"#);
}

#[test]
fn the_stream_goes_on_from_before_what_was_cut_off_or_cannot_be_applied() {
    let mut replica = Node::tutti(3, "");
    let master = MockMaster::of(&mut replica);
    let (mut link, _) = master.accept();
    let (whole, open) = (stream(&["SELECT 2", "INCR n"]), stream(&["MULTI", "SELECT 3", "INCR n"]));
    link.send_bytes(
        &[&full_sync(&snapshot(b""), false), &whole, &open, &b"*1\r\n$4\r\nEX"[..]].concat(),
    );
    let offset = 1000 + whole.len();
    replica.await_field("slave_repl_offset", &offset.to_string());
    let digest = replica.digest();
    link.finish().unwrap();

    let unknown = ["MULTI", "INCR n", "JSON.SET doc $ 1", "EXEC", "INCR n"];
    for lines in [&unknown[..], &["SELECT 99", "INCR n"]] {
        let (mut link, next) = master.accept();
        assert_eq!(next, (offset + 1).to_string());
        link.send_bytes(&[&b"+CONTINUE\r\n"[..], &stream(lines)].concat());
        while link.try_read().unwrap().is_some() {}
        assert_eq!(replica.digest(), digest);
    }
    assert_eq!(replica.number("unexpected_error_replies"), 2);
    assert!(replica.server.log().contains("JSON.SET"));
    replica.run(&["SELECT 2"]);
    let (mut link, _) = master.accept();
    link.send_bytes(&[&b"+CONTINUE\r\n"[..], &request("INCR n")].concat());
    replica.comes_to_say("GET n", "\"2\"");
}

#[test]
fn replicas_that_come_during_a_full_sync_get_the_writes_since_its_cut() {
    let mut master = Node::tutti(2, "--rdb-key-save-delay 1000");
    master.run(&["DEBUG POPULATE 400"]);
    let mut replicas = [1, 2, 3].map(|shards| Node::tutti(shards, ""));
    for (number, replica) in replicas.iter_mut().enumerate() {
        replica.run(&["SET old v"]);
        replica.follow(&master);
        master.await_field("sync_full", &(number + 1).to_string());
        master.run(&["INCR n", &format!("APPEND key:{number} more"), "SWAPDB 0 1"]);
    }
    replicas.iter_mut().for_each(|replica| replica.assert_copy_of(&mut master));
    assert_eq!(master.syncs(), [3, 0]);
}

#[test]
fn a_filter_leaves_out_the_keys_and_an_empty_one_the_functions_too() {
    let mut master = Node::tutti(2, "");
    master.run(&["SET treasure v", &load_library("lore")]);
    for (filter, expected) in [("functions", [false, true]), (r#""""#, [false, false])] {
        let wishes = format!("REPLCONF rdb-only 1 rdb-filter-only {filter}");
        let (mut link, mut answer) = (connect_socket(master.server.address()).unwrap(), Vec::new());
        link.write_all(&stream(&[&wishes, "SYNC"])).unwrap();
        link.read_to_end(&mut answer).unwrap();
        let answer = String::from_utf8_lossy(&answer);
        assert!(answer.starts_with("+OK") && answer.contains("REDIS"), "{answer}");
        assert_eq!(["treasure", "lore"].map(|name| answer.contains(name)), expected);
    }
}

const PROMPTLY_BUSY: &str = "--busy-reply-threshold 10";

/// Runs `meanwhile` while an endless script keeps a node busy.
fn while_busy(node: &mut Node, meanwhile: impl FnOnce()) {
    let mut runner = node.server.client();
    runner.post(r#"EVAL_RO "while true do end" 0"#);
    node.comes_to_say("DBSIZE", "-BUSY");
    meanwhile();
    node.run(&["SCRIPT KILL"]);
    runner.hears("-ERR Script killed");
}

#[test]
fn a_busy_script_on_the_master_only_delays_a_sync() {
    let (mut master, mut replica) = (Node::tutti(2, PROMPTLY_BUSY), Node::tutti(1, ""));
    master.run(&["DEBUG POPULATE 3000", "CONFIG SET rdb-key-save-delay 100"]);
    let place = master.place();
    while_busy(&mut master, || {
        replica.run(&[&format!("REPLICAOF {place}")]);
        wait_until("it is refused", || replica.server.log().contains("BUSY"));
    });
    master.await_field("sync_full", "1");
    while_busy(&mut master, || {});
    replica.assert_copy_of(&mut master);
    assert_eq!(master.syncs(), [1, 0]);
}

#[test]
fn a_busy_script_on_the_replica_only_delays_the_snapshot_and_the_stream() {
    for shards in [1, 3] {
        let mut replica = Node::tutti(shards, PROMPTLY_BUSY);
        replica.run(&["SET old v"]);
        let master = MockMaster::of(&mut replica);
        let (mut link, _) = master.accept();
        let sync = [full_sync(&snapshot(b""), false), request("INCR n")].concat();
        for (bytes, count) in [(sync, "\"1\""), (request("INCR n"), "\"2\"")] {
            while_busy(&mut replica, || link.send_bytes(&bytes));
            replica.comes_to_say("GET n", count);
        }
        replica.says("MGET old new", r#"[nil "v"]"#);
    }
}

#[cfg(feature = "reference")]
#[test]
fn redis_cli_downloads_a_snapshot_that_redis_loads() {
    use crate::folders::guide::run_script;
    use crate::folders::{contents, sample};
    use crate::harness::{Folder, Program, Server};

    let mut master = Node::tutti(3, "");
    sample::write(&mut master, "a");
    let all = contents::of(&master.server);
    let libraries = format!("{}\n", all.lines().next().unwrap());
    for (option, expected) in [("--rdb", all), ("--functions-rdb", libraries)] {
        let folder = Folder::new();
        let script = format!(r#""$CLI" -h 127.0.0.1 -p {} {option} dump.rdb"#, master.port());
        run_script(&script, |shell| shell.current_dir(&folder));
        contents::assert_same(
            &Server::spawn_in(&folder, Program::Redis, &[], |_| {}).ready(),
            &expected,
        );
    }
    master.await_field("connected_slaves", "0");
    assert_eq!(master.number("repl_backlog_active"), 0);
}

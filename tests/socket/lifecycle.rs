//! Starting and stopping, and what the server does by itself in between.

use std::process::Command;

use rustix::process::{Signal, kill_process};

use crate::harness::{Client, Program, Server, Value, on_one_and_four_shards, wait_until};

#[test]
fn a_second_server_on_the_same_port_fails_clearly() {
    on_one_and_four_shards(&[], |first| {
        let port = first.address().port().to_string();
        let mut second = Server::spawn(Program::under_test(4), &["--port", &port], |_| {});
        assert_eq!(second.wait_for_exit().code(), Some(1));
        assert!(
            second
                .log()
                .lines()
                .any(|line| line.contains(&port) && line.contains("already in use"))
        );
        assert!(first.client().is_served());
    });
}

#[test]
fn signals_and_shutdown_end_the_server_cleanly() {
    for shards in [1, 4] {
        for signal in [Some(Signal::TERM), Some(Signal::INT), None] {
            let mut server = Server::start(shards, &["--unixsocket", "server.sock"]);
            let (mut client, mut unfinished) = (server.client(), server.client());
            client.ok(&["SET", "k", "v"]);
            unfinished.send_bytes(b"*2\r\n$3\r\nGET\r\n");
            match signal {
                Some(signal) => kill_process(server.pid(), signal).unwrap(),
                None => client.send_bytes(b"SHUTDOWN\r\n"),
            }
            assert_eq!(client.try_read().unwrap(), None, "{signal:?}");
            assert_eq!(server.wait_for_exit().code(), Some(0), "{signal:?}");
            assert!(!server.folder().join("server.sock").exists(), "{signal:?}");
        }
    }
}

#[test]
fn a_server_can_restart_at_once_on_its_port() {
    let mut first = Server::start(4, &[]);
    let mut client = first.client();
    client.send_bytes(b"SHUTDOWN NOSAVE\r\n");
    assert!(first.wait_for_exit().success());
    // The server hung up first, so its side of this connection lingers on the port.
    assert_eq!(client.finish().unwrap(), []);
    let _second = Server::spawn(
        Program::under_test(4),
        &["--port", &first.address().port().to_string()],
        |_| {},
    );
    wait_until("the port is served again", || {
        Client::connect(first.address()).is_ok_and(|mut client| client.is_served())
    });
}

#[test]
fn help_and_version_print_and_exit() {
    let print = |option| {
        let output =
            Command::new(Program::Tutti { shards: 1 }.path()).arg(option).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let (help, version) = (print("--help"), print("--version"));
    assert!(
        ["tutti-server", "shards", "io-driver"].iter().all(|word| help.contains(word)),
        "{help}"
    );
    assert!(version.contains("tutti") && version.contains(env!("CARGO_PKG_VERSION")), "{version}");
}

#[test]
fn lapsed_keys_go_without_being_touched() {
    on_one_and_four_shards(&[], |server| {
        let mut client = server.client();
        for database in ["0", "9"] {
            client.ok(&["SELECT", database]);
            client.pipeline(["SET lasting v", "SET distant v EX 100000"]);
            client.pipeline(
                (0..5000).map(|number| format!("SET {number} v PX {}", 1 + number % 200)),
            );
        }
        for database in ["0", "9"] {
            client.ok(&["SELECT", database]);
            wait_until("only two keys are left", || client.call(&["DBSIZE"]) == Value::Int(2));
            assert_eq!(client.call(&["EXISTS", "lasting", "distant"]), Value::Int(2));
        }
    });
}

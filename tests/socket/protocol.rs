//! The wire protocol: however requests are cut up or malformed, and however slowly replies are read.

use std::fs;
use std::net::{Ipv6Addr, SocketAddr};

use socket2::SockAddr;

use crate::harness::{Client, Program, Server, Value, encode, on_one_and_four_shards};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// Bytes in which a misplaced or repeated block shows: the period divides no buffer's size.
fn patterned(length: usize) -> Vec<u8> {
    let mut bytes = Vec::from_iter(0..=250).repeat(length.div_ceil(251));
    bytes.truncate(length);
    bytes
}

#[test]
fn requests_may_be_split_at_any_byte() {
    let array = encode(&["SET", "key", "*1\r\n$4\r\nPING"]);
    let requests =
        [&array, b"\r\n*0\r\nECHO \"a b\"\r\n*-1\r\n".as_slice(), &encode(&["MGET", "key", ""])]
            .concat();
    let replies = [
        Value::ok(),
        Value::bulk("a b"),
        Value::Array(vec![Value::bulk("*1\r\n$4\r\nPING"), Value::Nil]),
    ];
    on_one_and_four_shards(&[], |server| {
        let (mut client, mut bystander) = (server.client(), server.client());
        let halves = (1..requests.len()).map(|at| vec![&requests[..at], &requests[at..]]);
        for pieces in halves.chain([requests.chunks(1).collect()]) {
            for piece in &pieces {
                client.send_bytes(piece);
                // A round trip gives the server a turn in which to read the piece by itself.
                assert!(bystander.is_served());
            }
            assert_eq!(
                [client.read(), client.read(), client.read()],
                replies,
                "first piece: {}",
                pieces[0].len()
            );
        }
    });
}

#[test]
fn inline_commands_are_split_into_words() {
    let server = Server::start(1, &[]);
    let mut client = server.client();
    for (line, word) in [
        ("ECHO plain\r\n", "plain"),
        ("ECHO newline-only\n", "newline-only"),
        (" \t ECHO \t spaced  \r\n", "spaced"),
        ("ECHO \"\"\r\n", ""),
        ("ECHO \"two words\"\r\n", "two words"),
        ("ECHO joined\" to quotes\"\r\n", "joined to quotes"),
        (concat!(r#"ECHO "\x41\n\r\t\b\a\\\"""#, "\r\n"), "A\n\r\t\x08\x07\\\""),
        (concat!(r#"ECHO "\q\xZZ""#, "\r\n"), "qxZZ"),
        (concat!(r#"ECHO 'it\'s "\n"'"#, "\r\n"), r#"it's "\n""#),
    ] {
        client.send_bytes(line.as_bytes());
        assert_eq!(client.read(), Value::bulk(word), "{line:?}");
    }
}

#[test]
fn empty_requests_get_no_reply() {
    on_one_and_four_shards(&[], |server| {
        for nothing in ["\r\n", "\n", " \t \r\n", "*0\r\n", "*-1\r\n", "*-5\r\n"] {
            let mut client = server.client();
            client.send_bytes(format!("{nothing}PING\r\n{nothing}").as_bytes());
            assert_eq!(client.finish().unwrap(), [Value::pong()], "{nothing:?}");
        }
    });
}

#[test]
fn malformed_input_gets_an_error_and_closes_only_its_connection() {
    let ended = |input: &str| format!("{input}\r\nSET after 1\r\n");
    let endless = |start: &str| format!("{start}{}", "1".repeat(200 * KIB));
    let mut cases = vec![
        (ended("*"), "invalid multibulk length"),
        (ended("*x"), "invalid multibulk length"),
        (ended("*+1"), "invalid multibulk length"),
        (ended("*01"), "invalid multibulk length"),
        (ended("*2147483648"), "invalid multibulk length"),
        (ended("*99999999999999999999"), "invalid multibulk length"),
        (ended("*1\r\n:1"), "expected '$', got ':'"),
        (ended("*1\r\n*1"), "expected '$', got '*'"),
        (ended("*1\r\n"), "expected '$', got ' '"),
        (ended("*2\r\n$4\r\nECHO\r\nhello"), "expected '$', got 'h'"),
        (ended("*1\r\n$"), "invalid bulk length"),
        (ended("*1\r\n$x"), "invalid bulk length"),
        (ended("*1\r\n$-1"), "invalid bulk length"),
        (ended("*1\r\n$04"), "invalid bulk length"),
        (ended("*1\r\n$536870913"), "invalid bulk length"),
        (ended("*1\r\n$99999999999999999999"), "invalid bulk length"),
        (ended("ECHO \"open"), "unbalanced quotes in request"),
        (ended("ECHO 'open"), "unbalanced quotes in request"),
        (ended("ECHO \"a\"b"), "unbalanced quotes in request"),
        (endless("ECHO "), "too big inline request"),
        (endless("*"), "too big mbulk count string"),
    ];
    // Redis 8.8 goes on buffering this one.
    if Program::under_test(1) != Program::Redis {
        cases.push((endless("*1\r\n$"), "too big bulk count string"));
    }
    on_one_and_four_shards(&[], |server| {
        let mut bystander = server.client();
        for (input, error) in &cases {
            let mut client = server.client();
            // The server may hang up before it has taken all of an endless line.
            let _ =
                client.try_send_bytes(format!("MSET a 1 b 2 c 3\r\nGET b\r\n{input}").as_bytes());
            let error = Value::Error(format!("ERR Protocol error: {error}").into());
            for expected in [Some(Value::ok()), Some(Value::bulk("2")), Some(error), None] {
                assert_eq!(
                    client.try_read().map_err(|error| error.to_string()),
                    Ok(expected),
                    "{input:.40}"
                );
            }
            assert_eq!(bystander.call(&["EXISTS", "after"]), Value::Int(0), "{input:.40}");
        }
    });
}

/// Otherwise a web page could have a browser post commands to a server on its machine.
#[test]
fn the_body_of_an_http_request_is_not_run() {
    let server = Server::start(1, &[]);
    for head in ["POST / HTTP/1.1\r\n", "PUT / HTTP/1.1\r\nHost: localhost\r\n"] {
        let mut client = server.client();
        client.send_bytes(format!("{head}\r\nSET posted 1\r\n").as_bytes());
        while client.try_read().unwrap().is_some() {}
        assert_eq!(server.client().call(&["EXISTS", "posted"]), Value::Int(0), "{head:?}");
    }
}

#[test]
fn a_half_closed_connection_gets_replies_to_its_whole_requests() {
    on_one_and_four_shards(&[], |server| {
        let mut client = server.client();
        client.send_bytes(&b"INCR n\r\n".repeat(1000));
        client.send_bytes(b"RENAME n m\r\n*2\r\n$3\r\nDEL\r\n$1\r\nm");
        let replies: Vec<_> = (1..=1000).map(Value::Int).chain([Value::ok()]).collect();
        assert_eq!(client.finish().unwrap(), replies);
        assert_eq!(server.client().call(&["GET", "m"]), Value::bulk("1000"));
    });
}

#[test]
fn a_client_may_send_everything_before_it_reads_anything() {
    // In each direction this is more than the kernel's buffers hold.
    let (rounds, filler) = (16_000, "x".repeat(4 * KIB));
    on_one_and_four_shards(&[], |server| {
        let lines = (0..rounds)
            .flat_map(|round| [format!("ECHO {filler}"), format!("INCR n{}", round % 16)]);
        let replies = server.client().pipeline(lines);
        for (round, pair) in (0..).zip(replies.chunks(2)) {
            assert_eq!(pair, [Value::bulk(filler.as_str()), Value::Int(round / 16 + 1)]);
        }
    });
}

#[test]
fn a_client_that_does_not_read_stalls_nobody() {
    let value = patterned(MIB);
    on_one_and_four_shards(&[], |server| {
        let [mut slow, mut vanishing] = [(); 2].map(|()| server.client());
        slow.ok(&[b"SET".as_slice(), b"big", &value]);
        for client in [&mut slow, &mut vanishing] {
            client.send_bytes(&b"GET big\r\n".repeat(64));
            assert!(client.read() == Value::bulk(value.clone()));
        }
        // Enough connections that some share a worker with each of the two.
        let mut others: Vec<_> = (0..8).map(|_| server.client()).collect();
        for other in &mut others {
            assert_eq!(
                other.pipeline(["STRLEN big", "MSET a 1 b 2 c 3"]),
                [Value::Int(MIB as i64), Value::ok()]
            );
        }
        drop(vanishing);
        assert!((1..64).all(|_| slow.read() == Value::bulk(value.clone())));
        assert!(others.iter_mut().all(Client::is_served));
    });
}

#[test]
fn keys_and_values_may_be_any_bytes_of_any_length() {
    let around_powers_of_two =
        (0..=22).flat_map(|power| [-1, 0, 1].map(|step| ((1 << power) + step) as usize));
    let texts: Vec<_> = around_powers_of_two.map(patterned).collect();
    on_one_and_four_shards(&[], |server| {
        let mut client = server.client();
        for text in &texts {
            client.ok(&[b"SET".as_slice(), text, text]);
        }
        for text in &texts {
            assert!(
                client.call(&[b"GET".as_slice(), text]) == Value::bulk(text.clone()),
                "{} bytes",
                text.len()
            );
        }
    });
}

#[test]
fn a_command_may_have_very_many_arguments() {
    let keys: Vec<_> = (0..50_000).map(|number| number.to_string()).collect();
    let pairs: Vec<_> = keys.iter().map(|key| format!("{key} {key}")).collect();
    on_one_and_four_shards(&[], |server| {
        let lines = [("MSET", &pairs), ("MGET", &keys), ("DEL", &keys)]
            .map(|(name, rest)| format!("{name} {}", rest.join(" ")));
        let values = Value::Array(keys.iter().cloned().map(Value::bulk).collect());
        assert!(server.client().pipeline(lines) == [Value::ok(), values, Value::Int(50_000)]);
    });
}

#[test]
fn a_value_may_have_512_megabytes_and_no_more() {
    let server = Server::start(4, &[]);
    let (mut client, value) = (server.client(), patterned(512 * MIB));
    client.send_bytes(format!("*3\r\n$3\r\nSET\r\n$3\r\nbig\r\n${}\r\n", value.len()).as_bytes());
    client.send_bytes(&value);
    client.send_bytes(b"\r\n");
    assert_eq!(client.read(), Value::ok());
    let refusal = "-ERR string exceeds maximum allowed size (proto-max-bulk-len)";
    assert_eq!(client.call(&["APPEND", "big", "x"]).to_string(), refusal);
    assert!(client.call(&["GET", "big"]) == Value::Bulk(value));
}

#[test]
fn an_announced_length_reserves_no_memory() {
    on_one_and_four_shards(&[], |server| {
        let bytes = |field: &str| {
            let status =
                fs::read_to_string(format!("/proc/{}/status", server.pid().as_raw_pid())).unwrap();
            let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
            line.trim_end_matches("kB").trim().parse::<usize>().unwrap() * KIB
        };
        let mut clients: Vec<_> = (0..32).map(|_| server.client()).collect();
        assert!(clients.iter_mut().all(Client::is_served));
        let (resident, mapped) = (bytes("VmRSS:"), bytes("VmSize:"));
        for (client, announcement) in
            clients.iter_mut().zip(["*2\r\n$536870912\r\n", "*2147483647\r\n"].repeat(16))
        {
            // One segment carries both, so the reply shows that the server has read the announcement.
            client.send_bytes(format!("PING\r\n{announcement}").as_bytes());
            assert_eq!(client.read(), Value::pong());
            client.send_bytes(b"$1\r\nx\r\n");
        }
        assert!((0..8).all(|_| server.client().is_served()));
        assert!(bytes("VmRSS:") < resident + 64 * MIB);
        // Redis maps the announced 8 GB without touching them.
        assert!(bytes("VmSize:") < mapped + 512 * MIB || Program::under_test(1) == Program::Redis);
    });
}

#[test]
fn ipv4_ipv6_and_unix_sockets_reach_the_same_data() {
    on_one_and_four_shards(
        &["--bind", "127.0.0.1", "::1", "--unixsocket", "server.sock"],
        |server| {
            let ipv6 = SocketAddr::from((Ipv6Addr::LOCALHOST, server.address().port()));
            let unix = SockAddr::unix(server.folder().join("server.sock")).unwrap();
            for (count, address) in (1..).zip([server.address().into(), ipv6.into(), unix]) {
                assert_eq!(
                    Client::connect(address).unwrap().call(&["INCR", "visits"]),
                    Value::Int(count)
                );
            }
        },
    );
}

#[test]
fn what_follows_quit_is_taken_from_a_client_that_is_yet_to_read() {
    let (value, ping) = (patterned(32 * MIB), encode(&["PING"]));
    let pings = MIB / ping.len();
    let requests =
        [encode(&["GET", "big"]), ping.repeat(pings), encode(&["QUIT"]), ping.repeat(32 * pings)];
    on_one_and_four_shards(&[], |server| {
        let mut client = server.client();
        client.ok(&[b"SET".as_slice(), b"big", &value]);
        client.send_bytes(&requests.concat());
        assert!(client.read() == Value::bulk(value.clone()));
    });
}

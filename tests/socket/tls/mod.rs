//! TLS: who may connect, what flows, and what a change of settings does.
//!
//! The client takes an end of the stream without `close_notify` as an error, so each `None` proves one.

pub mod certificates;

use std::fs;
use std::io::{self, Read, Write};
use std::sync::Arc;

use certificates::{Authority, TlsStream, connect};
use rustls::version::{TLS12, TLS13};
use rustls::{ALL_VERSIONS, CipherSuite, ClientConfig, HandshakeKind, ProtocolVersion};

use crate::harness::{
    Client, Port, Program, Server, Value, assert_error, connect_socket, encode, wait_until,
};
use crate::migrate::migrate;

/// A server with a TLS port beside its plain one.
struct Secured {
    server: Server,
    port: Port,
    authority: Authority,
}

impl Secured {
    fn spawn(args: &[&str]) -> Self {
        let (port, authority) = (Port::reserve(), Authority::new("ours"));
        let files =
            "--tls-cert-file server.crt --tls-key-file server.key --tls-ca-cert-file ca.crt";
        let options = format!("--tls-port {} {files}", port.number());
        let args: Vec<_> = options.split(' ').chain(args.iter().copied()).collect();
        let server = Server::spawn(Program::Tutti { shards: 2 }, &args, |command| {
            let folder = command.get_current_dir().unwrap();
            authority.save(&folder.join("ca.crt"));
            authority.issue("server").save(folder, "server");
        });
        Self { server, port, authority }
    }

    fn start(args: &[&str]) -> Self {
        let spawned = Self::spawn(args);
        Self { server: spawned.server.ready(), ..spawned }
    }

    fn trusted(&self) -> Arc<ClientConfig> {
        self.authority.client(Some(&self.authority.issue("client")), ALL_VERSIONS)
    }

    fn client(&self) -> Client {
        Client::over(connect(self.port.address(), &self.trusted()))
    }

    /// A connection that has had one `PING` answered.
    fn ping(&self, settings: &Arc<ClientConfig>) -> io::Result<TlsStream> {
        let (mut stream, mut reply) = (connect(self.port.address(), settings), [0; 7]);
        stream.write_all(b"PING\r\n")?;
        stream.read_exact(&mut reply)?;
        assert_eq!(&reply, b"+PONG\r\n");
        Ok(stream)
    }

    fn set(&self, pairs: &[&str]) -> Value {
        self.server.client().call(&[&["CONFIG", "SET"], pairs].concat())
    }

    fn wait_for_no_other_client(&self) {
        let mut client = self.server.client();
        wait_until("the others are gone", || client.info("clients", "connected_clients") == "1");
    }
}

#[test]
fn both_ports_serve_the_same_data_and_tls_ends_cleanly() {
    let secured = Secured::start(&[]);
    let (mut plain, mut blocked, mut subscriber) =
        (secured.server.client(), secured.client(), secured.client());
    subscriber.call(&["SUBSCRIBE", "news"]);
    blocked.send(&["BLPOP", "list", "0"]);
    plain.pipeline(["PUBLISH news hello", "RPUSH list item"]);
    assert_eq!(subscriber.read().items()[2].text(), "hello");
    assert_eq!(blocked.read().items()[1].text(), "item");

    blocked.ok(&["QUIT"]);
    assert_eq!(blocked.try_read().unwrap(), None);
    let mut leaving = secured.client();
    leaving.send_bytes(b"PING\r\nPING\r\nGET cut-sho");
    assert_eq!(leaving.finish().unwrap(), [Value::pong(), Value::pong()]);
}

#[test]
fn large_values_and_deep_pipelines_arrive_whole() {
    let secured = Secured::start(&[]);
    let mut client = secured.client();
    let value: String = (0..600_000).map(|number| format!("{number},")).collect();
    client.ok(&["SET", "large", &value]);
    let replies = client.pipeline(["GET large", "GETRANGE large 0 9", "MGET large none large"]);
    assert!(replies[0].text() == value && replies[2].items()[2].text() == value);
    assert_eq!(replies[1].text(), "0,1,2,3,4,");
    let counts = client.pipeline(vec!["INCR count"; 50_000]);
    assert!(counts.into_iter().eq((1..=50_000).map(Value::Int)));
}

#[test]
fn replies_that_are_not_read_stay_unencrypted_and_hold_up_nobody() {
    const COPIES: usize = 64;
    let secured = Secured::start(&[]);
    let (mut slow, mut other) = (secured.client(), secured.client());
    let value = "x".repeat(1 << 20);
    slow.ok(&["SET", "k", &value]);
    let allocated = |client: &mut Client| client.info("memory", "used_memory").parse::<usize>();
    let before = allocated(&mut other).unwrap();

    slow.send_bytes(
        &[encode(&[&["MGET"][..], &["k"; COPIES]].concat()), encode(&["INCR", "ran"])].concat(),
    );
    wait_until("the reply is built", || other.call(&["EXISTS", "ran"]) == Value::Int(1));
    assert!(allocated(&mut other).unwrap() < before + COPIES * value.len() / 4);
    assert!(slow.read().items().iter().filter(|copy| copy.text() == value).count() == COPIES);
    assert_eq!(slow.read(), Value::Int(1));
}

#[test]
fn reading_pauses_and_resumes_without_loss() {
    let secured = Secured::start(&["--enable-debug-command", "yes"]);
    let mut client = secured.client();
    // Each exclusive step takes a turn, in which far more arrives than is routed.
    let append = format!("APPEND log {}", "x".repeat(8000));
    let replies = client.pipeline(["DEBUG SLEEP 0", &append].repeat(500));
    assert_eq!(replies.last(), Some(&Value::Int(500 * 8000)));
}

#[test]
fn client_certificates_are_checked_as_asked() {
    let secured = Secured::start(&[]);
    let (ours, foreign) = (secured.authority.issue("a"), Authority::new("foreign").issue("b"));
    for (mode, served) in
        [("yes", [true, false, false]), ("optional", [true, true, false]), ("no", [true; 3])]
    {
        assert_eq!(secured.set(&["tls-auth-clients", mode]), Value::ok());
        for version in [&TLS12, &TLS13] {
            let settings = [Some(&ours), None, Some(&foreign)]
                .map(|it| secured.authority.client(it, &[version]));
            assert_eq!(settings.map(|it| secured.ping(&it).is_ok()), served, "{mode} {version:?}");
        }
    }
    secured.wait_for_no_other_client();
}

#[test]
fn a_certificate_logs_in_the_user_that_it_names() {
    let secured = Secured::start(&["--user app on +@all", "--user retired off +@all"]);
    let who = |name, version| {
        let settings = secured.authority.client(Some(&secured.authority.issue(name)), &[version]);
        let [fresh, resumed] = [(); 2].map(|()| {
            Client::over(connect(secured.port.address(), &settings)).call(&["ACL", "WHOAMI"])
        });
        assert_eq!(fresh, resumed);
        fresh.to_string()
    };
    assert_eq!(who("app", &TLS13), "\"default\"");
    secured.set(&["tls-auth-clients-user", "CN", "requirepass", "secret"]);
    for version in [&TLS12, &TLS13] {
        assert_eq!(who("app", version), "\"app\"");
        for name in ["retired", "nobody", "App", "app\0"] {
            assert!(who(name, version).starts_with("-NOAUTH"), "{name}");
        }
    }
}

#[test]
fn a_folder_of_authorities_counts_only_hashed_names() {
    let secured = Secured::start(&[]);
    let (folder, others) = (secured.server.folder().join("cas"), ["a", "b"].map(Authority::new));
    fs::create_dir(&folder).unwrap();
    others[0].save(&folder.join("0123abcd.0"));
    others[1].save(&folder.join("retired.pem"));
    assert_eq!(secured.set(&["tls-ca-cert-dir", "cas"]), Value::ok());
    let served = [&secured.authority, &others[0], &others[1]].map(|issuer| {
        secured.ping(&secured.authority.client(Some(&issuer.issue("c")), ALL_VERSIONS)).is_ok()
    });
    assert_eq!(served, [true, true, false]);
}

#[test]
fn versions_and_ciphers_follow_their_directives() {
    let secured = Secured::start(&["--tls-auth-clients", "no"]);
    let [old, new] = [&TLS12, &TLS13].map(|version| secured.authority.client(None, &[version]));
    let cipher = |settings| secured.ping(settings).unwrap().conn.negotiated_cipher_suite().unwrap();

    secured.set(&["tls-ciphers", "ECDHE-ECDSA-CHACHA20-POLY1305"]);
    assert_eq!(cipher(&old).suite(), CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256);
    secured.set(&["tls-ciphersuites", "TLS_CHACHA20_POLY1305_SHA256:TLS_AES_128_GCM_SHA256"]);
    assert_eq!(cipher(&new).suite(), CipherSuite::TLS13_AES_128_GCM_SHA256);
    secured.set(&["tls-prefer-server-ciphers", "yes"]);
    assert_eq!(cipher(&new).suite(), CipherSuite::TLS13_CHACHA20_POLY1305_SHA256);

    secured.set(&["tls-protocols", "TLSv1.2"]);
    let version = secured.ping(&secured.trusted()).unwrap().conn.protocol_version();
    assert!(version == Some(ProtocolVersion::TLSv1_2) && secured.ping(&new).is_err());
    secured.set(&["tls-protocols", "tlsv1.3"]);
    assert!(secured.ping(&old).is_err() && secured.ping(&new).is_ok());
}

#[test]
fn sessions_resume_only_while_they_are_kept() {
    let secured = Secured::start(&["--tls-auth-clients", "no"]);
    let cases = [
        (["yes", "300", "20"], HandshakeKind::Resumed),
        (["no", "300", "20"], HandshakeKind::Full),
        (["yes", "0", "20"], HandshakeKind::Full),
        (["yes", "300", "1"], HandshakeKind::Full),
    ];
    for ([caching, seconds, size], expected) in cases {
        let names = ["tls-session-caching", "tls-session-cache-timeout", "tls-session-cache-size"];
        secured.set(&[names[0], caching, names[1], seconds, names[2], size]);
        for version in [&TLS12, &TLS13] {
            let [first, second] = [(); 2].map(|()| secured.authority.client(None, &[version]));
            let [.., again] = [&first, &second, &first].map(|it| secured.ping(it).unwrap());
            assert_eq!(again.conn.handshake_kind(), Some(expected), "{caching} {seconds} {size}");
        }
    }
}

#[test]
fn certificates_reload_wholly_or_not_at_all_and_open_connections_go_on() {
    let secured = Secured::start(&["--tls-auth-clients", "no"]);
    let (folder, next) = (secured.server.folder(), Authority::new("next"));
    let mut open = secured.client();
    assert!(open.is_served());
    let is_trusted_by = || {
        [&secured.authority, &next].map(|it| secured.ping(&it.client(None, ALL_VERSIONS)).is_ok())
    };

    next.issue("server").save(folder, "next");
    for (file, problem) in [("next.crt", "KeyMismatch"), ("next.key", "in PEM"), (".", "regular")] {
        assert_error(
            secured.set(&["timeout", "99", "tls-cert-file", file]),
            "ERR CONFIG SET failed (possibly related to argument 'tls-cert-file') - Unable to update TLS",
        );
        assert!(secured.server.log().contains(problem), "{problem}");
    }
    let unchanged = open.call(&["CONFIG", "GET", "timeout", "tls-cert-file"]);
    assert_eq!([1, 3].map(|index| unchanged.items()[index].text()), ["0", "server.crt"]);

    next.issue("server").save(folder, "server");
    assert_eq!(is_trusted_by(), [true, false]);
    open.ok(&["CONFIG", "SET", "tls-cert-file", "server.crt"]);
    assert_eq!(is_trusted_by(), [false, true]);
    assert!(open.is_served());
}

#[test]
fn tls_is_turned_off_and_on_and_takes_over_the_plain_port() {
    let secured = Secured::start(&[]);
    let (mut client, plain_port) = (secured.client(), secured.server.address().port().to_string());
    client.ok(&["CONFIG", "SET", "tls-port", "0"]);
    assert!(connect_socket(secured.port.address()).is_err());
    assert_error(client.call(&["CONFIG", "SET", "tls-port", &plain_port]), "ERR CONFIG SET failed");
    client.ok(&["CONFIG", "SET", "port", "0", "tls-port", &plain_port]);
    let mut client = Client::over(connect(secured.server.address(), &secured.trusted()));
    assert_eq!(client.info("server", "tcp_port"), plain_port);
    assert!(client.info("server", "listener2").starts_with("name=tls,"));
}

#[test]
fn plain_text_and_silence_cost_only_their_own_connections() {
    let secured = Secured::start(&[]);
    let [mut plain, mut silent, mut halting] =
        [(); 3].map(|()| connect_socket(secured.port.address()).unwrap());
    halting.write_all(b"\x16\x03\x01\x02\x00\x01").unwrap();
    plain.write_all(&encode(&["SET", "k", "v"])).unwrap();
    let mut alert = Vec::new();
    plain.read_to_end(&mut alert).unwrap();
    assert_eq!(alert[0], 0x15);
    assert_eq!(secured.client().call(&["EXISTS", "k"]), Value::Int(0));

    secured.set(&["timeout", "1"]);
    for socket in [&mut silent, &mut halting] {
        socket.read_to_end(&mut Vec::new()).unwrap();
    }
}

#[test]
fn settings_that_cannot_be_kept_stop_the_start() {
    let cases = [
        ("--tls-key-file", "", "tls-port needs it"),
        ("--tls-key-file", "server.crt", "expected a private key"),
        ("--tls-key-file-pass", "secret", "not encrypted"),
        ("--tls-cert-file", "absent", "absent: No such file"),
        ("--tls-ca-cert-file", "", "needs an authority"),
        ("--tls-protocols", "TLSv1.1 TLSv1.2", "only TLSv1.2 and TLSv1.3"),
        ("--tls-ciphers", "ALL:!AES128", "list ciphers by name"),
    ];
    for (option, value, problem) in cases {
        let mut server = Secured::spawn(&[option, value]).server;
        assert_eq!(server.wait_for_exit().code(), Some(1));
        assert!(server.log().contains(&option[2..]) && server.log().contains(problem));
    }
}

#[cfg(feature = "reference")]
#[test]
fn redis_cli_and_redis_benchmark_connect() {
    let secured = Secured::start(&[]);
    let folder = secured.server.folder();
    secured.authority.issue("tool").save(folder, "tool");
    let (port, at) = (secured.port.number(), folder.display());
    let tls =
        format!("-p {port} --tls --cacert {at}/ca.crt --cert {at}/tool.crt --key {at}/tool.key");
    let run =
        |tool, args| crate::stock_tools::run(&secured.server, tool, &format!("{tls} {args}"), "");
    run("redis-benchmark", "-n 800 -c 5 -P 4 -q INCR count");
    assert!(run("redis-cli", "GET count").trim().parse::<u32>().unwrap() >= 800);
}

#[test]
fn migrate_speaks_tls_if_the_cluster_does() {
    let target = Secured::start(&[]);
    let source = Server::spawn(Program::Tutti { shards: 2 }, &[], |_| {}).ready();
    let (mut from, port) = (source.client(), target.port.address().port());
    from.ok(&["SET", "k", "v"]);
    assert_error(migrate(&mut from, port, "k 0 9000"), "IOERR");
    let [chain, key, authority] = ["server.crt", "server.key", "ca.crt"]
        .map(|name| target.server.folder().join(name).display().to_string());
    from.ok(&[
        "CONFIG",
        "SET",
        "tls-cert-file",
        &chain,
        "tls-key-file",
        &key,
        "tls-ca-cert-file",
        &authority,
        "tls-cluster",
        "yes",
    ]);
    assert_eq!(migrate(&mut from, port, "k 0 9000"), Value::ok());
    assert_eq!(target.client().call(&["GET", "k"]), Value::bulk("v"));
}

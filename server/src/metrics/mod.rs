//! `metrics-port`: Prometheus metrics and a readiness check over HTTP.
//!
//! Each request has a thread, so neither a worker nor another request waits for it. There are few of
//! those, and a new one takes the place of the oldest, so stalled peers cannot keep it out.

mod exposition;

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::sync::{Arc, Mutex, Weak, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use socket2::Socket;
use tutti_core::keyspace::Keyspace;

use crate::commands::info::View;
use crate::lock;
use crate::server::{Server, now};
use crate::slow_scripts::Pace;

const MAX_REQUESTS: usize = 8;
const MAX_HEAD_BYTES: usize = 8192;
const SCRAPE_INTERVAL: Duration = Duration::from_millis(50);
const MAX_HEADERS: usize = 64;
/// For one read or write.
const PEER_PATIENCE: Duration = Duration::from_secs(10);
/// After this, a scrape makes do with what needs no shard.
const SHARD_PATIENCE: Duration = Duration::from_secs(1);

/// The requests that are being served, oldest first.
#[derive(Default)]
pub struct Scrapers(VecDeque<Weak<Socket>>);

impl Scrapers {
    pub fn serve(&mut self, server: &'static Server, socket: Socket, is_shut_out: bool) {
        self.0.retain(|socket| socket.strong_count() > 0);
        for old in self.0.iter().rev().skip(MAX_REQUESTS - 1).filter_map(Weak::upgrade) {
            // This fails if the peer reset the connection, which ends it just as well.
            let _ = old.shutdown(Shutdown::Both);
        }
        // Those that were cut off may still be waiting for the shards.
        if self.0.len() == 2 * MAX_REQUESTS {
            return;
        }
        let socket = Arc::new(socket);
        self.0.push_back(Arc::downgrade(&socket));
        let spawned = thread::Builder::new().name("metrics".into()).spawn(move || {
            if let Err(error) = converse(server, &socket, is_shut_out) {
                tracing::debug!("Cannot answer a request for metrics: {error}");
            }
        });
        if let Err(error) = spawned {
            tracing::warn!("Cannot start a thread for metrics: {error}");
        }
    }
}

fn converse(server: &'static Server, mut socket: &Socket, is_shut_out: bool) -> io::Result<()> {
    socket.set_nonblocking(false)?;
    socket.set_read_timeout(Some(PEER_PATIENCE))?;
    socket.set_write_timeout(Some(PEER_PATIENCE))?;
    let request = read_request(socket)?;
    let request = request.as_ref().map(|(method, path)| (&**method, &**path));
    let (status, body) = match request {
        _ if is_shut_out => ("403 Forbidden", "Protected mode serves only loopback.\n".into()),
        None => ("400 Bad Request", "This port speaks HTTP.\n".into()),
        Some(("GET" | "HEAD", "/metrics")) => ("200 OK", scrape(server)),
        Some(("GET" | "HEAD", "/ready")) if server.persistence.is_loading() => {
            ("503 Service Unavailable", "loading\n".into())
        }
        Some(("GET" | "HEAD", "/ready")) => ("200 OK", "ready\n".into()),
        Some(("GET" | "HEAD", _)) => ("404 Not Found", "Try /metrics or /ready.\n".into()),
        Some(_) => ("405 Method Not Allowed", "Try GET.\n".into()),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
         Content-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n{}",
        body.len(),
        if matches!(request, Some(("HEAD", _))) { "" } else { &body },
    );
    socket.write_all(response.as_bytes())
}

/// The method and the path without its query, unless the request is malformed or too long.
fn read_request(mut socket: &Socket) -> io::Result<Option<(String, String)>> {
    let (mut head, mut len) = ([0; MAX_HEAD_BYTES], 0);
    loop {
        let read = socket.read(&mut head[len..])?;
        len += read;
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(&head[..len]) {
            Ok(httparse::Status::Partial) if read > 0 && len < MAX_HEAD_BYTES => {}
            Ok(httparse::Status::Complete(_)) => {
                let path = request.path.and_then(|target| target.split('?').next());
                return Ok(request.method.map(String::from).zip(path.map(String::from)));
            }
            _ => return Ok(None),
        }
    }
}

/// Each scrape holds every shard for a moment, and anybody may ask for one.
fn await_turn() {
    static LAST_TURN: Mutex<Option<Instant>> = Mutex::new(None);
    let (mut last, now) = (lock(&LAST_TURN), Instant::now());
    let turn = last.map_or(now, |last| now.max(last + SCRAPE_INTERVAL));
    *last = Some(turn);
    drop(last);
    thread::sleep(turn - now);
}

fn scrape(server: &'static Server) -> String {
    await_turn();
    let (sender, whole) = mpsc::channel();
    // Behind a script that is busy, the step would have to wait for its end.
    if server.slow_scripts.pace() == Pace::Busy {
        drop(sender);
    } else {
        server.exclusively(move |db| _ = sender.send(report(server, Some(db))));
    }
    let whole = whole.recv_timeout(SHARD_PATIENCE).ok();
    let is_busy = server.slow_scripts.pace() == Pace::Busy;
    let state = format!(
        "shards_answered:{}\r\nscript_busy:{}\r\n",
        u8::from(whole.is_some()),
        u8::from(is_busy)
    );
    exposition::of_info(&(whole.unwrap_or_else(|| report(server, None)) + &state))
}

fn report(server: &'static Server, db: Option<&Keyspace>) -> String {
    View { server, rules: &server.rules(), now: now(), asker: None }.report(db, |_| true)
}

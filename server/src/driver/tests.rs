//! What a driver must get right at its limits, staged without a server. `auto` is io_uring where that is allowed.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::thread;
use std::time::Instant;

use tutti_core::resp::SharedBytes;

use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Seen {
    received: Vec<u8>,
    sent: usize,
    ended: usize,
    failed: usize,
}

impl Events for Seen {
    fn certified(&mut self, _: Token, _: &[u8]) {
        unreachable!("no socket here has TLS");
    }

    fn received(&mut self, _: Token, bytes: &[u8]) {
        self.received.extend_from_slice(bytes);
    }

    fn sent(&mut self, _: Token, _: Rope) {
        self.sent += 1;
    }

    fn ended(&mut self, _: Token) {
        self.ended += 1;
    }

    fn failed(&mut self, _: Token) {
        self.failed += 1;
    }
}

/// A driver with one open connection.
struct Stage {
    driver: Box<dyn Driver>,
    waker: Arc<Waker>,
    seen: Seen,
    token: Token,
    socket: Arc<Socket>,
}

fn connection() -> (Arc<Socket>, TcpStream) {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let peer = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let socket = Socket::from(listener.accept().unwrap().0);
    socket.set_nonblocking(true).unwrap();
    socket.set_send_buffer_size(64 * 1024).unwrap();
    (Arc::new(socket), peer)
}

fn on_each_driver(test: impl Fn(&mut Stage, TcpStream, IoDriver)) {
    for choice in [IoDriver::Auto, IoDriver::Epoll] {
        let waker = Arc::new(Waker::new().unwrap());
        let (kind, mut starters) = prepare(choice, std::slice::from_ref(&waker)).unwrap();
        let (mut driver, (socket, peer)) = (starters.remove(0)().unwrap(), connection());
        let token = driver.open(socket.clone()).unwrap();
        test(&mut Stage { driver, waker, seen: Seen::default(), token, socket }, peer, kind);
    }
}

impl Stage {
    fn send(&mut self, token: Token, rope: Rope) {
        self.seen.sent += usize::from(self.driver.send(token, rope).is_some());
    }

    #[track_caller]
    fn poll_until(&mut self, condition: impl Fn(&Self) -> bool) {
        let start = Instant::now();
        while !condition(self) {
            assert!(start.elapsed() < PATIENCE, "the driver is stuck");
            self.driver.poll(Duration::from_millis(10), &mut self.seen);
        }
    }
}

fn patterned(len: usize) -> SharedBytes {
    Arc::new((0..=250).cycle().take(len).collect())
}

/// More pieces than one send takes, and more bytes than the sockets hold.
fn long_rope(piece: &SharedBytes) -> Rope {
    let mut rope = Rope::default();
    for number in 0..4 * MAX_PIECES {
        rope.append_bytes(&number.to_le_bytes());
        rope.append_shared(piece);
    }
    rope
}

#[test]
fn short_sends_go_on_where_they_stopped() {
    on_each_driver(|stage, mut peer, _| {
        let spliced = long_rope(&patterned(50_000));
        let bytes = spliced.to_vec();
        let mut arrived = vec![0; 2 * bytes.len()];
        let reader = thread::spawn(move || peer.read_exact(&mut arrived).map(|()| arrived));
        for (count, rope) in (1..).zip([spliced, Rope::from(bytes.clone())]) {
            stage.send(stage.token, rope);
            stage.poll_until(|stage| stage.seen.sent == count);
        }
        assert!(reader.join().unwrap().unwrap() == bytes.repeat(2));
    });
}

#[test]
fn closing_amid_a_send_frees_the_rope_and_the_socket_without_an_event() {
    on_each_driver(|stage, mut peer, _| {
        let piece = patterned(100_000);
        stage.send(stage.token, long_rope(&piece));
        stage.driver.poll(Duration::ZERO, &mut stage.seen);
        peer.write_all(b"too late").unwrap();
        stage.driver.close(stage.token);
        // It may get the same token, and must get none of the other's events.
        let (socket, mut next_peer) = connection();
        stage.driver.open(socket).unwrap();
        next_peer.write_all(b"next").unwrap();
        stage.poll_until(|stage| {
            let holders = [Arc::strong_count(&piece), Arc::strong_count(&stage.socket)];
            holders == [1, 1] && !stage.seen.received.is_empty()
        });
        let Seen { received, sent, ended, failed } = &stage.seen;
        assert_eq!((&received[..], sent + ended + failed), (&b"next"[..], 0));
    });
}

#[test]
fn a_peer_that_resets_fails_the_send() {
    on_each_driver(|stage, peer, _| {
        stage.driver.set_reading(stage.token, false);
        stage.send(stage.token, long_rope(&patterned(100_000)));
        stage.driver.poll(Duration::ZERO, &mut stage.seen);
        drop(peer);
        stage.poll_until(|stage| stage.seen.failed > 0);
        assert_eq!(stage.seen.sent, 0);
    });
}

#[test]
fn input_keeps_its_order_through_pauses_and_a_lack_of_buffers() {
    on_each_driver(|stage, mut peer, _| {
        let bytes = patterned(16 << 20);
        thread::scope(|scope| {
            let bytes = &bytes;
            scope.spawn(move || peer.write_all(bytes).unwrap());
            while stage.seen.ended == 0 {
                let before = stage.seen.received.len();
                stage.driver.set_reading(stage.token, false);
                if before.is_multiple_of(2) {
                    stage.driver.poll(Duration::ZERO, &mut stage.seen);
                }
                stage.driver.set_reading(stage.token, true);
                stage
                    .poll_until(|stage| stage.seen.received.len() > before || stage.seen.ended > 0);
            }
        });
        assert!(stage.seen.received == *bytes);
    });
}

#[test]
fn more_completions_than_the_queue_holds_lose_nothing() {
    on_each_driver(|stage, mut peer, kind| {
        // A ring takes one socket any number of times, and completes each of these sends as it is submitted.
        let count = if kind == IoDriver::IoUring { 5000 } else { 1 };
        let (socket, _reader) = connection();
        stage.driver.poll(Duration::ZERO, &mut stage.seen);
        for _ in 0..count {
            let token = stage.driver.open(socket.clone()).unwrap();
            stage.send(token, Rope::from(vec![0]));
        }
        for round in 1..=2 {
            peer.write_all(b"x").unwrap();
            stage.waker.wake();
            stage
                .poll_until(|stage| (stage.seen.sent, stage.seen.received.len()) == (count, round));
        }
        let start = Instant::now();
        stage.waker.wake();
        stage.driver.poll(PATIENCE, &mut stage.seen);
        assert!(start.elapsed() < PATIENCE, "the waker is still watched");
    });
}

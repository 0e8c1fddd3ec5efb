//! The same worker on a glommio executor.
//!
//! The worker's loop is synchronous, so each poll is one run of the executor. Sockets have no tasks:
//! each has a [`Bell`] that lists it as due, and the polling task serves those that are listed.
//!
//! Invariant: a socket that has something to read or send is listed, or glommio holds its bell.

use std::future::poll_fn;
use std::io;
use std::os::fd::{FromRawFd, IntoRawFd};
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{self, Context, Poll, Wake, ready};
use std::time::Duration;

use futures_io::{AsyncRead, AsyncWrite};
use glommio::net::UnixStream;
use glommio::timer::Timer;
use glommio::{LocalExecutor, LocalExecutorBuilder, Placement};
use io_uring::{IoUring, Probe};
use slab::Slab;
use socket2::Socket;
use tutti_core::resp::Rope;

use super::{Driver, Events, READ_BYTES, Sending, Starter, Token, Waker, hang_up, starter};
use crate::lock;

/// Listed to end a wait. It names no socket.
const WAKER: Token = Token::MAX;
/// The least that glommio takes. It locks this memory once for each of its three rings, and uses it
/// for files, of which we give it none.
const IO_MEMORY_BYTES: usize = 64 * 1024;

#[derive(Default)]
struct Due {
    /// May repeat a token, or hold one that was closed since. Serving a socket needlessly is harmless.
    tokens: Vec<Token>,
    /// The polling task, while it waits.
    poller: Option<task::Waker>,
}

/// Only the worker's thread rings a bell. The lock is there because every waker must be `Sync`.
struct Bell {
    token: Token,
    due: Arc<Mutex<Due>>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut due = lock(&self.due);
        due.tokens.push(self.token);
        if let Some(poller) = due.poller.take() {
            poller.wake();
        }
    }
}

fn bell(token: Token, due: &Arc<Mutex<Due>>) -> task::Waker {
    Arc::new(Bell { token, due: due.clone() }).into()
}

struct Link {
    socket: Arc<Socket>,
    /// A second descriptor for the socket, because glommio closes the one that it is given.
    stream: UnixStream,
    bell: task::Waker,
    sending: Option<Sending>,
    wants_bytes: bool,
    has_ended: bool,
}

struct Glommio {
    links: Slab<Link>,
    due: Arc<Mutex<Due>>,
    serving: Vec<Token>,
    buffer: Box<[u8]>,
    executor: LocalExecutor,
}

/// glommio panics where these calls are refused.
pub fn probe() -> io::Result<()> {
    IoUring::new(1)
        .and_then(|ring| ring.submitter().register_probe(&mut Probe::new()).and(ring.submit()))
        .map(drop)
        .map_err(|error| io::Error::other(format!("glommio needs io_uring: {error}")))
}

pub fn prepare(waker: Arc<Waker>) -> io::Result<Starter> {
    Ok(starter(move || {
        let (executor, due) = (new_executor()?, Arc::default());
        // glommio cannot watch an eventfd, but its tasks can be woken from any thread.
        let bell = bell(WAKER, &due);
        let relay = poll_fn(move |context| {
            waker.task.get_or_init(|| context.waker().clone());
            bell.wake_by_ref();
            Poll::<()>::Pending
        });
        executor.run(async { drop(glommio::spawn_local(relay).detach()) });
        let buffer = vec![0; READ_BYTES].into();
        Ok(Glommio { links: Slab::new(), due, serving: Vec::new(), buffer, executor })
    }))
}

/// An unbound executor neither pins its thread nor spins before it sleeps.
fn new_executor() -> io::Result<LocalExecutor> {
    // It starts a thread for blocking calls, which would inherit the worker's name.
    let name = rustix::thread::name()?;
    rustix::thread::set_name(c"glommio-pool")?;
    let executor = LocalExecutorBuilder::new(Placement::Unbound).io_memory(IO_MEMORY_BYTES).make();
    rustix::thread::set_name(&name)?;
    executor.map_err(|error| {
        io::Error::other(format!(
            "glommio, which needs open files and locked memory (`ulimit -l`) for each shard: {error}"
        ))
    })
}

/// Hands a TCP or Unix socket to the running executor. Its two stream types make the same calls.
#[allow(unsafe_code)]
fn into_stream(socket: Socket) -> UnixStream {
    // SAFETY: the descriptor is open, and `into_raw_fd` gives up its ownership.
    unsafe { UnixStream::from_raw_fd(socket.into_raw_fd()) }
}

impl Link {
    fn serve(&mut self, token: Token, buffer: &mut [u8], events: &mut dyn Events) {
        let context = &mut Context::from_waker(&self.bell);
        if let Some(mut sending) = self.sending.take() {
            match poll_send(&mut sending, &self.socket, &mut self.stream, context) {
                Poll::Ready(Ok(())) => events.sent(token, sending.rope),
                Poll::Ready(Err(_)) => events.failed(token),
                Poll::Pending => self.sending = Some(sending),
            }
        }
        // After a short read, the next one makes no system call: it only leaves the bell with glommio.
        while self.wants_bytes
            && !self.has_ended
            && let Poll::Ready(result) = Pin::new(&mut self.stream).poll_read(context, buffer)
        {
            self.has_ended = !matches!(result, Ok(1..));
            match result {
                Ok(0) => events.ended(token),
                Ok(len) => {
                    events.received(token, &buffer[..len]);
                    if len == buffer.len() {
                        // The other sockets come first.
                        return self.bell.wake_by_ref();
                    }
                }
                Err(_) => events.failed(token),
            }
        }
    }
}

fn poll_send(
    sending: &mut Sending,
    socket: &Socket,
    stream: &mut UnixStream,
    context: &mut Context,
) -> Poll<io::Result<()>> {
    loop {
        sending.write_to(socket)?;
        let Some(next) = sending.slices().find(|slice| !slice.is_empty()) else {
            return Poll::Ready(Ok(()));
        };
        // glommio has no vectored send, and waits for room only when a send of its own found none.
        sending.sent += ready!(Pin::new(&mut *stream).poll_write(context, &next))?;
    }
}

impl Driver for Glommio {
    fn open(&mut self, socket: Arc<Socket>) -> io::Result<Token> {
        let duplicate = socket.try_clone()?;
        let stream = self.executor.run(async { into_stream(duplicate) });
        let bell = bell(self.links.vacant_key(), &self.due);
        bell.wake_by_ref();
        let link =
            Link { socket, stream, bell, sending: None, wants_bytes: true, has_ended: false };
        Ok(self.links.insert(link))
    }

    fn set_reading(&mut self, token: Token, reading: bool) {
        let link = &mut self.links[token];
        if reading && !link.wants_bytes {
            link.bell.wake_by_ref();
        }
        link.wants_bytes = reading;
    }

    fn send(&mut self, token: Token, rope: Rope) -> Option<Rope> {
        let (link, mut sending) = (&mut self.links[token], Sending::new(rope));
        if sending.write_to(&link.socket).is_ok() && sending.is_done() {
            return Some(sending.rope);
        }
        // A send that failed fails again in the next poll, which reports it.
        link.sending = Some(sending);
        link.bell.wake_by_ref();
        None
    }

    fn close(&mut self, token: Token) {
        hang_up(&self.links.remove(token).socket);
    }

    fn poll(&mut self, timeout: Duration, events: &mut dyn Events) {
        let Self { links, due, serving, buffer, executor } = self;
        // A run reaps completions before it starts its task, so one that does not wait sees them too.
        executor.run(async {
            let mut timer = None;
            poll_fn(|context| {
                let mut due = lock(due);
                if due.tokens.is_empty() && !timeout.is_zero() {
                    due.poller = Some(context.waker().clone());
                    let timer = timer.get_or_insert_with(|| Timer::new(timeout));
                    ready!(Pin::new(timer).poll(context));
                }
                due.poller = None;
                std::mem::swap(&mut due.tokens, serving);
                Poll::Ready(())
            })
            .await;
            serving.sort_unstable();
            serving.dedup();
            for token in serving.drain(..) {
                if let Some(link) = links.get_mut(token) {
                    link.serve(token, buffer, events);
                }
            }
        });
    }
}

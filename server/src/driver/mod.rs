//! Drivers move bytes, timers and wake-ups. All logic lives once, in the worker.

mod epoll;
#[cfg(feature = "glommio")]
mod glommio;
#[cfg(test)]
mod tests;
mod tls;
mod uring;

use std::io::{self, IoSlice};
use std::net::Shutdown;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{EventfdFlags, eventfd};
use socket2::Socket;
use tutti_core::resp::Rope;

use crate::config::IoDriver;

/// The most pieces of a rope that one send takes.
const MAX_PIECES: usize = 64;
/// The most that one read takes, where the driver reads into a buffer of its own.
const READ_BYTES: usize = 64 * 1024;

/// A small number that names an open socket. It may name another one after [`Driver::close`].
pub type Token = usize;

pub trait Driver {
    /// Starts reading from a non-blocking socket.
    fn open(&mut self, socket: Arc<Socket>) -> io::Result<Token>;

    /// The same for a socket with a session of TLS. Events and sends then carry plain text.
    ///
    /// [`tls::Tls`] adds this to each driver that [`prepare`] returns.
    fn open_tls(
        &mut self,
        _socket: Arc<Socket>,
        _session: rustls::Connection,
    ) -> io::Result<Token> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Pauses or resumes reading. Bytes that were on their way may still arrive after a pause.
    fn set_reading(&mut self, token: Token, reading: bool);

    /// Sends all of a rope, and returns it if that is done already. Otherwise it comes back through
    /// [`Events::sent`], and the socket takes no other until then.
    fn send(&mut self, token: Token, rope: Rope) -> Option<Rope>;

    /// Forgets a socket whose reading is paused, so that another driver can open it. No event follows once that is done.
    fn release(&mut self, _token: Token) -> Release {
        Release::Never
    }
    /// Shuts a socket down and forgets it. No event follows.
    fn close(&mut self, token: Token);

    /// Reports what happened, waiting up to `timeout` for something to happen or for the [`Waker`].
    fn poll(&mut self, timeout: Duration, events: &mut dyn Events);
}

pub enum Release {
    Never,
    /// The kernel may still read from it. Another poll will settle that.
    NotYet,
    /// With its session, if it has TLS.
    Done(Option<Box<rustls::Connection>>),
}

pub trait Events {
    /// A TLS peer has proved that this certificate is its own. It comes before any of the peer's bytes.
    fn certified(&mut self, token: Token, certificate: &[u8]);
    fn received(&mut self, token: Token, bytes: &[u8]);
    fn sent(&mut self, token: Token, rope: Rope);
    /// The peer will send nothing more, though it may still read.
    fn ended(&mut self, token: Token);
    fn failed(&mut self, token: Token);
}

/// Ends a driver's current or next wait, from any thread. Drivers watch it edge-triggered.
pub struct Waker {
    eventfd: OwnedFd,
    /// Stands in for the eventfd once a glommio driver has started.
    #[cfg(feature = "glommio")]
    task: std::sync::OnceLock<std::task::Waker>,
}

impl Waker {
    pub fn new() -> io::Result<Self> {
        Ok(Self {
            eventfd: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
            #[cfg(feature = "glommio")]
            task: std::sync::OnceLock::new(),
        })
    }

    pub fn wake(&self) {
        #[cfg(feature = "glommio")]
        if let Some(task) = self.task.get() {
            return task.wake_by_ref();
        }
        rustix::io::write(self, &1u64.to_ne_bytes()).expect("an eventfd takes 2⁶⁴ wake-ups");
    }
}

impl AsFd for Waker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.eventfd.as_fd()
    }
}

/// Finishes a driver's set-up on the thread that will use it.
pub type Starter = Box<dyn FnOnce() -> io::Result<Box<dyn Driver>> + Send>;

fn starter<D: Driver + 'static>(start: impl FnOnce() -> io::Result<D> + Send + 'static) -> Starter {
    Box::new(|| Ok(Box::new(tls::Tls::new(start()?))))
}

/// Prepares a driver for each waker, and says which kind `choice` came to.
pub fn prepare(choice: IoDriver, wakers: &[Arc<Waker>]) -> io::Result<(IoDriver, Vec<Starter>)> {
    let prepare_one = match choice {
        IoDriver::Auto => {
            return prepare(IoDriver::IoUring, wakers).or_else(|error| {
                tracing::warn!("Using epoll, because io_uring is unavailable: {error}");
                prepare(IoDriver::Epoll, wakers)
            });
        }
        IoDriver::IoUring => {
            uring::probe()?;
            uring::prepare
        }
        IoDriver::Epoll => epoll::prepare,
        #[cfg(feature = "glommio")]
        IoDriver::Glommio => {
            glommio::probe()?;
            glommio::prepare
        }
        #[cfg(not(feature = "glommio"))]
        IoDriver::Glommio => return Err(io::Error::other("this build lacks the glommio feature")),
    };
    Ok((choice, wakers.iter().cloned().map(prepare_one).collect::<io::Result<_>>()?))
}

/// Ends a connection, even if others hold its socket a little longer.
fn hang_up(socket: &Socket) {
    // This fails if the peer reset the connection, which ends it just as well.
    let _ = socket.shutdown(Shutdown::Both);
}

/// A rope that is being sent.
struct Sending {
    rope: Rope,
    sent: usize,
}

impl Sending {
    fn new(rope: Rope) -> Self {
        Self { rope, sent: 0 }
    }

    fn is_done(&self) -> bool {
        self.sent == self.rope.len()
    }

    /// What is left, as far as one send takes it.
    fn slices(&self) -> impl Iterator<Item = IoSlice<'_>> {
        self.rope.pieces(self.sent).take(MAX_PIECES).map(IoSlice::new)
    }

    /// Sends until all is gone or the socket is full.
    fn write_to(&mut self, socket: &Socket) -> io::Result<()> {
        while !self.is_done() {
            let result = match self.rope.contiguous() {
                Some(bytes) => socket.send_with_flags(&bytes[self.sent..], libc::MSG_NOSIGNAL),
                None => socket.send_vectored_with_flags(
                    &self.slices().collect::<Vec<_>>(),
                    libc::MSG_NOSIGNAL,
                ),
            };
            match result {
                Ok(sent) => self.sent += sent,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

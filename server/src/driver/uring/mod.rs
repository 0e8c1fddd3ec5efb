//! The io_uring driver: multishot receives into provided buffers, and one system call a turn.
//!
//! Invariant: a link, with its socket and the rope that it is sending, stays in `links` until the
//! kernel has completed every operation that names it.
//!
//! A full completion queue loses nothing. The kernel keeps the rest for the next `enter`, and ends the
//! multishot operations that it could not report, which are armed again like those that ran out of buffers.
#![allow(unsafe_code)]

mod buffers;

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::time::Duration;

use buffers::Buffers;
use io_uring::types::{CancelBuilder, Fd, SubmitArgs, Timespec};
use io_uring::{EnterFlags, IoUring, cqueue, opcode, squeue};
use slab::Slab;
use socket2::Socket;
use tutti_core::resp::Rope;

use super::{Driver, Events, Release, Sending, Starter, Token, Waker, hang_up, starter};

const SUBMISSION_ENTRIES: u32 = 256;
const COMPLETION_ENTRIES: u32 = 2048;
/// A send's completion ends the wait that submits it, which costs a turn. Under light load a plain call is cheaper.
const DIRECT_SENDS: usize = 3;
/// A send's length is 32 bits, and its result a signed 32.
const MAX_SEND_BYTES: usize = 1 << 30;

/// What a completion is for. It takes the low bits of `user_data`, under the token.
#[derive(Clone, Copy)]
enum Operation {
    Receive,
    Send,
    Wake,
    Cancel,
}

impl Operation {
    fn tag(self, token: Token) -> u64 {
        (token as u64) << 2 | self as u64
    }

    fn untag(user_data: u64) -> (Self, Token) {
        (
            [Self::Receive, Self::Send, Self::Wake, Self::Cancel][user_data as usize & 3],
            (user_data >> 2) as Token,
        )
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Receive {
    Armed,
    /// It ended, for lack of buffers usually, and waits in `to_arm`.
    Queued,
    Paused,
    Ended,
}

struct Link {
    socket: Arc<Socket>,
    receive: Receive,
    wants_bytes: bool,
    sending: Option<Sending>,
    /// What a `sendmsg` in flight points to.
    message: Option<Box<(libc::msghdr, Vec<libc::iovec>)>>,
    is_closed: bool,
}

impl Link {
    /// Whether the kernel has no operation that names it.
    fn is_at_rest(&self) -> bool {
        self.sending.is_none() && matches!(self.receive, Receive::Paused | Receive::Ended)
    }
}

struct Uring {
    ring: IoUring,
    buffers: Buffers,
    waker: Arc<Waker>,
    links: Slab<Link>,
    to_arm: VecDeque<Token>,
    completions: Vec<cqueue::Entry>,
    /// Since the last poll.
    sends: usize,
}

fn new_ring(builder: &mut io_uring::Builder) -> io::Result<IoUring> {
    // Linux 6.1 brought `DEFER_TASKRUN`, after everything else that is used here.
    builder.setup_single_issuer().setup_defer_taskrun().setup_submit_all();
    builder
        .setup_cqsize(COMPLETION_ENTRIES)
        .build(SUBMISSION_ENTRIES)
        .map_err(failed_call("io_uring_setup"))
}

fn failed_call(name: &'static str) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{name}: {error}"))
}

/// Tries the one call that `prepare` cannot: a seccomp filter may refuse it alone.
pub fn probe() -> io::Result<()> {
    new_ring(&mut IoUring::builder())?.submit().map(drop).map_err(failed_call("io_uring_enter"))
}

pub fn prepare(waker: Arc<Waker>) -> io::Result<Starter> {
    // The ring starts disabled, and belongs to the thread that enables it.
    let ring = new_ring(IoUring::builder().setup_r_disabled())?;
    // SAFETY: both go into one `Uring`, and nothing is received before that or after its drop.
    let buffers = unsafe { Buffers::register(&ring) }.map_err(failed_call("io_uring_register"))?;
    Ok(starter(move || {
        ring.submitter().register_enable_rings()?;
        let mut driver = Uring {
            ring,
            buffers,
            waker,
            links: Slab::new(),
            to_arm: VecDeque::new(),
            completions: Vec::new(),
            sends: 0,
        };
        driver.watch_waker();
        Ok(driver)
    }))
}

impl Uring {
    /// # Safety
    /// What `entry` points to stays valid until its completion.
    unsafe fn push(&mut self, entry: squeue::Entry, operation: Operation, token: Token) {
        let entry = entry.user_data(operation.tag(token));
        // SAFETY: passed on to the caller.
        while unsafe { self.ring.submission().push(&entry) }.is_err() {
            check_enter(self.ring.submit());
        }
    }

    /// Submits what is queued and runs the kernel's deferred work, which is what completes receives.
    fn enter(&mut self, timeout: Duration) -> io::Result<usize> {
        if timeout.is_zero() {
            let (queued, flags) =
                (self.ring.submission().len() as u32, EnterFlags::GETEVENTS.bits());
            // SAFETY: there is no argument, and `push` vouched for the entries.
            return unsafe {
                self.ring.submitter().enter::<libc::sigset_t>(queued, 0, flags, None)
            };
        }
        self.ring
            .submitter()
            .submit_with_args(1, &SubmitArgs::new().timespec(&Timespec::from(timeout)))
    }

    fn watch_waker(&mut self) {
        let poll = opcode::PollAdd::new(Fd(self.waker.as_fd().as_raw_fd()), libc::POLLIN as u32)
            .multi(true);
        // SAFETY: it points to nothing.
        unsafe { self.push(poll.build(), Operation::Wake, 0) };
    }

    fn arm(&mut self, token: Token) {
        let link = &mut self.links[token];
        if link.is_closed || !link.wants_bytes {
            link.receive = Receive::Paused;
            return self.reap(token);
        }
        link.receive = Receive::Armed;
        let receive = opcode::RecvMulti::new(Fd(link.socket.as_raw_fd()), buffers::GROUP);
        // SAFETY: it points to nothing; the kernel takes provided buffers.
        unsafe { self.push(receive.build(), Operation::Receive, token) };
    }

    /// Submits what is left of a link's rope.
    fn submit_send(&mut self, token: Token) {
        let link = &mut self.links[token];
        let (fd, sending) =
            (Fd(link.socket.as_raw_fd()), link.sending.as_ref().expect("there is a rope"));
        let entry = if let Some(bytes) = sending.rope.contiguous() {
            let rest = &bytes[sending.sent..];
            opcode::Send::new(fd, rest.as_ptr(), rest.len().min(MAX_SEND_BYTES) as u32)
                .flags(libc::MSG_NOSIGNAL)
                .build()
        } else {
            let iovecs = sending.slices().map(|slice| libc::iovec {
                iov_base: slice.as_ptr().cast_mut().cast(),
                iov_len: slice.len(),
            });
            // SAFETY: all zeros is a valid `msghdr`.
            let (header, iovecs) = &mut **link
                .message
                .insert(Box::new((unsafe { std::mem::zeroed() }, iovecs.collect())));
            (header.msg_iov, header.msg_iovlen) = (iovecs.as_mut_ptr(), iovecs.len() as _);
            opcode::SendMsg::new(fd, header).flags(libc::MSG_NOSIGNAL as u32).build()
        };
        // SAFETY: the rope's bytes and the message are on the heap, and the link keeps them unchanged until then.
        unsafe { self.push(entry, Operation::Send, token) };
    }

    fn on_receive(&mut self, token: Token, completion: &cqueue::Entry, events: &mut dyn Events) {
        let link = &mut self.links[token];
        let result = completion.result();
        if let Some(id) = cqueue::buffer_select(completion.flags()) {
            let deliver = |bytes: &[u8]| {
                if !link.is_closed {
                    events.received(token, bytes);
                }
            };
            // SAFETY: the kernel reports each use of a buffer once.
            unsafe { self.buffers.lend(id, result.max(0) as usize, deliver) };
        }
        if cqueue::more(completion.flags()) {
            return;
        }
        if result > 0 || matches!(-result, libc::ENOBUFS | libc::ECANCELED) {
            link.receive = Receive::Queued;
            return self.to_arm.push_back(token);
        }
        link.receive = Receive::Ended;
        match result {
            _ if link.is_closed => self.reap(token),
            0 => events.ended(token),
            _ => events.failed(token),
        }
    }

    fn on_send(&mut self, token: Token, result: i32, events: &mut dyn Events) {
        let link = &mut self.links[token];
        link.message = None;
        let mut sending = link.sending.take().expect("a send has its rope");
        sending.sent += result.max(0) as usize;
        if link.is_closed {
            self.reap(token);
        } else if result <= 0 {
            events.failed(token);
        } else if sending.is_done() {
            events.sent(token, sending.rope);
        } else {
            link.sending = Some(sending);
            self.submit_send(token);
        }
    }

    /// Drops a closed link that the kernel is done with.
    fn reap(&mut self, token: Token) {
        if self.links[token].is_closed && self.links[token].is_at_rest() {
            self.links.remove(token);
        }
    }
}

impl Drop for Uring {
    /// Closing a ring does not wait for its operations, and one that could not be polled runs on a kernel thread.
    fn drop(&mut self) {
        // This fails when there is nothing to cancel.
        let _ = self.ring.submitter().register_sync_cancel(None, CancelBuilder::any());
    }
}

/// Passes over the results that only mean "come back": a time-out, a signal, or a lack of room.
fn check_enter(result: io::Result<usize>) {
    if let Err(error) = result {
        let is_passing = matches!(
            error.raw_os_error(),
            Some(libc::ETIME | libc::EINTR | libc::EBUSY | libc::EAGAIN)
        );
        assert!(is_passing, "io_uring_enter works: {error}");
    }
}

impl Driver for Uring {
    fn open(&mut self, socket: Arc<Socket>) -> io::Result<Token> {
        let link = Link {
            socket,
            receive: Receive::Paused,
            wants_bytes: true,
            sending: None,
            message: None,
            is_closed: false,
        };
        let token = self.links.insert(link);
        self.arm(token);
        Ok(token)
    }

    fn set_reading(&mut self, token: Token, reading: bool) {
        self.links[token].wants_bytes = reading;
        match (self.links[token].receive, reading) {
            (Receive::Paused, true) => self.arm(token),
            (Receive::Armed, false) => {
                let cancel = opcode::AsyncCancel::new(Operation::Receive.tag(token));
                // SAFETY: it points to nothing.
                unsafe { self.push(cancel.build(), Operation::Cancel, token) };
            }
            _ => {}
        }
    }

    fn send(&mut self, token: Token, rope: Rope) -> Option<Rope> {
        let (link, mut sending) = (&mut self.links[token], Sending::new(rope));
        self.sends += 1;
        // Whatever is left, and any error, the ring's send will come upon.
        if self.sends <= DIRECT_SENDS && sending.write_to(&link.socket).is_ok() && sending.is_done()
        {
            return Some(sending.rope);
        }
        let in_flight = link.sending.replace(sending);
        assert!(in_flight.is_none(), "a socket sends one rope at a time");
        self.submit_send(token);
        None
    }

    fn release(&mut self, token: Token) -> Release {
        if !self.links[token].is_at_rest() {
            return Release::NotYet;
        }
        self.links.remove(token);
        Release::Done(None)
    }

    fn close(&mut self, token: Token) {
        // This completes whatever waits on the socket.
        hang_up(&self.links[token].socket);
        self.links[token].is_closed = true;
        self.reap(token);
    }

    fn poll(&mut self, timeout: Duration, events: &mut dyn Events) {
        // No more than there are buffers for, or thousands of busy sockets would fail over and over.
        for _ in 0..self.to_arm.len().min(buffers::COUNT.into()) {
            let token = self.to_arm.pop_front().expect("they were counted");
            self.arm(token);
        }
        check_enter(self.enter(if self.to_arm.is_empty() { timeout } else { Duration::ZERO }));

        self.sends = 0;
        let mut completions = std::mem::take(&mut self.completions);
        completions.extend(self.ring.completion());
        for completion in completions.drain(..) {
            match Operation::untag(completion.user_data()) {
                (Operation::Receive, token) => self.on_receive(token, &completion, events),
                (Operation::Send, token) => self.on_send(token, completion.result(), events),
                (Operation::Wake, _) if !cqueue::more(completion.flags()) => self.watch_waker(),
                (Operation::Wake | Operation::Cancel, _) => {}
            }
        }
        self.completions = completions;
    }
}

//! A clock that is cheap to subtract, and the processor time that the kernel has charged the process.

#![allow(unsafe_code)]

use std::mem::MaybeUninit;
use std::time::Duration;

/// Nanoseconds since some moment. Unlike two `Instant`s, two readings subtract in one instruction.
#[inline]
pub fn clock() -> u64 {
    read(libc::CLOCK_MONOTONIC)
}

/// The nanoseconds for which this thread has run. That takes a system call.
pub fn thread_time() -> u64 {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

#[inline]
fn read(clock: libc::clockid_t) -> u64 {
    let mut time = MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: the call writes one `timespec` at most, and zeros are a valid one if it writes none.
    let time = unsafe {
        libc::clock_gettime(clock, time.as_mut_ptr());
        time.assume_init()
    };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[derive(Clone, Copy)]
pub struct CpuTime {
    pub user: Duration,
    pub system: Duration,
}

impl CpuTime {
    pub fn of_process() -> Self {
        Self::of(libc::RUSAGE_SELF)
    }

    pub fn of_children() -> Self {
        Self::of(libc::RUSAGE_CHILDREN)
    }

    fn of(whom: libc::c_int) -> Self {
        let mut usage = MaybeUninit::<libc::rusage>::zeroed();
        // SAFETY: the call writes one `rusage` at most, and zeros are a valid one if it writes none.
        let usage = unsafe {
            libc::getrusage(whom, usage.as_mut_ptr());
            usage.assume_init()
        };
        let [user, system] = [usage.ru_utime, usage.ru_stime]
            .map(|time| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000));
        Self { user, system }
    }
}

//! What a child process does between `fork` and `exec`.
//!
//! Invariant: these hooks only make system calls. The parent has other threads, whose locks the child inherits.
#![allow(unsafe_code)]

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Signal, set_parent_process_death_signal};

/// Has the kernel kill the child when the thread that spawns it ends, so that a killed test run leaves nothing.
pub fn die_with_this_thread(command: &mut Command) {
    // SAFETY: the hook makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

//! What a child process does between `fork` and `exec`.
//!
//! Invariant: these hooks only make system calls. The parent has other threads, whose locks the child inherits.
#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Signal, set_parent_process_death_signal};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

/// Has the kernel kill the child when the thread that spawns it ends, so that a killed test run leaves nothing.
pub fn die_with_this_thread(command: &mut Command) {
    // SAFETY: the hook makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}

/// Has the kernel fail the child's every `syscall` with `errno`, as a container's seccomp profile does.
pub fn refuse_syscall(command: &mut Command, syscall: i64, errno: i32) {
    let refusal = SeccompAction::Errno(errno.cast_unsigned());
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(
        [(syscall, Vec::new())].into(),
        SeccompAction::Allow,
        refusal,
        architecture,
    );
    let program = BpfProgram::try_from(filter.unwrap()).unwrap();
    // SAFETY: the program is compiled already. Applying it makes two system calls, and neither allocates nor locks.
    unsafe {
        command.pre_exec(move || {
            seccompiler::apply_filter(&program).map_err(|_| io::Error::last_os_error())
        })
    };
}

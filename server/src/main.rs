//! `tutti-server [subcommand] [redis.conf] [--directive value…]`

// `tests/memcheck` sets `memcheck` for this file alone. A feature would be part of `--all-features`.
#![allow(unexpected_cfgs)]

use std::io::Write;
use std::panic;
use std::process::{self, ExitCode};

use tutti_server::config::Invocation;

// Valgrind sees only into the system's allocator.
#[cfg(not(memcheck))]
#[global_allocator]
static ALLOCATOR: tutti_server::Allocator = tutti_server::Allocator;

fn main() -> ExitCode {
    end_on_panic();
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tutti-server: {error}");
            ExitCode::FAILURE
        }
    }
}

/// A server that lost one thread would hang. The log gets the cause too, as a daemon has no standard error.
fn end_on_panic() {
    let print = panic::take_hook();
    panic::set_hook(Box::new(move |cause| {
        print(cause);
        tracing::error!("{cause}");
        process::abort()
    }));
}

fn run() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    match Invocation::parse(std::env::args_os().skip(1))? {
        Invocation::Help(text) | Invocation::Version(text) => {
            Ok(writeln!(std::io::stdout(), "{}", text.trim_end())?)
        }
        Invocation::Serve(config) => match tutti_server::serve(*config)? {},
        Invocation::Offline(tool, config) => tutti_server::offline::run(tool, *config),
    }
}

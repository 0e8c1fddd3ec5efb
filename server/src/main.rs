//! `tutti-server [redis.conf] [--directive value…]`

mod allocator;

use std::io::Write;
use std::process::ExitCode;

use tutti_server::config::Invocation;

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("tutti-server: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    match Invocation::parse(std::env::args_os().skip(1))? {
        Invocation::Help(text) | Invocation::Version(text) => {
            Ok(writeln!(std::io::stdout(), "{}", text.trim_end())?)
        }
        Invocation::Serve(config) => match tutti_server::serve(*config)? {},
    }
}

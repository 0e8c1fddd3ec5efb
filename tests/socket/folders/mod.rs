//! Data folders as an operator meets them: those of other servers and of earlier versions, the subcommands, and
//! the steps in `docs/persistence.md`.

pub mod contents;
mod fixture;
#[cfg(feature = "reference")]
mod foreign;
#[cfg(feature = "reference")]
pub mod guide;
#[cfg(feature = "reference")]
pub mod sample;
mod subcommands;

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use crate::durability::{await_jobs, shut_down};
use crate::harness::{Client, Folder, Program, Server, Value};

const WITH_LOG: &[&str] = &["--appendonly", "yes"];
const LOG_FOLDER: &str = "appendonlydir";

/// Starts tutti, whatever the program under test is.
fn start(folder: &Folder, shards: usize, args: &[&str]) -> Server {
    Server::spawn_in(folder, Program::Tutti { shards }, args, |_| {}).ready()
}

fn stop(mut server: Server) -> Folder {
    shut_down(&mut server);
    server.kill()
}

/// The output of a server that must refuse to start.
fn refusal(folder: &Folder, program: Program, args: &[&str]) -> String {
    let mut server = Server::spawn_in(folder, program, args, |_| {});
    assert_eq!(server.wait_for_exit().code(), Some(1));
    server.log()
}

/// Sends each line by itself, so that it gets a record of its own. None may fail.
#[track_caller]
fn apply(client: &mut Client, lines: impl IntoIterator<Item = impl AsRef<str>>) {
    for line in lines {
        let reply = client.pipeline([&line]).remove(0);
        assert!(!matches!(reply, Value::Error(_)), "{}: {reply}", line.as_ref());
    }
}

fn rewrite(client: &mut Client) {
    apply(client, ["BGREWRITEAOF"]);
    await_jobs(client);
    assert_eq!(client.info("persistence", "aof_last_bgrewrite_status"), "ok");
}

fn subcommand(folder: &Path, line: &str) -> Command {
    let mut command = Command::new(Program::Tutti { shards: 1 }.path());
    command.current_dir(folder).args(line.split(' '));
    command
}

/// The standard output of a command that must succeed.
#[track_caller]
fn output_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(status.success(), "{command:?}:\n{stdout}{stderr}");
    stdout
}

#[track_caller]
fn run(folder: &Path, line: &str) -> String {
    output_of(&mut subcommand(folder, line))
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}

fn copy_of(folder: &Path) -> Folder {
    let copy = Folder::new();
    output_of(Command::new("cp").arg("-R").arg(folder.join(".")).arg(&*copy));
    copy
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

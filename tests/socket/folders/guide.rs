//! Runs the steps that `docs/persistence.md` gives, as they stand there.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use super::{WITH_LOG, apply, contents, output_of, sample, start, stop};
use crate::durability::await_jobs;
use crate::harness::{Folder, Program, Server, child, redis_tool};

const GUIDE: &str = include_str!("../../../docs/persistence.md");

/// Runs the first block of commands under a heading, in `folder`. Its redis-cli talks to `server`.
fn follow(heading: &str, folder: &Path, server: Option<&Server>, backups: &Path) {
    let programs = Folder::new();
    symlink(Program::Tutti { shards: 1 }.path(), programs.join("tutti-server")).unwrap();
    let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap());
    let cli = server.map_or(String::new(), |it| {
        format!(r#"redis-cli() {{ "$CLI" -h 127.0.0.1 -p {} "$@"; }}"#, it.address().port())
    });
    run_script(&format!("{cli}\n{}", steps_under(GUIDE, heading)), |shell| {
        shell.current_dir(folder).env("PATH", path).env("BACKUPS", backups)
    });
}

/// The first block of commands under a heading.
pub fn steps_under<'a>(page: &'a str, heading: &str) -> &'a str {
    let (_, section) = page.split_once(&format!("# {heading}\n")).unwrap();
    section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0
}

/// It must succeed. `$CLI` is redis-cli.
pub fn run_script(script: &str, prepare: impl FnOnce(&mut Command) -> &mut Command) {
    let mut shell = Command::new("timeout");
    shell.args(["60", "bash", "-euc", script]).env("CLI", redis_tool("redis-cli"));
    child::die_with_this_thread(&mut shell);
    output_of(prepare(&mut shell));
}

fn filled(args: &[&str]) -> (Server, String) {
    let server = start(&Folder::new(), 4, args);
    sample::write(&mut server.client(), "a");
    let expected = contents::of(&server);
    (server, expected)
}

#[test]
fn each_backup_can_be_restored_with_the_log_off_and_on() {
    let cases = [
        (&[][..], "Back up with a snapshot", "Restore with the log off"),
        (WITH_LOG, "Back up with a snapshot", "Restore with the log on"),
        (WITH_LOG, "Back up from the log", "Restore with the log on"),
    ];
    for (args, back_up, restore) in cases {
        let ((server, expected), backups) = (filled(args), Folder::new());
        follow(back_up, server.folder(), Some(&server), &backups);
        apply(&mut server.client(), ["FLUSHDB", "SET later v", "SAVE"]);
        let folder = stop(server);
        // Redis 6 may have left this.
        fs::write(folder.join("appendonly.aof"), "SET stale v\r\n").unwrap();
        follow(restore, &folder, None, &backups);
        contents::assert_same(&start(&folder, 2, args), &expected);
    }
}

#[test]
fn a_flush_can_be_taken_back() {
    let args = [WITH_LOG, &["--save", "3600 1"]].concat();
    let (server, expected) = filled(&args);
    apply(&mut server.client(), ["FLUSHALL", "SET later v"]);
    let folder = stop(server);
    follow("Take back a FLUSHALL", &folder, None, &folder);
    contents::assert_same(&start(&folder, 4, &args), &expected);
    assert!(fs::read_to_string(folder.join("commands.txt")).unwrap().ends_with("SET later v\n"));
}

#[test]
fn redis_and_valkey_take_the_data_back_and_keep_it_in_their_log() {
    for program in [Program::Redis, Program::Valkey] {
        let (server, expected) = filled(WITH_LOG);
        let folder = stop(server);
        follow("Going back", &folder, None, &folder);
        let mut other = Server::spawn_in(&folder, program, &[], |_| {}).ready();
        let mut client = other.client();
        client.ok(&["CONFIG", "SET", "appendonly", "yes"]);
        await_jobs(&mut client);
        other = Server::spawn_in(&stop(other), program, WITH_LOG, |_| {}).ready();
        contents::assert_same(&other, &expected);
    }
}

//! Runs every file in `tests/transcripts/`. `docs/testing.md` describes their notation.
//!
//! The same lines must hold on one shard, on four and on real Redis, so no expectation is a guess.

mod pattern;
pub mod play;
pub mod script;

use std::path::{Path, PathBuf};
use std::{env, fs};

use play::{Finding, Pace, play};
use script::Section;

use crate::harness::{Program, Server, Value, selected};

/// How much of a long reply a failure shows.
const SHOWN_CHARS: usize = 2000;

#[test]
fn on_one_shard() {
    check_all(Program::under_test(1), Pace::OneByOne);
}

#[test]
fn on_four_shards() {
    check_all(Program::under_test(4), Pace::OneByOne);
}

#[test]
fn pipelined() {
    check_all(Program::under_test(4), Pace::Pipelined);
}

#[cfg(feature = "reference")]
#[test]
fn on_redis() {
    check_all(Program::Redis, Pace::OneByOne);
}

#[test]
fn every_wrong_line_is_reported() {
    let text = "PING => +PANG\nPING => +PONG\n== next\nECHO a => \"b\"\nPING &";
    let findings = play_all(Program::under_test(1), Pace::OneByOne, &script::parse(text).unwrap());
    assert_eq!(findings.iter().map(|(line_number, _)| *line_number).collect::<Vec<_>>(), [1, 4, 5]);
}

fn check_all(program: Program, pace: Pace) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests").join("transcripts");
    let mut paths: Vec<PathBuf> =
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "txt"));
    paths.sort();
    let paths =
        selected("TUTTI_TRANSCRIPTS", &paths, |path| path.file_stem().unwrap().to_str().unwrap());
    let failures: Vec<_> = paths.iter().flat_map(|path| check(program, pace, path)).collect();
    assert!(
        failures.is_empty(),
        "{} lines failed on {program:?}:\n{}",
        failures.len(),
        failures.join("\n")
    );
}

/// Returns the file's failures, ready to print.
fn check(program: Program, pace: Pace, path: &Path) -> Vec<String> {
    let text = fs::read_to_string(path).unwrap();
    let findings = match script::parse(&text) {
        Ok(sections) => play_all(program, pace, &sections),
        Err((line_number, error)) => vec![(line_number, Finding::Mismatch(error))],
    };
    let recording = program == Program::Redis && env::var_os("TUTTI_RECORD").is_some();
    let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
    let (mut failures, mut recorded) = (Vec::new(), false);
    for (line_number, finding) in findings {
        let line = &mut lines[line_number - 1];
        let problem = match finding {
            Finding::Unrecorded(reply) if recording => {
                let head = line
                    .trim_end()
                    .strip_suffix("=>")
                    .map_or_else(|| format!("{line} "), str::to_owned);
                (*line, recorded) = (format!("{head}=> {reply}"), true);
                continue;
            }
            Finding::Unrecorded(reply) => {
                format!("expects nothing (record it with TUTTI_RECORD=1); got {reply}")
            }
            Finding::Mismatch(problem) => problem,
        };
        failures
            .push(format!("{}:{line_number}: {line}\n    {problem:.SHOWN_CHARS$}", path.display()));
    }
    if recorded {
        fs::write(path, lines.join("\n") + "\n").unwrap();
    }
    failures
}

fn play_all(program: Program, pace: Pace, sections: &[Section]) -> Vec<(usize, Finding)> {
    let mut findings = Vec::new();
    let mut reusable: Option<(Server, &[String])> = None;
    for section in sections {
        let args = section.settings.server_args.as_slice();
        if program == Program::Redis && section.settings.tutti_only
            || pace == Pace::Pipelined && !section.can_be_pipelined()
        {
            continue;
        }
        let flushed =
            reusable.take().filter(|(server, started_with)| *started_with == args && flush(server));
        let start = || {
            Server::spawn(program, &args.iter().map(String::as_str).collect::<Vec<_>>(), |_| {})
                .ready()
        };
        let server = flushed.map_or_else(start, |(server, _)| server);
        let found = play(&|_| server.address(), section, pace);
        if !found.is_empty() && server.log().contains("panicked") {
            eprintln!("{}", server.log());
        }
        reusable = (found.is_empty() && !section.leaves_traces()).then_some((server, args));
        findings.extend(found);
    }
    findings
}

/// Fails on a server that wants a password, which is then replaced instead.
fn flush(server: &Server) -> bool {
    let mut client = server.client();
    client.call(&["FLUSHALL"]) == Value::ok() && client.finish().is_ok()
}

//! The subcommands that work on a data folder without serving it.
//!
//! Invariant: only `cut` changes the folder, so only `cut` needs the server stopped.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, thread};

use tempfile::{TempDir, TempPath};
use tutti_core::Millis;
use tutti_core::keyspace::Keyspace;
use tutti_core::store::{KeyHasher, TableHasher};
use tutti_persistence::log::cut::{Cut, CutPoint};
use tutti_persistence::log::manifest::Manifest;
use tutti_persistence::log::reader;
use tutti_persistence::recovery::{Origin, Progress, Recovered};
use tutti_persistence::{DataFolder, Lock, Outline};

use crate::commands;
use crate::commands::scripting::Catalog;
use crate::config::{Config, LogLevel, Tool};
use crate::persistence::{Attempt, Shards, folder_of, load_apart, outline_of};
use crate::process::logging;
use crate::rules::Rules;
use crate::server::now;

/// The end of the year 9999, beyond which a time has no standard form.
const LATEST_TIME: Millis = 253_402_300_799_999;

pub fn run(tool: Tool, mut config: Config) -> Attempt {
    // What loading warns of belongs on the terminal, and not in the server's file.
    (config.logfile, config.loglevel) = (None, LogLevel::Warning);
    logging::init(&config)?;
    let (folder, rules) = (folder_of(&config), Rules::new(config, &commands::registry()));
    let work = move || match tool {
        Tool::Check => check(&folder, &rules),
        Tool::Print => print(&folder),
        Tool::Cut(point) => cut(folder, point),
        Tool::Export(path) => export(folder, &rules, &path),
    };
    // Loading a library of functions runs Lua.
    let builder = thread::Builder::new().stack_size(tutti_core::script::STACK_BYTES);
    builder.spawn(work)?.join().expect("a panic ends the process")
}

fn load(
    folder: &DataFolder,
    rules: &Rules,
    origin: &Origin,
) -> Attempt<(Shards, Outline, Recovered)> {
    let hasher =
        TableHasher::new(KeyHasher::new(std::array::from_fn(|_| fastrand::u64(..))), false);
    let scripts = Catalog::default();
    let (mut shards, recovered) =
        load_apart(rules, &scripts, &hasher, &Progress::default(), folder, origin)?;
    let outline = outline_of(rules, &scripts, &Keyspace::new(&mut shards, &rules.settings, now()));
    Ok((shards, outline, recovered))
}

fn summary(outline: &Outline) -> String {
    let keys: usize = outline.key_counts.iter().flatten().sum();
    format!("keys: {keys}, libraries of functions: {}", outline.libraries.len())
}

fn check(folder: &DataFolder, rules: &Rules) -> Attempt {
    let snapshot = folder.origin(false).map(|it| matches!(it, Origin::Snapshot).then_some(it));
    let origins = [snapshot, folder.log_origin()].into_iter().filter_map(Result::transpose);
    let results: Vec<_> = origins.map(|origin| check_one(folder, rules, &origin?)).collect();
    if results.is_empty() {
        return Err(format!("{} has no snapshot and no log", rules.config.dir.display()).into());
    }
    let faults: Vec<_> =
        results.into_iter().filter_map(Result::err).map(|it| it.to_string()).collect();
    if !faults.is_empty() {
        return Err(faults.join("\n").into());
    }
    let verdict = match folder.origin(rules.config.appendonly)? {
        Origin::Nothing => "a start loads nothing, because `appendonly` is `no`",
        Origin::Snapshot => "a start loads the snapshot",
        Origin::Log(_) | Origin::RedisLog(_) => "a start loads the log",
    };
    Ok(writeln!(io::stdout(), "No damage. With these settings {verdict}.")?)
}

fn check_one(folder: &DataFolder, rules: &Rules, origin: &Origin) -> Attempt {
    let (title, paths) = match origin {
        Origin::Log(manifest) => ("Log", folder.log.paths(manifest).collect()),
        Origin::RedisLog(paths) => ("Log in Redis's format", paths.clone()),
        Origin::Snapshot | Origin::Nothing => ("Snapshot", vec![folder.snapshot.clone()]),
    };
    let mut out = io::stdout();
    writeln!(out, "{title}")?;
    for path in paths {
        let size = fs::metadata(&path)
            .map_or_else(|it| it.to_string(), |it| format!("{} bytes", it.len()));
        writeln!(out, "  {}: {size}", path.display())?;
    }
    // This comes before loading, which gives up at damage without saying how much lies before it.
    if let Origin::Log(manifest) = origin {
        let ending = reader::read(&folder.log, manifest, |_| Ok(true))?;
        let records = ending.last - manifest.base.through;
        writeln!(out, "  records: {records}, up to number {}", ending.last)?;
        ending.damage.map_or(Ok(()), Err)?;
    }
    let (_, outline, recovered) = load(folder, rules, origin)?;
    if recovered.lapsed_keys > 0 {
        writeln!(out, "  keys past their deadlines: {}", recovered.lapsed_keys)?;
    }
    Ok(writeln!(out, "  {}", summary(&outline))?)
}

fn log_of(folder: &DataFolder) -> Attempt<Origin> {
    let absent = || format!("there is no log in {}", folder.log.path.display());
    Ok(folder.log_origin()?.ok_or_else(absent)?)
}

fn own_log_of(folder: &DataFolder) -> Attempt<Manifest> {
    match log_of(folder)? {
        Origin::Log(manifest) => Ok(manifest),
        _ => {
            Err("the log has Redis's format: read it as text, and cut it with redis-check-aof"
                .into())
        }
    }
}

fn utc(time: Millis) -> impl Display {
    let since_epoch = Duration::from_millis(time.clamp(0, LATEST_TIME) as u64);
    humantime::format_rfc3339_millis(UNIX_EPOCH + since_epoch)
}

fn print(folder: &DataFolder) -> Attempt {
    let (mut out, mut written) = (BufWriter::new(io::stdout().lock()), Ok(()));
    let ending = reader::read(&folder.log, &own_log_of(folder)?, |record| {
        let (number, time) = (record.number, utc(record.time));
        record.for_each_command(|command| {
            if written.is_ok() {
                written = writeln!(out, "{number} {time} {command}");
            }
        })?;
        Ok(written.is_ok())
    })?;
    match written.and_then(|()| out.flush()) {
        // Whoever reads, such as `head`, has seen enough.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
        written => written.map_err(|error| format!("cannot print: {error}"))?,
    }
    ending.damage.map_or(Ok(()), Err)?;
    for (path, offset) in ending.tails {
        writeln!(io::stderr(), "{} has a torn tail from offset {offset}", path.display())?;
    }
    Ok(())
}

fn cut(mut folder: DataFolder, point: CutPoint) -> Attempt {
    // A folder without a log gets no lock file. The manifest counts only when read under the lock.
    own_log_of(&folder)?;
    let _lock = match Lock::take(&folder.log.stem) {
        Err(tutti_persistence::Error::InUse(path)) => {
            return Err(format!("a server is using {}; stop it first", path.display()).into());
        }
        taken => taken?,
    };
    let manifest = own_log_of(&folder)?;
    let Cut { record, flush, former_last, copy } = folder.log.cut(&manifest, point)?;
    let mut out = io::stdout();
    match flush {
        Some(flush) => {
            let (command, time) = (flush.command, utc(flush.time));
            write!(out, "Cut the log before `{command}` of {time}, in record {record}.")?;
        }
        None => write!(out, "Cut the log before record {record}.")?,
    }
    writeln!(out, " It could be read up to record {former_last}.")?;
    let [copy, log] = [copy, folder.log.path].map(|it| it.display().to_string());
    writeln!(out, "The log as it was is in {copy}.")?;
    Ok(writeln!(
        out,
        "To undo the cut, stop the server and copy all the files from there into {log}."
    )?)
}

fn export(mut folder: DataFolder, rules: &Rules, path: &Path) -> Attempt {
    let failed = |cause: io::Error| format!("cannot write {}: {cause}", path.display());
    if path.symlink_metadata().is_ok() {
        return Err(format!("{} exists; remove it, or name another file", path.display()).into());
    }
    let target = std::path::absolute(path).map_err(failed)?;
    let parent = target.parent().unwrap_or(&target);
    let (mut shards, outline, _) = load(&folder, rules, &log_of(&folder)?)?;
    // Saving replaces what it finds, so it gets a folder to itself.
    let scratch = TempDir::with_prefix_in("tutti-export-", parent).map_err(failed)?;
    folder.snapshot = scratch.path().join("dump.rdb");
    folder.save(&outline, shards.iter_mut().flatten().map(|shard| &mut **shard).collect())?;
    let saved = TempPath::try_from_path(folder.snapshot).map_err(failed)?;
    saved.persist_noclobber(&target).map_err(|it| failed(it.error))?;
    fs::File::open(parent).and_then(|it| it.sync_all()).map_err(failed)?;
    Ok(writeln!(io::stdout(), "Wrote {} with {}", path.display(), summary(&outline))?)
}

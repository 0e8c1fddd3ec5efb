//! Sends `tracing` events to standard output or `logfile`.
//!
//! The file is opened for each event, so it can be rotated without a signal. Invariant: one event is one line,
//! whatever text it quotes.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::{Registry, fmt, reload};

use crate::config::{Config, LogLevel};
use crate::lock;

type LevelHandle = reload::Handle<LevelFilter, Registry>;

static LEVEL: OnceLock<LevelHandle> = OnceLock::new();

/// Starts the process's log. Fails if the file cannot be written, or the log has started already.
pub fn init(config: &Config) -> io::Result<()> {
    let (subscriber, level) = subscriber(config)?;
    tracing::subscriber::set_global_default(subscriber).map_err(io::Error::other)?;
    LEVEL.get_or_init(|| level);
    Ok(())
}

pub fn set_level(level: LogLevel) {
    if let Some(handle) = LEVEL.get() {
        handle.reload(filter(level)).expect("the global subscriber is never dropped");
    }
}

fn filter(level: LogLevel) -> LevelFilter {
    match level {
        LogLevel::Debug => LevelFilter::TRACE,
        LogLevel::Verbose => LevelFilter::DEBUG,
        LogLevel::Notice => LevelFilter::INFO,
        LogLevel::Warning => LevelFilter::WARN,
        LogLevel::Nothing => LevelFilter::OFF,
    }
}

fn subscriber(config: &Config) -> io::Result<(impl tracing::Subscriber + use<>, LevelHandle)> {
    let sink = Arc::new(match &config.logfile {
        Some(path) => {
            let named = |error: io::Error| {
                io::Error::new(error.kind(), format!("{}: {error}", path.display()))
            };
            Sink::File { path: path.clone(), last_opened: append_to(path).map_err(named)?.into() }
        }
        None => Sink::StandardOutput,
    });
    let (level, handle) = reload::Layer::new(filter(config.loglevel));
    // A full disk or a closed pipe loses log lines, and must not disturb serving.
    let lines = fmt::layer()
        .with_ansi(false)
        .with_target(false)
        .log_internal_errors(false)
        .with_writer(sink);
    Ok((Registry::default().with(level).with(lines), handle))
}

fn append_to(path: &Path) -> io::Result<File> {
    File::options().append(true).create(true).open(path)
}

/// Takes one whole event in each `write`, which is how the formatter hands them over.
enum Sink {
    StandardOutput,
    File { path: PathBuf, last_opened: Mutex<File> },
}

impl Write for &Sink {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = String::from_utf8_lossy(event).trim_end().replace(char::is_control, " ") + "\n";
        match self {
            Sink::StandardOutput => io::stdout().write_all(line.as_bytes())?,
            Sink::File { path, last_opened } => {
                let mut file = lock(last_opened);
                // Opening fails when descriptors have run out, which is worth a line too.
                if let Ok(reopened) = append_to(path) {
                    *file = reopened;
                }
                file.write_all(line.as_bytes())?;
            }
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn logging_to(path: &Path) -> Config {
        let mut config = Config::default();
        config.logfile = Some(path.to_owned());
        config
    }

    /// The lines of a log without their times.
    fn messages(path: &Path) -> Vec<String> {
        let log = fs::read_to_string(path).unwrap();
        log.lines().map(|line| line.split_once(' ').unwrap().1.trim().to_owned()).collect()
    }

    #[test]
    fn the_log_follows_its_level_and_survives_rotation() {
        let folder = tempfile::tempdir().unwrap();
        let [log, rotated] = ["log", "log.1"].map(|name| folder.path().join(name));
        let (subscriber, level) = subscriber(&logging_to(&log)).unwrap();
        tracing::subscriber::with_default(subscriber, || {
            tracing::debug!("too fine");
            tracing::info!("one\r\nline");
            fs::rename(&log, &rotated).unwrap();
            level.reload(filter(LogLevel::Verbose)).unwrap();
            tracing::debug!("fine");
        });
        assert_eq!(messages(&rotated), ["INFO one  line"]);
        assert_eq!(messages(&log), ["DEBUG fine"]);
    }

    #[test]
    fn a_log_that_cannot_be_written_is_named() {
        let folder = tempfile::tempdir().unwrap();
        let error = init(&logging_to(&folder.path().join("missing/log"))).unwrap_err();
        assert!(error.to_string().contains("missing/log: No such file"), "{error}");
    }
}

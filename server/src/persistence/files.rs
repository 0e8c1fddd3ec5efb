//! The steps of a save and of a rewrite, which are the same in the background and in the foreground.
//!
//! Invariant: no file is written without the lock that keeps other servers off it.

use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use tutti_persistence::log::manifest::Generation;
use tutti_persistence::log::{LogFile, LogFolder};
use tutti_persistence::{Lock, Outline, Source};

use super::{Attempt, folder_of};
use crate::lock;
use crate::server::{Server, now};

pub struct ClaimedLog {
    pub folder: LogFolder,
    /// None until the log is first written.
    pub claim: Option<Lock>,
}

pub fn write_snapshot(
    server: &Server,
    outline: &Outline,
    changes: u64,
    sources: Vec<impl Source>,
) -> Attempt {
    let (persistence, folder) = (&server.persistence, folder_of(&server.rules().config));
    let mut claim = lock(&persistence.snapshot);
    renew_claim(&mut claim, &folder.snapshot)?;
    folder.save(outline, sources)?;
    let mut schedule = persistence.schedule();
    (schedule.saved_at, schedule.saved_changes) = (now(), changes);
    schedule.save.failures_in_a_row = 0;
    persistence.has_save_failed.store(false, Relaxed);
    Ok(())
}

pub fn begin_generation(
    server: &Server,
    ClaimedLog { folder, claim }: &mut ClaimedLog,
) -> Attempt<(Generation, Vec<LogFile>)> {
    close_stopped_log(server, folder);
    let configured = folder_of(&server.rules().config).log;
    if configured.stem != folder.stem {
        *folder = configured;
        server.persistence.schedule().log_has_base = false;
    }
    folder.create()?;
    renew_claim(claim, &folder.stem)?;
    server.persistence.log.start()?;
    Ok(folder.begin_generation(server.workers.len(), fastrand::u32(..))?)
}

/// Where the log stood when it went over to new files.
pub struct Switch {
    last: u64,
    is_logging: bool,
}

/// Only an exclusive step may call this, once the data is loaded. With `appendonly no`, the files stay empty.
pub fn switch_log(server: &Server, files: Vec<LogFile>) -> Switch {
    let (log, is_logging) = (&server.persistence.log, server.rules().config.appendonly);
    if !server.persistence.is_loading() {
        server.set_rules(server.rules().with_logging(is_logging));
    }
    let last = log.switch(if is_logging { files } else { Vec::new() });
    Switch { last, is_logging }
}

pub fn write_base(
    server: &Server,
    folder: &mut LogFolder,
    generation: Generation,
    switch: Switch,
    outline: &Outline,
    sources: Vec<impl Source>,
) -> Attempt {
    folder.write_base(generation, switch.last, outline, sources)?;
    let log = &server.persistence.log;
    log.supersede(switch.last);
    if !switch.is_logging {
        return Ok(folder.close(switch.last)?);
    }
    // In this order, what is written in between counts twice, and cannot put off the next rewrite.
    let (logged_bytes, sizes) = (log.written_bytes(), folder.sizes()?);
    let mut schedule = server.persistence.schedule();
    schedule.measure_log(sizes, logged_bytes);
    schedule.log_has_base = schedule.log_closes_at.is_none();
    Ok(())
}

/// Seals the files of a log that was turned off, if that is still to do.
pub fn close_stopped_log(server: &Server, folder: &mut LogFolder) {
    let Some(last) = server.persistence.schedule().log_closes_at.take() else { return };
    close_log(server, folder, last);
    server.persistence.log.supersede(last);
}

/// Returns whether it is sealed.
pub fn close_log(server: &Server, folder: &mut LogFolder, last: u64) -> bool {
    let log = &server.persistence.log;
    let was_open = folder.manifest.is_some();
    let closed = log.flush().and_then(|()| folder.close(last).map_err(|it| it.to_string()));
    folder.manifest = None;
    closed.inspect_err(|error| tracing::warn!("Cannot close the log: {error}")).is_ok() && was_open
}

/// Makes sure that `claim` is the lock on `path`.
fn renew_claim(claim: &mut Option<Lock>, path: &Path) -> tutti_persistence::Result {
    if claim.as_ref().is_none_or(|lock| lock.guarded != path) {
        *claim = Some(Lock::take(path)?);
    }
    Ok(())
}

//! The keeper's jobs: saves and rewrites, beside the clients.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tutti_core::keyspace::{Keyspace, Shard};
use tutti_core::{CommandError, Result};
use tutti_persistence::log::manifest::Generation;
use tutti_persistence::log::{LogFile, LogFolder};
use tutti_persistence::{Lock, Outline, Source};

use super::schedule::Readings;
use super::slices::{Cut, Job, cancelled};
use super::{JobKind, Outcome, Schedule, claim, folder_of, lock};
use crate::replication::full_sync;
use crate::server::{Server, now};

pub type Attempt<T = ()> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

const TICK: Duration = Duration::from_millis(100);

pub(super) const SAVING: CommandError =
    CommandError::Fixed("ERR Background save already in progress");
const REWRITING: CommandError =
    CommandError::Fixed("ERR Background append only file rewriting already in progress");
const OTHER_JOB: CommandError = CommandError::Fixed(
    "ERR Another child process is active (AOF?): can't BGSAVE right now. Use BGSAVE SCHEDULE in order to \
     schedule a BGSAVE whenever possible.",
);

/// `BGSAVE`. Returns whether it started, which makes this step its cut.
pub fn request_save(
    server: &Server,
    db: &mut Keyspace,
    may_wait: bool,
    must_wait: bool,
) -> Result<bool> {
    let mut schedule = server.persistence.schedule();
    if schedule.is_running(JobKind::Save) {
        return Err(SAVING);
    }
    if schedule.running.is_some() || must_wait {
        schedule.save.is_requested |= may_wait || must_wait;
        return if may_wait || must_wait { Ok(false) } else { Err(OTHER_JOB) };
    }
    *lock(&schedule.start(JobKind::Save, db.now()).cut) = Some(Cut::make(server, db));
    server.persistence.job_started.notify_one();
    Ok(true)
}

/// `BGREWRITEAOF`. Returns whether it started.
pub fn request_rewrite(server: &Server, must_wait: bool) -> Result<bool> {
    let mut schedule = server.persistence.schedule();
    if schedule.is_running(JobKind::Rewrite) {
        return Err(REWRITING);
    }
    schedule.rewrite.is_requested = true;
    Ok(!must_wait && start_due_job(server, &mut schedule))
}

/// Starts any job that has become due, without waiting for the keeper's next look.
pub fn look_for_work(server: &Server) {
    start_due_job(server, &mut server.persistence.schedule());
}

pub(super) fn start_due_job(server: &Server, schedule: &mut Schedule) -> bool {
    let (rules, log) = (server.rules(), &server.persistence.log);
    let readings = Readings {
        now: now(),
        changes: server.shards.iter().map(|shard| shard.changes.load(Relaxed)).sum(),
        is_logging: rules.is_logging,
        is_loading: server.persistence.is_loading(),
        do_replicas_wait: server.replication.wants_snapshot(),
        log_needs_base: log.needs_base(),
        logged_bytes: log.written_bytes(),
    };
    let Some(kind) = schedule.due(&rules.config, readings) else { return false };
    schedule.start(kind, readings.now);
    server.persistence.job_started.notify_one();
    true
}

/// The keeper's life, once the data is loaded.
pub(super) fn keep(server: &'static Server) -> ! {
    let persistence = &server.persistence;
    loop {
        let mut schedule = persistence.schedule();
        start_due_job(server, &mut schedule);
        if schedule.log_closes_at.is_some() {
            drop(schedule);
            close_stopped_log(server, &mut lock(&persistence.log_folder).0);
        } else if let Some(job) = schedule.running.clone() {
            drop(schedule);
            run(server, &job);
        } else {
            drop(persistence.job_started.wait_timeout(schedule, TICK));
        }
    }
}

fn run(server: &'static Server, job: &Arc<Job>) {
    let (name, result) = match job.kind {
        JobKind::Save => ("Background saving", save(server, job)),
        JobKind::Rewrite => ("Background AOF rewrite", rewrite(server, job)),
        JobKind::Sync => ("The snapshot for replicas", full_sync::run(server, job)),
    };
    let outcome = match result {
        Ok(()) => Outcome::Done,
        Err(_) if job.is_over() => Outcome::Cancelled,
        Err(_) => Outcome::Failed,
    };
    match result {
        Ok(()) => tracing::info!("{name} finished successfully in {} ms", now() - job.started_at),
        Err(_) if outcome == Outcome::Cancelled => tracing::info!("{name} was cancelled"),
        Err(error) => tracing::warn!("{name} failed: {error}"),
    }
    job.cancel();
    let mut schedule = server.persistence.schedule();
    schedule.end(job, outcome, now());
    server.persistence.has_save_failed.store(schedule.save.failures_in_a_row > 0, Relaxed);
    if outcome != Outcome::Done {
        server.exclusively(move |db| {
            // A later job drops what is left with its own cut.
            if server.persistence.schedule().running.is_none() {
                db.shards_mut().for_each(Shard::abandon_snapshot);
            }
        });
    }
}

fn save(server: &'static Server, job: &Arc<Job>) -> Attempt {
    tracing::info!("Background saving started");
    let made = lock(&job.cut).take();
    let cut = made.map_or_else(|| job.exclusively(server, move |db| Cut::make(server, db)), Ok)?;
    write_snapshot(server, &cut.outline, cut.changes, job.sources(server))
}

/// Replaces the snapshot, for a background job or a foreground one.
pub(super) fn write_snapshot(
    server: &Server,
    outline: &Outline,
    changes: u64,
    sources: Vec<impl Source>,
) -> Attempt {
    let (persistence, folder) = (&server.persistence, folder_of(&server.rules().config));
    let mut held = lock(&persistence.snapshot);
    claim(&mut held, &folder.snapshot)?;
    folder.save(outline, sources)?;
    let mut schedule = persistence.schedule();
    (schedule.saved_at, schedule.saved_changes, schedule.save.failures_in_a_row) =
        (now(), changes, 0);
    persistence.has_save_failed.store(false, Relaxed);
    Ok(())
}

fn rewrite(server: &'static Server, job: &Arc<Job>) -> Attempt {
    tracing::info!("Background AOF rewrite started");
    let (folder, held) = &mut *lock(&server.persistence.log_folder);
    // A shutdown may have had the folder meanwhile.
    if job.is_over() {
        return Err(cancelled().into());
    }
    let (generation, files) = begin_generation(server, folder, held)?;
    let (cut, switch) =
        job.exclusively(server, move |db| (Cut::make(server, db), switch_log(server, files)))?;
    write_base(server, folder, generation, switch, &cut.outline, job.sources(server))
}

pub(super) fn begin_generation(
    server: &Server,
    folder: &mut LogFolder,
    held: &mut Option<Lock>,
) -> Attempt<(Generation, Vec<LogFile>)> {
    close_stopped_log(server, folder);
    let configured = folder_of(&server.rules().config).log;
    if configured.stem != folder.stem {
        (*folder, server.persistence.schedule().log_has_base) = (configured, false);
    }
    folder.create()?;
    claim(held, &folder.stem)?;
    server.persistence.log.start()?;
    Ok(folder.begin_generation(server.workers.len(), fastrand::u32(..))?)
}

/// Where the log stood when it went over to new files.
pub(super) struct Switch {
    last: u64,
    is_logging: bool,
}

/// Only an exclusive step may call this, once the data is loaded. With `appendonly no`, the files stay empty.
pub(super) fn switch_log(server: &Server, files: Vec<LogFile>) -> Switch {
    let (log, is_logging) = (&server.persistence.log, server.rules().config.appendonly);
    if !server.persistence.is_loading() {
        server.set_rules(server.rules().with_logging(is_logging));
    }
    let last = log.switch(if is_logging { files } else { Vec::new() });
    Switch { last, is_logging }
}

pub(super) fn write_base(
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
pub(super) fn close_stopped_log(server: &Server, folder: &mut LogFolder) {
    let Some(last) = server.persistence.schedule().log_closes_at.take() else { return };
    close_log(server, folder, last);
    server.persistence.log.supersede(last);
}

/// Returns whether it is sealed.
pub(super) fn close_log(server: &Server, folder: &mut LogFolder, last: u64) -> bool {
    let log = &server.persistence.log;
    let was_open = folder.manifest.is_some();
    let closed = log.flush().and_then(|()| folder.close(last).map_err(|it| it.to_string()));
    folder.manifest = None;
    closed.inspect_err(|error| tracing::warn!("Cannot close the log: {error}")).is_ok() && was_open
}

//! The keeper's jobs: saves and rewrites, beside the clients.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tutti_core::keyspace::{Keyspace, Shard};
use tutti_core::{CommandError, Result};

use super::files::{begin_generation, close_stopped_log, switch_log, write_base, write_snapshot};
use super::schedule::Readings;
use super::slices::{Cut, Job, cancelled};
use super::{Attempt, JobKind, Outcome, Schedule, lock};
use crate::replication::full_sync;
use crate::server::{Server, now};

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
        if !may_wait && !must_wait {
            return Err(OTHER_JOB);
        }
        schedule.save.is_requested = true;
        return Ok(false);
    }
    let job = schedule.start(JobKind::Save, db.now());
    *lock(&job.cut) = Some(Cut::make(server, db));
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
            close_stopped_log(server, &mut lock(&persistence.log_folder).folder);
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
        Ok(()) => {
            tracing::info!("{name} finished successfully in {} ms", now() - job.started_at);
            Outcome::Done
        }
        Err(_) if job.is_over() => {
            tracing::info!("{name} was cancelled");
            Outcome::Cancelled
        }
        Err(error) => {
            tracing::warn!("{name} failed: {error}");
            Outcome::Failed
        }
    };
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

fn rewrite(server: &'static Server, job: &Arc<Job>) -> Attempt {
    tracing::info!("Background AOF rewrite started");
    let log = &mut *lock(&server.persistence.log_folder);
    // A shutdown may have had the folder meanwhile.
    if job.is_over() {
        return Err(cancelled().into());
    }
    let (generation, files) = begin_generation(server, log)?;
    let (cut, switch) =
        job.exclusively(server, move |db| (Cut::make(server, db), switch_log(server, files)))?;
    write_base(server, &mut log.folder, generation, switch, &cut.outline, job.sources(server))
}

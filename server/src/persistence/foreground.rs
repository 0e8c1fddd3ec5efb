//! Saving with every shard held, so that clients wait: `SAVE`, `FLUSHALL` and shutdown.

use std::sync::MutexGuard;

use tutti_core::keyspace::{Keyspace, Shard};
use tutti_core::{CommandError, Result};
use tutti_persistence::Outline;

use super::background::{SAVING, start_due_job};
use super::files::{
    ClaimedLog, begin_generation, close_log, close_stopped_log, switch_log, write_base,
    write_snapshot,
};
use super::{Attempt, JobKind, lock, outline};
use crate::server::Server;

/// How to shut down.
#[derive(Clone, Copy)]
pub struct Farewell {
    /// None leaves it to whether there are `save` rules.
    saves: Option<bool>,
    /// Whether to exit even if the data cannot be saved.
    is_forced: bool,
    /// Whether not to wait for replicas.
    pub is_urgent: bool,
    why: &'static str,
}

impl Farewell {
    /// `has` says whether an option of `SHUTDOWN` was given.
    pub fn new(has: impl Fn(&str) -> bool, why: &'static str) -> Self {
        Self {
            saves: (has("save") || has("nosave")).then(|| has("save")),
            is_forced: has("force"),
            is_urgent: has("now"),
            why,
        }
    }

    pub fn saves(&self, server: &Server) -> bool {
        self.saves.unwrap_or_else(|| !server.rules().config.save.is_empty())
    }
}

/// `SAVE`.
pub fn save(server: &Server, db: &mut Keyspace) -> Result {
    if server.persistence.schedule().is_running(JobKind::Save) {
        return Err(SAVING);
    }
    save_now(server, db).map_err(|error| CommandError::formatted(format_args!("ERR {error}")))
}

pub(super) fn save_now(server: &Server, db: &mut Keyspace) -> Attempt {
    let outline = outline(server, db);
    save_as(server, db, outline)
}

fn save_as(server: &Server, db: &mut Keyspace, outline: Outline) -> Attempt {
    cancel(server, db, JobKind::Save);
    let changes = db.shards().map(Shard::changes).sum();
    server.persistence.schedule().save.started += 1;
    write_snapshot(server, &outline, changes, db.shards_mut().collect())
        .inspect(|()| tracing::info!("DB saved on disk"))
        .inspect_err(|error| tracing::warn!("Cannot save: {error}"))
}

pub(super) fn rewrite_now(server: &Server, db: &mut Keyspace, log: &mut ClaimedLog) -> Attempt {
    let (generation, files) = begin_generation(server, log)?;
    let switch = switch_log(server, files);
    let outline = outline(server, db);
    write_base(server, &mut log.folder, generation, switch, &outline, db.shards_mut().collect())
}

/// Returns whether there was such a job. It lets go of its files soon after.
fn cancel(server: &Server, db: &mut Keyspace, kind: JobKind) -> bool {
    let job = server.persistence.schedule().running.take_if(|job| job.kind == kind);
    let Some(job) = job else { return false };
    job.cancel();
    db.shards_mut().for_each(Shard::abandon_snapshot);
    true
}

/// Takes the log's folder from the keeper, whose job cannot end while every shard is held here.
pub(super) fn seize_folder<'a>(
    server: &'a Server,
    db: &mut Keyspace,
) -> MutexGuard<'a, ClaimedLog> {
    server.persistence.schedule().is_suspended = true;
    cancel(server, db, JobKind::Save);
    cancel(server, db, JobKind::Sync);
    let was_rewriting = cancel(server, db, JobKind::Rewrite);
    let log = lock(&server.persistence.log_folder);
    let mut schedule = server.persistence.schedule();
    schedule.is_suspended = false;
    schedule.rewrite.is_requested |= was_rewriting;
    log
}

/// As in Redis, what `FLUSHALL` removed must not come back from the snapshot.
#[cold]
pub fn after_flush_of_all(server: &Server, db: &mut Keyspace) {
    cancel(server, db, JobKind::Save);
    if !server.rules().config.save.is_empty() {
        // Its batch has yet to reach the stream, so no offset stands for this data.
        let outline = Outline { checkpoint: None, ..outline(server, db) };
        _ = save_as(server, db, outline);
    }
}

/// Turns the log on or off as an exclusive command asked, once all the effects of that command are in it.
pub fn after_exclusive(server: &Server, db: &mut Keyspace) {
    let (persistence, rules) = (&server.persistence, server.rules());
    if rules.config.appendonly == rules.is_logging || persistence.is_loading() {
        return;
    }
    if rules.config.appendonly {
        start_due_job(server, &mut persistence.schedule());
    } else {
        stop_log(server, db);
    }
}

pub(super) fn stop_log(server: &Server, db: &mut Keyspace) {
    let persistence = &server.persistence;
    cancel(server, db, JobKind::Rewrite);
    server.set_rules(server.rules().with_logging(false));
    let last = persistence.log.switch(Vec::new());
    let mut schedule = persistence.schedule();
    (schedule.log_closes_at, schedule.log_has_base) = (Some(last), false);
    persistence.job_started.notify_one();
}

/// Makes the log hold all that was written, whatever the keeper is doing.
pub(super) fn complete_log(server: &Server, db: &mut Keyspace, log: &mut ClaimedLog) -> Attempt {
    close_stopped_log(server, &mut log.folder);
    let has_base = server.persistence.schedule().log_has_base;
    if server.rules().config.appendonly && (!has_base || server.persistence.log.flush().is_err()) {
        rewrite_now(server, db, log)?;
    }
    Ok(())
}

/// Saves what is to be saved and ends the process. It returns only if the data would be lost.
pub fn shut_down(server: &Server, db: &mut Keyspace, farewell: Farewell) {
    if server.persistence.is_loading() {
        shut_down_at_once(server, farewell.why);
    }
    let log = &mut *seize_folder(server, db);
    let logged = complete_log(server, db, log)
        .inspect_err(|error| tracing::warn!("Cannot complete the log: {error}"));
    let is_saved = !farewell.saves(server) || save_now(server, db).is_ok();
    // What a log with a base failed to write was never acknowledged. What it failed to sync may have been.
    let has_base = server.persistence.schedule().log_has_base;
    let is_logged = logged.is_ok() || (has_base && !server.persistence.log.needs_base());
    if !(farewell.is_forced || is_saved && is_logged) {
        tracing::warn!(
            "Not shutting down, because data would be lost; SHUTDOWN FORCE does so anyway"
        );
        return;
    }
    let last = server.persistence.log.last();
    if close_log(server, &mut log.folder, last)
        && let Some(checkpoint) = server.replication.with_source(|source| source.checkpoint())
        && let Err(error) = log.folder.note_checkpoint(last, checkpoint)
    {
        tracing::warn!("The next start will need a full sync: {error}");
    }
    // A save that was cancelled removes its temporary file.
    let _snapshot = lock(&server.persistence.snapshot);
    server.exit(farewell.why)
}

/// Ends the process without the shards, which are loading or held by a script.
pub fn shut_down_at_once(server: &Server, why: &str) -> ! {
    if let Err(error) = server.persistence.log.flush() {
        tracing::warn!("Cannot complete the log: {error}");
    }
    server.exit(why)
}

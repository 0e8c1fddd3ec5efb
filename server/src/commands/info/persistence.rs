//! The section of `INFO` about snapshots and the log.

use std::sync::atomic::Ordering::Relaxed;

use tutti_core::Millis;
use tutti_core::keyspace::{Keyspace, Shard};

use super::{Report, View};
use crate::persistence::JobKind;

pub fn section(view: &View, db: &Keyspace, report: &mut Report) {
    let (persistence, is_on) = (&view.server.persistence, view.rules.config.appendonly);
    let (log, schedule) = (&persistence.log, persistence.schedule());
    let seconds = |millis: Option<Millis>| millis.map_or(-1, |millis| millis / 1000);
    let running = |kind| {
        let job = schedule.running.as_ref().filter(|job| job.kind == kind);
        job.map(|job| view.now - job.started_at)
    };
    let saving = running(JobKind::Save).or(running(JobKind::Sync));
    let status = |has_failed| if has_failed { "err" } else { "ok" };
    let changes: u64 = db.shards().map(Shard::changes).sum();

    report.flag("loading", persistence.is_loading());
    report.field("async_loading", 0);
    report.field("rdb_changes_since_last_save", changes - schedule.saved_changes);
    report.flag("rdb_bgsave_in_progress", saving.is_some());
    report.field("rdb_last_save_time", schedule.saved_at / 1000);
    report.field("rdb_last_bgsave_status", status(schedule.save.failures_in_a_row > 0));
    report.field("rdb_last_bgsave_time_sec", seconds(schedule.save.last_duration));
    report.field("rdb_current_bgsave_time_sec", seconds(saving));
    report.field("rdb_saves", schedule.save.started);
    report.field("rdb_saves_consecutive_failures", schedule.save.failures_in_a_row);
    report.field("rdb_last_load_keys_expired", schedule.lapsed_keys);
    report.field("rdb_last_load_keys_loaded", schedule.loaded_keys);
    report.flag("aof_enabled", is_on);
    report.flag("aof_rewrite_in_progress", schedule.is_running(JobKind::Rewrite));
    report.flag("aof_rewrite_scheduled", schedule.rewrite.is_requested);
    report.field("aof_last_rewrite_time_sec", seconds(schedule.rewrite.last_duration));
    report.field("aof_current_rewrite_time_sec", seconds(running(JobKind::Rewrite)));
    report.field("aof_last_bgrewrite_status", status(schedule.rewrite.failures_in_a_row > 0));
    report.field("aof_rewrites", schedule.rewrite.started);
    report.field("aof_rewrites_consecutive_failures", schedule.rewrite.failures_in_a_row);
    report.field("aof_last_write_status", status(is_on && log.has_failed()));
    if is_on {
        report.field("aof_current_size", schedule.log_bytes(log.written_bytes()));
        report.field("aof_base_size", schedule.base_bytes);
        report.flag("aof_pending_rewrite", schedule.rewrite.is_requested);
        report.field("aof_buffer_length", log.backlog_bytes());
    }
    if persistence.is_loading() {
        let total = persistence.progress.total_bytes.load(Relaxed);
        let read = persistence.progress.read_bytes.load(Relaxed).min(total);
        let elapsed_seconds = (view.now - schedule.loading_since).max(0) as f64 / 1000.0;
        let share = read as f64 / total.max(1) as f64;
        report.field("loading_start_time", schedule.loading_since / 1000);
        report.field("loading_total_bytes", total);
        report.field("loading_loaded_bytes", read);
        report.hundredths("loading_loaded_perc", share * 100.0);
        if read > 0 {
            report.field("loading_eta_seconds", (elapsed_seconds * (1.0 - share) / share) as u64);
        }
    }
}

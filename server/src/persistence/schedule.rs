//! Which background job is due, and what became of the last ones. It is plain state, with the time passed in.

use std::sync::Arc;

use tutti_core::Millis;

use super::slices::Job;
use crate::config::{Config, SaveRule};

/// How long after a failure a job is tried again by itself. A rewrite's pause doubles with each further one.
const RETRY_AFTER: Millis = 5000;
const MAX_DOUBLINGS: u32 = 7;
/// Fewer while writes are refused until it succeeds, but some, because each attempt leaves files.
const MAX_URGENT_DOUBLINGS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobKind {
    Save,
    Rewrite,
    /// A snapshot for replicas.
    Sync,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Done,
    Failed,
    Cancelled,
}

/// What is known of one kind of job.
#[derive(Default)]
pub struct History {
    /// Somebody asked for one, and it has not started.
    pub is_requested: bool,
    pub started: u64,
    pub failures_in_a_row: u32,
    pub last_duration: Option<Millis>,
    ended_at: Millis,
}

/// What the shards and the log have come to.
#[derive(Clone, Copy, Default)]
pub struct Readings {
    pub now: Millis,
    pub changes: u64,
    pub is_logging: bool,
    pub log_needs_base: bool,
    pub is_loading: bool,
    pub do_replicas_wait: bool,
    /// All that the log has ever written.
    pub logged_bytes: u64,
}

#[derive(Default)]
pub struct Schedule {
    pub running: Option<Arc<Job>>,
    /// No job starts while the foreground waits for the log's folder.
    pub is_suspended: bool,
    pub save: History,
    pub rewrite: History,
    sync: History,
    pub loading_since: Millis,
    pub saved_at: Millis,
    /// The shards' count of changes at the cut of the last snapshot.
    pub saved_changes: u64,
    /// The log was turned off after this record, and its files are yet to be sealed.
    pub log_closes_at: Option<u64>,
    /// Whether the log that is written has a base, without which it recovers nothing.
    pub log_has_base: bool,
    pub base_bytes: u64,
    /// The size of the log's files, less all that it has ever written.
    log_bytes_offset: i64,
    pub loaded_keys: usize,
    pub lapsed_keys: u64,
}

impl Schedule {
    pub fn new(now: Millis) -> Self {
        Self { loading_since: now, saved_at: now, ..Self::default() }
    }

    pub fn is_running(&self, kind: JobKind) -> bool {
        self.running.as_ref().is_some_and(|job| job.kind == kind)
    }

    pub fn reset_totals(&mut self) {
        (self.save.started, self.rewrite.started) = (0, 0);
    }

    fn history(&mut self, kind: JobKind) -> &mut History {
        match kind {
            JobKind::Save => &mut self.save,
            JobKind::Rewrite => &mut self.rewrite,
            JobKind::Sync => &mut self.sync,
        }
    }

    /// The size of the base and the logs together.
    pub fn log_bytes(&self, logged_bytes: u64) -> u64 {
        self.base_bytes + logged_bytes.saturating_add_signed(self.log_bytes_offset)
    }

    /// Notes what the log's files measured when it had written `logged_bytes`.
    pub fn measure_log(&mut self, [base_bytes, log_bytes]: [u64; 2], logged_bytes: u64) {
        self.base_bytes = base_bytes;
        self.log_bytes_offset = log_bytes as i64 - logged_bytes as i64;
    }

    pub fn due(&self, config: &Config, readings: Readings) -> Option<JobKind> {
        let Readings { now, changes, is_logging, log_needs_base, logged_bytes, .. } = readings;
        let has_rested = |history: &History, doublings: u32| {
            let pause = RETRY_AFTER << history.failures_in_a_row.saturating_sub(1).min(doublings);
            history.failures_in_a_row == 0 || now.abs_diff(history.ended_at) >= pause as u64
        };
        let (size, growth) = (self.log_bytes(logged_bytes), config.auto_aof_rewrite_percentage);
        let has_grown = growth > 0
            && size > config.auto_aof_rewrite_min_size
            && (size - self.base_bytes) as u128 * 100 >= self.base_bytes as u128 * growth as u128;
        let lacks_base = !is_logging || !self.log_has_base || log_needs_base;
        let wants_rewrite = config.appendonly && (lacks_base || has_grown);
        let is_met = |rule: &SaveRule| {
            changes.saturating_sub(self.saved_changes) >= rule.changes.max(1)
                && (now - self.saved_at).max(0) as u64 / 1000 >= rule.seconds
        };
        let wants_save = config.save.iter().any(is_met) && has_rested(&self.save, 0);
        let doublings = if log_needs_base { MAX_URGENT_DOUBLINGS } else { MAX_DOUBLINGS };
        // Saves and syncs go before growth, which under heavy writes is due all the time.
        if self.running.is_some() || self.is_suspended || readings.is_loading {
            None
        } else if self.rewrite.is_requested {
            Some(JobKind::Rewrite)
        } else if self.save.is_requested || wants_save {
            Some(JobKind::Save)
        } else if readings.do_replicas_wait {
            Some(JobKind::Sync)
        } else {
            (wants_rewrite && has_rested(&self.rewrite, doublings)).then_some(JobKind::Rewrite)
        }
    }

    pub fn start(&mut self, kind: JobKind, now: Millis) -> Arc<Job> {
        let history = self.history(kind);
        history.is_requested = false;
        history.started += 1;
        self.running.insert(Arc::new(Job::new(kind, now))).clone()
    }

    pub fn end(&mut self, job: &Job, outcome: Outcome, now: Millis) {
        self.running.take_if(|running| std::ptr::eq(&**running, job));
        let history = self.history(job.kind);
        history.failures_in_a_row = match outcome {
            Outcome::Done => 0,
            Outcome::Failed => history.failures_in_a_row + 1,
            Outcome::Cancelled => return,
        };
        (history.ended_at, history.last_duration) = (now, Some(now - job.started_at));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn config(pairs: &[(&str, &str)]) -> Config {
        let pairs: Vec<_> =
            pairs.iter().map(|(name, value)| (name.as_bytes(), value.as_bytes())).collect();
        Config::default().with(&pairs).unwrap()
    }

    #[test]
    fn a_save_is_due_when_one_rule_has_both_its_time_and_its_changes() {
        let (schedule, config) = (Schedule::new(0), config(&[]));
        let cases = [
            (3600, 0, false),
            (3599, 99, false),
            (3600, 1, true),
            (300, 100, true),
            (59, 1 << 30, false),
        ];
        for (seconds, changes, is_due) in cases {
            let readings = Readings { now: seconds * 1000, changes, ..Readings::default() };
            assert_eq!(schedule.due(&config, readings), is_due.then_some(JobKind::Save));
        }
    }

    #[test]
    fn a_rewrite_is_due_when_the_log_has_doubled_and_rests_longer_after_each_failure() {
        let config = config(&[("appendonly", "yes"), ("auto-aof-rewrite-min-size", "1000")]);
        let mut schedule = Schedule { log_has_base: true, base_bytes: 800, ..Schedule::new(0) };
        let is_due = |schedule: &Schedule, now, logged_bytes| {
            let readings = Readings { now, logged_bytes, is_logging: true, ..Readings::default() };
            schedule.due(&config, readings) == Some(JobKind::Rewrite)
        };
        assert!(!is_due(&schedule, 0, 799) && is_due(&schedule, 0, 800));
        for pause in [5000, 10_000] {
            let job = schedule.start(JobKind::Rewrite, 0);
            assert!(!is_due(&schedule, pause, 800));
            schedule.end(&job, Outcome::Failed, 0);
            assert!(!is_due(&schedule, pause - 1, 800) && is_due(&schedule, pause, 800));
        }
    }
}

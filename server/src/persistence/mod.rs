//! Keeping the data on disk: when snapshots and rewrites run, and how they get their keys from the shards.
//!
//! A thread of its own, the keeper, loads the data and then does one background job at a time. It reaches the
//! shards only through the workers. `SAVE` and shutdown work in the foreground instead, with every shard.
//!
//! Invariant: effects go to the log exactly while the log has files to take them. Both change in one exclusive
//! step, which is also the cut of the snapshot that those files follow.

mod background;
mod files;
mod foreground;
mod loading;
mod replacing;
mod schedule;
mod slices;

use std::error::Error;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};

pub use background::{look_for_work, request_rewrite, request_save};
use files::ClaimedLog;
pub use foreground::{
    Farewell, after_exclusive, after_flush_of_all, save, shut_down, shut_down_at_once,
};
pub use loading::{
    Claims, Reload, Shards, await_first_load, empty_shards, load_apart, reload, start_keeper,
};
pub use replacing::{begin_replacing, end_replacing, load_libraries, replace};
pub use schedule::JobKind;
use schedule::{Outcome, Schedule};
pub use slices::{Cut, Job};
use tutti_core::CommandError;
use tutti_core::keyspace::{Keyspace, Shard};
use tutti_core::rdb::Reader;
use tutti_persistence::disk::RealDisk;
use tutti_persistence::log::{Log, SyncPolicy};
use tutti_persistence::recovery::Progress;
use tutti_persistence::{DataFolder, Lock, Names, Outline};

use crate::admission::LOADING;
use crate::commands::scripting::Catalog;
use crate::config::{AppendFsync, Config, SetError};
use crate::lock;
use crate::rules::Rules;
use crate::server::{Server, now};

const SNAPSHOT_FAILED: &str = "MISCONF Redis is configured to save RDB snapshots, but it's currently unable to \
    persist to disk. Writes are refused until a save succeeds, or stop-writes-on-bgsave-error is turned off. The \
    server's log has the cause.";

pub type Attempt<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

pub struct Persistence {
    pub log: Arc<Log>,
    pub progress: Progress,
    is_loading: AtomicBool,
    /// A copy of the schedule's, which workers read without its lock.
    has_save_failed: AtomicBool,
    schedule: Mutex<Schedule>,
    job_started: Condvar,
    /// Whoever writes the snapshot holds this.
    snapshot: Mutex<Option<Lock>>,
    /// Whoever changes the log's folder holds this.
    log_folder: Mutex<ClaimedLog>,
}

impl Persistence {
    pub fn new(config: &Config, claims: Claims, log: Arc<Log>) -> Self {
        log.set_policy(sync_policy(config));
        Self {
            log,
            progress: Progress::default(),
            is_loading: true.into(),
            has_save_failed: false.into(),
            schedule: Mutex::new(Schedule::new(now())),
            job_started: Condvar::new(),
            snapshot: Mutex::new(claims.snapshot),
            log_folder: Mutex::new(ClaimedLog { folder: folder_of(config).log, claim: claims.log }),
        }
    }

    #[inline]
    pub fn is_loading(&self) -> bool {
        self.is_loading.load(Ordering::Acquire)
    }

    pub fn schedule(&self) -> MutexGuard<'_, Schedule> {
        lock(&self.schedule)
    }

    /// The last record that a power failure would leave, if there is a log that a start could load.
    pub fn synced_record(&self) -> Option<u64> {
        self.schedule().log_has_base.then(|| self.log.synced())
    }

    /// The error for writes, while they cannot be kept as the configuration promises.
    #[inline]
    pub fn write_refusal(&self, config: &Config, is_logging: bool) -> Option<String> {
        if is_logging && self.log.has_failed() {
            let cause = self.log.failure()?;
            return Some(format!("MISCONF Errors writing to the AOF file: {cause}"));
        }
        let stops = config.stop_writes_on_bgsave_error && !config.save.is_empty();
        (stops && self.has_save_failed.load(Ordering::Relaxed)).then(|| SNAPSHOT_FAILED.into())
    }
}

/// Refuses a `CONFIG SET` that would change what is being loaded, or leave a running log in the old folder.
pub fn admit_config(server: &Server, old: &Config, new: &Config) -> tutti_core::Result {
    if old.dir != new.dir && new.appendonly && server.rules().is_logging {
        let reason = "the log is in the present one; turn appendonly off first";
        return Err(CommandError::formatted(SetError::refused("dir", reason)));
    }
    let moves_data =
        (old.appendonly, &old.dir, &old.dbfilename) != (new.appendonly, &new.dir, &new.dbfilename);
    if moves_data && server.persistence.is_loading() { Err(LOADING) } else { Ok(()) }
}

/// Follows `CONFIG SET`.
pub fn reconfigure(server: &Server, old: &Config, new: &Config) {
    server.persistence.log.set_policy(sync_policy(new));
    if new.appendonly && !old.appendonly {
        server.persistence.schedule().rewrite.is_requested = true;
    }
}

fn sync_policy(config: &Config) -> SyncPolicy {
    match config.appendfsync {
        AppendFsync::Always => SyncPolicy::Always,
        AppendFsync::Everysec => SyncPolicy::EverySecond,
        AppendFsync::No => SyncPolicy::Never,
    }
}

pub fn folder_of(config: &Config) -> DataFolder {
    let Config { dir, dbfilename, appenddirname, appendfilename, .. } = config;
    DataFolder::new(Arc::new(RealDisk), Names { dir, dbfilename, appenddirname, appendfilename })
}

/// What a snapshot that is cut now holds besides its keys.
pub fn outline(server: &Server, db: &Keyspace) -> Outline {
    let checkpoint = server.replication.with_source(|source| source.checkpoint());
    Outline { checkpoint, ..outline_of(&server.rules(), &server.scripts, db) }
}

pub fn outline_of(rules: &Rules, scripts: &Catalog, db: &Keyspace) -> Outline {
    let count_keys =
        |shard: &Shard| db.databases().map(|index| shard.key_count(index.index())).collect();
    Outline {
        settings: rules.settings.clone(),
        now: db.now(),
        libraries: scripts.libraries().iter().map(|it| it.source.to_vec()).collect(),
        key_counts: db.shards().map(count_keys).collect(),
        checkpoint: None,
        has_checksum: rules.config.rdbchecksum,
        has_usage: rules.config.maxmemory_policy.goes_by_usage(),
        reader: Reader::Exact,
        version: None,
    }
}

//! Loading the data folder, into shards that stand apart while clients are told `LOADING`.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fs, thread};

use tutti_core::keyspace::{Keyspace, Shard};
use tutti_core::store::TableHasher;
use tutti_core::{CommandError, Result};
use tutti_persistence::recovery::{Origin, Progress, Recovered, Recovery};
use tutti_persistence::{DataFolder, Error, Lock};

use super::files::{begin_generation, switch_log};
use super::foreground::{complete_log, rewrite_now, save_now, seize_folder};
use super::{Attempt, background, folder_of, lock};
use crate::admission::LOADING;
use crate::commands::scripting::Catalog;
use crate::config::Config;
use crate::rules::Rules;
use crate::server::{Server, now};
use crate::{process, replication};

/// Up to this much is loaded before the first client is taken, so that a quick start never answers `LOADING`.
const QUICK_LOAD_BYTES: u64 = 2 << 20;
const REPORT_EVERY: Duration = Duration::from_secs(2);

/// The locks on the files that the configuration says will be written.
pub struct Claims {
    pub(super) snapshot: Option<Lock>,
    pub(super) log: Option<Lock>,
}

impl Claims {
    pub fn take(config: &Config) -> std::result::Result<Self, Error> {
        let folder = folder_of(config);
        let snapshot = (!config.save.is_empty()).then(|| Lock::take(&folder.snapshot));
        let snapshot = match snapshot.transpose() {
            // Like Redis, it serves from a folder that it cannot write, until a save is due.
            Err(error @ Error::Io { .. }) => {
                tracing::warn!("Saving will fail: {error}");
                None
            }
            taken => taken?,
        };
        let take_log = || folder.log.create().and_then(|()| Lock::take(&folder.log.stem));
        Ok(Self { snapshot, log: config.appendonly.then(take_log).transpose()? })
    }
}

/// Starts the thread that loads the data and then keeps it. `on_ready` runs when clients are served.
pub fn start_keeper(
    server: &'static Server,
    on_ready: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let builder = thread::Builder::new().name("keeper".into());
    let keep = move || {
        if let Err(error) = load_at_start(server, on_ready) {
            eprintln!("tutti-server: {error}");
            process::give_up(&server.rules().config, &error);
            std::process::exit(1);
        }
        background::keep(server)
    };
    builder.stack_size(tutti_core::script::STACK_BYTES).spawn(keep).map(drop)
}

/// Returns when the data is loaded, or is found to be too much to wait for.
pub fn await_first_load(server: &Server) {
    let persistence = &server.persistence;
    while persistence.is_loading()
        && persistence.progress.total_bytes.load(Relaxed) <= QUICK_LOAD_BYTES
    {
        thread::sleep(Duration::from_millis(1));
    }
}

fn load_at_start(server: &'static Server, on_ready: impl FnOnce() + Send + 'static) -> Attempt {
    let (persistence, rules, started) = (&server.persistence, server.rules(), Instant::now());
    let data = folder_of(&rules.config);
    let origin = data.origin(rules.config.appendonly)?;
    let (mut shards, recovered) = load(server, &data, &origin)?;
    let mut loaded = Keyspace::new(&mut shards, &rules.settings, now());
    let keys = loaded
        .databases()
        .flat_map(|db| loaded.shards().map(move |it| it.key_count(db.index())))
        .sum();
    let took = started.elapsed().as_secs_f64();
    match origin {
        Origin::Nothing => {}
        Origin::Snapshot => tracing::info!("DB loaded from disk: {keys} keys in {took:.3} seconds"),
        _ => tracing::info!("DB loaded from append only file: {keys} keys in {took:.3} seconds"),
    }
    keep_newer_snapshot(&data, &origin)?;
    let mut log = lock(&persistence.log_folder);
    if let Some(ending) = &recovered.ending {
        for copy in log.folder.seal(ending)? {
            tracing::warn!("The torn tail is kept in {}", copy.display());
        }
        persistence.log.resume_after(ending.last);
        let (_, files) = begin_generation(server, &mut log)?;
        switch_log(server, files);
        let sizes = log.folder.sizes()?;
        let mut schedule = persistence.schedule();
        schedule.measure_log(sizes, persistence.log.written_bytes());
        schedule.log_has_base = true;
    } else if rules.config.appendonly {
        rewrite_now(server, &mut loaded, &mut log)?;
        if let Origin::RedisLog(_) = origin {
            tracing::info!(
                "The log has tutti's format from here on. Redis's files stay, and are not read again"
            );
        }
    } else if !matches!(data.log_origin(), Ok(None)) {
        tracing::warn!(
            "The folder has a log, which is not read or kept up to date with `appendonly no`"
        );
    }
    drop(log);
    server.ask(move |db| {
        adopt(server, db, shards);
        server.set_rules(server.rules().with_logging(server.rules().config.appendonly));
        recovered.checkpoint.inspect(|&checkpoint| replication::resume(server, checkpoint));
        let mut schedule = persistence.schedule();
        (schedule.loaded_keys, schedule.lapsed_keys) = (keys, recovered.lapsed_keys);
        persistence.is_loading.store(false, Release);
        drop(schedule);
        crate::cluster::begin(server, db);
        on_ready();
    });
    Ok(())
}

/// A log wins even over a snapshot that was saved after it was turned off. The next save must not destroy that.
fn keep_newer_snapshot(data: &DataFolder, origin: &Origin) -> Attempt {
    let was_closed =
        matches!(origin, Origin::Log(it) if it.logs.iter().all(|log| log.last.is_some()));
    let modified = |path: &Path| path.metadata().and_then(|it| it.modified()).ok();
    if was_closed && modified(&data.snapshot) > modified(&data.log.manifest_path()) {
        let copy = data.snapshot.with_added_extension(format!("newer-than-log-{}", now()));
        fs::copy(&data.snapshot, &copy)?;
        fs::File::open(&copy)?.sync_all()?;
        tracing::warn!(
            "The log was loaded, though the snapshot is newer. That is kept as {}",
            copy.display()
        );
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reload {
    Log,
    NewSnapshot,
    OldSnapshot,
}

/// `DEBUG RELOAD` and `DEBUG LOADAOF`. The old data stays if the new does not load.
pub fn reload(server: &Server, db: &mut Keyspace, source: Reload) -> Result {
    if server.persistence.is_loading() {
        return Err(LOADING);
    }
    let mut attempt = || -> Attempt {
        let mut log = seize_folder(server, db);
        let mut data = folder_of(&server.rules().config);
        let origin = if source == Reload::Log {
            complete_log(server, db, &mut log)?;
            data.log = log.folder.clone();
            data.log_origin()?.ok_or(io::Error::new(ErrorKind::NotFound, "there is no log"))?
        } else {
            if source == Reload::NewSnapshot {
                save_now(server, db)?;
            }
            Origin::Snapshot
        };
        let (shards, _) = load(server, &data, &origin)?;
        adopt(server, db, shards);
        if source == Reload::OldSnapshot {
            replication::forget_history(server);
            if server.rules().is_logging {
                rewrite_now(server, db, &mut log)?;
            }
        }
        Ok(())
    };
    attempt().map_err(|error| CommandError::formatted(format_args!("ERR {error}")))
}

pub type Shards = Vec<Option<Box<Shard>>>;

fn load(server: &Server, folder: &DataFolder, origin: &Origin) -> Attempt<(Shards, Recovered)> {
    let (rules, progress) = (server.rules(), &server.persistence.progress);
    load_apart(&rules, &server.scripts, &server.hasher, progress, folder, origin)
}

pub fn empty_shards(rules: &Rules, hasher: &TableHasher) -> Shards {
    let new_shard =
        |_| Some(Box::new(Shard::new(rules.config.databases, hasher, fastrand::u64(..))));
    (0..rules.config.shards).map(new_shard).collect()
}

/// Loads new shards, and replaces the libraries of functions.
pub fn load_apart(
    rules: &Rules,
    scripts: &Catalog,
    hasher: &TableHasher,
    progress: &Progress,
    folder: &DataFolder,
    origin: &Origin,
) -> Attempt<(Shards, Recovered)> {
    let mut shards = empty_shards(rules, hasher);
    let (settings, accepts_torn_tail) = (rules.settings.clone(), rules.config.aof_load_truncated);
    let recovery = Recovery { folder, settings, now: now(), accepts_torn_tail, progress };
    let recovered = reporting(progress, || recovery.run(origin, &mut shards))?;
    scripts.replay(&recovered.libraries)?;
    Ok((shards, recovered))
}

fn reporting<T>(progress: &Progress, work: impl FnOnce() -> T) -> T {
    let (working, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(REPORT_EVERY) == Err(RecvTimeoutError::Timeout) {
                let [read, total] =
                    [&progress.read_bytes, &progress.total_bytes].map(|it| it.load(Relaxed) >> 20);
                tracing::info!("Loading: {read} of {total} MB");
            }
        });
        let _working = working;
        work()
    })
}

fn adopt(server: &Server, db: &mut Keyspace, loaded: Shards) {
    db.adopt_keys(loaded.into_iter().flatten());
    crate::memory::reconsider(server, db, &server.rules().config);
    server.persistence.schedule().saved_changes = db.shards().map(Shard::changes).sum();
}

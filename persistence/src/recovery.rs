//! Loading a data folder, ours or Redis's, into empty shards. Nothing here changes a file.

use std::io::{BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::slice;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tutti_core::Millis;
use tutti_core::keyspace::Lent;
use tutti_core::replication::Checkpoint;
use tutti_core::settings::Settings;

use crate::DataFolder;
use crate::error::{Context, Error, Result};
use crate::log::manifest::{self, Manifest};
use crate::log::reader::{self, Ending};
use crate::rdb::{self, LoadOptions};
use crate::redis_manifest;
use crate::replay::{LibraryCommand, Replay, replay};

const BUFFER_BYTES: usize = 1 << 20;
/// How long a logged command may make a string, unless `proto-max-bulk-len` allows more.
const MAX_STRING_BYTES: usize = 4 << 30;

/// What a start would load.
pub enum Origin {
    Nothing,
    Snapshot,
    Log(Manifest),
    /// Files of commands, each of which may start with a snapshot.
    RedisLog(Vec<PathBuf>),
}

#[derive(Default)]
pub struct Progress {
    pub total_bytes: AtomicU64,
    pub read_bytes: AtomicU64,
}

pub struct Recovery<'a> {
    pub folder: &'a DataFolder,
    pub settings: Settings,
    pub now: Millis,
    /// `aof-load-truncated`.
    pub accepts_torn_tail: bool,
    pub progress: &'a Progress,
}

#[derive(Default)]
pub struct Recovered {
    /// What makes the libraries of functions, in order.
    pub libraries: Vec<LibraryCommand>,
    /// The keys that a snapshot had and that lapsed since.
    pub lapsed_keys: u64,
    /// If it was our own log, how that ends.
    pub ending: Option<Ending>,
    /// Where the data stands in the history that replicas share, if that is known.
    pub checkpoint: Option<Checkpoint>,
}

impl DataFolder {
    /// With `prefers_log`, a log of any kind wins over the snapshot.
    pub fn origin(&self, prefers_log: bool) -> Result<Origin> {
        if prefers_log && let Some(log) = self.log_origin()? {
            return Ok(log);
        }
        Ok(self.disk.size_of(&self.snapshot)?.map_or(Origin::Nothing, |_| Origin::Snapshot))
    }

    pub fn log_origin(&self) -> Result<Option<Origin>> {
        let path = self.log.manifest_path();
        Ok(match self.log.read_manifest()? {
            Some(text) if text.starts_with(manifest::MAGIC.as_bytes()) => {
                let manifest = Manifest::parse(&String::from_utf8_lossy(&text));
                Some(Origin::Log(manifest.map_err(|error| Error::unusable(&path, 0, error))?))
            }
            Some(text) => Some(Origin::RedisLog(redis_manifest::files(&path, &text)?)),
            None if self.log.lacks_manifest()? => {
                let reason = "it is missing, though the log's files are there";
                return Err(Error::unusable(&path, 0, reason));
            }
            None => match self.disk.size_of(&self.single_log)? {
                Some(1..) => Some(Origin::RedisLog(vec![self.single_log.clone()])),
                _ => None,
            },
        })
    }
}

impl Recovery<'_> {
    pub fn run(mut self, origin: &Origin, shards: &mut Lent) -> Result<Recovered> {
        // The limit may have been higher when a command was accepted, but a wild offset must not end the process.
        self.settings.proto_max_bulk_len = self.settings.proto_max_bulk_len.max(MAX_STRING_BYTES);
        self.settings.notify_keyspace_events = Default::default();
        (self.settings.reports_effects, self.settings.reports_messages) = (false, false);
        let mut recovered = Recovered::default();
        match origin {
            Origin::Nothing => {}
            Origin::Snapshot => {
                let paths = slice::from_ref(&self.folder.snapshot);
                self.begin_progress(paths.iter().cloned())?;
                recovered.checkpoint = self.checkpoint_of(&paths[0]);
                // Replicas hold the lapsed keys too, until the stream removes them.
                self.load_snapshots(paths, recovered.checkpoint.is_some(), shards, &mut recovered)?;
            }
            Origin::Log(manifest) => self.load_log(manifest, shards, &mut recovered)?,
            Origin::RedisLog(paths) => {
                self.begin_progress(paths.iter().cloned())?;
                for (index, path) in paths.iter().enumerate() {
                    self.load_redis_file(path, index + 1 == paths.len(), shards, &mut recovered)?;
                }
            }
        }
        Ok(recovered)
    }

    /// Fails at once if a file is missing.
    fn begin_progress(&self, paths: impl Iterator<Item = PathBuf>) -> Result {
        let total = paths.map(|path| self.size(&path)).sum::<Result<_>>()?;
        self.progress.total_bytes.store(total, Relaxed);
        self.progress.read_bytes.store(0, Relaxed);
        Ok(())
    }

    fn size(&self, path: &Path) -> Result<u64> {
        self.folder.disk.read(path)?.file.size().cannot("read", path)
    }

    fn options(&self, keeps_lapsed: bool, total_bytes: u64) -> LoadOptions<'_> {
        let (settings, now, progress) = (&self.settings, self.now, &self.progress.read_bytes);
        LoadOptions { settings, now, keeps_lapsed, total_bytes, progress }
    }

    /// Whatever is wrong with the file, loading it will tell.
    fn checkpoint_of(&self, snapshot: &Path) -> Option<Checkpoint> {
        let header =
            rdb::read_header(self.folder.disk.read(snapshot).ok()?, self.options(false, 0));
        Checkpoint::from_fields(&header.ok()?.aux)
    }

    /// Returns where the first one ends.
    fn load_snapshots(
        &self,
        paths: &[PathBuf],
        keeps_lapsed: bool,
        shards: &mut Lent,
        recovered: &mut Recovered,
    ) -> Result<u64> {
        let sources =
            paths.iter().map(|path| self.folder.disk.read(path)).collect::<Result<_>>()?;
        let total_bytes = paths.iter().map(|path| self.size(path)).sum::<Result<_>>()?;
        let loaded = rdb::load(sources, shards, self.options(keeps_lapsed, total_bytes))
            .map_err(|error| Error::unusable(&paths[error.index], error.offset, &error))?;
        for module in &loaded.skipped_modules {
            tracing::warn!(
                "Skipping the settings of the module type {module}, which has no keys here"
            );
        }
        if loaded.empty_keys > 0 {
            tracing::warn!("Skipping {} collections that have no members", loaded.empty_keys);
        }
        recovered.lapsed_keys += loaded.lapsed_keys;
        let libraries = loaded.libraries.iter().map(|it| LibraryCommand::load(it, &paths[0]));
        recovered.libraries.extend(libraries);
        Ok(loaded.ends[0])
    }

    fn load_log(
        &self,
        manifest: &Manifest,
        shards: &mut Lent,
        recovered: &mut Recovered,
    ) -> Result {
        let log = &self.folder.log;
        self.begin_progress(log.paths(manifest))?;
        let bases: Vec<_> = log.base_paths(&manifest.base).collect();
        self.load_snapshots(&bases, true, shards, recovered)?;
        let mut ending = self.replay(shards, recovered, |replay| {
            reader::read(log, manifest, |record| {
                self.progress.read_bytes.fetch_add(record.size(), Relaxed);
                replay.push_record(record.path, record.offset, record.payload).map(|()| true)
            })
        })?;
        ending.damage.take().map_or(Ok(()), Err)?;
        ending.tails.iter().try_for_each(|(path, offset)| self.accept_torn_tail(path, *offset))?;
        recovered.checkpoint = log.checkpoint_after(manifest, ending.last);
        recovered.ending = Some(ending);
        Ok(())
    }

    fn load_redis_file(
        &self,
        path: &PathBuf,
        is_last: bool,
        shards: &mut Lent,
        recovered: &mut Recovered,
    ) -> Result {
        let (mut input, mut magic) = (self.folder.disk.read(path)?, Vec::new());
        (&mut input).take(5).read_to_end(&mut magic).cannot("read", path)?;
        let read_before = self.progress.read_bytes.load(Relaxed);
        let start = match &magic[..] {
            b"REDIS" | b"VALKE" => {
                self.load_snapshots(slice::from_ref(path), true, shards, recovered)?
            }
            _ => 0,
        };
        self.progress.read_bytes.store(read_before + start, Relaxed);
        input.seek(SeekFrom::Start(start)).cannot("read", path)?;
        let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
        let torn = self.replay(shards, recovered, |replay| {
            replay.begin(path, start);
            while let bytes @ [_, ..] = input.fill_buf().cannot("read", path)? {
                replay.push(bytes)?;
                let taken = bytes.len();
                input.consume(taken);
                self.progress.read_bytes.fetch_add(taken as u64, Relaxed);
            }
            Ok(replay.end())
        })?;
        match torn {
            Some(offset) if is_last => self.accept_torn_tail(path, offset),
            Some(offset) => {
                Err(Error::unusable(path, offset, "it is cut off, and later files follow"))
            }
            None => Ok(()),
        }
    }

    fn replay<T>(
        &self,
        shards: &mut Lent,
        recovered: &mut Recovered,
        feed: impl FnOnce(&mut Replay) -> Result<T>,
    ) -> Result<T> {
        replay(shards, &self.settings, self.now, |replay| {
            feed(replay).inspect(|_| recovered.libraries.append(&mut replay.libraries))
        })
    }

    fn accept_torn_tail(&self, path: &Path, offset: u64) -> Result {
        if !self.accepts_torn_tail {
            let reason = "a crash tore the log's tail; `aof-load-truncated yes` would set it aside";
            return Err(Error::unusable(path, offset, reason));
        }
        tracing::warn!("Leaving out the torn tail of {}, from offset {offset}", path.display());
        Ok(())
    }
}

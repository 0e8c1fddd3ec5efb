//! The data folder: snapshots, the append-only log, and recovery from either. `docs/persistence.md` gives the
//! formats.
//!
//! Invariant: whatever fails, and whenever the power does, the folder loads as a prefix of the history.

pub mod disk;
mod error;
mod lock;
pub mod log;
pub mod rdb;
pub mod recovery;
mod redis_manifest;
pub mod replay;
pub mod snapshot;
mod threads;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use disk::Disk;
pub use error::{Error, Result};
pub use lock::Lock;
use log::LogFolder;
pub use snapshot::{Outline, Source};

/// The directives that say where the files are.
#[derive(Debug, Clone, Copy)]
pub struct Names<'a> {
    pub dir: &'a Path,
    pub dbfilename: &'a Path,
    pub appenddirname: &'a Path,
    pub appendfilename: &'a Path,
}

#[derive(Clone)]
pub struct DataFolder {
    disk: Arc<dyn Disk>,
    pub snapshot: PathBuf,
    pub log: LogFolder,
    /// The log of Redis 6 and earlier.
    single_log: PathBuf,
}

impl DataFolder {
    pub fn new(disk: Arc<dyn Disk>, names: Names) -> Self {
        let Names { dir, dbfilename, appenddirname, appendfilename } = names;
        let (path, stem) = (dir.join(appenddirname), dir.join(appenddirname).join(appendfilename));
        let log = LogFolder { disk: disk.clone(), path, stem, manifest: None };
        Self { disk, snapshot: dir.join(dbfilename), log, single_log: dir.join(appendfilename) }
    }

    /// Replaces the snapshot with one standard RDB file of all the shards.
    pub fn save(&self, outline: &Outline, sources: Vec<impl Source>) -> Result {
        self.disk.replace(&self.snapshot, |out| snapshot::write(out, outline, 0, sources))
    }
}

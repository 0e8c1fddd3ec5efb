//! `cluster-config-file` on disk: locked while the node runs, and replaced whole with each change.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use tutti_core::cluster::{DamagedFile, Topology, read_file};
use tutti_persistence::Lock;

use crate::config::{Config, SaveBehavior, read_text, replace_file};
use crate::process;
use crate::server::Server;

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("replicaof directive not allowed in cluster mode")]
    ReplicaOf,
    #[error(transparent)]
    Lock(#[from] tutti_persistence::Error),
    #[error("cannot read {}: {}", .0.display(), .1)]
    Read(PathBuf, io::Error),
    #[error("cannot write {}: {}", .0.display(), .1)]
    Write(PathBuf, io::Error),
    #[error("{} is damaged: {}", .0.display(), .1)]
    Damaged(PathBuf, DamagedFile),
}

pub struct NodesFile(Lock);

impl NodesFile {
    /// With what it holds, unless it is missing or empty.
    pub fn open(config: &Config) -> Result<(Self, Option<Topology>), FileError> {
        let path = config.dir.join(config.cluster_config_file.as_ref().expect("it is checked"));
        let lock = Lock::take(&path)?;
        let text = match File::open(&path).and_then(read_text) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            read => read.map_err(|error| FileError::Read(path.clone(), error))?,
        };
        let saved = read_file(&text, config.tls_cluster);
        Ok((Self(lock), saved.map_err(|damage| FileError::Damaged(path, damage))?))
    }

    pub fn write(&self, text: &str) -> Result<(), FileError> {
        let path = &self.0.guarded;
        replace_file(path, text.as_bytes()).map_err(|error| FileError::Write(path.clone(), error))
    }

    /// Writes it or ends the process, since a node that forgets its vote can vote twice.
    pub fn keep(&self, server: &Server, text: &str) {
        let Err(error) = self.write(text) else { return };
        let config = &server.rules().config;
        if config.cluster_config_save_behavior == SaveBehavior::BestEffort {
            return tracing::warn!("Going on with an outdated file: {error}");
        }
        tracing::error!("Shutting down: {error}");
        process::remove_runtime_files(config);
        std::process::exit(1)
    }
}

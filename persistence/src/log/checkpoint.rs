//! Where a log that was closed stands in the history that replicas share, so that a restart needs no full sync.
//!
//! It is a file of `name value` lines beside the manifest. Invariant: it counts only for the very manifest that it
//! was written after, and every start replaces the manifest before it takes a write.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use tutti_core::replication::Checkpoint;

use super::LogFolder;
use super::manifest::Manifest;
use super::record::checksum;
use crate::disk::with_suffix;
use crate::error::Result;

const MAX_BYTES: u64 = 4096;

impl LogFolder {
    fn checkpoint_path(&self) -> PathBuf {
        with_suffix(&self.stem, ".checkpoint")
    }

    /// Follows [`Self::close`].
    pub fn note_checkpoint(&self, last: u64, checkpoint: Checkpoint) -> Result {
        let Some(manifest) = self.read_manifest()? else { return Ok(()) };
        let text = spell(&manifest, last, checkpoint);
        self.disk.replace(&self.checkpoint_path(), |out| out.write_all(text.as_bytes()))
    }

    /// A file that is missing, stale or damaged costs a full sync, and nothing else.
    pub(crate) fn checkpoint_after(&self, manifest: &Manifest, last: u64) -> Option<Checkpoint> {
        let file = self.disk.read(&self.checkpoint_path()).ok()?;
        let text = io::read_to_string(file.take(MAX_BYTES)).ok()?;
        let fields: Vec<_> = text.lines().filter_map(|line| line.split_once(' ')).collect();
        Checkpoint::from_fields(&fields)
            .filter(|&checkpoint| text == spell(manifest.to_string().as_bytes(), last, checkpoint))
    }
}

fn spell(manifest: &[u8], last: u64, checkpoint: Checkpoint) -> String {
    let lines = checkpoint.fields().map(|(name, value)| format!("{name} {value}\n")).concat();
    format!("{lines}checksum {}\n", checksum([manifest, &last.to_le_bytes(), lines.as_bytes()]))
}

//! The append-only log: a folder with a manifest, a base of snapshots, and generations of log files.
//!
//! Invariant: the manifest on the disk names only files that are durable, and together they hold a prefix of the
//! history. A file is removed only after a manifest without it is durable.

mod checkpoint;
pub mod commands;
pub mod cut;
pub mod manifest;
mod progress;
pub mod reader;
mod record;
mod writer;

use std::collections::HashSet;
use std::io::{self, Read, Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use manifest::{Base, Generation, Manifest};
pub use progress::{LogFile, SyncPolicy};
use reader::Ending;
pub use writer::Log;

use crate::disk::{Cursor, Disk, with_suffix};
use crate::error::{Context, Result};
use crate::snapshot::{self, Outline, Source};
use crate::threads::in_parallel;

#[derive(Clone)]
pub struct LogFolder {
    pub(crate) disk: Arc<dyn Disk>,
    pub path: PathBuf,
    /// The folder and `appendfilename`, with which every file's path starts.
    pub stem: PathBuf,
    /// What is on the disk, if that is the history of the data in memory.
    pub manifest: Option<Manifest>,
}

impl LogFolder {
    pub fn manifest_path(&self) -> PathBuf {
        with_suffix(&self.stem, ".manifest")
    }

    /// This file is there while a log has no manifest yet, which tells that from one whose manifest was lost.
    fn starting_path(&self) -> PathBuf {
        with_suffix(&self.stem, ".starting")
    }

    pub fn paths(&self, manifest: &Manifest) -> impl Iterator<Item = PathBuf> {
        let logs = manifest.logs.iter().flat_map(|generation| self.log_paths(generation));
        self.base_paths(&manifest.base).chain(logs)
    }

    pub fn base_paths(&self, base: &Base) -> impl Iterator<Item = PathBuf> {
        (0..base.files).map(|index| self.file_path(base.generation, index, "rdb"))
    }

    fn log_paths(&self, generation: &Generation) -> impl Iterator<Item = PathBuf> {
        (0..generation.files).map(|index| self.log_path(generation.number, index))
    }

    fn log_path(&self, generation: u64, index: usize) -> PathBuf {
        self.file_path(generation, index, "log")
    }

    fn file_path(&self, generation: u64, index: usize, kind: &str) -> PathBuf {
        with_suffix(&self.stem, &format!(".g{generation}.s{index}.{kind}"))
    }

    pub fn create(&self) -> Result {
        self.disk.create_folder(&self.path).cannot("create", &self.path)?;
        self.disk.sync_name(&self.path)
    }

    /// The sizes of the base and of the logs.
    pub fn sizes(&self) -> Result<[u64; 2]> {
        let Some(Manifest { base, logs }) = &self.manifest else { return Ok([0; 2]) };
        let size = |path: PathBuf| Ok(self.disk.size_of(&path)?.unwrap_or(0));
        let logs = logs.iter().flat_map(|generation| self.log_paths(generation));
        Ok([
            self.base_paths(base).map(size).sum::<Result<_>>()?,
            logs.map(size).sum::<Result<_>>()?,
        ])
    }

    /// Makes empty files for the log to switch to. `salt` must be random.
    pub fn begin_generation(
        &mut self,
        files: usize,
        salt: u32,
    ) -> Result<(Generation, Vec<LogFile>)> {
        if self.manifest.is_none() {
            self.disk.write(&self.starting_path(), |_| Ok(()))?;
            self.disk.sync_name(&self.stem)?;
        }
        // The files of a log that was turned off count too: its manifest stays good until it is replaced.
        let newest = self.own_files()?.into_iter().map(|(generation, _)| generation).max();
        let generation = Generation { number: newest.unwrap_or(0) + 1, files, salt, last: None };
        let create = |(index, path): (usize, PathBuf)| {
            let mut cursor = Cursor::new(self.disk.create(&path).cannot("create", &path)?);
            let written = cursor.write_all(&record::file_header(salt, index));
            written.and_then(|()| cursor.file.sync()).cannot("write", &path)?;
            Ok(LogFile { file: cursor.file.into(), salt })
        };
        let files = self.log_paths(&generation).enumerate().map(create).collect::<Result<_>>();
        let files = files.inspect_err(|_| self.remove(self.log_paths(&generation)))?;
        self.disk.sync_name(&self.stem)?;
        if let Some(mut manifest) = self.manifest.clone() {
            manifest.logs.push(generation);
            self.store(manifest)?;
        }
        Ok((generation, files))
    }

    /// Replaces all that came before a generation with snapshots from the cut at which the log switched to it.
    pub fn write_base(
        &mut self,
        generation: Generation,
        through: u64,
        outline: &Outline,
        sources: Vec<impl Source>,
    ) -> Result {
        let base = Base { generation: generation.number, files: sources.len(), through };
        let parts: Vec<_> = self.base_paths(&base).zip(sources).enumerate().collect();
        let written = in_parallel(parts, |(index, (path, source))| {
            self.disk.write(&path, |out| snapshot::write(out, outline, index, vec![source]))
        });
        let written: Result = written.into_iter().collect();
        written
            .and_then(|()| self.disk.sync_name(&self.stem))
            .inspect_err(|_| self.remove(self.base_paths(&base)))?;
        self.keep_foreign_manifest()?;
        self.store(Manifest { base, logs: vec![generation] })?;
        self.remove_unlisted();
        Ok(())
    }

    /// Records where the history ends, so that no later crash can revive what lies beyond. The tails are kept
    /// in files of their own, whose paths it returns.
    pub fn seal(&mut self, ending: &Ending) -> Result<Vec<PathBuf>> {
        let set_aside = |(path, offset): &(PathBuf, u64)| {
            let copy = with_suffix(path, &format!(".tail-{offset}"));
            let mut tail = self.disk.read(path)?;
            tail.seek(io::SeekFrom::Start(*offset)).cannot("read", path)?;
            self.disk.write(&copy, |out| io::copy(&mut tail, out)).map(|_| copy)
        };
        let copies = ending.tails.iter().map(set_aside).collect::<Result<_>>()?;
        // After a process was killed, its last records may be in the kernel's cache only.
        for path in ending.sealed.logs.iter().flat_map(|generation| self.log_paths(generation)) {
            self.disk.read(&path)?.file.sync().cannot("sync", &path)?;
        }
        self.store(ending.sealed.clone())?;
        self.remove_unlisted();
        Ok(copies)
    }

    /// Seals the newest generation of a log that is synced up to `last`, and gets no more records.
    pub fn close(&mut self, last: u64) -> Result {
        let Some(mut manifest) = self.manifest.take() else { return Ok(()) };
        if let Some(newest) = manifest.logs.last_mut() {
            newest.last = Some(last);
        }
        // Even if this fails, no generation may follow on: the writes in between are in no file.
        self.store(manifest).map(|()| self.manifest = None)
    }

    fn store(&mut self, manifest: Manifest) -> Result {
        let text = manifest.to_string();
        self.disk.replace(&self.manifest_path(), |out| out.write_all(text.as_bytes()))?;
        self.manifest = Some(manifest);
        Ok(())
    }

    /// Redis's files stay, and with this copy a user can go back to them.
    fn keep_foreign_manifest(&self) -> Result {
        let path = self.manifest_path();
        match self.read_manifest()? {
            Some(text) if !text.starts_with(manifest::MAGIC.as_bytes()) => {
                self.disk.replace(&with_suffix(&path, ".redis"), |out| out.write_all(&text))
            }
            _ => Ok(()),
        }
    }

    pub(crate) fn read_manifest(&self) -> Result<Option<Vec<u8>>> {
        /// Far more than any manifest, so that a wrong file is refused quickly.
        const MAX_BYTES: u64 = 16 << 20;
        let (path, mut text) = (self.manifest_path(), Vec::new());
        if self.disk.size_of(&path)?.is_none() {
            return Ok(None);
        }
        self.disk.read(&path)?.take(MAX_BYTES).read_to_end(&mut text).cannot("read", &path)?;
        Ok(Some(text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&text).to_vec()))
    }

    /// For a folder without a manifest: whether it has files, ours or Redis's, that must have had one.
    pub(crate) fn lacks_manifest(&self) -> Result<bool> {
        let (files, start) = (self.files()?, with_suffix(&self.stem, "."));
        let is_data = |path: &PathBuf| {
            path.as_os_str().as_bytes().starts_with(start.as_os_str().as_bytes())
                && matches!(
                    path.extension().map(OsStrExt::as_bytes),
                    Some(b"rdb" | b"log" | b"aof")
                )
        };
        Ok(files.iter().any(is_data) && !files.contains(&self.starting_path()))
    }

    fn files(&self) -> Result<Vec<PathBuf>> {
        let names = match self.disk.list(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            names => names.cannot("list", &self.path)?,
        };
        Ok(names.into_iter().map(|name| self.path.join(name)).collect())
    }

    /// The bases and logs in the folder, each with its generation.
    fn own_files(&self) -> Result<Vec<(u64, PathBuf)>> {
        let own = |path: PathBuf| {
            let name = path.to_string_lossy();
            let mut parts = name.rsplit('.');
            let kind = parts.next().filter(|&kind| kind == "rdb" || kind == "log")?;
            let (index, generation) = (parts.next()?, parts.next()?);
            let generation = generation.strip_prefix('g')?.parse().ok()?;
            let index = index.strip_prefix('s')?.parse().ok()?;
            (self.file_path(generation, index, kind) == path).then(|| (generation, path.clone()))
        };
        Ok(self.files()?.into_iter().filter_map(own).collect())
    }

    fn remove_unlisted(&self) {
        let Some(manifest) = &self.manifest else { return };
        let listed: HashSet<_> = self.paths(manifest).collect();
        let all = self.own_files().unwrap_or_default().into_iter().map(|(_, path)| path);
        self.remove(all.filter(|path| !listed.contains(path)).chain([self.starting_path()]));
    }

    /// What cannot be removed takes space until the next rewrite, and does no other harm.
    fn remove(&self, paths: impl Iterator<Item = PathBuf>) {
        paths.for_each(|path| _ = self.disk.remove(&path));
    }
}

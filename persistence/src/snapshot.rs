//! Writing the shards' keys into RDB files, a thread for each shard.

use std::io::{self, Seek, Write};

use tutti_core::Millis;
use tutti_core::keyspace::Shard;
use tutti_core::rdb::{Reader, Version};
use tutti_core::replication::Checkpoint;
use tutti_core::settings::Settings;
use tutti_core::store::Value;

use crate::rdb;
use crate::threads::in_parallel;

/// One shard's keys.
pub trait Source: Send {
    /// Gives `sink` each key with its database.
    fn drain(self, sink: impl FnMut(usize, Value) -> io::Result<()>) -> io::Result<()>;
}

/// A shard on which nothing runs meanwhile.
impl Source for &mut Shard {
    fn drain(self, mut sink: impl FnMut(usize, Value) -> io::Result<()>) -> io::Result<()> {
        self.values().try_for_each(|(db, value)| sink(db, value))
    }
}

/// All of a cut but its keys.
pub struct Outline {
    pub settings: Settings,
    pub now: Millis,
    /// The sources of the libraries of functions.
    pub libraries: Vec<Vec<u8>>,
    /// By shard, and then by database.
    pub key_counts: Vec<Vec<usize>>,
    /// Where the cut lies in the history that replicas share, if that is known.
    pub checkpoint: Option<Checkpoint>,
    pub has_checksum: bool,
    /// Whether keys keep their idle time or frequency, which only eviction needs.
    pub has_usage: bool,
    pub reader: Reader,
    /// If it is known beforehand, the file is written without seeking.
    pub version: Option<Version>,
}

/// Writes the shards from number `first` on into one file. The libraries go with shard 0.
pub fn write(
    out: impl Write + Seek + Send,
    outline: &Outline,
    first: usize,
    sources: Vec<impl Source>,
) -> io::Result<()> {
    let Outline { ref settings, now, has_checksum, has_usage, reader, version, .. } = *outline;
    let shards = &outline.key_counts[first..][..sources.len()];
    let key_counts: Vec<_> = (0..shards.first().map_or(0, Vec::len))
        .map(|db| shards.iter().map(|counts| counts[db]).sum())
        .collect();
    let libraries: Vec<_> =
        outline.libraries.iter().filter(|_| first == 0).map(Vec::as_slice).collect();
    let (libraries, key_counts) = (&libraries[..], &key_counts[..]);
    let fields: Vec<_> = outline.checkpoint.iter().flat_map(Checkpoint::fields).collect();
    let aux = &fields.iter().map(|(name, value)| (*name, value.as_bytes())).collect::<Vec<_>>();
    let header = rdb::Header {
        settings,
        now,
        libraries,
        key_counts,
        aux,
        has_checksum,
        has_usage,
        reader,
        version,
    };
    let file = rdb::Writer::new(out, header)?;
    let parts = in_parallel(sources, |source| {
        let mut part = file.part();
        source.drain(|db, value| part.add(db, value))?;
        part.finish()
    });
    parts.into_iter().collect::<io::Result<()>>()?;
    file.finish().map(drop)
}

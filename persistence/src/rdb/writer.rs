//! One file that several threads fill at once, each through a [`Part`] of its own.
//!
//! A part encodes without any lock, and appends whole blocks. The file's version is the oldest that
//! holds its data, so unless the header gives it, it is known only at the end, when the magic is rewritten.
//!
//! Invariant: a block names its database and holds whole keys, so blocks can lie in any order.

use std::io::{self, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;

use crc_fast::Digest;
use tutti_core::keyspace::UsageClock;
use tutti_core::rdb::{CHECKSUM, Encoder, Output, PIECE_BYTES, Reader, Version, opcode};
use tutti_core::settings::Settings;
use tutti_core::store::Value;
use tutti_core::{Millis, REDIS_VERSION};

use crate::threads::NO_PANIC;

const BLOCK_BYTES: usize = PIECE_BYTES / 2;

/// What a file says before its keys, and how it is written.
#[derive(Clone, Copy)]
pub struct Header<'a> {
    /// `rdbcompression` is among them.
    pub settings: &'a Settings,
    pub now: Millis,
    /// The sources of the libraries of functions.
    pub libraries: &'a [&'a [u8]],
    /// About how many keys the file gets in each database, for a reader to make room for.
    pub key_counts: &'a [usize],
    /// Auxiliary fields, besides the server's version and the time.
    pub aux: &'a [(&'a str, &'a [u8])],
    pub has_checksum: bool,
    /// Whether each key's idle time or frequency is recorded.
    pub has_usage: bool,
    pub reader: Reader,
    /// At least what the values need, if that is known beforehand. The writer then never seeks.
    pub version: Option<Version>,
}

pub struct Writer<W> {
    shared: Arc<Shared<W>>,
}

struct Shared<W> {
    file: Mutex<File<W>>,
    settings: Settings,
    reader: Reader,
    key_counts: Vec<usize>,
    clock: Option<UsageClock>,
}

struct File<W> {
    /// None once a write has failed, so that no later one can cover the gap.
    out: Option<W>,
    failure: Option<io::Error>,
    /// Where the magic is, unless it is final.
    start: Option<u64>,
    /// Of all that follows the magic.
    digest: Option<Digest>,
    version: Version,
    unfinished_parts: usize,
}

impl<W: Write + Seek> Writer<W> {
    pub fn new(mut out: W, header: Header) -> io::Result<Self> {
        let start = header.version.is_none().then(|| out.stream_position()).transpose()?;
        let version = header.version.unwrap_or(header.reader.oldest_version());
        out.write_all(magic(version).as_bytes())?;
        let file = File {
            out: Some(out),
            failure: None,
            start,
            digest: header.has_checksum.then(|| Digest::new(CHECKSUM)),
            version,
            unfinished_parts: 0,
        };
        let shared = Arc::new(Shared {
            file: Mutex::new(file),
            settings: header.settings.clone(),
            reader: header.reader,
            key_counts: header.key_counts.to_vec(),
            clock: header.has_usage.then(|| UsageClock::new(header.settings.usage, header.now)),
        });
        let writer = Self { shared };
        let mut part = writer.part();
        part.write(|out| write_header(out, header))?;
        part.finish().map(|()| writer)
    }

    pub fn part(&self) -> Part<W> {
        let shared = self.shared.clone();
        shared.lock().unfinished_parts += 1;
        let encoder = Encoder::new(&shared.settings, shared.reader, shared.settings.rdbcompression);
        Part { key_counts: shared.key_counts.clone(), shared, encoder, db: None }
    }

    /// Ends the file, and returns it flushed and positioned at its end. Every part must be finished.
    pub fn finish(self) -> io::Result<W> {
        let mut file = self.shared.lock();
        if file.unfinished_parts > 0 {
            return Err(io::Error::other("a part of the snapshot was abandoned"));
        }
        file.append(&[opcode::END]);
        file.check()?;
        let (mut out, magic) = (file.out.take().expect("no write failed"), magic(file.version));
        let checksum = file.digest.as_ref().map_or(0, |rest| {
            let first = crc_fast::checksum(CHECKSUM, magic.as_bytes());
            crc_fast::checksum_combine(CHECKSUM, first, rest.finalize(), rest.get_amount())
        });
        out.write_all(&checksum.to_le_bytes())?;
        let is_magic_stale = file.version != self.shared.reader.oldest_version();
        if is_magic_stale && let Some(start) = file.start {
            let end = out.stream_position()?;
            out.seek(SeekFrom::Start(start))?;
            out.write_all(magic.as_bytes())?;
            out.seek(SeekFrom::Start(end))?;
        }
        out.flush().map(|()| out)
    }
}

/// One thread's way into a file.
pub struct Part<W> {
    shared: Arc<Shared<W>>,
    encoder: Encoder,
    /// The database that the block being built is in.
    db: Option<usize>,
    /// Those that it has yet to announce. Each part does, as any one's block may come first.
    key_counts: Vec<usize>,
}

impl<W: Write> Part<W> {
    /// Adds a key. It writes to the file only when a block is full.
    #[inline]
    pub fn add(&mut self, db: usize, value: Value) -> io::Result<()> {
        let is_other_db = self.db.replace(db) != Some(db);
        let key_count = self.key_counts.get_mut(db).filter(|_| is_other_db).map(std::mem::take);
        let clock = self.shared.clock;
        self.write(|out| {
            if is_other_db {
                select(out, db, key_count.unwrap_or(0));
            }
            if let Some(deadline) = value.deadline() {
                out.byte(opcode::DEADLINE_MILLIS);
                out.raw(&deadline.to_le_bytes());
            }
            if let Some(clock) = clock {
                write_usage(out, clock, value.usage());
            }
            out.value(Some(value.key()), value);
        })
    }

    pub fn finish(mut self) -> io::Result<()> {
        let mut file = self.shared.lock();
        self.encoder.output(&mut |piece| file.append(piece)).flush();
        let needed = self.encoder.version();
        assert!(file.start.is_some() || needed <= file.version, "the given version holds the data");
        file.version = file.version.max(needed);
        file.unfinished_parts -= 1;
        file.check()
    }

    /// Whatever `encode` writes lies in the file in one run: if it spills, the lock is held to its end.
    #[inline(always)]
    fn write(&mut self, encode: impl FnOnce(&mut Output)) -> io::Result<()> {
        let (shared, mut held) = (&self.shared, None);
        let mut spill = |piece: &[u8]| {
            held.get_or_insert_with(|| shared.lock()).append(piece);
            // Within one value this thread never waits, and would keep a worker off their core for milliseconds.
            thread::yield_now();
        };
        encode(&mut self.encoder.output(&mut spill));
        if held.is_none() && self.encoder.buffered() < BLOCK_BYTES {
            return Ok(());
        }
        let mut file = held.unwrap_or_else(|| shared.lock());
        self.encoder.output(&mut |piece| file.append(piece)).flush();
        self.db = None;
        file.check()
    }
}

impl<W> Shared<W> {
    fn lock(&self) -> MutexGuard<'_, File<W>> {
        self.file.lock().expect(NO_PANIC)
    }
}

impl<W: Write> File<W> {
    fn append(&mut self, bytes: &[u8]) {
        let Some(out) = &mut self.out else { return };
        if let Some(digest) = &mut self.digest {
            digest.update(bytes);
        }
        if let Err(failure) = out.write_all(bytes) {
            (self.out, self.failure) = (None, Some(failure));
        }
    }

    /// Tells everyone who asks of the first failure.
    fn check(&self) -> io::Result<()> {
        self.failure.as_ref().map_or(Ok(()), |it| Err(io::Error::new(it.kind(), it.to_string())))
    }
}

fn magic(version: Version) -> String {
    match version {
        Version::VALKEY_9 => format!("VALKEY{:03}", version.0),
        _ => format!("REDIS{:04}", version.0),
    }
}

fn write_header(out: &mut Output, header: Header) {
    let seconds = (header.now / 1000).to_string();
    let own = [("redis-ver", REDIS_VERSION.as_bytes()), ("ctime", seconds.as_bytes())];
    for (name, value) in own.iter().chain(header.aux) {
        out.byte(opcode::AUX);
        out.string(name.as_bytes());
        out.string(value);
    }
    header.libraries.iter().for_each(|source| out.library(source));
}

fn select(out: &mut Output, db: usize, key_count: usize) {
    out.byte(opcode::SELECT_DB);
    out.length(db as u64);
    if key_count > 0 {
        out.byte(opcode::RESIZE_DB);
        out.length(key_count as u64);
        // How many of them have deadlines is not known.
        out.length(0);
    }
}

fn write_usage(out: &mut Output, clock: UsageClock, usage: u32) {
    if let Some(seconds) = clock.idle_seconds(usage) {
        out.byte(opcode::IDLE);
        out.length(seconds.into());
    } else if let Some(count) = clock.frequency(usage) {
        out.raw(&[opcode::FREQUENCY, count as u8]);
    }
}

//! Taking a master's snapshot in place of the data.
//!
//! Invariant: no key is dropped until the whole snapshot has arrived and was found loadable, and the two never share
//! the memory. So it waits in a file without a name, unless there is no key to lose.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use tutti_core::keyspace::{Keyspace, Shard};
use tutti_core::number::parse_int;
use tutti_core::replication::Checkpoint;
use tutti_persistence::rdb::{self, LoadError, LoadOptions, Loaded};

use super::full_sync::KEEP_ALIVE_EVERY;
use super::{Link, new_id, roles};
use crate::commands::scripting::Catalog;
use crate::config::Config;
use crate::outbound::Outbound;
use crate::persistence::{self, Attempt, Shards};
use crate::server::{Server, now};

const MARK_BYTES: usize = 40;
const BUFFER_BYTES: usize = 128 * 1024;
/// What a snapshot of unknown size is taken to have, as far as making room for the keys that it announces goes.
const UNKNOWN_BYTES: u64 = 4 << 30;

/// Redis needs no disk for a sync, so `dir` may well be one that cannot be written.
pub(super) fn spool_file(config: &Config) -> io::Result<File> {
    tempfile::tempfile_in(&config.dir).or_else(|_| tempfile::tempfile())
}

/// Reads a snapshot that is as of `at`, and makes it the data.
pub(super) fn take(
    server: &'static Server,
    link: &Arc<Link>,
    master: &mut Outbound,
    at: Checkpoint,
) -> Attempt {
    let has_keys = link.exclusively(server, |db| db.shards().any(|shard| holds_keys(db, shard)))?;
    let (body, size) = open(master)?;
    let mut body = Counting { inner: body, server, link };
    link.note_transfer(size);
    if !has_keys {
        let loaded = load(server, &mut body, size.unwrap_or(UNKNOWN_BYTES))?;
        io::copy(&mut body, &mut io::sink())?;
        persistence::load_libraries(&Catalog::default(), &loaded.1)?;
        return link.exclusively(server, move |db| {
            clear(server, db);
            adopt(server, db, at, Ok(loaded))
        })?;
    }

    let mut file = spool_file(&server.rules().config)?;
    let mut copying = Copying { inner: &mut body, copy: &mut file };
    let (databases, hasher) = (server.rules().config.databases, server.hasher.plain().clone());
    let checked = with_options(server, 0, |it| rdb::check(&mut copying, databases, hasher, it))?;
    io::copy(&mut body, &mut io::sink())?;
    persistence::load_libraries(&Catalog::default(), &checked)?;
    drop(body);
    let size = file.stream_position()?;
    file.rewind()?;
    link.exclusively(server, move |db| clear(server, db))?;
    let loaded = keeping_alive(master, || {
        while server.reclaimer.pending() > 0 {
            thread::sleep(Duration::from_millis(1));
        }
        load(server, file, size)
    });
    server.ask(move |db| adopt(server, db, at, loaded))
}

fn holds_keys(db: &Keyspace, shard: &Shard) -> bool {
    db.databases().any(|index| shard.key_count(index.index()) > 0)
}

/// The snapshot's bytes, and how many they are if the master knows.
fn open(master: &mut Outbound) -> io::Result<(impl Read + Send + use<'_>, Option<u64>)> {
    let line = master.line()?;
    let mark = line.strip_prefix(b"$EOF:").and_then(|mark| mark.try_into().ok());
    let size =
        line.strip_prefix(b"$").and_then(parse_int).and_then(|size| u64::try_from(size).ok());
    if mark.is_none() && size.is_none() {
        let start = line[..line.len().min(200)].escape_ascii();
        return Err(io::Error::other(format!(
            "the master sent \"{start}\" in place of a snapshot"
        )));
    }
    Ok((Body::new(master.take(size.unwrap_or(u64::MAX)), mark), size))
}

fn with_options<T>(server: &Server, total_bytes: u64, work: impl FnOnce(LoadOptions) -> T) -> T {
    let (settings, progress) = (&server.rules().settings, &server.persistence.progress);
    progress.total_bytes.store(total_bytes, Relaxed);
    progress.read_bytes.store(0, Relaxed);
    work(LoadOptions {
        settings,
        now: now(),
        keeps_lapsed: true,
        total_bytes,
        progress: &progress.read_bytes,
    })
}

fn load(
    server: &Server,
    source: impl Read + Send,
    size: u64,
) -> Result<(Shards, Loaded), LoadError> {
    let mut shards = persistence::empty_shards(&server.rules(), &server.hasher);
    let loaded =
        with_options(server, size, |options| rdb::load(vec![source], &mut shards, options))?;
    Ok((shards, loaded))
}

fn clear(server: &Server, db: &mut Keyspace) {
    roles::hang_up(server, server.replication.with_source(|source| source.forget(new_id())));
    persistence::begin_replacing(server, db);
}

fn adopt(
    server: &Server,
    db: &mut Keyspace,
    at: Checkpoint,
    loaded: Result<(Shards, Loaded), LoadError>,
) -> Attempt {
    let (shards, loaded) = loaded.inspect_err(|_| persistence::end_replacing(server, db))?;
    persistence::replace(server, db, shards, &loaded)?;
    // The id and the offset of the handshake are the ones that count.
    let db = Checkpoint::from_fields(&loaded.aux).map_or(0, |own| own.db);
    roles::hang_up(
        server,
        server.replication.with_source(|source| source.adopt(Checkpoint { db, ..at })),
    );
    tracing::info!("Loaded {} keys from the master", loaded.keys);
    Ok(())
}

/// Keeps the master from taking the silence for a dead replica.
fn keeping_alive<T>(master: &mut Outbound, work: impl FnOnce() -> T) -> T {
    let (working, ended) = mpsc::channel::<()>();
    thread::scope(|scope| {
        // If the master has gone, the stream will tell.
        scope.spawn(move || {
            while ended.recv_timeout(KEEP_ALIVE_EVERY) == Err(RecvTimeoutError::Timeout)
                && master.send(b"\n").is_ok()
            {}
        });
        let _working = working;
        work()
    })
}

/// Ends where its source does, or before a mark. Nothing follows a mark, so it is always the last that arrived.
struct Body<R> {
    inner: R,
    mark: Option<[u8; MARK_BYTES]>,
    buffer: Box<[u8]>,
    /// What it has yet to hand out. The last of that may turn out to be the mark.
    held: Range<usize>,
}

impl<R> Body<R> {
    fn new(inner: R, mark: Option<[u8; MARK_BYTES]>) -> Self {
        Self { inner, mark, buffer: vec![0; BUFFER_BYTES].into(), held: 0..0 }
    }
}

impl<R: Read> Read for Body<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let Some(mark) = self.mark else { return self.inner.read(out) };
        while self.held.len() <= MARK_BYTES {
            if self.buffer[self.held.clone()] == mark {
                return Ok(0);
            }
            self.buffer.copy_within(self.held.clone(), 0);
            self.held = 0..self.held.len();
            self.held.end += match self.inner.read(&mut self.buffer[self.held.end..])? {
                0 => return Err(io::Error::new(ErrorKind::UnexpectedEof, "the master hung up")),
                read => read,
            };
        }
        let mut certain = &self.buffer[self.held.start..self.held.end - MARK_BYTES];
        certain.read(out).inspect(|read| self.held.start += read)
    }
}

struct Counting<'a, R> {
    inner: R,
    server: &'a Server,
    link: &'a Link,
}

impl<R: Read> Read for Counting<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner.read(buffer).inspect(|&read| self.link.note_received(self.server, read))
    }
}

struct Copying<'a, R> {
    inner: R,
    copy: &'a mut File,
}

impl<R: Read> Read for Copying<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.inner.read(buffer)?;
        self.copy.write_all(&buffer[..read]).map(|()| read)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_ends_before_its_mark_however_it_arrives() {
        let (text, mark) = (b"0123456789".repeat(9), [b'm'; MARK_BYTES]);
        let all = [&text[..], &mark].concat();
        let read = |inner: &mut dyn Read| {
            let mut body = Vec::new();
            Body::new(inner, Some(mark)).read_to_end(&mut body).map(|_| body)
        };
        for at in 0..all.len() {
            assert_eq!(read(&mut all[..at].chain(&all[at..])).unwrap(), text);
            assert_eq!(read(&mut &all[..at]).unwrap_err().kind(), ErrorKind::UnexpectedEof);
        }
    }
}

//! Loading files into shards: a thread scans each file, and a thread fills each shard.
//!
//! Keys are routed afresh, so the files may come from any number of shards, or from Redis.

use std::io::{self, Read};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::{fmt, mem, thread};

use tutti_core::Millis;
use tutti_core::keyspace::Lent;
use tutti_core::rdb::{DecodeError, Decoder, Input};
use tutti_core::settings::Settings;
use tutti_core::store::KeyHasher;

use super::filler::Filler;
use super::scanner::{Block, Scanner, Share};
use crate::threads::NO_PANIC;

/// How many blocks may wait for a shard.
const QUEUED_BLOCKS: usize = 8;
/// How much of a key an error shows.
const SHOWN_KEY_BYTES: usize = 200;

#[derive(Clone, Copy)]
pub struct LoadOptions<'a> {
    pub settings: &'a Settings,
    pub now: Millis,
    /// Whether keys whose deadlines have passed are loaded, for a log or a master to decide about.
    pub keeps_lapsed: bool,
    /// The size of all the sources, which bounds the room that is made for the keys they announce.
    pub total_bytes: u64,
    /// Grows by the bytes that are read.
    pub progress: &'a AtomicU64,
}

/// What the files held. Lists are in the order of the sources.
#[derive(Debug, Default)]
pub struct Loaded {
    pub keys: u64,
    /// Keys that were skipped, because their deadlines had passed or they had no members.
    pub lapsed_keys: u64,
    pub empty_keys: u64,
    /// The sources of the libraries of functions.
    pub libraries: Vec<Vec<u8>>,
    /// The modules' types whose auxiliary records were skipped.
    pub skipped_modules: Vec<String>,
    /// The names and values of auxiliary fields.
    pub aux: Vec<(Vec<u8>, Vec<u8>)>,
    /// How many bytes of each source the snapshot took. More than that may have been read.
    pub ends: Vec<u64>,
}

impl Loaded {
    fn join(mut self, other: Self) -> Self {
        self.keys += other.keys;
        self.lapsed_keys += other.lapsed_keys;
        self.empty_keys += other.empty_keys;
        self.libraries.extend(other.libraries);
        self.skipped_modules.extend(other.skipped_modules);
        self.aux.extend(other.aux);
        self.ends.extend(other.ends);
        self
    }
}

#[derive(Debug, thiserror::Error)]
pub struct LoadError {
    /// Which of the sources is at fault.
    pub index: usize,
    /// Where the faulty record starts.
    pub offset: u64,
    pub key: Option<Vec<u8>>,
    pub fault: Fault,
}

impl fmt::Display for LoadError {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if let Some(key) = &self.key {
            let (shown, rest) = key.split_at(key.len().min(SHOWN_KEY_BYTES));
            let dots = if rest.is_empty() { "" } else { "..." };
            write!(out, "key \"{}\"{dots}: ", shown.escape_ascii())?;
        }
        self.fault.fmt(out)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Data(#[from] DecodeError),
    #[error("this is not an RDB file")]
    NotRdb,
    #[error("tutti cannot read version {0} of the RDB format")]
    Version(u16),
    #[error("there are keys in database {number}, but databases is set to {databases}")]
    NoSuchDatabase { number: u64, databases: usize },
    #[error("the key occurs twice")]
    DuplicateKey,
    #[error("the checksum is wrong")]
    Checksum,
}

/// Loads all the sources into `shards`, which must all be there. After an error they hold some of the keys.
pub fn load(
    sources: Vec<impl Read + Send>,
    shards: &mut Lent,
    options: LoadOptions,
) -> Result<Loaded, LoadError> {
    let (file_count, shard_count) = (sources.len(), shards.len());
    let shards = shards.iter_mut().map(|shard| shard.as_deref_mut().expect("every shard is lent"));
    let mut fillers: Vec<_> =
        shards.map(|shard| Filler::new(shard, options, file_count, shard_count)).collect();
    let databases = fillers[0].databases();
    let scanner = |source| Scanner::new(source, options, shard_count, databases);
    let mut scanners: Vec<_> = sources.into_iter().enumerate().map(scanner).collect();
    if (file_count, shard_count) != (1, 1) {
        return load_in_parallel(scanners, fillers);
    }
    let (scanner, mut filler) = (scanners.remove(0), fillers.remove(0));
    let loaded = scanner.run(|block, shares| filler.fill(block, &mut shares[0]).map(|()| true))?;
    Ok(loaded.join(filler.finish()))
}

/// Reads a whole file and keeps no key, to know that it is intact and that each of its values can be held.
pub fn check(
    source: impl Read,
    databases: usize,
    hasher: KeyHasher,
    options: LoadOptions,
) -> Result<Loaded, LoadError> {
    let mut decoder = Decoder::new(options.settings, hasher);
    Scanner::new((0, source), options, 1, databases).run(|block, shares| {
        for record in mem::take(&mut shares[0]).records {
            let mut input = Input(&block.bytes[record.span.clone()]);
            let decoded = input.text().and_then(|_| decoder.value(record.layout, input.0));
            decoded.map_err(|fault| block.blame(&record, fault))?;
        }
        Ok(true)
    })
}

/// Reads as far as the auxiliary fields at the start of a file.
pub fn read_header(source: impl Read, options: LoadOptions) -> Result<Loaded, LoadError> {
    let options = LoadOptions { progress: &AtomicU64::default(), ..options };
    Scanner::new((0, source), options, 1, usize::MAX).run(|_, _| Ok(false))
}

fn load_in_parallel(
    scanners: Vec<Scanner<impl Read + Send>>,
    fillers: Vec<Filler>,
) -> Result<Loaded, LoadError> {
    let has_failed = &AtomicBool::new(false);
    let note = |result: Result<_, _>| result.inspect_err(|_| has_failed.store(true, Relaxed));
    let (queues, inboxes): (Vec<_>, Vec<_>) =
        fillers.iter().map(|_| sync_channel(QUEUED_BLOCKS)).unzip();
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for scanner in scanners {
            let queues = queues.clone();
            threads.push(scope.spawn(move || {
                note(scanner.run(|block, shares| {
                    Ok(deal(block, shares, &queues) && !has_failed.load(Relaxed))
                }))
            }));
        }
        drop(queues);
        for (filler, inbox) in fillers.into_iter().zip(inboxes) {
            threads.push(scope.spawn(move || note(fill_from(inbox, filler))));
        }
        let mut results = threads.into_iter().map(|it| it.join().expect(NO_PANIC));
        results.try_fold(Loaded::default(), |all, one| Ok(all.join(one?)))
    })
}

/// Tells whether every shard still listens.
fn deal(block: &Block, shares: &mut [Share], queues: &[SyncSender<(Block, Share)>]) -> bool {
    shares.iter_mut().zip(queues).all(|(share, queue)| {
        let is_empty = share.records.is_empty() && share.key_counts.is_empty();
        is_empty || queue.send((block.clone(), mem::take(share))).is_ok()
    })
}

fn fill_from(inbox: Receiver<(Block, Share)>, mut filler: Filler) -> Result<Loaded, LoadError> {
    inbox.into_iter().try_for_each(|(block, mut share)| filler.fill(&block, &mut share))?;
    Ok(filler.finish())
}

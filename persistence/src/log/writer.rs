//! Appending to the log. Each worker's file has a thread that writes it and one that syncs it, so no worker
//! waits for the disk, and a slow sync holds up no write. Whatever gathers meanwhile goes in one group.

use std::io::{self, IoSlice};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use tutti_core::Millis;
use tutti_core::resp::Rope;

use super::progress::{Group, Item, LogFile, Lost, Progress, Record, Stream, SyncPolicy, Unsynced};
use super::record::{FILE_HEADER_BYTES, HEADER_BYTES, Header, checksum};
use crate::threads::NO_PANIC;

/// While this much waits to be written, no more writes should be taken.
const MAX_BACKLOG_BYTES: u64 = 64 << 20;
/// What a record takes in memory besides its payload.
const RECORD_OVERHEAD_BYTES: u64 = 128;
const RETRY_AFTER: Duration = Duration::from_millis(100);
/// How long the log rests before a record is written only to tell how far it is synced.
const TELL_SYNCED_AFTER: Duration = Duration::from_millis(100);
/// Linux's `IOV_MAX`.
const MAX_PIECES: usize = 1024;

type Guard<'a> = MutexGuard<'a, Progress>;

/// What a stream's two threads wait for.
#[derive(Default)]
struct Signals {
    writer: Condvar,
    syncer: Condvar,
}

pub struct Log {
    progress: Mutex<Progress>,
    /// By stream.
    signals: Box<[Signals]>,
    flushed: Condvar,
    /// How many of its threads run.
    threads: Mutex<usize>,
    // Copies of the progress, which workers read without its lock.
    last: AtomicU64,
    acknowledged: AtomicU64,
    synced: AtomicU64,
    has_failed: AtomicBool,
    backlog_bytes: AtomicU64,
    written_bytes: AtomicU64,
    on_change: Box<dyn Fn() + Send + Sync>,
}

impl Log {
    /// `on_change` is called when more is acknowledged or synced, and when the log fails or recovers.
    pub fn new(streams: usize, on_change: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        let progress = Progress {
            streams: (0..streams).map(|_| Stream::default()).collect(),
            ..Progress::default()
        };
        Arc::new(Self {
            progress: Mutex::new(progress),
            signals: (0..streams).map(|_| Signals::default()).collect(),
            flushed: Condvar::new(),
            threads: 0.into(),
            last: 0.into(),
            acknowledged: 0.into(),
            synced: 0.into(),
            has_failed: false.into(),
            backlog_bytes: 0.into(),
            written_bytes: 0.into(),
            on_change: Box::new(on_change),
        })
    }

    /// Starts its threads, unless they run. They end with [`Self::close`].
    pub fn start(self: &Arc<Self>) -> io::Result<()> {
        let roles = [("write", Self::write as fn(&_, _)), ("sync", Self::sync)];
        let all = (0..self.signals.len()).flat_map(|stream| roles.map(|role| (stream, role)));
        let mut threads = self.threads.lock().expect(NO_PANIC);
        for (stream, (name, work)) in all.skip(*threads) {
            let (log, name) = (self.clone(), format!("log-{name}-{stream}"));
            thread::Builder::new().name(name).spawn(move || work(&log, stream))?;
            *threads += 1;
        }
        Ok(())
    }

    pub fn close(&self) {
        self.change(|progress| progress.is_closed = true);
    }

    /// Goes on from the last record that was recovered.
    pub fn resume_after(&self, last: u64) {
        self.change(|progress| (progress.last, progress.told_synced) = (last, last));
        self.last.store(last, Release);
    }

    pub fn set_policy(&self, policy: SyncPolicy) {
        self.change(|progress| progress.policy = policy);
    }

    /// Sends later records to these files, one for each stream, and returns the last one before them.
    /// With no files, no more may be appended.
    pub fn switch(&self, files: Vec<LogFile>) -> u64 {
        let mut files = files.into_iter();
        self.change(|progress| {
            for stream in &mut progress.streams {
                stream.queue.push_back(Item::Switch { after: progress.last, file: files.next() });
            }
            progress.last
        })
    }

    /// Numbers a record and queues it. It is written once [`Self::submit`] follows.
    pub fn append(&self, stream: usize, time: Millis, payload: Rope) -> u64 {
        self.backlog_bytes.fetch_add(weight(&payload), Relaxed);
        let mut progress = self.progress();
        progress.last += 1;
        let (number, stream) = (progress.last, &mut progress.streams[stream]);
        stream.first_queued.get_or_insert(number);
        stream.queue.push_back(Item::Record(Record { number, time, payload }));
        self.last.store(number, Release);
        number
    }

    /// Wakes a stream's writer, which is too slow to do where records are numbered.
    pub fn submit(&self, stream: usize) {
        if std::mem::take(&mut self.progress().streams[stream].is_writer_idle) {
            self.signals[stream].writer.notify_one();
        }
    }

    /// Waits until all that was appended is synced.
    pub fn flush(&self) -> Result<(), String> {
        let last = self.change(|progress| {
            progress.urgent = progress.last;
            progress.last
        });
        let is_pending = |it: &mut Progress| it.synced() < last && it.failure().is_none();
        let progress = self.flushed.wait_while(self.progress(), is_pending).expect(NO_PANIC);
        progress.failure().map_or(Ok(()), |error| Err(error.into()))
    }

    /// Gives up on the records before a [`Self::switch`], which returned `last`.
    pub fn supersede(&self, last: u64) {
        self.change(|progress| progress.supersede(last));
    }

    #[inline]
    pub fn last(&self) -> u64 {
        self.last.load(Acquire)
    }

    /// The last record whose writes may be acknowledged to clients.
    #[inline]
    pub fn acknowledged(&self) -> u64 {
        self.acknowledged.load(Acquire)
    }

    #[inline]
    pub fn synced(&self) -> u64 {
        self.synced.load(Acquire)
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Acquire)
    }

    pub fn failure(&self) -> Option<String> {
        self.progress().failure().map(String::from)
    }

    /// Whether it failed in a way that only a new base can mend.
    pub fn needs_base(&self) -> bool {
        self.progress().lost.is_some()
    }

    #[inline]
    pub fn is_congested(&self) -> bool {
        self.backlog_bytes() >= MAX_BACKLOG_BYTES
    }

    #[inline]
    pub fn backlog_bytes(&self) -> u64 {
        self.backlog_bytes.load(Relaxed)
    }

    /// How much it has written to all its files since it was made.
    pub fn written_bytes(&self) -> u64 {
        self.written_bytes.load(Relaxed)
    }

    fn progress(&self) -> Guard<'_> {
        self.progress.lock().expect(NO_PANIC)
    }

    /// Makes a change that any of the threads may have to act on.
    fn change<T>(&self, change: impl FnOnce(&mut Progress) -> T) -> T {
        let mut progress = self.progress();
        let result = change(&mut progress);
        self.publish(progress);
        for Signals { writer, syncer } in &self.signals {
            writer.notify_one();
            syncer.notify_one();
        }
        result
    }

    fn publish(&self, progress: Guard) {
        let (acknowledged, synced) = (progress.acknowledged(Instant::now()), progress.synced());
        let has_failed = progress.failure().is_some();
        let has_moved = (self.acknowledged.fetch_max(acknowledged, Release) < acknowledged)
            | (self.synced.fetch_max(synced, Release) < synced);
        let has_turned = self.has_failed.swap(has_failed, Release) != has_failed;
        let may_be_awaited = progress.urgent > 0;
        drop(progress);
        if may_be_awaited {
            self.flushed.notify_all();
        }
        if has_moved || has_turned {
            (self.on_change)();
        }
    }

    /// A stream's writer.
    fn write(&self, index: usize) {
        let (mut target, mut offset, mut group) = (None, 0, Vec::new());
        loop {
            let mut progress = self.progress();
            while progress.streams[index].queue.is_empty() && !progress.is_closed {
                progress.streams[index].is_writer_idle = true;
                progress = self.signals[index].writer.wait(progress).expect(NO_PANIC);
            }
            if progress.is_closed {
                return;
            }
            let (synced, stream) = (progress.synced(), &mut progress.streams[index]);
            while let Some(item) =
                stream.queue.pop_front_if(|it| group.is_empty() || !is_switch(it))
            {
                match item {
                    Item::Record(record) => group.push(record),
                    Item::Switch { file, .. } => {
                        (target, offset) = (file, FILE_HEADER_BYTES as u64)
                    }
                }
            }
            stream.first_writing = group.iter().find_map(number_of);
            stream.first_queued = stream.queue.iter().find_map(|item| match item {
                Item::Record(record) => number_of(record),
                Item::Switch { .. } => None,
            });
            let Some(target) = target.as_ref().filter(|_| !group.is_empty()) else {
                assert!(stream.first_writing.is_none(), "a log that is off gets no records");
                group.clear();
                continue;
            };
            let is_needed = !progress.is_file_superseded(index);
            if is_needed {
                progress.told_synced = synced;
            }
            drop(progress);
            let is_written =
                is_needed && self.write_group(index, target, &mut offset, &group, synced);
            self.conclude_group(index, target, &mut group, is_written);
        }
    }

    /// Tries until the group is written, or nobody needs it.
    fn write_group(
        &self,
        index: usize,
        target: &LogFile,
        offset: &mut u64,
        group: &[Record],
        synced: u64,
    ) -> bool {
        let header_of = |&Record { number, time, ref payload }| {
            let (length, checksum) = (payload.len() as u64, checksum(payload.pieces(0)));
            Header { number, synced, time, length, checksum }.encode(target.salt)
        };
        let headers: Vec<[u8; HEADER_BYTES]> = group.iter().map(header_of).collect();
        let pieces = headers.iter().zip(group).flat_map(|(header, record)| {
            [&header[..]].into_iter().chain(record.payload.pieces(0)).map(IoSlice::new)
        });
        let mut pieces = &mut pieces.collect::<Vec<_>>()[..];
        while !pieces.is_empty() {
            let next = &pieces[..pieces.len().min(MAX_PIECES)];
            let error = match target.file.write_at(next, *offset) {
                Ok(0) => io::ErrorKind::WriteZero.into(),
                Ok(written) => {
                    IoSlice::advance_slices(&mut pieces, written);
                    *offset += written as u64;
                    self.written_bytes.fetch_add(written as u64, Relaxed);
                    continue;
                }
                Err(error) => error,
            };
            if !self.await_retry(index, &error) {
                return false;
            }
        }
        true
    }

    /// Makes a failed write known, and rests. Returns whether it is still wanted.
    fn await_retry(&self, index: usize, error: &io::Error) -> bool {
        let mut progress = self.progress();
        let is_news = progress.streams[index].write_error.replace(error.to_string()).is_none();
        self.publish(progress);
        // Never under the lock, which workers take: the server's own log may be on the same disk.
        if is_news {
            tracing::warn!("Cannot write the log, so writes are refused until it can: {error}");
        }
        let (progress, _) =
            self.signals[index].writer.wait_timeout(self.progress(), RETRY_AFTER).expect(NO_PANIC);
        !progress.is_closed && !progress.is_file_superseded(index)
    }

    fn conclude_group(
        &self,
        index: usize,
        target: &LogFile,
        group: &mut Vec<Record>,
        is_written: bool,
    ) {
        let last = group.iter().rev().find_map(number_of);
        group.retain(|record| record.number > 0);
        let records = group.len();
        let bytes: usize = group.iter().map(|it| it.payload.len()).sum();
        self.backlog_bytes.fetch_sub(group.drain(..).map(|it| weight(&it.payload)).sum(), Relaxed);
        let mut progress = self.progress();
        let last = last.filter(|&last| is_written && last > progress.superseded);
        let (urgent, stream) = (progress.urgent, &mut progress.streams[index]);
        let has_recovered = stream.write_error.take().is_some() && is_written;
        let mut wakes_syncer = false;
        if let Some((first, last)) = stream.first_writing.take().zip(last) {
            let was_complete = stream.group.is_complete();
            stream.group.records += records;
            stream.group.bytes += bytes;
            wakes_syncer = stream.unsynced.is_none()
                || first <= urgent
                || stream.group.is_complete() != was_complete;
            let fresh = || Unsynced { first, since: Instant::now(), files: Vec::new() };
            let files = &mut stream.unsynced.get_or_insert_with(fresh).files;
            match files.last_mut() {
                Some((file, own_last)) if Arc::ptr_eq(file, &target.file) => *own_last = last,
                _ => files.push((target.file.clone(), last)),
            }
        }
        self.publish(progress);
        if wakes_syncer {
            self.signals[index].syncer.notify_one();
        }
        if has_recovered {
            tracing::warn!("The log can be written again");
        }
    }

    /// A stream's syncer.
    fn sync(&self, index: usize) {
        while let Some((Unsynced { first, files, .. }, group)) = self.next_to_sync(index) {
            let start = Instant::now();
            let result = files.iter().try_for_each(|(file, _)| file.sync());
            let mut progress = self.progress();
            progress.streams[index].syncing = None;
            progress.streams[index].group.expect(&group, start, Instant::now());
            let is_needed = files.iter().any(|&(_, last)| last > progress.superseded);
            let error = result.err().filter(|_| is_needed);
            if let Some(error) = &error {
                // The error may as well be about what was written to the file meanwhile.
                let (last, error) = (progress.last, error.to_string());
                let first = progress.lost.as_ref().map_or(first, |lost| lost.first.min(first));
                progress.lost = Some(Lost { first, last, error });
            }
            self.publish(progress);
            if let Some(error) = error {
                tracing::warn!(
                    "Cannot sync the log, so writes are refused until a rewrite: {error}"
                );
            }
        }
    }

    fn next_to_sync(&self, index: usize) -> Option<(Unsynced, Group)> {
        let (mut progress, Signals { writer, syncer }) = (self.progress(), &self.signals[index]);
        let mut has_rested = false;
        while !progress.is_closed {
            let is_untold = progress.synced() > progress.told_synced;
            progress = match progress.sync_delay(index, Instant::now()) {
                Some(Duration::ZERO) => {
                    let stream = &mut progress.streams[index];
                    stream.syncing = stream.unsynced.as_ref().map(|it| (it.first, it.since));
                    return stream.unsynced.take().zip(Some(std::mem::take(&mut stream.group)));
                }
                Some(delay) => syncer.wait_timeout(progress, delay).expect(NO_PANIC).0,
                None if is_untold && !has_rested => {
                    has_rested = true;
                    syncer.wait_timeout(progress, TELL_SYNCED_AFTER).expect(NO_PANIC).0
                }
                None => {
                    // Otherwise damage to the last records would pass for a torn tail.
                    if is_untold {
                        let record = Record { number: 0, time: 0, payload: Rope::default() };
                        progress.streams[index].queue.push_back(Item::Record(record));
                        writer.notify_one();
                    }
                    syncer.wait(progress).expect(NO_PANIC)
                }
            };
        }
        None
    }
}

fn weight(payload: &Rope) -> u64 {
    payload.len() as u64 + RECORD_OVERHEAD_BYTES
}

fn number_of(record: &Record) -> Option<u64> {
    Some(record.number).filter(|&number| number > 0)
}

fn is_switch(item: &Item) -> bool {
    matches!(item, Item::Switch { .. })
}

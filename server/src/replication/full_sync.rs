//! Taking on replicas, and giving a snapshot to those that need one.
//!
//! The keeper writes the snapshot into a spool, a file without a name, at the disk's pace. A thread for each replica
//! reads it from there at that replica's pace, and passes it to the replica's worker. So a slow replica costs no
//! memory and holds up no other snapshot, and a replica that comes while one is on its way shares it.

use std::fmt;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::sync::{Arc, Condvar, Mutex, Weak};
use std::thread;
use std::time::Duration;

use tutti_core::keyspace::Keyspace;
use tutti_core::replication::{Checkpoint, HistoryId, Phase, Source};
use tutti_core::resp::SharedBytes;
use tutti_persistence::{Outline, snapshot};

use super::{Role, Wishes, lock, new_id, payload};
use crate::client::Client;
use crate::config::Address;
use crate::persistence::{self, Attempt, Cut, Job};
use crate::server::{Message, Server, now};

pub const KEEP_ALIVE_EVERY: Duration = Duration::from_secs(1);
const PIECE_BYTES: u64 = 256 * 1024;
const QUEUED_PIECES: usize = 4;

/// A replica's connection. It displays as where the replica listens.
pub struct Attachment {
    pub client: Arc<Client>,
    pub wishes: Wishes,
    /// Whether it came with `PSYNC`, and not with `SYNC`.
    pub acknowledges: bool,
    /// To the thread that sends it its snapshot.
    snapshots: Sender<Arc<Snapshot>>,
    snapshot: Weak<Snapshot>,
}

impl Attachment {
    pub fn address(&self) -> Address {
        let own =
            || self.client.peer.map_or("?".into(), |peer| peer.ip().to_canonical().to_string());
        Address { host: self.wishes.host.clone().unwrap_or_else(own), port: self.wishes.port }
    }
}

impl fmt::Display for Attachment {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.address().fmt(formatter)
    }
}

/// What a replica asks for.
#[derive(Clone, Copy)]
pub enum Request {
    Sync,
    /// With the history and the offset that it has, if any.
    Psync(Option<(HistoryId, u64)>),
}

/// Makes a client a replica, in an exclusive step. Returns the history's id if it needs no snapshot.
pub fn attach(
    server: &'static Server,
    client: &Arc<Client>,
    wishes: Wishes,
    request: Request,
) -> Option<HistoryId> {
    let (replication, (snapshots, inbox)) = (&server.replication, mpsc::channel());
    let (acknowledges, has) = match request {
        Request::Sync => (false, None),
        Request::Psync(has) => (true, has.filter(|_| !wishes.skips_stream)),
    };
    let link = Attachment {
        client: client.clone(),
        wishes: wishes.clone(),
        acknowledges,
        snapshots,
        snapshot: Weak::new(),
    };
    let name = link.to_string();
    let resumed = replication.with_source(|source| {
        let phase = source.attach(client.id, link, has, now());
        if phase == Phase::AwaitingSnapshot && !wishes.skips_stream {
            share_running_snapshot(source, client.id, &wishes);
        }
        (phase == Phase::Streaming).then(|| source.id())
    });
    if resumed.is_some() {
        tracing::info!("Replica {name} goes on from the backlog");
        replication.totals.partial_syncs.fetch_add(1, Relaxed);
        server.engine.send(client.worker(), Message::Replica(client.id, None));
        return resumed;
    }
    tracing::info!("Replica {name} needs a full sync");
    replication.totals.full_syncs.fetch_add(1, Relaxed);
    let (pieces, transfer) = mpsc::sync_channel(QUEUED_PIECES);
    server.engine.send(client.worker(), Message::Replica(client.id, Some(transfer)));
    let pump = Pump { server, client: client.clone(), wishes, acknowledges, pieces };
    if let Err(error) =
        thread::Builder::new().name("full-sync".into()).spawn(move || pump.run(inbox))
    {
        tracing::warn!("Cannot start the full sync of {name}: {error}");
        server.hang_up(client);
    }
    persistence::look_for_work(server);
    None
}

/// The backlog still holds what follows a snapshot, for as long as a replica is being sent it.
fn share_running_snapshot(source: &mut Source<Attachment>, id: u64, wishes: &Wishes) {
    let transferring =
        source.replicas().iter().filter(|it| it.phase == Phase::Transferring && it.sent.is_some());
    let mut suitable = transferring.filter(|other| other.link.wishes.suits(wishes));
    if let Some(snapshot) = suitable.find_map(|other| other.link.snapshot.upgrade()) {
        assign(source, id, &snapshot);
    }
}

fn assign(source: &mut Source<Attachment>, id: u64, snapshot: &Arc<Snapshot>) {
    let link = &mut source.replica(id).expect("it is attached").link;
    link.snapshot = Arc::downgrade(snapshot);
    // This fails if its connection has ended, and then it is about to be detached.
    _ = link.snapshots.send(snapshot.clone());
    let follows_from = (!link.wishes.skips_stream).then_some(snapshot.checkpoint.offset);
    source.begin_transfer(id, follows_from);
}

fn waiting(source: &Source<Attachment>) -> Vec<(u64, Wishes)> {
    let waiting =
        source.replicas().iter().filter(|replica| replica.phase == Phase::AwaitingSnapshot);
    waiting.map(|replica| (replica.id, replica.link.wishes.clone())).collect()
}

/// The keeper's job: one snapshot, for the replica that has waited longest and all that it suits.
pub fn run(server: &'static Server, job: &Arc<Job>) -> Attempt {
    let file = payload::spool_file(&server.rules().config).inspect_err(|_| {
        let refused = |source: &mut Source<_>| {
            waiting(source).iter().flat_map(|it| source.detach(it.0)).collect()
        };
        super::roles::hang_up(server, server.replication.with_source(refused));
    })?;
    let Some((mut spool, outline, has_keys)) =
        job.exclusively(server, move |db| cut(server, db, file))?
    else {
        return Ok(());
    };
    let sources = if has_keys { job.sources(server) } else { Vec::new() };
    snapshot::write(&mut spool, &outline, 0, sources)?;
    spool.snapshot.update(|progress| progress.ending = Some(Ending::Whole));
    Ok(())
}

fn cut(server: &Server, db: &mut Keyspace, file: File) -> Option<(Spool, Outline, bool)> {
    let mut waiting = server.replication.with_source(|source| waiting(source));
    let first = waiting.first()?.1.clone();
    waiting.retain(|(_, wishes)| wishes.suits(&first));
    let mut outline = if first.skips_keys {
        persistence::outline(server, db)
    } else {
        Cut::make(server, db).outline
    };
    if first.skips_libraries {
        outline.libraries.clear();
    }
    outline.reader = first.reader();
    outline.version = db.rdb_version(outline.reader, !outline.libraries.is_empty());
    let starts_stream = waiting.iter().any(|(_, wishes)| !wishes.skips_stream);
    if starts_stream && server.rules().role != Role::Replica {
        server.set_rules(server.rules().with_role(Role::Master { has_stream: true }));
    }
    // A ping must not come between the cut and the replicas' places in the stream.
    let snapshot = server.replication.with_source(|source| {
        outline.checkpoint =
            if starts_stream { Some(source.record()) } else { source.checkpoint() };
        let snapshot = Arc::new(Snapshot {
            checkpoint: outline.checkpoint.unwrap_or(Checkpoint {
                id: source.id(),
                offset: 0,
                db: 0,
            }),
            grows_only: outline.version.is_some(),
            file,
            progress: Mutex::default(),
            has_grown: Condvar::new(),
        });
        waiting.retain(|(id, _)| source.replica(*id).is_some());
        waiting.iter().for_each(|(id, _)| assign(source, *id, &snapshot));
        snapshot
    });
    // Without its keys, the file is at no place in the history.
    outline.checkpoint.take_if(|_| first.skips_keys);
    Some((Spool { snapshot, at: 0 }, outline, !first.skips_keys))
}

struct Snapshot {
    checkpoint: Checkpoint,
    /// Whether its version was known beforehand, so that nothing is rewritten at the end.
    grows_only: bool,
    file: File,
    progress: Mutex<Progress>,
    has_grown: Condvar,
}

#[derive(Clone, Copy, Default)]
struct Progress {
    bytes: u64,
    ending: Option<Ending>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Whole,
    Abandoned,
}

impl Snapshot {
    fn update(&self, change: impl FnOnce(&mut Progress)) {
        change(&mut lock(&self.progress));
        self.has_grown.notify_all();
    }

    /// Waits a while for it to reach a size. Returns the size that it has, and whether that is all.
    fn await_bytes(&self, wanted: u64) -> io::Result<(u64, bool)> {
        let is_short = |it: &mut Progress| it.bytes < wanted && it.ending.is_none();
        let waited =
            self.has_grown.wait_timeout_while(lock(&self.progress), KEEP_ALIVE_EVERY, is_short);
        match *waited.expect("a panic ends the process").0 {
            Progress { ending: Some(Ending::Abandoned), .. } => {
                Err(io::Error::other("the snapshot was not finished"))
            }
            Progress { bytes, ending } => Ok((bytes, ending.is_some())),
        }
    }
}

/// The writing end of a snapshot.
struct Spool {
    snapshot: Arc<Snapshot>,
    at: u64,
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if Arc::strong_count(&self.snapshot) == 1 {
            return Err(io::Error::other("its replicas are gone"));
        }
        let written = self.snapshot.file.write_at(bytes, self.at)?;
        self.at += written as u64;
        self.snapshot.update(|progress| progress.bytes = progress.bytes.max(self.at));
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for Spool {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        match to {
            SeekFrom::Start(offset) => self.at = offset,
            SeekFrom::Current(0) => {}
            _ => return Err(io::ErrorKind::Unsupported.into()),
        }
        Ok(self.at)
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.snapshot.update(|progress| _ = progress.ending.get_or_insert(Ending::Abandoned));
    }
}

/// Passes one replica all that comes before its stream.
struct Pump {
    server: &'static Server,
    client: Arc<Client>,
    wishes: Wishes,
    acknowledges: bool,
    pieces: SyncSender<SharedBytes>,
}

impl Pump {
    fn run(self, snapshots: Receiver<Arc<Snapshot>>) {
        let server = self.server;
        if let Err(error) =
            self.await_snapshot(&snapshots).and_then(|snapshot| self.transfer(&snapshot))
        {
            tracing::warn!("The full sync of client {} failed: {error}", self.client.id);
            server.hang_up(&self.client);
        }
        // Its worker goes over to the stream when it finds that no more pieces will come.
        drop(self);
        server.replication.announce();
    }

    fn send(&self, bytes: impl Into<Vec<u8>>) -> io::Result<()> {
        self.pieces
            .send(bytes.into().into())
            .map_err(|_| io::Error::other("its connection has ended"))?;
        self.server.replication.announce();
        Ok(())
    }

    fn await_snapshot(&self, snapshots: &Receiver<Arc<Snapshot>>) -> io::Result<Arc<Snapshot>> {
        loop {
            match snapshots.recv_timeout(KEEP_ALIVE_EVERY) {
                Err(RecvTimeoutError::Timeout) => self.send("\n")?,
                received => return received.map_err(|_| io::Error::other("it was detached")),
            }
        }
    }

    fn transfer(&self, snapshot: &Snapshot) -> io::Result<()> {
        if self.acknowledges {
            self.send(format!(
                "+FULLRESYNC {} {}\r\n",
                snapshot.checkpoint.id, snapshot.checkpoint.offset
            ))?;
        }
        let may_stream = self.wishes.takes_mark && self.server.rules().config.repl_diskless_sync;
        let mark = (may_stream && snapshot.grows_only).then(|| new_id().to_string());
        self.send(match &mark {
            Some(mark) => format!("$EOF:{mark}\r\n"),
            None => loop {
                match snapshot.await_bytes(u64::MAX)? {
                    (bytes, true) => break format!("${bytes}\r\n"),
                    _ => self.send("\n")?,
                }
            },
        })?;
        let mut sent = 0;
        loop {
            let (bytes, is_whole) = snapshot.await_bytes(sent + PIECE_BYTES)?;
            if is_whole && sent == bytes {
                break;
            }
            let mut piece = vec![0; PIECE_BYTES.min(bytes - sent) as usize];
            snapshot.file.read_exact_at(&mut piece, sent)?;
            sent += piece.len() as u64;
            self.send(piece)?;
        }
        // Before the mark, so that the acknowledgement of that cannot come first.
        self.server
            .replication
            .with_source(|it| it.end_transfer(self.client.id, mark.is_some(), now()));
        mark.map_or(Ok(()), |mark| self.send(mark))
    }
}

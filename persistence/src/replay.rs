//! Applying logged commands to shards that nobody else uses, on all cores.
//!
//! One thread parses and routes while the others run the chunk before. Commands of one shard run in their
//! order, and one that spans shards runs alone, between all that came before and all that comes after.

use std::path::Path;
use std::sync::{Arc, LazyLock, mpsc};
use std::{mem, slice, thread};

use tutti_core::command::{Flag, Meta, Property, Registry, Run};
use tutti_core::keyspace::{DbIndex, Hint, Keyspace, Lent, Lookahead, Touch};
use tutti_core::resp::{Args, Inbox, Limits, OwnedRequest, Reply, Request, Requests};
use tutti_core::settings::Settings;
use tutti_core::slot::shard_of;
use tutti_core::store::TableHasher;
use tutti_core::{CommandError, Millis};

use crate::error::{Error, Result};
use crate::threads::{NO_PANIC, in_parallel};

const CHUNK_BYTES: u64 = 2 << 20;
/// Fewer commands than this in a row are not worth starting threads for.
const MIN_PARALLEL_COMMANDS: usize = 2048;
const QUOTED_BYTES: usize = 64;

struct Command {
    request: Request,
    meta: &'static Meta,
    run: Run,
    db: DbIndex,
    /// None if it spans shards.
    shard: Option<usize>,
    key_hash: u64,
    /// An index of the chunk's paths.
    file: usize,
    offset: u64,
}

#[derive(Default)]
struct Chunk {
    requests: Requests,
    commands: Vec<Command>,
    paths: Vec<Arc<Path>>,
    bytes: u64,
}

/// Where a `MULTI` began that has not ended.
struct Open {
    offset: u64,
    commands: usize,
    libraries: usize,
}

/// A command about function libraries, which are not the shards' to hold.
pub struct LibraryCommand {
    pub request: OwnedRequest,
    pub path: Arc<Path>,
    pub offset: u64,
}

impl LibraryCommand {
    /// For a library that a snapshot holds.
    pub fn load(source: &[u8], path: &Path) -> Self {
        let request = [&b"FUNCTION"[..], b"LOAD", source].into_iter().collect();
        Self { request, path: path.into(), offset: 0 }
    }
}

/// Takes the bytes of logs.
pub struct Replay {
    runner: mpsc::SyncSender<Chunk>,
    hasher: TableHasher,
    shards: usize,
    databases: usize,
    inbox: Inbox,
    chunk: Chunk,
    path: Arc<Path>,
    /// Where the next command starts, and where the bytes that were given end.
    offset: u64,
    end: u64,
    db: DbIndex,
    open: Option<Open>,
    pub libraries: Vec<LibraryCommand>,
}

static REGISTRY: LazyLock<Registry<Run>> = LazyLock::new(|| {
    let mut registry = Registry::new(Run::Keyed(|_, _, _| Err(CommandError::Syntax)));
    tutti_core::commands::FAMILIES.iter().for_each(|family| registry.add(family));
    registry
});

/// Runs all that `feed` gives to the replay.
pub fn replay<T>(
    shards: &mut Lent,
    settings: &Settings,
    now: Millis,
    feed: impl FnOnce(&mut Replay) -> Result<T>,
) -> Result<T> {
    let (runner, chunks) = mpsc::sync_channel::<Chunk>(1);
    let (count, db) = (shards.len(), Keyspace::new(shards, settings, now));
    let mut replay = Replay {
        runner,
        hasher: db.table_hasher().clone(),
        shards: count,
        databases: db.databases().len(),
        inbox: Inbox::default(),
        chunk: Chunk::default(),
        path: Path::new("").into(),
        offset: 0,
        end: 0,
        db: DbIndex::default(),
        open: None,
        libraries: Vec::new(),
    };
    thread::scope(|scope| {
        let run = || chunks.into_iter().try_for_each(|chunk| chunk.run(shards, settings, now));
        let running = scope.spawn(run);
        let fed = feed(&mut replay).and_then(|result| replay.hand_over().map(|()| result));
        drop(replay);
        // A failed command comes before whatever stopped the feeding.
        running.join().expect(NO_PANIC).and(fed)
    })
}

impl Replay {
    /// Starts commands that are in database 0 until they select another.
    pub fn begin(&mut self, path: &Path, offset: u64) {
        if self.path.as_os_str() != path.as_os_str() {
            self.path = path.into();
        }
        (self.offset, self.end, self.db) = (offset, offset, DbIndex::default());
    }

    /// Takes bytes that may end anywhere. A transaction is held back until it is whole.
    pub fn push(&mut self, bytes: &[u8]) -> Result {
        self.feed(bytes, true)
    }

    /// Takes a record of our own log. That is whole or an error, so its transactions may have any size.
    pub fn push_record(&mut self, path: &Path, offset: u64, payload: &[u8]) -> Result {
        self.begin(path, offset);
        self.feed(payload, false)?;
        match self.end() {
            Some(offset) => Err(Error::unusable(path, offset, "a record is not whole")),
            None => Ok(()),
        }
    }

    fn feed(&mut self, bytes: &[u8], may_be_torn: bool) -> Result {
        for piece in bytes.chunks(CHUNK_BYTES as usize) {
            self.inbox.push(piece);
            self.end += piece.len() as u64;
            self.chunk.bytes += piece.len() as u64;
            let mut share = self.inbox.share(&mut self.chunk.requests, usize::MAX);
            let limits = Limits { max_bulk_bytes: usize::MAX };
            loop {
                let next = self.inbox.next(&mut share, &mut self.chunk.requests, limits);
                let Some(request) = next.map_err(|error| self.unusable(error))? else { break };
                self.take(request).map_err(|error| {
                    failure(&self.path, self.offset, &self.chunk.requests.args(request), &error)
                })?;
                self.offset = self.end - self.inbox.unread() as u64;
            }
            if self.chunk.bytes >= CHUNK_BYTES && !(may_be_torn && self.open.is_some()) {
                self.hand_over()?;
            }
            if self.chunk.requests.size() > Requests::MAX_BYTES {
                return Err(self.unusable("a transaction exceeds 2 GB"));
            }
        }
        Ok(())
    }

    /// Drops a command or a transaction that is not whole, and returns where it starts.
    pub fn end(&mut self) -> Option<u64> {
        let torn = (self.inbox.buffered() > 0 || self.offset < self.end).then_some(self.offset);
        if torn.is_some() {
            self.inbox = Inbox::default();
        }
        let Some(open) = self.open.take() else { return torn };
        self.chunk.commands.truncate(open.commands);
        self.libraries.truncate(open.libraries);
        Some(open.offset)
    }

    fn take(&mut self, request: Request) -> tutti_core::Result {
        let args = self.chunk.requests.args(request);
        if REGISTRY.get(args.bytes(0)).is_none() {
            return self.take_framing(request);
        }
        let (spec, run) = REGISTRY.resolve(&args)?;
        // A read changes nothing, and its reply could have any size.
        if spec.has(Flag::PubSub) || !(spec.has(Flag::Write) || spec.is(Property::MayReplicate)) {
            return Ok(());
        }
        let (mut first_shard, mut key_hash) = (None, 0);
        let mut keeps_to_one = matches!(run, Run::Keyed(_) | Run::EachKey(..));
        spec.meta.for_each_key(&args, |index, _| {
            let key = args.bytes(index);
            let shard = shard_of(key, self.shards);
            keeps_to_one &= *first_shard.get_or_insert(shard) == shard;
            key_hash = self.hasher.hash(key);
        });
        let shard = first_shard.filter(|_| keeps_to_one);
        let Chunk { commands, paths, .. } = &mut self.chunk;
        if paths.last().is_none_or(|last| !Arc::ptr_eq(last, &self.path)) {
            paths.push(self.path.clone());
        }
        let (meta, db, file, offset) = (&spec.meta, self.db, paths.len() - 1, self.offset);
        commands.push(Command { request, meta, run, db, shard, key_hash, file, offset });
        Ok(())
    }

    /// Takes what is not about keys.
    fn take_framing(&mut self, request: Request) -> tutti_core::Result {
        let (args, offset) = (self.chunk.requests.args(request), self.offset);
        if args.is(0, "select") && args.len() == 2 {
            self.db = DbIndex::new(args.int(1)?, self.databases)?;
        } else if args.is(0, "multi") && self.open.is_none() {
            let (commands, libraries) = (self.chunk.commands.len(), self.libraries.len());
            self.open = Some(Open { offset, commands, libraries });
        } else if args.is(0, "exec") && self.open.is_some() {
            self.open = None;
        } else if args.is(0, "function") {
            let (request, path) = (OwnedRequest::new(&args), self.path.clone());
            self.libraries.push(LibraryCommand { request, path, offset });
        } else if !args.bytes(0).starts_with(b"#") && !args.is(0, "script") {
            // Those two are no data: Redis notes the time after a `#`, and 6.2 logs its cache of scripts.
            return Err(CommandError::Fixed("tutti cannot apply it from a log"));
        }
        Ok(())
    }

    fn hand_over(&mut self) -> Result {
        let sent = self.runner.send(mem::take(&mut self.chunk));
        sent.map_err(|_| self.unusable("an earlier command failed"))
    }

    fn unusable(&self, reason: impl ToString) -> Error {
        Error::unusable(&self.path, self.offset, reason)
    }
}

impl Chunk {
    fn run(&self, shards: &mut Lent, settings: &Settings, now: Millis) -> Result {
        let (mut serial_from, mut at) = (0, 0);
        for run in self.commands.chunk_by(|one, next| one.shard.is_some() && next.shard.is_some()) {
            if run.len() >= MIN_PARALLEL_COMMANDS && shards.len() > 1 {
                self.run_on(shards, settings, now, self.commands[serial_from..at].iter())?;
                let each =
                    in_parallel(shards.iter_mut().enumerate().collect(), |(number, shard)| {
                        let own = run.iter().filter(|command| command.shard == Some(number));
                        self.run_on(slice::from_mut(shard), settings, now, own)
                    });
                each.into_iter().collect::<Result>()?;
                serial_from = at + run.len();
            }
            at += run.len();
        }
        self.run_on(shards, settings, now, self.commands[serial_from..].iter())
    }

    fn run_on<'a>(
        &self,
        shards: &mut Lent,
        settings: &Settings,
        now: Millis,
        commands: impl Iterator<Item = &'a Command> + Clone,
    ) -> Result {
        let hint = |command: &Command| Hint {
            hash: command.key_hash,
            db: command.db,
            place: command.shard.filter(|_| shards.len() > 1).unwrap_or(0) as u32,
        };
        let hints: Vec<_> = commands.clone().map(hint).collect();
        let mut db = Keyspace::for_effects(shards, settings, now);
        let (mut lookahead, mut reply) = (Lookahead::new(&db, &hints), Reply::default());
        for (index, command) in commands.enumerate() {
            lookahead.advance(&mut db, index + 1);
            db.act_for(command.db, Touch::Yes);
            let args = self.requests.args(command.request);
            db.run(command.meta, command.run, &args, &mut reply).map_err(|error| {
                failure(&self.paths[command.file], command.offset, &args, &error)
            })?;
            reply.rope.truncate(0);
        }
        db.shards_mut().for_each(|shard| drop(shard.take_garbage()));
        Ok(())
    }
}

/// Names the command and its first argument, which is mostly its key.
pub fn failure(path: &Path, offset: u64, args: &Args, error: &CommandError) -> Error {
    let quote = |word: &[u8]| word[..word.len().min(QUOTED_BYTES)].escape_ascii().to_string();
    let start: Vec<_> = args.from(0).take(2).map(quote).collect();
    let reason = error.message().escape_ascii().to_string();
    Error::unusable(path, offset, format_args!("`{}` fails: {reason}", start.join(" ")))
}

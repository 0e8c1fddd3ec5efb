//! The scripts and the libraries that the server knows.
//!
//! Routing asks a cache of its own thread first, so that a call takes no lock and writes to no memory
//! that other threads use. Invariant: removing anything starts a generation, which empties those caches.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use ahash::{AHashMap, AHashSet};
use tutti_core::script::{Digest, Interpreter, Library, Loader, LogLevel, Program, digest};
use tutti_core::{CommandError, Result};

use super::Launch;
use super::host::log;
use crate::lock;
use crate::memory::growth::Growth;
use crate::server::Server;

/// How many scripts are kept that only `EVAL` brought. Redis keeps as many.
const MAX_EVICTABLE: usize = 500;
/// Each spelling of a name takes a place in a thread's cache.
const MAX_SPELLINGS: usize = 4096;

pub const NO_SCRIPT: CommandError =
    CommandError::Fixed("NOSCRIPT No matching script. Please use EVAL.");
const TOO_SLOW: CommandError = CommandError::Fixed("ERR FUNCTION LOAD timeout");
const NO_FUNCTION: CommandError = CommandError::Fixed("ERR Function not found");

#[derive(Default)]
pub struct Catalog {
    contents: Mutex<Contents>,
    generation: AtomicU64,
    /// Moves on with each new script. Uses between two of those count as equally recent.
    clock: AtomicU64,
    /// Loads libraries, and runs the functions that keep state.
    home: Mutex<Option<Interpreter>>,
    /// Its memory, which a function that runs there may ask for.
    home_bytes: AtomicUsize,
    pub evicted: AtomicU64,
    /// Only `DEBUG` turns this on.
    pub allows_debug: AtomicBool,
}

#[derive(Default)]
struct Contents {
    scripts: AHashMap<Digest, Arc<Entry>>,
    evictable: Vec<(Digest, Arc<Entry>)>,
    script_bytes: usize,
    libraries: BTreeMap<String, Arc<Library>>,
    /// By their names in lower case.
    functions: AHashMap<Vec<u8>, Arc<Entry>>,
}

pub struct Entry {
    pub program: Arc<Program>,
    /// How many of its runs had every shard.
    pub borrowings: AtomicU64,
    pub growth: Growth,
    last_used: AtomicU64,
}

impl Entry {
    fn new(program: Arc<Program>) -> Arc<Self> {
        Arc::new(Self {
            program,
            borrowings: 0.into(),
            growth: Growth::default(),
            last_used: 0.into(),
        })
    }
}

/// How a command names its program.
#[derive(Clone, Copy)]
pub enum Lookup {
    Source,
    Digest,
    Function,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    UntilFlushed,
    WhileUsed,
}

/// Which libraries make way for new ones.
#[derive(Clone, Copy)]
pub enum Displace {
    Namesakes,
    All,
}

/// The server as a library sees it while it loads.
struct Loading {
    since: Instant,
    time_limit: Duration,
}

impl Loader for Loading {
    fn carry_on(&mut self) -> Result {
        if self.since.elapsed() < self.time_limit { Ok(()) } else { Err(TOO_SLOW) }
    }

    fn log(&mut self, level: LogLevel, message: &[u8]) {
        log(level, message);
    }
}

pub struct Census {
    pub scripts: usize,
    pub libraries: usize,
    pub functions: usize,
    pub script_bytes: usize,
    pub library_bytes: usize,
    /// Of the Lua state that loads libraries.
    pub home_bytes: usize,
}

#[derive(Default)]
struct ThreadCache {
    generation: u64,
    by_lookup: [AHashMap<Box<[u8]>, Arc<Launch>>; 3],
}

thread_local! {
    static CACHE: RefCell<ThreadCache> = RefCell::default();
}

impl Launch {
    pub(super) fn find(server: &'static Server, lookup: Lookup, name: &[u8]) -> Result<Arc<Self>> {
        let catalog = &server.scripts;
        let launch = CACHE.with_borrow_mut(|cache| -> Result<_> {
            let generation = catalog.generation.load(Acquire);
            if cache.generation != generation {
                *cache = ThreadCache { generation, ..ThreadCache::default() };
            }
            let known = &mut cache.by_lookup[lookup as usize];
            if let Some(launch) = known.get(name) {
                return Ok(launch.clone());
            }
            let entry = match lookup {
                Lookup::Source => catalog.add_script(name, Keep::WhileUsed)?,
                Lookup::Digest => catalog.script(name).ok_or(NO_SCRIPT)?,
                Lookup::Function => catalog.function(name).ok_or(NO_FUNCTION)?,
            };
            if known.len() == MAX_SPELLINGS {
                known.clear();
            }
            let launch = Arc::new(Self { server, entry, caller: None, locality: None });
            known.insert(name.into(), launch.clone());
            Ok(launch)
        })?;
        let now = catalog.clock.load(Relaxed);
        if launch.entry.last_used.load(Relaxed) != now {
            launch.entry.last_used.store(now, Relaxed);
        }
        Ok(launch)
    }
}

impl Catalog {
    pub fn census(&self) -> Census {
        let Contents { scripts, libraries, functions, script_bytes, .. } = &*self.contents();
        let source_bytes = libraries.values().map(|library| library.source.len());
        Census {
            scripts: scripts.len(),
            libraries: libraries.len(),
            functions: functions.len(),
            script_bytes: *script_bytes,
            library_bytes: source_bytes
                .chain(functions.values().map(|it| it.program.bytes()))
                .sum(),
            home_bytes: self.home_bytes.load(Relaxed),
        }
    }

    /// The names of the programs that have run with every shard, each with how often.
    pub fn borrowers(&self) -> Vec<(String, u64)> {
        let Contents { scripts, functions, .. } = &*self.contents();
        let entries = scripts.values().chain(functions.values());
        let counted = entries.map(|entry| (&entry.program.name, entry.borrowings.load(Relaxed)));
        counted.filter(|(_, runs)| *runs > 0).map(|(name, runs)| (name.clone(), runs)).collect()
    }

    pub fn reset_borrowings(&self) {
        let Contents { scripts, functions, .. } = &*self.contents();
        scripts.values().chain(functions.values()).for_each(|it| it.borrowings.store(0, Relaxed));
    }

    pub(super) fn script(&self, digest: &[u8]) -> Option<Arc<Entry>> {
        let mut digest = Digest::try_from(digest).ok()?;
        digest.make_ascii_lowercase();
        self.contents().scripts.get(&digest).cloned()
    }

    pub(super) fn add_script(&self, source: &[u8], keep: Keep) -> Result<Arc<Entry>> {
        let digest = digest(source);
        // Compiling takes a while, and needs no lock.
        let entry = match self.script(&digest) {
            Some(entry) => entry,
            None => Entry::new(Arc::new(Program::of_script(source)?)),
        };
        let Contents { scripts, evictable, script_bytes, .. } = &mut *self.contents();
        if let Some(known) = scripts.get(&digest) {
            if keep == Keep::UntilFlushed {
                evictable.retain(|(other, _)| *other != digest);
            }
            return Ok(known.clone());
        }
        if keep == Keep::WhileUsed {
            if evictable.len() == MAX_EVICTABLE {
                let stalest =
                    (0..MAX_EVICTABLE).min_by_key(|&at| evictable[at].1.last_used.load(Relaxed));
                let (stale_digest, stale) = evictable.remove(stalest.expect("the list is full"));
                scripts.remove(&stale_digest);
                *script_bytes -= stale.program.bytes();
                self.evicted.fetch_add(1, Relaxed);
                self.generation.fetch_add(1, Release);
            }
            entry.last_used.store(self.clock.fetch_add(1, Relaxed) + 1, Relaxed);
            evictable.push((digest, entry.clone()));
        }
        scripts.insert(digest, entry.clone());
        *script_bytes += entry.program.bytes();
        Ok(entry)
    }

    pub(super) fn flush_scripts(&self) {
        let mut contents = self.contents();
        (contents.scripts, contents.evictable, contents.script_bytes) = Default::default();
        self.generation.fetch_add(1, Release);
    }

    fn function(&self, name: &[u8]) -> Option<Arc<Entry>> {
        self.contents().functions.get(&name.to_ascii_lowercase()).cloned()
    }

    /// In the order of their names.
    pub fn libraries(&self) -> Vec<Arc<Library>> {
        self.contents().libraries.values().cloned().collect()
    }

    pub(super) fn has_library(&self, name: &str) -> bool {
        self.contents().libraries.contains_key(name)
    }

    /// Runs a library's code, without adding it.
    pub(super) fn compile(&self, source: &[u8], time_limit: Duration) -> Result<Library> {
        let mut loading = Loading { since: Instant::now(), time_limit };
        self.with_home(|home| Library::load(source, home, &mut loading))
    }

    /// Adds libraries of distinct names. It changes nothing if two functions would have one name.
    /// The caller must hold every shard.
    pub(super) fn add_libraries(&self, libraries: Vec<Library>, displace: Displace) -> Result {
        let mut contents = self.contents();
        let leaving: BTreeSet<String> = match displace {
            Displace::All => contents.libraries.keys().cloned().collect(),
            Displace::Namesakes => libraries.iter().map(|library| library.name.clone()).collect(),
        };
        let leaving_libraries = leaving.iter().filter_map(|name| contents.libraries.get(name));
        let freed: AHashSet<_> =
            leaving_libraries.flat_map(|library| &library.functions).map(|it| key_of(it)).collect();
        let mut added = AHashSet::new();
        for function in libraries.iter().flat_map(|library| &library.functions) {
            let (key, name) = (key_of(function), &function.name);
            let is_taken = contents.functions.contains_key(&key) && !freed.contains(&key);
            if is_taken || !added.insert(key) {
                return Err(CommandError::formatted(format!("ERR Function {name} already exists")));
            }
        }
        leaving.iter().for_each(|name| _ = contents.remove_library(name));
        libraries.into_iter().for_each(|library| contents.insert_library(Arc::new(library)));
        self.generation.fetch_add(1, Release);
        Ok(())
    }

    /// Returns whether it was there.
    pub(super) fn delete_library(&self, name: &str) -> bool {
        let mut contents = self.contents();
        self.generation.fetch_add(1, Release);
        contents.remove_library(name).is_some()
    }

    /// Only an exclusive step may call this, as a function that was planned could miss its state.
    pub(super) fn flush_libraries(&self) {
        let mut contents = self.contents();
        (contents.libraries, contents.functions) = Default::default();
        self.generation.fetch_add(1, Release);
        self.change_home(|home| *home = None);
    }

    /// Whoever calls this holds every shard, so nobody waits here.
    pub(super) fn with_home<T>(&self, work: impl FnOnce(&mut Interpreter) -> T) -> T {
        self.change_home(|home| work(home.get_or_insert_default()))
    }

    /// Frees the state of libraries that are gone, unless another worker's cache still has their functions.
    pub(super) fn release_dropped(&self) {
        CACHE.take();
        self.change_home(|home| home.iter_mut().for_each(Interpreter::forget_dropped));
    }

    fn change_home<T>(&self, change: impl FnOnce(&mut Option<Interpreter>) -> T) -> T {
        let home = &mut *lock(&self.home);
        let result = change(home);
        self.home_bytes.store(home.as_ref().map_or(0, Interpreter::used_bytes), Relaxed);
        result
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        lock(&self.contents)
    }
}

impl Contents {
    fn insert_library(&mut self, library: Arc<Library>) {
        let entries = library.functions.iter().map(|it| (key_of(it), Entry::new(it.clone())));
        self.functions.extend(entries);
        self.libraries.insert(library.name.clone(), library);
    }

    fn remove_library(&mut self, name: &str) -> Option<Arc<Library>> {
        let library = self.libraries.remove(name)?;
        library.functions.iter().for_each(|it| _ = self.functions.remove(&key_of(it)));
        Some(library)
    }
}

fn key_of(function: &Program) -> Vec<u8> {
    function.name.as_bytes().to_ascii_lowercase()
}

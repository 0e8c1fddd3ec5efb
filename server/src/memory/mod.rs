//! `maxmemory`: one limit over all shards.
//!
//! What counts is all that is allocated, less what the data does not need: free cells, Lua's heaps, spare
//! buffers, read-ahead, the log's backlog, what replicas are behind by, and a snapshot's copies.
//!
//! A batch that finds it over the limit ends with an eviction step. That step borrows every shard, so it compares
//! keys across them and two workers never evict for the same excess. It goes a little below the limit, which keeps
//! such steps rare.
//!
//! Invariant: writes are admitted only below a ceiling just above the limit, or above it while eviction gains.

pub mod allocator;
pub mod clients;
mod echo;
pub mod growth;
pub mod history;
pub mod resident;
pub mod spares;

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};
use std::sync::{Mutex, MutexGuard};

use echo::Echo;
use history::History;
use spares::{ReadAhead, Spare};
use tutti_core::keyspace::{Keyspace, Shard};
use tutti_core::settings::{Eviction, Ranking};
use tutti_core::{Millis, script};

use crate::config::{Config, MaxmemoryPolicy};
use crate::insight::clock;
use crate::lock;
use crate::server::{Server, ShardGauges};

/// The keys that one step evicts at most, which takes about half a millisecond.
const KEYS_PER_STEP: usize = 2048;
/// The records that it moves at most, to give their pages back.
const MOVES_PER_STEP: usize = 16 * 1024;
/// What each thread leaves stranded in the allocator, at most, by caching and by half-filled pages.
const USUAL_STRANDED_BYTES: usize = 512 * 1024;

pub struct Memory {
    /// The sums of the shards' gauges.
    free_cell_bytes: AtomicIsize,
    snapshot_bytes: AtomicIsize,
    /// How many shards have a key that the policy may evict.
    evictable_shards: AtomicIsize,
    /// The lowest that eviction has brought the count since the limit was set.
    floor: AtomicUsize,
    echo: Echo,
    history: Mutex<History>,
    pub clients: clients::Clients,
    resident: resident::Watcher,
}

/// How a batch stands with the limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub writes: Writes,
    pub evicts: bool,
    /// How many bytes of requests it may take, so that their growth cannot far exceed the limit.
    pub request_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writes {
    Go,
    /// Memory is on its way to being freed.
    Wait,
    OutOfMemory,
}

impl Standing {
    #[inline(always)]
    pub fn is_rationed(&self) -> bool {
        self.request_bytes != usize::MAX
    }
}

impl Default for Standing {
    fn default() -> Self {
        Self { writes: Writes::Go, evicts: false, request_bytes: usize::MAX }
    }
}

impl Memory {
    pub fn new() -> std::io::Result<Self> {
        Ok(Self {
            free_cell_bytes: 0.into(),
            snapshot_bytes: 0.into(),
            evictable_shards: 0.into(),
            floor: 0.into(),
            echo: Echo::default(),
            history: Mutex::default(),
            clients: clients::Clients::default(),
            resident: resident::Watcher::start()?,
        })
    }

    /// Brings a shard's part of the totals up to date. Only its holder may call this.
    pub fn measure(&self, shard: &Shard, gauges: &ShardGauges, config: &Config) {
        let follow = |total: &AtomicIsize, gauge: &AtomicUsize, value: usize, tolerance| {
            let old = gauge.load(Relaxed);
            if old.abs_diff(value) > tolerance {
                gauge.store(value, Relaxed);
                total.fetch_add(value.wrapping_sub(old) as isize, Relaxed);
            }
        };
        let has_evictable = eviction(config).is_some_and(|eviction| shard.has_evictable(eviction));
        follow(&self.free_cell_bytes, &gauges.free_cell_bytes, shard.free_cell_bytes(), 256);
        follow(&self.snapshot_bytes, &gauges.snapshot_bytes, shard.snapshot_bytes(), 0);
        follow(&self.evictable_shards, &gauges.has_evictable, has_evictable.into(), 0);
        allocator::publish();
    }

    pub fn history(&self) -> MutexGuard<'_, History> {
        lock(&self.history)
    }

    /// What is allocated and no part of `used_memory`.
    #[inline]
    fn unused_bytes(&self) -> usize {
        self.free_cell_bytes.load(Relaxed).max(0) as usize
            + script::used_bytes()
            + Spare::total_bytes()
    }

    #[inline]
    pub fn used_bytes(&self) -> usize {
        allocator::allocated_bytes().saturating_sub(self.unused_bytes())
    }
}

/// Measures every shard.
pub fn measure_all(server: &Server, db: &Keyspace, config: &Config) {
    for (shard, gauges) in db.shards().zip(&server.shards) {
        server.memory.measure(shard, gauges, config);
    }
}

/// What is in use and does not count against the limit.
#[inline]
pub fn uncounted_bytes(server: &Server) -> usize {
    server.memory.snapshot_bytes.load(Relaxed).max(0) as usize
        + server.persistence.log.backlog_bytes() as usize
        + server.replication.excess_bytes()
        + ReadAhead::total_bytes()
}

#[inline]
fn counted_bytes(server: &Server, config: &Config) -> usize {
    let memory = &server.memory;
    // A cache makes up for stranded memory, beyond what any heap has, until eviction has emptied those pages.
    let usual = config.maxmemory / 64 + (1 + server.shards.len()) * USUAL_STRANDED_BYTES;
    let stranded = match memory.evictable_shards.load(Relaxed) {
        1.. => memory.resident.stranded_bytes().saturating_sub(usual).min(config.maxmemory / 4),
        _ => 0,
    };
    memory.used_bytes().saturating_sub(uncounted_bytes(server)) + stranded
}

/// Brings the history up to date, and returns it.
pub fn observe(server: &Server, config: &Config, now: Millis) -> History {
    let (memory, mut history) = (&server.memory, server.memory.history());
    history.note_use(memory.used_bytes(), allocator::take_highest(), memory.unused_bytes(), now);
    let is_over = config.maxmemory > 0 && counted_bytes(server, config) > config.maxmemory;
    history.note_excess(is_over, now);
    *history
}

#[inline]
pub fn standing(server: &Server, config: &Config) -> Standing {
    if config.maxmemory == 0 {
        return Standing::default();
    }
    let (memory, limit) = (&server.memory, config.maxmemory);
    let counted = counted_bytes(server, config);
    let can_evict = memory.evictable_shards.load(Relaxed) > 0;
    let is_freeing = server.reclaimer.pending() > 0;
    let ceiling = match can_evict {
        true => limit.max(memory.floor.load(Relaxed)).saturating_add(limit / 16 + (256 << 10)),
        false => limit,
    };
    let writes = match counted > ceiling {
        false => Writes::Go,
        true if can_evict || is_freeing => Writes::Wait,
        true => Writes::OutOfMemory,
    };
    let request_bytes = match writes {
        Writes::Go => (ceiling - counted) / (2 * server.workers.len()),
        _ => usize::MAX,
    };
    let is_over = counted > limit && counted - limit > memory.echo.bytes(clock());
    Standing { writes, evicts: is_over && can_evict && !is_freeing, request_bytes }
}

/// One step of eviction, with every shard.
pub fn evict(server: &Server, db: &mut Keyspace, config: &Config) {
    let Some(eviction) = eviction(config) else { return };
    db.shards_mut().for_each(|shard| server.reclaimer.take_from(shard));
    measure_all(server, db, config);
    let (limit, echo) = (config.maxmemory, &server.memory.echo);
    let counted = counted_bytes(server, config).saturating_sub(echo.bytes(clock()));
    if counted > limit && server.reclaimer.pending() == 0 {
        let first_notice = db.notices().list().len();
        // It goes by what the keys held. The count would rise with their effects and events, and ask for ever more.
        let (mut wanted, mut keys) = (counted - limit + (limit / 256).min(256 << 10), 0);
        while wanted > 0 && keys < KEYS_PER_STEP {
            let evicted = db.evict(eviction, wanted);
            wanted = wanted.saturating_sub(evicted.bytes);
            keys += evicted.keys;
            if evicted.keys == 0 {
                break;
            }
        }
        echo.note(db.notices(), first_notice, clock());
        // Cells that no new record fits would otherwise pile up faster than idle moments give them back.
        let budget = MOVES_PER_STEP / server.shards.len();
        db.shards_mut().for_each(|shard| _ = shard.compact(budget));
        measure_all(server, db, config);
    }
    server.memory.floor.fetch_min(counted_bytes(server, config), Relaxed);
}

/// Follows a change of the configuration or of all the data, in an exclusive step.
pub fn reconsider(server: &Server, db: &mut Keyspace, config: &Config) {
    measure_all(server, db, config);
    server.memory.floor.store(counted_bytes(server, config), Relaxed);
    server.memory.resident.set_limit(config.maxmemory);
}

fn eviction(config: &Config) -> Option<Eviction> {
    use MaxmemoryPolicy::*;
    let (ranking, needs_deadline) = match config.maxmemory_policy {
        _ if config.maxmemory == 0 => return None,
        Noeviction => return None,
        AllkeysLru | AllkeysLfu | AllkeysLrm => (Ranking::Usage, false),
        VolatileLru | VolatileLfu | VolatileLrm => (Ranking::Usage, true),
        AllkeysRandom => (Ranking::Random, false),
        VolatileRandom => (Ranking::Random, true),
        VolatileTtl => (Ranking::Deadline, true),
    };
    let samples = if ranking == Ranking::Random { 1 } else { config.maxmemory_samples };
    Some(Eviction { ranking, needs_deadline, samples })
}

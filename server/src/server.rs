//! What all workers share.

use std::net::Shutdown;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use dashmap::DashMap;
use tutti_core::keyspace::{Keyspace, Served, Shard};
use tutti_core::pubsub::Notices;
use tutti_core::resp::{Rope, SharedBytes};
use tutti_core::store::{KeyHasher, TableHasher};
use tutti_core::{CommandError, Millis};
use tutti_persistence::log::Log;

use crate::batch::Batch;
use crate::client::{Client, ClientId, client_of};
use crate::cluster::Cluster;
use crate::commands::Registry;
use crate::commands::acl::Acl;
use crate::commands::migrate::Links;
use crate::commands::scripting::Catalog;
use crate::config::{Config, IoDriver};
use crate::crew::Crew;
use crate::driver::Waker;
use crate::engine::Engine;
use crate::insight::{Insight, Load};
use crate::listen::Listeners;
use crate::lock;
use crate::memory::Memory;
use crate::persistence::Persistence;
use crate::process::{self, Prepared};
use crate::reclaimer::Reclaimer;
use crate::replication::{MasterConnection, Replication};
use crate::rules::Rules;
use crate::slow_scripts::SlowScripts;
use crate::watchers::Watchers;
use crate::worker::Traveller;

pub fn since_epoch() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

pub fn now() -> Millis {
    since_epoch().as_millis() as Millis
}

/// What one thread has for a connection of another.
pub enum Message {
    Adopt(Arc<Client>),
    /// A connection that another worker served so far.
    Arrive(Box<Traveller>),
    /// The reply that a blocked client was waiting for.
    Served(ClientId, Rope),
    /// The same, after which its connection closes.
    Dismiss(ClientId, Rope),
    /// Ends a wait for replicas early, with an error or with how things stand.
    EndWait(ClientId, Option<CommandError>),
    Close(ClientId),
    /// Makes a client a replica, which is first sent these pieces of a snapshot if it needs one.
    Replica(ClientId, Option<Receiver<SharedBytes>>),
    Master(Box<MasterConnection>),
    /// The messages of another worker's batch.
    Notices(Arc<Notices>),
    /// Repeats a batch's invalidations for a client that got them ahead of the reply that it was served.
    InvalidationsAgain(ClientId, Arc<Notices>),
    /// A slow script or a pause began, changed or ended.
    PaceChanged,
    /// Work on the worker's own shard, for a step in its next batch.
    Chore(Chore),
    /// The same with every shard.
    JointChore(Chore),
    Exclusive(Chore),
    /// Some shard channels that have subscribers belong to another node.
    ChannelsMoved,
}

/// The server's own work on the shards that it is lent.
pub type Chore = Box<dyn FnOnce(&mut Keyspace) + Send>;

/// What a shard had come to when it last ran, for those that do not hold it.
#[derive(Default)]
#[repr(align(128))]
pub struct ShardGauges {
    pub changes: AtomicU64,
    /// The memory that it holds and `maxmemory` leaves out.
    pub free_cell_bytes: AtomicUsize,
    pub snapshot_bytes: AtomicUsize,
    pub has_evictable: AtomicUsize,
    pub load: Load,
}

impl Message {
    /// The message for a client that was served, and the worker that it goes to.
    pub fn served(Served { waiter, reply, .. }: Served) -> (usize, Self) {
        let client = client_of(&waiter);
        (client.worker(), Self::Served(client.id, reply.rope))
    }
}

/// A worker's totals, on cache lines of their own.
#[derive(Default)]
#[repr(align(128))]
pub struct WorkerStats {
    /// How many connections it has now.
    pub clients: AtomicUsize,
    /// How many have their home with it.
    pub homes: AtomicUsize,
    /// How many subscriptions its connections have. With none, it is not sent messages.
    pub listeners: AtomicUsize,
    pub reads: AtomicU64,
    pub writes: AtomicU64,
    pub bytes_in: AtomicU64,
    pub bytes_out: AtomicU64,
    pub query_buffer_disconnections: AtomicU64,
    pub output_buffer_disconnections: AtomicU64,
}

#[derive(Default)]
pub struct ConnectionStats {
    pub accepted: AtomicU64,
    pub rejected: AtomicU64,
}

pub struct Server {
    pub engine: Engine<Batch>,
    pub registry: Registry,
    pub acl: Acl,
    pub insight: Insight,
    pub clients: DashMap<ClientId, Arc<Client>, ahash::RandomState>,
    pub workers: Box<[WorkerStats]>,
    pub crew: Crew,
    pub shards: Box<[ShardGauges]>,
    pub persistence: Persistence,
    pub memory: Memory,
    pub replication: Replication,
    /// Set in cluster mode.
    pub cluster: Option<Cluster>,
    pub watchers: Arc<Watchers>,
    pub connections: ConnectionStats,
    pub listeners: Listeners,
    pub io_driver: IoDriver,
    pub started_at: Millis,
    /// Tells this run of the process from every other.
    pub run_id: String,
    pub hasher: TableHasher,
    pub migration_links: Links,
    pub reclaimer: Reclaimer,
    pub scripts: Catalog,
    pub slow_scripts: SlowScripts,
    last_client_id: AtomicU64,
    rules: Mutex<Arc<Rules>>,
    /// Moves on with each change of the rules, so that workers need not take their lock.
    epoch: AtomicU64,
}

impl Server {
    pub fn new(
        config: Config,
        (registry, acl): (Registry, Acl),
        Prepared { listeners, claims, cluster }: Prepared,
        io_driver: IoDriver,
        wakers: Vec<Arc<Waker>>,
    ) -> std::io::Result<Self> {
        let hasher = KeyHasher::new(std::array::from_fn(|_| process::random_seed()));
        let hasher = TableHasher::new(hasher, config.cluster_enabled);
        let mut rng = fastrand::Rng::with_seed(process::random_seed());
        let run_id = (0..40).map(|_| rng.digit(16)).collect();
        let tracked_keys = Arc::default();
        let shards = (0..config.shards).map(|_| {
            let mut shard = Box::new(Shard::new(config.databases, &hasher, rng.u64(..)));
            shard.tracking.keys_of_all_shards = Arc::clone(&tracked_keys);
            shard
        });
        let watchers = Arc::new(Watchers::new(&wakers));
        let log = Log::new(config.shards, {
            let watchers = watchers.clone();
            move || watchers.wake()
        });
        let rules = Rules::new(config.clone(), &registry);
        Ok(Self {
            shards: (0..config.shards).map(|_| ShardGauges::default()).collect(),
            persistence: Persistence::new(&config, claims, log),
            replication: Replication::new(&config, watchers.clone()),
            cluster,
            watchers,
            memory: Memory::new()?,
            engine: Engine::new(shards.collect(), now, move |worker| wakers[worker].wake()),
            insight: Insight::new(&registry, config.shards),
            registry,
            acl,
            clients: DashMap::default(),
            workers: (0..config.shards).map(|_| WorkerStats::default()).collect(),
            crew: Crew::new(config.shards),
            connections: ConnectionStats::default(),
            listeners,
            io_driver,
            started_at: now(),
            run_id,
            hasher,
            migration_links: Links::default(),
            reclaimer: Reclaimer::start()?,
            scripts: Catalog::default(),
            slow_scripts: SlowScripts::default(),
            rules: Mutex::new(Arc::new(rules)),
            last_client_id: AtomicU64::new(0),
            epoch: AtomicU64::new(0),
        })
    }

    pub fn epoch(&self) -> u64 {
        self.epoch.load(Ordering::Acquire)
    }

    pub fn rules(&self) -> Arc<Rules> {
        lock(&self.rules).clone()
    }

    /// Only an exclusive step may call this.
    pub fn set_rules(&self, rules: Rules) {
        *lock(&self.rules) = Arc::new(rules);
        self.epoch.fetch_add(1, Ordering::Release);
    }

    /// Has a worker run `step` with every shard, for a thread that is no worker.
    pub fn exclusively(&self, step: impl FnOnce(&mut Keyspace) + Send + 'static) {
        self.engine.send(0, Message::Exclusive(Box::new(step)));
    }

    /// As [`Self::exclusively`], and waits for the result.
    pub fn ask<T: Send + 'static>(
        &self,
        step: impl FnOnce(&mut Keyspace) -> T + Send + 'static,
    ) -> T {
        let (sender, result) = mpsc::channel();
        self.exclusively(move |db| _ = sender.send(step(db)));
        result.recv().expect("a worker runs every step")
    }

    /// Has the connections that are held try again.
    pub fn release_held(&self) {
        (0..self.workers.len()).for_each(|worker| self.engine.send(worker, Message::PaceChanged));
    }

    pub fn next_client_id(&self) -> ClientId {
        self.last_client_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Lists a client that its worker is about to get.
    pub fn enlist(&self, client: &Arc<Client>) {
        self.workers[client.home].homes.fetch_add(1, Ordering::Relaxed);
        self.workers[client.worker()].clients.fetch_add(1, Ordering::Relaxed);
        self.clients.insert(client.id, client.clone());
    }

    /// Ends a connection at once, though its worker closes it only some time later.
    pub fn hang_up(&self, client: &Client) {
        self.clients.remove(&client.id);
        // This fails if the peer reset the connection, which ends it just as well.
        let _ = client.socket.shutdown(Shutdown::Both);
        self.engine.send(client.worker(), Message::Close(client.id));
    }

    /// The sum of one of the workers' totals.
    pub fn total(&self, total: fn(&WorkerStats) -> &AtomicU64) -> u64 {
        self.workers.iter().map(|worker| total(worker).load(Ordering::Relaxed)).sum()
    }

    pub fn reset_totals(&self) {
        self.shards.iter().for_each(|shard| shard.load.reset());
        self.scripts.reset_borrowings();
        self.insight.reset_totals();
        self.persistence.schedule().reset_totals();
        self.reclaimer.reset_totals();
        self.replication.reset_totals();
        self.cluster.iter().for_each(Cluster::reset_totals);
        self.memory.history().reset_totals(now());
        let ConnectionStats { accepted, rejected } = &self.connections;
        let totals = self.workers.iter().flat_map(|worker| {
            [
                &worker.reads,
                &worker.writes,
                &worker.bytes_in,
                &worker.bytes_out,
                &worker.query_buffer_disconnections,
                &worker.output_buffer_disconnections,
            ]
        });
        totals
            .chain([accepted, rejected, &self.scripts.evicted, &self.memory.clients.evicted])
            .for_each(|total| total.store(0, Ordering::Relaxed));
    }

    pub fn exit(&self, why: &str) -> ! {
        tracing::warn!("Shutting down: {why}");
        process::announce_stopping(&self.rules().config);
        process::remove_runtime_files(&self.rules().config);
        std::process::exit(0)
    }
}

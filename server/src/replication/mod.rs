//! Replication: this server's stream and its replicas, and its link to a master.
//!
//! Batches append to the stream as they retire. A replica is an ordinary connection, which its worker feeds from the
//! backlog. So is a master, once a thread has shaken hands and taken the snapshot. The protocol's own rules are in
//! [`tutti_core::replication`].
//!
//! Invariant: the role changes only at the end of an exclusive step, so every batch is a master's or a replica's.

mod draining;
pub mod full_sync;
mod link;
mod payload;
mod roles;
pub mod waits;
mod wishes;

use std::fmt::Display;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};

use draining::Drains;
pub use draining::{
    Failover, abort_failover, abort_shutdown, begin_failover, failover_state, hold_writes,
    shut_down,
};
pub use full_sync::Attachment;
pub use link::{Link, LinkState, MasterConnection, Standing};
pub use roles::{Role, after_exclusive, forget_history, resume, set_master};
use tutti_core::Millis;
use tutti_core::replication::{HistoryId, Phase, Replica, Source, Stretch};
pub use wishes::Wishes;

use crate::config::{Config, OnFailedEffect};
use crate::lock;
use crate::rules::Rules;
use crate::server::{Server, now};
use crate::watchers::Watchers;

pub struct Replication {
    source: Mutex<Source<Attachment>>,
    link: Mutex<Option<Arc<Link>>>,
    drains: Mutex<Drains>,
    timers: Mutex<Timers>,
    watchers: Arc<Watchers>,
    pub totals: Totals,
    // What workers read without a lock.
    offset: AtomicU64,
    /// Moves on when a replica acknowledges, or has more of its snapshot to be sent.
    events: AtomicU64,
    excess_bytes: AtomicUsize,
    good_replicas: AtomicUsize,
    is_link_up: AtomicBool,
    is_draining: AtomicBool,
}

#[derive(Default)]
pub struct Totals {
    pub full_syncs: AtomicU64,
    pub partial_syncs: AtomicU64,
    pub refused_partial_syncs: AtomicU64,
    pub bytes_in: AtomicU64,
    pub bytes_out: AtomicU64,
    /// Commands of the master's that failed here.
    pub failed_effects: AtomicU64,
}

struct Timers {
    pinged_at: Millis,
    had_replicas_at: Millis,
}

/// Changes whenever a worker may have something to do for a replica, a master or a client that waits for them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct News {
    pub offset: u64,
    pub events: u64,
}

impl Replication {
    pub fn new(config: &Config, watchers: Arc<Watchers>) -> Self {
        Self {
            source: Mutex::new(Source::new(new_id(), config.repl_backlog_size)),
            link: Mutex::default(),
            drains: Mutex::default(),
            timers: Mutex::new(Timers { pinged_at: now(), had_replicas_at: now() }),
            watchers,
            totals: Totals::default(),
            offset: 0.into(),
            events: 0.into(),
            excess_bytes: 0.into(),
            good_replicas: 0.into(),
            is_link_up: false.into(),
            is_draining: false.into(),
        }
    }

    /// Retiring waits for this lock, so `work` must be quick.
    pub fn with_source<T>(&self, work: impl FnOnce(&mut Source<Attachment>) -> T) -> T {
        let source = &mut *lock(&self.source);
        let result = work(source);
        self.offset.store(source.offset(), Release);
        let excess = source.held_bytes().saturating_sub(source.backlog_bytes);
        self.excess_bytes.store(excess as usize, Relaxed);
        result
    }

    /// Batches must call this in their order, and [`Watchers::wake`] afterwards. Returns the new offset.
    pub fn append(&self, stretch: Stretch) -> u64 {
        self.with_source(|source| {
            source.append(stretch);
            source.offset()
        })
    }

    fn announce(&self) {
        self.events.fetch_add(1, Release);
        self.watchers.wake();
    }

    #[inline]
    pub fn news(&self) -> News {
        News { offset: self.offset.load(Acquire), events: self.events.load(Acquire) }
    }

    /// What the backlog holds beyond `repl-backlog-size`, for replicas that are behind.
    #[inline]
    pub fn excess_bytes(&self) -> usize {
        self.excess_bytes.load(Relaxed)
    }

    #[inline]
    pub fn good_replicas(&self) -> usize {
        self.good_replicas.load(Relaxed)
    }

    #[inline]
    pub fn is_link_up(&self) -> bool {
        self.is_link_up.load(Acquire)
    }

    pub fn link(&self) -> Option<Arc<Link>> {
        lock(&self.link).clone()
    }

    /// How this server stands with its master. Without one, only the offset says anything.
    pub fn standing(&self) -> Standing {
        Standing {
            offset: self.news().offset,
            ..self.link().map(|link| link.standing()).unwrap_or_default()
        }
    }

    pub fn wants_snapshot(&self) -> bool {
        lock(&self.source).replicas().iter().any(|replica| replica.phase == Phase::AwaitingSnapshot)
    }

    /// Follows a change of the configuration, or of the replicas.
    pub fn reconsider(&self, config: &Config) {
        let (now, max_lag) = (now(), config.min_replicas_max_lag);
        let is_good = |it: &&Replica<_>| it.applied.is_some() && it.lag_seconds(now) <= max_lag;
        self.with_source(|source| {
            source.backlog_bytes = config.repl_backlog_size;
            source.trim();
            self.good_replicas.store(source.replicas().iter().filter(is_good).count(), Relaxed);
        });
    }

    pub fn reset_totals(&self) {
        let Totals {
            full_syncs,
            partial_syncs,
            refused_partial_syncs,
            bytes_in,
            bytes_out,
            failed_effects,
        } = &self.totals;
        [full_syncs, partial_syncs, refused_partial_syncs, bytes_in, bytes_out, failed_effects]
            .iter()
            .for_each(|total| total.store(0, Relaxed));
    }
}

/// `REPLCONF ACK`.
pub fn acknowledge(
    server: &'static Server,
    config: &Config,
    id: u64,
    applied: u64,
    synced: Option<u64>,
) {
    let replication = &server.replication;
    replication.with_source(|source| source.acknowledge(id, applied, synced, now()));
    replication.reconsider(config);
    replication.announce();
    draining::go_on(server);
}

/// Follows a command of the master's that this server could not apply.
#[cold]
pub fn note_failed_effect(server: &Server, config: &Config, what: impl Display) {
    server.replication.totals.failed_effects.fetch_add(1, Relaxed);
    tracing::warn!("A command of the master's failed here: {what}");
    if config.propagation_error_behavior != OnFailedEffect::Ignore {
        tracing::error!("Ending at once, as propagation-error-behavior says");
        std::process::exit(1);
    }
}

/// Follows the end of a replica's connection.
pub fn detach(server: &Server, id: u64) {
    if let Some(replica) = server.replication.with_source(|source| source.detach(id)) {
        tracing::info!("The connection with replica {} has ended", replica.link);
        server.replication.reconsider(&server.rules().config);
    }
}

/// One worker calls this ten times a second.
pub fn tick(server: &'static Server, rules: &Rules, now: Millis) {
    let (replication, config) = (&server.replication, &rules.config);
    let has_passed = |since: Millis, seconds: u64| now.abs_diff(since) / 1000 >= seconds;
    let has_replicas = replication.with_source(|source| !source.replicas().is_empty());
    let mut timers = lock(&replication.timers);
    if has_replicas || rules.role != (Role::Master { has_stream: true }) {
        timers.had_replicas_at = now;
    } else if config.repl_backlog_ttl > 0
        && has_passed(timers.had_replicas_at, config.repl_backlog_ttl)
    {
        timers.had_replicas_at = now;
        server.exclusively(move |_| roles::end_unused_stream(server));
    }
    if !has_replicas {
        timers.pinged_at = now;
    } else if has_passed(timers.pinged_at, config.repl_ping_replica_period) {
        timers.pinged_at = now;
        replication.with_source(|source| source.ping(now));
        replication.watchers.wake();
    }
    replication.reconsider(config);
    draining::go_on(server);
}

fn new_id() -> HistoryId {
    HistoryId::random(&mut fastrand::Rng::with_seed(crate::process::random_seed()))
}

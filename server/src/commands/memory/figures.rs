//! Where the memory is at one moment, for `INFO` and `MEMORY`. Taking the figures walks no keys.

use tutti_core::keyspace::Keyspace;
use tutti_core::script;

use crate::client::{Client, Kind};
use crate::commands::info::View;
use crate::memory::allocator::Totals;
use crate::memory::history::History;
use crate::memory::{self, resident::resident_bytes};

/// All in bytes.
#[derive(Clone, Copy)]
pub struct Figures {
    pub used: usize,
    pub history: History,
    pub resident: Option<usize>,
    pub allocator: Totals,
    pub clients: usize,
    pub log: usize,
    /// With what replicas are behind by.
    pub backlog: usize,
    pub tables: usize,
    /// No part of `used`.
    pub lua: usize,
}

/// How much more one figure is than another.
pub struct Excess {
    pub info_name: &'static str,
    /// Of the ratio and of the bytes, in `MEMORY STATS`.
    pub stats_names: [&'static str; 2],
    pub ratio: f64,
    pub bytes: i64,
}

impl Figures {
    /// Only an exclusive step may call this.
    pub fn take(view: &View, db: &Keyspace) -> Self {
        let (server, config) = (view.server, &view.rules.config);
        memory::measure_all(server, db, config);
        let used = server.memory.used_bytes();
        let history = memory::observe(server, config, view.now);
        let held_by = |client: &Client| {
            view.with_session(client, |session| match session.kind {
                Kind::Replica => 0,
                _ => client.held_bytes(session),
            })
        };
        Self {
            used: used.min(history.peak_bytes),
            history,
            resident: resident_bytes(),
            allocator: Totals::read(),
            clients: server.clients.iter().map(|client| held_by(&client)).sum(),
            log: server.persistence.log.backlog_bytes() as usize,
            backlog: server.replication.with_source(|source| source.held_bytes()) as usize,
            tables: databases(db).map(|(_, _, table_bytes)| table_bytes).sum(),
            lua: script::used_bytes(),
        }
    }

    pub fn overhead(&self) -> usize {
        (self.history.startup_bytes + self.clients + self.log + self.backlog + self.tables)
            .min(self.used)
    }

    pub fn dataset(&self) -> usize {
        self.used - self.overhead()
    }

    /// What was added since the start.
    pub fn growth(&self) -> usize {
        self.used.saturating_sub(self.history.startup_bytes)
    }

    pub fn dataset_percent(&self) -> f64 {
        100.0 * ratio(self.dataset(), self.growth())
    }

    pub fn percent_of_peak(&self) -> f64 {
        100.0 * ratio(self.used, self.history.peak_bytes)
    }

    pub fn excesses(&self) -> impl Iterator<Item = Excess> {
        let Totals { allocated, active, resident } = self.allocator;
        #[rustfmt::skip]
        let pairs = [
            ("allocator_frag", ["allocator-fragmentation.ratio", "allocator-fragmentation.bytes"], Some(active), allocated),
            ("allocator_rss", ["allocator-rss.ratio", "allocator-rss.bytes"], Some(resident), active),
            ("rss_overhead", ["rss-overhead.ratio", "rss-overhead.bytes"], self.resident, resident),
            ("mem_fragmentation", ["fragmentation", "fragmentation.bytes"], self.resident, self.used),
        ];
        pairs.into_iter().filter_map(|(info_name, stats_names, more, less)| {
            let bytes = more? as i64 - less as i64;
            Some(Excess { info_name, stats_names, ratio: ratio(more?, less), bytes })
        })
    }
}

/// Each database that has keys: its number, how many, and the bytes of its tables.
pub fn databases(db: &Keyspace) -> impl Iterator<Item = (usize, usize, usize)> {
    db.databases().map(|index| index.index()).filter_map(|index| {
        let keys = db.shards().map(|shard| shard.key_count(index)).sum();
        (keys > 0).then(|| (index, keys, db.shards().map(|shard| shard.table_bytes(index)).sum()))
    })
}

fn ratio(part: usize, whole: usize) -> f64 {
    part as f64 / whole.max(1) as f64
}

//! What the state of the server bars. It is decided once for a batch, so that no two shards decide differently.

use std::borrow::Cow;

use tutti_core::command::{Category, Flag, Property};
use tutti_core::keyspace::{Author, Restraints};
use tutti_core::number::parse_int;
use tutti_core::resp::Args;
use tutti_core::{CommandError, Millis, Result};

use crate::commands::Spec;
use crate::memory::allocator::allocated_bytes;
use crate::memory::{self, Standing, Writes};
use crate::replication::Role;
use crate::rules::Rules;
use crate::server::Server;

pub const LOADING: CommandError =
    CommandError::Fixed("LOADING Redis is loading the dataset in memory");

pub const MASTER_DOWN: CommandError = CommandError::Fixed(
    "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.",
);

/// Which commands wait, unanswered.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hold {
    #[default]
    Nothing,
    Writes,
    Everything,
}

/// `CLIENT PAUSE`.
#[derive(Clone, Copy, Default)]
pub struct Pause {
    pub hold: Hold,
    pub until: Millis,
}

impl Pause {
    #[inline]
    pub fn hold_at(&self, now: Millis) -> Hold {
        if now < self.until { self.hold } else { Hold::Nothing }
    }
}

#[derive(Default)]
pub struct Admission {
    /// Whether it bars anything at all.
    pub is_narrow: bool,
    pub hold: Hold,
    /// What scripts must go by as they run.
    pub restraints: Restraints,
    pub memory: Standing,
    is_loading: bool,
    has_disk_failed: bool,
}

impl Admission {
    /// For clients' commands.
    #[inline]
    pub fn decide(server: &Server, rules: &Rules, now: Millis) -> Self {
        let (persistence, config, is_replica) =
            (&server.persistence, &*rules.config, rules.role == Role::Replica);
        let disk_refusal = persistence.write_refusal(config, rules.is_logging);
        let is_congested =
            rules.is_logging && disk_refusal.is_none() && persistence.log.is_congested();
        let (pause, is_loading) = (rules.hold_at(now), persistence.is_loading());
        let mut memory = match is_loading || (is_replica && config.replica_ignore_maxmemory) {
            true => Standing::default(),
            false => memory::standing(server, config),
        };
        memory.evicts &= pause == Hold::Nothing && !is_congested;
        let must_wait = is_congested || memory.writes == Writes::Wait;
        let hold = pause.max(if must_wait { Hold::Writes } else { Hold::Nothing });
        let has_disk_failed = disk_refusal.is_some();
        let restraints = Restraints {
            write_refusal: disk_refusal
                .map(Cow::from)
                .or(role_refusal(server, rules).map(Cow::from)),
            is_out_of_memory: memory.writes == Writes::OutOfMemory,
            keeps_lapsed: is_replica || pause != Hold::Nothing,
            is_stale: is_replica
                && !config.replica_serve_stale_data
                && !server.replication.is_link_up(),
            author: if is_replica && !config.replica_read_only {
                Author::Local
            } else {
                Author::Client
            },
        };
        let is_narrow = is_loading || hold != Hold::Nothing || restraints != Restraints::default();
        Self { is_narrow, hold, restraints, memory, is_loading, has_disk_failed }
    }

    /// For the master's stream. None of that is ever refused, as what follows would be applied without it.
    pub fn for_master(self, server: &Server, rules: &Rules) -> Self {
        let log = &server.persistence.log;
        let has_failed = log.has_failed() && !rules.config.replica_ignore_disk_write_errors;
        let is_log_behind = rules.is_logging && (has_failed || log.is_congested());
        let hold = self.hold.max(if is_log_behind { Hold::Writes } else { Hold::Nothing });
        Self {
            is_narrow: hold != Hold::Nothing,
            hold,
            restraints: Restraints { author: Author::Master, ..Restraints::default() },
            memory: Standing { evicts: self.memory.evicts, ..Standing::default() },
            ..Self::default()
        }
    }

    /// Whether a command on keys needs no closer look.
    #[inline(always)]
    pub fn waves_through(&self, spec: &Spec) -> bool {
        if self.is_narrow {
            spec.has(Flag::ReadOnly)
                && !spec.is(Property::MayReplicate)
                && !spec.has(Flag::DenyOom)
                && !self.is_loading
                && !self.restraints.is_stale
                && self.hold != Hold::Everything
        } else {
            !self.memory.is_rationed()
                || !(spec.is(Property::GrowsByNumber) || spec.is(Property::GrowsByKeys))
        }
    }

    /// Takes what a small request may make of itself out of the batch's room.
    pub fn charge(&mut self, spec: &Spec, args: &Args) {
        let largest = || args.from(2).filter_map(parse_int).max().unwrap_or(0).max(0) as usize;
        let growth = match () {
            () if spec.is(Property::GrowsByKeys) => allocated_bytes(),
            () if !spec.is(Property::GrowsByNumber) => 0,
            () if spec.categories.contains(&Category::Bitmap) => largest() / 8,
            () => largest(),
        };
        self.charge_bytes(growth);
    }

    #[inline]
    pub fn charge_bytes(&mut self, growth: usize) {
        if self.memory.is_rationed() {
            self.memory.request_bytes = self.memory.request_bytes.saturating_sub(growth);
        }
    }

    pub fn admit(&self, spec: &Spec) -> Result {
        if self.is_loading && !spec.has(Flag::Loading) {
            return Err(LOADING);
        }
        // Sentinel learns from `PING` that a master cannot save.
        let writes =
            spec.has(Flag::Write) || (self.has_disk_failed && spec.is(Property::ReportsRefusal));
        self.restraints.allow(writes, spec.has(Flag::DenyOom))?;
        if self.restraints.is_stale && !spec.has(Flag::Stale) { Err(MASTER_DOWN) } else { Ok(()) }
    }
}

#[inline]
fn role_refusal(server: &Server, Rules { config, role, .. }: &Rules) -> Option<&'static str> {
    match role {
        Role::Replica => config
            .replica_read_only
            .then_some("READONLY You can't write against a read only replica."),
        Role::Master { .. } => (config.min_replicas_to_write > server.replication.good_replicas()
            && config.min_replicas_max_lag > 0)
            .then_some("NOREPLICAS Not enough good replicas to write."),
    }
}

//! What the benchmark measures, as data. `template` explains the notation of the requests.
//!
//! Invariant: traffic leaves its data set the size and shape that it was, so rows can share a
//! loaded server and a result does not depend on the length of the run.

pub mod apps;
mod commands;
mod inputs;
pub mod stock;
mod targets;

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::scanner::Misses;

const K: usize = 1000;
const M: usize = K * K;

/// For each shard, in a row that is not about their number.
const CONNECTIONS: usize = 50;
/// Five percent is noise.
const NEVER_SLOWER: Target = Target::TimesBest(0.95);

const NO_KEYS: &Data = &Data { name: "no keys", size: 1, fill: &[] };

pub struct Group {
    pub name: &'static str,
    pub title: &'static str,
    pub lineup: Lineup,
    pub placement: Placement,
    /// The default length of one run of traffic.
    pub duration: Duration,
    pub rows: Vec<Row>,
}

/// Who runs a group. The first server is the one that is judged.
pub enum Lineup {
    Peers,
    Alone,
    Drivers(&'static [&'static str]),
    /// Each driver is judged, against Redis alone.
    DriversBesideRedis(&'static [&'static str]),
    DriverBesidePeers(&'static str),
    /// tutti in cluster mode, tutti standalone, and the peers in cluster mode.
    Cluster,
    /// tutti under two names, for rows with a baseline.
    Twice([&'static str; 2]),
}

#[derive(Clone, Copy)]
pub enum Placement {
    /// As many shards and cores as `--shards` says.
    Pinned,
    PinnedWithReplica,
    OneShardPinned,
    TwoShardsUnpinned,
}

pub struct Row {
    pub name: String,
    pub measure: Measure,
    /// What the other servers run, if not the same.
    pub baseline: Option<Measure>,
    pub target: Target,
    /// With any, each round has a fresh server, whose background work ends with it.
    pub directives: &'static [(&'static str, &'static str)],
}

#[derive(Clone, Copy)]
pub enum Target {
    /// At least this ratio to the best of the other servers.
    TimesBest(f64),
    /// At least this ratio to the second server of the lineup.
    TimesSecond(f64),
    /// In bytes, seconds, cores or a share of memory.
    AtMost(f64),
    /// The row is there to read the others by.
    Reference,
}

#[derive(Clone, Copy)]
pub enum Measure {
    Traffic(Traffic, Figure),
    /// The master's operations per CPU-second, with a replica of the same program attached.
    Replicated(Traffic),
    /// From `REPLICAOF` until an empty replica serves this data.
    FullSync(&'static Data),
    Stock(stock::StockTest),
    App(apps::App, apps::AppFigure),
    IdleCpu(&'static Data),
    BytesPerItem(&'static Data),
    Pause(Job),
    /// `BGSAVE` under this traffic.
    Save(Traffic, SaveFigure),
    /// From starting the process until it serves, with a snapshot of this data.
    Restart(&'static Data),
    /// Of a cache that may keep a fixed amount of memory resident.
    HitRate,
    /// The most resident memory under churn, as a multiple of `maxmemory`.
    PeakResident,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SaveFigure {
    Duration,
    ExtraMemory,
}

#[derive(Clone, Copy)]
pub enum Figure {
    PerSecond,
    PerCpuSecond,
    RoundTrip,
}

/// What a server does while its pauses are measured.
#[derive(Clone, Copy)]
pub enum Job {
    Idle,
    /// Takes in a data set of one `fill`.
    Load(&'static Data),
    /// Expires a data set of `key:{i}` all at once.
    Expire(&'static Data),
    Command(&'static Data, &'static str),
}

#[derive(PartialEq)]
pub struct Data {
    pub name: &'static str,
    /// The number of indexes: keys, or members of one large collection.
    pub size: usize,
    /// How many times to send which operation, to load it.
    pub fill: &'static [(usize, &'static str)],
}

#[derive(Clone, Copy)]
pub struct Traffic {
    pub data: &'static Data,
    pub operation: &'static str,
    /// Commands in one pipeline, or transactions if that is the unit.
    pub depth: usize,
    pub connections: usize,
    pub misses: Misses,
    pub audience: Audience,
    pub wire: Wire,
}

/// How traffic reaches the server. The protocol is RESP2 unless it says otherwise.
#[derive(Clone, Copy, PartialEq)]
pub enum Wire {
    Tcp,
    Resp3,
    Tls,
    Unix,
}

/// Who is subscribed while traffic runs.
#[derive(Clone, Copy)]
pub enum Audience {
    Nobody,
    /// So many connections get every message. The operation is one `PUBLISH` that never varies.
    Subscribers(usize),
    /// One connection makes the subscriptions of this `fill`, and none of them matches.
    Bystander(&'static Data),
}

/// What a rate counts.
#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Command,
    Sequence { commands: usize },
    Transaction,
    Script,
    Delivery { subscribers: usize },
}

impl Group {
    fn new(name: &'static str, title: &'static str, rows: impl IntoIterator<Item = Row>) -> Self {
        let (lineup, placement) = (Lineup::Peers, Placement::Pinned);
        let rows = rows.into_iter().collect();
        Self { name, title, lineup, placement, duration: Duration::from_millis(500), rows }
    }
}

impl Row {
    pub fn new(name: &str, measure: Measure, target: Target) -> Self {
        Self { name: name.to_owned(), measure, baseline: None, target, directives: &[] }
    }

    /// Gives each shard the connections that one has alone, or more shards would only be more idle.
    pub fn spread_over(&mut self, shards: usize) {
        for measure in [&mut self.measure].into_iter().chain(&mut self.baseline) {
            if let Measure::Traffic(traffic, _)
            | Measure::Replicated(traffic)
            | Measure::Save(traffic, _) = measure
                && traffic.connections == CONNECTIONS
            {
                traffic.connections *= shards;
            }
        }
    }
}

impl Data {
    pub fn traffic(&'static self, operation: &'static str, depth: usize) -> Traffic {
        let (misses, audience, wire) = (Misses::Fail, Audience::Nobody, Wire::Tcp);
        Traffic { data: self, operation, depth, connections: CONNECTIONS, misses, audience, wire }
    }
}

impl Traffic {
    fn command_names(self) -> Vec<&'static str> {
        self.operation.split(';').filter_map(|text| text.split_whitespace().next()).collect()
    }

    pub fn unit(self) -> Unit {
        match (self.audience, &self.command_names()[..]) {
            (Audience::Subscribers(subscribers), _) => Unit::Delivery { subscribers },
            (_, [.., "EXEC"]) => Unit::Transaction,
            (_, ["EVAL" | "EVALSHA" | "FCALL", ..]) => Unit::Script,
            (_, [_]) => Unit::Command,
            (_, names) => Unit::Sequence { commands: names.len() },
        }
    }
}

impl Measure {
    /// The data that the server must hold beforehand. Without any, the server must be fresh.
    pub fn shared_data(self) -> Option<&'static Data> {
        match self {
            Self::Traffic(Traffic { data, .. }, _)
            | Self::Save(Traffic { data, .. }, _)
            | Self::Replicated(Traffic { data, .. }) => Some(data),
            Self::IdleCpu(data) | Self::Restart(data) | Self::FullSync(data) => Some(data),
            Self::Stock(_) => Some(NO_KEYS),
            Self::App(..)
            | Self::BytesPerItem(_)
            | Self::Pause(_)
            | Self::HitRate
            | Self::PeakResident => None,
        }
    }

    pub fn needs_replica(self) -> bool {
        matches!(self, Self::Replicated(_) | Self::FullSync(_))
    }
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Traffic(traffic, _) => write!(f, "{traffic}"),
            Self::Replicated(traffic) => write!(f, "{traffic}, with a replica"),
            Self::FullSync(data) => write!(f, "a full sync of {data}"),
            Self::Stock(test) => write!(f, "{test}"),
            Self::App(app, _) => write!(f, "{app}"),
            Self::Save(traffic, _) => write!(f, "`BGSAVE` under {traffic}"),
            Self::Restart(data) => write!(f, "a snapshot of {data}"),
            Self::IdleCpu(data) => write!(f, "no traffic, on {data}"),
            Self::BytesPerItem(data) | Self::Pause(Job::Load(data)) => write!(f, "{data}"),
            Self::HitRate => write!(f, "`GET` by Zipf's law, and `SET` after a miss"),
            Self::PeakResident => {
                write!(f, "`SET` of values whose sizes shift, some with deadlines")
            }
            Self::Pause(Job::Idle) => write!(f, "the probe alone"),
            Self::Pause(Job::Expire(data)) => write!(f, "one deadline for {data}"),
            Self::Pause(Job::Command(data, command)) => write!(f, "`{command}` on {data}"),
        }
    }
}

impl fmt::Display for Traffic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { data, operation, depth, connections, .. } = self;
        write!(f, "`{operation}`, {connections} × P{depth}, on {data}")?;
        f.write_str(match self.wire {
            Wire::Tcp => "",
            Wire::Resp3 => ", in RESP3",
            Wire::Tls => ", over TLS",
            Wire::Unix => ", over a Unix socket",
        })?;
        if let Audience::Bystander(patterns) = self.audience {
            write!(f, ", after {patterns}")?;
        }
        match self.unit() {
            Unit::Command => Ok(()),
            Unit::Sequence { commands: 2 } => write!(f, "; counts pairs"),
            Unit::Sequence { commands } => write!(f, "; counts sequences of {commands} commands"),
            Unit::Transaction => write!(f, "; counts transactions, as does P"),
            Unit::Script => write!(f, "; counts scripts"),
            Unit::Delivery { subscribers } => {
                write!(f, "; counts deliveries to {subscribers} subscribers")
            }
        }
    }
}

impl fmt::Display for Data {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.fill.is_empty() {
            return f.write_str(self.name);
        }
        let fill = self.fill.iter().map(|(times, operation)| format!("{times} × `{operation}`"));
        f.write_str(&fill.collect::<Vec<_>>().join(" and "))
    }
}

/// The rows that have one of `names` as whole parts of `group/row`, or all if there is no name.
pub fn select(names: &[String]) -> Result<Vec<Group>> {
    let mut groups = targets::groups();
    groups.push(commands::group());
    groups.extend(inputs::groups());
    groups.push(stock::group());
    // These need Java and Node, so they run only when named.
    groups.extend((!names.is_empty()).then(apps::group));
    let is_named = |group: &str, row: &Row, name: &String| {
        format!("/{group}/{}/", row.name).contains(&format!("/{name}/"))
    };
    for name in names {
        let known = |group: &Group| group.rows.iter().any(|row| is_named(group.name, row, name));
        ensure!(groups.iter().any(known), "nothing is named `{name}`: see `tutti-bench list`");
    }
    for Group { name: group, rows, .. } in &mut groups {
        rows.retain(|row| names.is_empty() || names.iter().any(|name| is_named(group, row, name)));
    }
    groups.retain(|group| !group.rows.is_empty());
    Ok(groups)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selected(names: &[String]) -> Vec<String> {
        let groups = select(names).unwrap();
        let of = |group: Group| {
            group.rows.into_iter().map(move |row| format!("{}/{}", group.name, row.name))
        };
        groups.into_iter().flat_map(of).collect()
    }

    #[test]
    fn a_full_name_selects_just_its_row() {
        for name in selected(&[]) {
            assert_eq!(selected(std::slice::from_ref(&name)), [name]);
        }
    }

    #[test]
    fn a_part_selects_across_groups_but_only_whole() {
        assert_eq!(
            selected(&["set-p128".into()]),
            ["core/set-p128", "shards/set-p128", "drivers/set-p128", "cluster/set-p128"]
        );
        assert!(select(&["set-p12".into()]).is_err());
    }
}

//! The sections of `INFO` about the shards: what they hold, and where their time goes.

use std::cmp::Reverse;
use std::sync::atomic::Ordering::Relaxed;

use tutti_core::keyspace::Keyspace;

use super::{Report, View};
use crate::insight::{Load, Tenancy};

/// How many of the scripts that borrow every shard are named.
const BORROWERS: usize = 16;

/// Each shard, with the connections and the commands of the worker beside it.
pub fn shards(view: &View, db: &Keyspace, report: &mut Report) {
    let server = view.server;
    for (number, shard) in db.shards().enumerate() {
        let clients = server.workers[number].clients.load(Relaxed);
        let commands = server.insight.totals[number].lock().calls;
        let keys: usize = db.databases().map(|index| shard.key_count(index.index())).sum();
        let (changes, memory, free_cells) =
            (shard.changes(), shard.used_bytes(), shard.free_cell_bytes());
        let load = server.insight.rates.lock().per_second(|it| it.held_nanos[number]) / 1e9;
        let Load { own, lent } = &server.shards[number].load;
        let ([lanes, busy, wait], [joint_steps, lent, joint_wait]) = (spent(own), spent(lent));
        report.field(
            format_args!("shard{number}"),
            format_args!(
                "clients={clients},keys={keys},commands={commands},changes={changes},\
                 load={load:.3},lanes={lanes},busy_usec={busy},wait_usec={wait},\
                 joint_steps={joint_steps},lent_usec={lent},joint_wait_usec={joint_wait},\
                 memory={memory},free_cells={free_cells}"
            ),
        );
    }
    report.field("serving_workers", server.crew.serving());
    let mut borrowers = server.scripts.borrowers();
    borrowers.sort_unstable_by_key(|(_, runs)| Reverse(*runs));
    report.field("borrowing_scripts", borrowers.len());
    for (name, runs) in borrowers.iter().take(BORROWERS) {
        report.field(format_args!("borrower_{name}"), format_args!("runs={runs}"));
    }
}

/// Its lanes, and the microseconds that they ran and waited.
fn spent(Tenancy { lanes, running_nanos, waiting_nanos }: &Tenancy) -> [u64; 3] {
    [lanes.load(Relaxed), running_nanos.load(Relaxed) / 1000, waiting_nanos.load(Relaxed) / 1000]
}

pub fn keyspace(view: &View, db: &Keyspace, report: &mut Report) {
    for index in db.databases().map(|index| index.index()) {
        let keys: usize = db.shards().map(|shard| shard.key_count(index)).sum();
        if keys == 0 {
            continue;
        }
        let deadlines = db.shards().map(|shard| shard.deadlines(index));
        let (expires, sum) = deadlines.fold((0, 0), |all, one| (all.0 + one.0, all.1 + one.1));
        let hashes: usize = db.shards().map(|shard| shard.hashes_with_deadlines(index)).sum();
        let mean_deadline = sum.checked_div(expires as i128);
        let avg_ttl = mean_deadline.map_or(0, |mean| (mean - i128::from(view.now)).max(0));
        report.field(
            format_args!("db{index}"),
            format_args!("keys={keys},expires={expires},avg_ttl={avg_ttl},subexpiry={hashes}"),
        );
    }
}

//! The sections of `INFO` about connections and the work that they bring.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tutti_core::acl::Reason;
use tutti_core::keyspace::{Keyspace, Shard, ShardStats};
use tutti_core::pubsub::Scope;

use super::commands::millis;
use super::{Report, View};
use crate::client::{Traffic, client_of};
use crate::insight::SlowCalls;
use crate::process::CpuTime;

pub fn clients(view: &View, db: &Keyspace, report: &mut Report) {
    let clients = &view.server.clients;
    let (mut blocked, mut subscribed, mut watching, mut tracking) = (0, 0, 0, 0);
    // The shards hear that a watch ended some time after the fact, so the sessions are asked.
    let mut watched = BTreeSet::new();
    for client in clients {
        blocked += usize::from(client.is_kept_waiting());
        view.with_session(&client, |session| {
            subscribed += usize::from(session.subscriptions.any());
            tracking += usize::from(session.tracking.is_some());
            watching += usize::from(!session.transaction.watches.is_empty());
            watched.extend(session.transaction.watches.keys().cloned());
        });
    }
    let replicas = view.server.replication.with_source(|source| source.replicas().len());
    report.field("connected_clients", clients.len().saturating_sub(replicas));
    let bus_links =
        view.server.cluster.as_ref().map(|it| it.state(view.server).member.links().iter().len());
    report.field("cluster_connections", bus_links.unwrap_or(0));
    report.field("maxclients", view.rules.config.maxclients);
    let largest = |gauge: fn(&Traffic) -> &AtomicU64| {
        clients.iter().map(|client| gauge(&client.traffic).load(Relaxed)).max().unwrap_or(0)
    };
    report.field("client_recent_max_input_buffer", largest(|traffic| &traffic.buffer_capacity));
    report.field("client_recent_max_output_buffer", largest(|traffic| &traffic.unsent_bytes));
    report.field("blocked_clients", blocked);
    report.field("tracking_clients", tracking);
    report.field("pubsub_clients", subscribed);
    report.field("watching_clients", watching);
    let timed = db.waiters().filter(|waiter| waiter.wait.deadline.is_some());
    let timed: BTreeSet<_> = timed.map(|waiter| client_of(waiter).id).collect();
    report.field("clients_in_timeout_table", timed.len());
    report.field("total_watched_keys", watched.len());
    let awaited = || db.shards().flat_map(Shard::awaited_keys);
    report.field("total_blocking_keys", awaited().count());
    let on_nokey = awaited().filter(|&even_if_gone| even_if_gone);
    report.field("total_blocking_keys_on_nokey", on_nokey.count());
}

pub fn threads(view: &View, report: &mut Report) {
    for (number, worker) in view.server.workers.iter().enumerate() {
        let clients = worker.clients.load(Relaxed);
        let [reads, writes] = [&worker.reads, &worker.writes].map(|total| total.load(Relaxed));
        report.field(
            format_args!("io_thread_{number}"),
            format_args!("clients={clients},reads={reads},writes={writes}"),
        );
    }
}

pub fn stats(view: &View, db: &Keyspace, report: &mut Report) {
    let (server, totals) = (view.server, view.server.insight.sum());
    let rates = server.insight.rates.lock();
    let of_shards = |total: fn(&ShardStats) -> u64| -> u64 {
        db.shards().map(|shard| total(&shard.stats)).sum()
    };
    let connections = &server.connections;
    report.field("total_connections_received", connections.accepted.load(Relaxed));
    report.field("total_commands_processed", totals.calls);
    report.field("instantaneous_ops_per_sec", rates.per_second(|it| it.commands).round());
    report.field("total_net_input_bytes", server.total(|worker| &worker.bytes_in));
    report.field("total_net_output_bytes", server.total(|worker| &worker.bytes_out));
    report.hundredths("instantaneous_input_kbps", rates.per_second(|it| it.bytes_in) / 1024.0);
    report.hundredths("instantaneous_output_kbps", rates.per_second(|it| it.bytes_out) / 1024.0);
    report.field("rejected_connections", connections.rejected.load(Relaxed));
    let replication = &server.replication.totals;
    report.field("total_net_repl_input_bytes", replication.bytes_in.load(Relaxed));
    report.field("total_net_repl_output_bytes", replication.bytes_out.load(Relaxed));
    report.field("sync_full", replication.full_syncs.load(Relaxed));
    report.field("sync_partial_ok", replication.partial_syncs.load(Relaxed));
    report.field("sync_partial_err", replication.refused_partial_syncs.load(Relaxed));
    report.field("unexpected_error_replies", replication.failed_effects.load(Relaxed));
    let local_keys: usize = db.shards().map(Shard::local_key_count).sum();
    report.field("slave_expires_tracked_keys", local_keys);
    // tutti never forks.
    report.field("latest_fork_usec", 0);
    report.field("total_forks", 0);
    report.field("expired_subkeys", of_shards(|shard| shard.expired_fields));
    report.field("expired_keys", of_shards(|shard| shard.expired_keys));
    report.field("evicted_keys", of_shards(|shard| shard.evicted_keys));
    report.field("evicted_clients", server.memory.clients.evicted.load(Relaxed));
    report.field("evicted_scripts", server.scripts.evicted.load(Relaxed));
    let history = crate::memory::observe(server, &view.rules.config, view.now);
    report.field("total_eviction_exceeded_time", history.total_excess(view.now));
    report.field("current_eviction_exceeded_time", history.current_excess(view.now));
    report.field("keyspace_hits", of_shards(|shard| shard.hits));
    report.field("keyspace_misses", of_shards(|shard| shard.misses));
    let channels = |scope| db.shards().map(move |shard| shard.subscribers.count(scope));
    report.field("pubsub_channels", channels(Scope::Channel).sum::<usize>());
    // Every shard has all the patterns.
    report.field("pubsub_patterns", channels(Scope::Pattern).next().unwrap_or(0));
    report.field("pubsubshard_channels", channels(Scope::ShardChannel).sum::<usize>());
    report.field("migrate_cached_sockets", server.migration_links.count());
    let tables = || db.shards().map(|shard| &shard.tracking);
    report.field("tracking_total_keys", tables().map(|table| table.key_count()).sum::<usize>());
    report.field("tracking_total_items", tables().map(|table| table.read_count()).sum::<usize>());
    let prefixes = tables().next().map_or(0, |table| table.prefix_count());
    report.field("tracking_total_prefixes", prefixes);
    report.field("total_error_replies", totals.errors.total);
    report.field("total_reads_processed", server.total(|worker| &worker.reads));
    report.field("total_writes_processed", server.total(|worker| &worker.writes));
    report.field(
        "client_query_buffer_limit_disconnections",
        server.total(|worker| &worker.query_buffer_disconnections),
    );
    report.field(
        "client_output_buffer_limit_disconnections",
        server.total(|worker| &worker.output_buffer_disconnections),
    );
    let SlowCalls { count, nanos, longest } = totals.slow_calls();
    report.field("slowlog_commands_count", count);
    report.field("slowlog_commands_time_ms_max", millis(longest));
    report.field("slowlog_commands_time_ms_sum", millis(nanos));
    let denials = server.acl.log();
    report.field("acl_access_denied_auth", denials.total(Reason::Auth));
    report.field("acl_access_denied_cmd", denials.total(Reason::Command));
    report.field("acl_access_denied_key", denials.total(Reason::Key));
    report.field("acl_access_denied_channel", denials.total(Reason::Channel));
}

pub fn cpu(_: &View, report: &mut Report) {
    for (whose, time) in [("", CpuTime::of_process()), ("_children", CpuTime::of_children())] {
        for (mode, time) in [("sys", time.system), ("user", time.user)] {
            report.field(
                format_args!("used_cpu_{mode}{whose}"),
                format_args!("{:.6}", time.as_secs_f64()),
            );
        }
    }
}

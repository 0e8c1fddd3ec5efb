//! The section of `INFO` about the master and the replicas. Sentinel and several clients parse it.

use tutti_core::Millis;
use tutti_core::replication::{HistoryId, Phase};

use super::{Report, View};
use crate::config::Address;
use crate::replication::{LinkState, Standing, failover_state};

pub fn section(view: &View, report: &mut Report) {
    let (replication, config) = (&view.server.replication, &view.rules.config);
    report.field("role", if config.replicaof.is_some() { "slave" } else { "master" });
    if let Some(master) = &config.replicaof {
        link(view, master, report);
    }
    let failover_state = failover_state(view.server);
    replication.with_source(|source| {
        report.field("connected_slaves", source.replicas().len());
        if config.min_replicas_to_write > 0 && config.min_replicas_max_lag > 0 {
            report.field("min_slaves_good_slaves", replication.good_replicas());
        }
        for (number, replica) in source.replicas().iter().enumerate() {
            let Address { host, port } = replica.link.address();
            let (state, lag) = match replica.phase {
                Phase::AwaitingSnapshot => ("wait_bgsave", 0),
                Phase::Transferring => ("send_bulk", 0),
                Phase::AwaitingAck | Phase::Streaming => ("online", replica.lag_seconds(view.now)),
            };
            let offset = replica.applied.unwrap_or(0);
            report.field(
                format_args!("slave{number}"),
                format_args!("ip={host},port={port},state={state},offset={offset},lag={lag}"),
            );
        }
        report.field("master_failover_state", failover_state);
        report.field("master_replid", source.id());
        report.field("master_replid2", source.parent().map_or(HistoryId::NONE, |(id, _)| id));
        report.field("master_repl_offset", source.offset());
        report.field("second_repl_offset", source.parent().map_or(-1, |(_, last)| last as i64 + 1));
        report.flag("repl_backlog_active", source.is_recording());
        report.field("repl_backlog_size", config.repl_backlog_size);
        let first = source.offset() - source.held_bytes() + 1;
        let first = if source.is_recording() { first } else { 0 };
        report.field("repl_backlog_first_byte_offset", first);
        report.field("repl_backlog_histlen", source.held_bytes());
    });
}

fn link(view: &View, Address { host, port }: &Address, report: &mut Report) {
    let Standing { state, offset, received, heard_at, changed_at, attempts } =
        view.server.replication.standing();
    let (config, is_up) = (&view.rules.config, state == LinkState::Up);
    let seconds_since = |moment: Millis| (view.now - moment).max(0) / 1000;
    report.field("master_host", host);
    report.field("master_port", port);
    report.field("master_link_status", if is_up { "up" } else { "down" });
    report.field("master_last_io_seconds_ago", if is_up { seconds_since(heard_at) } else { -1 });
    report.flag("master_sync_in_progress", matches!(state, LinkState::Transfer(_)));
    report.field("slave_read_repl_offset", if is_up { received } else { offset });
    report.field("slave_repl_offset", offset);
    report.field("master_total_sync_attempts", attempts);
    if let LinkState::Transfer(size) = state {
        report.field("master_sync_read_bytes", received);
        if let Some(size) = size {
            report.field("master_sync_total_bytes", size);
            report.field("master_sync_left_bytes", size.saturating_sub(received));
            report.hundredths("master_sync_perc", 100.0 * received as f64 / size.max(1) as f64);
        }
        let silence = if heard_at > 0 { seconds_since(heard_at) } else { -1 };
        report.field("master_sync_last_io_seconds_ago", silence);
    }
    let since =
        if is_up { "master_link_up_since_seconds" } else { "master_link_down_since_seconds" };
    report.field(since, changed_at.map_or(-1, seconds_since));
    report.field("slave_priority", config.replica_priority);
    report.flag("slave_read_only", config.replica_read_only);
    report.flag("replica_announced", config.replica_announced);
}

//! From the `cluster-` directives to a member's settings.

use tutti_core::Millis;
use tutti_core::cluster::{Address, BUS_PORT_OFFSET, EndpointType, Labels, Settings};

use crate::config::{Config, PreferredEndpoint};

/// Thirty years. Times are cut to it, so that no sum of them overflows.
const FOREVER: Millis = 1 << 40;

/// The port that the bus listens on. None if the client port implies none.
pub fn bus_port(config: &Config) -> Option<u16> {
    let client_port = if config.tls_cluster { config.tls_port } else { config.port };
    match (client_port, config.cluster_port) {
        (0, _) => None,
        (_, 0) => client_port.checked_add(BUS_PORT_OFFSET),
        (_, given) => Some(given),
    }
}

pub fn of(config: &Config) -> Settings {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let either = |announced, actual| if announced == 0 { actual } else { announced };
    let node_timeout = config.cluster_node_timeout.min(FOREVER);
    // A master takes one timeout to be found dead, and may have been quiet for a ping period before.
    let max_silence = |factor: Millis| {
        let ping_period = config.repl_ping_replica_period as Millis * 1000;
        node_timeout.saturating_mul(factor + 1).saturating_add(ping_period)
    };
    Settings {
        address: Address {
            host: text(&config.cluster_announce_ip),
            port: either(config.cluster_announce_port, config.port),
            tls_port: either(config.cluster_announce_tls_port, config.tls_port),
            bus_port: either(config.cluster_announce_bus_port, bus_port(config).unwrap_or(0)),
        },
        labels: Labels {
            hostname: text(&config.cluster_announce_hostname),
            human_name: text(&config.cluster_announce_human_nodename),
            client_ip: text(&config.cluster_announce_client_ipv4),
            client_port: config.cluster_announce_client_port,
            client_tls_port: config.cluster_announce_client_tls_port,
        },
        tls: config.tls_cluster,
        endpoint_type: match config.cluster_preferred_endpoint_type {
            PreferredEndpoint::Ip => EndpointType::Ip,
            PreferredEndpoint::Hostname => EndpointType::Hostname,
            PreferredEndpoint::Unknown => EndpointType::Unknown,
        },
        node_timeout,
        ping_interval: match config.cluster_ping_interval {
            0 => node_timeout / 2,
            given => given,
        },
        requires_full_coverage: config.cluster_require_full_coverage,
        never_fails_over: config.cluster_replica_no_failover,
        max_silence: Some(config.cluster_replica_validity_factor)
            .filter(|&it| it > 0)
            .map(max_silence),
        manual_failover_timeout: config.cluster_manual_failover_timeout,
        allows_replica_migration: config.cluster_allow_replica_migration,
        migration_barrier: config.cluster_migration_barrier,
        ban_time: config.cluster_blacklist_ttl.saturating_mul(1000).min(FOREVER),
    }
}

//! What routing and running depend on. Rules change only in an exclusive step, so a batch is routed
//! and run under the same ones.

use std::sync::Arc;

use tutti_core::Millis;
use tutti_core::cluster::Routes;
use tutti_core::settings::{Settings, UsageMeter};

use crate::admission::{Hold, Pause};
use crate::commands::Registry;
use crate::config::Config;
use crate::replication::Role;
use crate::ties::Ties;

#[derive(Clone)]
pub struct Rules {
    pub config: Arc<Config>,
    pub settings: Settings,
    pub ties: Ties,
    pub pause: Pause,
    /// The server's own pause, in which replicas catch up.
    pub writes_wait_until: Millis,
    pub role: Role,
    /// Set in cluster mode.
    pub routes: Option<Arc<Routes>>,
    /// Whether the log has files to take effects.
    pub is_logging: bool,
    /// Only `DEBUG` turns this off.
    pub expires_actively: bool,
}

impl Rules {
    pub fn new(config: Config, registry: &Registry) -> Self {
        let rules = Self {
            settings: Settings { renamed: registry.renamed().leak(), ..Settings::default() },
            role: if config.replicaof.is_some() {
                Role::Replica
            } else {
                Role::Master { has_stream: false }
            },
            routes: config.cluster_enabled.then(Arc::default),
            config: Arc::new(config),
            ties: Ties::default(),
            pause: Pause::default(),
            writes_wait_until: 0,
            is_logging: false,
            expires_actively: true,
        };
        rules.settled()
    }

    pub fn with_config(&self, config: Config) -> Self {
        Self { config: Arc::new(config), ..self.clone() }.settled()
    }

    pub fn with_logging(&self, is_logging: bool) -> Self {
        Self { is_logging, ..self.clone() }.settled()
    }

    pub fn with_role(&self, role: Role) -> Self {
        Self { role, ..self.clone() }.settled()
    }

    /// Whether this server's own effects make a stream.
    #[inline]
    pub fn has_stream(&self) -> bool {
        self.role == Role::Master { has_stream: true }
    }

    #[inline]
    pub fn hold_at(&self, now: Millis) -> Hold {
        self.pause.hold_at(now).max(if now < self.writes_wait_until {
            Hold::Writes
        } else {
            Hold::Nothing
        })
    }

    /// Works out the settings from the rest.
    fn settled(self) -> Self {
        let settings = Settings {
            reports_effects: self.is_logging || self.has_stream(),
            reports_messages: self.config.cluster_enabled || self.has_stream(),
            renamed: self.settings.renamed,
            ..settings_of(&self.config)
        };
        Self { settings, ..self }
    }
}

fn settings_of(config: &Config) -> Settings {
    let usage = if config.maxmemory_policy.is_lfu() {
        UsageMeter::Frequency {
            log_factor: config.lfu_log_factor,
            decay_minutes: config.lfu_decay_time,
        }
    } else if config.maxmemory_policy.is_lrm() {
        UsageMeter::Modification
    } else {
        UsageMeter::Recency
    };
    Settings {
        proto_max_bulk_len: config.proto_max_bulk_len,
        hash_max_listpack_entries: config.hash_max_listpack_entries,
        hash_max_listpack_value: config.hash_max_listpack_value,
        list_max_listpack_size: config.list_max_listpack_size.into(),
        set_max_intset_entries: config.set_max_intset_entries,
        set_max_listpack_entries: config.set_max_listpack_entries,
        set_max_listpack_value: config.set_max_listpack_value,
        zset_max_listpack_entries: config.zset_max_listpack_entries,
        zset_max_listpack_value: config.zset_max_listpack_value,
        stream_node_max_bytes: config.stream_node_max_bytes,
        stream_node_max_entries: config.stream_node_max_entries,
        stream_idmp_duration: config.stream_idmp_duration,
        stream_idmp_maxsize: config.stream_idmp_maxsize,
        hll_sparse_max_bytes: config.hll_sparse_max_bytes,
        rdbcompression: config.rdbcompression,
        lazyfree_lazy_user_flush: config.lazyfree_lazy_user_flush,
        notify_keyspace_events: config.notify_keyspace_events,
        tracking_table_max_keys: config.tracking_table_max_keys,
        usage,
        limits_memory: config.maxmemory > 0,
        is_clustered: config.cluster_enabled,
        ..Settings::default()
    }
}

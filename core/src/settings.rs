//! The part of the configuration that commands read. Most fields are named after their directives.

use crate::event::EventClass;

#[derive(Clone, Debug)]
pub struct Settings {
    pub proto_max_bulk_len: usize,
    pub hash_max_listpack_entries: usize,
    pub hash_max_listpack_value: usize,
    pub list_max_listpack_size: i64,
    pub set_max_intset_entries: usize,
    pub set_max_listpack_entries: usize,
    pub set_max_listpack_value: usize,
    pub zset_max_listpack_entries: usize,
    pub zset_max_listpack_value: usize,
    pub stream_node_max_bytes: usize,
    pub stream_node_max_entries: usize,
    pub stream_idmp_duration: usize,
    pub stream_idmp_maxsize: usize,
    pub hll_sparse_max_bytes: usize,
    pub rdbcompression: bool,
    pub lazyfree_lazy_user_flush: bool,
    pub notify_keyspace_events: EventClass,
    pub tracking_table_max_keys: usize,
    pub usage: UsageMeter,
    /// Whether there is a `maxmemory`.
    pub limits_memory: bool,
    /// Cluster mode has one database, and no command reaches beyond its keys' slot.
    pub is_clustered: bool,
    /// Whether there is a log or a stream to take the effects of writes.
    pub reports_effects: bool,
    /// Whether there are other servers to pass messages on to.
    pub reports_messages: bool,
    /// What `rename-command` has requests call commands, each with the name that its effects must have.
    pub renamed: &'static [(&'static [u8], &'static str)],
}

/// What a key remembers about its use, which follows from `maxmemory-policy`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UsageMeter {
    Recency,
    /// The recency of writes alone.
    Modification,
    Frequency {
        log_factor: u32,
        decay_minutes: u32,
    },
}

/// Which keys are evicted first.
#[derive(Clone, Copy, Debug)]
pub struct Eviction {
    pub ranking: Ranking,
    /// Whether keys without a deadline are spared.
    pub needs_deadline: bool,
    /// How many keys are compared for each that goes.
    pub samples: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ranking {
    /// By the [`UsageMeter`].
    Usage,
    Deadline,
    Random,
}

/// For tests and benchmarks. The server takes its settings from the configuration.
impl Default for Settings {
    fn default() -> Self {
        Self {
            proto_max_bulk_len: 512 << 20,
            hash_max_listpack_entries: 512,
            hash_max_listpack_value: 64,
            list_max_listpack_size: -2,
            set_max_intset_entries: 512,
            set_max_listpack_entries: 128,
            set_max_listpack_value: 64,
            zset_max_listpack_entries: 128,
            zset_max_listpack_value: 64,
            stream_node_max_bytes: 4096,
            stream_node_max_entries: 100,
            stream_idmp_duration: 100,
            stream_idmp_maxsize: 100,
            hll_sparse_max_bytes: 3000,
            rdbcompression: true,
            lazyfree_lazy_user_flush: false,
            notify_keyspace_events: EventClass::empty(),
            tracking_table_max_keys: 1_000_000,
            usage: UsageMeter::Recency,
            limits_memory: false,
            is_clustered: false,
            reports_effects: false,
            reports_messages: false,
            renamed: &[],
        }
    }
}

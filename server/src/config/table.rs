//! Every directive, declared once. [`Config`], the readers, `CONFIG`, `--help` and the reference all read this.
//!
//! A row is `names = default, syntax, access, support`. One that the server acts on ends in `=> field: Type`.

use std::path::PathBuf;

use tutti_core::event::EventClass;

use super::checks::*;
use super::directive::{Access::*, Support::*, directives};
use super::special::*;
use super::syntax::*;
use super::values::*;

const INT: i128 = i32::MAX as i128;
const UINT: i128 = u32::MAX as i128;
const LONG: i128 = i64::MAX as i128;
const ULONG: i128 = u64::MAX as i128;
const MB: i128 = 1 << 20;
const PORT: Int = Int(0, 65535);

const ONE_LOG_FORMAT: &str = "tutti's log has one format";
const PLAIN_SOCKETS: &str = "tutti speaks only ordinary TCP and Unix sockets";

directives! {
"Shards" {
    /// How many key shards, each with a thread. `auto` is one for each CPU that the process may use.
    "shards" = "auto", ShardCount, AtStart, Honoured => shards: usize;
    /// How sockets are driven. `auto` takes io_uring where the kernel allows it, and epoll elsewhere.
    "io-driver" = "auto", Checked(OneOf(IoDriver::ALL), built_in), AtStart, Honoured => io_driver: IoDriver;
    /// Pins the threads to these CPUs, and makes `shards auto` their number. Empty pins nothing.
    "server-cpulist" | "server_cpulist" = "", CpuList, AtStart, Honoured => server_cpulist: Vec<usize>;
    /// Redis's thread count for sockets; `shards` takes its place.
    "io-threads" = "1", Int(1, 256), AtStart, Inert;
    /// CPUs for background jobs.
    "bio-cpulist" | "bio_cpulist" = "", CpuList, AtStart, Inert;
    /// CPUs for a snapshot.
    "bgsave-cpulist" | "bgsave_cpulist" = "", CpuList, AtStart, Inert;
    /// CPUs for a log rewrite.
    "aof-rewrite-cpulist" | "aof_rewrite_cpulist" = "", CpuList, AtStart, Inert;
}
"Network" {
    /// Where to listen: `*` is all of IPv4, `::*` all of IPv6, and a leading `-` makes one optional.
    "bind" = "* -::*", Addresses, Live, Honoured => bind: Vec<String>;
    /// The TCP port without TLS; 0 turns it off.
    "port" = "6379", PORT, Live, Honoured => port: u16;
    /// A Unix socket to listen on.
    "unixsocket" = "", OptionalPath, AtStart, Honoured => unixsocket: Option<PathBuf>;
    /// The mode of the Unix socket; 0 leaves it to the umask.
    "unixsocketperm" = "0", FileMode, AtStart, Honoured => unixsocketperm: u32;
    /// How many connections may wait to be accepted.
    "tcp-backlog" = "511", Int(0, INT), AtStart, Honoured => tcp_backlog: i32;
    /// Seconds of silence before TCP probes a client; 0 never probes.
    "tcp-keepalive" = "300", Int(0, INT), Live, Honoured => tcp_keepalive: u64;
    /// Seconds of silence before a client is closed; 0 never closes one.
    "timeout" = "0", Int(0, INT), Live, Honoured => timeout: u64;
    /// The group that owns the Unix socket.
    "unixsocketgroup" = "", Text, AtStart, Limited("the socket keeps the group it is created with");
    /// A firewall mark for sockets.
    "socket-mark-id" = "0", Int(0, UINT), AtStart, Limited("tutti does not mark its sockets");
    /// Listens with Multipath TCP.
    "mptcp" = "no", YesNo, AtStart, Limited(PLAIN_SOCKETS);
    /// The RDMA port.
    "rdma-port" = "0", PORT, Live, Limited(PLAIN_SOCKETS);
    /// The RDMA addresses.
    "rdma-bind" = "", Addresses, Live, Inert;
    /// The RDMA interrupt vector.
    "rdma-completion-vector" = "-1", Int(-1, 1024), AtStart, Inert;
    /// The size of an RDMA receive buffer.
    "rdma-rx-size" = "1048576", Bytes(0, INT), AtStart, Inert;
    /// The local address of outgoing connections.
    "bind-source-addr" = "", Text, Live, Honoured => bind_source_addr: Vec<u8>;
    /// Connections accepted in one go.
    "max-new-connections-per-cycle" = "10", Int(1, 1000), Live, Inert;
}
"Clients" {
    /// How many clients may be connected. Lowered at start if file descriptors are short.
    "maxclients" = "10000", Int(1, UINT), Live, Honoured => maxclients: usize;
    /// The longest argument, and the longest string value.
    "proto-max-bulk-len" = "536870912", Bytes(MB, LONG), Live, Honoured => proto_max_bulk_len: usize;
    /// A client with more unprocessed input than this is closed.
    "client-query-buffer-limit" = "1073741824", Bytes(MB, LONG), Live, Honoured
        => client_query_buffer_limit: usize;
    /// A client is closed when its unsent replies pass the hard limit, or stay past the soft one. 0 is none.
    "client-output-buffer-limit" = "normal 0 0 0 slave 268435456 67108864 60 pubsub 33554432 8388608 60",
        BufferLimits, Live, Honoured => client_output_buffer_limit: OutputLimits;
    /// How many keys client-side caching may track. Past that, some are invalidated. 0 is no limit.
    "tracking-table-max-keys" = "1000000", Int(0, LONG), Live, Honoured
        => tracking_table_max_keys: usize;
    /// The zone name that clients are told.
    "availability-zone" = "", Text, Live, Limited("tutti reports no zone");
    /// Makes Valkey call itself Redis.
    "extended-redis-compatibility" = "no", YesNo, Live, Inert;
}
"Access" {
    /// Serves only clients on loopback and Unix sockets, while the default user needs no password.
    "protected-mode" = "yes", YesNo, Live, Honoured => protected_mode: bool;
    /// Who may run `DEBUG`; `local` is loopback and Unix sockets.
    "enable-debug-command" = "no", OneOf(Permission::ALL), AtStart, Honoured
        => enable_debug_command: Permission;
    /// Who may change `dir` and `dbfilename` at run time.
    "enable-protected-configs" = "no", OneOf(Permission::ALL), AtStart, Honoured
        => enable_protected_configs: Permission;
    /// Who may load modules.
    "enable-module-command" = "no", OneOf(Permission::ALL), AtStart, Inert;
    /// The default user's password.
    "requirepass" = "", Text, Live, Honoured => requirepass: Secret;
    /// A file of `user` lines, for `ACL LOAD` and `ACL SAVE`.
    "aclfile" = "", OptionalPath, AtStart, Honoured => aclfile: Option<PathBuf>;
    /// Declares a user: a name, then rules as for `ACL SETUSER`.
    "user" = "", ANY_WORDS, Statement, Honoured;
    /// Gives a command a new name, or with `""` hides it.
    "rename-command" = "", ANY_WORDS, Statement, Honoured;
    /// The channels that a new user may use.
    "acl-pubsub-default" = "resetchannels", OneOf(ChannelDefault::ALL), Live, Honoured
        => acl_pubsub_default: ChannelDefault;
    /// How many denials are remembered.
    "acllog-max-len" = "128", Int(0, LONG), Live, Honoured => acllog_max_len: usize;
}
"Process" {
    /// Reads another file at this point, or all that match a pattern.
    "include" = "", Text, Statement, Honoured;
    /// The working folder, and the base of relative paths.
    "dir" = "./", Folder, Protected, Honoured => dir: PathBuf;
    /// Goes into the background once the sockets are open, unless systemd supervises.
    "daemonize" = "no", YesNo, AtStart, Honoured => daemonize: bool;
    /// A file that holds the process id while the server runs.
    "pidfile" = "", OptionalPath, AtStart, Honoured => pidfile: Option<PathBuf>;
    /// Tells systemd when the server is ready; `auto` does so if systemd is listening.
    "supervised" = "no", OneOf(Supervisor::ALL), AtStart, Honoured => supervised: Supervisor;
    /// Loads a module.
    "loadmodule" = "", ANY_WORDS, Statement, Refused("tutti has no modules");
    /// Runs as a Sentinel.
    "sentinel" = "", ANY_WORDS, Statement, Refused("tutti has no Sentinel mode");
    /// How SIGINT shuts down.
    "shutdown-on-sigint" = "default", SHUTDOWN_OPTIONS, Live, Honoured => shutdown_on_sigint: String;
    /// How SIGTERM shuts down.
    "shutdown-on-sigterm" = "default", SHUTDOWN_OPTIONS, Live, Honoured => shutdown_on_sigterm: String;
    /// Seconds that a shutdown waits for replicas.
    "shutdown-timeout" = "10", Int(0, INT), Live, Honoured => shutdown_timeout: u64;
    /// Steers the kernel's out-of-memory killer.
    "oom-score-adj" = "no", OneOf(&["no", "yes", "relative", "absolute"]), Live,
        Limited("tutti leaves its out-of-memory score alone");
    /// The scores of a master, a replica and a child process.
    "oom-score-adj-values" = "0 200 800", OOM_SCORES, Live, Inert;
    /// Whether Redis rewrites its title in `ps`.
    "set-proc-title" = "yes", YesNo, AtStart, Inert;
    /// The form of that title.
    "proc-title-template" = "{title} {listen-addr} {server-mode}", Text, Live, Inert;
    /// The locale in which strings are sorted.
    "locale-collate" = "", Text, Live, Limited("tutti sorts strings by their bytes");
}
"Logging and monitoring" {
    /// The least important messages that are logged.
    "loglevel" = "notice", OneOf(LogLevel::ALL), Live, Honoured => loglevel: LogLevel;
    /// The log file, which may be rotated at any time. Empty is standard output.
    "logfile" = "", OptionalPath, AtStart, Honoured => logfile: Option<PathBuf>;
    /// The layout of a log line.
    "log-format" = "legacy", OneOf(&["legacy", "logfmt", "json"]), Live, Limited(ONE_LOG_FORMAT);
    /// The layout of a log line's time.
    "log-timestamp-format" = "legacy", OneOf(&["legacy", "iso8601", "milliseconds"]), Live,
        Limited(ONE_LOG_FORMAT);
    /// Logs to syslog too.
    "syslog-enabled" = "no", YesNo, AtStart, Limited("tutti does not log to syslog");
    /// The program name in syslog.
    "syslog-ident" = "redis", Text, AtStart, Inert;
    /// The syslog facility.
    "syslog-facility" = "local0",
        OneOf(&["user", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7"]),
        AtStart, Inert;
    /// Keeps keys and values out of Redis's crash reports.
    "hide-user-data-from-log" = "no", YesNo, Live, Inert;
    /// Redis's banner in log files.
    "always-show-logo" = "no", YesNo, AtStart, Inert;
    /// Redis's start-up checks to skip.
    "ignore-warnings" = "", Text, Live, Inert;
    /// Redis's crash report.
    "crash-log-enabled" = "yes", YesNo, Live, Inert;
    /// The memory test in that report.
    "crash-memcheck-enabled" = "yes", YesNo, Live, Inert;
    /// The HTTP port for Prometheus metrics and a readiness check; 0 turns it off.
    "metrics-port" = "0", PORT, Live, Honoured => metrics_port: u16;
    /// Microseconds from which a command counts as slow.
    "slowlog-log-slower-than" | "commandlog-execution-slower-than" = "10000", Int(-1, LONG), Live, Honoured => slowlog_log_slower_than: i64;
    /// How many slow commands are remembered.
    "slowlog-max-len" | "commandlog-slow-execution-max-len" = "128", Int(0, LONG), Live, Honoured => slowlog_max_len: usize;
    /// Arguments kept of a slow command.
    "slowlog-entry-max-argc" = "32", Int(2, INT), Live, Honoured => slowlog_entry_max_argc: usize;
    /// Bytes kept of each such argument.
    "slowlog-entry-max-string-len" = "128", Int(1, LONG), Live, Honoured => slowlog_entry_max_string_len: usize;
    /// Bytes from which a request counts as large.
    "commandlog-request-larger-than" = "1048576", Int(-1, LONG), Live, Inert;
    /// How many large requests are remembered.
    "commandlog-large-request-max-len" = "128", Int(0, LONG), Live, Inert;
    /// Bytes from which a reply counts as large.
    "commandlog-reply-larger-than" = "1048576", Int(-1, LONG), Live, Inert;
    /// How many large replies are remembered.
    "commandlog-large-reply-max-len" = "128", Int(0, LONG), Live, Inert;
    /// Milliseconds from which a pause is recorded.
    "latency-monitor-threshold" = "0", Int(0, LONG), Live, Honoured => latency_monitor_threshold: u64;
    /// Latency histograms for each command.
    "latency-tracking" = "yes", YesNo, Live, Honoured => latency_tracking: bool;
    /// The percentiles reported from them.
    "latency-tracking-info-percentiles" = "50 99 99.9", PERCENTILES, Live, Honoured => latency_percentiles: String;
    /// Histograms of key sizes.
    "key-memory-histograms" = "no", YesNo, Live, Inert;
}
"Data" {
    /// How many databases `SELECT` can choose from.
    "databases" = "16", Int(1, 65536), AtStart, Honoured => databases: usize;
    /// The most fields of a packed hash.
    "hash-max-listpack-entries" | "hash-max-ziplist-entries" = "512", Int(0, LONG), Live, Honoured
        => hash_max_listpack_entries: usize;
    /// The longest field or value of a packed hash.
    "hash-max-listpack-value" | "hash-max-ziplist-value" = "64", Bytes(0, LONG), Live, Honoured
        => hash_max_listpack_value: usize;
    /// The size of a list's chunks: a count of elements, or -1 to -5 for 4 to 64 KB.
    "list-max-listpack-size" | "list-max-ziplist-size" = "-2", Int(-INT - 1, INT), Live, Honoured
        => list_max_listpack_size: i32;
    /// The most members of a packed set of integers.
    "set-max-intset-entries" = "512", Int(0, LONG), Live, Honoured => set_max_intset_entries: usize;
    /// The most members of any other packed set.
    "set-max-listpack-entries" = "128", Int(0, LONG), Live, Honoured => set_max_listpack_entries: usize;
    /// The longest member of a packed set.
    "set-max-listpack-value" = "64", Int(0, LONG), Live, Honoured => set_max_listpack_value: usize;
    /// The most members of a packed sorted set.
    "zset-max-listpack-entries" | "zset-max-ziplist-entries" = "128", Int(0, LONG), Live, Honoured
        => zset_max_listpack_entries: usize;
    /// The longest member of a packed sorted set.
    "zset-max-listpack-value" | "zset-max-ziplist-value" = "64", Bytes(0, LONG), Live, Honoured
        => zset_max_listpack_value: usize;
    /// The most bytes in a stream's chunk; 0 is no limit.
    "stream-node-max-bytes" = "4096", Bytes(0, LONG), Live, Honoured => stream_node_max_bytes: usize;
    /// The most entries in a stream's chunk; 0 is no limit.
    "stream-node-max-entries" = "100", Int(0, LONG), Live, Honoured => stream_node_max_entries: usize;
    /// Seconds for which a stream remembers a producer's message ids.
    "stream-idmp-duration" = "100", Int(1, 86400), Live, Honoured => stream_idmp_duration: usize;
    /// How many such ids it remembers for each producer.
    "stream-idmp-maxsize" = "100", Int(1, 10000), Live, Honoured => stream_idmp_maxsize: usize;
    /// The largest HyperLogLog in the sparse encoding.
    "hll-sparse-max-bytes" = "3000", Bytes(0, LONG), Live, Honoured => hll_sparse_max_bytes: usize;
    /// Chunks left uncompressed at each end of a list.
    "list-compress-depth" = "0", Int(0, INT), Live, Inert;
    /// Elements in a slice of an array.
    "array-slice-size" = "4096", Checked(Int(256, 65536), slice_size), Live, Inert;
    /// Elements at which a slice turns dense.
    "array-sparse-kmax" = "10", Int(0, 256), Live, Inert;
    /// Elements at which a slice turns sparse.
    "array-sparse-kmin" = "5", Int(0, 256), Live, Inert;
    /// Keeps vector searches on one thread.
    "vset-force-single-threaded-execution" = "no", YesNo, Live, Inert;
    /// Milliseconds before a running script makes others get `BUSY`.
    "busy-reply-threshold" | "lua-time-limit" = "5000", Int(0, LONG), Live, Honoured
        => busy_reply_threshold: u64;
    /// The keyspace events that are published, and on which channels.
    "notify-keyspace-events" = "", EventClasses, Live, Honoured
        => notify_keyspace_events: EventClass;
    /// Fixes the order of `SCAN` across servers.
    "hash-seed" = "", Text, AtStart, Limited("tutti seeds its hashes at random");
    /// Suspends expiry during an import.
    "import-mode" = "no", YesNo, Live, Limited("tutti has no import mode");
}
"Memory" {
    /// The limit on memory, for all shards and clients together. Zero is none.
    "maxmemory" = "0", Bytes(0, ULONG), Live, Honoured => maxmemory: usize;
    /// The limit on all clients' buffers together.
    "maxmemory-clients" = "0", BytesOrPercent, Live, Honoured => maxmemory_clients: ClientsLimit;
    /// Which keys are evicted at the limit. Also decides whether `OBJECT FREQ` or `OBJECT IDLETIME` answers.
    "maxmemory-policy" = "noeviction", OneOf(MaxmemoryPolicy::ALL), Live, Honoured
        => maxmemory_policy: MaxmemoryPolicy;
    /// Keys compared for each eviction.
    "maxmemory-samples" = "5", Int(1, 64), Live, Honoured => maxmemory_samples: usize;
    /// How long eviction may hold up commands.
    "maxmemory-eviction-tenacity" = "10", Int(0, 100), Live, Inert;
    /// How slowly a key's use count rises.
    "lfu-log-factor" = "10", Int(0, INT), Live, Honoured => lfu_log_factor: u32;
    /// Minutes for that count to fall by one.
    "lfu-decay-time" = "1", Int(0, INT), Live, Honoured => lfu_decay_time: u32;
    /// Frees evicted values in the background.
    "lazyfree-lazy-eviction" = "no", YesNo, Live, Inert;
    /// Frees expired values in the background.
    "lazyfree-lazy-expire" = "no", YesNo, Live, Inert;
    /// Frees replaced values in the background.
    "lazyfree-lazy-server-del" = "no", YesNo, Live, Inert;
    /// Frees deleted values in the background.
    "lazyfree-lazy-user-del" = "no", YesNo, Live, Inert;
    /// Frees flushed databases in the background.
    "lazyfree-lazy-user-flush" = "no", YesNo, Live, Honoured => lazyfree_lazy_user_flush: bool;
    /// Redis's defragmenter. tutti always compacts its pages of records.
    "activedefrag" = "no", YesNo, Live, Inert;
    /// Waste that the defragmenter tolerates.
    "active-defrag-ignore-bytes" = "104857600", Bytes(1, LONG), Live, Inert;
    /// Percent of waste at which it starts.
    "active-defrag-threshold-lower" = "10", Int(0, 1000), Live, Inert;
    /// Percent of waste at which it works hardest.
    "active-defrag-threshold-upper" = "100", Int(0, 1000), Live, Inert;
    /// Its least share of a CPU.
    "active-defrag-cycle-min" = "1", Int(1, 99), Live, Inert;
    /// Its greatest share of a CPU.
    "active-defrag-cycle-max" = "25", Int(1, 99), Live, Inert;
    /// Microseconds in one of its steps.
    "active-defrag-cycle-us" = "500", Int(0, 100_000), Live, Inert;
    /// The largest value that it handles in one step.
    "active-defrag-max-scan-fields" = "1000", Int(1, LONG), Live, Inert;
    /// The allocator's purging thread.
    "jemalloc-bg-thread" = "yes", YesNo, Live, Inert;
    /// Avoids huge pages, which make Redis's forks costly.
    "disable-thp" = "yes", YesNo, AtStart, Inert;
}
"Persistence" {
    /// The snapshot's name.
    "dbfilename" = "dump.rdb", FileName("dbfilename"), Protected, Honoured => dbfilename: PathBuf;
    /// The log's folder, in `dir`.
    "appenddirname" = "appendonlydir", FileName("appenddirname"), AtStart, Honoured => appenddirname: PathBuf;
    /// What the names of the log's files start with.
    "appendfilename" = "appendonly.aof", FileName("appendfilename"), AtStart, Honoured
        => appendfilename: PathBuf;
    /// Saves after so many seconds if there were so many changes, and at shutdown. Empty saves only on request.
    "save" = "3600 1 300 100 60 10000", SaveRules, Live, Honoured => save: Vec<SaveRule>;
    /// Logs every write.
    "appendonly" = "no", YesNo, Live, Honoured => appendonly: bool;
    /// How often the log is synced.
    "appendfsync" = "everysec", OneOf(AppendFsync::ALL), Live, Honoured => appendfsync: AppendFsync;
    /// Refuses writes after a failed snapshot.
    "stop-writes-on-bgsave-error" = "yes", YesNo, Live, Honoured => stop_writes_on_bgsave_error: bool;
    /// Compresses strings in snapshots.
    "rdbcompression" = "yes", YesNo, Live, Honoured => rdbcompression: bool;
    /// Ends snapshots with a checksum.
    "rdbchecksum" = "yes", YesNo, AtStart, Honoured => rdbchecksum: bool;
    /// Removes snapshots that were made only for replicas.
    "rdb-del-sync-files" = "no", YesNo, Live, Inert;
    /// Syncs a snapshot while it is written.
    "rdb-save-incremental-fsync" = "yes", YesNo, Live, Inert;
    /// Whether to try snapshots of an unknown version.
    "rdb-version-check" = "strict", OneOf(&["strict", "relaxed"]), Live, Inert;
    /// Whose serialized values are checked in depth.
    "sanitize-dump-payload" = "no", OneOf(&["no", "yes", "clients"]), Live, Inert;
    /// Pauses log syncs during a snapshot or rewrite.
    "no-appendfsync-on-rewrite" = "no", YesNo, Live, Inert;
    /// Starts a rewrite when the logs are this many percent of their base. Zero never does.
    "auto-aof-rewrite-percentage" = "100", Int(0, INT), Live, Honoured => auto_aof_rewrite_percentage: u64;
    /// The smallest log that is rewritten.
    "auto-aof-rewrite-min-size" = "67108864", Bytes(0, LONG), Live, Honoured => auto_aof_rewrite_min_size: u64;
    /// Sets aside a tail of the log that a crash tore, instead of refusing to start.
    "aof-load-truncated" = "yes", YesNo, Live, Honoured => aof_load_truncated: bool;
    /// Damaged bytes accepted at a log's end.
    "aof-load-corrupt-tail-max-size" = "0", Int(0, LONG), Live, Inert;
    /// Syncs a rewrite while it is written.
    "aof-rewrite-incremental-fsync" = "yes", YesNo, Live, Inert;
    /// Notes the time in the log.
    "aof-timestamp-enabled" = "no", YesNo, Live, Inert;
    /// Bases the log on a snapshot.
    "aof-use-rdb-preamble" = "yes", YesNo, Live, Inert;
}
"Replication" {
    /// The master to follow.
    "replicaof" | "slaveof" = "", Master, AtStart, Honoured => replicaof: Option<Address>;
    /// Refuses writes with fewer replicas than this.
    "min-replicas-to-write" | "min-slaves-to-write" = "0", Int(0, INT), Live, Honoured
        => min_replicas_to_write: usize;
    /// Seconds of lag up to which a replica counts.
    "min-replicas-max-lag" | "min-slaves-max-lag" = "10", Int(0, INT), Live, Honoured => min_replicas_max_lag: u64;
    /// The user to log in as on the master.
    "masteruser" | "primaryuser" = "", Text, Live, Honoured => masteruser: Secret;
    /// That user's password.
    "masterauth" | "primaryauth" = "", Text, Live, Honoured => masterauth: Secret;
    /// The address that a replica reports.
    "replica-announce-ip" | "slave-announce-ip" = "", Text, Live, Honoured => replica_announce_ip: Vec<u8>;
    /// The port that a replica reports.
    "replica-announce-port" | "slave-announce-port" = "0", PORT, Live, Honoured => replica_announce_port: u16;
    /// Whether Sentinel lists this replica.
    "replica-announced" = "yes", YesNo, Live, Honoured => replica_announced: bool;
    /// This replica's rank in a failover.
    "replica-priority" | "slave-priority" = "100", Int(0, INT), Live, Honoured => replica_priority: u32;
    /// Refuses clients' writes on a replica.
    "replica-read-only" | "slave-read-only" = "yes", YesNo, Live, Honoured => replica_read_only: bool;
    /// Answers reads while the master is away.
    "replica-serve-stale-data" | "slave-serve-stale-data" = "yes", YesNo, Live, Honoured
        => replica_serve_stale_data: bool;
    /// Leaves eviction to the master.
    "replica-ignore-maxmemory" | "slave-ignore-maxmemory" = "yes", YesNo, Live, Honoured
        => replica_ignore_maxmemory: bool;
    /// Keeps following when the disk fails.
    "replica-ignore-disk-write-errors" = "no", YesNo, Live, Honoured => replica_ignore_disk_write_errors: bool;
    /// Frees old data in the background at a full sync.
    "replica-lazy-flush" | "slave-lazy-flush" = "no", YesNo, Live, Inert;
    /// Writes that a replica buffers during a full sync.
    "replica-full-sync-buffer-limit" = "0", Bytes(0, LONG), Live, Inert;
    /// History kept for replicas that reconnect.
    "repl-backlog-size" = "1048576", Bytes(1, LONG), Live, Honoured => repl_backlog_size: u64;
    /// Seconds that it outlives the last replica.
    "repl-backlog-ttl" = "3600", Int(0, LONG), Live, Honoured => repl_backlog_ttl: u64;
    /// Trades lag for fewer packets.
    "repl-disable-tcp-nodelay" = "no", YesNo, Live, Honoured => repl_disable_tcp_nodelay: bool;
    /// When Redis loads straight from the socket. tutti does when it has no keys.
    "repl-diskless-load" = "disabled",
        OneOf(&["disabled", "on-empty-db", "swapdb", "flushdb", "flush-before-load"]), Live, Inert;
    /// Sends a full sync while it is made, to a replica that can take that.
    "repl-diskless-sync" = "yes", YesNo, Live, Honoured => repl_diskless_sync: bool;
    /// Seconds that Redis waits for more replicas. tutti starts at once, and later ones share the snapshot.
    "repl-diskless-sync-delay" = "5", Int(0, INT), Live, Inert;
    /// How many replicas end that wait.
    "repl-diskless-sync-max-replicas" = "0", Int(0, INT), Live, Inert;
    /// Seconds between pings to replicas.
    "repl-ping-replica-period" | "repl-ping-slave-period" = "10", Int(1, INT), Live, Honoured
        => repl_ping_replica_period: u64;
    /// Seconds of silence that end a replication link.
    "repl-timeout" = "60", Int(1, INT), Live, Honoured => repl_timeout: u64;
    /// Follows the master over Multipath TCP.
    "repl-mptcp" = "no", YesNo, AtStart, Inert;
    /// Sends a full sync on a second connection.
    "dual-channel-replication-enabled" = "no", YesNo, Live, Inert;
    /// Whether a replica ends when a command of its master's fails. A log that fails to load always stops the start.
    "propagation-error-behavior" = "ignore", OneOf(OnFailedEffect::ALL), Live, Honoured
        => propagation_error_behavior: OnFailedEffect;
}
"TLS" {
    /// The TLS port, on the addresses of `bind`; 0 turns it off.
    "tls-port" = "0", PORT, Live, Honoured => tls_port: u16;
    /// The server's certificate, then any intermediate ones, in PEM.
    "tls-cert-file" = "", OptionalPath, Live, Honoured => tls_cert_file: Option<PathBuf>;
    /// Its private key, in PEM.
    "tls-key-file" = "", OptionalPath, Live, Honoured => tls_key_file: Option<PathBuf>;
    /// That key's passphrase.
    "tls-key-file-pass" = "", Text, Live, Limited("tutti reads only keys that are not encrypted");
    /// The certificate for outgoing connections. Empty takes the server's.
    "tls-client-cert-file" = "", OptionalPath, Live, Honoured => tls_client_cert_file: Option<PathBuf>;
    /// Its private key.
    "tls-client-key-file" = "", OptionalPath, Live, Honoured => tls_client_key_file: Option<PathBuf>;
    /// That key's passphrase. An encrypted key is refused when a connection needs it.
    "tls-client-key-file-pass" = "", Text, Live, Inert;
    /// The authorities that sign clients' certificates, in PEM.
    "tls-ca-cert-file" = "", OptionalPath, Live, Honoured => tls_ca_cert_file: Option<PathBuf>;
    /// A folder of such authorities, named as `openssl rehash` names them.
    "tls-ca-cert-dir" = "", OptionalPath, Live, Honoured => tls_ca_cert_dir: Option<PathBuf>;
    /// Whether clients need a certificate. `optional` checks those that have one.
    "tls-auth-clients" = "yes", OneOf(ClientCertificates::ALL), Live, Honoured
        => tls_auth_clients: ClientCertificates;
    /// `CN` logs a client in as the user that its certificate's common name names.
    "tls-auth-clients-user" = "off", OneOf(CertificateUser::ALL), Live, Honoured
        => tls_auth_clients_user: CertificateUser;
    /// Seconds between reloads of the certificates.
    "tls-auto-reload-interval" = "0", Int(0, INT), Live,
        Limited("tutti reloads certificates when CONFIG SET names them");
    /// The allowed versions, out of `TLSv1.2 TLSv1.3`. Empty is both.
    "tls-protocols" = "", Text, Live, Honoured => tls_protocols: Vec<u8>;
    /// The ciphers of TLS 1.2, by OpenSSL's names and with colons between them. Empty is all.
    "tls-ciphers" = "", Text, Live, Honoured => tls_ciphers: Vec<u8>;
    /// The ciphers of TLS 1.3, likewise.
    "tls-ciphersuites" = "", Text, Live, Honoured => tls_ciphersuites: Vec<u8>;
    /// Lets the server's order of ciphers win.
    "tls-prefer-server-ciphers" = "no", YesNo, Live, Honoured => tls_prefer_server_ciphers: bool;
    /// Parameters for the `DHE` ciphers, none of which is offered.
    "tls-dh-params-file" = "", Text, Live, Inert;
    /// Lets clients resume sessions.
    "tls-session-caching" = "yes", YesNo, Live, Honoured => tls_session_caching: bool;
    /// The most sessions that are kept; 0 and anything above a million mean a million.
    "tls-session-cache-size" = "20480", Int(0, INT), Live, Honoured => tls_session_cache_size: usize;
    /// Seconds for which a session can be resumed.
    "tls-session-cache-timeout" = "300", Int(0, INT), Live, Honoured => tls_session_cache_timeout: u64;
    /// Encrypts the link to the master.
    "tls-replication" = "no", YesNo, Live, Honoured => tls_replication: bool;
    /// Encrypts the cluster bus, where nodes must show certificates, and the connections of `MIGRATE`.
    "tls-cluster" = "no", YesNo, Live, Honoured => tls_cluster: bool;
    /// TLS connections accepted in one go.
    "max-new-tls-connections-per-cycle" = "1", Int(1, 1000), Live, Inert;
}
"Cluster" {
    /// Runs as a cluster node.
    "cluster-enabled" = "no", YesNo, AtStart, Honoured => cluster_enabled: bool;
    /// Where a node keeps its view of the cluster.
    "cluster-config-file" = "nodes.conf", Checked(OptionalPath, some_path), AtStart, Honoured
        => cluster_config_file: Option<PathBuf>;
    /// Whether a node stops when it cannot write that file, or goes on and may forget a vote.
    "cluster-config-save-behavior" = "sync", OneOf(SaveBehavior::ALL), Live, Honoured
        => cluster_config_save_behavior: SaveBehavior;
    /// The bus port; 0 is 10000 above the client port.
    "cluster-port" = "0", PORT, AtStart, Honoured => cluster_port: u16;
    /// How many databases a node has.
    "cluster-databases" = "1", Int(1, INT), AtStart, Limited("tutti's cluster mode has one database");
    /// Milliseconds of silence before a node is suspected.
    "cluster-node-timeout" = "15000", Int(0, LONG), Live, Honoured => cluster_node_timeout: i64;
    /// Stops serving when any slot has no owner.
    "cluster-require-full-coverage" = "yes", YesNo, Live, Honoured => cluster_require_full_coverage: bool;
    /// Serves reads while the cluster is down.
    "cluster-allow-reads-when-down" = "no", YesNo, Live, Honoured
        => cluster_allow_reads_when_down: bool;
    /// Serves shard channels while the cluster is down.
    "cluster-allow-pubsubshard-when-down" = "yes", YesNo, Live, Honoured
        => cluster_allow_pubsubshard_when_down: bool;
    /// Lets replicas move to masters that have none.
    "cluster-allow-replica-migration" = "yes", YesNo, Live, Honoured
        => cluster_allow_replica_migration: bool;
    /// Replicas that a master keeps through such moves.
    "cluster-migration-barrier" = "1", Int(0, INT), Live, Honoured => cluster_migration_barrier: usize;
    /// Keeps this replica out of elections.
    "cluster-replica-no-failover" | "cluster-slave-no-failover" = "no", YesNo, Live, Honoured
        => cluster_replica_no_failover: bool;
    /// How stale a replica may be and still be elected.
    "cluster-replica-validity-factor" | "cluster-slave-validity-factor" = "10", Int(0, INT), Live, Honoured
        => cluster_replica_validity_factor: i64;
    /// Milliseconds allowed for a manual failover.
    "cluster-manual-failover-timeout" = "5000", Int(1, INT), Live, Honoured
        => cluster_manual_failover_timeout: i64;
    /// The address that other nodes are told.
    "cluster-announce-ip" = "", Checked(Text, node_host), Live, Honoured => cluster_announce_ip: Vec<u8>;
    /// The port that they are told.
    "cluster-announce-port" = "0", PORT, Live, Honoured => cluster_announce_port: u16;
    /// The TLS port that they are told.
    "cluster-announce-tls-port" = "0", PORT, Live, Honoured => cluster_announce_tls_port: u16;
    /// The bus port that they are told.
    "cluster-announce-bus-port" = "0", PORT, Live, Honoured => cluster_announce_bus_port: u16;
    /// The host name that they are told.
    "cluster-announce-hostname" = "", Checked(Text, host_name), Live, Honoured
        => cluster_announce_hostname: Vec<u8>;
    /// This node's name in logs.
    "cluster-announce-human-nodename" = "", Checked(Text, node_name), Live, Honoured
        => cluster_announce_human_nodename: Vec<u8>;
    /// The IPv4 address that clients are told.
    "cluster-announce-client-ipv4" = "", Checked(Text, ipv4), Live, Honoured
        => cluster_announce_client_ipv4: Vec<u8>;
    /// The IPv6 address that clients are told.
    "cluster-announce-client-ipv6" = "", Text, Live, Limited("tutti tells all clients one address");
    /// The port that clients are told.
    "cluster-announce-client-port" = "0", PORT, Live, Honoured => cluster_announce_client_port: u16;
    /// The TLS port that clients are told.
    "cluster-announce-client-tls-port" = "0", PORT, Live, Honoured => cluster_announce_client_tls_port: u16;
    /// How redirections name a node.
    "cluster-preferred-endpoint-type" = "ip", OneOf(PreferredEndpoint::ALL), Live, Honoured
        => cluster_preferred_endpoint_type: PreferredEndpoint;
    /// Seconds that a forgotten node stays out.
    "cluster-blacklist-ttl" = "60", Int(0, LONG), Live, Honoured => cluster_blacklist_ttl: i64;
    /// Unsent bytes that close a bus link.
    "cluster-link-sendbuf-limit" = "0", Bytes(0, ULONG), Live, Honoured => cluster_link_sendbuf_limit: usize;
    /// Percent of commands checked for spanning slots.
    "cluster-compatibility-sample-ratio" = "0", Int(0, 100), Live, Limited("tutti samples no commands");
    /// What is counted for each slot.
    "cluster-slot-stats-enabled" = "no", SLOT_STATS, Live, Limited("tutti keeps no figures by slot");
    /// The lag at which a moving slot is handed over.
    "cluster-slot-migration-handoff-max-lag-bytes" = "1048576", Bytes(0, LONG), Live, Inert;
    /// Milliseconds that writes may pause for that.
    "cluster-slot-migration-write-pause-timeout" = "10000", Int(0, LONG), Live, Inert;
    /// How many slot moves are remembered.
    "cluster-slot-migration-log-max-len" = "1000", Int(0, LONG), Live, Inert;
    /// Valkey's lag at which a moving slot is handed over.
    "slot-migration-max-failover-repl-bytes" = "0", Bytes(-1, LONG), Live, Inert;
}
"Internals of Redis and Valkey" {
    /// Housekeeping rounds in a second.
    "hz" = "10", Int(0, INT), Live, Inert;
    /// Raises `hz` with the number of clients.
    "dynamic-hz" = "yes", YesNo, Live, Inert;
    /// Resizes tables during housekeeping.
    "activerehashing" = "yes", YesNo, Live, Inert;
    /// How hard housekeeping looks for expired keys.
    "active-expire-effort" = "1", Int(1, 10), Live, Inert;
    /// Pipelined commands parsed ahead.
    "lookahead" = "16", Int(1, INT), Live, Inert;
    /// Keys prefetched together.
    "prefetch-batch-max-size" = "16", Int(0, 128), Live, Inert;
    /// Keeps old log files, for tests.
    "aof-disable-auto-gc" = "no", YesNo, Hidden, Inert;
    /// Paces the cluster bus, for tests.
    "cluster-ping-interval" = "0", Int(0, LONG), Hidden, Honoured => cluster_ping_interval: i64;
    /// Slows loading, for tests.
    "key-load-delay" = "0", Int(-INT - 1, INT), Hidden, Inert;
    /// Slows saving, for tests.
    "rdb-key-save-delay" = "0", Int(-INT - 1, INT), Hidden, Honoured => rdb_key_save_delay: i32;
    /// Bytes loaded between turns of the event loop.
    "loading-process-events-interval-bytes" = "524288", Int(1024, INT), Hidden, Inert;
    /// Exits without a core dump on a failed assertion.
    "use-exit-on-panic" = "no", YesNo, Hidden, Inert;
    /// Milliseconds of stall before a stack trace is logged.
    "watchdog-period" = "0", Int(0, INT), Hidden, Inert;
    /// A note for crash reports.
    "debug-context" = "", Text, Hidden, Inert;
    /// Extra assertions.
    "enable-debug-assert" = "no", YesNo, Hidden, Inert;
    /// Obsolete: reads on I/O threads.
    "io-threads-do-reads" = "no", YesNo, Statement, Inert;
    /// Obsolete: load for each I/O thread.
    "events-per-io-thread" = "2", Int(0, INT), Statement, Inert;
    /// Obsolete: the most elements of a packed list.
    "list-max-ziplist-entries" = "", Text, Statement, Inert;
    /// Obsolete: the longest element of a packed list.
    "list-max-ziplist-value" = "", Text, Statement, Inert;
    /// Obsolete: replicates a script as its writes.
    "lua-replicate-commands" = "yes", YesNo, Statement, Inert;
}
}

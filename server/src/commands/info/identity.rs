//! The sections of `INFO` that say what the server is.

use tutti_core::REDIS_VERSION;

use super::{Report, View};
use crate::config::Config;
use crate::process::is_supervising;
use crate::server::since_epoch;
use crate::worker::TICK;

pub fn server(view: &View, report: &mut Report) {
    let (server, config) = (view.server, &view.rules.config);
    let uptime_seconds = (view.now - server.started_at).max(0) / 1000;
    report.field("redis_version", REDIS_VERSION);
    report.field("tutti_version", env!("CARGO_PKG_VERSION"));
    report.field("redis_mode", crate::cluster::mode(config));
    let system = rustix::system::uname();
    let os = [system.sysname(), system.release(), system.machine()];
    report.field("os", os.map(|word| word.to_string_lossy()).join(" "));
    report.field("arch_bits", usize::BITS);
    report.field("monotonic_clock", "POSIX clock_gettime");
    report.field("multiplexing_api", server.io_driver);
    report.field("process_id", std::process::id());
    report.field("process_supervised", if is_supervising(config) { "systemd" } else { "no" });
    report.field("run_id", &server.run_id);
    report.field("tcp_port", if config.port != 0 { config.port } else { config.tls_port });
    report.field("server_time_usec", since_epoch().as_micros());
    report.field("uptime_in_seconds", uptime_seconds);
    report.field("uptime_in_days", uptime_seconds / (24 * 60 * 60));
    report.field("hz", 1000 / TICK);
    report.path("executable", std::env::current_exe().ok().as_deref());
    report.path("config_file", config.file.as_deref());
    if let Some(deadline) = server.replication.shutdown_deadline() {
        report.field("shutdown_in_milliseconds", (deadline - view.now).max(0));
    }
    for (number, listener) in listeners(config).into_iter().enumerate() {
        let Some(listener) = listener else { continue };
        report.text(format_args!("listener{number}"), &listener);
    }
    report.field("io_driver", server.io_driver);
    report.field("shards", config.shards);
}

/// Each kind keeps its number, whether or not the others listen.
fn listeners(config: &Config) -> [Option<String>; 3] {
    let tcp = |name, port: u16| {
        (port != 0).then(|| format!("name={name},bind={},port={port}", config.bind.join(",bind=")))
    };
    let unix = config.unixsocket.as_ref().map(|path| format!("name=unix,bind={}", path.display()));
    [tcp("tcp", config.port), unix, tcp("tls", config.tls_port)]
}

pub fn cluster(view: &View, report: &mut Report) {
    report.flag("cluster_enabled", view.rules.config.cluster_enabled);
}

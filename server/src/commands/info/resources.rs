//! The sections of `INFO` that the allocator and the kernel fill in.

use tikv_jemalloc_ctl::version;
use tutti_core::keyspace::Keyspace;

use super::{Report, View};
use crate::commands::memory::figures::{Excess, Figures};
use crate::memory::uncounted_bytes;

pub fn memory(view: &View, db: &Keyspace, report: &mut Report) {
    let (server, figures) = (view.server, Figures::take(view, db));
    let Figures { used, history, allocator, .. } = figures;
    size(report, "used_memory", used);
    if let Some(resident) = figures.resident {
        size(report, "used_memory_rss", resident);
    }
    size(report, "used_memory_peak", history.peak_bytes);
    report.field("used_memory_peak_time", history.peak_at / 1000);
    report.field("used_memory_peak_perc", format_args!("{:.2}%", figures.percent_of_peak()));
    report.field("used_memory_overhead", figures.overhead());
    report.field("used_memory_startup", history.startup_bytes);
    report.field("used_memory_dataset", figures.dataset());
    report.field("used_memory_dataset_perc", format_args!("{:.2}%", figures.dataset_percent()));
    report.field("allocator_allocated", allocator.allocated);
    report.field("allocator_active", allocator.active);
    report.field("allocator_resident", allocator.resident);
    size(report, "total_system_memory", system_bytes());
    let census = server.scripts.census();
    let workers_lua = figures.lua.saturating_sub(census.home_bytes);
    size(report, "used_memory_lua", workers_lua);
    report.field("used_memory_vm_eval", workers_lua);
    report.field("used_memory_vm_functions", census.home_bytes);
    size(report, "used_memory_vm_total", figures.lua);
    report.field("used_memory_scripts_eval", census.script_bytes);
    report.field("used_memory_functions", census.library_bytes);
    size(report, "used_memory_scripts", census.script_bytes + census.library_bytes);
    for Excess { info_name: name, ratio, bytes, .. } in figures.excesses() {
        report.hundredths(format_args!("{name}_ratio"), ratio);
        report.field(format_args!("{name}_bytes"), bytes);
    }
    report.field("mem_not_counted_for_evict", uncounted_bytes(server));
    let for_replicas = server.replication.excess_bytes().min(figures.backlog);
    report.field("mem_replication_backlog", figures.backlog - for_replicas);
    report.field("mem_total_replication_buffers", figures.backlog);
    report.field("mem_clients_slaves", for_replicas);
    report.field("mem_clients_normal", figures.clients);
    report.field("mem_aof_buffer", figures.log);
    report.field("lazyfree_pending_objects", server.reclaimer.pending());
    report.field("lazyfreed_objects", server.reclaimer.freed());
    report.field("number_of_cached_scripts", census.scripts);
    report.field("number_of_functions", census.functions);
    report.field("number_of_libraries", census.libraries);
    size(report, "maxmemory", view.rules.config.maxmemory);
    report.field("maxmemory_policy", view.rules.config.maxmemory_policy);
    let build = version::read().expect("jemalloc knows its version");
    let release = build.split('-').next().unwrap_or_default();
    report.field("mem_allocator", format_args!("jemalloc-{release}"));
}

fn system_bytes() -> usize {
    let system = rustix::system::sysinfo();
    system.totalram as usize * system.mem_unit as usize
}

fn size(report: &mut Report, name: &str, bytes: usize) {
    report.field(name, bytes);
    report.field(format_args!("{name}_human"), for_people(bytes as u64));
}

/// In Redis's spelling, which dashboards parse.
fn for_people(bytes: u64) -> String {
    match bytes.checked_ilog(1024).unwrap_or(0) {
        power @ 1..=5 => {
            let unit = ["K", "M", "G", "T", "P"][power as usize - 1];
            format!("{:.2}{unit}", bytes as f64 / 1024_u64.pow(power) as f64)
        }
        _ => format!("{bytes}B"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_spelled_as_in_redis() {
        let spelled = [0, 1023, 1024, 1_125_872, 25_273_536_512].map(for_people);
        assert_eq!(spelled, ["0B", "1023B", "1.00K", "1.07M", "23.54G"]);
    }
}

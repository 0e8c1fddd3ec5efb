//! The sections of `INFO` that the allocator and the kernel fill in.

use rustix::param::{clock_ticks_per_second, page_size};
use tikv_jemalloc_ctl::{epoch, stats, version};
use tutti_core::keyspace::Keyspace;

use super::Report;
use crate::commands::Call;

/// Fields of `/proc/self/stat`, by their numbers in proc_pid_stat(5).
const CPU_TICKS: [(&str, usize); 4] = [
    ("used_cpu_sys", 15),
    ("used_cpu_user", 14),
    ("used_cpu_sys_children", 17),
    ("used_cpu_user_children", 16),
];
const RESIDENT_PAGES: usize = 24;

pub fn memory(call: &Call, _: &Keyspace, report: &mut Report) {
    const HAS_STATS: &str = "jemalloc is built with its statistics";
    // jemalloc's numbers stand still until its epoch moves.
    epoch::advance().expect(HAS_STATS);
    let used = stats::allocated::read().expect(HAS_STATS) as u64;
    size(report, "used_memory", used);
    if let Some(pages) = ProcessStat::read().field(RESIDENT_PAGES) {
        let resident = pages * page_size() as u64;
        size(report, "used_memory_rss", resident);
        let ratio = resident as f64 / used as f64;
        report.field("mem_fragmentation_ratio", format_args!("{ratio:.2}"));
    }
    let census = call.server.scripts.census();
    report.field("number_of_cached_scripts", census.scripts);
    report.field("number_of_functions", census.functions);
    report.field("number_of_libraries", census.libraries);
    // The configuration takes no other limit.
    size(report, "maxmemory", 0);
    report.field("maxmemory_policy", call.rules.config.maxmemory_policy);
    let release = version::read().expect(HAS_STATS).split('-').next().unwrap_or_default();
    report.field("mem_allocator", format_args!("jemalloc-{release}"));
}

pub fn cpu(_: &Call, _: &Keyspace, report: &mut Report) {
    let stat = ProcessStat::read();
    for (name, number) in CPU_TICKS {
        if let Some(ticks) = stat.field(number) {
            let seconds = ticks as f64 / clock_ticks_per_second() as f64;
            report.field(name, format_args!("{seconds:.6}"));
        }
    }
}

fn size(report: &mut Report, name: &str, bytes: u64) {
    report.field(name, bytes);
    report.field(format_args!("{name}_human"), for_people(bytes));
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

/// Empty where `/proc` cannot be read.
struct ProcessStat(Vec<u8>);

impl ProcessStat {
    fn read() -> Self {
        Self(std::fs::read("/proc/self/stat").unwrap_or_default())
    }

    fn field(&self, number: usize) -> Option<u64> {
        // The second field is the program's name in parentheses, which may hold any byte.
        let from_third = self.0.rsplit(|&byte| byte == b')').next()?;
        str::from_utf8(from_third).ok()?.split_whitespace().nth(number - 3)?.parse().ok()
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

    #[test]
    fn the_name_of_the_program_does_not_shift_the_fields() {
        assert_eq!(ProcessStat(b"7 (a) 1 \xff) S 4 5\n".into()).field(5), Some(5));
        assert_eq!(ProcessStat(Vec::new()).field(5), None);
    }
}

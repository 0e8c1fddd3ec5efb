//! The text of `INFO` as Prometheus metrics. Only numbers pass, under the names that `INFO` gives them.

use std::collections::BTreeMap;

/// The fields with a list of numbers: how their names start, their family, and the label for the rest.
const FAMILIES: &[(&str, &str, &str)] = &[
    ("cmdstat_", "command", "command"),
    ("latency_percentiles_usec_", "command_latency_usec", "command"),
    ("errorstat_", "error", "code"),
    ("io_thread_", "thread", "thread"),
    ("borrower_", "borrower", "script"),
    ("shard", "shard", "shard"),
    ("slave", "replica", "replica"),
    ("db", "db", "db"),
];

/// Text that may happen to be all digits.
const NO_NUMBERS: &[&str] =
    &["run_id", "master_replid", "master_replid2", "master_host", "config_file"];

pub fn of_info(info: &str) -> String {
    // The samples of one metric must stand together.
    let mut metrics = BTreeMap::<String, Vec<String>>::new();
    let mut add = |name: &str, labels: &str, value: &str| {
        let value = match value {
            "ok" | "up" => "1",
            "err" | "down" => "0",
            number if number.parse::<f64>().is_ok() => number,
            _ => return,
        };
        let name = format!("tutti_{}", name.replace('-', "_"));
        let sample = format!("{name}{labels} {value}\n");
        metrics.entry(name).or_default().push(sample);
    };
    let fields = info.lines().filter_map(|line| line.split_once(':'));
    for (name, value) in fields.filter(|(name, _)| !NO_NUMBERS.contains(name)) {
        add(name, "", value);
        let family = FAMILIES.iter().find(|(prefix, ..)| name.starts_with(prefix));
        let Some((prefix, family, label)) = family else { continue };
        let label = format!("{label}=\"{}\"", &name[prefix.len()..]);
        for (part, value) in value.split(',').filter_map(|part| part.split_once('=')) {
            match part.strip_prefix('p').filter(|rest| rest.parse::<f64>().is_ok()) {
                Some(rank) => add(family, &format!("{{{label},percentile=\"{rank}\"}}"), value),
                None => add(&format!("{family}_{part}"), &format!("{{{label}}}"), value),
            }
        }
    }
    metrics.into_values().flatten().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_become_samples_grouped_by_metric() {
        let info = "# Server\r\nredis_version:8.8.0\r\nrun_id:123\r\nshards:2\r\na-b:err\r\n\r\n\
            shard0:keys=1,load=0.5\r\nshard1:keys=2,load=0.25\r\nlistener0:name=tcp,port=1\r\n\
            latency_percentiles_usec_client|id:p99.9=1.5\r\n\
            master_link_status:up\r\nslave0:ip=::1,state=online,lag=3\r\n";
        let expected = [
            "tutti_a_b 0",
            r#"tutti_command_latency_usec{command="client|id",percentile="99.9"} 1.5"#,
            "tutti_master_link_status 1",
            r#"tutti_replica_lag{replica="0"} 3"#,
            r#"tutti_shard_keys{shard="0"} 1"#,
            r#"tutti_shard_keys{shard="1"} 2"#,
            r#"tutti_shard_load{shard="0"} 0.5"#,
            r#"tutti_shard_load{shard="1"} 0.25"#,
            "tutti_shards 2",
        ];
        assert_eq!(of_info(info).lines().collect::<Vec<_>>(), expected);
    }
}

//! Runs one of redis-benchmark's default tests, which is what most people try first.
//!
//! Invariant: the server's time is counted around that test alone, and every server gets the same
//! number of requests on the same data.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::client::{Client, LOAD_PIPELINE_BYTES};
use crate::cores::Cores;
use crate::measure::{Sample, TrafficDetail};
use crate::rows::stock::{Before, CONNECTIONS, StockTest};
use crate::server::{Endpoint, confine};
use crate::stats::Latency;
use crate::template::Template;

pub fn measure(
    server: Endpoint,
    test: StockTest,
    duration: Duration,
    cores: &Cores,
    references: &Path,
) -> Result<Sample> {
    let threads = cores.generator.len().min(CONNECTIONS);
    let requests = (duration.as_secs_f64() * (test.usual_rate * threads) as f64) as usize;
    let requests = requests.max(1).next_multiple_of(test.depth * CONNECTIONS);
    prepare(server, test.before, requests)?;

    let program = references.join("redis/bin/redis-benchmark");
    let mut command = Command::new(&program);
    command.args(["-h", "127.0.0.1", "-p", &server.port.to_string(), "--csv"]);
    command.args(["-n", &requests.to_string(), "-P", &test.depth.to_string()]);
    if threads > 1 {
        command.args(["--threads", &threads.to_string()]);
    }
    command.args(test.arguments.split_whitespace()).stdin(Stdio::null());
    confine(&mut command, cores.of_generator());
    let cpu = server.start_cpu_clock()?;
    let output = command.output().context(format!("cannot start {}", program.display()))?;
    let cpu_seconds_per_operation = cpu.seconds_per(requests)?;
    let complaint = output.stderr.trim_ascii().escape_ascii();
    ensure!(output.status.success() && output.stderr.is_empty(), "redis-benchmark: {complaint}");

    let csv = String::from_utf8_lossy(&output.stdout);
    let (figure, latency) = parse(&csv).with_context(|| format!("in {csv:?}"))?;
    let detail =
        TrafficDetail { cpu_seconds_per_operation, latency, generator_busy: None, replica: None };
    Ok(Sample { figure, traffic: Some(detail) })
}

fn prepare(server: Endpoint, before: Before, requests: usize) -> Result<()> {
    let mut client = Client::connect(server.port)?;
    client.call("FLUSHALL SYNC")?;
    let (operation, times) = match before {
        Before::Nothing => return Ok(()),
        Before::Once(operation) => (operation, 1),
        Before::List => ("LPUSH mylist 100*{3B}", requests.div_ceil(100).max(10)),
    };
    client.repeat(&mut Template::in_order(operation, 1), times, LOAD_PIPELINE_BYTES, || Ok(()))
}

/// Reads the rate and the latency from a line of titles and one of results.
fn parse(csv: &str) -> Result<(f64, Latency)> {
    let lines: Vec<_> = csv.lines().map(|line| line.trim_matches('"').split("\",\"")).collect();
    let [titles, values] = &lines[..] else { bail!("there should be one result") };
    let field = |name: &str| -> Result<f64> {
        let found = titles.clone().zip(values.clone()).find(|&(title, _)| title == name);
        Ok(found.context(format!("no {name}"))?.1.parse()?)
    };
    let seconds = |name: &str| field(&format!("{name}_latency_ms")).map(|millis| millis / 1e3);
    let rate = field("rps")?;
    ensure!(rate.is_finite(), "the run was too short to time");
    Ok((rate, Latency { p50: seconds("p50")?, p99: seconds("p99")?, worst: seconds("max")? }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_finite_result_is_read_by_its_titles() {
        let titles = r#""test","rps","p50_latency_ms","p99_latency_ms","max_latency_ms""#;
        let parsed = |results: &str| parse(&format!("{titles}\n{results}"));
        let result = "\"A, B\",\"7.00\",\"250.0\",\"500.0\",\"2000.0\"\n";
        assert_eq!(parsed(result).unwrap(), (7.0, Latency { p50: 0.25, p99: 0.5, worst: 2.0 }));
        assert!(parsed("").is_err());
        assert!(parsed(&result.repeat(2)).is_err());
        assert!(parsed(&result.replace("7.00", "inf")).is_err());
    }
}

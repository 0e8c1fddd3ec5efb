//! Times an application: a load program on a real client library, with or without cache traffic.
//!
//! A load program warms up, prints `start`, works for the seconds that it was given, and ends with
//! the line `operations=N p50_us=N p99_us=N worst_us=N`.
//! Invariant: the server's time is counted between those two lines, and holds the same number of
//! background commands whatever the server.

use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};

use crate::client::{Client, PATIENCE};
use crate::compare::Outcome;
use crate::cores::Core;
use crate::generator::{Generator, Requests};
use crate::measure::{Sample, TrafficDetail};
use crate::report::Report;
use crate::rows::apps::{App, AppFigure, PERIOD, readings};
use crate::rows::{Group, Lineup};
use crate::server::{Contender, Endpoint, confine};
use crate::stats::Latency;

/// A load program's first run downloads and compiles what it needs.
const PATIENCE_FOR_START: Duration = Duration::from_secs(900);

/// The sample's figure is the operations per second.
pub fn measure(server: Endpoint, app: App, duration: Duration, cores: &[Core]) -> Result<Sample> {
    let seconds = duration.as_secs_f64().ceil() as u64;
    let duration = Duration::from_secs(seconds);
    let requests = app.background.map(Requests::encode);
    if let Some(traffic) = app.background {
        Client::connect(server.port)?.load(traffic.data)?;
    }
    let background = requests.as_ref().map(|it| Generator::connect(server.port, it, cores));
    let background = background.transpose()?;

    let mut program = LoadProgram::spawn(app, server.port, seconds)?;
    program.await_line("start", PATIENCE_FOR_START)?;
    let before = server.cpu_time()?;
    if let Some(generator) = background {
        pace(generator, duration)?;
    }
    let summary = program.await_line("operations=", duration + PATIENCE)?;
    let cpu = server.cpu_time()?.saturating_sub(before);
    program.finish()?;

    let (operations, latency) = parse(&summary).with_context(|| format!("in {summary:?}"))?;
    let detail = TrafficDetail {
        cpu_seconds_per_operation: Some(cpu.as_secs_f64() / operations),
        latency,
        generator_busy: None,
        replica: None,
    };
    Ok(Sample { figure: operations / duration.as_secs_f64(), traffic: Some(detail) })
}

/// Keeps to a fixed schedule: a period that comes late is made up for, never left out.
fn pace(mut generator: Generator, duration: Duration) -> Result<()> {
    let start = Instant::now();
    for offset in (0..).map(|periods| PERIOD * periods).take_while(|&offset| offset < duration) {
        thread::sleep(offset.saturating_sub(start.elapsed()));
        generator.run(Duration::ZERO)?;
    }
    Ok(())
}

fn parse(summary: &str) -> Result<(f64, Latency)> {
    let field = |name: &str| -> Result<f64> {
        let mut pairs = summary.split_whitespace().filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.find(|&(key, _)| key == name).context(format!("no {name}"))?;
        Ok(value.parse()?)
    };
    let seconds = |name| field(name).map(|micros| micros / 1e6);
    let operations = field("operations")?;
    ensure!(operations >= 1.0, "no operation ended");
    let (p50, p99, worst) = (seconds("p50_us")?, seconds("p99_us")?, seconds("worst_us")?);
    Ok((operations, Latency { p50, p99, worst }))
}

struct LoadProgram {
    child: Child,
    lines: Receiver<io::Result<String>>,
}

impl LoadProgram {
    fn spawn(app: App, port: u16, seconds: u64) -> Result<Self> {
        let clients = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/clients"));
        let path = clients.join(app.language).join("load");
        let mut command = Command::new(&path);
        command
            .args([app.scenario, &seconds.to_string()])
            .env("TUTTI_PORT", port.to_string())
            .stdin(Stdio::null())
            .stdout(Stdio::piped());
        confine(&mut command, None);
        let mut child = command.spawn().context(format!("cannot start {}", path.display()))?;
        let output = BufReader::new(child.stdout.take().expect("its output should be piped"));
        let (sender, lines) = mpsc::channel();
        thread::spawn(move || output.lines().try_for_each(|line| sender.send(line)));
        Ok(Self { child, lines })
    }

    /// Passes over whatever else its libraries print.
    fn await_line(&self, prefix: &str, patience: Duration) -> Result<String> {
        let start = Instant::now();
        loop {
            let line = self.lines.recv_timeout(patience.saturating_sub(start.elapsed()));
            let line = line.context(format!("the load program did not print `{prefix}`"))??;
            if line.split_inclusive('=').next() == Some(prefix) {
                return Ok(line);
            }
        }
    }

    fn finish(&mut self) -> Result<()> {
        let start = Instant::now();
        while self.child.try_wait()?.is_none() {
            ensure!(start.elapsed() < PATIENCE, "the load program does not end");
            thread::sleep(Duration::from_millis(10));
        }
        let status = self.child.wait()?;
        ensure!(status.success(), "the load program failed ({status})");
        Ok(())
    }
}

impl Drop for LoadProgram {
    fn drop(&mut self) {
        // These fail only if it has already ended.
        _ = (self.child.kill(), self.child.wait());
    }
}

/// Adds a table for each of the first `drivers` servers, beside those that follow them all.
pub fn add_tables(
    report: &mut Report,
    group: &Group,
    setting: &str,
    lineup: &[Contender],
    drivers: usize,
    outcomes: &[Vec<Outcome>],
) {
    for driver in 0..drivers {
        let seats: Vec<usize> = [driver].into_iter().chain(drivers..lineup.len()).collect();
        let (mut rows, mut cells) = (Vec::new(), Vec::new());
        for (row, outcomes) in group.rows.iter().zip(outcomes) {
            for (reading, figure) in readings(row) {
                rows.push(reading);
                cells.push(seats.iter().map(|&seat| read(&outcomes[seat], figure)).collect());
            }
        }
        let table = Group { rows, lineup: Lineup::Peers, ..*group };
        let servers: Vec<_> = seats.iter().map(|&seat| lineup[seat].clone()).collect();
        report.add_table(&table, setting, &servers, &cells, true);
    }
}

fn read(outcome: &Outcome, figure: AppFigure) -> Outcome {
    let pick = |sample: &Sample| match figure {
        AppFigure::PerSecond => Some(sample.figure),
        AppFigure::CpuPerOperation => sample.traffic?.cpu_seconds_per_operation,
        AppFigure::P99 => Some(sample.traffic?.latency.p99),
    };
    let samples = outcome.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    Ok(samples.iter().filter_map(pick).map(|figure| Sample { figure, traffic: None }).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_needs_every_field_and_an_operation() {
        let parsed = parse("operations=7 p50_us=250000 p99_us=500000 worst_us=2000000").unwrap();
        assert_eq!(parsed, (7.0, Latency { p50: 0.25, p99: 0.5, worst: 2.0 }));
        assert!(parse("operations=7 p50_us=1 worst_us=3").is_err());
        assert!(parse("operations=0 p50_us=1 p99_us=2 worst_us=3").is_err());
    }
}

//! The load generator, and the comparison of tutti with Redis and Valkey.
//!
//! `rows` says what is measured, and `docs/performance.md` explains the method.

mod apps;
mod cache;
mod chart;
mod client;
mod compare;
mod cores;
mod generator;
mod measure;
mod pause;
mod replication;
mod report;
mod rows;
mod saving;
mod scanner;
mod scripts;
mod server;
mod stats;
mod stock;
mod subscribers;
mod template;
mod wire;
mod zipf;

use std::fs;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::client::Client;
use crate::compare::Comparison;
use crate::cores::{Cores, Demand};
use crate::measure::{Sampler, Setting};
use crate::report::{Report, Verdict};
use crate::rows::{Group, Lineup, Placement};
use crate::server::{Contender, Endpoint};

/// The most that Redis accepts.
const MAX_IO_THREADS: usize = 128;

#[derive(Parser)]
#[command(about)]
enum Cli {
    /// Start the servers, run rows on them in turn, and print a table for each group
    Compare(Compare),
    /// Run one row against a server that is already running on loopback, to profile it
    Drive(Drive),
    /// Print the rows and what they send
    List {
        /// Groups or rows [default: all but `apps`]
        names: Vec<String>,
    },
    /// Draw the ratios in the saved output of `compare`
    Chart {
        /// The SVG file to write
        #[arg(long, short)]
        output: PathBuf,
        /// Markdown files. Of a row that several have, the last counts
        #[arg(required = true)]
        results: Vec<PathBuf>,
    },
}

#[derive(Args)]
struct Compare {
    /// Groups or rows, by any whole parts of their names: core, get-p16, core/get-p16 [default: all but `apps`]
    names: Vec<String>,
    /// How often each server runs each row
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// The length of one run of traffic [default: 0.5; 3 for `features`, 1 for `replication`, 5 for `apps`, about 0.2 for `commands`, `inputs` and `stock`]
    #[arg(long, value_parser = seconds)]
    seconds: Option<Duration>,
    /// Leave latency and the generator's load out of the tables
    #[arg(long)]
    brief: bool,
    /// Skip Redis and Valkey
    #[arg(long)]
    only_tutti: bool,
    /// Pin each server to so many cores, with as many shards or `io-threads`, and give the generator the rest [default: 1]
    #[arg(long)]
    shards: Option<NonZeroUsize>,
    /// The generator's threads [default: 1; with --shards, one for each CPU that is left]
    #[arg(long)]
    threads: Option<NonZeroUsize>,
    /// Draw each row's ratio and target in this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
    /// The server under test [default: the tutti-server beside this program]
    #[arg(long)]
    server: Option<PathBuf>,
    /// The folder that `tests/references` prints
    #[arg(long, required_unless_present = "only_tutti")]
    references: Option<PathBuf>,
}

#[derive(Args)]
struct Drive {
    /// One row, such as core/get-p16. It overwrites, and may delete, the server's data
    row: String,
    /// The server's port. Keep the server off the first cores, which the generator takes
    #[arg(long)]
    port: u16,
    /// The server's process, to measure its CPU time and memory
    #[arg(long)]
    pid: Option<u32>,
    /// For the group `replication`, the port of a second server, which becomes the replica
    #[arg(long)]
    replica_port: Option<u16>,
    /// The replica's process, to measure its CPU time
    #[arg(long, requires = "replica_port")]
    replica_pid: Option<u32>,
    /// For the group `stock`, the folder that `tests/references` prints
    #[arg(long)]
    references: Option<PathBuf>,
    /// Use the data that an earlier run of traffic loaded
    #[arg(long)]
    no_load: bool,
    /// The length of the run
    #[arg(long, default_value = "5", value_parser = seconds)]
    seconds: Duration,
    /// The generator's threads
    #[arg(long, default_value = "1")]
    threads: NonZeroUsize,
}

fn seconds(text: &str) -> Result<Duration> {
    let seconds: f64 = text.parse()?;
    ensure!(seconds > 0.0 && seconds <= 86_400.0, "must be above zero and at most a day");
    Ok(Duration::from_secs_f64(seconds))
}

fn main() -> ExitCode {
    // Some rows have thousands of connections. If the hard limit is too low for them, they say so.
    let most = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let result = match Cli::parse() {
        Cli::Compare(compare) => compare.run(),
        Cli::Drive(drive) => drive.run(),
        Cli::List { names } => list(&names),
        Cli::Chart { output, results } => draw_saved(&results, &output),
    };
    result.map(|()| ExitCode::SUCCESS).unwrap_or_else(|error| {
        eprintln!("tutti-bench: {error:#}");
        ExitCode::FAILURE
    })
}

fn list(names: &[String]) -> Result<()> {
    for group in rows::select(names)? {
        for row in &group.rows {
            let directives: String =
                row.directives.iter().map(|(name, value)| format!(", `{name} {value}`")).collect();
            println!("{}/{}: {}{directives}", group.name, row.name, row.measure);
        }
    }
    Ok(())
}

fn draw_saved(results: &[PathBuf], output: &Path) -> Result<()> {
    let read = |file: &PathBuf| {
        fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))
    };
    chart::draw(&results.iter().map(read).collect::<Result<Vec<_>>>()?.join("\n"), output)
}

/// The number of shards that a group runs with, and everybody's cores.
fn place(
    group: &Group,
    shards: Option<NonZeroUsize>,
    threads: Option<NonZeroUsize>,
) -> Result<(usize, Cores)> {
    let threads = threads.map(NonZeroUsize::get);
    let one = Demand { shards: 1, threads: threads.or(Some(1)), has_replica: false };
    let asked = shards.map_or(one, |shards| Demand { shards: shards.get(), threads, ..one });
    let demand = match group.placement {
        Placement::Pinned => asked,
        Placement::PinnedWithReplica => Demand { has_replica: true, ..asked },
        Placement::OneShardPinned => one,
        Placement::TwoShardsUnpinned => return Ok((2, Cores::unpinned(threads.unwrap_or(1)))),
    };
    Ok((demand.shards, Cores::pinned(demand)?))
}

fn line_up(lineup: &Lineup, tutti: Contender, peers: Vec<Contender>) -> Vec<Contender> {
    let named = |name| Contender { name, ..tutti.clone() };
    let on = |&driver| named(driver).with("io-driver", driver);
    let in_cluster = |server| Contender { is_cluster: true, ..server };
    match lineup {
        Lineup::Peers => [tutti].into_iter().chain(peers).collect(),
        Lineup::Alone => vec![tutti],
        Lineup::Drivers(drivers) => drivers.iter().map(on).collect(),
        Lineup::DriversBesideRedis(drivers) => {
            drivers.iter().map(on).chain(peers.into_iter().take(1)).collect()
        }
        Lineup::DriverBesidePeers(driver) => [on(driver)].into_iter().chain(peers).collect(),
        Lineup::Cluster => {
            let ours = [in_cluster(tutti.clone()), named("standalone")];
            ours.into_iter().chain(peers.into_iter().map(in_cluster)).collect()
        }
        Lineup::Twice(names) => names.map(named).into(),
    }
}

impl Compare {
    fn run(self) -> Result<()> {
        let groups = rows::select(&self.names)?;
        let beside = std::env::current_exe()?.with_file_name("tutti-server");
        let tutti = Contender::new("tutti", self.server.clone().unwrap_or(beside))?;
        let mut peers = Vec::new();
        if let Some(folder) = self.references.as_ref().filter(|_| !self.only_tutti) {
            peers.push(Contender::new("Redis", folder.join("redis/bin/redis-server"))?);
            peers.push(Contender::new("Valkey", folder.join("valkey/bin/valkey-server"))?);
        }
        report::print_header(&[&tutti].into_iter().chain(&peers).collect::<Vec<_>>())?;
        let mut report = Report::default();
        for group in groups {
            self.run_group(group, &tutti, peers.clone(), &mut report)?;
        }
        let Report { markdown, verdicts } = report;
        let count = |wanted| verdicts.iter().filter(|&&verdict| verdict == wanted).count();
        let [met, missed, failed] = [Verdict::Met, Verdict::Missed, Verdict::Failed].map(count);
        println!("\nOf {} rows: {met} met, {missed} missed, {failed} failed.", verdicts.len());
        self.chart.map(|file| chart::draw(&markdown, &file)).transpose()?;
        ensure!(failed == 0, "some rows failed");
        Ok(())
    }

    fn run_group(
        &self,
        mut group: Group,
        tutti: &Contender,
        mut peers: Vec<Contender>,
        report: &mut Report,
    ) -> Result<()> {
        let (shards, cores) = place(&group, self.shards, self.threads)?;
        if cores.server.is_some() && shards > 1 {
            let io_threads = shards.min(MAX_IO_THREADS);
            peers = peers.into_iter().map(|peer| peer.with("io-threads", io_threads)).collect();
            group.rows.iter_mut().for_each(|row| row.spread_over(shards));
        }
        let lineup = line_up(&group.lineup, tutti.clone().with("shards", shards), peers);
        let duration = self.seconds.unwrap_or(group.duration);
        let setting = Setting { duration, cores: &cores, references: self.references.as_deref() };
        let mut comparison = Comparison::new(&lineup, setting, self.rounds.get());
        let mut outcomes = Vec::new();
        for (done, row) in group.rows.iter().enumerate() {
            eprintln!("{}/{} ({} of {})", group.name, row.name, done + 1, group.rows.len());
            outcomes.push(comparison.run(row));
        }
        let (rounds, threads) = (self.rounds, cores.generator.len());
        let options = format!(
            "`{} --shards {shards} --threads {threads} --rounds {rounds} --seconds {}`",
            group.name,
            duration.as_secs_f64()
        );
        if let Lineup::DriversBesideRedis(drivers) = group.lineup {
            apps::add_tables(report, &group, &options, &lineup, drivers.len(), &outcomes);
        } else {
            report.add_table(&group, &options, &lineup, &outcomes, self.brief);
        }
        Ok(())
    }
}

impl Drive {
    fn run(self) -> Result<()> {
        let groups = rows::select(std::slice::from_ref(&self.row))?;
        let mut rows =
            groups.iter().flat_map(|group| group.rows.iter().map(move |row| (group, row)));
        let (group, row) = rows.next().context("no such row")?;
        if rows.next().is_some() {
            bail!("`{0}` names several rows: `tutti-bench list {0}` shows them", self.row);
        }
        if let Some(data) = row.measure.shared_data().filter(|_| !self.no_load) {
            eprintln!("loading {}", data.name);
            Client::connect(self.port)?.load(data)?;
        }
        let (_, cores) = place(group, None, Some(self.threads))?;
        let references = self.references.as_deref();
        let setting = Setting { duration: self.seconds, cores: &cores, references };
        let server = Endpoint { port: self.port, pid: self.pid };
        let replica = self.replica_port.map(|port| Endpoint { port, pid: self.replica_pid });
        let sample = Sampler::new(row.measure, setting).sample(server, replica)?;
        println!("{}", report::sample(row, &sample));
        Ok(())
    }
}

//! Takes one sample of one row from one running server.

use std::cell::OnceCell;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::client::Client;
use crate::cores::Cores;
use crate::generator::{Generator, Requests, Run};
use crate::replication::{Link, ReplicaDetail};
use crate::rows::{Data, Figure, Measure, Traffic};
use crate::server::Endpoint;
use crate::stats::Latency;
use crate::{apps, cache, pause, saving, stock};

/// Time for a server to finish what starting or loading left it to do.
const SETTLE: Duration = Duration::from_millis(500);

pub struct Sample {
    /// What the row's target is about, in the row's unit.
    pub figure: f64,
    pub traffic: Option<TrafficDetail>,
}

#[derive(Clone, Copy)]
pub struct TrafficDetail {
    pub cpu_seconds_per_operation: Option<f64>,
    pub latency: Latency,
    pub generator_busy: Option<f64>,
    pub replica: Option<ReplicaDetail>,
}

/// What all the rows of a group are run with.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub duration: Duration,
    pub cores: &'a Cores,
    /// The folder that holds redis-benchmark.
    pub references: Option<&'a Path>,
}

pub struct Sampler<'a> {
    pub measure: Measure,
    setting: Setting<'a>,
    /// Encoded once for all servers and rounds.
    requests: OnceCell<Requests>,
}

impl<'a> Sampler<'a> {
    pub fn new(measure: Measure, setting: Setting<'a>) -> Self {
        Self { measure, setting, requests: OnceCell::new() }
    }

    /// The server must hold the measure's `shared_data`, or be fresh if there is none. `replica` is
    /// a second server, for a measure that `needs_replica`.
    pub fn sample(&self, server: Endpoint, replica: Option<Endpoint>) -> Result<Sample> {
        let Setting { duration, cores, references } = self.setting;
        let attach = || Link::attach(server, replica.context("this row needs --replica-port")?);
        let figure = match self.measure {
            Measure::Traffic(traffic, figure) => {
                return self.traffic(server, traffic, figure, None);
            }
            Measure::Replicated(traffic) => {
                return self.traffic(server, traffic, Figure::PerCpuSecond, Some(attach()?));
            }
            Measure::App(app, _) => return apps::measure(server, app, duration, &cores.generator),
            Measure::Stock(test) => {
                let references = references.context("this row needs --references")?;
                return stock::measure(server, test, duration, cores, references);
            }
            Measure::FullSync(_) => attach()?.full_sync.as_secs_f64(),
            Measure::IdleCpu(_) => idle_cpu(server, duration)?,
            Measure::BytesPerItem(data) => bytes_per_item(server, data)?,
            Measure::Save(traffic, figure) => {
                let writes = self.requests.get_or_init(|| Requests::encode(traffic));
                saving::measure(server, writes, &cores.generator, figure)?
            }
            Measure::HitRate => cache::hit_rate(server)?,
            Measure::PeakResident => cache::peak_resident(server)?,
            Measure::Restart(_) => bail!("only `compare` can restart a server"),
            Measure::Pause(job) => {
                let core = cores.generator[0];
                let probe =
                    move || core.enter().and_then(|()| pause::longest_gap(server.port, job));
                thread::spawn(probe).join().expect("a panic aborts")?.as_secs_f64()
            }
        };
        Ok(Sample { figure, traffic: None })
    }

    fn traffic(
        &self,
        server: Endpoint,
        traffic: Traffic,
        figure: Figure,
        mut link: Option<Link>,
    ) -> Result<Sample> {
        let Setting { duration, cores, .. } = self.setting;
        let requests = self.requests.get_or_init(|| Requests::encode(traffic));
        let mut generator = Generator::connect(server.port, requests, &cores.generator)?;
        generator.run(duration / 10)?;
        link.as_mut().map(Link::await_level).transpose()?;
        let cpu = server.start_cpu_clock()?;
        let (Run { operations, elapsed, latency, busy }, replica) = match link.as_mut() {
            None => (generator.run(duration)?, None),
            Some(link) => {
                let (run, replica) = link.follow(cores.generator[0], || generator.run(duration))?;
                (run, Some(replica))
            }
        };
        let cpu_seconds_per_operation = cpu.seconds_per(operations)?;
        let figure = match figure {
            Figure::PerSecond => operations as f64 / elapsed.as_secs_f64(),
            Figure::PerCpuSecond => {
                cpu_seconds_per_operation.context("this row needs --pid")?.recip()
            }
            Figure::RoundTrip => latency.p50,
        };
        let detail = TrafficDetail {
            cpu_seconds_per_operation,
            latency,
            generator_busy: Some(busy),
            replica,
        };
        Ok(Sample { figure, traffic: Some(detail) })
    }
}

fn idle_cpu(server: Endpoint, duration: Duration) -> Result<f64> {
    thread::sleep(SETTLE);
    let (before, start) = (server.cpu_time()?, Instant::now());
    thread::sleep(duration);
    Ok(server.cpu_time()?.saturating_sub(before).div_duration_f64(start.elapsed()))
}

fn bytes_per_item(server: Endpoint, data: &Data) -> Result<f64> {
    thread::sleep(SETTLE);
    let before = server.resident_bytes()?;
    Client::connect(server.port)?.load(data)?;
    thread::sleep(SETTLE);
    Ok(server.resident_bytes()?.saturating_sub(before) as f64 / data.size as f64)
}

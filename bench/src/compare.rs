//! Runs a group's rows on its servers, which take turns so that a drifting machine favours none.
//!
//! Neighbouring rows with the same data set share loaded servers. A server that fails a row is
//! replaced, because its data may be damaged.

use std::iter::{once, repeat};

use anyhow::Result;

use crate::client::Client;
use crate::cores::Cores;
use crate::measure::{Sample, Sampler, Setting};
use crate::report;
use crate::rows::{Data, Measure, Row};
use crate::server::{Contender, Server};

/// One server's rounds of one row.
pub type Outcome = Result<Vec<Sample>>;

pub struct Comparison<'a> {
    seats: Vec<Seat<'a>>,
    setting: Setting<'a>,
    rounds: usize,
}

struct Seat<'a> {
    contender: &'a Contender,
    loaded: Option<(Server, &'static Data)>,
}

impl<'a> Comparison<'a> {
    pub fn new(lineup: &'a [Contender], setting: Setting<'a>, rounds: usize) -> Self {
        let seats = lineup.iter().map(|contender| Seat { contender, loaded: None }).collect();
        Self { seats, setting, rounds }
    }

    /// Returns an outcome for each contender.
    pub fn run(&mut self, row: &Row) -> Vec<Outcome> {
        let sampler = Sampler::new(row.measure, self.setting);
        let baseline = row.baseline.map(|measure| Sampler::new(measure, self.setting));
        let samplers = || once(&sampler).chain(repeat(baseline.as_ref().unwrap_or(&sampler)));
        for (seat, sampler) in self.seats.iter_mut().zip(samplers()) {
            let data = sampler.measure.shared_data();
            seat.loaded.take_if(|(_, held)| Some(*held) != data || !row.directives.is_empty());
        }
        // Memory use does not depend on what else the machine is doing.
        let rounds = match row.measure {
            Measure::BytesPerItem(_) | Measure::HitRate | Measure::PeakResident => 1,
            _ => self.rounds,
        };
        let mut outcomes: Vec<Outcome> = self.seats.iter().map(|_| Ok(Vec::new())).collect();
        for round in 1..=rounds {
            for ((seat, outcome), sampler) in
                self.seats.iter_mut().zip(&mut outcomes).zip(samplers())
            {
                let Ok(samples) = outcome else { continue };
                eprint!("  round {round}/{rounds}  {:<10}  ", seat.contender.name);
                match seat.sample(sampler, row, self.setting.cores) {
                    Ok(sample) => {
                        eprintln!("{}", report::sample(row, &sample));
                        samples.push(sample);
                    }
                    Err(error) => {
                        eprintln!("failed: {error:#}");
                        *outcome = Err(error);
                    }
                }
            }
        }
        outcomes
    }
}

impl Seat<'_> {
    fn sample(&mut self, sampler: &Sampler, row: &Row, cores: &Cores) -> Result<Sample> {
        let data = sampler.measure.shared_data();
        let contender = row
            .directives
            .iter()
            .fold(self.contender.clone(), |it, (name, value)| it.with(name, value));
        let (mut server, to_load) = match self.loaded.take() {
            Some((server, _)) => (server, None),
            None => (Server::start(&contender, cores.server.clone())?, data),
        };
        let endpoint = server.endpoint;
        let start_replica = || Server::start(&contender, cores.replica.clone());
        let mut replica = row.measure.needs_replica().then(start_replica).transpose()?;
        let sample = to_load
            .map_or(Ok(()), |data| Client::connect(endpoint.port)?.load(data))
            .and_then(|()| match row.measure {
                Measure::Restart(_) => {
                    Ok(Sample { figure: server.restart()?.as_secs_f64(), traffic: None })
                }
                _ => sampler.sample(endpoint, replica.as_ref().map(|it| it.endpoint)),
            });
        // A crash explains a failure better than the broken connection does.
        server.check_alive()?;
        replica.as_mut().map(Server::check_alive).transpose()?;
        if sample.is_ok() && row.directives.is_empty() {
            self.loaded = data.map(|data| (server, data));
        }
        sample
    }
}

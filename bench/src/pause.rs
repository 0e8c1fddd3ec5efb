//! The longest time that a server leaves a client unanswered while it does a large job.
//!
//! One thread both causes the job and probes, so that the two never compete for the generator's
//! core. The result is the longest gap between two replies to the probe, which includes whatever
//! the machine itself adds: `Job::Idle` measures that alone.

use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};

use crate::client::{Client, LOAD_PIPELINE_BYTES};
use crate::rows::{Data, Job};
use crate::template::Template;

/// How long the probe goes on after the job's last visible effect, while memory is given back.
const AFTERMATH: Duration = Duration::from_secs(3);
const EXPIRY_LIMIT: Duration = Duration::from_secs(120);
/// Small enough that waiting behind one pipeline is no pause.
const GROWTH_PIPELINE_BYTES: usize = 8 * 1024;

pub fn longest_gap(port: u16, job: Job) -> Result<Duration> {
    let mut client = Client::connect(port)?;
    match job {
        Job::Idle => Probe::start(port)?.finish(),
        Job::Load(data) => {
            let (times, operation) = data.fill[0];
            let mut template = Template::in_order(operation, data.size);
            let mut probe = Probe::start(port)?;
            client.repeat(&mut template, times, GROWTH_PIPELINE_BYTES, || probe.ask().map(drop))?;
            probe.finish()
        }
        Job::Expire(data) => {
            expire_together(&mut client, data)?;
            let start = Instant::now();
            let mut probe = Probe::start(port)?;
            while probe.ask()? == Keys::Some {
                ensure!(
                    start.elapsed() < EXPIRY_LIMIT,
                    "expired keys remain after {EXPIRY_LIMIT:?}"
                );
            }
            probe.finish()
        }
        Job::Command(data, command) => {
            client.load(data)?;
            let probe = Probe::start(port)?;
            client.call(command)?;
            probe.finish()
        }
    }
}

/// Loads the keys, gives them all one deadline, and returns just before it.
fn expire_together(client: &mut Client, data: &Data) -> Result<()> {
    let start = Instant::now();
    client.load(data)?;
    // Setting the deadlines takes about as long as loading did.
    let deadline = SystemTime::now() + start.elapsed() * 2;
    let millis = deadline.duration_since(SystemTime::UNIX_EPOCH)?.as_millis();
    let mut template = Template::in_order(&format!("PEXPIREAT key:{{i}} {millis}"), data.size);
    client.repeat(&mut template, data.size, LOAD_PIPELINE_BYTES, || Ok(()))?;
    let wait = (deadline - Duration::from_millis(100)).duration_since(SystemTime::now());
    ensure!(wait.is_ok(), "the deadline came before every key had it");
    thread::sleep(wait?);
    Ok(())
}

#[derive(PartialEq)]
enum Keys {
    None,
    Some,
}

/// Asks `DBSIZE`, which needs the shard's attention but expires no key by itself.
struct Probe {
    client: Client,
    answered_at: Instant,
    longest_gap: Duration,
}

impl Probe {
    fn start(port: u16) -> Result<Self> {
        let mut client = Client::connect(port)?;
        client.call("PING")?;
        Ok(Self { client, answered_at: Instant::now(), longest_gap: Duration::ZERO })
    }

    fn ask(&mut self) -> Result<Keys> {
        let keys = if self.client.call("DBSIZE")? == b":0\r\n" { Keys::None } else { Keys::Some };
        let now = Instant::now();
        self.longest_gap = self.longest_gap.max(now - self.answered_at);
        self.answered_at = now;
        Ok(keys)
    }

    fn finish(mut self) -> Result<Duration> {
        let end = Instant::now() + AFTERMATH;
        while self.answered_at < end {
            self.ask()?;
        }
        Ok(self.longest_gap)
    }
}

//! What a replica costs: the first copy of the data, and following a master under load.
//!
//! Invariant: a measurement begins and ends with the replica level with its master, on one
//! unbroken link, so no server gains by leaving work undone.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::client::{Client, wait_until};
use crate::cores::Core;
use crate::generator::Run;
use crate::server::Endpoint;

const ASK_EVERY: Duration = Duration::from_millis(25);

#[derive(Clone, Copy)]
pub struct ReplicaDetail {
    pub cpu_seconds_per_operation: Option<f64>,
    /// The most that it was behind, in seconds of the run's writes.
    pub greatest_lag: f64,
}

pub struct Link {
    master: Client,
    replica: Client,
    endpoint: Endpoint,
    /// From `REPLICAOF` until the link was up, with as many keys on both sides.
    pub full_sync: Duration,
}

impl Link {
    /// Empties the replica, and has it follow the master.
    pub fn attach(master: Endpoint, endpoint: Endpoint) -> Result<Self> {
        let follow = format!("REPLICAOF 127.0.0.1 {}", master.port);
        let mut master = Client::connect_sleeping(master.port)?;
        let mut replica = Client::connect_sleeping(endpoint.port)?;
        master.call("CONFIG SET repl-diskless-sync-delay 0")?;
        replica.call("REPLICAOF NO ONE")?;
        replica.call("FLUSHALL SYNC")?;
        let keys = master.call("DBSIZE")?.to_vec();
        let start = Instant::now();
        replica.call(&follow)?;
        wait_until("the replica has the master's keys", || {
            Ok(is_up(&mut replica)? && replica.call("DBSIZE")? == keys)
        })?;
        Ok(Self { master, replica, endpoint, full_sync: start.elapsed() })
    }

    pub fn await_level(&mut self) -> Result<u64> {
        let offset = self.master.number("replication", "master_repl_offset")?;
        wait_until("the replica has caught up", || Ok(self.applied()? >= offset))?;
        Ok(offset)
    }

    /// Watches from `core` while `traffic` runs, and waits until the replica has applied it all.
    pub fn follow(
        &mut self,
        core: Core,
        traffic: impl FnOnce() -> Result<Run>,
    ) -> Result<(Run, ReplicaDetail)> {
        let (start, syncs) = (self.await_level()?, self.syncs()?);
        let cpu = self.endpoint.start_cpu_clock()?;
        let has_ended = AtomicBool::new(false);
        let (run, lag_bytes) = thread::scope(|scope| {
            let watcher = scope.spawn(|| core.enter().and_then(|()| self.watch(&has_ended)));
            let run = traffic();
            has_ended.store(true, Relaxed);
            (run, watcher.join().expect("a panic aborts"))
        });
        let (run, lag_bytes) = (run?, lag_bytes?);
        let stream_bytes = self.await_level()? - start;
        ensure!(self.syncs()? == syncs, "the replica had to sync again");
        let detail = ReplicaDetail {
            cpu_seconds_per_operation: cpu.seconds_per(run.operations)?,
            greatest_lag: run.elapsed.as_secs_f64() * lag_bytes as f64 / stream_bytes as f64,
        };
        Ok((run, detail))
    }

    /// Returns the greatest lag in bytes. Asking the replica first can only overstate it.
    fn watch(&mut self, has_ended: &AtomicBool) -> Result<u64> {
        let mut greatest = 0;
        while !has_ended.load(Relaxed) {
            thread::sleep(ASK_EVERY);
            let applied = self.applied()?;
            let written = self.master.number("replication", "master_repl_offset")?;
            greatest = greatest.max(written.saturating_sub(applied));
        }
        Ok(greatest)
    }

    fn applied(&mut self) -> Result<u64> {
        ensure!(is_up(&mut self.replica)?, "the replica was dropped");
        self.replica.number("replication", "slave_repl_offset")
    }

    fn syncs(&mut self) -> Result<u64> {
        Ok(self.master.number("stats", "sync_full")?
            + self.master.number("stats", "sync_partial_ok")?)
    }
}

fn is_up(replica: &mut Client) -> Result<bool> {
    Ok(replica.info("replication", "master_link_status")? == "up")
}

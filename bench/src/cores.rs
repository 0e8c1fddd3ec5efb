//! Who runs on which core.
//!
//! Invariant: a pinned server and the generator never share a core.

use anyhow::{Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

pub struct Cores {
    pub server: Option<CpuSet>,
    /// One for each of the generator's threads.
    pub generator: Vec<Core>,
}

/// Where one of the generator's threads runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Core {
    /// The thread polls without sleeping: waking it would cost the server an interrupt per reply.
    Own(usize),
    /// The thread sleeps while it waits, to leave the core to the server.
    Shared,
}

impl Cores {
    /// The server gets the last cores, because the first tends to take the machine's interrupts.
    pub fn pinned(shards: usize, threads: usize) -> Result<Self> {
        let allowed = sched_getaffinity(None)?;
        let cores: Vec<usize> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
        ensure!(
            shards + threads <= cores.len(),
            "the server needs {shards} and the generator {threads} of only {} cores",
            cores.len()
        );
        Ok(Self {
            server: Some(set_of(&cores[cores.len() - shards..])),
            generator: cores[..threads].iter().copied().map(Core::Own).collect(),
        })
    }

    pub fn unpinned(threads: usize) -> Self {
        Self { server: None, generator: vec![Core::Shared; threads] }
    }
}

impl Core {
    /// Moves the calling thread there for good.
    pub fn enter(self) -> Result<()> {
        if let Self::Own(core) = self {
            sched_setaffinity(None, &set_of(&[core]))?;
        }
        Ok(())
    }
}

fn set_of(cores: &[usize]) -> CpuSet {
    let mut set = CpuSet::new();
    cores.iter().for_each(|&core| set.set(core));
    set
}

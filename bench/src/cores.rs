//! Who runs on which core.
//!
//! Invariant: a pinned server shares no CPU with the generator or a replica, and no physical core
//! either if the machine has enough.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// The CPUs of one process, or none to leave it to the scheduler.
pub type Cpus = Option<Vec<usize>>;

#[derive(Debug, PartialEq)]
pub struct Cores {
    pub server: Cpus,
    pub replica: Cpus,
    /// One for each of the generator's threads.
    pub generator: Vec<Core>,
}

/// Where one of the generator's threads runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Core {
    /// The thread polls without sleeping: waking it would cost the server an interrupt per reply.
    Own(usize),
    /// The thread sleeps while it waits, to leave this core to the replica.
    WithReplica(usize),
    /// The thread sleeps while it waits, to leave any core to the server.
    Shared,
}

/// What a group asks of the machine.
#[derive(Clone, Copy)]
pub struct Demand {
    pub shards: usize,
    /// None takes every CPU that is left.
    pub threads: Option<usize>,
    pub has_replica: bool,
}

impl Cores {
    pub fn pinned(demand: Demand) -> Result<Self> {
        Self::divide(physical_cores()?, demand)
    }

    pub fn unpinned(threads: usize) -> Self {
        Self { server: None, replica: None, generator: vec![Core::Shared; threads] }
    }

    /// The server gets the last cores, because the first tends to take the machine's interrupts.
    fn divide(mut cores: Vec<Vec<usize>>, demand: Demand) -> Result<Self> {
        let Demand { shards, threads, has_replica } = demand;
        let least_threads = threads.unwrap_or(1);
        let leaves_enough = |cores: &[Vec<usize>]| {
            cores.iter().rev().skip(shards).flatten().count() >= least_threads
        };
        if !leaves_enough(&cores) {
            cores = cores.into_iter().flatten().map(|cpu| vec![cpu]).collect();
        }
        ensure!(
            leaves_enough(&cores),
            "the server needs {shards} and the generator {least_threads} of only {} cores",
            cores.len()
        );
        let take = |cores: &mut Vec<Vec<usize>>| -> Vec<usize> {
            cores.drain(cores.len() - shards..).map(|siblings| siblings[0]).collect()
        };
        let server = take(&mut cores);
        let replica = (has_replica && leaves_enough(&cores)).then(|| take(&mut cores));
        // One CPU of every core comes before the second of any.
        let mut rest: Vec<_> =
            cores.into_iter().flat_map(|it| it.into_iter().enumerate()).collect();
        rest.sort_unstable();
        let rest: Vec<usize> = rest.into_iter().map(|(_, cpu)| cpu).collect();
        let is_crowded = has_replica && replica.is_none();
        let place = if is_crowded { Core::WithReplica } else { Core::Own };
        Ok(Self {
            server: Some(server),
            generator: rest[..threads.unwrap_or(rest.len())].iter().copied().map(place).collect(),
            replica: if is_crowded { Some(rest) } else { replica },
        })
    }

    /// For a program that takes the generator's place.
    pub fn of_generator(&self) -> Cpus {
        self.generator.iter().map(|core| core.cpu()).collect()
    }
}

impl Core {
    /// Moves the calling thread there for good.
    pub fn enter(self) -> Result<()> {
        Ok(self.cpu().map_or(Ok(()), |cpu| sched_setaffinity(None, &set_of(&[cpu])))?)
    }

    fn cpu(self) -> Option<usize> {
        match self {
            Self::Own(cpu) | Self::WithReplica(cpu) => Some(cpu),
            Self::Shared => None,
        }
    }
}

pub fn set_of(cpus: &[usize]) -> CpuSet {
    let mut set = CpuSet::new();
    cpus.iter().for_each(|&cpu| set.set(cpu));
    set
}

/// The CPUs that this process may use, grouped by the core whose hardware threads they are.
fn physical_cores() -> Result<Vec<Vec<usize>>> {
    let allowed = sched_getaffinity(None)?;
    let mut cores: BTreeMap<String, Vec<usize>> = BTreeMap::new();
    for cpu in (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)) {
        let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        cores.entry(fs::read_to_string(&path).unwrap_or(path)).or_default().push(cpu);
    }
    let mut cores: Vec<_> = cores.into_values().collect();
    cores.sort_unstable();
    Ok(cores)
}

#[cfg(test)]
mod tests {
    use super::Core::{Own, WithReplica};
    use super::*;

    fn divide(
        cores: &[&[usize]],
        shards: usize,
        threads: Option<usize>,
        replica: bool,
    ) -> Result<Cores> {
        let cores = cores.iter().map(|siblings| siblings.to_vec()).collect();
        Cores::divide(cores, Demand { shards, threads, has_replica: replica })
    }

    fn cores(server: &[usize], replica: &[usize], generator: &[Core]) -> Cores {
        let replica = (!replica.is_empty()).then(|| replica.to_vec());
        Cores { server: Some(server.to_vec()), replica, generator: generator.to_vec() }
    }

    #[test]
    fn the_server_has_whole_cores_and_the_generator_the_rest() {
        let four: &[&[usize]] = &[&[0, 4], &[1, 5], &[2, 6], &[3, 7]];
        let all_left = cores(&[2, 3], &[], &[0, 1, 4, 5].map(Own));
        assert_eq!(divide(four, 2, None, false).unwrap(), all_left);
        assert_eq!(divide(four, 1, Some(1), true).unwrap(), cores(&[3], &[2], &[Own(0)]));
        let by_thread = cores(&[2, 6, 3, 7], &[], &[0, 1, 4, 5].map(Own));
        assert_eq!(divide(four, 4, None, false).unwrap(), by_thread);
    }

    #[test]
    fn on_two_cpus_a_replica_shares_with_the_generator_and_never_the_server() {
        for two in [&[&[0][..], &[1]][..], &[&[0, 1]]] {
            assert_eq!(divide(two, 1, None, false).unwrap(), cores(&[1], &[], &[Own(0)]));
            assert_eq!(divide(two, 1, None, true).unwrap(), cores(&[1], &[0], &[WithReplica(0)]));
            assert!(divide(two, 2, None, false).is_err());
            assert!(divide(two, 1, Some(2), false).is_err());
        }
    }
}

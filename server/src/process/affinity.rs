//! Pins threads to CPUs, for `server-cpulist`.

use std::io;

use rustix::thread::{CpuSet, sched_setaffinity};

/// Lets the calling thread run only on `cpu`. Fails if the process may not use that CPU.
pub fn pin_current_thread(cpu: usize) -> io::Result<()> {
    if cpu >= CpuSet::MAX_CPU {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    let mut only = CpuSet::new();
    only.set(cpu);
    Ok(sched_setaffinity(None, &only)?)
}

#[cfg(test)]
mod tests {
    use rustix::thread::{sched_getaffinity, sched_getcpu};

    use super::*;

    #[test]
    fn a_pinned_thread_has_one_cpu() {
        let pinned = std::thread::spawn(|| {
            let cpu = sched_getcpu();
            pin_current_thread(cpu).unwrap();
            let allowed = sched_getaffinity(None).unwrap();
            assert!(allowed.is_set(cpu) && allowed.count() == 1);
            assert!(pin_current_thread(CpuSet::MAX_CPU).is_err());
        });
        pinned.join().unwrap();
    }
}

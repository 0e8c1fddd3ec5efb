//! The connections that `MIGRATE` keeps open, since resharding calls it for a few keys at a time.
//!
//! A step takes a link out while it uses it, so steps on other shards never wait for each other.
//! Invariant: a thread that closes idle links runs while any are kept.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};
use std::{io, thread};

use crate::config::Config;
use crate::lock;
use crate::outbound::Outbound;

const MAX_KEPT: usize = 64;
const MAX_IDLE: Duration = Duration::from_secs(10);

#[derive(PartialEq)]
pub(super) struct Target {
    pub host: String,
    pub port: u16,
    pub uses_tls: bool,
    /// A caller without credentials must not get the rights of one that had them.
    pub is_authenticated: bool,
}

pub(super) struct Link {
    pub outbound: Outbound,
    pub database: i64,
}

impl Link {
    pub fn open(target: &Target, config: &Config, timeout: Duration) -> io::Result<Self> {
        let outbound =
            Outbound::connect((&target.host, target.port), config, target.uses_tls, timeout)?;
        Ok(Self { outbound, database: 0 })
    }
}

#[derive(Default)]
pub struct Links(Mutex<Kept>);

#[derive(Default)]
struct Kept {
    /// Each with the moment at which it is closed, soonest first.
    idle: VecDeque<(Instant, Target, Link)>,
    has_closer: bool,
}

impl Links {
    pub fn count(&self) -> usize {
        self.lock().idle.len()
    }

    pub(super) fn take(&self, wanted: &Target, timeout: Duration) -> Option<Link> {
        let idle = &mut self.lock().idle;
        let (.., link) = idle.remove(idle.iter().rposition(|(_, target, _)| target == wanted)?)?;
        link.outbound.set_timeout(timeout).ok().map(|()| link)
    }

    pub(super) fn keep(&'static self, target: Target, link: Link) {
        let mut kept = self.lock();
        let closer = thread::Builder::new().name("migrate-links".into());
        kept.has_closer = kept.has_closer || closer.spawn(|| self.close_idle()).is_ok();
        if kept.idle.len() == MAX_KEPT {
            kept.idle.pop_front();
        }
        if kept.has_closer {
            kept.idle.push_back((Instant::now() + MAX_IDLE, target, link));
        }
    }

    fn close_idle(&self) {
        loop {
            let (mut kept, now) = (self.lock(), Instant::now());
            kept.idle.retain(|&(closing, ..)| closing > now);
            let Some(&(next, ..)) = kept.idle.front() else {
                kept.has_closer = false;
                return;
            };
            drop(kept);
            thread::sleep(next - now);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Kept> {
        lock(&self.0)
    }
}

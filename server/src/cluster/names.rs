//! Addresses for the host names that nodes announce. A thread of its own looks them up, so the bus never waits.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::lock;

const MAX_WAITING: usize = 64;
const MAX_KNOWN: usize = 1 << 16;

pub struct Names {
    known: Arc<Mutex<HashMap<String, IpAddr>>>,
    requests: SyncSender<String>,
}

impl Names {
    pub fn start() -> io::Result<Self> {
        let (requests, waiting) = mpsc::sync_channel::<String>(MAX_WAITING);
        let known = Arc::<Mutex<HashMap<_, _>>>::default();
        let shared = known.clone();
        thread::Builder::new().name("bus-names".into()).spawn(move || {
            for name in waiting {
                let addresses = (name.as_str(), 0).to_socket_addrs().into_iter().flatten();
                let Some(found) = addresses.min_by_key(SocketAddr::is_ipv6) else { continue };
                let mut known = lock(&shared);
                if known.len() == MAX_KNOWN {
                    known.clear();
                }
                known.insert(name, found.ip());
            }
        })?;
        Ok(Self { known, requests })
    }

    /// The address that `host` is, or last stood for. A name is also looked up afresh, for the next attempt.
    pub fn address_of(&self, host: String) -> Option<IpAddr> {
        host.parse().ok().or_else(|| {
            let known = lock(&self.known).get(&host).copied();
            // If too many wait, the next attempt asks again.
            let _ = self.requests.try_send(host);
            known
        })
    }
}

//! `maxmemory-clients`: one limit on all clients' buffers, kept by closing those that hold the most.

use std::cmp::Reverse;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicU64};

use crate::client::{Client, Traffic};
use crate::commands::Call;
use crate::config::{ClientsLimit, Config};
use crate::server::Server;

/// Redis's least, below which no command could be read.
const MIN_LIMIT_BYTES: usize = 128 * 1024;
/// Marks a client's charge once it was evicted.
const EVICTED: u64 = u64::MAX;

#[derive(Default)]
pub struct Clients {
    /// The sum of their charges.
    total: AtomicIsize,
    evicting: Mutex<()>,
    pub evicted: AtomicU64,
}

/// Zero for none.
#[inline]
pub fn limit(config: &Config) -> usize {
    let bytes = match config.maxmemory_clients {
        ClientsLimit::Bytes(bytes) => bytes,
        ClientsLimit::Percent(percent) => config.maxmemory / 100 * percent,
    };
    if bytes == 0 { 0 } else { bytes.max(MIN_LIMIT_BYTES) }
}

impl Clients {
    /// Sets what a client counts for.
    #[inline]
    pub fn charge(&self, client: &Client, bytes: usize) {
        let is_news = |old| (old != EVICTED && old != bytes as u64).then_some(bytes as u64);
        if let Ok(old) = client.traffic.charged_bytes.fetch_update(Relaxed, Relaxed, is_news) {
            self.total.fetch_add(bytes as isize - old as isize, Relaxed);
        }
    }
}

/// Follows a change of the limit, in an exclusive step. Without a limit, nobody was charged.
pub fn reconsider(call: &Call, limit: usize) {
    for client in &call.server.clients {
        let Traffic { buffered_bytes, unsent_bytes, .. } = &client.traffic;
        let buffers = (buffered_bytes.load(Relaxed) + unsent_bytes.load(Relaxed)) as usize;
        let bytes = call.with_session(&client, |session| {
            if !session.is_evictable() || limit == 0 { 0 } else { session.held_bytes() + buffers }
        });
        call.server.memory.clients.charge(&client, bytes);
    }
    enforce(call.server, limit);
}

/// `known_limit` is the caller's, which may be out of date.
pub fn enforce(server: &Server, known_limit: usize) {
    let clients = &server.memory.clients;
    let exceeds = |limit| limit > 0 && clients.total.load(Relaxed).max(0) as usize > limit;
    if !exceeds(known_limit) {
        return;
    }
    let Ok(_turn) = clients.evicting.try_lock() else { return };
    let limit = limit(&server.rules().config);
    let charged =
        server.clients.iter().map(|it| (it.traffic.charged_bytes.load(Relaxed), it.clone()));
    let mut charged: Vec<_> = charged.filter(|(bytes, _)| (1..EVICTED).contains(bytes)).collect();
    charged.sort_unstable_by_key(|(bytes, _)| Reverse(*bytes));
    for (_, client) in charged.iter().take_while(|_| exceeds(limit)) {
        let bytes = client.traffic.charged_bytes.swap(EVICTED, Relaxed);
        clients.total.fetch_sub(bytes as isize, Relaxed);
        clients.evicted.fetch_add(1, Relaxed);
        tracing::warn!(
            "Evicting client {}, which holds {bytes} bytes, for maxmemory-clients",
            client.id
        );
        server.hang_up(client);
    }
}

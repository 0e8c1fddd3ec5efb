//! Pub/sub. A channel routes like a key, and its shard counts its subscribers; patterns are counted
//! on every shard. So `PUBLISH` knows its exact count at once, and only has to leave a notice.
//! Which connections get the message is for their own workers to know.

mod events;
mod notices;

use std::collections::HashMap;

pub use notices::{Invalidation, Notice, Notices, Position, Stale, Subject};

use crate::patterns::PatternIndex;
use crate::store::KeyHasher;

/// The three ways to subscribe, each with names of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Channel,
    Pattern,
    ShardChannel,
}

/// Something for each channel and pattern that has subscribers.
pub struct Subscriptions<T> {
    channels: HashMap<Box<[u8]>, T, KeyHasher>,
    shard_channels: HashMap<Box<[u8]>, T, KeyHasher>,
    patterns: PatternIndex<T>,
}

impl<T: Default> Subscriptions<T> {
    pub fn new(hasher: &KeyHasher) -> Self {
        Self {
            channels: HashMap::with_hasher(hasher.clone()),
            shard_channels: HashMap::with_hasher(hasher.clone()),
            patterns: PatternIndex::new(hasher),
        }
    }

    /// Lets `change` at the entry for a name, and keeps the entry only if it answers true.
    pub fn update(&mut self, scope: Scope, name: &[u8], change: impl FnOnce(&mut T) -> bool) {
        let names = match scope {
            Scope::Channel => &mut self.channels,
            Scope::ShardChannel => &mut self.shard_channels,
            Scope::Pattern => {
                if !change(self.patterns.get_or_default(name)) {
                    self.patterns.remove(name);
                }
                return;
            }
        };
        if !change(names.entry(name.into()).or_default()) {
            names.remove(name);
            if names.len() < names.capacity() / 8 {
                names.shrink_to(names.len() * 2);
            }
        }
    }

    pub fn get(&self, scope: Scope, name: &[u8]) -> Option<&T> {
        match scope {
            Scope::Channel => self.channels.get(name),
            Scope::ShardChannel => self.shard_channels.get(name),
            Scope::Pattern => self.patterns.get(name),
        }
    }

    pub fn count(&self, scope: Scope) -> usize {
        match scope {
            Scope::Channel => self.channels.len(),
            Scope::ShardChannel => self.shard_channels.len(),
            Scope::Pattern => self.patterns.len(),
        }
    }

    /// The names of the plain channels, or of the shard channels.
    pub fn channels(&self, scope: Scope) -> impl Iterator<Item = &[u8]> {
        let names =
            if scope == Scope::ShardChannel { &self.shard_channels } else { &self.channels };
        names.keys().map(|name| &**name)
    }

    /// Visits what a message to this channel reaches: the channel's own entry, and then each pattern's.
    #[inline]
    pub fn reached(&self, scope: Scope, channel: &[u8], mut visit: impl FnMut(Option<&[u8]>, &T)) {
        if let Some(entry) = self.get(scope, channel) {
            visit(None, entry);
        }
        if scope == Scope::Channel && !self.patterns.is_empty() {
            self.patterns.for_each_match(channel, |pattern, entry| visit(Some(pattern), entry));
        }
    }
}

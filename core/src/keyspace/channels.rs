//! Channels, which live on shards as keys do, in no database.

use super::Keyspace;
use crate::pubsub::{Notices, Scope};

impl Keyspace<'_> {
    /// Publishes a message, and returns how many subscriptions it reaches.
    pub fn publish(&mut self, scope: Scope, channel: &[u8], payload: &[u8]) -> usize {
        let mut receivers = 0;
        self.shard_for(channel).subscribers.reached(scope, channel, |_, count| receivers += count);
        if receivers > 0 {
            self.notices.message(scope, channel, payload);
        }
        receivers
    }

    pub fn subscriber_count(&mut self, scope: Scope, channel: &[u8]) -> usize {
        self.shard_for(channel).subscribers.get(scope, channel).copied().unwrap_or(0)
    }

    /// Counts a subscriber in or out: on the channel's shard, or for a pattern on all that are lent.
    pub fn count_subscriber(&mut self, scope: Scope, name: &[u8], joins: bool) {
        let change = |count: &mut usize| {
            *count = if joins { *count + 1 } else { *count - 1 };
            *count > 0
        };
        match scope {
            Scope::Pattern => {
                self.shards_mut().for_each(|shard| shard.subscribers.update(scope, name, change))
            }
            _ => self.shard_for(name).subscribers.update(scope, name, change),
        }
    }

    /// What the steps so far have left for other connections.
    #[inline]
    pub fn notices(&mut self) -> &mut Notices {
        &mut self.notices
    }

    /// Goes on with the notices that an earlier keyspace of the same batch left, or leaves its own for a later one.
    #[inline]
    pub fn swap_notices(&mut self, notices: &mut Notices) {
        std::mem::swap(&mut self.notices, notices);
        self.notices.classes = self.settings.notify_keyspace_events;
        self.notices.effects.follow(self.settings);
    }
}

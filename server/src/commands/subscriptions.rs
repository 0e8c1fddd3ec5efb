//! Subscribing and unsubscribing. The session knows its own subscriptions, so it can confirm at once;
//! the batch puts the change, and with it the confirmation, in its place among the messages.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tutti_core::command::{Access, Channels, Flag, Keys};
use tutti_core::pubsub::Scope;
use tutti_core::resp::Request;

use super::Spec;
use super::prelude::*;
use crate::batch::{Flow, Subscription};
use crate::client::ReplyMode;
use crate::cluster::requests::routes;
use crate::cluster::routing::keeps_channel;
use crate::router::Router;

const JOINS: &[Flag] = &[DenyOom, PubSub, NoScript, Loading, Stale];
const LEAVES: &[Flag] = &[PubSub, NoScript, Loading, Stale];
const SHARD_CHANNELS: &[Keys] = &[Keys::from(1, &[Access::NotKey])];
pub const SCOPES: [Scope; 3] = [Scope::Channel, Scope::Pattern, Scope::ShardChannel];

pub const FAMILY: Family = Family {
    group: "pubsub",
    acl: &[],
    commands: &[
        Command::new(
            "subscribe",
            AtLeast(2),
            Routed(|router, request| join(router, request, Scope::Channel)),
        )
        .flags(JOINS)
        .channels(Channels::All)
        .syntax("channel...")
        .docs("2.0.0", "Listens to channels."),
        Command::new(
            "psubscribe",
            AtLeast(2),
            Routed(|router, request| join(router, request, Scope::Pattern)),
        )
        .flags(JOINS)
        .channels(Channels::Patterns)
        .syntax("pattern:pattern...")
        .docs("2.0.0", "Listens to the channels that match patterns."),
        Command::new(
            "ssubscribe",
            AtLeast(2),
            Routed(|router, request| join(router, request, Scope::ShardChannel)),
        )
        .flags(JOINS)
        .channels(Channels::All)
        .keys(SHARD_CHANNELS)
        .syntax("shardchannel...")
        .docs("7.0.0", "Listens to shard channels."),
        Command::new(
            "unsubscribe",
            AtLeast(1),
            Routed(|router, request| leave(router, request, Scope::Channel)),
        )
        .flags(LEAVES)
        .syntax("[channel...]")
        .docs("2.0.0", "Stops listening to channels, or to all."),
        Command::new(
            "punsubscribe",
            AtLeast(1),
            Routed(|router, request| leave(router, request, Scope::Pattern)),
        )
        .flags(LEAVES)
        .syntax("[pattern:pattern...]")
        .docs("2.0.0", "Stops listening to patterns, or to all."),
        Command::new(
            "sunsubscribe",
            AtLeast(1),
            Routed(|router, request| leave(router, request, Scope::ShardChannel)),
        )
        .flags(LEAVES)
        .keys(SHARD_CHANNELS)
        .syntax("[shardchannel...]")
        .docs("7.0.0", "Stops listening to shard channels, or to all."),
    ],
};

/// One connection's subscriptions.
#[derive(Default)]
pub struct Subscribed {
    /// By scope.
    names: [BTreeSet<Arc<[u8]>>; 3],
    total: usize,
    /// The connection was killed, so the shards do not count it, though its worker has yet to close it.
    pub is_written_off: bool,
}

impl Subscribed {
    #[inline]
    pub fn any(&self) -> bool {
        self.total > 0
    }

    pub fn total(&self) -> usize {
        self.total
    }

    pub fn count(&self, scope: Scope) -> usize {
        self.names[scope as usize].len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Scope, &[u8])> {
        let scopes = SCOPES.into_iter().zip(&self.names);
        scopes.flat_map(|(scope, names)| names.iter().map(move |name| (scope, &name[..])))
    }

    /// Takes it out of the counts of all shards, which `db` must have.
    pub fn write_off(&mut self, db: &mut Keyspace) {
        self.is_written_off = true;
        self.iter().for_each(|(scope, name)| db.count_subscriber(scope, name, false));
    }
}

/// What a RESP2 connection may still send once its replies can be mistaken for messages.
pub fn admit(spec: &Spec) -> Result {
    let name = spec.meta.name;
    if name.ends_with("subscribe") || matches!(name, "ping" | "quit" | "reset") {
        return Ok(());
    }
    Err(CommandError::formatted(format_args!(
        "ERR Can't execute '{name}': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context"
    )))
}

pub fn leave_all_silently(router: &mut Router) {
    for scope in SCOPES {
        while let Some(name) = router.session.subscriptions.names[scope as usize].first().cloned() {
            change(router, Subscription { scope, name, joins: false });
        }
    }
}

/// Ends the subscriptions to shard channels that another node serves, and tells the client so.
pub fn leave_moved_channels(router: &mut Router) {
    let (scope, names) = (Scope::ShardChannel, &router.session.subscriptions.names);
    let has_moved =
        |name: &&Arc<[u8]>| routes(router).is_some_and(|routes| !keeps_channel(routes, name));
    for name in names[scope as usize].iter().filter(has_moved).cloned().collect::<Vec<_>>() {
        change(router, Subscription { scope, name: name.clone(), joins: false });
        confirm(router, scope, Some(&name), false);
    }
}

fn join(router: &mut Router, request: Request, scope: Scope) -> Result<Flow> {
    if scope == Scope::ShardChannel && router.session.is_executing {
        return Err(CommandError::Fixed("ERR SSUBSCRIBE isn't allowed for a DENY BLOCKING client"));
    }
    let names = router.requests.args(request).from(1).map(Arc::from).collect();
    change_each(router, scope, names, true)
}

fn leave(router: &mut Router, request: Request, scope: Scope) -> Result<Flow> {
    let mut names: Vec<_> = router.requests.args(request).from(1).map(Arc::from).collect();
    if names.is_empty() {
        names.extend(router.session.subscriptions.names[scope as usize].iter().cloned());
    }
    change_each(router, scope, names, false)
}

fn change_each(
    router: &mut Router,
    scope: Scope,
    names: Vec<Arc<[u8]>>,
    joins: bool,
) -> Result<Flow> {
    // Confirmations are messages, which `CLIENT REPLY` does not silence.
    router.batch.unmute();
    if names.is_empty() {
        confirm(router, scope, None, joins);
    }
    for name in names {
        change(router, Subscription { scope, name: name.clone(), joins });
        confirm(router, scope, Some(&name), joins);
    }
    // The rest of a transaction may follow.
    if router.session.replies != ReplyMode::On {
        router.batch.mute();
    }
    Ok(Flow::Go)
}

fn change(router: &mut Router, change: Subscription) {
    let Subscribed { names, total, .. } = &mut router.session.subscriptions;
    let names = &mut names[change.scope as usize];
    if change.joins && names.insert(change.name.clone()) {
        *total += 1;
        // Before the batch is posted, so that every later batch sends its messages to this worker.
        router.server.workers[router.client.worker()].listeners.fetch_add(1, Relaxed);
    } else if !change.joins && names.remove(&change.name) {
        *total -= 1;
    } else {
        return;
    }
    router.batch.place_subscription(change, router.session);
}

fn confirm(router: &mut Router, scope: Scope, name: Option<&[u8]>, joins: bool) {
    let subscribed = &router.session.subscriptions;
    let shard_channels = subscribed.count(Scope::ShardChannel);
    let (words, count) = match scope {
        Scope::Channel => (["unsubscribe", "subscribe"], subscribed.total - shard_channels),
        Scope::Pattern => (["punsubscribe", "psubscribe"], subscribed.total - shard_channels),
        Scope::ShardChannel => (["sunsubscribe", "ssubscribe"], shard_channels),
    };
    router.reply(|reply| {
        reply.push(3);
        reply.bulk(words[usize::from(joins)]);
        reply.bulk_or_null(name);
        reply.count(count);
    });
}

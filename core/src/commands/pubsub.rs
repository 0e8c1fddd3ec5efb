//! Publishing, and asking about subscriptions. Subscribing changes a connection, so the server does that.

use super::prelude::*;
use crate::command::{Channels, Flag};
use crate::glob;
use crate::pubsub::Scope;

const ASKS: &[Flag] = &[PubSub, Loading, Stale];

pub const FAMILY: Family = Family {
    group: "pubsub",
    acl: &[],
    commands: &[
        Command::new(
            "publish",
            Exactly(3),
            Run::Keyed(|db, args, reply| publish(db, args, reply, Scope::Channel)),
        )
        .flags(&[PubSub, Loading, Stale, Fast])
        .properties(&[Property::MayReplicate])
        .channels(Channels::First)
        .key_finder(|_, visit| visit(1, &[NotKey]))
        .syntax("channel message")
        .docs("2.0.0", "Sends a message to a channel's subscribers, and counts them."),
        Command::new(
            "spublish",
            Exactly(3),
            Run::Keyed(|db, args, reply| publish(db, args, reply, Scope::ShardChannel)),
        )
        .flags(&[PubSub, Loading, Stale, Fast])
        .properties(&[Property::MayReplicate])
        .channels(Channels::First)
        .keys(&[Keys::at(1, &[NotKey])])
        .syntax("shardchannel:key message")
        .docs("7.0.0", "Sends a message to a shard channel's subscribers, and counts them."),
        Command::container("pubsub").docs("2.8.0", "Reports on subscriptions."),
        Command::new(
            "pubsub|channels",
            AtLeast(2),
            Run::Everywhere(|db, args, reply| channels(db, args, reply, Scope::Channel)),
        )
        .flags(ASKS)
        .syntax("[pattern:pattern]")
        .docs("2.8.0", "Lists the channels that have subscribers."),
        Command::new(
            "pubsub|shardchannels",
            AtLeast(2),
            Run::Everywhere(|db, args, reply| channels(db, args, reply, Scope::ShardChannel)),
        )
        .flags(ASKS)
        .syntax("[pattern:pattern]")
        .docs("7.0.0", "Lists the shard channels that have subscribers."),
        Command::new(
            "pubsub|numsub",
            AtLeast(2),
            Run::Everywhere(|db, args, reply| numsub(db, args, reply, Scope::Channel)),
        )
        .flags(ASKS)
        .syntax("[channel...]")
        .docs("2.8.0", "Counts the subscribers of each channel, leaving out patterns."),
        Command::new(
            "pubsub|shardnumsub",
            AtLeast(2),
            Run::Everywhere(|db, args, reply| numsub(db, args, reply, Scope::ShardChannel)),
        )
        .flags(ASKS)
        .syntax("[shardchannel...]")
        .docs("7.0.0", "Counts the subscribers of each shard channel."),
        Command::new("pubsub|numpat", Exactly(2), Run::Keyed(numpat))
            .flags(ASKS)
            .docs("2.8.0", "Counts the patterns that have subscribers."),
    ],
};

fn publish(db: &mut Keyspace, args: &Args, reply: &mut Reply, scope: Scope) -> Result {
    reply.count(db.publish(scope, args.bytes(1), args.bytes(2)));
    db.report_message(if scope == Scope::Channel { "PUBLISH" } else { "SPUBLISH" }, args);
    Ok(())
}

fn channels(db: &mut Keyspace, args: &Args, reply: &mut Reply, scope: Scope) -> Result {
    if args.len() > 3 {
        return Err(CommandError::misused_subcommand("PUBSUB", args.bytes(1)));
    }
    let names = db.shards().flat_map(|shard| shard.subscribers.channels(scope));
    let matches = |name: &&[u8]| args.get(2).is_none_or(|pattern| glob::matches(pattern, name));
    reply.bulks(names.filter(matches).collect::<Vec<_>>());
    Ok(())
}

fn numsub(db: &mut Keyspace, args: &Args, reply: &mut Reply, scope: Scope) -> Result {
    reply.array((args.len() - 2) * 2);
    for channel in args.from(2) {
        reply.bulk(channel);
        reply.count(db.subscriber_count(scope, channel));
    }
    Ok(())
}

fn numpat(db: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    reply.count(db.any_shard().subscribers.count(Scope::Pattern));
    Ok(())
}

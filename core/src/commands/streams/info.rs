//! `XINFO`: what a stream, its groups and their consumers hold.

use std::ops::Bound::Unbounded;

use super::*;
use crate::collections::stream::{Consumer, Producers};

pub const FAMILY: Family = family(&[
    Command::container("xinfo").docs("5.0.0", "Describes streams and who reads them."),
    Command::new("xinfo|stream", AtLeast(3), Run::Keyed(stream))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(2, &[RO, Read])])
        .syntax("key [FULL [COUNT count:int]]")
        .docs("5.0.0", "Describes a stream, in brief or with its entries and groups."),
    Command::new("xinfo|groups", Exactly(3), Run::Keyed(groups))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(2, &[RO, Read])])
        .syntax("key")
        .docs("5.0.0", "Tells how far each of a stream's groups has read."),
    Command::new("xinfo|consumers", Exactly(4), Run::Keyed(consumers))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(2, &[RO, Read])])
        .tips(&["nondeterministic_output"])
        .syntax("key group")
        .docs("5.0.0", "Tells how busy each of a group's consumers is."),
]);

/// How many items each list of `FULL` has, unless `COUNT` says otherwise.
const DEFAULT_LIMIT: usize = 10;

/// Writes a map's key, for its value to follow.
fn field<'r>(reply: &'r mut Reply, name: &str) -> &'r mut Reply {
    reply.bulk(name);
    reply
}

fn int_or_null(reply: &mut Reply, number: Option<i64>) {
    match number {
        Some(number) => reply.int(number),
        None => reply.null(),
    }
}

fn existing_stream<'d>(db: &'d mut Keyspace, args: &Args) -> Result<&'d Stream> {
    get_stream(db, args.bytes(2))?.ok_or(CommandError::NoSuchKey)
}

fn stream(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let stream = existing_stream(db, args)?;
    let limit = match args.len() {
        3 => None,
        4 if args.is(3, "full") => Some(DEFAULT_LIMIT),
        6 if args.is(3, "full") && args.is(4, "count") => match args.int(5)? {
            ..0 => Some(DEFAULT_LIMIT),
            count => Some(limit_of(count)),
        },
        _ => return Err(CommandError::misused_subcommand("XINFO", args.bytes(1))),
    };
    let log = &stream.log;
    let Some(limit) = limit else {
        reply_counters(reply, stream, 3);
        field(reply, "groups").count(stream.groups.len());
        for (name, entry) in [("first-entry", log.first()), ("last-entry", log.last())] {
            match entry {
                Some(entry) => reply_entry(field(reply, name), entry),
                None => field(reply, name).null(),
            }
        }
        return Ok(());
    };
    reply_counters(reply, stream, 2);
    reply_each(field(reply, "entries"), log.ascending(Id::ZERO).take(limit), reply_entry);
    field(reply, "groups").array(stream.groups.len());
    for (name, group) in stream.groups.iter() {
        reply_full_group(reply, name, group, log, limit);
    }
    Ok(())
}

/// Starts the map of a stream, which has `more` fields after these.
fn reply_counters(reply: &mut Reply, stream: &Stream, more: usize) {
    let (log, none) = (&stream.log, Producers::default());
    let producers = stream.producers.as_deref().unwrap_or(&none);
    reply.map(13 + more);
    field(reply, "length").count(log.len());
    field(reply, "radix-tree-keys").count(log.node_count());
    field(reply, "radix-tree-nodes").count(log.index_page_count());
    field(reply, "last-generated-id").bulk(log.last_id.text());
    field(reply, "max-deleted-entry-id").bulk(log.max_deleted_id.text());
    field(reply, "entries-added").int(log.entries_added as i64);
    field(reply, "recorded-first-entry-id").bulk(log.first_id().text());
    field(reply, "idmp-duration").int(stream.retention.seconds.into());
    field(reply, "idmp-maxsize").int(stream.retention.tokens.into());
    field(reply, "pids-tracked").count(producers.count());
    field(reply, "iids-tracked").count(producers.token_count());
    field(reply, "iids-added").int(producers.tokens_added as i64);
    field(reply, "iids-duplicates").int(producers.duplicates as i64);
}

fn reply_progress(reply: &mut Reply, group: &Group, log: &Log) {
    field(reply, "last-delivered-id").bulk(group.last_delivered.text());
    int_or_null(field(reply, "entries-read"), group.entries_read.map(|read| read as i64));
    int_or_null(field(reply, "lag"), group.lag(log));
}

fn reply_full_group(reply: &mut Reply, name: &[u8], group: &Group, log: &Log, limit: usize) {
    let (pending, consumers) = (group.pending(), group.consumers());
    let owned: usize = consumers.iter().map(|(_, consumer)| consumer.pending_count()).sum();
    reply.map(8);
    field(reply, "name").bulk(name);
    reply_progress(reply, group, log);
    field(reply, "pel-count").count(pending.len());
    field(reply, "nacked-count").count(pending.len() - owned);
    field(reply, "pending").array(pending.len().min(limit));
    for (id, delivery) in pending.iter().take(limit) {
        reply_delivery(reply, *id, delivery, delivery.at());
    }
    field(reply, "consumers").array(consumers.len());
    for (name, consumer) in consumers.iter() {
        reply_full_consumer(reply, name, consumer, group, limit);
    }
}

fn reply_full_consumer(
    reply: &mut Reply,
    name: &[u8],
    consumer: &Consumer,
    group: &Group,
    limit: usize,
) {
    reply.map(5);
    field(reply, "name").bulk(name);
    field(reply, "seen-time").int(consumer.seen_at);
    field(reply, "active-time").int(consumer.active_at.unwrap_or(-1));
    field(reply, "pel-count").count(consumer.pending_count());
    field(reply, "pending").array(consumer.pending_count().min(limit));
    for (id, delivery) in group.pending_of(consumer, Unbounded).take(limit) {
        reply.array(3);
        reply.bulk(id.text());
        reply.int(delivery.at());
        reply.int(delivery.count);
    }
}

fn groups(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let stream = existing_stream(db, args)?;
    reply.array(stream.groups.len());
    for (name, group) in stream.groups.iter() {
        reply.map(6);
        field(reply, "name").bulk(name);
        field(reply, "consumers").count(group.consumers().len());
        field(reply, "pending").count(group.pending().len());
        reply_progress(reply, group, &stream.log);
    }
    Ok(())
}

fn consumers(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let now = db.now();
    let since = |moment: Millis| (now - moment).max(0);
    let group = existing_stream(db, args)?.groups.get(args.bytes(3));
    let consumers = group.ok_or_else(|| no_group(args))?.consumers();
    reply.array(consumers.len());
    for (name, consumer) in consumers.iter() {
        reply.map(4);
        field(reply, "name").bulk(name);
        field(reply, "pending").count(consumer.pending_count());
        field(reply, "idle").int(since(consumer.seen_at));
        field(reply, "inactive").int(consumer.active_at.map_or(-1, since));
    }
    Ok(())
}

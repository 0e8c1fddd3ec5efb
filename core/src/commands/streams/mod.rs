//! Stream commands, and what they share: finding a stream or a group, and replying with entries.

pub mod acknowledging;
pub mod adding;
pub mod claiming;
pub mod deleting;
mod effects;
pub mod groups;
mod ids;
pub mod info;
pub mod metadata;
pub mod ranges;
pub mod reading;
pub mod trimming;
mod visit;

use self::effects::report_stream;
use super::prelude::*;
use crate::Millis;
use crate::collections::stream::{Delivery, Group, Id, Log, Retention, Stream, StreamEntry};
use crate::keyspace::Entry;
use crate::settings::Settings;

const fn family(commands: &'static [Command]) -> Family {
    Family { group: "stream", acl: &[Category::Stream], commands }
}

fn get_stream<'d>(db: &'d mut Keyspace, key: &[u8]) -> Result<Option<&'d Stream>> {
    Ok(db.get_as(key, Kind::Stream)?.and_then(|value| value.object()))
}

fn create_stream(entry: &mut Entry, settings: &Settings) {
    let retention = Retention::default_of(settings);
    entry.put(Content::object(Stream::new(retention)), Ttl::Clear);
}

/// What a command did to a stream.
enum Outcome {
    Unchanged,
    Changed(Event),
}

impl Outcome {
    fn of(is_changed: bool, event: Event) -> Self {
        if is_changed { Self::Changed(event) } else { Self::Unchanged }
    }

    /// A change of a group's progress or pending list, which has no event.
    fn quiet(is_changed: bool) -> Self {
        Self::of(is_changed, Event::Bookkeeping)
    }
}

/// Lets `change` work on the stream of a key, if there is one, and reports what it says it did.
#[inline]
fn change_stream(
    mut entry: Entry,
    change: impl FnOnce(Option<&mut Stream>) -> Result<Outcome>,
) -> Result {
    let outcome = change(entry.object_mut());
    entry.unchanged();
    if let Outcome::Changed(event) = outcome? {
        entry.also(event);
    }
    Ok(())
}

#[inline]
fn hold<'e>(db: &'e mut Keyspace, key: &'e [u8]) -> Result<Entry<'e>> {
    db.edit(key, Kind::Stream, Event::Unannounced)
}

/// As [`hold`], for the commands whose lookups count as hits and misses.
#[inline]
fn hold_counted<'e>(db: &'e mut Keyspace, key: &'e [u8]) -> Result<Entry<'e>> {
    let mut entry = db.overwrite(key, Kind::Stream, Event::Unannounced);
    entry.read_as(Kind::Stream)?;
    Ok(entry)
}

/// The group that argument 2 names, with the entries that it reads.
fn named_group<'s>(
    stream: Option<&'s mut Stream>,
    args: &Args,
) -> Result<(&'s mut Group, &'s Log)> {
    let found =
        stream.and_then(|stream| Some((stream.groups.get_mut(args.bytes(2))?, &stream.log)));
    found.ok_or_else(|| no_key_or_group(args.bytes(1), args.bytes(2), b""))
}

fn no_key_or_group(key: &[u8], group: &[u8], context: &[u8]) -> CommandError {
    let pieces = [b"NOGROUP No such key '", key, b"' or consumer group '", group, b"'", context];
    CommandError::quoting(&pieces)
}

/// For the subcommands, whose key and group are their arguments 2 and 3.
fn no_group(args: &Args) -> CommandError {
    let (key, group) = (args.bytes(2), args.bytes(3));
    let pieces = [b"NOGROUP No such consumer group '", group, b"' for key name '", key, b"'"];
    CommandError::quoting(&pieces)
}

/// A count of entries, where none above zero means all.
fn limit_of(count: i64) -> usize {
    if count > 0 { count as usize } else { usize::MAX }
}

/// Replies with an array whose length is known once `write` has written it, and returns that length.
#[inline]
fn reply_array(reply: &mut Reply, write: impl FnOnce(&mut Reply) -> usize) -> usize {
    let mark = reply.mark();
    let len = write(reply);
    reply.insert_at(mark, |reply| reply.array(len));
    len
}

#[inline]
fn reply_each<T>(
    reply: &mut Reply,
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(&mut Reply, T),
) -> usize {
    reply_array(reply, |reply| items.map(|item| write(reply, item)).count())
}

#[inline]
fn reply_entry(reply: &mut Reply, entry: StreamEntry) {
    reply.array(2);
    reply_id_and_fields(reply, entry);
}

#[inline]
fn reply_id_and_fields(reply: &mut Reply, entry: StreamEntry) {
    reply.bulk(entry.id.text());
    reply.array(entry.field_count() * 2);
    entry.for_each_field(|name, value| {
        reply.bulk(name);
        reply.bulk(value);
    });
}

/// A pending entry. `time` is when it was delivered, or how long ago.
fn reply_delivery(reply: &mut Reply, id: Id, delivery: &Delivery, time: Millis) {
    reply.array(4);
    reply.bulk(id.text());
    reply.bulk(delivery.owner.as_deref().unwrap_or_default());
    reply.int(time);
    reply.int(delivery.count);
}

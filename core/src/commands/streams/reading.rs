//! Reading the entries that are new to a client or to a group, and waiting for them.

use std::ops::Bound::Excluded;
use std::ops::Range;

use super::effects::Progress;
use super::visit::{Visit, reporting_deeds};
use super::*;
use crate::command::{Access, Begin, Find};
use crate::commands::timeout::deadline_in_millis;
use crate::keyspace::Wait;

pub const FAMILY: Family = family(&[
    Command::new("xread", AtLeast(4), Run::Keyed(xread))
        .flags(&[ReadOnly, Blocking])
        .properties(&[Property::BlocksOnRequest])
        .keys(&[keys_after_streams(1)])
        .key_finder(find_keys)
        .syntax("[COUNT count:int] [BLOCK milliseconds:int] STREAMS key... id...")
        .docs("5.0.0", "Reads what follows an ID in each of several streams, and can wait for it."),
    Command::new("xreadgroup", AtLeast(7), Run::Keyed(xreadgroup))
        .flags(&[Write, Blocking])
        .properties(&[Property::BlocksOnRequest])
        .keys(&[keys_after_streams(4)])
        .key_finder(find_keys)
        .syntax(
            "GROUP group consumer [COUNT count:int] [BLOCK milliseconds:int] \
             [CLAIM min-idle-time:int] [NOACK] STREAMS key... id...",
        )
        .docs("5.0.0", "Hands a consumer new entries, or its pending ones again, and can wait."),
]);

const NO_GROUP_OPTION: CommandError =
    CommandError::Fixed("ERR Missing GROUP option for XREADGROUP");
const BAD_IDLE: CommandError =
    CommandError::Fixed("ERR min-idle-time is not an integer or out of range");
const NEGATIVE_IDLE: CommandError =
    CommandError::Fixed("ERR min-idle-time must be a positive integer");
const UNBALANCED_READ: CommandError = CommandError::Fixed(
    "ERR Unbalanced 'xread' list of streams: for each stream key an ID, '+', or '$' must be \
     specified.",
);
const UNBALANCED_GROUP_READ: CommandError = CommandError::Fixed(
    "ERR Unbalanced 'xreadgroup' list of streams: for each stream key an ID or '>' must be \
     specified.",
);
const NEW_WITHOUT_GROUP: CommandError = CommandError::Fixed(
    "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> \
     <consumer> option.",
);

fn only_for_groups(option: &str) -> CommandError {
    CommandError::formatted(format!(
        "ERR The {option} option is only supported by XREADGROUP. You called XREAD instead."
    ))
}

fn meaningless_in_group(id: char) -> CommandError {
    CommandError::formatted(format!(
        "ERR The {id} ID is meaningless in the context of XREADGROUP: you want to read the history \
         of this consumer by specifying a proper ID, or use the > ID to get new messages. The {id} \
         ID would just return an empty result set."
    ))
}

const fn keys_after_streams(from: usize) -> Keys {
    let find = Find::Range { last: -1, step: 1, limit: 2 };
    Keys { begin: Begin::Keyword("STREAMS", from), find, access: &[RO, Read] }
}

/// Steps over the options, since a group or a consumer may be called `STREAMS`.
fn find_keys(args: &Args, visit: &mut dyn FnMut(usize, &'static [Access])) {
    let mut index = 1;
    while index < args.len() && !args.is(index, "streams") {
        index += args.one_of(index, &[("group", 3), ("noack", 1)]).unwrap_or(2);
    }
    key_indexes(args, index).into_iter().flatten().for_each(|key| visit(key, &[RO, Read]));
}

/// The first half of what follows `STREAMS`. The second half is their IDs.
fn key_indexes(args: &Args, keyword: usize) -> Option<Range<usize>> {
    let following = args.len().checked_sub(keyword + 1)?;
    following.is_multiple_of(2).then(|| keyword + 1..keyword + 1 + following / 2)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reader {
    Alone,
    InGroup,
}

#[derive(Default)]
struct ReadOptions<'a> {
    keys: Range<usize>,
    limit: usize,
    blocks: bool,
    deadline: Option<Millis>,
    group_and_consumer: Option<(&'a [u8], &'a [u8])>,
    no_ack: bool,
    claim_min_idle: Option<Millis>,
}

impl<'a> ReadOptions<'a> {
    fn parse(args: &Args<'a>, reader: Reader, now: Millis) -> Result<Self> {
        let (mut options, mut index) = (Self { limit: usize::MAX, ..Self::default() }, 1);
        let needs_group = |option| match reader {
            Reader::Alone => Err(only_for_groups(option)),
            Reader::InGroup => Ok(()),
        };
        loop {
            let is = |option, values| args.is_option(index, option, values);
            index += if is("streams", 1) {
                break;
            } else if is("count", 1) {
                options.limit = limit_of(args.int(index + 1)?);
                2
            } else if is("block", 1) {
                options.deadline = deadline_in_millis(args, index + 1, now)?;
                options.blocks = true;
                2
            } else if is("group", 2) {
                needs_group("GROUP")?;
                options.group_and_consumer = Some((args.bytes(index + 1), args.bytes(index + 2)));
                3
            } else if is("noack", 0) {
                needs_group("NOACK")?;
                options.no_ack = true;
                1
            } else if is("claim", 1) {
                needs_group("CLAIM")?;
                match args.int(index + 1).or(Err(BAD_IDLE))? {
                    ..0 => return Err(NEGATIVE_IDLE),
                    min_idle => options.claim_min_idle = Some(min_idle),
                }
                2
            } else {
                return Err(CommandError::Syntax);
            };
        }
        options.keys = key_indexes(args, index).ok_or(match reader {
            Reader::Alone => UNBALANCED_READ,
            Reader::InGroup => UNBALANCED_GROUP_READ,
        })?;
        Ok(options)
    }

    /// Each key, with the index of its ID.
    fn streams(&self, args: &Args<'a>) -> impl Iterator<Item = (&'a [u8], usize)> + use<'a> {
        args.from(self.keys.start).zip(self.keys.end..args.len())
    }

    fn wait(&self) -> Wait {
        Wait::new(self.keys.clone(), Kind::Stream, self.deadline)
    }
}

/// The reply to a read: a part for each stream that has something to say.
struct Parts {
    start: usize,
    count: usize,
}

impl Parts {
    fn new(reply: &Reply) -> Self {
        Self { start: reply.mark(), count: 0 }
    }

    /// Adds the array that `write` encodes, unless it then says no.
    fn add(&mut self, reply: &mut Reply, key: &[u8], write: impl FnOnce(&mut Reply) -> bool) {
        let mark = reply.mark();
        if !reply.is_resp3() {
            reply.array(2);
        }
        reply.bulk(key);
        if write(reply) {
            self.count += 1;
        } else {
            reply.rope.truncate(mark);
        }
    }

    fn finish(self, reply: &mut Reply) {
        match self.count {
            0 => reply.null_array(),
            count if reply.is_resp3() => reply.insert_at(self.start, |reply| reply.map(count)),
            count => reply.insert_at(self.start, |reply| reply.array(count)),
        }
    }
}

fn xread(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let options = ReadOptions::parse(args, Reader::Alone, db.now())?;
    let (mut parts, mut pinned, mut missing) = (Parts::new(reply), Vec::new(), Vec::new());
    for (key, id_index) in options.streams(args) {
        let log = get_stream(db, key)?.map(|stream| &stream.log);
        if log.is_none() {
            missing.push(key);
        }
        let after = match args.bytes(id_index) {
            b">" => return Err(NEW_WITHOUT_GROUP),
            b"+" => log.and_then(Log::last).and_then(|last| last.id.previous()).unwrap_or(Id::MAX),
            b"$" => {
                let last_id = log.map_or(Id::ZERO, |log| log.last_id);
                if options.blocks {
                    pinned.push((id_index, last_id.text().as_ref().to_vec()));
                }
                last_id
            }
            id => ids::exact(id)?,
        };
        if let Some(log) = log.filter(|log| log.last_id > after) {
            let entries = log.after(after).take(options.limit);
            parts.add(reply, key, |reply| reply_each(reply, entries, reply_entry) > 0);
        }
    }
    // Redis looks twice, and tells of each miss.
    missing.into_iter().for_each(|key| _ = db.get(key));
    if parts.count == 0 && options.blocks {
        return Err(Wait { pinned, ..options.wait() }.into());
    }
    parts.finish(reply);
    Ok(())
}

/// The ID after which a consumer wants its pending entries again, or none if it wants new ones.
fn parse_history_start(text: &[u8]) -> Result<Option<Id>> {
    match *text {
        [b'>'] => Ok(None),
        [id @ (b'$' | b'+')] => Err(meaningless_in_group(id.into())),
        // Redis spells `>` as the greatest ID.
        _ => ids::exact(text).map(|id| Some(id).filter(|&id| id != Id::MAX)),
    }
}

fn xreadgroup(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (now, may_block) = (db.now(), db.may_block());
    let options = ReadOptions::parse(args, Reader::InGroup, now)?;
    let (group, consumer) = options.group_and_consumer.ok_or(NO_GROUP_OPTION)?;
    for (key, id_index) in options.streams(args) {
        if get_stream(db, key)?.and_then(|stream| stream.groups.get(group)).is_none() {
            return Err(no_key_or_group(key, group, b" in XREADGROUP with GROUP option"));
        }
        parse_history_start(args.bytes(id_index))?;
    }
    let mut parts = Parts::new(reply);
    for (key, id_index) in options.streams(args) {
        reporting_deeds(db, [key, group, consumer], |db, deeds| {
            change_stream(hold(db, key)?, |stream| {
                let stream = stream.expect("the stream was checked");
                let group = stream.groups.get_mut(group).expect("the group was checked");
                let (mut visit, log) = (Visit::new(group, consumer, now, deeds), &stream.log);
                let (history_start, mut sent) = (parse_history_start(args.bytes(id_index))?, 0);
                parts.add(reply, key, |reply| {
                    sent = reply_array(reply, |reply| match history_start {
                        Some(after) => visit.send_history(log, after, options.limit, reply),
                        None => visit.send_new(log, &options, reply),
                    });
                    sent > 0 || history_start.is_some()
                });
                // As in Redis, reading history is no change, though it counts deliveries.
                let outcome = visit.outcome(sent > 0 && history_start.is_none());
                if let Some(min_idle) = options.claim_min_idle
                    && (parts.count == 0 && options.blocks && may_block)
                    && let Some(delivered_at) = visit.group.first_delivery_after(now - min_idle)
                {
                    stream.wake_readers_at(delivered_at.saturating_add(min_idle));
                }
                Ok(outcome)
            })
        })?;
    }
    if parts.count == 0 && options.blocks {
        return Err(Wait { even_if_gone: true, ..options.wait() }.into());
    }
    parts.finish(reply);
    Ok(())
}

/// Each of these writes entries, and returns how many.
impl Visit<'_> {
    fn send_history(&mut self, log: &Log, mut after: Id, limit: usize, reply: &mut Reply) -> usize {
        for sent in 0..limit {
            let consumer = self.group.consumers().get(&self.consumer).expect("it was greeted");
            let next = self.group.pending_of(consumer, Excluded(after)).next();
            let Some((id, delivery)) = next else { return sent };
            if let Some(entry) = log.get(id) {
                reply_entry(reply, entry);
                self.deliver(id, self.now, delivery.next_count());
            } else {
                reply.array(2);
                reply.bulk(id.text());
                reply.null_array();
            }
            after = id;
        }
        limit
    }

    /// Entries that idled long enough come first, if the consumer claims those.
    fn send_new(&mut self, log: &Log, options: &ReadOptions, reply: &mut Reply) -> usize {
        let now = self.now;
        let mut send = |entry, idle, deliveries| {
            if options.claim_min_idle.is_none() {
                return reply_entry(reply, entry);
            }
            reply.array(4);
            reply_id_and_fields(reply, entry);
            reply.int(idle);
            reply.int(deliveries);
        };
        let claimed = options.claim_min_idle.map_or(0, |min_idle| {
            self.group.claim_idle(&self.consumer, min_idle, now, options.limit, |id, delivery| {
                let Some(entry) = log.get(id) else { return false };
                send(entry, now - delivery.at(), delivery.count);
                if let Some(deeds) = &mut self.deeds {
                    deeds.deliveries.push((id, Some(delivery.next_count())));
                }
                true
            })
        });
        let (mut sent, mut first_id) = (claimed, None);
        for entry in log.after(self.group.last_delivered).take(options.limit - claimed) {
            self.group.advance(entry.id, log, *first_id.get_or_insert_with(|| log.first_id()));
            if !options.no_ack {
                self.deliver(entry.id, now, 1);
            }
            send(entry, 0, 0);
            sent += 1;
        }
        if sent > claimed
            && let Some(deeds) = &mut self.deeds
        {
            deeds.progress = Some(Progress::Read {
                count: sent - claimed,
                last: self.group.last_delivered,
                entries_read: self.group.entries_read,
                entries_added: log.entries_added,
            });
        }
        if claimed > 0 || (sent > 0 && !options.no_ack) {
            self.note_activity();
        }
        sent
    }
}

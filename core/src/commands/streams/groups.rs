//! `XGROUP`: making and removing groups and consumers.

use super::effects::report_unusual_retention;
use super::*;
use crate::keyspace::Reporter;

pub const FAMILY: Family = family(&[
    Command::container("xgroup").docs("5.0.0", "Manages consumer groups."),
    Command::new("xgroup|create", AtLeast(5), Run::Keyed(create))
        .flags(&[Write, DenyOom])
        .keys(&[Keys::at(2, &[RW, Insert])])
        .syntax("key group (id | $) [MKSTREAM] [ENTRIESREAD entries-read:int]")
        .docs("5.0.0", "Starts a group that reads from after an ID."),
    Command::new("xgroup|setid", AtLeast(5), Run::Keyed(setid))
        .flags(&[Write])
        .keys(&[Keys::at(2, &[RW, Update])])
        .syntax("key group (id | $) [ENTRIESREAD entries-read:int]")
        .docs("5.0.0", "Moves a group to another place in its stream."),
    Command::new("xgroup|destroy", Exactly(4), Run::Keyed(destroy))
        .flags(&[Write])
        .keys(&[Keys::at(2, &[RW, Delete])])
        .syntax("key group")
        .docs("5.0.0", "Removes a group, with its consumers and its pending list."),
    Command::new("xgroup|createconsumer", Exactly(5), Run::Keyed(createconsumer))
        .flags(&[Write, DenyOom])
        .keys(&[Keys::at(2, &[RW, Insert])])
        .syntax("key group consumer")
        .docs("6.2.0", "Adds a consumer to a group before its first read."),
    Command::new("xgroup|delconsumer", Exactly(5), Run::Keyed(delconsumer))
        .flags(&[Write])
        .keys(&[Keys::at(2, &[RW, Delete])])
        .syntax("key group consumer")
        .docs("5.0.0", "Removes a consumer, and counts the pending entries that go with it."),
]);

const NO_STREAM: CommandError = CommandError::Fixed(
    "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to \
     use the MKSTREAM option to create an empty stream automatically.",
);
const BAD_ENTRIES_READ: CommandError =
    CommandError::Fixed("ERR value for ENTRIESREAD must be positive or -1");
const GROUP_EXISTS: CommandError =
    CommandError::Fixed("BUSYGROUP Consumer Group name already exists");

#[derive(Default)]
struct Options {
    makes_stream: bool,
    entries_read: Option<u64>,
}

impl Options {
    fn parse(args: &Args) -> Result<Self> {
        let (mut options, mut index) = (Self::default(), 5);
        while index < args.len() {
            if args.is(index, "mkstream") && args.is(1, "create") {
                options.makes_stream = true;
                index += 1;
            } else if args.is_option(index, "entriesread", 1) {
                options.entries_read = match args.int(index + 1)? {
                    ..-1 => return Err(BAD_ENTRIES_READ),
                    read => read.try_into().ok(),
                };
                index += 2;
            } else {
                return Err(CommandError::misused_subcommand("XGROUP", args.bytes(1)));
            }
        }
        Ok(options)
    }

    /// Puts a group at `id`, or at the end of the log.
    fn place(&self, group: &mut Group, id: Option<Id>, log: &Log) {
        group.last_delivered = id.unwrap_or(log.last_id);
        group.entries_read = self.entries_read.map(|read| read.min(log.entries_added));
    }
}

/// The ID of argument 4, or none for `$`.
fn parse_place(args: &Args, max_len: usize, parse: fn(&[u8]) -> Result<Id>) -> Result<Option<Id>> {
    if args.len() > max_len {
        return Err(CommandError::misused_subcommand("XGROUP", args.bytes(1)));
    }
    Some(args.bytes(4)).filter(|&id| id != b"$").map(parse).transpose()
}

/// Reports where a group was put. Older servers would not lower a count that is too high.
fn report_place(effects: &mut Reporter, args: &Args, stream: &Stream, tail: &[Word]) {
    let (key, name) = (args.bytes(2), args.bytes(3));
    let group = stream.groups.get(name).expect("it was just placed");
    let head = effect!["XGROUP", args.bytes(1), key, name, group.last_delivered];
    let read = group.entries_read.map(|read| effect!["ENTRIESREAD", read as i64]);
    effects.report(head.into_iter().chain(read.into_iter().flatten()).chain(tail.iter().copied()));
}

fn create(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (options, settings, name) = (Options::parse(args)?, db.settings(), args.bytes(3));
    let mut entry = hold(db, args.bytes(2))?;
    if !entry.exists() && !options.makes_stream {
        return Err(NO_STREAM);
    }
    let id = parse_place(args, 8, ids::exact)?;
    let is_new = !entry.exists();
    if is_new {
        create_stream(&mut entry, settings);
    }
    change_stream(entry, |stream| {
        let stream = stream.expect("it exists or was just created");
        if stream.groups.get(name).is_some() {
            return Err(GROUP_EXISTS);
        }
        let mut group = Group::default();
        options.place(&mut group, id, &stream.log);
        stream.groups.insert(name.into(), group);
        reply.ok();
        Ok(Outcome::Changed(Event::XGroupCreate))
    })?;
    report_stream(db, args.bytes(2), |effects, stream| {
        report_place(effects, args, stream, is_new.then_some("MKSTREAM".into()).as_slice());
        if is_new {
            report_unusual_retention(effects, args.bytes(2), stream.retention);
        }
    });
    Ok(())
}

fn change_group(
    db: &mut Keyspace,
    args: &Args,
    change: impl FnOnce(&mut Group, &Log) -> Result<Outcome>,
) -> Result {
    change_stream(hold(db, args.bytes(2))?, |stream| {
        let Stream { groups, log, .. } = stream.ok_or(NO_STREAM)?;
        change(groups.get_mut(args.bytes(3)).ok_or_else(|| no_group(args))?, log)
    })
}

fn setid(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let options = Options::parse(args)?;
    change_group(db, args, |group, log| {
        options.place(group, parse_place(args, 7, |id| ids::exact_or_extreme(id, 0))?, log);
        reply.ok();
        Ok(Outcome::Changed(Event::XGroupSetId))
    })?;
    report_stream(db, args.bytes(2), |effects, stream| report_place(effects, args, stream, &[]));
    Ok(())
}

fn destroy(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    change_stream(hold(db, args.bytes(2))?, |stream| {
        let existed = stream.ok_or(NO_STREAM)?.groups.remove(args.bytes(3)).is_some();
        reply.flag(existed);
        Ok(Outcome::of(existed, Event::XGroupDestroy))
    })
}

fn createconsumer(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (name, now) = (args.bytes(4), db.now());
    change_group(db, args, |group, _| {
        let is_new = group.consumers().get(name).is_none();
        if is_new {
            group.greet(name, now);
        }
        reply.flag(is_new);
        Ok(Outcome::of(is_new, Event::XGroupCreateConsumer))
    })
}

fn delconsumer(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    change_group(db, args, |group, _| {
        let pending = group.remove_consumer(args.bytes(4));
        reply.count(pending.unwrap_or(0));
        Ok(Outcome::of(pending.is_some(), Event::XGroupDelConsumer))
    })
}

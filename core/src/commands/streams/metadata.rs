//! Setting what a stream remembers besides its entries: its last ID, its counters and its tokens.

use super::adding::non_empty;
use super::effects::report_retention;
use super::*;

pub const FAMILY: Family = family(&[
    Command::new("xsetid", AtLeast(3), Run::Keyed(xsetid))
        .flags(&[Write, DenyOom, Fast])
        .keys(&[Keys::at(1, &[RW, Update])])
        .syntax("key last-id [ENTRIESADDED entries-added:int] [MAXDELETEDID max-deleted-id]")
        .docs("5.0.0", "Overwrites a stream's last ID and counters."),
    Command::new("xcfgset", AtLeast(2), Run::Keyed(xcfgset))
        .flags(&[Write, Fast])
        .keys(&[Keys::at(1, &[RW, Update])])
        .syntax("key [IDMP-DURATION seconds:int] [IDMP-MAXSIZE count:int]")
        .docs("8.6.0", "Chooses how long and how many idempotent IDs a stream remembers."),
    Command::new("xidmprecord", Exactly(5), Run::Keyed(xidmprecord))
        .flags(&[Write, DenyOom, Fast])
        .keys(&[Keys::at(1, &[RW, Update])])
        .syntax("key pid iid id")
        .docs("8.6.2", "Gives an existing entry an idempotent ID."),
]);

const NO_PRODUCER: CommandError = CommandError::Fixed("ERR producer ID must be non-empty");
const NO_TOKEN: CommandError = CommandError::Fixed("ERR idempotent ID must be non-empty");
const NO_SUCH_MESSAGE: CommandError = CommandError::Fixed("ERR No such message in stream");
const TOKEN_TAKEN: CommandError =
    CommandError::Fixed("ERR IID already exists for this producer with a different stream ID");
const NO_PARAMETER: CommandError =
    CommandError::Fixed("ERR At least one parameter must be specified");
const NEGATIVE_ADDED: CommandError = CommandError::Fixed("ERR entries_added must be positive");
const BELOW_GIVEN_DELETED: CommandError = CommandError::Fixed(
    "ERR The ID specified in XSETID is smaller than the provided max_deleted_entry_id",
);
const BELOW_DELETED: CommandError = CommandError::Fixed(
    "ERR The ID specified in XSETID is smaller than current max_deleted_entry_id",
);
const BELOW_TOP: CommandError = CommandError::Fixed(
    "ERR The ID specified in XSETID is smaller than the target stream top item",
);
const ADDED_BELOW_LEN: CommandError = CommandError::Fixed(
    "ERR The entries_added specified in XSETID is smaller than the target stream length",
);

fn xsetid(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let id = ids::exact(args.bytes(2))?;
    let (mut added, mut max_deleted, mut times_given) = (None, Id::ZERO, 0);
    for index in (3..args.len()).step_by(2) {
        let value = args.get(index + 1).ok_or(CommandError::Syntax)?;
        if args.is(index, "entriesadded") {
            added = Some(u64::try_from(args.int(index + 1)?).or(Err(NEGATIVE_ADDED))?);
        } else if args.is(index, "maxdeletedid") {
            (max_deleted, times_given) = (ids::exact(value)?, times_given + 1);
            if id < max_deleted {
                return Err(BELOW_GIVEN_DELETED);
            }
        } else {
            return Err(CommandError::Syntax);
        }
    }
    // A zero changes nothing, except as the effect of a trim spells it.
    let takes_zero = times_given > 1 && db.applies_effects();
    let max_deleted = Some(max_deleted).filter(|&id| id != Id::ZERO || takes_zero);
    change_stream(hold(db, args.bytes(1))?, |stream| {
        let log = &mut stream.ok_or(CommandError::NoSuchKey)?.log;
        if id < log.max_deleted_id {
            return Err(BELOW_DELETED);
        }
        if log.last().is_some_and(|top| id < top.id) {
            return Err(BELOW_TOP);
        }
        if added.is_some_and(|added| added < log.len() as u64) {
            return Err(ADDED_BELOW_LEN);
        }
        (log.last_id, log.entries_added) = (id, added.unwrap_or(log.entries_added));
        log.max_deleted_id = max_deleted.unwrap_or(log.max_deleted_id);
        reply.ok();
        Ok(Outcome::Changed(Event::XSetId))
    })?;
    // Passed on as it is, a repeated zero would count.
    if times_given > 1
        && max_deleted.is_none()
        && let Some(mut effects) = db.effects()
    {
        let head = effect!["XSETID", args.bytes(1), id];
        let added = added.map(|added| effect!["ENTRIESADDED", added as i64]);
        effects.report(head.into_iter().chain(added.into_iter().flatten()));
    }
    Ok(())
}

fn xcfgset(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    change_stream(hold(db, args.bytes(1))?, |stream| {
        let stream = stream.ok_or(CommandError::NoSuchKey)?;
        let retention = parse_retention(args, stream.retention)?;
        let is_changed = std::mem::replace(&mut stream.retention, retention) != retention;
        if is_changed && let Some(producers) = &mut stream.producers {
            producers.clear();
        }
        reply.ok();
        Ok(Outcome::quiet(is_changed))
    })?;
    let key = args.bytes(1);
    report_stream(db, key, |effects, stream| report_retention(effects, key, stream.retention));
    Ok(())
}

fn parse_retention(args: &Args, old: Retention) -> Result<Retention> {
    if args.len() == 2 {
        return Err(NO_PARAMETER);
    }
    let (mut seconds, mut tokens) = (None, None);
    for index in (2..args.len()).step_by(2) {
        let mut parameters = [
            ("IDMP-DURATION", &mut seconds, 86_400, "seconds"),
            ("IDMP-MAXSIZE", &mut tokens, 10_000, "entries"),
        ]
        .into_iter();
        let named = parameters.find(|(name, ..)| args.is_option(index, name, 1));
        let (name, parameter, max, unit) = named.ok_or(CommandError::Syntax)?;
        let complain = |complaint| Err(CommandError::formatted(format!("ERR {name} {complaint}")));
        if parameter.is_some() {
            return complain("specified multiple times".into());
        }
        let value = args.int(index + 1)?;
        if !(1..=max).contains(&value) {
            return complain(format!("must be between 1 and {max} {unit}"));
        }
        *parameter = Some(value as u32);
    }
    Ok(Retention { seconds: seconds.unwrap_or(old.seconds), tokens: tokens.unwrap_or(old.tokens) })
}

fn xidmprecord(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let id = ids::exact(args.bytes(4))?;
    let producer = non_empty(args.bytes(2), NO_PRODUCER)?;
    let token = non_empty(args.bytes(3), NO_TOKEN)?;
    let is_effect = db.applies_effects();
    change_stream(hold(db, args.bytes(1))?, |stream| {
        let stream = stream.ok_or(CommandError::NoSuchKey)?;
        stream.log.get(id).ok_or(NO_SUCH_MESSAGE)?;
        let producers = stream.producers.get_or_insert_default();
        // A token that an effect gives anew had lapsed where the effect was made.
        let known = producers.find(producer, token).filter(|&known| known == id || !is_effect);
        match known {
            None => producers.record(producer, token, id, stream.retention),
            Some(known) if known != id => return Err(TOKEN_TAKEN),
            Some(_) => {}
        }
        reply.ok();
        Ok(Outcome::quiet(known.is_none()))
    })
}

//! Taking a value to another server, as a payload in the RDB format.

use super::{DANGEROUS, generic};
use crate::collections::hash::Hash;
use crate::commands::deadline::Unit;
use crate::commands::prelude::*;
use crate::keyspace::{Remembered, Reporter};
use crate::rdb::payload::{self, Payload};
use crate::rdb::{Decoder, Reader, Version};
use crate::store::Value;

const BUSY_KEY: CommandError = CommandError::Fixed("BUSYKEY Target key name already exists.");
const BAD_DATA: CommandError = CommandError::Fixed("ERR Bad data format");
const BAD_TTL: CommandError = CommandError::Fixed("ERR Invalid TTL value, must be >= 0");
const BAD_IDLE_TIME: CommandError = CommandError::Fixed("ERR Invalid IDLETIME value, must be >= 0");
const BAD_FREQUENCY: CommandError =
    CommandError::Fixed("ERR Invalid FREQ value, must be >= 0 and <= 255");

/// Where `RESTORE` has its payload. Options follow.
const PAYLOAD: usize = 3;

pub const FAMILY: Family = generic(&[
    Command::new("dump", Exactly(2), Run::Keyed(dump))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .tips(&["nondeterministic_output"])
        .syntax("key")
        .docs("2.6.0", "Packs a value into bytes that RESTORE takes."),
    restoring("restore")
        .flags(&[Write, DenyOom])
        .docs("2.6.0", "Makes a key of what DUMP returned, here or on another server."),
]);

/// Redis's effects have this command too.
pub const ASKING_FAMILY: Family = Family { group: "server", ..generic(&[ASKING]) };

const ASKING: Command = restoring("restore-asking")
    .flags(&[Write, DenyOom, Asking])
    .docs("3.0.0", "As RESTORE, in a slot that this node is still importing.");

const fn restoring(name: &'static str) -> Command {
    Command::new(name, AtLeast(4), Run::Keyed(restore))
        .acl(DANGEROUS)
        .keys(const { &[Keys::at(1, &[OW, Update])] })
        .syntax(
            "key ttl:int serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds:int] \
             [FREQ frequency:int]",
        )
}

fn dump(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let settings = db.settings();
    match db.get(args.bytes(1)) {
        Some(value) => reply.bulk_shared(
            &payload::seal(settings, Reader::Exact, |out| out.value(None, value)).into(),
        ),
        None => reply.null(),
    }
    Ok(())
}

struct Options {
    replaces: bool,
    unit: Unit,
    remembered: Remembered,
}

impl Options {
    fn parse(args: &Args) -> Result<Self> {
        let (mut replaces, mut unit, mut remembered) = (false, Unit::Px, Remembered::default());
        let mut at = PAYLOAD + 1;
        while at < args.len() {
            if args.is(at, "replace") {
                replaces = true;
            } else if args.is(at, "absttl") {
                unit = Unit::PxAt;
            } else if args.is_option(at, "idletime", 1) && remembered.frequency.is_none() {
                at += 1;
                let seconds = u64::try_from(args.int(at)?).map_err(|_| BAD_IDLE_TIME)?;
                remembered.idle_seconds = Some(seconds.try_into().unwrap_or(u32::MAX));
            } else if args.is_option(at, "freq", 1) && remembered.idle_seconds.is_none() {
                at += 1;
                remembered.frequency = Some(args.int(at)?.try_into().map_err(|_| BAD_FREQUENCY)?);
            } else {
                return Err(CommandError::Syntax);
            }
            at += 1;
        }
        Ok(Self { replaces, unit, remembered })
    }
}

fn restore(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (key, Options { replaces, unit, mut remembered }) = (args.bytes(1), Options::parse(args)?);
    if !replaces && db.entry(key, Event::Unannounced).exists() {
        return Err(BUSY_KEY);
    }
    remembered.deadline = match args.int(2)? {
        ..0 => return Err(BAD_TTL),
        0 => None,
        amount => Some(unit.deadline(amount, db.now(), "restore")?),
    };
    let payload = Payload::open(args.bytes(PAYLOAD))?;
    let is_new_format = payload.version > Version::REDIS_7;
    let (layout, bytes) = payload.value().map_err(|_| BAD_DATA)?;
    let mut decoder = Decoder::new(db.settings(), db.hasher());
    let content = decoder.value(layout, bytes).ok().flatten().ok_or(BAD_DATA)?;
    if remembered.deadline.is_some_and(|deadline| deadline <= db.horizon()) {
        if db.entry(key, Event::Del).remove()
            && let Some(mut effects) = db.effects()
        {
            effects.report(effect!["DEL", key]);
        }
    } else {
        db.restore(key, layout.kind(), content, remembered);
        let settings = db.settings();
        db.report_change(key, |mut effects, value| {
            let value = value.expect("it was just restored");
            if value.kind() == Kind::Hash && value.has_inner_deadlines() {
                return report_timed_hash(effects, value);
            }
            // A payload names its writer's version, which an older server refuses whatever it holds.
            let older = is_new_format
                .then(|| payload::seal(settings, Reader::Redis, |out| out.value(None, value)));
            let payload = older.as_deref().map_or(Word::of_arg(args, PAYLOAD), Word::Bytes);
            let head = effect!["RESTORE", key, value.deadline().unwrap_or(0), payload];
            let options = args.from(PAYLOAD + 1).map(Word::Bytes);
            let absolute =
                (unit == Unit::Px && value.deadline().is_some()).then_some("ABSTTL".into());
            effects.report(head.into_iter().chain(options).chain(absolute));
        });
    }
    reply.ok();
    Ok(())
}

/// Redis and Valkey have no payload for it in common.
fn report_timed_hash(mut effects: Reporter, value: Value) {
    let (key, fields) = (value.key(), || Hash::of(Some(value)).iter_with_deadlines());
    effects.report(effect!["DEL", key]);
    let pairs = fields().flat_map(|((name, value), _)| effect![name, value]);
    effects.report_each(&effect!["HSET", key], pairs, &[]);
    for (name, deadline) in fields().filter_map(|((name, _), deadline)| Some((name, deadline?))) {
        effects.report(effect!["HPEXPIREAT", key, deadline, "FIELDS", 1, name]);
    }
    if let Some(deadline) = value.deadline() {
        effects.report(effect!["PEXPIREAT", key, deadline]);
    }
}

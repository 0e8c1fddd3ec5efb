//! Taking a value to another server, as a payload in the RDB format.

use super::{DANGEROUS, generic};
use crate::commands::deadline::Unit;
use crate::commands::prelude::*;
use crate::effect;
use crate::keyspace::{Remembered, Word};
use crate::rdb::payload::{self, Payload};
use crate::rdb::{Decoder, Reader};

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
    Command::new("restore", AtLeast(4), Run::Keyed(restore))
        .flags(&[Write, DenyOom])
        .acl(DANGEROUS)
        .keys(&[Keys::at(1, &[OW, Update])])
        .syntax(
            "key ttl:int serialized-value [REPLACE] [ABSTTL] [IDLETIME seconds:int] \
             [FREQ frequency:int]",
        )
        .docs("2.6.0", "Makes a key of what DUMP returned, here or on another server."),
]);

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
            let has_number = at + 1 < args.len();
            if args.is(at, "replace") {
                replaces = true;
            } else if args.is(at, "absttl") {
                unit = Unit::PxAt;
            } else if args.is(at, "idletime") && has_number && remembered.frequency.is_none() {
                at += 1;
                let seconds = u64::try_from(args.int(at)?).map_err(|_| BAD_IDLE_TIME)?;
                remembered.idle_seconds = Some(seconds.try_into().unwrap_or(u32::MAX));
            } else if args.is(at, "freq") && has_number && remembered.idle_seconds.is_none() {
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
    let (layout, bytes) = Payload::open(args.bytes(PAYLOAD))?.value().map_err(|_| BAD_DATA)?;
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
        if let (Some(deadline), Unit::Px, Some(mut effects)) =
            (remembered.deadline, unit, db.effects())
        {
            let rest = (PAYLOAD..args.len()).map(|index| Word::of_arg(args, index));
            effects.report(
                effect!["RESTORE", key, deadline].into_iter().chain(rest).chain(effect!["ABSTTL"]),
            );
        }
    }
    reply.ok();
    Ok(())
}

//! `XADD`: adding an entry, once only if its producer names it, and trimming on the way.

use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::effects::{
    report_rest_of_trim, report_retention, report_trim, report_unusual_retention, trim_options,
};
use super::ids::NewId;
use super::trimming::TrimOptions;
use super::*;
use crate::collections::stream::{Fields, NodeLimits, Trimmed};
use crate::keyspace::Reporter;

pub const FAMILY: Family = family(&[Command::new("xadd", AtLeast(5), Run::Keyed(xadd))
    .flags(&[Write, DenyOom, Fast])
    .keys(&[Keys::at(1, &[RW, Update])])
    .tips(&["nondeterministic_output"])
    .syntax(
        "key [NOMKSTREAM] [KEEPREF | DELREF | ACKED] [IDMPAUTO pid | IDMP pid iid] \
             [(MAXLEN | MINID) [= | ~] threshold [LIMIT count:int]] (* | id) (field value)...",
    )
    .docs("5.0.0", "Appends an entry to a stream, and can trim it.")]);

const ZERO_ID: CommandError =
    CommandError::Fixed("ERR The ID specified in XADD must be greater than 0-0");
const STALE_ID: CommandError = CommandError::Fixed(
    "ERR The ID specified in XADD is equal or smaller than the target stream top item",
);
const EXHAUSTED: CommandError = CommandError::Fixed(
    "ERR The stream has exhausted the last possible ID, unable to add more items",
);
const IDMP_TWICE: CommandError =
    CommandError::Fixed("ERR syntax error, IDMP/IDMPAUTO specified multiple times");
const IDMP_WITH_ID: CommandError =
    CommandError::Fixed("ERR syntax error, IDMP/IDMPAUTO can be used only with auto-generated IDs");
const IDMP_NO_PRODUCER: CommandError =
    CommandError::Fixed("ERR syntax error, IDMP requires a non-empty producer ID");
const IDMP_NO_TOKEN: CommandError =
    CommandError::Fixed("ERR syntax error, IDMP requires a non-empty idempotent ID");
const IDMPAUTO_NO_PRODUCER: CommandError =
    CommandError::Fixed("ERR syntax error, IDMPAUTO requires a non-empty producer ID");

/// What `XADD` is told before the fields.
#[derive(Default)]
struct AddOptions<'a> {
    must_exist: bool,
    producer: Option<&'a [u8]>,
    /// Without one, a producer's entries are told apart by their fields.
    token: Option<&'a [u8]>,
    trim: TrimOptions,
}

impl<'a> AddOptions<'a> {
    /// Returns the ID that ends the options, and the index of the first field.
    #[inline]
    fn parse(&mut self, args: &Args<'a>, db: &Keyspace) -> Result<(NewId, usize)> {
        let mut index = 2;
        while let Some(word) = args.get(index).filter(|&word| word != b"*") {
            index += if let Some(taken) = self.trim.parse_one(args, index)? {
                taken
            } else if args.is(index, "nomkstream") {
                self.must_exist = true;
                1
            } else if args.is_option(index, "idmpauto", 1) {
                self.set_producer(args.bytes(index + 1), IDMPAUTO_NO_PRODUCER)?;
                2
            } else if args.is_option(index, "idmp", 2) {
                self.set_producer(args.bytes(index + 1), IDMP_NO_PRODUCER)?;
                self.token = Some(non_empty(args.bytes(index + 2), IDMP_NO_TOKEN)?);
                3
            } else {
                let id = NewId::parse(word)?;
                // Redis's effects have both.
                return if self.producer.is_some() && !db.applies_effects() {
                    Err(IDMP_WITH_ID)
                } else {
                    Ok((id, index + 1))
                };
            };
        }
        Ok((NewId::Auto, index + 1))
    }

    fn set_producer(&mut self, name: &'a [u8], if_empty: CommandError) -> Result {
        if self.producer.is_some() {
            return Err(IDMP_TWICE);
        }
        self.producer = Some(non_empty(name, if_empty)?);
        Ok(())
    }
}

pub fn non_empty(text: &[u8], error: CommandError) -> Result<&[u8]> {
    if text.is_empty() { Err(error) } else { Ok(text) }
}

fn xadd(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (settings, now, is_effect) = (db.settings(), db.now(), db.applies_effects());
    let mut options = AddOptions::default();
    let (new_id, first_field) = options.parse(args, db)?;
    let trim = options.trim.finish(db)?;
    let words = args.len().saturating_sub(first_field);
    if words == 0 || words % 2 == 1 {
        return Err(CommandError::WrongArity("xadd"));
    }
    if new_id == NewId::Exactly(Id::ZERO) {
        return Err(ZERO_ID);
    }
    let fields = args.pairs(first_field..args.len());

    let mut entry = db.edit(args.bytes(1), Kind::Stream, Event::XAdd)?;
    let is_new = !entry.exists();
    if is_new && !options.must_exist {
        create_stream(&mut entry, settings);
    }
    let Some(stream) = entry.object_mut::<Stream>() else {
        reply.null();
        return Ok(());
    };
    let digest;
    let message = match (options.producer, options.token) {
        (Some(producer), None) => {
            digest = digest_of(fields.clone());
            Some((producer, &digest[..]))
        }
        (producer, token) => producer.zip(token),
    };
    if let Some(message) = message
        && let Some(id) = find_original(stream, message, is_effect.then_some(new_id))
    {
        stream.producers.get_or_insert_default().duplicates += 1;
        reply.bulk(id.text());
        entry.unchanged();
        entry.also(Event::Bookkeeping);
        if let Some(mut effects) = entry.effects() {
            // With its old ID, it adds nothing to a copy that has forgotten the token either.
            let head = effect!["XADD", args.bytes(1), "IDMP", message.0, message.1, id];
            effects.report(head.into_iter().chain(args.from(first_field).take(2).map(Word::Bytes)));
        }
        return Ok(());
    }
    let id = match choose_id(new_id, stream.log.last_id, now) {
        Ok(id) => id,
        Err(error) => {
            entry.unchanged();
            return Err(error);
        }
    };
    stream.log.append(id, fields, NodeLimits::of(settings));
    let had_producers = stream.producers.is_some();
    if let Some((producer, token)) = message {
        stream.producers.get_or_insert_default().record(producer, token, id, stream.retention);
    }
    let trimmed = trim.map(|(trim, references)| stream.trim(trim, references));
    let trimmed = trimmed.as_ref().filter(|trimmed| trimmed.count > 0);
    if trimmed.is_some() {
        entry.also(Event::XTrim);
    }
    drop(entry);
    report_stream(db, args.bytes(1), |effects, stream| {
        Addition { id, first_field, message, trimmed, is_new, had_producers }
            .report(effects, args, stream)
    });
    reply.bulk(id.text());
    Ok(())
}

/// A producer, and its token for an entry.
type Message<'a> = (&'a [u8], &'a [u8]);

/// The entry that a message repeats. For an effect the ID that it asks for decides, because tokens
/// lapse at each server's own time: only one that added an entry names a new ID.
fn find_original(stream: &Stream, (producer, token): Message, effect: Option<NewId>) -> Option<Id> {
    let known = stream.producers.as_ref().and_then(|all| all.find(producer, token));
    match effect {
        None => known,
        Some(NewId::Exactly(id)) => Some(id).filter(|&id| id <= stream.log.last_id),
        Some(_) => known.or(Some(stream.log.last_id)),
    }
}

/// What an `XADD` did.
struct Addition<'a> {
    id: Id,
    first_field: usize,
    message: Option<Message<'a>>,
    /// Only if it removed entries.
    trimmed: Option<&'a Trimmed>,
    /// Whether it created the stream.
    is_new: bool,
    had_producers: bool,
}

impl Addition<'_> {
    #[inline(never)]
    fn report(&self, effects: &mut Reporter, args: &Args, stream: &Stream) {
        let key = args.bytes(1);
        // A token needs its entry, which a trim may remove.
        let trim = self.trimmed.filter(|_| self.message.is_none());
        let trim = trim.map(|trimmed| trim_options(stream, trimmed));
        let trim = trim.as_slice().as_flattened();
        let fields = (self.first_field..args.len()).map(|index| Word::of_arg(args, index));
        let head = effect!["XADD", key].into_iter().chain(trim.iter().copied());
        effects.report(head.chain([self.id.into()]).chain(fields));
        if self.message.is_some() && !self.had_producers {
            report_retention(effects, key, stream.retention);
        } else if self.is_new {
            report_unusual_retention(effects, key, stream.retention);
        }
        if let Some((producer, token)) = self.message {
            effects.report(effect!["XIDMPRECORD", key, producer, token, self.id]);
        }
        match (self.trimmed, self.message) {
            (Some(trimmed), Some(_)) => report_trim(effects, key, stream, trimmed),
            (Some(trimmed), None) => report_rest_of_trim(effects, key, stream, trimmed),
            (None, _) => {}
        }
    }
}

#[inline]
fn choose_id(new_id: NewId, last: Id, now: Millis) -> Result<Id> {
    let Some(least) = last.next() else { return Err(EXHAUSTED) };
    match new_id {
        NewId::Auto => Ok(least.max(Id { ms: now as u64, seq: 0 })),
        NewId::Within(ms) if ms >= least.ms => Ok(least.max(Id { ms, seq: 0 })),
        NewId::Exactly(id) if id >= least => Ok(id),
        _ => Err(STALE_ID),
    }
}

/// The token of `IDMPAUTO`. It is a sum, because the order of the fields must not matter.
fn digest_of<'a>(fields: impl Fields<'a>) -> [u8; 16] {
    let hashes = fields.map(|(name, value)| xxh3_128_with_seed(value, xxh3_64(name)));
    hashes.fold(0, u128::wrapping_add).to_le_bytes()
}

//! Streams. Each later layout adds to the one before, and its additions carry its version here.
//!
//! ```text
//! stream:    | nodes | length | last ID | 10: first ID, last deleted ID, entries added | groups |
//!            | 13: retention, producers, tokens added, duplicates |
//! group:     | name | last delivered ID | 10: entries read | pending | consumers | 14: released IDs |
//! pending:   | raw ID | delivery time | delivery count |
//! consumer:  | name | seen time | 11: active time | raw IDs |
//! producer:  | name | tokens, each with its ID |
//! ```
//!
//! A plural is a count and that many. An ID is two lengths, and a raw one 16 bytes, highest first.

mod groups;
mod nodes;

use super::{DecodeError, Input, Output, Reader, Result, Type, ensure};
use crate::collections::stream::{Id, Producers, Retention, Stream};
use crate::settings::Settings;

pub const ID_BYTES: usize = 16;
/// Commands can set a counter up to `i64::MAX` and count on from there, but never this far.
const MAX_COUNTER: u64 = 3 << 62;

/// The oldest layout from which `reader` would make the same stream, as far as it can.
pub fn oldest_layout(stream: &Stream, default_retention: Retention, reader: Reader) -> Type {
    let log = &stream.log;
    let had_producers = stream.producers.as_deref().is_some_and(Producers::was_used);
    let own = if had_producers || stream.retention != default_retention {
        Type::StreamWithProducers
    } else if log.max_deleted_id != Id::ZERO || log.entries_added != log.len() as u64 {
        Type::StreamWithCounters
    } else {
        Type::Stream
    };
    let of_groups = stream.groups.iter().map(|(_, it)| groups::oldest_layout(it, log, reader));
    let layout = of_groups.fold(own, Type::max);
    if reader == Reader::Valkey { layout.min(Type::StreamWithActivity) } else { layout }
}

pub fn write(out: &mut Output, stream: &Stream, layout: Type) {
    let log = &stream.log;
    nodes::write(out, log);
    out.count(log.len());
    write_id(out, log.last_id);
    if layout >= Type::StreamWithCounters {
        write_id(out, log.first_id());
        write_id(out, log.max_deleted_id);
        out.length(log.entries_added);
    }
    out.count(stream.groups.len());
    for (name, group) in stream.groups.iter() {
        out.string(name);
        groups::write(out, group, layout);
    }
    if layout >= Type::StreamWithProducers {
        out.length(stream.retention.seconds.into());
        out.length(stream.retention.tokens.into());
        write_producers(out, stream.producers.as_deref().unwrap_or(&Producers::default()));
    }
}

fn write_producers(out: &mut Output, producers: &Producers) {
    out.count(producers.count());
    for (name, count, tokens) in producers.iter() {
        out.string(name);
        out.count(count);
        for (id, token) in tokens {
            out.string(token);
            write_id(out, *id);
        }
    }
    out.length(producers.tokens_added);
    out.length(producers.duplicates);
}

pub fn read(input: &mut Input, layout: Type, settings: &Settings) -> Result<Stream> {
    let mut stream = Stream::new(Retention::default_of(settings));
    let log = &mut stream.log;
    nodes::read(input, log, settings)?;
    ensure(input.length()? == log.len() as u64, "a stream has the wrong length")?;
    let newest = std::mem::replace(&mut log.last_id, read_id(input)?);
    ensure(newest <= log.last_id, "a stream has an entry after its last ID")?;
    if layout >= Type::StreamWithCounters {
        let _first_id = read_id(input)?;
        log.max_deleted_id = read_id(input)?;
        log.entries_added = counter(input.length()?)?;
        ensure(
            log.entries_added >= log.len() as u64,
            "a stream has entries that were never added",
        )?;
    }
    input.repeat(|input| {
        let name = input.text()?.to_vec()?.into();
        let group = groups::read(input, &stream.log, layout)?;
        ensure(stream.groups.insert(name, group).is_none(), "a stream has a group twice")
    })?;
    if layout >= Type::StreamWithProducers {
        stream.retention = Retention { seconds: positive(input)?, tokens: positive(input)? };
        let producers = read_producers(input, stream.retention)?;
        stream.producers = producers.was_used().then(|| producers.into());
    }
    Ok(stream)
}

fn read_producers(input: &mut Input, retention: Retention) -> Result<Producers> {
    let mut producers = Producers::default();
    input.repeat(|input| {
        let name = input.text()?.to_vec()?;
        let count = input.length()?;
        ensure(count <= retention.tokens.into(), "a producer has too many tokens")?;
        (0..count).try_for_each(|_| {
            let token = input.text()?.to_vec()?;
            ensure(producers.find(&name, &token).is_none(), "a producer has a token twice")?;
            producers.record(&name, &token, read_id(input)?, retention);
            Ok(())
        })
    })?;
    producers.tokens_added = counter(input.length()?)?;
    producers.duplicates = counter(input.length()?)?;
    Ok(producers)
}

fn positive(input: &mut Input) -> Result<u32> {
    let number = u32::try_from(input.length()?).ok().filter(|&number| number > 0);
    number.ok_or(DecodeError::Damaged("a stream's retention is out of range"))
}

fn counter(number: u64) -> Result<u64> {
    ensure(number <= MAX_COUNTER, "a stream's counter is out of range").map(|()| number)
}

fn read_id(input: &mut Input) -> Result<Id> {
    Ok(Id { ms: input.length()?, seq: input.length()? })
}

fn write_id(out: &mut Output, id: Id) {
    out.length(id.ms);
    out.length(id.seq);
}

fn read_raw_id(input: &mut Input) -> Result<Id> {
    Ok(Id { ms: u64::from_be_bytes(input.array()?), seq: u64::from_be_bytes(input.array()?) })
}

fn raw_id(id: Id) -> [u8; ID_BYTES] {
    (u128::from(id.ms) << 64 | u128::from(id.seq)).to_be_bytes()
}

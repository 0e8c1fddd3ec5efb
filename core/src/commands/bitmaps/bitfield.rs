//! `BITFIELD`: integers of any width, at any bit offset of a string.

use std::ops::RangeInclusive;

use super::checked_offset;
use crate::command::Access;
use crate::commands::prelude::*;
use crate::commands::strings::parts::{padded, read_bytes};
use crate::number::parse_int;

pub const FAMILY: Family = super::family(&[
    Command::new("bitfield", AtLeast(2), Run::Keyed(bitfield))
        .properties(&[Property::GrowsByNumber])
        .flags(&[Write, DenyOom])
        .keys(&[Keys::at(1, &[RW, Read, Update, Variable])])
        .key_finder(bitfield_key)
        .syntax(
            "key [GET type offset | SET type offset value:int | INCRBY type offset increment:int \
             | OVERFLOW (WRAP | SAT | FAIL)]...",
        )
        .docs("3.2.0", "Reads, writes and adds to integers that are packed into a string."),
    Command::new("bitfield_ro", AtLeast(2), Run::Keyed(bitfield_ro))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key [GET type offset]...")
        .docs("6.0.0", "Reads integers that are packed into a string."),
]);

const BAD_TYPE: CommandError = CommandError::Fixed(
    "ERR Invalid bitfield type. Use something like i16 u8. \
     Note that u64 is not supported but i64 is.",
);
const BAD_OVERFLOW: CommandError = CommandError::Fixed("ERR Invalid OVERFLOW type specified");
const ONLY_GET: CommandError =
    CommandError::Fixed("ERR BITFIELD_RO only supports the GET subcommand");

/// Where an integer lies. It is never so wide that its values do not fit an `i64`.
#[derive(Clone, Copy, Debug)]
struct Field {
    is_signed: bool,
    width: usize,
    offset: usize,
}

impl Field {
    /// Reads a type such as `i16`, and an offset in bits or, after a `#`, in fields.
    fn parse(kind: &[u8], offset: &[u8], max_bytes: usize) -> Result<Self> {
        let (is_signed, width) = match kind.split_first().map(|(&s, width)| (s, parse_int(width))) {
            Some((b'i', Some(width @ 1..=64))) => (true, width),
            Some((b'u', Some(width @ 1..=63))) => (false, width),
            _ => return Err(BAD_TYPE),
        };
        let offset = match offset {
            [b'#', place @ ..] => parse_int(place).and_then(|place| place.checked_mul(width)),
            _ => parse_int(offset),
        };
        Ok(Self { is_signed, width: width as usize, offset: checked_offset(offset, max_bytes)? })
    }

    /// The index after its last byte.
    fn end(self) -> usize {
        (self.offset + self.width).div_ceil(8)
    }

    fn values(self) -> RangeInclusive<i128> {
        let lowest = if self.is_signed { -1 << (self.width - 1) } else { 0 };
        lowest..=lowest + (1 << self.width) - 1
    }

    /// The value that the lowest bits of `bits` stand for.
    fn wrap(self, bits: u64) -> i64 {
        let spare = 64 - self.width;
        let top = bits << spare;
        if self.is_signed { top as i64 >> spare } else { (top >> spare) as i64 }
    }

    /// Its bytes as one number, and how many bits of the last come after the field.
    fn window(self, bytes: &[u8]) -> (u128, usize) {
        let window = (self.offset / 8..self.end())
            .fold(0, |window, place| window << 8 | u128::from(*bytes.get(place).unwrap_or(&0)));
        (window, self.end() * 8 - self.offset - self.width)
    }

    fn read(self, bytes: &[u8]) -> i64 {
        let (window, shift) = self.window(bytes);
        self.wrap((window >> shift) as u64)
    }

    fn write(self, bytes: &mut [u8], value: i64) {
        let (window, shift) = self.window(bytes);
        let mask = ((1 << self.width) - 1) << shift;
        let window = (window & !mask) | ((value as u128) << shift & mask);
        let target = &mut bytes[self.offset / 8..self.end()];
        target.copy_from_slice(&window.to_be_bytes()[size_of::<u128>() - target.len()..]);
    }
}

/// What becomes of a value that does not fit its field.
#[derive(Clone, Copy)]
enum Overflow {
    Wrap,
    Saturate,
    Fail,
}

impl Overflow {
    fn parse(args: &Args, index: usize) -> Result<Self> {
        let choices = [("wrap", Self::Wrap), ("sat", Self::Saturate), ("fail", Self::Fail)];
        args.one_of(index, &choices).ok_or(BAD_OVERFLOW)
    }

    fn fit(self, value: i128, field: Field) -> Option<i64> {
        let values = field.values();
        match self {
            Self::Wrap => Some(field.wrap(value as u64)),
            Self::Saturate => Some(value.clamp(*values.start(), *values.end()) as i64),
            Self::Fail => values.contains(&value).then_some(value as i64),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Action {
    Get,
    Set(i64),
    IncrBy(i64),
}

/// Calls back with each operation. Reading the arguments twice, to check and to run, saves a list.
fn for_each_operation(
    args: &Args,
    max_bytes: usize,
    mut visit: impl FnMut(Field, Action, Overflow),
) -> Result {
    let (mut index, mut overflow) = (2, Overflow::Wrap);
    while index < args.len() {
        let is = |name, operands| args.is_option(index, name, operands);
        let field = || Field::parse(args.bytes(index + 1), args.bytes(index + 2), max_bytes);
        if is("get", 2) {
            visit(field()?, Action::Get, overflow);
            index += 3;
        } else if is("set", 3) {
            visit(field()?, Action::Set(args.int(index + 3)?), overflow);
            index += 4;
        } else if is("incrby", 3) {
            visit(field()?, Action::IncrBy(args.int(index + 3)?), overflow);
            index += 4;
        } else if is("overflow", 1) {
            overflow = Overflow::parse(args, index + 1)?;
            index += 2;
        } else {
            return Err(CommandError::Syntax);
        }
    }
    Ok(())
}

/// Checks the operations, starts their reply, and returns how long a string their writes need.
fn prepare(args: &Args, max_bytes: usize, reply: &mut Reply) -> Result<Option<usize>> {
    let (mut count, mut written_len) = (0, None);
    for_each_operation(args, max_bytes, |field, action, _| {
        count += 1;
        written_len = written_len.max((action != Action::Get).then(|| field.end()));
    })?;
    reply.array(count);
    Ok(written_len)
}

fn bitfield(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let max_bytes = db.max_string_bytes();
    let Some(len) = prepare(args, max_bytes, reply)? else { return read_fields(db, args, reply) };
    let mut entry = db.edit(args.bytes(1), Kind::String, Event::SetBit)?;
    let grows = entry.bytes().len() < len;
    let bytes = padded(&mut entry, len);
    let mut is_announced = false;
    for_each_operation(args, max_bytes, |field, action, overflow| {
        let old = field.read(bytes);
        let wanted = match action {
            Action::Get => return reply.int(old),
            // To Redis, a negative value is too large for an unsigned field, not too small.
            Action::Set(value) if !field.is_signed => i128::from(value as u64),
            Action::Set(value) => i128::from(value),
            Action::IncrBy(step) => i128::from(old) + i128::from(step),
        };
        let Some(new) = overflow.fit(wanted, field) else { return reply.null() };
        field.write(bytes, new);
        is_announced |= grows || new != old;
        reply.int(if let Action::Set(_) = action { old } else { new });
    })?;
    if !is_announced {
        entry.unchanged();
        if grows {
            // Every write overflowed. Redis keeps the padding, and tells no watcher.
            entry.also(Event::Bookkeeping);
        }
    }
    Ok(())
}

fn bitfield_ro(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    match prepare(args, db.max_string_bytes(), reply)? {
        None => read_fields(db, args, reply),
        Some(_) => Err(ONLY_GET),
    }
}

fn read_fields(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let max_bytes = db.max_string_bytes();
    let bytes = read_bytes(db, args.bytes(1))?;
    for_each_operation(args, max_bytes, |field, _, _| reply.int(field.read(bytes)))
}

/// The key is only read if every operation is a `GET`.
fn bitfield_key(args: &Args, visit: &mut dyn FnMut(usize, &'static [Access])) {
    let mut index = 2;
    while args.is(index, "get") || args.is(index, "overflow") {
        index += if args.is(index, "get") { 3 } else { 2 };
    }
    visit(1, if index == args.len() { &[RO, Read] } else { &[RW, Read, Update] });
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn a_write_changes_its_own_bits_and_reads_back(
            before: u128, value: i64, is_signed: bool, width in 1..=64usize, offset in 0..64usize,
        ) {
            let field = Field { is_signed: is_signed || width == 64, width, offset };
            let mut bytes = before.to_be_bytes();
            field.write(&mut bytes, value);
            let [before, bits] = [before, value as u128].map(|number| format!("{number:0128b}"));
            let expected = [&before[..offset], &bits[128 - width..], &before[offset + width..]];
            prop_assert_eq!(format!("{:0128b}", u128::from_be_bytes(bytes)), expected.concat());
            let read = i128::from(field.read(&bytes));
            prop_assert!(field.values().contains(&read));
            prop_assert_eq!((read - i128::from(value)) % (1 << width), 0);
        }
    }
}

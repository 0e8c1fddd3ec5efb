//! Reading, writing, counting and finding single bits.

use std::ops::Range;

use super::checked_offset;
use crate::commands::prelude::*;
use crate::commands::strings::parts::{clamped, padded, read_bytes, selected};
use crate::number::parse_int;
use crate::prefetch::streamed;

pub const FAMILY: Family = super::family(&[
    Command::new("getbit", Exactly(3), Run::Keyed(getbit))
        .flags(&[ReadOnly, Fast])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key offset:int")
        .docs("2.2.0", "Reads one bit of a string."),
    Command::new("setbit", Exactly(4), Run::Keyed(setbit))
        .properties(&[Property::GrowsByNumber])
        .flags(&[Write, DenyOom])
        .keys(&[Keys::at(1, &[RW, Read, Update])])
        .syntax("key offset:int bit:int")
        .docs("2.2.0", "Writes one bit of a string, and answers with the old bit."),
    Command::new("bitcount", AtLeast(2), Run::Keyed(bitcount))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key [start:int end:int [BYTE | BIT]]")
        .docs("2.6.0", "Counts the ones in a string, or in a range of it."),
    Command::new("bitpos", AtLeast(3), Run::Keyed(bitpos))
        .flags(&[ReadOnly])
        .keys(&[Keys::at(1, &[RO, Read])])
        .syntax("key bit:int [start:int [end:int [BYTE | BIT]]]")
        .docs("2.8.7", "Finds where a string, or a range of it, first has a given bit."),
]);

const BAD_BIT: CommandError = CommandError::Fixed("ERR bit is not an integer or out of range");
const BAD_SOUGHT_BIT: CommandError = CommandError::Fixed("ERR The bit argument must be 1 or 0.");

fn getbit(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let offset = checked_offset(parse_int(args.bytes(2)), db.max_string_bytes())?;
    reply.flag(bit_at(read_bytes(db, args.bytes(1))?, offset));
    Ok(())
}

fn setbit(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let offset = checked_offset(parse_int(args.bytes(2)), db.max_string_bytes())?;
    let bit = match args.bytes(3) {
        b"0" => false,
        b"1" => true,
        _ => return Err(BAD_BIT),
    };
    let mut entry = db.edit(args.bytes(1), Kind::String, Event::SetBit)?;
    let (place, old_len) = (offset / 8, entry.bytes().len());
    let bytes = padded(&mut entry, place + 1);
    let old = bit_at(bytes, offset);
    if old != bit {
        bytes[place] ^= 0x80 >> (offset % 8);
    } else if place < old_len {
        entry.unchanged();
    }
    reply.flag(old);
    Ok(())
}

fn bitcount(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (first, last) = match args.len() {
        2 => (0, -1),
        4 | 5 => (args.int(2)?, args.int(3)?),
        _ => return Err(CommandError::Syntax),
    };
    let unit = unit_bits(args, 4)?;
    let bytes = read_bytes(db, args.bytes(1))?;
    let Range { start, end } = selected(first, last, bytes.len() * 8 / unit);
    reply.count(count_ones(bytes, start * unit..end * unit));
    Ok(())
}

fn bitpos(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let bit = match args.int(2)? {
        0 => false,
        1 => true,
        _ => return Err(BAD_SOUGHT_BIT),
    };
    if args.len() > 6 {
        return Err(CommandError::Syntax);
    }
    let optional = |index| (index < args.len()).then(|| args.int(index)).transpose();
    let (first, unit, last) = (optional(3)?, unit_bits(args, 5)?, optional(4)?);
    let position = match db.get_as(args.bytes(1), Kind::String)?.map(|value| value.bytes()) {
        None => (!bit).then_some(0),
        Some(bytes) => {
            let range = clamped(first.unwrap_or(0), last.unwrap_or(-1), bytes.len() * 8 / unit);
            // Without an end, the range takes in the zeros that follow the string.
            let finds_padding = !bit && last.is_none() && !range.is_empty();
            find(bytes, range.start * unit..range.end * unit, bit)
                .or(finds_padding.then_some(bytes.len() * 8))
        }
    };
    reply.int(position.map_or(-1, |position| position as i64));
    Ok(())
}

/// How many bits a range counts at a time, by the optional word at `index`.
fn unit_bits(args: &Args, index: usize) -> Result<usize> {
    if index >= args.len() {
        return Ok(8);
    }
    args.one_of(index, &[("byte", 8), ("bit", 1)]).ok_or(CommandError::Syntax)
}

#[inline]
fn bit_at(bytes: &[u8], offset: usize) -> bool {
    bytes.get(offset / 8).is_some_and(|byte| byte & (0x80 >> (offset % 8)) != 0)
}

fn count_ones(bytes: &[u8], bits: Range<usize>) -> usize {
    let ones_before = |offset: usize| {
        bytes.get(offset / 8).map_or(0, |byte| (byte & !(0xff >> (offset % 8))).count_ones())
    };
    let in_whole_bytes = streamed(&bytes[bits.start / 8..bits.end / 8])
        .map(simd_popcnt::popcnt)
        .sum::<u64>() as usize;
    in_whole_bytes + ones_before(bits.end) as usize - ones_before(bits.start) as usize
}

/// The first offset among `bits` that holds `bit`.
fn find(bytes: &[u8], bits: Range<usize>, bit: bool) -> Option<usize> {
    let skipped = if bit { 0 } else { 0xff };
    let bytes = &bytes[..bits.end.div_ceil(8)];
    let mut place = bits.start / 8;
    let mut found = (bytes.get(place)? ^ skipped) & (0xff >> (bits.start % 8));
    if found == 0 {
        place += 1 + leading_run(&bytes[place + 1..], skipped);
        found = bytes.get(place)? ^ skipped;
    }
    Some(place * 8 + found.leading_zeros() as usize).filter(|&offset| offset < bits.end)
}

/// How many times `byte` repeats at the start. The test of a block has no branch, so it is vectorized.
fn leading_run(bytes: &[u8], byte: u8) -> usize {
    let is_uniform = |block: &&[u8]| {
        block.iter().fold(0, |differences, other| differences | (other ^ byte)) == 0
    };
    let start: usize = streamed(bytes).take_while(is_uniform).map(<[u8]>::len).sum();
    start + bytes[start..].iter().take_while(|&&other| other == byte).count()
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn counts_and_finds_as_a_walk_over_the_bits_does(
            runs in prop::collection::vec((prop_oneof![Just(0), Just(0xff), any::<u8>()], 0..300usize), 0..4),
            ends: [prop::sample::Index; 2],
            bit: bool,
        ) {
            let bytes: Vec<_> = runs.into_iter().flat_map(|(byte, len)| vec![byte; len]).collect();
            let [one, other] = ends.map(|end| end.index(bytes.len() * 8 + 1));
            let bits = one.min(other)..one.max(other);
            let holding = |bit| bits.clone().filter(|&offset| bit_at(&bytes, offset) == bit).collect::<Vec<_>>();
            prop_assert_eq!(count_ones(&bytes, bits.clone()), holding(true).len());
            prop_assert_eq!(find(&bytes, bits.clone(), bit), holding(bit).first().copied());
        }
    }
}

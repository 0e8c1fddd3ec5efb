//! Registers of six bits each, packed lowest bit first. Every three bytes hold four:
//!
//! ```text
//! | bbaaaaaa | ccccbbbb | ddddddcc |
//! ```

use wide::u8x16;

use super::REGISTERS;
use super::estimate::Histogram;

const BITS: usize = 6;
pub const MAX_VALUE: u8 = (1 << BITS) - 1;
const BYTES: usize = REGISTERS * BITS / 8;

pub type Registers = [u8; BYTES];
pub const ZEROS: Registers = [0; BYTES];

#[inline]
pub fn get(registers: &[u8], index: usize) -> u8 {
    field(word(&registers[index / 4 * 3..][..3]), index % 4)
}

#[inline]
pub fn set(registers: &mut [u8], index: usize, value: u8) {
    let (bytes, shift) = (&mut registers[index / 4 * 3..][..3], index % 4 * BITS);
    let changed = word(bytes) & !(u64::from(MAX_VALUE) << shift) | u64::from(value) << shift;
    bytes.copy_from_slice(&changed.to_le_bytes()[..3]);
}

#[inline(always)]
fn word(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(padded(bytes))
}

#[inline(always)]
fn padded<const N: usize>(bytes: &[u8]) -> [u8; N] {
    let mut array = [0; N];
    array[..bytes.len()].copy_from_slice(bytes);
    array
}

#[inline(always)]
fn field(word: u64, index: usize) -> u8 {
    (word >> (index * BITS)) as u8 & MAX_VALUE
}

/// The registers by eights, each with its number, leaving out those that are all zero.
#[inline]
fn raised_eights(registers: &Registers) -> impl Iterator<Item = (usize, u64)> {
    let eights = registers.as_chunks::<BITS>().0.iter().map(|bytes| word(bytes));
    eights.enumerate().filter(|&(_, eight)| eight != 0)
}

/// The index and value of each register that is not zero.
pub fn raised(registers: &Registers) -> impl Iterator<Item = (usize, u8)> {
    raised_eights(registers)
        .flat_map(|(number, eight)| (0..8).map(move |at| (number * 8 + at, field(eight, at))))
        .filter(|&(_, value)| value > 0)
}

pub fn histogram(registers: &Registers) -> Histogram {
    // Tallying pairs of neighbours halves the increments, and adding up rows and columns vectorizes.
    const VALUES: usize = MAX_VALUE as usize + 1;
    let mut pairs = [[0u16; VALUES]; VALUES];
    for (_, eight) in raised_eights(registers) {
        (0..4).for_each(|pair| {
            pairs.as_flattened_mut()[(eight >> (12 * pair)) as usize % (VALUES * VALUES)] += 1
        });
    }
    let mut columns = [0u16; VALUES];
    for row in &pairs {
        columns.iter_mut().zip(row).for_each(|(column, count)| *column += count);
    }
    let mut histogram: Histogram =
        std::array::from_fn(|value| (columns[value] + pairs[value].iter().sum::<u16>()).into());
    histogram[0] = REGISTERS as u32 - histogram[1..].iter().sum::<u32>();
    histogram
}

/// For each byte, the bits that are the top of a register: the last `a`, `b` and `c` in the drawing.
/// A block of 16 bytes finds its masks at its offset modulo 3.
const TOPS: [u8; 18] = {
    let (mut masks, mut at) = ([0; _], 0);
    while at < masks.len() {
        masks[at] = MAX_VALUE >> (at % 3 * 2);
        at += 1;
    }
    masks
};

/// Raises each register of `union` to that of `other`, without unpacking them.
///
/// The higher of two registers has the higher top. The rest of a byte is the bottom of the next
/// register, and comes from whichever has the higher top in the next byte, or from either on a tie.
pub fn merge(union: &mut Registers, other: &Registers) {
    // The byte before an `a` ends with a whole register, which the next byte has no say in.
    let next_tops = TOPS.map(|top| top >> 2);
    for start in (0..BYTES).step_by(48) {
        for phase in 0..3 {
            let at = start + phase * 16;
            let (top, next_top) = (block(&TOPS[phase..]), block(&next_tops[phase..]));
            let (a, a_next) = (block(&union[at..]), block(&union[at + 1..]) & next_top);
            let (b, b_next) = (block(&other[at..]), block(&other[at + 1..]) & next_top);
            let winner = a_next.max(b_next);
            let bottom = (a & !top & winner.simd_eq(a_next)).max(b & !top & winner.simd_eq(b_next));
            let merged = (a & top).max(b & top) | bottom;
            union[at..at + 16].copy_from_slice(merged.as_array());
        }
    }
}

/// The first 16 bytes, padded with zeros.
#[inline(always)]
fn block(bytes: &[u8]) -> u8x16 {
    u8x16::from_array(bytes.first_chunk().copied().unwrap_or_else(|| padded(bytes)))
}

//! `bit`: operations on numbers taken as signed 32-bit integers.

use super::{export, short_text};
use crate::script::stack::{Index, Results, Stack};

/// Adding it rounds a number, and leaves it modulo 2³² in the low bits of the sum.
const ROUNDING_BIAS: f64 = (3u64 << 51) as f64;

pub fn open(stack: Stack) -> Results {
    stack.push_table(0, 0);
    export(stack, "tobit", |stack| answer(stack, argument(stack, 1)));
    export(stack, "bnot", |stack| answer(stack, !argument(stack, 1)));
    export(stack, "bswap", |stack| answer(stack, argument(stack, 1).swap_bytes()));
    export(stack, "band", |stack| fold(stack, |a, b| a & b));
    export(stack, "bor", |stack| fold(stack, |a, b| a | b));
    export(stack, "bxor", |stack| fold(stack, |a, b| a ^ b));
    export(stack, "lshift", |stack| shift(stack, u32::wrapping_shl));
    export(stack, "rshift", |stack| shift(stack, u32::wrapping_shr));
    export(stack, "arshift", |stack| {
        shift(stack, |bits, by| (bits as i32).wrapping_shr(by) as u32)
    });
    export(stack, "rol", |stack| shift(stack, u32::rotate_left));
    export(stack, "ror", |stack| shift(stack, u32::rotate_right));
    export(stack, "tohex", tohex);
    1
}

fn argument(stack: Stack, index: Index) -> u32 {
    (stack.number_argument(index) + ROUNDING_BIAS).to_bits() as u32
}

fn answer(stack: Stack, bits: u32) -> Results {
    stack.push_number(bits.cast_signed().into());
    1
}

fn fold(stack: Stack, combine: impl Fn(u32, u32) -> u32) -> Results {
    // Redis checks the others from the last one back.
    let others = (2..=stack.top()).rev().map(|index| argument(stack, index));
    answer(stack, others.fold(argument(stack, 1), combine))
}

fn shift(stack: Stack, shift: impl Fn(u32, u32) -> u32) -> Results {
    answer(stack, shift(argument(stack, 1), argument(stack, 2)))
}

/// A negative count of digits asks for capitals.
fn tohex(stack: Stack) -> Results {
    let bits = argument(stack, 1);
    let digits = if stack.top() < 2 { 8 } else { argument(stack, 2).cast_signed() };
    let mut text = short_text(format_args!("{bits:08x}"));
    if digits < 0 {
        text.make_ascii_uppercase();
    }
    stack.push_bytes(&text.as_bytes()[8 - digits.unsigned_abs().min(8) as usize..]);
    1
}

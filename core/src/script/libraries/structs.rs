//! `struct`: values as the fields of a C structure, with the sizes of a 64-bit machine.

use super::{Output, export, has_room, raise};
use crate::script::conversion::until_nul;
use crate::script::stack::{Results, Stack};

const MAX_INTEGER_BYTES: usize = 32;
const NATIVE_ALIGNMENT: usize = 8;
const IS_NATIVE_BIG_ENDIAN: bool = cfg!(target_endian = "big");

pub fn open(stack: Stack) -> Results {
    stack.push_table(0, 0);
    export(stack, "pack", pack);
    export(stack, "unpack", unpack);
    export(stack, "size", size);
    1
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
    Padding,
    /// Of size 0, a whole string when packing, and as long as the value before says when unpacking.
    Chars,
    /// Ends at a NUL.
    Terminated,
}

struct Field {
    kind: Kind,
    size: usize,
    alignment: usize,
    is_big_endian: bool,
}

impl Field {
    fn start(&self, offset: usize) -> usize {
        // A size that is no power of two pads oddly, as in Redis.
        let mask = self.alignment - 1;
        offset + ((self.alignment - (offset & mask)) & mask)
    }

    fn write(&self, bits: u64, output: &mut Output) {
        let mut bytes = [0; MAX_INTEGER_BYTES];
        bytes[..8].copy_from_slice(&bits.to_le_bytes());
        if self.is_big_endian {
            bytes[..self.size].reverse();
        }
        output.write(&bytes[..self.size]);
    }

    /// Of a longer integer, only the low eight bytes count.
    fn read(&self, bytes: &[u8]) -> f64 {
        let append = |bits: u64, byte: &u8| bits << 8 | u64::from(*byte);
        let bits = if self.is_big_endian {
            bytes.iter().fold(0, append)
        } else {
            bytes.iter().rfold(0, append)
        };
        let unused = 64 - 8 * self.size.clamp(1, 8);
        match (self.kind, self.size) {
            (Kind::Float, 4) => f32::from_bits(bits as u32).into(),
            (Kind::Float, _) => f64::from_bits(bits),
            (Kind::Signed, _) => ((bits << unused).cast_signed() >> unused) as f64,
            _ => bits as f64,
        }
    }
}

/// The fields of the first argument.
struct Format<'a> {
    stack: Stack,
    rest: &'a [u8],
    max_alignment: usize,
    is_big_endian: bool,
}

impl Format<'_> {
    fn new(stack: Stack) -> Self {
        let rest = until_nul(stack.bytes_argument(1));
        Self { stack, rest, max_alignment: 1, is_big_endian: IS_NATIVE_BIG_ENDIAN }
    }

    fn count_or(&mut self, default: usize) -> usize {
        let mut count = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.rest {
            let longer = count.unwrap_or(0) * 10 + usize::from(digit - b'0');
            if longer > i32::MAX as usize {
                self.stack.raise_here(&[b"integral size overflow"]);
            }
            (count, self.rest) = (Some(longer), rest);
        }
        count.unwrap_or(default)
    }

    fn integer_size(&mut self) -> usize {
        let (size, limit) = (self.count_or(4), MAX_INTEGER_BYTES);
        if size > limit {
            raise(self.stack, format_args!("integral size {size} is larger than limit of {limit}"));
        }
        size
    }

    fn control(&mut self, option: u8) {
        match option {
            b' ' => {}
            b'<' | b'>' => self.is_big_endian = option == b'>',
            b'!' => {
                let alignment = self.count_or(NATIVE_ALIGNMENT);
                if !alignment.is_power_of_two() {
                    raise(self.stack, format_args!("alignment {alignment} is not a power of 2"));
                }
                self.max_alignment = alignment;
            }
            _ => {
                self.stack.raise_bad_argument_of(1, &[b"invalid format option '", &[option], b"'"])
            }
        }
    }
}

impl Iterator for Format<'_> {
    type Item = Field;

    fn next(&mut self) -> Option<Field> {
        loop {
            let option = *self.rest.split_off_first()?;
            let integer = if option.is_ascii_lowercase() { Kind::Signed } else { Kind::Unsigned };
            let (kind, size) = match option {
                b'b' | b'B' => (integer, 1),
                b'h' | b'H' => (integer, 2),
                b'i' | b'I' => (integer, self.integer_size()),
                b'l' | b'L' | b'T' => (integer, 8),
                b'f' => (Kind::Float, 4),
                b'd' => (Kind::Float, 8),
                b'x' => (Kind::Padding, 1),
                b'c' => (Kind::Chars, self.count_or(1)),
                b's' => (Kind::Terminated, 0),
                _ => {
                    self.control(option);
                    continue;
                }
            };
            let alignment = if kind == Kind::Chars { 1 } else { size.clamp(1, self.max_alignment) };
            return Some(Field { kind, size, alignment, is_big_endian: self.is_big_endian });
        }
    }
}

/// What C's casts give on x86-64, also where the number is out of range.
fn integer_bits(number: f64) -> u64 {
    match number {
        ..0.0 => (number as i64).cast_unsigned(),
        _ if number.is_nan() => 1 << 63,
        _ => {
            if number < u64::MAX as f64 {
                number as u64
            } else {
                0
            }
        }
    }
}

fn pack(stack: Stack) -> Results {
    let (format, mut index) = (Format::new(stack), 1);
    // Redis calls the first missing value nil.
    stack.push_nil();
    Output::push(stack, |output| {
        for field in format {
            let start = field.start(output.len());
            output.room(0).resize(start, 0);
            index += i32::from(field.kind != Kind::Padding);
            let number = || stack.number_argument(index);
            match (field.kind, field.size) {
                (Kind::Padding, _) => output.write(b"\0"),
                (Kind::Signed | Kind::Unsigned, _) => field.write(integer_bits(number()), output),
                (Kind::Float, 4) => field.write((number() as f32).to_bits().into(), output),
                (Kind::Float, _) => field.write(number().to_bits(), output),
                (_, 0) => output.write(stack.bytes_argument(index)),
                (_, size) => match stack.bytes_argument(index).get(..size) {
                    Some(chars) => output.write(chars),
                    // Redis blames the next argument.
                    None => stack.raise_bad_argument(index + 1, c"string too short"),
                },
            }
            if field.kind == Kind::Terminated {
                output.write(b"\0");
            }
        }
    })
}

/// Returns the values, and then the position after them.
fn unpack(stack: Stack) -> Results {
    let (format, data) = (Format::new(stack), stack.bytes_argument(2));
    let Some(mut offset) = (stack.optional_int(3).unwrap_or(1) as u32 as usize).checked_sub(1)
    else {
        stack.raise_bad_argument(3, c"offset must be 1 or greater")
    };
    let base = stack.top();
    for field in format {
        let start = field.start(offset);
        let take = |len: usize| match data.get(start..).and_then(|rest| rest.get(..len)) {
            Some(bytes) => bytes,
            None => stack.raise_bad_argument(2, c"data string too short"),
        };
        let mut bytes = take(field.size);
        if !has_room(stack, 2) {
            stack.raise_here(&[b"stack overflow (too many results)"]);
        }
        match field.kind {
            Kind::Padding => {}
            Kind::Signed | Kind::Unsigned | Kind::Float => stack.push_number(field.read(bytes)),
            Kind::Chars => {
                if field.size == 0 {
                    if stack.top() == base || !stack.is_numeric(-1) {
                        stack.raise_here(&[b"format 'c0' needs a previous size"]);
                    }
                    bytes = take(integer_bits(stack.number(-1)) as usize);
                    stack.pop(1);
                }
                stack.push_bytes(bytes);
            }
            Kind::Terminated => {
                let Some(len) = memchr::memchr(0, &data[start..]) else {
                    stack.raise_here(&[b"unfinished string in data"])
                };
                stack.push_bytes(take(len));
                bytes = take(len + 1);
            }
        }
        offset = start + bytes.len();
    }
    stack.push_number((offset + 1) as f64);
    stack.top() - base
}

fn size(stack: Stack) -> Results {
    let size = Format::new(stack).fold(0, |offset, field| match (field.kind, field.size) {
        (Kind::Terminated, _) => stack.raise_bad_argument(1, c"option 's' has no fixed size"),
        (Kind::Chars, 0) => stack.raise_bad_argument(1, c"option 'c0' has no fixed size"),
        (_, size) => field.start(offset) + size,
    });
    stack.push_number(size as f64);
    1
}

//! `cmsgpack`: MessagePack without its binary and extension types.

use rmp::{Marker, encode};

use super::{Output, export, has_room, positions, raise, set_name_and_version};
use crate::script::stack::{Results, Stack, Type};

/// Deeper tables are packed as nil, which is how a cycle ends.
const MAX_PACKED_DEPTH: usize = 16;

pub fn open(stack: Stack) -> Results {
    stack.push_table(0, 0);
    export(stack, "pack", pack);
    export(stack, "unpack", |stack| unpack(stack, 0, 0));
    export(stack, "unpack_one", |stack| unpack(stack, 1, stack.optional_int(2).unwrap_or(0)));
    export(stack, "unpack_limit", |stack| {
        unpack(stack, stack.int_argument(2), stack.optional_int(3).unwrap_or(0))
    });
    set_name_and_version(stack, "cmsgpack", "lua-cmsgpack 0.4.0");
    1
}

fn reserve(stack: Stack, slots: i32, place: &str) {
    if !has_room(stack, slots) {
        raise(stack, format_args!("stack overflow ({place})"));
    }
}

fn pack(stack: Stack) -> Results {
    let count = stack.top();
    if count == 0 {
        stack.raise_bad_argument(0, c"MessagePack pack needs input.");
    }
    if !has_room(stack, 3 * MAX_PACKED_DEPTH as i32 + 3) {
        stack.raise_bad_argument(0, c"Too many arguments for MessagePack pack.");
    }
    Output::push(stack, |output| {
        for index in 1..=count {
            stack.push_copy(index);
            pack_value(stack, output, 0);
        }
    })
}

/// Pops a value. Writing to a vector cannot fail.
fn pack_value(stack: Stack, output: &mut Output, depth: usize) {
    match stack.type_of(-1) {
        Type::String => {
            let bytes = stack.bytes(-1).unwrap_or_default();
            _ = encode::write_str_len(output.room(0), bytes.len() as u32);
            output.write(bytes);
        }
        Type::Number => pack_number(stack.number(-1), output.room(0)),
        Type::Boolean => _ = encode::write_bool(output.room(0), stack.is_true(-1)),
        Type::Table if depth < MAX_PACKED_DEPTH => pack_table(stack, output, depth + 1),
        _ => _ = encode::write_nil(output.room(0)),
    }
    stack.pop(1);
}

fn pack_number(number: f64, bytes: &mut Vec<u8>) {
    if number as i64 as f64 == number && number < i64::MAX as f64 {
        _ = encode::write_sint(bytes, number as i64);
    } else if f64::from(number as f32) == number {
        _ = encode::write_f32(bytes, number as f32);
    } else {
        _ = encode::write_f64(bytes, number);
    }
}

fn pack_table(stack: Stack, output: &mut Output, depth: usize) {
    if let Some((len, _)) = positions(stack).filter(|(count, highest)| count == highest) {
        _ = encode::write_array_len(output.room(0), len as u32);
        for position in 1..=len {
            stack.push_item(-1, position);
            pack_value(stack, output, depth);
        }
        return;
    }
    let mut len = 0;
    stack.push_nil();
    while stack.next(-2) {
        stack.pop(1);
        len += 1;
    }
    _ = encode::write_map_len(output.room(0), len);
    stack.push_nil();
    while stack.next(-2) {
        stack.push_copy(-2);
        pack_value(stack, output, depth);
        pack_value(stack, output, depth);
    }
}

/// Returns all the values, or with a limit or an offset, the next offset and then that many values.
fn unpack(stack: Stack, limit: i32, offset: i32) -> Results {
    let input = stack.bytes_argument(1);
    let len = input.len();
    if offset < 0 || limit < 0 {
        // Redis gives the length for the limit.
        raise(
            stack,
            format_args!("Invalid request to unpack with offset of {offset} and limit of {len}."),
        );
    }
    let Some(rest) = input.get(offset as usize..) else {
        raise(stack, format_args!("Start offset {offset} greater than input length {len}."))
    };
    let (mut unpacker, mut count) = (Unpacker { stack, rest }, 0);
    let takes_all = limit == 0 && offset == 0;
    while !unpacker.rest.is_empty() && (takes_all || count < limit) {
        unpacker.value();
        count += 1;
    }
    if takes_all {
        return count;
    }
    reserve(stack, 1, "in function mp_unpack_full");
    let left = unpacker.rest.len();
    stack.push_number(if left == 0 { -1.0 } else { (len - left) as f64 });
    stack.insert(-count - 1);
    count + 1
}

struct Unpacker<'a> {
    stack: Stack,
    rest: &'a [u8],
}

impl<'a> Unpacker<'a> {
    fn take(&mut self, len: usize) -> &'a [u8] {
        let taken = self.rest.split_off(..len);
        taken.unwrap_or_else(|| self.stack.raise_here(&[b"Missing bytes in input."]))
    }

    fn unsigned(&mut self, len: usize) -> u64 {
        self.take(len).iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    /// Pushes the next value.
    fn value(&mut self) {
        let stack = self.stack;
        let marker = Marker::from_u8(self.take(1)[0]);
        reserve(
            stack,
            1,
            "too many return values at once; use unpack_one or unpack_limit instead.",
        );
        let len = match marker {
            Marker::FixStr(len) | Marker::FixArray(len) | Marker::FixMap(len) => len.into(),
            Marker::Str8 => self.unsigned(1),
            Marker::Str16 | Marker::Array16 | Marker::Map16 => self.unsigned(2),
            Marker::Str32 | Marker::Array32 | Marker::Map32 => self.unsigned(4),
            Marker::Null => return stack.push_nil(),
            Marker::True | Marker::False => return stack.push_bool(marker == Marker::True),
            _ => return stack.push_number(self.number(marker)),
        };
        match marker {
            Marker::FixArray(_) | Marker::Array16 | Marker::Array32 => self.array(len),
            Marker::FixMap(_) | Marker::Map16 | Marker::Map32 => self.map(len),
            _ => stack.push_bytes(self.take(len as usize)),
        }
    }

    fn number(&mut self, marker: Marker) -> f64 {
        match marker {
            Marker::FixPos(number) => number.into(),
            Marker::FixNeg(number) => number.into(),
            Marker::U8 => self.unsigned(1) as f64,
            Marker::U16 => self.unsigned(2) as f64,
            Marker::U32 => self.unsigned(4) as f64,
            Marker::I8 => (self.unsigned(1) as i8).into(),
            Marker::I16 => (self.unsigned(2) as i16).into(),
            Marker::I32 => (self.unsigned(4) as i32).into(),
            // Redis takes both as signed.
            Marker::U64 | Marker::I64 => self.unsigned(8) as i64 as f64,
            Marker::F32 => f32::from_bits(self.unsigned(4) as u32).into(),
            Marker::F64 => f64::from_bits(self.unsigned(8)),
            _ => self.stack.raise_here(&[b"Bad data format in input."]),
        }
    }

    fn array(&mut self, len: u64) {
        self.stack.push_table(0, 0);
        // Asking for a spare slot makes deep nesting fail here, as it does in Redis.
        reserve(self.stack, 2, "in function mp_decode_to_lua_array");
        for position in 1..=len {
            self.value();
            self.stack.set_item(position as i32);
        }
    }

    fn map(&mut self, len: u64) {
        self.stack.push_table(0, 0);
        for _ in 0..len {
            self.value();
            self.value();
            self.stack.set(-3);
        }
    }
}

//! Listpacks: how Redis packs small collections from version 7.0 on, and every stream's nodes.
//!
//! ```text
//! listpack:  | size u32 | count u16 | element | element | ... | 0xff |
//! element:   | form and data | the size of those, to be read backwards |
//! ```

use super::strings::Strings;
use super::{DecodeError, Input, Result, Text, ensure};
use crate::number::parse_int;

const HEADER_BYTES: usize = 6;
const END: u8 = 0xff;
const STRING_6: u8 = 0x80;
const INT_13: u8 = 0xc0;
const STRING_12: u8 = 0xe0;
const STRING_32: u8 = 0xf0;
/// The forms of wider integers, with their widths.
const INTS: [(u8, usize); 4] = [(0xf1, 2), (0xf2, 3), (0xf3, 4), (0xf4, 8)];

/// Appends a listpack's elements.
pub fn read(bytes: &[u8], strings: &mut Strings) -> Result {
    let (mut input, before) = (Input(bytes), strings.len());
    let size = u32::from_le_bytes(input.array()?);
    let count = u16::from_le_bytes(input.array()?);
    ensure(size as usize == bytes.len(), "a listpack has the wrong size")?;
    while input.0 != [END] {
        let left = input.0.len();
        strings.push(element(&mut input)?)?;
        let size = left - input.0.len();
        ensure(read_back_size(&mut input, size)?, "a listpack's element has two sizes")?;
    }
    ensure(count_agrees(count, strings.len() - before), "a listpack has the wrong count")
}

/// The largest count stands for any.
pub fn count_agrees(count: u16, len: usize) -> bool {
    count == u16::MAX || usize::from(count) == len
}

#[inline]
fn element<'a>(input: &mut Input<'a>) -> Result<Text<'a>> {
    let form = input.byte()?;
    let len = match form {
        ..STRING_6 => return Ok(Text::Int(form.into())),
        STRING_6..INT_13 => usize::from(form - STRING_6),
        INT_13..STRING_12 => {
            return Ok(Text::Int((i16::from_be_bytes([form, input.byte()?]) << 3 >> 3).into()));
        }
        STRING_12..STRING_32 => u16::from_be_bytes([form - STRING_12, input.byte()?]).into(),
        STRING_32 => u32::from_le_bytes(input.array()?) as usize,
        _ => {
            let int = INTS.iter().find(|(known, _)| *known == form);
            let (_, width) =
                int.ok_or(DecodeError::Damaged("a listpack has an unknown element"))?;
            return input.int(*width).map(Text::Int);
        }
    };
    input.take(len).map(Text::Plain)
}

/// Tells whether it is `size`, in either of its forms.
#[inline]
fn read_back_size(input: &mut Input, size: usize) -> Result<bool> {
    let width = back_size(size).len();
    if is_disputed(size) && input.0.first() == Some(&0) {
        return Ok(input.take(1 + width)?[1..].iter().all(|&byte| byte == 0xff));
    }
    Ok(back_size(size).eq(input.take(width)?.iter().copied()))
}

/// Before Redis 8.8 and Valkey 9.1, these sizes took a byte more. Each side misreads the other's.
#[inline]
fn is_disputed(size: usize) -> bool {
    matches!(size, 0x3fff | 0x1f_ffff | 0xfff_ffff)
}

/// Seven bits a byte, highest first.
#[inline]
fn back_size(size: usize) -> impl ExactSizeIterator<Item = u8> {
    let width = size.ilog2() / 7 + 1;
    (0..width).map(move |place| {
        (size >> (7 * (width - 1 - place))) as u8 & 0x7f | if place == 0 { 0 } else { 0x80 }
    })
}

#[derive(Default)]
pub struct Builder {
    bytes: Vec<u8>,
    count: usize,
    /// Whether older servers would misread any of the listpacks.
    pub has_disputed_size: bool,
}

impl Builder {
    /// Begins another listpack.
    pub fn start(&mut self) {
        self.bytes.clear();
        self.bytes.resize(HEADER_BYTES, 0);
        self.count = 0;
    }

    pub fn int(&mut self, int: i64) {
        match int {
            0..0x80 => self.element(&[int as u8], &[]),
            -0x1000..0x1000 => self.element(&[INT_13 | (int >> 8) as u8 & 0x1f, int as u8], &[]),
            _ => {
                let fits = |&(_, width): &(u8, usize)| matches!(int >> (8 * width - 1), -1 | 0);
                let (form, width) = INTS.into_iter().find(fits).expect("the last holds any");
                self.element(&[form], &int.to_le_bytes()[..width]);
            }
        }
    }

    pub fn string(&mut self, string: &[u8]) {
        let [a, b, c, d] = (string.len() as u32).to_le_bytes();
        match (parse_int(string), string.len()) {
            (Some(int), _) => self.int(int),
            (None, ..0x40) => self.element(&[STRING_6 | a], string),
            (None, ..0x1000) => self.element(&[STRING_12 | b, a], string),
            (None, _) => self.element(&[STRING_32, a, b, c, d], string),
        }
    }

    pub fn finish(&mut self) -> &[u8] {
        self.bytes.push(END);
        let (size, count) = (self.bytes.len() as u32, self.count.try_into().unwrap_or(u16::MAX));
        self.bytes[..4].copy_from_slice(&size.to_le_bytes());
        self.bytes[4..HEADER_BYTES].copy_from_slice(&count.to_le_bytes());
        &self.bytes
    }

    #[inline(always)]
    fn element(&mut self, form: &[u8], data: &[u8]) {
        self.bytes.extend_from_slice(form);
        self.bytes.extend_from_slice(data);
        let size = form.len() + data.len();
        self.bytes.extend(back_size(size));
        self.has_disputed_size |= is_disputed(size);
        self.count += 1;
    }
}

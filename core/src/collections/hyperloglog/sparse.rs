//! Registers as runs of equal values. Each number is stored less one.
//!
//! ```text
//! | 00nnnnnn |             up to 64 zeros
//! | 01nnnnnn | nnnnnnnn |  up to 16,384 zeros
//! | 1vvvvvnn |             up to 4 registers of a value up to 32
//! ```
//!
//! The same registers can be spelled in many ways. An edit splits and joins runs where Redis
//! would, so that the same commands leave the same bytes and turn dense at the same moment.

use std::fmt;
use std::ops::Range;

use arrayvec::ArrayVec;

use super::{CORRUPT, REGISTERS};
use crate::Result;

const LONG_ZEROS: u8 = 0x40;
const VALUES: u8 = 0x80;
const MAX_SHORT_ZEROS: usize = 64;
const MAX_VALUE: u8 = 32;
const MAX_REPEATS: usize = 4;
/// How many runs an edit tries to join to their successors, from the one before it on.
const JOIN_ATTEMPTS: usize = 5;

/// The bytes around an edit: the run before it, its own three, and those that joining can reach.
pub type Window = ArrayVec<u8, 20>;

#[derive(Clone, Copy)]
pub struct Run {
    value: u8,
    len: usize,
    /// The bytes that it takes.
    size: usize,
}

impl Run {
    /// The first run of `bytes`. As in Redis, a missing second byte reads as zero.
    #[inline(always)]
    fn read(bytes: &[u8]) -> Option<Self> {
        let first = *bytes.first()?;
        let (value, len, size) = match first {
            ..LONG_ZEROS => (0, first.into(), 1),
            LONG_ZEROS..VALUES => {
                let low = bytes.get(1).copied().unwrap_or(0);
                (0, u16::from_be_bytes([first & !LONG_ZEROS, low]), bytes.len().min(2))
            }
            VALUES.. => ((first & !VALUES) / 4 + 1, (first % 4).into(), 1),
        };
        Some(Self { value, len: usize::from(len) + 1, size })
    }
}

/// As `PFDEBUG DECODE` shows it.
impl fmt::Display for Run {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self { value: 0, len, size: 1 } if len <= MAX_SHORT_ZEROS => write!(out, "z:{len}"),
            Self { value: 0, len, .. } => write!(out, "Z:{len}"),
            Self { value, len, .. } => write!(out, "v:{value},{len}"),
        }
    }
}

fn values_byte(value: u8, len: usize) -> u8 {
    VALUES | (value - 1) << 2 | (len - 1) as u8
}

fn write_run(window: &mut Window, value: u8, len: usize) {
    match (value, len) {
        (_, 0) => {}
        (0, ..=MAX_SHORT_ZEROS) => window.push(len as u8 - 1),
        (0, _) => window.extend([LONG_ZEROS | ((len - 1) >> 8) as u8, (len - 1) as u8]),
        _ => window.push(values_byte(value, len)),
    }
}

#[inline]
pub fn runs(mut bytes: &[u8]) -> impl Iterator<Item = Run> {
    std::iter::from_fn(move || Run::read(bytes).inspect(|run| bytes = &bytes[run.size..]))
}

/// Visits the indexes and the value of each run. They must add up to exactly all the registers.
#[inline]
pub fn for_each_run(bytes: &[u8], mut visit: impl FnMut(Range<usize>, u8)) -> Result {
    let mut end = 0;
    for Run { value, len, .. } in runs(bytes) {
        end += len;
        if end > REGISTERS {
            break;
        }
        visit(end - len..end, value);
    }
    if end == REGISTERS { Ok(()) } else { Err(CORRUPT) }
}

/// The start of a run. Edits in ascending order share one, so that together they make one pass.
#[derive(Clone, Copy, Default)]
pub struct Cursor {
    offset: usize,
    first_index: usize,
}

/// What it takes to raise a register.
pub enum Raise {
    Needless,
    Replace(Range<usize>, Window),
    OnlyIfDense,
}

/// Works out how to raise a register to `value`, with at most `room` more bytes. It leaves
/// `cursor` on a run that starts in the same place after the edit.
pub fn raise(
    bytes: &[u8],
    index: usize,
    value: u8,
    room: usize,
    cursor: &mut Cursor,
) -> Result<Raise> {
    if value > MAX_VALUE {
        return Ok(Raise::OnlyIfDense);
    }
    let (at, old) = seek(bytes, index, cursor).ok_or(CORRUPT)?;
    if old.value >= value {
        return Ok(Raise::Needless);
    }
    let mut window: Window = bytes[cursor.offset..at.offset].iter().copied().collect();
    let before = index - at.first_index;
    write_run(&mut window, old.value, before);
    write_run(&mut window, value, 1);
    write_run(&mut window, old.value, old.len - before - 1);
    let mut replaced = cursor.offset..at.offset + old.size;
    if window.len().saturating_sub(replaced.len()) > room {
        return Ok(Raise::OnlyIfDense);
    }
    let following = bytes[replaced.end..].iter().take(window.remaining_capacity());
    replaced.end += following.len();
    window.extend(following.copied());
    join_runs(&mut window);
    Ok(Raise::Replace(replaced, window))
}

/// Finds the run that has a register, and moves `cursor` to the run before it, if there is one.
#[inline]
fn seek(bytes: &[u8], index: usize, cursor: &mut Cursor) -> Option<(Cursor, Run)> {
    if index < cursor.first_index + Run::read(&bytes[cursor.offset..])?.len {
        *cursor = Cursor::default();
    }
    let (mut previous, mut at) = (*cursor, *cursor);
    for run in runs(&bytes[at.offset..]) {
        let next = Cursor { offset: at.offset + run.size, first_index: at.first_index + run.len };
        if index < next.first_index {
            *cursor = previous;
            return Some((at, run));
        }
        (previous, at) = (at, next);
    }
    None
}

fn join_runs(window: &mut Window) {
    let mut offset = 0;
    for _ in 0..JOIN_ATTEMPTS {
        let Some(run) = Run::read(&window[offset..]) else { return };
        if let Some(next) = Run::read(&window[offset + run.size..])
            && (run.value > 0 && run.value == next.value && run.len + next.len <= MAX_REPEATS)
        {
            window.remove(offset);
            window[offset] = values_byte(run.value, run.len + next.len);
        } else {
            offset += run.size;
        }
    }
}

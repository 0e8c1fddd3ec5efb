//! The ways in which arguments spell IDs.

use std::ops::{Range, RangeInclusive};

use crate::collections::stream::Id;
use crate::commands::prelude::*;

const INVALID_ID: CommandError =
    CommandError::Fixed("ERR Invalid stream ID specified as stream command argument");
const INVALID_START: CommandError = CommandError::Fixed("ERR invalid start ID for the interval");
const INVALID_END: CommandError = CommandError::Fixed("ERR invalid end ID for the interval");
const MAX_ID_BYTES: usize = 127;

/// The ID that `XADD` is asked to give an entry.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum NewId {
    /// `*`
    Auto,
    /// `ms-*`
    Within(u64),
    Exactly(Id),
}

impl NewId {
    pub fn parse(text: &[u8]) -> Result<Self> {
        match text.strip_suffix(b"-*").filter(|_| text.len() <= MAX_ID_BYTES) {
            Some(ms) => number(ms).map(Self::Within),
            None => exact(text).map(Self::Exactly),
        }
    }
}

/// `ms-seq`, or `ms` for the first ID of that millisecond.
pub fn exact(text: &[u8]) -> Result<Id> {
    with_default_seq(text, 0)
}

/// Also `-` and `+`, for the least and the greatest ID.
pub fn exact_or_extreme(text: &[u8], default_seq: u64) -> Result<Id> {
    match text {
        b"-" => Ok(Id::ZERO),
        b"+" => Ok(Id::MAX),
        _ => with_default_seq(text, default_seq),
    }
}

/// The first ID of an interval. A `(` leaves out the one that follows it.
pub fn start(text: &[u8]) -> Result<Id> {
    match text.strip_prefix(b"(") {
        Some(text) => exact(text)?.next().ok_or(INVALID_START),
        None => exact_or_extreme(text, 0),
    }
}

pub fn interval(start_text: &[u8], end_text: &[u8]) -> Result<RangeInclusive<Id>> {
    let start = start(start_text)?;
    let end = match end_text.strip_prefix(b"(") {
        Some(text) => with_default_seq(text, u64::MAX)?.previous().ok_or(INVALID_END)?,
        None => exact_or_extreme(end_text, u64::MAX)?,
    };
    Ok(start..=end)
}

/// The IDs at these indexes. All are checked before the first is given out, so that a bad one
/// leaves nothing half done.
pub fn list<'a>(
    args: &Args<'a>,
    indexes: Range<usize>,
) -> Result<impl Iterator<Item = Id> + Clone + use<'a>> {
    let ids = args.within(indexes).map(exact);
    ids.clone().try_for_each(|id| id.map(drop))?;
    Ok(ids.flatten())
}

fn with_default_seq(text: &[u8], default_seq: u64) -> Result<Id> {
    if text.len() > MAX_ID_BYTES {
        return Err(INVALID_ID);
    }
    Ok(match text.iter().position(|&byte| byte == b'-') {
        Some(dash) => Id { ms: number(&text[..dash])?, seq: number(&text[dash + 1..])? },
        None => Id { ms: number(text)?, seq: default_seq },
    })
}

/// Unlike other integers, these may start with spaces, a `+` or zeros.
fn number(text: &[u8]) -> Result<u64> {
    let text = str::from_utf8(text.trim_ascii_start()).ok();
    text.and_then(|text| text.parse().ok()).ok_or(INVALID_ID)
}

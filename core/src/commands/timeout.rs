//! How long a blocking command may wait.

use super::prelude::*;
use crate::Millis;

const BAD_SECONDS: CommandError = CommandError::Fixed("ERR timeout is not a float or out of range");
const BAD_MILLIS: CommandError =
    CommandError::Fixed("ERR timeout is not an integer or out of range");
const NEGATIVE_TIMEOUT: CommandError = CommandError::Fixed("ERR timeout is negative");
const HUGE_TIMEOUT: CommandError = CommandError::Fixed("ERR timeout is out of range");

/// When a wait of the seconds at `index` ends. A wait of 0 never does.
#[inline]
pub fn deadline_in_seconds(args: &Args, index: usize, now: Millis) -> Result<Option<Millis>> {
    let millis = match args.int(index) {
        Ok(seconds) => seconds as f64 * 1000.0,
        Err(_) => (args.float(index).or(Err(BAD_SECONDS))? * 1000.0).ceil(),
    };
    // The conversion saturates, and no deadline is that far.
    deadline(millis as i64, now)
}

/// When a wait of the milliseconds at `index` ends. A wait of 0 never does.
pub fn deadline_in_millis(args: &Args, index: usize, now: Millis) -> Result<Option<Millis>> {
    deadline(args.int(index).or(Err(BAD_MILLIS))?, now)
}

fn deadline(millis: i64, now: Millis) -> Result<Option<Millis>> {
    match millis {
        ..0 => Err(NEGATIVE_TIMEOUT),
        0 => Ok(None),
        _ => now.checked_add(millis).map(Some).ok_or(HUGE_TIMEOUT),
    }
}

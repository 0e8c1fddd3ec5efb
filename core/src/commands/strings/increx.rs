//! `INCREX`: a counter with bounds and a deadline, in integers or in floats.

use super::counters::{counter, stored_float, stored_int};
use super::expiry::{Expiry, put_expiring};
use crate::commands::prelude::*;
use crate::float::LongDouble;
use crate::keyspace::Entry;
use crate::number::parse_int;

pub const FAMILY: Family = super::family(&[counter("increx", AtLeast(2), increx)
    .syntax(
        "key [BYFLOAT increment:float | BYINT increment:int] [SATURATE] [LBOUND lowest] \
         [UBOUND highest] [EX seconds:int | PX milliseconds:int | EXAT unix-seconds:time \
         | PXAT unix-milliseconds:time | PERSIST] [ENX]",
    )
    .docs("8.8.0", "Adds to a number within bounds, and sets or clears its deadline.")]);

const INFINITE_STEP: CommandError = CommandError::Fixed("ERR BYFLOAT increment cannot be Infinity");
const INFINITE_VALUE: CommandError = CommandError::Fixed("ERR value cannot be Infinity");
const CROSSED_BOUNDS: CommandError = CommandError::Fixed("ERR LBOUND can't be greater than UBOUND");
const ENX_ALONE: CommandError = CommandError::Fixed("ERR ENX flag requires an expiration");

/// What `INCREX` counts in.
trait Number: Copy + PartialOrd {
    const ZERO: Self;
    const EVENT: Event;
    /// Ends the error for an argument that is no such number.
    const IS_NOT: &str;
    const CHANGE_TOO_LARGE: CommandError;

    fn parse(text: &[u8]) -> Option<Self>;
    fn stored(entry: &Entry) -> Result<Self>;
    /// The lowest and the highest that are finite.
    fn limits() -> (Self, Self);
    fn checked_add(self, other: Self) -> Option<Self>;
    fn checked_sub(self, other: Self) -> Option<Self>;
    fn with_text(self, take: impl FnOnce(&[u8]));
    fn reply(self, reply: &mut Reply);

    fn argument(text: &[u8], name: &str) -> Result<Self> {
        Self::parse(text)
            .ok_or_else(|| CommandError::formatted(format!("ERR {name} is not {}", Self::IS_NOT)))
    }
}

impl Number for i64 {
    const ZERO: Self = 0;
    const EVENT: Event = Event::IncrBy;
    const IS_NOT: &str = "an integer or out of range";
    const CHANGE_TOO_LARGE: CommandError =
        CommandError::Fixed("ERR applied increment would overflow");

    fn parse(text: &[u8]) -> Option<Self> {
        parse_int(text)
    }

    fn stored(entry: &Entry) -> Result<Self> {
        stored_int(entry)
    }

    fn limits() -> (Self, Self) {
        (Self::MIN, Self::MAX)
    }

    fn checked_add(self, other: Self) -> Option<Self> {
        self.checked_add(other)
    }

    fn checked_sub(self, other: Self) -> Option<Self> {
        self.checked_sub(other)
    }

    fn with_text(self, take: impl FnOnce(&[u8])) {
        take(itoa::Buffer::new().format(self).as_bytes());
    }

    fn reply(self, reply: &mut Reply) {
        reply.int(self);
    }
}

impl Number for LongDouble {
    const ZERO: Self = Self::ZERO;
    const EVENT: Event = Event::IncrByFloat;
    const IS_NOT: &str = "a valid float";
    const CHANGE_TOO_LARGE: CommandError =
        CommandError::Fixed("ERR applied increment would be Infinity");

    fn parse(text: &[u8]) -> Option<Self> {
        Self::parse(text)
    }

    fn stored(entry: &Entry) -> Result<Self> {
        Some(stored_float(entry)?).filter(|number| number.is_finite()).ok_or(INFINITE_VALUE)
    }

    fn limits() -> (Self, Self) {
        (-Self::largest(), Self::largest())
    }

    fn checked_add(self, other: Self) -> Option<Self> {
        self.plus(other).ok()
    }

    fn checked_sub(self, other: Self) -> Option<Self> {
        self.plus(-other).ok()
    }

    fn with_text(self, take: impl FnOnce(&[u8])) {
        take(&self.to_text());
    }

    fn reply(self, reply: &mut Reply) {
        reply.printed_double(&self.to_text());
    }
}

#[derive(Clone, Copy)]
enum Step {
    Int(i64),
    Float(LongDouble),
}

#[derive(Default)]
struct Options<'a> {
    step: Option<Step>,
    /// The bounds stay text until the step has said what kind of number they are.
    lowest: Option<&'a [u8]>,
    highest: Option<&'a [u8]>,
    saturates: bool,
    expiry: Option<Expiry>,
    /// `ENX`: a deadline that the key has already stays.
    keeps_deadline: bool,
}

impl<'a> Options<'a> {
    /// Notes the option at `index`, and returns how many arguments it takes up. None may repeat.
    fn take(&mut self, args: &Args<'a>, index: usize) -> Result<usize> {
        let is = |keyword| args.is(index, keyword);
        if let Some(expiry) = Expiry::at(args, index, Expiry::Persist)
            && self.expiry.is_none()
        {
            self.expiry = Some(expiry);
            return Ok(expiry.width());
        }
        if is("saturate") && !self.saturates {
            self.saturates = true;
            return Ok(1);
        }
        if is("enx") && !self.keeps_deadline {
            self.keeps_deadline = true;
            return Ok(1);
        }
        let operand = args.get(index + 1).ok_or(CommandError::Syntax)?;
        if is("byint") && self.step.is_none() {
            self.step = Some(Step::Int(i64::argument(operand, "Increment")?));
        } else if is("byfloat") && self.step.is_none() {
            let step = LongDouble::argument(operand, "Increment")?;
            if !step.is_finite() {
                return Err(INFINITE_STEP);
            }
            self.step = Some(Step::Float(step));
        } else if is("lbound") && self.lowest.is_none() {
            self.lowest = Some(operand);
        } else if is("ubound") && self.highest.is_none() {
            self.highest = Some(operand);
        } else {
            return Err(CommandError::Syntax);
        }
        Ok(2)
    }

    fn bounds<N: Number>(&self) -> Result<(N, N)> {
        let (lowest, highest) = N::limits();
        let lowest = self.lowest.map_or(Ok(lowest), |text| N::argument(text, "LBOUND"))?;
        let highest = self.highest.map_or(Ok(highest), |text| N::argument(text, "UBOUND"))?;
        if lowest > highest { Err(CROSSED_BOUNDS) } else { Ok((lowest, highest)) }
    }
}

fn increx(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (mut options, mut index) = (Options::default(), 2);
    while index < args.len() {
        index += options.take(args, index)?;
        if options.keeps_deadline && options.expiry == Some(Expiry::Persist) {
            return Err(CommandError::Syntax);
        }
    }
    match options.step.unwrap_or(Step::Int(1)) {
        Step::Int(step) => add(db, args, &options, step, reply),
        Step::Float(step) => add(db, args, &options, step, reply),
    }
}

fn add<N: Number>(
    db: &mut Keyspace,
    args: &Args,
    options: &Options,
    step: N,
    reply: &mut Reply,
) -> Result {
    let ((lowest, highest), horizon) = (options.bounds::<N>()?, db.horizon());
    let ttl = match options.expiry {
        Some(expiry) => expiry.ttl(args, db.now(), "increx")?,
        None if options.keeps_deadline => return Err(ENX_ALONE),
        None => Ttl::Keep,
    };
    let mut entry = db.edit(args.bytes(1), Kind::String, N::EVENT)?;
    let old = N::stored(&entry)?;
    let new = match old.checked_add(step) {
        Some(sum) if lowest <= sum && sum <= highest => sum,
        _ if !options.saturates => {
            reply_with_change(old, N::ZERO, reply);
            return Ok(());
        }
        Some(sum) if sum < lowest => lowest,
        None if step < N::ZERO => lowest,
        _ => highest,
    };
    reply_with_change(new, new.checked_sub(old).ok_or(N::CHANGE_TOO_LARGE)?, reply);

    let had_deadline = entry.value().is_some_and(|value| value.deadline().is_some());
    let ttl = if had_deadline && options.keeps_deadline { Ttl::Keep } else { ttl };
    new.with_text(|text| put_expiring(&mut entry, text.into(), ttl, horizon));
    if had_deadline && ttl == Ttl::Clear {
        entry.also(Event::Persist);
    }
    Ok(())
}

fn reply_with_change<N: Number>(value: N, change: N, reply: &mut Reply) {
    reply.array(2);
    value.reply(reply);
    change.reply(reply);
}

//! Removing the oldest entries: `XTRIM`, and the same options of `XADD`.

use super::deleting::parse_references;
use super::effects::report_trim;
use super::*;
use crate::collections::stream::{References, Threshold, Trim, Trimmed};

pub const FAMILY: Family = family(&[Command::new("xtrim", AtLeast(4), Run::Keyed(xtrim))
    .flags(&[Write])
    .keys(&[Keys::at(1, &[RW, Delete])])
    .tips(&["nondeterministic_output"])
    .syntax("key (MAXLEN | MINID) [= | ~] threshold [LIMIT count:int] [KEEPREF | DELREF | ACKED]")
    .docs("5.0.0", "Removes a stream's oldest entries.")]);

const TWO_THRESHOLDS: CommandError = CommandError::Fixed(
    "ERR syntax error, MAXLEN and MINID options at the same time are not compatible",
);
const NEGATIVE_MAXLEN: CommandError = CommandError::Fixed("ERR The MAXLEN argument must be >= 0.");
const NEGATIVE_LIMIT: CommandError = CommandError::Fixed("ERR The LIMIT argument must be >= 0.");
const LIMIT_ALONE: CommandError = CommandError::Fixed(
    "ERR syntax error, LIMIT cannot be used without specifying a trimming strategy",
);
const LIMIT_ON_EXACT: CommandError =
    CommandError::Fixed("ERR syntax error, LIMIT cannot be used without the special ~ option");
const NO_THRESHOLD: CommandError =
    CommandError::Fixed("ERR syntax error, XTRIM must be called with a trimming strategy");

/// The options that `XTRIM` and `XADD` share.
#[derive(Default)]
pub struct TrimOptions {
    threshold: Option<Threshold>,
    is_approximate: bool,
    limit: Option<i64>,
    references: Option<References>,
}

impl TrimOptions {
    /// Takes the option at `index` if it is one of these, and returns how many arguments it has.
    #[inline]
    pub fn parse_one(&mut self, args: &Args, index: usize) -> Result<Option<usize>> {
        let (following, is_max_len) = (args.len() - index - 1, args.is(index, "maxlen"));
        if following > 0 && (is_max_len || args.is(index, "minid")) {
            if self.threshold.is_some() {
                return Err(TWO_THRESHOLDS);
            }
            let sign = Some(args.bytes(index + 1)).filter(|_| following > 1);
            self.is_approximate = matches!(sign, Some(b"~"));
            let taken = if matches!(sign, Some(b"~" | b"=")) { 3 } else { 2 };
            let value = index + taken - 1;
            self.threshold = Some(if is_max_len {
                Threshold::MaxLen(args.int(value)?.try_into().or(Err(NEGATIVE_MAXLEN))?)
            } else {
                Threshold::MinId(ids::exact(args.bytes(value))?)
            });
            Ok(Some(taken))
        } else if following > 0 && args.is(index, "limit") {
            self.limit = Some(args.int(index + 1)?);
            if self.limit < Some(0) { Err(NEGATIVE_LIMIT) } else { Ok(Some(2)) }
        } else {
            Ok(parse_references(args, index, &mut self.references).then_some(1))
        }
    }

    #[inline]
    pub fn finish(&self, db: &Keyspace) -> Result<Option<(Trim, References)>> {
        let Some(threshold) = self.threshold else {
            return if self.limit > Some(0) { Err(LIMIT_ALONE) } else { Ok(None) };
        };
        let limit = match (self.is_approximate, self.limit, db.settings().stream_node_max_entries) {
            // Redis leaves the limit in when it makes an exact effect of an approximate trim.
            (false, Some(_), _) if !db.applies_effects() => return Err(LIMIT_ON_EXACT),
            (false, ..) => usize::MAX,
            (true, Some(limit), _) => limit_of(limit),
            // A hundred nodes, so that one command cannot take long.
            (true, None, 0) => 100 * 100,
            (true, None, node_entries) => 100 * node_entries.min(10_000),
        };
        let trim = Trim { threshold, is_approximate: self.is_approximate, limit };
        Ok(Some((trim, self.references.unwrap_or_default())))
    }
}

fn xtrim(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (mut options, mut index) = (TrimOptions::default(), 2);
    while index < args.len() {
        index += options.parse_one(args, index)?.ok_or(CommandError::Syntax)?;
    }
    let (trim, references) = options.finish(db)?.ok_or(NO_THRESHOLD)?;
    let mut trimmed = Trimmed::default();
    change_stream(hold(db, args.bytes(1))?, |stream| {
        trimmed = stream.map(|stream| stream.trim(trim, references)).unwrap_or_default();
        reply.count(trimmed.count);
        Ok(Outcome::of(trimmed.count > 0, Event::XTrim))
    })?;
    let key = args.bytes(1);
    report_stream(db, key, |effects, stream| report_trim(effects, key, stream, &trimmed));
    Ok(())
}

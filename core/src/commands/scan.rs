//! What `SCAN`, `HSCAN`, `SSCAN` and `ZSCAN` share: the cursor, the options and the shape of the reply.
//!
//! A command only walks its data. It offers each element to a [`Page`], which filters and counts them.

use super::prelude::*;
use crate::glob;
use crate::store::Value;

const DEFAULT_COUNT: usize = 10;
const INVALID_CURSOR: CommandError = CommandError::Fixed("ERR invalid cursor");
const NOVALUES_NEEDS_HASH: CommandError =
    CommandError::Fixed("ERR NOVALUES option can only be used in HSCAN");

/// The reply to one call, while it is written.
pub struct Page<'a> {
    /// Where the walk resumes. A client may send any number.
    pub cursor: u64,
    /// About how many elements to visit: at least 1, and perhaps far more than there are.
    pub count: usize,
    pattern: Option<&'a [u8]>,
    type_name: Option<&'a [u8]>,
    with_values: bool,
    reply: &'a mut Reply,
    len: usize,
}

impl<'a> Page<'a> {
    fn new(cursor: u64, reply: &'a mut Reply) -> Self {
        let count = DEFAULT_COUNT;
        Self { cursor, count, pattern: None, type_name: None, with_values: true, reply, len: 0 }
    }

    /// Offers a member of a set. Returns whether it matched.
    #[inline]
    pub fn member(&mut self, name: &[u8]) -> bool {
        let matches = self.pattern.is_none_or(|pattern| glob::matches(pattern, name));
        if matches {
            self.reply.bulk(name);
            self.len += 1;
        }
        matches
    }

    /// Offers a name with a value or score, which `write_value` writes as one bulk string if it is wanted.
    #[inline]
    pub fn pair(&mut self, name: &[u8], write_value: impl FnOnce(&mut Reply)) {
        if self.member(name) && self.with_values {
            write_value(self.reply);
            self.len += 1;
        }
    }

    /// Offers a key of the database.
    #[inline]
    pub fn key(&mut self, value: Value) {
        let kind = value.kind().name().as_bytes();
        if self.type_name.is_none_or(|name| name.eq_ignore_ascii_case(kind)) {
            self.member(value.key());
        }
    }

    /// Reads the options of a scan over a collection of this kind, or with none over the database.
    fn read_options(&mut self, args: &Args<'a>, kind: Option<Kind>) -> Result {
        let mut at = if kind.is_some() { 3 } else { 2 };
        while at < args.len() {
            if args.is(at, "novalues") {
                if kind != Some(Kind::Hash) {
                    return Err(NOVALUES_NEEDS_HASH);
                }
                self.with_values = false;
                at += 1;
                continue;
            }
            let operand = args.get(at + 1).ok_or(CommandError::Syntax)?;
            if args.is(at, "count") {
                let count @ 1.. = args.int(at + 1)? else { return Err(CommandError::Syntax) };
                self.count = count as usize;
            } else if args.is(at, "match") {
                self.pattern = Some(operand);
            } else if args.is(at, "type") && kind.is_none() {
                self.type_name = Some(operand);
            } else {
                return Err(CommandError::Syntax);
            }
            at += 2;
        }
        Ok(())
    }

    fn fill(mut self, walk: impl FnOnce(&mut Self) -> u64) {
        let start = self.reply.mark();
        let next_cursor = walk(&mut self);
        self.reply.insert_at(start, |reply| {
            reply.array(2);
            reply.bulk_int(next_cursor);
            reply.array(self.len);
        });
    }
}

/// The whole of `SCAN`. `walk` returns the next cursor, or 0 at the end.
pub fn scan_database(
    args: &Args,
    reply: &mut Reply,
    walk: impl FnOnce(&mut Page) -> u64,
) -> Result {
    let mut page = Page::new(parse_cursor(args.bytes(1))?, reply);
    page.read_options(args, None)?;
    page.fill(walk);
    Ok(())
}

/// The whole of `HSCAN`, `SSCAN` or `ZSCAN`. `walk` returns the next cursor, or 0 at the end. For a
/// packed collection it offers everything, whatever the cursor and the count.
pub fn scan_collection(
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
    kind: Kind,
    walk: impl FnOnce(Value, &mut Page) -> u64,
) -> Result {
    let mut page = Page::new(parse_cursor(args.bytes(2))?, reply);
    // Redis does not look at the options when the key is missing.
    let value = db.get_as(args.bytes(1), kind)?;
    if value.is_some() {
        page.read_options(args, Some(kind))?;
    }
    page.fill(|page| value.map_or(0, |value| walk(value, page)));
    Ok(())
}

/// Unlike other integers, a cursor may have leading spaces, a `+` and leading zeros.
fn parse_cursor(text: &[u8]) -> Result<u64> {
    let cursor = str::from_utf8(text.trim_ascii_start()).ok().and_then(|text| text.parse().ok());
    cursor.and_then(|cursor: i128| cursor.try_into().ok()).ok_or(INVALID_CURSOR)
}

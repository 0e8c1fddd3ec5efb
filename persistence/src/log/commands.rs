//! The commands of a record, one by one, for an operator to read or to cut between.

use std::fmt;

use tutti_core::resp::{Args, Inbox, Limits, Requests};
use tutti_core::words;

use super::reader::Record;
use crate::error::{Error, Result};

/// Enough for most commands to be parsed in one pass.
const SHARE_BYTES: usize = 256;

/// Any command but `SELECT`.
pub struct Command<'a> {
    pub db: i64,
    pub args: Args<'a>,
    /// How much of the payload holds the commands before this one that are not in its transaction.
    pub(super) preceding_bytes: usize,
}

/// One line of ASCII, with words quoted as redis-cli takes them.
impl fmt::Display for Command<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "db{}", self.db)?;
        self.args.from(0).try_for_each(|word| write!(out, " {}", words::quoted(word)))
    }
}

impl Record<'_> {
    pub fn for_each_command(&self, mut visit: impl FnMut(Command)) -> Result {
        let (mut inbox, mut arena) = (Inbox::default(), Requests::default());
        let (mut db, mut preceding_bytes, mut is_in_transaction) = (0, 0, false);
        let broken = || Error::unusable(self.path, self.offset, "a record is not whole");
        inbox.push(self.payload);
        while inbox.unread() > 0 {
            arena.clear(usize::MAX);
            let mut share = inbox.share(&mut arena, SHARE_BYTES);
            let request = inbox.next(&mut share, &mut arena, Limits { max_bulk_bytes: usize::MAX });
            let args = arena.args(request.ok().flatten().ok_or_else(broken)?);
            if args.is(0, "select") && args.len() == 2 {
                db = args.int(1).map_err(|_| broken())?;
                continue;
            }
            is_in_transaction = args.is(0, "multi") || is_in_transaction && !args.is(0, "exec");
            visit(Command { db, args, preceding_bytes });
            if !is_in_transaction {
                preceding_bytes = self.payload.len() - inbox.unread();
            }
        }
        Ok(())
    }
}

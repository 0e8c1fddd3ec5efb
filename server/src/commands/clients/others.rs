//! The subcommands of `CLIENT` that reach other connections. They are exclusive, so nobody routes
//! meanwhile and every session but the caller's can be locked.

use crate::client::client_of;
use crate::commands::prelude::*;
use crate::server::Message;

const UNKNOWN_REASON: CommandError =
    CommandError::Fixed("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
const UNBLOCKED: CommandError =
    CommandError::Fixed("UNBLOCKED client unblocked via CLIENT UNBLOCK");

pub fn unblock(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let is_error = match args.len() {
        3 => false,
        4 if args.is(3, "timeout") => false,
        4 if args.is(3, "error") => true,
        4 => return Err(UNKNOWN_REASON),
        _ => return Err(misused_subcommand("CLIENT", args)),
    };
    let id = args.int(2)?;
    let waiter = db.waiters().find(|waiter| client_of(waiter).id as i64 == id).cloned();
    reply.flag(waiter.is_some());
    if let Some(waiter) = waiter {
        db.unblock(&waiter);
        let client = client_of(&waiter);
        let mut last_word = Reply::new(client.session().protocol);
        if is_error {
            db.fail(&mut last_word, 0, &UNBLOCKED)
        } else {
            last_word.null_array()
        }
        call.server.engine.send(client.worker, Message::Served(client.id, last_word.rope));
    }
    Ok(())
}

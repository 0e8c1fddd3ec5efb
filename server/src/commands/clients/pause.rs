//! `CLIENT PAUSE`. Commands wait unread, and the data stays as it is: nothing lapses or is evicted.

use tutti_core::Millis;

use super::switch;
use crate::admission::{Hold, Pause};
use crate::commands::prelude::*;
use crate::rules::Rules;

const NOT_A_TIMEOUT: CommandError =
    CommandError::Fixed("ERR timeout is not an integer or out of range");
const NEGATIVE: CommandError = CommandError::Fixed("ERR timeout is negative");
const TOO_LONG: CommandError = CommandError::Fixed("ERR timeout is out of range");
const UNKNOWN_MODE: CommandError =
    CommandError::Fixed("ERR CLIENT PAUSE mode must be WRITE or ALL");

pub const FAMILY: Family = Family {
    group: "connection",
    acl: &[Category::Connection],
    commands: &[
        Command::new("client|pause", AtLeast(3), Exclusive(pause))
            .flags(FOR_ADMINS)
            .syntax("timeout:int [WRITE | ALL]")
            .docs("3.0.0", "Makes writes, or all commands, wait for some milliseconds."),
        Command::new("client|unpause", Exactly(2), Exclusive(unpause))
            .flags(FOR_ADMINS)
            .docs("6.2.0", "Ends a pause of writes early."),
    ],
};

fn pause(call: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let hold = match args.len() {
        4 if switch(args, 3, ["write", "all"]).or(Err(UNKNOWN_MODE))? => Hold::Writes,
        3 | 4 => Hold::Everything,
        _ => return Err(CommandError::misused_subcommand("CLIENT", args.bytes(1))),
    };
    let until = deadline_after(call.now, args, 2)?;
    let earlier = call.rules.pause;
    set(call, Pause { hold: hold.max(earlier.hold_at(call.now)), until: until.max(earlier.until) });
    reply.ok();
    Ok(())
}

/// Reads a time-out in milliseconds.
pub fn deadline_after(now: Millis, args: &Args, index: usize) -> Result<Millis> {
    match args.int(index).or(Err(NOT_A_TIMEOUT))? {
        ..0 => Err(NEGATIVE),
        millis => now.checked_add(millis).ok_or(TOO_LONG),
    }
}

fn unpause(call: &mut Call, _: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    set(call, Pause::default());
    reply.ok();
    Ok(())
}

fn set(call: &Call, pause: Pause) {
    call.server.set_rules(Rules { pause, ..call.rules.clone() });
    call.server.release_held();
}

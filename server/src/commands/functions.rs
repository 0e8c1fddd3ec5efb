//! `FUNCTION`. No library can be loaded, so the set of them is always empty.

use super::prelude::*;

const UNKNOWN_MODE: CommandError =
    CommandError::Fixed("ERR FUNCTION FLUSH only supports SYNC|ASYNC option");

pub const FAMILY: Family = Family {
    group: "scripting",
    acl: &[Category::Scripting],
    commands: &[
        Command::container("function").docs("7.0.0", "Manages libraries of functions."),
        Command::new("function|flush", AtLeast(2), Session(flush))
            .flags(&[Write, NoScript])
            .tips(&["request_policy:all_shards", "response_policy:all_succeeded"])
            .syntax("[ASYNC | SYNC]")
            .docs("7.0.0", "Leaves the server without any library."),
    ],
};

fn flush(_: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    match args.len() {
        4.. => return Err(CommandError::misused_subcommand("FUNCTION", args.bytes(1))),
        3 if !args.is(2, "sync") && !args.is(2, "async") => return Err(UNKNOWN_MODE),
        _ => reply.ok(),
    }
    Ok(())
}

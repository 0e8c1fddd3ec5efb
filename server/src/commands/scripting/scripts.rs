//! `EVAL` and its kin, and `SCRIPT`.

use tutti_core::script::{Digest, ScriptKind};

use super::super::prelude::*;
use super::catalog::{Keep, NO_SCRIPT};
use super::{ANY_MASTER, Launch, Lookup, has_flush_mode, keys_of, runner};
use crate::batch::Plan;

const UNKNOWN_MODE: CommandError =
    CommandError::Fixed("ERR SCRIPT FLUSH only support SYNC|ASYNC option");
const UNKNOWN_DEBUG_MODE: CommandError = CommandError::Fixed("ERR Use SCRIPT DEBUG YES/SYNC/NO");
const NO_DEBUGGER: CommandError = CommandError::Fixed("ERR This server has no Lua debugger");

const BY_SOURCE: &str = "script numkeys:int [key...] [arg...]";
const BY_DIGEST: &str = "sha1 numkeys:int [key...] [arg...]";

pub const FAMILY: Family = Family {
    group: "scripting",
    acl: &[Category::Scripting],
    commands: &[
        runner("eval", eval).syntax(BY_SOURCE).docs("2.6.0", "Runs Lua code as one atomic step."),
        runner("eval_ro", eval).syntax(BY_SOURCE).docs("7.0.0", "Runs Lua code that only reads."),
        runner("evalsha", evalsha)
            .syntax(BY_DIGEST)
            .docs("2.6.0", "Runs the known script that has this digest."),
        runner("evalsha_ro", evalsha)
            .syntax(BY_DIGEST)
            .docs("7.0.0", "Runs a known script, and lets it only read."),
        Command::container("script").docs("2.6.0", "Manages the scripts that the server knows."),
        Command::new("script|debug", Exactly(3), Session(debug))
            .flags(&[NoScript])
            .syntax("(YES | SYNC | NO)")
            .docs("3.2.0", "Takes only NO, as there is no debugger."),
        Command::new("script|exists", AtLeast(3), Session(exists))
            .flags(&[NoScript])
            .tips(&["request_policy:all_shards", "response_policy:agg_logical_and"])
            .syntax("sha1...")
            .docs("2.6.0", "Tells which of these digests are known."),
        Command::new("script|flush", AtLeast(2), Exclusive(flush))
            .flags(&[NoScript])
            .tips(EVERY_NODE)
            .syntax("[ASYNC | SYNC]")
            .docs("2.6.0", "Forgets every script."),
        Command::new("script|kill", Exactly(2), Session(kill))
            .flags(&[NoScript, AllowBusy])
            .tips(ANY_MASTER)
            .docs("2.6.0", "Stops a slow script that has written nothing."),
        Command::new("script|load", Exactly(3), Session(load))
            .flags(&[NoScript, Stale])
            .tips(EVERY_NODE)
            .syntax("script")
            .docs("2.6.0", "Makes a script known until the next flush, and gives its digest."),
    ],
};

fn eval(call: &mut Call, args: &Args) -> Result<Plan> {
    plan(call, args, Lookup::Source)
}

fn evalsha(call: &mut Call, args: &Args) -> Result<Plan> {
    if args.bytes(1).len() != size_of::<Digest>() {
        return Err(NO_SCRIPT);
    }
    plan(call, args, Lookup::Digest)
}

fn plan(call: &Call, args: &Args, lookup: Lookup) -> Result<Plan> {
    let keys = keys_of(args)?;
    Launch::find(call.server, lookup, args.bytes(1))?.plan(call, args, keys)
}

fn debug(_: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    if !args.is(2, "no") {
        let is_mode = args.is(2, "yes") || args.is(2, "sync");
        return Err(if is_mode { NO_DEBUGGER } else { UNKNOWN_DEBUG_MODE });
    }
    reply.ok();
    Ok(())
}

fn exists(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    reply.array(args.len() - 2);
    args.from(2).for_each(|digest| reply.flag(call.server.scripts.script(digest).is_some()));
    Ok(())
}

fn flush(call: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    if !has_flush_mode(args) {
        return Err(UNKNOWN_MODE);
    }
    call.server.scripts.flush_scripts();
    reply.ok();
    Ok(())
}

fn kill(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    call.server.slow_scripts.kill(ScriptKind::Script).map(|()| reply.ok())
}

fn load(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    reply.bulk(&call.server.scripts.add_script(args.bytes(2), Keep::UntilFlushed)?.program.name);
    Ok(())
}

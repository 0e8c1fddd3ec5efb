//! The commands about the process itself: its clock, its version and its end.

use std::time::Duration;

use tutti_core::REDIS_VERSION;
use tutti_core::resp::Request;

use super::prelude::*;
use crate::batch::Flow;
use crate::persistence::{self, Farewell};
use crate::replication;
use crate::replication::waits::{Goal, SHUTDOWN_FAILED, Wait};
use crate::router::Router;
use crate::server::since_epoch;
use crate::slow_scripts::Pace;

const WHY: &str = "a client asked for it";
const NOTHING_TO_ABORT: CommandError = CommandError::Fixed("ERR No shutdown in progress.");

pub const FAMILY: Family = Family {
    group: "server",
    acl: &[],
    commands: &[
        Command::new("time", Exactly(1), Session(time))
            .flags(&[Loading, Stale, Fast])
            .properties(&[ChangesNothing])
            .tips(&["nondeterministic_output"])
            .docs("2.6.0", "Reads the server's clock, in seconds and microseconds."),
        Command::new("lolwut", AtLeast(1), Session(lolwut))
            .flags(&[ReadOnly, Fast])
            .syntax("[VERSION version:int]")
            .docs("5.0.0", "Gives the version of Redis that the server behaves as, without a drawing."),
        Command::new("shutdown", AtLeast(1), Routed(shutdown))
            .flags(&[Admin, NoScript, Loading, Stale, NoMulti, AllowBusy])
            .syntax("[NOSAVE | SAVE] [NOW] [FORCE] [ABORT]")
            .docs("1.0.0", "Ends the server, once replicas have caught up, and after saving if there are save rules."),
    ],
};

fn time(_: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    reply_time(since_epoch(), reply);
    Ok(())
}

pub fn reply_time(now: Duration, reply: &mut Reply) {
    reply.array(2);
    reply.bulk_int(now.as_secs());
    reply.bulk_int(now.subsec_micros());
}

fn lolwut(_: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    if args.len() > 2 && args.is(1, "version") {
        args.int(2)?;
    }
    reply.text(format!("Redis ver. {REDIS_VERSION}\n"));
    Ok(())
}

fn shutdown(router: &mut Router, request: Request) -> Result<Flow> {
    let args = router.requests.args(request);
    let options = ["nosave", "save", "now", "force", "abort"];
    if !(1..args.len()).all(|index| options.iter().any(|option| args.is(index, option))) {
        return Err(CommandError::Syntax);
    }
    let has = |option: &str| (1..args.len()).any(|index| args.is(index, option));
    let [nosave, save, now, force, abort] = options.map(has);
    if (save && nosave) || (abort && (nosave || save || now || force)) {
        return Err(CommandError::Syntax);
    }
    if abort && !router.server.replication.is_shutting_down() {
        return Err(NOTHING_TO_ABORT);
    }
    let farewell = Farewell::new(has, WHY);
    // It takes its place in the order, unless a script keeps everything from running.
    let Some(shards) = &mut router.alone else {
        if router.pace == Pace::Busy && nosave {
            persistence::shut_down_at_once(router.server, WHY);
        }
        return router.require_shards().map(|()| Flow::Exclusive);
    };
    if abort {
        replication::abort_shutdown(router.server);
        router.reply(Reply::ok);
        return Ok(Flow::Go);
    }
    let mut db = Keyspace::new(shards, &router.batch.rules.settings, router.now);
    replication::shut_down(router.server, &mut db, farewell);
    if !router.server.replication.is_shutting_down() {
        return Err(SHUTDOWN_FAILED);
    }
    router.session.wait = Some(Box::new(Wait { goal: Goal::Shutdown, deadline: None }));
    Ok(Flow::Go)
}

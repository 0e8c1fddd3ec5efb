//! `MONITOR`. It starts in an exclusive step, so that every later batch knows of it.

use std::sync::atomic::Ordering::Relaxed;

use tutti_core::resp::Request;

use super::Spec;
use super::prelude::*;
use crate::batch::Flow;
use crate::router::Router;

pub const FAMILY: Family = Family {
    group: "server",
    acl: &[],
    commands: &[Command::new("monitor", Exactly(1), Routed(monitor))
        .flags(FOR_ADMINS)
        .docs("1.0.0", "Shows every command that the server runs from here on.")],
};

fn monitor(router: &mut Router, _: Request) -> Result<Flow> {
    if router.session.is_executing {
        return Err(CommandError::Fixed("ERR MONITOR isn't allowed for DENY BLOCKING client"));
    }
    if router.session.is_monitor {
        return Ok(Flow::Go);
    }
    if router.alone.is_none() {
        return Ok(Flow::Exclusive);
    }
    router.session.is_monitor = true;
    router.server.insight.monitors.fetch_add(1, Relaxed);
    router.server.workers[router.client.worker()].listeners.fetch_add(1, Relaxed);
    router.reply(Reply::ok);
    router.batch.place_monitoring(true, router.session);
    Ok(Flow::Go)
}

pub fn stop(router: &mut Router) {
    if std::mem::take(&mut router.session.is_monitor) {
        router.server.insight.monitors.fetch_sub(1, Relaxed);
        router.batch.place_monitoring(false, router.session);
        router.batch.place_end_of_listening(router.client.worker());
    }
}

/// Checks a command of a connection that monitors. Redis takes such a one for a replica.
pub fn admit(spec: &Spec) -> Result {
    if spec.has(Write) || spec.has(ReadOnly) || spec.is(MayReplicate) {
        return Err(CommandError::Fixed("ERR Replica can't interact with the keyspace"));
    }
    Ok(())
}

//! The commands with which a connection says how it wants to be served in a cluster.

use super::prelude::*;
use crate::cluster::routing::Manner;

pub const NO_CLUSTER: CommandError =
    CommandError::Fixed("ERR This instance has cluster support disabled");

pub const FAMILY: Family = Family {
    group: "cluster",
    acl: &[Category::Connection],
    commands: &[
        Command::new(
            "asking",
            Exactly(1),
            Session(|call, _, reply| set(call, reply, |it| it.is_asking = true)),
        )
        .flags(&[Fast])
        .docs("3.0.0", "Has the next command served by a node that is importing its slot."),
        Command::new(
            "readonly",
            Exactly(1),
            Session(|call, _, reply| set(call, reply, |it| it.reads_replicas = true)),
        )
        .flags(&[Loading, Stale, Fast])
        .docs("3.0.0", "Has a replica serve this connection's reads of its master's slots."),
        Command::new(
            "readwrite",
            Exactly(1),
            Session(|call, _, reply| set(call, reply, |it| it.reads_replicas = false)),
        )
        .flags(&[Loading, Stale, Fast])
        .docs("3.0.0", "Undoes READONLY."),
    ],
};

fn set(call: &mut Call, reply: &mut Reply, change: fn(&mut Manner)) -> Result {
    call.rules.routes.as_ref().ok_or(NO_CLUSTER)?;
    change(&mut call.session.manner);
    reply.ok();
    Ok(())
}

//! `CLUSTER`. What only reads the member runs on the caller's worker, since clients ask often.

mod changes;
mod views;

use tutti_core::command::{Flag, Run};
use tutti_core::slot::Slot;

use super::Action::Data;
use super::prelude::*;
use super::redirection::NO_CLUSTER;
use crate::cluster::Cluster;

const VIEW: &[Flag] = &[Loading, Stale];
const ADMIN_VIEW: &[Flag] = &[Admin, Loading, Stale];
const CHANGE: &[Flag] = &[Admin, Stale, NoAsyncLoading];
const VARIES: &[&str] = &["nondeterministic_output"];

pub const FAMILY: Family = Family {
    group: "cluster",
    acl: &[],
    commands: &[
        Command::container("cluster")
            .docs("3.0.0", "Shows and changes this node's place in a cluster."),
        Command::new("cluster|addslots", AtLeast(3), Exclusive(changes::addslots))
            .flags(CHANGE)
            .syntax("slot...")
            .docs("3.0.0", "Takes slots that have no owner."),
        Command::new("cluster|addslotsrange", AtLeast(4), Exclusive(changes::addslotsrange))
            .flags(CHANGE)
            .syntax("(start-slot end-slot)...")
            .docs("7.0.0", "Takes ranges of slots that have no owner."),
        Command::new("cluster|bumpepoch", Exactly(2), Exclusive(changes::bumpepoch))
            .flags(CHANGE)
            .tips(VARIES)
            .docs("3.0.0", "Makes this node's claim to its slots the newest, without a vote."),
        Command::new(
            "cluster|count-failure-reports",
            Exactly(3),
            Session(views::count_failure_reports),
        )
        .flags(ADMIN_VIEW)
        .tips(VARIES)
        .syntax("node-id")
        .docs("3.0.0", "Counts the other masters that cannot reach a node."),
        Command::new("cluster|countkeysinslot", Exactly(3), Data(Run::Everywhere(countkeysinslot)))
            .flags(&[Stale])
            .syntax("slot")
            .docs("3.0.0", "Counts the keys that this node has in a slot."),
        Command::new("cluster|delslots", AtLeast(3), Exclusive(changes::delslots))
            .flags(CHANGE)
            .syntax("slot...")
            .docs("3.0.0", "Leaves slots without an owner, in this node's view."),
        Command::new("cluster|delslotsrange", AtLeast(4), Exclusive(changes::delslotsrange))
            .flags(CHANGE)
            .syntax("(start-slot end-slot)...")
            .docs("7.0.0", "Leaves ranges of slots without an owner, in this node's view."),
        Command::new("cluster|failover", AtLeast(2), Exclusive(changes::failover))
            .flags(CHANGE)
            .syntax("[FORCE|TAKEOVER]")
            .docs("3.0.0", "Has this replica replace its master."),
        Command::new("cluster|flushslots", Exactly(2), Exclusive(changes::flushslots))
            .flags(CHANGE)
            .docs("3.0.0", "Gives up all the slots of this node, which must be empty."),
        Command::new("cluster|forget", Exactly(3), Exclusive(changes::forget))
            .flags(CHANGE)
            .syntax("node-id")
            .docs("3.0.0", "Drops a node from the cluster, and keeps it out for a while."),
        Command::new("cluster|getkeysinslot", Exactly(4), Data(Run::Everywhere(getkeysinslot)))
            .flags(&[Stale])
            .tips(VARIES)
            .syntax("slot count")
            .docs("3.0.0", "Lists some of the keys that this node has in a slot."),
        Command::new("cluster|info", Exactly(2), Session(views::info))
            .flags(VIEW)
            .tips(VARIES)
            .docs(
                "3.0.0",
                "Reports whether the cluster serves, with its size and the bus's totals.",
            ),
        Command::new("cluster|keyslot", Exactly(3), Session(keyslot))
            .flags(VIEW)
            .syntax("key")
            .docs("3.0.0", "Computes the slot that a key falls in."),
        Command::new("cluster|links", Exactly(2), Session(views::links))
            .flags(VIEW)
            .tips(VARIES)
            .docs("7.0.0", "Lists the bus's connections with other nodes."),
        Command::new("cluster|meet", AtLeast(4), Exclusive(changes::meet))
            .flags(CHANGE)
            .syntax("ip port [cluster-bus-port]")
            .docs("3.0.0", "Joins this node's cluster with that of the node at an address."),
        Command::new("cluster|myid", Exactly(2), Session(views::myid))
            .flags(VIEW)
            .docs("3.0.0", "Gives this node's ID."),
        Command::new("cluster|myshardid", Exactly(2), Session(views::myshardid))
            .flags(VIEW)
            .tips(VARIES)
            .docs("7.2.0", "Gives the ID that a master and its replicas share."),
        Command::new("cluster|nodes", Exactly(2), Session(views::nodes))
            .flags(VIEW)
            .tips(VARIES)
            .docs("3.0.0", "Describes each known node in a line."),
        Command::new("cluster|replicas", Exactly(3), Session(views::replicas))
            .flags(ADMIN_VIEW)
            .tips(VARIES)
            .syntax("node-id")
            .docs("5.0.0", "Describes each replica of a master in a line."),
        Command::new("cluster|replicate", Exactly(3), Exclusive(changes::replicate))
            .flags(CHANGE)
            .syntax("node-id")
            .docs("3.0.0", "Has this node follow a master."),
        Command::new("cluster|reset", AtLeast(2), Exclusive(changes::reset))
            .flags(&[Admin, NoScript, Stale])
            .syntax("[HARD|SOFT]")
            .docs("3.0.0", "Makes this node an empty master that knows no other."),
        Command::new("cluster|saveconfig", Exactly(2), Exclusive(changes::saveconfig))
            .flags(CHANGE)
            .docs("3.0.0", "Writes this node's cluster file again."),
        Command::new("cluster|set-config-epoch", Exactly(3), Exclusive(changes::set_config_epoch))
            .flags(CHANGE)
            .syntax("config-epoch")
            .docs("3.0.0", "Gives a new node its first epoch."),
        Command::new("cluster|setslot", AtLeast(4), Exclusive(changes::setslot))
            .flags(CHANGE)
            .syntax("slot (IMPORTING node-id|MIGRATING node-id|NODE node-id|STABLE)")
            .docs("3.0.0", "Begins, ends or calls off the move of a slot."),
        Command::new("cluster|shards", Exactly(2), Session(views::shards))
            .flags(VIEW)
            .tips(VARIES)
            .docs("7.0.0", "Lists each master with its replicas and slots."),
        Command::new("cluster|slaves", Exactly(3), Session(views::replicas))
            .flags(ADMIN_VIEW)
            .tips(VARIES)
            .syntax("node-id")
            .docs("3.0.0", "The older name of CLUSTER REPLICAS."),
        Command::new("cluster|slots", Exactly(2), Session(views::slots))
            .flags(VIEW)
            .tips(VARIES)
            .docs("3.0.0", "Lists each range of slots with the nodes that serve it."),
    ],
};

fn cluster_of(call: &Call) -> Result<&'static Cluster> {
    call.server.cluster.as_ref().ok_or(NO_CLUSTER)
}

fn keyslot(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    cluster_of(call).map(|_| reply.count(Slot::of(args.bytes(2)).index()))
}

fn countkeysinslot(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    db.settings().is_clustered.then_some(()).ok_or(NO_CLUSTER)?;
    let slot = Slot::new(args.int(2)?).ok_or(CommandError::Fixed("ERR Invalid slot"))?;
    reply.count(db.count_keys_in_slot(slot));
    Ok(())
}

fn getkeysinslot(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    db.settings().is_clustered.then_some(()).ok_or(NO_CLUSTER)?;
    let (slot, count) = Slot::new(args.int(2)?)
        .zip(usize::try_from(args.int(3)?).ok())
        .ok_or(CommandError::Fixed("ERR Invalid slot or number of keys"))?;
    reply.bulks(db.keys_in_slot(slot).take(count).collect::<Vec<_>>());
    Ok(())
}

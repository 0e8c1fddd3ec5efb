//! The `CLUSTER` subcommands that change this node. Each change is on disk and in force before its reply.

use std::net::IpAddr;

use tutti_core::cluster::{BUS_PORT_OFFSET, Failover, Member, SlotChange, SlotSet};
use tutti_core::slot::Slot;
use tutti_core::{Millis, effect};

use super::cluster_of;
use crate::client::Kind;
use crate::commands::prelude::*;
use crate::replication;

/// Runs a change that is answered with `OK`. It parses too, as outside a cluster no other error is given.
fn apply(
    call: &Call,
    db: &mut Keyspace,
    reply: &mut Reply,
    change: impl FnOnce(&mut Member, Millis) -> Result,
) -> Result {
    cluster_of(call)?.change(call.server, db, change).map(|()| reply.ok())
}

fn allow_at_most(count: usize, args: &Args) -> Result {
    let misused = || CommandError::misused_subcommand("CLUSTER", args.bytes(1));
    (args.len() <= count).then_some(()).ok_or_else(misused)
}

fn slot_at(args: &Args, index: usize) -> Result<Slot> {
    let slot = args.int(index).ok().and_then(Slot::new);
    slot.ok_or(CommandError::Fixed("ERR Invalid or out of range slot"))
}

pub fn meet(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    apply(call, db, reply, |member, now| {
        allow_at_most(5, args)?;
        let number = |index, kind: &[u8]| {
            args.int(index).map_err(|_| {
                CommandError::quoting(&[
                    b"ERR Invalid ",
                    kind,
                    b" port specified: ",
                    args.bytes(index),
                ])
            })
        };
        let port = number(3, b"base")?;
        let bus_port = if args.len() == 5 {
            number(4, b"bus")?
        } else {
            port.saturating_add(BUS_PORT_OFFSET.into())
        };
        let ip = str::from_utf8(args.bytes(2)).ok().and_then(|ip| ip.parse::<IpAddr>().ok());
        let (Some(ip), Ok(port @ 1..), Ok(bus_port @ 1..)) =
            (ip, u16::try_from(port), u16::try_from(bus_port))
        else {
            let complaint = b"ERR Invalid node address specified: ";
            return Err(CommandError::quoting(&[complaint, args.bytes(2), b":", args.bytes(3)]));
        };
        member.meet(now, ip, port, bus_port);
        Ok(())
    })
}

pub fn forget(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    apply(call, db, reply, |member, now| member.forget(now, args.bytes(2)))
}

pub fn replicate(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let has_keys = db.key_count() > 0;
    apply(call, db, reply, |member, _| member.replicate(args.bytes(2), has_keys))
}

pub fn failover(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    apply(call, db, reply, |member, now| {
        allow_at_most(3, args)?;
        let how = match args.len() {
            2 => Failover::Orderly,
            _ if args.is(2, "force") => Failover::Force,
            _ if args.is(2, "takeover") => Failover::Takeover,
            _ => return Err(CommandError::Syntax),
        };
        member.fail_over(now, how)
    })
}

pub fn reset(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (has_keys, mut was_replica) = (db.key_count() > 0, false);
    apply(call, db, reply, |member, _| {
        allow_at_most(3, args)?;
        if args.len() == 3 && !args.is(2, "hard") && !args.is(2, "soft") {
            return Err(CommandError::Syntax);
        }
        was_replica = !member.topology().myself().is_master();
        if has_keys && !was_replica {
            let refusal = "ERR CLUSTER RESET can't be called with master nodes containing keys";
            return Err(CommandError::Fixed(refusal));
        }
        member.reset(args.is(2, "hard"));
        Ok(())
    })?;
    if was_replica {
        db.clear();
        if let Some(mut effects) = db.effects() {
            effects.report(effect!["FLUSHALL"]);
        }
        replication::forget_history(call.server);
    }
    Ok(())
}

pub fn saveconfig(call: &mut Call, _: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    cluster_of(call)?.save().map(|()| reply.ok()).map_err(|error| {
        CommandError::formatted(format_args!("ERR error saving the cluster node config: {error}"))
    })
}

pub fn bumpepoch(call: &mut Call, db: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    cluster_of(call)?.change(call.server, db, |member, _| {
        let word = if member.bump_epoch() { "BUMPED" } else { "STILL" };
        reply.status(format!("{word} {}", member.topology().myself().epoch));
    });
    Ok(())
}

pub fn set_config_epoch(
    call: &mut Call,
    db: &mut Keyspace,
    args: &Args,
    reply: &mut Reply,
) -> Result {
    apply(call, db, reply, |member, _| {
        let epoch = args.int(2)?;
        member.set_first_epoch(epoch.try_into().map_err(|_| {
            CommandError::formatted(format_args!("ERR Invalid config epoch specified: {epoch}"))
        })?)
    })
}

pub fn setslot(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    cluster_of(call)?;
    // A Valkey master tells its replicas, with the time that it waits for them if it was given one.
    let is_from_master = call.session.kind == Kind::Master;
    let length =
        args.len() - if is_from_master && args.is(args.len() - 2, "timeout") { 2 } else { 0 };
    let has_keys =
        !is_from_master && slot_at(args, 2).is_ok_and(|slot| db.count_keys_in_slot(slot) > 0);
    apply(call, db, reply, |member, _| {
        if !member.topology().myself().is_master() && !is_from_master {
            return Err(CommandError::Fixed("ERR Please use SETSLOT only with masters."));
        }
        let slot = slot_at(args, 2)?;
        let change = match length {
            4 if args.is(3, "stable") => SlotChange::Stable,
            5 if args.is(3, "migrating") => SlotChange::Migrating(args.bytes(4)),
            5 if args.is(3, "importing") => SlotChange::Importing(args.bytes(4)),
            5 if args.is(3, "node") => SlotChange::Owner(args.bytes(4)),
            _ => {
                return Err(CommandError::Fixed(
                    "ERR Invalid CLUSTER SETSLOT action or number of arguments. Try CLUSTER HELP",
                ));
            }
        };
        match member.set_slot(slot, change, has_keys) {
            // The bus can bring the outcome of a move before the stream brings its start.
            Err(_) if is_from_master => Ok(()),
            outcome => outcome,
        }
    })
}

pub fn flushslots(call: &mut Call, db: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    let has_keys = db.key_count() > 0;
    apply(call, db, reply, |member, _| {
        if has_keys {
            return Err(CommandError::Fixed("ERR DB must be empty to perform CLUSTER FLUSHSLOTS."));
        }
        member.delete_slots(&member.topology().myself().slots.clone());
        Ok(())
    })
}

pub fn addslots(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    apply(call, db, reply, |member, _| {
        member.add_slots(&gather(member, singles(args)?, Must::BeFree)?)
    })
}

pub fn addslotsrange(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    apply(call, db, reply, |member, _| {
        member.add_slots(&gather(member, ranges(args, "cluster|addslotsrange")?, Must::BeFree)?)
    })
}

pub fn delslots(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    apply(call, db, reply, |member, _| {
        gather(member, singles(args)?, Must::BeOwned).map(|slots| member.delete_slots(&slots))
    })
}

pub fn delslotsrange(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    apply(call, db, reply, |member, _| {
        let ranges = ranges(args, "cluster|delslotsrange")?;
        gather(member, ranges, Must::BeOwned).map(|slots| member.delete_slots(&slots))
    })
}

/// Each with its first and last slot.
type Ranges = Vec<(Slot, Slot)>;

fn singles(args: &Args) -> Result<Ranges> {
    (2..args.len()).map(|index| slot_at(args, index).map(|slot| (slot, slot))).collect()
}

fn ranges(args: &Args, command: &'static str) -> Result<Ranges> {
    if !args.len().is_multiple_of(2) {
        return Err(CommandError::WrongArity(command));
    }
    let range = |index| match (slot_at(args, index)?, slot_at(args, index + 1)?) {
        (first, last) if first <= last => Ok((first, last)),
        (first, last) => Err(CommandError::formatted(format_args!(
            "ERR start slot number {} is greater than end slot number {}",
            first.index(),
            last.index()
        ))),
    };
    (2..args.len()).step_by(2).map(range).collect()
}

#[derive(Clone, Copy)]
enum Must {
    BeFree,
    BeOwned,
}

fn gather(member: &Member, ranges: Ranges, must: Must) -> Result<SlotSet> {
    let (owned, mut slots) = (member.assigned_slots(), SlotSet::default());
    for slot in ranges.into_iter().flat_map(|(first, last)| first.through(last)) {
        let problem = match (must, owned.contains(slot)) {
            (Must::BeFree, true) => "is already busy",
            (Must::BeOwned, false) => "is already unassigned",
            _ if slots.insert(slot) => continue,
            _ => "specified multiple times",
        };
        return Err(CommandError::formatted(format_args!("ERR Slot {} {problem}", slot.index())));
    }
    Ok(slots)
}

//! `CONFIG`.

use tutti_core::keyspace::ShardStats;

use super::acl;
use super::prelude::*;
use crate::config::{SetError, is_protected};
use crate::{memory, persistence, process};

pub const FAMILY: Family = Family {
    group: "server",
    acl: &[],
    commands: &[
        Command::container("config").docs("2.0.0", "Reads and changes the configuration."),
        Command::new("config|get", AtLeast(3), Session(get))
            .flags(FOR_ADMINS)
            .syntax("parameter...")
            .docs("2.0.0", "Reads the directives whose names match."),
        Command::new("config|set", AtLeast(4), Exclusive(set))
            .flags(FOR_ADMINS)
            .tips(EVERY_NODE)
            .syntax("(parameter value)...")
            .docs("2.0.0", "Changes directives, all of them or none."),
        Command::new("config|rewrite", Exactly(2), Exclusive(rewrite))
            .flags(FOR_ADMINS)
            .tips(EVERY_NODE)
            .docs("2.8.0", "Brings the configuration file in line with the settings in force."),
        Command::new("config|resetstat", Exactly(2), Exclusive(resetstat))
            .flags(FOR_ADMINS)
            .tips(EVERY_NODE)
            .docs("2.0.0", "Sets the totals of INFO back to zero."),
    ],
};

fn get(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    let found = call.rules.config.get(&args.from(2).collect::<Vec<_>>());
    reply.map(found.len());
    for (name, value) in found {
        reply.bulk(name);
        reply.bulk(value);
    }
    Ok(())
}

fn set(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    if !args.len().is_multiple_of(2) {
        return Err(CommandError::Syntax);
    }
    let old = &call.rules.config;
    let pairs: Vec<_> = args.from(2).step_by(2).zip(args.from(3).step_by(2)).collect();
    let may_change =
        |name| !is_protected(name) || old.enable_protected_configs.allows(call.client.is_local());
    if let Some((name, _)) = pairs.iter().find(|(name, _)| !may_change(name)) {
        return Err(CommandError::formatted(SetError::protected(name)));
    }
    let new = old.with(&pairs).map_err(CommandError::formatted)?;
    let names: Vec<_> = pairs.iter().map(|(name, _)| *name).collect();
    persistence::admit_config(call.server, old, &new)?;
    let _held = process::reconfigure(&call.server.listeners, old, &new, &names)
        .map_err(CommandError::formatted)?;
    acl::reconfigure(&call.server.acl, old, &new);
    persistence::reconfigure(call.server, old, &new);
    call.server.replication.reconsider(&new);
    if (new.maxmemory, new.maxmemory_policy) != (old.maxmemory, old.maxmemory_policy) {
        memory::reconsider(call.server, db, &new);
        // A transaction's keys stay until it ends, and the next batch evicts.
        if !db.restraints().keeps_lapsed && !call.session.is_executing {
            memory::evict(call.server, db, &new);
        }
    }
    let clients_limit = memory::clients::limit(&new);
    db.trim_tracking(new.tracking_table_max_keys);
    call.server.set_rules(call.rules.with_config(new));
    if clients_limit != memory::clients::limit(old) {
        memory::clients::reconsider(call, clients_limit);
    }
    crate::cluster::reconfigure(call.server, db);
    reply.ok();
    Ok(())
}

fn rewrite(call: &mut Call, _: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    call.rules.config.rewrite(call).map_err(CommandError::formatted)?;
    tracing::info!("CONFIG REWRITE brought the file up to date");
    reply.ok();
    Ok(())
}

fn resetstat(call: &mut Call, db: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    db.shards_mut().for_each(|shard| shard.stats = ShardStats::default());
    call.server.reset_totals();
    reply.ok();
    Ok(())
}

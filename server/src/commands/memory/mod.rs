//! `MEMORY`. As in `INFO`, a figure of Redis's that nothing here measures is left out.

pub mod figures;

use figures::{Excess, Figures};
use tutti_core::command::{Access, Keys, Run};
use tutti_core::keyspace::Shard;
use tutti_core::weight::Samples;

use super::Action::Data;
use super::info::View;
use super::prelude::*;
use crate::memory::allocator;

const DEFAULT_SAMPLES: usize = 5;
/// A key's part of a bucket of the table, which is about four fifths full.
const SLOT_BYTES: usize = 8;
/// The doctor finds less than this no trouble, whatever its share.
const TRIFLE_BYTES: usize = 32 << 20;

pub const FAMILY: Family = Family {
    group: "server",
    acl: &[],
    commands: &[
        Command::container("memory").docs("4.0.0", "Tells where the memory is."),
        Command::new("memory|doctor", Exactly(2), Exclusive(doctor))
            .tips(REPORT_OF_EACH_MASTER)
            .docs("4.0.0", "Says in words what is unusual about the use of memory."),
        Command::new("memory|malloc-stats", Exactly(2), Session(malloc_stats))
            .tips(REPORT_OF_EACH_MASTER)
            .docs("4.0.0", "Returns jemalloc's own report."),
        Command::new("memory|purge", Exactly(2), Exclusive(purge))
            .tips(EVERY_MASTER)
            .docs("4.0.0", "Gives the allocator's free pages back to the system at once."),
        Command::new("memory|stats", Exactly(2), Exclusive(stats))
            .tips(REPORT_OF_EACH_MASTER)
            .docs("4.0.0", "Breaks the memory down by what holds it."),
        Command::new("memory|usage", AtLeast(3), Data(Run::Keyed(usage)))
            .flags(&[ReadOnly])
            .keys(&[Keys::at(2, &[Access::RO])])
            .syntax("key [SAMPLES count:int]")
            .docs(
                "4.0.0",
                "Tells how many bytes a key holds, going by some chunks, or by all for 0.",
            ),
    ],
};

fn usage(db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let mut samples = DEFAULT_SAMPLES;
    for index in (3..args.len()).step_by(2) {
        if !args.is(index, "samples") || index + 1 == args.len() {
            return Err(CommandError::Syntax);
        }
        samples = args.int(index + 1)?.try_into().or(Err(CommandError::Syntax))?;
    }
    match db.peek(args.bytes(2)) {
        Some(value) => reply.count(SLOT_BYTES + value.weight(Samples::new(samples))),
        None => reply.null(),
    }
    Ok(())
}

fn stats(call: &mut Call, db: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    let figures = Figures::take(&View::of(call), db);
    let databases: Vec<_> = figures::databases(db).collect();
    let keys = databases.iter().map(|(_, keys, _)| keys).sum();
    let counts = [
        ("peak.allocated", figures.history.peak_bytes),
        ("total.allocated", figures.used),
        ("startup.allocated", figures.history.startup_bytes),
        ("replication.backlog", figures.backlog),
        ("clients.normal", figures.clients),
        ("aof.buffer", figures.log),
        ("script.VMs", figures.lua),
        ("overhead.total", figures.overhead()),
        ("keys.count", keys),
        ("keys.bytes-per-key", figures.growth().checked_div(keys).unwrap_or(0)),
        ("dataset.bytes", figures.dataset()),
        ("allocator.allocated", figures.allocator.allocated),
        ("allocator.active", figures.allocator.active),
        ("allocator.resident", figures.allocator.resident),
    ];
    let percents = [
        ("dataset.percentage", figures.dataset_percent()),
        ("peak.percentage", figures.percent_of_peak()),
    ];
    reply.map(counts.len() + databases.len() + percents.len() + 2 * figures.excesses().count());
    for (name, count) in counts {
        reply.bulk(name);
        reply.count(count);
    }
    for (index, _, table_bytes) in databases {
        reply.bulk(format!("db.{index}"));
        // A deadline is part of its key's record.
        let tables = [("overhead.hashtable.main", table_bytes), ("overhead.hashtable.expires", 0)];
        reply.map(tables.len());
        for (name, bytes) in tables {
            reply.bulk(name);
            reply.count(bytes);
        }
    }
    for (name, percent) in percents {
        reply.bulk(name);
        reply.double(percent);
    }
    for Excess { stats_names: [ratio_name, bytes_name], ratio, bytes, .. } in figures.excesses() {
        reply.bulk(ratio_name);
        reply.double(ratio);
        reply.bulk(bytes_name);
        reply.int(bytes);
    }
    Ok(())
}

fn doctor(call: &mut Call, db: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    let Figures { used, history, resident, clients, lua, .. } = Figures::take(&View::of(call), db);
    let shards: Vec<_> = db.shards().map(Shard::used_bytes).collect();
    let mean_shard = shards.iter().sum::<usize>() / shards.len();
    #[rustfmt::skip]
    let checks = [
        (history.peak_bytes, used + used / 2, "The peak was", "Leave room for it to come again."),
        (resident.unwrap_or(0), used + used / 2, "The process holds", "Compaction or MEMORY PURGE may give some back."),
        (clients, used / 4, "Clients' buffers hold", "CLIENT LIST shows whose, and maxmemory-clients limits them."),
        (lua, used / 4, "Lua holds", "That does not count against maxmemory."),
        (shards.into_iter().max().unwrap_or(0), mean_shard + mean_shard / 2, "One shard holds", "Look for a huge key, or a {tag} that many keys share."),
    ];
    let findings: String = checks
        .into_iter()
        .filter(|&(bytes, usual, ..)| bytes > usual + TRIFLE_BYTES)
        .map(|(bytes, _, subject, advice)| {
            format!("{subject} {} MB, with {} MB in use. {advice}\n", bytes >> 20, used >> 20)
        })
        .collect();
    reply.text(if findings.is_empty() { "Nothing is unusual.\n" } else { &findings });
    Ok(())
}

fn malloc_stats(_: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    reply.text(allocator::statistics());
    Ok(())
}

fn purge(_: &mut Call, _: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    allocator::purge();
    reply.ok();
    Ok(())
}

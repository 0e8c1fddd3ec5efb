//! The commands with which servers follow each other, and with which clients steer and await that.

use std::sync::atomic::Ordering::Relaxed;

use tutti_core::command::Flag;
use tutti_core::replication::{HistoryId, Phase};

use super::clients::deadline_after;
use super::prelude::*;
use crate::client::{Kind, ReplyMode};
use crate::config::{Address, is_host};
use crate::replication::full_sync::{self, Request};
use crate::replication::waits::{Goal, NO_LOG, Wait};
use crate::replication::{self, Failover, LinkState, Role, Wishes};

const SYNCS: &[Flag] = &[Admin, NoScript, NoAsyncLoading, NoMulti];
const FOLLOWS: &[Flag] = &[Admin, NoScript, Stale, NoAsyncLoading];
const WAITS: &[&str] = &["request_policy:all_shards", "response_policy:agg_min"];
const MASTER: &str = "(host port:int | NO ONE)";

pub const FAMILY: Family = Family {
    group: "server",
    acl: &[],
    commands: &[
        Command::new("replicaof", Exactly(3), Exclusive(replicaof))
            .flags(FOLLOWS)
            .syntax(MASTER)
            .docs("5.0.0", "Follows a master, or stops following one and takes writes."),
        Command::new("slaveof", Exactly(3), Exclusive(replicaof))
            .flags(FOLLOWS)
            .syntax(MASTER)
            .docs("1.0.0", "Is the older name of REPLICAOF."),
        Command::new("role", Exactly(1), Session(role))
            .flags(&[NoScript, Loading, Stale, Fast])
            .acl(&[Category::Admin, Category::Dangerous])
            .docs("2.8.12", "Tells whether this is a master or a replica, and how far it has got."),
        Command::new("failover", AtLeast(1), Exclusive(failover))
            .flags(&[Admin, NoScript, Stale])
            .syntax("[TO host port:int [FORCE]] [ABORT] [TIMEOUT milliseconds:int]")
            .docs("6.2.0", "Swaps roles with a replica, once that has every write."),
        Command::new("replconf", AtLeast(1), Session(replconf))
            .flags(&[Admin, NoScript, Loading, Stale, AllowBusy])
            .docs(
                "3.0.0",
                "Carries what a replica and its master tell each other beside the stream.",
            ),
        Command::new("psync", AtLeast(3), Exclusive(psync))
            .flags(SYNCS)
            .syntax("replicationid offset:int")
            .docs("2.8.0", "Asks for the stream from an offset on, or else for a snapshot first."),
        Command::new(
            "sync",
            Exactly(1),
            Exclusive(|call, _, _, reply| attach(call, Request::Sync, reply)),
        )
        .flags(SYNCS)
        .docs("1.0.0", "Asks for a snapshot, and the stream that follows it."),
    ],
};

pub const WAITING: Family = Family {
    group: "generic",
    acl: &[Category::Connection],
    commands: &[
        Command::new("wait", Exactly(3), Session(wait))
            .flags(&[Blocking])
            .properties(&[ChangesNothing])
            .tips(WAITS)
            .syntax("numreplicas:int timeout:int")
            .docs("3.0.0", "Waits until so many replicas have this connection's writes."),
        Command::new("waitaof", Exactly(4), Session(waitaof))
            .flags(&[Blocking])
            .properties(&[ChangesNothing])
            .tips(WAITS)
            .syntax("numlocal:int numreplicas:int timeout:int")
            .docs("7.2.0", "Waits until so many logs have synced this connection's writes."),
    ],
};

fn refuse<T>(message: &'static str) -> Result<T> {
    Err(CommandError::Fixed(message))
}

/// Whether a command is one that a replica's connection may send.
pub fn admit_from_replica(name: &str) -> Result {
    if matches!(name, "replconf" | "ping") {
        Ok(())
    } else {
        refuse("ERR Replica can't interact with the keyspace")
    }
}

fn host_at(args: &Args, index: usize) -> Result<String> {
    let host = str::from_utf8(args.bytes(index)).ok().filter(|host| is_host(host));
    host.map(String::from).ok_or(CommandError::Fixed("ERR Invalid host name"))
}

fn replicaof(call: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    if call.rules.config.cluster_enabled {
        return refuse("ERR REPLICAOF not allowed in cluster mode.");
    }
    if call.server.replication.is_failing_over() {
        return refuse("ERR REPLICAOF not allowed while failing over.");
    }
    let master = if args.is(1, "no") && args.is(2, "one") {
        None
    } else {
        let port = args.int_in(2, 0..=65535).or(refuse("ERR Invalid master port"))? as u16;
        Some(Address { port, host: host_at(args, 1)? })
    };
    let present = call.rules.config.replicaof.as_ref();
    if present.zip(master.as_ref()).is_some_and(|(present, master)| present.is(master)) {
        reply.status("OK Already connected to specified master");
        return Ok(());
    }
    replication::set_master(call.server, master);
    reply.ok();
    Ok(())
}

fn role(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    let standing = call.server.replication.standing();
    if let Some(Address { host, port }) = &call.rules.config.replicaof {
        reply.array(5);
        reply.bulk("slave");
        reply.bulk(host);
        reply.int((*port).into());
        reply.bulk(match standing.state {
            LinkState::Resting => "connect",
            LinkState::Connecting => "connecting",
            LinkState::Handshake => "handshake",
            LinkState::Transfer(_) => "sync",
            LinkState::Up => "connected",
        });
        reply.int(if standing.state == LinkState::Up { standing.offset as i64 } else { -1 });
        return Ok(());
    }
    let replicas: Vec<_> = call.server.replication.with_source(|source| {
        let online = source
            .replicas()
            .iter()
            .filter(|it| matches!(it.phase, Phase::AwaitingAck | Phase::Streaming));
        online.map(|replica| (replica.link.address(), replica.applied.unwrap_or(0))).collect()
    });
    reply.array(3);
    reply.bulk("master");
    reply.int(standing.offset as i64);
    reply.array(replicas.len());
    for (Address { host, port }, offset) in replicas {
        reply.bulks([host, port.to_string(), offset.to_string()]);
    }
    Ok(())
}

fn failover(call: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let server = call.server;
    if call.rules.config.cluster_enabled {
        return refuse("ERR FAILOVER not allowed in cluster mode.");
    }
    if args.len() == 2 && args.is(1, "abort") {
        if !replication::abort_failover(server, "a client asked for it") {
            return refuse("ERR No failover in progress.");
        }
        reply.ok();
        return Ok(());
    }
    let (mut failover, mut index) =
        (Failover { target: None, deadline: None, is_forced: false }, 1);
    while index < args.len() {
        if args.is(index, "timeout") && index + 1 < args.len() && failover.deadline.is_none() {
            let millis @ 1.. = args.int(index + 1)? else {
                return refuse("ERR FAILOVER timeout must be greater than 0");
            };
            failover.deadline = Some(call.now.saturating_add(millis));
            index += 2;
        } else if args.is(index, "to") && index + 2 < args.len() && failover.target.is_none() {
            // No replica has a port that is out of range.
            let port = args.int(index + 2)?.try_into().unwrap_or(0);
            failover.target = Some(Address { port, host: host_at(args, index + 1)? });
            index += 3;
        } else if args.is(index, "force") && !std::mem::replace(&mut failover.is_forced, true) {
            index += 1;
        } else {
            return Err(CommandError::Syntax);
        }
    }
    if server.replication.is_failing_over() {
        return refuse("ERR FAILOVER already in progress.");
    }
    if call.rules.config.replicaof.is_some() {
        return refuse("ERR FAILOVER is not valid when server is a replica.");
    }
    if server.replication.with_source(|source| source.replicas().is_empty()) {
        return refuse("ERR FAILOVER requires connected replicas.");
    }
    if failover.is_forced && (failover.deadline.is_none() || failover.target.is_none()) {
        return refuse(
            "ERR FAILOVER with force option requires both a timeout and target HOST and IP.",
        );
    }
    replication::begin_failover(server, failover).map(|()| reply.ok())
}

fn replconf(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    if args.len().is_multiple_of(2) {
        return Err(CommandError::Syntax);
    }
    for index in (1..args.len()).step_by(2) {
        if args.is(index, "ack") || args.is(index, "getack") {
            exchange_offsets(call, args, index);
            // These two have no reply, but inside a transaction something must fill their place.
            if !call.session.is_executing {
                return Ok(());
            }
        } else {
            note_wish(call.session.wishes.get_or_insert_default(), args, index)?;
        }
    }
    reply.ok();
    Ok(())
}

fn exchange_offsets(call: &mut Call, args: &Args, index: usize) {
    let offset_at = |index| u64::try_from(args.int(index).ok()?).ok();
    match call.session.kind {
        Kind::Master => call.session.owes_acknowledgement |= args.is(index, "getack"),
        Kind::Replica
            if args.is(index, "ack")
                && let Some(applied) = offset_at(index + 1) =>
        {
            let synced = args.is(index + 2, "fack").then(|| offset_at(index + 3)).flatten();
            replication::acknowledge(
                call.server,
                &call.rules.config,
                call.client.id,
                applied,
                synced,
            );
        }
        _ => {}
    }
}

fn note_wish(wishes: &mut Wishes, args: &Args, index: usize) -> Result {
    let value = args.bytes(index + 1);
    match &args.bytes(index).to_ascii_lowercase()[..] {
        b"listening-port" => wishes.port = args.int_in(index + 1, 0..=65535)? as u16,
        b"ip-address" => wishes.host = Some(host_at(args, index + 1)?),
        b"capa" => {
            wishes.takes_mark |= args.is(index + 1, "eof");
            wishes.takes_new_id |= args.is(index + 1, "psync2");
            wishes.is_tutti |= args.is(index + 1, "tutti");
        }
        b"version" => {
            let major =
                String::from_utf8_lossy(value).split('.').next().and_then(|it| it.parse().ok());
            wishes.valkey_major = major.unwrap_or(0);
        }
        b"rdb-only" => wishes.skips_stream = args.int_in(index + 1, 0..=1)? == 1,
        b"rdb-filter-only" if value.is_empty() || args.is(index + 1, "functions") => {
            (wishes.skips_keys, wishes.skips_libraries) = (true, value.is_empty())
        }
        b"rdb-filter-only" => {
            return Err(CommandError::quoting(&[
                b"ERR Unsupported rdb-filter-only option: ",
                value,
            ]));
        }
        _ => {
            return Err(CommandError::quoting(&[
                b"ERR Unrecognized REPLCONF option: ",
                args.bytes(index),
            ]));
        }
    }
    Ok(())
}

fn psync(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (server, id) = (call.server, HistoryId::parse(args.bytes(1)));
    if args.is(3, "failover") {
        if call.rules.role != Role::Replica {
            return refuse("ERR PSYNC FAILOVER can't be sent to a master.");
        }
        if id != Some(server.replication.with_source(|source| source.id())) {
            return refuse("ERR PSYNC FAILOVER replid must match my replid.");
        }
        if call.rules.config.cluster_enabled || call.session.kind == Kind::Master {
            return refuse("ERR PSYNC FAILOVER is not allowed here.");
        }
        replication::set_master(server, None);
        replication::after_exclusive(server, db);
    }
    // It names the first byte that it lacks, counting from 1.
    let offset = u64::try_from(args.int(2)?).ok().and_then(|next| next.checked_sub(1));
    attach(call, Request::Psync(id.zip(offset)), reply)?;
    if reply.rope.is_empty() && args.bytes(1) != b"?" {
        server.replication.totals.refused_partial_syncs.fetch_add(1, Relaxed);
    }
    Ok(())
}

/// Only a partial sync has its reply here. That of a full one tells the offset of a cut that is yet to come.
fn attach(call: &mut Call, request: Request, reply: &mut Reply) -> Result {
    let (server, wishes) = (call.server, call.session.wishes.clone().unwrap_or_default());
    if server.replication.is_failing_over() {
        return refuse("NOMASTERLINK Can't SYNC while failing over");
    }
    if server.rules().role == Role::Replica && !server.replication.is_link_up() {
        return refuse("NOMASTERLINK Can't SYNC while not connected with my master");
    }
    if call.session.kind != Kind::Client || call.session.listens() {
        return refuse("ERR SYNC and PSYNC are invalid with pending output");
    }
    if call.rules.config.repl_disable_tcp_nodelay {
        // A Unix socket has no such delay to turn on.
        _ = call.client.socket.set_tcp_nodelay(false);
    }
    (call.session.kind, call.session.replies) = (Kind::Replica, ReplyMode::Off);
    let takes_new_id = wishes.takes_new_id;
    match full_sync::attach(server, call.client, *wishes, request) {
        Some(id) if takes_new_id => reply.status(format!("CONTINUE {id}")),
        Some(_) => reply.status("CONTINUE"),
        None => {}
    }
    server.replication.reconsider(&call.rules.config);
    Ok(())
}

fn wait(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    if call.rules.role == Role::Replica {
        return refuse(
            "ERR WAIT cannot be used with replica instances. Please also note that since Redis 4.0 if a replica \
             is configured to be writable (which is not the default) writes to replicas are just local and are \
             not propagated.",
        );
    }
    await_goal(call, Goal::Applied { replicas: args.int(1)?.max(0) as usize }, args, reply)
}

fn waitaof(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    let locally = args.int_in(1, 0..=1)? == 1;
    let replicas =
        args.int(2).ok().and_then(|it| it.try_into().ok()).ok_or(CommandError::NotPositive)?;
    deadline_after(call.now, args, 3)?;
    if call.rules.role == Role::Replica {
        return refuse(
            "ERR WAITAOF cannot be used with replica instances. Please also note that writes to replicas are \
             just local and are not propagated.",
        );
    }
    if locally && !call.rules.config.appendonly {
        return Err(NO_LOG);
    }
    await_goal(call, Goal::Synced { locally, replicas }, args, reply)
}

/// The time-out is the last argument. A transaction or a script cannot wait, and is told how things stand.
fn await_goal(call: &mut Call, goal: Goal, args: &Args, reply: &mut Reply) -> Result {
    let deadline =
        Some(deadline_after(call.now, args, args.len() - 1)?).filter(|&it| it > call.now);
    if call.session.is_executing {
        goal.answer(call.server, &call.client.last_write, true, reply);
    } else {
        (call.session.wait, call.session.has_effects) =
            (Some(Box::new(Wait { goal, deadline })), true);
    }
    Ok(())
}

//! The commands with which a client sets up, checks and ends its connection.

use tutti_core::REDIS_VERSION;
use tutti_core::acl::DEFAULT_USER;
use tutti_core::command::Flag;
use tutti_core::keyspace::DbIndex;
use tutti_core::resp::{Protocol, Request};

use super::acl::{Login, log_in};
use super::clients::client_name;
use super::prelude::*;
use crate::batch::Flow;
use crate::router::Router;

const ALWAYS_ALLOWED: &[Flag] = &[NoScript, Loading, Stale, Fast, NoAuth, AllowBusy];

const NOT_A_VERSION: CommandError =
    CommandError::Fixed("ERR Protocol version is not an integer or out of range");
const UNKNOWN_VERSION: CommandError = CommandError::Fixed("NOPROTO unsupported protocol version");
const NOT_LOGGED_IN: CommandError = CommandError::Fixed(
    "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH \
     <user> <pass> option can be used to authenticate the client and select the RESP protocol version at \
     the same time",
);
const NO_PASSWORD_IS_SET: CommandError = CommandError::Fixed(
    "ERR AUTH <password> called without any password configured for the default user. \
     Are you sure your configuration is correct?",
);

pub const FAMILY: Family = Family {
    group: "connection",
    acl: &[Category::Connection],
    commands: &[
        Command::new("ping", AtLeast(1), Session(ping))
            .flags(&[Fast])
            .properties(&[ChangesNothing, ReportsRefusal])
            .tips(EVERY_MASTER)
            .syntax("[message]")
            .docs("1.0.0", "Shows that the server answers."),
        Command::new("echo", Exactly(2), Session(echo))
            .flags(&[Loading, Stale, Fast])
            .properties(&[ChangesNothing])
            .syntax("message")
            .docs("1.0.0", "Answers with its argument."),
        Command::new("select", Exactly(2), Session(select))
            .flags(&[Loading, Stale, Fast])
            .syntax("index:int")
            .docs("1.0.0", "Turns the connection to another database."),
        Command::new("quit", AtLeast(1), Session(quit))
            .flags(ALWAYS_ALLOWED)
            .properties(&[NeverQueued])
            .docs("1.0.0", "Closes the connection once its replies are sent."),
        Command::new("hello", AtLeast(1), Session(hello))
            .flags(ALWAYS_ALLOWED)
            .syntax("[protover:int [AUTH username password] [SETNAME clientname]]")
            .docs("6.0.0", "Chooses the protocol, and describes the server."),
        Command::new("auth", AtLeast(2), Session(auth))
            .flags(ALWAYS_ALLOWED)
            .syntax("[username] password")
            .docs("1.0.0", "Logs the connection in."),
        Command::new("reset", Exactly(1), Routed(reset))
            .flags(ALWAYS_ALLOWED)
            .properties(&[NeverQueued])
            .docs("6.2.0", "Makes the connection as it was when it opened."),
    ],
};

fn ping(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    match args.len() {
        // It must look like a message to a client that expects nothing else.
        1 | 2 if call.session.subscriptions.any() && !reply.is_resp3() => {
            reply.bulks([b"pong", args.get(1).unwrap_or_default()])
        }
        1 => reply.encoded(b"+PONG\r\n"),
        2 => echo(call, args, reply)?,
        _ => return Err(CommandError::WrongArity("ping")),
    }
    Ok(())
}

fn echo(_: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    match args.shared(1) {
        Some(message) => reply.bulk_shared(message),
        None => reply.bulk(args.bytes(1)),
    }
    Ok(())
}

fn select(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    let number = args.int_in(1, i32::MIN.into()..=i32::MAX.into())?;
    if number != 0 && call.rules.config.cluster_enabled {
        return Err(CommandError::Fixed("ERR SELECT is not allowed in cluster mode"));
    }
    call.session.db = DbIndex::new(number, call.rules.config.databases)?;
    reply.ok();
    Ok(())
}

fn quit(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    call.session.is_quitting = true;
    reply.ok();
    Ok(())
}

fn hello(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    let protocol = match args.get(1).map(|_| args.int(1)) {
        None => call.session.protocol,
        Some(Ok(2)) => Protocol::Resp2,
        Some(Ok(3)) => Protocol::Resp3,
        Some(Ok(_)) => return Err(UNKNOWN_VERSION),
        Some(Err(_)) => return Err(NOT_A_VERSION),
    };
    let (mut credentials, mut name) = (None, None);
    let mut index = 2;
    while let Some(option) = args.get(index) {
        if args.is(index, "auth") && index + 2 < args.len() {
            credentials = Some((args.bytes(index + 1), args.bytes(index + 2)));
            index += 3;
        } else if args.is(index, "setname") && index + 1 < args.len() {
            name = Some(client_name(args.bytes(index + 1))?);
            index += 2;
        } else {
            let pieces = [b"ERR Syntax error in HELLO option '", option, b"'"];
            return Err(CommandError::quoting(&pieces));
        }
    }
    if let Some((user, password)) = credentials {
        log_in(call, args, user, password)?;
    }
    if call.session.login.is_anonymous() {
        return Err(NOT_LOGGED_IN);
    }
    if let Some(name) = name {
        *call.client.name() = name;
    }
    (call.session.protocol, reply.protocol) = (protocol, protocol);

    reply.map(7);
    ["server", "redis", "version", REDIS_VERSION, "proto"].iter().for_each(|word| reply.bulk(word));
    reply.int(protocol as i64);
    reply.bulk("id");
    reply.int(call.client.id as i64);
    let role = if call.rules.config.replicaof.is_some() { "replica" } else { "master" };
    let mode = crate::cluster::mode(&call.rules.config);
    ["mode", mode, "role", role, "modules"].iter().for_each(|word| reply.bulk(word));
    reply.array(0);
    Ok(())
}

fn auth(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    match args.len() {
        2 if !call.server.acl.users().default_user().needs_password() => {
            return Err(NO_PASSWORD_IS_SET);
        }
        2 => log_in(call, args, DEFAULT_USER, args.bytes(1))?,
        3 => log_in(call, args, args.bytes(1), args.bytes(2))?,
        _ => return Err(CommandError::Syntax),
    }
    reply.ok();
    Ok(())
}

fn reset(router: &mut Router, _: Request) -> Result<Flow> {
    if router.session.listens() {
        router.require_shards()?;
    }
    router.release_all();
    router.session.reset(Login::new(&router.server.acl));
    router.client.name().clear();
    router.reply(|reply| reply.status("RESET"));
    Ok(Flow::Go)
}

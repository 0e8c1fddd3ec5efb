//! The commands with which a client sets up, checks and ends its connection.

use tutti_core::keyspace::DbIndex;

use super::prelude::*;

pub const FAMILY: Family = Family {
    group: "connection",
    acl: &[Category::Connection],
    commands: &[
        Command::new("ping", AtLeast(1), Session(ping))
            .flags(&[Fast])
            .tips(&["request_policy:all_shards", "response_policy:all_succeeded"])
            .syntax("[message]")
            .docs("1.0.0", "Shows that the server answers."),
        Command::new("echo", Exactly(2), Session(echo))
            .flags(&[Loading, Stale, Fast])
            .syntax("message")
            .docs("1.0.0", "Answers with its argument."),
        Command::new("select", Exactly(2), Session(select))
            .flags(&[Loading, Stale, Fast])
            .syntax("index:int")
            .docs("1.0.0", "Turns the connection to another database."),
        Command::new("quit", AtLeast(1), Session(quit))
            .flags(&[NoScript, Loading, Stale, Fast, NoAuth, AllowBusy])
            .docs("1.0.0", "Closes the connection once its replies are sent."),
    ],
};

fn ping(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    match args.len() {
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
    call.session.db = DbIndex::new(number, call.rules.config.databases)?;
    reply.ok();
    Ok(())
}

fn quit(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    call.session.is_quitting = true;
    reply.ok();
    Ok(())
}

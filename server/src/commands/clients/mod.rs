//! `CLIENT`, and those of its subcommands that concern the caller alone.

mod listing;
mod others;
pub mod pause;

pub use listing::describe;
pub use others::disconnect;
pub use pause::deadline_after;
use tutti_core::keyspace::Touch;

use super::prelude::*;
use crate::client::ReplyMode;

pub const FAMILY: Family = Family {
    group: "connection",
    acl: &[Category::Connection],
    commands: &[
        Command::container("client").docs("2.4.0", "Inspects and controls connections."),
        Command::new("client|id", Exactly(2), Session(id))
            .flags(OPEN_TO_ALL)
            .docs("5.0.0", "Gives the number of this connection."),
        Command::new("client|getname", Exactly(2), Session(getname))
            .flags(OPEN_TO_ALL)
            .docs("2.6.9", "Gives the name of this connection."),
        Command::new("client|setname", Exactly(3), Session(setname))
            .flags(OPEN_TO_ALL)
            .tips(EVERY_NODE)
            .syntax("connection-name")
            .docs("2.6.9", "Names this connection."),
        Command::new("client|setinfo", Exactly(4), Session(setinfo))
            .flags(OPEN_TO_ALL)
            .tips(EVERY_NODE)
            .syntax("(LIB-NAME libname | LIB-VER libver)")
            .docs("7.2.0", "Records which library this connection comes from."),
        Command::new("client|reply", Exactly(3), Session(replies))
            .flags(OPEN_TO_ALL)
            .properties(&[SetsReplyMode])
            .syntax("(ON | OFF | SKIP)")
            .docs("3.2.0", "Turns this connection's replies on or off, or drops the next one."),
        Command::new("client|no-touch", Exactly(3), Session(no_touch))
            .flags(OPEN_TO_ALL)
            .syntax("(ON | OFF)")
            .docs("7.2.0", "Keeps this connection's commands from counting as uses of keys."),
        Command::new("client|no-evict", Exactly(3), Session(no_evict))
            .flags(FOR_ADMINS)
            .syntax("(ON | OFF)")
            .docs("7.0.0", "Marks this connection as one to keep when memory runs short."),
        Command::new("client|info", Exactly(2), Session(info))
            .flags(OPEN_TO_ALL)
            .tips(&["nondeterministic_output"])
            .docs("6.2.0", "Describes this connection in one line."),
        Command::new("client|list", AtLeast(2), Exclusive(others::list))
            .flags(FOR_ADMINS)
            .tips(&["nondeterministic_output"])
            .syntax("[TYPE (NORMAL | MASTER | REPLICA | PUBSUB) | ID client-id:int...]")
            .docs("2.4.0", "Describes the connections, a line for each."),
        Command::new("client|kill", AtLeast(3), Exclusive(others::kill))
            .flags(FOR_ADMINS)
            .syntax(
                "(address | (ID client-id:int | TYPE (NORMAL | MASTER | REPLICA | PUBSUB) \
                 | USER username | ADDR address | LADDR address | SKIPME (YES | NO) \
                 | MAXAGE seconds:int)...)",
            )
            .docs("2.4.0", "Closes the connections that pass every filter."),
        Command::new("client|unblock", AtLeast(3), Exclusive(others::unblock))
            .flags(FOR_ADMINS)
            .syntax("client-id:int [TIMEOUT | ERROR]")
            .docs("5.0.0", "Ends the wait of a blocked connection."),
    ],
};

pub fn client_name(name: &[u8]) -> Result<Vec<u8>> {
    label(b"Client names", name)
}

/// Text that `CLIENT LIST` can show without it passing for another field or line.
fn label(what: &[u8], text: &[u8]) -> Result<Vec<u8>> {
    if !text.iter().all(u8::is_ascii_graphic) {
        let rule = b" cannot contain spaces, newlines or special characters.";
        return Err(CommandError::quoting(&[b"ERR ", what, rule]));
    }
    Ok(text.to_vec())
}

fn id(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    reply.int(call.client.id as i64);
    Ok(())
}

fn getname(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    reply.bulk_or_null(Some(&*call.client.name()).filter(|name| !name.is_empty()));
    Ok(())
}

fn setname(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    *call.client.name() = client_name(args.bytes(2))?;
    reply.ok();
    Ok(())
}

fn setinfo(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    let attribute = args.bytes(2);
    let field = if args.is(2, "lib-name") {
        &mut call.session.library_name
    } else if args.is(2, "lib-ver") {
        &mut call.session.library_version
    } else {
        return Err(CommandError::quoting(&[b"ERR Unrecognized option '", attribute, b"'"]));
    };
    *field = label(attribute, args.bytes(3))?;
    reply.ok();
    Ok(())
}

fn replies(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    let replies = &mut call.session.replies;
    if !args.is(2, "skip") {
        *replies = if is_on(args)? { ReplyMode::On } else { ReplyMode::Off };
    } else if *replies != ReplyMode::Off {
        // This command's own reply, and the next one's.
        *replies = ReplyMode::Skip(2);
    }
    reply.ok();
    Ok(())
}

fn no_touch(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    call.session.touch = if is_on(args)? { Touch::No } else { Touch::Yes };
    reply.ok();
    Ok(())
}

fn no_evict(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    call.session.is_spared = is_on(args)?;
    reply.ok();
    Ok(())
}

fn is_on(args: &Args) -> Result<bool> {
    switch(args, 2, ["on", "off"])
}

/// Whether the argument at `index` is the first of two keywords. It must be one of them.
pub fn switch(args: &Args, index: usize, keywords: [&str; 2]) -> Result<bool> {
    let chosen = keywords.iter().position(|keyword| args.is(index, keyword));
    Ok(chosen.ok_or(CommandError::Syntax)? == 0)
}

fn info(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    reply.text(listing::line(call, call.client));
    Ok(())
}

//! `CLIENT`, and those of its subcommands that concern the caller alone.

mod others;

use tutti_core::command::Flag;

use super::prelude::*;

const OPEN_TO_ALL: &[Flag] = &[NoScript, Loading, Stale];
const FOR_ADMINS: &[Flag] = &[Admin, NoScript, Loading, Stale];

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
    reply.bulk_or_null(Some(&call.session.name).filter(|name| !name.is_empty()));
    Ok(())
}

fn setname(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    call.session.name = client_name(args.bytes(2))?;
    reply.ok();
    Ok(())
}

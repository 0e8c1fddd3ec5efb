//! `ACL`.

use std::path::Path;

use rustix::rand::{GetRandomFlags, getrandom};
use tutti_core::acl::{DEFAULT_USER, User};
use tutti_core::resp::OwnedRequest;

use super::changes::review_connections;
use super::{file, setup};
use crate::commands::prelude::*;

const LOG_ENTRIES_SHOWN: i64 = 10;
const PASSWORD_BITS: i64 = 256;
const MAX_PASSWORD_BITS: i64 = 4096;

const DEFAULT_STAYS: CommandError = CommandError::Fixed("ERR The 'default' user cannot be removed");
const BAD_BITS: CommandError = CommandError::Fixed(
    "ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096",
);
const NO_FILE: CommandError = CommandError::Fixed(
    "ERR This Redis instance is not configured to use an ACL file. You may want to specify users via the ACL \
     SETUSER command and then issue a CONFIG REWRITE (assuming you have a Redis configuration file set) in \
     order to store users in the Redis configuration.",
);
const NOT_SAVED: CommandError = CommandError::Fixed(
    "ERR There was an error trying to save the ACLs. Please check the server logs for more information",
);

pub const FAMILY: Family = Family {
    group: "server",
    acl: &[],
    commands: &[
        Command::container("acl").docs("6.0.0", "Manages users and what they may do."),
        Command::new("acl|setuser", AtLeast(3), Exclusive(setuser))
            .flags(FOR_ADMINS)
            .tips(EVERY_NODE)
            .syntax("username [rule...]")
            .docs("6.0.0", "Applies all the rules or none to a user, which may be new."),
        Command::new("acl|deluser", AtLeast(3), Exclusive(deluser))
            .flags(FOR_ADMINS)
            .tips(EVERY_NODE)
            .syntax("username...")
            .docs("6.0.0", "Deletes users, and closes their connections."),
        Command::new("acl|getuser", Exactly(3), Session(getuser))
            .flags(FOR_ADMINS)
            .syntax("username")
            .docs("6.0.0", "Describes a user, field by field."),
        Command::new("acl|list", Exactly(2), Session(list))
            .flags(FOR_ADMINS)
            .docs("6.0.0", "Gives the line of rules that makes each user."),
        Command::new("acl|users", Exactly(2), Session(users))
            .flags(FOR_ADMINS)
            .docs("6.0.0", "Names all users."),
        Command::new("acl|whoami", Exactly(2), Session(whoami))
            .flags(OPEN_TO_ALL)
            .docs("6.0.0", "Names the user that this connection acts as."),
        Command::new("acl|cat", AtLeast(2), Session(cat))
            .flags(OPEN_TO_ALL)
            .syntax("[category]")
            .docs("6.0.0", "Names the categories, or the commands in one."),
        Command::new("acl|dryrun", AtLeast(4), Session(dryrun))
            .flags(FOR_ADMINS)
            .syntax("username command [arg...]")
            .docs("7.0.0", "Tells whether a user would be allowed a request."),
        Command::new("acl|genpass", AtLeast(2), Session(genpass))
            .flags(OPEN_TO_ALL)
            .syntax("[bits:int]")
            .docs("6.0.0", "Makes a random password, of 256 bits unless told otherwise."),
        // Exclusive, so that it sees what the scripts before it were denied.
        Command::new("acl|log", AtLeast(2), Exclusive(log))
            .flags(FOR_ADMINS)
            .syntax("[count:int | RESET]")
            .docs("6.0.0", "Shows the latest denials, or forgets them."),
        Command::new("acl|load", Exactly(2), Exclusive(load))
            .flags(FOR_ADMINS)
            .docs("6.0.0", "Replaces all users with those in the aclfile, unless it has an error."),
        Command::new("acl|save", Exactly(2), Exclusive(save))
            .flags(FOR_ADMINS)
            .tips(EVERY_NODE)
            .docs("6.0.0", "Writes all users to the aclfile."),
    ],
};

fn setuser(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (acl, name) = (&call.server.acl, args.bytes(2));
    let vocabulary = setup::vocabulary(&call.rules.config, &call.server.registry);
    let old = acl.users().get(name).map(|user| User::clone(user));
    let user = old
        .unwrap_or_else(|| User::new(name, vocabulary.opens_channels))
        .with_rules(args.from(3), &vocabulary)?;
    if acl.change(|users| users.put(user)) {
        review_connections(call, db);
    }
    reply.ok();
    Ok(())
}

fn deluser(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    if args.from(2).any(|name| name == DEFAULT_USER) {
        return Err(DEFAULT_STAYS);
    }
    let acl = &call.server.acl;
    reply.count(acl.change(|users| args.from(2).filter(|name| users.remove(name)).count()));
    review_connections(call, db);
    Ok(())
}

fn getuser(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    match call.server.acl.users().get(args.bytes(2)) {
        Some(user) => user.describe(reply),
        None => reply.null(),
    }
    Ok(())
}

fn list(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    reply.bulks(call.server.acl.users().iter().map(|user| user.line()));
    Ok(())
}

fn users(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    reply.bulks(call.server.acl.users().iter().map(|user| user.name()));
    Ok(())
}

fn whoami(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    reply.bulk(call.session.login.user().name());
    Ok(())
}

fn cat(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    let names: Vec<_> = match only_argument(args)? {
        None => Category::ALL.iter().map(|category| category.name()).collect(),
        Some(name) => {
            let category = Category::named(name)
                .ok_or_else(|| CommandError::quoting(&[b"ERR Unknown category '", name, b"'"]))?;
            call.server.registry.in_category(category).map(|spec| spec.meta.name).collect()
        }
    };
    reply.bulks(names);
    Ok(())
}

fn dryrun(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    let not_found = |what, index| {
        CommandError::quoting(&[b"ERR ", what, b" '", args.bytes(index), b"' not found"])
    };
    let (users, request) = (call.server.acl.users(), args.from(3).collect::<OwnedRequest>());
    let (user, request) = (users.get(args.bytes(2)), request.args());
    let user = user.ok_or_else(|| not_found(b"User", 2))?;
    let (spec, _) = call.server.registry.resolve(&request).map_err(|error| match error {
        CommandError::WrongArity(_) => error,
        _ => not_found(b"Command", 3),
    })?;
    match user.check(spec, &request) {
        Ok(()) => reply.ok(),
        Err(denial) => reply.bulk(denial.explain(user, &spec.meta, &request)),
    }
    Ok(())
}

fn genpass(_: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    let bits = only_argument(args)?.map_or(Ok(PASSWORD_BITS), |_| args.int(2))?;
    if !(1..=MAX_PASSWORD_BITS).contains(&bits) {
        return Err(BAD_BITS);
    }
    let mut random = vec![0; (bits as usize).div_ceil(8)];
    // The kernel never cuts short a request of up to 256 bytes.
    for chunk in random.chunks_mut(256) {
        getrandom(chunk, GetRandomFlags::empty())
            .map_err(|error| CommandError::formatted(format_args!("ERR {error}")))?;
    }
    reply.bulk(&hex::encode(random)[..(bits as usize).div_ceil(4)]);
    Ok(())
}

fn log(call: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (option, mut log) = (only_argument(args)?, call.server.acl.log());
    if args.is(2, "reset") {
        log.clear();
        reply.ok();
    } else {
        let count = option.map_or(Ok(LOG_ENTRIES_SHOWN), |_| args.int(2))?;
        log.describe(count.try_into().unwrap_or(0), call.now, reply);
    }
    Ok(())
}

fn load(call: &mut Call, db: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    let refuse = |error| CommandError::formatted(format_args!("ERR {error}. No user was changed"));
    let (path, config) = (acl_file(call)?, &call.rules.config);
    let loaded = setup::load(path, config, &call.server.registry).map_err(refuse)?;
    call.server.acl.change(|users| *users = loaded);
    review_connections(call, db);
    reply.ok();
    Ok(())
}

fn save(call: &mut Call, _: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    let path = acl_file(call)?;
    if let Err(error) = file::write(path, &call.server.acl.users()) {
        tracing::warn!("Cannot save the users to {}: {error}", path.display());
        return Err(NOT_SAVED);
    }
    reply.ok();
    Ok(())
}

fn acl_file(call: &Call) -> Result<&'static Path> {
    call.server.acl.file.as_deref().ok_or(NO_FILE)
}

/// The argument of a subcommand that takes one or none.
fn only_argument<'a>(args: &Args<'a>) -> Result<Option<&'a [u8]>> {
    if args.len() > 3 {
        return Err(CommandError::misused_subcommand("ACL", args.bytes(1)));
    }
    Ok(args.get(2))
}

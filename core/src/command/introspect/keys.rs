//! `COMMAND GETKEYS` and `COMMAND GETKEYSANDFLAGS`: the keys of a command that is not run.

use super::info::describe_access;
use crate::command::{Access, Begin, Find, Flag, Keys, Registry};
use crate::resp::{Args, OwnedRequest, Reply};
use crate::{CommandError, Result};

const UNKNOWN_COMMAND: CommandError = CommandError::Fixed("ERR Invalid command specified");
const TAKES_NO_KEYS: CommandError = CommandError::Fixed("ERR The command has no key arguments");
const WRONG_ARITY: CommandError =
    CommandError::Fixed("ERR Invalid number of arguments specified for command");
const KEYS_NOT_FOUND: CommandError =
    CommandError::Fixed("ERR Invalid arguments specified for command");

/// Where the command in question starts.
const FIRST: usize = 2;

/// `COMMAND GETKEYS`
pub fn get_keys<R: Copy>(registry: &Registry<R>, args: &Args, reply: &mut Reply) -> Result {
    reply.bulks(find_keys(registry, args)?.into_iter().map(|(key, _)| key));
    Ok(())
}

/// `COMMAND GETKEYSANDFLAGS`
pub fn get_keys_and_flags<R: Copy>(
    registry: &Registry<R>,
    args: &Args,
    reply: &mut Reply,
) -> Result {
    let keys = find_keys(registry, args)?;
    reply.array(keys.len());
    for (key, access) in keys {
        reply.array(2);
        reply.bulk(key);
        describe_access(access, reply);
    }
    Ok(())
}

fn find_keys<'a, R: Copy>(
    registry: &Registry<R>,
    outer: &Args<'a>,
) -> Result<Vec<(&'a [u8], &'static [Access])>> {
    let request: OwnedRequest = outer.from(FIRST).collect();
    let args = request.args();
    let mut spec = registry.get(args.bytes(0)).ok_or(UNKNOWN_COMMAND)?;
    if let Some(name) = args.get(1).filter(|_| !spec.subcommands.is_empty()) {
        spec = spec.subcommand(name).ok_or(UNKNOWN_COMMAND)?;
    }
    let meta = &spec.meta;
    if meta.keys.iter().all(|keys| keys.access.contains(&Access::NotKey)) {
        return Err(TAKES_NO_KEYS);
    }
    if !meta.arity.allows(args.len()) {
        return Err(WRONG_ARITY);
    }
    let mut found = Vec::new();
    meta.for_each_key(&args, |index, access| found.push((outer.bytes(FIRST + index), access)));
    let is_miscounted = |keys: &Keys| {
        matches!((keys.begin, keys.find), (Begin::Index(_), Find::Counted { .. }))
            && keys.indexes(&args).len() == 0
    };
    let lacks_keys = found.is_empty() || meta.keys.iter().any(is_miscounted);
    if lacks_keys && !spec.has(Flag::NoMandatoryKeys) {
        return Err(KEYS_NOT_FOUND);
    }
    Ok(found)
}

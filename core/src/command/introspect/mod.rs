//! The replies of `COMMAND` and of every `HELP`.
//!
//! Invariant: they are made from the declarations that route and run the commands, so they cannot drift.

mod docs;
mod info;
mod keys;
mod syntax;

pub use docs::{docs, help, help_text, without_types};
pub use info::{all, info};
pub use keys::{get_keys, get_keys_and_flags};

use super::{Registry, Spec};
use crate::resp::{Args, Reply};
use crate::{CommandError, Result, glob};

/// `COMMAND COUNT`
pub fn count<R: Copy>(registry: &Registry<R>, _: &Args, reply: &mut Reply) -> Result {
    reply.count(registry.specs().len());
    Ok(())
}

/// `COMMAND LIST`
pub fn list<R: Copy>(registry: &Registry<R>, args: &Args, reply: &mut Reply) -> Result {
    let filters_by = |filter| args.len() == 5 && args.is(2, "filterby") && args.is(3, filter);
    let mut specs: Vec<_> = registry.all().collect();
    if filters_by("pattern") {
        specs.retain(|spec| glob::matches_ignoring_case(args.bytes(4), spec.meta.name.as_bytes()));
    } else if filters_by("aclcat") {
        specs.retain(|spec| spec.categories.iter().any(|category| args.is(4, category.name())));
    } else if filters_by("module") {
        // Every command is built in.
        specs.clear();
    } else if args.len() > 2 {
        return Err(CommandError::Syntax);
    }
    reply.bulks(specs.iter().map(|spec| spec.meta.name));
    Ok(())
}

/// The commands that `COMMAND INFO` or `COMMAND DOCS` asks about: those it names, or else all.
fn requested<'r, R: Copy>(registry: &'r Registry<R>, args: &Args) -> Vec<Option<&'r Spec<R>>> {
    if args.len() <= 2 {
        return registry.specs().iter().map(Some).collect();
    }
    let find = |name: &[u8]| match memchr::memchr(b'|', name) {
        Some(bar) => registry.get(&name[..bar])?.subcommand(&name[bar + 1..]),
        None => registry.get(name),
    };
    args.from(2).map(find).collect()
}

fn status_set(words: impl IntoIterator<Item: AsRef<[u8]>>, reply: &mut Reply) {
    let start = reply.mark();
    let len = words.into_iter().inspect(|word| reply.status(word)).count();
    reply.insert_at(start, |reply| reply.set(len));
}

/// One entry of a map, with a string for its value.
fn text_field(name: &str, text: &str, reply: &mut Reply) {
    reply.bulk(name);
    reply.bulk(text);
}

//! `COMMAND`: the registry, as clients see it.

use tutti_core::command::introspect;

use super::prelude::*;

const ANY_ORDER: &[&str] = &["nondeterministic_output_order"];

/// Declares a command that is answered from the registry alone.
macro_rules! from_registry {
    ($name:literal, $arity:expr, $answer:path) => {
        Command::new(
            $name,
            $arity,
            Session(|call, args, reply| $answer(&call.server.registry, args, reply)),
        )
        .flags(&[Loading, Stale])
    };
}

pub const FAMILY: Family = Family {
    group: "server",
    acl: &[Category::Connection],
    commands: &[
        from_registry!("command", AtLeast(1), introspect::all)
            .tips(ANY_ORDER)
            .docs("2.8.13", "Describes every command."),
        from_registry!("command|count", Exactly(2), introspect::count)
            .docs("2.8.13", "Counts the commands."),
        from_registry!("command|docs", AtLeast(2), introspect::docs)
            .tips(ANY_ORDER)
            .syntax("[command-name...]")
            .docs("7.0.0", "Gives the purpose and the arguments of commands."),
        from_registry!("command|getkeys", AtLeast(3), introspect::get_keys)
            .syntax("command [arg...]")
            .docs("2.8.13", "Picks out the keys of a command without running it."),
        from_registry!("command|getkeysandflags", AtLeast(3), introspect::get_keys_and_flags)
            .syntax("command [arg...]")
            .docs("7.0.0", "Picks out the keys of a command, and how it would use each."),
        from_registry!("command|info", AtLeast(2), introspect::info)
            .tips(ANY_ORDER)
            .syntax("[command-name...]")
            .docs("2.8.13", "Gives the arity, flags and key positions of commands."),
        from_registry!("command|list", AtLeast(2), introspect::list)
            .tips(ANY_ORDER)
            .syntax("[FILTERBY (MODULE module-name | ACLCAT category | PATTERN pattern:pattern)]")
            .docs("7.0.0", "Names the commands."),
    ],
};

//! `MODULE`. tutti has none, but tools list them, and hardened ACL and configuration files name the command.

use tutti_core::command::Flag;

use super::prelude::*;

const LOADING: &[Flag] = &[Admin, NoScript, NoAsyncLoading];
const REFUSAL: &str = "Is refused, since tutti has no modules.";

pub const FAMILY: Family = Family {
    group: "server",
    acl: &[],
    commands: &[
        Command::container("module").docs("4.0.0", "Tells that there are no modules."),
        Command::new("module|list", Exactly(2), Session(list))
            .flags(&[Admin, NoScript])
            .tips(&["nondeterministic_output_order"])
            .docs("4.0.0", "Gives an empty list. Bloom filters are built in."),
        Command::new("module|load", AtLeast(3), Session(refuse))
            .flags(LOADING)
            .syntax("path [arg...]")
            .docs("4.0.0", REFUSAL),
        Command::new("module|loadex", AtLeast(3), Session(refuse))
            .flags(LOADING)
            .syntax("path [option...]")
            .docs("7.0.0", REFUSAL),
        Command::new("module|unload", Exactly(3), Session(refuse))
            .flags(LOADING)
            .syntax("name")
            .docs("4.0.0", REFUSAL),
    ],
};

fn list(_: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    reply.array(0);
    Ok(())
}

fn refuse(_: &mut Call, _: &Args, _: &mut Reply) -> Result {
    Err(CommandError::Fixed("ERR tutti has no modules"))
}

//! The commands that concern connections and the server, and the registry of all commands.

pub mod acl;
mod clients;
mod cluster;
mod config;
mod connection;
pub mod debug;
mod hotkeys;
pub mod info;
mod introspection;
mod latency;
mod memory;
pub mod migrate;
mod modules;
pub mod monitor;
mod process;
pub mod redirection;
#[cfg(test)]
mod reference;
pub mod replication;
mod saving;
pub mod scripting;
mod slowlog;
pub mod subscriptions;
pub mod tracking;
pub mod transactions;

use std::sync::Arc;

use tutti_core::command::{self, Run};
use tutti_core::keyspace::Keyspace;
use tutti_core::resp::{Args, Reply, Request};
use tutti_core::{Millis, Result};

use crate::batch::{Flow, Plan};
use crate::client::{Client, Session};
use crate::router::Router;
use crate::rules::Rules;
use crate::server::Server;

pub type Registry = command::Registry<Action>;
pub type Spec = command::Spec<Action>;
type Family = command::Family<Action>;
type ExclusiveHandler = fn(&mut Call, &mut Keyspace, &Args, &mut Reply) -> Result;

const FAMILIES: &[&Family] = &[
    &acl::FAMILY,
    &clients::FAMILY,
    &clients::pause::FAMILY,
    &cluster::FAMILY,
    &config::FAMILY,
    &connection::FAMILY,
    &debug::FAMILY,
    &hotkeys::FAMILY,
    &info::FAMILY,
    &introspection::FAMILY,
    &latency::FAMILY,
    &migrate::FAMILY,
    &modules::FAMILY,
    &monitor::FAMILY,
    &memory::FAMILY,
    &process::FAMILY,
    &redirection::FAMILY,
    &replication::FAMILY,
    &replication::WAITING,
    &saving::FAMILY,
    &scripting::FUNCTIONS,
    &scripting::SCRIPTS,
    &slowlog::FAMILY,
    &subscriptions::FAMILY,
    &tracking::FAMILY,
    &transactions::FAMILY,
];

/// How a command runs.
#[derive(Clone, Copy)]
pub enum Action {
    /// On the shards, in a batch.
    Data(Run),
    /// On its worker, as it is read. It may change its own session, and nothing that others can see.
    Session(fn(&mut Call, &Args, &mut Reply) -> Result),
    /// On its worker, as it is read, with the batch at hand to place steps in.
    Routed(fn(&mut Router, Request) -> Result<Flow>),
    /// Prepared on its worker as it is read, and then run on the shards.
    Planned(fn(&mut Call, &Args) -> Result<Plan>),
    /// Alone, once every earlier batch has retired, and with every shard.
    Exclusive(ExclusiveHandler),
}

impl From<Run> for Action {
    fn from(run: Run) -> Self {
        Self::Data(run)
    }
}

/// Who is calling, and on what.
pub struct Call<'a> {
    pub server: &'static Server,
    pub rules: &'a Rules,
    pub client: &'a Arc<Client>,
    /// The caller's session, which is locked meanwhile.
    pub session: &'a mut Session,
    pub now: Millis,
}

impl Call<'_> {
    /// Looks at the session of any connection. Only an exclusive step may ask for another's.
    pub fn with_session<T>(&self, client: &Client, look: impl FnOnce(&Session) -> T) -> T {
        if client.id == self.client.id { look(self.session) } else { look(&client.session()) }
    }
}

pub fn registry() -> Registry {
    let mut registry = Registry::new(Action::Session(|call, args, reply| {
        command::introspect::help(&call.server.registry, args, reply)
    }));
    tutti_core::commands::FAMILIES.iter().for_each(|family| registry.add(family));
    FAMILIES.iter().for_each(|family| registry.add(family));
    registry
}

/// What the module of every family needs.
mod prelude {
    pub use tutti_core::command::Arity::*;
    use tutti_core::command::Flag;
    pub use tutti_core::command::Flag::*;
    pub use tutti_core::command::Property::*;
    pub use tutti_core::command::{Category, Command};
    pub use tutti_core::keyspace::Keyspace;
    pub use tutti_core::resp::{Args, Reply};
    pub use tutti_core::{CommandError, Result};

    pub use super::Action::{Exclusive, Routed, Session};
    pub(super) use super::{Call, Family};

    /// The flags of commands that run whatever state the server is in.
    pub const OPEN_TO_ALL: &[Flag] = &[NoScript, Loading, Stale];
    pub const FOR_ADMINS: &[Flag] = &[Admin, NoScript, Loading, Stale];

    /// The tips that have a cluster client send a command to every node, or to every master.
    pub const EVERY_NODE: &[&str] = &["request_policy:all_nodes", "response_policy:all_succeeded"];
    pub const EVERY_MASTER: &[&str] =
        &["request_policy:all_shards", "response_policy:all_succeeded"];
    pub const REPORT_OF_EACH_MASTER: &[&str] =
        &["nondeterministic_output", "request_policy:all_shards", "response_policy:special"];
}

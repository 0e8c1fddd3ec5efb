//! Scripts and functions: looking one up as its command is routed, and running it on the shards.
//!
//! Invariant: a program runs with every shard, unless it provably keeps to the keys that its command
//! declares. Then it needs only their shards, and runs beside the programs of other shards.

mod catalog;
mod functions;
mod host;
mod scripts;

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tutti_core::acl::User;
use tutti_core::cluster::Routes;
use tutti_core::command::Access::{RO, RW, Read, Update};
use tutti_core::command::{Arity, Flag, Keys};
use tutti_core::keyspace::Targets;
use tutti_core::script::{Flags, Interpreter};

pub use catalog::Catalog;
use catalog::{Entry, Lookup};
use host::ScriptHost;

use super::Action;
use super::prelude::*;
use crate::admission::MASTER_DOWN;
use crate::batch::{Job, Plan};
use crate::client::{Client, Kind};
use crate::cluster::routing::{Demand, Manner};
use crate::insight::ScriptNotes;
use crate::rules::Rules;
use crate::server::Server;

/// The index of the number of keys, in every command that runs a program.
const KEY_COUNT: usize = 2;

const ANY_MASTER: &[&str] = &["request_policy:all_shards", "response_policy:one_succeeded"];

const NEGATIVE_KEYS: CommandError = CommandError::Fixed("ERR Number of keys can't be negative");
const MISSING_KEYS: CommandError =
    CommandError::Fixed("ERR Number of keys can't be greater than number of args");
const NOT_IN_CLUSTER: CommandError =
    CommandError::Fixed("ERR Can not run script on cluster, 'no-cluster' flag is set.");
const MAY_WRITE: CommandError =
    CommandError::Fixed("ERR Can not execute a script with write flag using *_ro command.");

pub const SCRIPTS: Family = scripts::FAMILY;
pub const FUNCTIONS: Family = functions::FAMILY;

thread_local! {
    static INTERPRETER: RefCell<Interpreter> = RefCell::default();
}

/// Declares a command that runs a program. One whose name ends in `_ro` lets it only read.
const fn runner(name: &'static str, plan: fn(&mut Call, &Args) -> Result<Plan>) -> Command<Action> {
    const FLAGS: &[Flag] = &[ReadOnly, NoScript, Stale, SkipMonitor, NoMandatoryKeys];
    const READS: &[Keys] = &[Keys::counted(KEY_COUNT, 1, &[RO, Read])];
    const WRITES: &[Keys] = &[Keys::counted(KEY_COUNT, 1, &[RW, Read, Update])];
    let command = Command::new(name, Arity::AtLeast(3), Action::Planned(plan));
    if matches!(name.as_bytes(), [.., b'_', b'r', b'o']) {
        command.flags(FLAGS).keys(READS)
    } else {
        command.flags(FLAGS.split_at(1).1).keys(WRITES).properties(&[MayReplicate])
    }
}

/// Whether the command that starts a program lets it only read.
#[inline]
fn is_read_only(server: &Server, request: &Args) -> bool {
    server.registry.get(request.bytes(0)).is_some_and(|spec| spec.has(ReadOnly))
}

/// Where the keys are. The arguments of the program follow them.
fn keys_of(args: &Args) -> Result<Range<usize>> {
    let (count, first) = (args.int(KEY_COUNT)?, KEY_COUNT + 1);
    match usize::try_from(count) {
        Ok(count) if count <= args.len() - first => Ok(first..first + count),
        Ok(_) => Err(MISSING_KEYS),
        Err(_) => Err(NEGATIVE_KEYS),
    }
}

/// Routing took the request for a read, since only its script tells that it writes.
fn locate_write(call: &Call, routes: &Routes, key: &[u8]) -> Result {
    // Routing has seen to `ASKING`, and to the keys of a slot on the move.
    let manner = Manner { is_asking: true, ..Manner::default() };
    let verdict = Demand::to_write(key).judge(routes, &call.rules.config, manner);
    verdict.map(drop).map_err(|refusal| refusal.to_error(routes, call.client))
}

/// A program that is ready to run.
struct Launch {
    server: &'static Server,
    entry: Arc<Entry>,
    /// Given to a program that has every shard, which lets it call the server's own commands.
    caller: Option<Arc<Client>>,
    /// With it in a cluster, where its keys may be anybody's.
    locality: Option<Box<(Arc<Rules>, Manner)>>,
}

impl Launch {
    fn plan(self: Arc<Self>, call: &Call, args: &Args, keys: Range<usize>) -> Result<Plan> {
        let Self { server, entry, .. } = &*self;
        let flags = entry.program.flags.unwrap_or_default();
        let may_write = !flags.contains(Flags::NO_WRITES);
        let declares_writes = may_write && entry.program.flags.is_some();
        if declares_writes && is_read_only(server, args) {
            return Err(MAY_WRITE);
        }
        if call.rules.routes.is_some() && flags.contains(Flags::NO_CLUSTER) {
            return Err(NOT_IN_CLUSTER);
        }
        let routes = call.rules.routes.as_deref().filter(|_| call.session.kind != Kind::Master);
        if let Some(routes) = routes.filter(|_| declares_writes && !keys.is_empty()) {
            locate_write(call, routes, args.bytes(keys.start))?;
        }
        let growth_bytes = entry.growth.expected_bytes();
        let as_data = |action| if let Action::Data(run) = action { Some(run) } else { None };
        // While the cluster is down, even a write to a declared key must be refused.
        let reach = entry.program.reach().filter(|_| !routes.is_some_and(|routes| routes.is_down));
        let reaches_everywhere =
            !reach.is_some_and(|it| it.keeps_to_keys(args, keys.len(), &server.registry, as_data));
        let launch = match reaches_everywhere {
            true => {
                let locality = routes.map(|_| Box::new((server.rules(), call.session.manner)));
                Arc::new(Self {
                    server,
                    entry: entry.clone(),
                    caller: Some(call.client.clone()),
                    locality,
                })
            }
            false => self,
        };
        let login = &call.session.login;
        let job: Arc<dyn Job> = match login.is_unrestricted() {
            true => launch,
            false => Arc::new(Restricted {
                launch,
                user: login.user().clone(),
                client: call.client.clone(),
            }),
        };
        Ok(Plan { job, reaches_everywhere, growth_bytes, may_write })
    }

    #[inline]
    fn start(
        &self,
        restricted: Option<&Restricted>,
        db: &mut Keyspace,
        args: &Args,
        reply: &mut Reply,
        notes: &mut ScriptNotes,
    ) -> Result {
        let (program, keys, selected) = (&self.entry.program, keys_of(args)?, db.selected());
        // One that declares its flags is refused whole, and any other at its first write.
        if let Some(flags) = program.flags.filter(|flags| !flags.contains(Flags::NO_WRITES)) {
            db.restraints().allow(true, !flags.contains(Flags::ALLOW_OOM))?;
        }
        if db.restraints().is_stale
            && !program.flags.unwrap_or_default().contains(Flags::ALLOW_STALE)
        {
            return Err(MASTER_DOWN);
        }
        if self.caller.is_some() {
            self.entry.borrowings.fetch_add(1, Relaxed);
        }
        db.is_scripted = true;
        let mark = reply.mark();
        let used_before = db.settings().limits_memory.then(|| self.server.memory.used_bytes());
        let mut host = ScriptHost::new(self, restricted, db, args, keys.clone(), notes);
        let run = |interpreter: &mut Interpreter| {
            interpreter.run(program, args, keys, &mut host, reply);
        };
        match program.is_portable() {
            true => INTERPRETER.with_borrow_mut(run),
            false => self.server.scripts.with_home(run),
        }
        drop(host);
        if let Some(before) = used_before {
            self.entry.growth.note(self.server.memory.used_bytes().saturating_sub(before));
        }
        if reply.error_at(mark).is_some() {
            self.server.registry.named(args).inspect(|spec| notes.tally.of(spec).failed += 1);
        }
        db.is_scripted = false;
        db.send_effects_to(Targets::COPIES);
        db.select(selected);
        Ok(())
    }
}

impl Job for Launch {
    fn run(
        &self,
        db: &mut Keyspace,
        args: &Args,
        reply: &mut Reply,
        notes: &mut ScriptNotes,
    ) -> Result {
        self.start(None, db, args, reply, notes)
    }
}

/// A launch for a user that may not do everything, so each of its commands is checked.
struct Restricted {
    launch: Arc<Launch>,
    user: Arc<User>,
    client: Arc<Client>,
}

impl Job for Restricted {
    fn run(
        &self,
        db: &mut Keyspace,
        args: &Args,
        reply: &mut Reply,
        notes: &mut ScriptNotes,
    ) -> Result {
        self.launch.start(Some(self), db, args, reply, notes)
    }
}

/// Whether the arguments from index 2 on are at most a `SYNC` or an `ASYNC`. Both free memory as they go.
fn has_flush_mode(args: &Args) -> bool {
    args.len() == 2 || (args.len() == 3 && (args.is(2, "sync") || args.is(2, "async")))
}

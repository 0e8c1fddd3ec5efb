//! The server as a running script sees it: which commands it may call, and how they run.
//!
//! Invariant: a script that was lent only the shards of its keys touches no other key. That was proven
//! when it was routed, and is checked here again, because a mistake would put a key on the wrong shard.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use ahash::AHashSet;
use tutti_core::command::Run;
use tutti_core::keyspace::Targets;
use tutti_core::script::{Flags, Host, LogLevel};
use tutti_core::slot::Slot;

use super::super::acl::{Login, Requester};
use super::super::prelude::*;
use super::super::{Action, Spec, process};
use super::{Launch, Restricted, is_read_only};
use crate::client;
use crate::cluster::routing::{Demand, Manner};
use crate::insight::{ScriptNotes, monitor};
use crate::rules::Rules;
use crate::server::since_epoch;
use crate::slow_scripts::Watchdog;

/// Comparing a key with this many others is quicker than hashing it.
const FEW_KEYS: usize = 8;

const UNKNOWN_COMMAND: CommandError =
    CommandError::Fixed("ERR Unknown Redis command called from script");
const WRONG_ARITY: CommandError =
    CommandError::Fixed("ERR Wrong number of args calling Redis command from script");
const NOT_ALLOWED: CommandError =
    CommandError::Fixed("ERR This Redis command is not allowed from script");
const READ_ONLY: CommandError =
    CommandError::Fixed("ERR Write commands are not allowed from read-only scripts.");
const OUT_OF_REACH: CommandError =
    CommandError::Fixed("ERR The script reached beyond the keys that it was found to keep to");
const STALE: CommandError =
    CommandError::Fixed("ERR Can not execute the command on a stale replica");
const OTHER_SLOT: CommandError =
    CommandError::Fixed("ERR Script attempted to access keys that do not hash to the same slot");
const KILLED: CommandError = CommandError::Fixed("ERR Script killed by user with SCRIPT KILL...");
const UNKNOWN_TO_CHECK: CommandError =
    CommandError::Fixed("ERR Invalid command passed to redis.acl_check_cmd()");
const WRONG_ARITY_TO_CHECK: CommandError =
    CommandError::Fixed("ERR Wrong number of args for redis.acl_check_cmd()");

pub struct ScriptHost<'a, 'k> {
    launch: &'a Launch,
    restricted: Option<&'a Restricted>,
    db: &'a mut Keyspace<'k>,
    /// The command that started the script, and where its keys are.
    request: Args<'a>,
    keys: Range<usize>,
    key_set: OnceCell<AHashSet<&'a [u8]>>,
    may_write: bool,
    /// In a cluster, the one that it keeps to.
    slot: Option<Slot>,
    /// What `TIME` said first. The clock stands still for a script.
    time: Option<Duration>,
    watchdog: Watchdog,
    notes: &'a mut ScriptNotes,
}

impl<'a, 'k> ScriptHost<'a, 'k> {
    pub(super) fn new(
        launch: &'a Launch,
        restricted: Option<&'a Restricted>,
        db: &'a mut Keyspace<'k>,
        request: &Args<'a>,
        keys: Range<usize>,
        notes: &'a mut ScriptNotes,
    ) -> Self {
        let program = &launch.entry.program;
        let declares_no_writes = program.flags.unwrap_or_default().contains(Flags::NO_WRITES);
        Self {
            launch,
            restricted,
            db,
            request: *request,
            keys,
            key_set: OnceCell::new(),
            may_write: !declares_no_writes && !is_read_only(launch.server, request),
            slot: None,
            time: None,
            watchdog: Watchdog::new(launch.server, program.kind),
            notes,
        }
    }

    /// Finds a command, and checks that the script may call it.
    #[inline]
    fn resolve(&mut self, args: &Args) -> Result<(&'static Spec, Action)> {
        let resolved = self.launch.server.registry.resolve(args);
        let (spec, action) =
            resolved.map_err(|error| reword(&error, WRONG_ARITY, UNKNOWN_COMMAND))?;
        if spec.has(NoScript) && !self.is_staging(args) {
            return Err(NOT_ALLOWED);
        }
        if let Some(restricted) = self.restricted {
            self.admit(restricted, spec, args)?;
        }
        if self.db.restraints().is_stale && !spec.has(Stale) {
            return Err(STALE);
        }
        let run = match action {
            Action::Data(run) => Some(run),
            Action::Planned(_) => None,
            _ => return Ok((spec, action)),
        };
        if !self.may_write && (spec.has(Write) || spec.is(MayReplicate)) {
            return Err(READ_ONLY);
        }
        if self.launch.caller.is_none()
            && !run.is_some_and(|run| self.keeps_to_keys(spec, run, args))
        {
            return Err(OUT_OF_REACH);
        }
        if let Some((rules, manner)) = self.launch.locality.as_deref() {
            self.locate(rules, *manner, spec, args)?;
        }
        if spec.has(Write) && !self.watchdog.has_written() {
            let checks_memory = self.launch.entry.program.flags.is_none() && spec.has(DenyOom);
            self.db.restraints().allow(true, checks_memory)?;
        }
        if spec.has(Write) && !self.watchdog.may_write() {
            return Err(KILLED);
        }
        Ok((spec, action))
    }

    #[inline]
    fn run(&mut self, args: &Args, reply: &mut Reply) -> Result {
        let (spec, action) = self.resolve(args).inspect_err(|_| {
            let named = self.launch.server.registry.named(args);
            named.inspect(|spec| self.notes.tally.of(spec).rejected += 1);
        })?;
        let result = match action {
            Action::Data(run) => self.db.run(&spec.meta, run, args, reply),
            _ => self.run_on_server(spec, action, args, reply),
        };
        let count = self.notes.tally.of(spec);
        count.calls += 1;
        if let Err(error) = &result {
            count.failed += u64::from(!matches!(error, CommandError::Blocked(_)));
        }
        if self.notes.monitor_room > 0 {
            self.tell_monitors(spec, args);
        }
        result
    }

    #[cold]
    fn tell_monitors(&mut self, spec: &Spec, args: &Args) {
        if let Some(line) = monitor::line(self.db.selected(), "lua", spec, args) {
            self.notes.monitor_room = self.notes.monitor_room.saturating_sub(line.len());
            self.db.notices().monitor_line(&line);
        }
    }

    fn admit(
        &self,
        Restricted { user, client, .. }: &Restricted,
        spec: &Spec,
        args: &Args,
    ) -> Result {
        let Err(denial) = user.check(spec, args) else {
            return user.check_pattern_option(spec, args);
        };
        // The connection's own session may be locked by the very step that runs this script.
        let (server, now) = (self.launch.server, self.db.now());
        let session = &client::Session {
            login: Login::fixed(user.clone()),
            db: self.db.selected(),
            last_command: server.registry.named(&self.request).map(|spec| spec.meta.name),
            ..client::Session::new(now)
        };
        Err(Requester { server, client, session, now }.deny_script(denial, spec, args))
    }

    /// Checks that a command's keys are this node's, and in the script's one slot unless it may have several.
    fn locate(&mut self, rules: &Rules, manner: Manner, spec: &Spec, args: &Args) -> Result {
        let Some(routes) = &rules.routes else { return Ok(()) };
        let demand = Demand::of(spec, args).map_err(|refusal| refusal.in_script(spec))?;
        let transit =
            demand.judge(routes, &rules.config, manner).map_err(|it| it.in_script(spec))?;
        // Its declared keys were here when it began, and it may have deleted one since.
        if let Some(transit) = transit.filter(|_| !self.keeps_to_declared(spec, args)) {
            transit.check(self.db, [(&spec.meta, *args)]).map_err(|it| it.in_script(spec))?;
        }
        let flags = self.launch.entry.program.flags;
        let keeps_to_slot = flags.is_some_and(|it| !it.contains(Flags::ALLOW_CROSS_SLOT_KEYS));
        let declared = self.keys.clone().next().map(|index| Slot::of(self.request.bytes(index)));
        let Some(slot) = demand.slot.filter(|_| keeps_to_slot) else { return Ok(()) };
        let own = *self.slot.get_or_insert(declared.unwrap_or(slot));
        if slot == own { Ok(()) } else { Err(OTHER_SLOT) }
    }

    /// Whether it is one of the `DEBUG` commands that a test suite can let scripts call.
    fn is_staging(&self, args: &Args) -> bool {
        self.launch.server.scripts.allows_debug.load(Relaxed)
            && args.is(0, "debug")
            && (args.is(1, "protocol") || args.is(1, "sleep"))
    }

    #[inline]
    fn keeps_to_keys(&self, spec: &Spec, run: Run, args: &Args) -> bool {
        matches!(run, Run::Keyed(_) | Run::EachKey(..)) && self.keeps_to_declared(spec, args)
    }

    #[inline]
    fn keeps_to_declared(&self, spec: &Spec, args: &Args) -> bool {
        let mut keeps = true;
        match spec.only_key {
            Some(index) => keeps &= self.is_declared(args.bytes(index)),
            None => spec.meta.for_each_key(args, |at, _| keeps &= self.is_declared(args.bytes(at))),
        }
        keeps
    }

    #[inline]
    fn is_declared(&self, key: &[u8]) -> bool {
        let declared = || self.keys.clone().map(|index| self.request.bytes(index));
        declared().take(FEW_KEYS).any(|other| other == key)
            || self.key_set.get_or_init(|| declared().collect()).contains(key)
    }

    /// Runs a command that is not the keyspace's, in a session that is the script's own.
    fn run_on_server(
        &mut self,
        spec: &Spec,
        action: Action,
        args: &Args,
        reply: &mut Reply,
    ) -> Result {
        if spec.meta.name == "time" {
            process::reply_time(*self.time.get_or_insert_with(since_epoch), reply);
            return Ok(());
        }
        let Launch { server, caller: Some(client), .. } = self.launch else {
            return Err(OUT_OF_REACH);
        };
        let (rules, now, selected) = (&*server.rules(), self.db.now(), self.db.selected());
        let session = &mut client::Session::new(now);
        // Like the commands of a transaction, it cannot wait.
        (session.db, session.protocol, session.is_executing) = (selected, reply.protocol, true);
        let call = &mut Call { server, rules, client, session, now };
        match action {
            Session(handler) => handler(call, args, reply)?,
            // It changes the routes, which only an exclusive step may.
            Exclusive(_) if spec.meta.name.starts_with("cluster|") => return Err(NOT_ALLOWED),
            // The others that scripts may call only look, and with every shard they see one moment.
            Exclusive(handler) => handler(call, self.db, args, reply)?,
            Action::Planned(plan) => {
                let result = plan(call, args)?.job.run(self.db, args, reply, self.notes);
                self.db.end_command(args);
                result?
            }
            _ => return Err(NOT_ALLOWED),
        }
        self.db.select(call.session.db);
        Ok(())
    }
}

/// Scripts have their own words for why a request names no command.
fn reword(error: &CommandError, wrong_arity: CommandError, unknown: CommandError) -> CommandError {
    if matches!(error, CommandError::WrongArity(_)) { wrong_arity } else { unknown }
}

impl Host for ScriptHost<'_, '_> {
    fn call(&mut self, args: &Args, reply: &mut Reply) {
        let mark = reply.mark();
        if let Err(error) = self.run(args, reply) {
            self.db.fail(reply, mark, &error);
            reply.error_at(mark).inspect(|message| self.count_error(message));
        }
    }

    fn permits(&mut self, args: &Args) -> Result<bool> {
        let resolved = self.launch.server.registry.resolve(args);
        resolved
            .map(|(spec, _)| self.restricted.is_none_or(|it| it.user.check(spec, args).is_ok()))
            .map_err(|error| reword(&error, WRONG_ARITY_TO_CHECK, UNKNOWN_TO_CHECK))
    }

    fn carry_on(&mut self) -> Result {
        if self.watchdog.check(&self.request) { Ok(()) } else { Err(KILLED) }
    }

    fn log(&mut self, level: LogLevel, message: &[u8]) {
        log(level, message);
    }

    fn send_effects_to(&mut self, targets: Targets) {
        self.db.send_effects_to(targets);
    }

    fn random_seed(&mut self) -> u32 {
        self.db.rng().u32(..)
    }

    fn count_error(&mut self, message: &[u8]) {
        self.notes.tally.errors.count(message);
    }
}

pub fn log(level: LogLevel, message: &[u8]) {
    let message = String::from_utf8_lossy(message);
    match level {
        LogLevel::Debug => tracing::trace!("{message}"),
        LogLevel::Verbose => tracing::debug!("{message}"),
        LogLevel::Notice => tracing::info!("{message}"),
        LogLevel::Warning => tracing::warn!("{message}"),
    }
}

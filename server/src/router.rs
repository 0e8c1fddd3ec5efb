//! Taking one connection's requests into a batch.
//!
//! Commands that only concern the connection run right here, because the routing of those after
//! them depends on them. Their replies still wait for the batch, to keep their place.

use std::sync::Arc;

use tutti_core::command::{Flag, Handler, Property, Run, Shape};
use tutti_core::keyspace::{DbIndex, Lent};
use tutti_core::resp::{Args, Protocol, Reply, Request, Requests};
use tutti_core::{CommandError, Millis, Result};

use crate::admission::Hold;
use crate::batch::{Batch, Flow, untied_slots};
use crate::client::{Client, Kind, ReplyMode, Session};
use crate::cluster::requests;
use crate::cluster::routing::{Transit, is_plainly_served};
use crate::commands::acl::Requester;
use crate::commands::{
    Action, Call, Spec, debug, monitor, replication, subscriptions, tracking, transactions,
};
use crate::insight::{Nanos, clock};
use crate::replication::note_failed_effect;
use crate::rules::Rules;
use crate::server::Server;
use crate::slow_scripts::Pace;

pub struct Router<'a> {
    pub server: &'static Server,
    pub batch: &'a mut Batch,
    /// The batch's arena, apart so that requests can be read while the batch is written.
    pub requests: &'a mut Requests,
    pub client: &'a Arc<Client>,
    pub session: &'a mut Session,
    pub now: Millis,
    pub pace: Pace,
    /// Every shard, in an exclusive step.
    pub alone: Option<&'a mut Lent>,
}

/// A plain command whose first argument is its only key.
/// Pipelines mostly repeat one, which then needs no lookup and no checks.
pub struct Repeatable {
    shape: Shape,
    handler: Handler,
    spec: &'static Spec,
    is_brief: bool,
}

impl Repeatable {
    #[inline(always)]
    fn of(args: &Args, spec: &'static Spec, run: Run, is_brief: bool) -> Option<Self> {
        let (Run::Keyed(handler), Some(1)) = (run, spec.only_key) else { return None };
        (!spec.has(Flag::Blocking)).then_some(Self {
            shape: Shape::of(args)?,
            handler,
            spec,
            is_brief,
        })
    }
}

/// How the time of a command is found.
#[derive(Clone, Copy)]
enum Cost {
    /// It is brief, and has the steps from this number on.
    Shared(usize),
    /// Its steps, from this number on, are timed.
    Steps(usize),
    /// It ran as it was routed, from this moment on.
    Routing(Nanos),
}

impl Router<'_> {
    /// Takes one request, or says why it cannot yet.
    #[inline(always)]
    pub fn take(&mut self, request: Request, last: &mut Option<Repeatable>) -> Flow {
        let args = self.requests.args(request);
        if let Some(last) = last
            && Shape::of(&args) == Some(last.shape)
            && let (key, slot) = (args.bytes(1), self.batch.slot_of(args.bytes(1)))
            && requests::routes(self).is_none_or(|routes| {
                is_plainly_served(routes, slot, last.spec, self.session.manner)
            })
        {
            self.batch.place_single((key, slot), request, last.handler, self.session);
            self.session.commands += 1;
            if last.is_brief {
                self.batch.ledger.tally.repeat(last.spec);
            } else {
                self.batch.time_call(last.spec, request, self.session.db, self.batch.steps() - 1);
            }
            return Flow::Go;
        }
        *last = None;
        let resolved = self.server.registry.resolve(&args);
        if let Ok((spec, Action::Data(run))) = resolved
            && self.session.is_plain()
            && self.pace == Pace::Normal
            && self.batch.admission.waves_through(spec)
            && matches!(requests::locate(self, spec, &args), Ok(None))
        {
            let (first, is_brief) = (self.batch.steps(), self.batch.ledger.is_brief(spec, &args));
            if self.session.login.is_unrestricted() {
                *last = Repeatable::of(&args, spec, run, is_brief);
            } else if !self.session.login.allows(spec, &args) {
                return self.take_uncommon(request, resolved);
            }
            self.session.last_command = Some(spec.meta.name);
            self.session.has_effects |= !spec.has(Flag::ReadOnly) || spec.has(Flag::Blocking);
            let flow =
                self.batch.place(&args, request, (spec, run), Some(self.client), self.session);
            self.account(
                spec,
                request,
                if is_brief { Cost::Shared(first) } else { Cost::Steps(first) },
                &flow,
            );
            return self.conclude(flow);
        }
        self.take_uncommon(request, resolved)
    }

    #[inline(never)]
    pub fn take_uncommon(
        &mut self,
        request: Request,
        mut resolved: Result<(&'static Spec, Action)>,
    ) -> Flow {
        if resolved.is_err() && self.session.kind == Kind::Master {
            let declared = self.server.registry.resolve_declared(&self.requests.args(request));
            resolved = declared.map_or(resolved, Ok);
        }
        if self.batch.admission.hold != Hold::Nothing
            && self.session.kind != Kind::Replica
            && let Ok((spec, action)) = resolved
            && self.is_held(request, spec, action)
        {
            return Flow::Held;
        }
        let args = self.requests.args(request);
        if self.pace == Pace::Holding && !self.may_overtake(&args, &resolved) {
            return Flow::Held;
        }
        let spec = resolved
            .as_ref()
            .map_or_else(|_| self.server.registry.named(&args), |(spec, _)| Some(spec));
        if spec.is_none() && is_http(&args) {
            tracing::warn!(
                "Closing client {}, which speaks HTTP: a web page may be trying to reach this port",
                self.client.id
            );
            return Flow::Quit;
        }
        self.session.last_command = spec.map(|spec| spec.meta.name);
        let is = |property| spec.is_some_and(|spec| spec.is(property));
        self.session.has_effects |= !(self.session.is_plain() && is(Property::ChangesNothing));
        if self.alone.is_some() {
            // It waited for this step, and another may have come first.
            self.session.login.refresh(&self.server.acl);
        }
        let (protocol, was_anonymous) = (self.session.protocol, self.session.login.is_anonymous());
        let hearing = self.session.listens().then(|| self.batch.hear(self.session.protocol));
        let may_mute = self.session.replies != ReplyMode::On || is(Property::SetsReplyMode);
        let start = may_mute.then(|| self.batch.unmute());

        let flow = match resolved
            .and_then(|(spec, action)| Ok((spec, action, self.admit(spec, &args)?)))
        {
            Ok((spec, action, _)) if transactions::queues(self.session, spec) => {
                transactions::queue(self, request, spec, action)
            }
            Ok((spec, action, None)) => self.route(request, spec, action),
            Ok((spec, action, Some(transit))) => {
                requests::route_in_transit(self, request, (spec, action), transit)
            }
            Err(error) => {
                spec.inspect(|spec| self.batch.ledger.tally.of(spec).rejected += 1);
                Err(transactions::refuse(self, spec, error))
            }
        };
        let flow = if self.session.wait.is_some() {
            self.conclude(Ok(Flow::MayBlock))
        } else {
            self.conclude(flow)
        };
        if let Some(place) = hearing {
            self.batch.hear_as_placed(place);
            // What comes after the command reaches the connection as the command left it.
            self.batch.hear(self.session.protocol);
        } else if self.session.protocol != protocol {
            // Another client may redirect its invalidations here.
            self.batch.hear(self.session.protocol);
        }
        if flow != Flow::Exclusive {
            tracking::end_command(self.session, spec);
            self.session.manner.is_asking &=
                self.session.transaction.is_open || self.session.last_command == Some("asking");
        }
        if flow != Flow::Exclusive && self.session.replies != ReplyMode::On {
            let is_muted = self.session.mutes_reply();
            if let Some(start) = start {
                self.batch.mute_from(start);
            }
            if is_muted && flow == Flow::MayBlock {
                return Flow::MayBlockMuted;
            }
        }
        match flow {
            _ if self.session.is_quitting => Flow::Quit,
            Flow::Go if self.session.login.is_anonymous() != was_anonymous => Flow::EndOfShare,
            Flow::Go if self.batch.admission.memory.request_bytes == 0 => Flow::EndOfShare,
            flow => flow,
        }
    }

    /// Routes a command that was admitted: one on its own, or one of a transaction at its `EXEC`.
    #[inline]
    pub fn route(&mut self, request: Request, spec: &'static Spec, action: Action) -> Result<Flow> {
        if !self.session.login.is_unrestricted() {
            let args = self.requests.args(request);
            if self.session.is_executing {
                let admitted = self.requester().readmit(spec, &args);
                admitted.inspect_err(|_| self.batch.ledger.tally.of(spec).rejected += 1)?;
            }
            self.session.login.user().check_pattern_option(spec, &args)?;
        }
        if let (Action::Exclusive(_), Some(shards)) = (action, &mut self.alone) {
            // It may read or reset the totals, which must have the commands before it.
            self.batch.run_alone(self.requests, shards, self.now, &mut |_, _| {});
            self.batch.settle(self.requests);
        }
        if self.batch.admission.memory.is_rationed() {
            self.batch.admission.charge(spec, &self.requests.args(request));
        }
        let first = self.batch.steps();
        let cost = match action {
            _ if self.batch.ledger.is_brief(spec, &self.requests.args(request)) => {
                Cost::Shared(first)
            }
            Action::Data(_) | Action::Planned(_) => Cost::Steps(first),
            _ => Cost::Routing(clock()),
        };
        let flow = self.route_action(request, spec, action);
        self.account(spec, request, cost, &flow);
        if let Some(tracking) = &self.session.tracking
            && let Action::Data(_) | Action::Planned(_) = action
        {
            let is_script = matches!(action, Action::Planned(_)) && !spec.has(Flag::Write);
            self.batch.track_steps(first, tracking.caller(self.client.id), &spec.meta, is_script);
        }
        flow
    }

    /// Enters a command that was routed in the batch's books.
    #[inline(always)]
    fn account(&mut self, spec: &'static Spec, request: Request, cost: Cost, flow: &Result<Flow>) {
        match flow {
            Ok(Flow::Exclusive) => return,
            Ok(_) => {}
            Err(_) => self.batch.ledger.tally.of(spec).failed += 1,
        }
        match cost {
            Cost::Shared(first) => self.batch.count_call(spec, first),
            Cost::Steps(first) => self.batch.time_call(spec, request, self.session.db, first),
            Cost::Routing(since) => {
                self.batch.note_call(spec, request, self.session.db, clock() - since)
            }
        }
    }

    #[inline]
    fn route_action(
        &mut self,
        request: Request,
        spec: &'static Spec,
        action: Action,
    ) -> Result<Flow> {
        let args = self.requests.args(request);
        match action {
            Action::Data(run) => {
                let blocker = Some(self.client).filter(|_| !self.session.is_executing);
                if self.alone.is_some() && blocker.is_some() {
                    tie(self.server, self.batch, &args, spec);
                }
                return self.batch.place(&args, request, (spec, run), blocker, self.session);
            }
            Action::Routed(handler) => return handler(self, request),
            Action::Planned(handler) => {
                let Self { server, client, now, .. } = *self;
                let plan = handler(
                    &mut Call {
                        server,
                        rules: &self.batch.rules,
                        client,
                        session: self.session,
                        now,
                    },
                    &args,
                )?;
                self.batch.admission.charge_bytes(plan.growth_bytes);
                self.batch.place_plan(&args, request, spec, plan, self.session);
            }
            Action::Session(handler) => {
                let Self { server, client, now, .. } = *self;
                let mark = self.batch.local.mark();
                let mut call =
                    Call { server, rules: &self.batch.rules, client, session: self.session, now };
                self.batch.local.protocol = call.session.protocol;
                handler(&mut call, &args, &mut self.batch.local)
                    .inspect_err(|_| self.batch.local.rope.truncate(mark))?;
                self.batch.place_local(mark);
            }
            Action::Exclusive(handler) => {
                let Some(shards) = &mut self.alone else { return Ok(Flow::Exclusive) };
                let (rules, mut reply) =
                    (self.batch.rules.clone(), Reply::new(self.session.protocol));
                let mut call = Call {
                    server: self.server,
                    rules: &rules,
                    client: self.client,
                    session: self.session,
                    now: self.now,
                };
                let mut result = Ok(());
                self.batch.run_alone(self.requests, shards, self.now, &mut |db, _| {
                    db.act_for(call.session.db, call.session.touch);
                    result = handler(&mut call, db, &args, &mut reply);
                });
                self.batch.rules = self.server.rules();
                self.session.login.refresh(&self.server.acl);
                result?;
                self.reply(|local| local.rope.append(&reply.rope, 0..reply.mark()));
            }
        }
        Ok(Flow::Go)
    }

    /// Answers right away, in the command's place among the batch's replies.
    #[inline]
    pub fn reply(&mut self, write: impl FnOnce(&mut Reply)) {
        let mark = self.batch.local.mark();
        self.batch.local.protocol = self.session.protocol;
        write(&mut self.batch.local);
        self.batch.place_local(mark);
    }

    /// Counts a command that was taken, or answers its error.
    #[inline(always)]
    pub fn conclude(&mut self, flow: Result<Flow>) -> Flow {
        match flow {
            Ok(flow) => {
                self.session.commands += u64::from(flow != Flow::Exclusive);
                flow
            }
            Err(error) => {
                self.refuse(&error);
                Flow::Go
            }
        }
    }

    #[cold]
    pub fn refuse(&mut self, error: &CommandError) {
        if self.session.kind == Kind::Master {
            self.report_failed_effect(error);
        }
        self.session.has_effects = true;
        self.reply(|reply| reply.error(error));
        self.batch.ledger.tally.errors.count(&error.message());
    }

    /// Ends the link, so that nothing is applied without the command. Once a transaction has begun to run, it is too late.
    fn report_failed_effect(&mut self, error: &CommandError) {
        note_failed_effect(self.server, &self.batch.rules.config, error.message().escape_ascii());
        self.session.is_quitting |= !self.session.is_executing;
    }

    /// Gives up all that the connection holds on the shards.
    pub fn release_all(&mut self) {
        transactions::discard_silently(self);
        subscriptions::leave_all_silently(self);
        tracking::stop(self);
        monitor::stop(self);
    }

    /// Refuses a command that is allowed while a script is busy, but not in a form that needs a shard.
    pub fn require_shards(&self) -> Result {
        if self.pace == Pace::Busy { Err(self.server.slow_scripts.busy_error()) } else { Ok(()) }
    }

    /// Checks a command against the state of the connection and the server.
    #[inline]
    fn admit(&self, spec: &Spec, args: &Args) -> Result<Option<Transit>> {
        if spec.is(Property::IsForDebugging) {
            debug::admit(&self.batch.rules, self.client)?;
        }
        if !self.session.login.is_unrestricted() {
            self.requester().admit(spec, args)?;
        }
        if self.session.transaction.is_open && spec.has(Flag::NoMulti) {
            return Err(CommandError::Fixed("ERR Command not allowed inside a transaction"));
        }
        let transit = requests::locate(self, spec, args)?;
        if self.session.subscriptions.any() && self.session.protocol == Protocol::Resp2 {
            subscriptions::admit(spec)?;
        }
        match self.session.kind {
            Kind::Client => {}
            Kind::Replica => replication::admit_from_replica(spec.meta.name)?,
            // Before it is queued, or the rest of its transaction would go to another database.
            Kind::Master if spec.meta.name == "select" => {
                _ = DbIndex::new(args.int(1)?, self.batch.rules.config.databases)?
            }
            Kind::Master => {}
        }
        if self.session.is_monitor {
            monitor::admit(spec)?;
        }
        if self.batch.admission.is_narrow {
            // A transaction whose master has stepped down is sent to the new one, not refused as a write.
            let runs_queued =
                spec.is(Property::RunsTransaction) && requests::judge_transaction(self).is_ok();
            let queued = self.session.transaction.queued().filter(|_| runs_queued);
            queued
                .map(|(spec, ..)| spec)
                .chain([spec])
                .try_for_each(|spec| self.batch.admission.admit(spec))?;
        }
        if spec.has(Flag::AllowBusy) {
            Ok(transit)
        } else {
            self.require_shards().map(|()| transit)
        }
    }

    #[cold]
    fn is_held(&self, request: Request, spec: &Spec, action: Action) -> bool {
        let may_write = |(spec, action, args): (&Spec, Action, Args)| match action {
            Action::Planned(plan) if !spec.has(Flag::Write) => {
                let Self { server, client, now, .. } = *self;
                let (rules, session) = (&*self.batch.rules, &mut Session::new(now));
                let plan = plan(&mut Call { server, rules, client, session, now }, &args);
                spec.is(Property::MayReplicate) && plan.is_ok_and(|plan| plan.may_write)
            }
            _ => spec.has(Flag::Write) || spec.is(Property::MayReplicate),
        };
        let mut queued =
            self.session.transaction.queued().filter(|_| spec.is(Property::RunsTransaction));
        self.batch.admission.hold == Hold::Everything
            || self.session.kind == Kind::Master
            || may_write((spec, action, self.requests.args(request)))
            || queued.any(may_write)
    }

    fn requester(&self) -> Requester<'_> {
        Requester { server: self.server, client: self.client, session: self.session, now: self.now }
    }

    /// A script with keys may be bound for other shards than the slow one, and then runs beside it.
    fn may_overtake(&self, args: &Args, resolved: &Result<(&Spec, Action)>) -> bool {
        let mut has_keys = false;
        if let Ok((spec, Action::Planned(_))) = resolved {
            spec.meta.for_each_key(args, |_, _| has_keys = true);
        }
        has_keys && !self.session.transaction.is_open && self.server.slow_scripts.may_be_overtaken()
    }
}

/// Ties the slots of a command that may block. Only an exclusive step may call this.
fn tie(server: &Server, batch: &mut Batch, args: &Args, spec: &Spec) {
    let ties = batch
        .rules
        .ties
        .with(untied_slots(args, &spec.meta, &batch.rules.ties), server.workers.len());
    server.set_rules(Rules { ties, ..Rules::clone(&batch.rules) });
    batch.rules = server.rules();
}

/// A browser can be made to post to any port, and the body would be read as commands.
fn is_http(args: &Args) -> bool {
    args.is(0, "POST") || args.is(0, "Host:")
}

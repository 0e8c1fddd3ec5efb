//! Transactions. A queued command is only copied; `EXEC` routes them all into one batch.
//!
//! | The transaction has | It runs |
//! |---|---|
//! | only single and split commands | in the shards' own lanes, atomic by the agreed order |
//! | a watch, or a command that may be joint | in the joint lane |
//! | an exclusive command, or a change to the connection that a watch could cancel | in an exclusive step |

use std::collections::BTreeMap;
use std::sync::Arc;

use tutti_core::command::{Access, Keys, Run};
use tutti_core::keyspace::{DbIndex, Watch};
use tutti_core::resp::{Request, Requests};
use tutti_core::slot::Slot;

use super::prelude::*;
use super::{Action, Spec};
use crate::batch::Flow;
use crate::client;
use crate::cluster::requests::locate_transaction;
use crate::router::Router;

/// The memory that a connection keeps from one transaction to the next.
const KEEP_BYTES: usize = 1024;

pub const FAMILY: Family = Family {
    group: "transactions",
    acl: &[Category::Transaction],
    commands: &[
        Command::new("multi", Exactly(1), Routed(multi))
            .flags(&[NoScript, Loading, Stale, Fast, AllowBusy])
            .properties(&[NeverQueued])
            .docs("1.2.0", "Starts queueing commands for EXEC."),
        Command::new("exec", Exactly(1), Routed(exec))
            .flags(&[NoScript, Loading, Stale, SkipSlowlog])
            .properties(&[NeverQueued, RunsTransaction])
            .docs("1.2.0", "Runs the queued commands as one, unless a watched key changed."),
        Command::new("discard", Exactly(1), Routed(discard))
            .flags(&[NoScript, Loading, Stale, Fast, AllowBusy])
            .properties(&[NeverQueued])
            .docs("2.0.0", "Drops the queued commands and the watches."),
        Command::new("watch", AtLeast(2), Routed(watch))
            .flags(&[NoScript, Loading, Stale, Fast, AllowBusy])
            .properties(&[NeverQueued])
            .keys(&[Keys::from(1, &[Access::RO])])
            .syntax("key...")
            .docs("2.2.0", "Makes the next EXEC depend on these keys staying unchanged."),
        Command::new("unwatch", Exactly(1), Routed(unwatch))
            .flags(&[NoScript, Loading, Stale, Fast, AllowBusy])
            .docs("2.2.0", "Ends all watches."),
    ],
};

#[derive(Default)]
pub struct Transaction {
    pub is_open: bool,
    /// A command was refused, so `EXEC` will be.
    is_doomed: bool,
    requests: Requests,
    queued: Vec<(Request, &'static Spec, Action)>,
    pub size: Size,
    pub watches: BTreeMap<(DbIndex, Box<[u8]>), Arc<Watch>>,
}

impl Transaction {
    pub fn queued(&self) -> impl Iterator<Item = (&Spec, Action, Args<'_>)> {
        self.queued
            .iter()
            .map(|&(request, spec, action)| (spec, action, self.requests.args(request)))
    }
}

/// What is queued. It stays in the session while `EXEC` has the commands themselves.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub commands: usize,
    pub bytes: usize,
}

/// Whether a command is queued, and does not run now.
#[inline]
pub fn queues(session: &client::Session, spec: &Spec) -> bool {
    session.transaction.is_open && !spec.is(NeverQueued)
}

#[inline]
pub fn queue(
    router: &mut Router,
    request: Request,
    spec: &'static Spec,
    action: Action,
) -> Result<Flow> {
    let (transaction, args) = (&mut router.session.transaction, router.requests.args(request));
    if !transaction.is_doomed {
        transaction.size.commands += 1;
        transaction.size.bytes +=
            args.from(0).map(|arg| arg.len() + size_of::<usize>()).sum::<usize>();
        let limit = match router.session.kind {
            client::Kind::Master => Requests::MAX_BYTES,
            _ => router.batch.rules.config.client_query_buffer_limit.min(Requests::MAX_BYTES),
        };
        if transaction.size.bytes > limit {
            return Ok(Flow::Overflow);
        }
        transaction.queued.push((transaction.requests.push(&args), spec, action));
    }
    router.reply(|reply| reply.encoded(b"+QUEUED\r\n"));
    Ok(Flow::Go)
}

/// Dooms the open transaction of a connection whose command was not admitted, and returns the error to answer.
pub fn refuse(router: &mut Router, spec: Option<&Spec>, error: CommandError) -> CommandError {
    router.session.transaction.is_doomed = router.session.transaction.is_open;
    if spec.is_none_or(|spec| !spec.is(RunsTransaction)) {
        return error;
    }
    discard_silently(router);
    let message = error.message();
    CommandError::quoting(&[
        b"EXECABORT Transaction discarded because of: ",
        message.strip_prefix(b"ERR ").unwrap_or(&message),
    ])
}

pub fn discard_silently(router: &mut Router) {
    let transaction = &mut router.session.transaction;
    (transaction.is_open, transaction.is_doomed) = (false, false);
    transaction.size = Size::default();
    transaction.requests.clear(KEEP_BYTES);
    transaction.queued.clear();
    transaction.queued.shrink_to(KEEP_BYTES / size_of::<(Request, &Spec, Action)>());
    end_watches(router);
}

fn multi(router: &mut Router, _: Request) -> Result<Flow> {
    if std::mem::replace(&mut router.session.transaction.is_open, true) {
        return Err(CommandError::Fixed("ERR MULTI calls can not be nested"));
    }
    ok(router)
}

fn discard(router: &mut Router, _: Request) -> Result<Flow> {
    if !router.session.transaction.is_open {
        return Err(CommandError::Fixed("ERR DISCARD without MULTI"));
    }
    discard_silently(router);
    ok(router)
}

fn watch(router: &mut Router, request: Request) -> Result<Flow> {
    if router.session.transaction.is_open {
        return Err(CommandError::Fixed("ERR WATCH inside MULTI is not allowed"));
    }
    router.require_shards()?;
    let (db, watches) = (router.session.db, &mut router.session.transaction.watches);
    for key in router.requests.args(request).from(1) {
        watches.entry((db, key.into())).or_insert_with(|| {
            let watch = Arc::new(Watch::new(db, key));
            router.batch.place_watch(watch.clone());
            watch
        });
    }
    ok(router)
}

fn unwatch(router: &mut Router, _: Request) -> Result<Flow> {
    end_watches(router);
    ok(router)
}

#[inline]
fn end_watches(router: &mut Router) {
    let watches = std::mem::take(&mut router.session.transaction.watches);
    router.batch.stale_watches.extend(watches.into_values());
}

fn ok(router: &mut Router) -> Result<Flow> {
    router.reply(Reply::ok);
    Ok(Flow::Go)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Needs {
    Lanes,
    Joint,
    Exclusive,
}

fn needs(router: &Router) -> Needs {
    let Transaction { requests, queued, watches, .. } = &router.session.transaction;
    let ties = &router.batch.rules.ties;
    let of_command = |&(request, spec, action): &(Request, &Spec, Action)| match action {
        Action::Data(Run::EachKey(..) | Run::EachShard(..)) if ties.shards().is_empty() => {
            Needs::Lanes
        }
        Action::Data(Run::Keyed(_)) if let Some(index) = spec.only_key => {
            let is_tied = !ties.shards().is_empty()
                && ties.contains(Slot::of(requests.args(request).bytes(index)));
            if is_tied { Needs::Joint } else { Needs::Lanes }
        }
        Action::Data(_) => Needs::Joint,
        // An `EVAL` that a watch cancels still leaves its script in the cache, which is harmless.
        Action::Planned(_) => Needs::Joint,
        // `WAIT` must know where the connection's earlier writes end, so they must have retired.
        Action::Session(_) if spec.has(Blocking) => Needs::Exclusive,
        Action::Session(_) if watches.is_empty() || spec.is(ChangesNothing) => Needs::Lanes,
        Action::Session(_) | Action::Routed(_) | Action::Exclusive(_) => Needs::Exclusive,
    };
    let least = if watches.is_empty() { Needs::Lanes } else { Needs::Joint };
    queued.iter().map(of_command).fold(least, Needs::max)
}

fn exec(router: &mut Router, _: Request) -> Result<Flow> {
    if !router.session.transaction.is_open {
        return Err(CommandError::Fixed("ERR EXEC without MULTI"));
    }
    if router.session.transaction.is_doomed {
        discard_silently(router);
        return Err(CommandError::Fixed(
            "EXECABORT Transaction discarded because of previous errors.",
        ));
    }
    match locate_transaction(router) {
        None => return Ok(Flow::Exclusive),
        Some(checked) => checked.inspect_err(|_| discard_silently(router))?,
    }
    let needs = needs(router);
    if needs == Needs::Exclusive && router.alone.is_none() {
        return Ok(Flow::Exclusive);
    }
    let transaction = std::mem::take(&mut router.session.transaction);
    router.session.transaction.size = transaction.size;
    let (watches, commands) = (&transaction.watches, transaction.queued.len());
    router.batch.begin_transaction(needs != Needs::Lanes);
    let mut may_run = true;
    if watches.is_empty() {
        router.reply(|reply| reply.array(commands));
    } else {
        router.batch.place_guard(watches.values().cloned().collect(), commands, router.session);
        if let Some(shards) = &mut router.alone {
            may_run = router.batch.run_alone(router.requests, shards, router.now, &mut |_, _| {});
        }
    }
    router.session.is_executing = true;
    for &(request, spec, action) in transaction.queued.iter().filter(|_| may_run) {
        let request = router.requests.push(&transaction.requests.args(request));
        let flow = router.route(request, spec, action);
        router.conclude(flow);
    }
    router.session.is_executing = false;
    router.batch.end_transaction();
    if !watches.is_empty() {
        router.batch.end_guard();
    }
    if router.session.listens() || router.alone.is_some() {
        router.batch.hear(router.session.protocol);
    }
    router.session.transaction = transaction;
    discard_silently(router);
    Ok(Flow::Go)
}

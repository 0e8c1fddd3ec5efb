//! The commands of client-side caching. The session knows its own mode, so it can answer at once; the
//! batch tells every shard, in the command's place in history.

use std::collections::BTreeSet;
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tutti_core::keyspace::{Caller, Tracker};
use tutti_core::resp::Request;

use super::Spec;
use super::clients::switch;
use super::prelude::*;
use crate::batch::Flow;
use crate::client::{self, Client, ClientId};
use crate::router::Router;

pub const FAMILY: Family = Family {
    group: "connection",
    acl: &[Category::Connection],
    commands: &[
        Command::new("client|tracking", AtLeast(3), Routed(tracking))
            .flags(OPEN_TO_ALL)
            .syntax("(ON | OFF) [REDIRECT client-id:int] [PREFIX prefix]... [BCAST] [OPTIN] [OPTOUT] [NOLOOP]")
            .docs("6.0.0", "Has this connection told when keys that it may have cached change."),
        Command::new("client|caching", Exactly(3), Session(caching))
            .flags(OPEN_TO_ALL)
            .syntax("(YES | NO)")
            .docs("6.0.0", "Says whether the next command's reads are cached, under OPTIN or OPTOUT."),
        Command::new("client|getredir", Exactly(2), Session(getredir))
            .flags(OPEN_TO_ALL)
            .docs("6.0.0", "Gives the number of the connection that gets this one's invalidations."),
        Command::new("client|trackinginfo", Exactly(2), Session(trackinginfo))
            .flags(OPEN_TO_ALL)
            .docs("6.2.0", "Describes how this connection tracks keys."),
    ],
};

type Prefixes = BTreeSet<Arc<[u8]>>;

/// One connection's tracking.
pub struct Tracking {
    tracker: Arc<Tracker>,
    opts_in: bool,
    opts_out: bool,
    /// `CLIENT CACHING` made the next command an exception.
    is_exception: bool,
    /// Its own worker and that of the client it redirects to, each of which counts it as a listener.
    workers: [usize; 2],
}

impl Tracking {
    pub fn prefix_count(&self) -> usize {
        self.tracker.prefixes.len()
    }

    pub fn is_broadcast(&self) -> bool {
        !self.tracker.prefixes.is_empty()
    }

    pub fn caller(&self, id: ClientId) -> Caller {
        let caches = match self.is_exception {
            true => !self.opts_out,
            false => !self.opts_in,
        };
        Caller { id, caches: caches && !self.is_broadcast(), is_script: false }
    }
}

/// The client that it redirects to, 0 for none, or -1 if it does not track.
pub fn redirect_id(session: &client::Session) -> i64 {
    session.tracking.as_ref().map_or(-1, |tracking| tracking.tracker.redirect.unwrap_or(0) as i64)
}

pub fn has_broken_redirect(client: &Client, session: &client::Session) -> bool {
    redirect_id(session) > 0 && client.has_broken_redirect.load(Relaxed)
}

/// `CLIENT CACHING` holds for the next command other than `CLIENT`, or for a whole transaction.
#[inline]
pub fn end_command(session: &mut client::Session, spec: Option<&Spec>) {
    if let Some(tracking) = &mut session.tracking
        && !session.transaction.is_open
        && spec.is_none_or(|spec| !spec.meta.name.starts_with("client|"))
    {
        tracking.is_exception = false;
    }
}

pub fn stop(router: &mut Router) {
    if router.session.tracking.is_some() {
        replace(router, None);
    }
}

fn replace(router: &mut Router, new: Option<Tracking>) {
    // Before the batch is posted, so that every later batch sends its notices to these workers.
    for worker in new.iter().flat_map(|new| new.workers) {
        router.server.workers[worker].listeners.fetch_add(1, Relaxed);
    }
    router.batch.hear(router.session.protocol);
    router.batch.place_tracker(router.client.id, new.as_ref().map(|new| new.tracker.clone()));
    let old = std::mem::replace(&mut router.session.tracking, new.map(Box::new));
    for worker in old.iter().flat_map(|old| old.workers) {
        router.batch.place_end_of_listening(worker);
    }
    router.client.has_broken_redirect.store(false, Relaxed);
}

#[derive(Default)]
struct Options<'a> {
    redirect: Option<Arc<Client>>,
    prefixes: Vec<&'a [u8]>,
    is_broadcast: bool,
    opts_in: bool,
    opts_out: bool,
    skips_own_writes: bool,
}

impl<'a> Options<'a> {
    fn parse(router: &Router, args: &Args<'a>) -> Result<Self> {
        let (mut options, mut index) = (Self::default(), 3);
        while index < args.len() {
            let is = |word, operands| args.is(index, word) && index + operands < args.len();
            if is("redirect", 1) {
                index += 1;
                if options.redirect.is_some() {
                    return refuse("ERR A client can only redirect to a single other client");
                }
                let id = args.int(index)? as ClientId;
                let Some(target) = router.server.clients.get(&id) else {
                    return refuse("ERR The client ID you want redirect to does not exist");
                };
                options.redirect = Some(target.clone());
            } else if is("prefix", 1) {
                index += 1;
                options.prefixes.push(args.bytes(index));
            } else if is("bcast", 0) {
                options.is_broadcast = true;
            } else if is("optin", 0) {
                options.opts_in = true;
            } else if is("optout", 0) {
                options.opts_out = true;
            } else if is("noloop", 0) {
                options.skips_own_writes = true;
            } else {
                return Err(CommandError::Syntax);
            }
            index += 1;
        }
        Ok(options)
    }

    fn check(&self, old: Option<&Tracking>) -> Result {
        let reverses =
            |old: &Tracking| (self.opts_in && old.opts_out) || (self.opts_out && old.opts_in);
        if !self.is_broadcast && !self.prefixes.is_empty() {
            refuse("ERR PREFIX option requires BCAST mode to be enabled")
        } else if old.is_some_and(|old| old.is_broadcast() != self.is_broadcast) {
            Err(cannot_switch("BCAST mode on/off"))
        } else if self.is_broadcast && (self.opts_in || self.opts_out) {
            refuse("ERR OPTIN and OPTOUT are not compatible with BCAST")
        } else if self.opts_in && self.opts_out {
            refuse("ERR You can't specify both OPTIN mode and OPTOUT mode")
        } else if old.is_some_and(reverses) {
            Err(cannot_switch("OPTIN/OPTOUT mode"))
        } else {
            Ok(())
        }
    }

    /// The prefixes that the client had, and the new ones.
    fn add_prefixes(&self, mut old: Prefixes) -> Result<Prefixes> {
        let mut new = Prefixes::new();
        for &prefix in &self.prefixes {
            if let Some(existing) = overlapping(&old, prefix) {
                return Err(overlap(prefix, "an existing", existing));
            }
            if let Some(earlier) = overlapping(&new, prefix) {
                return Err(overlap(earlier, "another provided", prefix));
            }
            new.insert(prefix.into());
        }
        if self.is_broadcast && new.is_empty() {
            new.insert(Arc::default());
        }
        old.append(&mut new);
        Ok(old)
    }
}

/// One of `prefixes` that starts `prefix` or starts with it. Only the empty one can overlap the
/// others, so that and the two neighbours are all that can.
fn overlapping<'p>(prefixes: &'p Prefixes, prefix: &[u8]) -> Option<&'p [u8]> {
    let before = prefixes.range::<[u8], _>((Unbounded, Included(prefix))).next_back();
    let after = prefixes.range::<[u8], _>((Included(prefix), Unbounded)).next();
    let candidates = [prefixes.first(), before, after].into_iter().flatten();
    candidates
        .map(|other| &**other)
        .find(|other| other.starts_with(prefix) || prefix.starts_with(other))
}

fn overlap(prefix: &[u8], which: &str, other: &[u8]) -> CommandError {
    let rule = b"'. Prefixes for a single client must not overlap.";
    CommandError::quoting(&[
        b"ERR Prefix '",
        prefix,
        b"' overlaps with ",
        which.as_bytes(),
        b" prefix '",
        other,
        rule,
    ])
}

fn cannot_switch(what: &str) -> CommandError {
    CommandError::formatted(format_args!(
        "ERR You can't switch {what} before disabling tracking for this client, and then \
         re-enabling it with a different mode."
    ))
}

fn refuse<T>(message: &'static str) -> Result<T> {
    Err(CommandError::Fixed(message))
}

fn tracking(router: &mut Router, request: Request) -> Result<Flow> {
    let args = router.requests.args(request);
    let options = Options::parse(router, &args)?;
    if switch(&args, 2, ["on", "off"])? {
        let (old, own) = (router.session.tracking.as_deref(), router.client.worker());
        options.check(old)?;
        let prefixes = old.map(|old| old.tracker.prefixes.clone()).unwrap_or_default();
        let prefixes = options.add_prefixes(prefixes)?;
        let Options { redirect, opts_in, opts_out, skips_own_writes, .. } = options;
        let workers = [own, redirect.as_ref().map_or(own, |target| target.fix_place())];
        let redirect = redirect.map(|target| target.id);
        let tracker = Arc::new(Tracker { redirect, skips_own_writes, prefixes });
        let is_exception = old.is_some_and(|old| old.is_exception);
        replace(router, Some(Tracking { tracker, opts_in, opts_out, is_exception, workers }));
    } else {
        stop(router);
    }
    router.reply(Reply::ok);
    Ok(Flow::Go)
}

fn caching(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    let Some(tracking) = &mut call.session.tracking else {
        return refuse(
            "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN \
             or OPTOUT mode enabled",
        );
    };
    let (answer, mode, is_in_mode) = match switch(args, 2, ["yes", "no"])? {
        true => ("YES", "OPTIN", tracking.opts_in),
        false => ("NO", "OPTOUT", tracking.opts_out),
    };
    if !is_in_mode {
        return Err(CommandError::formatted(format_args!(
            "ERR CLIENT CACHING {answer} is only valid when tracking is enabled in {mode} mode."
        )));
    }
    tracking.is_exception = true;
    reply.ok();
    Ok(())
}

fn getredir(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    reply.int(redirect_id(call.session));
    Ok(())
}

fn trackinginfo(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    let tracking = call.session.tracking.as_deref();
    let flags = tracking.map_or(vec!["off"], |tracking| {
        let flags = [
            (true, "on"),
            (tracking.is_broadcast(), "bcast"),
            (tracking.opts_in, "optin"),
            (tracking.opts_in && tracking.is_exception, "caching-yes"),
            (tracking.opts_out, "optout"),
            (tracking.opts_out && tracking.is_exception, "caching-no"),
            (tracking.tracker.skips_own_writes, "noloop"),
            (has_broken_redirect(call.client, call.session), "broken_redirect"),
        ];
        flags.into_iter().filter_map(|(is_set, flag)| is_set.then_some(flag)).collect()
    });
    reply.map(3);
    reply.bulk("flags");
    reply.set(flags.len());
    flags.into_iter().for_each(|flag| reply.bulk(flag));
    reply.bulk("redirect");
    reply.int(redirect_id(call.session));
    reply.bulk("prefixes");
    let prefixes: Vec<_> =
        tracking.iter().flat_map(|tracking| &tracking.tracker.prefixes).collect();
    reply.bulks(prefixes);
    Ok(())
}

//! Reading one connection's share of a turn into the batch.
//!
//! Commands that only concern the connection run right here, because the routing of those after
//! them depends on them. Their replies still wait for the batch, to keep their place.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tutti_core::resp::{Args, Limits, OwnedRequest, Request, Requests};
use tutti_core::{CommandError, Millis};

use super::connection::{Connection, State};
use crate::batch::{Batch, Placement};
use crate::client::{Client, Replies, Session};
use crate::commands::{Action, Call};
use crate::server::{Server, WorkerStats};

/// How much of one connection's input a turn takes.
const SHARE_BYTES: usize = 16 * 1024;

pub struct Intake<'a> {
    pub server: &'static Server,
    pub stats: &'static WorkerStats,
    pub batch: &'a mut Batch,
    /// The batch's arena, apart so that requests can be read while the batch is written.
    pub requests: &'a mut Requests,
    pub now: Millis,
}

impl Intake<'_> {
    /// Routes the connection's commands until its share is spent or it has to wait. Returns how many.
    pub fn take_share(&mut self, connection: &mut Connection) -> u64 {
        let Connection { client, inbox, state, .. } = connection;
        let session = &mut *client.session();
        let limits = Limits { max_bulk_bytes: self.batch.rules.settings.proto_max_bulk_len };
        let mut share = inbox.share(self.requests, SHARE_BYTES);
        let mut held_over =
            connection.held_over.take().map(|request| self.requests.push(&request.args()));
        let before = session.commands;
        connection.has_input = loop {
            let next = held_over.take().map_or_else(
                || inbox.next(&mut share, self.requests, limits),
                |held| Ok(Some(held)),
            );
            let stop = match next {
                Ok(Some(request)) => self.take(request, client, session, &mut connection.is_muted),
                Ok(None) => break share.is_spent() && inbox.unread() > 0,
                Err(error) => {
                    self.refuse(&CommandError::formatted(error));
                    Some(State::Finished)
                }
            };
            if let Some(stop) = stop {
                *state = stop;
                break inbox.unread() > 0;
            }
        };
        (session.last_command_at, connection.last_active) = (self.now, self.now);
        session.commands - before
    }

    /// Takes one request. Returns the state that stops the connection, if it must stop.
    #[inline(always)]
    fn take(
        &mut self,
        request: Request,
        client: &Arc<Client>,
        session: &mut Session,
        is_muted: &mut bool,
    ) -> Option<State> {
        let args = self.requests.args(request);
        let resolved = self.server.registry.resolve(&args);
        if let Ok((spec, Action::Data(run))) = resolved
            && session.replies == Replies::On
        {
            session.last_command = Some(spec.meta.name);
            *is_muted = false;
            let placed = self.batch.place(self.requests, request, (spec, run), (client, session));
            return self.note(placed, request, session);
        }
        self.take_uncommon(request, client, session, is_muted)
    }

    #[inline(never)]
    fn take_uncommon(
        &mut self,
        request: Request,
        client: &Arc<Client>,
        session: &mut Session,
        is_muted: &mut bool,
    ) -> Option<State> {
        let args = self.requests.args(request);
        let resolved = self.server.registry.resolve(&args);
        session.last_command = resolved.as_ref().ok().map(|(spec, _)| spec.meta.name);
        let mark = self.batch.local.mark();
        let mut outcome = Ok(());
        match resolved {
            Ok((_, Action::Exclusive(_))) => {
                return Some(State::Exclusive(OwnedRequest::new(&args)));
            }
            Ok((_, Action::Session(handler))) => {
                let Batch { rules, local, .. } = &mut *self.batch;
                local.protocol = session.protocol;
                outcome = handler(
                    &mut Call { server: self.server, rules, client, session, now: self.now },
                    &args,
                    local,
                );
            }
            Err(_) if is_http(&args) => {
                tracing::warn!(
                    "Closing client {}, which speaks HTTP: a web page may be trying to reach this port",
                    client.id
                );
                return Some(State::Finished);
            }
            _ => {}
        }
        // Only now, because `CLIENT REPLY` decides on its own reply too.
        let replies = session.replies;
        *is_muted = session.mutes_reply();
        if *is_muted {
            self.batch.mute(true);
        }
        let placed = resolved.and_then(|resolved| match resolved {
            (spec, Action::Data(run)) => {
                self.batch.place(self.requests, request, (spec, run), (client, session))
            }
            _ => outcome.inspect_err(|_| self.batch.local.rope.truncate(mark)).map(|()| {
                self.batch.place_local(mark);
                Placement::Placed
            }),
        });
        if matches!(placed, Ok(Placement::NeedsTies)) {
            session.replies = replies;
        }
        let stop = self.note(placed, request, session);
        if *is_muted {
            self.batch.mute(false);
        }
        stop.or(session.is_quitting.then_some(State::Finished))
    }

    #[inline(always)]
    fn note(
        &mut self,
        placed: tutti_core::Result<Placement>,
        request: Request,
        session: &mut Session,
    ) -> Option<State> {
        match placed {
            Ok(Placement::NeedsTies) => {
                return Some(State::Exclusive(OwnedRequest::new(&self.requests.args(request))));
            }
            Ok(Placement::Placed | Placement::MayBlock) => session.commands += 1,
            Err(ref error) => self.refuse(error),
        }
        matches!(placed, Ok(Placement::MayBlock)).then_some(State::MayBlock)
    }

    #[cold]
    fn refuse(&mut self, error: &CommandError) {
        let mark = self.batch.local.mark();
        self.batch.local.error(error);
        self.batch.place_local(mark);
        self.stats.error_replies.fetch_add(1, Relaxed);
    }
}

/// A browser can be made to post to any port, and the body would be read as commands.
fn is_http(args: &Args) -> bool {
    args.is(0, "POST") || args.is(0, "Host:")
}

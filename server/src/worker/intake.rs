//! Reading one connection's share of a turn.

use std::sync::atomic::Ordering::Relaxed;

use tutti_core::CommandError;
use tutti_core::keyspace::DbIndex;
use tutti_core::resp::{Limits, OwnedRequest, Request};

use super::connection::{Connection, State};
use crate::batch::Flow;
use crate::router::Router;
use crate::server::Server;

/// How much of one connection's input a turn takes.
const SHARE_BYTES: usize = 16 * 1024;
/// A share of fewer arguments than this goes on, a few times, so that a pipeline of large values gets one send.
const FEW_ARGUMENTS: usize = 100;
const MAX_EXTENSIONS: usize = 3;
/// The master's has a batch to itself, and must fill the lanes of all shards.
const MASTER_SHARE_BYTES_PER_SHARD: usize = 64 * 1024;

/// A place in the master's stream that lies inside no command and no transaction.
#[derive(Clone, Copy)]
struct Whole {
    /// How many bytes have arrived beyond it.
    unread: usize,
    db: DbIndex,
}

impl Whole {
    #[inline(always)]
    fn after(flow: Flow, unread: usize, Router { session, .. }: &Router) -> Option<Self> {
        let is_taken =
            !matches!(flow, Flow::Exclusive | Flow::Held | Flow::Overflow) && !session.is_quitting;
        (is_taken && !session.transaction.is_open).then_some(Self { unread, db: session.db })
    }
}

impl Connection {
    /// Routes requests until the share is spent or the connection has to wait.
    pub fn take_share(&mut self, router: &mut Router) {
        if self.upstream().is_none() {
            let max_bulk_bytes = router.batch.rules.settings.proto_max_bulk_len;
            return self.take_requests(
                router,
                SHARE_BYTES,
                Limits { max_bulk_bytes },
                |_, _, flow| flow,
            );
        }
        router.batch.mute();
        let (bytes, mut whole) = (MASTER_SHARE_BYTES_PER_SHARD * router.server.workers.len(), None);
        self.take_requests(
            router,
            bytes,
            Limits { max_bulk_bytes: usize::MAX },
            |unread, router, flow| {
                whole = Whole::after(flow, unread, router).or(whole);
                if router.session.is_quitting { Flow::Quit } else { flow }
            },
        );
        self.forward(whole, router);
    }

    /// Follows a large read into an empty inbox.
    #[cold]
    pub fn anticipate(&mut self, server: &Server) {
        // The master's bytes are counted by the request.
        if !self.is_anonymous && self.held_over.is_none() && self.peer.is_none() {
            self.inbox
                .anticipate(Limits { max_bulk_bytes: server.rules().settings.proto_max_bulk_len });
        }
    }

    /// Follows a request that an exclusive step routed.
    pub fn conclude_alone(&mut self, flow: Flow, request: Request, router: &mut Router) {
        self.follow(flow, request, router);
        self.note_session(router);
        self.has_input = self.inbox.unread() > 0 || self.held_over.is_some();
        self.forward(Whole::after(flow, self.inbox.unread(), router), router);
    }

    /// Gives the batch the bytes of the master's commands in it. Those of an open transaction wait for its `EXEC`.
    fn forward(&mut self, whole: Option<Whole>, router: &mut Router) {
        let Some((upstream, Whole { unread, db })) = self.upstream().zip(whole) else { return };
        router.batch.forward(upstream.take_all_but(unread), db.index() as u32);
        if std::mem::take(&mut router.session.owes_acknowledgement) {
            upstream.await_routed();
        }
    }

    /// `after_each` is told how much is unread, and has the last word on the flow.
    #[inline(always)]
    fn take_requests(
        &mut self,
        router: &mut Router,
        max_bytes: usize,
        limits: Limits,
        mut after_each: impl FnMut(usize, &Router, Flow) -> Flow,
    ) {
        if router.session.is_quitting {
            // An exclusive step disconnected it, and the word of that is on its way.
            self.state = State::Finished;
            return;
        }
        router.session.login.refresh(&router.server.acl);
        let mut share = self.inbox.share(router.requests, max_bytes);
        let (mut extensions, enough) =
            (MAX_EXTENSIONS, router.requests.argument_count() + FEW_ARGUMENTS);
        if router.session.login.is_anonymous() {
            share.make_anonymous();
            extensions = 0;
        }
        let mut held_over =
            self.held_over.take().map(|request| router.requests.push(&request.args()));
        if held_over.is_some() {
            self.client.is_held.store(false, Relaxed);
        }
        let mut last = None;
        self.has_input = loop {
            let request = match held_over.take() {
                Some(request) => request,
                None => match self.inbox.next(&mut share, router.requests, limits) {
                    Ok(Some(request)) => request,
                    Ok(None) => {
                        let has_more = share.is_spent() && self.inbox.unread() > 0;
                        if !has_more
                            || extensions == 0
                            || router.requests.argument_count() >= enough
                        {
                            break has_more;
                        }
                        extensions -= 1;
                        share = self.inbox.share(router.requests, max_bytes);
                        continue;
                    }
                    Err(error) => {
                        if !router.session.mutes_reply() {
                            router.refuse(&CommandError::formatted(error));
                        }
                        self.state = State::Finished;
                        break false;
                    }
                },
            };
            let flow = router.take(request, &mut last);
            let flow = after_each(self.inbox.unread(), router, flow);
            if flow != Flow::Go {
                self.follow(flow, request, router);
                break self.inbox.unread() > 0 || self.held_over.is_some();
            }
        };
        self.note_session(router);
    }

    /// Does what routing a request asks of the connection.
    fn follow(&mut self, flow: Flow, request: Request, router: &mut Router) {
        self.next_wait = router.session.wait.take();
        self.is_muted = flow == Flow::MayBlockMuted;
        self.state = match flow {
            Flow::Go | Flow::EndOfShare => State::Open,
            Flow::MayBlock | Flow::MayBlockMuted => State::MayBlock,
            Flow::Exclusive => State::Exclusive,
            Flow::Held => State::Held,
            Flow::Quit => State::Finished,
            Flow::Overflow => {
                let stats = &router.server.workers[self.client.worker()];
                stats.query_buffer_disconnections.fetch_add(1, Relaxed);
                return self.disconnect("client-query-buffer-limit");
            }
        };
        if matches!(flow, Flow::Exclusive | Flow::Held) {
            self.held_over = Some(OwnedRequest::new(&router.requests.args(request)));
        }
        self.client.is_held.store(flow == Flow::Held, Relaxed);
    }

    fn note_session(&mut self, router: &mut Router) {
        (router.session.last_command_at, self.last_active) = (router.now, router.now);
        self.is_subscriber = router.session.is_subscriber();
        self.is_anonymous = router.session.login.is_anonymous();
        self.has_logged_in |= !self.is_anonymous;
    }
}

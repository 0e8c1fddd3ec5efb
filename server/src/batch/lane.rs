//! The steps that one shard, or the joint part, runs for a batch.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use tutti_core::CommandError;
use tutti_core::command::{Handler, Piece};
use tutti_core::keyspace::{DbIndex, Hint, Keyspace, Lookahead, Served, Sweep, Touch, Waiter};
use tutti_core::resp::{Protocol, Reply, Request, Requests};

use super::{KEEP_BYTES, recycle};
use crate::client::Client;

#[derive(Clone, Copy)]
pub(super) enum Task {
    Command(Handler),
    /// One piece of a split command, with the index of its key.
    Piece(Piece, u32),
    /// An index of the lane's errands.
    Errand(u32),
}

/// A step that is too rare to deserve room in every [`Task`].
pub(super) enum Errand {
    /// A command that may block its client. It counts 1 if it did.
    MayBlock(Handler, Arc<Client>),
    /// Counts 1 if the waiter had not been served.
    Unblock(Arc<Waiter>),
    /// Active expiry for the shard at this place among those lent. It counts 1 if there is more to do.
    Sweep(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Step {
    pub task: Task,
    pub request: Request,
    pub db: DbIndex,
    pub protocol: Protocol,
    pub touch: Touch,
    /// How many hints this step and those before it have.
    pub hints_end: u32,
}

/// Where a step's reply ends, and the sum of what it and the steps before it counted.
#[derive(Clone, Copy, Default)]
pub(super) struct End {
    pub mark: usize,
    pub total: usize,
}

#[derive(Default)]
pub(super) struct Output {
    pub reply: Reply,
    /// One before the first step, and one after each.
    pub ends: Vec<End>,
    /// In the order of their steps.
    pub blocked: VecDeque<Arc<Waiter>>,
    pub served: Vec<Served>,
}

/// Aligned so that the shards that run neighbouring lanes share no cache line.
#[derive(Default)]
#[repr(align(128))]
pub(super) struct Lane {
    pub steps: Vec<Step>,
    pub hints: Vec<Hint>,
    pub errands: Vec<Errand>,
    /// Locked once, by whichever thread runs the lane.
    output: Mutex<Output>,
}

impl Lane {
    pub fn weight(&self) -> usize {
        self.steps.len().max(self.hints.len())
    }

    pub fn output(&mut self) -> &mut Output {
        self.output.get_mut().expect("a panic ends the process")
    }

    pub fn clear(&mut self) {
        recycle(&mut self.steps);
        recycle(&mut self.hints);
        self.errands.clear();
        let output = self.output();
        output.reply.rope.clear(KEEP_BYTES);
        recycle(&mut output.ends);
        output.blocked.clear();
    }

    pub fn run(&self, db: &mut Keyspace, requests: &Requests) {
        let output = &mut *self.output.lock().expect("a panic ends the process");
        output.ends.push(End::default());
        let (mut lookahead, mut total) = (Lookahead::new(db, &self.hints), 0);
        for step in &self.steps {
            lookahead.advance(db, step.hints_end as usize);
            db.act_for(step.db, step.touch);
            let reply = &mut output.reply;
            reply.protocol = step.protocol;
            let (args, mark) = (requests.args(step.request), reply.mark());
            match step.task {
                Task::Command(handler) => {
                    if let Err(error) = handler(db, &args, reply) {
                        db.fail(reply, mark, &error);
                    }
                }
                Task::Piece(piece, key) => total += piece(db, &args, key as usize, reply),
                Task::Errand(index) => {
                    total +=
                        usize::from(self.errands[index as usize].run(db, requests, step, output));
                }
            }
            output.ends.push(End { mark: output.reply.mark(), total });
            db.serve_blocked(&mut output.served);
        }
    }
}

impl Errand {
    #[inline(never)]
    fn run(
        &self,
        db: &mut Keyspace,
        requests: &Requests,
        step: &Step,
        output: &mut Output,
    ) -> bool {
        match self {
            Self::MayBlock(handler, client) => {
                let (args, mark) = (requests.args(step.request), output.reply.mark());
                match db.run_blocking(*handler, &args, &mut output.reply) {
                    Ok(()) => {}
                    Err(CommandError::Blocked(wait)) => {
                        output.reply.rope.truncate(mark);
                        output.blocked.push_back(db.block(
                            client.clone(),
                            *handler,
                            &args,
                            step.protocol,
                            *wait,
                        ));
                        return true;
                    }
                    Err(error) => db.fail(&mut output.reply, mark, &error),
                }
                false
            }
            Self::Unblock(waiter) => db.unblock(waiter),
            Self::Sweep(place) => db.sweep(*place) == Sweep::Behind,
        }
    }
}

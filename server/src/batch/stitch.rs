//! Putting a retired batch's replies back into the order of each connection's commands.

use std::ops::Range;
use std::sync::Arc;

use tutti_core::command::Merge;
use tutti_core::keyspace::Waiter;
use tutti_core::resp::{Reply, Rope};

use super::Batch;
use crate::client::ClientId;
use crate::driver::Token;

/// A connection of the batch's worker. The id tells whether the token still names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Recipient {
    pub token: Token,
    pub id: ClientId,
}

pub(super) enum Stitch {
    /// What follows is for this connection.
    For(Recipient),
    /// The replies of consecutive steps of a lane.
    Copy {
        lane: usize,
        steps: Range<u32>,
    },
    /// What lies between two marks of the batch's local replies.
    Local(Range<usize>),
    /// The head of a split command's reply. Its pieces are this many of the steps that follow.
    Merge(Merge, usize),
    Errand {
        lane: usize,
        step: u32,
        question: Question,
    },
    /// Starts a command's reply that is dropped, or ends it.
    Mute(bool),
}

/// What an errand's count says.
#[derive(Clone, Copy)]
pub(super) enum Question {
    DidBlock,
    WasUnblocked,
    IsSweepBehind,
}

/// What became of a connection's share of a batch, besides replies.
pub enum Outcome {
    Replied,
    /// Its last command could have blocked, and did not.
    DidNotBlock,
    Blocked(Arc<Waiter>),
    /// It was taken off its queues, and has no reply yet.
    Unblocked,
}

/// Where replies go.
pub trait Replies {
    /// The rope to append a connection's replies to, if it is still there.
    fn rope(&mut self, recipient: Recipient) -> Option<&mut Rope>;
    /// Called once for each time that the batch began routing for the connection.
    fn settle(&mut self, recipient: Recipient, outcome: Outcome);
}

impl Batch {
    /// Plans to send what was written to `local` since `mark`.
    #[inline]
    pub fn place_local(&mut self, mark: usize) {
        let end = self.local.mark();
        self.steps += 1;
        match self.plan.last_mut() {
            Some(Stitch::Local(marks)) => marks.end = end,
            _ => self.plan.push(Stitch::Local(mark..end)),
        }
    }

    /// Drops the replies of what is placed from now on, or stops doing so.
    pub fn mute(&mut self, muted: bool) {
        self.plan.push(Stitch::Mute(muted));
    }

    /// Hands out the replies. Returns whether the batch's sweep left work behind, if it had one.
    pub fn stitch(&mut self, replies: &mut impl Replies) -> Option<bool> {
        let plan = std::mem::take(&mut self.plan);
        let mut is_sweep_behind = None;
        for share in plan.chunk_by(|_, next| {
            !matches!(
                next,
                Stitch::For(_) | Stitch::Errand { question: Question::IsSweepBehind, .. }
            )
        }) {
            match *share {
                [Stitch::For(recipient), ref stitches @ ..] => {
                    let outcome = self.stitch_share(stitches, replies.rope(recipient));
                    replies.settle(recipient, outcome);
                }
                [Stitch::Errand { lane, step, .. }] => {
                    is_sweep_behind = Some(self.count(lane, step..step + 1) > 0)
                }
                _ => unreachable!("a plan is made of shares and a sweep"),
            }
        }
        self.plan = plan;
        is_sweep_behind
    }

    fn stitch_share(&mut self, stitches: &[Stitch], rope: Option<&mut Rope>) -> Outcome {
        let mut dropped = Rope::default();
        let [mut rope, mut aside] = [rope, None];
        let mut outcome = Outcome::Replied;
        for (index, stitch) in stitches.iter().enumerate() {
            let out = rope.as_deref_mut().unwrap_or(&mut dropped);
            match *stitch {
                Stitch::Copy { lane, ref steps } => self.copy(lane, steps.clone(), out),
                Stitch::Local(ref marks) => out.append(&self.local.rope, marks.clone()),
                Stitch::Merge(merge, pieces) => {
                    let total = self.total(&stitches[index + 1..], pieces);
                    Reply::onto(out, |reply| merge.reply(total, reply));
                }
                Stitch::Errand { lane, step, question } => {
                    self.copy(lane, step..step + 1, out);
                    outcome = match (question, self.count(lane, step..step + 1) > 0) {
                        (Question::DidBlock, true) => Outcome::Blocked(
                            self.lanes[lane].output().blocked.pop_front().expect("it blocked"),
                        ),
                        (Question::DidBlock, false) => Outcome::DidNotBlock,
                        (Question::WasUnblocked, true) => Outcome::Unblocked,
                        _ => Outcome::Replied,
                    };
                }
                Stitch::Mute(true) => aside = aside.or(rope.take()),
                Stitch::Mute(false) => rope = rope.or(aside.take()),
                Stitch::For(_) => unreachable!("a share is for one connection"),
            }
        }
        outcome
    }

    #[inline(always)]
    fn copy(&mut self, lane: usize, steps: Range<u32>, out: &mut Rope) {
        let output = self.lanes[lane].output();
        out.append(
            &output.reply.rope,
            output.ends[steps.start as usize].mark..output.ends[steps.end as usize].mark,
        );
    }

    fn count(&mut self, lane: usize, steps: Range<u32>) -> usize {
        let ends = &self.lanes[lane].output().ends;
        ends[steps.end as usize].total - ends[steps.start as usize].total
    }

    /// What the first `pieces` steps of `stitches` counted.
    fn total(&mut self, stitches: &[Stitch], mut pieces: usize) -> usize {
        let mut total = 0;
        for stitch in stitches {
            let (Stitch::Copy { lane, steps }, 1..) = (stitch, pieces) else { break };
            let taken = pieces.min(steps.len());
            total += self.count(*lane, steps.start..steps.start + taken as u32);
            pieces -= taken;
        }
        total
    }
}

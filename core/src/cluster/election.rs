//! How a replica comes to replace its master: its campaign, and a voter's side of it.
//!
//! A voter has one vote in each epoch and a winner needs a majority, so an epoch has at most one winner.

use std::collections::{BTreeMap, BTreeSet};

use super::message::{Header, Marks};
use super::node::{Epoch, Health, NodeId};
use super::topology::Topology;
use crate::Millis;

/// Lets the news of a failure reach the voters first. As much again, at random, keeps candidates apart.
const HEAD_START: Millis = 500;
/// How long a replica waits for each other one that has more of the master's data.
const DELAY_PER_RANK: Millis = 1000;

/// One attempt to be elected.
pub(super) struct Campaign {
    /// When it asks for votes, if no other replica is ahead of it.
    due_at: Millis,
    poll: Option<Poll>,
}

struct Poll {
    epoch: Epoch,
    opened_at: Millis,
    votes: BTreeSet<NodeId>,
}

pub(super) enum Turn {
    Wait,
    AskForVotes,
    Win(Epoch),
    /// Enough time has passed for the voters to listen again.
    GiveUp,
}

impl Campaign {
    pub fn after_failure(now: Millis, rng: &mut fastrand::Rng) -> Self {
        Self { due_at: now + HEAD_START + rng.i64(0..HEAD_START), poll: None }
    }

    pub fn at_once(now: Millis) -> Self {
        Self { due_at: now, poll: None }
    }

    /// `rank` is how many replicas are ahead of this one.
    pub fn advance(
        &mut self,
        now: Millis,
        rank: usize,
        node_timeout: Millis,
        topology: &mut Topology,
    ) -> Turn {
        let Some(poll) = &self.poll else {
            if now < self.due_at + rank as Millis * DELAY_PER_RANK {
                return Turn::Wait;
            }
            let epoch = topology.next_epoch();
            self.poll = Some(Poll { epoch, opened_at: now, votes: BTreeSet::new() });
            return Turn::AskForVotes;
        };
        // A voter that has been replaced meanwhile must not count beside its successor.
        let votes = topology.voters().filter(|voter| poll.votes.contains(&voter.id)).count();
        let (age, lifetime) = (now - poll.opened_at, (2 * node_timeout).max(2000));
        if age <= lifetime && votes >= topology.majority() {
            Turn::Win(poll.epoch)
        } else if age > 2 * lifetime {
            Turn::GiveUp
        } else {
            Turn::Wait
        }
    }

    pub fn count(&mut self, voter: NodeId, epoch: Epoch) {
        if let Some(poll) = self.poll.as_mut().filter(|poll| poll.epoch == epoch) {
            poll.votes.insert(voter);
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("its epoch is over")]
    OldEpoch,
    #[error("this epoch's vote is spent")]
    Spent,
    #[error("it is no replica of a known master")]
    NoMaster,
    #[error("its master has not failed")]
    MasterIsWell,
    #[error("a replica of its master has just had a vote")]
    TooSoon,
    #[error("it asks for slots that have a newer owner")]
    OldClaim,
}

/// When this node last voted to replace each master.
#[derive(Default)]
pub(super) struct Ballots(BTreeMap<NodeId, Millis>);

impl Ballots {
    /// Spends this epoch's vote on the sender of `request`, if it deserves it.
    pub fn cast(
        &mut self,
        now: Millis,
        request: &Header,
        node_timeout: Millis,
        topology: &mut Topology,
    ) -> Result<(), Refusal> {
        // A winner needs time to make itself known, or its sibling would depose it at once.
        self.0.retain(|_, voted_at| now - *voted_at < 2 * node_timeout);
        let master = &topology[topology[request.sender].master().ok_or(Refusal::NoMaster)?];
        let is_manual = request.marks.contains(Marks::MANUAL);
        if request.current_epoch < topology.current_epoch() {
            Err(Refusal::OldEpoch)
        } else if request.current_epoch <= topology.last_vote_epoch() {
            Err(Refusal::Spent)
        } else if !is_manual && master.health != Health::Failed {
            Err(Refusal::MasterIsWell)
        } else if !is_manual && self.0.contains_key(&master.id) {
            Err(Refusal::TooSoon)
        } else if topology.holders(&request.slots, request.epoch + 1).next().is_some() {
            Err(Refusal::OldClaim)
        } else {
            self.0.insert(master.id, now);
            topology.spend_vote(request.current_epoch);
            Ok(())
        }
    }
}

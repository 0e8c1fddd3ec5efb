//! Replacing a master, after a failure or on an operator's order.
//!
//! An orderly failover loses no write: the master holds writes back and gives its final offset, and the
//! replica stands for election only once it has come that far.

use super::Member;
use crate::cluster::election::{Campaign, Turn};
use crate::cluster::links::LinkId;
use crate::cluster::message::{Beat, Body, Header, Marks};
use crate::cluster::node::{Health, NodeId, Role};
use crate::{CommandError, Millis, Result};

/// A master holds writes this much longer than its replica tries, so that it hears of a late win first.
const HANDOVER_GRACE: Millis = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failover {
    /// With the master's help.
    Orderly,
    /// Without the master.
    Force,
    /// Without an election too.
    Takeover,
}

/// A replica's side.
#[derive(Default)]
pub(super) struct Succession {
    /// An operator's order, and when it lapses.
    order: Option<(Stage, Millis)>,
    campaign: Option<Campaign>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    AwaitingOffset,
    CatchingUp(i64),
    Ready,
}

impl Succession {
    pub fn is_ordered(&self) -> bool {
        matches!(self.order, Some((Stage::Ready, _)))
    }
}

/// A master's side.
pub(super) struct Handover {
    replica: NodeId,
    pub until: Millis,
    pub is_held: bool,
}

impl Member {
    pub fn fail_over(&mut self, now: Millis, how: Failover) -> Result {
        let master = self.topology.myself().master();
        let master = master
            .ok_or(CommandError::Fixed("ERR You should send CLUSTER FAILOVER to a replica"))?;
        let stage = match how {
            Failover::Orderly => {
                let is_up = self.topology[master].health != Health::Failed
                    && self.links.is_connected(master);
                let link = self.links.to(master).filter(|_| is_up).ok_or(CommandError::Fixed(
                    "ERR Master is down or failed, please use CLUSTER FAILOVER FORCE",
                ))?;
                self.send(link, &Body::PauseRequest);
                Stage::AwaitingOffset
            }
            Failover::Force => Stage::Ready,
            Failover::Takeover => {
                let epoch = self.topology.next_epoch();
                self.topology.set_epoch(self.topology.my_id(), epoch);
                self.replace(master);
                return Ok(());
            }
        };
        let order = Some((stage, now + self.settings.manual_failover_timeout));
        self.succession = Succession { order, campaign: None };
        self.campaign(now);
        Ok(())
    }

    pub(super) fn hear_final_offset(&mut self, now: Millis, header: &Header) {
        if let Some((stage @ (Stage::AwaitingOffset | Stage::CatchingUp(_)), _)) =
            &mut self.succession.order
            && header.marks.contains(Marks::PAUSED)
            && self.topology.myself().master() == Some(header.sender)
        {
            *stage = Stage::CatchingUp(header.offset);
            self.campaign(now);
        }
    }

    pub(super) fn count_vote(&mut self, now: Millis, vote: &Header) {
        if let Some(campaign) = &mut self.succession.campaign {
            campaign.count(vote.sender, vote.current_epoch);
            self.campaign(now);
        }
    }

    /// Takes the next step towards replacing this node's master, if there is cause.
    pub(super) fn campaign(&mut self, now: Millis) {
        self.follow_order(now);
        let is_ordered = self.succession.is_ordered();
        let master = self.topology.myself().master().filter(|&master| {
            let master = &self.topology[master];
            (is_ordered || (master.health == Health::Failed && self.may_stand()))
                && master.is_voter()
        });
        let Some(master) = master else {
            self.succession.campaign = None;
            return;
        };
        let mut campaign = match self.succession.campaign.take() {
            Some(campaign) => campaign,
            None if is_ordered => Campaign::at_once(now),
            None => {
                // The other replicas need this one's offset for their ranks.
                let siblings = self.topology.others().filter(|node| node.master() == Some(master));
                let siblings: Vec<_> = siblings.map(|node| node.id).collect();
                siblings.into_iter().for_each(|sibling| self.beat(now, sibling, Beat::Pong));
                Campaign::after_failure(now, &mut self.rng)
            }
        };
        let rank = if is_ordered { 0 } else { self.rank(master) };
        match campaign.advance(now, rank, self.settings.node_timeout, &mut self.topology) {
            Turn::Wait => {}
            Turn::AskForVotes => {
                self.log(format!("Asking for votes in epoch {}", self.topology.current_epoch()));
                self.broadcast(&Body::VoteRequest);
            }
            Turn::Win(epoch) => {
                self.topology.set_epoch(self.topology.my_id(), epoch);
                // As a voter, it must not help another to win the same epoch.
                self.topology.spend_vote(epoch);
                return self.replace(master);
            }
            Turn::GiveUp => return self.log("The election brought no majority".into()),
        }
        self.succession.campaign = Some(campaign);
    }

    fn follow_order(&mut self, now: Millis) {
        match self.succession.order {
            Some((_, deadline)) if now > deadline => {
                self.succession = Succession::default();
                self.log("The manual failover timed out".into());
            }
            Some((Stage::CatchingUp(offset), deadline))
                if offset == self.progress.offset && self.progress.silence.is_some() =>
            {
                self.succession =
                    Succession { order: Some((Stage::Ready, deadline)), campaign: None };
            }
            _ => {}
        }
    }

    fn may_stand(&self) -> bool {
        let is_fresh = |limit| self.progress.silence.is_some_and(|silence| silence <= limit);
        !self.settings.never_fails_over && self.settings.max_silence.is_none_or(is_fresh)
    }

    /// How many replicas that could stand have more of the master's data.
    fn rank(&self, master: NodeId) -> usize {
        let rivals = self.topology.replicas(master);
        let rivals = rivals.filter(|node| !node.never_fails_over && node.health != Health::Failed);
        rivals.filter(|node| self.offset_of(node.id) > self.progress.offset).count()
    }

    fn replace(&mut self, master: NodeId) {
        let (my_id, slots) = (self.topology.my_id(), self.topology[master].slots.clone());
        self.topology.set_role(my_id, Role::Master);
        self.topology.assign(&slots, Some(my_id));
        self.succession = Succession::default();
        let epoch = self.topology.myself().epoch;
        self.log(format!("Replacing {} in epoch {epoch}", self.topology[master]));
    }

    pub(super) fn consider_voting(&mut self, now: Millis, link: LinkId, request: &Header) {
        if !self.topology.myself().is_voter() {
            return;
        }
        let cast = self.ballots.cast(now, request, self.settings.node_timeout, &mut self.topology);
        let (candidate, epoch) = (&self.topology[request.sender], request.current_epoch);
        match cast {
            Ok(()) => {
                self.log(format!("Voting for {candidate} in epoch {epoch}"));
                self.send(link, &Body::Vote);
            }
            Err(why) => self.log(format!("No vote for {candidate} in epoch {epoch}: {why}")),
        }
    }

    pub(super) fn begin_handover(&mut self, now: Millis, replica: NodeId) {
        if self.topology[replica].master() == Some(self.topology.my_id())
            && self.topology.myself().is_master()
        {
            let until = now + self.settings.manual_failover_timeout + HANDOVER_GRACE;
            self.handover = Some(Handover { replica, until, is_held: false });
            self.duty_changes += 1;
            self.log(format!("Holding writes back for {} to take over", self.topology[replica]));
        }
    }

    /// The duties' hold is in force, and the progress that was last observed is final.
    pub fn writes_are_held(&mut self, now: Millis, until: Millis) {
        if let Some(handover) = self.handover.as_mut().filter(|handover| handover.until == until) {
            handover.is_held = true;
            self.keep_handover(now);
        }
    }

    /// Repeats the final offset to the replica until the time is up.
    pub(super) fn keep_handover(&mut self, now: Millis) {
        let Some(Handover { replica, until, is_held }) = self.handover else { return };
        if now >= until || !self.contacts.contains_key(&replica) {
            self.handover = None;
            self.duty_changes += 1;
            self.log("The manual failover timed out".into());
        } else if is_held {
            self.beat(now, replica, Beat::Ping);
        }
    }
}

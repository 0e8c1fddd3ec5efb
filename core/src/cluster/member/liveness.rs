//! Who is alive, and whether the cluster is: pings, suspicion, failure by majority, and the minority rule.

use super::Member;
use crate::Millis;
use crate::cluster::links::Link;
use crate::cluster::message::{Beat, Body};
use crate::cluster::node::{Health, Node, NodeId};
use crate::slot::SLOT_COUNT;

/// However long the timeout, some node is pinged this often, so that news keeps moving.
const RANDOM_PING_INTERVAL: Millis = 1000;
/// How long a master waits to serve once it has met a majority after a start, or after a partition.
const MAX_START_DELAY: Millis = 2000;
const MAX_REJOIN_DELAY: Millis = 5000;
const MIN_DELAY: Millis = 500;

impl Member {
    pub(super) fn probe_peers(&mut self, now: Millis) {
        let timeout = self.settings.node_timeout;
        let patience = (2 * timeout).max(10_000);
        self.links.close_if(|link| {
            link.peer.is_none() && now - link.heard_at.unwrap_or(link.created_at) > patience
        });
        let peers: Vec<_> = self.contacts.keys().copied().collect();
        peers.iter().for_each(|&peer| self.probe(now, peer));
        if now >= self.next_random_ping {
            self.next_random_ping = now + RANDOM_PING_INTERVAL;
            let idle = peers.into_iter().filter(|peer| self.contacts[peer].ping_sent.is_none());
            let sample = self.rng.choose_multiple(idle, 5).into_iter();
            if let Some(peer) = sample.min_by_key(|peer| self.contacts[peer].pong_received) {
                self.beat(now, peer, Beat::Ping);
            }
        }
    }

    fn probe(&mut self, now: Millis, peer: NodeId) {
        let (timeout, node, contact) =
            (self.settings.node_timeout, &self.topology[peer], &self.contacts[&peer]);
        let (silence, health) = (contact.silence(now), node.health);
        let is_due = contact.ping_sent.is_none()
            && now - contact.pong_received > self.settings.ping_interval;
        // The fault may be the link's, so a new one gets its chance before the node is suspected. While
        // the peer is heard on the other link, the ping may only be behind much that was published.
        let is_stalled = |link: Link| {
            let last_heard = link.heard_at.unwrap_or(link.created_at);
            let waited = contact.ping_sent.map_or(0, |sent| now - sent.max(last_heard));
            (now - link.created_at > timeout && silence > timeout / 2) || waited > 2 * timeout
        };
        match self.links.to(peer) {
            Some(link) if self.links.get(link).is_some_and(is_stalled) => self.links.close(link),
            Some(_) if is_due => self.beat(now, peer, Beat::Ping),
            Some(_) => {}
            None if node.address.is_known() => {
                self.links.dial(now, peer, &node.address);
                self.beat(now, peer, Beat::Ping);
            }
            None => _ = self.contact(peer).ping_sent.get_or_insert(now),
        }
        if silence > timeout && health == Health::Fine {
            self.set_health(peer, Health::Suspected, "does not answer");
            self.judge(now, peer);
        }
    }

    pub(super) fn hear_pong(&mut self, now: Millis, peer: NodeId) {
        let contact = self.contact(peer);
        (contact.ping_sent, contact.pong_received) = (None, now);
        let (failed_for, node) = (now - contact.failed_at, &self.topology[peer]);
        let recovers = match node.health {
            Health::Fine => false,
            Health::Suspected => true,
            // Its replicas get their time to finish an election.
            Health::Failed => !node.is_voter() || failed_for > 2 * self.settings.node_timeout,
        };
        if recovers {
            self.set_health(peer, Health::Fine, "answers again");
        }
    }

    /// Declares that a suspect has failed, once a majority suspects it.
    pub(super) fn judge(&mut self, now: Millis, suspect: NodeId) {
        if self.topology[suspect].health != Health::Suspected {
            return;
        }
        let own = usize::from(self.topology.myself().is_voter());
        if self.accusations(now, suspect) + own >= self.topology.majority() {
            self.hear_of_failure(now, suspect);
            self.broadcast(&Body::Failed(suspect));
        }
    }

    /// How many other voters cannot reach a node.
    pub fn accusations(&self, now: Millis, id: NodeId) -> usize {
        let contact = self.contacts.get(&id);
        contact.map_or(0, |contact| {
            contact.accusations(now, self.settings.node_timeout, &self.topology)
        })
    }

    pub(super) fn hear_of_failure(&mut self, now: Millis, id: NodeId) {
        if self.contacts.contains_key(&id) && self.topology[id].health != Health::Failed {
            self.contact(id).failed_at = now;
            self.set_health(id, Health::Failed, "has failed, by the word of a majority");
        }
    }

    fn set_health(&mut self, id: NodeId, health: Health, news: &str) {
        self.topology.amend(id, |node| node.health = health);
        self.log(format!("{} {news}", self.topology[id]));
    }

    /// Decides whether this node serves clients.
    pub(super) fn assess(&mut self, now: Millis) {
        let revision = Some(self.topology.revision());
        // While the cluster is up, only a change of the topology can bring it down.
        if std::mem::replace(&mut self.assessed_revision, revision) == revision && !self.is_down {
            return;
        }
        let voters: Vec<_> = self.topology.voters().collect();
        let is_majority = |counts: &dyn Fn(&Node) -> bool| {
            2 * voters.iter().filter(|voter| counts(voter)).count() > voters.len()
        };
        let has_spoken = |node: &Node| {
            self.contacts.get(&node.id).is_none_or(|contact| contact.heard_at.is_some())
        };
        let max_delay = if !is_majority(&|voter| voter.health == Health::Fine) {
            Some(MAX_REJOIN_DELAY)
        } else {
            (!is_majority(&has_spoken)).then_some(MAX_START_DELAY)
        };
        if let Some(max_delay) = max_delay.filter(|_| !voters.is_empty()) {
            self.serves_from = now + self.settings.node_timeout.clamp(MIN_DELAY, max_delay);
        }
        let served = voters.iter().filter(|voter| voter.health != Health::Failed);
        let is_down = max_delay.is_some()
            || (self.is_down && self.topology.myself().is_master() && now < self.serves_from)
            || (self.settings.requires_full_coverage
                && served.map(|voter| voter.slots.len()).sum::<usize>() < SLOT_COUNT);
        if std::mem::replace(&mut self.is_down, is_down) != is_down {
            self.duty_changes += 1;
            self.log(format!("Cluster state changed: {}", if is_down { "fail" } else { "ok" }));
        }
    }
}

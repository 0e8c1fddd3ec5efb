//! Who is in the cluster: handshakes, heartbeats, rumours and bans.
//!
//! A stranger is answered but not believed. It becomes a member through `CLUSTER MEET` at either end, or
//! on a member's word, so two clusters never merge because an address was reused.

use super::Member;
use crate::Millis;
use crate::cluster::contact::Contact;
use crate::cluster::links::{Direction, LinkId};
use crate::cluster::message::{Beat, Body, Dialect, Extras, Gossip, Header, NodeFlags, Rumour};
use crate::cluster::node::{Address, Health, Labels, Node, NodeId, Role};
use crate::cluster::topology::MAX_NODES;

/// Strangers can start handshakes, so their number has a bound.
const MAX_HANDSHAKES: usize = 1024;
/// How far ahead another node's clock may be.
const CLOCK_TOLERANCE: Millis = 500;

/// An address whose node has yet to give its name.
pub(super) struct Handshake {
    pub address: Address,
    opening: Beat,
    started_at: Millis,
}

impl Member {
    pub(super) fn start_handshake(&mut self, now: Millis, address: Address, opening: Beat) {
        let is_new = self.handshakes.values().all(|handshake| handshake.address != address);
        if is_new && self.handshakes.len() < MAX_HANDSHAKES {
            let name = NodeId::random(&mut self.rng);
            self.handshakes.insert(name, Handshake { address, opening, started_at: now });
            self.pursue_handshakes(now);
        }
    }

    pub(super) fn pursue_handshakes(&mut self, now: Millis) {
        for (name, handshake) in std::mem::take(&mut self.handshakes) {
            if now - handshake.started_at > self.settings.node_timeout.max(1000) {
                let Address { host, bus_port, .. } = handshake.address;
                self.log(format!("No node answered on the bus at {host}:{bus_port}"));
                self.links.hang_up_on(name);
                continue;
            }
            if self.links.to(name).is_none() {
                let link = self.links.dial(now, name, &handshake.address);
                self.send(link, &Body::Heartbeat(handshake.opening, Gossip::default()));
            }
            self.handshakes.insert(name, handshake);
        }
    }

    /// Ties a link to the sender of a message, and tells whether that is a member.
    pub(super) fn identify(
        &mut self,
        now: Millis,
        id: LinkId,
        header: &Header,
        body: &Body,
    ) -> bool {
        let link = self.links.get(id).expect("only an open link is heard");
        let sender = header.sender;
        let dialled = link.peer.filter(|_| link.direction() == Direction::Dialled);
        if let Some(expected) = dialled.filter(|&expected| expected != sender) {
            let Some(handshake) = self.handshakes.remove(&expected) else {
                self.log(format!("{sender} answers in place of {}", self.topology[expected]));
                self.topology.amend(expected, |node| node.address = Address::default());
                self.links.close(id);
                return false;
            };
            if sender == self.topology.my_id() || !matches!(body, Body::Heartbeat(..)) {
                self.links.close(id);
                return false;
            }
            let address = address_in(header, || handshake.address.host);
            if self.contacts.contains_key(&sender) {
                self.relocate(sender, address);
            } else if !self.admit(sender, address, header.flags) {
                self.links.close(id);
            }
        }
        let Some(contact) = self.contacts.get_mut(&sender) else { return false };
        (contact.heard_at, contact.offset) = (Some(now), header.offset);
        self.links.attribute(id, sender);
        true
    }

    /// Tells whether there was room for it.
    fn admit(&mut self, id: NodeId, address: Address, flags: NodeFlags) -> bool {
        let has_room = self.topology.nodes().len() < MAX_NODES;
        if has_room {
            let mut node = Node::new(id, NodeId::random(&mut self.rng), address);
            if flags.contains(NodeFlags::REPLICA) {
                node.role = Role::Replica(None);
            }
            self.log(format!("{node} joins the cluster"));
            self.topology.add(node);
            self.contacts.insert(id, Contact::default());
        }
        has_room
    }

    fn relocate(&mut self, id: NodeId, address: Address) {
        if self.topology[id].address != address {
            self.topology.amend(id, |node| node.address = address);
            self.links.hang_up_on(id);
            self.log(format!("{} has a new address", self.topology[id]));
        }
    }

    pub(super) fn expel(&mut self, now: Millis, id: NodeId, ban_time: Millis) {
        self.log(format!("Forgetting {}", self.topology[id]));
        self.topology.remove(id);
        self.contacts.remove(&id);
        self.contacts.values_mut().for_each(|contact| _ = contact.accusers.remove(&id));
        self.links.close_if(|link| link.peer == Some(id));
        if self.bans.len() < MAX_NODES {
            self.bans.insert(id, now.saturating_add(ban_time));
        }
    }

    /// Answers a ping, whoever sent it.
    pub(super) fn answer(&mut self, now: Millis, link: LinkId, header: &Header, beat: Beat) {
        if beat == Beat::Pong {
            return;
        }
        if let Some(ends) = self.links.get(link).and_then(|link| link.ends) {
            // The address at which others reach this node is the best guess at its own.
            let is_news = beat == Beat::Meet || !self.topology.myself().address.is_known();
            if is_news && !self.settings.address.is_known() {
                let host = ends.local.to_string();
                self.topology.amend(self.topology.my_id(), |myself| myself.address.host = host);
            }
            if beat == Beat::Meet && self.topology.get(header.sender).is_none() {
                self.start_handshake(
                    now,
                    address_in(header, || ends.remote.to_string()),
                    Beat::Ping,
                );
            }
        }
        let gossip = self.gossip(now, header.sender, header.dialect());
        self.send(link, &Body::Heartbeat(Beat::Pong, gossip));
    }

    pub(super) fn hear_heartbeat(
        &mut self,
        now: Millis,
        link: LinkId,
        header: &Header,
        beat: Beat,
        gossip: Gossip,
    ) {
        let sender = header.sender;
        self.contact(sender).dialect = header.dialect();
        match self.links.get(link).and_then(|link| link.ends) {
            Some(ends) if beat != Beat::Pong => {
                self.relocate(sender, address_in(header, || ends.remote.to_string()));
            }
            None if beat == Beat::Pong => self.hear_pong(now, sender),
            _ => {}
        }
        let never_fails_over = header.flags.contains(NodeFlags::NEVER_FAILS_OVER);
        self.topology.amend(sender, |node| node.never_fails_over = never_fails_over);
        self.hear_final_offset(now, header);
        gossip.rumours.into_iter().for_each(|rumour| self.hear_rumour(now, sender, rumour));
        if let Some(extras) = gossip.extras {
            self.hear_extras(now, header, extras);
        }
    }

    fn hear_rumour(&mut self, now: Millis, sender: NodeId, rumour: Rumour) {
        let Rumour { id, address, flags, .. } = rumour;
        let is_located =
            address.is_known() && !flags.intersects(NodeFlags::NO_ADDRESS | NodeFlags::HANDSHAKE);
        if id == sender || id == self.topology.my_id() {
            return;
        }
        let Some(contact) = self.contacts.get_mut(&id) else {
            if is_located && !self.bans.contains_key(&id) {
                self.admit(id, address, flags);
            }
            return;
        };
        if flags.intersects(NodeFlags::SUSPECTED | NodeFlags::FAILED) {
            contact.accusers.insert(sender, now);
            return self.judge(now, id);
        }
        contact.accusers.remove(&sender);
        // A pong to somebody else saves a ping, which is what lets large clusters stay quiet.
        let pong = Millis::from(rumour.pong_received_seconds) * 1000;
        if contact.ping_sent.is_none()
            && contact.accusers.is_empty()
            && pong <= now + CLOCK_TOLERANCE
        {
            contact.pong_received = contact.pong_received.max(pong);
        }
        if is_located && self.topology[id].health != Health::Fine {
            self.relocate(id, address);
        }
    }

    fn hear_extras(&mut self, now: Millis, header: &Header, extras: Extras) {
        let sender = header.sender;
        self.topology.amend(sender, |node| node.labels = extras.labels);
        // A replica's group is its master's, whatever it says itself.
        if let Some(group) = extras.group.filter(|_| header.master.is_none())
            && self.topology[sender].is_master()
        {
            self.topology.set_group(sender, group);
        }
        for (id, seconds) in extras.forgotten {
            if self.contacts.contains_key(&id) && id != self.topology.my_head().id {
                let seconds = Millis::try_from(seconds).unwrap_or(Millis::MAX);
                self.expel(now, id, seconds.saturating_mul(1000));
            }
        }
    }

    /// Sends a heartbeat on the link that goes to a peer, if there is one.
    pub(super) fn beat(&mut self, now: Millis, peer: NodeId, beat: Beat) {
        let Some(link) = self.links.to(peer) else { return };
        if beat == Beat::Ping {
            self.contact(peer).ping_sent.get_or_insert(now);
        }
        let gossip = self.gossip(now, peer, self.contacts[&peer].dialect);
        self.send(link, &Body::Heartbeat(beat, gossip));
    }

    /// Tells everyone at once when this node's role or claim has changed.
    pub(super) fn announce_changes(&mut self, now: Millis) {
        let myself = self.topology.myself();
        let standpoint =
            (myself.role, myself.epoch, myself.slots.clone(), self.progress.offset > 0);
        if self.announced.as_ref().is_some_and(|announced| *announced != standpoint) {
            let peers: Vec<_> = self.contacts.keys().copied().collect();
            peers.into_iter().for_each(|peer| self.beat(now, peer, Beat::Pong));
        }
        self.announced = Some(standpoint);
    }

    /// A tenth of the nodes, so that each is heard of several times in a timeout, and every suspect.
    fn gossip(&mut self, now: Millis, receiver: NodeId, dialect: Dialect) -> Gossip {
        let (mut subjects, mut others): (Vec<_>, Vec<_>) = (self.topology.others())
            .filter(|node| node.id != receiver)
            .partition(|node| node.health == Health::Suspected);
        others.retain(|node| self.links.is_connected(node.id) || node.health == Health::Failed);
        subjects.extend(self.rng.choose_multiple(others, (self.contacts.len() / 10).max(3)));
        let rumour = |node: &Node| {
            let (contact, mut flags) = (&self.contacts[&node.id], NodeFlags::of(node));
            // Without an address a rumour accuses a node, but introduces it to nobody.
            let is_gone = node.health == Health::Failed && !node.is_voter();
            flags.set(NodeFlags::NO_ADDRESS, is_gone || !node.address.is_known());
            Rumour {
                id: node.id,
                address: node.address.clone(),
                flags,
                ping_sent_seconds: (contact.ping_sent.unwrap_or(0) / 1000) as u32,
                pong_received_seconds: (contact.pong_received / 1000) as u32,
            }
        };
        Gossip {
            rumours: subjects.into_iter().map(rumour).collect(),
            extras: self.extras(now, dialect),
        }
    }

    fn extras(&self, now: Millis, dialect: Dialect) -> Option<Extras> {
        let myself = self.topology.myself();
        let labels = match (dialect, myself.labels.clone()) {
            (Dialect::Plain, _) => return None,
            (Dialect::Extended, Labels { hostname, human_name, .. }) => {
                Labels { hostname, human_name, ..Labels::default() }
            }
            (Dialect::Valkey, labels) => labels,
        };
        let bans = self.bans.iter().map(|(&id, until)| (id, (until - now).max(0) as u64 / 1000));
        let forgotten = bans.filter(|&(_, seconds)| seconds > 0).collect();
        Some(Extras { labels, group: Some(myself.group), forgotten })
    }
}

/// The sender's address, with the host that it was `seen_at` unless it announces one.
fn address_in(header: &Header, seen_at: impl FnOnce() -> String) -> Address {
    let announced = header.address.clone();
    if announced.is_known() { announced } else { Address { host: seen_at(), ..announced } }
}

//! The connections of the bus, and the queue of what the server is to do with them.
//!
//! Each node dials every other, so two links join a pair. A node asks on the link that it dialled, and
//! answers on the link that it was asked on. Invariant: a peer has at most one link in each direction.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use super::message::KIND_NAMES;
use super::node::{Address, NodeId};
use super::wire;
use crate::Millis;
use crate::pubsub::Scope;

/// Never used twice, so a late event cannot reach the wrong link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct LinkId(pub usize);

/// What a member wants done, in order. Its link may have closed meanwhile.
#[derive(Debug)]
pub enum Action {
    Dial {
        link: LinkId,
        host: String,
        port: u16,
    },
    /// It may come before the link is established.
    Send(LinkId, Arc<[u8]>),
    Close(LinkId),
    /// A message for this node's subscribers.
    Deliver {
        scope: Scope,
        channel: Vec<u8>,
        payload: Vec<u8>,
    },
    Log(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Direction {
    Dialled,
    Accepted,
}

#[derive(Clone, Copy, Debug)]
pub struct Link {
    /// An accepted link has none until a known node speaks on it.
    pub peer: Option<NodeId>,
    /// Those of an accepted link.
    pub ends: Option<Ends>,
    pub created_at: Millis,
    pub heard_at: Option<Millis>,
    /// The peer can tell whose link it is, since it knew this node when a message came on it.
    pub(super) is_introduced: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Ends {
    pub local: IpAddr,
    pub remote: IpAddr,
}

impl Link {
    pub fn direction(&self) -> Direction {
        if self.ends.is_some() { Direction::Accepted } else { Direction::Dialled }
    }
}

/// Messages by type, in the order of [`KIND_NAMES`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Traffic {
    pub sent: [u64; KIND_NAMES.len()],
    pub received: [u64; KIND_NAMES.len()],
}

#[derive(Default)]
pub struct Links {
    links: BTreeMap<LinkId, Link>,
    by_peer: BTreeMap<(NodeId, Direction), LinkId>,
    opened: usize,
    pub(super) traffic: Traffic,
    pub(super) actions: Vec<Action>,
}

impl Links {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (LinkId, &Link)> {
        self.links.iter().map(|(&id, link)| (id, link))
    }

    pub fn traffic(&self) -> &Traffic {
        &self.traffic
    }

    pub(super) fn get(&self, link: LinkId) -> Option<Link> {
        self.links.get(&link).copied()
    }

    pub(super) fn to(&self, peer: NodeId) -> Option<LinkId> {
        self.by_peer.get(&(peer, Direction::Dialled)).copied()
    }

    /// Whether the peer has answered on the link that goes to it.
    pub(super) fn is_connected(&self, peer: NodeId) -> bool {
        self.to(peer).is_some_and(|link| self.links[&link].heard_at.is_some())
    }

    pub(super) fn open(&mut self, now: Millis, ends: Option<Ends>) -> LinkId {
        let link = LinkId(self.opened);
        self.opened += 1;
        let (peer, heard_at) = (None, None);
        self.links
            .insert(link, Link { peer, ends, created_at: now, heard_at, is_introduced: false });
        link
    }

    pub(super) fn dial(&mut self, now: Millis, peer: NodeId, address: &Address) -> LinkId {
        let link = self.open(now, None);
        self.attribute(link, peer);
        self.actions.push(Action::Dial {
            link,
            host: address.host.clone(),
            port: address.bus_port,
        });
        link
    }

    /// Says whose link it is. One that the peer had before is stale, and is closed.
    pub(super) fn attribute(&mut self, id: LinkId, peer: NodeId) {
        let Some(link) = self.get(id).filter(|link| link.peer != Some(peer)) else { return };
        self.remove(id);
        if let Some(&stale) = self.by_peer.get(&(peer, link.direction())) {
            self.close(stale);
        }
        self.by_peer.insert((peer, link.direction()), id);
        self.links.insert(id, Link { peer: Some(peer), ..link });
    }

    pub(super) fn hear(&mut self, now: Millis, link: LinkId, frame: &[u8]) {
        self.links.entry(link).and_modify(|link| link.heard_at = Some(now));
        if let Some(count) = self.traffic.received.get_mut(usize::from(wire::kind_of(frame))) {
            *count += 1;
        }
    }

    pub(super) fn send(&mut self, link: LinkId, frame: Arc<[u8]>) {
        self.traffic.sent[usize::from(wire::kind_of(&frame))] += 1;
        self.actions.push(Action::Send(link, frame));
        if let Some(Link { peer: Some(peer), is_introduced, .. }) = self.links.get_mut(&link) {
            *is_introduced |= self.by_peer.contains_key(&(*peer, Direction::Accepted));
        }
    }

    /// Forgets a link that is closed already.
    pub(super) fn remove(&mut self, id: LinkId) {
        if let Some(link @ Link { peer: Some(peer), .. }) = self.links.remove(&id) {
            self.by_peer.remove(&(peer, link.direction()));
        }
    }

    pub(super) fn close(&mut self, link: LinkId) {
        self.remove(link);
        self.actions.push(Action::Close(link));
    }

    pub(super) fn close_if(&mut self, is_over: impl Fn(&Link) -> bool) {
        let over: Vec<_> =
            self.iter().filter(|(_, link)| is_over(link)).map(|(id, _)| id).collect();
        over.into_iter().for_each(|link| self.close(link));
    }

    pub(super) fn hang_up_on(&mut self, peer: NodeId) {
        if let Some(link) = self.to(peer) {
            self.close(link);
        }
    }
}

//! One node's part in the cluster. Bytes, ticks and commands go in; a file, actions and duties come out.
//!
//! Invariant: [`Member::output`] gives actions only together with the file that they rely on. A server
//! that writes the one before it does the other never sends a vote or an epoch that it could forget.

mod commands;
mod failover;
mod gossip;
mod liveness;
mod ownership;

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

pub use commands::SlotChange;
pub use failover::Failover;

use self::failover::{Handover, Succession};
use self::gossip::Handshake;
use super::contact::Contact;
use super::election::Ballots;
use super::file::{self, Line, Reader};
use super::links::{Action, Ends, LinkId, Links, Traffic};
use super::message::{Body, Dialect, Header, Marks, Message, NodeFlags, Publication};
use super::node::{Address, Epoch, Node, NodeId, Role};
use super::orphans::Orphans;
use super::settings::{Progress, Settings};
use super::topology::Topology;
use super::{Endpoint, Routes, SlotSet, wire};
use crate::Millis;
use crate::pubsub::Scope;

/// How often [`Member::tick`] is to be called.
pub const TICK: Millis = 100;

pub struct Member {
    settings: Settings,
    progress: Progress,
    rng: fastrand::Rng,
    topology: Topology,
    /// One for each other node.
    contacts: BTreeMap<NodeId, Contact>,
    links: Links,
    /// By a name that stands in until the node gives its own.
    handshakes: BTreeMap<NodeId, Handshake>,
    /// Forgotten nodes, and until when gossip must not bring them back.
    bans: BTreeMap<NodeId, Millis>,
    succession: Succession,
    handover: Option<Handover>,
    ballots: Ballots,
    orphans: Orphans,
    is_down: bool,
    /// A master that was cut off serves no sooner, so that it can first hear that it was replaced.
    serves_from: Millis,
    next_random_ping: Millis,
    /// Slots that others took, and whose keys are still here.
    lost: SlotSet,
    /// What the others were last told unasked.
    announced: Option<Standpoint>,
    assessed_revision: Option<u64>,
    saved_revision: Option<u64>,
    /// Counts the changes of duties that the topology's revision does not show.
    duty_changes: u64,
}

/// What other nodes should not have to wait for: a role, a claim, and whether a replica has data.
type Standpoint = (Role, Epoch, SlotSet, bool);

pub struct Output {
    /// The new text of `nodes.conf`, which must be on disk before any action is done.
    pub file: Option<String>,
    pub actions: Vec<Action>,
}

/// What the rest of the server has to bring about, all in one step.
pub struct Duties {
    pub routes: Routes,
    /// Whom to replicate. The address may be unknown.
    pub master: Option<Address>,
    /// Once writes are held back, [`Member::writes_are_held`] is to be called.
    pub hold_writes_until: Option<Millis>,
    /// The slots whose keys are to be deleted.
    pub lost: SlotSet,
}

impl Member {
    /// Takes up where a saved topology left off, or starts as an empty master.
    pub fn new(now: Millis, settings: Settings, seed: u64, saved: Option<Topology>) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        let topology = saved.unwrap_or_else(|| {
            let (id, group) = (NodeId::random(&mut rng), NodeId::random(&mut rng));
            Topology::new(Node::new(id, group, Address::default()))
        });
        let contact = |node: &Node| (node.id, Contact { failed_at: now, ..Contact::default() });
        let mut member = Self {
            settings: settings.clone(),
            progress: Progress::default(),
            rng,
            contacts: topology.others().map(contact).collect(),
            topology,
            links: Links::default(),
            handshakes: BTreeMap::new(),
            bans: BTreeMap::new(),
            succession: Succession::default(),
            handover: None,
            ballots: Ballots::default(),
            orphans: Orphans::default(),
            is_down: true,
            serves_from: now,
            next_random_ping: now,
            lost: SlotSet::default(),
            announced: None,
            assessed_revision: None,
            saved_revision: None,
            duty_changes: 0,
        };
        member.configure(settings);
        member
    }

    pub fn configure(&mut self, settings: Settings) {
        let was_announced = self.settings.address.is_known();
        self.topology.amend(self.topology.my_id(), |myself| {
            let learned = std::mem::replace(&mut myself.address, settings.address.clone());
            if !was_announced && !settings.address.is_known() {
                myself.address.host = learned.host;
            }
            myself.labels = settings.labels.clone();
            myself.never_fails_over = settings.never_fails_over;
        });
        self.settings = settings;
        self.assessed_revision = None;
        self.duty_changes += 1;
    }

    pub fn observe(&mut self, progress: Progress) {
        self.progress = progress;
    }

    pub fn tick(&mut self, now: Millis) {
        self.bans.retain(|_, until| now < *until);
        self.pursue_handshakes(now);
        self.probe_peers(now);
        self.keep_handover(now);
        self.campaign(now);
        self.seek_better_master(now);
    }

    pub fn accepted(&mut self, now: Millis, ends: Ends) -> LinkId {
        self.links.open(now, Some(ends))
    }

    /// The link broke, or could not be made.
    pub fn closed(&mut self, link: LinkId) {
        self.links.remove(link);
    }

    /// Handles the whole messages among the bytes that a link has brought, and tells their length.
    /// A malformed one closes the link.
    pub fn receive(&mut self, now: Millis, id: LinkId, bytes: &[u8]) -> usize {
        let mut rest = bytes;
        while let Some(link) = self.links.get(id) {
            let contact = link.peer.and_then(|peer| self.contacts.get_mut(&peer));
            let is_trusted = contact.is_some();
            // Until it has answered, whoever is at a dialled address may be somebody else.
            if let Some(contact) = contact.filter(|_| link.heard_at.is_some()) {
                contact.heard_at = Some(now);
            }
            let decoded = wire::first_frame(rest, is_trusted).transpose().map(|frame| {
                frame.and_then(|frame| Ok((frame, wire::decode(frame, self.settings.tls)?)))
            });
            match decoded {
                None => break,
                Some(Ok((frame, message))) => {
                    rest = &rest[frame.len()..];
                    self.links.hear(now, id, frame);
                    match message {
                        Message::Full(header, body) => self.handle(now, id, &header, body),
                        Message::Light(publication) if is_trusted => self.deliver(publication),
                        Message::Light(_) | Message::Foreign => {}
                    }
                }
                Some(Err(malformed)) => {
                    self.log(format!("Closing a bus link after a bad message: {malformed}"));
                    self.links.close(id);
                }
            }
        }
        bytes.len() - rest.len()
    }

    fn handle(&mut self, now: Millis, link: LinkId, header: &Header, body: Body) {
        let is_member = self.identify(now, link, header, &body);
        if is_member {
            self.learn_standpoint(link, header);
        }
        match body {
            Body::Heartbeat(beat, gossip) => {
                if is_member {
                    self.hear_heartbeat(now, link, header, beat, gossip);
                }
                self.answer(now, link, header, beat);
            }
            _ if !is_member => {}
            Body::Failed(id) => self.hear_of_failure(now, id),
            Body::Publish(publication) => self.deliver(publication),
            Body::VoteRequest => self.consider_voting(now, link, header),
            Body::Vote => self.count_vote(now, header),
            Body::Update(claim) => self.learn_second_hand(&claim),
            Body::PauseRequest => self.begin_handover(now, header.sender),
        }
    }

    fn deliver(&mut self, Publication { scope, channel, payload }: Publication) {
        let (channel, payload) = (channel.into(), payload.into());
        self.links.actions.push(Action::Deliver { scope, channel, payload });
    }

    /// Passes on what a client published: to every node, or for a shard channel to this node's group.
    pub fn publish(&mut self, scope: Scope, channel: &[u8], payload: &[u8]) {
        if channel.len() + payload.len() > wire::MAX_PUBLICATION_BYTES {
            return self.log("A published message is too long for the bus".into());
        }
        let publication = Publication { scope, channel, payload };
        let (mut light, mut full) = (None::<Arc<[u8]>>, None);
        let head = self.topology.my_head().id;
        for node in self.topology.others() {
            let listens = scope != Scope::ShardChannel || node.master().unwrap_or(node.id) == head;
            let Some(link) = self.links.to(node.id).filter(|_| listens) else { continue };
            let is_light = self.contacts[&node.id].dialect == Dialect::Valkey;
            let frame = if is_light && self.links.get(link).is_some_and(|link| link.is_introduced) {
                light.get_or_insert_with(|| wire::encode_light(&publication).into())
            } else {
                full.get_or_insert_with(|| self.frame(&Body::Publish(publication)))
            };
            self.links.send(link, frame.clone());
        }
    }

    pub fn output(&mut self, now: Millis) -> Output {
        self.assess(now);
        self.announce_changes(now);
        Output { file: self.unsaved_file(), actions: std::mem::take(&mut self.links.actions) }
    }

    /// The text of `nodes.conf`, if it has changed since it was last handed out.
    pub fn unsaved_file(&mut self) -> Option<String> {
        let revision = Some(self.topology.revision());
        (std::mem::replace(&mut self.saved_revision, revision) != revision).then(|| self.file())
    }

    pub fn file(&self) -> String {
        file::write(&self.topology, self.topology.nodes().map(|node| self.line(node, Reader::Disk)))
    }

    /// Moves on whenever the duties may have changed.
    pub fn duties_revision(&self) -> u64 {
        self.topology.revision() + self.duty_changes
    }

    pub fn duties(&mut self, now: Millis) -> Duties {
        self.assess(now);
        let endpoint = |node: &Node| {
            let Address { port, tls_port, .. } = node.public_address();
            Endpoint { host: self.settings.endpoint_type.host_of(node), port, tls_port }
        };
        let (topology, myself) = (&self.topology, self.topology.myself());
        let importing = topology.moves().importing.keys().copied().collect();
        let lost = std::mem::take(&mut self.lost);
        Duties {
            routes: topology.routes(self.is_down, endpoint),
            master: myself.master().map(|master| topology[master].address.clone()),
            hold_writes_until: self.handover.as_ref().map(|handover| handover.until),
            lost: &(&lost - &myself.slots) - &importing,
        }
    }

    pub fn topology(&self) -> &Topology {
        &self.topology
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn links(&self) -> &Links {
        &self.links
    }

    pub fn reset_traffic(&mut self) {
        self.links.traffic = Traffic::default();
    }

    pub fn is_down(&self) -> bool {
        self.is_down
    }

    /// Those in a handshake too.
    pub fn known_nodes(&self) -> usize {
        self.topology.nodes().len() + self.handshakes.len()
    }

    /// How far a node's replication had come when it last spoke.
    pub fn offset_of(&self, id: NodeId) -> i64 {
        self.contacts.get(&id).map_or(self.progress.offset, |contact| contact.offset)
    }

    /// A node's line in `CLUSTER NODES`.
    pub fn describe(&self, node: &Node, over_tls: bool) -> String {
        self.line(node, Reader::Client { over_tls }).to_string()
    }

    /// The text of `CLUSTER NODES`.
    pub fn describe_all(&self, over_tls: bool) -> String {
        let lines = self.topology.nodes().map(|node| self.describe(node, over_tls) + "\n");
        let mut text: String = lines.collect();
        for (name, Handshake { address, .. }) in &self.handshakes {
            let (host, port, bus) =
                (&address.host, address.client_port(over_tls), address.bus_port);
            writeln!(text, "{name} {host}:{port}@{bus} handshake - 0 0 0 disconnected")
                .expect("a string takes any text");
        }
        text
    }

    fn line<'a>(&'a self, node: &'a Node, reader: Reader) -> Line<'a> {
        let contact = self.contacts.get(&node.id);
        Line {
            topology: &self.topology,
            node,
            reader,
            ping_sent: contact.and_then(|contact| contact.ping_sent).unwrap_or(0),
            pong_received: contact.map_or(0, |contact| contact.pong_received),
            is_connected: self.links.is_connected(node.id),
        }
    }

    fn frame(&self, body: &Body) -> Arc<[u8]> {
        let (myself, head) = (self.topology.myself(), self.topology.my_head());
        let abilities = NodeFlags::READS_EXTENSIONS | NodeFlags::READS_LIGHT_MESSAGES;
        let mut marks = Marks::READS_EXTENSIONS;
        marks.set(Marks::PAUSED, self.handover.as_ref().is_some_and(|handover| handover.is_held));
        marks.set(Marks::MANUAL, *body == Body::VoteRequest && self.succession.is_ordered());
        let header = Header {
            sender: myself.id,
            address: self.settings.address.clone(),
            master: myself.master(),
            current_epoch: self.topology.current_epoch(),
            epoch: head.epoch,
            slots: head.slots.clone(),
            offset: self.progress.offset,
            flags: NodeFlags::of(myself) | NodeFlags::MYSELF | abilities,
            marks,
            is_down: self.is_down,
        };
        wire::encode(&header, body, self.settings.tls).into()
    }

    fn send(&mut self, link: LinkId, body: &Body) {
        self.links.send(link, self.frame(body));
    }

    fn broadcast(&mut self, body: &Body) {
        let frame = self.frame(body);
        for &peer in self.contacts.keys() {
            if let Some(link) = self.links.to(peer) {
                self.links.send(link, frame.clone());
            }
        }
    }

    fn contact(&mut self, id: NodeId) -> &mut Contact {
        self.contacts.get_mut(&id).expect("each other node has a contact")
    }

    fn log(&mut self, text: String) {
        self.links.actions.push(Action::Log(text));
    }
}

//! Members on a simulated network and disk, driven by one seed.
//!
//! A link keeps its order and loses nothing, as TCP does, but it may lag, stall in a partition or break.
//! After every step it is checked that no slot has two owners in an epoch, and no voter two votes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::net::Ipv4Addr;
use std::sync::Arc;

use super::super::message::{Body, Message};
use super::*;
use crate::slot::SLOT_COUNT;

const STEP: Millis = 25;

pub struct Host {
    pub member: Option<Member>,
    pub settings: Settings,
    pub progress: Progress,
    pub disk: String,
    pub delivered: Vec<Vec<u8>>,
    /// It dies when it next has something to save: just before the write, or just after.
    pub is_doomed: bool,
}

/// One direction of a link.
struct Pipe {
    to: usize,
    /// None until the connection is accepted.
    far_end: Option<LinkId>,
    /// What is on its way, and when it may arrive. `None` closes the link.
    packets: VecDeque<(Millis, Option<Arc<[u8]>>)>,
}

pub struct Network {
    pub now: Millis,
    pub rng: fastrand::Rng,
    pub hosts: Vec<Host>,
    pub max_delay: Millis,
    /// The pairs between which nothing passes, from the first to the second.
    pub cuts: BTreeSet<(usize, usize)>,
    pipes: BTreeMap<(usize, LinkId), Pipe>,
    claims: BTreeMap<Epoch, BTreeMap<NodeId, SlotSet>>,
    votes: BTreeSet<(NodeId, Epoch)>,
}

impl Network {
    /// A settled cluster. Host `n` is a replica of `masters_of[n - masters]`.
    pub fn cluster(seed: u64, masters: usize, masters_of: &[usize]) -> Self {
        let mut network = Self {
            now: 1_700_000_000_000,
            rng: fastrand::Rng::with_seed(seed),
            hosts: Vec::new(),
            max_delay: 1,
            cuts: BTreeSet::new(),
            pipes: BTreeMap::new(),
            claims: BTreeMap::new(),
            votes: BTreeSet::new(),
        };
        for host in 0..masters + masters_of.len() {
            network.add_host();
            if host < masters {
                let share = host * SLOT_COUNT / masters..(host + 1) * SLOT_COUNT / masters;
                network.member(host).add_slots(&slots(share)).unwrap();
            }
            network.meet(host, host / 2);
        }
        network.settle();
        for (replica, &master) in (masters..).zip(masters_of) {
            let master = network.id(master);
            network.member(replica).replicate(master.bytes(), false).unwrap();
        }
        network.settle();
        network
    }

    pub fn add_host(&mut self) -> usize {
        let host = self.hosts.len();
        self.hosts.push(Host {
            member: None,
            settings: settings(host),
            progress: Progress { offset: 1, silence: Some(0) },
            disk: String::new(),
            delivered: Vec::new(),
            is_doomed: false,
        });
        self.start(host);
        host
    }

    pub fn meet(&mut self, host: usize, other: usize) {
        let (now, Address { port, bus_port, .. }) =
            (self.now, self.hosts[other].settings.address.clone());
        self.member(host).meet(now, Ipv4Addr::LOCALHOST.into(), port, bus_port);
    }

    pub fn member(&mut self, host: usize) -> &mut Member {
        self.hosts[host].member.as_mut().expect("the host is up")
    }

    pub fn view(&self, host: usize) -> &Topology {
        self.hosts[host].member.as_ref().expect("the host is up").topology()
    }

    pub fn id(&self, host: usize) -> NodeId {
        self.view(host).my_id()
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.hosts.iter().filter_map(|host| host.member.as_ref())
    }

    pub fn configure(&mut self, host: usize, change: impl FnOnce(&mut Settings)) {
        change(&mut self.hosts[host].settings);
        let settings = self.hosts[host].settings.clone();
        self.member(host).configure(settings);
    }

    pub fn start(&mut self, host: usize) {
        let Host { member, settings, disk, .. } = &mut self.hosts[host];
        member.get_or_insert_with(|| {
            let saved = read_file(disk.as_bytes(), false).unwrap();
            Member::new(self.now, settings.clone(), self.rng.u64(..), saved)
        });
    }

    pub fn crash(&mut self, host: usize) {
        (self.hosts[host].member, self.hosts[host].is_doomed) = (None, false);
        let ends = self.pipes.keys().filter(|end| end.0 == host);
        for end in ends.copied().collect::<Vec<_>>() {
            self.break_link(end);
        }
    }

    pub fn break_some_link(&mut self) {
        if let Some(end) = self.rng.choice(self.pipes.keys().copied()) {
            self.break_link(end);
        }
    }

    fn break_link(&mut self, (host, link): (usize, LinkId)) {
        let Some(pipe) = self.pipes.remove(&(host, link)) else { return };
        self.hosts[host].member.iter_mut().for_each(|member| member.closed(link));
        pipe.far_end.into_iter().for_each(|far_end| self.break_link((pipe.to, far_end)));
    }

    pub fn isolate(&mut self, side: &[usize]) {
        for outside in (0..self.hosts.len()).filter(|host| !side.contains(host)) {
            self.cuts
                .extend(side.iter().flat_map(|&inside| [(inside, outside), (outside, inside)]));
        }
    }

    pub fn run_for(&mut self, time: Millis) {
        (0..time / STEP).for_each(|_| self.step());
    }

    #[track_caller]
    pub fn run_until(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) {
        let deadline = self.now + 60 * TIMEOUT;
        while !is_done(self) {
            let files = || self.members().map(Member::file).collect::<Vec<_>>().join("\n");
            assert!(self.now < deadline, "never came to pass: {what}\n{}", files());
            self.run_for(TICK);
        }
    }

    /// Runs until all hosts serve, know each other as well, and agree on roles, epochs and slots.
    #[track_caller]
    pub fn settle(&mut self) {
        self.run_until("agreement", |network| {
            let epochs = network.members().map(|member| member.topology().myself());
            let epochs: Vec<_> =
                epochs.filter(|node| node.is_master()).map(|node| node.epoch).collect();
            let agrees_with = |view: &Topology, member: &Member| {
                let truth = member.topology().myself();
                view.get(truth.id).is_some_and(|seen| {
                    (seen.role, seen.health, seen.group) == (truth.role, Health::Fine, truth.group)
                        && seen.slots == truth.slots
                        && view.head(seen).is_master()
                        && (!truth.is_master() || seen.epoch == truth.epoch)
                })
            };
            BTreeSet::from_iter(&epochs).len() == epochs.len()
                && network.members().all(|viewer| {
                    !viewer.is_down()
                        && network.members().all(|seen| agrees_with(viewer.topology(), seen))
                })
        });
    }

    fn step(&mut self) {
        self.now += STEP;
        let is_due = |pipe: &Pipe| pipe.packets.front().is_some_and(|packet| packet.0 <= self.now);
        let open = self
            .pipes
            .iter()
            .filter(|(end, pipe)| is_due(pipe) && !self.cuts.contains(&(end.0, pipe.to)));
        let mut due: Vec<_> = open.map(|(&end, _)| end).collect();
        self.rng.shuffle(&mut due);
        due.into_iter().for_each(|end| self.carry(end));
        for host in 0..self.hosts.len() {
            let Host { member: Some(member), progress, .. } = &mut self.hosts[host] else {
                continue;
            };
            member.observe(*progress);
            if (self.now / STEP + host as Millis) % (TICK / STEP) == 0 {
                member.tick(self.now);
            }
            self.perform(host);
        }
    }

    fn carry(&mut self, end: (usize, LinkId)) {
        while let Some(pipe) = self.pipes.get_mut(&end)
            && let Some((_, packet)) = pipe.packets.pop_front_if(|packet| packet.0 <= self.now)
        {
            let (to, now) = (pipe.to, self.now);
            let (Some(frame), Some(member)) = (packet, &mut self.hosts[to].member) else {
                return self.break_link(end);
            };
            let ends =
                Ends { local: Ipv4Addr::LOCALHOST.into(), remote: Ipv4Addr::LOCALHOST.into() };
            let link = *pipe.far_end.get_or_insert_with(|| member.accepted(now, ends));
            let back = Pipe { to: end.0, far_end: Some(end.1), packets: VecDeque::new() };
            self.pipes.entry((to, link)).or_insert(back);
            member.receive(now, link, &frame);
        }
    }

    fn perform(&mut self, host: usize) {
        let now = self.now;
        let Output { file, actions } = self.member(host).output(now);
        if let Some(file) = file {
            if !self.hosts[host].is_doomed || self.rng.bool() {
                self.hosts[host].disk = file;
                self.check_claim(host);
            }
            if self.hosts[host].is_doomed {
                return self.crash(host);
            }
        }
        for action in actions {
            let (link, packet) = match action {
                Action::Dial { link, port, .. } => {
                    match self.hosts.iter().position(|host| host.settings.address.bus_port == port)
                    {
                        Some(to) => {
                            _ = self.pipes.insert(
                                (host, link),
                                Pipe { to, far_end: None, packets: VecDeque::new() },
                            )
                        }
                        None => self.member(host).closed(link),
                    }
                    continue;
                }
                Action::Send(link, frame) => {
                    self.check_vote(host, &frame);
                    (link, Some(frame))
                }
                Action::Close(link) => (link, None),
                Action::Deliver { payload, .. } => {
                    self.hosts[host].delivered.push(payload);
                    continue;
                }
                Action::Log(text) => {
                    println!("{now} host {host}: {text}");
                    continue;
                }
            };
            if let Some(pipe) = self.pipes.get_mut(&(host, link)) {
                pipe.packets.push_back((now + self.rng.i64(0..=self.max_delay), packet));
            }
        }
    }

    fn check_claim(&mut self, host: usize) {
        let Node { id, epoch, slots, .. } = self.view(host).myself().clone();
        let claims = self.claims.entry(epoch).or_default();
        for (other, theirs) in claims.iter().filter(|(other, _)| **other != id) {
            assert!((theirs & &slots).is_empty(), "{id} and {other} share slots in epoch {epoch}");
        }
        claims.insert(id, slots);
    }

    fn check_vote(&mut self, host: usize, frame: &[u8]) {
        if KIND_NAMES[usize::from(wire::kind_of(frame))] == "auth-ack"
            && let Ok(Message::Full(header, Body::Vote)) = wire::decode(frame, false)
        {
            let epoch = header.current_epoch;
            assert!(
                self.votes.insert((header.sender, epoch)),
                "host {host} voted twice in {epoch}"
            );
            let saved = self.hosts[host].disk.trim_end().rsplit(' ').next().unwrap();
            assert!(saved.parse::<Epoch>().unwrap() >= epoch, "a vote left before it was saved");
        }
    }
}

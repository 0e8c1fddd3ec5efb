//! `nodes.conf`, and the lines of `CLUSTER NODES`, which are nearly the same. A node's line is
//!
//! ```text
//! id host:port@bus-port[,hostname[,name=value]…] flags master ping-sent pong-received epoch link slots…
//! ```
//!
//! where a slot is `7`, `0-99`, `[7->-target]` or `[7-<-source]`. A `vars` line holds the epochs.
//! Redis refuses a name that it does not know, so one that only Valkey has is written only when set.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::str::FromStr;

use super::SlotSet;
use super::node::{self, Address, BUS_PORT_OFFSET, Epoch, Health, Node, NodeId, Role};
use super::topology::{MAX_NODES, Moves, Topology};
use crate::Millis;
use crate::slot::Slot;

/// Whom a line is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    Disk,
    Client { over_tls: bool },
}

pub(super) struct Line<'a> {
    pub topology: &'a Topology,
    pub node: &'a Node,
    pub reader: Reader,
    pub ping_sent: Millis,
    pub pong_received: Millis,
    pub is_connected: bool,
}

impl Line<'_> {
    fn write_address(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Node { address, labels, .. } = self.node;
        if let Reader::Client { over_tls } = self.reader {
            let public = self.node.public_address();
            let comma = if labels.hostname.is_empty() { "" } else { "," };
            let (host, port) = (&public.host, public.client_port(over_tls));
            return write!(f, "{host}:{port}@{}{comma}{}", public.bus_port, labels.hostname);
        }
        write!(f, "{}:{}@{},{}", address.host, address.port, address.bus_port, labels.hostname)?;
        let texts = [("nodename", &labels.human_name), ("client-ipv4", &labels.client_ip)];
        for (name, text) in texts.iter().filter(|(_, text)| !text.is_empty()) {
            write!(f, ",{name}={text}")?;
        }
        let ports =
            [("client-tcp-port", labels.client_port), ("client-tls-port", labels.client_tls_port)];
        for (name, port) in ports.iter().filter(|(_, port)| *port != 0) {
            write!(f, ",{name}={port}")?;
        }
        write!(f, ",tls-port={},shard-id={}", address.tls_port, self.node.group)
    }
}

impl fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let &Self { topology, node, ping_sent, pong_received, .. } = self;
        let is_myself = node.id == topology.my_id();
        let flags = [
            ("myself", is_myself),
            (if node.is_master() { "master" } else { "slave" }, true),
            ("fail?", node.health == Health::Suspected),
            ("fail", node.health == Health::Failed),
            ("noaddr", !is_myself && !node.address.is_known()),
            ("nofailover", node.never_fails_over),
        ];
        write!(f, "{} ", node.id)?;
        self.write_address(f)?;
        for (index, (flag, _)) in flags.iter().filter(|(_, is_set)| *is_set).enumerate() {
            write!(f, "{}{flag}", if index == 0 { ' ' } else { ',' })?;
        }
        match node.master() {
            Some(master) => write!(f, " {master}")?,
            None => f.write_str(" -")?,
        }
        let link = if is_myself || self.is_connected { "connected" } else { "disconnected" };
        write!(f, " {ping_sent} {pong_received} {} {link}", topology.head(node).epoch)?;
        for range in node.slots.ranges() {
            match range.into_inner() {
                (first, last) if first == last => write!(f, " {first}")?,
                (first, last) => write!(f, " {first}-{last}")?,
            }
        }
        if is_myself {
            let Moves { migrating, importing } = topology.moves();
            for (arrow, moves) in [("->-", migrating), ("-<-", importing)] {
                moves
                    .iter()
                    .try_for_each(|(slot, id)| write!(f, " [{}{arrow}{id}]", slot.index()))?;
            }
        }
        Ok(())
    }
}

pub(super) fn write<'a>(topology: &Topology, lines: impl Iterator<Item = Line<'a>>) -> String {
    let mut text = String::new();
    let (current, voted) = (topology.current_epoch(), topology.last_vote_epoch());
    { lines }
        .try_for_each(|line| writeln!(text, "{line}"))
        .and_then(|()| writeln!(text, "vars currentEpoch {current} lastVoteEpoch {voted}"))
        .expect("a string takes any text");
    text
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DamagedFile {
    #[error("line {0}: {1}")]
    Line(usize, String),
    #[error("no line has the flag myself")]
    NoMyself,
    #[error("the vars line is missing, so the file may have been cut short")]
    NoEpochs,
}

type Parsed<T = ()> = Result<T, String>;

/// Reads a file. An old one has one client port, of the kind that `tls` says. An empty one is none.
pub fn read(text: &[u8], tls: bool) -> Result<Option<Topology>, DamagedFile> {
    let text = String::from_utf8_lossy(text);
    if text.trim().is_empty() {
        return Ok(None);
    }
    let mut contents = Contents::default();
    for (line, number) in text.lines().zip(1..) {
        let fields: Vec<_> = line.split_ascii_whitespace().collect();
        let read = match &fields[..] {
            [] => Ok(()),
            ["vars", pairs @ ..] => contents.read_epochs(pairs),
            fields => contents.read_node(number, fields, tls),
        };
        read.map_err(|problem| DamagedFile::Line(number, problem))?;
    }
    contents.into_topology().map(Some)
}

#[derive(Default)]
struct Contents {
    nodes: BTreeMap<NodeId, Node>,
    /// With the number of its line.
    myself: Option<(NodeId, usize)>,
    moves: Moves,
    owned: SlotSet,
    current_epoch: Option<Epoch>,
    last_vote_epoch: Epoch,
}

impl Contents {
    fn read_epochs(&mut self, fields: &[&str]) -> Parsed {
        let (pairs, []) = fields.as_chunks() else { return Err("a variable has no value".into()) };
        for &[name, value] in pairs {
            match name {
                "currentEpoch" => self.current_epoch = Some(number(value, "an epoch")?),
                "lastVoteEpoch" => self.last_vote_epoch = number(value, "an epoch")?,
                _ => {}
            }
        }
        Ok(())
    }

    fn read_node(&mut self, line: usize, fields: &[&str], tls: bool) -> Parsed {
        let &[id, address, flags, master, _, _, epoch, _, ref slots @ ..] = fields else {
            return Err("a node needs at least eight fields".into());
        };
        let id = node_id(id)?;
        // Without a group in the file, a master's own name serves.
        let mut node = Node::new(id, id, Address::default());
        read_address(&mut node, address, tls)?;
        let master = Some(master).filter(|&master| master != "-").map(node_id).transpose()?;
        for flag in flags.split(',') {
            match flag {
                "myself" if self.myself.is_some() => return Err("a second node is myself".into()),
                "myself" => self.myself = Some((id, line)),
                "slave" => node.role = Role::Replica(master.filter(|&master| master != id)),
                "fail" => node.health = Health::Failed,
                "noaddr" => node.address = Address::default(),
                "nofailover" => node.never_fails_over = true,
                "handshake" => return Ok(()),
                "master" | "fail?" | "noflags" => {}
                _ => return Err(expected("a flag", flag)),
            }
        }
        // A replica's line shows its master's epoch.
        let epoch = number(epoch, "an epoch")?;
        node.epoch = if node.is_master() { epoch } else { 0 };
        slots.iter().try_for_each(|slots| self.read_slots(&mut node, slots))?;
        if self.nodes.len() == MAX_NODES {
            return Err(format!("a cluster has at most {MAX_NODES} nodes"));
        }
        self.nodes.insert(id, node).map_or(Ok(()), |_| Err(format!("{id} has a line already")))
    }

    fn read_slots(&mut self, node: &mut Node, text: &str) -> Parsed {
        let slot =
            |text| Slot::new(number(text, "a slot")?).ok_or_else(|| expected("a slot", text));
        if let Some(inner) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
            let (moves, (number, id)) = match (inner.split_once("->-"), inner.split_once("-<-")) {
                (Some(parts), _) => (&mut self.moves.migrating, parts),
                (_, Some(parts)) => (&mut self.moves.importing, parts),
                _ => return Err(expected("a moving slot", text)),
            };
            moves.insert(slot(number)?, node_id(id)?);
            return Ok(());
        }
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        let (first, last) = (slot(first)?, slot(last)?);
        if first > last {
            return Err(expected("a rising range", text));
        }
        // Redis can write slots for a node that it has only just learned to be a replica.
        for slot in first.through(last).filter(|_| node.role == Role::Master) {
            if !self.owned.insert(slot) {
                return Err(format!("slot {} has an owner already", slot.index()));
            }
            node.slots.insert(slot);
        }
        Ok(())
    }

    fn into_topology(self) -> Result<Topology, DamagedFile> {
        let (my_id, line) = self.myself.ok_or(DamagedFile::NoMyself)?;
        let myself = self.nodes.get(&my_id).ok_or(DamagedFile::NoMyself)?;
        let is_known = |id: &NodeId| self.nodes.contains_key(id);
        if !myself.is_master() && myself.master().filter(is_known).is_none() {
            return Err(DamagedFile::Line(line, "this replica's master has no line".into()));
        }
        if !self.moves.migrating.values().chain(self.moves.importing.values()).all(is_known) {
            return Err(DamagedFile::Line(line, "a moving slot names a node with no line".into()));
        }
        let mut topology = Topology::new(myself.clone());
        self.nodes.values().for_each(|node| topology.add(node.clone()));
        for replica in self.nodes.values().filter(|node| !node.is_master()) {
            topology.set_role(replica.id, Role::Replica(replica.master().filter(is_known)));
        }
        topology.see_epoch(self.current_epoch.ok_or(DamagedFile::NoEpochs)?);
        topology.spend_vote(self.last_vote_epoch);
        topology.amend_moves(|moves| *moves = self.moves);
        Ok(topology)
    }
}

fn read_address(node: &mut Node, field: &str, tls: bool) -> Parsed {
    let mut parts = field.split(',');
    let located = parts.next().and_then(|part| part.rsplit_once(':'));
    let (host, ports) = located.ok_or_else(|| expected("an address", field))?;
    let (port, bus_port) = match ports.split_once('@') {
        Some((port, bus_port)) => (number(port, "a port")?, Some(number(bus_port, "a port")?)),
        None => (number::<u16>(ports, "a port")?, None),
    };
    let labels = &mut node.labels;
    labels.hostname = checked(parts.next().unwrap_or(""), node::is_label, "a host name")?;
    let (mut plain_port, mut tls_port) = (None, None);
    for pair in parts {
        match pair.split_once('=').ok_or_else(|| expected("name=value", pair))? {
            ("shard-id", id) => node.group = node_id(id)?,
            ("nodename", name) => labels.human_name = checked(name, node::is_label, "a name")?,
            ("tcp-port", port) => plain_port = Some(number(port, "a port")?),
            ("tls-port", port) => tls_port = Some(number(port, "a port")?),
            ("client-ipv4", ip) => labels.client_ip = checked(ip, node::is_host, "an address")?,
            ("client-tcp-port", port) => labels.client_port = number(port, "a port")?,
            ("client-tls-port", port) => labels.client_tls_port = number(port, "a port")?,
            _ => {}
        }
    }
    let host = checked(host, node::is_host, "an address")?;
    let bus_port = bus_port.unwrap_or(port.saturating_add(BUS_PORT_OFFSET));
    node.address = match (plain_port, tls_port) {
        (None, None) => Address::new(host, [port, 0], bus_port, tls),
        _ => Address::new(
            host,
            [plain_port.unwrap_or(port), tls_port.unwrap_or(port)],
            bus_port,
            false,
        ),
    };
    Ok(())
}

fn expected(what: &str, found: &str) -> String {
    format!("expected {what}, found {:?}", found.chars().take(80).collect::<String>())
}

fn number<T: FromStr>(text: &str, what: &str) -> Parsed<T> {
    text.parse().map_err(|_| expected(what, text))
}

fn node_id(text: &str) -> Parsed<NodeId> {
    NodeId::parse(text.as_bytes()).ok_or_else(|| expected("a node ID", text))
}

fn checked(text: &str, is_valid: fn(&[u8]) -> bool, what: &str) -> Parsed<String> {
    if is_valid(text.as_bytes()) { Ok(text.into()) } else { Err(expected(what, text)) }
}

//! The bytes of the cluster bus. Integers are big-endian, and texts are padded with NULs.
//!
//! ```text
//! start      "RCmb" | length:4 | version:2 | port:2 | type:2 | rumours:2
//! header     current epoch:8 | epoch:8 | offset:8 | sender:40 | slots:2048 | master:40 | host:46 |
//!            extensions:2 | unused:30 | other port:2 | bus port:2 | flags:2 | down:1 | marks:1 | unused:2
//! rumour     id:40 | ping:4 | pong:4 | host:46 | port:2 | bus port:2 | flags:2 | other port:2 | unused:2
//! extension  length:4 | type:2 | unused:2 | data, padded to a multiple of 8
//! ```
//!
//! A light message has no header. With `tls`, "port" is the TLS port and the other is the plain one.
//! Decoding allocates no more than a constant times the bytes that it is given.

use super::SlotSet;
use super::message::*;
use super::node::{self, Address, Epoch, NodeId};
use super::topology::Claim;
use crate::pubsub::Scope;

const SIGNATURE: &[u8; 4] = b"RCmb";
const VERSION: u16 = 1;
const START_BYTES: usize = 16;
const HEADER_END: usize = 2256;
const HOST_BYTES: usize = 46;

/// Only what clients publish can be longer than gossip about every node that there may be.
const MAX_GOSSIP_BYTES: usize = 4 << 20;
/// The channel and payload that the length field has room for.
pub const MAX_PUBLICATION_BYTES: usize = u32::MAX as usize - HEADER_END - 8;

mod kind {
    pub const PING: u16 = 0;
    pub const PONG: u16 = 1;
    pub const MEET: u16 = 2;
    pub const FAILED: u16 = 3;
    pub const PUBLISH: u16 = 4;
    pub const VOTE_REQUEST: u16 = 5;
    pub const VOTE: u16 = 6;
    pub const UPDATE: u16 = 7;
    pub const PAUSE_REQUEST: u16 = 8;
    pub const MODULE: u16 = 9;
    pub const SHARD_PUBLISH: u16 = 10;
    pub const LIGHT: u16 = 0x8000;
}

mod extension {
    pub const HOSTNAME: u16 = 0;
    pub const HUMAN_NAME: u16 = 1;
    pub const FORGOTTEN: u16 = 2;
    pub const GROUP: u16 = 3;
    /// Under this number Redis 8 sends the secret for its internal commands, which is not kept.
    pub const CLIENT_IP: u16 = 4;
    pub const CLIENT_PORT: u16 = 6;
    pub const CLIENT_TLS_PORT: u16 = 7;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("it does not start as a bus message does")]
    Signature,
    #[error("its length does not fit its contents")]
    Length,
    #[error("it is too long")]
    TooLong,
    #[error("it has an invalid node ID")]
    NodeId,
    #[error("it has an impossible epoch")]
    Epoch,
}

type Decoded<T> = Result<T, Malformed>;

/// The first message in `bytes`, once it is all there. What cannot become one is refused at once.
pub fn first_frame(bytes: &[u8], is_trusted: bool) -> Decoded<Option<&[u8]>> {
    if !SIGNATURE.starts_with(&bytes[..bytes.len().min(4)]) {
        return Err(Malformed::Signature);
    }
    let Some(start) = bytes.get(4..START_BYTES) else { return Ok(None) };
    let length = Input(start).u32()? as usize;
    let is_from_client =
        matches!(kind_of(bytes), kind::PUBLISH | kind::SHARD_PUBLISH | kind::MODULE);
    match length {
        ..START_BYTES => Err(Malformed::Length),
        MAX_GOSSIP_BYTES.. if !(is_trusted && is_from_client) => Err(Malformed::TooLong),
        _ => Ok(bytes.get(..length)),
    }
}

/// A frame's type, whether it is light or not.
pub fn kind_of(frame: &[u8]) -> u16 {
    u16::from_be_bytes([frame[12], frame[13]]) & !kind::LIGHT
}

pub fn decode(frame: &[u8], tls: bool) -> Decoded<Message<'_>> {
    let mut input = Input(frame);
    input.take(8)?;
    let (version, port, kind, rumours) = (input.u16()?, input.u16()?, input.u16()?, input.u16()?);
    let message = match (kind & !kind::LIGHT, kind & kind::LIGHT != 0) {
        _ if version != VERSION => return Ok(Message::Foreign),
        (kind @ (kind::PUBLISH | kind::SHARD_PUBLISH), true) => {
            Message::Light(input.publication(kind)?)
        }
        (_, true) | (kind::MODULE | 11.., _) => return Ok(Message::Foreign),
        _ => {
            let (header, extensions) = input.header(port, tls)?;
            let mut gossip = || input.gossip(&header, rumours, extensions, tls);
            let body = match kind {
                kind::PING => Body::Heartbeat(Beat::Ping, gossip()?),
                kind::PONG => Body::Heartbeat(Beat::Pong, gossip()?),
                kind::MEET => Body::Heartbeat(Beat::Meet, gossip()?),
                kind::FAILED => Body::Failed(input.id()?),
                kind::VOTE_REQUEST => Body::VoteRequest,
                kind::VOTE => Body::Vote,
                kind::UPDATE => {
                    let (epoch, master) = (input.epoch()?, input.id()?);
                    Body::Update(Claim { master, epoch, slots: input.slots()? })
                }
                kind::PAUSE_REQUEST => Body::PauseRequest,
                _ => Body::Publish(input.publication(kind)?),
            };
            Message::Full(header, body)
        }
    };
    if input.0.is_empty() { Ok(message) } else { Err(Malformed::Length) }
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> Decoded<&'a [u8]> {
        self.0.split_off(..count).ok_or(Malformed::Length)
    }

    fn array<const N: usize>(&mut self) -> Decoded<&'a [u8; N]> {
        self.take(N)?.first_chunk().ok_or(Malformed::Length)
    }

    fn u16(&mut self) -> Decoded<u16> {
        Ok(u16::from_be_bytes(*self.array()?))
    }

    fn u32(&mut self) -> Decoded<u32> {
        Ok(u32::from_be_bytes(*self.array()?))
    }

    fn u64(&mut self) -> Decoded<u64> {
        Ok(u64::from_be_bytes(*self.array()?))
    }

    /// One near the end of the range would leave no room for another election.
    fn epoch(&mut self) -> Decoded<Epoch> {
        Some(self.u64()?).filter(|&epoch| epoch <= i64::MAX as u64).ok_or(Malformed::Epoch)
    }

    fn id(&mut self) -> Decoded<NodeId> {
        NodeId::parse(self.take(40)?).ok_or(Malformed::NodeId)
    }

    fn slots(&mut self) -> Decoded<SlotSet> {
        self.array().map(SlotSet::from_bytes)
    }

    fn host(&mut self) -> Decoded<String> {
        Ok(text(self.take(HOST_BYTES)?, node::is_host))
    }

    /// With the number of extensions.
    fn header(&mut self, port: u16, tls: bool) -> Decoded<(Header, u16)> {
        let (current_epoch, epoch, offset) = (self.epoch()?, self.epoch()?, self.u64()? as i64);
        let (sender, slots, master) = (self.id()?, self.slots()?, self.take(40)?);
        let master = if master == [0; 40] { None } else { Some(Input(master).id()?) };
        let (host, extensions, _) = (self.host()?, self.u16()?, self.take(30)?);
        let address = Address::new(host, [port, self.u16()?], self.u16()?, tls);
        let flags = NodeFlags::from_bits_truncate(self.u16()?);
        let &[state, marks, _, _] = self.array()?;
        let (marks, is_down) = (Marks::from_bits_truncate(marks), state != 0);
        let header = Header {
            sender,
            address,
            master,
            current_epoch,
            epoch,
            slots,
            offset,
            flags,
            marks,
            is_down,
        };
        Ok((header, if marks.contains(Marks::READS_EXTENSIONS) { extensions } else { 0 }))
    }

    fn gossip(
        &mut self,
        header: &Header,
        rumours: u16,
        extensions: u16,
        tls: bool,
    ) -> Decoded<Gossip> {
        let rumours = (0..rumours).map(|_| self.rumour(tls)).collect::<Decoded<_>>()?;
        let mut extras = None;
        for _ in 0..extensions {
            self.extension(extras.get_or_insert_default(), header.dialect())?;
        }
        Ok(Gossip { rumours, extras })
    }

    fn rumour(&mut self, tls: bool) -> Decoded<Rumour> {
        let (id, ping_sent_seconds, pong_received_seconds) = (self.id()?, self.u32()?, self.u32()?);
        let (host, port, bus_port) = (self.host()?, self.u16()?, self.u16()?);
        let flags = NodeFlags::from_bits_truncate(self.u16()?);
        let address = Address::new(host, [port, self.u16()?], bus_port, tls);
        self.take(2)?;
        Ok(Rumour { id, address, flags, ping_sent_seconds, pong_received_seconds })
    }

    fn extension(&mut self, extras: &mut Extras, dialect: Dialect) -> Decoded<()> {
        let (length, kind, _) = (self.u32()? as usize, self.u16()?, self.take(2)?);
        let length = length.checked_sub(8).filter(|length| length % 8 == 0);
        let mut data = Input(self.take(length.ok_or(Malformed::Length)?)?);
        let labels = &mut extras.labels;
        match kind {
            extension::HOSTNAME => labels.hostname = text(data.0, node::is_label),
            extension::HUMAN_NAME => labels.human_name = text(data.0, node::is_label),
            extension::FORGOTTEN => extras.forgotten.push((data.id()?, data.u64()?)),
            extension::GROUP => extras.group = Some(data.id()?),
            _ if dialect != Dialect::Valkey => {}
            extension::CLIENT_IP => labels.client_ip = text(data.0, node::is_host),
            extension::CLIENT_PORT => labels.client_port = data.u16()?,
            extension::CLIENT_TLS_PORT => labels.client_tls_port = data.u16()?,
            _ => {}
        }
        Ok(())
    }

    fn publication(&mut self, kind: u16) -> Decoded<Publication<'a>> {
        let scope = if kind == kind::PUBLISH { Scope::Channel } else { Scope::ShardChannel };
        let (channel, payload) = (self.u32()? as usize, self.u32()? as usize);
        Ok(Publication { scope, channel: self.take(channel)?, payload: self.take(payload)? })
    }
}

/// A text that could not be written to `nodes.conf` counts as unset.
fn text(field: &[u8], is_valid: fn(&[u8]) -> bool) -> String {
    let text = &field[..memchr::memchr(0, field).unwrap_or(field.len())];
    str::from_utf8(text).ok().filter(|_| is_valid(text)).unwrap_or_default().into()
}

pub fn encode(header: &Header, body: &Body, tls: bool) -> Vec<u8> {
    let (kind, rumours) = match body {
        Body::Heartbeat(Beat::Ping, gossip) => (kind::PING, gossip.rumours.len()),
        Body::Heartbeat(Beat::Pong, gossip) => (kind::PONG, gossip.rumours.len()),
        Body::Heartbeat(Beat::Meet, gossip) => (kind::MEET, gossip.rumours.len()),
        Body::Failed(_) => (kind::FAILED, 0),
        Body::Publish(publication) => (kind_for(publication), 0),
        Body::VoteRequest => (kind::VOTE_REQUEST, 0),
        Body::Vote => (kind::VOTE, 0),
        Body::Update(_) => (kind::UPDATE, 0),
        Body::PauseRequest => (kind::PAUSE_REQUEST, 0),
    };
    let extensions = match body {
        Body::Heartbeat(_, Gossip { extras: Some(extras), .. }) => extensions(extras),
        _ => Vec::new(),
    };
    let Header { address, .. } = header;
    let mut out = Output::start(address.client_port(tls), kind, rumours as u16);
    out.u64(header.current_epoch).u64(header.epoch).u64(header.offset as u64);
    out.bytes(header.sender.bytes()).bytes(header.slots.bytes());
    out.bytes(&header.master.map_or([0; 40], |master| *master.bytes()));
    out.padded(address.host.as_bytes(), HOST_BYTES).u16(extensions.len() as u16).padded(&[], 30);
    out.u16(address.client_port(!tls)).u16(address.bus_port).u16(header.flags.bits());
    out.bytes(&[header.is_down.into(), header.marks.bits(), 0, 0]);
    match body {
        Body::Heartbeat(_, gossip) => {
            gossip.rumours.iter().for_each(|rumour| out.rumour(rumour, tls))
        }
        Body::Failed(id) => _ = out.bytes(id.bytes()),
        Body::Publish(publication) => out.publication(publication),
        Body::Update(claim) => {
            out.u64(claim.epoch).bytes(claim.master.bytes()).bytes(claim.slots.bytes());
        }
        Body::VoteRequest | Body::Vote | Body::PauseRequest => {}
    }
    for (kind, data) in extensions {
        let width = data.len().next_multiple_of(8);
        out.u32(8 + width as u32).u16(kind).u16(0).padded(&data, width);
    }
    out.finish()
}

pub fn encode_light(publication: &Publication) -> Vec<u8> {
    let mut out = Output::start(0, kind_for(publication) | kind::LIGHT, 0);
    out.publication(publication);
    out.finish()
}

fn kind_for(publication: &Publication) -> u16 {
    if publication.scope == Scope::ShardChannel { kind::SHARD_PUBLISH } else { kind::PUBLISH }
}

fn extensions(Extras { labels, group, forgotten }: &Extras) -> Vec<(u16, Vec<u8>)> {
    let text = |kind, text: &str| (!text.is_empty()).then(|| (kind, [text, "\0"].concat().into()));
    let port = |kind, port: u16| (port != 0).then(|| (kind, port.to_be_bytes().into()));
    let singles = [
        text(extension::HOSTNAME, &labels.hostname),
        text(extension::HUMAN_NAME, &labels.human_name),
        text(extension::CLIENT_IP, &labels.client_ip),
        port(extension::CLIENT_PORT, labels.client_port),
        port(extension::CLIENT_TLS_PORT, labels.client_tls_port),
        group.map(|group| (extension::GROUP, group.bytes().into())),
    ];
    let bans = forgotten.iter().map(|(id, seconds)| {
        (extension::FORGOTTEN, [&id.bytes()[..], &seconds.to_be_bytes()].concat())
    });
    singles.into_iter().flatten().chain(bans).collect()
}

struct Output(Vec<u8>);

impl Output {
    fn start(port: u16, kind: u16, rumours: u16) -> Self {
        let mut out = Self(Vec::new());
        out.bytes(SIGNATURE).u32(0).u16(VERSION).u16(port).u16(kind).u16(rumours);
        out
    }

    fn finish(mut self) -> Vec<u8> {
        let length = u32::try_from(self.0.len()).expect("longer publications are not sent");
        self.0[4..8].copy_from_slice(&length.to_be_bytes());
        self.0
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn padded(&mut self, bytes: &[u8], width: usize) -> &mut Self {
        let end = self.0.len() + width;
        self.bytes(bytes).0.resize(end, 0);
        self
    }

    fn u16(&mut self, number: u16) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    fn u32(&mut self, number: u32) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    fn u64(&mut self, number: u64) -> &mut Self {
        self.bytes(&number.to_be_bytes())
    }

    fn rumour(&mut self, rumour: &Rumour, tls: bool) {
        let Rumour { id, address, flags, .. } = rumour;
        self.bytes(id.bytes()).u32(rumour.ping_sent_seconds).u32(rumour.pong_received_seconds);
        self.padded(address.host.as_bytes(), HOST_BYTES).u16(address.client_port(tls));
        self.u16(address.bus_port).u16(flags.bits()).u16(address.client_port(!tls)).u16(0);
    }

    fn publication(&mut self, Publication { channel, payload, .. }: &Publication) {
        self.u32(channel.len() as u32).u32(payload.len() as u32).bytes(channel).bytes(payload);
    }
}

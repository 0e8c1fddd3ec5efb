//! The bus's parser, and a member behind it, fed with sound and damaged messages.

use std::net::Ipv4Addr;

use proptest::prelude::*;
use proptest::sample::Index;

use super::super::message::*;
use super::super::topology::Claim;
use super::super::wire::Malformed;
use super::*;
use crate::pubsub::Scope;

const ENDS: Ends = Ends {
    local: std::net::IpAddr::V4(Ipv4Addr::LOCALHOST),
    remote: std::net::IpAddr::V4(Ipv4Addr::LOCALHOST),
};

fn id(letter: u8) -> NodeId {
    NodeId::parse(&[letter; 40]).unwrap()
}

fn header() -> Header {
    Header {
        sender: id(b'b'),
        address: Address { host: "10.0.0.2".into(), port: 1, tls_port: 2, bus_port: 3 },
        master: None,
        current_epoch: 9,
        epoch: 8,
        slots: slots([0, 9, 16383]),
        offset: 77,
        flags: NodeFlags::MASTER | NodeFlags::READS_LIGHT_MESSAGES,
        marks: Marks::READS_EXTENSIONS,
        is_down: true,
    }
}

fn bodies() -> Vec<Body<'static>> {
    let rumour = Rumour {
        id: id(b'c'),
        address: header().address,
        flags: NodeFlags::SUSPECTED,
        ping_sent_seconds: 4,
        pong_received_seconds: 5,
    };
    let labels = Labels {
        hostname: "eight.ch".into(),
        human_name: "b".into(),
        client_ip: "10.1.1.1".into(),
        client_port: 6,
        client_tls_port: 7,
    };
    let extras = Extras { labels, group: Some(id(b'f')), forgotten: vec![(id(b'c'), 60)] };
    let publish = |scope| Body::Publish(Publication { scope, channel: b"news", payload: b"text" });
    vec![
        Body::Heartbeat(Beat::Ping, Gossip { rumours: vec![rumour.clone()], extras: Some(extras) }),
        Body::Heartbeat(Beat::Pong, Gossip { rumours: vec![rumour], extras: None }),
        Body::Heartbeat(Beat::Meet, Gossip::default()),
        Body::Failed(id(b'c')),
        publish(Scope::Channel),
        publish(Scope::ShardChannel),
        Body::VoteRequest,
        Body::Vote,
        Body::Update(Claim { master: id(b'c'), epoch: 9, slots: slots([1]) }),
        Body::PauseRequest,
    ]
}

fn member() -> Member {
    let [a, b, c] = [b'a', b'b', b'c'].map(id);
    let file = format!(
        "{a} h:1@2 myself,master - 0 0 1 connected 1\n{b} h:3@4 master - 0 0 2 connected 0\n\
         {c} h:5@6 slave {a} 0 0 1 connected\nvars currentEpoch 2"
    );
    Member::new(0, settings(0), 0, read_file(file.as_bytes(), false).unwrap())
}

#[test]
fn every_message_is_read_as_it_was_written_and_only_when_it_is_whole() {
    for (body, tls) in bodies().into_iter().zip([false, true].into_iter().cycle()) {
        let frame = wire::encode(&header(), &body, tls);
        assert!((0..frame.len()).all(|end| wire::first_frame(&frame[..end], false) == Ok(None)));
        assert_eq!(wire::first_frame(&frame.repeat(2), false), Ok(Some(&frame[..])));
        if let Body::Publish(publication) = body {
            let light = wire::encode_light(&publication);
            assert_eq!(wire::decode(&light, tls), Ok(Message::Light(publication)));
        }
        assert_eq!(wire::decode(&frame[..frame.len() - 1], tls), Err(Malformed::Length));
        assert_eq!(wire::decode(&frame, tls), Ok(Message::Full(header(), body)));
    }
}

#[test]
fn only_a_member_may_send_much_and_only_what_was_published() {
    let start = |kind| [&b"RCmb\x10\0\0\0\0\x01\0\0\0"[..], &[kind, 0, 0]].concat();
    assert_eq!(wire::first_frame(&start(4), true), Ok(None));
    assert_eq!(wire::first_frame(&start(4), false), Err(Malformed::TooLong));
    assert_eq!(wire::first_frame(&start(0), true), Err(Malformed::TooLong));
    assert_eq!(wire::first_frame(b"G", true), Err(Malformed::Signature));
}

#[test]
fn what_is_unknown_or_unfit_is_skipped() {
    let mut frame = wire::encode(&header(), &Body::Vote, false);
    frame[13] = 99;
    assert_eq!(wire::decode(&frame, false), Ok(Message::Foreign));

    // From Redis, the extension that would be a client address is its secret.
    let from_redis = Header { flags: NodeFlags::MASTER, ..header() };
    let labels = Labels { hostname: "a\nb".into(), client_ip: "5".repeat(39), ..Labels::default() };
    let ping = |labels| {
        let extras = Some(Extras { labels, ..Extras::default() });
        Body::Heartbeat(Beat::Ping, Gossip { rumours: Vec::new(), extras })
    };
    let frame = wire::encode(&from_redis, &ping(labels), false);
    assert_eq!(wire::decode(&frame, false), Ok(Message::Full(from_redis, ping(Labels::default()))));
}

#[test]
fn a_malformed_message_closes_only_its_link() {
    let mut member = member();
    let (bad, good) = (member.accepted(0, ENDS), member.accepted(0, ENDS));
    member.receive(0, bad, b"GET / HTTP/1.1\r\n");
    assert!(
        matches!(member.output(0).actions[..], [Action::Log(_), Action::Close(link)] if link == bad)
    );
    assert!(member.links().iter().map(|(link, _)| link).eq([good]));
}

#[test]
fn a_stranger_is_answered_but_not_believed() {
    let mut member = member();
    let (before, link) = (member.file(), member.accepted(0, ENDS));
    for body in bodies().iter().filter(|body| !matches!(body, Body::Heartbeat(Beat::Meet, _))) {
        member.receive(
            0,
            link,
            &wire::encode(&Header { sender: id(b'e'), ..header() }, body, false),
        );
    }
    assert_eq!(member.file(), before);
    assert!(matches!(member.output(0).actions[..], [Action::Send(..)]));
}

/// A message between any of the nodes, with a few bytes changed outside its slots.
fn damaged_frame() -> impl Strategy<Value = Vec<u8>> {
    let changes = prop::collection::vec(any::<(Index, u8)>(), 0..3);
    let parties = (b'a'..=b'd', prop::option::of(b'a'..=b'd'), 0..12u64, 0..4usize);
    (any::<Index>(), parties, changes).prop_map(|(body, (sender, master, epoch, slot), changes)| {
        let header = Header {
            sender: id(sender),
            master: master.map(id),
            epoch,
            slots: slots([slot]),
            ..header()
        };
        let mut frame = wire::encode(&header, body.get(&bodies()), false);
        for (at, byte) in changes {
            let at = at.index(frame.len() - 2048);
            frame[if at < 80 { at } else { at + 2048 }] = byte;
        }
        frame
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(512))]

    #[test]
    fn any_bytes_are_parsed_without_a_panic(kind in 0..12u8, light: bool, rest: Vec<u8>) {
        let start = [b'R', b'C', b'm', b'b', 0, 0, 0, 16 + rest.len() as u8, 0, 1, 0, 0, u8::from(light) << 7, kind, 0, 0];
        let bytes = [&start[..], &rest].concat();
        prop_assert_eq!(wire::first_frame(&bytes, false), Ok(Some(&bytes[..])));
        prop_assert!(!matches!(wire::decode(&bytes, false), Ok(Message::Full(..))));
    }

    #[test]
    fn no_messages_panic_a_member_or_spoil_its_file(frames in prop::collection::vec((damaged_frame(), any::<Index>()), 1..10)) {
        let mut member = member();
        for ((frame, link), now) in frames.iter().zip((0..).step_by(700)) {
            member.tick(now);
            member.accepted(now, ENDS);
            let links: Vec<_> = member.links().iter().map(|(link, _)| link).collect();
            member.receive(now, *link.get(&links), frame);
            member.output(now);
        }
        let file = member.file();
        prop_assert!(read_file(file.as_bytes(), false).is_ok(), "{file}");
    }
}

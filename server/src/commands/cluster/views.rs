//! The `CLUSTER` subcommands that show what this node knows. A client is told ports of the kind that it came by.

use std::collections::BTreeMap;
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::Relaxed;

use tutti_core::cluster::{Direction, EndpointType, Health, KIND_NAMES, Member, Node, SlotSet};

use super::cluster_of;
use crate::cluster::State;
use crate::commands::prelude::*;

fn state_of(call: &Call) -> Result<MutexGuard<'static, State>> {
    Ok(cluster_of(call)?.state(call.server))
}

pub fn myid(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    state_of(call).map(|state| reply.bulk(state.member.topology().my_id().bytes()))
}

pub fn myshardid(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    state_of(call).map(|state| reply.bulk(state.member.topology().myself().group.bytes()))
}

pub fn nodes(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    state_of(call).map(|state| reply.text(state.member.describe_all(call.client.tls.is_some())))
}

pub fn replicas(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    let member = &state_of(call)?.member;
    let master = member.named(args.bytes(2))?;
    if !master.is_master() {
        return Err(CommandError::Fixed("ERR The specified node is not a master"));
    }
    let replicas = member.topology().replicas(master.id);
    reply.bulks(
        replicas.map(|node| member.describe(node, call.client.tls.is_some())).collect::<Vec<_>>(),
    );
    Ok(())
}

pub fn count_failure_reports(call: &mut Call, args: &Args, reply: &mut Reply) -> Result {
    let (now, member) = (cluster_of(call)?.now(), &state_of(call)?.member);
    member.named(args.bytes(2)).map(|node| reply.count(member.accusations(now, node.id)))
}

pub fn info(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    let member = &state_of(call)?.member;
    let (topology, traffic) = (member.topology(), member.links().traffic());
    let slots = |health| {
        let owners = topology.voters().filter(|node| node.health == health);
        owners.map(|node| node.slots.len() as u64).sum::<u64>()
    };
    let [fine, suspected, failed] = [Health::Fine, Health::Suspected, Health::Failed].map(slots);
    // It is up only once requests are served.
    let is_down =
        member.is_down() || call.rules.routes.as_ref().is_none_or(|routes| routes.is_down);
    let mut text = format!("cluster_state:{}\r\n", if is_down { "fail" } else { "ok" });
    let mut field = |name: &str, value: u64| text += &format!("{name}:{value}\r\n");
    field("cluster_slots_assigned", fine + suspected + failed);
    field("cluster_slots_ok", fine);
    field("cluster_slots_pfail", suspected);
    field("cluster_slots_fail", failed);
    field("cluster_known_nodes", member.known_nodes() as u64);
    field("cluster_size", topology.voters().count() as u64);
    field("cluster_current_epoch", topology.current_epoch());
    field("cluster_my_epoch", topology.my_head().epoch);
    for (way, counts) in [("sent", traffic.sent), ("received", traffic.received)] {
        for (kind, count) in KIND_NAMES.iter().zip(counts).filter(|&(_, count)| count > 0) {
            field(&format!("cluster_stats_messages_{kind}_{way}"), count);
        }
        field(&format!("cluster_stats_messages_{way}"), counts.iter().sum());
    }
    field("total_cluster_links_buffer_limit_exceeded", cluster_of(call)?.overflows.load(Relaxed));
    reply.text(text);
    Ok(())
}

pub fn slots(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    let member = &state_of(call)?.member;
    let (topology, mut ranges) = (member.topology(), Vec::new());
    for master in topology.voters() {
        let can_serve =
            |node: &&Node| node.health != Health::Failed && member.offset_of(node.id) > 0;
        let nodes: Vec<_> =
            [master].into_iter().chain(topology.replicas(master.id).filter(can_serve)).collect();
        ranges.extend(master.slots.ranges().map(|range| (range.into_inner(), nodes.clone())));
    }
    ranges.sort_unstable_by_key(|(range, _)| *range);
    reply.array(ranges.len());
    for ((first, last), nodes) in ranges {
        reply.array(2 + nodes.len());
        reply.count(first);
        reply.count(last);
        for node in nodes {
            slot_server(node, member.settings().endpoint_type, call.client.tls.is_some(), reply);
        }
    }
    Ok(())
}

/// The preferred way to name the node comes first, and the others last.
fn slot_server(node: &Node, preferred: EndpointType, over_tls: bool, reply: &mut Reply) {
    let (address, hostname) = (node.public_address(), &node.labels.hostname);
    reply.array(4);
    reply.bulk_or_null((preferred != EndpointType::Unknown).then(|| preferred.host_of(node)));
    reply.int(address.client_port(over_tls).into());
    reply.bulk(node.id.bytes());
    let ip = (preferred != EndpointType::Ip).then_some(("ip", Field::Text(&address.host)));
    let has_other_hostname = preferred != EndpointType::Hostname && !hostname.is_empty();
    map(&[ip, has_other_hostname.then_some(("hostname", Field::Text(hostname)))], reply);
}

pub fn shards(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    let member = &state_of(call)?.member;
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    member.topology().nodes().for_each(|node| groups.entry(node.group).or_default().push(node));
    reply.array(groups.len());
    for mut nodes in groups.into_values() {
        nodes.sort_by_key(|node| (!node.is_voter(), !node.is_master()));
        let slots = nodes.iter().fold(SlotSet::default(), |all, node| &all | &node.slots);
        let bounds: Vec<_> =
            slots.ranges().flat_map(|range| [*range.start(), *range.end()]).collect();
        reply.map(2);
        reply.bulk("slots");
        reply.array(bounds.len());
        bounds.into_iter().for_each(|bound| reply.count(bound));
        reply.bulk("nodes");
        reply.array(nodes.len());
        nodes.into_iter().for_each(|node| group_member(member, node, reply));
    }
    Ok(())
}

fn group_member(member: &Member, node: &Node, reply: &mut Reply) {
    let (address, hostname, offset) =
        (node.public_address(), &node.labels.hostname, member.offset_of(node.id));
    let port = |name, port: u16| (port != 0).then_some((name, Field::Int(port.into())));
    let health = match node.health {
        Health::Failed => "fail",
        _ if !node.is_master() && offset == 0 => "loading",
        _ => "online",
    };
    let (id, endpoint) = (node.id.to_string(), member.settings().endpoint_type.host_of(node));
    let fields = [
        Some(("id", Field::Text(&id))),
        port("port", address.port),
        port("tls-port", address.tls_port),
        Some(("ip", Field::Text(&address.host))),
        Some(("endpoint", Field::Text(&endpoint))),
        (!hostname.is_empty()).then_some(("hostname", Field::Text(hostname))),
        Some(("role", Field::Text(if node.is_master() { "master" } else { "replica" }))),
        Some(("replication-offset", Field::Int(offset))),
        Some(("health", Field::Text(health))),
    ];
    map(&fields, reply);
}

pub fn links(call: &mut Call, _: &Args, reply: &mut Reply) -> Result {
    let state = state_of(call)?;
    let links = state.member.links().iter().filter_map(|(id, link)| Some((id, link, link.peer?)));
    let links: Vec<_> = links.collect();
    reply.array(links.len());
    for (id, link, peer) in links {
        let (peer, backlog) =
            (peer.to_string(), state.backlogs.get(&id).map_or(0, |&it| it as i64));
        let fields = [
            (
                "direction",
                Field::Text(if link.direction() == Direction::Dialled { "to" } else { "from" }),
            ),
            ("node", Field::Text(&peer)),
            ("create-time", Field::Int(link.created_at)),
            ("events", Field::Text(if backlog > 0 { "rw" } else { "r" })),
            ("send-buffer-allocated", Field::Int(backlog)),
            ("send-buffer-used", Field::Int(backlog)),
        ];
        map(&fields.map(Some), reply);
    }
    Ok(())
}

enum Field<'a> {
    Text(&'a str),
    Int(i64),
}

/// Replies with the fields that are there.
fn map(fields: &[Option<(&str, Field)>], reply: &mut Reply) {
    reply.map(fields.iter().flatten().count());
    for (name, value) in fields.iter().flatten() {
        reply.bulk(name);
        match value {
            Field::Text(text) => reply.bulk(text),
            Field::Int(number) => reply.int(*number),
        }
    }
}

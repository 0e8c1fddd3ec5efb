//! Telling a worker's connections which of their cached keys are stale.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::Ordering::Relaxed;

use tutti_core::pubsub::{Invalidation, Notice, Notices, Stale, Subject};
use tutti_core::resp::{Protocol, Reply};

use super::audience::{Ears, Frames};
use super::connections::Connections;
use crate::batch::Recipient;
use crate::client::ClientId;

/// Delivers the invalidations among `which`, of the clients that `is_wanted` picks.
pub fn deliver(
    connections: &mut Connections,
    notices: &Notices,
    which: &[Notice],
    is_wanted: impl Fn(ClientId) -> bool,
) {
    // Broadcasts are gathered into one message for each client and prefix.
    let mut broadcasts = BTreeMap::<_, BTreeSet<_>>::new();
    for notice in which {
        let Subject::Invalidation(Invalidation { client, redirect, stale }) = notice.subject else {
            continue;
        };
        let is_here = |id| connections.find(id).is_some();
        if !is_wanted(client) || !(is_here(client) || redirect.is_some_and(is_here)) {
            continue;
        }
        let key = notices.name(notice);
        match stale {
            Stale::Key => tell(connections, client, redirect, |reply| reply.bulks([key])),
            Stale::Everything => tell(connections, client, redirect, Reply::null),
            Stale::Prefixed { prefix_len } => {
                broadcasts.entry((&key[..prefix_len], client, redirect)).or_default().insert(key);
            }
        }
    }
    for ((_, client, redirect), keys) in broadcasts {
        tell(connections, client, redirect, |reply| reply.bulks(keys));
    }
}

fn tell(
    connections: &mut Connections,
    client: ClientId,
    redirect: Option<ClientId>,
    keys: impl FnOnce(&mut Reply),
) {
    if let Some(target) =
        redirect.filter(|&target| !connections.server.clients.contains_key(&target))
    {
        return tell_of_broken_redirect(connections, client, target);
    }
    let Some(recipient) = connections.find(redirect.unwrap_or(client)) else { return };
    let is_subscriber = connections.touch(recipient).is_some_and(|target| target.subscriptions > 0);
    let head: &[_] = match connections.protocol(recipient) {
        Some(Protocol::Resp3) => &["invalidate"],
        Some(Protocol::Resp2) if redirect.is_some() && is_subscriber => {
            &["message", "__redis__:invalidate"]
        }
        // It would be taken for a reply.
        _ => return,
    };
    push(connections, recipient, head, keys);
}

fn tell_of_broken_redirect(connections: &mut Connections, client: ClientId, target: ClientId) {
    let Some(recipient) = connections.find(client) else { return };
    if let Some(connection) = connections.touch(recipient) {
        connection.client.has_broken_redirect.store(true, Relaxed);
    }
    if connections.protocol(recipient) == Some(Protocol::Resp3) {
        push(connections, recipient, &["tracking-redir-broken"], |reply| reply.int(target as i64));
    }
}

fn push(
    connections: &mut Connections,
    recipient: Recipient,
    head: &[&str],
    last: impl FnOnce(&mut Reply),
) {
    let Some(protocol) = connections.protocol(recipient) else { return };
    let mut frame = Reply::new(protocol);
    frame.push(head.len() + 1);
    head.iter().for_each(|word| frame.bulk(word));
    last(&mut frame);
    connections.push(
        recipient,
        Frames::Copied(frame.rope.contiguous().expect("nothing is shared into it")),
    );
}

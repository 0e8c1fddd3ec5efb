//! A connection's line in `CLIENT LIST` and `CLIENT INFO`.
//!
//! Clients parse it, so it has all of Redis's fields in Redis's order. Those that measure what a
//! connection does not own here are zero: arguments lie in the batch, and there is no fixed reply
//! buffer. Unsent replies count as one entry of the reply list, all charged to the connection.

use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::Relaxed;

use tutti_core::Millis;
use tutti_core::keyspace::Touch;

use crate::client::{Client, Kind, Session, Traffic};
use crate::commands::subscriptions::SCOPES;
use crate::commands::{Call, tracking};

pub fn line(call: &Call, client: &Client) -> String {
    call.with_session(client, |session| {
        let idle_since =
            if client.id == call.client.id { call.now } else { session.last_command_at };
        describe(client, session, idle_since, call.now) + "\n"
    })
}

pub fn age_seconds(client: &Client, now: Millis) -> i64 {
    (now - client.connected_at).max(0) / 1000
}

pub fn describe(client: &Client, session: &Session, idle_since: Millis, now: Millis) -> String {
    let (Client { id, socket, traffic, .. }, worker) = (client, client.worker());
    let Traffic {
        bytes_in, bytes_out, reads, buffered_bytes, buffer_capacity, unsent_bytes, ..
    } = traffic;
    let [bytes_in, bytes_out, reads, buffered, capacity, unsent] =
        [bytes_in, bytes_out, reads, buffered_bytes, buffer_capacity, unsent_bytes]
            .map(|number| number.load(Relaxed));
    let name = client.name().clone();
    let [name, library_name, library_version] =
        [&name, &session.library_name, &session.library_version]
            .map(|label| String::from_utf8_lossy(label));
    let [channels, patterns, shard_channels] =
        SCOPES.map(|scope| session.subscriptions.count(scope));
    let size = session.transaction.size;
    format!(
        "id={id} addr={address} laddr={local_address} fd={fd} name={name} age={age} idle={idle} \
         flags={flags} db={db} sub={channels} psub={patterns} ssub={shard_channels} \
         multi={queued} watch={watched} qbuf={buffered} qbuf-free={free} argv-mem=0 \
         multi-mem={queued_bytes} rbs=0 rbp=0 obl=0 oll={entries} omem={unsent} \
         omem-shared=0 omem-unshared={unsent} tot-mem={memory} events={events} cmd={command} \
         user={user} redir={redirect} resp={protocol} lib-name={library_name} \
         lib-ver={library_version} io-thread={worker} tot-net-in={bytes_in} \
         tot-net-out={bytes_out} tot-cmds={commands} read-events={reads} \
         avg-pipeline-len-sum={commands} avg-pipeline-len-cnt={reads}",
        user = String::from_utf8_lossy(user_name(session)),
        address = client.address(),
        local_address = client.local_address(),
        fd = socket.as_raw_fd(),
        age = age_seconds(client, now),
        idle = (now - idle_since).max(0) / 1000,
        flags = flags(client, session),
        queued = if is_in_transaction(session) { size.commands as i64 } else { -1 },
        queued_bytes = size.bytes,
        watched = session.transaction.watches.len(),
        redirect = tracking::redirect_id(session),
        db = session.db.index(),
        free = capacity.saturating_sub(buffered),
        entries = u8::from(unsent > 0),
        memory = client.held_bytes(session),
        events = if unsent > 0 { "rw" } else { "r" },
        command = session.last_command.unwrap_or("NULL"),
        protocol = session.protocol as u8,
        commands = session.commands,
    )
}

/// The master acts as none of this server's users.
pub fn user_name(session: &Session) -> &[u8] {
    if session.kind == Kind::Master { b"(superuser)" } else { session.login.user().name() }
}

fn is_in_transaction(session: &Session) -> bool {
    session.transaction.is_open || session.is_executing
}

fn flags(client: &Client, session: &Session) -> String {
    let letters = [
        (session.is_monitor, 'O'),
        (session.kind == Kind::Replica, 'S'),
        (session.kind == Kind::Master, 'M'),
        (session.subscriptions.any(), 'P'),
        (is_in_transaction(session), 'x'),
        (client.is_kept_waiting(), 'b'),
        (session.tracking.is_some(), 't'),
        (tracking::has_broken_redirect(client, session), 'R'),
        (session.tracking.as_ref().is_some_and(|tracking| tracking.is_broadcast()), 'B'),
        (session.is_quitting, 'c'),
        (client.peer.is_none(), 'U'),
        (session.manner.reads_replicas, 'r'),
        (session.is_spared, 'e'),
        (session.touch == Touch::No, 'T'),
    ];
    let set: String = letters.iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag).collect();
    if set.is_empty() { "N".into() } else { set }
}

//! Becoming a master or a replica. All of this runs in exclusive steps.

use std::sync::Arc;

use tutti_core::CommandError;
use tutti_core::keyspace::Keyspace;
use tutti_core::replication::{Checkpoint, Replica};
use tutti_core::resp::Reply;

use super::{Attachment, Link, draining, lock, new_id};
use crate::client::client_of;
use crate::config::{Address, Config};
use crate::insight;
use crate::server::{Message, Server};

pub const DEMOTED: CommandError = CommandError::Fixed(
    "UNBLOCKED force unblock from blocking operation, instance state changed (master -> replica?)",
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Until a replica asks for it there is no stream, and no effects are made for one.
    Master {
        has_stream: bool,
    },
    Replica,
}

/// Has the server follow a master, or none, from the end of this step on.
pub fn set_master(server: &Server, master: Option<Address>) {
    let rules = server.rules();
    let mut config = Config::clone(&rules.config);
    config.replicaof = master;
    server.set_rules(rules.with_config(config));
}

/// Takes on the role that an exclusive step asked for, once all the effects of that step are in the stream.
pub fn after_exclusive(server: &'static Server, db: &mut Keyspace) {
    let (replication, rules) = (&server.replication, server.rules());
    let (wanted, link) = (&rules.config.replicaof, replication.link());
    let is_settled = link.as_ref().map(|link| &link.master) == wanted.as_ref()
        && (rules.role == Role::Replica) == wanted.is_some();
    if is_settled || server.persistence.is_loading() {
        return;
    }
    link.inspect(|link| link.end(server));
    match wanted {
        Some(master) => {
            tracing::info!("Following the master at {master}");
            server.set_rules(rules.with_role(Role::Replica));
            if rules.role != Role::Replica {
                dismiss_blocked(server, db);
            }
        }
        None => {
            tracing::info!("Taking writes as a master");
            promote(server);
        }
    }
    draining::apply_holds(server);
    *lock(&replication.link) = wanted.clone().map(|master| Link::start(server, master));
    replication.announce();
}

fn promote(server: &Server) {
    let (replicas, has_stream) =
        server.replication.with_source(|source| (source.promote(new_id()), source.is_recording()));
    hang_up(server, replicas);
    server.set_rules(server.rules().with_role(Role::Master { has_stream }));
}

/// Goes on from where the data that was loaded at the start stands.
pub fn resume(server: &Server, checkpoint: Checkpoint) {
    hang_up(server, server.replication.with_source(|source| source.adopt(checkpoint)));
    // It may have written more before it ended, which a replica may have.
    if server.rules().role != Role::Replica {
        promote(server);
    }
}

/// For when the data changes in a way that the stream cannot tell. Every replica needs a full sync after it.
pub fn forget_history(server: &Server) {
    hang_up(server, server.replication.with_source(|source| source.forget(new_id())));
    if server.rules().role != Role::Replica {
        server.set_rules(server.rules().with_role(Role::Master { has_stream: false }));
    }
    server.replication.link().inspect(|link| link.hang_up(server));
}

pub(super) fn end_unused_stream(server: &Server) {
    let is_unused = server.replication.with_source(|source| source.replicas().is_empty());
    if is_unused && server.rules().role != Role::Replica {
        tracing::info!("Freeing the replication backlog, which no replica came back for");
        forget_history(server);
    }
}

pub(super) fn hang_up(server: &Server, replicas: Vec<Replica<Attachment>>) {
    replicas.iter().for_each(|replica| server.hang_up(&replica.link.client));
    server.replication.reconsider(&server.rules().config);
}

/// Serving them would be a write of a replica's own.
fn dismiss_blocked(server: &Server, db: &mut Keyspace) {
    for waiter in db.waiters().map(Arc::clone).collect::<Vec<_>>() {
        if db.unblock(&waiter) {
            let (client, mut last_word) = (client_of(&waiter), Reply::default());
            last_word.error(&DEMOTED);
            insight::count_dismissal(server, &waiter, Some(&DEMOTED));
            server.engine.send(client.worker(), Message::Dismiss(client.id, last_word.rope));
        }
    }
}

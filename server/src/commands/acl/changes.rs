//! Bringing a change of the users to the open connections, within the exclusive step that makes it.

use std::sync::Arc;

use tutti_core::acl::User;
use tutti_core::pubsub::Scope;

use super::{Acl, Requester};
use crate::client::{self, client_of};
use crate::commands::clients;
use crate::commands::prelude::*;
use crate::config::Config;

/// Acts on what `CONFIG SET` changed.
pub fn reconfigure(acl: &Acl, old: &Config, new: &Config) {
    acl.log().max_len = new.acllog_max_len;
    if new.requirepass != old.requirepass {
        acl.change(|users| {
            users.put(User::clone(users.default_user()).with_password(&new.requirepass.0))
        });
    }
}

/// To be called when users may have lost rights.
pub(super) fn review_connections(call: &mut Call, db: &mut Keyspace) {
    let server = call.server;
    let connected: Vec<_> = server.clients.iter().map(|client| client.clone()).collect();
    for client in connected {
        let stays = match client.id == call.client.id {
            true => may_stay(&server.acl, call.session),
            false => may_stay(&server.acl, &mut client.session()),
        };
        if !stays {
            clients::disconnect(call, db, &client);
        }
    }
    // Whoever serves a blocked client has a shard, and so must not wait for its session.
    for waiter in db.waiters() {
        let (client, args) = (client_of(waiter), waiter.args());
        let spec = server.registry.named(&args).expect("it ran before");
        let refusal = call.with_session(client, |session| {
            Requester { server, client, session, now: call.now }.refusal_of(spec, &args)
        });
        *client.refusal() = refusal.map(Box::new);
    }
}

/// Whether its user still exists, and may still listen to all that it subscribed to.
fn may_stay(acl: &Acl, session: &mut client::Session) -> bool {
    let old = session.login.user().clone();
    session.login.refresh(acl);
    let new = session.login.user();
    let may_listen = |(scope, name)| new.may_listen_to(name, scope == Scope::Pattern);
    acl.users().get(new.name()).is_some()
        && (Arc::ptr_eq(&old, new) || session.subscriptions.iter().all(may_listen))
}

//! The subcommands of `CLIENT` that reach other connections. They are exclusive, so nobody routes
//! meanwhile and every session but the caller's can be locked.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::listing::{self, age_seconds};
use super::switch;
use crate::client::{Client, ClientId, Kind, client_of};
use crate::commands::prelude::*;
use crate::insight;
use crate::server::Message;

const NO_SUCH_CLIENT: CommandError = CommandError::Fixed("ERR No such client");
const NOT_AN_ID: CommandError = CommandError::Fixed("ERR Invalid client ID");
const ID_NOT_POSITIVE: CommandError = CommandError::Fixed("ERR client-id should be greater than 0");
const NOT_AN_AGE: CommandError =
    CommandError::Fixed("ERR maxage is not an integer or out of range");
const AGE_NOT_POSITIVE: CommandError = CommandError::Fixed("ERR maxage should be greater than 0");
const UNKNOWN_REASON: CommandError =
    CommandError::Fixed("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR");
const UNBLOCKED: CommandError =
    CommandError::Fixed("UNBLOCKED client unblocked via CLIENT UNBLOCK");

pub fn list(call: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let clients = match args.len() {
        2 => Filter::default().select(call),
        4 if args.is(2, "type") => {
            Filter { client_type: Some(ClientType::parse(args, 3)?), ..Filter::default() }
                .select(call)
        }
        4.. if args.is(2, "id") => {
            let ids = (3..args.len()).map(|index| args.int(index).or(Err(NOT_AN_ID)));
            let ids = ids.collect::<Result<Vec<_>>>()?;
            ids.into_iter().filter_map(|id| find(call, id)).collect()
        }
        _ => return Err(CommandError::Syntax),
    };
    reply.text(clients.iter().map(|client| listing::line(call, client)).collect::<String>());
    Ok(())
}

pub fn kill(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let victims;
    if args.len() == 3 {
        victims = Filter { address: Some(args.bytes(2)), ..Filter::default() }.select(call);
        if victims.is_empty() {
            return Err(NO_SUCH_CLIENT);
        }
        reply.ok();
    } else {
        victims = Filter::parse(call, args)?.select(call);
        reply.count(victims.len());
    }
    victims.iter().for_each(|victim| disconnect(call, db, victim));
    Ok(())
}

/// Closes a connection. The caller's own gets its reply first.
pub fn disconnect(call: &mut Call, db: &mut Keyspace, victim: &Client) {
    if victim.id == call.client.id {
        call.session.is_quitting = true;
        return;
    }
    // Its worker closes it some time after this step. From this step on it must not be listed,
    // read from, counted as a subscriber, or served an element that it was blocked for.
    let mut session = victim.session();
    session.is_quitting = true;
    session.subscriptions.write_off(db);
    call.server.hang_up(victim);
}

pub fn unblock(call: &mut Call, db: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let is_error = match args.len() {
        3 => false,
        4 if args.is(3, "timeout") => false,
        4 if args.is(3, "error") => true,
        4 => return Err(UNKNOWN_REASON),
        _ => return Err(CommandError::misused_subcommand("CLIENT", args.bytes(1))),
    };
    let id = args.int(2)?;
    if let Some(client) = find(call, id).filter(|client| client.is_waiting.load(Relaxed)) {
        call.server
            .engine
            .send(client.worker(), Message::EndWait(client.id, is_error.then_some(UNBLOCKED)));
        reply.flag(true);
        return Ok(());
    }
    let waiter = db.waiters().find(|waiter| client_of(waiter).id as i64 == id).cloned();
    reply.flag(waiter.is_some());
    if let Some(waiter) = waiter {
        db.unblock(&waiter);
        let client = client_of(&waiter);
        let mut last_word = Reply::new(client.session().protocol);
        insight::count_dismissal(call.server, &waiter, is_error.then_some(&UNBLOCKED));
        if is_error {
            last_word.error(&UNBLOCKED)
        } else {
            last_word.null_array()
        }
        call.server.engine.send(client.worker(), Message::Served(client.id, last_word.rope));
    }
    Ok(())
}

fn find(call: &Call, id: i64) -> Option<Arc<Client>> {
    Some(call.server.clients.get(&ClientId::try_from(id).ok()?)?.clone())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum ClientType {
    Normal,
    PubSub,
    Master,
    Replica,
}

impl ClientType {
    fn parse(args: &Args, index: usize) -> Result<Self> {
        let types = [
            ("normal", Self::Normal),
            ("pubsub", Self::PubSub),
            ("master", Self::Master),
            ("replica", Self::Replica),
            ("slave", Self::Replica),
        ];
        let named = types.into_iter().find(|(name, _)| args.is(index, name));
        named.map(|(_, client_type)| client_type).ok_or_else(|| {
            CommandError::quoting(&[b"ERR Unknown client type '", args.bytes(index), b"'"])
        })
    }

    fn of(call: &Call, client: &Client) -> Self {
        call.with_session(client, |session| match session.kind {
            Kind::Master => Self::Master,
            Kind::Replica => Self::Replica,
            Kind::Client if session.subscriptions.any() => Self::PubSub,
            Kind::Client => Self::Normal,
        })
    }
}

/// The default lets every connection pass.
#[derive(Default)]
struct Filter<'a> {
    id: Option<i64>,
    address: Option<&'a [u8]>,
    local_address: Option<&'a [u8]>,
    user: Option<&'a [u8]>,
    min_age_seconds: i64,
    client_type: Option<ClientType>,
    skips_caller: bool,
}

impl<'a> Filter<'a> {
    /// Reads the pairs of `CLIENT KILL`. Of a repeated filter, the last counts.
    fn parse(call: &Call, args: &Args<'a>) -> Result<Self> {
        let mut filter = Self { skips_caller: true, ..Self::default() };
        for index in (3..=args.len()).step_by(2) {
            let value = args.get(index).ok_or(CommandError::Syntax)?;
            let is = |name| args.is(index - 1, name);
            if is("id") {
                filter.id = Some(args.int(index).ok().filter(|&id| id > 0).ok_or(ID_NOT_POSITIVE)?);
            } else if is("maxage") {
                filter.min_age_seconds = args.int(index).or(Err(NOT_AN_AGE))?;
                if filter.min_age_seconds <= 0 {
                    return Err(AGE_NOT_POSITIVE);
                }
            } else if is("type") {
                filter.client_type = Some(ClientType::parse(args, index)?);
            } else if is("addr") {
                filter.address = Some(value);
            } else if is("laddr") {
                filter.local_address = Some(value);
            } else if is("skipme") {
                filter.skips_caller = switch(args, index, ["yes", "no"])?;
            } else if !is("user") {
                return Err(CommandError::Syntax);
            } else if call.server.acl.users().get(value).is_some() {
                filter.user = Some(value);
            } else {
                return Err(CommandError::quoting(&[b"ERR No such user '", value, b"'"]));
            }
        }
        Ok(filter)
    }

    /// The connections that pass, oldest first.
    fn select(&self, call: &Call) -> Vec<Arc<Client>> {
        let mut clients: Vec<_> = match self.id {
            Some(id) => find(call, id).into_iter().collect(),
            None => call.server.clients.iter().map(|client| client.clone()).collect(),
        };
        clients.retain(|client| {
            !(self.skips_caller && client.id == call.client.id)
                && self.client_type.is_none_or(|wanted| wanted == ClientType::of(call, client))
                && age_seconds(client, call.now) >= self.min_age_seconds
                && self.user.is_none_or(|wanted| {
                    call.with_session(client, |session| listing::user_name(session) == wanted)
                })
                && self.address.is_none_or(|wanted| wanted == client.address().as_bytes())
                && self
                    .local_address
                    .is_none_or(|wanted| wanted == client.local_address().as_bytes())
        });
        clients.sort_unstable_by_key(|client| client.id);
        clients
    }
}

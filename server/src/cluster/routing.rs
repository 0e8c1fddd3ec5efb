//! Which requests this node serves, and where it sends the others.
//!
//! Routes are among the rules, so a batch is routed and run under the same ones. Only for a slot that is being moved
//! does the answer depend on the keys, and then a step on their shard gives it.

use std::sync::Arc;

use tutti_core::cluster::{Endpoint, Owner, Routes};
use tutti_core::command::{Flag, Meta};
use tutti_core::event::Event;
use tutti_core::keyspace::Keyspace;
use tutti_core::pubsub::Scope;
use tutti_core::resp::{Args, Reply};
use tutti_core::slot::Slot;
use tutti_core::{CommandError, Result, effect};

use crate::client::{Client, client_of};
use crate::commands::Spec;
use crate::config::Config;
use crate::insight;
use crate::rules::Rules;
use crate::server::{Message, Server};

/// What a connection has said about how it wants to be served.
#[derive(Clone, Copy, Default)]
pub struct Manner {
    /// `ASKING` came before this command, or before its transaction.
    pub is_asking: bool,
    /// `READONLY`.
    pub reads_replicas: bool,
}

/// What one command, or one transaction, asks of a node.
#[derive(Clone, Copy, Default)]
pub struct Demand<'a> {
    /// None if it has no keys.
    pub slot: Option<Slot>,
    writes: bool,
    /// A shard channel has a slot, but is no key.
    first_key: Option<&'a [u8]>,
    has_other_keys: bool,
    /// `RESTORE-ASKING`.
    is_asking: bool,
    /// `MIGRATE` runs wherever its slot is being moved.
    moves_keys: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    CrossSlot,
    Unserved,
    Down,
    OnlyReads,
    TryAgain,
    /// With an index of the routes' nodes.
    Moved(Slot, u16),
    Ask(Slot, u16),
}

/// A slot on the move, so that serving a request depends on which of its keys are here.
#[derive(Clone, Copy)]
pub struct Transit {
    /// The answer if none is.
    if_all_missing: Refusal,
}

impl<'a> Demand<'a> {
    #[inline]
    pub fn of(spec: &Spec, args: &Args<'a>) -> Result<Self, Refusal> {
        let mut demand = Self::default();
        demand.add(spec, args).map(|()| demand)
    }

    pub fn to_write(key: &'a [u8]) -> Self {
        Self { slot: Some(Slot::of(key)), writes: true, first_key: Some(key), ..Self::default() }
    }

    #[inline]
    pub fn add(&mut self, spec: &Spec, args: &Args<'a>) -> Result<(), Refusal> {
        self.writes |= spec.has(Flag::Write);
        // A plain channel has a shard, but no slot as far as the cluster goes. Any channel can be left anywhere.
        if spec.meta.keys.is_empty() || spec.meta.name == "sunsubscribe" {
            return Ok(());
        }
        self.is_asking |= spec.has(Flag::Asking);
        self.moves_keys |= spec.meta.name == "migrate";
        let (mut spans_slots, has_keys) = (false, !spec.has(Flag::PubSub));
        spec.meta.for_each_key(args, |index, _| {
            let key = args.bytes(index);
            let slot = Slot::of(key);
            spans_slots |= *self.slot.get_or_insert(slot) != slot;
            self.has_other_keys |= has_keys && *self.first_key.get_or_insert(key) != key;
        });
        if spans_slots { Err(Refusal::CrossSlot) } else { Ok(()) }
    }

    /// Whether this node serves it, and on what condition.
    #[inline]
    pub fn judge(
        &self,
        routes: &Routes,
        config: &Config,
        manner: Manner,
    ) -> Result<Option<Transit>, Refusal> {
        let Some(slot) = self.slot else { return Ok(None) };
        let (owner, has_keys) = (routes.owners[slot.index()], self.first_key.is_some());
        match owner {
            Owner::Nobody => return Err(Refusal::Unserved),
            _ if !routes.is_down => {}
            _ if !has_keys && config.cluster_allow_pubsubshard_when_down => {}
            _ if !has_keys || !config.cluster_allow_reads_when_down => {
                return Err(Refusal::Down);
            }
            _ if self.writes => return Err(Refusal::OnlyReads),
            _ => {}
        }
        let is_importing = routes.importing.contains_key(&slot);
        let on_condition = |if_all_missing| Some(Transit { if_all_missing });
        match owner {
            Owner::Myself if has_keys && !self.moves_keys => Ok(routes
                .migrating
                .get(&slot)
                .and_then(|&node| on_condition(Refusal::Ask(slot, node)))),
            Owner::Myself | Owner::Nobody => Ok(None),
            _ if is_importing && self.moves_keys => Ok(None),
            _ if is_importing && (manner.is_asking || self.is_asking) => {
                Ok(on_condition(Refusal::TryAgain).filter(|_| self.has_other_keys))
            }
            Owner::MyMaster(_) if !self.writes && (manner.reads_replicas || !has_keys) => Ok(None),
            Owner::MyMaster(node) | Owner::Other(node) => Err(Refusal::Moved(slot, node)),
        }
    }
}

/// Whether a command with one key is served whatever else holds. It is a shortcut for [`Demand::judge`].
#[inline(always)]
pub fn is_plainly_served(routes: &Routes, slot: Slot, spec: &Spec, manner: Manner) -> bool {
    !routes.is_down
        && match routes.owners[slot.index()] {
            Owner::Myself => !routes.migrating.contains_key(&slot),
            Owner::MyMaster(_) => manner.reads_replicas && !spec.has(Flag::Write),
            Owner::Nobody | Owner::Other(_) => false,
        }
}

impl Transit {
    pub fn check<'a>(
        self,
        db: &Keyspace,
        commands: impl IntoIterator<Item = (&'a Meta, Args<'a>)>,
    ) -> Result<(), Refusal> {
        let (mut is_any_here, mut is_any_missing) = (false, false);
        for (meta, args) in
            commands.into_iter().filter(|(meta, _)| !meta.flags.contains(&Flag::PubSub))
        {
            meta.for_each_key(&args, |index, _| match db.peek(args.bytes(index)) {
                Some(_) => is_any_here = true,
                None => is_any_missing = true,
            });
        }
        match (is_any_missing, is_any_here) {
            (false, _) => Ok(()),
            (true, true) => Err(Refusal::TryAgain),
            (true, false) => Err(self.if_all_missing),
        }
    }
}

impl Refusal {
    /// A client is sent to the port of the kind that it came by.
    #[cold]
    pub fn to_error(self, routes: &Routes, client: &Client) -> CommandError {
        let redirect = |word, slot: Slot, node: u16| {
            let Endpoint { host, port, tls_port } = &routes.nodes[usize::from(node)];
            let port = if client.tls.is_some() { tls_port } else { port };
            CommandError::formatted(format_args!("{word} {} {host}:{port}", slot.index()))
        };
        CommandError::Fixed(match self {
            Self::CrossSlot => "CROSSSLOT Keys in request don't hash to the same slot",
            Self::Unserved => "CLUSTERDOWN Hash slot not served",
            Self::Down => "CLUSTERDOWN The cluster is down",
            Self::OnlyReads => "CLUSTERDOWN The cluster is down and only accepts read commands",
            Self::TryAgain => "TRYAGAIN Multiple keys request during rehashing of slot",
            Self::Moved(slot, node) => return redirect("MOVED", slot, node),
            Self::Ask(slot, node) => return redirect("ASK", slot, node),
        })
    }

    /// A script cannot be sent elsewhere once it runs.
    pub fn in_script(self, spec: &Spec) -> CommandError {
        let name = spec.meta.name;
        CommandError::Fixed(match self {
            Self::CrossSlot => {
                let rest = "in script attempted to access keys that don't hash to the same slot";
                return CommandError::formatted(format_args!("ERR Command '{name}' {rest}"));
            }
            Self::TryAgain => {
                let why = "undeclared keys were accessed during rehashing of the slot";
                return CommandError::formatted(format_args!(
                    "ERR Unable to execute command '{name}' in script because {why}"
                ));
            }
            Self::Unserved => "ERR Script attempted to access a slot not served",
            Self::Down => "ERR Script attempted to execute a command while the cluster is down",
            Self::OnlyReads => {
                "ERR Script attempted to execute a write command while the cluster is down and readonly"
            }
            Self::Moved(..) | Self::Ask(..) => {
                "ERR Script attempted to access a non local key in a cluster node"
            }
        })
    }
}

/// Whether the subscribers of a shard channel may stay.
pub fn keeps_channel(routes: &Routes, channel: &[u8]) -> bool {
    matches!(routes.owners[Slot::of(channel).index()], Owner::Myself | Owner::MyMaster(_))
}

/// Puts routes in force, and sends away the clients that wait or listen where this node serves no more. Only an
/// exclusive step may call this.
pub fn adopt(server: &Server, db: &mut Keyspace, routes: Routes) {
    let (routes, old) = (Arc::new(routes), server.rules());
    server.set_rules(Rules { routes: Some(routes.clone()), ..Rules::clone(&old) });
    for waiter in db.waiters().cloned().collect::<Vec<_>>() {
        let (args, client) = (waiter.args(), client_of(&waiter));
        let spec = server.registry.named(&args).expect("it ran before");
        // It was let in once, so whatever it had to say for that, it said.
        let manner = Manner { is_asking: true, reads_replicas: true };
        let verdict =
            Demand::of(spec, &args).and_then(|demand| demand.judge(&routes, &old.config, manner));
        if let Err(refusal) = verdict
            && db.unblock(&waiter)
        {
            let (error, mut last_word) = (refusal.to_error(&routes, client), Reply::default());
            last_word.error(&error);
            insight::count_dismissal(server, &waiter, Some(&error));
            server.engine.send(client.worker(), Message::Served(client.id, last_word.rope));
        }
    }
    let mut channels =
        db.shards().flat_map(|shard| shard.subscribers.channels(Scope::ShardChannel));
    if channels.any(|channel| !keeps_channel(&routes, channel)) {
        (0..server.workers.len())
            .for_each(|worker| server.engine.send(worker, Message::ChannelsMoved));
    }
}

/// Deletes the keys of slots that another node has taken. Only an exclusive step may call this.
pub fn drop_slots(db: &mut Keyspace, slots: impl IntoIterator<Item = Slot>) {
    for slot in slots {
        for key in db.keys_in_slot(slot).map(Vec::from).collect::<Vec<_>>() {
            let mut entry = db.entry(&key, Event::Del);
            if entry.remove()
                && let Some(mut effects) = entry.effects()
            {
                effects.report_aside(effect!["DEL", &key]);
            }
        }
    }
}

/// Hands a message that came over the bus to this node's subscribers. Any thread may call this.
pub fn deliver(server: &Server, scope: Scope, channel: Vec<u8>, payload: Vec<u8>) {
    // With every shard, so that messages to different channels keep their order.
    let publish = move |db: &mut Keyspace| _ = db.publish(scope, &channel, &payload);
    server.engine.send(0, Message::JointChore(Box::new(publish)));
}

//! What a worker does while it has every shard and nothing else runs.

use std::sync::atomic::Ordering::Relaxed;

use tutti_core::Millis;
use tutti_core::keyspace::{Keyspace, Lent};
use tutti_core::resp::Reply;
use tutti_core::slot::Slot;

use super::connection::State;
use super::connections::Connections;
use crate::batch::{Recipient, untied_slots};
use crate::commands::{Action, Call};
use crate::rules::Rules;
use crate::server::{Message, Server};

pub enum Errand {
    /// Runs the connection's next command, or ties its slots.
    Command(Recipient),
    UntieStaleSlots,
}

pub struct ExclusiveStep<'a> {
    pub server: &'static Server,
    pub connections: &'a mut Connections,
    pub shards: &'a mut Lent,
    pub now: Millis,
}

impl ExclusiveStep<'_> {
    pub fn run(&mut self, errand: Errand) {
        let rules = self.server.rules();
        match errand {
            Errand::Command(recipient) => self.run_command(recipient, &rules),
            Errand::UntieStaleSlots => {
                for waiter in Keyspace::new(self.shards, &rules.settings, self.now).waiters() {
                    let args = waiter.args();
                    let spec = self.server.registry.get(args.bytes(0)).expect("it ran before");
                    spec.meta.for_each_key(&args, |index, _| {
                        _ = rules.ties.renew(Slot::of(args.bytes(index)))
                    });
                }
                let ties = rules.ties.without_stale(self.shards.len());
                self.server.set_rules(Rules { ties, ..Rules::clone(&rules) });
            }
        }
    }

    fn run_command(&mut self, recipient: Recipient, rules: &Rules) {
        let Some(connection) = self.connections.touch(recipient) else { return };
        let State::Exclusive(request) = std::mem::replace(&mut connection.state, State::Open)
        else {
            unreachable!("only its step ends a connection's wait");
        };
        let (server, args) = (self.server, request.args());
        let (spec, action) =
            server.registry.resolve(&args).expect("it was resolved when it was read");
        let Action::Exclusive(handler) = action else {
            let ties =
                rules.ties.with(untied_slots(&args, &spec.meta, &rules.ties), self.shards.len());
            server.set_rules(Rules { ties, ..rules.clone() });
            (connection.held_over, connection.has_input) = (Some(request), true);
            return self.connections.set_state(recipient, State::Open);
        };

        let client = connection.client.clone();
        let session = &mut *client.session();
        let mut db = Keyspace::new(self.shards, &rules.settings, self.now);
        db.act_for(session.db, session.touch);
        let mut reply = Reply::new(session.protocol);
        let mut call = Call { server, rules, client: &client, session, now: self.now };
        if let Err(error) = handler(&mut call, &mut db, &args, &mut reply) {
            db.fail(&mut reply, 0, &error);
        }
        let mut served = Vec::new();
        db.serve_blocked(&mut served);
        served
            .into_iter()
            .map(Message::served)
            .for_each(|(worker, message)| server.engine.send(worker, message));
        db.shards_mut().for_each(|shard| server.reclaimer.take_from(shard));

        session.commands += 1;
        server.workers[client.worker].commands.fetch_add(1, Relaxed);
        connection.is_muted = session.mutes_reply();
        self.connections.resume_with(recipient, &reply.rope);
        if session.is_quitting {
            self.connections.set_state(recipient, State::Finished);
        }
    }
}

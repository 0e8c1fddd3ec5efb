//! The steps that a worker's next batch has without any request: expiry, chores, and tidying up after connections.

use std::sync::Arc;

use tutti_core::keyspace::Watch;

use super::connections::Connections;
use crate::admission::Hold;
use crate::batch::{Batch, Recipient};
use crate::client::Client;
use crate::commands::subscriptions;
use crate::insight::latency::Event;
use crate::router::Router;
use crate::server::Chore;
use crate::slow_scripts::Pace;

#[derive(Default)]
pub struct Housekeeping {
    sweep: Sweeping,
    pub chores: Vec<Chore>,
    pub joint_chores: Vec<Chore>,
    /// Those that may listen to a shard channel which has moved.
    pub subscribers_to_review: Vec<Recipient>,
    /// They are no reason for a batch, and wait for one.
    stale_watches: Vec<Arc<Watch>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Sweeping {
    #[default]
    Resting,
    Due,
    InFlight,
}

impl Housekeeping {
    #[inline]
    pub fn has_work(&self, Connections { to_unblock, closed, .. }: &Connections) -> bool {
        let is_done = self.chores.is_empty()
            && self.joint_chores.is_empty()
            && self.subscribers_to_review.is_empty();
        !(is_done && to_unblock.is_empty() && closed.is_empty()) || self.sweep == Sweeping::Due
    }

    pub fn tick(&mut self) {
        if self.sweep == Sweeping::Resting {
            self.sweep = Sweeping::Due;
        }
    }

    /// Takes on what a batch that has retired leaves to do.
    #[inline]
    pub fn follow(&mut self, batch: &mut Batch) {
        if let Some(is_behind) = batch.is_sweep_behind() {
            self.sweep = if is_behind { Sweeping::Due } else { Sweeping::Resting };
        }
        self.stale_watches.append(&mut batch.stale_watches);
    }

    #[inline]
    pub fn place(&mut self, shard: usize, batch: &mut Batch, connections: &mut Connections) {
        if self.has_work(connections) || !self.stale_watches.is_empty() {
            self.place_all(shard, batch, connections);
        }
    }

    fn place_all(&mut self, shard: usize, batch: &mut Batch, connections: &mut Connections) {
        if self.sweep == Sweeping::Due {
            self.sweep = Sweeping::Resting;
            if batch.rules.expires_actively
                && batch.rules.hold_at(connections.now) == Hold::Nothing
                && !connections.server.persistence.log.is_congested()
            {
                self.sweep = Sweeping::InFlight;
                batch.place_sweep(shard);
            }
        }
        self.chores.drain(..).for_each(|chore| batch.place_chore(shard, chore, Event::Chore));
        self.joint_chores.drain(..).for_each(|chore| batch.place_joint_chore(chore, Event::Chore));
        self.stale_watches.drain(..).for_each(|watch| batch.place_unwatch(watch));
        while let Some((recipient, waiter)) = connections.to_unblock.pop() {
            batch.place_unblock(recipient, waiter);
            if let Some(connection) = connections.touch(recipient) {
                connection.shares.push_back(None);
            }
        }
        while let Some((recipient, client)) = connections.closed.pop() {
            route_unasked(batch, connections, recipient, &client, |router| router.release_all());
        }
        while let Some(recipient) = self.subscribers_to_review.pop() {
            if let Some(client) = connections.touch(recipient).map(|it| it.client.clone())
                && route_unasked(
                    batch,
                    connections,
                    recipient,
                    &client,
                    subscriptions::leave_moved_channels,
                )
                && let Some(connection) = connections.touch(recipient)
            {
                connection.shares.push_back(None);
                connection.is_subscriber = client.session().is_subscriber();
            }
        }
    }
}

/// Gives a connection a share that it sent nothing for. Returns whether there is anything in it.
fn route_unasked(
    batch: &mut Batch,
    &Connections { server, now, .. }: &Connections,
    recipient: Recipient,
    client: &Arc<Client>,
    work: fn(&mut Router),
) -> bool {
    let (requests, session, pace) = (&mut Default::default(), &mut client.session(), Pace::Normal);
    batch.begin(recipient);
    work(&mut Router { server, batch, requests, client, session, now, pace, alone: None });
    batch.end()
}

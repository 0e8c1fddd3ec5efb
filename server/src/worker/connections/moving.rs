//! Passing a connection to another worker, as the [crew](crate::crew) has it.
//!
//! Invariant: it moves only between requests, with no reply owed and nothing that its worker delivers to it. So no
//! batch and no notice ever names it on the wrong worker.

use std::sync::atomic::Ordering::Relaxed;

use super::Connections;
use crate::driver::{Driver, Release};
use crate::server::Message;
use crate::worker::connection::{Connection, State};

/// A connection on its way.
pub struct Traveller {
    connection: Connection,
    tls: Option<Box<rustls::Connection>>,
}

impl Connection {
    /// It is asked when a request has arrived, so idle connections are never moved.
    #[cold]
    pub fn may_move(&self) -> bool {
        self.is_movable
            && !(self.has_messages || self.awaits_log || self.peer_has_ended)
            && self.shares.is_empty()
            && self.refused_shares == 0
            && self.outbox.unsent_bytes() == 0
            && self.client.session().is_self_contained()
    }
}

impl Connections {
    /// Sends off those in [`State::Moving`] that the driver can let go of. It has stopped reading from them.
    pub(super) fn send_off(&mut self, driver: &mut dyn Driver) {
        for recipient in std::mem::take(&mut self.moving) {
            let connection = self.by_token[recipient.token].as_ref();
            let is_moving =
                |it: &&Connection| it.id == recipient.id && matches!(it.state, State::Moving);
            let Some(client) = connection.filter(is_moving).map(|it| it.client.clone()) else {
                continue;
            };
            let (mut place, worker) = (client.place(), self.server.crew.place_of(client.home));
            // Since it was found fit to move, another client may have named it as the one to tell of stale keys.
            let released =
                if place.is_fixed { Release::Never } else { driver.release(recipient.token) };
            match released {
                Release::NotYet => self.moving.push(recipient),
                Release::Never => {
                    self.touch_token(recipient.token).is_movable = false;
                    self.set_state(recipient, State::Open);
                }
                Release::Done(tls) => {
                    let connection = self.by_token[recipient.token].take().expect("it is open");
                    self.tokens.remove(&client.id);
                    self.stats.clients.fetch_sub(1, Relaxed);
                    self.server.workers[worker].clients.fetch_add(1, Relaxed);
                    // Under the lock, so that all that is sent to its new worker comes after this.
                    place.worker = worker;
                    let traveller = Traveller { connection, tls };
                    self.server.engine.send(worker, Message::Arrive(Box::new(traveller)));
                }
            }
        }
    }

    pub fn take_in(
        &mut self,
        Traveller { mut connection, tls }: Traveller,
        driver: &mut dyn Driver,
    ) {
        (connection.state, connection.is_reading) = (State::Open, true);
        if let Some(token) = self.open(connection, tls.map(|session| Ok(*session)), driver) {
            self.queue_if_ready(token);
        }
    }
}

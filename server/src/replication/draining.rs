//! Holding writes until replicas have all the others: for `FAILOVER`, a shutdown, or a cluster's manual failover.
//!
//! Invariant: meanwhile nothing joins the stream, not even a ping, so a replica that has caught up stays so.

use std::sync::atomic::Ordering::Relaxed;

use tutti_core::keyspace::Keyspace;
use tutti_core::replication::{Phase, Replica, Source};
use tutti_core::{CommandError, Millis, Result};

use super::{Attachment, Role, lock, set_master};
use crate::config::Address;
use crate::persistence::{self, Farewell};
use crate::rules::Rules;
use crate::server::{Server, now};

#[derive(Default)]
pub(super) struct Drains {
    failover: Option<Failover>,
    /// With when it stops waiting.
    shutdown: Option<(Farewell, Millis)>,
    cluster_until: Millis,
}

#[derive(Clone)]
pub struct Failover {
    /// None takes the first replica that catches up.
    pub target: Option<Address>,
    pub deadline: Option<Millis>,
    /// Whether the target takes over at the deadline, however far it has got.
    pub is_forced: bool,
}

/// Makes writes wait until a moment, for the cluster. Only an exclusive step may call this, like the rest here.
pub fn hold_writes(server: &Server, until: Millis) {
    lock(&server.replication.drains).cluster_until = until;
    apply_holds(server);
}

pub(super) fn apply_holds(server: &Server) {
    let (replication, rules) = (&server.replication, server.rules());
    let drains = lock(&replication.drains);
    let is_draining = drains.failover.is_some() || drains.shutdown.is_some();
    let writes_wait_until = if is_draining { Millis::MAX } else { drains.cluster_until };
    replication.is_draining.store(is_draining, Relaxed);
    replication.with_source(|source| {
        if writes_wait_until > now() {
            source.ask_for_acknowledgement(source.offset(), now());
        }
        source.silent_until =
            if rules.role == Role::Replica { Millis::MAX } else { writes_wait_until };
    });
    server.set_rules(Rules { writes_wait_until, ..Rules::clone(&rules) });
    server.release_held();
    replication.announce();
}

/// As `INFO` has it.
pub fn failover_state(server: &Server) -> &'static str {
    match (&lock(&server.replication.drains).failover, server.rules().role) {
        (None, _) => "no-failover",
        (Some(_), Role::Master { .. }) => "waiting-for-sync",
        (Some(_), Role::Replica) => "failover-in-progress",
    }
}

impl super::Replication {
    pub fn is_failing_over(&self) -> bool {
        lock(&self.drains).failover.is_some()
    }

    pub fn is_shutting_down(&self) -> bool {
        self.shutdown_deadline().is_some()
    }

    pub fn shutdown_deadline(&self) -> Option<Millis> {
        lock(&self.drains).shutdown.map(|(_, deadline)| deadline)
    }
}

pub fn begin_failover(server: &Server, failover: Failover) -> Result {
    let phase_of_target = |source: &mut Source<Attachment>| {
        let mut replicas = source.replicas().iter();
        replicas.find(|replica| failover.admits(replica)).map(|replica| replica.phase)
    };
    let refusal = match server.replication.with_source(phase_of_target) {
        None => "ERR FAILOVER target HOST and PORT is not a replica.",
        Some(Phase::AwaitingSnapshot | Phase::Transferring) if failover.target.is_some() => {
            "ERR FAILOVER target replica is not online."
        }
        Some(_) => {
            lock(&server.replication.drains).failover = Some(failover);
            apply_holds(server);
            return Ok(());
        }
    };
    Err(CommandError::Fixed(refusal))
}

/// Makes the server a master again. Returns whether there was a failover.
pub fn abort_failover(server: &Server, why: &str) -> bool {
    let was_running = end_failover(server);
    if was_running {
        tracing::warn!("The failover is given up: {why}");
        set_master(server, None);
    }
    was_running
}

pub(super) fn end_failover(server: &Server) -> bool {
    let failover = lock(&server.replication.drains).failover.take();
    failover.inspect(|_| apply_holds(server)).is_some()
}

/// Shuts down, once replicas have caught up. If this returns, the server either waits for them or has failed.
pub fn shut_down(server: &Server, db: &mut Keyspace, farewell: Farewell) {
    let patience = if farewell.is_urgent { 0 } else { server.rules().config.shutdown_timeout };
    let deadline = now() + 1000 * patience as Millis;
    lock(&server.replication.drains).shutdown = Some((farewell, deadline));
    let must_wait = server.replication.with_source(|source| {
        let must_wait = patience > 0 && lagging(source).next().is_some();
        if !must_wait {
            // Even a request for acknowledgements would leave them behind.
            source.silent_until = Millis::MAX;
        }
        must_wait
    });
    if must_wait {
        tracing::info!("Waiting for replicas before shutting down");
    }
    apply_holds(server);
    advance_shutdown(server, db);
}

/// Returns whether one was waiting.
pub fn abort_shutdown(server: &Server) -> bool {
    let shutdown = lock(&server.replication.drains).shutdown.take();
    shutdown.inspect(|_| apply_holds(server)).is_some()
}

/// Has a worker look whether the wait is over. Any thread may call this.
pub(super) fn go_on(server: &'static Server) {
    if server.replication.is_draining.load(Relaxed) {
        server.exclusively(move |db| {
            advance_shutdown(server, db);
            advance_failover(server);
        });
    }
}

fn advance_shutdown(server: &Server, db: &mut Keyspace) {
    let Some((farewell, deadline)) = lock(&server.replication.drains).shutdown else { return };
    let behind: Vec<_> = server
        .replication
        .with_source(|source| lagging(source).map(|it| it.link.to_string()).collect());
    if behind.is_empty() || now() >= deadline {
        behind.iter().for_each(|replica| tracing::warn!("Replica {replica} has not caught up"));
        persistence::shut_down(server, db, farewell);
        abort_shutdown(server);
    }
}

fn advance_failover(server: &Server) {
    let failover = lock(&server.replication.drains).failover.clone();
    let Some(failover) = failover.filter(|_| server.rules().config.replicaof.is_none()) else {
        return;
    };
    let ready = server.replication.with_source(|source| {
        let mut replicas =
            source.replicas().iter().filter(|it| it.applied >= Some(source.offset()));
        replicas.find(|replica| failover.admits(replica)).map(|replica| replica.link.address())
    });
    let is_overdue = failover.deadline.is_some_and(|deadline| now() >= deadline);
    match ready.or(failover.target.filter(|_| is_overdue && failover.is_forced)) {
        Some(heir) => set_master(server, Some(heir)),
        None if is_overdue => _ = abort_failover(server, "no replica caught up in time"),
        None => {}
    }
}

impl Failover {
    fn admits(&self, replica: &Replica<Attachment>) -> bool {
        self.target.as_ref().is_none_or(|target| target.is(&replica.link.address()))
    }
}

/// One that came with `SYNC` never acknowledges, so all that can be known of it is what it was sent.
fn lagging(source: &Source<Attachment>) -> impl Iterator<Item = &Replica<Attachment>> {
    let reached =
        |it: &Replica<Attachment>| if it.link.acknowledges { it.applied } else { it.sent };
    let following = source.replicas().iter().filter(|replica| !replica.link.wishes.skips_stream);
    following.filter(move |replica| reached(replica) < Some(source.offset()))
}

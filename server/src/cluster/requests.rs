//! Holding a connection's requests against the [routes](super::routing), as they are routed.

use tutti_core::Result;
use tutti_core::cluster::Routes;
use tutti_core::keyspace::Keyspace;
use tutti_core::resp::{Args, Request};

use super::routing::{Demand, Refusal, Transit};
use crate::batch::{Flow, KeyCheck};
use crate::client::Kind;
use crate::commands::{Action, Spec};
use crate::router::Router;

/// Those that the connection is subject to: none outside a cluster, and none for the master.
#[inline(always)]
pub fn routes<'a>(router: &'a Router) -> Option<&'a Routes> {
    router.batch.rules.routes.as_deref().filter(|_| router.session.kind != Kind::Master)
}

/// Refuses a command that another node must serve.
#[inline(always)]
pub fn locate(router: &Router, spec: &Spec, args: &Args) -> Result<Option<Transit>> {
    routes(router).map_or(Ok(None), |routes| judge(router, routes, Demand::of(spec, args)))
}

fn judge(
    router: &Router,
    routes: &Routes,
    demand: Result<Demand, Refusal>,
) -> Result<Option<Transit>> {
    let verdict =
        demand.and_then(|it| it.judge(routes, &router.batch.rules.config, router.session.manner));
    verdict.map_err(|refusal| refusal.to_error(routes, router.client))
}

/// Routes a command whose slot is being moved, behind a look at its keys.
#[cold]
pub fn route_in_transit(
    router: &mut Router,
    request: Request,
    (spec, action): (&'static Spec, Action),
    transit: Transit,
) -> Result<Flow> {
    let args = router.requests.args(request);
    if let (Some(shards), Some(routes)) = (&mut router.alone, &router.batch.rules.routes) {
        let db = Keyspace::new(shards, &router.batch.rules.settings, router.now);
        transit
            .check(&db, [(&spec.meta, args)])
            .map_err(|it| it.to_error(routes, router.client))?;
        return router.route(request, spec, action);
    }
    // A step that is skipped cannot undo what routing did to the session.
    if !matches!(action, Action::Data(_) | Action::Planned(_)) {
        return Ok(Flow::Exclusive);
    }
    router.batch.begin_transaction(true);
    let check = KeyCheck {
        transit,
        spec,
        client: router.client.clone(),
        rules: router.batch.rules.clone(),
    };
    router.batch.place_key_check(&args, request, check, router.session);
    let flow = router.route(request, spec, action).unwrap_or_else(|error| {
        router.refuse(&error);
        Flow::Go
    });
    router.batch.end_transaction();
    router.batch.end_guard();
    Ok(flow)
}

/// As [`locate`] does for one command, for all that are queued.
#[inline]
pub fn judge_transaction(router: &Router) -> Result<Option<Transit>> {
    let Some(routes) = routes(router) else { return Ok(None) };
    let (mut demand, transaction) = (Demand::default(), &router.session.transaction);
    let added = transaction.queued().try_for_each(|(spec, _, args)| demand.add(spec, &args));
    judge(router, routes, added.map(|()| demand))
}

/// Whether this node serves all the queued commands. None if only an exclusive step can tell.
#[inline]
pub fn locate_transaction(router: &mut Router) -> Option<Result> {
    let transit = match judge_transaction(router) {
        Ok(Some(transit)) => transit,
        verdict => return Some(verdict.map(drop)),
    };
    let (rules, transaction) = (&router.batch.rules, &router.session.transaction);
    let (db, routes) = (
        Keyspace::new(router.alone.as_mut()?, &rules.settings, router.now),
        rules.routes.as_ref()?,
    );
    let checked =
        transit.check(&db, transaction.queued().map(|(spec, _, args)| (&spec.meta, args)));
    Some(checked.map_err(|refusal| refusal.to_error(routes, router.client)))
}

//! `LATENCY`: the pauses that passed a threshold, and how long each command takes.

use std::collections::BTreeMap;

use tutti_core::command::Arity;

use super::prelude::*;
use super::{Action, ExclusiveHandler};
use crate::insight::latency::{Events, History};

/// The rows of a graph.
const HEIGHT: i64 = 4;
/// Its columns, each a sample.
const WIDTH: usize = 80;
/// The end of a histogram's first bucket, in nanoseconds. Each further one ends twice as late.
const FIRST_BUCKET: u64 = 1024;

const fn report(name: &'static str, arity: Arity, run: ExclusiveHandler) -> Command<Action> {
    Command::new(name, arity, Exclusive(run)).flags(FOR_ADMINS).tips(&[
        "nondeterministic_output",
        "request_policy:all_nodes",
        "response_policy:special",
    ])
}

pub const FAMILY: Family = Family {
    group: "server",
    acl: &[],
    commands: &[
        Command::container("latency").docs("2.8.13", "Tells of pauses and of commands' times."),
        report("latency|doctor", Exactly(2), doctor)
            .docs("2.8.13", "Sums up the pauses in words, with advice."),
        report("latency|graph", Exactly(3), graph)
            .syntax("event")
            .docs("2.8.13", "Draws the pauses of one kind."),
        report("latency|histogram", AtLeast(2), histogram)
            .syntax("[command...]")
            .docs("7.0.0", "Counts the calls of commands by how long they took."),
        report("latency|history", Exactly(3), history)
            .syntax("event")
            .docs("2.8.13", "Lists the pauses of one kind."),
        report("latency|latest", Exactly(2), latest)
            .docs("2.8.13", "Gives the last and the longest pause of each kind."),
        Command::new("latency|reset", AtLeast(2), Exclusive(reset))
            .flags(FOR_ADMINS)
            .tips(&["request_policy:all_nodes", "response_policy:agg_sum"])
            .syntax("[event...]")
            .docs("2.8.13", "Forgets the pauses of these kinds, or of all."),
    ],
};

fn find<'a>(events: &'a Events, name: &[u8]) -> Option<&'a History> {
    events.iter().find(|(event, _)| event.name().as_bytes() == name).map(|(_, history)| history)
}

fn latest(call: &mut Call, _: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    let events = call.server.insight.events.lock();
    reply.array(events.len());
    for (event, history) in events.iter() {
        let last = history.samples.back().expect("a history starts with a sample");
        reply.array(4);
        reply.bulk(event.name());
        reply.int(last.at_seconds);
        reply.int(last.millis);
        reply.int(history.longest_millis);
    }
    Ok(())
}

fn history(call: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let events = call.server.insight.events.lock();
    let samples = find(&events, args.bytes(2)).map(|history| &history.samples);
    reply.array(samples.map_or(0, |samples| samples.len()));
    for sample in samples.into_iter().flatten() {
        reply.array(2);
        reply.int(sample.at_seconds);
        reply.int(sample.millis);
    }
    Ok(())
}

fn reset(call: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let mut events = call.server.insight.events.lock();
    let before = events.len();
    let is_named = |name: &str| args.len() == 2 || args.from(2).any(|it| it == name.as_bytes());
    events.retain(|event, _| !is_named(event.name()));
    reply.count(before - events.len());
    Ok(())
}

fn graph(call: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (events, name) = (call.server.insight.events.lock(), args.bytes(2));
    let History { samples, longest_millis } = find(&events, name).ok_or_else(|| {
        CommandError::quoting(&[b"ERR No samples available for event '", name, b"'"])
    })?;
    let drawn = || samples.range(samples.len().saturating_sub(WIDTH)..);
    let millis = || drawn().map(|sample| sample.millis);
    let (low, high) = (millis().min().unwrap_or(0), millis().max().unwrap_or(0));
    let mut lines = vec![format!(
        "{} - high {high} ms, low {low} ms (all time high {longest_millis} ms)",
        String::from_utf8_lossy(name)
    )];
    for row in (0..HEIGHT).rev() {
        let mark = |millis| if millis * HEIGHT > high * row { '#' } else { ' ' };
        lines.push(millis().map(mark).collect());
    }
    let age = drawn().next().map_or(0, |first| call.now / 1000 - first.at_seconds);
    lines.push(format!("A column for each second with a pause, the first {age} s ago.\n"));
    reply.text(lines.join("\n"));
    Ok(())
}

fn doctor(call: &mut Call, _: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    let events = call.server.insight.events.lock();
    let mut text = match call.rules.config.latency_monitor_threshold {
        0 => "Pauses are not being recorded. Set latency-monitor-threshold to some milliseconds.\n"
            .into(),
        threshold if events.is_empty() => format!("No pause has reached {threshold} ms.\n"),
        threshold => format!("Pauses of {threshold} ms and more are being recorded.\n"),
    };
    for (event, History { samples, longest_millis }) in events.iter() {
        let mean = samples.iter().map(|sample| sample.millis).sum::<i64>() / samples.len() as i64;
        text += &format!(
            "\n{}: {} latency spikes, {mean} ms on average and {longest_millis} ms at worst.\n{}\n",
            event.name(),
            samples.len(),
            event.advice(),
        );
    }
    reply.text(text);
    Ok(())
}

fn histogram(call: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let (registry, totals) = (&call.server.registry, call.server.insight.sum());
    let asked: Vec<_> = args.from(2).map(<[u8]>::to_ascii_lowercase).collect();
    let named = asked.iter().filter_map(|name| registry.declared_as(name));
    let specs = named.flat_map(|spec| spec.with_subcommands());
    let histograms: BTreeMap<_, _> = specs
        .chain(registry.all().filter(|_| asked.is_empty()))
        .filter_map(|spec| Some((spec.meta.name, totals.get(spec)?.histogram.as_ref()?)))
        .collect();
    let mut histograms: Vec<_> = histograms.into_iter().collect();
    histograms.sort_by_cached_key(|(name, _)| asked.iter().position(|it| it == name.as_bytes()));
    reply.map(histograms.len());
    for (name, histogram) in histograms {
        reply.bulk(name);
        reply.map(2);
        reply.bulk("calls");
        reply.int(histogram.len() as i64);
        reply.bulk("histogram_usec");
        let buckets = histogram.iter_log(FIRST_BUCKET, 2.0);
        let buckets: Vec<_> = buckets.filter(|it| it.count_since_last_iteration() > 0).collect();
        reply.map(buckets.len());
        let mut calls = 0;
        for bucket in buckets {
            calls += bucket.count_since_last_iteration();
            reply.int((bucket.value_iterated_to() / 1000) as i64);
            reply.int(calls as i64);
        }
    }
    Ok(())
}

//! `HOTKEYS`: a survey of the keys that take the most time or traffic.

use std::ops::RangeInclusive;

use tutti_core::CommandError::Fixed;
use tutti_core::command::Flag;
use tutti_core::slot::SLOT_COUNT;

use super::prelude::*;
use crate::insight::hotkeys::{Moment, Ranking, Survey, SurveyTotals};

const FLAGS: &[Flag] = &[Admin, NoScript];
const TIPS: &[&str] = &["request_policy:special"];
const DEFAULT_COUNT: usize = 10;

pub const FAMILY: Family = Family {
    group: "server",
    acl: &[],
    commands: &[
        Command::container("hotkeys").docs("8.6.0", "Finds the keys that cost the most."),
        Command::new("hotkeys|start", AtLeast(2), Exclusive(start))
            .flags(FLAGS)
            .tips(TIPS)
            .syntax(
                "METRICS count:int [CPU] [NET] [COUNT k:int] [DURATION seconds:int] [SAMPLE ratio:int]",
            )
            .docs("8.6.0", "Starts ranking keys by their commands' time or traffic."),
        Command::new("hotkeys|stop", Exactly(2), Exclusive(stop))
            .flags(FLAGS)
            .tips(TIPS)
            .docs("8.6.0", "Stops ranking keys, and keeps the result."),
        Command::new("hotkeys|get", Exactly(2), Exclusive(get))
            .flags(FLAGS)
            .tips(&["nondeterministic_output", "request_policy:special", "response_policy:special"])
            .docs("8.6.0", "Gives the ranking so far."),
        Command::new("hotkeys|reset", Exactly(2), Exclusive(reset))
            .flags(FLAGS)
            .tips(TIPS)
            .docs("8.6.0", "Drops a ranking that has stopped."),
    ],
};

fn start(call: &mut Call, _: &mut Keyspace, args: &Args, reply: &mut Reply) -> Result {
    let hotkeys = &call.server.insight.hotkeys;
    if hotkeys.is_tracking() {
        return Err(Fixed("ERR hotkey tracking session already in progress"));
    }
    if args.len() < 4 || !args.is(2, "metrics") {
        return Err(Fixed("ERR METRICS parameter is required"));
    }
    let number = |index, range: RangeInclusive<i64>, complaint| {
        args.int_in(index, range).or(Err(Fixed(complaint)))
    };
    let end = 4 + number(3, 1..=2, "ERR METRICS count must be > 0 and <= 2")? as usize;
    if end > args.len() {
        return Err(Fixed("ERR METRICS count does not match number of metric types provided"));
    }
    let ranking = |metric| match (4..end).filter(|&index| args.is(index, metric)).count() {
        0 => Ok(None),
        1 => Ok(Some(Ranking::default())),
        _ => Err(CommandError::formatted(format_args!(
            "ERR METRICS {metric} defined more than once!"
        ))),
    };
    let mut survey = Survey {
        count: DEFAULT_COUNT,
        sample_ratio: 1,
        by_time: ranking("CPU")?,
        by_bytes: ranking("NET")?,
        start: Moment::new(call.now),
        deadline: None,
        end: None,
        totals: SurveyTotals::default(),
    };
    if survey.by_time.is_none() && survey.by_bytes.is_none() {
        return Err(Fixed("ERR METRICS no valid metrics passed. Supported: CPU|NET"));
    }
    for index in (end + 1..=args.len()).step_by(2) {
        let is = |option| index < args.len() && args.is(index - 1, option);
        if is("count") {
            survey.count = number(index, 1..=64, "ERR COUNT must be between 1 and 64")? as usize;
        } else if is("duration") {
            let seconds =
                number(index, 1..=1_000_000, "ERR DURATION must be between 1 and 1000000")?;
            survey.deadline = Some(call.now + seconds * 1000);
        } else if is("sample") {
            let ratio = number(index, 1..=i32::MAX.into(), "ERR SAMPLE ratio must be positive")?;
            survey.sample_ratio = ratio as u64;
        } else if is("slots") && call.rules.config.cluster_enabled {
            return Err(Fixed("ERR SLOTS is not supported: every slot is tracked"));
        } else if is("slots") {
            return Err(Fixed("ERR SLOTS parameter cannot be used in non-cluster mode"));
        } else {
            return Err(CommandError::Syntax);
        }
    }
    hotkeys.start(survey);
    reply.ok();
    Ok(())
}

fn stop(call: &mut Call, _: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    if call.server.insight.hotkeys.stop(call.now) {
        reply.ok()
    } else {
        reply.null()
    }
    Ok(())
}

fn reset(call: &mut Call, _: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    let hotkeys = &call.server.insight.hotkeys;
    if hotkeys.is_tracking() {
        return Err(Fixed("ERR hotkey tracking session in progress, stop tracking first"));
    }
    *hotkeys.survey.lock() = None;
    reply.ok();
    Ok(())
}

fn get(call: &mut Call, _: &mut Keyspace, _: &Args, reply: &mut Reply) -> Result {
    let survey = call.server.insight.hotkeys.survey.lock();
    let Some(survey @ Survey { start, totals, .. }) = &*survey else {
        reply.null();
        return Ok(());
    };
    let end = survey.end.unwrap_or_else(|| Moment::new(call.now));
    let mut numbers = vec![
        ("all-commands-all-slots-us", totals.nanos as i64 / 1000),
        ("net-bytes-all-commands-all-slots", totals.bytes as i64),
        ("collection-start-time-unix-ms", start.at),
        ("collection-duration-ms", end.at - start.at),
    ];
    let mut rankings = Vec::new();
    if let Some(ranking) = &survey.by_time {
        let (user, system) = (end.cpu.user - start.cpu.user, end.cpu.system - start.cpu.system);
        numbers.push(("total-cpu-time-user-ms", user.as_millis() as i64));
        numbers.push(("total-cpu-time-sys-ms", system.as_millis() as i64));
        rankings.push(("by-cpu-time-us", ranking, 1000));
    }
    if let Some(ranking) = &survey.by_bytes {
        numbers.push(("total-net-bytes", totals.bytes as i64));
        rankings.push(("by-net-bytes", ranking, 1));
    }
    reply.array(1);
    reply.map(3 + numbers.len() + rankings.len());
    reply.bulk("tracking-active");
    reply.flag(survey.end.is_none());
    reply.bulk("sample-ratio");
    reply.int(survey.sample_ratio as i64);
    reply.bulk("selected-slots");
    reply.array(1);
    reply.array(2);
    reply.int(0);
    reply.count(SLOT_COUNT - 1);
    for (name, number) in numbers {
        reply.bulk(name);
        reply.int(number);
    }
    for (name, ranking, unit) in rankings {
        let top = ranking.top(survey.count);
        reply.bulk(name);
        reply.array(2 * top.len());
        for (key, weight) in top {
            reply.bulk(key);
            reply.int((weight / unit) as i64);
        }
    }
    Ok(())
}

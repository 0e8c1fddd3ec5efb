//! The sections of `INFO` with a line for each command or error.

use std::collections::BTreeSet;

use super::{Report, View};
use crate::insight::{CommandTotals, Nanos, SlowCalls};

pub fn millis(nanos: Nanos) -> String {
    format!("{:.2}", nanos as f64 / 1e6)
}

fn for_each_command(view: &View, mut write: impl FnMut(&str, &CommandTotals)) {
    let totals = view.server.insight.sum();
    for spec in view.server.registry.all() {
        totals.get(spec).inspect(|command| write(spec.meta.name, command));
    }
}

pub fn calls(view: &View, report: &mut Report) {
    for_each_command(view, |name, CommandTotals { calls, nanos, rejected, failed, slow, .. }| {
        let (micros, mean) = (nanos / 1000, *nanos as f64 / 1000.0 / *calls.max(&1) as f64);
        let mut line = format!(
            "calls={calls},usec={micros},usec_per_call={mean:.2},\
             rejected_calls={rejected},failed_calls={failed}"
        );
        if let SlowCalls { count: count @ 1.., nanos, longest } = *slow {
            let (sum, max) = (millis(nanos), millis(longest));
            line += &format!(
                ",slowlog_count={count},slowlog_time_ms_sum={sum},slowlog_time_ms_max={max}"
            );
        }
        report.field(format_args!("cmdstat_{name}"), line);
    });
}

pub fn errors(view: &View, report: &mut Report) {
    for (code, count) in view.server.insight.sum().errors.by_code {
        let code = String::from_utf8_lossy(&code);
        report.field(format_args!("errorstat_{code}"), format_args!("count={count}"));
    }
}

pub fn percentiles(view: &View, report: &mut Report) {
    let config = &view.rules.config;
    let percentiles = config.latency_percentiles.split(' ').filter_map(|word| word.parse().ok());
    let mut percentiles: Vec<f64> = percentiles.collect();
    // A repeat would be a second series of the same name among the metrics.
    let mut seen = BTreeSet::new();
    percentiles.retain(|percentile| seen.insert(percentile.to_bits()));
    if !config.latency_tracking || percentiles.is_empty() {
        return;
    }
    for_each_command(view, |name, command| {
        let Some(histogram) = &command.histogram else { return };
        let part = |&percentile| {
            let micros = histogram.value_at_percentile(percentile) as f64 / 1000.0;
            format!("p{percentile}={micros:.3}")
        };
        let parts: Vec<_> = percentiles.iter().map(part).collect();
        report.field(format_args!("latency_percentiles_usec_{name}"), parts.join(","));
    });
}

pub fn hotkeys(view: &View, report: &mut Report) {
    if let Some(survey) = &*view.server.insight.hotkeys.survey.lock() {
        report.flag("hotkeys-tracking-active", survey.end.is_none());
        report.field("hotkeys-cmd-cpu-time", survey.totals.own_nanos / 1_000_000);
    }
}

//! Judges rows against their targets, and writes the results as Markdown.

use std::fs;

use anyhow::Result;

use crate::compare::Outcome;
use crate::measure::{Sample, TrafficDetail};
use crate::rows::apps::AppFigure;
use crate::rows::{Figure, Group, Measure, Row, SaveFigure, Target};
use crate::server::Contender;
use crate::stats::median;

const ABSENT: &str = "–";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Met,
    Missed,
    Failed,
    /// The row has no target, or what it compares with was not run.
    Unjudged,
}

/// What a row of traffic shows besides its figure.
struct Detail {
    title: &'static str,
    /// Whether a brief table has it too.
    is_brief: bool,
    pick: fn(TrafficDetail) -> Option<f64>,
    show: fn(f64) -> String,
}

#[rustfmt::skip]
const DETAILS: [Detail; 7] = [
    Detail { title: "CPU/op", is_brief: true, pick: |it| it.cpu_seconds_per_operation, show: time },
    Detail { title: "replica CPU/op", is_brief: true, pick: |it| it.replica?.cpu_seconds_per_operation, show: time },
    Detail { title: "greatest lag", is_brief: true, pick: |it| Some(it.replica?.greatest_lag), show: time },
    Detail { title: "p50", is_brief: false, pick: |it| Some(it.latency.p50), show: time },
    Detail { title: "p99", is_brief: false, pick: |it| Some(it.latency.p99), show: time },
    Detail { title: "worst", is_brief: false, pick: |it| Some(it.latency.worst), show: time },
    Detail { title: "generator busy", is_brief: false, pick: |it| it.generator_busy, show: percent },
];

/// The tables that a run has printed, and each row's verdict.
#[derive(Default)]
pub struct Report {
    pub markdown: String,
    pub verdicts: Vec<Verdict>,
}

pub fn print_header(servers: &[&Contender]) -> Result<()> {
    let field = |file: &str, name: &str| {
        let text = fs::read_to_string(file).ok()?;
        Some(text.lines().find(|line| line.starts_with(name))?.split_once(':')?.1.trim().to_owned())
    };
    println!("# Benchmark\n");
    println!(
        "- {}, {} cores, {} of memory, Linux {}",
        field("/proc/cpuinfo", "model name").as_deref().unwrap_or(std::env::consts::ARCH),
        std::thread::available_parallelism()?,
        field("/proc/meminfo", "MemTotal").as_deref().unwrap_or(ABSENT),
        rustix::system::uname().release().to_string_lossy(),
    );
    for server in servers {
        println!("- {}: `{}`", server.name, server.version()?);
    }
    Ok(())
}

/// One sample, as a line of progress.
pub fn sample(row: &Row, sample: &Sample) -> String {
    let details = DETAILS.iter().filter_map(|Detail { title, pick, show, .. }| {
        Some(format!(", {title} {}", show(pick(sample.traffic?)?)))
    });
    figure(row, sample.figure) + &details.collect::<String>()
}

impl Report {
    fn print(&mut self, line: &str) {
        println!("{line}");
        self.markdown.extend([line, "\n"]);
    }

    pub fn add_table(
        &mut self,
        group: &Group,
        setting: &str,
        lineup: &[Contender],
        outcomes: &[Vec<Outcome>],
        brief: bool,
    ) {
        let names: Vec<&str> = lineup.iter().map(|contender| contender.name).collect();
        let samples = || outcomes.iter().flatten().flatten().flatten();
        let is_shown = |detail: &&Detail| {
            (detail.is_brief || !brief)
                && samples().any(|it| it.traffic.and_then(detail.pick).is_some())
        };
        let details: Vec<&Detail> = DETAILS.iter().filter(is_shown).collect();
        let mut titles = [&["Row"], &names[..], &["Ratio", "Target", "Result"]].concat();
        titles.extend(details.iter().map(|detail| detail.title));
        self.print(&format!("\n## {}\n\n{setting}", group.title));
        if !details.is_empty() && names.len() > 1 {
            let columns = match details.len() {
                1 => "column gives".into(),
                count => format!("{count} columns give"),
            };
            self.print(&format!("The last {columns} {}.", names.join(" / ")));
        }
        self.print(&format!("\n| {} |\n|{}", titles.join(" | "), "---|".repeat(titles.len())));

        let mut failures = String::new();
        for (row, outcomes) in group.rows.iter().zip(outcomes) {
            let figures = medians(outcomes, |sample| Some(sample.figure));
            let (ratio, mut verdict) = judge(row, &figures);
            for (name, outcome) in names.iter().zip(outcomes) {
                if let Err(error) = outcome {
                    failures += &format!("\n- `{}` failed on {name}: {error:#}", row.name);
                    verdict = Verdict::Failed;
                }
            }
            let mut cells = vec![format!("`{}`", row.name)];
            cells.extend(figures.iter().map(|&value| cell(value, |value| figure(row, value))));
            cells.extend([
                cell(ratio, |ratio| format!("{ratio:.2}×")),
                target(row),
                result(verdict).into(),
            ]);
            for Detail { pick, show, .. } in &details {
                let values = medians(outcomes, |sample| pick(sample.traffic?));
                cells.push(
                    values.iter().map(|&value| cell(value, show)).collect::<Vec<_>>().join(" / "),
                );
            }
            self.print(&format!("| {} |", cells.join(" | ")));
            self.verdicts.push(verdict);
        }
        if !failures.is_empty() {
            self.print(&failures);
        }
    }
}

fn medians(outcomes: &[Outcome], pick: impl Fn(&Sample) -> Option<f64>) -> Vec<Option<f64>> {
    outcomes.iter().map(|outcome| median(outcome.iter().flatten().filter_map(&pick))).collect()
}

/// Judges the first figure. The ratio is above 1 when it is the better one.
fn judge(row: &Row, figures: &[Option<f64>]) -> (Option<f64>, Verdict) {
    let Some(ours) = figures[0] else { return (None, Verdict::Failed) };
    let rivals =
        if let Target::TimesSecond(_) = row.target { &figures[1..2] } else { &figures[1..] };
    let is_rate = matches!(
        row.measure,
        Measure::Traffic(_, Figure::PerSecond | Figure::PerCpuSecond)
            | Measure::App(_, AppFigure::PerSecond)
            | Measure::Replicated(_)
            | Measure::Stock(_)
            | Measure::HitRate
    );
    let ratios =
        rivals.iter().flatten().map(|rival| if is_rate { ours / rival } else { rival / ours });
    let ratio = ratios.reduce(f64::min).filter(|ratio| ratio.is_finite());
    let met = match row.target {
        Target::TimesBest(least) | Target::TimesSecond(least) => ratio.map(|ratio| ratio >= least),
        Target::AtMost(most) => Some(ours <= most),
        Target::Reference => None,
    };
    (ratio, met.map_or(Verdict::Unjudged, |met| if met { Verdict::Met } else { Verdict::Missed }))
}

fn cell(value: Option<f64>, show: impl Fn(f64) -> String) -> String {
    value.map_or(ABSENT.into(), show)
}

fn result(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Met => "met",
        Verdict::Missed => "**missed**",
        Verdict::Failed => "**failed**",
        Verdict::Unjudged => ABSENT,
    }
}

fn target(row: &Row) -> String {
    match row.target {
        Target::TimesBest(least) | Target::TimesSecond(least) => format!("{least}×"),
        Target::AtMost(most) => format!("≤ {}", figure(row, most)),
        Target::Reference => ABSENT.into(),
    }
}

fn figure(row: &Row, value: f64) -> String {
    let rate = |per| scaled(value, &[(1e6, "M"), (1e3, "k"), (1.0, "")]) + per;
    match row.measure {
        Measure::Traffic(_, Figure::PerSecond)
        | Measure::App(_, AppFigure::PerSecond)
        | Measure::Stock(_) => rate("/s"),
        Measure::Traffic(_, Figure::PerCpuSecond) | Measure::Replicated(_) => rate("/CPU-s"),
        Measure::Traffic(_, Figure::RoundTrip)
        | Measure::App(_, AppFigure::CpuPerOperation | AppFigure::P99)
        | Measure::Pause(_)
        | Measure::Restart(_)
        | Measure::FullSync(_)
        | Measure::Save(_, SaveFigure::Duration) => time(value),
        Measure::Save(_, SaveFigure::ExtraMemory) => format!("+{:.1}%", value * 100.0),
        Measure::IdleCpu(_) => format!("{:.2}%", value * 100.0),
        Measure::HitRate => format!("{:.1}%", value * 100.0),
        Measure::PeakResident => format!("{value:.2}×"),
        Measure::BytesPerItem(_) => format!("{value:.1} B"),
    }
}

fn time(seconds: f64) -> String {
    scaled(seconds, &[(1.0, " s"), (1e-3, " ms"), (1e-6, " µs"), (1e-9, " ns")])
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// Three digits, in the largest unit that fits.
fn scaled(value: f64, units: &[(f64, &str)]) -> String {
    let (size, unit) =
        units.iter().find(|(size, _)| value >= *size).unwrap_or(&units[units.len() - 1]);
    let value = value / size;
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}{unit}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rows::Data;

    #[test]
    fn rows_are_judged_against_the_right_rival() {
        use {Figure::*, Target::*, Verdict::*};
        let data = &Data { name: "none", size: 1, fill: &[] };
        let traffic = data.traffic("PING", 1);
        for (figure, target, figures, expected) in [
            (PerSecond, TimesBest(2.0), &[8.0, 2.0, 4.0][..], (Some(2.0), Met)),
            (PerSecond, TimesBest(3.0), &[8.0, 4.0, 2.0], (Some(2.0), Missed)),
            (PerSecond, TimesBest(2.0), &[8.0], (None, Unjudged)),
            (PerSecond, TimesSecond(0.85), &[9.0, 10.0, 99.0], (Some(0.9), Met)),
            (RoundTrip, TimesBest(1.0), &[4.0, 8.0, 2.0], (Some(0.5), Missed)),
            (RoundTrip, AtMost(5.0), &[4.0], (None, Met)),
            (RoundTrip, AtMost(5.0), &[6.0, 12.0], (Some(2.0), Missed)),
        ] {
            let row = Row::new("row", Measure::Traffic(traffic, figure), target);
            let figures: Vec<_> = figures.iter().copied().map(Some).collect();
            assert_eq!(judge(&row, &figures), expected);
        }
    }
}

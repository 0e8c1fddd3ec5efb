//! Draws the ratios in the benchmark's Markdown tables as an SVG bar chart.
//!
//! It reads the tables as text, so one run and the saved output of several are drawn alike. The
//! background is transparent, and every colour is a middle tone that shows on white and on black.

use std::fmt::{self, Display};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

const WIDTH: f64 = 800.0;
const LINE: f64 = 18.0;
/// The room for one character of a name, and for the figure at the end of a bar.
const CHARACTER: f64 = 7.0;
const FIGURE: f64 = 104.0;
const INK: &str = "#777f88";
const MET: &str = "#3584e4";
const MISSED: &str = "#d9640b";

#[derive(Debug, PartialEq)]
struct Bar {
    section: String,
    name: String,
    ratio: f64,
    target: Option<f64>,
    is_missed: bool,
}

struct Chart(Vec<Bar>);

pub fn draw(markdown: &str, file: &Path) -> Result<()> {
    let bars = read(markdown);
    ensure!(!bars.is_empty(), "no row has a ratio to draw");
    fs::write(file, Chart(bars).to_string()).context(format!("cannot write {}", file.display()))
}

/// Keeps each section's rows together. A row that comes again replaces its earlier result.
fn read(markdown: &str) -> Vec<Bar> {
    let mut bars: Vec<Bar> = Vec::new();
    let (mut section, mut titles) = ("", Vec::new());
    for line in markdown.lines() {
        if line.starts_with('#') {
            section = line.trim_start_matches('#').trim();
        }
        let cells: Vec<&str> = line.split('|').skip(1).map(str::trim).collect();
        if cells.is_empty() || cells[0] == "Row" {
            titles = cells;
            continue;
        }
        let times = |title| {
            let cell = cells.get(titles.iter().position(|&it| it == title)?)?;
            cell.split_once('×')?.0.parse().ok().filter(|times: &f64| times.is_finite())
        };
        let Some(ratio) = times("Ratio") else { continue };
        let bar = Bar {
            section: section.replace('`', ""),
            name: cells[0].replace('`', ""),
            ratio,
            target: times("Target"),
            is_missed: line.contains("**missed**"),
        };
        let last = bars.iter().rposition(|it| it.section == bar.section);
        match bars.iter_mut().find(|it| it.section == bar.section && it.name == bar.name) {
            Some(earlier) => *earlier = bar,
            None => bars.insert(last.map_or(bars.len(), |last| last + 1), bar),
        }
    }
    bars
}

/// A logarithmic scale, so that half as fast and twice as fast are bars of one length.
struct Axis {
    left: f64,
    /// The powers of two at its ends.
    least: i32,
    most: i32,
}

impl Axis {
    fn fit(bars: &[Bar]) -> Self {
        let powers =
            || bars.iter().flat_map(|bar| bar.target.into_iter().chain([bar.ratio])).map(power);
        let longest = bars.iter().map(|bar| bar.name.chars().count()).max().unwrap_or_default();
        Self {
            left: (longest as f64 * CHARACTER + 30.0).min(WIDTH / 2.0),
            least: powers().fold(-1.0, f64::min).floor() as i32,
            most: powers().fold(1.0, f64::max).ceil() as i32,
        }
    }

    fn x(&self, ratio: f64) -> f64 {
        let share = (power(ratio) - f64::from(self.least)) / f64::from(self.most - self.least);
        (self.left + share * (WIDTH - FIGURE - self.left)).round()
    }
}

/// A table rounds a very small ratio to zero.
fn power(ratio: f64) -> f64 {
    ratio.max(0.01).log2()
}

impl Display for Chart {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let sections: Vec<&[Bar]> = self.0.chunk_by(|a, b| a.section == b.section).collect();
        let axis = Axis::fit(&self.0);
        let height = LINE * (self.0.len() + 3 * sections.len() + 2) as f64;
        writeln!(
            f,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12" fill="{INK}">"#
        )?;
        let caption = "Times as good as the faster of Redis and Valkey, unless a heading says otherwise. \
                       A tick marks the target.";
        text(f, (4.0, LINE), "", caption)?;
        let mut y = LINE;
        for bars in sections {
            text(
                f,
                (4.0, y + 2.0 * LINE),
                r#"font-weight="bold" font-size="13""#,
                &bars[0].section,
            )?;
            y += 3.0 * LINE;
            for ratio in (axis.least..=axis.most).map(|power| 2f64.powi(power)) {
                let (x, opacity) = (axis.x(ratio), if ratio == 1.0 { 1.0 } else { 0.3 });
                text(f, (x, y), r#"text-anchor="middle""#, &format!("{ratio}×"))?;
                let style = format!(r#"fill-opacity="{opacity}""#);
                rectangle(f, (x, y + 4.0), (1.0, LINE * bars.len() as f64 + 2.0), &style)?;
            }
            for bar in bars {
                y += LINE;
                bar.draw(f, &axis, y)?;
            }
        }
        writeln!(f, "</svg>")
    }
}

impl Bar {
    /// `y` is the baseline of its text.
    fn draw(&self, f: &mut fmt::Formatter, axis: &Axis, y: f64) -> fmt::Result {
        let (level, end) = (axis.x(1.0), axis.x(self.ratio));
        let (colour, remark) = if self.is_missed { (MISSED, ", missed") } else { (MET, "") };
        let fill = format!(r#"fill="{colour}""#);
        text(f, (axis.left - 14.0, y), r#"text-anchor="end""#, &self.name)?;
        rectangle(f, (level.min(end), y - 9.0), ((end - level).abs().max(1.0), 10.0), &fill)?;
        let target = self.target.map(|target| axis.x(target));
        if let Some(x) = target {
            let style = r#"fill="white" stroke="black""#;
            rectangle(f, (x - 1.5, y - 11.5), (3.0, 15.0), style)?;
        }
        let free = end.max(level).max(target.unwrap_or(level)) + 6.0;
        text(f, (free, y), &fill, &format!("{:.2}×{remark}", self.ratio))
    }
}

fn text(f: &mut fmt::Formatter, (x, y): (f64, f64), style: &str, text: &str) -> fmt::Result {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    writeln!(f, r#"<text x="{x}" y="{y}" {style}>{text}</text>"#)
}

fn rectangle(
    f: &mut fmt::Formatter,
    (x, y): (f64, f64),
    (width, height): (f64, f64),
    style: &str,
) -> fmt::Result {
    writeln!(f, r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" {style}/>"#)
}

#[cfg(test)]
mod tests {
    use super::*;

    const RUNS: &str = "\
## One
| Row | tutti | Ratio | Target | Result |
|---|---|---|---|---|
| `a` | 1.21× | 1.50× | 2× | **missed** |
| `failed` | – | – | 2× | **failed** |

## <Two>
| Row | Ratio | Target |
| `a` | 0.00× | ≤ 1.25× |

## One
| Row | Ratio | Target |
| `b` | 2.73× | 3×, **missed** |
| `a` | 4.00× | 2× |
";

    #[test]
    fn sections_merge_and_the_last_result_counts() {
        let bars = read(RUNS);
        let read: Vec<_> = bars
            .iter()
            .map(|it| (&*it.section, &*it.name, it.ratio, it.target, it.is_missed))
            .collect();
        assert_eq!(
            read,
            [
                ("One", "a", 4.0, Some(2.0), false),
                ("One", "b", 2.73, Some(3.0), true),
                ("<Two>", "a", 0.0, None, false),
            ]
        );
    }

    #[test]
    fn every_bar_fits_and_text_is_escaped() {
        let bars = read(RUNS);
        let axis = Axis::fit(&bars);
        assert!(bars.iter().all(|bar| (axis.left..=WIDTH - FIGURE).contains(&axis.x(bar.ratio))));
        assert!(Chart(bars).to_string().contains(">&lt;Two&gt;</text>"));
    }
}

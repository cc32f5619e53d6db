// SPDX-License-Identifier: MIT OR Apache-2.0

//! `compare`: whether two saved runs differ.

mod saved;
#[cfg(test)]
mod tests;

use crate::number::{self, decimal};
use crate::output::{self, warn};
use crate::statistics::{difference_interval, Summary};
use crate::table::Table;
use anyhow::{bail, ensure, Result};
use saved::{Measurement, Saved};
use serde::Serialize;
use std::path::PathBuf;

/// Tell whether two saved stat or between runs differ, and by how much
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  pmu-notify stat -r 10 -o before.json -- ./old
  pmu-notify stat -r 10 -o after.json -- ./new
  pmu-notify compare before.json after.json --threshold 1%")]
pub struct Args {
    /// The run to compare with
    #[arg(value_name = "BEFORE.json")]
    before: PathBuf,
    /// The run after the change
    #[arg(value_name = "AFTER.json")]
    after: PathBuf,
    /// Exit with 1 if a mean is higher, and by more than this
    #[arg(long, value_name = "PERCENT", value_parser = number::percent)]
    threshold: Option<f64>,
    /// The confidence that all the intervals hold the truth
    #[arg(long, value_name = "PERCENT", default_value = "95", value_parser = confidence)]
    confidence: f64,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

fn confidence(text: &str) -> Result<f64, String> {
    let level = number::percent(text)
        .ok()
        .filter(|level| (50.0..=99.9999).contains(level));
    level.ok_or("write a percentage from 50 to 99.9999, such as 99".into())
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Higher,
    Lower,
    NoDifference,
    Unknown,
}

#[derive(Serialize)]
struct Row {
    region: Option<String>,
    event: String,
    before: Option<f64>,
    after: Option<f64>,
    difference: Option<f64>,
    percent: Option<f64>,
    interval: Option<[f64; 2]>,
    verdict: Verdict,
    over_threshold: bool,
}

#[derive(Serialize)]
struct Comparison {
    confidence: f64,
    threshold: Option<f64>,
    rows: Vec<Row>,
}

impl Row {
    fn new(
        key: &Measurement,
        sides: [Option<Summary>; 2],
        alpha: f64,
        threshold: Option<f64>,
    ) -> Self {
        let [before, after] = sides.map(|side| side.map(|summary| summary.mean));
        let difference = before.zip(after).map(|(before, after)| after - before);
        let percent = difference
            .zip(before)
            .map(|(change, base)| 100.0 * change / base.abs());
        let interval = sides[0]
            .zip(sides[1])
            .and_then(|(a, b)| difference_interval(&a, &b, alpha));
        let verdict = match interval {
            None => Verdict::Unknown,
            Some([low, _]) if low > 0.0 => Verdict::Higher,
            Some([_, high]) if high < 0.0 => Verdict::Lower,
            Some(_) => Verdict::NoDifference,
        };
        // A rise from nothing is infinite, and so passes any threshold.
        let over = percent
            .zip(threshold)
            .is_some_and(|(percent, limit)| percent > limit);
        Row {
            region: key.region.clone(),
            event: key.event.clone(),
            before,
            after,
            difference,
            percent: percent.filter(|percent| percent.is_finite()),
            interval,
            verdict,
            over_threshold: over && verdict == Verdict::Higher,
        }
    }

    fn cells(&self) -> impl Iterator<Item = String> {
        let signed =
            |value: f64| format!("{}{}", if value > 0.0 { "+" } else { "" }, decimal(value));
        let verdict = match self.verdict {
            Verdict::Higher if self.over_threshold => "higher, over the threshold",
            Verdict::Higher => "higher",
            Verdict::Lower => "lower",
            Verdict::NoDifference => "no difference",
            Verdict::Unknown if self.difference.is_some() => "cannot tell: measured only once",
            Verdict::Unknown => "cannot tell: not measured in both",
        };
        let figures = [
            self.before.map(decimal),
            self.after.map(decimal),
            self.difference.map(signed),
            self.percent.map(|percent| signed(percent) + "%"),
            self.interval
                .map(|[low, high]| format!("{} to {}", signed(low), signed(high))),
        ];
        let names = self.region.clone().into_iter().chain([self.event.clone()]);
        names
            .chain(figures.map(|cell| cell.unwrap_or("-".into())))
            .chain([verdict.into()])
    }
}

fn compare(
    before: &Saved,
    after: &Saved,
    confidence: f64,
    threshold: Option<f64>,
) -> Result<Comparison> {
    ensure!(
        before.kind == after.kind,
        "the first is a {} run and the second a {} run; compare two of a kind",
        before.kind,
        after.kind
    );
    let find = |run: &Saved, key: &Measurement| {
        let mut all = run.measurements.iter();
        let same = |it: &&Measurement| {
            it.region == key.region && it.event.eq_ignore_ascii_case(&key.event)
        };
        all.find(same).map(|it| it.summary)
    };
    let added = after
        .measurements
        .iter()
        .filter(|key| find(before, key).is_none());
    let keys: Vec<&Measurement> = before.measurements.iter().chain(added).collect();
    let shared = before.measurements.len() + after.measurements.len() - keys.len();
    if shared == 0 {
        let list = |run: &Saved| {
            let name = |it: &Measurement| match &it.region {
                Some(region) => format!("{} in {region}", it.event),
                None => it.event.clone(),
            };
            run.measurements
                .iter()
                .map(name)
                .collect::<Vec<_>>()
                .join(", ")
        };
        bail!(
            "the runs have nothing in common: the first has {}; the second has {}",
            list(before),
            list(after)
        );
    }
    // Bonferroni: the rows share the chance of a false alarm.
    let alpha = (1.0 - confidence / 100.0) / shared as f64;
    let row = |key| {
        Row::new(
            key,
            [before, after].map(|run| find(run, key).flatten()),
            alpha,
            threshold,
        )
    };
    let rows = keys.into_iter().map(row).collect();
    Ok(Comparison {
        confidence,
        threshold,
        rows,
    })
}

pub fn run(args: Args) -> Result<u8> {
    let (before, after) = (Saved::load(&args.before)?, Saved::load(&args.after)?);
    let comparison = compare(&before, &after, args.confidence, args.threshold)?;
    for (path, run) in [(&args.before, &before), (&args.after, &after)] {
        for caveat in &run.caveats {
            warn(format_args!("{}: {caveat}", path.display()));
        }
    }
    let rows = &comparison.rows;
    if args.json {
        output::print(output::json(&comparison)?)?;
    } else {
        let interval = format!(">{}% interval", args.confidence);
        let headings = [
            "region",
            "event",
            ">before",
            ">after",
            ">difference",
            ">change",
            &interval,
            "verdict",
        ];
        let mut table = Table::new(&headings[usize::from(before.kind == "stat")..]);
        rows.iter().for_each(|row| table.row(row.cells()));
        output::print(table)?;
    }
    if rows.iter().any(|row| row.over_threshold) {
        return Ok(1);
    }
    if rows.iter().any(|row| row.verdict == Verdict::Unknown) {
        let remedy = match before.kind {
            "stat" => "count the same events on both sides, with 'stat -r 10'",
            _ => "measure the same events on both sides, over two passes or more",
        };
        ensure!(
            args.threshold.is_none(),
            "not every row can be judged; {remedy}"
        );
        warn(format_args!("not every row can be judged; {remedy}"));
    }
    Ok(0)
}

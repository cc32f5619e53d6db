// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a region gathered, for a terminal.

use super::table::Table;
use crate::number::{decimal, grouped, quantity};
use crate::results::region::RegionResult;
use pmu_notify::private::deltas::{is_too_small, Calibration};
use pmu_notify_profile::printable;

/// What stands for a value within the spread of the calibration.
pub const TOO_SMALL: &str = "too small";

/// A pass's value, given the spread of its calibration.
pub fn figure(value: impl Into<i128>, spread: Option<u64>) -> String {
    match value.into() {
        value if is_too_small(value as f64, spread) => TOO_SMALL.into(),
        value => grouped(value),
    }
}

/// "258", "1,562 ± 40" or "258 (moved)".
fn overhead(calibration: Calibration) -> Option<String> {
    let overhead = grouped(calibration.overhead?);
    Some(match calibration.overhead_spread {
        _ if calibration.overhead_moved => format!("{overhead} (moved)"),
        Some(spread @ 1..) => format!("{overhead} ± {}", grouped(spread)),
        _ => overhead,
    })
}

/// "100 passes, 2 missed (2 no end)".
pub fn summary(region: &RegionResult) -> String {
    let tally = &region.tally;
    let mut text = quantity(tally.passes, "pass", "passes");
    if !region.runs.is_empty() {
        text += &format!(" in {} runs", grouped(region.runs.len() as u64));
    }
    text += &format!(", {} missed", grouped(tally.missed));
    let causes = tally.missed_by_cause.0.iter().filter(|it| it.1 > 0);
    let causes: Vec<String> = causes
        .map(|(cause, count)| format!("{} {}", grouped(*count), cause.replace('_', " ")))
        .collect();
    if !causes.is_empty() {
        text += &format!(" ({})", causes.join(", "));
    }
    if tally.marks > 0 {
        text += &format!(", {}", quantity(tally.marks, "mark", "marks"));
    }
    let mut events = region.events.0.iter();
    if events.any(|(_, it)| it.calibration.overhead_moved) {
        text += "; the overhead moved";
    }
    text
}

/// A row for each event, and what "too small" means for those of which some pass is.
pub fn figures(region: &RegionResult) -> String {
    let percentiles = ["event", ">min", ">median", ">p90", ">p99", ">max"];
    let mut table = Table::new([&percentiles[..], &[">mean", ">overhead", ">raw median"]].concat());
    let mut notes = String::new();
    for (event, it) in &region.events.0 {
        let spread = it.calibration.overhead_spread;
        let percentiles = [it.min, it.median, it.p90, it.p99, it.max];
        let percentiles = percentiles.map(|value| Some(figure(value?, spread)));
        let mean = it.mean.map(|mean| match is_too_small(mean, spread) {
            true => TOO_SMALL.into(),
            false => decimal(mean),
        });
        let rest = [mean, overhead(it.calibration), it.raw_median.map(grouped)];
        let figures = percentiles.into_iter().chain(rest);
        let figures = figures.map(|cell| cell.unwrap_or("-".into()));
        table.row([event.clone()].into_iter().chain(figures));
        if it.min.is_some_and(|min| is_too_small(min as f64, spread)) {
            let (spread, event) = (grouped(spread.unwrap_or(0)), printable(event));
            let why = "the overhead varies by that much";
            notes += &format!("\nUp to {spread} {event} are too small to measure: {why}.\n");
        }
    }
    let ratios = region
        .ratios
        .0
        .iter()
        .map(|it| format!("{}{} {}", decimal(it.value), it.unit, it.name));
    let ratios = Vec::from_iter(ratios);
    if !ratios.is_empty() {
        notes.insert_str(0, &format!("\n{}\n", printable(&ratios.join(", "))));
    }
    format!("{table}{notes}")
}

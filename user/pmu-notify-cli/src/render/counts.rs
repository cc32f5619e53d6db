// SPDX-License-Identifier: MIT OR Apache-2.0

//! What `stat` counted, for a terminal.

use super::table::Table;
use crate::number::{decimal, grouped, quantity};
use crate::results::counts::StatResults;
use pmu_notify_profile::printable;

pub fn text(results: &StatResults) -> String {
    let mut table = Table::new(match results.runs {
        1 => &["event", ">count", ""][..],
        _ => &["event", ">mean", ">stddev", ">min", ">max", ""],
    });
    for (name, it) in &results.events.0 {
        let mut row = vec![name.clone(), grouped(it.count)];
        if let Some(stddev) = it.stddev {
            // The mean is 0 only if every count is.
            let share = 100.0 * stddev / it.mean.max(f64::MIN_POSITIVE);
            row[1] = decimal(it.mean);
            row.extend([decimal(share) + "%", grouped(it.min), grouped(it.max)]);
        }
        let is_clock = name.starts_with("task-clock") || name.starts_with("cpu-clock");
        let mut notes = Vec::from_iter(is_clock.then_some("ns"));
        notes.extend(it.problems.iter().map(String::as_str));
        row.push(notes.join(", ").replace('_', " "));
        table.row(row);
    }
    let (target, seconds) = (printable(&results.target), decimal(results.seconds));
    let runs = quantity(results.runs, "run", "runs");
    let end = results.interrupted.then_some(", interrupted");
    let end = end.unwrap_or_default();
    format!("{target}: {runs} of {seconds} s{end}\n\n{table}")
}

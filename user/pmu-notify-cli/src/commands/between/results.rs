// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a region gathered, as JSON and as a table.

use super::histogram::{stddev, Bucket};
use crate::named::Named;
use crate::number::{decimal, grouped, quantity};
use crate::output::warn;
use crate::table::Table;
use anyhow::{Context, Result};
use pmu_notify::{Distribution, Event, Miss, Monitor};
use serde::Serialize;

/// One event's deltas, with the cost of measuring taken out. `None` stands for no pass.
#[derive(Serialize)]
pub struct Deltas {
    passes: u64,
    missed: u64,
    pub min: Option<i64>,
    pub median: Option<i64>,
    p90: Option<i64>,
    pub p99: Option<i64>,
    pub max: Option<i64>,
    mean: Option<f64>,
    stddev: Option<f64>,
    sum: i64,
    overhead: Option<i64>,
    raw_median: Option<i64>,
    pub histogram: Vec<Bucket>,
}

#[derive(Serialize)]
pub struct RegionResult {
    pub name: String,
    pub passes: u64,
    missed: u64,
    missed_by_cause: Named<u64>,
    marks: u64,
    detached: bool,
    pub events: Named<Deltas>,
}

impl Deltas {
    fn new(values: &Distribution) -> Self {
        let histogram: Vec<Bucket> = values
            .buckets()
            .map(|it| (it.min, it.max, it.passes))
            .collect();
        Deltas {
            passes: values.passes(),
            missed: values.missed(),
            min: values.min(),
            median: values.median(),
            p90: values.percentile(90.0),
            p99: values.percentile(99.0),
            max: values.max(),
            mean: values.mean(),
            stddev: values.mean().and_then(|mean| stddev(&histogram, mean)),
            sum: values.sum(),
            overhead: values.overhead(),
            raw_median: values
                .median()
                .map(|median| median.saturating_add(values.overhead().unwrap_or(0))),
            histogram,
        }
    }
}

impl RegionResult {
    /// Reads the monitor's only region.
    pub fn read(monitor: &Monitor, name: String, events: &[Event]) -> Result<Self> {
        let all = (0..events.len()).map(|event| monitor.distribution(0, event));
        let all = all.collect::<Result<Vec<_>, _>>()?;
        // One counter can miss a pass that another measures. The totals are those of the worst.
        let worst = all
            .iter()
            .max_by_key(|values| values.missed())
            .context("there is no event")?;
        let causes = Miss::ALL
            .iter()
            .map(|&cause| (cause.name().into(), worst.missed_by(cause)));
        Ok(RegionResult {
            name,
            passes: worst.passes(),
            missed: worst.missed(),
            missed_by_cause: causes.collect(),
            marks: worst.marks(),
            detached: worst.is_detached(),
            events: events
                .iter()
                .map(Event::to_string)
                .zip(all.iter().map(Deltas::new))
                .collect(),
        })
    }

    /// "100 passes, 2 missed (2 no end)".
    pub fn summary(&self) -> String {
        let mut text = format!(
            "{}, {} missed",
            quantity(self.passes, "pass", "passes"),
            grouped(self.missed)
        );
        let causes = self
            .missed_by_cause
            .0
            .iter()
            .filter(|(_, count)| *count > 0);
        let causes: Vec<String> = causes
            .map(|(cause, count)| format!("{} {}", grouped(*count), cause.replace('_', " ")))
            .collect();
        if !causes.is_empty() {
            text += &format!(" ({})", causes.join(", "));
        }
        if self.marks > 0 {
            text += &format!(", {}", quantity(self.marks, "mark", "marks"));
        }
        text
    }

    pub fn table(&self) -> Table {
        let mut table = Table::new([
            "event",
            ">min",
            ">median",
            ">p90",
            ">p99",
            ">max",
            ">mean",
            ">overhead",
            ">raw median",
        ]);
        for (event, it) in &self.events.0 {
            let percentiles =
                [it.min, it.median, it.p90, it.p99, it.max].map(|value| value.map(grouped));
            let rest = [
                it.mean.map(decimal),
                it.overhead.map(grouped),
                it.raw_median.map(grouped),
            ];
            let figures = percentiles
                .into_iter()
                .chain(rest)
                .map(|cell| cell.unwrap_or("-".into()));
            table.row([event.clone()].into_iter().chain(figures));
        }
        table
    }

    /// Tells of whatever makes the figures doubtful.
    pub fn advise(&self) {
        if self.detached {
            warn(format_args!(
                "the module of {} is not loaded now",
                self.name
            ));
        }
        for (event, _) in self
            .events
            .0
            .iter()
            .filter(|(_, it)| it.overhead.is_none() && it.passes > 0)
        {
            warn(format_args!(
                "{event} could not be calibrated, so it includes the cost of measuring"
            ));
        }
        if self
            .missed_by_cause
            .0
            .iter()
            .any(|(cause, count)| cause == Miss::NoSlot.name() && *count > 0)
        {
            warn("some passes found no slot; raise --max-sleepers");
        }
    }
}

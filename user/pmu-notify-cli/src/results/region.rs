// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a region gathered.

use super::{named::Named, origin::Origin, region_doubts as doubts};
use crate::statistics::buckets::{self, Bucket};
use anyhow::{Context, Result};
use pmu_notify::{Distribution, Event, Miss, Monitor, NoSlot};
use pmu_notify_profile::saved::{Doubt, Doubts};
use serde::Serialize;

/// Whether a value cannot be told from nothing, given the spread of its calibration.
pub fn is_too_small(value: f64, spread: Option<u64>) -> bool {
    spread.is_some_and(|spread| spread > 0 && value <= spread as f64)
}

/// The cost of measuring one pass.
#[derive(Clone, Copy, Serialize)]
pub struct Calibration {
    pub overhead: Option<i64>,
    pub overhead_spread: Option<u64>,
    final_overhead: Option<i64>,
    pub overhead_moved: bool,
}

/// One event's deltas, with the cost of measuring taken out. `None` stands for no pass.
#[derive(Serialize)]
pub struct Deltas {
    passes: u64,
    missed: u64,
    pub min: Option<i64>,
    pub median: Option<i64>,
    pub p90: Option<i64>,
    pub p99: Option<i64>,
    pub max: Option<i64>,
    pub mean: Option<f64>,
    stddev: Option<f64>,
    sum: i64,
    #[serde(flatten)]
    pub calibration: Calibration,
    pub raw_median: Option<i64>,
    /// Of the median.
    too_small: bool,
    pub histogram: Vec<Bucket>,
}

#[derive(Serialize)]
pub struct RegionResult {
    pub name: String,
    pub passes: u64,
    pub missed: u64,
    pub missed_by_cause: Named<u64>,
    no_slot_by_cause: Named<u64>,
    pub marks: u64,
    detached: bool,
    pub events: Named<Deltas>,
    /// Each run alone, if this is the sum of several.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub runs: Vec<RegionResult>,
}

#[derive(Serialize)]
pub struct BetweenResults {
    pub target: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub runs: u64,
    pub seconds: f64,
    pub interrupted: bool,
    pub exit_status: u8,
    pub lost_lines: u64,
    pub doubts: Doubts,
    pub regions: [RegionResult; 1],
}

impl Deltas {
    fn new(histogram: Vec<Bucket>, sum: i64, missed: u64, calibration: Calibration) -> Self {
        let passes = buckets::passes(&histogram);
        let [median, p90, p99] = [50.0, 90.0, 99.0].map(|it| buckets::percentile(&histogram, it));
        let mean = (passes > 0).then(|| sum as f64 / passes as f64);
        let overhead = calibration.overhead.unwrap_or(0);
        Deltas {
            passes,
            missed,
            min: histogram.first().map(|bucket| bucket.0),
            median,
            p90,
            p99,
            max: histogram.last().map(|bucket| bucket.1),
            mean,
            stddev: mean.and_then(|mean| buckets::stddev(&histogram, mean)),
            sum,
            calibration,
            raw_median: median.map(|median| median.saturating_add(overhead)),
            too_small: median
                .is_some_and(|it| is_too_small(it as f64, calibration.overhead_spread)),
            histogram,
        }
    }

    fn read(values: &Distribution) -> Self {
        let histogram = values.buckets().map(|it| (it.min, it.max, it.passes));
        let calibration = Calibration {
            overhead: values.overhead(),
            overhead_spread: values.overhead_spread(),
            final_overhead: values.final_overhead(),
            overhead_moved: values.overhead_moved(),
        };
        Deltas::new(
            histogram.collect(),
            values.sum(),
            values.missed(),
            calibration,
        )
    }

    /// All the passes of several runs, each less the overhead of its own run.
    fn sum(runs: &[&Deltas]) -> Self {
        let calibrations = || runs.iter().map(|run| run.calibration);
        let passes: i128 = runs.iter().map(|run| i128::from(run.passes)).sum();
        let mean = |field: fn(Calibration) -> Option<i64>| {
            let weight = |run: &Deltas| if passes > 0 { run.passes.into() } else { 1 };
            let part = |run: &&Deltas| Some(i128::from(field(run.calibration)?) * weight(run));
            let weights: i128 = runs.iter().map(|run| weight(run)).sum();
            Some(
                runs.iter()
                    .map(part)
                    .sum::<Option<i128>>()?
                    .checked_div(weights)? as i64,
            )
        };
        let calibration = Calibration {
            overhead: mean(|it| it.overhead),
            overhead_spread: calibrations().filter_map(|it| it.overhead_spread).max(),
            final_overhead: mean(|it| it.final_overhead),
            overhead_moved: calibrations().any(|it| it.overhead_moved),
        };
        Deltas::new(
            buckets::merge(runs.iter().flat_map(|run| run.histogram.iter().copied())),
            runs.iter().map(|run| run.sum).fold(0, i64::wrapping_add),
            runs.iter().map(|run| run.missed).sum(),
            calibration,
        )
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
        let no_slot = NoSlot::ALL
            .iter()
            .map(|&cause| (cause.name().into(), worst.no_slot_by(cause)));
        Ok(RegionResult {
            name,
            passes: worst.passes(),
            missed: worst.missed(),
            missed_by_cause: causes.collect(),
            no_slot_by_cause: no_slot.collect(),
            marks: worst.marks(),
            detached: worst.is_detached(),
            events: events
                .iter()
                .map(Event::to_string)
                .zip(all.iter().map(Deltas::read))
                .collect(),
            runs: Vec::new(),
        })
    }

    /// Adds up runs that have the same events.
    pub fn sum(mut runs: Vec<RegionResult>) -> Option<Self> {
        let [first, _, ..] = &runs[..] else {
            return runs.pop();
        };
        let total = |count: &dyn Fn(&Self) -> u64| runs.iter().map(count).sum::<u64>();
        let by_cause = |causes: fn(&Self) -> &Named<u64>| {
            let names = causes(first).0.iter().enumerate();
            names
                .map(|(index, (name, _))| (name.clone(), total(&|run| causes(run).0[index].1)))
                .collect()
        };
        let event = |(index, (name, _)): (usize, &(String, Deltas))| {
            let parts: Vec<_> = runs.iter().map(|run| &run.events.0[index].1).collect();
            (name.clone(), Deltas::sum(&parts))
        };
        Some(RegionResult {
            name: first.name.clone(),
            passes: total(&|run| run.passes),
            missed: total(&|run| run.missed),
            missed_by_cause: by_cause(|run| &run.missed_by_cause),
            no_slot_by_cause: by_cause(|run| &run.no_slot_by_cause),
            marks: total(&|run| run.marks),
            detached: runs.iter().any(|run| run.detached),
            events: first.events.0.iter().enumerate().map(event).collect(),
            runs,
        })
    }

    /// Whatever makes the figures doubtful.
    pub fn doubts(&self) -> Vec<Doubt> {
        let (causes, no_slot) = (&self.missed_by_cause.0, &self.no_slot_by_cause.0);
        let mut all = doubts::of_misses(&self.name, self.passes, causes, no_slot);
        all.extend(self.detached.then(|| doubts::of_detachment(&self.name)));
        for (index, (event, it)) in self.events.0.iter().enumerate() {
            if it.calibration.overhead.is_none() && it.passes > 0 {
                all.push(doubts::of_no_calibration(&self.name, event));
            }
            // The figures of one run in which it moved say more than the means of all.
            let runs = self.runs.iter().map(|run| &run.events.0[index].1);
            let mut calibrations = runs.chain([it]).map(|run| run.calibration);
            if let Some(moved) = calibrations.find(|it| it.overhead_moved) {
                let ends = [moved.overhead, moved.final_overhead];
                all.push(doubts::of_moved_overhead(&self.name, event, ends));
            } else if it.calibration.overhead.is_some() && it.calibration.final_overhead.is_none() {
                all.push(doubts::of_unchecked_overhead(&self.name, event));
            }
        }
        all
    }
}

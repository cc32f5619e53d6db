// SPDX-License-Identifier: MIT OR Apache-2.0

//! What passes counted of one event.

use super::buckets::{self, Bucket};
use super::named::Named;
use super::ratios::{ratios, Ratios};
use crate::region::Distribution;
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
    pub final_overhead: Option<i64>,
    pub overhead_moved: bool,
}

/// One event's deltas, with the cost of measuring taken out. `None` stands for no pass.
#[derive(Clone, Serialize)]
pub struct Deltas {
    pub passes: u64,
    pub missed: u64,
    pub min: Option<i64>,
    pub median: Option<i64>,
    pub p90: Option<i64>,
    pub p99: Option<i64>,
    pub max: Option<i64>,
    pub mean: Option<f64>,
    stddev: Option<f64>,
    pub sum: i64,
    #[serde(flatten)]
    pub calibration: Calibration,
    pub raw_median: Option<i64>,
    /// Of the median.
    too_small: bool,
    pub histogram: Vec<Bucket>,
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

    pub fn read(values: &Distribution) -> Self {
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
    pub fn sum(runs: &[&Deltas]) -> Self {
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

    /// The passes that have come since an `earlier` reading of the same histogram. Their least and
    /// greatest values are good to 1%.
    pub fn since(&self, earlier: &Deltas) -> Self {
        let mut old = earlier.histogram.iter().peekable();
        // A bucket only ever widens, so it holds those that it has grown from.
        let new = self.histogram.iter().filter_map(|&(low, high, mut count)| {
            while let Some((.., before)) = old.next_if(|bucket| bucket.1 <= high) {
                count = count.saturating_sub(*before);
            }
            (count > 0).then_some((low, high, count))
        });
        let (sum, missed) = (
            self.sum.wrapping_sub(earlier.sum),
            self.missed.saturating_sub(earlier.missed),
        );
        Deltas::new(new.collect(), sum, missed, self.calibration)
    }
}

/// Events that have missed different passes have no ratio.
pub fn ratios_of(events: &Named<Deltas>) -> Ratios {
    let most = events.0.iter().map(|(_, it)| it.passes).max();
    let whole = events
        .0
        .iter()
        .filter(|(_, it)| Some(it.passes) == most && it.calibration.overhead.is_some());
    ratios(whole.map(|(name, it)| (&**name, it.sum as f64)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_has_only_its_own_passes() {
        let (overhead, overhead_spread, final_overhead, overhead_moved) = (None, None, None, false);
        let calibration = Calibration {
            overhead,
            overhead_spread,
            final_overhead,
            overhead_moved,
        };
        let before = Deltas::new(vec![(5, 5, 10), (1001, 1001, 2)], 2052, 1, calibration);
        let now = Deltas::new(
            vec![(3, 3, 1), (5, 5, 10), (1000, 1004, 5)],
            5061,
            1,
            calibration,
        );
        let since = now.since(&before);
        assert_eq!(since.histogram, [(3, 3, 1), (1000, 1004, 3)]);
        assert_eq!((since.passes, since.sum, since.missed), (4, 3009, 0));
    }
}

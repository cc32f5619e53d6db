// SPDX-License-Identifier: MIT OR Apache-2.0

//! How far one statistic moved from one side's runs to the other's, and how well that is known.
//!
//! The run is the unit of noise: each gives one value, and the interval comes from how those
//! differ. Only with one run a side does it come from the passes, and then it knows nothing of what
//! changes from run to run.

use crate::statistics::ranks::percentile_interval;
use crate::statistics::{difference_interval, share_rose, Summary};
use pmu_notify::private::buckets::{passes, Bucket};
use serde::Serialize;

/// With fewer passes, p99 is the maximum.
const PASSES_FOR_P99: f64 = 100.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Statistic {
    Median,
    P99,
    Mean,
    Total,
    Passes,
}

impl Statistic {
    pub fn name(self) -> &'static str {
        match self {
            Self::Median => "median",
            Self::P99 => "p99",
            Self::Mean => "mean",
            Self::Total => "total",
            Self::Passes => "passes",
        }
    }
}

/// One event in one run. A run of `stat` is one pass, with only a sum.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    pub passes: f64,
    pub median: Option<f64>,
    pub p99: Option<f64>,
    pub mean: Option<f64>,
    pub stddev: Option<f64>,
    pub sum: f64,
    pub buckets: Vec<Bucket>,
    /// What has been taken from every pass.
    pub overhead: Option<f64>,
    /// The calibration's own spread.
    pub spread: Option<f64>,
}

impl Figures {
    /// What to add to a pass, so that it is less `overhead` rather than less its own.
    fn shift(&self, overhead: f64) -> f64 {
        self.overhead.unwrap_or(0.0) - overhead
    }

    fn value(&self, statistic: Statistic, overhead: f64) -> Option<f64> {
        let shift = self.shift(overhead);
        Some(match statistic {
            Statistic::Median => self.median? + shift,
            Statistic::P99 => self.p99? + shift,
            Statistic::Mean => self.mean? + shift,
            Statistic::Total => self.sum + shift * self.passes,
            Statistic::Passes => self.passes,
        })
    }

    /// Whether nine passes in ten have the very same value.
    pub fn is_steady(&self) -> bool {
        let most = |&(low, high, count): &Bucket| low == high && count as f64 >= 0.9 * self.passes;
        self.passes > 1.0 && self.buckets.iter().any(most)
    }

    /// How far below and above the saved percentile the true one may lie.
    fn margins(&self, statistic: Statistic, alpha: f64) -> Option<[f64; 2]> {
        let (least, greatest) = (self.buckets.first()?.0, self.buckets.last()?.1);
        if least == greatest && self.passes > 1.0 {
            return Some([0.0; 2]);
        }
        let (value, [low, high]) = if statistic == Statistic::Median {
            (
                self.median?,
                percentile_interval(&self.buckets, 50.0, alpha),
            )
        } else {
            // It takes hundreds of passes to bound p99 from above. Until then the maximum serves.
            let [low, high] = percentile_interval(&self.buckets, 99.0, alpha);
            (self.p99?, [low, high.or(Some(greatest))])
        };
        Some([value - low? as f64, high? as f64 - value])
    }

    /// The passes as a sample, scaled so that its mean is `value`.
    fn summary(&self, statistic: Statistic, value: f64) -> Option<Summary> {
        let scale = match statistic {
            Statistic::Total => self.passes,
            _ => 1.0,
        };
        Some(Summary {
            size: self.passes,
            mean: value,
            stddev: Some(self.stddev? * scale),
        })
    }
}

/// The runs of one event, before and after.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub runs: [&'a [Figures]; 2],
    /// The overhead to take from each side's raw passes.
    pub overheads: [f64; 2],
    /// The share of the runs at each end that is left out of a side's figure.
    pub trim: f64,
}

impl<'a> Sides<'a> {
    /// Both sides, less one overhead: the median of all that were calibrated.
    pub fn new(runs: [&'a [Figures]; 2]) -> Self {
        let all = runs.into_iter().flatten();
        let mut overheads: Vec<f64> = all.filter_map(|run| run.overhead).collect();
        overheads.sort_by(f64::total_cmp);
        let middle = overheads.get(overheads.len().saturating_sub(1) / 2);
        Sides {
            runs,
            overheads: [middle.copied().unwrap_or(0.0); 2],
            trim: 0.2,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &'a Figures> {
        self.runs.into_iter().flatten()
    }

    /// The two runs, if there is one on each side.
    pub fn lone(&self) -> Option<[&'a Figures; 2]> {
        match self.runs {
            [[before], [after]] => Some([before, after]),
            _ => None,
        }
    }

    /// The widest spread of a calibration. Nothing within it can be told from nothing.
    pub fn spread(&self) -> f64 {
        self.all().filter_map(|run| run.spread).fold(0.0, f64::max)
    }

    /// Each side's overhead, if both are exact and yet differ. Then the probes themselves differ,
    /// and one overhead cannot be right for both.
    pub fn exact_overheads(&self) -> Option<[f64; 2]> {
        let [before, after] = self.runs.map(|runs| {
            let overhead = runs.first()?.overhead?;
            let exact = |run: &Figures| run.overhead == Some(overhead) && run.spread == Some(0.0);
            runs.iter().all(exact).then_some(overhead)
        });
        Some([before?, after?]).filter(|[before, after]| before != after)
    }

    /// What each run of each side gives.
    fn values(&self, statistic: Statistic) -> [Vec<f64>; 2] {
        [0, 1].map(|side| {
            let value = |run: &Figures| run.value(statistic, self.overheads[side]);
            self.runs[side].iter().filter_map(value).collect()
        })
    }

    fn summaries(&self, statistic: Statistic) -> [Option<Summary>; 2] {
        self.values(statistic)
            .map(|values| (!values.is_empty()).then(|| Summary::trimmed(&values, self.trim)))
    }

    /// Whether every run after gives more than twice what any run before does.
    pub fn has_doubled(&self, statistic: Statistic) -> bool {
        let [before, after] = self.values(statistic);
        let greatest = before.into_iter().map(f64::abs).fold(0.0, f64::max);
        after.into_iter().all(|value| value > 2.0 * greatest)
    }

    /// The figure of each side.
    pub fn figures(&self, statistic: Statistic) -> [Option<f64>; 2] {
        self.summaries(statistic).map(|side| Some(side?.mean))
    }

    /// Whether most runs of each side have the passes that the statistic needs.
    pub fn have_passes_for(&self, statistic: Statistic) -> bool {
        let needed = match statistic {
            Statistic::P99 => PASSES_FOR_P99,
            Statistic::Median | Statistic::Mean => 1.0,
            // No pass is a number too, unless there is none at all.
            Statistic::Total | Statistic::Passes => return self.all().any(|run| run.passes > 0.0),
        };
        let enough = |runs: &[Figures]| runs.iter().filter(|run| run.passes >= needed).count();
        self.runs.iter().all(|runs| 2 * enough(runs) > runs.len())
    }

    /// An interval for the difference, which misses the truth with chance `alpha`.
    pub fn interval(&self, statistic: Statistic, alpha: f64) -> Option<[f64; 2]> {
        let [before, after] = self.summaries(statistic);
        let (before, after) = (before?, after?);
        let Some([first, second]) = self.lone() else {
            return difference_interval(&before, &after, alpha);
        };
        let difference = after.mean - before.mean;
        match statistic {
            Statistic::Passes => Some([difference; 2]),
            Statistic::Mean | Statistic::Total => difference_interval(
                &first.summary(statistic, before.mean)?,
                &second.summary(statistic, after.mean)?,
                alpha,
            ),
            Statistic::Median | Statistic::P99 => {
                // Independent margins add as their squares do.
                let a = first.margins(statistic, alpha)?;
                let b = second.margins(statistic, alpha)?;
                Some([difference - b[0].hypot(a[1]), difference + b[1].hypot(a[0])])
            }
        }
    }

    /// With one run a side: whether a larger share of the passes is above `limit` than before.
    pub fn has_more_above(&self, limit: f64, alpha: f64) -> bool {
        self.lone().is_some_and(|runs| {
            let shares = [0, 1].map(|side| {
                let (run, overhead) = (runs[side], self.overheads[side]);
                let is_below = |bucket: &Bucket| bucket.1 as f64 + run.shift(overhead) <= limit;
                let above = &run.buckets[run.buckets.partition_point(is_below)..];
                [passes(above) as f64, run.passes]
            });
            share_rose(shares, alpha)
        })
    }

    /// With one run a side: the greatest pass before.
    pub fn greatest_before(&self) -> Option<f64> {
        let [before, _] = self.lone()?;
        Some(before.buckets.last()?.1 as f64 + before.shift(self.overheads[0]))
    }
}

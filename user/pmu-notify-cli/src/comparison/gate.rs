// SPDX-License-Identifier: MIT OR Apache-2.0

//! Whether a change is worse than a threshold, no worse, or cannot be told.
//!
//! A statistic is worse if a rise is shown, and its estimate is over the threshold. It is no worse
//! if the estimate is not, and the runs rule out a rise of twice the threshold. So however noisy
//! they are, the same code is seldom called worse, and a rise of twice the threshold seldom passes.

use super::change::{Figures, Sides, Statistic};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Higher,
    Lower,
    NoDifference,
    Unknown,
}

impl Verdict {
    pub fn of(interval: Option<[f64; 2]>) -> Self {
        match interval {
            None => Verdict::Unknown,
            Some([low, _]) if low > 0.0 => Verdict::Higher,
            Some([_, high]) if high < 0.0 => Verdict::Lower,
            Some(_) => Verdict::NoDifference,
        }
    }
}

/// Why a statistic is neither worse than the threshold nor no worse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Obstacle {
    DoubtfulRun,
    NotInBoth,
    TooFewPasses,
    TooSmall,
    OneRun,
    FewRuns,
    TooNoisy,
    OverheadsDiffer,
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    /// In per cent.
    pub threshold: Option<f64>,
    /// The chance that a rise of twice the threshold is outside an interval of its own.
    pub alpha: f64,
    /// Each shown interval's part of that chance.
    pub shared_alpha: f64,
}

/// One event on both sides.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub event: &'a str,
    pub sides: Sides<'a>,
    pub doubtful: bool,
}

/// What became of one statistic.
#[derive(Debug, PartialEq, Serialize)]
pub struct Change {
    pub before: Option<f64>,
    pub after: Option<f64>,
    pub difference: Option<f64>,
    pub percent: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub verdict: Verdict,
    pub over_threshold: bool,
    pub cannot_tell: Option<Obstacle>,
}

impl Change {
    pub fn new([before, after]: [Option<f64>; 2], interval: Option<[f64; 2]>) -> Self {
        let difference = before.zip(after).map(|(before, after)| after - before);
        let percent = difference
            .zip(before)
            .map(|(change, base)| 100.0 * change / base.abs());
        Change {
            before,
            after,
            difference,
            percent: percent.filter(|percent| percent.is_finite()),
            interval,
            verdict: Verdict::of(interval),
            over_threshold: false,
            cannot_tell: None,
        }
    }
}

impl Evidence<'_> {
    /// Whether the same code gives the same counts in another run, so that one run is enough.
    fn repeats(&self) -> bool {
        const COUNTS_OF_WORK: [&str; 4] = ["instructions", "inst_retired", "branches", "faults"];
        let event = self.event.to_ascii_lowercase();
        let overhead = self.sides.overheads[0];
        let exactly_calibrated = |run: &Figures| {
            run.spread == Some(0.0) && run.overhead == Some(overhead) && overhead > 0.0
        };
        COUNTS_OF_WORK.iter().any(|word| event.contains(word))
            || self.sides.all().all(exactly_calibrated)
            || self.sides.spread() == 0.0 && self.sides.all().all(Figures::is_steady)
    }

    /// The size within which a value of this statistic cannot be told from nothing.
    fn floor(&self, statistic: Statistic) -> f64 {
        let passes = match statistic {
            Statistic::Passes => 0.0,
            Statistic::Total => self.sides.figures(Statistic::Passes)[0].unwrap_or(0.0),
            _ => 1.0,
        };
        passes * self.sides.spread()
    }

    /// For each side, whether its figure is within that.
    pub fn too_small(&self, statistic: Statistic) -> [bool; 2] {
        let (floor, figures) = (self.floor(statistic), self.sides.figures(statistic));
        figures.map(|figure| floor > 0.0 && figure.is_some_and(|it| it <= floor))
    }

    /// Why nothing at all can be said.
    fn obstacle(&self, statistic: Statistic) -> Option<Obstacle> {
        if self.sides.runs.iter().any(|runs| runs.is_empty()) {
            Some(Obstacle::NotInBoth)
        } else if !self.sides.have_passes_for(statistic) {
            Some(Obstacle::TooFewPasses)
        } else if self.too_small(statistic) == [true; 2] {
            Some(Obstacle::TooSmall)
        } else {
            None
        }
    }

    pub fn examine(&self, statistic: Statistic, rules: Rules) -> Change {
        let mut change = self.examine_as_given(statistic, rules);
        if let Some(overheads) = self.sides.exact_overheads() {
            let mut own = *self;
            own.sides.overheads = overheads;
            let other = own.examine_as_given(statistic, rules);
            let outcome = |it: &Change| (it.over_threshold, it.cannot_tell);
            if outcome(&other) != outcome(&change) {
                change.over_threshold = false;
                change.cannot_tell = Some(Obstacle::OverheadsDiffer);
            }
        }
        change
    }

    fn examine_as_given(&self, statistic: Statistic, rules: Rules) -> Change {
        let mut obstacle = self.obstacle(statistic);
        let interval = obstacle
            .is_none()
            .then(|| self.sides.interval(statistic, rules.shared_alpha))
            .flatten();
        if interval.is_none() {
            let counted_once = self.sides.all().all(|run| run.buckets.is_empty());
            obstacle = obstacle.or(Some(if counted_once {
                Obstacle::OneRun
            } else {
                Obstacle::TooFewPasses
            }));
        }
        if self.doubtful {
            obstacle = Some(Obstacle::DoubtfulRun);
        }
        let mut change = Change::new(self.sides.figures(statistic), interval);
        if self.too_small(statistic)[0] {
            change.percent = None;
        }
        change.cannot_tell = obstacle;
        if let (None, Some(before), Some(after)) = (obstacle, change.before, change.after) {
            if statistic == Statistic::P99 && self.tail_is_new([before, after], rules.shared_alpha)
            {
                change.verdict = Verdict::Higher;
            }
            if let Some(threshold) = rules.threshold {
                let allowed = threshold * before.abs().max(self.floor(statistic)) / 100.0;
                let higher = change.verdict == Verdict::Higher;
                let worse = self.is_worse(statistic, [before, after], higher, allowed, rules);
                change.over_threshold = worse == Ok(true);
                change.cannot_tell = worse.err();
            }
        }
        change
    }

    /// In one run, the few passes beyond p99 may be too few for an interval to show anything. But
    /// a count that repeats does not by chance double its p99, and either reach twice its old
    /// maximum twice or more, or have far more passes out there.
    fn tail_is_new(&self, [before, after]: [f64; 2], alpha: f64) -> bool {
        let (sides, limit) = (&self.sides, 2.0 * before.abs());
        let beyond_all = sides
            .greatest_before()
            .is_some_and(|it| after > 2.0 * it.abs());
        self.repeats() && after > limit && (beyond_all || sides.has_more_above(limit, alpha))
    }

    fn is_worse(
        &self,
        statistic: Statistic,
        [before, after]: [f64; 2],
        higher: bool,
        allowed: f64,
        rules: Rules,
    ) -> Result<bool, Obstacle> {
        let over = after - before > allowed;
        // Noise alone may excuse a tail, but not one that has doubled in every run.
        let doubled_tail = statistic == Statistic::P99 && self.sides.has_doubled(statistic);
        if self.sides.lone().is_some() {
            return match (over, higher) {
                (true, true) if self.repeats() || statistic == Statistic::Passes => Ok(true),
                (true, true) => Err(Obstacle::OneRun),
                (true, false) if doubled_tail => Err(Obstacle::OneRun),
                (true, false) if allowed > 0.0 => Err(Obstacle::TooNoisy),
                _ => Ok(false),
            };
        }
        // To pass, every statistic must, so these intervals need not share their chance.
        let interval = self.sides.interval(statistic, rules.alpha);
        let bounded = interval.is_some_and(|[_, high]| high < 2.0 * allowed);
        if over && higher {
            Ok(true)
        } else if over && doubled_tail {
            Err(Obstacle::FewRuns)
        } else if allowed == 0.0 || !over && bounded {
            // No number of runs rules out every rise, so a threshold of 0 asks only for none shown.
            Ok(false)
        } else {
            Err(Obstacle::TooNoisy)
        }
    }
}

/// What keeps an event from passing, given the changes of its judged statistics in their order.
///
/// Those that were asked for by name must all be told. Of the default ones, the first that can be
/// measured must; a tail or a mean that is only noisy would otherwise stop every comparison.
pub fn hindrances(judged: &[(Statistic, &Change)], by_name: bool) -> Vec<(Statistic, Obstacle)> {
    use Obstacle::*;
    let measurable = |it: &Change| !matches!(it.cannot_tell, Some(TooFewPasses | TooSmall));
    let first = judged.iter().position(|(_, it)| measurable(it));
    let hindrance = |(index, &(statistic, change)): (usize, &(Statistic, &Change))| {
        let obstacle = change.cannot_tell?;
        let excused = matches!(obstacle, TooFewPasses | TooSmall | TooNoisy);
        (by_name || !excused || index == first.unwrap_or(0)).then_some((statistic, obstacle))
    };
    judged.iter().enumerate().filter_map(hindrance).collect()
}

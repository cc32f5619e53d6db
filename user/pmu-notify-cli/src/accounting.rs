// SPDX-License-Identifier: MIT OR Apache-2.0

//! What became of each period, in the words that every subcommand uses.

use crate::doubts::Doubt;
use crate::number::{decimal, grouped, quantity};
use pmu_notify::{Count, Stats};
use serde::{Deserialize, Serialize};
use std::fmt;

/// The fate of one event's periods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overflows {
    pub samples: u64,
    pub lost: u64,
    pub merged: u64,
    pub throttled: u64,
    pub skipped: u64,
    pub missed_threads: u64,
    /// Not known of perf's recordings, nor of the first release's.
    pub throttled_ns: Option<u64>,
    pub throttled_percent: Option<f64>,
}

impl Overflows {
    /// Counts samples as lost that the module delivered but we could not keep.
    pub fn lose(&mut self, samples: u64) {
        self.samples = self.samples.saturating_sub(samples);
        self.lost += samples;
    }

    /// The time spent throttled in words, if there was any and it is known.
    fn time_throttled(&self) -> Option<String> {
        let nanos = self.throttled_ns.filter(|_| self.throttled > 0)? as f64;
        let (time, unit) = match nanos {
            1e9.. => (nanos / 1e9, "s"),
            _ => (nanos / 1e6, "ms"),
        };
        let (time, percent) = (decimal(time), decimal(self.throttled_percent?));
        Some(format!("for {time} {unit}, {percent}% of the run"))
    }

    /// Why the samples of an event, whose count has these [`problems`], may mislead.
    pub fn doubts(&self, event: &str, problems: &[impl AsRef<str>]) -> Vec<Doubt> {
        let others = problems.iter().filter(|it| it.as_ref() != "throttled");
        let mut doubts: Vec<_> = others.map(|it| problem(event, it.as_ref())).collect();
        let mut add = |kind, words: String| {
            doubts.push(Doubt::new(kind, format!("{event} {words}")).of_event(event));
        };
        if self.throttled > 0 {
            let time = self.time_throttled();
            let time = time.unwrap_or_else(|| quantity(self.throttled, "time", "times"));
            let words = "so its count is too low and its samples uneven; raise the period (-c)";
            add("throttled", format!("was throttled {time}, {words}"));
        }
        if self.lost > 0 {
            let lost = quantity(self.lost, "sample", "samples");
            let remedy = "raise --buffer-size, or the period (-c)";
            add("lost", format!("lost {lost}; {remedy}"));
        }
        doubts.extend(missed_threads(self.missed_threads));
        doubts
    }
}

impl From<Stats> for Overflows {
    fn from(stats: Stats) -> Self {
        Overflows {
            samples: stats.recorded,
            lost: stats.lost,
            merged: stats.merged,
            throttled: stats.throttled,
            skipped: stats.skipped,
            missed_threads: stats.missed_threads,
            throttled_ns: Some(stats.throttled_time.as_nanos() as u64),
            throttled_percent: Some(100.0 * stats.throttled_share()),
        }
    }
}

impl fmt::Display for Overflows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [lost, merged, throttled, skipped] =
            [self.lost, self.merged, self.throttled, self.skipped].map(grouped);
        let samples = quantity(self.samples, "sample", "samples");
        write!(
            f,
            "{samples} ({lost} lost, {merged} merged, {throttled} throttled, {skipped} skipped"
        )?;
        if self.missed_threads > 0 {
            write!(
                f,
                ", {} missed",
                quantity(self.missed_threads, "thread", "threads")
            )?;
        }
        if let Some(time) = self.time_throttled() {
            write!(f, "; throttled {time}")?;
        }
        f.write_str(")")
    }
}

/// Why a count is not the whole truth: `never_ran`, `evicted`, `incomplete`, `throttled` or `partial`.
pub fn problems(count: &Count) -> Vec<&'static str> {
    let all = [
        (count.never_ran(), "never_ran"),
        (count.was_evicted(), "evicted"),
        (count.is_incomplete(), "incomplete"),
        (count.was_throttled(), "throttled"),
        (count.is_partial(), "partial"),
    ];
    all.into_iter()
        .filter_map(|(found, name)| found.then_some(name))
        .collect()
}

/// Explains one of [`problems`].
pub fn problem(event: &str, problem: &str) -> Doubt {
    let words = match problem {
        "never_ran" => "was never on the PMU, so its zero means nothing; did the target run?",
        "evicted" => "lost its hardware counter, so the figures are too low; stop other profilers",
        "throttled" => "was throttled, so its count is too low; raise the period (-c)",
        "partial" => "exists only on some kinds of core, and misses whatever ran on the others",
        _ => "missed a thread or a CPU, so the figures are too low",
    };
    Doubt::new(problem, format!("{event} {words}")).of_event(event)
}

pub fn missed_threads(threads: u64) -> Option<Doubt> {
    let some = quantity(threads, "thread was", "threads were");
    let message = format!("{some} missed, after a setuid exec or beyond --max-threads");
    (threads > 0).then(|| Doubt::new("missed_threads", message))
}

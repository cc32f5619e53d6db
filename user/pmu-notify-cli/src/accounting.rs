// SPDX-License-Identifier: MIT OR Apache-2.0

//! What became of each period, in the words that every subcommand uses.

use crate::number::{grouped, quantity};
use crate::output::warn;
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
}

impl Overflows {
    /// Counts samples as lost that the module delivered but we could not keep.
    pub fn lose(&mut self, samples: u64) {
        self.samples = self.samples.saturating_sub(samples);
        self.lost += samples;
    }

    /// Says what to do about losses.
    pub fn advise(&self) {
        if self.lost > 0 {
            warn("samples were lost; raise --buffer-size, or the period (-c)");
        }
        warn_of_missed_threads(self.missed_threads);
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
        f.write_str(")")
    }
}

/// Why a count is not the whole truth: `never_ran`, `evicted`, `incomplete` or `throttled`.
pub fn problems(count: &Count) -> Vec<&'static str> {
    let all = [
        (count.never_ran(), "never_ran"),
        (count.was_evicted(), "evicted"),
        (count.is_incomplete(), "incomplete"),
        (count.was_throttled(), "throttled"),
    ];
    all.into_iter()
        .filter_map(|(found, name)| found.then_some(name))
        .collect()
}

/// Explains [`problems`].
pub fn warn_of_problems(event: &str, problems: &[impl AsRef<str>]) {
    for problem in problems {
        let words = match problem.as_ref() {
            "never_ran" => "was never on the PMU, so its zero means nothing; did the target run?",
            "evicted" => {
                "lost its hardware counter, so the figures are too low; stop other profilers"
            }
            "throttled" => "was throttled, so its count is too low; raise the period (-c)",
            _ => "missed a thread or a CPU, so the figures are too low",
        };
        warn(format_args!("{event} {words}"));
    }
}

pub fn warn_of_missed_threads(threads: u64) {
    if threads > 0 {
        let threads = quantity(threads, "thread was", "threads were");
        warn(format_args!(
            "{threads} missed, after a setuid exec or beyond --max-threads"
        ));
    }
}

pub fn warn_of_lost_mappings(records: u64) {
    if records > 0 {
        let records = quantity(records, "record", "records");
        warn(format_args!(
            "{records} of mappings and threads went missing, so some names may be wrong"
        ));
    }
}

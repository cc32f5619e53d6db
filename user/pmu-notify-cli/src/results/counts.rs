// SPDX-License-Identifier: MIT OR Apache-2.0

//! What `stat` counted.

use super::{accounting::problems, named::Named, origin::Origin};
use crate::statistics::Summary;
use pmu_notify::Count;
use pmu_notify_profile::saved::Doubts;
use serde::Serialize;

#[derive(Serialize)]
pub struct EventResult {
    /// The mean, to the nearest whole number.
    pub count: u64,
    pub mean: f64,
    pub stddev: Option<f64>,
    pub min: u64,
    pub max: u64,
    values: Vec<u64>,
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct StatResults {
    pub target: String,
    #[serde(flatten)]
    pub origin: Origin,
    pub runs: u64,
    pub interrupted: bool,
    pub exit_status: u8,
    pub seconds: f64,
    pub missed_threads: u64,
    pub doubts: Doubts,
    pub events: Named<EventResult>,
}

impl EventResult {
    /// From the count of each run. There is at least one.
    pub fn new(counts: &[Count]) -> Self {
        let values: Vec<u64> = counts.iter().map(Count::value).collect();
        let summary = Summary::of(&values.iter().map(|&value| value as f64).collect::<Vec<_>>());
        let sum: u128 = values.iter().map(|&value| u128::from(value)).sum();
        let size = values.len() as u128;
        let mut found: Vec<_> = counts.iter().flat_map(problems).collect();
        found.sort_unstable();
        found.dedup();
        EventResult {
            count: ((sum + size / 2) / size) as u64,
            mean: summary.mean,
            stddev: summary.stddev,
            min: values.iter().copied().min().unwrap_or(0),
            max: values.iter().copied().max().unwrap_or(0),
            values,
            problems: found,
        }
    }
}

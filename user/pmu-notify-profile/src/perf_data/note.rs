// SPDX-License-Identifier: MIT OR Apache-2.0

//! What a recording says that perf's format has no place for.

use crate::saved::Doubts;
use serde::{Deserialize, Serialize};

/// The JSON at the start of a recording.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// Whether the recorder reached its end, and the file holds all that it had.
    pub complete: bool,
    /// Records of mappings and thread names that did not fit in their buffer.
    pub lost_mappings: u64,
    /// Times that a CPU ran for a moment with nothing to make such records.
    #[serde(default)]
    pub mapping_gaps: u64,
    /// `None` until the recorder reaches its end, and in the files of the first release.
    pub exit_status: Option<u8>,
    #[serde(default)]
    pub doubts: Doubts,
    /// The region to which the samples are limited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<String>,
    /// `module` or `perf`. The first release had only the module, and does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend: Option<String>,
    /// When the samples' clock read 0, in microseconds since 1970. The first release does not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub epoch_us: Option<u64>,
    /// Whether the recorder was in a pid namespace, outside which every task has the id 0.
    #[serde(default)]
    pub pid_namespace: bool,
    pub events: Vec<NotedEvent>,
}

/// One event of a [`Note`], in the order of the file's attrs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct NotedEvent {
    pub name: String,
    pub period: u64,
    pub count: u64,
    /// Why the count, and so the samples, may be too few.
    pub problems: Vec<String>,
    #[serde(flatten)]
    pub overflows: Overflows,
}

/// The fate of one event's periods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overflows {
    pub samples: u64,
    pub lost: u64,
    pub merged: u64,
    pub throttled: u64,
    /// Not known of what was recorded without the module.
    pub skipped: Option<u64>,
    /// Those that ended outside [`Note::within`].
    #[serde(default)]
    pub suppressed: u64,
    pub missed_threads: u64,
    /// Not known of perf's recordings, nor of the first release's.
    pub throttled_ns: Option<u64>,
    pub throttled_percent: Option<f64>,
}

impl Note {
    /// Whether the recorder filled in the statistics.
    pub fn has_ended(&self) -> bool {
        self.complete || self.exit_status.is_some()
    }
}

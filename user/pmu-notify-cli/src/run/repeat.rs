// SPDX-License-Identifier: MIT OR Apache-2.0

//! The runs of `-r`. Whatever ends them early, those that were made are kept.

use super::session::Ending;
use anyhow::Result;
use pmu_notify_profile::saved::{Doubt, Doubts};

/// One run, and what it measured.
pub struct Run<T> {
    pub figures: T,
    pub seconds: f64,
    pub ending: Ending,
}

/// The runs that count, and how the series ended.
pub struct Runs<T> {
    /// There is at least one, and only the first can have been interrupted.
    pub kept: Vec<Run<T>>,
    /// Whether any run was interrupted or timed out, and the last status that was not 0.
    pub ending: Ending,
    /// Why the next run could not be made. It is to be reported after the results.
    pub outcome: Result<()>,
}

impl<T> Runs<T> {
    /// Calls `run` with 1, 2 and so on; by default once. It fails only if the first call does.
    pub fn make(times: Option<u64>, mut run: impl FnMut(u64) -> Result<Run<T>>) -> Result<Self> {
        let (mut kept, mut ending, mut outcome) = (Vec::new(), Ending::default(), Ok(()));
        for number in 1..=times.unwrap_or(1) {
            let run = match run(number) {
                Ok(run) => run,
                Err(error) if kept.is_empty() => return Err(error),
                Err(error) => {
                    outcome = Err(error);
                    break;
                }
            };
            ending.interrupted = run.ending.interrupted;
            ending.timed_out |= run.ending.timed_out;
            if run.ending.status != 0 {
                ending.status = run.ending.status;
            }
            // Part of a run would spoil the figures of whole ones.
            if !ending.interrupted || kept.is_empty() {
                kept.push(run);
            }
            if ending.interrupted {
                break;
            }
        }
        Ok(Runs {
            kept,
            ending,
            outcome,
        })
    }

    /// The mean length of a run.
    pub fn seconds(&self) -> f64 {
        self.kept.iter().map(|run| run.seconds).sum::<f64>() / self.kept.len() as f64
    }

    /// Those that follow from how the runs ended.
    pub fn doubts(&self) -> Doubts {
        let mut doubts = self.ending.doubts();
        if self.outcome.is_err() {
            let message = format!("run {} could not be made", self.kept.len() + 1);
            doubts.add(Doubt::new("stopped", message));
        }
        doubts
    }
}

// SPDX-License-Identifier: GPL-2.0

//! What measuring costs, and whether it still does at a stop.

use super::{
    source::{Feed, Kind},
    tracker::{Cost, Tracker},
    trials,
};
use crate::{
    abi::{pmu_notify_cost, PMU_NOTIFY_RESULT_UNCALIBRATED},
    common::overhead::{Findings, Overhead},
    support::refusal::{Outcome, Refusal},
    sys,
};
use core::sync::atomic::Ordering::Relaxed;
use kernel::prelude::*;

/// Regions of one shape cost the same.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Shape {
    pub(super) begin: Kind,
    pub(super) end: Option<Kind>,
    /// The region's mode when closed.
    pub(super) mode: u32,
}

pub(super) struct Calibration {
    /// `None` if the user has given the costs.
    pub(super) shape: Option<Shape>,
    /// `None` for a counter that no CPU could read.
    counters: KVVec<Option<Overhead>>,
}

impl Calibration {
    /// `feed` is the tracker's spare region, and the counters must be on.
    pub(super) fn new(feed: Feed<'_>, shape: Shape, width: usize) -> Outcome<Self> {
        let measure = || {
            let marks = trials::of_marks(feed, shape, width)?;
            Ok::<_, Refusal>((trials::of_passes(feed, shape, width)?, marks))
        };
        let (passes, marks) = match measure() {
            Err(refusal) if refusal == Refusal::MEMORY => return Err(refusal),
            // The results say so.
            Err(_) => (KVVec::new(), None),
            Ok(found) => found,
        };
        let overhead = |counter: usize| {
            let pass = (*passes.get(counter)?)?;
            let mark = match &marks {
                Some(marks) => (*marks.get(counter)?)?,
                None => 0,
            };
            Some(Overhead::new(pass, mark))
        };
        let counters = sys::table(width, |counter| Ok(overhead(counter)))?;
        Ok(Self {
            shape: Some(shape),
            counters,
        })
    }

    pub(super) fn given(costs: &[pmu_notify_cost]) -> Result<Self> {
        let overhead = |&pmu_notify_cost {
                            inside,
                            whole,
                            spread,
                        }| {
            let inside = inside as u64;
            Overhead::new(
                Findings {
                    inside,
                    spread,
                    whole,
                },
                0,
            )
        };
        let counters = sys::table(costs.len(), |counter| Ok(costs.get(counter).map(overhead)))?;
        Ok(Self {
            shape: None,
            counters,
        })
    }

    pub(super) fn of(&self, counter: usize) -> Option<&Overhead> {
        self.counters.get(counter)?.as_ref()
    }

    /// Sets the costs that a region's points take out.
    pub(super) fn apply(&self, costs: &[Cost]) {
        for (cost, overhead) in costs.iter().zip(self.counters.iter()) {
            if let Some(overhead) = overhead {
                cost.inside.store(overhead.pass.inside, Relaxed);
                cost.whole.store(overhead.pass.whole, Relaxed);
                cost.mark.store(overhead.mark, Relaxed);
            }
        }
    }

    /// Measures again, and compares. Another tracer can make every probe dearer, by where it
    /// makes the kernel dispatch from.
    pub(super) fn check(&mut self, feed: Feed<'_>) {
        if let Some(shape) = self.shape {
            let found = trials::of_passes(feed, shape, self.counters.len());
            check(&mut self.counters, found.ok());
        }
    }

    pub(super) fn reset(&mut self) {
        self.counters.iter_mut().flatten().for_each(Overhead::reset);
    }
}

fn check(counters: &mut [Option<Overhead>], found: Option<trials::AllFindings>) {
    for (counter, overhead) in counters.iter_mut().enumerate() {
        if let Some(overhead) = overhead {
            overhead.check(found.as_ref().and_then(|all| *all.get(counter)?));
        }
    }
}

/// What a tree's probe adds to a call, besides the part that it measures each time.
pub(super) struct CallCalibration {
    /// What a call costs with no probe. `None` for a counter that no CPU could read.
    bare: KVVec<Option<u64>>,
    counters: KVVec<Option<Overhead>>,
}

impl CallCalibration {
    /// The counters must be on, and the tree's probe not yet armed.
    pub(super) fn begin(tracker: &Tracker, width: usize) -> Result<Self> {
        let found = trials::of_calls(tracker, width)?;
        let bare = |counter: usize| Some((*found.get(counter)?)?.whole);
        Ok(Self {
            bare: sys::table(width, |counter| Ok(bare(counter)))?,
            counters: KVVec::new(),
        })
    }

    /// Every probe must be armed.
    pub(super) fn finish(&mut self, tracker: &Tracker) -> Result {
        let found = trials::of_calls(tracker, self.bare.len())?;
        let overhead = |counter: usize| Some(Overhead::new((*found.get(counter)?)?, 0));
        self.counters = sys::table(self.bare.len(), |counter| Ok(overhead(counter)))?;
        self.apply(tracker);
        Ok(())
    }

    fn apply(&self, tracker: &Tracker) {
        let costs = tracker.tree.iter().flat_map(|tree| &tree.costs);
        for (cost, known) in costs.zip(self.counters.iter().zip(self.bare.iter())) {
            if let (Some(Overhead { pass, .. }), Some(bare)) = known {
                cost.callee.store(pass.inside.wrapping_sub(*bare), Relaxed);
                cost.caller
                    .store(pass.whole.wrapping_sub(pass.inside), Relaxed);
            }
        }
    }

    pub(super) fn check(&mut self, tracker: &Tracker) {
        for cost in tracker.tree.iter().flat_map(|tree| &tree.costs) {
            cost.callee.store(0, Relaxed);
            cost.caller.store(0, Relaxed);
        }
        check(
            &mut self.counters,
            trials::of_calls(tracker, self.bare.len()).ok(),
        );
        self.apply(tracker);
    }

    /// `PMU_NOTIFY_RESULT_*`.
    pub(super) fn state(&self, counter: usize) -> u32 {
        match self.counters.get(counter).zip(self.bare.get(counter)) {
            Some((Some(overhead), Some(_))) => overhead.state(),
            _ => PMU_NOTIFY_RESULT_UNCALIBRATED,
        }
    }

    pub(super) fn reset(&mut self) {
        self.counters.iter_mut().flatten().for_each(Overhead::reset);
    }
}

// SPDX-License-Identifier: GPL-2.0

//! What measuring costs, and whether it still does at a stop.

use super::{
    source::{Feed, Kind},
    tracker::Cost,
    trials,
};
use crate::{
    common::overhead::Overhead,
    support::refusal::{Outcome, Refusal},
    sys::{self, Site},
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
    pub(super) shape: Shape,
    /// `None` for a counter that no CPU could read.
    counters: KVVec<Option<Overhead>>,
}

impl Calibration {
    /// `feed` is the tracker's spare region, and the counters must be on.
    pub(super) fn new(feed: Feed<'_>, shape: Shape, width: usize) -> Outcome<Self> {
        let measure = || {
            let has_marks = shape.begin.site == Site::Marker;
            let marks = has_marks.then(|| trials::of_marks(feed, shape, width));
            Ok::<_, Refusal>((trials::of_passes(feed, shape, width)?, marks.transpose()?))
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
        Ok(Self { shape, counters })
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
        let found = trials::of_passes(feed, self.shape, self.counters.len()).ok();
        for (counter, overhead) in self.counters.iter_mut().enumerate() {
            if let Some(overhead) = overhead {
                overhead.check(found.as_ref().and_then(|all| *all.get(counter)?));
            }
        }
    }

    pub(super) fn reset(&mut self) {
        self.counters.iter_mut().flatten().for_each(Overhead::reset);
    }
}

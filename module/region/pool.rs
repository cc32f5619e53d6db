// SPDX-License-Identifier: GPL-2.0

//! Histograms that several CPUs write, where a set for each would take too much memory.

use crate::{
    common::{
        histogram::{self, Histogram},
        ring::WORD,
    },
    sys::{Here, Words},
};
use kernel::prelude::*;

/// So many copies of so many histograms.
#[derive(Clone, Copy)]
pub(super) struct Plan {
    series: usize,
    pub(super) copies: usize,
}

impl Plan {
    pub(super) fn bytes(self) -> usize {
        let histograms = self.series.saturating_mul(self.copies);
        histograms.saturating_mul(histogram::WORDS * WORD)
    }
}

pub(super) struct Pool {
    /// Copy by copy.
    histograms: Words<{ histogram::WORDS }>,
    plan: Plan,
}

impl Pool {
    /// As many copies as fit in `budget` bytes, from one in all to one for each CPU.
    pub(super) fn plan(series: usize, cpus: usize, budget: usize) -> Plan {
        let fitting = budget.checked_div(Plan { series, copies: 1 }.bytes());
        let copies = fitting.unwrap_or(cpus).min(cpus).max(1);
        Plan { series, copies }
    }

    pub(super) fn new(plan: Plan) -> Result<Self> {
        let histograms = Words::new(plan.series.saturating_mul(plan.copies), None)?;
        Ok(Self { histograms, plan })
    }

    fn part(&self, series: usize, copy: usize) -> Option<Histogram<'_>> {
        let index = copy.wrapping_mul(self.plan.series).wrapping_add(series);
        Histogram::new(self.histograms.get(index)?)
    }

    #[inline(never)]
    pub(super) fn record(&self, series: usize, value: i64, here: Here<'_>) {
        let copy = here.cpu.checked_rem(self.plan.copies).unwrap_or(0);
        if let Some(histogram) = self.part(series, copy) {
            histogram.record_shared(value);
        }
    }

    /// Every copy of one histogram.
    pub(super) fn parts(&self, series: usize) -> impl Iterator<Item = Histogram<'_>> + Clone {
        (0..self.plan.copies).filter_map(move |copy| self.part(series, copy))
    }

    /// May sleep.
    pub(super) fn clear(&self) {
        self.histograms.clear();
    }
}

// SPDX-License-Identifier: GPL-2.0

//! What one CPU keeps for a monitor's regions. Only that CPU writes it while they are open.

use crate::{
    common::{
        histogram::{self, bump, Histogram},
        passes::{self, Counts, Frame, Missing, DEPTH, FRAME_WORDS},
        ring::WORD,
    },
    config::{Target, MAX_COUNTERS},
    delivery::rings::{Ring, Rings},
    support::presence::Presence,
    sys::{CpuCounters, Grid, Here, Peeks, Words},
};
use core::sync::atomic::{
    compiler_fence, AtomicU64, AtomicUsize,
    Ordering::{Relaxed, SeqCst},
};
use kernel::{prelude::*, sync::Arc};

/// What regions need of a monitor's counters.
#[derive(Clone, Copy)]
pub(crate) struct Counters<'a> {
    pub(crate) target: &'a Target,
    /// CPU by CPU, `width` cells for each.
    pub(crate) peeks: &'a Arc<Peeks>,
    pub(crate) width: usize,
    /// A bit for each counter that is also to have the nanoseconds of a pass's sleep.
    pub(crate) times: u16,
    pub(crate) rings: Option<&'a Rings>,
    /// If the regions measure nothing, and only say where tasks are.
    pub(crate) presence: Option<&'a Arc<Presence>>,
}

pub(super) type Stack = passes::Stack<Grid<DEPTH, FRAME_WORDS>>;

/// Task, softirq, interrupt and NMI.
pub(super) const LEVELS: usize = 4;

/// What happens in a region, besides passes with a value.
#[derive(Clone, Copy)]
pub(super) enum Tally {
    /// Passes that were dropped as their task left its CPU, for want of room. The end of a pass
    /// that was dropped finds no begin.
    Crowded,
    /// Passes that were dropped from the bottom of a full stack.
    Buried,
    NoEnd,
    /// Ends that found no begin.
    Unmatched,
    /// The same, while another context had a pass of that region open.
    Crossed,
    Reentered,
    Marks,
    OffPmu(usize),
    Paused(usize),
}

impl Tally {
    const WORDS: usize = 8 + 2 * MAX_COUNTERS;

    fn word(self) -> usize {
        match self {
            Self::Crowded => 0,
            Self::Buried => 1,
            Self::NoEnd => 2,
            Self::Unmatched => 3,
            Self::Crossed => 4,
            Self::Reentered => 5,
            Self::Marks => 6,
            Self::OffPmu(counter) => 8 + counter % MAX_COUNTERS,
            Self::Paused(counter) => 8 + MAX_COUNTERS + counter % MAX_COUNTERS,
        }
    }
}

/// Aligned, because each CPU writes its own.
#[repr(C, align(64))]
pub(super) struct CpuState {
    /// 0, or one more than the level at which a point is being handled.
    busy: AtomicUsize,
    /// The CPU is in the monitor's target. Elsewhere no pass begins, and none has a value.
    pub(super) targeted: bool,
    pub(super) counters: CpuCounters,
    /// Region by region, one for each counter; or none.
    histograms: Words<{ histogram::WORDS }>,
    tallies: Words<{ Tally::WORDS }>,
    pub(super) ring: Option<Arc<Ring>>,
    /// Scratch for whoever has made the CPU busy.
    pub(super) now: Counts,
    /// The same, for `unobserved`. What clearing them on the stack costs depends on its alignment.
    readings: [Counts; 3],
    /// What measuring has cost on this CPU. It is taken from every reading, so that a pass is not
    /// charged for measuring those inside it.
    pub(super) discount: Counts,
    pub(super) stacks: [Stack; LEVELS],
}

impl CpuState {
    /// What `new` allocates for the regions' results.
    pub(super) fn bytes(regions: usize, histograms: usize) -> usize {
        let tallies = regions.saturating_mul(Tally::WORDS);
        let words = histograms.saturating_mul(histogram::WORDS);
        words.saturating_add(tallies).saturating_mul(WORD)
    }

    pub(super) fn new(
        counters: Counters<'_>,
        cpu: usize,
        regions: usize,
        histograms: usize,
    ) -> Result<Self> {
        let (width, targeted) = (counters.width, counters.target.uses_lane(cpu));
        let stack = || Grid::new(cpu).map(Stack::new);
        Ok(Self {
            busy: AtomicUsize::new(0),
            targeted,
            counters: CpuCounters::new(counters.peeks, cpu, width)?,
            histograms: Words::new(histograms, Some(cpu))?,
            tallies: Words::new(regions, Some(cpu))?,
            ring: counters.rings.and_then(|all| all.of_lane(cpu)).cloned(),
            now: Counts::default(),
            readings: Default::default(),
            discount: Counts::default(),
            stacks: [stack()?, stack()?, stack()?, stack()?],
        })
    }

    /// Whether a point is being handled, which this one has interrupted or was called from.
    pub(super) fn is_busy(&self) -> bool {
        self.busy.load(Relaxed) != 0
    }

    /// Whether that point is in this same context, and so has called this one.
    pub(super) fn is_busy_at(&self, here: Here<'_>) -> bool {
        self.busy.load(Relaxed) > here.level
    }

    /// Keeps other points away from the stacks and histograms. The CPU must not be busy.
    #[inline]
    pub(super) fn occupy<R>(&self, here: Here<'_>, body: impl FnOnce() -> R) -> R {
        self.busy.store(here.level.wrapping_add(1), Relaxed);
        compiler_fence(SeqCst);
        let result = body();
        compiler_fence(SeqCst);
        self.busy.store(0, Relaxed);
        result
    }

    /// For a point that needs neither, and so may interrupt another.
    pub(super) fn share(&self, here: Here<'_>, body: impl FnOnce()) {
        let outer = self.busy.swap(here.level.wrapping_add(1), Relaxed);
        compiler_fence(SeqCst);
        body();
        compiler_fence(SeqCst);
        self.busy.store(outer, Relaxed);
    }

    pub(super) fn stack(&self, here: Here<'_>) -> &Stack {
        &self.stacks[here.level % LEVELS]
    }

    /// The counts, less the discount.
    pub(super) fn read(&self, to: &Counts, here: Here<'_>) -> Missing {
        self.counters.read(to, &self.discount, here)
    }

    /// The same, as `CpuCounters::read_first` does it.
    #[inline(always)]
    pub(super) fn read_first(&self, width: usize, to: &Counts, here: Here<'_>) -> Missing {
        self.counters.read_first(width, to, &self.discount, here)
    }

    pub(super) fn has_open_pass(&self) -> bool {
        self.stacks.iter().fold(0, |any, stack| any | stack.depth()) != 0
    }

    /// The open passes of every context.
    pub(super) fn frames(&self) -> impl Iterator<Item = Frame<'_>> {
        self.stacks.iter().flat_map(Stack::frames)
    }

    /// Runs `body`, whose cost varies, and charges the open passes a constant instead. `rest` gives
    /// each counter's share of that, if it is to be discounted here too. The caller must have made
    /// the CPU busy, and have found it not so.
    pub(super) fn unobserved(
        &self,
        rest: impl Fn(usize) -> u64,
        here: Here<'_>,
        body: impl FnOnce(),
    ) {
        let [first, second, last] = &self.readings;
        let missing = self.read(first, here) | self.read(second, here);
        body();
        let missing = missing | self.read(last, here);
        for counter in (0..self.counters.width()).filter(|at| !missing.has(*at)) {
            let since = |later: &Counts| {
                let later = later[counter].load(Relaxed);
                later.wrapping_sub(first[counter].load(Relaxed))
            };
            // What lies outside the first and the last reading adds up to one whole reading.
            let hidden = since(last).wrapping_add(since(second));
            bump(&self.discount[counter], hidden.wrapping_add(rest(counter)));
        }
    }

    /// `None` if the CPU has none of its own.
    pub(super) fn histogram(&self, index: usize) -> Option<Histogram<'_>> {
        Histogram::new(self.histograms.get(index)?)
    }

    fn tally_word(&self, region: usize, tally: Tally) -> Option<&AtomicU64> {
        self.tallies.get(region)?.get(tally.word())
    }

    #[cold]
    pub(super) fn count(&self, region: usize, tally: Tally) {
        if let Some(word) = self.tally_word(region, tally) {
            word.fetch_add(1, Relaxed);
        }
    }

    pub(super) fn tally(&self, region: usize, tally: Tally) -> u64 {
        self.tally_word(region, tally)
            .map_or(0, |word| word.load(Relaxed))
    }

    /// Counts every pass in `stack` as missed, and forgets them.
    #[cold]
    pub(super) fn abandon(&self, stack: &Stack, tally: Tally) {
        for frame in stack.frames() {
            self.count(frame.region(), tally);
        }
        stack.clear();
    }

    /// The regions must be closed. May sleep.
    pub(super) fn forget_results(&self) {
        self.tallies.clear();
        self.histograms.clear();
    }
}

// SPDX-License-Identifier: GPL-2.0

//! Passes that have begun and not ended.

use crate::{
    abi,
    config::MAX_COUNTERS,
    sys::{Counts, Grid, Missing},
};
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use kernel::prelude::*;

const DEPTH: usize = abi::PMU_NOTIFY_MAX_DEPTH as usize;
const FRAME_WORDS: usize = MAX_COUNTERS + 1;

/// An open pass.
#[derive(Clone, Copy)]
pub(super) struct Frame<'a>(&'a [AtomicU64; FRAME_WORDS]);

impl<'a> Frame<'a> {
    /// The region in the lower half, and the counters that have failed it so far in the upper.
    #[inline(always)]
    pub(super) fn head(self) -> &'a AtomicU64 {
        &self.0[MAX_COUNTERS]
    }

    #[inline(always)]
    pub(super) fn set(self, region: usize, missing: Missing) {
        self.head()
            .store(region as u64 | u64::from(missing.0) << 32, Relaxed);
    }

    #[inline(always)]
    pub(super) fn region(self) -> usize {
        self.head().load(Relaxed) as u32 as usize
    }

    #[inline(always)]
    pub(super) fn missing(self) -> Missing {
        Missing((self.head().load(Relaxed) >> 32) as u32)
    }

    /// Whether it is of `region`, and no counter has failed it.
    #[inline(always)]
    pub(super) fn is_sound(self, region: usize) -> bool {
        self.head().load(Relaxed) == region as u64
    }

    pub(super) fn spoil(self, missing: Missing) {
        self.set(self.region(), Missing(self.missing().0 | missing.0));
    }

    /// What to take from a reading for the events of the pass.
    #[inline(always)]
    pub(super) fn start(self) -> &'a Counts {
        let [start @ .., _] = self.0;
        start
    }
}

/// The open passes of one context. It is circular, so that the oldest can be dropped.
pub(super) struct Stack {
    bottom: AtomicUsize,
    top: AtomicUsize,
    frames: Grid<DEPTH, FRAME_WORDS>,
}

impl Stack {
    pub(super) fn new(cpu: usize) -> Result<Self> {
        Ok(Self {
            bottom: AtomicUsize::new(0),
            top: AtomicUsize::new(0),
            frames: Grid::new(cpu)?,
        })
    }

    #[inline(always)]
    fn at(&self, position: usize) -> Frame<'_> {
        Frame(&self.frames[position % DEPTH])
    }

    #[inline(always)]
    pub(super) fn depth(&self) -> usize {
        self.top
            .load(Relaxed)
            .wrapping_sub(self.bottom.load(Relaxed))
    }

    /// The innermost comes first.
    pub(super) fn frames(&self) -> impl DoubleEndedIterator<Item = Frame<'_>> {
        let top = self.top.load(Relaxed);
        (0..self.depth()).map(move |above| self.at(top.wrapping_sub(above).wrapping_sub(1)))
    }

    /// `None` if it is full.
    #[inline(always)]
    pub(super) fn push(&self) -> Option<Frame<'_>> {
        let top = self.top.load(Relaxed);
        (top.wrapping_sub(self.bottom.load(Relaxed)) != DEPTH).then(|| {
            self.top.store(top.wrapping_add(1), Relaxed);
            self.at(top)
        })
    }

    /// Takes the innermost pass, if it is `wanted`. The frame lasts until the next push.
    #[inline(always)]
    pub(super) fn pop_if(&self, wanted: impl FnOnce(Frame<'_>) -> bool) -> Option<Frame<'_>> {
        let top = self.top.load(Relaxed);
        let frame = self.at(top.wrapping_sub(1));
        (top != self.bottom.load(Relaxed) && wanted(frame)).then(|| {
            self.top.store(top.wrapping_sub(1), Relaxed);
            frame
        })
    }

    /// Makes the pass that lies under `above` others the innermost.
    pub(super) fn raise(&self, above: usize, width: usize) {
        let swap = |a: &AtomicU64, b: &AtomicU64| {
            let (from_a, from_b) = (a.load(Relaxed), b.load(Relaxed));
            a.store(from_b, Relaxed);
            b.store(from_a, Relaxed);
        };
        let top = self.top.load(Relaxed);
        for distance in (1..=above).rev() {
            let upper = top.wrapping_sub(distance);
            let (a, b) = (self.at(upper), self.at(upper.wrapping_sub(1)));
            swap(a.head(), b.head());
            for (a, b) in a.start().iter().zip(b.start()).take(width) {
                swap(a, b);
            }
        }
    }

    /// It must not be empty. Returns the region of the pass.
    pub(super) fn drop_oldest(&self) -> usize {
        let bottom = self.bottom.load(Relaxed);
        self.bottom.store(bottom.wrapping_add(1), Relaxed);
        self.at(bottom).region()
    }

    pub(super) fn clear(&self) {
        self.bottom.store(self.top.load(Relaxed), Relaxed);
    }
}

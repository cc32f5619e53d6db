// SPDX-License-Identifier: MIT OR Apache-2.0

//! Passes through regions that have begun and not ended.
//!
//! A stack has one user at a time. Its words are atomic only so that it can be reached through a
//! shared reference.

use super::abi::{PMU_NOTIFY_MAX_COUNTERS, PMU_NOTIFY_MAX_DEPTH};
use super::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use core::ops::{BitOr, Deref};

/// The most counters that a monitor has.
pub const MAX_COUNTERS: usize = PMU_NOTIFY_MAX_COUNTERS as usize;

/// The most passes that a stack holds.
pub const DEPTH: usize = PMU_NOTIFY_MAX_DEPTH as usize;

/// What a pass can note at its begin: a function's six arguments, and a program's stack pointer.
pub const NOTES: usize = 7;

/// The words that a pass takes.
pub const FRAME_WORDS: usize = NOTES + MAX_COUNTERS + 1;

/// A word for each counter.
pub type Counts = [AtomicU64; MAX_COUNTERS];

/// The counters whose readings are of no use for a difference: a bit for each that is absent, and
/// then a bit for each that is paused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Missing(pub u32);

impl Missing {
    /// Every reading is good.
    pub const NONE: Self = Self(0);
    /// The first counter is absent.
    pub const ABSENT: Self = Self(1);
    /// The first counter is paused.
    pub const PAUSED: Self = Self(1 << MAX_COUNTERS);

    /// What this says of the first counter, said of `counter`.
    pub fn at(self, counter: usize) -> Self {
        Self(self.0.wrapping_shl(counter as u32))
    }

    /// Those that are not on this CPU's PMU, and have no count.
    pub fn absent(self) -> u16 {
        self.0 as u16
    }

    /// Those whose counts are right, but stand still.
    pub fn paused(self) -> u16 {
        (self.0 >> MAX_COUNTERS) as u16
    }

    /// Those that are either.
    pub fn any(self) -> u16 {
        self.absent() | self.paused()
    }

    /// Whether `counter` is absent.
    pub fn is_absent(self, counter: usize) -> bool {
        self.0 & Self::ABSENT.at(counter).0 != 0
    }

    /// Whether `counter` is absent or paused.
    pub fn has(self, counter: usize) -> bool {
        self.0 & (Self::ABSENT | Self::PAUSED).at(counter).0 != 0
    }

    /// With counter `to` as absent or paused as counter `from` is.
    pub fn with_copy(self, from: usize, to: usize) -> Self {
        let both = Self::ABSENT | Self::PAUSED;
        let copy = Self(self.0.wrapping_shr(from as u32) & both.0);
        Self(self.0 & !both.at(to).0) | copy.at(to)
    }
}

impl BitOr for Missing {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// An open pass.
#[derive(Clone, Copy)]
pub struct Frame<'a>(&'a [AtomicU64; FRAME_WORDS]);

impl<'a> Frame<'a> {
    /// The region in the lower half, and the counters that have failed it so far in the upper.
    pub fn head(self) -> &'a AtomicU64 {
        &self.0[NOTES + MAX_COUNTERS]
    }

    /// Sets both halves of the head.
    pub fn set(self, region: usize, missing: Missing) {
        self.head()
            .store(region as u64 | (u64::from(missing.0) << 32), Relaxed);
    }

    /// The region that it is a pass through.
    pub fn region(self) -> usize {
        self.head().load(Relaxed) as u32 as usize
    }

    /// The counters that have failed it so far.
    pub fn missing(self) -> Missing {
        Missing((self.head().load(Relaxed) >> 32) as u32)
    }

    /// Adds to the counters that have failed it.
    pub fn spoil(self, missing: Missing) {
        self.set(self.region(), self.missing() | missing);
    }

    /// What to take from a reading for the events of the pass.
    pub fn start(self) -> &'a Counts {
        let [_, _, _, _, _, _, _, start @ .., _] = self.0;
        start
    }

    /// What was noted at its begin, if anything was.
    pub fn notes(self) -> &'a [AtomicU64] {
        &self.0[..NOTES]
    }

    /// The notes but for the last.
    pub fn arguments(self) -> &'a [AtomicU64] {
        &self.0[..NOTES - 1]
    }

    /// The last.
    pub fn stack_pointer(self) -> &'a AtomicU64 {
        &self.0[NOTES - 1]
    }
}

/// The open passes of one context, in the memory that `M` owns. It is circular, so that the oldest
/// can be dropped.
pub struct Stack<M> {
    bottom: AtomicUsize,
    top: AtomicUsize,
    frames: M,
}

impl<M: Deref<Target = [[AtomicU64; FRAME_WORDS]; DEPTH]>> Stack<M> {
    /// An empty stack, whatever `frames` holds.
    pub fn new(frames: M) -> Self {
        Self {
            bottom: AtomicUsize::new(0),
            top: AtomicUsize::new(0),
            frames,
        }
    }

    fn at(&self, position: usize) -> Frame<'_> {
        Frame(&self.frames[position % DEPTH])
    }

    /// How many passes it holds.
    pub fn depth(&self) -> usize {
        self.top
            .load(Relaxed)
            .wrapping_sub(self.bottom.load(Relaxed))
    }

    /// The innermost comes first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = Frame<'_>> {
        let top = self.top.load(Relaxed);
        (0..self.depth()).map(move |above| self.at(top.wrapping_sub(above).wrapping_sub(1)))
    }

    /// A frame for the caller to fill in. If the stack is full the oldest pass makes room, and
    /// `dropped` is given its region.
    #[inline]
    pub fn push(&self, dropped: impl FnOnce(usize)) -> Frame<'_> {
        let (top, bottom) = (self.top.load(Relaxed), self.bottom.load(Relaxed));
        if top.wrapping_sub(bottom) == DEPTH {
            self.bottom.store(bottom.wrapping_add(1), Relaxed);
            dropped(self.at(bottom).region());
        }
        self.top.store(top.wrapping_add(1), Relaxed);
        self.at(top)
    }

    /// Takes the innermost pass, if it is of `region`. The frame lasts until the next push.
    #[inline]
    pub fn pop(&self, region: usize) -> Option<Frame<'_>> {
        let top = self.top.load(Relaxed);
        let frame = self.at(top.wrapping_sub(1));
        (top != self.bottom.load(Relaxed) && frame.region() == region).then(|| {
            self.top.store(top.wrapping_sub(1), Relaxed);
            frame
        })
    }

    /// Moves the innermost pass of `region` to the top, and says from under how many others. Only
    /// the first `width` counters of each pass move with it.
    pub fn raise(&self, region: usize, width: usize) -> Option<usize> {
        let swap = |a: &AtomicU64, b: &AtomicU64| {
            let (from_a, from_b) = (a.load(Relaxed), b.load(Relaxed));
            a.store(from_b, Relaxed);
            b.store(from_a, Relaxed);
        };
        let above = self.frames().position(|frame| frame.region() == region)?;
        let top = self.top.load(Relaxed);
        for distance in (1..=above).rev() {
            let upper = top.wrapping_sub(distance);
            let (a, b) = (self.at(upper), self.at(upper.wrapping_sub(1)));
            swap(a.head(), b.head());
            let counts = a.start().iter().zip(b.start()).take(width);
            for (a, b) in counts.chain(a.notes().iter().zip(b.notes())) {
                swap(a, b);
            }
        }
        Some(above)
    }

    /// Forgets every pass.
    pub fn clear(&self) {
        self.bottom.store(self.top.load(Relaxed), Relaxed);
    }
}

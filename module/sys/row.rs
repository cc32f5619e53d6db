// SPDX-License-Identifier: GPL-2.0

//! Reading all of a monitor's counters on one CPU, in any context.

use super::{event::Cell, ffi, Here, Peeks};
use crate::config::MAX_COUNTERS;
use core::{
    ptr::NonNull,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use kernel::{prelude::*, sync::Arc};

/// One counter's count, and its bits of a [`Missing`] as if it were the first.
pub(crate) struct Reading {
    pub(crate) count: u64,
    pub(crate) missing: Missing,
}

/// A word for each counter.
pub(crate) type Counts = [AtomicU64; MAX_COUNTERS];

/// To take nothing from a reading.
pub(crate) static NO_COUNTS: Counts = [const { AtomicU64::new(0) }; MAX_COUNTERS];

/// The counters whose readings are of no use for a difference: a bit for each that is absent, and
/// then a bit for each that is paused.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Missing(pub(crate) u32);

impl Missing {
    pub(crate) const NONE: Self = Self(0);

    /// Those that are not on this CPU's PMU, and have no count.
    pub(crate) fn absent(self) -> u16 {
        self.0 as u16
    }

    /// Those whose counts are right, but stand still.
    pub(crate) fn paused(self) -> u16 {
        (self.0 >> MAX_COUNTERS) as u16
    }

    pub(crate) fn any(self) -> u16 {
        self.absent() | self.paused()
    }

    pub(crate) fn is_absent(self, counter: usize) -> bool {
        self.absent().wrapping_shr(counter as u32) & 1 != 0
    }

    /// With counter `to` as absent or paused as counter `from` is.
    pub(crate) fn with_copy(self, from: usize, to: usize) -> Self {
        const BOTH: u32 = 1 | 1 << MAX_COUNTERS;
        let bits = self.0.wrapping_shr(from as u32) & BOTH;
        Self(self.0 & !BOTH.wrapping_shl(to as u32) | bits.wrapping_shl(to as u32))
    }

    pub(crate) fn has(self, counter: usize) -> bool {
        self.any().wrapping_shr(counter as u32) & 1 != 0
    }
}

/// One CPU's cells in a table of events.
///
/// # Invariants
///
/// `cells` starts `width` cells of `_peeks`, and `width` is from 1 to `MAX_COUNTERS`.
pub(crate) struct Row {
    cells: NonNull<Cell>,
    width: usize,
    _peeks: Arc<Peeks>,
}

// SAFETY: It stands for a reference into a `Peeks`, which any thread may use.
unsafe impl Send for Row {}
// SAFETY: As above.
unsafe impl Sync for Row {}

impl Row {
    /// `peeks` holds `width` events for each CPU. May sleep.
    pub(crate) fn new(peeks: &Arc<Peeks>, cpu: usize, width: usize) -> Result<Self> {
        ffi::pmn_row_init();
        let fits = (1..=MAX_COUNTERS).contains(&width);
        let cells = fits.then(|| peeks.cells().chunks_exact(width).nth(cpu));
        Ok(Self {
            cells: NonNull::from(cells.flatten().ok_or(EINVAL)?).cast(),
            width,
            _peeks: peeks.clone(),
        })
    }

    /// From 1 to `MAX_COUNTERS`.
    #[inline(always)]
    pub(crate) fn width(&self) -> usize {
        // SAFETY: By the invariant.
        unsafe { core::hint::assert_unchecked(self.width >= 1 && self.width <= MAX_COUNTERS) };
        self.width
    }

    /// Away from the row's own CPU, every counter is absent.
    #[inline(always)]
    pub(crate) fn read_one(&self, counter: usize, here: Here<'_>) -> Reading {
        // SAFETY: By the invariant.
        let cells = unsafe { NonNull::slice_from_raw_parts(self.cells, self.width()).as_ref() };
        match cells.get(counter).and_then(Cell::load) {
            Some(event) => {
                // SAFETY: By the invariant of `Peeks`; `here` shows that interrupts are off.
                let read = unsafe { ffi::pmn_row_read(event.as_ptr(), here.level) };
                Reading {
                    count: read.count,
                    missing: Missing(read.missing),
                }
            }
            None => Reading {
                count: 0,
                missing: Missing(1),
            },
        }
    }

    /// Sets `to` to the counts minus `less`.
    #[inline(never)]
    pub(crate) fn read(&self, to: &Counts, less: &Counts, here: Here<'_>) -> Missing {
        let mut all = 0;
        for counter in 0..self.width() {
            let Reading { count, missing } = self.read_one(counter, here);
            to[counter].store(count.wrapping_sub(less[counter].load(Relaxed)), Relaxed);
            all |= missing.0 << counter;
        }
        Missing(all)
    }
}

// SPDX-License-Identifier: GPL-2.0

//! Reading all of a monitor's counters on one CPU, in any context.

use super::{Foreign, Here, Peeks};
use crate::config::MAX_COUNTERS;
use core::{
    ptr::NonNull,
    sync::atomic::{AtomicPtr, AtomicU64},
};
use kernel::{prelude::*, sync::Arc};

unsafe extern "C" {
    safe fn pmn_row_init();
    fn pmn_row_read(
        cells: NonNull<AtomicPtr<Foreign>>,
        width: usize,
        to: &Counts,
        less: &Counts,
        level: usize,
    ) -> u32;
}

/// A word for each counter.
pub(crate) type Counts = [AtomicU64; MAX_COUNTERS];

/// To take nothing from a reading.
pub(crate) static NO_COUNTS: Counts = [const { AtomicU64::new(0) }; MAX_COUNTERS];

/// The counters whose readings are of no use for a difference: a bit for each that is absent, and
/// then a bit for each that is paused.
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
    cells: NonNull<AtomicPtr<Foreign>>,
    width: usize,
    _peeks: Arc<Peeks>,
}

// SAFETY: It stands for a reference into a `Peeks`, which any thread may use.
unsafe impl Send for Row {}
// SAFETY: As above.
unsafe impl Sync for Row {}

impl Row {
    /// `peeks` must hold events that follow CPUs, `width` for each.
    pub(crate) fn new(peeks: &Arc<Peeks>, cpu: usize, width: usize) -> Result<Self> {
        pmn_row_init();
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

    /// Sets `to` to the counts minus `less`. Away from the row's own CPU, they are all absent.
    #[inline(always)]
    pub(crate) fn read(&self, to: &Counts, less: &Counts, here: Here<'_>) -> Missing {
        // SAFETY: By the invariant and that of `Peeks`; `here` shows that interrupts are off.
        Missing(unsafe { pmn_row_read(self.cells, self.width, to, less, here.level) })
    }
}

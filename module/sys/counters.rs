// SPDX-License-Identifier: GPL-2.0

//! Reading all of a monitor's counters on one CPU, in any context.

use super::{event::Cell, ffi, Here, Peeks};
use crate::common::passes::{Counts, Missing, MAX_COUNTERS};
use core::{
    ptr::NonNull,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use kernel::{prelude::*, sync::Arc};

/// To take nothing from a reading.
pub(crate) static NO_COUNTS: Counts = [const { AtomicU64::new(0) }; MAX_COUNTERS];

/// Finds out how this machine's counters are read by their registers. May sleep.
pub(crate) fn identify_pmu() {
    #[cfg(not(CONFIG_RISCV))]
    ffi::pmn_pmu_identify();
}

/// One CPU's cells in a table of events. Away from that CPU, every counter is absent.
///
/// # Invariants
///
/// `cells` starts `width` cells of `_peeks`, and `width` is from 1 to `MAX_COUNTERS`.
pub(crate) struct CpuCounters {
    cells: NonNull<Cell>,
    width: usize,
    _peeks: Arc<Peeks>,
}

// SAFETY: It stands for a reference into a `Peeks`, which any thread may use.
unsafe impl Send for CpuCounters {}
// SAFETY: As above.
unsafe impl Sync for CpuCounters {}

impl CpuCounters {
    /// `peeks` holds `width` events for each CPU.
    pub(crate) fn new(peeks: &Arc<Peeks>, cpu: usize, width: usize) -> Result<Self> {
        let fits = (1..=MAX_COUNTERS).contains(&width);
        let cells = fits.then(|| peeks.cells().chunks_exact(width).nth(cpu));
        // INVARIANT: The width fits, and the chunk has that many cells.
        Ok(Self {
            cells: NonNull::from(cells.flatten().ok_or(EINVAL)?).cast(),
            width,
            _peeks: peeks.clone(),
        })
    }

    /// From 1 to `MAX_COUNTERS`.
    #[inline]
    pub(crate) fn width(&self) -> usize {
        // SAFETY: The invariant of `CpuCounters` gives these bounds.
        unsafe { core::hint::assert_unchecked(self.width >= 1 && self.width <= MAX_COUNTERS) };
        self.width
    }

    #[inline]
    fn cells(&self) -> &[Cell] {
        // SAFETY: By the invariant of `CpuCounters`, these are cells of the table that we hold.
        unsafe { NonNull::slice_from_raw_parts(self.cells, self.width()).as_ref() }
    }

    /// Sets `to` to the counts minus `less`. Every call runs the same code, and so costs the same.
    #[inline(never)]
    pub(crate) fn read(&self, to: &Counts, less: &Counts, here: Here<'_>) -> Missing {
        self.read_first(self.width(), to, less, here)
    }

    /// The same for the first `width` counters. Inlined, so that a constant does away with the loop.
    #[inline(always)]
    pub(crate) fn read_first(
        &self,
        width: usize,
        to: &Counts,
        less: &Counts,
        here: Here<'_>,
    ) -> Missing {
        let mut all = Missing::NONE;
        for counter in 0..width.min(self.width()) {
            let (count, missing) = match read_quickly(&self.cells()[counter], here) {
                Some(count) => (count, Missing::NONE),
                None => self.read_slowly(counter, here),
            };
            to[counter].store(count.wrapping_sub(less[counter].load(Relaxed)), Relaxed);
            all = all | missing.at(counter);
        }
        all
    }

    /// The count, and its bits of a [`Missing`] as if it were the first counter. It finds the event
    /// again, so that the quick way need not keep it.
    #[cold]
    #[inline(never)]
    fn read_slowly(&self, counter: usize, here: Here<'_>) -> (u64, Missing) {
        let Some(event) = self.cells().get(counter).and_then(Cell::load) else {
            return (0, Missing::ABSENT);
        };
        let (event, mut count) = (event.as_ptr(), 0);
        // SAFETY: A cell's event lasts while interrupts are off, which `here` shows that they are.
        let found = unsafe { ffi::pmn_event_peek(event, here.level, &mut count) };
        // SAFETY: As above, and it is asked only of an event that is active on this CPU.
        let is_paused = || unsafe { ffi::pmn_pmu_paused(event, here.level) };
        match found {
            ffi::pmn_peek::Live if !is_paused() => (count, Missing::NONE),
            ffi::pmn_peek::Absent => (0, Missing::ABSENT),
            _ => (count, Missing::PAUSED),
        }
    }
}

#[inline(always)]
fn read_quickly(cell: &Cell, here: Here<'_>) -> Option<u64> {
    // SAFETY: A cell's event lasts while interrupts are off, which `here` shows that they are.
    let count = unsafe { ffi::pmn_count_by_register(cell.load()?.as_ptr(), here.level) };
    count.try_into().ok()
}

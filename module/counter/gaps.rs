// SPDX-License-Identifier: GPL-2.0

//! What no callback tells of a counter: the periods that had none, and the time spent throttled.
//!
//! Both belong to one thread or CPU, so each [`Instance`] keeps its own open account: the count at
//! which its period began afresh, and the time at which it was paused. [`Gaps`] sums what has been
//! settled. Whoever swaps a note out settles it, so everything here is safe in NMI.
//!
//! Nothing announces the end of a pause. Perf ends it at the next tick, or when the task next runs,
//! and the time is the instance's own, which stands still while its task is off the CPU. So a pause
//! is taken to last until the next overflow, and no longer than a tick.

use crate::sys::{self, Instance};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The `origin` of an instance that is outside the run for good.
const RETIRED: u64 = u64::MAX;

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    /// Whole periods, with a callback or without.
    pub(crate) periods: u64,
    pub(crate) throttled_time: u64,
}

pub(crate) struct Gaps {
    periods: AtomicU64,
    throttled_time: AtomicU64,
    longest_pause: u64,
}

impl Gaps {
    /// The module's own limiter, if it `limits`, ends a pause at an overflow and at no tick.
    pub(crate) fn new(limits: bool) -> Self {
        Self {
            periods: AtomicU64::new(0),
            throttled_time: AtomicU64::new(0),
            longest_pause: if limits {
                u64::MAX
            } else {
                sys::TICK_NANOSECONDS
            },
        }
    }

    pub(crate) fn begin_pause(&self, instance: Instance<'_>) {
        let note = instance.running_time() | 1;
        instance.notes().pause.store(note, Relaxed);
    }

    pub(crate) fn end_pause(&self, instance: Instance<'_>) {
        let length = self.pause_length(instance, instance.notes().pause.swap(0, Relaxed));
        if length != 0 {
            self.throttled_time.fetch_add(length, Relaxed);
        }
    }

    fn pause_length(&self, instance: Instance<'_>, note: u64) -> u64 {
        if note == 0 {
            return 0;
        }
        let length = instance.running_time().saturating_sub(note);
        length.min(self.longest_pause)
    }

    /// For a disabled instance whose `period` is about to begin afresh.
    pub(crate) fn restart(&self, instance: Instance<'_>, period: u64) {
        self.end_pause(instance);
        let (note, count) = (&instance.notes().origin, instance.count());
        let origin = note.load(Relaxed);
        let replace = || note.compare_exchange(origin, count, Relaxed, Relaxed);
        if origin != RETIRED && replace().is_ok() {
            let periods = periods_between(origin, count, period);
            self.periods.fetch_add(periods, Relaxed);
        }
    }

    /// Ends an instance's part in the run, which its last `outside` periods came too late for.
    pub(crate) fn retire(&self, instance: Instance<'_>, period: u64, outside: u64) {
        self.end_pause(instance);
        let count = instance.count();
        let origin = instance.notes().origin.swap(RETIRED, Relaxed);
        let periods = periods_between(origin, count, period).saturating_sub(outside);
        if periods != 0 {
            self.periods.fetch_add(periods, Relaxed);
        }
    }

    /// Take this before `add_open`, so that nothing is counted twice.
    pub(crate) fn settled(&self) -> Tally {
        Tally {
            periods: self.periods.load(Relaxed),
            throttled_time: self.throttled_time.load(Relaxed),
        }
    }

    pub(crate) fn add_open(&self, tally: &mut Tally, instance: Instance<'_>, period: u64) {
        let (notes, count) = (instance.notes(), instance.count());
        let periods = periods_between(notes.origin.load(Relaxed), count, period);
        let paused = self.pause_length(instance, notes.pause.load(Relaxed));
        tally.periods = tally.periods.wrapping_add(periods);
        tally.throttled_time = tally.throttled_time.wrapping_add(paused);
    }
}

/// None, from `RETIRED` or for a counter without a period.
fn periods_between(origin: u64, count: u64, period: u64) -> u64 {
    let events = count.saturating_sub(origin);
    events.checked_div(period).unwrap_or(0)
}

// SPDX-License-Identifier: MIT OR Apache-2.0

//! Counts and statistics.

use std::fmt;
use std::ops::Deref;
use std::time::Duration;

use crate::abi;
use crate::layout::{Layout, MAX_COUNTERS};

/// A state of the library's own, beside the module's.
const PARTIAL: u32 = 1 << 31;

/// One event's total since the last reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Count {
    value: u64,
    time_enabled: u64,
    time_running: u64,
    state: u32,
}

impl Count {
    /// That of an event with one counter.
    #[inline]
    pub(crate) fn of(value: abi::pmu_notify_value) -> Self {
        Self {
            value: value.count,
            time_enabled: value.time_enabled,
            time_running: value.time_running,
            state: value.state,
        }
    }

    /// Adds up the counters of one event: one for each kind of core.
    #[inline]
    fn sum(parts: &[abi::pmu_notify_value]) -> Self {
        const NEVER_RAN: u32 = abi::PMU_NOTIFY_VALUE_NEVER_RAN;
        let nothing = Self {
            state: NEVER_RAN,
            ..Self::default()
        };
        parts.iter().fold(nothing, |sum, part| Self {
            value: sum.value.wrapping_add(part.count),
            time_enabled: sum.time_enabled.max(part.time_enabled),
            time_running: sum.time_running.wrapping_add(part.time_running),
            // A task need not visit every kind of core.
            state: (sum.state | part.state) & !NEVER_RAN | sum.state & part.state,
        })
    }

    /// The events counted. It is never scaled; see [`is_whole`](Self::is_whole).
    pub fn value(&self) -> u64 {
        self.value
    }

    /// Whether the counter saw everything that it was asked to.
    pub fn is_whole(&self) -> bool {
        self.state == 0
    }

    /// Whether the counter has not been on a PMU, so that its zero means nothing.
    pub fn never_ran(&self) -> bool {
        self.state & abi::PMU_NOTIFY_VALUE_NEVER_RAN != 0
    }

    /// Whether it lost its hardware counter to another user of the PMU.
    pub fn was_evicted(&self) -> bool {
        self.state & abi::PMU_NOTIFY_VALUE_EVICTED != 0
    }

    /// Whether it missed one of the target's threads or CPUs.
    pub fn is_incomplete(&self) -> bool {
        self.state & abi::PMU_NOTIFY_VALUE_INCOMPLETE != 0
    }

    /// Whether some kind of core lacks the event, so that it misses whatever ran there.
    pub fn is_partial(&self) -> bool {
        self.state & PARTIAL != 0
    }

    /// Whether the kernel paused it for overflowing too fast, so that it missed events.
    pub fn was_throttled(&self) -> bool {
        self.state & abi::PMU_NOTIFY_VALUE_THROTTLED != 0
    }

    /// For how long the target ran while the monitor was started.
    pub fn time_enabled(&self) -> Duration {
        Duration::from_nanos(self.time_enabled)
    }

    /// The part of that time which the counter spent on a PMU.
    pub fn time_running(&self) -> Duration {
        Duration::from_nanos(self.time_running)
    }
}

/// A [`Count`] for each event, in the order in which the builder was given them.
#[derive(Clone)]
pub struct Counts {
    counts: [Count; MAX_COUNTERS],
    len: usize,
}

impl Counts {
    #[inline]
    pub(crate) fn new(raw: &abi::pmu_notify_counts, layout: &Layout) -> Self {
        let mut counts = [Count::default(); MAX_COUNTERS];
        for (count, counters) in counts.iter_mut().zip(layout.events()) {
            *count = Count::sum(&raw.values[counters]);
        }
        for &event in &layout.partial {
            counts[event].state |= PARTIAL;
        }
        Self {
            counts,
            len: layout.events().len(),
        }
    }
}

impl Deref for Counts {
    type Target = [Count];

    fn deref(&self) -> &[Count] {
        &self.counts[..self.len]
    }
}

impl fmt::Debug for Counts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.deref().fmt(f)
    }
}

/// As the ABI has them: the value, the two times in nanoseconds, and `PMU_NOTIFY_VALUE_*`.
#[inline]
pub fn words_of(count: Count) -> [u64; 4] {
    let incomplete = u32::from(count.is_partial()) * abi::PMU_NOTIFY_VALUE_INCOMPLETE;
    [
        count.value,
        count.time_enabled,
        count.time_running,
        (count.state & !PARTIAL | incomplete).into(),
    ]
}

/// What became of every period since the monitor was opened.
///
/// When it is stopped, `delivered + merged + lost == overflows`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Periods that ended with something to tell.
    pub overflows: u64,
    /// Signals sent or, with other deliveries, overflows made readable.
    pub delivered: u64,
    /// Overflows that rode on another's signal.
    pub merged: u64,
    /// Overflows that will never be heard of.
    pub lost: u64,
    /// Overflows that wait for their thread's next signal. A stop, or its exit, loses them.
    pub pending: u64,
    /// Samples written to a ring.
    pub recorded: u64,
    /// Samples that found their ring full.
    pub dropped: u64,
    /// Periods that a spent budget or a quiet alarm window held back, or that ended outside the
    /// regions of [`Builder::within`](crate::Builder::within).
    pub suppressed: u64,
    /// Whole periods that a thread or CPU counted with no interrupt. Without the module it is
    /// known only of a thread, and is 0 for a process.
    pub skipped: u64,
    /// Times that the kernel paused a counter for overflowing too fast.
    pub throttled: u64,
    /// Live threads in the target.
    pub threads: u64,
    /// Threads that were not followed from start to end.
    pub missed_threads: u64,
    /// Whether the monitor is started.
    pub running: bool,
    /// Whether the target has exited.
    pub hung_up: bool,
    /// The part of `running_time` that the pauses took. No overflow tells of it.
    pub throttled_time: Duration,
    /// The time that events with a period spent on a PMU, paused or not, summed over the threads
    /// or CPUs.
    pub running_time: Duration,
}

impl Stats {
    /// The share of the run that was spent throttled, from 0 to 1.
    pub fn throttled_share(&self) -> f64 {
        if self.running_time.is_zero() {
            return 0.0;
        }
        self.throttled_time.div_duration_f64(self.running_time)
    }

    /// Adds one of a back end's answers.
    pub(crate) fn add(&mut self, raw: &abi::pmu_notify_stats) {
        self.overflows += raw.overflows;
        self.delivered += raw.delivered;
        self.merged += raw.merged;
        self.lost += raw.lost;
        self.pending += raw.pending;
        self.recorded += raw.recorded;
        self.dropped += raw.dropped;
        self.suppressed += raw.suppressed;
        self.skipped += raw.skipped;
        self.throttled += raw.throttled;
        self.throttled_time += Duration::from_nanos(raw.throttled_time);
        self.running_time += Duration::from_nanos(raw.running_time);
        self.threads = raw.threads;
        self.missed_threads = raw.missed_threads;
        self.running = raw.state & abi::PMU_NOTIFY_STATE_RUNNING != 0;
        self.hung_up = raw.state & abi::PMU_NOTIFY_STATE_HUNG_UP != 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn part(count: u64, state: u32) -> abi::pmu_notify_value {
        abi::pmu_notify_value {
            count,
            state,
            ..Default::default()
        }
    }

    #[test]
    fn kinds_of_core_are_summed() {
        let idle = part(0, abi::PMU_NOTIFY_VALUE_NEVER_RAN);
        assert_eq!(Count::sum(&[part(3, 0), part(4, 0)]).value(), 7);
        assert!(Count::sum(&[idle, part(4, 0)]).is_whole());
        assert!(Count::sum(&[idle, idle]).never_ran());
        assert!(Count::sum(&[part(3, abi::PMU_NOTIFY_VALUE_EVICTED), part(4, 0)]).was_evicted());
    }
}

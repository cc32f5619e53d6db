// SPDX-License-Identifier: MIT OR Apache-2.0

//! Calls on an open monitor.

use std::ffi::{c_int, c_uint, c_void};
use std::os::fd::AsRawFd;

use pmu_notify::private::invalid;
use pmu_notify::{Count, Counts, Result};

use crate::boundary::{export, fill, write_grown};
use crate::sample::{Function, Handler};

const FROM_ZERO: c_uint = 1 << 0;
const FROM_EXEC: c_uint = 1 << 1;

/// The figures of `struct pmu_notify_statistics` that every caller has: up to `missed_threads`.
const FIRST_STATISTICS: usize = 10;

/// `struct pmu_notify_count`.
#[repr(C)]
pub struct CCount {
    value: u64,
    time_enabled: u64,
    time_running: u64,
    state: u64,
}

impl From<&Count> for CCount {
    fn from(count: &Count) -> Self {
        Self {
            value: count.value(),
            time_enabled: count.time_enabled().as_nanos() as u64,
            time_running: count.time_running().as_nanos() as u64,
            state: u64::from(count.never_ran())
                | (u64::from(count.was_evicted()) << 1)
                | (u64::from(count.is_incomplete() || count.is_partial()) << 2)
                | (u64::from(count.was_throttled()) << 3),
        }
    }
}

export! {
    pmu_notify_start(monitor, flags: c_uint) -> c_int {
        if flags & !(FROM_ZERO | FROM_EXEC) != 0 {
            return Err(invalid("a flag is unknown", "use PMU_NOTIFY_FROM_*"));
        }
        match flags {
            0 => monitor.start(),
            FROM_ZERO => monitor.start_from_zero(),
            FROM_EXEC => monitor.start_on_exec(),
            _ => monitor.reset().and_then(|()| monitor.start_on_exec()),
        }
        .map(|()| 0)
    }

    pmu_notify_reset(monitor) -> c_int {
        monitor.reset().map(|()| 0)
    }

    pmu_notify_set_period(monitor, period: u64) -> c_int {
        monitor.set_period(0, period).map(|()| 0)
    }

    pmu_notify_set_budget(monitor, overflows: u64) -> c_int {
        monitor.set_budget(overflows).map(|()| 0)
    }

    pmu_notify_leave(monitor) -> c_int {
        monitor.leave().map(|()| 0)
    }

    pmu_notify_flush(monitor) -> c_int {
        monitor.flush().map(|()| 0)
    }

    pmu_notify_fd(monitor) -> c_int {
        Ok(monitor.as_raw_fd())
    }

    pmu_notify_signal(monitor) -> c_int {
        let none = || invalid("this monitor has no signal", "only an immediate handler has one");
        monitor.signal().ok_or_else(none)
    }

    pmu_notify_take_overflows(monitor) -> i64 {
        Ok(monitor.take_overflows()?.iter().sum::<u64>() as i64)
    }

    pmu_notify_stop(monitor, to: *mut CCount, room: usize) -> c_int {
        // SAFETY: the header has the caller pass null, or room for that many counts.
        unsafe { counts(to, room, || monitor.stop()) }
    }

    pmu_notify_read(monitor, to: *mut CCount, room: usize) -> c_int {
        // SAFETY: the header has the caller pass null, or room for that many counts.
        unsafe { counts(to, room, || monitor.read()) }
    }

    // `to` is a `struct pmu_notify_statistics`: its size, and then the figures.
    pmu_notify_get_statistics(monitor, to: *mut u64) -> c_int {
        let s = monitor.stats()?;
        let figures = [
            s.overflows,
            s.delivered,
            s.merged,
            s.lost,
            s.pending,
            s.suppressed,
            s.skipped,
            s.throttled,
            s.threads,
            s.missed_threads,
            s.throttled_time.as_nanos() as u64,
            s.running_time.as_nanos() as u64,
        ];
        // SAFETY: the header has the caller pass null, or a struct that starts with its size.
        unsafe { write_grown(to, &figures, FIRST_STATISTICS) }.map(|()| 0)
    }

    pmu_notify_drain(monitor, handler: Option<Function>, arg: *mut c_void) -> c_int {
        // SAFETY: the header has the caller pass a function that takes `arg`, until this returns.
        let handler = unsafe { Handler::new(handler, arg) }?;
        monitor.drain(|record| handler.record(record)).map(c_int::from)
    }
}

/// # Safety
///
/// `to` is null or has room for `room` counts.
#[inline]
unsafe fn counts(
    to: *mut CCount,
    room: usize,
    get: impl FnOnce() -> Result<Counts>,
) -> Result<c_int> {
    if to.is_null() && room != 0 {
        return Err(invalid(
            "the counts are NULL",
            "pass an array, or 0 as its length",
        ));
    }
    // SAFETY: `to` has the room, because it is null only if that is 0.
    Ok(unsafe { fill(to, room, get()?.iter().map(CCount::from)) })
}

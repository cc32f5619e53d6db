// SPDX-License-Identifier: MIT OR Apache-2.0

//! Calls on an open monitor.

use std::ffi::{c_int, c_uint, c_void};
use std::os::fd::AsRawFd;

use pmu_notify::private::invalid;
use pmu_notify::{Count, Counts, Monitor, Result};

use crate::boundary::{with_monitor, write_grown, Handle};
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

/// Defines a C function whose body needs only the monitor and plain arguments.
macro_rules! export {
    ($($name:ident($monitor:ident $(, $argument:ident: $type:ty)*) -> $result:ty $body:block)*) => {$(
        #[no_mangle]
        pub unsafe extern "C" fn $name(handle: Handle $(, $argument: $type)*) -> $result {
            let body = |$monitor: &Monitor| $body;
            // SAFETY: the crate's contract.
            unsafe { with_monitor(handle, body) }
        }
    )*};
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
}

/// # Safety
///
/// `handle` is null or a live monitor, and `to` is null or has room for `room` counts.
#[inline]
unsafe fn counts(
    handle: Handle,
    to: *mut CCount,
    room: usize,
    get: impl FnOnce(&Monitor) -> Result<Counts>,
) -> c_int {
    let body = |monitor: &Monitor| {
        if to.is_null() && room != 0 {
            return Err(invalid(
                "the counts are NULL",
                "pass an array, or 0 as its length",
            ));
        }
        let counts = get(monitor)?;
        for (index, count) in counts.iter().take(room).enumerate() {
            // SAFETY: the caller's promise.
            unsafe { to.add(index).write(count.into()) };
        }
        Ok(counts.len() as c_int)
    };
    // SAFETY: the caller's promise.
    unsafe { with_monitor(handle, body) }
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_stop(handle: Handle, to: *mut CCount, room: usize) -> c_int {
    // SAFETY: the crate's contract.
    unsafe { counts(handle, to, room, Monitor::stop) }
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_read(handle: Handle, to: *mut CCount, room: usize) -> c_int {
    // SAFETY: the crate's contract.
    unsafe { counts(handle, to, room, Monitor::read) }
}

/// `to` is a `struct pmu_notify_statistics`: its size, and then the figures.
#[no_mangle]
pub unsafe extern "C" fn pmu_notify_get_statistics(handle: Handle, to: *mut u64) -> c_int {
    let body = |monitor: &Monitor| {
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
        // SAFETY: the crate's contract.
        unsafe { write_grown(to, &figures, FIRST_STATISTICS) }.map(|()| 0)
    };
    // SAFETY: the crate's contract.
    unsafe { with_monitor(handle, body) }
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_drain(
    handle: Handle,
    handler: Option<Function>,
    arg: *mut c_void,
) -> c_int {
    // SAFETY: the crate's contract.
    unsafe {
        with_monitor(handle, |monitor| {
            let handler = Handler::new(handler, arg)?;
            monitor
                .drain(|record| handler.record(record))
                .map(c_int::from)
        })
    }
}

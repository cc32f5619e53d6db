// SPDX-License-Identifier: MIT OR Apache-2.0

//! The other calls on an open monitor.

use std::ffi::{c_int, c_void};
use std::os::fd::AsRawFd;

use pmu_notify::private::invalid;
use pmu_notify::BackendKind;

use crate::boundary::{export, write_grown};
use crate::open::{BACKEND_MODULE, BACKEND_PERF};
use crate::sample::{Function, Handler};

/// The figures of `struct pmu_notify_statistics` that every caller has: up to `missed_threads`.
const FIRST_STATISTICS: usize = 10;

export! {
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

    pmu_notify_get_backend(monitor) -> c_int {
        Ok(if monitor.backend() == BackendKind::Module { BACKEND_MODULE } else { BACKEND_PERF } as c_int)
    }

    pmu_notify_signal(monitor) -> c_int {
        let none = || invalid("this monitor has no signal", "only an immediate handler has one");
        monitor.signal().ok_or_else(none)
    }

    pmu_notify_take_overflows(monitor) -> i64 {
        Ok(monitor.take_overflows()?.iter().sum::<u64>() as i64)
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

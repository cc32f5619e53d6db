// SPDX-License-Identifier: MIT OR Apache-2.0

//! Start, stop and read. Their own instructions are counted, so each first tries the way that makes
//! no system call, and needs no care of errno.

use std::ffi::{c_int, c_uint};
use std::mem::ManuallyDrop;

use pmu_notify::private::{from_raw, invalid, read_quickly, start_quickly, words_of};
use pmu_notify::{Count, Monitor};

use crate::boundary::{fill, guard, monitor, Handle};

const FROM_ZERO: c_uint = 1 << 0;
const FROM_EXEC: c_uint = 1 << 1;

/// `struct pmu_notify_count`, whose states are the ABI's.
type CCount = [u64; 4];

/// # Safety
///
/// `handle` is null or a live monitor.
#[inline(always)]
unsafe fn borrow(handle: Handle) -> Option<ManuallyDrop<Monitor>> {
    // SAFETY: a live monitor's handle came from `into_raw`, and this copy does not drop itself.
    (!handle.is_null()).then(|| ManuallyDrop::new(unsafe { from_raw(handle) }))
}

/// # Safety
///
/// As for `borrow`.
#[inline(never)]
unsafe extern "C" fn start(handle: Handle, flags: c_uint) -> c_int {
    guard(-1, || {
        // SAFETY: the caller answers for the handle.
        let monitor = unsafe { monitor(handle) }?;
        match flags {
            0 => monitor.start(),
            FROM_ZERO => monitor.start_from_zero(),
            FROM_EXEC => monitor.start_on_exec(),
            _ if flags == FROM_ZERO | FROM_EXEC => {
                monitor.reset().and_then(|()| monitor.start_on_exec())
            }
            _ => Err(invalid("a flag is unknown", "use PMU_NOTIFY_FROM_*")),
        }
        .map(|()| 0)
    })
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_start(handle: Handle, flags: c_uint) -> c_int {
    // SAFETY: the header has the caller pass null, or a monitor that is registered.
    unsafe {
        let quick = borrow(handle).filter(|_| flags <= FROM_ZERO);
        match quick.and_then(|monitor| start_quickly(&monitor, flags == FROM_ZERO)) {
            Some(()) => 0,
            None => start(handle, flags),
        }
    }
}

/// # Safety
///
/// As for `borrow`, and `to` is null or has room for `room` counts.
#[inline(never)]
unsafe extern "C" fn read_in_kernel(
    handle: Handle,
    to: *mut CCount,
    room: usize,
    stop: bool,
) -> c_int {
    guard(-1, || {
        // SAFETY: the caller answers for the handle.
        let monitor = unsafe { monitor(handle) }?;
        if to.is_null() && room != 0 {
            return Err(invalid(
                "the counts are NULL",
                "pass an array, or 0 as its length",
            ));
        }
        let counts = if stop { monitor.stop() } else { monitor.read() }?;
        // SAFETY: `to` has the room, because it is null only if that is 0.
        Ok(unsafe { fill(to, room, counts.iter().copied().map(words_of)) })
    })
}

/// # Safety
///
/// As for `read_in_kernel`.
#[inline(always)]
unsafe fn read(handle: Handle, to: *mut CCount, room: usize, stop: bool) -> c_int {
    // SAFETY: the caller answers for the handle and the room, and `to` is not null if it is written.
    unsafe {
        let give = |event: usize, count: Count| {
            if event < room {
                to.add(event).write(words_of(count));
            }
        };
        let quick = borrow(handle).filter(|_| !to.is_null() || room == 0);
        match quick.and_then(|monitor| read_quickly(&monitor, stop, give)) {
            Some(events) => events as c_int,
            None => read_in_kernel(handle, to, room, stop),
        }
    }
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_stop(handle: Handle, to: *mut CCount, room: usize) -> c_int {
    // SAFETY: the header has the caller pass null or a monitor, and null or room for that many counts.
    unsafe { read(handle, to, room, true) }
}

#[no_mangle]
pub unsafe extern "C" fn pmu_notify_read(handle: Handle, to: *mut CCount, room: usize) -> c_int {
    // SAFETY: the header has the caller pass null or a monitor, and null or room for that many counts.
    unsafe { read(handle, to, room, false) }
}

// SPDX-License-Identifier: MIT OR Apache-2.0

//! Turns `setitimer(ITIMER_PROF)` into SIGPROF on a PMU event, for use with `LD_PRELOAD`.
//!
//! The module signals the thread that overflowed, so the profiler's own handler runs with no code of
//! ours in between. `PMU_NOTIFY_EVENT` and `PMU_NOTIFY_PERIOD` choose the event.

#![warn(clippy::undocumented_unsafe_blocks)]
#![deny(unsafe_op_in_unsafe_fn)]

mod environment;
mod shared;
mod timer;

use std::ffi::c_int;

use libc::{itimerval, ITIMER_PROF};

use timer::{Setting, Timer};

/// Runs `body`, and gives its result and `errno` as a system call would.
fn as_system_call(body: impl FnOnce() -> Result<(), c_int>) -> c_int {
    // SAFETY: the address is that of this thread's errno, which lasts as long as the thread.
    let (errno, saved) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    let result = body();
    // SAFETY: it is the same errno, and the same thread.
    unsafe { errno.write(result.err().unwrap_or(saved)) };
    -c_int::from(result.is_err())
}

/// # Safety
///
/// As for the C library's function.
#[no_mangle]
pub unsafe extern "C" fn setitimer(
    which: c_int,
    new: *const itimerval,
    old: *mut itimerval,
) -> c_int {
    if which != ITIMER_PROF {
        // SAFETY: the system call asks of its arguments what the C library's function does.
        return unsafe { libc::syscall(libc::SYS_setitimer, which, new, old) } as c_int;
    }
    as_system_call(|| {
        // SAFETY: it is null or a timer's value. Linux takes null to mean "disarm".
        let new = unsafe { new.as_ref() }.map_or(Ok(Setting::OFF), Setting::new)?;
        let set = |timer: &mut Timer| timer.set(new);
        let previous = if new.is_on() {
            shared::claim(set)
        } else {
            shared::if_claimed(set).unwrap_or(Ok(Setting::OFF))
        }?;
        if !old.is_null() {
            // SAFETY: it is not null, and so has room for a timer's value.
            unsafe { old.write(previous.into()) };
        }
        Ok(())
    })
}

/// # Safety
///
/// As for the C library's function.
#[no_mangle]
pub unsafe extern "C" fn getitimer(which: c_int, value: *mut itimerval) -> c_int {
    if which != ITIMER_PROF || value.is_null() {
        // SAFETY: the system call asks of its arguments what the C library's function does.
        return unsafe { libc::syscall(libc::SYS_getitimer, which, value) } as c_int;
    }
    as_system_call(|| {
        let setting = shared::if_claimed(|timer| timer.get()).unwrap_or(Setting::OFF);
        // SAFETY: it is not null, and so has room for a timer's value.
        unsafe { value.write(setting.into()) };
        Ok(())
    })
}

extern "C" fn at_exit() {
    shared::if_claimed(|timer| timer.report());
}

#[used]
#[link_section = ".fini_array"]
static AT_EXIT: extern "C" fn() = at_exit;

// SPDX-License-Identifier: MIT OR Apache-2.0

//! Drives a program's CPU timers by a PMU event, for use with `LD_PRELOAD`.
//!
//! The signal goes to the thread that overflowed, so the profiler's own handler sees the code that
//! caused the event. `PMU_NOTIFY_EVENT` and `PMU_NOTIFY_PERIOD` choose that.
//!
//! # Safety
//!
//! Each function asks of its caller what the C library's does.

#![allow(clippy::missing_safety_doc)]
#![warn(clippy::undocumented_unsafe_blocks)]
#![deny(unsafe_op_in_unsafe_fn)]

mod environment;
mod posix;
mod profiler;
mod real;
mod shared;
mod source;
mod timer;

use std::ffi::{c_int, c_uint, c_ulong, c_void};
use std::io;

use libc::{clockid_t, itimerspec, itimerval, sigevent, timer_t};

use posix::Clock;
use profiler::Profiler;
use timer::Setting;

/// Runs `body`, and gives its result and `errno` as a system call would.
fn as_system_call(body: impl FnOnce() -> Result<(), c_int>) -> c_int {
    // SAFETY: the address is that of this thread's errno, which lasts as long as the thread.
    let (errno, saved) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
    let result = body();
    // SAFETY: it is the same errno, and the same thread.
    unsafe { errno.write(result.err().unwrap_or(saved)) };
    -c_int::from(result.is_err())
}

#[no_mangle]
pub unsafe extern "C" fn setitimer(
    which: c_int,
    new: *const itimerval,
    old: *mut itimerval,
) -> c_int {
    if !profiler::is_ours(which) {
        // SAFETY: the system call asks of its arguments what the C library's function does.
        return unsafe { libc::syscall(libc::SYS_setitimer, which, new, old) } as c_int;
    }
    as_system_call(|| {
        // SAFETY: it is null or a timer's value. Linux takes null to mean "disarm".
        let new = unsafe { new.as_ref() }.map_or(Ok(Setting::OFF), Setting::new)?;
        let (theirs, ours) = match which == libc::ITIMER_VIRTUAL && new.is_a_limit() {
            true => (new, Setting::OFF),
            false => (Setting::OFF, new),
        };
        let set = |profiler: &mut Profiler| profiler.itimer(which).set(ours);
        let previous = if ours.is_on() {
            profiler::claim(set)
        } else {
            profiler::if_claimed(set).unwrap_or(Ok(Setting::OFF))
        }?;
        let previous = Some(real::swap_itimer(which, theirs))
            .filter(|it| it.is_on())
            .unwrap_or(previous);
        if !old.is_null() {
            // SAFETY: it is not null, and so has room for a timer's value.
            unsafe { old.write(previous.into()) };
        }
        Ok(())
    })
}

#[no_mangle]
pub unsafe extern "C" fn getitimer(which: c_int, value: *mut itimerval) -> c_int {
    let setting =
        profiler::is_ours(which).then(|| profiler::if_claimed(|it| it.itimer(which).get()));
    let Some(setting) = setting
        .flatten()
        .filter(|it| it.is_on() && !value.is_null())
    else {
        // SAFETY: the system call asks of its arguments what the C library's function does.
        return unsafe { libc::syscall(libc::SYS_getitimer, which, value) } as c_int;
    };
    // SAFETY: it is not null, and so has room for a timer's value.
    unsafe { value.write(setting.into()) };
    0
}

/// Undoes `as_system_call`.
fn checked(status: c_int) -> Result<(), c_int> {
    match status {
        0.. => Ok(()),
        _ => Err(io::Error::last_os_error()
            .raw_os_error()
            .unwrap_or(libc::EIO)),
    }
}

#[no_mangle]
pub unsafe extern "C" fn timer_create(
    clock: clockid_t,
    event: *mut sigevent,
    timer: *mut timer_t,
) -> c_int {
    as_system_call(|| {
        let real = real::timers()?;
        // SAFETY: these are the caller's arguments. If the call takes them, `event` is null or valid,
        // and `timer` has been written.
        let (event, timer) = unsafe {
            checked((real.create)(clock, event, timer))?;
            (event.as_ref(), timer.read())
        };
        match (Clock::of(clock), event.map(|event| event.sigev_notify)) {
            (None, _) | (_, Some(libc::SIGEV_NONE)) => Ok(()),
            (_, Some(libc::SIGEV_THREAD)) => {
                source::say(format_args!(
                    "a timer that starts threads follows time, and not the event"
                ));
                Ok(())
            }
            (Some(clock), _) => profiler::claim(|it| it.posix.adopt(timer as usize, clock, event))
                .inspect_err(|_| {
                    // SAFETY: the timer has just been made, and the caller is told that it has not.
                    unsafe { (real.delete)(timer) };
                }),
        }
    })
}

#[no_mangle]
pub unsafe extern "C" fn timer_settime(
    timer: timer_t,
    flags: c_int,
    new: *const itimerspec,
    old: *mut itimerspec,
) -> c_int {
    // SAFETY: these are the caller's arguments: each pointer is null, or to a timer's value.
    as_system_call(|| unsafe {
        let Some(new) = new
            .as_ref()
            .filter(|_| posix::get(timer as usize).is_some())
        else {
            return checked((real::timers()?.set)(timer, flags, new, old));
        };
        let (theirs, ours) = match posix::is_a_limit(new) {
            true => (*new, posix::OFF),
            false => (posix::OFF, *new),
        };
        let previous = profiler::claim(|it| it.posix.set(timer as usize, ours))?;
        checked((real::timers()?.set)(timer, flags, &theirs, old))?;
        if !old.is_null() && !posix::is_zero(previous.it_value) {
            old.write(previous);
        }
        Ok(())
    })
}

#[no_mangle]
pub unsafe extern "C" fn timer_gettime(timer: timer_t, value: *mut itimerspec) -> c_int {
    // SAFETY: these are the caller's arguments. If the real call takes them, `value` can be written.
    as_system_call(|| unsafe {
        checked((real::timers()?.get)(timer, value))?;
        if let Some((setting, _)) =
            posix::get(timer as usize).filter(|(it, _)| !posix::is_zero(it.it_value))
        {
            value.write(setting);
        }
        Ok(())
    })
}

#[no_mangle]
pub unsafe extern "C" fn timer_getoverrun(timer: timer_t) -> c_int {
    match (posix::get(timer as usize), real::timers()) {
        (Some((_, overrun)), _) => overrun as c_int,
        // SAFETY: it is the caller's argument.
        (None, Ok(real)) => unsafe { (real.overrun)(timer) },
        (None, Err(errno)) => as_system_call(|| Err(errno)),
    }
}

#[no_mangle]
pub unsafe extern "C" fn timer_delete(timer: timer_t) -> c_int {
    as_system_call(|| {
        if posix::get(timer as usize).is_some() {
            // That has been said, and the timer is gone all the same.
            let _ = profiler::claim(|it| it.posix.remove(timer as usize));
        }
        // SAFETY: it is the caller's argument.
        checked(unsafe { (real::timers()?.delete)(timer) })
    })
}

/// Defines those functions of gprof's that return nothing.
macro_rules! gprof {
    ($($name:ident $text:literal ($($argument:ident: $type:ty),*);)*) => {$(
        #[no_mangle]
        pub unsafe extern "C" fn $name($($argument: $type),*) {
            as_system_call(|| {
                // SAFETY: that is its type in the C library, and these are the caller's arguments.
                let call = || unsafe { real::next::<unsafe extern "C" fn($($type),*)>($text).map(|real| real($($argument),*)) };
                profiler::lending_the_timer(call).1
            });
        }
    )*};
}

gprof! {
    __monstartup c"__monstartup" (low: c_ulong, high: c_ulong);
    monstartup c"monstartup" (low: c_ulong, high: c_ulong);
    moncontrol c"moncontrol" (on: c_int);
    _mcleanup c"_mcleanup" ();
}

/// Defines those that return a status.
macro_rules! histogram {
    ($($name:ident $text:literal ($($argument:ident: $type:ty),*);)*) => {$(
        #[no_mangle]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            as_system_call(|| {
                // SAFETY: that is its type in the C library, and these are the caller's arguments.
                let (theirs, ours) = profiler::lending_the_timer(|| unsafe {
                    let real = real::next::<unsafe extern "C" fn($($type),*) -> c_int>($text);
                    checked(real.ok_or(libc::ENOSYS)?($($argument),*))
                });
                theirs.and(ours)
            })
        }
    )*};
}

histogram! {
    profil c"profil" (buffer: *mut u16, size: usize, offset: usize, scale: c_uint);
    sprofil c"sprofil" (regions: *mut c_void, count: c_int, period: *mut c_void, flags: c_uint);
}

extern "C" fn at_exit() {
    profiler::report();
}

#[used]
#[link_section = ".fini_array"]
static AT_EXIT: extern "C" fn() = at_exit;

// SPDX-License-Identifier: MIT OR Apache-2.0

//! The kernel's timers, and the C library's functions that ours hide.

use std::ffi::{c_int, c_void, CStr};
use std::sync::OnceLock;

use libc::{clockid_t, itimerspec, itimerval, sigevent, timer_t};

use crate::timer::Setting;

/// Sets one of the kernel's own interval timers, and gives what it was.
pub fn swap_itimer(which: c_int, new: Setting) -> Setting {
    let (new, mut old) = (itimerval::from(new), itimerval::from(Setting::OFF));
    // SAFETY: the call reads the one and writes the other.
    unsafe { libc::syscall(libc::SYS_setitimer, which, &new, &mut old) };
    Setting::new(&old).unwrap_or(Setting::OFF)
}

/// The next function of that name. A program that calls one has it.
///
/// # Safety
///
/// `F` is its type.
pub unsafe fn next<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a string. The caller answers for the type, which is a pointer.
    unsafe {
        // Before glibc 2.36, `dlsym` would give the timers' oldest version, which has other types.
        let mut address = libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), c"GLIBC_2.3.3".as_ptr());
        if address.is_null() {
            address = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
        }
        (!address.is_null()).then(|| std::mem::transmute_copy::<*mut c_void, F>(&address))
    }
}

pub struct Timers {
    pub create: unsafe extern "C" fn(clockid_t, *mut sigevent, *mut timer_t) -> c_int,
    pub set: unsafe extern "C" fn(timer_t, c_int, *const itimerspec, *mut itimerspec) -> c_int,
    pub get: unsafe extern "C" fn(timer_t, *mut itimerspec) -> c_int,
    pub overrun: unsafe extern "C" fn(timer_t) -> c_int,
    pub delete: unsafe extern "C" fn(timer_t) -> c_int,
}

/// They are all found when the first timer is made, as the rest may be called in a signal handler.
pub fn timers() -> Result<&'static Timers, c_int> {
    static TIMERS: OnceLock<Option<Timers>> = OnceLock::new();

    // SAFETY: those are the types that POSIX gives them.
    let find = || unsafe {
        Some(Timers {
            create: next(c"timer_create")?,
            set: next(c"timer_settime")?,
            get: next(c"timer_gettime")?,
            overrun: next(c"timer_getoverrun")?,
            delete: next(c"timer_delete")?,
        })
    };
    TIMERS.get_or_init(find).as_ref().ok_or(libc::ENOSYS)
}

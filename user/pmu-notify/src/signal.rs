// SPDX-License-Identifier: MIT OR Apache-2.0

//! Sending signals to threads, and blocking them. All of it is async-signal-safe.

use std::ffi::c_int;
use std::{mem, ptr};

use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS};

use crate::os::errno;

/// A `siginfo_t` whose code is `SI_TIMER`.
#[repr(C)]
pub struct TimerSignal {
    pub(crate) signal: c_int,
    pub(crate) errno: u32,
    pub(crate) code: c_int,
    pub(crate) timer: TimerFields,
}

#[repr(C)]
pub(crate) struct TimerFields {
    pub(crate) id: u32,
    pub(crate) overrun: u32,
    pub(crate) value: usize,
}

const _: () = assert!(size_of::<TimerSignal>() <= size_of::<libc::siginfo_t>());

impl TimerSignal {
    /// The signal that the timer `id` would send.
    pub fn new(signal: c_int, id: u32, overrun: u32, value: usize) -> Self {
        Self {
            signal,
            errno: 0,
            code: libc::SI_TIMER,
            timer: TimerFields { id, overrun, value },
        }
    }

    /// Sends it to a thread of this process, or with 0 to any, or gives the errno. It is async-signal-safe.
    pub fn send(self, thread: libc::pid_t) -> Result<(), c_int> {
        // SAFETY: zeroes are a valid `siginfo_t`, which is no shorter than `Self` and is aligned as
        // it is. The call only reads it.
        let status = unsafe {
            let (mut info, signal): (libc::siginfo_t, _) = (mem::zeroed(), self.signal);
            ptr::from_mut(&mut info).cast::<Self>().write(self);
            match thread {
                0 => libc::syscall(libc::SYS_rt_sigqueueinfo, libc::getpid(), signal, &info),
                _ => libc::syscall(
                    libc::SYS_rt_tgsigqueueinfo,
                    libc::getpid(),
                    thread,
                    signal,
                    &info,
                ),
            }
        };
        match status {
            0 => Ok(()),
            _ => Err(errno()),
        }
    }
}

/// Whether this process has such a thread.
pub(crate) fn is_alive(thread: libc::pid_t) -> bool {
    TimerSignal::new(0, 0, 0, 0).send(thread) != Err(libc::ESRCH)
}

/// Whether the calling thread blocks a signal. It is async-signal-safe.
pub(crate) fn is_blocked(signal: c_int) -> bool {
    // SAFETY: the call only reads the set, which `pthread_sigmask` has filled in.
    unsafe { libc::sigismember(&set_mask(libc::SIG_BLOCK, None), signal) == 1 }
}

/// Whether a signal that is sent now would have to wait, or would merge with one that does.
///
/// # Safety
///
/// `context` is null, or the `ucontext_t` of a running signal handler.
pub unsafe fn would_wait(signal: c_int, context: *const libc::ucontext_t) -> bool {
    // SAFETY: the caller answers for the context. Zeroes are a valid set, which the calls fill and read.
    unsafe {
        let mut pending = mem::zeroed();
        !context.is_null() && libc::sigismember(&raw const (*context).uc_sigmask, signal) == 1
            || signal < libc::SIGRTMIN()
                && libc::sigpending(&mut pending) == 0
                && libc::sigismember(&pending, signal) == 1
    }
}

/// Every signal, except those that report a thread's faults.
pub(crate) fn all_but_faults() -> libc::sigset_t {
    // SAFETY: zeroes are a valid set, and the calls write only to that set.
    unsafe {
        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        for fault in [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS] {
            libc::sigdelset(&mut all, fault);
        }
        all
    }
}

/// Returns the calling thread's mask as it was.
fn set_mask(how: c_int, set: Option<&libc::sigset_t>) -> libc::sigset_t {
    // SAFETY: zeroes are a valid set, and each pointer is a reference or null.
    unsafe {
        let mut old = mem::zeroed();
        libc::pthread_sigmask(how, set.map_or(ptr::null(), ptr::from_ref), &mut old);
        old
    }
}

/// Blocks the calling thread's signals until it is dropped, except those that report its faults.
pub struct AllBlocked(libc::sigset_t);

impl AllBlocked {
    /// Blocks them.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        Self(set_mask(libc::SIG_BLOCK, Some(&all_but_faults())))
    }
}

/// Blocks the same for the rest of a signal handler, whose return puts the mask back.
pub fn block_until_return() {
    mem::forget(AllBlocked::new());
}

impl Drop for AllBlocked {
    fn drop(&mut self) {
        set_mask(libc::SIG_SETMASK, Some(&self.0));
    }
}

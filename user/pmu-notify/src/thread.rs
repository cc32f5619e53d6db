// SPDX-License-Identifier: MIT OR Apache-2.0

//! Which thread is calling, with no system call and no thread-local variable.
//!
//! The first use of such a variable, in a library that was loaded late, calls `malloc`. So only
//! [`Home::current`] is unfit for a signal handler.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::Arc;

/// The thread pointer. No other live thread has the same, but a later one may.
#[inline(always)]
pub(crate) fn pointer() -> usize {
    let pointer: usize;
    // SAFETY: each only reads the register, or on x86 the word in which the ABI keeps its value.
    unsafe {
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, preserves_flags));
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, preserves_flags));
        #[cfg(not(any(target_arch = "aarch64", target_arch = "x86_64")))]
        {
            pointer = libc::pthread_self() as usize;
        }
    }
    pointer
}

/// Where the C library's data lie from the thread pointer, which is the same in every thread.
/// Asking it each time would be a large part of what a handler's call costs us.
pub(crate) struct Offsets {
    errno: AtomicUsize,
    handle: AtomicUsize,
}

impl Offsets {
    pub(crate) const fn new() -> Self {
        Self {
            errno: AtomicUsize::new(0),
            handle: AtomicUsize::new(0),
        }
    }

    pub(crate) fn learn(&self) {
        // SAFETY: both calls only return something of the calling thread's, and cannot fail.
        let (errno, handle) = unsafe { (libc::__errno_location(), libc::pthread_self()) };
        self.errno
            .store((errno as usize).wrapping_sub(pointer()), Relaxed);
        self.handle
            .store((handle as usize).wrapping_sub(pointer()), Relaxed);
    }

    /// The errno of the thread with that pointer, once they have been learnt.
    #[inline(always)]
    pub(crate) fn errno(&self, thread: usize) -> *mut c_int {
        thread.wrapping_add(self.errno.load(Relaxed)) as *mut c_int
    }

    /// # Safety
    ///
    /// They have been learnt, and `thread` is the caller's pointer.
    #[inline(always)]
    pub(crate) unsafe fn clock(&self, thread: usize) -> libc::clockid_t {
        // SAFETY: it is then the caller's own handle.
        unsafe { clock_of(thread.wrapping_add(self.handle.load(Relaxed)) as libc::pthread_t) }
    }
}

/// # Safety
///
/// The thread is alive.
#[inline(always)]
unsafe fn clock_of(thread: libc::pthread_t) -> libc::clockid_t {
    let mut clock = MaybeUninit::uninit();
    // SAFETY: for a live thread the call succeeds, and writes `clock`.
    unsafe {
        libc::pthread_getcpuclockid(thread, clock.as_mut_ptr());
        clock.assume_init()
    }
}

/// The calling thread's CPU clock, whose number holds the thread's id.
#[inline]
pub(crate) fn clock() -> libc::clockid_t {
    // SAFETY: the caller is alive.
    unsafe { clock_of(libc::pthread_self()) }
}

/// The id in a task's CPU clock; 0 stands for the caller.
#[inline]
pub fn thread_of(clock: libc::clockid_t) -> libc::pid_t {
    !(clock >> 3)
}

/// The calling thread's.
#[inline]
pub fn thread_id() -> libc::pid_t {
    thread_of(clock())
}

/// One thread, which no later one can pass for: its pointer is cleared as it ends.
#[derive(Clone)]
pub(crate) struct Home(Arc<AtomicUsize>);

struct Tenant(Home);

impl Drop for Tenant {
    fn drop(&mut self) {
        self.0 .0.store(0, Relaxed);
    }
}

impl Home {
    /// Gives `None` if the caller is ending.
    pub(crate) fn current() -> Option<Self> {
        thread_local! {
            static TENANT: Tenant = Tenant(Home(Arc::new(pointer().into())));
        }
        TENANT.try_with(|tenant| tenant.0.clone()).ok()
    }

    /// Whether it is the thread that has this pointer now.
    #[inline(always)]
    pub(crate) fn is(&self, thread: usize) -> bool {
        self.0.load(Relaxed) == thread
    }
}

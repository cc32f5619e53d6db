// SPDX-License-Identifier: GPL-2.0

//! Waking user space: `poll`, a blocking `read`, `O_ASYNC` and eventfds.

use super::{checked, ffi, LockClass, GFP};
use core::{
    ptr::{self, NonNull},
    sync::atomic::{
        AtomicU32,
        Ordering::{Acquire, SeqCst},
    },
};
use kernel::{bindings, error::to_result, prelude::*, types::Opaque};

/// Everyone who waits for one file.
///
/// # Invariants
///
/// `head` is initialised, and `fasync` is a list that only the kernel's helpers touch.
pub(crate) struct WaitQueue {
    head: KBox<Opaque<ffi::wait_queue_head>>,
    fasync: Opaque<*mut bindings::fasync_struct>,
    wakes: AtomicU32,
}

// SAFETY: The kernel's wait queues and fasync lists do their own locking.
unsafe impl Send for WaitQueue {}
// SAFETY: As above.
unsafe impl Sync for WaitQueue {}

impl WaitQueue {
    pub(crate) fn new() -> Result<Self> {
        static CLASS: LockClass = LockClass::new();
        let head = KBox::new(Opaque::uninit(), GFP)?;
        let name = c"pmu_notify_queue".to_bytes_with_nul().as_ptr().cast();
        // SAFETY: Nobody else has the head yet, and it never leaves its box. The rest is static.
        unsafe { bindings::__init_waitqueue_head(head.get(), name, CLASS.key()) };
        // INVARIANT: The head has just been initialised, and null is the empty list.
        Ok(Self {
            head,
            fasync: Opaque::new(ptr::null_mut()),
            wakes: AtomicU32::new(0),
        })
    }

    /// Not in NMI, nor under the scheduler's locks.
    pub(crate) fn wake(&self, hang_up: bool) {
        let band = if hang_up {
            bindings::POLL_HUP
        } else {
            bindings::POLL_IN
        };
        self.wakes.fetch_add(1, SeqCst);
        // SAFETY: The invariant has both lists ready for the kernel. A number of 0 wakes all.
        unsafe {
            bindings::__wake_up(
                self.head.get(),
                bindings::TASK_INTERRUPTIBLE,
                0,
                ptr::null_mut(),
            );
            bindings::kill_fasync(self.fasync.get(), bindings::SIGIO as i32, band as i32);
        }
    }

    /// Calls `attempt` after each wake-up until it has a result, or a signal comes.
    pub(crate) fn wait_for<T>(&self, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        loop {
            let seen = self.wakes.load(Acquire);
            if let Some(result) = attempt()? {
                return Ok(result);
            }
            // SAFETY: The invariant has the head initialised, and the shim reads the word atomically.
            to_result(unsafe {
                ffi::pmn_wait_for_change(self.head.get(), self.wakes.as_ptr(), seen)
            })?;
        }
    }

    /// # Safety
    ///
    /// The arguments must be those of a `poll`, and the queue must last until the file's release.
    pub(super) unsafe fn poll(&self, file: *mut ffi::file, table: *mut ffi::poll_table_struct) {
        // SAFETY: The head is initialised, and the kernel removes pollers before the release.
        unsafe { ffi::pmn_poll_wait(file, self.head.get(), table) };
    }

    /// # Safety
    ///
    /// The arguments must be those of an `fasync`, and the queue must last until the release.
    pub(super) unsafe fn fasync(&self, fd: i32, file: *mut ffi::file, on: i32) -> i32 {
        // SAFETY: The list is the kernel's, which takes the file off it before the release.
        unsafe { bindings::fasync_helper(fd, file, on, self.fasync.get()) }
    }
}

/// # Invariants
///
/// It owns a reference to a `struct eventfd_ctx`.
pub(crate) struct EventFd(NonNull<ffi::eventfd_ctx>);

// SAFETY: An eventfd does its own locking.
unsafe impl Send for EventFd {}
// SAFETY: As above.
unsafe impl Sync for EventFd {}

impl EventFd {
    /// Looks `fd` up in the current task's files.
    pub(crate) fn new(fd: i32) -> Result<Self> {
        // SAFETY: The kernel checks the number.
        // INVARIANT: What is not an error comes with a reference.
        checked(unsafe { ffi::eventfd_ctx_fdget(fd) }).map(Self)
    }

    /// Adds 1. Not in NMI, nor under the scheduler's locks.
    pub(crate) fn signal(&self) {
        // SAFETY: The reference of the invariant keeps the eventfd.
        unsafe { ffi::pmn_eventfd_signal(self.0.as_ptr()) };
    }
}

impl Drop for EventFd {
    fn drop(&mut self) {
        // SAFETY: This gives up the reference of the invariant.
        unsafe { ffi::eventfd_ctx_put(self.0.as_ptr()) };
    }
}

// SPDX-License-Identifier: GPL-2.0

//! Waking user space: `poll`, a blocking `read`, `O_ASYNC` and eventfds.

use super::{checked, Foreign};
use core::ptr::NonNull;
use kernel::{error::to_result, prelude::*};

unsafe extern "C" {
    safe fn pmn_queue_new() -> *mut Foreign;
    fn pmn_queue_wake(queue: *mut Foreign, hang_up: bool);
    fn pmn_queue_ticket(queue: *mut Foreign) -> i32;
    fn pmn_queue_wait(queue: *mut Foreign, ticket: i32) -> i32;
    pub(super) fn pmn_queue_poll(queue: *mut Foreign, file: *mut Foreign, table: *mut Foreign);
    pub(super) fn pmn_queue_fasync(
        queue: *mut Foreign,
        fd: i32,
        file: *mut Foreign,
        on: i32,
    ) -> i32;
    safe fn eventfd_ctx_fdget(fd: i32) -> *mut Foreign;
    fn eventfd_ctx_put(eventfd: *mut Foreign);
    fn pmn_eventfd_signal(eventfd: *mut Foreign);
}

/// Everyone who waits for one file.
///
/// # Invariants
///
/// The pointer came from `pmn_queue_new`.
pub(crate) struct WaitQueue(NonNull<Foreign>);

// SAFETY: The kernel's wait queues and fasync lists do their own locking.
unsafe impl Send for WaitQueue {}
// SAFETY: As above.
unsafe impl Sync for WaitQueue {}

impl WaitQueue {
    pub(crate) fn new() -> Result<Self> {
        checked(pmn_queue_new()).map(Self)
    }

    /// Not in NMI, nor under the scheduler's locks.
    pub(crate) fn wake(&self, hang_up: bool) {
        // SAFETY: By the invariant.
        unsafe { pmn_queue_wake(self.as_raw(), hang_up) };
    }

    /// Calls `attempt` after each wake-up until it has a result, or a signal comes.
    pub(crate) fn wait_for<T>(&self, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
        loop {
            // SAFETY: By the invariant.
            let ticket = unsafe { pmn_queue_ticket(self.as_raw()) };
            if let Some(result) = attempt()? {
                return Ok(result);
            }
            // SAFETY: By the invariant.
            to_result(unsafe { pmn_queue_wait(self.as_raw(), ticket) })?;
        }
    }

    pub(super) fn as_raw(&self) -> *mut Foreign {
        self.0.as_ptr()
    }
}

impl Drop for WaitQueue {
    fn drop(&mut self) {
        // SAFETY: By the invariant, it came from `kzalloc`. Only `device.rs` adds pollers, to the
        // queue that the file's monitor holds, and the kernel removes them before it releases the
        // file.
        unsafe { kernel::bindings::kfree(self.as_raw().cast()) };
    }
}

/// # Invariants
///
/// It owns a reference to a `struct eventfd_ctx`.
pub(crate) struct EventFd(NonNull<Foreign>);

// SAFETY: An eventfd does its own locking.
unsafe impl Send for EventFd {}
// SAFETY: As above.
unsafe impl Sync for EventFd {}

impl EventFd {
    /// Looks `fd` up in the current task's files.
    pub(crate) fn new(fd: i32) -> Result<Self> {
        checked(eventfd_ctx_fdget(fd)).map(Self)
    }

    /// Adds 1. Not in NMI, nor under the scheduler's locks.
    pub(crate) fn signal(&self) {
        // SAFETY: By the invariant.
        unsafe { pmn_eventfd_signal(self.0.as_ptr()) };
    }
}

impl Drop for EventFd {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { eventfd_ctx_put(self.0.as_ptr()) };
    }
}

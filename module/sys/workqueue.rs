// SPDX-License-Identifier: GPL-2.0

//! The way from an interrupt to where a handler may sleep.

use super::{ffi::work_struct, LockClass, GFP};
use core::ops::Deref;
use kernel::{bindings, prelude::*, sync::Arc, types::Opaque};

/// What a [`Work`] runs.
pub(crate) trait WorkHandler: Send + Sync + 'static {
    /// May sleep. It never runs twice at once.
    fn run(&self);
}

/// `queue_work`.
///
/// # Safety
///
/// `queue` must be a workqueue, and `work` must be initialised and last until it has run.
pub(super) unsafe fn enqueue(queue: *mut bindings::workqueue_struct, work: *mut work_struct) {
    // SAFETY: The caller vouches for both, and the kernel chooses the CPU.
    unsafe {
        bindings::queue_work_on(
            bindings::wq_misc_consts_WORK_CPU_UNBOUND as i32,
            queue,
            work,
        )
    };
}

#[repr(C)]
struct Inner<H> {
    work: Opaque<work_struct>,
    handler: H,
}

/// # Safety
///
/// `work` must start a live `Inner<H>`.
unsafe extern "C" fn run<H: WorkHandler>(work: *mut work_struct) {
    // SAFETY: Only `Work::<H>::new` hands this function out, and its drop waits for this call.
    unsafe { &(*work.cast::<Inner<H>>()).handler }.run();
}

/// A handler with its `struct work_struct`. Dropping it waits for the handler.
///
/// # Invariants
///
/// The work is initialised, with `run::<H>`. The `Arc` is never cloned, and keeps it in place.
pub(crate) struct Work<H: WorkHandler>(Arc<Inner<H>>);

// SAFETY: The kernel synchronises the work, and the handler is `Send` and `Sync`.
unsafe impl<H: WorkHandler> Send for Work<H> {}
// SAFETY: As above.
unsafe impl<H: WorkHandler> Sync for Work<H> {}

impl<H: WorkHandler> Work<H> {
    pub(crate) fn new(handler: H) -> Result<Self> {
        static CLASS: LockClass = LockClass::new();
        let work = Opaque::uninit();
        let this = Self(Arc::new(Inner { work, handler }, GFP)?);
        let name = c"pmu_notify_work".to_bytes_with_nul().as_ptr().cast();
        // SAFETY: Nobody else has the work yet, and the name and the class are static.
        // INVARIANT: This initialises it.
        unsafe {
            bindings::init_work_with_key(this.as_raw(), Some(run::<H>), false, name, CLASS.key())
        };
        Ok(this)
    }

    /// Has the handler run soon, unless it is about to anyway. Not in NMI.
    pub(crate) fn queue(&self) {
        // SAFETY: The invariant has the work initialised, and `drop` waits for it.
        unsafe { enqueue(bindings::system_long_wq, self.as_raw()) };
    }

    /// Waits for the run that was queued last.
    pub(crate) fn sync(&self) {
        // SAFETY: The invariant has the work initialised.
        unsafe { bindings::flush_work(self.as_raw()) };
    }

    fn as_raw(&self) -> *mut work_struct {
        core::ptr::from_ref::<Inner<H>>(&self.0).cast_mut().cast()
    }
}

impl<H: WorkHandler> Deref for Work<H> {
    type Target = H;

    fn deref(&self) -> &H {
        &self.0.handler
    }
}

impl<H: WorkHandler> Drop for Work<H> {
    fn drop(&mut self) {
        self.sync();
    }
}

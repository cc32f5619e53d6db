// SPDX-License-Identifier: GPL-2.0

//! The way from an interrupt to where a handler may sleep.

use super::{checked, Foreign, GFP};
use core::{ops::Deref, ptr::NonNull};
use kernel::{prelude::*, sync::Arc};

extern "C" {
    fn pmn_work_new(job: *const Job) -> *mut Foreign;
    fn pmn_work_queue(work: NonNull<Foreign>);
    fn pmn_work_sync(work: NonNull<Foreign>);
    fn pmn_work_free(work: NonNull<Foreign>);
}

/// What a [`Work`] runs.
pub(crate) trait WorkHandler: Send + Sync + 'static {
    /// May sleep. It never runs twice at once.
    fn run(&self);
}

#[repr(C)]
struct Job {
    run: unsafe extern "C" fn(*const Job),
}

#[repr(C)]
struct Inner<H> {
    job: Job,
    handler: H,
}

/// # Safety
///
/// `job` must start a live `Inner<H>`.
unsafe extern "C" fn run<H: WorkHandler>(job: *const Job) {
    // SAFETY: By the caller's promise.
    unsafe { &(*job.cast::<Inner<H>>()).handler }.run();
}

/// # Safety
///
/// `job` must be that of a `Work` that the kernel is running.
#[no_mangle]
unsafe extern "C" fn pmn_on_work(job: *const Job) {
    // SAFETY: Only `Work::queue` queues a job, and its drop waits for this call.
    unsafe { ((*job).run)(job) };
}

/// A handler with its `struct work_struct`. Dropping it waits for the handler.
///
/// # Invariants
///
/// `raw` came from `pmn_work_new`, with `inner` as its job.
pub(crate) struct Work<H: WorkHandler> {
    raw: NonNull<Foreign>,
    inner: Arc<Inner<H>>,
}

// SAFETY: The kernel synchronises the work, and the handler is `Send` and `Sync`.
unsafe impl<H: WorkHandler> Send for Work<H> {}
// SAFETY: As above.
unsafe impl<H: WorkHandler> Sync for Work<H> {}

impl<H: WorkHandler> Work<H> {
    pub(crate) fn new(handler: H) -> Result<Self> {
        let job = Job { run: run::<H> };
        let inner = Arc::new(Inner { job, handler }, GFP)?;
        // SAFETY: The job never moves, and outlives the work.
        let raw = checked(unsafe { pmn_work_new(core::ptr::from_ref::<Inner<H>>(&inner).cast()) })?;
        Ok(Self { raw, inner })
    }

    /// Has the handler run soon, unless it is about to anyway. Not in NMI.
    pub(crate) fn queue(&self) {
        // SAFETY: By the invariant.
        unsafe { pmn_work_queue(self.raw) };
    }

    /// Waits for the run that was queued last.
    pub(crate) fn sync(&self) {
        // SAFETY: By the invariant.
        unsafe { pmn_work_sync(self.raw) };
    }
}

impl<H: WorkHandler> Deref for Work<H> {
    type Target = H;

    fn deref(&self) -> &H {
        &self.inner.handler
    }
}

impl<H: WorkHandler> Drop for Work<H> {
    fn drop(&mut self) {
        // SAFETY: By the invariant; nobody is left to queue it.
        unsafe { pmn_work_free(self.raw) };
    }
}

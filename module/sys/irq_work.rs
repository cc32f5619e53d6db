// SPDX-License-Identifier: GPL-2.0

//! The way out of an NMI, or from under any lock: run a handler once interrupts are on again.

use super::{ffi, GFP};
use core::{cell::UnsafeCell, ops::Deref, ptr::NonNull};
use kernel::prelude::*;

/// What an [`IrqWork`] runs.
pub(crate) trait IrqHandler: Send + Sync + 'static {
    /// Runs in an interrupt: it may take spinlocks and wake tasks, but not sleep.
    fn run(&self);
}

/// Aligned, because each CPU writes its own.
#[repr(C, align(64))]
struct Inner<H> {
    work: UnsafeCell<[usize; ffi::PMN_IRQ_WORK_WORDS as usize]>,
    handler: H,
}

/// # Safety
///
/// `work` must start a live `Inner<H>`.
unsafe extern "C" fn run<H: IrqHandler>(work: *mut ffi::irq_work) {
    // SAFETY: Only `IrqWork::<H>::new` hands this function out, and its drop waits for this call.
    unsafe { &(*work.cast::<Inner<H>>()).handler }.run();
}

/// A handler with its `struct irq_work`. Dropping it waits for the handler, and may sleep.
///
/// # Invariants
///
/// The pointer came from a `KBox` that this owns, and the work in it is initialised.
pub(crate) struct IrqWork<H: IrqHandler>(NonNull<Inner<H>>);

// SAFETY: The kernel synchronises the work, and the handler is `Send` and `Sync`.
unsafe impl<H: IrqHandler> Send for IrqWork<H> {}
// SAFETY: As above.
unsafe impl<H: IrqHandler> Sync for IrqWork<H> {}

impl<H: IrqHandler> IrqWork<H> {
    pub(crate) fn new(handler: H) -> Result<Self> {
        let work = UnsafeCell::new([0; ffi::PMN_IRQ_WORK_WORDS as usize]);
        let inner = KBox::new(Inner { work, handler }, GFP)?;
        let this = Self(NonNull::from(KBox::leak(inner)));
        // SAFETY: The shim asserts that the work fits in those words, and they never move.
        // INVARIANT: The box is ours, and this initialises the work.
        unsafe { ffi::pmn_irq_work_init(this.as_raw(), Some(run::<H>)) };
        Ok(this)
    }

    /// Has the handler run soon, unless it is about to anyway. Safe in NMI.
    pub(crate) fn queue(&self) {
        // SAFETY: The invariant has the work initialised, and `drop` waits for it.
        unsafe { ffi::irq_work_queue(self.as_raw()) };
    }

    /// Waits until the handler is neither queued nor running. May sleep.
    pub(crate) fn sync(&self) {
        // SAFETY: The invariant has the work initialised.
        unsafe { ffi::irq_work_sync(self.as_raw()) };
    }

    fn as_raw(&self) -> *mut ffi::irq_work {
        self.0.as_ptr().cast()
    }
}

impl<H: IrqHandler> Deref for IrqWork<H> {
    type Target = H;

    fn deref(&self) -> &H {
        // SAFETY: The invariant makes the box ours until `drop`.
        unsafe { &(*self.0.as_ptr()).handler }
    }
}

impl<H: IrqHandler> Drop for IrqWork<H> {
    fn drop(&mut self) {
        self.sync();
        // SAFETY: The invariant makes the box ours. The kernel has let go, and nobody can queue it.
        drop(unsafe { KBox::from_raw(self.0.as_ptr()) });
    }
}

// SPDX-License-Identifier: GPL-2.0

//! The way out of an NMI, or from under any lock: run a handler once interrupts are on again.

use super::GFP;
use core::{cell::UnsafeCell, ops::Deref, ptr::NonNull};
use kernel::prelude::*;

unsafe extern "C" {
    fn pmn_irq_work_init(work: *mut Header);
    fn irq_work_queue(work: *mut Header) -> bool;
    fn irq_work_sync(work: *mut Header);
}

/// What an [`IrqWork`] runs.
pub(crate) trait IrqHandler: Send + Sync + 'static {
    /// Runs in an interrupt: it may take spinlocks and wake tasks, but not sleep.
    fn run(&self);
}

#[repr(C)]
struct Header {
    work: UnsafeCell<[usize; 4]>,
    run: unsafe extern "C" fn(*mut Header),
}

/// Aligned, because each CPU writes its own.
#[repr(C, align(64))]
struct Inner<H> {
    header: Header,
    handler: H,
}

/// # Safety
///
/// `header` must start a live `Inner<H>`.
unsafe extern "C" fn run<H: IrqHandler>(header: *mut Header) {
    // SAFETY: By the caller's promise.
    unsafe { &(*header.cast::<Inner<H>>()).handler }.run();
}

/// # Safety
///
/// `header` must be that of an `IrqWork` that the kernel is running.
#[no_mangle]
unsafe extern "C" fn pmn_on_irq_work(header: *mut Header) {
    // SAFETY: Only `IrqWork::queue` queues a header, and its drop waits for this call.
    unsafe { ((*header).run)(header) };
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
        let header = Header {
            work: UnsafeCell::new([0; 4]),
            run: run::<H>,
        };
        let inner = KBox::new(Inner { header, handler }, GFP)?;
        let this = Self(NonNull::from(KBox::leak(inner)));
        // SAFETY: The header has room for the work, and never moves.
        unsafe { pmn_irq_work_init(this.header()) };
        Ok(this)
    }

    /// Has the handler run soon, unless it is about to anyway. Safe in NMI.
    pub(crate) fn queue(&self) {
        // SAFETY: By the invariant.
        unsafe { irq_work_queue(self.header()) };
    }

    /// Waits until the handler is neither queued nor running. May sleep.
    pub(crate) fn sync(&self) {
        // SAFETY: By the invariant.
        unsafe { irq_work_sync(self.header()) };
    }

    fn header(&self) -> *mut Header {
        self.0.as_ptr().cast()
    }
}

impl<H: IrqHandler> Deref for IrqWork<H> {
    type Target = H;

    fn deref(&self) -> &H {
        // SAFETY: By the invariant.
        unsafe { &(*self.0.as_ptr()).handler }
    }
}

impl<H: IrqHandler> Drop for IrqWork<H> {
    fn drop(&mut self) {
        self.sync();
        // SAFETY: By the invariant. The kernel has let go, and nobody is left to queue it.
        drop(unsafe { KBox::from_raw(self.0.as_ptr()) });
    }
}

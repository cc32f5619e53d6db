// SPDX-License-Identifier: GPL-2.0

//! What every kind of point in kernel code has in common: the call into its handler.

use super::{ffi, upcalls::Points, IrqOff, Shared, Task};
use core::{
    ffi::c_void,
    marker::PhantomData,
    sync::atomic::{compiler_fence, Ordering::SeqCst},
};

/// Hears of the points of its regions, which it knows by number.
///
/// Each call comes with interrupts off, in any context up to NMI, and under any lock. It must not
/// sleep, allocate or take a lock.
pub(crate) trait PointHandler: Send + Sync + 'static {
    /// Returns whether the end is of interest.
    fn begin(&self, region: usize, here: Here<'_>) -> bool;
    fn end(&self, region: usize, here: Here<'_>);
    fn mark(&self, region: usize, ip: u64, here: Here<'_>);
    /// The CPU goes from the current task, which may be `dead`, to `next`.
    fn switch(&self, next: &Task, dead: bool, here: Here<'_>);
}

/// Whom a point tells: one region of a handler.
#[derive(Clone)]
pub(crate) struct Hook {
    handler: Shared<Points>,
    region: usize,
}

impl Hook {
    pub(crate) fn new(handler: &Shared<Points>, region: usize) -> Self {
        let handler = handler.clone();
        Self { handler, region }
    }

    /// For the shim to copy into a point. Keep `self` until that is removed: the handler then
    /// outlives the last call by its grace period.
    pub(super) fn as_raw(&self) -> ffi::pmn_hook {
        let (handler, region) = (self.handler.as_raw(), self.region);
        ffi::pmn_hook { handler, region }
    }
}

/// Where the code runs.
///
/// # Invariants
///
/// Interrupts are off for `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Here<'a> {
    pub(crate) cpu: usize,
    /// 0 in a task, 1 in a softirq, 2 in an interrupt, 3 in an NMI.
    pub(crate) level: usize,
    _irq_off: PhantomData<&'a IrqOff>,
}

impl<'a> Here<'a> {
    pub(crate) fn new(_irq_off: &'a IrqOff) -> Self {
        // SAFETY: The token shows that interrupts are off for `'a`.
        unsafe { Self::from_raw(ffi::pmn_here()) }
    }

    /// # Safety
    ///
    /// Interrupts must be off during `'a`.
    pub(super) unsafe fn from_raw(ffi::pmn_here { cpu, level }: ffi::pmn_here) -> Self {
        // INVARIANT: The caller keeps interrupts off.
        Self {
            cpu,
            level,
            _irq_off: PhantomData,
        }
    }

    pub(crate) fn task(self) -> &'a Task {
        // SAFETY: The current task is alive, and stays current while interrupts are off, which the
        // invariant of `Here` says they are for `'a`.
        unsafe { Task::from_raw(ffi::pmn_current()) }
    }

    #[inline]
    pub(crate) fn with_irq_off<R>(self, body: impl FnOnce(&IrqOff) -> R) -> R {
        // SAFETY: By the invariant of `Here`, interrupts are off for `'a`, which outlasts the token.
        body(&unsafe { IrqOff::assume() })
    }
}

/// What a callback has been given, as the handler takes it.
///
/// # Safety
///
/// Interrupts must be off during `'a`, and have been since a moment when `handler` stood for a live
/// `Shared<Points>`. That is so for a point or a probe which is removed before its owner lets go.
pub(super) unsafe fn called<'a>(
    handler: *mut c_void,
    here: ffi::pmn_here,
) -> (&'a Points, Here<'a>) {
    // SAFETY: The handler is freed a grace period after its last reference, and none can end while
    // the caller keeps interrupts off.
    unsafe { (Shared::borrow_raw(handler), Here::from_raw(here)) }
}

/// # Safety
///
/// As for [`called`].
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_begin(hook: ffi::pmn_hook, here: ffi::pmn_here) -> bool {
    // SAFETY: The shim passes a point's hook, with interrupts off.
    let (handler, here) = unsafe { called(hook.handler, here) };
    handler.begin(hook.region, here)
}

/// # Safety
///
/// As for [`called`].
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_end(hook: ffi::pmn_hook, here: ffi::pmn_here) {
    // SAFETY: The shim passes a point's hook, with interrupts off.
    let (handler, here) = unsafe { called(hook.handler, here) };
    handler.end(hook.region, here);
}

/// # Safety
///
/// As for [`called`].
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_mark(hook: ffi::pmn_hook, here: ffi::pmn_here, ip: u64) {
    // SAFETY: The shim passes a point's hook, with interrupts off.
    let (handler, here) = unsafe { called(hook.handler, here) };
    handler.mark(hook.region, ip, here);
}

/// Waits until whatever was running with interrupts off, on any CPU, has ended. May sleep.
pub(crate) fn wait_for_points() {
    #[cfg(CONFIG_SMP)]
    // SAFETY: It takes nothing, and only has each other CPU run an empty function.
    unsafe {
        kernel::bindings::kick_all_cpus_sync()
    };
    // With one CPU there is no call, and the caller's accesses must still not cross this.
    compiler_fence(SeqCst);
}

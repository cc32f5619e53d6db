// SPDX-License-Identifier: GPL-2.0

//! What every kind of point in kernel code has in common: the call into a region's tracker.
//!
//! The call comes with interrupts off, in any context up to NMI, and under any lock.

use super::{shared::Header, IrqOff, Shared, Task};
use crate::region::Tracker;
use core::{marker::PhantomData, ptr::NonNull};

unsafe extern "C" {
    safe fn pmn_current() -> NonNull<Task>;
    fn pmn_here<'a>() -> Here<'a>;
    safe fn pmn_wait_for_points();
    #[allow(improper_ctypes)]
    fn pmn_run_on_cpu(cpu: i32, errand: &mut Errand<'_>, milliseconds: u32);
}

/// Whom a probe tells. The shim copies it, so the probe's owner must keep the tracker until the
/// probe is removed; the tracker then outlives the last call by its grace period.
#[repr(C)]
pub(crate) struct Hook<'a> {
    tracker: *mut Header,
    region: usize,
    _tracker: PhantomData<&'a Tracker>,
}

impl<'a> Hook<'a> {
    pub(super) fn new(tracker: &'a Shared<Tracker>, region: usize) -> Self {
        Self {
            tracker: tracker.as_raw(),
            region,
            _tracker: PhantomData,
        }
    }

    #[inline(always)]
    fn tracker(&self) -> &Tracker {
        // SAFETY: See the type's comment. The shim passes a copy only with interrupts off.
        unsafe { Shared::borrow_raw(self.tracker) }
    }
}

/// Where the code runs.
///
/// # Invariants
///
/// Interrupts are off for `'a`. The shim passes one only then.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Here<'a> {
    pub(crate) cpu: usize,
    /// 0 in a task, 1 in a softirq, 2 in an interrupt, 3 in an NMI.
    pub(crate) level: usize,
    _irq_off: PhantomData<&'a IrqOff>,
}

impl<'a> Here<'a> {
    pub(crate) fn new(_irq_off: &'a IrqOff) -> Self {
        // SAFETY: The token shows that interrupts are off.
        unsafe { pmn_here() }
    }

    #[inline(always)]
    pub(crate) fn task(self) -> &'a Task {
        // SAFETY: The current task is alive, and stays current while interrupts are off.
        unsafe { pmn_current().as_ref() }
    }

    #[inline(always)]
    pub(crate) fn with_irq_off<R>(self, body: impl FnOnce(&IrqOff) -> R) -> R {
        // SAFETY: By the invariant.
        body(&unsafe { IrqOff::assume() })
    }
}

#[no_mangle]
extern "C" fn pmn_on_begin(hook: &Hook<'_>, here: Here<'_>) -> bool {
    hook.tracker().begin(hook.region, here)
}

#[no_mangle]
extern "C" fn pmn_on_end(hook: &Hook<'_>, here: Here<'_>) {
    hook.tracker().end(hook.region, here);
}

#[no_mangle]
extern "C" fn pmn_on_mark(hook: &Hook<'_>, here: Here<'_>, ip: u64) {
    hook.tracker().mark(hook.region, ip, here);
}

/// Waits until whatever was running with interrupts off, on any CPU, has ended. May sleep.
pub(crate) fn wait_for_points() {
    pmn_wait_for_points();
}

/// Opaque to the shim.
#[repr(C)]
struct Errand<'a>(&'a mut (dyn FnMut() + Send));

/// The scheduler gives ordinary tasks a turn each second, unless it has been told not to.
const PATIENCE_MS: u32 = 2000;

/// Runs `body` in a task on `cpu`, or elsewhere if that goes offline, and waits for it. It does not
/// run if a real-time task keeps the CPU.
pub(crate) fn run_on_cpu(cpu: usize, mut body: impl FnMut() + Send) {
    if super::cpu_online(cpu) {
        // SAFETY: The CPU exists, and the shim has finished with the errand when it returns.
        unsafe { pmn_run_on_cpu(cpu as i32, &mut Errand(&mut body), PATIENCE_MS) };
    }
}

#[no_mangle]
extern "C" fn pmn_on_errand(errand: &mut Errand<'_>) {
    (errand.0)();
}

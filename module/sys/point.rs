// SPDX-License-Identifier: GPL-2.0

//! What every kind of point in kernel code has in common: the call into a region's tracker.
//!
//! The call comes with interrupts off, in any context up to NMI, and under any lock.

use super::{shared::Header, IrqOff, Shared, Task};
use crate::region::Tracker;
use core::{marker::PhantomData, ptr::NonNull};

unsafe extern "C" {
    safe fn pmn_current() -> NonNull<Task>;
    safe fn pmn_this_cpu() -> usize;
    safe fn pmn_this_level() -> usize;
    safe fn pmn_wait_for_points();
    #[allow(improper_ctypes)]
    fn pmn_run_on_cpu(cpu: i32, errand: &mut Errand<'_>);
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

/// Where the code runs, for as long as interrupts stay off.
#[derive(Clone, Copy)]
pub(crate) struct Here<'a> {
    pub(crate) cpu: usize,
    /// 0 in a task, 1 in a softirq, 2 in an interrupt, 3 in an NMI.
    pub(crate) level: usize,
    pub(crate) task: &'a Task,
    pub(crate) irq_off: &'a IrqOff,
}

impl<'a> Here<'a> {
    pub(crate) fn new(irq_off: &'a IrqOff) -> Self {
        Self {
            cpu: pmn_this_cpu(),
            level: pmn_this_level(),
            // SAFETY: The current task is alive, and stays current while interrupts are off.
            task: unsafe { pmn_current().as_ref() },
            irq_off,
        }
    }
}

/// # Safety
///
/// Interrupts must be off.
#[inline(always)]
pub(super) unsafe fn at<R>(
    cpu: usize,
    level: usize,
    task: &Task,
    body: impl FnOnce(Here<'_>) -> R,
) -> R {
    body(Here {
        cpu,
        level,
        task,
        // SAFETY: By the caller's promise.
        irq_off: &unsafe { IrqOff::assume() },
    })
}

#[no_mangle]
unsafe extern "C" fn pmn_on_begin(hook: &Hook<'_>, cpu: usize, level: usize, task: &Task) -> bool {
    let begin = |here: Here<'_>| hook.tracker().begin(hook.region, here);
    // SAFETY: The shim calls this with interrupts off.
    unsafe { at(cpu, level, task, begin) }
}

#[no_mangle]
unsafe extern "C" fn pmn_on_end(hook: &Hook<'_>, cpu: usize, level: usize, task: &Task) {
    let end = |here: Here<'_>| hook.tracker().end(hook.region, here);
    // SAFETY: The shim calls this with interrupts off.
    unsafe { at(cpu, level, task, end) }
}

#[no_mangle]
unsafe extern "C" fn pmn_on_mark(hook: &Hook<'_>, cpu: usize, level: usize, task: &Task, ip: u64) {
    let mark = |here: Here<'_>| hook.tracker().mark(hook.region, ip, here);
    // SAFETY: The shim calls this with interrupts off.
    unsafe { at(cpu, level, task, mark) }
}

/// Waits until whatever was running with interrupts off, on any CPU, has ended. May sleep.
pub(crate) fn wait_for_points() {
    pmn_wait_for_points();
}

/// Opaque to the shim.
#[repr(C)]
struct Errand<'a>(&'a mut (dyn FnMut() + Send));

/// Runs `body` in a task on `cpu`, or elsewhere if that goes offline, and waits for it.
pub(crate) fn run_on_cpu(cpu: usize, mut body: impl FnMut() + Send) {
    if super::cpu_online(cpu) {
        // SAFETY: The CPU exists, and the shim has finished with the errand when it returns.
        unsafe { pmn_run_on_cpu(cpu as i32, &mut Errand(&mut body)) };
    }
}

#[no_mangle]
extern "C" fn pmn_on_errand(errand: &mut Errand<'_>) {
    (errand.0)();
}

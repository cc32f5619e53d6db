// SPDX-License-Identifier: GPL-2.0

//! What every kind of point in kernel code has in common: the call into a region's tracker.
//!
//! The call comes with interrupts off, in any context up to NMI, and under any lock.

use super::{ffi, IrqOff, Shared, Task};
use crate::region::Tracker;
use core::{ffi::c_void, marker::PhantomData};

/// Whom a probe tells. The shim copies it, so the probe's owner must keep the tracker until the
/// probe is removed; the tracker then outlives the last call by its grace period.
pub(crate) struct Hook<'a>(ffi::pmn_hook, PhantomData<&'a Tracker>);

impl<'a> Hook<'a> {
    pub(super) fn new(tracker: &'a Shared<Tracker>, region: usize) -> Self {
        let tracker = tracker.as_raw();
        Self(ffi::pmn_hook { tracker, region }, PhantomData)
    }

    pub(super) fn as_raw(&self) -> *const ffi::pmn_hook {
        &self.0
    }

    /// # Safety
    ///
    /// `hook` must be the shim's copy of a `Hook`, and interrupts must be off during `'a`.
    #[inline(always)]
    unsafe fn open(
        hook: *const ffi::pmn_hook,
        here: ffi::pmn_here,
    ) -> (&'a Tracker, usize, Here<'a>) {
        // SAFETY: The probe's owner keeps the tracker, which then lasts while interrupts are off.
        unsafe {
            (
                Shared::borrow_raw((*hook).tracker),
                (*hook).region,
                Here::from_raw(here),
            )
        }
    }
}

/// Where the code runs.
///
/// # Invariants
///
/// Interrupts are off for `'a`. The shim passes one only then.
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
        unsafe { Self::from_raw(ffi::pmn_here()) }
    }

    /// # Safety
    ///
    /// Interrupts must be off during `'a`.
    #[inline(always)]
    pub(super) unsafe fn from_raw(ffi::pmn_here { cpu, level }: ffi::pmn_here) -> Self {
        let _irq_off = PhantomData;
        Self {
            cpu,
            level,
            _irq_off,
        }
    }

    #[inline(always)]
    pub(crate) fn task(self) -> &'a Task {
        // SAFETY: The current task is alive, and stays current while interrupts are off.
        unsafe { Task::from_raw(ffi::pmn_current()) }
    }

    #[inline(always)]
    pub(crate) fn with_irq_off<R>(self, body: impl FnOnce(&IrqOff) -> R) -> R {
        // SAFETY: By the invariant.
        body(&unsafe { IrqOff::assume() })
    }
}

/// # Safety
///
/// As for `Hook::open`.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_begin(
    hook: *const ffi::pmn_hook,
    here: ffi::pmn_here,
) -> bool {
    // SAFETY: The shim passes its copy of a hook, with interrupts off.
    let (tracker, region, here) = unsafe { Hook::open(hook, here) };
    tracker.begin(region, here)
}

/// # Safety
///
/// As for `Hook::open`.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_end(hook: *const ffi::pmn_hook, here: ffi::pmn_here) {
    // SAFETY: The shim passes its copy of a hook, with interrupts off.
    let (tracker, region, here) = unsafe { Hook::open(hook, here) };
    tracker.end(region, here);
}

/// # Safety
///
/// As for `Hook::open`.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_mark(
    hook: *const ffi::pmn_hook,
    here: ffi::pmn_here,
    ip: usize,
) {
    // SAFETY: The shim passes its copy of a hook, with interrupts off.
    let (tracker, region, here) = unsafe { Hook::open(hook, here) };
    tracker.mark(region, ip as u64, here);
}

/// Waits until whatever was running with interrupts off, on any CPU, has ended. May sleep.
pub(crate) fn wait_for_points() {
    ffi::pmn_wait_for_points();
}

struct Errand<'a>(&'a mut (dyn FnMut() + Send));

/// The scheduler gives ordinary tasks a turn each second, unless it has been told not to.
const PATIENCE_MS: u32 = 2000;

/// Runs `body` in a task on `cpu`, or elsewhere if that goes offline, and waits for it. It does not
/// run if a real-time task keeps the CPU.
pub(crate) fn run_on_cpu(cpu: usize, mut body: impl FnMut() + Send) {
    if super::cpu_online(cpu) {
        let mut errand = Errand(&mut body);
        // SAFETY: The CPU exists, and the shim has finished with the errand when it returns.
        unsafe { ffi::pmn_run_on_cpu(cpu as i32, (&raw mut errand).cast(), PATIENCE_MS) };
    }
}

/// # Safety
///
/// `errand` must be that of a call of `run_on_cpu` that is under way.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_errand(errand: *mut c_void) {
    // SAFETY: `run_on_cpu` has lent the errand, and waits for this call.
    (unsafe { &mut *errand.cast::<Errand<'_>>() }.0)();
}

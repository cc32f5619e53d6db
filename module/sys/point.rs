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
    /// The same two, from all but the markers and fprobes of a hook that wants no details.
    fn begin_with(&self, region: usize, arguments: Option<&Arguments>, here: Here<'_>) -> bool;
    fn end_with(&self, region: usize, exit: &Exit, here: Here<'_>);
    fn mark(&self, region: usize, ip: u64, here: Here<'_>);
    /// A function is entered whose return is the region's end.
    fn detour(&self, region: usize, here: Here<'_>);
    /// A program's function is about to end a call that began with this stack pointer. A `longjmp`
    /// has left any deeper ones, and they will have no end.
    fn unwind(&self, region: usize, stack_pointer: u64, here: Here<'_>);
    /// Whether the current process can make passes, now or later. Interrupts may be on.
    fn follows(&self, task: &Task) -> bool;
    /// For [`super::Callees`]: some function is about to be called.
    fn before_call(&self, here: Here<'_>);
    /// The one at `ip` is. Gives a word for its return, or 0 if that is of no interest.
    fn call(&self, ip: u64, here: Here<'_>) -> u64;
    fn returned(&self, word: u64, here: Here<'_>);
    /// The CPU goes from the current task, which may be `dead`, to `next`.
    fn switch(&self, next: &Task, dead: bool, here: Here<'_>);
}

/// The registers that hold a function's first arguments.
pub(crate) type Arguments = [u64; 6];

/// Where a pass ends.
///
/// # Invariants
///
/// It exists only during the call that tells of that end. `frame` is 0, or a frame record further
/// up the stack of that call.
#[repr(transparent)]
pub(crate) struct Exit(pub(super) ffi::pmn_exit);

impl Exit {
    /// Where the code goes on.
    pub(crate) fn ip(&self) -> u64 {
        self.0.ip
    }

    /// 0 unless the region is a function.
    pub(crate) fn retval(&self) -> u64 {
        self.0.retval
    }
}

/// Whom a point tells: one region of a handler.
#[derive(Clone)]
pub(crate) struct Hook {
    handler: Shared<Points>,
    region: usize,
    pub(super) wants_details: bool,
}

impl Hook {
    pub(crate) fn new(handler: &Shared<Points>, region: usize, wants_details: bool) -> Self {
        let handler = handler.clone();
        Self {
            handler,
            region,
            wants_details,
        }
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

    /// The current task's cgroup in the unified hierarchy; 0 if the kernel has none.
    pub(crate) fn cgroup(self) -> u64 {
        // SAFETY: By the invariant of `Here`, interrupts are off.
        unsafe { ffi::pmn_current_cgroup() }
    }

    /// Those of the system call that the current task is in. Otherwise they mean nothing.
    pub(crate) fn syscall_arguments(self) -> Arguments {
        ffi::pmn_syscall_arguments().arguments
    }

    /// As of the current task's entry to the kernel.
    pub(crate) fn user_stack_pointer(self) -> u64 {
        ffi::pmn_user_stack_pointer()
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

/// # Safety
///
/// As for [`called`]. `entry` must be null, or last for this call.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_begin_with(
    hook: ffi::pmn_hook,
    here: ffi::pmn_here,
    entry: *const ffi::pmn_entry,
) -> bool {
    // SAFETY: The shim passes a point's hook, with interrupts off, and null or a local.
    let ((handler, here), entry) = unsafe { (called(hook.handler, here), entry.as_ref()) };
    handler.begin_with(hook.region, entry.map(|entry| &entry.arguments), here)
}

/// # Safety
///
/// As for [`called`]. `exit` must be as the invariant of [`Exit`] has it.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_end_with(
    hook: ffi::pmn_hook,
    here: ffi::pmn_here,
    exit: *const ffi::pmn_exit,
) {
    // SAFETY: The shim passes a point's hook, with interrupts off, and a local.
    // INVARIANT: The shim takes the frame from the registers of the code that returns, and the
    // handler cannot keep the borrow.
    let ((handler, here), exit) = unsafe { (called(hook.handler, here), &*exit.cast()) };
    handler.end_with(hook.region, exit, here);
}

/// # Safety
///
/// As for [`called`].
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_detour(hook: ffi::pmn_hook, here: ffi::pmn_here) {
    // SAFETY: The shim passes a point's hook, with interrupts off.
    let (handler, here) = unsafe { called(hook.handler, here) };
    handler.detour(hook.region, here);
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

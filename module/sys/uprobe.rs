// SPDX-License-Identifier: GPL-2.0

//! Functions of programs and libraries as regions.

use super::{
    checked, ffi, place::with_nul, point::called, upcalls::Points, Hook, PointHandler, Shared, Task,
};
use core::{ffi::c_void, ptr::NonNull};
use kernel::prelude::*;

/// Without this the shim has no functions for uprobes, so each use of them must be dead code.
pub(crate) const HAS_UPROBES: bool = cfg!(CONFIG_UPROBES);

/// A function's entry and return, in each process that its handler follows. Dropping it sleeps.
///
/// # Invariants
///
/// `raw` came from `pmn_uprobe_new`, with `_hook`, and is not freed.
pub(crate) struct Uprobe {
    raw: NonNull<ffi::pmn_uprobe>,
    _hook: Hook,
}

// SAFETY: The kernel does its own locking.
unsafe impl Send for Uprobe {}

impl Uprobe {
    /// Looks `path` up as the caller would. An offset that is not that of an instruction harms the
    /// processes that run it, but not the kernel.
    pub(crate) fn new(hook: Hook, path: &[u8], offset: u64) -> Result<Self> {
        if !HAS_UPROBES || i64::try_from(offset).is_err() {
            return Err(EINVAL);
        }
        let path = with_nul(path)?;
        // SAFETY: The path ends with a NUL, and we keep the hook until the probe is freed.
        let raw = unsafe { ffi::pmn_uprobe_new(hook.as_raw(), path.as_ptr(), offset) };
        // INVARIANT: `raw` is that call's.
        Ok(Self {
            raw: checked(raw)?,
            _hook: hook,
        })
    }

    /// The calls that have nested too deep for the kernel to probe their returns.
    pub(crate) fn missed(&self) -> u64 {
        if !HAS_UPROBES {
            return 0;
        }
        // SAFETY: By the invariant of `Uprobe`, it is not freed.
        unsafe { ffi::pmn_uprobe_missed(self.raw.as_ptr()) }
    }
}

impl Drop for Uprobe {
    fn drop(&mut self) {
        if HAS_UPROBES {
            // SAFETY: By the invariant of `Uprobe`, it is ours to free.
            unsafe { ffi::pmn_uprobe_free(self.raw.as_ptr()) };
        }
    }
}

/// # Safety
///
/// Only for the callbacks of an [`Uprobe`] to call, with its hook's handler.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_filter(handler: *mut c_void) -> bool {
    // SAFETY: The probe holds the handler, and its drop waits for its callbacks. The current task
    // is alive.
    let (handler, task) = unsafe {
        let task = Task::from_raw(ffi::pmn_current());
        (Shared::<Points>::borrow_raw(handler), task)
    };
    handler.follows(task)
}

/// # Safety
///
/// As for [`called`].
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_unwind(
    hook: ffi::pmn_hook,
    here: ffi::pmn_here,
    stack_pointer: u64,
) {
    // SAFETY: The shim passes a probe's hook, with interrupts off.
    let (handler, here) = unsafe { called(hook.handler, here) };
    handler.unwind(hook.region, stack_pointer, here);
}

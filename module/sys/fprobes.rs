// SPDX-License-Identifier: GPL-2.0

//! What the probes on many functions have in common.

use super::{checked, ffi, HAS_FPROBES};
use core::ptr::NonNull;
use kernel::prelude::*;

/// An fprobe, armed or not. Dropping it sleeps, until its handlers have returned.
///
/// # Invariants
///
/// The pointer came from `pmn_fprobes_new`, and is not freed. So `HAS_FPROBES` holds.
pub(super) struct Fprobes(NonNull<ffi::pmn_fprobes>);

// SAFETY: The kernel does its own locking.
unsafe impl Send for Fprobes {}

impl Fprobes {
    pub(super) fn new() -> Result<Self> {
        if !HAS_FPROBES {
            return Err(EINVAL);
        }
        // INVARIANT: The pointer is that call's.
        checked(ffi::pmn_fprobes_new()).map(Self)
    }

    pub(super) fn as_raw(&self) -> *mut ffi::pmn_fprobes {
        self.0.as_ptr()
    }

    /// The calls for which a task's stack of probed calls had no room.
    pub(super) fn missed(&self) -> u64 {
        if !HAS_FPROBES {
            return 0;
        }
        // SAFETY: By the invariant of `Fprobes`, it is not freed.
        unsafe { ffi::pmn_fprobes_missed(self.as_raw()) }
    }
}

impl Drop for Fprobes {
    fn drop(&mut self) {
        if HAS_FPROBES {
            // SAFETY: By the invariant of `Fprobes`, it is ours to free.
            unsafe { ffi::pmn_fprobes_free(self.as_raw()) };
        }
    }
}

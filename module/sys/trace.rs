// SPDX-License-Identifier: GPL-2.0

//! Tracepoints as the points of a region.

use super::{checked, ffi, Hook, Role, Shared};
use crate::region::Tracker;
use core::ptr::NonNull;
use kernel::prelude::*;

/// A tracepoint on one CPU, until that goes offline. Dropping it sleeps.
///
/// # Invariants
///
/// `raw` came from `pmn_trace_new`, with a hook to `_tracker`.
pub(crate) struct Trace {
    raw: NonNull<ffi::pmn_trace>,
    _tracker: Shared<Tracker>,
}

// SAFETY: Perf does its own locking.
unsafe impl Send for Trace {}

impl Trace {
    pub(crate) fn new(
        tracker: &Shared<Tracker>,
        region: usize,
        role: Role,
        id: u64,
        cpu: usize,
    ) -> Result<Self> {
        let cpu = i32::try_from(cpu).map_err(|_| EINVAL)?;
        Ok(Self {
            // SAFETY: We keep the tracker until the event is released.
            raw: checked(unsafe {
                ffi::pmn_trace_new(Hook::new(tracker, region).as_raw(), role, id, cpu)
            })?,
            _tracker: tracker.clone(),
        })
    }

    /// Whether a user has made it in tracefs, on top of a probe or of another event.
    pub(crate) fn is_dynamic(&self) -> bool {
        // SAFETY: The perf event lives until we drop it, and keeps its trace event.
        unsafe { ffi::pmn_trace_is_dynamic(self.raw.as_ptr()) }
    }

    /// Whether that is a kprobe or an fprobe.
    pub(crate) fn is_kernel_probe(&self) -> bool {
        // SAFETY: The perf event lives until we drop it, and keeps its trace event.
        unsafe { ffi::pmn_trace_is_kernel_probe(self.raw.as_ptr()) }
    }

    pub(crate) fn is_detached(&self) -> bool {
        // SAFETY: By the invariant.
        unsafe { ffi::pmn_trace_detached(self.raw.as_ptr()) }
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { ffi::pmn_trace_free(self.raw.as_ptr()) };
    }
}

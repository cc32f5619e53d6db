// SPDX-License-Identifier: GPL-2.0

//! Tracepoints as the points of a region.

use super::{checked, Foreign, Hook, Role, Shared};
use crate::region::Tracker;
use core::ptr::NonNull;
use kernel::prelude::*;

extern "C" {
    fn pmn_trace_new(hook: &Hook<'_>, role: Role, id: u64, cpu: i32) -> *mut Foreign;
    fn pmn_trace_is_dynamic(trace: NonNull<Foreign>) -> bool;
    fn pmn_trace_is_kernel_probe(trace: NonNull<Foreign>) -> bool;
    fn pmn_trace_detached(trace: NonNull<Foreign>) -> bool;
    fn pmn_trace_free(trace: NonNull<Foreign>);
}

/// A tracepoint on one CPU, until that goes offline. Dropping it sleeps.
///
/// # Invariants
///
/// `raw` came from `pmn_trace_new`, with a hook to `_tracker`.
pub(crate) struct Trace {
    raw: NonNull<Foreign>,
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
            raw: checked(unsafe { pmn_trace_new(&Hook::new(tracker, region), role, id, cpu) })?,
            _tracker: tracker.clone(),
        })
    }

    /// Whether a user has made it in tracefs, on top of a probe or of another event.
    pub(crate) fn is_dynamic(&self) -> bool {
        // SAFETY: The perf event lives until we drop it, and keeps its trace event.
        unsafe { pmn_trace_is_dynamic(self.raw) }
    }

    /// Whether that is a kprobe or an fprobe.
    pub(crate) fn is_kernel_probe(&self) -> bool {
        // SAFETY: The perf event lives until we drop it, and keeps its trace event.
        unsafe { pmn_trace_is_kernel_probe(self.raw) }
    }

    pub(crate) fn is_detached(&self) -> bool {
        // SAFETY: By the invariant.
        unsafe { pmn_trace_detached(self.raw) }
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        // SAFETY: By the invariant.
        unsafe { pmn_trace_free(self.raw) };
    }
}

// SPDX-License-Identifier: GPL-2.0

//! Tracepoints as the points of a region.
//!
//! kCFI forbids a probe that fits every tracepoint, so a perf event stands in for one.

use super::{checked, cpu_possible, ffi, Hook, Role};
use crate::common::attr;
use core::ptr::NonNull;
use kernel::prelude::*;

/// A tracepoint on one CPU, until that goes offline. Dropping it sleeps.
///
/// # Invariants
///
/// `event` came from `pmn_trace_new`, with `_hook`, and is not released.
pub(crate) struct Trace {
    event: NonNull<ffi::perf_event>,
    /// A user has made it in tracefs, on top of a probe or of another event.
    pub(crate) is_dynamic: bool,
    /// That is a kprobe or an fprobe.
    pub(crate) is_kernel_probe: bool,
    _hook: Hook,
}

// SAFETY: Perf does its own locking.
unsafe impl Send for Trace {}

impl Trace {
    pub(crate) fn new(hook: Hook, role: Role, id: u64, cpu: usize) -> Result<Self> {
        let cpu = cpu_possible(cpu).then_some(cpu as i32).ok_or(EINVAL)?;
        let (raw, begins) = (hook.as_raw(), role == Role::Begin);
        let attr = attr::for_point(id, raw.region as u64);
        // SAFETY: `attr` is whole, the CPU exists, and we keep the hook until the release.
        let event = unsafe { ffi::pmn_trace_new(attr.as_ptr(), cpu, begins, raw.handler) };
        let (event, mut is_dynamic, mut is_kernel_probe) = (checked(event)?, false, false);
        // SAFETY: The event is a tracepoint's, and keeps its trace event.
        unsafe { ffi::pmn_trace_origin(event.as_ptr(), &mut is_dynamic, &mut is_kernel_probe) };
        // INVARIANT: `event` is that call's.
        Ok(Self {
            event,
            is_dynamic,
            is_kernel_probe,
            _hook: hook,
        })
    }

    pub(crate) fn is_detached(&self) -> bool {
        // SAFETY: By the invariant of `Trace`, the event is not released.
        unsafe { ffi::pmn_event_fields(self.event.as_ptr()).detached }
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        // SAFETY: By the invariant of `Trace`, the event is ours to release.
        unsafe { ffi::perf_event_release_kernel(self.event.as_ptr()) };
    }
}

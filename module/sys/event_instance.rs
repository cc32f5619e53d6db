// SPDX-License-Identifier: GPL-2.0

//! An event on one thread or CPU: the one that was made, or a copy that a thread has inherited.
//!
//! Perf gives only the sum of them, but each has a period, and is throttled and evicted, by itself.

use super::{
    event::find,
    ffi::{self, perf_event},
    upcalls::Overflows,
    IrqOff, OverflowHandler, Rcu, Shared, Task,
};
use core::{ffi::c_void, marker::PhantomData, sync::atomic::AtomicU64};

/// Shows each event of the current task to its handler, before the task exits or `execs`. A task
/// can have thousands, so there is one walk for all monitors.
pub(super) fn before_parting(execs: bool) {
    // SAFETY: It is under RCU, with interrupts off.
    Rcu::read(|_| IrqOff::with(|_| unsafe { ffi::pmn_events_part(execs) }));
}

/// # Safety
///
/// `event` is ours and on the current task, `handler` is its context, and interrupts are off.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_parting(
    handler: *mut c_void,
    event: *mut perf_event,
    execs: bool,
) {
    // SAFETY: An event holds its handler until it has left its task. Each is freed a grace period
    // after that, and none ends while interrupts are off.
    let (handler, instance) = unsafe {
        ffi::pmn_event_fold(event);
        (
            Shared::<Overflows>::borrow_raw(handler),
            Instance::new(event),
        )
    };
    OverflowHandler::part_with(handler, instance, execs);
}

/// The module's own two words in an instance. Both start at 0.
#[repr(C)]
pub(crate) struct Notes {
    /// While its lowest bit is set, an overflow has the flag `Overflow::RESUMED`.
    pub(crate) pause: AtomicU64,
    pub(crate) origin: AtomicU64,
}

/// All that it offers is safe in NMI.
///
/// # Invariants
///
/// `raw` is one of the module's events or a copy of one, and is not freed during `'a`.
#[derive(Clone, Copy)]
pub(crate) struct Instance<'a> {
    raw: *mut perf_event,
    alive: PhantomData<&'a ()>,
}

impl<'a> Instance<'a> {
    /// # Safety
    ///
    /// `raw` must be one of the module's events or a copy, and not be freed during `'a`.
    pub(super) unsafe fn new(raw: *mut perf_event) -> Self {
        let alive = PhantomData;
        // INVARIANT: It is what the caller promises.
        Self { raw, alive }
    }

    /// The one that `task` has for `handler`, with its count up to date if it is on this CPU. Not
    /// for an NMI.
    pub(crate) fn of(task: &Task, handler: &Shared<Overflows>, _: &'a IrqOff) -> Option<Self> {
        let raw = find(task, handler.as_raw())?.as_ptr();
        // SAFETY: Only our events have a handler as their context, and no grace period ends while
        // interrupts are off.
        unsafe {
            ffi::pmn_event_fold(raw);
            Some(Self::new(raw))
        }
    }

    pub(crate) fn notes(self) -> &'a Notes {
        // SAFETY: The two words lie in the event, which outlives `'a`, and perf leaves them alone.
        unsafe { &*ffi::pmn_event_notes(self.raw).cast() }
    }

    /// As of its last overflow, read or switch.
    pub(crate) fn count(self) -> u64 {
        // SAFETY: The event outlives `'a`.
        unsafe { ffi::pmn_event_fields(self.raw).count }
    }

    /// Its time on a PMU. If it is on another CPU's, that is as of its last read or switch.
    pub(crate) fn running_time(self) -> u64 {
        // SAFETY: The event outlives `'a`, and holds its context. Interrupts are off.
        IrqOff::with(|_| unsafe { ffi::pmn_event_running_time(self.raw) })
    }

    pub(crate) fn is_evicted(self) -> bool {
        // SAFETY: The event outlives `'a`.
        unsafe { ffi::pmn_event_fields(self.raw).evicted }
    }
}

// SPDX-License-Identifier: GPL-2.0

//! An event on one thread or CPU: the one that was made, or a copy that a thread has inherited.
//!
//! Perf gives only the sum of them, but each has a period, and is throttled and evicted, by itself.

use super::{
    event::{pmn_event_evicted, pmn_event_find, pmn_event_peek, Raw},
    Event, IrqOff, Shared, Task,
};
use crate::counter::overflow::Counter;
use core::{marker::PhantomData, ptr::NonNull, sync::atomic::AtomicU64};

unsafe extern "C" {
    fn pmn_instance_notes(event: Raw) -> NonNull<Notes>;
    fn pmn_instance_count(event: Raw) -> u64;
    fn pmn_instance_time(event: Raw) -> u64;
    fn pmn_instances_lock(event: Raw);
    fn pmn_instances_unlock(event: Raw);
    fn pmn_instances_next(event: Raw, instance: Raw) -> Option<Raw>;
    safe fn pmn_each_own_instance(execs: bool);
    safe fn pmn_tick_nanoseconds() -> u64;
}

/// The time from one of the scheduler's ticks to the next.
pub(crate) fn tick_nanoseconds() -> u64 {
    pmn_tick_nanoseconds()
}

/// Shows each event of the current task to its counter, before the task exits or `execs`. A task
/// can have thousands, so there is one walk for all monitors.
pub(super) fn before_parting(execs: bool) {
    pmn_each_own_instance(execs);
}

/// # Safety
///
/// `event` is ours and on the current task, `counter` is its context, and interrupts are off.
#[no_mangle]
unsafe extern "C" fn pmn_on_instance(counter: *mut core::ffi::c_void, event: Raw, execs: bool) {
    // SAFETY: An event holds its counter until it has left its task. Each is freed a grace period
    // after that, and none ends while interrupts are off.
    let (counter, instance) = unsafe {
        pmn_event_peek(event, &mut 0);
        (Shared::<Counter>::borrow_raw(counter), Instance::new(event))
    };
    counter.part_with(instance, execs);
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
    raw: Raw,
    alive: PhantomData<&'a ()>,
}

impl<'a> Instance<'a> {
    /// # Safety
    ///
    /// `raw` must meet the invariant.
    pub(super) unsafe fn new(raw: Raw) -> Self {
        let alive = PhantomData;
        Self { raw, alive }
    }

    /// The one that `task` has for `counter`, with its count up to date if it is on this CPU. Not
    /// for an NMI.
    pub(crate) fn of(task: &Task, counter: &Shared<Counter>, _: &'a IrqOff) -> Option<Self> {
        // SAFETY: Only our events have a counter as their context. Perf frees one a grace period
        // after taking it from its task, and no grace period ends while interrupts are off.
        unsafe {
            let raw = pmn_event_find(task, counter.as_raw())?;
            pmn_event_peek(raw, &mut 0);
            Some(Self::new(raw))
        }
    }

    pub(crate) fn notes(self) -> &'a Notes {
        // SAFETY: The two words lie in the event, which outlives `'a`, and perf leaves them alone.
        unsafe { pmn_instance_notes(self.raw).as_ref() }
    }

    /// As of its last overflow, read or switch.
    pub(crate) fn count(self) -> u64 {
        // SAFETY: The event outlives `'a`.
        unsafe { pmn_instance_count(self.raw) }
    }

    /// Its time on a PMU. If it is on another CPU's, that is as of its last read or switch.
    pub(crate) fn running_time(self) -> u64 {
        // SAFETY: The event outlives `'a`, and holds a reference to its context.
        unsafe { pmn_instance_time(self.raw) }
    }

    pub(crate) fn is_evicted(self) -> bool {
        // SAFETY: The event outlives `'a`.
        unsafe { pmn_event_evicted(self.raw) }
    }
}

impl Event {
    /// Visits this event and its living copies. The visitor must not call perf.
    pub(crate) fn each_instance(&self, mut visit: impl FnMut(Instance<'_>)) {
        let event = self.raw();
        // SAFETY: Our borrow keeps the event from being released. A copy leaves the list, under
        // this lock, before it is freed.
        unsafe {
            pmn_instances_lock(event);
            let mut next = Some(event);
            while let Some(raw) = next {
                visit(Instance::new(raw));
                next = pmn_instances_next(event, raw);
            }
            pmn_instances_unlock(event);
        }
    }
}

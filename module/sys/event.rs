// SPDX-License-Identifier: GPL-2.0

//! Kernel counters.
//!
//! ```text
//!   new ──► disabled ◄──► enabled ──► evicted (no free counter; enable tries again)
//!               └────────────┴───────────┴──► detached (task gone, CPU offline) ──► drop
//! ```
//!
//! An [`Event`] is for callers that may sleep. [`Peeks`] lets any context read one.

use super::{
    checked,
    ffi::{self, perf_event},
    table,
    upcalls::Overflows,
    Here, Instance, IrqOff, Rcu, Shared, Task,
};
use crate::{
    abi,
    common::attr::{self, Options},
};
use core::{
    ffi::c_void,
    mem::MaybeUninit,
    ptr::{self, NonNull},
    sync::atomic::{
        AtomicPtr,
        Ordering::{Relaxed, Release},
    },
};
use kernel::{bindings, error::to_result, prelude::*, sync::Arc};

/// The event of `task`, created or inherited, whose context is `handler`. Perf frees it a grace
/// period after taking it from the task.
pub(super) fn find(task: &Task, handler: *mut c_void) -> Option<NonNull<perf_event>> {
    // SAFETY: A borrowed task is alive, RCU keeps its events, and the shim only compares `handler`.
    NonNull::new(Rcu::read(|_| unsafe {
        ffi::pmn_event_find(task.as_raw(), handler)
    }))
}

/// What an event follows.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Task(&'a Task),
    Cpu(usize),
}

/// A pinned perf event. Dropping it releases it, with the copies that tasks have inherited.
///
/// # Invariants
///
/// `raw` came from `perf_event_create_kernel_counter`, with `handler` as its context, and is not
/// released. No cell of a `Peeks` holds it but the one that `listing` names.
pub(crate) struct Event {
    raw: *mut perf_event,
    listing: Option<(Arc<Peeks>, usize)>,
    handler: Option<Shared<Overflows>>,
}

// SAFETY: Perf does its own locking, and an event belongs to no thread.
unsafe impl Send for Event {}

impl Event {
    /// Perf checks almost nothing here, and nobody's rights: `spec` must have been validated.
    pub(crate) fn new(
        spec: &abi::pmu_notify_event,
        options: Options,
        place: Place<'_>,
        handler: Option<&Shared<Overflows>>,
    ) -> Result<Self> {
        let (cpu, task) = match place {
            Place::Task(task) => (-1, task.as_raw()),
            Place::Cpu(cpu) => (i32::try_from(cpu).map_err(|_| EINVAL)?, ptr::null_mut()),
        };
        let context = handler.map_or(ptr::null_mut(), Shared::as_raw);
        let attr = attr::for_counter(spec, options);
        // SAFETY: `attr` is whole, the task is borrowed, and we hold the handler until the release.
        let raw = checked(unsafe { ffi::pmn_event_new(attr.as_ptr(), cpu, task, context) })?;
        // INVARIANT: The event is that call's, and in no cell.
        Ok(Self {
            raw: raw.as_ptr(),
            listing: None,
            handler: handler.cloned(),
        })
    }

    /// The period that the driver really uses.
    pub(crate) fn period(&self) -> u64 {
        // SAFETY: The invariant has the event unreleased until `self` is dropped.
        unsafe { ffi::pmn_event_fields(self.raw).period }
    }

    /// Whether the PMU is a CPU's own, and counts rather than traces.
    pub(crate) fn is_on_core_pmu(&self) -> bool {
        // SAFETY: The invariant has the event unreleased until `self` is dropped.
        unsafe { ffi::pmn_event_on_core_pmu(self.raw) }
    }

    pub(crate) fn can_interrupt(&self) -> bool {
        // SAFETY: The invariant has the event unreleased until `self` is dropped.
        unsafe { ffi::pmn_event_can_interrupt(self.raw) }
    }

    pub(crate) fn is_evicted(&self) -> bool {
        // SAFETY: The invariant has the event unreleased until `self` is dropped.
        unsafe { ffi::pmn_event_fields(self.raw).evicted }
    }

    pub(crate) fn is_detached(&self) -> bool {
        // SAFETY: The invariant has the event unreleased until `self` is dropped.
        unsafe { ffi::pmn_event_fields(self.raw).detached }
    }

    pub(crate) fn enable(&self) {
        // SAFETY: The invariant has the event unreleased until `self` is dropped.
        unsafe { ffi::perf_event_enable(self.raw) };
    }

    pub(crate) fn disable(&self) {
        // SAFETY: The invariant has the event unreleased until `self` is dropped.
        unsafe { ffi::perf_event_disable(self.raw) };
    }

    /// Disable it first: an enabled software event would overflow at once.
    pub(crate) fn set_period(&self, period: u64) -> Result {
        // SAFETY: The invariant has the event unreleased until `self` is dropped.
        to_result(unsafe { ffi::perf_event_period(self.raw, period) })
    }

    /// The totals since it was made, its inherited copies included.
    pub(crate) fn read(&self) -> abi::pmu_notify_value {
        let mut value = abi::pmu_notify_value::default();
        // SAFETY: The invariant has the event unreleased until `self` is dropped.
        value.count = unsafe {
            ffi::perf_event_read_value(self.raw, &mut value.time_enabled, &mut value.time_running)
        };
        // Perf loads the two without a lock, so the second may be from after an update.
        value.time_enabled = value.time_enabled.max(value.time_running);
        if self.is_evicted() {
            value.state = abi::PMU_NOTIFY_VALUE_EVICTED;
        }
        value
    }

    /// Lets it be read through cell `index` of `peeks`, until it is dropped.
    pub(crate) fn listed(mut self, peeks: &Arc<Peeks>, index: usize) -> Self {
        if let (None, Some(cell)) = (&self.listing, peeks.0.get(index)) {
            // INVARIANT: `listing` names the cell, so `drop` empties it before the release.
            cell.0.store(self.raw, Release);
            self.listing = Some((peeks.clone(), index));
        }
        self
    }

    /// Whether `task` has an event for `handler`, its own or inherited. Does not sleep.
    pub(crate) fn exists(task: &Task, handler: &Shared<Overflows>) -> bool {
        find(task, handler.as_raw()).is_some()
    }

    /// Disables this event or its copy, if the calling thread has either.
    pub(crate) fn disable_for_caller(&self) {
        let handler = self
            .handler
            .as_ref()
            .map_or(ptr::null_mut(), Shared::as_raw);
        // SAFETY: The current task is alive, and RCU keeps what `find` finds, whoever's it is.
        let own = Rcu::read(|_| unsafe {
            let own = find(Task::from_raw(ffi::pmn_current()), handler)?.as_ptr();
            (own == self.raw || ffi::pmn_event_fields(own).parent == self.raw).then_some(own)
        });
        if let Some(own) = own {
            // SAFETY: A copy is freed only when its task exits or execs, which the caller does not
            // do here, or when this event is released, which our borrow prevents.
            unsafe { ffi::perf_event_disable(own) };
        }
    }

    /// Visits this event and its living copies. The visitor must not call perf.
    pub(crate) fn each_instance(&self, mut visit: impl FnMut(Instance<'_>)) {
        // SAFETY: The invariant keeps the event, and with it the lock. A copy leaves the ring,
        // under that lock, before it is freed.
        unsafe {
            let lock = ffi::pmn_event_fields(self.raw).ring_lock;
            bindings::mutex_lock(lock);
            let mut next = self.raw;
            loop {
                visit(Instance::new(next));
                next = ffi::pmn_event_fields(next).next;
                if next == self.raw {
                    break;
                }
            }
            bindings::mutex_unlock(lock);
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Some((peeks, index)) = &self.listing {
            if let Some(cell) = peeks.0.get(*index) {
                let _ = cell
                    .0
                    .compare_exchange(self.raw, ptr::null_mut(), Release, Relaxed);
            }
        }
        // SAFETY: The invariant has it unreleased, and in no cell but the one just emptied.
        unsafe { ffi::perf_event_release_kernel(self.raw) };
    }
}

/// A place in [`Peeks`]. Only an [`Event`] can fill it, with itself.
///
/// # Invariants
///
/// It is null, or holds an event that is not yet released. Perf frees an event a grace period after
/// its release, and cannot take an active one off a CPU whose interrupts are off.
pub(super) struct Cell(AtomicPtr<perf_event>);

impl Cell {
    /// An event that was loaded with interrupts off lasts until they are on again.
    ///
    /// As with `rcu_dereference()`, the address orders the reads of the event after this load.
    #[inline]
    pub(super) fn load(&self) -> Option<NonNull<perf_event>> {
        NonNull::new(self.0.load(Relaxed))
    }
}

/// A table of events that can be read without sleeping.
pub(crate) struct Peeks(KVVec<Cell>);

impl Peeks {
    pub(crate) fn new(cells: usize) -> Result<Self> {
        // INVARIANT: Each starts null.
        table(cells, |_| Ok(Cell(AtomicPtr::default()))).map(Self)
    }

    pub(super) fn cells(&self) -> &[Cell] {
        &self.0
    }

    #[inline]
    fn event(&self, index: usize) -> Option<*mut perf_event> {
        self.0.get(index)?.load().map(NonNull::as_ptr)
    }

    /// The count since the event was made. `None` if it is disabled, evicted, gone or on another
    /// CPU, or if its driver is in the middle of a change. Safe in NMI.
    #[inline]
    pub(crate) fn peek(&self, index: usize, irq_off: &IrqOff) -> Option<u64> {
        let (event, level, mut count) = (self.event(index)?, Here::new(irq_off).level, 0);
        // SAFETY: A cell's event lasts while interrupts are off.
        let found = unsafe { ffi::pmn_event_peek(event, level, &mut count) };
        matches!(found, ffi::pmn_peek::Live | ffi::pmn_peek::Paused).then_some(count)
    }

    /// What [`Event::read`] would give, if the event follows the current task. For task context.
    #[inline]
    pub(crate) fn read_own(&self, index: usize, _: &IrqOff) -> Option<abi::pmu_notify_value> {
        let (event, mut value) = (self.event(index)?, MaybeUninit::uninit());
        // SAFETY: A cell's event lasts while interrupts are off. On success, every field is set.
        unsafe { ffi::pmn_event_read_own(event, value.as_mut_ptr()).then(|| value.assume_init()) }
    }
}

// SPDX-License-Identifier: GPL-2.0

//! Kernel counters.
//!
//! ```text
//!   new ──► disabled ◄──► enabled ──► evicted (no free counter; enable tries again)
//!               └────────────┴───────────┴──► detached (task gone, CPU offline) ──► drop
//! ```
//!
//! An [`Event`] is for callers that may sleep. [`Peeks`] lets any context read one.

use super::{checked, ffi::perf_event, table, IrqOff, Shared, Task};
use crate::{abi, counter::overflow::Counter};
use core::{
    mem::MaybeUninit,
    ptr::{self, NonNull},
    sync::atomic::{
        AtomicPtr,
        Ordering::{Acquire, Relaxed, Release},
    },
};
use kernel::{error::to_result, prelude::*, sync::Arc};

pub(super) type Raw = NonNull<perf_event>;

extern "C" {
    fn pmn_event_new(
        spec: &abi::pmu_notify_event,
        options: &Options,
        cpu: i32,
        task: Option<&Task>,
        counter: *mut core::ffi::c_void,
    ) -> *mut perf_event;
    fn pmn_event_on_core_pmu(event: Raw) -> bool;
    fn pmn_event_can_interrupt(event: Raw) -> bool;
    fn pmn_event_period(event: Raw) -> u64;
    pub(super) fn pmn_event_evicted(event: Raw) -> bool;
    fn pmn_event_detached(event: Raw) -> bool;
    pub(super) fn pmn_event_find(task: &Task, counter: *mut core::ffi::c_void) -> Option<Raw>;
    fn pmn_event_own_copy(event: Raw) -> Option<Raw>;
    fn pmn_event_read_own(event: Raw, value: *mut abi::pmu_notify_value) -> bool;
    pub(super) fn pmn_event_peek(event: Raw, count: &mut u64) -> u32;
    fn perf_event_enable(event: Raw);
    fn perf_event_disable(event: Raw);
    fn perf_event_period(event: Raw, period: u64) -> i32;
    fn perf_event_read_value(event: Raw, enabled: &mut u64, running: &mut u64) -> u64;
    fn perf_event_release_kernel(event: Raw) -> i32;
}

/// How an event starts, and who inherits it.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub(crate) struct Options {
    pub(crate) enabled: bool,
    pub(crate) enable_on_exec: bool,
    pub(crate) remove_on_exec: bool,
    /// New threads inherit it. `enable`, `disable` and `set_period` do not reach their copies.
    pub(crate) threads: bool,
    /// New processes inherit it too.
    pub(crate) children: bool,
    /// The PMU is to find data addresses.
    pub(crate) addresses: bool,
    /// The callback will read the user's stack.
    pub(crate) user_stacks: bool,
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
/// `raw` came from `perf_event_create_kernel_counter`, with `_counter` as its context, and is not
/// released. No cell of a `Peeks` holds it but the one that `listing` names.
pub(crate) struct Event {
    raw: Raw,
    listing: Option<(Arc<Peeks>, usize)>,
    _counter: Option<Shared<Counter>>,
}

// SAFETY: Perf does its own locking, and an event belongs to no thread.
unsafe impl Send for Event {}

impl Event {
    /// Perf checks almost nothing here, and nobody's rights: `spec` must have been validated.
    pub(crate) fn new(
        spec: &abi::pmu_notify_event,
        options: Options,
        place: Place<'_>,
        counter: Option<&Shared<Counter>>,
    ) -> Result<Self> {
        let (cpu, task) = match place {
            Place::Task(task) => (-1, Some(task)),
            Place::Cpu(cpu) => (i32::try_from(cpu).map_err(|_| EINVAL)?, None),
        };
        let context = counter.map_or(ptr::null_mut(), Shared::as_raw);
        Ok(Self {
            // SAFETY: The context is null or a counter, which we hold until after the release.
            raw: checked(unsafe { pmn_event_new(spec, &options, cpu, task, context) })?,
            listing: None,
            _counter: counter.cloned(),
        })
    }

    pub(super) fn raw(&self) -> Raw {
        self.raw
    }

    /// The period that the driver really uses.
    pub(crate) fn period(&self) -> u64 {
        // SAFETY: The event is not released before `self` is dropped.
        unsafe { pmn_event_period(self.raw) }
    }

    /// Whether the PMU is a CPU's own, and counts rather than traces.
    pub(crate) fn is_on_core_pmu(&self) -> bool {
        // SAFETY: By the invariant.
        unsafe { pmn_event_on_core_pmu(self.raw) }
    }

    pub(crate) fn can_interrupt(&self) -> bool {
        // SAFETY: By the invariant.
        unsafe { pmn_event_can_interrupt(self.raw) }
    }

    pub(crate) fn is_evicted(&self) -> bool {
        // SAFETY: By the invariant.
        unsafe { pmn_event_evicted(self.raw) }
    }

    pub(crate) fn is_detached(&self) -> bool {
        // SAFETY: By the invariant.
        unsafe { pmn_event_detached(self.raw) }
    }

    pub(crate) fn enable(&self) {
        // SAFETY: By the invariant.
        unsafe { perf_event_enable(self.raw) };
    }

    pub(crate) fn disable(&self) {
        // SAFETY: By the invariant.
        unsafe { perf_event_disable(self.raw) };
    }

    /// Disable it first: an enabled software event would overflow at once.
    pub(crate) fn set_period(&self, period: u64) -> Result {
        // SAFETY: By the invariant.
        to_result(unsafe { perf_event_period(self.raw, period) })
    }

    /// The totals since it was made, its inherited copies included.
    pub(crate) fn read(&self) -> abi::pmu_notify_value {
        let mut value = abi::pmu_notify_value::default();
        // SAFETY: By the invariant.
        value.count = unsafe {
            perf_event_read_value(self.raw, &mut value.time_enabled, &mut value.time_running)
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
            cell.store(self.raw.as_ptr(), Release);
            self.listing = Some((peeks.clone(), index));
        }
        self
    }

    /// Whether `task` has an event for `counter`, its own or inherited. Does not sleep.
    pub(crate) fn exists(task: &Task, counter: &Shared<Counter>) -> bool {
        // SAFETY: The shim only compares the context, and we do not use the event.
        unsafe { pmn_event_find(task, counter.as_raw()) }.is_some()
    }

    /// Disables this event or its copy, if the calling thread has either.
    pub(crate) fn disable_for_caller(&self) {
        // SAFETY: By the invariant. A copy is freed only when its task exits or execs, which the
        // caller does not do here, or when this event is released, which our borrow prevents.
        unsafe {
            if let Some(own) = pmn_event_own_copy(self.raw) {
                perf_event_disable(own);
            }
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        if let Some((peeks, index)) = &self.listing {
            if let Some(cell) = peeks.0.get(*index) {
                let _ = cell.compare_exchange(self.raw.as_ptr(), ptr::null_mut(), Release, Relaxed);
            }
        }
        // SAFETY: By the invariant; no cell holds it any more.
        unsafe { perf_event_release_kernel(self.raw) };
    }
}

/// What a look at a counter found.
#[derive(Clone, Copy)]
pub(crate) enum Peek {
    /// It is counting on this CPU. In the PMU's own interrupt, it only looks so.
    Live(u64),
    /// It is throttled, or waits for a CPU with its kind of PMU.
    Paused(u64),
    /// It is disabled, evicted, gone, or on another CPU.
    Absent,
}

impl Peek {
    pub(crate) fn count(self) -> Option<u64> {
        match self {
            Self::Live(count) | Self::Paused(count) => Some(count),
            Self::Absent => None,
        }
    }
}

/// A table of events that can be read without sleeping.
///
/// # Invariants
///
/// Each cell is null, or holds an event that is not yet released. Perf frees an event a grace
/// period after its release, and cannot take an active one off a CPU whose interrupts are off.
pub(crate) struct Peeks(KVVec<AtomicPtr<perf_event>>);

impl Peeks {
    pub(crate) fn new(cells: usize) -> Result<Self> {
        table(cells, |_| Ok(AtomicPtr::default())).map(Self)
    }

    pub(super) fn cells(&self) -> &[AtomicPtr<perf_event>] {
        &self.0
    }

    #[inline(always)]
    fn event(&self, index: usize) -> Option<Raw> {
        NonNull::new(self.0.get(index)?.load(Acquire))
    }

    /// The count since the event was made. Safe in NMI.
    #[inline(always)]
    pub(crate) fn peek(&self, index: usize, _irq_off: &IrqOff) -> Peek {
        let Some(event) = self.event(index) else {
            return Peek::Absent;
        };
        let mut count = 0;
        // SAFETY: By the invariant, with interrupts off.
        match unsafe { pmn_event_peek(event, &mut count) } {
            0 => Peek::Live(count),
            1 => Peek::Paused(count),
            _ => Peek::Absent,
        }
    }

    /// What [`Event::read`] would give, if the event follows the current task. For task context.
    #[inline(always)]
    pub(crate) fn read_own(&self, index: usize, _: &IrqOff) -> Option<abi::pmu_notify_value> {
        let (event, mut value) = (self.event(index)?, MaybeUninit::uninit());
        // SAFETY: By the invariant, with interrupts off. On success the shim has set every field.
        unsafe { pmn_event_read_own(event, value.as_mut_ptr()).then(|| value.assume_init()) }
    }
}

// SPDX-License-Identifier: GPL-2.0

//! Events that have been validated. The in-kernel perf API checks next to nothing itself.

use crate::{
    abi::{self, pmu_notify_event},
    support::refusal::{Outcome, Refusal},
    sys::{Event, Options, Place, TaskRef, GFP},
};
use kernel::{bindings, prelude::*};

// From `include/uapi/linux/perf_event.h`.
const TYPE_SOFTWARE: u32 = 1;
const TYPE_TRACEPOINT: u32 = 2;
const TYPE_BREAKPOINT: u32 = 5;
const SW_CPU_CLOCK: u64 = 0;
const SW_TASK_CLOCK: u64 = 1;
const SW_CONTEXT_SWITCHES: u64 = 3;
const SW_CPU_MIGRATIONS: u64 = 4;
const SW_DUMMY: u64 = 9;
const SW_BPF_OUTPUT: u64 = 10;
const SW_CGROUP_SWITCHES: u64 = 11;

const MODES: u32 = abi::PMU_NOTIFY_EXCLUDE_USER | abi::PMU_NOTIFY_EXCLUDE_KERNEL;
const OTHER_FILTERS: u32 = abi::PMU_NOTIFY_EXCLUDE_HV
    | abi::PMU_NOTIFY_EXCLUDE_IDLE
    | abi::PMU_NOTIFY_EXCLUDE_HOST
    | abi::PMU_NOTIFY_EXCLUDE_GUEST;

/// Perf silently raises a clock's period to this many nanoseconds.
const MIN_CLOCK_PERIOD: u64 = 10_000;

/// A period that no PMU finds too short, and that a trial never reaches.
const LONG_PERIOD: u64 = 1 << 40;

const X86: bool = cfg!(CONFIG_X86);

/// arm64 does not step over a breakpoint with a custom handler, and riscv has none.
pub(crate) const HAS_BREAKPOINTS: bool = X86 && cfg!(CONFIG_HAVE_HW_BREAKPOINT);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Hardware,
    Clock,
    Software,
    Tracepoint,
    Breakpoint,
}

/// An event whose fields make sense. Whether this machine has it, only [`try_all`] can tell.
#[derive(Clone, Copy)]
pub(crate) struct Spec {
    raw: pmu_notify_event,
    kind: Kind,
}

impl Spec {
    pub(crate) fn new(mut raw: pmu_notify_event) -> Outcome<Self> {
        let kind = match (raw.type_, raw.config) {
            (TYPE_SOFTWARE, SW_CPU_CLOCK | SW_TASK_CLOCK) => Kind::Clock,
            (TYPE_SOFTWARE, SW_DUMMY | SW_BPF_OUTPUT) => return Err(Refusal::EVENT),
            (TYPE_SOFTWARE, _) => Kind::Software,
            (TYPE_TRACEPOINT, _) => Kind::Tracepoint,
            (TYPE_BREAKPOINT, _) => Kind::Breakpoint,
            _ => Kind::Hardware,
        };
        Refusal::FLAGS.unless(raw.exclude & !(MODES | OTHER_FILTERS) == 0)?;
        Refusal::MODES.unless(raw.exclude & MODES != MODES)?;
        Refusal::RESERVED.unless(kind == Kind::Breakpoint || raw.bp_type == 0)?;
        Refusal::BREAKPOINT.unless(kind != Kind::Breakpoint || HAS_BREAKPOINTS)?;

        // Other drivers take `precise_ip` and ignore it.
        let can_be_precise = kind != Kind::Hardware || X86;
        Refusal::PRECISE.unless(raw.precise_ip == 0 || (raw.precise_ip <= 3 && can_be_precise))?;

        if raw.exclude & abi::PMU_NOTIFY_EXCLUDE_KERNEL != 0 {
            // These happen in the kernel, and would read as a plain zero.
            let kernel_only = [SW_CONTEXT_SWITCHES, SW_CPU_MIGRATIONS, SW_CGROUP_SWITCHES];
            Refusal::MODES.unless(kind != Kind::Software || !kernel_only.contains(&raw.config))?;
            // The hypervisor is no less private than the kernel.
            raw.exclude |= abi::PMU_NOTIFY_EXCLUDE_HV;
        }

        let spec = Self { raw, kind };
        match raw.period {
            0 => Ok(spec),
            period => spec.with_period(period),
        }
    }

    pub(crate) fn with_period(mut self, period: u64) -> Outcome<Self> {
        Refusal::PERIOD.unless((1..1 << 63).contains(&period))?;
        let minimum = match self.kind {
            Kind::Clock => MIN_CLOCK_PERIOD,
            // At 1, Intel turns branches into a trace, which bypasses the callback.
            Kind::Hardware if X86 => 2,
            _ => 1,
        };
        Refusal::PERIOD_SHORT.unless(period >= minimum)?;
        self.raw.period = period;
        Ok(self)
    }

    pub(crate) fn raw(&self) -> &pmu_notify_event {
        &self.raw
    }

    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    /// 0 if it only counts.
    pub(crate) fn period(&self) -> u64 {
        self.raw.period
    }

    /// Whether the callback runs at the very instruction that caused the event.
    pub(crate) fn is_exact(&self) -> bool {
        matches!(self.kind, Kind::Software | Kind::Tracepoint)
    }

    pub(crate) fn excludes_kernel(&self) -> bool {
        self.raw.exclude & abi::PMU_NOTIFY_EXCLUDE_KERNEL != 0
    }

    /// Whether an overflow that interrupts a virtual machine is for that machine's doings. The
    /// clocks cannot leave guests out, and the other software events are all the host's.
    pub(crate) fn sees_guests(&self) -> bool {
        let excluded = self.raw.exclude & abi::PMU_NOTIFY_EXCLUDE_GUEST != 0;
        self.kind == Kind::Clock || (self.kind == Kind::Hardware && !excluded)
    }

    /// Whether it tells of the kernel's doings.
    pub(crate) fn sees_kernel(&self) -> bool {
        !self.excludes_kernel() || self.kind == Kind::Tracepoint
    }

    /// Makes it, disabled, on the calling thread and so with the caller's rights.
    pub(crate) fn try_one(&self, options: Options) -> Outcome<Event> {
        let task = TaskRef::current();
        let make =
            |raw: &pmu_notify_event, options| Event::new(raw, options, Place::Task(&task), None);
        let event = make(&self.raw, options).map_err(|error| {
            if error == EINVAL && make(&self.raw, Options::default()).is_ok() {
                return Refusal::FIELDS;
            }
            self.explain(error, |raw| make(raw, options).is_ok())
        })?;
        Refusal::PMU.unless(self.kind != Kind::Hardware || event.is_on_core_pmu())?;
        Refusal::NO_INTERRUPT.unless(self.period() == 0 || event.can_interrupt())?;
        // AMD's IBS rounds the period of a new event in silence, and refuses it afterwards.
        Refusal::PERIOD_STEP.unless(self.period() == 0 || event.period() == self.period())?;
        Ok(event)
    }

    /// Drivers give one errno for many faults. Finds the field without which the event `works`.
    fn explain(&self, error: Error, works: impl Fn(&pmu_notify_event) -> bool) -> Refusal {
        let errno = error.to_errno().unsigned_abs();
        match errno {
            bindings::ENOMEM | bindings::EINTR => return error.into(),
            bindings::ENOSPC | bindings::EBUSY => return Refusal::NO_FREE_COUNTER,
            _ => {}
        }
        let mut raw = self.raw;
        let mut works_after = |change: fn(&mut pmu_notify_event)| {
            change(&mut raw);
            works(&raw)
        };
        if works_after(|_| {}) {
            // The event is sound: a driver has passed a shortage off as something else.
            Refusal::MEMORY
        } else if self.period() != 0 && works_after(|raw| raw.period = LONG_PERIOD) {
            Refusal::PERIOD_SHORT
        } else if works_after(|raw| raw.precise_ip = 0) {
            Refusal::PRECISE
        } else if works_after(|raw| raw.exclude &= MODES) || works_after(|raw| raw.exclude = 0) {
            Refusal::MODES
        } else if works_after(|raw| raw.period = 0) {
            Refusal::NO_INTERRUPT
        } else if matches!(errno, bindings::EACCES | bindings::EPERM) {
            Refusal::PERFMON_KERNEL
        } else {
            Refusal::EVENT
        }
    }
}

/// Checks that this machine has every event, and room for them all at once.
///
/// Returns the trials of software events and tracepoints. They cost nothing, and while they exist
/// the kernel keeps its hooks patched in, so that making and releasing more such events is quick.
pub(crate) fn try_all(specs: &[Spec], options: Options) -> Outcome<KVec<Event>> {
    let (mut anchors, mut scarce) = (KVec::new(), KVec::new());
    for (index, spec) in specs.iter().enumerate() {
        let event = spec.try_one(options).map_err(|refusal| refusal.of(index))?;
        if spec.kind == Kind::Hardware {
            if spec.period() != 0 {
                event.set_period(LONG_PERIOD)?;
            }
            event.enable();
            Refusal::NO_FREE_COUNTER
                .of(index)
                .unless(!event.is_evicted())?;
        }
        match spec.kind {
            Kind::Software | Kind::Tracepoint => anchors.push(event, GFP)?,
            Kind::Hardware | Kind::Breakpoint | Kind::Clock => scarce.push(event, GFP)?,
        }
    }
    Ok(anchors)
}

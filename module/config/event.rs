// SPDX-License-Identifier: GPL-2.0

//! Trials of events: whether this machine has them, and if not, why.

use crate::{
    abi::pmu_notify_event,
    common::{
        attr::Options,
        spec::{Kind, Platform, Spec, MODES},
    },
    support::refusal::{Outcome, Refusal},
    sys::{Event, Place, TaskRef, GFP},
};
use kernel::{bindings, prelude::*};

/// A period that no PMU finds too short, and that a trial never reaches.
const LONG_PERIOD: u64 = 1 << 40;

/// What this kernel allows.
pub(crate) const PLATFORM: Platform = Platform {
    x86: cfg!(CONFIG_X86),
    // arm64 does not step over a breakpoint with a custom handler, and riscv has none.
    breakpoints: cfg!(all(CONFIG_X86, CONFIG_HAVE_HW_BREAKPOINT)),
    kernel_stacks: cfg!(CONFIG_STACKTRACE),
};

impl Spec {
    /// Makes it, disabled, on the calling thread and so with the caller's rights.
    pub(crate) fn try_one(&self, options: Options) -> Outcome<Event> {
        let task = TaskRef::current();
        let make =
            |raw: &pmu_notify_event, options| Event::new(raw, options, Place::Task(&task), None);
        let event = make(self.raw(), options).map_err(|error| {
            if error == EINVAL && make(self.raw(), Options::default()).is_ok() {
                return Refusal::FIELDS;
            }
            self.explain(error, |raw| make(raw, options).is_ok())
        })?;
        Refusal::PMU.unless(self.kind() != Kind::Hardware || event.is_on_core_pmu())?;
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
        let mut raw = *self.raw();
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
        if spec.kind() == Kind::Hardware {
            if spec.period() != 0 {
                event.set_period(LONG_PERIOD)?;
            }
            event.enable();
            Refusal::NO_FREE_COUNTER
                .of(index)
                .unless(!event.is_evicted())?;
        }
        match spec.kind() {
            Kind::Software | Kind::Tracepoint => anchors.push(event, GFP)?,
            Kind::Hardware | Kind::Breakpoint | Kind::Clock => scarce.push(event, GFP)?,
        }
    }
    Ok(anchors)
}

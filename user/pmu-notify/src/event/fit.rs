// SPDX-License-Identifier: MIT OR Apache-2.0

//! Fitting an event to what this machine's PMUs take, where its name leaves that open.

use super::machine::Machine;
use super::{Encoding, Event, TYPE_CACHE, TYPE_HARDWARE};
use crate::abi;

const MOST_PRECISE: u32 = 3;

/// The type of the PMU that an encoding names, on a hybrid CPU.
pub(super) fn pmu_type(encoding: &Encoding) -> u32 {
    match encoding.type_ {
        TYPE_HARDWARE | TYPE_CACHE => (encoding.config >> 32) as u32,
        other => other,
    }
}

impl Event {
    /// Leaves out the kinds of core that `lacks` picks, unless it picks all.
    pub(crate) fn without(mut self, machine: &Machine, lacks: impl Fn(&Encoding) -> bool) -> Self {
        let (gone, kept): (Vec<Encoding>, Vec<_>) =
            self.encodings.iter().copied().partition(|it| lacks(it));
        if kept.is_empty() {
            return self;
        }
        let kinds = machine.cores().iter();
        let kinds = kinds.filter(|pmu| gone.iter().any(|it| pmu_type(it) == pmu.type_));
        self.missing_from.extend(kinds.map(|pmu| pmu.name.clone()));
        self.encodings = kept;
        self
    }

    /// The PMUs of the kinds of core that are known to lack it. They are left out, so its count
    /// is [partial](crate::Count::is_partial).
    pub fn missing_from(&self) -> &[String] {
        &self.missing_from
    }

    /// The counters to ask for first.
    pub(crate) fn counters(&self, period: u64) -> impl Iterator<Item = abi::pmu_notify_event> + '_ {
        self.encodings.iter().map(move |encoding| {
            let mut counter = encoding.counter(period);
            if self.most_precise {
                counter.precise_ip = MOST_PRECISE;
            }
            counter
        })
    }

    /// Turns one of its counters that was refused into the next to try, as perf does. Returns
    /// false if there is none.
    pub(crate) fn fall_back(
        &self,
        counter: &mut abi::pmu_notify_event,
        reason: abi::pmu_notify_reason,
    ) -> bool {
        const SIDES: u32 = abi::PMU_NOTIFY_EXCLUDE_HOST | abi::PMU_NOTIFY_EXCLUDE_GUEST;
        match reason {
            abi::PMU_NOTIFY_REASON_PRECISE
                if counter.precise_ip > self.encodings[0].precise_ip.into() =>
            {
                counter.precise_ip -= 1;
            }
            // Some PMUs cannot count guests: Apple's, and one that KVM hands over to them. Others,
            // such as IBS, refuse every exclusion, so this is not where to start.
            abi::PMU_NOTIFY_REASON_EVENT if self.needs_pmu() && counter.exclude & SIDES == 0 => {
                counter.exclude |= abi::PMU_NOTIFY_EXCLUDE_GUEST;
            }
            _ => return false,
        }
        true
    }
}

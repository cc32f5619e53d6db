// SPDX-License-Identifier: GPL-2.0

//! The counters of one monitor. Callbacks, probes and the target thread use them without a lock.

use crate::{
    abi::pmu_notify_value as Value,
    common::totals::Totals,
    config::{Config, MAX_COUNTERS},
    counter::{membership::Membership, overflow::Counter, parts::Parts},
    delivery::signaller::{Signaller, BYTES_PER_THREAD},
    support::{
        quota::{Charge, Ledger},
        refusal::Outcome,
        threads::Threads,
    },
    sys::{Buffer, IrqOff, Shared, WaitQueue, GFP},
};
use kernel::{prelude::*, sync::Arc};

/// A value for each counter of a group.
pub(crate) type Values = Buffer<Value, MAX_COUNTERS>;

pub(crate) struct Group {
    pub(crate) totals: Totals<IrqOff>,
    /// How many counters there are.
    pub(crate) width: usize,
    pub(crate) counters: KVec<Shared<Counter>>,
    pub(crate) parts: Parts,
    pub(crate) membership: Membership,
    _charge: Charge,
}

impl Group {
    pub(crate) fn new(
        config: &mut Config,
        queue: &Arc<WaitQueue>,
        ledger: &Arc<Ledger>,
    ) -> Outcome<Self> {
        let width = config.specs.len();
        let signals = config.delivery.signal().is_some();
        let signallers = if signals { config.overflowing() } else { 0 };
        let per_slot = signallers.saturating_mul(BYTES_PER_THREAD);
        let bytes = config
            .target
            .max_threads()
            .map_or(0, |limit| Threads::bytes(limit, per_slot));
        let charge = Ledger::charge_monitor(ledger, bytes)?;

        let parts = Parts::new(config, queue, ledger)?;
        let mut counters = KVec::with_capacity(width, GFP)?;
        for (index, spec) in config.specs.iter().enumerate() {
            counters.push(
                Shared::new(Counter::new(spec, index, config, &parts)?)?,
                GFP,
            )?;
        }

        Ok(Self {
            totals: Totals::default(),
            width,
            counters,
            parts,
            membership: Membership::new(config),
            _charge: charge,
        })
    }

    pub(crate) fn counters(&self) -> impl Iterator<Item = &Counter> {
        self.counters.iter().map(|counter| &**counter)
    }

    pub(crate) fn signallers(&self) -> impl Iterator<Item = &Signaller> {
        self.counters().filter_map(Counter::signaller)
    }

    /// The raw values, each through `adjust`, if the calling thread is the target. Neither sleeps
    /// nor interrupts a CPU.
    #[inline]
    fn own(
        &self,
        values: &mut Values,
        irq_off: &IrqOff,
        adjust: impl Fn(usize, Value) -> Value,
    ) -> bool {
        values.clear();
        (0..self.width).all(|index| {
            let raw = self.parts.peeks.read_own(index, irq_off);
            raw.is_some_and(|raw| values.push(adjust(index, raw)))
        })
    }

    #[inline]
    pub(crate) fn raw_own(&self, values: &mut Values, irq_off: &IrqOff) -> bool {
        self.own(values, irq_off, |_, raw| raw)
    }

    /// Like `raw_own`, but gives what the user is told.
    #[inline]
    pub(crate) fn read_own(&self, values: &mut Values, irq_off: &IrqOff) -> bool {
        self.totals.consistently(|| {
            self.own(values, irq_off, |index, mut raw| {
                raw.state |= self.parts.throttled.state(index);
                self.totals.show(index, raw)
            })
        })
    }

    pub(crate) fn is_hung_up(&self) -> bool {
        self.parts
            .threads
            .as_ref()
            .is_some_and(|threads| threads.live() == 0)
    }
}

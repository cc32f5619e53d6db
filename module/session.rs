// SPDX-License-Identifier: GPL-2.0

//! The part of a configured monitor that is used without its mutex: by callbacks, probes, `poll`,
//! `read`, and a thread that reads its own counts.

use crate::{
    budget::Budget,
    config::{Config, Delivery, Target},
    counter::Counter,
    direct::Outlet,
    lineage::Lineage,
    quota::{Charge, Ledger},
    refusal::Outcome,
    registry::{HooksUse, Registry},
    ring::WORD,
    rings::Rings,
    signaller::{Signaller, BYTES_PER_THREAD},
    sys::{Buffer, IrqOff, Peeks, Shared, User, WaitQueue, GFP},
    threads::Threads,
    totals::{Evicted, Throttled, Totals, Values},
    waker::Waker,
};
use core::sync::atomic::AtomicU64;
use kernel::{prelude::*, sync::Arc};

/// What a session shares with its counters.
pub(crate) struct Parts {
    /// Lane by lane, a cell for each counter. Empty for a process.
    pub(crate) peeks: Arc<Peeks>,
    pub(crate) rings: Option<Shared<Rings>>,
    /// `None` for CPUs.
    pub(crate) threads: Option<Arc<Threads>>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) throttled: Arc<Throttled>,
    pub(crate) evicted: Arc<Evicted>,
    pub(crate) waker: Arc<Waker>,
    /// Raised when counters on CPUs are enabled or throttled: readings from two epochs have a gap
    /// between them.
    pub(crate) epoch: Arc<AtomicU64>,
    /// For delivery to the kernel.
    pub(crate) outlet: Option<Arc<Outlet>>,
}

pub(crate) struct Session {
    pub(crate) totals: Totals,
    /// How many counters there are.
    pub(crate) width: usize,
    pub(crate) counters: KVec<Shared<Counter>>,
    pub(crate) parts: Parts,
    pub(crate) lineage: Lineage,
    /// What it records is only for those with `CAP_PERFMON`.
    pub(crate) privileged: bool,
    _hooks: Option<HooksUse>,
    _charge: Charge,
}

impl Session {
    pub(crate) fn new(
        config: &mut Config,
        queue: &Arc<WaitQueue>,
        registry: &Shared<Registry>,
    ) -> Outcome<Self> {
        let (width, lanes) = (config.specs.len(), config.target.lanes());
        let signals = config.delivery.signal().is_some();
        let max_threads = match config.target {
            Target::Thread(_) => Some(1),
            Target::Process { max_threads, .. } => Some(max_threads),
            Target::Cpus(_) => None,
        };

        let signallers = if signals { config.overflowing() } else { 0 };
        let per_slot = signallers.saturating_mul(BYTES_PER_THREAD);
        let bytes = max_threads.map_or(0, |limit| Threads::bytes(limit, per_slot));
        let charge = Ledger::charge_monitor(&registry.ledger, bytes)?;

        let waker = Arc::new(Waker::new(queue.clone(), &mut config.delivery, lanes)?, GFP)?;
        let cells = if config.target.is_process() {
            0
        } else {
            lanes.saturating_mul(width)
        };
        let parts = Parts {
            peeks: Arc::new(Peeks::new(cells)?, GFP)?,
            rings: match config.ring_size {
                0 => None,
                _ => Some(Shared::new(Rings::new(config, &waker, &registry.ledger)?)?),
            },
            threads: match max_threads {
                Some(limit) => Some(Arc::new(Threads::new(limit)?, GFP)?),
                None => None,
            },
            budget: Arc::new(Budget::unlimited(), GFP)?,
            throttled: Arc::new(Throttled::default(), GFP)?,
            evicted: Arc::new(Evicted::default(), GFP)?,
            waker,
            epoch: Arc::new(AtomicU64::new(0), GFP)?,
            outlet: matches!(config.delivery, Delivery::Kernel)
                .then(Outlet::new)
                .transpose()?,
        };
        let mut counters = KVec::with_capacity(width, GFP)?;
        for (index, spec) in config.specs.iter().enumerate() {
            counters.push(
                Shared::new(Counter::new(spec, index, config, &parts)?)?,
                GFP,
            )?;
        }

        let task = config.target.task();
        Ok(Self {
            totals: Totals::default(),
            width,
            counters,
            parts,
            lineage: Lineage::new(config),
            privileged: config.privileged,
            _hooks: task.map(|_| HooksUse::new(registry)).transpose()?,
            _charge: charge,
        })
    }

    pub(crate) fn counters(&self) -> impl Iterator<Item = &Counter> {
        self.counters.iter().map(|counter| &**counter)
    }

    pub(crate) fn signallers(&self) -> impl Iterator<Item = &Signaller> {
        self.counters().filter_map(Counter::signaller)
    }

    /// The raw values, if the calling thread is the target. Neither sleeps nor interrupts a CPU.
    #[inline(always)]
    pub(crate) fn raw_own(&self, values: &mut Values, irq_off: &IrqOff) -> bool {
        values.clear();
        (0..self.width).all(|index| {
            let value = self.parts.peeks.read_own(index, irq_off);
            value.is_some_and(|value| values.push(value))
        })
    }

    /// Like `raw_own`, but gives what the user is told.
    #[inline(always)]
    pub(crate) fn read_own(&self, values: &mut Values, irq_off: &IrqOff) -> bool {
        let mut read = || {
            let own = self.raw_own(values, irq_off);
            self.parts.throttled.mark(values);
            self.totals.show(values);
            Some(own)
        };
        loop {
            if let Some(own) = self.totals.unless_changed(&mut read) {
                return own;
            }
        }
    }

    pub(crate) fn is_hung_up(&self) -> bool {
        self.parts
            .threads
            .as_ref()
            .is_some_and(|threads| threads.live() == 0)
    }

    /// Whether `poll` is to report something to read.
    pub(crate) fn is_ready(&self, hung_up: bool) -> bool {
        match &self.parts.rings {
            Some(rings) => rings.is_ready() || (hung_up && rings.has_data()),
            None => self.counters().any(Counter::has_unread),
        }
    }

    /// Copies out records or, without rings, each counter's overflows. Returns 0 if there are none.
    pub(crate) fn read(&self, to: User, size: usize) -> Result<usize> {
        if let Some(rings) = &self.parts.rings {
            return rings.read(to, size);
        }
        let bytes = self.width.saturating_mul(WORD);
        if size < bytes || !self.counters().any(Counter::is_count_only) {
            return Err(EINVAL);
        }
        let mut unread = Buffer::<u64, { crate::config::MAX_COUNTERS }>::new();
        for counter in self.counters() {
            unread.push(counter.take_unread());
        }
        if unread.iter().all(|overflows| *overflows == 0) {
            return Ok(0);
        }
        to.put_slice(&unread).map(|()| bytes).inspect_err(|_| {
            for (counter, overflows) in self.counters().zip(unread.iter()) {
                counter.put_back_unread(*overflows);
            }
        })
    }
}

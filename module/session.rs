// SPDX-License-Identifier: GPL-2.0

//! The part of a configured monitor that is used without its mutex: by callbacks, probes, `poll`,
//! `read`, and a thread that reads its own counts.

use crate::{
    budget::Budget,
    config::{Config, Delivery, Target},
    counter::Counter,
    direct::Outlet,
    event::Spec,
    quota::{Charge, Ledger},
    refusal::Outcome,
    registry::{HooksUse, Registry},
    ring::WORD,
    rings::Rings,
    signaller::{Signaller, BYTES_PER_THREAD},
    sys::{self, Buffer, Event, IrqOff, Peeks, Shared, Task, TaskRef, User, WaitQueue, GFP},
    threads::Threads,
    totals::{Throttled, Totals, Values},
    waker::Waker,
};
use core::sync::atomic::{
    fence, AtomicBool, AtomicU64,
    Ordering::{Relaxed, SeqCst},
};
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
    pub(crate) waker: Arc<Waker>,
    /// Raised when counters on CPUs are enabled or throttled: readings from two epochs have a gap
    /// between them.
    pub(crate) epoch: Arc<AtomicU64>,
    /// For delivery to the kernel.
    pub(crate) outlet: Option<Arc<Outlet>>,
}

/// How the threads of a target are followed through fork and exec.
#[derive(Default)]
pub(crate) struct Lineage {
    /// A thread of the process that holds the whole target, if one does.
    process: Option<TaskRef>,
    takes_threads: bool,
    takes_children: bool,
    /// Its signals must not reach a program that did not ask for them.
    ends_at_exec: bool,
    /// New threads should be inheriting events.
    pub(crate) inheriting: AtomicBool,
    /// Every thread has been given its events.
    pub(crate) attached: AtomicBool,
    /// A new thread lacks events, because its clone began before they were made.
    pub(crate) has_straggler: AtomicBool,
    /// The `Task::execs` of the only program that events may be made for, if there is such a limit.
    program: Option<AtomicU64>,
}

impl Lineage {
    /// Whether events may be made for `task`. Its process must be kept from exec meanwhile.
    pub(crate) fn may_attach(&self, task: &Task) -> bool {
        self.program
            .as_ref()
            .is_none_or(|program| program.load(Relaxed) == task.execs())
    }
}

pub(crate) struct Session {
    pub(crate) totals: Totals,
    /// How many counters the user asked for. `counters` may hold a witness as well.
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
    /// `specs` are those of `config`, and perhaps a witness.
    pub(crate) fn new(
        config: &mut Config,
        specs: &[Spec],
        queue: &Arc<WaitQueue>,
        registry: &Shared<Registry>,
    ) -> Outcome<Self> {
        let (width, lanes) = (config.specs.len(), config.target.lanes());
        let signals = config.delivery.signal().is_some();
        let (max_threads, takes_children) = match config.target {
            Target::Thread(_) => (Some(1), false),
            Target::Process {
                max_threads,
                children,
                ..
            } => (Some(max_threads), children),
            Target::Cpus(_) => (None, false),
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
            waker,
            epoch: Arc::new(AtomicU64::new(0), GFP)?,
            outlet: matches!(config.delivery, Delivery::Kernel)
                .then(Outlet::new)
                .transpose()?,
        };
        let mut counters = KVec::with_capacity(specs.len(), GFP)?;
        for (index, spec) in specs.iter().enumerate() {
            counters.push(
                Shared::new(Counter::new(spec, index, config, &parts)?)?,
                GFP,
            )?;
        }

        let task = config.target.task();
        let one_program = task.filter(|_| signals || !config.privileged);
        Ok(Self {
            totals: Totals::default(),
            width,
            counters,
            parts,
            lineage: Lineage {
                process: task.filter(|_| !takes_children).map(|task| task.hold()),
                takes_threads: config.target.is_process(),
                takes_children,
                ends_at_exec: signals,
                program: one_program.map(|task| AtomicU64::new(task.execs())),
                ..Lineage::default()
            },
            privileged: config.privileged,
            _hooks: task.map(|_| HooksUse::new(registry)).transpose()?,
            _charge: charge,
        })
    }

    /// The counters that the user asked for.
    pub(crate) fn user_counters(&self) -> impl Iterator<Item = &Counter> {
        self.counters
            .iter()
            .take(self.width)
            .map(|counter| &**counter)
    }

    pub(crate) fn signallers(&self) -> impl Iterator<Item = &Signaller> {
        self.user_counters().filter_map(Counter::signaller)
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
            None => self.user_counters().any(Counter::has_unread),
        }
    }

    /// Copies out records or, without rings, each counter's overflows. Returns 0 if there are none.
    pub(crate) fn read(&self, to: User, size: usize) -> Result<usize> {
        if let Some(rings) = &self.parts.rings {
            return rings.read(to, size);
        }
        let bytes = self.width.saturating_mul(WORD);
        if size < bytes || !self.user_counters().any(Counter::is_count_only) {
            return Err(EINVAL);
        }
        let mut unread = Buffer::<u64, { crate::config::MAX_COUNTERS }>::new();
        for counter in self.user_counters() {
            unread.push(counter.take_unread());
        }
        if unread.iter().all(|overflows| *overflows == 0) {
            return Ok(0);
        }
        to.put_slice(&unread).map(|()| bytes).inspect_err(|_| {
            for (counter, overflows) in self.user_counters().zip(unread.iter()) {
                counter.put_back_unread(*overflows);
            }
        })
    }

    /// The target's threads, if `task` is one of them.
    fn threads_with(&self, task: &Task) -> Option<&Threads> {
        // Every fork, exec and exit on the machine comes here, and a full table is slow to search.
        let process = self.lineage.process.as_ref();
        if process.is_some_and(|process| !process.shares_process(task)) {
            return None;
        }
        let threads = self.parts.threads.as_deref()?;
        threads.find(task).map(|_| threads)
    }

    /// Whether `task` has them all. They are made, and so inherited, in order.
    pub(crate) fn has_events(&self, task: &Task) -> bool {
        self.counters
            .last()
            .is_some_and(|last| Event::exists(task, last))
    }

    /// From the fork probe.
    pub(crate) fn forked(&self, parent: &Task, child: &Task) {
        let (lineage, Some(threads)) = (&self.lineage, self.threads_with(parent)) else {
            return;
        };
        let wanted =
            lineage.takes_children || (lineage.takes_threads && child.shares_process(parent));
        if !wanted {
            return;
        }
        if threads.join(child).is_err() {
            return threads.count_missed();
        }
        if lineage.inheriting.load(Relaxed) && !self.has_events(child) {
            lineage.has_straggler.store(true, Relaxed);
            // Pairs with `Placement::enable`: either that gives it events, or we see that it is late.
            fence(SeqCst);
            if lineage.attached.load(Relaxed) {
                threads.count_missed();
            }
            sys::refresh_soon();
        }
    }

    /// From the exec probe.
    pub(crate) fn execed(&self, task: &Task) {
        let (lineage, Some(threads)) = (&self.lineage, self.threads_with(task)) else {
            return;
        };
        if lineage.ends_at_exec {
            return self.exited(task);
        }
        // Only perf knows whether the exec was setuid, and shows it by taking the events away.
        // Where it had none to judge, assume the worst.
        let to_come = !lineage.attached.load(Relaxed) || lineage.has_straggler.load(Relaxed);
        let stays = self.has_events(task) || (self.privileged && to_come);
        if !stays {
            threads.count_missed();
            self.exited(task);
        } else if let Some(program) = &lineage.program {
            program.store(task.execs(), Relaxed);
        }
    }

    /// From the exit probe, and whenever else a thread leaves the target.
    pub(crate) fn exited(&self, task: &Task) {
        let Some(slot) = self
            .threads_with(task)
            .and_then(|threads| threads.leave(task))
        else {
            return;
        };
        self.signallers()
            .for_each(|signaller| signaller.write_off(slot));
        if self.is_hung_up() {
            self.parts.waker.hang_up();
        }
    }
}

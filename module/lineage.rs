// SPDX-License-Identifier: GPL-2.0

//! Following the threads of a target through fork, exec and exit.

use crate::{
    config::{Config, Target},
    session::Session,
    sys::{self, Event, Instance, IrqOff, Task, TaskRef},
    threads::Threads,
};
use core::sync::atomic::{
    fence, AtomicBool, AtomicU64,
    Ordering::{Relaxed, SeqCst},
};

/// Which threads join a target, and how far they have been given their events.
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
    pub(crate) fn new(config: &Config) -> Self {
        let signals = config.delivery.signal().is_some();
        let takes_children = matches!(config.target, Target::Process { children: true, .. });
        let task = config.target.task();
        let one_program = task.filter(|_| signals || !config.privileged);
        Self {
            process: task.filter(|_| !takes_children).map(|task| task.hold()),
            takes_threads: config.target.is_process(),
            takes_children,
            ends_at_exec: signals,
            program: one_program.map(|task| AtomicU64::new(task.execs())),
            ..Self::default()
        }
    }

    /// Whether events may be made for `task`. Its process must be kept from exec meanwhile.
    pub(crate) fn may_attach(&self, task: &Task) -> bool {
        self.program
            .as_ref()
            .is_none_or(|program| program.load(Relaxed) == task.execs())
    }
}

impl Session {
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

    /// For a thread that leaves the target of its own accord.
    pub(crate) fn leave(&self, task: &Task) {
        for counter in self.counters.iter() {
            IrqOff::with(|irq_off| {
                if let Some(instance) = Instance::of(task, counter, irq_off) {
                    counter.part_with(instance, false);
                }
            });
        }
        self.exited(task);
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

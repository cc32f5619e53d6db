// SPDX-License-Identifier: GPL-2.0

//! Following the threads of a target through fork, exec and exit.

use crate::{
    counter::group::Group,
    support::threads::Threads,
    sys::{self, Event, Instance, IrqOff, OverflowHandler, Task},
};
use core::sync::atomic::{
    fence,
    Ordering::{Relaxed, SeqCst},
};

impl Group {
    /// The target's threads, if `task` is one of them.
    fn threads_with(&self, task: &Task) -> Option<&Threads> {
        // Every fork, exec and exit on the machine comes here, and a full table is slow to search.
        let process = self.membership.process.as_ref();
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
        let (membership, Some(threads)) = (&self.membership, self.threads_with(parent)) else {
            return;
        };
        let wanted =
            membership.takes_children || (membership.takes_threads && child.shares_process(parent));
        if !wanted {
            return;
        }
        if threads.join(child).is_err() {
            return threads.count_missed();
        }
        if membership.inheriting.load(Relaxed) && !self.has_events(child) {
            membership.has_straggler.store(true, Relaxed);
            // Pairs with `Events::enable`: either that gives it events, or we see that it is late.
            fence(SeqCst);
            if membership.attached.load(Relaxed) {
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
        let (membership, Some(threads)) = (&self.membership, self.threads_with(task)) else {
            return;
        };
        if membership.ends_at_exec {
            return self.exited(task);
        }
        // Only perf knows whether the exec was setuid, and shows it by taking the events away.
        // Where it had none to judge, assume the worst.
        let to_come = !membership.attached.load(Relaxed) || membership.has_straggler.load(Relaxed);
        let stays = self.has_events(task) || (membership.privileged && to_come);
        if !stays {
            threads.count_missed();
            self.exited(task);
        } else if let Some(program) = &membership.program {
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

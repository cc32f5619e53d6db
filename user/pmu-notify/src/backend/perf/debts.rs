// SPDX-License-Identifier: MIT OR Apache-2.0

//! The overflows that threads have not been told of yet.
//!
//! Perf's signal says only that something has overflowed, and several can merge into one. The rings
//! say what, and in which thread. Whoever reads them notes each thread's share here.

use super::sample::Place;
use crate::layout::MAX_COUNTERS;
use crate::signal;

/// One call of a handler, or one signal.
#[derive(Clone, Copy, Default)]
pub(crate) struct Due {
    thread: libc::pid_t,
    pub(crate) counter: usize,
    pub(crate) overflows: u64,
    /// Of the last.
    pub(crate) place: Place,
}

/// What has become of one counter's overflows.
#[derive(Clone, Copy, Default)]
pub(super) struct Fates {
    pub(super) delivered: u64,
    pub(super) merged: u64,
    pub(super) lost: u64,
    pub(super) suppressed: u64,
}

#[derive(Default)]
pub(super) struct Debts {
    /// It never grows, as a signal handler adds to it.
    due: Vec<Due>,
    pub(super) fates: [Fates; MAX_COUNTERS],
    /// How many more calls there may be.
    pub(super) budget: Option<u64>,
}

impl Debts {
    pub(super) fn with_room(threads: usize) -> Self {
        // Written once, so that its page faults are not counted later.
        let mut due = vec![
            Due {
                thread: -1,
                ..Due::default()
            };
            threads
        ];
        due.clear();
        Self {
            due,
            ..Self::default()
        }
    }

    #[inline]
    pub(super) fn note(&mut self, counter: usize, thread: libc::pid_t, place: Place) {
        if self.budget == Some(0) {
            self.fates[counter].suppressed += 1;
            return;
        }
        let is_it = |due: &&mut Due| (due.thread, due.counter) == (thread, counter);
        if let Some(due) = self.due.iter_mut().find(is_it) {
            (due.overflows, due.place) = (due.overflows + 1, place);
            return;
        }
        if self.due.len() == self.due.capacity() {
            self.write_off_the_dead();
        }
        match self.due.len() < self.due.capacity() {
            true => self.due.push(Due {
                thread,
                counter,
                overflows: 1,
                place,
            }),
            false => self.fates[counter].lost += 1,
        }
    }

    /// The next thing that a thread is to be told, and whether there is more.
    #[inline]
    pub(super) fn take(&mut self, thread: libc::pid_t) -> Option<(Due, bool)> {
        let is_its = |due: &Due| due.thread == thread;
        while let Some(index) = self.due.iter().position(is_its) {
            let due = self.due.swap_remove(index);
            let fates = &mut self.fates[due.counter];
            if self.budget == Some(0) {
                fates.suppressed += due.overflows;
                continue;
            }
            self.budget = self.budget.map(|left| left - 1);
            fates.delivered += 1;
            fates.merged += due.overflows - 1;
            return Some((due, self.due.iter().any(is_its)));
        }
        None
    }

    /// For what was taken, and could not be passed on after all.
    pub(super) fn lose(&mut self, due: Due) {
        let fates = &mut self.fates[due.counter];
        fates.delivered -= 1;
        fates.merged -= due.overflows - 1;
        fates.lost += due.overflows;
    }

    pub(super) fn write_off(&mut self, is_lost: impl Fn(libc::pid_t) -> bool) {
        self.due.retain(|due| {
            let lost = is_lost(due.thread);
            self.fates[due.counter].lost += u64::from(lost) * due.overflows;
            !lost
        });
    }

    #[cold]
    pub(super) fn write_off_the_dead(&mut self) {
        self.write_off(|thread| !signal::is_alive(thread));
    }

    pub(super) fn pending(&self, counter: usize) -> u64 {
        let own = self.due.iter().filter(|due| due.counter == counter);
        own.map(|due| due.overflows).sum()
    }
}

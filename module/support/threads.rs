// SPDX-License-Identifier: GPL-2.0

//! The live threads of a target.
//!
//! Each has a slot, which an NMI can find without a lock, and under which others keep their
//! per-thread state. The table is allocated up front, because threads join it inside a probe.

use crate::{
    support::refusal::{Outcome, Refusal},
    sys::{self, Rcu, SpinLock, Task, TaskRef},
};
use core::sync::atomic::{
    fence, AtomicU64, AtomicUsize,
    Ordering::{Relaxed, SeqCst},
};
use kernel::prelude::*;

pub(crate) struct Threads {
    /// An open hash table of `Task::key`, 0 where free. Written under `members`' lock.
    keys: KVVec<AtomicUsize>,
    /// The longest search that any thread has needed. It stands in for tombstones.
    reach: AtomicUsize,
    members: SpinLock<KVVec<Option<TaskRef>>>,
    live: AtomicUsize,
    limit: usize,
    missed: AtomicU64,
}

impl Threads {
    pub(crate) fn new(limit: usize) -> Result<Self> {
        let slots = limit.checked_next_power_of_two().ok_or(ENOMEM)?;
        Ok(Self {
            keys: sys::table(slots, |_| Ok(AtomicUsize::new(0)))?,
            reach: AtomicUsize::new(0),
            members: SpinLock::new(sys::table(slots, |_| Ok(None))?)?,
            live: AtomicUsize::new(0),
            limit,
            missed: AtomicU64::new(0),
        })
    }

    /// What a table for `limit` threads takes, with `per_slot` bytes that others keep for each.
    pub(crate) fn bytes(limit: usize, per_slot: usize) -> usize {
        let own = core::mem::size_of::<(AtomicUsize, Option<TaskRef>)>();
        let slots = limit.checked_next_power_of_two().unwrap_or(usize::MAX);
        slots.saturating_mul(per_slot.saturating_add(own))
    }

    pub(crate) fn slots(&self) -> usize {
        self.keys.len()
    }

    pub(crate) fn live(&self) -> usize {
        self.live.load(Relaxed)
    }

    /// How many threads were not followed from start to end.
    pub(crate) fn missed(&self) -> u64 {
        self.missed.load(Relaxed)
    }

    pub(crate) fn count_missed(&self) {
        self.missed.fetch_add(1, Relaxed);
    }

    /// The `step`th place to look for `task`.
    #[inline]
    fn place(&self, task: &Task, step: usize) -> usize {
        let hash = task.key().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        hash.wrapping_add(step) & self.keys.len().wrapping_sub(1)
    }

    #[inline]
    fn holds(&self, slot: usize, key: usize) -> bool {
        self.keys
            .get(slot)
            .is_some_and(|held| held.load(Relaxed) == key)
    }

    /// Safe in NMI.
    #[inline]
    pub(crate) fn find(&self, task: &Task) -> Option<usize> {
        let first = self.place(task, 0);
        if self.holds(first, task.key()) {
            return Some(first);
        }
        (1..self.reach.load(Relaxed))
            .map(|step| self.place(task, step))
            .find(|slot| self.holds(*slot, task.key()))
    }

    pub(crate) fn member(&self, slot: usize) -> Option<TaskRef> {
        if self.holds(slot, 0) {
            return None;
        }
        self.members
            .with(|members| Some(members.get(slot)?.as_ref()?.hold()))
    }

    /// Returns whether `task` is new here.
    pub(crate) fn join(&self, task: &Task) -> Outcome<bool> {
        let joined = self.members.with(|members| {
            if task.is_exiting() || self.find(task).is_some() {
                return Ok(false);
            }
            Refusal::THREADS.unless(self.live() < self.limit)?;
            let free = (0..self.slots()).find(|step| self.holds(self.place(task, *step), 0));
            let step = free.ok_or(Refusal::THREADS)?;
            self.reach.fetch_max(step.saturating_add(1), Relaxed);
            self.assign(members, self.place(task, step), Some(task.hold()));
            self.live.fetch_add(1, Relaxed);
            Outcome::Ok(true)
        })?;
        // Pairs with `registry::each_task_session`. Without it the task could pass its exit probe
        // unseen, or fork a thread that neither the probe nor `join_process` finds.
        fence(SeqCst);
        if joined && task.is_exiting() {
            self.leave(task);
        }
        Ok(joined)
    }

    /// Adds the threads that `task`'s process has now. The fork probe must already be adding more.
    pub(crate) fn join_process(&self, task: &Task) -> Outcome {
        loop {
            let mut any_new = false;
            Rcu::read(|rcu| {
                task.threads(rcu).try_for_each(|thread| {
                    any_new |= self.join(thread)?;
                    Outcome::Ok(())
                })
            })?;
            if !any_new {
                return Ok(());
            }
        }
    }

    /// Returns the slot that `task` had.
    pub(crate) fn leave(&self, task: &Task) -> Option<usize> {
        let (slot, _reference) = self.members.with(|members| {
            let slot = self.find(task)?;
            self.live.fetch_sub(1, Relaxed);
            Some((slot, self.assign(members, slot, None)))
        })?;
        Some(slot)
    }

    fn assign(
        &self,
        members: &mut [Option<TaskRef>],
        slot: usize,
        task: Option<TaskRef>,
    ) -> Option<TaskRef> {
        let key = task.as_ref().map_or(0, |task| task.key());
        self.keys.get(slot)?.store(key, Relaxed);
        core::mem::replace(members.get_mut(slot)?, task)
    }
}

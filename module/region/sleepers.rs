// SPDX-License-Identifier: GPL-2.0

//! The open passes of tasks that are off their CPUs.
//!
//! An open hash table, in which each slot has cache lines of its own. A pass is put there by the
//! CPU that its task leaves, and taken by the next to run it; the scheduler orders the two.

use super::{cpu::Stack, kinds::CoreKinds};
use crate::{
    common::{
        histogram::bump,
        passes::{Counts, Missing, DEPTH},
        ring::WORD,
    },
    sys::{self, Task, Words},
};
use core::sync::atomic::{
    AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};
use kernel::prelude::*;

const LINE_WORDS: usize = 8;
/// The words of a slot before its counts.
const FIXED_WORDS: usize = 5;
/// In a table that is half full, so many slots in a row are taken once in 2^64.
const MAX_STEPS: u64 = 64;

struct Slot<'a> {
    /// 0 if the slot is free.
    key: &'a AtomicU64,
    /// The most steps that a key has needed whose search starts here.
    reach: &'a AtomicU64,
    /// As in a frame.
    head: &'a AtomicU64,
    /// When the task left, and its place in the tree.
    left_at: &'a AtomicU64,
    cursor: &'a AtomicU64,
    /// Minus the events so far.
    counts: &'a [AtomicU64],
    notes: &'a [AtomicU64],
}

/// What comes back with a task, besides its passes.
pub(super) struct Arrival {
    pub(super) cursor: u64,
    /// The nanoseconds that it was away, if a counter wants them.
    pub(super) slept: u64,
    /// Of the reading that its passes go on from.
    pub(super) missing: Missing,
}

/// What each slot holds.
#[derive(Clone, Copy)]
pub(super) struct Luggage {
    pub(super) width: usize,
    /// How many of a frame's notes.
    pub(super) notes: usize,
    /// As in `Counters`.
    pub(super) times: u16,
}

impl Luggage {
    /// What a sleep of so many nanoseconds adds to a counter.
    pub(super) fn sleep(self, counter: usize, slept: u64) -> u64 {
        slept.wrapping_mul((self.times.wrapping_shr(counter as u32) & 1).into())
    }
}

fn copy(from: &[AtomicU64], to: &[AtomicU64]) {
    for (to, from) in to.iter().zip(from) {
        to.store(from.load(Relaxed), Relaxed);
    }
}

pub(super) struct Sleepers {
    lines: Words<LINE_WORDS>,
    lines_per_slot: usize,
    /// A power of two.
    slots: usize,
    pub(super) luggage: Luggage,
}

/// A task is larger than any depth, so this is unique.
fn key(task: &Task, depth: usize) -> u64 {
    task.key().wrapping_add(depth) as u64
}

impl Sleepers {
    /// The slots, and the cache lines in each.
    fn shape(passes: usize, luggage: Luggage) -> (usize, usize) {
        let slots = passes.saturating_mul(2).checked_next_power_of_two();
        let lines_per_slot = luggage
            .width
            .saturating_add(luggage.notes)
            .saturating_add(FIXED_WORDS)
            .div_ceil(LINE_WORDS);
        (slots.unwrap_or(usize::MAX), lines_per_slot)
    }

    /// What `new` allocates.
    pub(super) fn bytes(passes: usize, luggage: Luggage) -> usize {
        let (slots, lines_per_slot) = Self::shape(passes, luggage);
        let lines = slots.saturating_mul(lines_per_slot);
        lines.saturating_mul(LINE_WORDS * WORD)
    }

    pub(super) fn new(passes: usize, luggage: Luggage) -> Result<Self> {
        let (slots, lines_per_slot) = Self::shape(passes, luggage);
        Ok(Self {
            lines: Words::new(slots.saturating_mul(lines_per_slot), None)?,
            lines_per_slot,
            slots,
            luggage,
        })
    }

    #[inline]
    fn slot(&self, index: usize) -> Option<Slot<'_>> {
        let lines = self.lines.get(index.wrapping_mul(self.lines_per_slot)..)?;
        let (fixed, rest) = lines.as_flattened().split_first_chunk::<FIXED_WORDS>()?;
        let [key, reach, head, left_at, cursor] = fixed;
        let counts = rest.get(..self.luggage.width)?;
        let notes = rest.get(self.luggage.width..)?.get(..self.luggage.notes)?;
        Some(Slot {
            key,
            reach,
            head,
            left_at,
            cursor,
            counts,
            notes,
        })
    }

    /// The `step`th place to look for `key`.
    #[inline]
    fn place(&self, key: u64, step: u64) -> Option<Slot<'_>> {
        let hash = (key ^ key >> 17).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let index = (hash >> 44).wrapping_add(step.wrapping_mul(hash >> 24 | 1));
        self.slot(index as usize & self.slots.wrapping_sub(1))
    }

    #[inline]
    fn find(&self, key: u64) -> Option<Slot<'_>> {
        (0..self.place(key, 0)?.reach.load(Relaxed))
            .filter_map(|step| self.place(key, step))
            .find(|slot| slot.key.load(Relaxed) == key)
    }

    fn claim(&self, key: u64) -> Option<Slot<'_>> {
        (0..MAX_STEPS).find_map(|step| {
            let slot = self.place(key, step)?;
            // Only look at a slot that is taken, so that its line stays shared.
            (slot.key.load(Relaxed) == 0).then_some(())?;
            slot.key.compare_exchange(0, key, Acquire, Relaxed).ok()?;
            let reach = self.place(key, 0)?.reach;
            if reach.load(Relaxed) <= step {
                reach.fetch_max(step.wrapping_add(1), Relaxed);
            }
            Some(slot)
        })
    }

    fn time(&self) -> u64 {
        match self.luggage.times {
            0 => 0,
            _ => sys::now(),
        }
    }

    /// Keeps all of a task's passes, or none: an end must never meet an outer pass's begin.
    pub(super) fn put(&self, task: &Task, stack: &Stack, now: &Counts, cursor: u64) -> bool {
        let time = self.time();
        for (depth, frame) in stack.frames().rev().enumerate() {
            let Some(slot) = self.claim(key(task, depth)) else {
                for slot in (0..depth).filter_map(|depth| self.find(key(task, depth))) {
                    slot.key.store(0, Release);
                }
                return false;
            };
            slot.head.store(frame.head().load(Relaxed), Relaxed);
            slot.left_at.store(time, Relaxed);
            slot.cursor.store(cursor, Relaxed);
            copy(frame.notes(), slot.notes);
            for ((count, start), now) in slot.counts.iter().zip(frame.start()).zip(now) {
                count.store(start.load(Relaxed).wrapping_sub(now.load(Relaxed)), Relaxed);
            }
        }
        true
    }

    #[inline]
    pub(super) fn holds(&self, task: &Task) -> bool {
        self.find(key(task, 0)).is_some()
    }

    #[inline]
    fn passes<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = Slot<'a>> {
        (0..DEPTH).map_while(|depth| self.find(key(task, depth)))
    }

    /// Each copy of a task's place in the tree. It may change them until it has left its CPU.
    pub(super) fn cursors<'a>(&'a self, task: &'a Task) -> impl Iterator<Item = &'a AtomicU64> {
        self.passes(task).map(|slot| slot.cursor)
    }

    /// Moves a task's passes to an empty stack, where they go on from what `read` then gives.
    pub(super) fn take<'a>(
        &self,
        task: &Task,
        stack: &Stack,
        kinds: CoreKinds,
        read: impl FnOnce() -> (&'a Counts, Missing),
    ) -> Arrival {
        let (mut cursor, mut left_at) = (0, 0);
        for slot in self.passes(task) {
            let frame = stack.push(|_| {});
            frame.head().store(slot.head.load(Relaxed), Relaxed);
            copy(slot.counts, frame.start());
            copy(slot.notes, frame.notes());
            (cursor, left_at) = (slot.cursor.load(Relaxed), slot.left_at.load(Relaxed));
            slot.key.store(0, Release);
        }
        let slept = self.time().saturating_sub(left_at);
        let (now, missing) = read();
        for frame in stack.frames() {
            kinds.carry_over(frame, missing);
            frame.spoil(missing);
            let counts = frame.start().iter().zip(now).take(self.luggage.width);
            for (counter, (start, now)) in counts.enumerate() {
                bump(
                    start,
                    now.load(Relaxed)
                        .wrapping_sub(self.luggage.sleep(counter, slept)),
                );
            }
        }
        Arrival {
            cursor,
            slept,
            missing,
        }
    }

    /// Empties the table, and gives the region of each pass. The regions must be closed. May sleep.
    pub(super) fn drain(&self, mut region: impl FnMut(usize)) {
        for slot in (0..self.slots).filter_map(|index| self.slot(index)) {
            if slot.key.load(Relaxed) != 0 {
                region(slot.head.load(Relaxed) as u32 as usize);
                slot.key.store(0, Relaxed);
            }
            slot.reach.store(0, Relaxed);
        }
        sys::yield_cpu();
    }
}

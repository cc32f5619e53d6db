// SPDX-License-Identifier: GPL-2.0

//! What happens at a begin, an end, a mark and a context switch.
//!
//! All of that runs with interrupts off, in any context up to NMI, and under any lock. A begin reads
//! the counters last and an end reads them first, so that what lies between costs the same each time.

use super::{
    cpu::{CpuState, Stack, Tally},
    pool::Pool,
    processes::Processes,
    tracker::{Region, Tracker, FILTERED, OPEN, RECORDS, RESTARTS, TRIAL},
};
use crate::{
    abi,
    common::{
        histogram::bump,
        passes::{Counts, Frame, Missing},
        ring::{self, WORD},
    },
    config::MAX_COUNTERS,
    sys::{self, Arguments, Exit, Here, PointHandler, Shared, Task},
};
use core::{
    mem::size_of,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

const RECORD_WORDS: usize = size_of::<abi::pmu_notify_record_region>() / WORD;

/// A pass that has just ended. Its values are in `cpu.now`.
#[derive(Clone, Copy)]
pub(super) struct Ended<'a> {
    pub(super) index: usize,
    pub(super) mode: u32,
    pub(super) cpu: &'a CpuState,
    pub(super) frame: Frame<'a>,
    pub(super) missing: Missing,
    pub(super) here: Here<'a>,
}

impl Ended<'_> {
    pub(super) fn value(self, counter: usize) -> i64 {
        self.cpu.now[counter % MAX_COUNTERS].load(Relaxed) as i64
    }
}

impl Tracker {
    fn wants(&self, mode: u32, cpu: &CpuState, here: Here<'_>) -> bool {
        cpu.targeted && (mode & FILTERED == 0 || self.passes_filter(mode, here))
    }

    /// A trial takes the same path as a process that counts.
    #[inline(never)]
    fn passes_filter(&self, mode: u32, here: Here<'_>) -> bool {
        let counts = |wanted: &Shared<Processes>| wanted.counts(here.task().process_id());
        self.processes.as_ref().is_some_and(counts) | (mode & TRIAL != 0)
    }

    /// There are at most `LIMIT` counters. The new frame goes to `before` and `after` their reading.
    #[inline(always)]
    pub(super) fn begin_pass<const LIMIT: usize>(
        &self,
        index: usize,
        here: Here<'_>,
        before: impl FnOnce(u32, Frame<'_>),
        after: impl FnOnce(&CpuState, u32, Frame<'_>),
    ) -> bool {
        let Some((region, cpu)) = self.find(index, here) else {
            return false;
        };
        let mode = region.mode.load(Relaxed);
        if !self.wants(mode, cpu, here) {
            return false;
        }
        if mode & OPEN == 0 {
            // Measuring may start before the end, which is then a miss.
            return true;
        }
        if cpu.is_busy() {
            cpu.count(index, Tally::Reentered);
            return false;
        }
        cpu.occupy(here, || {
            let stack = cpu.stack(here);
            if mode & RESTARTS != 0 {
                self.abandon(index, region, cpu, stack);
            }
            let frame = stack.push(|oldest| cpu.count(oldest, Tally::Buried));
            before(mode, frame);
            frame.set(index, cpu.read_first(LIMIT, frame.start(), here));
            after(cpu, mode, frame);
        });
        true
    }

    /// Ends the innermost pass of a region. There are at most `LIMIT` counters.
    #[inline(always)]
    pub(super) fn end_pass<const LIMIT: usize>(
        &self,
        index: usize,
        here: Here<'_>,
        pool: &Option<Pool>,
        then: impl FnOnce(Ended<'_>),
    ) {
        let Some((region, cpu)) = self.find(index, here) else {
            return;
        };
        let mode = region.mode.load(Relaxed);
        // A begin that found the CPU busy has been counted.
        if mode & OPEN == 0 || cpu.is_busy() {
            return;
        }
        cpu.occupy(here, || {
            let missing = cpu.read_first(LIMIT, &cpu.now, here);
            let stack = cpu.stack(here);
            let Some(frame) = stack.pop(index).or_else(|| self.extract(cpu, stack, index)) else {
                return self.end_alone(index, region, cpu, here);
            };
            let (missing, width) = (missing | frame.missing(), cpu.counters.width().min(LIMIT));
            for counter in 0..width {
                let series = index.wrapping_mul(width).wrapping_add(counter);
                match (cpu.histogram(series), pool) {
                    (Some(histogram), _) if !missing.has(counter) => {
                        histogram.record(settle(cpu, region, frame, counter) as i64);
                    }
                    (None, Some(pool)) if !missing.has(counter) => {
                        pool.record(series, settle(cpu, region, frame, counter) as i64, here);
                    }
                    // A counter that stood still has not counted the measuring either.
                    _ if missing.is_absent(counter) => cpu.count(index, Tally::OffPmu(counter)),
                    _ => cpu.count(index, Tally::Paused(counter)),
                }
            }
            then(Ended {
                index,
                mode,
                cpu,
                frame,
                missing,
                here,
            });
        });
    }

    fn begin_plainly<const LIMIT: usize>(&self, index: usize, here: Here<'_>) -> bool {
        self.begin_pass::<LIMIT>(index, here, |_, _| {}, |_, _, _| {})
    }

    fn end_plainly<const LIMIT: usize>(&self, index: usize, here: Here<'_>) {
        self.end_pass::<LIMIT>(index, here, &None, |pass| {
            if pass.mode & RECORDS != 0 {
                let Ended {
                    mode, cpu, missing, ..
                } = pass;
                apart(move || {
                    aside(cpu, mode, here, || {
                        self.record_pass(index, cpu, missing, here)
                    })
                });
            }
        });
    }

    /// For an end that has found no begin.
    #[cold]
    fn end_alone(&self, index: usize, region: &Region, cpu: &CpuState, here: Here<'_>) {
        if self.wants(region.mode.load(Relaxed), cpu, here) {
            let elsewhere = cpu.frames().any(|frame| frame.region() == index);
            let tally = if elsewhere {
                Tally::Crossed
            } else {
                Tally::Unmatched
            };
            cpu.count(index, tally);
        }
        discount_point(cpu, region);
    }

    /// Counts the innermost pass of a region as missed. Returns whether there was one.
    #[inline(never)]
    fn abandon(&self, index: usize, region: &Region, cpu: &CpuState, stack: &Stack) -> bool {
        let found = self.extract(cpu, stack, index).is_some();
        if found {
            cpu.count(index, Tally::NoEnd);
            discount_point(cpu, region);
        }
        found
    }

    /// Takes out the innermost pass of a region, from under any others.
    #[inline(never)]
    fn extract<'a>(&self, cpu: &CpuState, stack: &'a Stack, index: usize) -> Option<Frame<'a>> {
        let width = cpu.counters.width();
        let above = stack.raise(index, width)?;
        let own = stack.pop(index)?;
        // Each of those holds one point of this pass, and this pass holds one of theirs.
        for other in stack.frames().take(above) {
            let halves = self.regions.get(other.region())?.halves();
            let halves = halves.zip(self.regions.get(index)?.halves()).take(width);
            for ((own, other), (theirs, ours)) in own.start().iter().zip(other.start()).zip(halves)
            {
                bump(own, theirs);
                bump(other, ours.wrapping_neg());
            }
        }
        Some(own)
    }

    /// Writes the pass whose values are in `cpu.now`.
    pub(super) fn record_pass(
        &self,
        index: usize,
        cpu: &CpuState,
        missing: Missing,
        here: Here<'_>,
    ) {
        let header = ring::header(abi::PMU_NOTIFY_RECORD_PASS, 0, 0, index as u16);
        self.record(cpu, [header, 0], &cpu.now, missing.any(), here);
    }

    fn record(
        &self,
        cpu: &CpuState,
        start: [u64; 2],
        values: &Counts,
        missing: u16,
        here: Here<'_>,
    ) {
        let Some(ring) = &cpu.ring else {
            return;
        };
        let ([header, ip], width) = (start, cpu.counters.width());
        let words = RECORD_WORDS.wrapping_add(width);
        let (pid, tid) = self.ids(here);
        let fixed: [u64; RECORD_WORDS] = [
            header | ring::header(0, words, 0, 0),
            ip,
            sys::now(),
            ring::pair(pid, tid),
            ring::pair(here.cpu as u32, width as u32 | u32::from(missing) << 16),
        ];
        let fill = |record: &[AtomicU64]| {
            let slots = ring::fill(record, &fixed).iter().zip(values).enumerate();
            for (counter, (slot, value)) in slots {
                let has_none = Missing(missing.into()).has(counter);
                slot.store(if has_none { 0 } else { value.load(Relaxed) }, Relaxed);
            }
        };
        // A LOST record stands for one that finds no room.
        here.with_irq_off(|irq_off| ring.write(words, irq_off, fill));
    }

    pub(super) fn show_presence(&self, cpu: &CpuState, here: Here<'_>) {
        if let Some(presence) = &self.presence {
            presence.set(here.cpu, cpu.has_open_pass());
        }
    }

    #[inline(never)]
    fn exchange(&self, cpu: &CpuState, next: &Task, dead: bool, here: Here<'_>) {
        let [stack, ..] = &cpu.stacks;
        if cpu.has_open_pass() {
            let missing = cpu.read(&cpu.now, here);
            // The passes of interrupts stay. A CPU that has come back online switches before it
            // gets its new counters, so those that were left open hear of the gap.
            if missing != Missing::NONE {
                cpu.frames().for_each(|frame| frame.spoil(missing));
            }
            let cursor = self
                .tree
                .as_ref()
                .map_or(0, |tree| tree.leave(cpu, missing, here));
            if dead {
                cpu.abandon(stack, Tally::NoEnd);
            } else if self.sleepers.put(here.task(), stack, &cpu.now, cursor) {
                stack.clear();
            } else {
                cpu.abandon(stack, Tally::Crowded);
            }
        }
        if self.sleepers.holds(next) {
            let read = || (&cpu.now, cpu.read(&cpu.now, here));
            let arrival = self.sleepers.take(next, stack, self.kinds, read);
            if let Some(tree) = &self.tree {
                tree.arrive(cpu, &arrival, self.sleepers.luggage, here);
            }
        }
        self.show_presence(cpu, here);
    }
}

/// One counter is the usual case, for which the compiler makes a begin and an end with no loops.
impl PointHandler for Tracker {
    #[inline]
    fn begin(&self, index: usize, here: Here<'_>) -> bool {
        if self.has_one_counter {
            self.begin_plainly::<1>(index, here)
        } else {
            apart(move || self.begin_plainly::<MAX_COUNTERS>(index, here))
        }
    }

    #[inline]
    fn end(&self, index: usize, here: Here<'_>) {
        if self.has_one_counter {
            self.end_plainly::<1>(index, here);
        } else {
            apart(move || self.end_plainly::<MAX_COUNTERS>(index, here));
        }
    }

    #[inline]
    fn begin_with(&self, index: usize, arguments: Option<&Arguments>, here: Here<'_>) -> bool {
        self.begin_in_detail(index, arguments, here)
    }

    #[inline]
    fn end_with(&self, index: usize, exit: &Exit, here: Here<'_>) {
        self.end_in_detail(index, exit, here);
    }

    /// Calibration has left the entry's cost out of the overhead, as a pass may begin after it.
    fn detour(&self, index: usize, here: Here<'_>) {
        let Some((region, cpu)) = self.find(index, here).filter(|(_, cpu)| !cpu.is_busy()) else {
            return;
        };
        cpu.occupy(here, || {
            let costs = cpu.discount.iter().zip(&region.costs);
            for (discount, cost) in costs.take(cpu.counters.width()) {
                bump(discount, cost.mark.load(Relaxed));
            }
        });
    }

    fn unwind(&self, index: usize, stack_pointer: u64, here: Here<'_>) {
        let Some((region, cpu)) = self.find(index, here) else {
            return;
        };
        if region.mode.load(Relaxed) & OPEN == 0 || cpu.is_busy() {
            return;
        }
        cpu.occupy(here, || {
            let stack = cpu.stack(here);
            let innermost = || stack.frames().find(|frame| frame.region() == index);
            let is_deeper = |frame: Frame<'_>| frame.stack_pointer().load(Relaxed) < stack_pointer;
            while innermost().is_some_and(is_deeper) && self.abandon(index, region, cpu, stack) {}
        });
    }

    fn follows(&self, task: &Task) -> bool {
        self.processes
            .as_ref()
            .is_none_or(|wanted| wanted.has(task.process_id()))
    }

    #[inline]
    fn before_call(&self, here: Here<'_>) {
        if let Some((tree, cpu)) = self.tree.as_ref().zip(self.cpus.get(here.cpu)) {
            tree.before_call(cpu, here);
        }
    }

    #[inline]
    fn call(&self, ip: u64, here: Here<'_>) -> u64 {
        let both = self.tree.as_ref().zip(self.cpus.get(here.cpu));
        both.map_or(0, |(tree, cpu)| tree.call(cpu, ip, here))
    }

    #[inline]
    fn returned(&self, word: u64, here: Here<'_>) {
        if let Some((tree, cpu)) = self.tree.as_ref().zip(self.cpus.get(here.cpu)) {
            tree.returned(cpu, &self.sleepers, word, here);
        }
    }

    #[inline]
    fn mark(&self, index: usize, ip: u64, here: Here<'_>) {
        let Some((region, cpu)) = self.find(index, here) else {
            return;
        };
        let mode = region.mode.load(Relaxed);
        if mode & OPEN == 0 || !self.wants(mode, cpu, here) {
            return;
        }
        if cpu.is_busy_at(here) {
            return cpu.count(index, Tally::Reentered);
        }
        let header = ring::header(abi::PMU_NOTIFY_RECORD_MARK, 0, 0, index as u16);
        let hide = !cpu.is_busy() && cpu.has_open_pass();
        let mark = || {
            // Loaded again, so that a trial cannot differ before this.
            if region.mode.load(Relaxed) & TRIAL == 0 {
                let values = Counts::default();
                let missing = cpu.counters.read(&values, &sys::NO_COUNTS, here);
                cpu.count(index, Tally::Marks);
                self.record(cpu, [header, ip], &values, missing.absent(), here);
            }
        };
        cpu.share(here, || {
            if hide {
                let rest = |counter: usize| region.costs[counter].mark.load(Relaxed);
                cpu.unobserved(rest, here, mark);
            } else {
                mark();
            }
        });
    }

    /// The passes go with their tasks.
    #[inline]
    fn switch(&self, next: &Task, dead: bool, here: Here<'_>) {
        let cpu = self.cpus.get(here.cpu);
        let Some(cpu) = cpu.filter(|_| self.follows_tasks.load(Relaxed)) else {
            return;
        };
        if cpu.has_open_pass() || self.sleepers.holds(next) {
            cpu.occupy(here, || self.exchange(cpu, next, dead, here));
        }
    }
}

/// Runs `body` in a function of its own, so that the caller need not save registers for it.
#[inline(never)]
pub(super) fn apart<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// Does work for a pass that has ended, at a constant cost to those around it. A trial has that
/// cost, and does nothing.
pub(super) fn aside(cpu: &CpuState, mode: u32, here: Here<'_>, work: impl FnOnce()) {
    let trial = mode & TRIAL != 0;
    let work = || {
        if !trial {
            work();
        }
    };
    if cpu.has_open_pass() | trial {
        cpu.unobserved(|_| 0, here, work);
    } else {
        work();
    }
}

/// Turns one counter's reading in `cpu.now` into the value of the pass that ends there. The passes
/// around it get their discount.
#[inline]
fn settle(cpu: &CpuState, region: &Region, frame: Frame<'_>, counter: usize) -> u64 {
    let (cost, now) = (&region.costs[counter], &cpu.now[counter]);
    bump(&cpu.discount[counter], cost.whole.load(Relaxed));
    let raw = now
        .load(Relaxed)
        .wrapping_sub(frame.start()[counter].load(Relaxed));
    let value = raw.wrapping_sub(cost.inside.load(Relaxed));
    now.store(value, Relaxed);
    value
}

/// For a point that is not part of a whole pass.
fn discount_point(cpu: &CpuState, region: &Region) {
    let halves = region.halves().take(cpu.counters.width());
    for (discount, half) in cpu.discount.iter().zip(halves) {
        bump(discount, half);
    }
}

// SPDX-License-Identifier: GPL-2.0

//! What happens at a begin, an end, a mark and a context switch.
//!
//! All of that runs with interrupts off, in any context up to NMI, and under any lock. A begin reads
//! the counters last and an end reads them first, so that what lies between costs the same each time.

use super::{
    cpu::{Counters, CpuState, Stack, Tally},
    kinds::CoreKinds,
    processes::Processes,
    request::Request,
    sleepers::Sleepers,
};
use crate::{
    abi,
    common::{
        histogram::bump,
        passes::{Counts, Frame, Missing},
        ring::{self, WORD},
    },
    config::MAX_COUNTERS,
    support::{
        quota::{Charge, Ledger},
        refusal::Outcome,
    },
    sys::{self, Here, PidNamespace, PointHandler, Shared, Task},
};
use core::{
    mem::size_of,
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
};
use kernel::{prelude::*, sync::Arc};

/// In a region's mode: its passes are being measured.
pub(super) const OPEN: u32 = 1 << 0;
/// Only some processes' passes count.
pub(super) const FILTERED: u32 = 1 << 1;
pub(super) const RECORDS: u32 = 1 << 2;
/// For calibration: the two before, and marks, take their usual paths, but to no effect.
pub(super) const TRIAL: u32 = 1 << 3;
/// A second begin abandons the first.
pub(super) const RESTARTS: u32 = 1 << 4;

const RECORD_WORDS: usize = size_of::<abi::pmu_notify_record_region>() / WORD;

/// What measuring a pass adds to one counter.
#[derive(Default)]
pub(super) struct Cost {
    /// Between the two readings.
    pub(super) inside: AtomicU64,
    /// In all, as a pass around it sees it.
    pub(super) whole: AtomicU64,
    /// What a mark adds to a pass around it.
    pub(super) mark: AtomicU64,
}

/// No point writes to it.
#[derive(Default)]
pub(super) struct Region {
    pub(super) mode: AtomicU32,
    pub(super) costs: [Cost; MAX_COUNTERS],
}

impl Region {
    /// About what one of its points costs.
    fn halves(&self) -> impl Iterator<Item = u64> + '_ {
        self.costs.iter().map(|cost| cost.whole.load(Relaxed) / 2)
    }
}

pub(crate) struct Tracker {
    /// The user's, and then one for calibration.
    pub(super) regions: KVVec<Region>,
    pub(super) cpus: KVVec<CpuState>,
    pub(super) sleepers: Sleepers,
    /// Set before any of the user's regions is open, and cleared after.
    pub(super) follows_tasks: AtomicBool,
    has_one_counter: bool,
    processes: Option<Shared<Processes>>,
    kinds: CoreKinds,
    namespace: Option<PidNamespace>,
    _charge: Charge,
}

impl Tracker {
    pub(super) fn new(
        counters: Counters<'_>,
        ledger: &Arc<Ledger>,
        request: &Request,
        processes: Option<Shared<Processes>>,
    ) -> Outcome<Self> {
        let target = counters.target;
        let kinds = CoreKinds::new(request.joined, counters.width)?;
        let (regions, max_sleepers) = (request.regions.len(), request.max_sleepers);
        let regions = regions.saturating_add(1);
        let cpus = (0..target.lanes())
            .map(|cpu| CpuState::bytes(counters, target.uses_lane(cpu), regions));
        let bytes = cpus.fold(
            Sleepers::bytes(max_sleepers, counters.width),
            usize::saturating_add,
        );
        let charge = Ledger::charge_tables(ledger, bytes)?;
        Ok(Self {
            regions: sys::table(regions, |_| Ok(Region::default()))?,
            cpus: sys::table(target.lanes(), |cpu| {
                CpuState::new(counters, cpu, target.uses_lane(cpu), regions)
            })?,
            sleepers: Sleepers::new(max_sleepers, counters.width)?,
            follows_tasks: AtomicBool::new(false),
            has_one_counter: counters.width == 1,
            processes,
            kinds,
            namespace: PidNamespace::of_caller(),
            _charge: charge,
        })
    }

    fn find(&self, index: usize, here: Here<'_>) -> Option<(&Region, &CpuState)> {
        Some((self.regions.get(index)?, self.cpus.get(here.cpu)?))
    }

    fn wants(&self, mode: u32, cpu: &CpuState, here: Here<'_>) -> bool {
        cpu.targeted && (mode & FILTERED == 0 || self.passes_filter(mode, here))
    }

    /// A trial takes the same path as a process that counts.
    #[inline(never)]
    fn passes_filter(&self, mode: u32, here: Here<'_>) -> bool {
        let counts = |wanted: &Shared<Processes>| wanted.counts(here.task().process_id());
        self.processes.as_ref().is_some_and(counts) | (mode & TRIAL != 0)
    }

    /// There are at most `LIMIT` counters.
    fn begin_pass<const LIMIT: usize>(&self, index: usize, here: Here<'_>) -> bool {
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
            if mode & RESTARTS != 0 && self.extract(cpu, stack, index).is_some() {
                cpu.count(index, Tally::NoEnd);
                discount_point(cpu, region);
            }
            let frame = stack.push(|oldest| cpu.count(oldest, Tally::Buried));
            frame.set(index, cpu.read_first(LIMIT, frame.start(), here));
        });
        true
    }

    /// Ends the innermost pass of a region. There are at most `LIMIT` counters.
    fn end_pass<const LIMIT: usize>(&self, index: usize, here: Here<'_>) {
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
                match cpu.histogram(index.wrapping_mul(width).wrapping_add(counter)) {
                    Some(histogram) if !missing.has(counter) => {
                        histogram.record(settle(cpu, region, frame, counter) as i64);
                    }
                    // A counter that stood still has not counted the measuring either.
                    _ if missing.is_absent(counter) => cpu.count(index, Tally::OffPmu(counter)),
                    _ => cpu.count(index, Tally::Paused(counter)),
                }
            }
            if mode & RECORDS != 0 {
                self.record_pass(index, mode, cpu, missing, here);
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
    #[inline(never)]
    fn record_pass(
        &self,
        index: usize,
        mode: u32,
        cpu: &CpuState,
        missing: Missing,
        here: Here<'_>,
    ) {
        let header = ring::header(abi::PMU_NOTIFY_RECORD_PASS, 0, 0, index as u16);
        let trial = mode & TRIAL != 0;
        let record = || {
            if !trial {
                self.record(cpu, [header, 0], &cpu.now, missing.any(), here);
            }
        };
        if cpu.has_open_pass() | trial {
            cpu.unobserved(|_| 0, here, record);
        } else {
            record();
        }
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
        let (pid, tid) = match &self.namespace {
            Some(namespace) => namespace.current_ids(),
            None => (here.task().process_id(), here.task().thread_id()),
        };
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
            if dead {
                cpu.abandon(stack, Tally::NoEnd);
            } else if self.sleepers.put(here.task(), stack, &cpu.now) {
                stack.clear();
            } else {
                cpu.abandon(stack, Tally::Crowded);
            }
        }
        if self.sleepers.holds(next) {
            let read = || (&cpu.now, cpu.read(&cpu.now, here));
            self.sleepers.take(next, stack, self.kinds, read);
        }
    }
}

/// One counter is the usual case, for which the compiler makes a begin and an end with no loops.
impl PointHandler for Tracker {
    #[inline]
    fn begin(&self, index: usize, here: Here<'_>) -> bool {
        if self.has_one_counter {
            self.begin_pass::<1>(index, here)
        } else {
            apart(move || self.begin_pass::<MAX_COUNTERS>(index, here))
        }
    }

    #[inline]
    fn end(&self, index: usize, here: Here<'_>) {
        if self.has_one_counter {
            self.end_pass::<1>(index, here);
        } else {
            apart(move || self.end_pass::<MAX_COUNTERS>(index, here));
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
fn apart<R>(body: impl FnOnce() -> R) -> R {
    body()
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

// SPDX-License-Identifier: GPL-2.0

//! What happens at a begin, an end, a mark and a context switch.
//!
//! All of that runs with interrupts off, in any context up to NMI, and under any lock. A begin reads
//! the counters last and an end reads them first, so that what lies between costs the same each time.

use super::{
    family::Family,
    kinds::CoreKinds,
    lane::{Counters, Lane, Tally},
    request::Request,
    sleepers::Sleepers,
    stack::{Frame, Stack},
};
use crate::{
    abi,
    common::{
        histogram::bump,
        ring::{self, WORD},
    },
    config::MAX_COUNTERS,
    support::{
        quota::{Charge, Ledger},
        refusal::Outcome,
    },
    sys::{self, Counts, Here, Missing, PidNamespace, Reading, Shared, Task},
};
use core::{
    mem::size_of,
    sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed},
};
use kernel::{prelude::*, sync::Arc};

/// In a region's mode: its passes are being measured.
pub(super) const OPEN: u32 = 1 << 0;
/// Only the family's passes count.
pub(super) const FILTERED: u32 = 1 << 1;
pub(super) const RECORDS: u32 = 1 << 2;
/// For calibration: the two before, and marks, take their usual paths, but to no effect.
pub(super) const TRIAL: u32 = 1 << 3;
/// A second begin abandons the first.
pub(super) const RESTARTS: u32 = 1 << 4;
/// There is more than one counter.
pub(super) const WIDE: u32 = 1 << 5;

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
    pub(super) lanes: KVVec<Lane>,
    pub(super) sleepers: Sleepers,
    /// Set before any of the user's regions is open, and cleared after.
    pub(super) follows_tasks: AtomicBool,
    family: Option<Shared<Family>>,
    kinds: CoreKinds,
    namespace: Option<PidNamespace>,
    _charge: Charge,
}

impl Tracker {
    pub(super) fn new(
        counters: Counters<'_>,
        ledger: &Arc<Ledger>,
        request: &Request,
        family: Option<Shared<Family>>,
    ) -> Outcome<Self> {
        let target = counters.target;
        let kinds = CoreKinds::new(request.joined, counters.width)?;
        let (regions, max_sleepers) = (request.regions.len(), request.max_sleepers);
        let regions = regions.saturating_add(1);
        let lanes =
            (0..target.lanes()).map(|cpu| Lane::bytes(counters, target.uses_lane(cpu), regions));
        let bytes = lanes.fold(
            Sleepers::bytes(max_sleepers, counters.width),
            usize::saturating_add,
        );
        let charge = Ledger::charge_tables(ledger, bytes)?;
        Ok(Self {
            regions: sys::table(regions, |_| Ok(Region::default()))?,
            lanes: sys::table(target.lanes(), |cpu| {
                Lane::new(counters, cpu, target.uses_lane(cpu), regions)
            })?,
            sleepers: Sleepers::new(max_sleepers, counters.width)?,
            follows_tasks: AtomicBool::new(false),
            family,
            kinds,
            namespace: PidNamespace::of_caller(),
            _charge: charge,
        })
    }

    #[inline(always)]
    fn find(&self, index: usize, here: Here<'_>) -> Option<(&Region, &Lane)> {
        Some((self.regions.get(index)?, self.lanes.get(here.cpu)?))
    }

    #[inline(always)]
    fn wants(&self, mode: u32, lane: &Lane, here: Here<'_>) -> bool {
        let counts = |family: &Shared<Family>| family.counts(here.task().process_id());
        let passes = || self.family.as_ref().is_some_and(counts) | (mode & TRIAL != 0);
        lane.targeted && (mode & FILTERED == 0 || passes())
    }

    /// Returns whether the end is of interest.
    #[inline(always)]
    pub(crate) fn begin(&self, index: usize, here: Here<'_>) -> bool {
        let Some((region, lane)) = self.find(index, here) else {
            return false;
        };
        let usual = region.mode.load(Relaxed) == OPEN && lane.targeted && !lane.is_busy();
        let begin = || {
            let frame = lane.stack(here).push()?;
            let Reading { count, missing } = lane.row.read_one(0, here);
            let start = count.wrapping_sub(lane.discount[0].load(Relaxed));
            frame.start()[0].store(start, Relaxed);
            frame.set(index, missing);
            Some(())
        };
        (usual && lane.occupy(here, begin).is_some()) || self.begin_in_full(index, here)
    }

    #[inline(never)]
    fn begin_in_full(&self, index: usize, here: Here<'_>) -> bool {
        let Some((region, lane)) = self.find(index, here) else {
            return false;
        };
        let mode = region.mode.load(Relaxed);
        let wanted = self.wants(mode, lane, here);
        if !wanted || mode & OPEN == 0 {
            // Measuring may start before the end, which is then a miss.
            return wanted;
        }
        if lane.is_busy() {
            lane.count(index, Tally::Reentered);
            return false;
        }
        lane.occupy(here, || {
            let stack = lane.stack(here);
            if mode & RESTARTS != 0 && self.extract(lane, stack, index).is_some() {
                lane.count(index, Tally::NoEnd);
                discount_point(lane, region);
            }
            let make_room = || {
                lane.count(stack.drop_oldest(), Tally::Buried);
                stack.push()
            };
            if let Some(frame) = stack.push().or_else(make_room) {
                frame.set(index, lane.read(frame.start(), here));
            }
        });
        true
    }

    #[inline(always)]
    pub(crate) fn end(&self, index: usize, here: Here<'_>) {
        let Some((region, lane)) = self.find(index, here) else {
            return;
        };
        // A begin that found the lane busy has been counted.
        if lane.is_busy() {
            return;
        }
        if region.mode.load(Relaxed) & (OPEN | RECORDS | WIDE) != OPEN {
            return self.end_in_full(index, region, lane, here);
        }
        lane.occupy(here, || {
            let Reading { count, missing } = lane.row.read_one(0, here);
            let now = count.wrapping_sub(lane.discount[0].load(Relaxed));
            let sound = |frame: Frame<'_>| missing == Missing::NONE && frame.is_sound(index);
            match lane.stack(here).pop_if(sound) {
                Some(frame) => {
                    let value = settle(lane, region, frame, 0, now);
                    if let Some(histogram) = lane.histogram(index) {
                        histogram.record(value as i64);
                    }
                }
                None => {
                    lane.now[0].store(now, Relaxed);
                    self.conclude(index, region, lane, missing, here);
                }
            }
        });
    }

    #[inline(never)]
    fn end_in_full(&self, index: usize, region: &Region, lane: &Lane, here: Here<'_>) {
        if region.mode.load(Relaxed) & OPEN != 0 {
            lane.occupy(here, || {
                self.conclude(index, region, lane, lane.read(&lane.now, here), here);
            });
        }
    }

    /// Ends the innermost pass of a region at `lane.now`.
    #[inline(never)]
    fn conclude(
        &self,
        index: usize,
        region: &Region,
        lane: &Lane,
        missing: Missing,
        here: Here<'_>,
    ) {
        let mode = region.mode.load(Relaxed);
        let Some(frame) = self.extract(lane, lane.stack(here), index) else {
            if self.wants(mode, lane, here) {
                let elsewhere = lane.frames().any(|frame| frame.region() == index);
                let tally = if elsewhere {
                    Tally::Crossed
                } else {
                    Tally::Unmatched
                };
                lane.count(index, tally);
            }
            return discount_point(lane, region);
        };
        frame.spoil(missing);
        let missing = frame.missing();
        let mut histograms = lane.histograms(index);
        for counter in 0..lane.row.width() {
            // A counter that stood still has not counted the measuring either.
            let now = &lane.now[counter];
            let value = if missing.has(counter) {
                0
            } else {
                settle(lane, region, frame, counter, now.load(Relaxed))
            };
            now.store(value, Relaxed);
            match histograms.next() {
                Some(histogram) if !missing.has(counter) => histogram.record(value as i64),
                _ if missing.is_absent(counter) => lane.count(index, Tally::OffPmu(counter)),
                _ => lane.count(index, Tally::Paused(counter)),
            }
        }
        if mode & RECORDS != 0 {
            let header = ring::header(abi::PMU_NOTIFY_RECORD_PASS, 0, 0, index as u16);
            let trial = mode & TRIAL != 0;
            let record = || {
                if !trial {
                    self.record(lane, [header, 0], &lane.now, missing.any(), here);
                }
            };
            if lane.has_open_pass() | trial {
                lane.unobserved(|_| 0, here, record);
            } else {
                record();
            }
        }
    }

    /// Takes out the innermost pass of a region, from under any others.
    fn extract<'a>(&self, lane: &Lane, stack: &'a Stack, index: usize) -> Option<Frame<'a>> {
        let is_ours = |frame: Frame<'_>| frame.region() == index;
        if let Some(innermost) = stack.pop_if(is_ours) {
            return Some(innermost);
        }
        let above = stack.frames().position(is_ours)?;
        let width = lane.row.width();
        stack.raise(above, width);
        let own = stack.pop_if(is_ours)?;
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

    #[inline(always)]
    pub(crate) fn mark(&self, index: usize, ip: u64, here: Here<'_>) {
        let Some((region, lane)) = self.find(index, here) else {
            return;
        };
        let mode = region.mode.load(Relaxed);
        if mode & OPEN == 0 || !self.wants(mode, lane, here) {
            return;
        }
        if lane.is_busy_at(here) {
            return lane.count(index, Tally::Reentered);
        }
        let header = ring::header(abi::PMU_NOTIFY_RECORD_MARK, 0, 0, index as u16);
        let hide = !lane.is_busy() && lane.has_open_pass();
        let mark = || {
            // Loaded again, so that a trial cannot differ before this.
            if region.mode.load(Relaxed) & TRIAL == 0 {
                let values = Counts::default();
                let missing = lane.row.read(&values, &sys::NO_COUNTS, here);
                lane.count(index, Tally::Marks);
                self.record(lane, [header, ip], &values, missing.absent(), here);
            }
        };
        lane.share(here, || {
            if hide {
                let rest = |counter: usize| region.costs[counter].mark.load(Relaxed);
                lane.unobserved(rest, here, mark);
            } else {
                mark();
            }
        });
    }

    fn record(&self, lane: &Lane, start: [u64; 2], values: &Counts, missing: u16, here: Here<'_>) {
        let Some(ring) = &lane.ring else {
            return;
        };
        let ([header, ip], width) = (start, lane.row.width());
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

    /// The CPU goes from the current task to `next`. The passes go with their tasks.
    #[inline(always)]
    pub(crate) fn switch(&self, next: &Task, dead: bool, here: Here<'_>) {
        let lane = self.lanes.get(here.cpu);
        let Some(lane) = lane.filter(|_| self.follows_tasks.load(Relaxed)) else {
            return;
        };
        if lane.has_open_pass() || self.sleepers.holds(next) {
            lane.occupy(here, || self.exchange(lane, next, dead, here));
        }
    }

    #[inline(never)]
    fn exchange(&self, lane: &Lane, next: &Task, dead: bool, here: Here<'_>) {
        let [stack, ..] = &lane.stacks;
        if lane.has_open_pass() {
            let missing = lane.read(&lane.now, here);
            // The passes of interrupts stay. A CPU that has come back online switches before it
            // gets its new counters, so those that were left open hear of the gap.
            if missing != Missing::NONE {
                lane.frames().for_each(|frame| frame.spoil(missing));
            }
            if dead {
                lane.abandon(stack, Tally::NoEnd);
            } else if self.sleepers.put(here.task(), stack, &lane.now) {
                stack.clear();
            } else {
                lane.abandon(stack, Tally::Crowded);
            }
        }
        if self.sleepers.holds(next) {
            let read = || (&lane.now, lane.read(&lane.now, here));
            self.sleepers.take(next, stack, self.kinds, read);
        }
    }
}

/// The value of a pass that ends at `now`, for one counter. The passes around it get their discount.
#[inline(always)]
fn settle(lane: &Lane, region: &Region, frame: Frame<'_>, counter: usize, now: u64) -> u64 {
    let cost = &region.costs[counter];
    bump(&lane.discount[counter], cost.whole.load(Relaxed));
    let raw = now.wrapping_sub(frame.start()[counter].load(Relaxed));
    raw.wrapping_sub(cost.inside.load(Relaxed))
}

/// For a point that is not part of a whole pass.
fn discount_point(lane: &Lane, region: &Region) {
    let halves = region.halves().take(lane.row.width());
    for (discount, half) in lane.discount.iter().zip(halves) {
        bump(discount, half);
    }
}

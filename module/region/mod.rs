// SPDX-License-Identifier: GPL-2.0

//! Regions: the events between two points in kernel code.
//!
//! ```text
//!   request ──► source (marker, probe, tracepoint) ──► tracker ──► lane: stacks, histograms, ring
//!                  ▲                                      │
//!             calibration                      sleepers ◄─┴─► family
//! ```
//!
//! The counters follow CPUs. A pass is charged its own task's events only, because the tracker also
//! hears of every context switch. This file has what may sleep, under the monitor's mutex.

mod calibration;
mod family;
mod lane;
mod request;
mod sleepers;
mod source;
mod stack;
mod tracker;

pub(crate) use family::Family;
pub(crate) use request::{Request, FLAGS};
pub(crate) use tracker::Tracker;

use crate::{
    abi::{self, pmu_notify_bucket as Bucket, pmu_notify_result},
    config::Target,
    histogram,
    refusal::{Outcome, Refusal},
    session::Session,
    sys::{self, Role, SchedHook, Shared, GFP},
};
use core::sync::atomic::Ordering::Relaxed;
use family::FamilyHooks;
use kernel::prelude::*;
use lane::Tally;
use request::Wanted;
use source::{Feed, Source};
use tracker::{FILTERED, OPEN, RECORDS, RESTARTS, WIDE};

/// Calls of a function that can be under way on each CPU, besides those that sleep.
const CALLS_PER_CPU: usize = 2 * abi::PMU_NOTIFY_MAX_DEPTH as usize;

fn bit(on: bool, bit: u32) -> u32 {
    if on {
        bit
    } else {
        0
    }
}

struct Attached {
    begin: Source,
    end: Option<Source>,
    /// Its mode when closed.
    mode: u32,
    /// A bit for each counter.
    calibrated: u16,
    /// While running, what to add to `Source::withheld`; else the totals.
    withheld: [u64; 2],
}

impl Attached {
    fn new(feed: Feed<'_>, wanted: &Wanted, common_mode: u32) -> Outcome<Self> {
        let has = |flag| wanted.flags & flag != 0;
        let source = |point, role| {
            Source::new(feed, point, role, has(abi::PMU_NOTIFY_REGION_WAIT))
                .map_err(|refusal| refusal.of_point(feed.region, role == Role::End))
        };
        // Perf calls the newer event first, so a tracepoint that is both ends before it begins.
        let begin = source(&wanted.begin, Role::Begin)?;
        let end = wanted.end.as_ref().map(|end| source(end, Role::End));
        let restarts = end.is_some() && !has(abi::PMU_NOTIFY_REGION_RECURSIVE);
        Ok(Self {
            begin,
            end: end.transpose()?,
            mode: common_mode
                | bit(restarts, RESTARTS)
                | bit(has(abi::PMU_NOTIFY_REGION_RECORD), RECORDS),
            calibrated: 0,
            withheld: [0; 2],
        })
    }

    fn costs_as(&self, other: &Self) -> bool {
        let kind = |one: &Self| (one.begin.kind(), one.end.as_ref().map(Source::kind));
        self.mode == other.mode && kind(self) == kind(other)
    }

    /// `withheld`, joined with what the kernel says now.
    fn withheld_with(&self, join: fn(u64, u64) -> u64) -> [u64; 2] {
        let ([a, b], [c, d]) = (self.withheld, self.begin.withheld());
        [join(a, c), join(b, d)]
    }
}

/// A monitor's regions. Dropping it takes every probe away, and sleeps.
pub(crate) struct Regions {
    attached: KVVec<Attached>,
    tracker: Shared<Tracker>,
    width: usize,
    calls: u32,
    _switches: SchedHook<Tracker>,
    _family: Option<FamilyHooks>,
}

impl Regions {
    /// They start closed, and not calibrated.
    pub(crate) fn new(request: &Request, session: &Session, target: &Target) -> Outcome<Self> {
        for (index, wanted) in request.regions.iter().enumerate() {
            let records = wanted.flags & abi::PMU_NOTIFY_REGION_RECORD != 0;
            Refusal::NO_RING
                .of_point(index, false)
                .unless(!records || session.parts.rings.is_some())?;
        }
        let (count, sleepers) = (request.regions.len(), request.max_sleepers);
        let (family, hooks) = request.filter.map(Family::new).transpose()?.unzip();
        let tracker = Shared::new(Tracker::new(session, target, count, sleepers, family)?)?;
        let running = target.lanes().saturating_mul(CALLS_PER_CPU);
        let mut this = Self {
            attached: KVVec::with_capacity(count, GFP)?,
            _switches: SchedHook::switches(&tracker)?,
            _family: hooks,
            tracker,
            width: session.width,
            calls: sleepers.saturating_add(running) as u32,
        };
        let mode = bit(request.filter.is_some(), FILTERED) | bit(session.width > 1, WIDE);
        for (wanted, region) in request.regions.iter().zip(this.tracker.regions.iter()) {
            // Each probe takes a while.
            if sys::caller_is_killed() {
                return Err(EINTR.into());
            }
            let feed = feed(&this.tracker, this.attached.len(), this.calls);
            let attached = Attached::new(feed, wanted, mode)?;
            region.mode.store(attached.mode, Relaxed);
            this.attached.push(attached, GFP)?;
        }
        Ok(this)
    }

    /// Measures each kind of region once. The counters must be on, and the regions closed.
    pub(crate) fn calibrate(&mut self) -> Result {
        let spare = feed(&self.tracker, self.attached.len(), CALLS_PER_CPU as u32);
        for (index, region) in self.tracker.regions.iter().enumerate() {
            let Some((earlier, [own, ..])) = self.attached.split_at_mut_checked(index) else {
                break;
            };
            let costs = region.costs.get(..self.width).ok_or(EINVAL)?;
            let mut earlier = earlier.iter().zip(self.tracker.regions.iter());
            own.calibrated = match earlier.find(|(other, _)| other.costs_as(own)) {
                Some((other, known)) => {
                    for (to, from) in costs.iter().zip(&known.costs) {
                        to.inside.store(from.inside.load(Relaxed), Relaxed);
                        to.whole.store(from.whole.load(Relaxed), Relaxed);
                    }
                    other.calibrated
                }
                None => {
                    let sources = (&own.begin, own.end.as_ref());
                    match calibration::calibrate(spare, sources, own.mode, costs) {
                        Err(error) if error == ENOMEM => return Err(error),
                        // The result says so.
                        known => known.unwrap_or(0),
                    }
                }
            };
        }
        Ok(())
    }

    fn is_open(&self) -> bool {
        self.tracker.follows_tasks.load(Relaxed)
    }

    /// The counters must be on.
    pub(crate) fn open(&mut self) {
        self.tracker.follows_tasks.store(true, Relaxed);
        // No CPU may begin a pass and then miss the switch.
        sys::wait_for_points();
        for (own, region) in self.attached.iter_mut().zip(self.tracker.regions.iter()) {
            own.withheld = own.withheld_with(u64::wrapping_sub);
            region.mode.store(own.mode | OPEN, Relaxed);
        }
    }

    /// Afterwards no point is being handled, and the passes that were open count as missed.
    pub(crate) fn close(&mut self) {
        let tracker = &*self.tracker;
        for (own, region) in self.attached.iter_mut().zip(tracker.regions.iter()) {
            region.mode.store(own.mode, Relaxed);
            own.withheld = own.withheld_with(u64::wrapping_add);
        }
        sys::wait_for_points();
        tracker.follows_tasks.store(false, Relaxed);
        sys::wait_for_points();
        for lane in tracker.lanes.iter() {
            for stack in &lane.stacks {
                lane.abandon(stack, Tally::NoEnd);
            }
        }
        if let Some(lane) = tracker.lanes.first() {
            tracker
                .sleepers
                .drain(|region| lane.count(region, Tally::NoEnd));
        }
    }

    pub(crate) fn reset(&mut self) {
        let open = self.is_open();
        if open {
            self.close();
        }
        self.tracker
            .lanes
            .iter()
            .for_each(|lane| lane.forget_results());
        self.attached
            .iter_mut()
            .for_each(|own| own.withheld = [0; 2]);
        if open {
            self.open();
        }
    }

    /// Catches up with CPUs that have arrived.
    pub(crate) fn refresh(&mut self) -> Result {
        for (index, own) in self.attached.iter_mut().enumerate() {
            let feed = feed(&self.tracker, index, self.calls);
            own.begin.refresh(feed)?;
            own.end.as_mut().map_or(Ok(()), |end| end.refresh(feed))?;
        }
        Ok(())
    }

    /// Fills in `result`, whose figures must be zero, and returns its buckets.
    pub(crate) fn result(&self, result: &mut pmu_notify_result) -> Outcome<KVVec<Bucket>> {
        let (index, counter) = (result.region as usize, result.counter as usize);
        let own = self.attached.get(index).ok_or(Refusal::NO_REGION)?;
        let region = self.tracker.regions.get(index).ok_or(Refusal::NO_REGION)?;
        let cost = region.costs.get(counter).filter(|_| counter < self.width);
        result.overhead = cost.ok_or(Refusal::INDEX)?.inside.load(Relaxed) as i64;
        if own.calibrated >> counter & 1 == 0 {
            result.state |= abi::PMU_NOTIFY_RESULT_UNCALIBRATED;
        }
        if own.begin.is_detached() || own.end.as_ref().is_some_and(Source::is_detached) {
            result.state |= abi::PMU_NOTIFY_RESULT_DETACHED;
        }
        self.add_tallies(own, result);

        let lanes = self.tracker.lanes.iter();
        let parts = lanes.filter_map(|lane| lane.histograms(index).nth(counter));
        result.sum = parts
            .clone()
            .fold(0, |sum, part| sum.wrapping_add(part.sum()));
        let mut buckets = KVVec::new();
        for place in 0..histogram::BUCKETS {
            let same = parts.clone().filter_map(|part| part.bucket(place));
            if let Some(bucket) = same.reduce(histogram::merge) {
                result.passes = result.passes.wrapping_add(bucket.passes);
                buckets.push(bucket, GFP)?;
            }
            if place % 64 == 0 {
                sys::yield_cpu();
            }
        }
        result.nr_buckets = buckets.len() as u32;
        result.min = buckets.first().map_or(0, |bucket| bucket.min);
        result.max = buckets.last().map_or(0, |bucket| bucket.max);
        Ok(buckets)
    }

    fn add_tallies(&self, own: &Attached, result: &mut pmu_notify_result) {
        let (index, counter) = (result.region as usize, result.counter as usize);
        let total = |tally| {
            let parts = self
                .tracker
                .lanes
                .iter()
                .map(|lane| lane.tally(index, tally));
            parts.fold(0, u64::wrapping_add)
        };
        let [no_slot, reentered] = if self.is_open() {
            own.withheld_with(u64::wrapping_add)
        } else {
            own.withheld
        };
        let (unmatched, dropped) = (total(Tally::Unmatched), total(Tally::NoSlot));
        for (cause, missed) in [
            (abi::PMU_NOTIFY_MISS_NO_SLOT, dropped.wrapping_add(no_slot)),
            (abi::PMU_NOTIFY_MISS_NO_END, total(Tally::NoEnd)),
            (
                abi::PMU_NOTIFY_MISS_NO_BEGIN,
                unmatched.saturating_sub(dropped),
            ),
            (abi::PMU_NOTIFY_MISS_OFF_PMU, total(Tally::OffPmu(counter))),
            (abi::PMU_NOTIFY_MISS_PAUSED, total(Tally::Paused(counter))),
            (
                abi::PMU_NOTIFY_MISS_REENTERED,
                total(Tally::Reentered).wrapping_add(reentered),
            ),
        ] {
            if let Some(slot) = result.missed.get_mut(cause as usize) {
                *slot = missed;
            }
        }
        result.marks = total(Tally::Marks);
    }
}

fn feed(tracker: &Shared<Tracker>, region: usize, calls: u32) -> Feed<'_> {
    Feed {
        tracker,
        region,
        calls,
    }
}

// SPDX-License-Identifier: GPL-2.0

//! Regions: the events between two points in kernel code.
//!
//! ```text
//!   request ──► source (marker, probe, tracepoint) ──► tracker ──► cpu: stacks, histograms, ring
//!                  ▲                                      │
//!    calibration ─► trials            kinds ◄─ sleepers ◄─┴─► processes
//! ```
//!
//! The counters follow CPUs. A pass is charged its own task's events only, because the tracker also
//! hears of every context switch. This file has what may sleep, under the monitor's mutex.

mod calibration;
mod cpu;
mod kinds;
mod misses;
mod processes;
mod request;
mod sleepers;
mod source;
mod tracker;
mod trials;

pub(crate) use cpu::Counters;
pub(crate) use request::{Request, FLAGS};
pub(crate) use tracker::Tracker;

use crate::{
    abi::{self, pmu_notify_bucket as Bucket, pmu_notify_result},
    common::histogram,
    support::{
        quota::Ledger,
        refusal::{Outcome, Refusal},
    },
    sys::{self, Role, SchedHook, Shared, GFP},
};
use calibration::{Calibration, Shape};
use core::{array, sync::atomic::Ordering::Relaxed};
use cpu::Tally;
use kernel::{prelude::*, sync::Arc};
use processes::{ProcessHooks, Processes};
use request::Wanted;
use source::{Feed, Source};
use tracker::{FILTERED, OPEN, RECORDS, RESTARTS};

/// Calls of a function that can be under way on each CPU, besides those that sleep.
const CALLS_PER_CPU: usize = 2 * abi::PMU_NOTIFY_MAX_DEPTH as usize;
/// But no more than this on all CPUs: a kretprobe's pool has room for every call on each CPU.
const MAX_RUNNING_CALLS: usize = 4096;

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
    /// While running, what to add to `Source::withheld`; else the totals.
    withheld: [u64; 3],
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
            withheld: [0; 3],
        })
    }

    /// `None` if it cannot be calibrated.
    fn shape(&self) -> Option<Shape> {
        Some(Shape {
            begin: self.begin.kind()?,
            end: match &self.end {
                Some(end) => Some(end.kind()?),
                None => None,
            },
            mode: self.mode,
        })
    }

    /// `withheld`, joined with what the kernel says now.
    fn withheld_with(&self, join: fn(u64, u64) -> u64) -> [u64; 3] {
        let now = self.begin.withheld();
        array::from_fn(|cause| join(self.withheld[cause], now[cause]))
    }
}

/// A monitor's regions. Dropping it takes every probe away, and sleeps.
pub(crate) struct Regions {
    attached: KVVec<Attached>,
    /// One for each shape of region.
    calibrations: KVVec<Calibration>,
    tracker: Shared<Tracker>,
    width: usize,
    calls: u32,
    _switches: SchedHook<Tracker>,
    _process_hooks: Option<ProcessHooks>,
}

impl Regions {
    /// They start closed, and not calibrated.
    pub(crate) fn new(
        request: &Request,
        counters: Counters<'_>,
        ledger: &Arc<Ledger>,
    ) -> Outcome<Self> {
        for (index, wanted) in request.regions.iter().enumerate() {
            let records = wanted.flags & abi::PMU_NOTIFY_REGION_RECORD != 0;
            Refusal::NO_RING
                .of_point(index, false)
                .unless(!records || counters.rings.is_some())?;
        }
        let (count, sleepers) = (request.regions.len(), request.max_sleepers);
        let (processes, hooks) = request.filter.map(Processes::new).transpose()?.unzip();
        let tracker = Shared::new(Tracker::new(counters, ledger, request, processes)?)?;
        let running = counters.target.lanes().saturating_mul(CALLS_PER_CPU);
        let mut this = Self {
            attached: KVVec::with_capacity(count, GFP)?,
            calibrations: KVVec::new(),
            _switches: SchedHook::switches(&tracker)?,
            _process_hooks: hooks,
            tracker,
            width: counters.width,
            calls: sleepers.saturating_add(running.min(MAX_RUNNING_CALLS)) as u32,
        };
        let mode = bit(request.filter.is_some(), FILTERED);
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

    /// Measures each shape of region once. The counters must be on, and the regions closed.
    pub(crate) fn calibrate(&mut self) -> Outcome {
        let spare = feed(&self.tracker, self.attached.len(), CALLS_PER_CPU as u32);
        for (own, region) in self.attached.iter().zip(self.tracker.regions.iter()) {
            if let (Some(shape), None) = (own.shape(), self.calibration(own)) {
                let calibration = Calibration::new(spare, shape, self.width)?;
                self.calibrations.push(calibration, GFP)?;
            }
            if let Some(calibration) = self.calibration(own) {
                calibration.apply(&region.costs);
            }
        }
        Ok(())
    }

    /// Sees whether measuring still costs what it did. The regions must be closed. If the counters
    /// are not on, the results say that it could not tell.
    pub(crate) fn check_calibration(&mut self) {
        let spare = feed(&self.tracker, self.attached.len(), CALLS_PER_CPU as u32);
        for calibration in self.calibrations.iter_mut() {
            calibration.check(spare);
        }
    }

    fn calibration(&self, own: &Attached) -> Option<&Calibration> {
        let shape = own.shape()?;
        self.calibrations.iter().find(|known| known.shape == shape)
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
        for cpu in tracker.cpus.iter() {
            for stack in &cpu.stacks {
                cpu.abandon(stack, Tally::NoEnd);
            }
        }
        if let Some(cpu) = tracker.cpus.first() {
            tracker
                .sleepers
                .drain(|region| cpu.count(region, Tally::NoEnd));
        }
    }

    pub(crate) fn reset(&mut self) {
        let open = self.is_open();
        if open {
            self.close();
        }
        self.tracker
            .cpus
            .iter()
            .for_each(|cpu| cpu.forget_results());
        self.attached
            .iter_mut()
            .for_each(|own| own.withheld = [0; 3]);
        self.calibrations.iter_mut().for_each(Calibration::reset);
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
        Refusal::INDEX.unless(counter < self.width)?;
        match self.calibration(own).and_then(|all| all.of(counter)) {
            Some(overhead) => overhead.describe(result),
            None => result.state |= abi::PMU_NOTIFY_RESULT_UNCALIBRATED,
        }
        if own.begin.is_detached() || own.end.as_ref().is_some_and(Source::is_detached) {
            result.state |= abi::PMU_NOTIFY_RESULT_DETACHED;
        }
        let withheld = if self.is_open() {
            own.withheld_with(u64::wrapping_add)
        } else {
            own.withheld
        };
        misses::describe(&self.tracker.cpus, withheld, result);

        let cpus = self.tracker.cpus.iter();
        let parts = cpus.filter_map(|cpu| cpu.histograms(index).nth(counter));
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
}

fn feed(tracker: &Shared<Tracker>, region: usize, calls: u32) -> Feed<'_> {
    Feed {
        tracker,
        region,
        calls,
    }
}

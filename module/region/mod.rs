// SPDX-License-Identifier: GPL-2.0

//! Regions: the events between two points in kernel code.
//!
//! ```text
//!   request ──► source (marker, probe, tracepoint) ───► points ──► cpu: stacks, histograms, ring
//!                  ▲                                      │
//!    calibration ─► trials            kinds ◄─ sleepers ◄─┼─► processes
//!                                                         └─► details ──► groups, worst, tree
//! ```
//!
//! The counters follow CPUs. A pass is charged its own task's events only, because the tracker also
//! hears of every context switch. This file has what may sleep, under the monitor's mutex.

mod attached;
mod calibration;
mod cpu;
mod details;
mod groups;
mod kinds;
mod misses;
mod points;
mod pool;
mod processes;
mod request;
mod results;
mod sleepers;
mod source;
mod tracker;
mod tree;
mod trials;
mod worst;

pub(crate) use cpu::Counters;
pub(crate) use request::{check_rights, Request, FLAGS};
pub(crate) use results::{List, LISTS};
pub(crate) use tracker::Tracker;

use crate::{
    abi,
    config::Target,
    support::{
        presence::Presence,
        quota::Ledger,
        refusal::{Outcome, Refusal},
    },
    sys::{self, Bundle, Callees, Peeks, SchedHook, Shared, GFP},
};
use attached::{bit, Attached};
use calibration::{Calibration, CallCalibration};
use core::sync::atomic::Ordering::Relaxed;
use cpu::Tally;
use kernel::{prelude::*, sync::Arc};
use processes::{ProcessHooks, Processes};
use source::Feed;
use tracker::{FILTERED, GROUPS, OPEN, TREE};
use tree::Tree;

/// Calls of a function that can be under way on each CPU, besides those that sleep.
const CALLS_PER_CPU: usize = 2 * abi::PMU_NOTIFY_MAX_DEPTH as usize;
/// But no more than this on all CPUs: a kretprobe's pool has room for every call on each CPU.
const MAX_RUNNING_CALLS: usize = 4096;

/// A monitor's regions. Dropping it takes every probe away, and sleeps.
pub(crate) struct Regions {
    attached: KVVec<Attached>,
    bundle: Option<KBox<Bundle>>,
    /// The bundle's misses, kept as a region keeps what has been withheld.
    unseen: u64,
    callees: Option<Callees>,
    /// One for each shape of region, and for each user function.
    calibrations: KVVec<Calibration>,
    call_calibration: Option<CallCalibration>,
    tracker: Shared<Tracker>,
    width: usize,
    calls: u32,
    _switches: SchedHook<Tracker>,
    _process_hooks: Option<ProcessHooks>,
}

impl Regions {
    /// They start closed, and calibrated. The counters must be on.
    pub(crate) fn new(
        request: &Request,
        counters: Counters<'_>,
        ledger: &Arc<Ledger>,
    ) -> Outcome<Self> {
        let mut this = Self::empty(request, counters, ledger)?;
        if request.tree.is_some() {
            this.call_calibration = Some(CallCalibration::begin(&this.tracker, this.width)?);
            // First, so that the regions' probes and their twins are alike in being newer.
            this.callees = Some(Callees::new(this.spare().hook())?);
        }
        this.attach(request)?;
        this.calibrate(request)?;
        Ok(this)
    }

    /// Regions that measure nothing, and keep `presence` up to date. They start closed.
    pub(crate) fn for_presence(
        request: &Request,
        presence: &Arc<Presence>,
        ledger: &Arc<Ledger>,
    ) -> Outcome<Self> {
        Refusal::DETAILS.unless(!request.has_details())?;
        let counters = Counters {
            target: &Target::all_cpus()?,
            peeks: &Arc::new(Peeks::new(sys::cpu_ids())?, GFP)?,
            width: 1,
            times: 0,
            rings: None,
            presence: Some(presence),
        };
        let mut this = Self::empty(request, counters, ledger)?;
        this.attach(request)?;
        Ok(this)
    }

    fn empty(request: &Request, counters: Counters<'_>, ledger: &Arc<Ledger>) -> Outcome<Self> {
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
        Ok(Self {
            attached: KVVec::with_capacity(count, GFP)?,
            bundle: None,
            unseen: 0,
            callees: None,
            calibrations: KVVec::new(),
            call_calibration: None,
            _switches: SchedHook::switches(&tracker)?,
            _process_hooks: hooks,
            tracker,
            width: counters.width,
            calls: sleepers.saturating_add(running.min(MAX_RUNNING_CALLS)) as u32,
        })
    }

    fn attach(&mut self, request: &Request) -> Outcome {
        if request.suits_a_bundle() {
            self.bundle = Some(KBox::new(Bundle::new(self.spare().hook())?, GFP)?);
        }
        let mode = bit(request.filter.is_some(), FILTERED)
            | bit(request.groups.is_some(), GROUPS)
            | bit(request.tree.is_some(), TREE);
        let feed_for = |region| {
            // Each probe takes a while.
            Refusal::from(EINTR).unless(!sys::caller_is_killed())?;
            Outcome::Ok(feed(&self.tracker, region, self.calls))
        };
        let mut dear = 0u32;
        for (wanted, region) in request.regions.iter().zip(self.tracker.regions.iter()) {
            let feed = feed_for(self.attached.len())?;
            let attached = Attached::new(feed, wanted, mode, self.bundle.as_deref_mut())?;
            dear = dear.wrapping_add(attached.begin.is_dear().into());
            Refusal::REGIONS.unless(dear <= abi::PMU_NOTIFY_MAX_REGIONS)?;
            region.mode.store(attached.mode, Relaxed);
            self.attached.push(attached, GFP)?;
        }
        let regions = self.attached.iter_mut().zip(request.regions.iter());
        for (region, (attached, wanted)) in regions.enumerate() {
            attached.add_end(feed_for(region)?, wanted)?;
        }
        Ok(self.bundle.as_deref_mut().map_or(Ok(()), Bundle::arm)?)
    }

    fn spare(&self) -> Feed<'_> {
        spare(&self.tracker)
    }

    /// Measures each shape of region once.
    fn calibrate(&mut self, request: &Request) -> Outcome {
        if let Some(calls) = &mut self.call_calibration {
            calls.finish(&self.tracker)?;
        }
        let (tracker, known) = (&self.tracker, &mut self.calibrations);
        let regions = request.regions.iter().zip(tracker.regions.iter());
        for (own, (wanted, region)) in self.attached.iter_mut().zip(regions) {
            let shape = own.shape();
            let same = known
                .iter()
                .position(|known| shape.is_some() && known.shape == shape);
            let place = same.unwrap_or(known.len());
            match (same, shape) {
                (Some(_), _) => {}
                (None, Some(shape)) => {
                    known.push(Calibration::new(spare(tracker), shape, self.width)?, GFP)?
                }
                (None, None) if wanted.costs.is_empty() => continue,
                (None, None) => known.push(Calibration::given(&wanted.costs)?, GFP)?,
            }
            own.calibration = Some(place);
            known.get(place).inspect(|found| found.apply(&region.costs));
        }
        self.tracker.forget_results();
        Ok(())
    }

    /// Sees whether measuring still costs what it did. The regions must be closed. If the counters
    /// are not on, the results say that it could not tell.
    pub(crate) fn check_calibration(&mut self) {
        if let Some(calls) = &mut self.call_calibration {
            calls.check(&self.tracker);
        }
        for calibration in self.calibrations.iter_mut() {
            calibration.check(spare(&self.tracker));
        }
    }

    fn is_open(&self) -> bool {
        self.tracker.follows_tasks.load(Relaxed)
    }

    /// `unseen`, joined with what the kernel says now.
    fn unseen_with(&self, join: fn(u64, u64) -> u64) -> u64 {
        join(
            self.unseen,
            self.bundle.as_deref().map_or(0, Bundle::missed),
        )
    }

    /// The counters must be on.
    pub(crate) fn open(&mut self) {
        self.tracker.follows_tasks.store(true, Relaxed);
        // No CPU may begin a pass and then miss the switch.
        sys::wait_for_points();
        self.unseen = self.unseen_with(u64::wrapping_sub);
        for (own, region) in self.attached.iter_mut().zip(self.tracker.regions.iter()) {
            own.withheld = own.withheld_with(u64::wrapping_sub);
            region.mode.store(own.mode | OPEN, Relaxed);
        }
    }

    /// Afterwards no point is being handled, and the passes that were open count as missed.
    pub(crate) fn close(&mut self) {
        self.unseen = self.unseen_with(u64::wrapping_add);
        let tracker = &*self.tracker;
        // First, as a walk would outlast a pass whose end is not heard.
        tracker.tree.iter().for_each(Tree::halt);
        for (own, region) in self.attached.iter_mut().zip(tracker.regions.iter()) {
            region.mode.store(own.mode, Relaxed);
            own.withheld = own.withheld_with(u64::wrapping_add);
        }
        sys::wait_for_points();
        tracker.follows_tasks.store(false, Relaxed);
        sys::wait_for_points();
        tracker.tree.iter().for_each(Tree::end_walks);
        tracker
            .presence
            .iter()
            .for_each(|presence| presence.clear());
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
        self.tracker.forget_results();
        self.unseen = 0;
        self.attached
            .iter_mut()
            .for_each(|own| own.withheld = [0; 3]);
        self.calibrations.iter_mut().for_each(Calibration::reset);
        self.call_calibration
            .iter_mut()
            .for_each(CallCalibration::reset);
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
}

fn feed(tracker: &Shared<Tracker>, region: usize, calls: u32) -> Feed<'_> {
    Feed {
        tracker,
        region,
        calls,
    }
}

/// The tracker's last region, which is calibration's.
fn spare(tracker: &Shared<Tracker>) -> Feed<'_> {
    feed(
        tracker,
        tracker.regions.len().wrapping_sub(1),
        CALLS_PER_CPU as u32,
    )
}

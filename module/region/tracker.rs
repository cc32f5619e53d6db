// SPDX-License-Identifier: GPL-2.0

//! All that a monitor's points can reach: its regions, each CPU's state, and the results.

use super::{
    cpu::{Counters, CpuState},
    groups::Groups,
    kinds::CoreKinds,
    pool::Pool,
    processes::Processes,
    request::{Point, Request, Wanted},
    sleepers::{Luggage, Sleepers},
    tree::Tree,
    worst::Worst,
};
use crate::{
    common::{histogram::Histogram, passes::NOTES},
    config::MAX_COUNTERS,
    support::{
        presence::Presence,
        quota::{Charge, Ledger},
        refusal::Outcome,
    },
    sys::{self, Here, PidNamespace, Shared},
};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use kernel::{alloc::KVVec, sync::Arc};

/// In a region's mode: its passes are being measured.
pub(super) const OPEN: u32 = 1 << 0;
/// Only some processes' passes count.
pub(super) const FILTERED: u32 = 1 << 1;
pub(super) const RECORDS: u32 = 1 << 2;
pub(super) const GROUPS: u32 = 1 << 3;
/// For calibration: filters, records, groups, trees and marks take their usual paths, but to no effect.
pub(super) const TRIAL: u32 = 1 << 4;
/// A second begin abandons the first.
pub(super) const RESTARTS: u32 = 1 << 5;
pub(super) const TREE: u32 = 1 << 6;
/// It is a function, with arguments and a result.
pub(super) const CALL: u32 = 1 << 7;
/// A tree's probe sees that function too.
pub(super) const CALLEE: u32 = 1 << 8;
/// That function is in a program.
pub(super) const USER: u32 = 1 << 9;
/// Its arguments are those of the task's system call.
pub(super) const SYSCALL: u32 = 1 << 10;

/// If histograms for each CPU would take more bytes than this, CPUs share them.
const HISTOGRAM_BUDGET: usize = 128 << 20;

/// What measuring a pass adds to one counter.
#[derive(Default)]
pub(super) struct Cost {
    /// Between the two readings.
    pub(super) inside: AtomicU64,
    /// In all, as a pass around it sees it.
    pub(super) whole: AtomicU64,
    /// What a mark adds to a pass around it; or a call of the function whose return is the end.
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
    pub(super) fn halves(&self) -> impl Iterator<Item = u64> + '_ {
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
    /// And neither a tree nor a presence.
    pub(super) has_one_counter: bool,
    /// Its points must call `begin_with` and `end_with`, which alone know of what follows.
    pub(super) wants_details: bool,
    /// The histograms, if the CPUs have none of their own.
    pub(super) pool: Option<Pool>,
    pub(super) groups: Option<Groups>,
    pub(super) worst: Option<Worst>,
    pub(super) tree: Option<Tree>,
    pub(super) above: Option<i64>,
    pub(super) presence: Option<Arc<Presence>>,
    pub(super) processes: Option<Shared<Processes>>,
    pub(super) kinds: CoreKinds,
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
        let (target, width) = (counters.target, counters.width);
        let kinds = CoreKinds::new(request.joined, counters.width)?;
        let (regions, max_sleepers) = (request.regions.len(), request.max_sleepers);
        let regions = regions.saturating_add(1);
        let lanes = || 0..target.lanes();
        let cpus = lanes().filter(|cpu| target.uses_lane(*cpu)).count();
        let series = counters
            .presence
            .map_or(regions.saturating_mul(width), |_| 0);
        let pool = Pool::plan(series, cpus, HISTOGRAM_BUDGET);
        let pool = (pool.copies < cpus).then_some(pool);
        let own = |cpu| {
            if pool.is_none() && target.uses_lane(cpu) {
                series
            } else {
                0
            }
        };
        let in_a_program = |wanted: &Wanted| matches!(wanted.begin, Point::UserFunction(_));
        let has_notes = request.groups.is_some()
            || request.worst != 0
            || request.regions.iter().any(in_a_program);
        let luggage = Luggage {
            width,
            notes: if has_notes { NOTES } else { 0 },
            times: counters.times,
        };
        let groups = request
            .groups
            .map(|(by, room)| Groups::plan(by, room, regions, width, cpus));
        let parts = [
            Sleepers::bytes(max_sleepers, luggage),
            pool.map_or(0, |plan| plan.bytes()),
            groups.map_or(0, |plan| plan.bytes()),
            Worst::bytes(request.worst, regions).saturating_mul(cpus),
            request
                .tree
                .map_or(0, |_| Tree::bytes(width).saturating_mul(cpus)),
        ];
        let states = lanes().map(|cpu| CpuState::bytes(regions, own(cpu)));
        let bytes = states.chain(parts).fold(0, usize::saturating_add);
        let charge = Ledger::charge_tables(ledger, bytes)?;
        let worst = (request.worst != 0).then(|| Worst::new(request.worst, regions, target));
        Ok(Self {
            regions: sys::table(regions, |_| Ok(Region::default()))?,
            cpus: sys::table(target.lanes(), |cpu| {
                CpuState::new(counters, cpu, regions, own(cpu))
            })?,
            sleepers: Sleepers::new(max_sleepers, luggage)?,
            follows_tasks: AtomicBool::new(false),
            has_one_counter: width == 1 && request.tree.is_none() && counters.presence.is_none(),
            wants_details: request.has_details() || pool.is_some() || counters.presence.is_some(),
            pool: pool.map(Pool::new).transpose()?,
            groups: groups.map(Groups::new).transpose()?,
            worst: worst.transpose()?,
            tree: request
                .tree
                .map(|depth| Tree::new(depth, width, target))
                .transpose()?,
            above: request.above,
            presence: counters.presence.cloned(),
            processes,
            kinds,
            namespace: PidNamespace::of_caller(),
            _charge: charge,
        })
    }

    /// The parts of one region's histogram of one counter.
    pub(super) fn histograms(
        &self,
        region: usize,
        counter: usize,
    ) -> impl Iterator<Item = Histogram<'_>> + Clone {
        let series = region
            .wrapping_mul(self.sleepers.luggage.width)
            .wrapping_add(counter);
        let pooled = self.pool.iter().flat_map(move |pool| pool.parts(series));
        self.cpus
            .iter()
            .filter_map(move |cpu| cpu.histogram(series))
            .chain(pooled)
    }

    /// The regions must be closed. May sleep.
    pub(super) fn forget_results(&self) {
        self.cpus.iter().for_each(CpuState::forget_results);
        self.pool.iter().for_each(Pool::clear);
        self.groups.iter().for_each(Groups::clear);
        self.worst.iter().for_each(Worst::clear);
        self.tree.iter().for_each(Tree::clear);
    }

    /// The current task's pid and tid, as the user knows them.
    pub(super) fn ids(&self, here: Here<'_>) -> (u32, u32) {
        match &self.namespace {
            Some(namespace) => namespace.current_ids(),
            None => (here.task().process_id(), here.task().thread_id()),
        }
    }

    pub(super) fn find(&self, index: usize, here: Here<'_>) -> Option<(&Region, &CpuState)> {
        Some((self.regions.get(index)?, self.cpus.get(here.cpu)?))
    }
}

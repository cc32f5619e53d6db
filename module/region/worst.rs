// SPDX-License-Identifier: GPL-2.0

//! Each region's dearest passes. Every CPU keeps its own, so none is lost at any rate.

use super::{
    points::Ended,
    tracker::{Tracker, CALL, USER},
};
use crate::{
    abi::{self, pmu_notify_worst},
    common::{
        dearest::{self, Dearest, HEADER_WORDS},
        ring::{self, pair, WORD},
    },
    config::{Target, MAX_COUNTERS},
    sys::{self, Buffer, Exit, Words, GFP},
};
use core::{
    mem::{offset_of, size_of},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};
use kernel::{alloc::KVVec, error::Result};

/// A pass is kept as the words of a `struct pmu_notify_worst`.
pub(super) const WORDS: usize = size_of::<pmu_notify_worst>() / WORD;
const ENTRY_WORDS: usize = HEADER_WORDS + WORDS;
const FRAMES: usize = WORDS - offset_of!(pmu_notify_worst, stack) / WORD;
/// With those of the probe, which come first.
const ALL_FRAMES: usize = FRAMES + 24;

struct Lane {
    /// One for each region.
    floors: Words<1>,
    /// Region by region.
    entries: Words<ENTRY_WORDS>,
}

pub(super) struct Worst {
    lanes: KVVec<Lane>,
    count: usize,
}

impl Worst {
    /// What `new` allocates for each CPU.
    pub(super) fn bytes(count: usize, regions: usize) -> usize {
        count
            .saturating_mul(regions)
            .saturating_mul(ENTRY_WORDS * WORD)
    }

    /// The last of the `regions` is calibration's.
    pub(super) fn new(count: usize, regions: usize, target: &Target) -> Result<Self> {
        let lane = |cpu| {
            let regions = if target.uses_lane(cpu) { regions } else { 0 };
            Ok(Lane {
                floors: Words::new(regions, Some(cpu))?,
                entries: Words::new(regions.saturating_mul(count), Some(cpu))?,
            })
        };
        let lanes = sys::table(target.lanes(), lane)?;
        let this = Self { lanes, count };
        this.clear();
        Ok(this)
    }

    /// Whether a pass of this rank is among the dearest so far.
    #[inline]
    pub(super) fn takes(&self, rank: u64, pass: Ended<'_>) -> bool {
        let floor = self
            .lanes
            .get(pass.here.cpu)
            .and_then(|lane| lane.floors.get(pass.index));
        floor.is_some_and(|[floor]| rank > floor.load(Relaxed))
    }

    fn list<'a>(&self, lane: &'a Lane, region: usize) -> Option<Dearest<'a, ENTRY_WORDS>> {
        let [floor] = lane.floors.get(region)?;
        let entries = lane
            .entries
            .get(region.wrapping_mul(self.count)..)?
            .get(..self.count)?;
        Some(Dearest { floor, entries })
    }

    #[inline(never)]
    pub(super) fn add(&self, rank: u64, tracker: &Tracker, pass: Ended<'_>, exit: &Exit) {
        let lane = self.lanes.get(pass.here.cpu);
        if let Some(list) = lane.and_then(|lane| self.list(lane, pass.index)) {
            list.offer(rank, |item| describe(item, tracker, pass, exit));
        }
    }

    /// The dearest of all the CPUs', in descending order. May sleep.
    pub(super) fn of(&self, region: usize) -> Result<KVVec<u64>> {
        let mut kept = sys::table(self.count, |_| Ok((0, [0; WORDS])))?;
        let lists = self.lanes.iter().filter_map(|lane| self.list(lane, region));
        for entry in lists.flat_map(|list| list.entries) {
            let mut item = [0; WORDS];
            let mut carried = (dearest::read(entry, &mut item).unwrap_or(0), item);
            let at = kept.partition_point(|(rank, _)| *rank >= carried.0);
            for later in kept.iter_mut().skip(at) {
                core::mem::swap(later, &mut carried);
            }
            sys::yield_cpu();
        }
        let mut words = KVVec::new();
        for (_, item) in kept.iter().filter(|(rank, _)| *rank != 0) {
            words.extend_from_slice(item, GFP)?;
        }
        Ok(words)
    }

    /// The regions must be closed. May sleep.
    pub(super) fn clear(&self) {
        for lane in self.lanes.iter() {
            lane.floors.clear();
            lane.entries.clear();
            // A trial costs what a pass does that is not among them.
            if let Some([floor]) = lane.floors.last() {
                floor.store(u64::MAX, Relaxed);
            }
        }
    }
}

fn describe(item: &[AtomicU64], tracker: &Tracker, pass: Ended<'_>, exit: &Exit) {
    let Ended {
        cpu, missing, here, ..
    } = pass;
    let mut frames = Buffer::<u64, ALL_FRAMES>::new();
    let whole = match pass.mode & USER {
        0 => exit.kernel_stack(&mut frames) && frames.len() <= FRAMES,
        _ => frames.push(exit.ip()),
    };
    let (is_call, (pid, tid)) = (pass.mode & CALL != 0, tracker.ids(here));
    let flags = if is_call {
        abi::PMU_NOTIFY_WORST_CALL
    } else {
        0
    } | if whole {
        0
    } else {
        abi::PMU_NOTIFY_WORST_TRUNCATED
    };
    let has_value = |counter| counter < cpu.counters.width() && !missing.has(counter);
    let load_if = |wanted: bool, word: &AtomicU64| if wanted { word.load(Relaxed) } else { 0 };
    let values = (0..MAX_COUNTERS).map(|counter| load_if(has_value(counter), &cpu.now[counter]));
    let arguments = pass
        .frame
        .arguments()
        .iter()
        .map(|note| load_if(is_call, note));
    let [comm, comm_end] = here.task().comm();
    let fixed = [
        if is_call { exit.retval() } else { 0 },
        sys::now(),
        pair(pid, tid),
        pair(here.cpu as u32, u32::from(missing.any()) | flags << 16),
        comm,
        comm_end,
        frames.len().min(FRAMES) as u64,
    ];
    let mut rest = item;
    for word in values.chain(arguments).chain(fixed) {
        rest = ring::fill(rest, &[word]);
    }
    ring::fill(rest, &frames)
        .iter()
        .for_each(|unused| unused.store(0, Relaxed));
}

// SPDX-License-Identifier: GPL-2.0

//! Passes through empty regions, measured as the user's are.

use super::{
    calibration::Shape,
    source::{Feed, Source},
    tracker::{FILTERED, OPEN, RECORDS, TRIAL},
};
use crate::{
    support::refusal::Outcome,
    sys::{self, Counts, Here, IrqOff, Site, Sites},
};
use core::sync::atomic::Ordering::Relaxed;
use kernel::prelude::*;

/// Noise only ever adds, and comes in bursts: a cold cache, a busy sibling, a host that takes the
/// CPU away. So the round with the least median is the one to believe.
const ROUNDS: usize = 8;
/// In each round.
const PASSES: usize = 31;
const TRIALS: usize = ROUNDS * PASSES;

/// What measuring adds to one counter.
#[derive(Clone, Copy)]
pub(super) struct Findings {
    /// Between a pass's two readings.
    pub(super) inside: u64,
    /// From the lowest tenth of the trials of that to the highest tenth.
    pub(super) spread: u64,
    /// In all, as a pass around it would see it.
    pub(super) whole: u64,
}

/// For each counter that could be read on some CPU.
pub(super) type AllFindings = KVVec<Option<Findings>>;

/// What each pass did to one counter. A discount can make a value negative.
struct Trials {
    inside: KVec<i64>,
    outside: KVec<i64>,
}

/// By insertion. The library's sort can panic, and takes kilobytes of stack.
fn sort(values: &mut [i64]) {
    for end in 1..values.len() {
        for at in (0..end).rev() {
            match values.get_mut(at..) {
                Some([left, right, ..]) if *left > *right => core::mem::swap(left, right),
                _ => break,
            }
        }
    }
}

fn least_median(trials: &mut [i64]) -> u64 {
    let medians = trials.chunks_exact_mut(PASSES).map(|round| {
        sort(round);
        round[PASSES / 2]
    });
    medians.min().unwrap_or(0).max(0) as u64
}

impl Trials {
    fn new() -> Result<Self> {
        Ok(Self {
            inside: KVec::from_elem(0, TRIALS, sys::GFP)?,
            outside: KVec::from_elem(0, TRIALS, sys::GFP)?,
        })
    }

    fn set(&mut self, trial: usize, inside: u64, outside: u64) {
        if let (Some(a), Some(b)) = (self.inside.get_mut(trial), self.outside.get_mut(trial)) {
            (*a, *b) = (inside as i64, outside as i64);
        }
    }

    /// `whole` includes the cost of looking.
    fn summarise(&mut self) -> Option<Findings> {
        let inside = least_median(&mut self.inside);
        sort(&mut self.inside);
        let (low, high) = (TRIALS / 10, TRIALS - 1 - TRIALS / 10);
        Some(Findings {
            inside,
            spread: self.inside.get(high)?.abs_diff(*self.inside.get(low)?),
            whole: least_median(&mut self.outside),
        })
    }
}

/// Fills in each counter's trials. Returns a bit for each counter whose trials are of no use.
fn try_here(feed: Feed<'_>, sites: Sites, cpu: usize, counters: &mut [Trials]) -> u16 {
    let Some(lane) = feed.tracker.lanes.get(cpu) else {
        return u16::MAX;
    };
    let read = |to: &Counts| IrqOff::with(|irq_off| lane.read(to, Here::new(irq_off)).any());
    let sums = || lane.histograms(feed.region).map(|all| all.sum() as u64);
    let [before, after, earlier] = <[Counts; 3]>::default();
    let mut missing = 0;
    for trial in 0..TRIALS {
        for (earlier, sum) in earlier.iter().zip(sums()) {
            earlier.store(sum, Relaxed);
        }
        missing |= read(&before);
        sites.visit();
        missing |= read(&after);
        let readings = before.iter().zip(&after).zip(earlier.iter().zip(sums()));
        for (trials, ((before, after), (earlier, sum))) in counters.iter_mut().zip(readings) {
            let outside = after.load(Relaxed).wrapping_sub(before.load(Relaxed));
            trials.set(trial, sum.wrapping_sub(earlier.load(Relaxed)), outside);
        }
        sys::yield_cpu();
    }
    missing
}

/// Goes from CPU to CPU until it has met every counter: each kind of core has its own.
fn visit(feed: Feed<'_>, sites: Sites, width: usize) -> Result<AllFindings> {
    let mut counters = sys::table(width, |_| Trials::new())?;
    let mut all = sys::table(width, |_| Ok(None))?;
    for (cpu, lane) in feed.tracker.lanes.iter().enumerate() {
        if !lane.targeted || all.iter().all(Option::is_some) {
            continue;
        }
        let mut missing = u16::MAX;
        sys::run_on_cpu(cpu, || missing = try_here(feed, sites, cpu, &mut counters));
        for (counter, (found, trials)) in all.iter_mut().zip(counters.iter_mut()).enumerate() {
            if found.is_none() && missing >> counter & 1 == 0 {
                *found = trials.summarise();
            }
        }
    }
    Ok(all)
}

/// Visits `sites` bare, and then with the twins of a region's sources in `mode`.
fn run(feed: Feed<'_>, shape: Shape, sites: Sites, width: usize) -> Outcome<AllFindings> {
    let spare = feed.tracker.regions.get(feed.region).ok_or(EINVAL)?;
    Sites::exclusively(|| {
        let bare = visit(feed, sites, width)?;
        let twin = |kind| Source::twin(feed, kind, sites);
        let _twins = (twin(shape.begin)?, shape.end.map(twin).transpose()?);
        spare.mode.store(shape.mode | OPEN, Relaxed);
        let probed = visit(feed, sites, width);
        spare.mode.store(0, Relaxed);

        let mut probed = probed?;
        for (probed, bare) in probed.iter_mut().zip(bare.iter()) {
            *probed = probed.zip(*bare).map(|(probed, bare)| Findings {
                whole: probed.whole.saturating_sub(bare.whole),
                ..probed
            });
        }
        Ok(probed)
    })
}

/// `feed` is the tracker's spare region.
pub(super) fn of_passes(feed: Feed<'_>, mut shape: Shape, width: usize) -> Outcome<AllFindings> {
    let sites = Sites {
        first: shape.begin.site,
        last: shape.end.map_or(Site::None, |end| end.site),
    };
    // Other passes would leave their usual path for it.
    if shape.mode & (FILTERED | RECORDS) != 0 {
        shape.mode |= TRIAL;
    }
    run(feed, shape, sites, width)
}

/// What a mark adds to the pass around it, for each counter.
pub(super) fn of_marks(
    feed: Feed<'_>,
    mut shape: Shape,
    width: usize,
) -> Outcome<KVVec<Option<u64>>> {
    shape.mode |= TRIAL;
    let last = Site::None;
    let passes = |first| run(feed, shape, Sites { first, last }, width);
    let (without, with) = (passes(Site::Marker)?, passes(Site::Mark)?);
    let cost = |counter: usize| {
        let inside = |all: &AllFindings| Some((*all.get(counter)?)?.inside);
        Some(inside(&with)?.saturating_sub(inside(&without)?))
    };
    Ok(sys::table(width, |counter| Ok(cost(counter)))?)
}

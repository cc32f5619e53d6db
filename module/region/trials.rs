// SPDX-License-Identifier: GPL-2.0

//! Passes through empty regions, measured as the user's are.

use super::{
    calibration::Shape,
    source::{Feed, Source},
    tracker::{FILTERED, OPEN, RECORDS, TRIAL},
};
use crate::{
    common::{
        overhead::{Findings, TRIALS},
        passes::Counts,
    },
    support::refusal::Outcome,
    sys::{self, Here, IrqOff, Site, Sites},
};
use core::sync::atomic::Ordering::Relaxed;
use kernel::prelude::*;

/// For each counter that could be read on some CPU.
pub(super) type AllFindings = KVVec<Option<Findings>>;

/// What each pass did to one counter. A discount can make a value negative.
struct Trials {
    inside: KVec<i64>,
    outside: KVec<i64>,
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
}

/// Fills in each counter's trials. Returns a bit for each counter whose trials are of no use.
fn try_here(feed: Feed<'_>, sites: Sites, cpu: usize, counters: &mut [Trials]) -> u16 {
    let Some(state) = feed.tracker.cpus.get(cpu) else {
        return u16::MAX;
    };
    let read = |to: &Counts| IrqOff::with(|irq_off| state.read(to, Here::new(irq_off)).any());
    let sums = || state.histograms(feed.region).map(|all| all.sum() as u64);
    let [before, after, earlier] = <[Counts; 3]>::default();
    let (visit, mut missing) = (sites.visitor(), 0);
    for trial in 0..TRIALS {
        for (earlier, sum) in earlier.iter().zip(sums()) {
            earlier.store(sum, Relaxed);
        }
        missing |= read(&before);
        visit();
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

/// Goes from CPU to CPU until it has met every counter: each kind of core has its own. Each
/// `whole` includes the cost of looking.
fn visit(feed: Feed<'_>, sites: Sites, width: usize) -> Result<AllFindings> {
    let mut counters = sys::table(width, |_| Trials::new())?;
    let mut all = sys::table(width, |_| Ok(None))?;
    for (cpu, state) in feed.tracker.cpus.iter().enumerate() {
        if !state.targeted || all.iter().all(Option::is_some) {
            continue;
        }
        let mut missing = u16::MAX;
        sys::run_on_cpu(cpu, || missing = try_here(feed, sites, cpu, &mut counters))?;
        for (counter, (found, trials)) in all.iter_mut().zip(counters.iter_mut()).enumerate() {
            if found.is_none() && missing >> counter & 1 == 0 {
                *found = Findings::of(&mut trials.inside, &mut trials.outside);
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
        last: shape.end.map(|end| end.site),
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
    let passes = |first| run(feed, shape, Sites { first, last: None }, width);
    let (without, with) = (passes(Site::Marker)?, passes(Site::Mark)?);
    let cost = |counter: usize| {
        let inside = |all: &AllFindings| Some((*all.get(counter)?)?.inside);
        Some(inside(&with)?.saturating_sub(inside(&without)?))
    };
    Ok(sys::table(width, |counter| Ok(cost(counter)))?)
}

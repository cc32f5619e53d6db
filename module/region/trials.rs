// SPDX-License-Identifier: GPL-2.0

//! Passes through empty regions, measured as the user's are.

use super::{
    calibration::Shape,
    cpu::CpuState,
    source::{Feed, Source},
    tracker::{Tracker, FILTERED, GROUPS, OPEN, RECORDS, TREE, TRIAL},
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

/// Fills in each counter's trials of `pass`, which adds what it sees of itself to a counter's `sum`.
/// Returns a bit for each counter whose trials are of no use.
fn try_here(
    state: &CpuState,
    pass: impl Fn(),
    sum: impl Fn(usize) -> u64,
    counters: &mut [Trials],
) -> u16 {
    let read = |to: &Counts| IrqOff::with(|irq_off| state.read(to, Here::new(irq_off)).any());
    let sums = || (0..state.counters.width()).map(&sum);
    let [before, after, earlier] = <[Counts; 3]>::default();
    let mut missing = 0;
    for trial in 0..TRIALS {
        for (earlier, sum) in earlier.iter().zip(sums()) {
            earlier.store(sum, Relaxed);
        }
        missing |= read(&before);
        pass();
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
fn visit(
    tracker: &Tracker,
    width: usize,
    pass: impl Fn() + Sync,
    sum: impl Fn(usize) -> u64 + Sync,
) -> Result<AllFindings> {
    let mut counters = sys::table(width, |_| Trials::new())?;
    let mut all = sys::table(width, |_| Ok(None))?;
    for (cpu, state) in tracker.cpus.iter().enumerate() {
        if !state.targeted || all.iter().all(Option::is_some) {
            continue;
        }
        let mut missing = u16::MAX;
        sys::run_on_cpu(cpu, || {
            missing = try_here(state, &pass, &sum, &mut counters)
        })?;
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
    let tracker: &Tracker = feed.tracker;
    let sum = |counter| {
        let parts = tracker.histograms(feed.region, counter);
        parts.fold(0u64, |sum, part| sum.wrapping_add_signed(part.sum()))
    };
    Sites::exclusively(|| {
        let bare = visit(tracker, width, sites.visitor(), sum)?;
        let twin = |kind| Source::twin(feed, kind, sites);
        let _twins = (twin(shape.begin)?, shape.end.map(twin).transpose()?);
        spare.mode.store(shape.mode | OPEN, Relaxed);
        let probed = visit(tracker, width, sites.visitor(), sum);
        spare.mode.store(0, Relaxed);
        Ok(less(probed?, &bare))
    })
}

/// Takes each `whole` of `base` from that of `all`.
fn less(mut all: AllFindings, base: &AllFindings) -> AllFindings {
    for (found, base) in all.iter_mut().zip(base.iter()) {
        *found = found.zip(*base).map(|(found, base)| Findings {
            whole: found.whole.saturating_sub(base.whole),
            ..found
        });
    }
    all
}

/// What one call of an empty function costs in a tree, whether or not its probe is armed.
pub(super) fn of_calls(tracker: &Tracker, width: usize) -> Result<AllFindings> {
    let tree = tracker.tree.as_ref().ok_or(EINVAL)?;
    let turn = |on: bool| {
        IrqOff::with(|irq_off| {
            let here = Here::new(irq_off);
            if let Some(cpu) = tracker.cpus.get(here.cpu) {
                cpu.occupy(here, || tree.turn_trial(on, cpu, here));
            }
        });
    };
    let calls = |last| {
        let call = Sites {
            first: Site::Traced,
            last,
        }
        .visitor();
        let pass = || {
            turn(true);
            call();
            turn(false);
        };
        visit(tracker, width, pass, |counter| tree.trial_sum(counter))
    };
    Sites::exclusively(|| {
        let (one, two) = (calls(None)?, calls(Some(Site::Traced))?);
        let mut second = less(two, &one);
        for (second, one) in second.iter_mut().zip(one.iter()) {
            *second = second
                .zip(*one)
                .map(|(Findings { whole, .. }, one)| Findings { whole, ..one });
        }
        Ok(second)
    })
}

/// `feed` is the tracker's spare region.
pub(super) fn of_passes(feed: Feed<'_>, mut shape: Shape, width: usize) -> Outcome<AllFindings> {
    let sites = Sites {
        first: shape.begin.site,
        last: shape.end.map(|end| end.site),
    };
    // Other passes would leave their usual path for it.
    if shape.mode & (FILTERED | RECORDS | GROUPS | TREE) != 0 {
        shape.mode |= TRIAL;
    }
    run(feed, shape, sites, width)
}

/// For each counter, what a pass gains from a mark, or from a call of the function whose return is
/// its end. `None` if it can have neither.
pub(super) fn of_marks(
    feed: Feed<'_>,
    mut shape: Shape,
    width: usize,
) -> Outcome<Option<KVVec<Option<u64>>>> {
    shape.mode |= TRIAL;
    let (first, last) = (shape.begin.site, shape.end.map(|end| end.site));
    let with = match (first, shape.end.and_then(|end| end.detour)) {
        (Site::Marker, _) => Sites {
            first: Site::Mark,
            last,
        },
        (_, last @ Some(_)) => Sites { first, last },
        _ => return Ok(None),
    };
    let passes = |sites| run(feed, shape, sites, width);
    let (without, with) = (passes(Sites { first, last })?, passes(with)?);
    let cost = |counter: usize| {
        let inside = |all: &AllFindings| Some((*all.get(counter)?)?.inside);
        Some(inside(&with)?.saturating_sub(inside(&without)?))
    };
    Ok(Some(sys::table(width, |counter| Ok(cost(counter)))?))
}

// SPDX-License-Identifier: GPL-2.0

//! What measuring costs, found by measuring empty regions in the same way.

use super::{
    source::{Feed, Source},
    tracker::{Cost, FILTERED, OPEN, RECORDS, TRIAL},
};
use crate::{
    config::MAX_COUNTERS,
    sys::{self, Counts, Here, IrqOff, Site, Sites},
};
use core::sync::atomic::Ordering::Relaxed;
use kernel::prelude::*;

/// Enough that the median meets neither a cold cache nor an interrupt.
const PASSES: usize = 31;

/// What one pass did to one counter.
#[derive(Clone, Copy, Default)]
struct Trial {
    /// As the region saw it.
    inside: u64,
    /// As a pass around it would see it.
    outside: u64,
}

/// The median for each counter that could be read on some CPU.
type Medians = [Option<Trial>; MAX_COUNTERS];

fn median(trials: &[Trial], field: fn(&Trial) -> u64) -> u64 {
    let values = || trials.iter().map(field);
    let reaches_middle = |value: &u64| values().filter(|other| other <= value).count() > PASSES / 2;
    values().filter(reaches_middle).min().unwrap_or(0)
}

/// Fills a row of `trials` for each counter. Returns a bit for each counter whose row is of no use.
fn try_here(feed: Feed<'_>, sites: Sites, cpu: usize, trials: &mut [[Trial; PASSES]]) -> u16 {
    let Some(lane) = feed.tracker.lanes.get(cpu) else {
        return u16::MAX;
    };
    let read = |to: &Counts| IrqOff::with(|irq_off| lane.read(to, Here::new(irq_off)).any());
    let sums = || lane.histograms(feed.region).map(|all| all.sum() as u64);
    let [before, after, earlier] = <[Counts; 3]>::default();
    let mut missing = 0;
    for pass in 0..PASSES {
        for (earlier, sum) in earlier.iter().zip(sums()) {
            earlier.store(sum, Relaxed);
        }
        missing |= read(&before);
        sites.visit();
        missing |= read(&after);
        let readings = before.iter().zip(&after).zip(earlier.iter().zip(sums()));
        for (row, ((before, after), (earlier, sum))) in trials.iter_mut().zip(readings) {
            row[pass] = Trial {
                inside: sum.wrapping_sub(earlier.load(Relaxed)),
                outside: after.load(Relaxed).wrapping_sub(before.load(Relaxed)),
            };
        }
    }
    missing
}

/// Goes from CPU to CPU until it has met every counter: each kind of core has its own.
fn measure(feed: Feed<'_>, sites: Sites, width: usize) -> Result<Medians> {
    let mut trials = sys::table(width, |_| Ok([Trial::default(); PASSES]))?;
    let mut medians = Medians::default();
    for (cpu, lane) in feed.tracker.lanes.iter().enumerate() {
        if !lane.targeted || medians.iter().take(width).all(Option::is_some) {
            continue;
        }
        let mut missing = u16::MAX;
        sys::run_on_cpu(cpu, || missing = try_here(feed, sites, cpu, &mut trials));
        for (counter, (found, row)) in medians.iter_mut().zip(trials.iter()).enumerate() {
            if found.is_none() && missing >> counter & 1 == 0 {
                *found = Some(Trial {
                    inside: median(row, |trial| trial.inside),
                    outside: median(row, |trial| trial.outside),
                });
            }
        }
    }
    Ok(medians)
}

/// Sets `costs` for a region in `mode` that has these sources. `feed` is the tracker's spare region,
/// and the counters must be on. Returns a bit for each counter that it could calibrate.
pub(super) fn calibrate(
    feed: Feed<'_>,
    (begin, end): (&Source, Option<&Source>),
    mode: u32,
    costs: &[Cost],
) -> Result<u16> {
    let sites = Sites {
        first: begin.kind().0,
        last: end.map_or(Site::None, |end| end.kind().0),
    };
    let spare = feed.tracker.regions.get(feed.region).ok_or(EINVAL)?;
    let (bare, probed) = Sites::exclusively(|| {
        let bare = measure(feed, sites, costs.len())?;
        let _begin = begin.twin(feed, sites)?;
        let _end = end.map(|end| end.twin(feed, sites)).transpose()?;
        let trial = if mode & (FILTERED | RECORDS) == 0 {
            0
        } else {
            TRIAL
        };
        spare.mode.store(mode | OPEN | trial, Relaxed);
        let probed = measure(feed, sites, costs.len());
        spare.mode.store(0, Relaxed);
        Ok::<_, Error>((bare, probed?))
    })?;

    let mut known = 0;
    for (counter, (cost, trials)) in costs.iter().zip(bare.iter().zip(&probed)).enumerate() {
        if let (Some(bare), Some(probed)) = trials {
            let whole = probed.outside.saturating_sub(bare.outside);
            cost.inside.store(probed.inside, Relaxed);
            cost.whole.store(whole, Relaxed);
            known |= 1 << counter;
        }
    }
    Ok(known)
}

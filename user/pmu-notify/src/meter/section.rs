// SPDX-License-Identifier: MIT OR Apache-2.0

//! One section: its passes, and what measuring them costs.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pmu_notify_common::histogram::{Histogram, WORDS};
use pmu_notify_common::overhead::{Findings, Overhead, TRIALS};

use super::counters::{Counters, Words};
use crate::abi;
use crate::error::{invalid, Result};
use crate::region::{Distribution, Miss};

/// Makes an empty pass.
type Trial = Rc<dyn Fn(&Section)>;

/// What a section has of one event.
struct Series {
    histogram: Box<[AtomicU64]>,
    /// What a pass adds to itself, and to one around it.
    inside: Cell<u64>,
    whole: Cell<u64>,
    /// The last pass's value.
    last: Cell<u64>,
    off_pmu: Cell<u64>,
    overhead: RefCell<Option<Overhead>>,
}

struct Inner {
    name: String,
    counters: Rc<Counters>,
    trial: Trial,
    series: Box<[Series]>,
    /// The readings at the last begin and end.
    start: Words,
    end: Words,
    /// While a pass is open, a bit for each event that has no start.
    open: Cell<Option<u32>>,
    /// Atomic, as a C program may call from another thread.
    no_end: AtomicU64,
    no_begin: AtomicU64,
    off_thread: AtomicU64,
}

/// A named stretch of code, from a [`Meter`](crate::Meter). Its clones are the same section.
///
/// What measuring adds is taken from each pass, and from the passes of other sections around it.
#[derive(Clone)]
pub struct Section(Rc<Inner>);

impl Section {
    fn uncalibrated(name: &str, counters: Rc<Counters>, trial: Trial) -> Self {
        let series = |_| {
            // Written, so that no pass takes its page faults.
            let histogram =
                Box::from_iter((0..WORDS).map(|_| AtomicU64::new(std::hint::black_box(0))));
            let [inside, whole, last, off_pmu] = Default::default();
            Series {
                histogram,
                inside,
                whole,
                last,
                off_pmu,
                overhead: RefCell::new(None),
            }
        };
        let [no_end, no_begin, off_thread] = Default::default();
        Self(Rc::new(Inner {
            name: name.into(),
            series: counters.names.iter().map(series).collect(),
            counters,
            trial,
            start: Words::default(),
            end: Words::default(),
            open: Cell::new(None),
            no_end,
            no_begin,
            off_thread,
        }))
    }

    pub(super) fn new(name: &str, counters: Rc<Counters>, trial: Trial) -> Result<Self> {
        if counters.read(&Words::default()).is_none() {
            return Err(invalid(
                "the meter belongs to the thread that opened it",
                "open one in each thread",
            ));
        }
        let section = Self::uncalibrated(name, counters, trial);
        for (series, found) in section.0.series.iter().zip(section.calibrate()) {
            series.inside.set(found.map_or(0, |found| found.inside));
            series.whole.set(found.map_or(0, |found| found.whole));
            series
                .overhead
                .replace(found.map(|found| Overhead::new(found, 0)));
        }
        Ok(section)
    }

    /// Measures empty passes: each event's findings, unless it missed some.
    fn calibrate(&self) -> Vec<Option<Findings>> {
        let Inner {
            counters, trial, ..
        } = &*self.0;
        let twin = || Self::uncalibrated("", counters.clone(), trial.clone());
        let (inner, outer, nothing): (_, _, Trial) = (twin(), twin(), Rc::new(|_| ()));
        let around = |inside: &Trial| {
            let inside = std::hint::black_box(inside);
            outer.begin();
            inside(&inner);
            outer.end();
        };
        let mut trials = vec![[[0; TRIALS]; 2]; counters.names.len()];
        for pass in 0..TRIALS {
            for (trial, sign) in [(&nothing, -1), (trial, 1)] {
                around(trial);
                for (event, [inside, outside]) in trials.iter_mut().enumerate() {
                    inside[pass] = inner.0.series[event].last.get() as i64;
                    outside[pass] += sign * outer.0.series[event].last.get() as i64;
                }
            }
        }
        let is_whole = |event: usize| {
            [&inner, &outer]
                .iter()
                .all(|it| it.0.missed(event).iter().sum::<u64>() == 0)
        };
        let find = |(event, [inside, outside]): (usize, &mut [[i64; TRIALS]; 2])| {
            Findings::of(inside, outside).filter(|_| is_whole(event))
        };
        trials.iter_mut().enumerate().map(find).collect()
    }

    pub(super) fn name(&self) -> &str {
        &self.0.name
    }

    /// Begins a pass. One that is still open is counted as missed.
    #[inline(never)]
    pub fn begin(&self) {
        let section = &*self.0;
        let Some(missing) = section.counters.read(&section.start) else {
            section.off_thread.fetch_add(1, Relaxed);
            return;
        };
        if section.open.replace(Some(missing)).is_some() {
            section.no_end.fetch_add(1, Relaxed);
            // That has come after the reading.
            section.open.set(section.counters.read(&section.start));
        }
    }

    /// Ends the pass. Without one, it counts as missed.
    #[inline(never)]
    pub fn end(&self) {
        let section = &*self.0;
        // Its begin has been counted.
        let Some(missing) = section.counters.read(&section.end) else {
            return;
        };
        let Some(missing) = section.open.take().map(|at_start| at_start | missing) else {
            section.no_begin.fetch_add(1, Relaxed);
            return;
        };
        let readings = section.start.iter().zip(&section.end);
        let all = section
            .series
            .iter()
            .zip(readings)
            .zip(&section.counters.discount);
        for (event, ((series, (start, end)), discount)) in all.enumerate() {
            discount.set(discount.get().wrapping_add(series.whole.get()));
            let value = end
                .get()
                .wrapping_sub(start.get())
                .wrapping_sub(series.inside.get());
            series.last.set(value);
            match Histogram::new(&series.histogram) {
                Some(histogram) if (missing >> event) & 1 == 0 => histogram.record(value as i64),
                _ => series.off_pmu.set(series.off_pmu.get() + 1),
            }
        }
    }

    /// What it has gathered of each event. It calibrates again, to see whether the overhead has moved.
    pub fn distributions(&self) -> Vec<Distribution> {
        let all = self.0.series.iter().zip(self.calibrate()).enumerate();
        let describe = |(event, (series, found)): (usize, (&Series, _))| {
            let mut total = abi::pmu_notify_result {
                missed: self.0.missed(event),
                ..Default::default()
            };
            match &mut *series.overhead.borrow_mut() {
                Some(overhead) => {
                    overhead.check(found);
                    overhead.describe(&mut total);
                }
                None => total.state = abi::PMU_NOTIFY_RESULT_UNCALIBRATED,
            }
            Some(Distribution::of(Histogram::new(&series.histogram)?, total))
        };
        all.filter_map(describe).collect()
    }
}

impl Inner {
    /// An event's missed passes, by their cause.
    fn missed(&self, event: usize) -> [u64; abi::PMU_NOTIFY_MAX_MISSES as usize] {
        let mut missed = [0; abi::PMU_NOTIFY_MAX_MISSES as usize];
        missed[Miss::NoEnd as usize] =
            self.no_end.load(Relaxed) + u64::from(self.open.get().is_some());
        missed[Miss::NoBegin as usize] = self.no_begin.load(Relaxed);
        missed[Miss::OffPmu as usize] =
            self.series[event].off_pmu.get() + self.off_thread.load(Relaxed);
        missed
    }
}

impl fmt::Debug for Section {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Section").field(&self.name()).finish()
    }
}

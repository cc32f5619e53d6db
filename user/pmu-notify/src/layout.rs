// SPDX-License-Identifier: MIT OR Apache-2.0

//! Which of the module's counters stand for which event.
//!
//! They are one to one, except on a hybrid CPU, where an event has a counter for each kind of core.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use crate::abi;
use crate::error::{invalid, Error, Result};
use crate::event::Event;
use crate::reasons::{self, Refusal};

/// The most counters in a monitor.
pub const MAX_COUNTERS: usize = abi::PMU_NOTIFY_MAX_COUNTERS as usize;

#[derive(Debug, Default)]
pub(crate) struct Layout {
    /// Each event's name and counters.
    events: Vec<(Arc<str>, Range<usize>)>,
    /// Each counter's event.
    owners: [u8; MAX_COUNTERS],
    /// Each counter's period.
    periods: [AtomicU64; MAX_COUNTERS],
    /// The events that some kind of core lacks.
    pub(crate) partial: Vec<usize>,
    /// The counters as the module has taken them.
    pub(crate) counters: OnceLock<Vec<abi::pmu_notify_event>>,
}

impl Layout {
    pub(crate) fn new<'a>(events: impl Iterator<Item = &'a Event>) -> Result<Self> {
        let mut layout = Self::default();
        let mut start = 0;
        for (index, event) in events.enumerate() {
            let counters = start..start + event.encodings().len();
            start = counters.end;
            let too_many = || reasons::explain(abi::PMU_NOTIFY_REASON_COUNTERS, libc::EINVAL);
            layout
                .owners
                .get_mut(counters.clone())
                .ok_or_else(too_many)?
                .fill(index as u8);
            layout.events.push((event.name().into(), counters));
            if !event.missing_from().is_empty() {
                layout.partial.push(index);
            }
        }
        Ok(layout)
    }

    /// The counters of every event, in order.
    #[inline]
    pub(crate) fn events(&self) -> impl ExactSizeIterator<Item = Range<usize>> + '_ {
        self.events.iter().map(|(_, counters)| counters.clone())
    }

    pub(crate) fn counters_of(&self, event: usize) -> Result<Range<usize>> {
        let missing = || invalid("the monitor has no such event", "number the events from 0");
        self.events().nth(event).ok_or_else(missing)
    }

    /// A bit for each counter that has the event of the one before it.
    pub(crate) fn joined(&self) -> u32 {
        let later = self.events().flat_map(|counters| counters.skip(1));
        later.map(|counter| 1 << counter).sum()
    }

    #[inline]
    pub(crate) fn event_of(&self, counter: usize) -> usize {
        self.owners[counter % MAX_COUNTERS].into()
    }

    #[inline]
    pub(crate) fn period(&self, counter: usize) -> u64 {
        self.periods[counter % MAX_COUNTERS].load(Relaxed)
    }

    pub(crate) fn set_period(&self, counter: usize, period: u64) {
        self.periods[counter].store(period, Relaxed);
    }

    /// Puts a refusal in words, with the name of the event at fault.
    #[cold]
    pub(crate) fn explain(&self, refusal: Refusal) -> Error {
        let error = Error::from(refusal);
        let event = refusal.index.map(|counter| self.event_of(counter));
        match event.and_then(|index| Some((index, self.events.get(index)?))) {
            Some((index, (name, _))) => error.blaming(index, name),
            None => error,
        }
    }
}

// SPDX-License-Identifier: MIT OR Apache-2.0

//! A meter's counters, as its sections see them.

use std::cell::Cell;

use crate::backend::Target;
use crate::builder::Builder;
use crate::error::{invalid, Result};
use crate::event::Event;
use crate::layout::MAX_COUNTERS;
use crate::monitor::Monitor;
use crate::thread;

pub(super) type Words = [Cell<u64>; MAX_COUNTERS];

pub(super) struct Counters {
    pub(super) monitor: Monitor,
    pub(super) names: Vec<String>,
    thread: libc::clockid_t,
    /// What measuring has added to each event so far. Readings are less this.
    pub(super) discount: Words,
}

impl Counters {
    pub(super) fn open(events: Vec<Event>) -> Result<Self> {
        let names = Vec::from_iter(events.iter().map(Event::to_string));
        if let Some((_, name)) = names
            .iter()
            .enumerate()
            .find(|(at, name)| names[..*at].contains(name))
        {
            return Err(invalid(
                format!("{name} is named twice"),
                "name each event once",
            ));
        }
        let builder = Builder::new().target(Target::CurrentThread);
        let monitor = events.into_iter().fold(builder, Builder::count).open()?;
        monitor.start()?;
        Ok(Self {
            monitor,
            names,
            thread: thread::clock(),
            discount: Words::default(),
        })
    }

    /// Fills in `to`, and gives a bit for each event that has no reading. Gives `None`, and touches
    /// nothing, unless the caller is the meter's thread.
    #[inline(always)]
    pub(super) fn read(&self, to: &Words) -> Option<u32> {
        let mut missing = 0;
        let mut give = |event: usize, count: Option<u64>| match count {
            Some(count) => to[event % MAX_COUNTERS]
                .set(count.wrapping_sub(self.discount[event % MAX_COUNTERS].get())),
            None => missing |= 1 << (event % MAX_COUNTERS),
        };
        let is_owner = match self.monitor.own_counters() {
            Some(own) => own.glance(&mut give),
            None => self.ask(&mut give),
        };
        is_owner.then_some(missing)
    }

    #[inline(never)]
    fn ask(&self, give: &mut dyn FnMut(usize, Option<u64>)) -> bool {
        if thread::clock() != self.thread {
            return false;
        }
        let counts = self.monitor.read();
        for event in 0..self.names.len() {
            let count = counts.as_ref().ok().map(|counts| counts[event]);
            give(
                event,
                count
                    .filter(|it| !it.was_evicted() && !it.is_partial())
                    .map(|it| it.value()),
            );
        }
        true
    }
}

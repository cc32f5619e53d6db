// SPDX-License-Identifier: GPL-2.0

//! What is put into kernel code, so that a point calls its tracker.

use super::{
    request::{Point, Symbol},
    Tracker,
};
use crate::{
    refusal::{Outcome, Refusal},
    sys::{self, Listener, Location, Probe, Role, Shared, Site, Sites, Trace},
};
use kernel::{bindings, prelude::*};

/// Which region of which tracker a source feeds.
#[derive(Clone, Copy)]
pub(super) struct Feed<'a> {
    pub(super) tracker: &'a Shared<Tracker>,
    pub(super) region: usize,
    /// How many calls of a function can be under way at once.
    pub(super) calls: u32,
}

/// A tracepoint, on each CPU that is online.
pub(super) struct Traces {
    role: Role,
    id: u64,
    by_cpu: KVVec<Option<Trace>>,
}

impl Traces {
    fn new(feed: Feed<'_>, role: Role, id: u64) -> Result<Self> {
        let by_cpu = sys::table(sys::cpu_ids(), |_| Ok(None))?;
        let mut this = Self { role, id, by_cpu };
        this.fill(feed)?;
        Ok(this)
    }

    fn fill(&mut self, feed: Feed<'_>) -> Result {
        for (cpu, slot) in self.by_cpu.iter_mut().enumerate() {
            if !sys::cpu_online(cpu) || slot.as_ref().is_some_and(|trace| !trace.is_detached()) {
                continue;
            }
            match Trace::new(feed.tracker, feed.region, self.role, self.id, cpu) {
                Ok(trace) => *slot = Some(trace),
                // It has just gone again.
                Err(error) if error == ENODEV => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// Dropping it sleeps.
pub(super) enum Source {
    Marker(Listener),
    Probe(Probe),
    Traces(Traces),
}

impl Source {
    /// `role` is that of an instruction or a tracepoint. With `wait`, a marker need not exist yet.
    pub(super) fn new(feed: Feed<'_>, point: &Point, role: Role, wait: bool) -> Outcome<Self> {
        let probe = |role, Symbol { name, value }: &Symbol| {
            Self::probe(feed, role, Location::Symbol(name, *value))
                .map_err(|error| explain(error, Refusal::SYMBOL, Refusal::UNPROBEABLE))
        };
        match point {
            Point::Marker(name) => {
                let listener = Listener::new(feed.tracker, feed.region, Some(name))?;
                Refusal::MARKER.unless(wait || listener.matches() != 0)?;
                Refusal::AMBIGUOUS.unless(listener.matches() <= 1)?;
                Ok(Self::Marker(listener))
            }
            Point::Function(symbol) => probe(Role::Function, symbol),
            Point::Instruction(symbol) => probe(role, symbol),
            Point::Tracepoint(id) => Traces::new(feed, role, *id)
                .map(Self::Traces)
                .map_err(|error| explain(error, Refusal::TRACEPOINT, Refusal::TRACEPOINT)),
        }
    }

    fn probe(feed: Feed<'_>, role: Role, location: Location<'_>) -> Result<Self> {
        Probe::new(feed.tracker, feed.region, role, location, feed.calls).map(Self::Probe)
    }

    /// One that costs the same as this, at the place in `sites` that has its role.
    pub(super) fn twin(&self, feed: Feed<'_>, sites: Sites) -> Result<Self> {
        match self {
            Self::Marker(_) => Listener::new(feed.tracker, feed.region, None).map(Self::Marker),
            Self::Probe(probe) => {
                Self::probe(feed, probe.facts().role, Location::Calibration(sites))
            }
            Self::Traces(Traces { role, .. }) => {
                Traces::new(feed, *role, sites.place(*role)).map(Self::Traces)
            }
        }
    }

    /// Two sources cost the same if these agree.
    pub(super) fn kind(&self) -> (Site, Option<Role>) {
        match self {
            Self::Marker(_) => (Site::Marker, None),
            Self::Probe(probe) => (probe.facts().site, Some(probe.facts().role)),
            Self::Traces(_) => (Site::Tracepoint, None),
        }
    }

    /// Whether the module that it was in has gone, or has not come yet.
    pub(super) fn is_detached(&self) -> bool {
        match self {
            Self::Marker(listener) => !listener.is_linked(),
            Self::Probe(probe) => probe.facts().gone,
            Self::Traces(_) => false,
        }
    }

    /// The hits that the kernel has kept from us: for want of room, and in another probe's handler.
    pub(super) fn withheld(&self) -> [u64; 2] {
        match self {
            Self::Probe(probe) => [probe.facts().no_slot, probe.facts().reentered],
            Self::Marker(_) | Self::Traces(_) => [0; 2],
        }
    }

    /// Catches up with CPUs that have arrived.
    pub(super) fn refresh(&mut self, feed: Feed<'_>) -> Result {
        match self {
            Self::Traces(traces) => traces.fill(feed),
            Self::Marker(_) | Self::Probe(_) => Ok(()),
        }
    }
}

fn explain(error: Error, unknown: Refusal, invalid: Refusal) -> Refusal {
    match error.to_errno().unsigned_abs() {
        bindings::ENOENT => unknown,
        bindings::EINVAL => invalid,
        bindings::ERANGE => Refusal::OFFSET,
        bindings::ENOMEM | bindings::EINTR => error.into(),
        _ => Refusal::UNPROBEABLE,
    }
}

// SPDX-License-Identifier: GPL-2.0

//! What is put into kernel code, so that a point calls its tracker.

use super::{
    request::{Point, Symbol},
    tracker::Tracker,
};
use crate::{
    support::refusal::{Outcome, Refusal},
    sys::{
        self, Bundle, Hook, Listener, Location, NoProbe, Probe, Role, Shared, Site, Sites, Trace,
        Uprobe,
    },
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

impl Feed<'_> {
    pub(super) fn hook(self) -> Hook {
        Hook::new(self.tracker, self.region, self.tracker.wants_details)
    }
}

/// Two sources of one kind cost the same.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Kind {
    pub(super) site: Site,
    pub(super) role: Role,
    /// As `Probe::detour` has it.
    pub(super) detour: Option<Site>,
}

/// A tracepoint, on each CPU that is online.
pub(super) struct Traces {
    role: Role,
    id: u64,
    /// What lies under such an event has a cost that no empty region has.
    is_dynamic: bool,
    by_cpu: KVVec<Option<Trace>>,
}

impl Traces {
    fn new(feed: Feed<'_>, role: Role, id: u64) -> Outcome<Self> {
        let mut this = Self {
            role,
            id,
            is_dynamic: false,
            by_cpu: sys::table(sys::cpu_ids(), |_| Ok(None))?,
        };
        this.fill(feed)
            .map_err(|error| explain(error, Refusal::TRACEPOINT, Refusal::TRACEPOINT))?;
        let any = |test: fn(&Trace) -> bool| this.by_cpu.iter().flatten().any(test);
        // The user can name the same place to us, and have it calibrated.
        Refusal::PROBE_EVENT.unless(!any(|trace| trace.is_kernel_probe))?;
        this.is_dynamic = any(|trace| trace.is_dynamic);
        Ok(this)
    }

    fn fill(&mut self, feed: Feed<'_>) -> Result {
        for (cpu, slot) in self.by_cpu.iter_mut().enumerate() {
            if !sys::cpu_online(cpu) || slot.as_ref().is_some_and(|trace| !trace.is_detached()) {
                continue;
            }
            match Trace::new(feed.hook(), self.role, self.id, cpu) {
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
    Uprobe(Uprobe),
    /// Its number in the regions' bundle.
    Member(usize),
    /// A member's twin.
    Bundle {
        _bundle: KBox<Bundle>,
    },
    /// Why an optional region has none.
    Refused(Refusal),
}

impl Source {
    /// `role` is that of an instruction or a tracepoint. With `wait`, a marker need not exist yet.
    pub(super) fn new(feed: Feed<'_>, point: &Point, role: Role, wait: bool) -> Outcome<Self> {
        let probe = |role, Symbol { name, value }: &Symbol| {
            Self::probe(feed, role, Location::Symbol(name, *value))
        };
        match point {
            Point::Marker(name) => {
                let listener = Listener::new(feed.hook(), name)?;
                Refusal::MARKER.unless(wait || listener.matches() != 0)?;
                Refusal::AMBIGUOUS.unless(listener.matches() <= 1)?;
                Ok(Self::Marker(listener))
            }
            Point::Function(symbol) => probe(Role::Function, symbol),
            Point::Instruction(symbol) => probe(role, symbol),
            Point::Return(symbol) if role == Role::Begin => probe(Role::BeginAtReturn, symbol),
            Point::Return(symbol) => probe(Role::EndAtReturn, symbol),
            Point::Tracepoint(id) => Traces::new(feed, role, *id).map(Self::Traces),
            Point::UserFunction(Symbol { name, value }) => Uprobe::new(feed.hook(), name, *value)
                .map(Self::Uprobe)
                .map_err(|error| explain(error, Refusal::FILE, Refusal::UNPROBEABLE)),
        }
    }

    /// `None` if the function needs a probe of its own.
    pub(super) fn member(
        bundle: &mut Bundle,
        region: usize,
        symbol: &Symbol,
    ) -> Outcome<Option<Self>> {
        let number = bundle.add(Location::Symbol(&symbol.name, symbol.value), region)?;
        Ok(number.map(Self::Member))
    }

    fn probe(feed: Feed<'_>, role: Role, location: Location<'_>) -> Outcome<Self> {
        Ok(Self::Probe(Probe::new(
            feed.hook(),
            role,
            location,
            feed.calls,
        )?))
    }

    /// One of this kind, at the place in `sites` that has its role.
    pub(super) fn twin(feed: Feed<'_>, kind: Kind, sites: Sites) -> Outcome<Self> {
        match kind.site {
            Site::Marker => Ok(Self::Marker(Listener::for_calibration(feed.hook())?)),
            Site::Tracepoint => {
                Traces::new(feed, kind.role, Sites::tracepoint(kind.role)).map(Self::Traces)
            }
            _ if kind.role == Role::Member => {
                let mut _bundle = KBox::new(Bundle::new(feed.hook())?, sys::GFP)?;
                _bundle.add(Location::Calibration(sites), feed.region)?;
                _bundle.arm()?;
                Ok(Self::Bundle { _bundle })
            }
            _ => Self::probe(feed, kind.role, Location::Calibration(sites)),
        }
    }

    /// `None` if it can have no twin.
    pub(super) fn kind(&self) -> Option<Kind> {
        let (site, role, detour) = match self {
            Self::Marker(_) => (Site::Marker, Role::Function, None),
            Self::Probe(probe) => (probe.site(), probe.role(), probe.detour()),
            Self::Traces(traces) if traces.is_dynamic => return None,
            Self::Traces(traces) => (Site::Tracepoint, traces.role, None),
            Self::Member(_) | Self::Bundle { .. } => (Site::Traced, Role::Member, None),
            Self::Uprobe(_) | Self::Refused(_) => return None,
        };
        Some(Kind { site, role, detour })
    }

    /// Whether it takes memory that no quota covers, and a grace period to remove.
    pub(super) fn is_dear(&self) -> bool {
        matches!(self, Self::Probe(_) | Self::Traces(_) | Self::Uprobe(_))
    }

    /// The function whose return it is, if it is one of two points.
    pub(super) fn return_of(&self) -> Option<u64> {
        match self {
            Self::Probe(probe)
                if matches!(probe.role(), Role::BeginAtReturn | Role::EndAtReturn) =>
            {
                probe.address()
            }
            _ => None,
        }
    }

    /// Whether the module that it was in has gone, or has not come yet.
    pub(super) fn is_detached(&self, bundle: Option<&Bundle>) -> bool {
        match self {
            Self::Marker(listener) => !listener.is_linked(),
            Self::Probe(probe) => probe.is_gone(),
            Self::Member(number) => bundle.is_some_and(|all| all.is_gone(*number)),
            _ => false,
        }
    }

    /// As `Probe::withheld` has it.
    pub(super) fn withheld(&self) -> [u64; 3] {
        match self {
            Self::Probe(probe) => probe.withheld(),
            Self::Uprobe(probe) => [0, probe.missed(), 0],
            _ => [0; 3],
        }
    }

    /// Catches up with CPUs that have arrived.
    pub(super) fn refresh(&mut self, feed: Feed<'_>) -> Result {
        match self {
            Self::Traces(traces) => traces.fill(feed),
            _ => Ok(()),
        }
    }
}

impl From<NoProbe> for Refusal {
    fn from(cause: NoProbe) -> Self {
        match cause {
            NoProbe::Outside => Self::OFFSET,
            NoProbe::Misplaced => Self::UNPROBEABLE,
            NoProbe::Untraced => Self::UNTRACED,
            NoProbe::Kernel(error) => explain(error, Self::SYMBOL, Self::UNPROBEABLE),
        }
    }
}

fn explain(error: Error, unknown: Refusal, invalid: Refusal) -> Refusal {
    match error.to_errno().unsigned_abs() {
        bindings::ENOENT => unknown,
        bindings::EINVAL => invalid,
        bindings::ENOMEM | bindings::EINTR => error.into(),
        _ => Refusal::UNPROBEABLE,
    }
}

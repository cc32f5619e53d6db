// SPDX-License-Identifier: MIT OR Apache-2.0

//! From a description to a back end that has taken it.

use std::sync::{Arc, Mutex};

use super::Builder;
use crate::abi;
use crate::backend::{Backend, Choice, Device, Mode, Own, Perf, Rings};
use crate::delivery::immediate::{in_handler, Notification, Registration};
use crate::delivery::{traps, Delivery};
use crate::error::{invalid, Error, ErrorKind, Result};
use crate::fork::Owner;
use crate::layout::Layout;
use crate::monitor::{free_deferred, Inner, Monitor};
use crate::reasons::{self, Refusal};

/// The bytes in each ring, unless the caller chooses.
pub const DEFAULT_RING_SIZE: u32 = 256 << 10;
/// The default shrinks as far as this to fit under `RLIMIT_MEMLOCK`.
const SMALLEST_DEFAULT_RING: u32 = 4 << 10;

type Counters = Vec<abi::pmu_notify_event>;

/// A back end that has taken a description, with its rings and the counters as it has them.
type Opened = (Backend, Option<Rings>, Counters);

impl Builder {
    /// Opens a monitor that has no handler of the library's.
    pub(super) fn open_as(&self, mode: Mode) -> Result<Monitor> {
        let (mut inner, rings) = self.configure(self.choice()?, self.layout()?, mode)?;
        inner.delivery = match (rings, mode) {
            (Some(rings), _) => Delivery::Rings(Mutex::new(rings)),
            (None, Mode::CountOnly) => Delivery::CountOnly,
            (None, _) => Delivery::Nothing,
        };
        Ok(Monitor::new(inner))
    }

    /// Opens a monitor that sends a signal, with an id, for `handler` or for the program.
    pub(super) fn open_sending(
        &self,
        choice: Choice,
        layout: Arc<Layout>,
        (signal, id): (i32, i32),
        handler: Option<Registration>,
    ) -> Result<Monitor> {
        let (mut inner, _) = self.configure(choice, layout.clone(), Mode::Signal { signal, id })?;
        let relay = match &*inner.backend {
            Backend::Perf(perf) => Some(traps::relaying(perf.clone(), layout, signal, id as u32)?),
            _ => None,
        };
        inner.delivery = Delivery::Signal { handler, relay };
        Ok(Monitor::new(inner))
    }

    /// Opens a monitor on perf whose handler runs in perf's own signal.
    pub(super) fn open_in_traps(
        &self,
        choice: Choice,
        layout: Arc<Layout>,
        handler: impl Fn(&Notification<'_>) + Send + Sync + 'static,
    ) -> Result<Monitor> {
        let (signal, id) = (libc::SIGTRAP, 0);
        let (mut inner, _) = self.configure(choice, layout.clone(), Mode::Signal { signal, id })?;
        if let Backend::Perf(perf) = &*inner.backend {
            let handler = Some(traps::calling(perf, layout, handler)?);
            inner.delivery = Delivery::Signal {
                handler,
                relay: None,
            };
        }
        Ok(Monitor::new(inner))
    }

    pub(super) fn choice(&self) -> Result<Choice> {
        Choice::new(self.backend)
    }

    pub(super) fn rings(&self) -> Mode {
        Mode::Rings(self.ring_size.unwrap_or(DEFAULT_RING_SIZE))
    }

    pub(super) fn has_period(&self) -> bool {
        self.events.iter().any(|(_, period)| period.is_some())
    }

    pub(super) fn layout(&self) -> Result<Arc<Layout>> {
        free_deferred();
        Layout::new(self.events.iter().map(|(event, _)| event)).map(Arc::new)
    }

    /// Refuses what no back end could do.
    fn check(&self, layout: &Layout, mode: Mode) -> Result<()> {
        let needs_period = match mode {
            Mode::Count => false,
            Mode::Rings(0) => return Err(bad_ring_size()),
            Mode::Rings(_) => self.ring_size.is_none(),
            Mode::CountOnly | Mode::Kernel | Mode::Signal { .. } => true,
        };
        if needs_period && !self.has_period() {
            let reason = abi::PMU_NOTIFY_REASON_NO_PERIOD;
            return Err(reasons::explain(reason, libc::EINVAL));
        }
        match self.options.alarm {
            Some((_, 0)) => Err(invalid("the alarm's threshold is 0", "choose 1 or more")),
            Some(_) if layout.events().any(|counters| counters.len() > 1) => Err(invalid(
                "an alarm cannot span the kinds of core of a hybrid CPU",
                "name one PMU, as in cpu_core/instructions/",
            )),
            _ => Ok(()),
        }
    }

    /// The counters to ask for first.
    fn counters(&self) -> Counters {
        let mut counters = Vec::new();
        for (event, period) in &self.events {
            let period = match *period {
                Some(0) => event.encodings()[0].shortest_period(),
                other => other.unwrap_or(0),
            };
            counters.extend(event.counters(period));
        }
        counters
    }

    /// Asks a back end until it agrees, or nothing is left to give way on.
    fn negotiate<T>(
        &self,
        layout: &Layout,
        mut mode: Mode,
        ask: impl Fn(&[abi::pmu_notify_event], Mode) -> Result<T, Refusal>,
    ) -> Result<(T, Counters), Refusal> {
        let mut counters = self.counters();
        loop {
            let refusal = match ask(&counters, mode) {
                Ok(answer) => return Ok((answer, counters)),
                Err(refusal) => refusal,
            };
            // Where the caller left the choice to us, try the next best.
            let event = refusal.index.map(|counter| layout.event_of(counter));
            let refused = refusal.index.and_then(|at| counters.get_mut(at));
            if refused.zip(event).is_some_and(|(counter, event)| {
                !self.literal && self.events[event].0.fall_back(counter, refusal.reason)
            }) {
                continue;
            }
            match (refusal.reason, event, mode) {
                (abi::PMU_NOTIFY_REASON_PERIOD_SHORT, Some(event), _)
                    if self.events[event].1 == Some(0) =>
                {
                    for counter in &mut counters[layout.events().nth(event).unwrap_or_default()] {
                        counter.period = counter.period.saturating_mul(2);
                    }
                }
                (abi::PMU_NOTIFY_REASON_MEMLOCK, _, Mode::Rings(size))
                    if self.ring_size.is_none()
                        && size > SMALLEST_DEFAULT_RING
                        && size / 4 >= self.options.watermark.unwrap_or(0) =>
                {
                    mode = Mode::Rings(size / 2);
                }
                _ => return Err(refusal),
            }
        }
    }

    fn on_perf(&self, layout: &Layout, mode: Mode) -> Result<Opened> {
        let ask = |counters: &[_], mode| {
            Perf::open(counters, layout.joined(), mode, &self.options, in_handler)
        };
        let (perf, counters) = self
            .negotiate(layout, mode, ask)
            .map_err(|why| layout.explain(why))?;
        let perf = Arc::new(perf);
        let rings = matches!(mode, Mode::Rings(_)).then(|| Rings::of_perf(perf.clone()));
        Ok((Backend::Perf(perf), rings, counters))
    }

    fn on_device(
        &self,
        device: Device,
        allows_perf: bool,
        layout: &Layout,
        mode: Mode,
    ) -> Result<Opened> {
        let ask = |counters: &[_], mode| device.configure(counters, mode, &self.options);
        let (geometry, counters) = match self.negotiate(layout, mode, ask) {
            Ok(agreed) => agreed,
            // The module cannot tell whom a user may trace. Perf can, and stops at a setuid exec.
            Err(why)
                if allows_perf
                    && self.options.target.is_another_task()
                    && why.errno == libc::EACCES =>
            {
                let needs_module = |error: &Error| error.kind() == ErrorKind::NoModule;
                let prefer = |error| {
                    if needs_module(&error) {
                        layout.explain(why)
                    } else {
                        error
                    }
                };
                return self.on_perf(layout, mode).map_err(prefer);
            }
            Err(why) => return Err(layout.explain(why)),
        };
        let rings = device.rings(&geometry)?.map(Rings::Device);
        Ok((Backend::Device(device), rings, counters))
    }

    pub(super) fn configure(
        &self,
        mut choice: Choice,
        layout: Arc<Layout>,
        mode: Mode,
    ) -> Result<(Inner, Option<Rings>)> {
        self.check(&layout, mode)?;
        let (owner, first) = (Owner::current()?, self.counters());
        let own = choice
            .allows_perf
            .then(|| Own::open(&first, mode, &self.options));
        let (backend, rings, counters) = match (own.flatten(), choice.device.take()) {
            (Some(own), _) => (Backend::Own(own), None, first),
            (None, Some(device)) => self.on_device(device, choice.allows_perf, &layout, mode)?,
            (None, None) => self
                .on_perf(&layout, mode)
                .map_err(|error| choice.explain(error))?,
        };
        for (index, counter) in counters.iter().enumerate() {
            layout.set_period(index, counter.period);
        }
        layout.counters.get_or_init(|| counters);
        if let Some(regions) = &self.within {
            regions.attach(backend.device()?, &layout, true)?;
        }
        let inner = Inner {
            backend: Arc::new(backend),
            layout,
            delivery: Delivery::Nothing,
            owner,
            clock: rings.as_ref().map_or(libc::CLOCK_MONOTONIC, Rings::clock),
        };
        Ok((inner, rings))
    }
}

pub(super) fn bad_ring_size() -> Error {
    reasons::explain(abi::PMU_NOTIFY_REASON_RING_SIZE, libc::EINVAL)
}

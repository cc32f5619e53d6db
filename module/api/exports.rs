// SPDX-License-Identifier: GPL-2.0

//! Direct calls: another module's use of a monitor whose target is CPUs.
//!
//! Enabling an event may sleep, so a start and a stop are readings of counters that run on.

use crate::{
    abi::{self, pmu_notify_event},
    common::passes::{Counts, Missing},
    common::{ring::pair, spec::Spec},
    config::{event::PLATFORM, Config, Delivery, Target, MAX_COUNTERS},
    delivery::handler::Subscription,
    monitor::{registry::Registry, session::Session, Monitor},
    support::refusal::Refusal,
    sys::{self, Callback, ClientOperations, CpuCounters, Here, Interval, Shared, GFP, NO_COUNTS},
};
use core::sync::atomic::{
    fence,
    Ordering::{Acquire, Relaxed},
};
use kernel::{bindings, prelude::*};

fn error(errno: u32) -> Error {
    Error::from_errno((errno as i32).wrapping_neg())
}

/// A monitor that no file stands for.
struct Owned(Shared<Monitor>);

impl Drop for Owned {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// Dropping it sleeps.
pub(crate) struct Client {
    session: Shared<Session>,
    rows: KVVec<CpuCounters>,
    _owned: Option<Owned>,
}

impl Client {
    fn new(session: Shared<Session>, owned: Option<Owned>) -> Result<Self> {
        let row = |cpu| CpuCounters::new(&session.group.parts.peeks, cpu, session.group.width);
        Ok(Self {
            rows: sys::table(sys::cpu_ids(), row)?,
            session,
            _owned: owned,
        })
    }

    /// Fails unless some counter is there.
    fn take(&self, to: &Counts, less: &Counts, here: Here<'_>) -> Result<Missing> {
        let row = self.rows.get(here.cpu);
        let missing = row.map(|row| row.read(to, less, here));
        let some_there = |missing: &Missing| {
            *missing == Missing::NONE || (missing.absent().count_ones() as usize) < self.width()
        };
        missing
            .filter(some_there)
            .ok_or_else(|| error(bindings::ENODATA))
    }

    fn width(&self) -> usize {
        self.session.group.width
    }

    fn blank(&self, values: &Counts, counters: u16) {
        if counters != 0 {
            for (counter, value) in values.iter().enumerate() {
                if counters >> counter & 1 != 0 {
                    value.store(abi::PMU_NOTIFY_NO_VALUE, Relaxed);
                }
            }
        }
    }
}

impl ClientOperations for Client {
    type Subscription = Subscription;

    fn find(name: &[u8]) -> Result<Self> {
        Self::new(Registry::get()?.names.find(name).ok_or(ENOENT)?, None)
    }

    fn create(events: impl ExactSizeIterator<Item = Result<pmu_notify_event>>) -> Result<Self> {
        if !(1..=MAX_COUNTERS).contains(&events.len()) {
            return Err(Refusal::COUNTERS.error());
        }
        let mut specs = KVec::new();
        for event in events {
            specs.push(Spec::new(event?, PLATFORM).map_err(Refusal::error)?, GFP)?;
        }
        let overflows = specs.iter().any(|spec| spec.period() != 0);
        let config = Config {
            value_times: true,
            sample_times: true,
            within: false,
            specs,
            target: Target::all_cpus()?,
            delivery: if overflows {
                Delivery::Kernel
            } else {
                Delivery::None
            },
            ring_size: 0,
            watermark: 0,
            fields: 0,
            alarm: None,
            privileged: true,
        };
        let owned = Owned(Monitor::open()?);
        Monitor::configure(&owned.0, config, |_| Ok(())).map_err(Refusal::error)?;
        let session = owned.0.control(|control| {
            control.start(false, false)?;
            Ok(control.session().clone())
        });
        Self::new(session.map_err(Refusal::error)?, Some(owned))
    }

    fn subscribe(&self, callback: Callback) -> Result<Subscription> {
        let handler = self.session.group.parts.handler.as_ref().ok_or(EINVAL)?;
        Subscription::new(handler, callback)
    }

    fn read(&self, values: &Counts, here: Here<'_>) -> Result<usize> {
        self.blank(values, self.take(values, &NO_COUNTS, here)?.absent());
        Ok(self.width())
    }

    fn start(&self, interval: &Interval, here: Here<'_>) -> Result {
        interval.origin.store(0, Relaxed);
        interval
            .epoch
            .store(self.session.group.parts.epoch.load(Acquire), Relaxed);
        let missing = self.take(&interval.values, &NO_COUNTS, here)?;
        if missing.paused() != 0 {
            return Err(EBUSY);
        }
        let origin = pair((here.cpu as u32).wrapping_add(1), missing.0);
        interval.origin.store(origin, Relaxed);
        Ok(())
    }

    fn stop(&self, interval: &Interval, here: Here<'_>) -> Result<usize> {
        let missing = self.take(&interval.values, &interval.values, here);
        fence(Acquire);
        let origin = interval.origin.load(Relaxed);
        interval.origin.store(0, Relaxed);
        let judge = || match (origin as u32 as usize).checked_sub(1) {
            None => Err(EINVAL),
            Some(cpu) if cpu != here.cpu => Err(EXDEV),
            Some(_) if missing?.paused() != 0 => Err(EBUSY),
            Some(_)
                if interval.epoch.load(Relaxed) != self.session.group.parts.epoch.load(Relaxed) =>
            {
                Err(error(bindings::ESTALE))
            }
            Some(_) => Ok(missing?.any() | Missing((origin >> 32) as u32).any()),
        };
        let blanks = judge();
        self.blank(&interval.values, blanks.unwrap_or(u16::MAX));
        blanks.map(|_| self.width())
    }
}

// SPDX-License-Identifier: GPL-2.0

//! Start, stop and the other calls on a configured monitor. The monitor's mutex guards all this,
//! and nothing here touches user memory, so no user can hold that mutex for ever.

use crate::{
    abi::{self, pmu_notify_stats},
    common::spec::Spec,
    config::{Config, Target},
    counter::{
        events::{Events, Plan},
        group::Values,
        overflow::Counter,
    },
    delivery::signaller::Signaller,
    monitor::{
        names::{Name, Named},
        registry::Registry,
        session::Session,
    },
    region::{Counters, Regions, Request},
    support::{
        list::{List, Listed},
        quota::Ledger,
        refusal::{Outcome, Refusal},
    },
    sys::{IrqOff, Shared, TaskRef, WaitQueue, GFP},
};
use kernel::{prelude::*, sync::Arc};

/// Dropping it releases every event, and ends all delivery.
pub(crate) struct Control {
    session: Shared<Session>,
    regions: Option<KBox<Regions>>,
    name: Option<Listed<Named>>,
    events: Events,
    /// Nothing but counts comes of it, so its own thread can start and stop it by snapshots and
    /// leave the events enabled. That is several times cheaper.
    takes_snapshots: bool,
    _listed: Option<Listed<Session>>,
}

impl Control {
    pub(crate) fn new(
        mut config: Config,
        queue: &Arc<WaitQueue>,
        registry: &Shared<Registry>,
    ) -> Outcome<Self> {
        let plan = Plan::new(&config)?;
        let session = Shared::new(Session::new(&mut config, queue, registry)?)?;

        let mut listed = None;
        if let Some(threads) = &session.group.parts.threads {
            listed = Some(List::add(&registry.task_sessions, session.clone())?);
            match &config.target {
                Target::Thread(task) => drop(threads.join(task)?),
                Target::Process { task, .. } => threads.join_process(task)?,
                Target::Cpus(_) => {}
            }
            Refusal::PID.unless(!session.group.is_hung_up())?;
        }

        let only_counts = config.overflowing() == 0 && config.ring_size == 0;
        Ok(Self {
            takes_snapshots: only_counts && config.target.is_thread(),
            events: Events::new(plan, config.target, &session.group)?,
            session,
            regions: None,
            name: None,
            _listed: listed,
        })
    }

    pub(crate) fn session(&self) -> &Shared<Session> {
        &self.session
    }

    #[inline]
    pub(crate) fn start(&mut self, reset: bool, on_exec: bool) -> Outcome {
        let group = &self.session.group;
        Refusal::RUNNING.unless(!group.totals.is_running())?;
        let by_snapshot = |irq_off: &IrqOff| {
            let mut raw = Values::new();
            let counting = group.raw_own(&mut raw, irq_off) && raw.iter().all(|raw| raw.state == 0);
            if counting {
                group.totals.start(&raw, reset, irq_off);
            }
            counting
        };
        // Of stopped monitors, only one that a snapshot stopped has its events enabled.
        if self.events.is_enabled() && !on_exec && IrqOff::with(by_snapshot) {
            return Ok(());
        }
        self.start_events(reset, on_exec)
    }

    #[inline(never)]
    fn start_events(&mut self, reset: bool, on_exec: bool) -> Outcome {
        let (group, events) = (&self.session.group, &mut self.events);
        Refusal::TARGET.unless(!on_exec || events.target().is_process())?;
        Refusal::PID.unless(!group.is_hung_up())?;

        let mut raw = Values::new();
        if events.is_enabled() {
            events.disable(&mut raw, group);
        }
        events.refresh(group)?;
        if let Some(regions) = &mut self.regions {
            regions.refresh()?;
        }
        if reset {
            events.restart_periods(None, group)?;
        }
        events.wait_for_exec(on_exec, group);
        if let Err(refusal) = self.enable_all(&mut raw) {
            self.events.disable(&mut raw, &self.session.group);
            self.settle();
            return Err(refusal);
        }
        IrqOff::with(|irq_off| self.session.group.totals.start(&raw, reset, irq_off));
        if let Some(regions) = &mut self.regions {
            if reset {
                regions.reset();
            }
            regions.open();
        }
        Ok(())
    }

    fn enable(&mut self, before: &mut Values) -> Outcome {
        before.clear();
        // The totals have kept the marks of the last run.
        self.session.group.parts.throttled.clear();
        self.session.group.parts.evicted.clear();
        self.session.group.counters().for_each(Counter::open);
        self.events.enable(before, &self.session.group)
    }

    fn enable_all(&mut self, before: &mut Values) -> Outcome {
        self.enable(before)?;
        self.events.check_room()
    }

    #[inline]
    pub(crate) fn stop(&mut self, values: &mut Values) -> Outcome {
        let group = &self.session.group;
        Refusal::STOPPED.unless(group.totals.is_running())?;
        let by_snapshot = |irq_off: &IrqOff| {
            let own = group.raw_own(values, irq_off);
            if own {
                group.totals.stop(values, irq_off);
            }
            own
        };
        if !(self.takes_snapshots && IrqOff::with(by_snapshot)) {
            self.halt(values);
            if self.regions.is_some() && self.session.group.parts.presence.is_none() {
                self.check_calibration();
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn halt(&mut self, values: &mut Values) {
        if let Some(regions) = &mut self.regions {
            regions.close();
        }
        self.pause(values);
        self.settle();
    }

    /// While stopped, what the events count shows in no total.
    #[inline(never)]
    fn check_calibration(&mut self) {
        let mut raw = Values::new();
        // The results tell of a counter that is not on.
        let _ = self.enable(&mut raw);
        if let Some(regions) = &mut self.regions {
            regions.check_calibration();
        }
        self.events.disable(&mut raw, &self.session.group);
    }

    fn pause(&mut self, values: &mut Values) {
        self.events.disable(values, &self.session.group);
        IrqOff::with(|irq_off| self.session.group.totals.stop(values, irq_off));
    }

    /// Ends what the last overflows left unfinished, so that the statistics add up.
    #[inline(never)]
    fn settle(&self) {
        self.session.group.signallers().for_each(Signaller::settle);
        let parts = &self.session.group.parts;
        if let Some(rings) = &parts.rings {
            rings.flush();
            if rings.has_data() {
                parts.waker.wake_for_stop();
            }
        }
    }

    pub(crate) fn read(&self, values: &mut Values) {
        self.events.read(values, &self.session.group);
        for (counter, value) in values.iter_mut().enumerate() {
            *value = self.session.group.totals.show(counter, *value);
        }
    }

    pub(crate) fn reset(&mut self) -> Outcome {
        if let Some(regions) = &mut self.regions {
            regions.reset();
        }
        let outcome = if self.events.has_periods() {
            self.restart(None, true)
        } else {
            let mut raw = Values::new();
            self.events.read(&mut raw, &self.session.group);
            IrqOff::with(|irq_off| self.session.group.totals.reset(&raw, irq_off));
            Ok(())
        };
        // The marks have gone, and a CPU may still lack its events.
        if self.session.group.totals.is_running() {
            self.refresh();
        }
        outcome
    }

    pub(crate) fn set_period(&mut self, counter: usize, period: u64) -> Outcome {
        let spec = self.events.try_period(counter, period)?;
        self.restart(Some((counter, spec)), false)
    }

    /// Restarts the periods. A running monitor runs on, even if some events are then missing.
    fn restart(&mut self, change: Option<(usize, Spec)>, reset: bool) -> Outcome {
        let mut raw = Values::new();
        let running = self.session.group.totals.is_running();
        if running {
            self.pause(&mut raw);
        }
        if reset {
            IrqOff::with(|irq_off| self.session.group.totals.reset(&raw, irq_off));
        }
        let restarted = self.events.restart_periods(change, &self.session.group);
        if !running {
            return restarted;
        }

        let enabled = self.enable(&mut raw);
        IrqOff::with(|irq_off| self.session.group.totals.start(&raw, false, irq_off));
        match enabled.inspect_err(|_| self.mark_incomplete()) {
            // The values say so.
            Err(refusal) if refusal.reason == Refusal::NO_FREE_COUNTER.reason => restarted,
            enabled => restarted.and(enabled),
        }
    }

    fn mark_incomplete(&self) {
        let group = &self.session.group;
        (0..group.width).for_each(|counter| {
            IrqOff::with(|irq_off| group.totals.mark_incomplete(counter, irq_off))
        });
    }

    pub(crate) fn set_budget(&self, overflows: u64) -> Outcome {
        Refusal::PERIOD.unless(overflows < 1 << 63)?;
        Refusal::NO_PERIOD.unless(self.events.has_periods())?;
        self.session
            .group
            .parts
            .budget
            .set((overflows != 0).then_some(overflows));
        if self.session.group.totals.is_running() {
            self.session.group.counters().for_each(Counter::open);
        }
        Ok(())
    }

    pub(crate) fn leave(&self) -> Outcome {
        Refusal::TARGET.unless(self.events.target().is_process())?;
        self.events.leave();
        self.session.group.leave(&TaskRef::current());
        Ok(())
    }

    pub(crate) fn attach(&mut self, request: &Request) -> Outcome {
        Refusal::ATTACHED.unless(self.regions.is_none())?;
        let presence = self.session.group.parts.presence.as_ref();
        Refusal::TARGET.unless(presence.is_some() || self.events.target().task().is_none())?;
        Refusal::RUNNING.unless(!self.session.group.totals.is_running())?;
        let ledger = &Registry::get()?.ledger;
        let regions = match (presence, self.events.first_with_period()) {
            (Some(presence), _) => Regions::for_presence(request, presence, ledger)?,
            (None, Some(counter)) => return Err(Refusal::SAMPLING.of(counter)),
            (None, None) => self.calibrated_regions(request, ledger)?,
        };
        self.regions = Some(KBox::new(regions, GFP)?);
        Ok(())
    }

    /// While stopped, what the events count shows in no total.
    fn calibrated_regions(&mut self, request: &Request, ledger: &Arc<Ledger>) -> Outcome<Regions> {
        let mut raw = Values::new();
        self.events.refresh(&self.session.group)?;
        let regions = self.enable_all(&mut raw).and_then(|()| {
            let group = &self.session.group;
            let counters = Counters {
                target: self.events.target(),
                peeks: &group.parts.peeks,
                width: group.width,
                times: self.events.times(),
                rings: group.parts.rings.as_deref(),
                presence: None,
            };
            Regions::new(request, counters, ledger)
        });
        self.events.disable(&mut raw, &self.session.group);
        regions
    }

    /// How many counters it has.
    pub(crate) fn width(&self) -> usize {
        self.session.group.width
    }

    pub(crate) fn regions(&self) -> Outcome<&Regions> {
        self.regions.as_deref().ok_or(Refusal::NO_REGION)
    }

    pub(crate) fn set_name(&mut self, name: Name) -> Outcome {
        Refusal::TARGET.unless(self.events.target().task().is_none())?;
        Refusal::NAME.unless(self.name.is_none())?;
        self.name = Some(Registry::get()?.names.add(name, &self.session)?);
        Ok(())
    }

    /// Fills in `stats`, whose figures must be zero, for the counter that it names.
    pub(crate) fn stats(&self, stats: &mut pmu_notify_stats) -> Outcome {
        let group = &self.session.group;
        let (wanted, all) = (
            stats.counter as usize,
            stats.counter == abi::PMU_NOTIFY_ALL_COUNTERS,
        );
        Refusal::INDEX.unless(all || wanted < group.width)?;
        for (index, counter) in group.counters().enumerate() {
            if all || index == wanted {
                self.events.add_to(stats, index, counter);
            }
        }
        if group.totals.is_running() {
            stats.state |= abi::PMU_NOTIFY_STATE_RUNNING;
        }
        if group.is_hung_up() {
            stats.state |= abi::PMU_NOTIFY_STATE_HUNG_UP;
        }
        if let Some(threads) = &group.parts.threads {
            (stats.threads, stats.missed_threads) = (threads.live() as u64, threads.missed());
        }
        Ok(())
    }

    /// Catches up with CPUs and threads that have arrived. Nobody is there to hear of a failure.
    pub(crate) fn refresh(&mut self) {
        let regions = self.regions.as_mut().map_or(Ok(()), |all| all.refresh());
        if self.events.refresh(&self.session.group).is_err() || regions.is_err() {
            self.mark_incomplete();
        }
    }
}

impl Drop for Control {
    fn drop(&mut self) {
        if self.session.group.totals.is_running() && !self.takes_snapshots {
            self.halt(&mut Values::new());
        }
    }
}

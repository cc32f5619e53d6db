// SPDX-License-Identifier: GPL-2.0

//! The perf events behind a monitor's counters, wherever its target puts them.
//!
//! | Target  | Events                            | Made                   | A stop        |
//! |---------|-----------------------------------|------------------------|---------------|
//! | Thread  | one per counter                   | once                   | disables them |
//! | CPUs    | one per counter and online CPU    | whenever a CPU arrives | disables them |
//! | Process | one per counter and thread, which new threads inherit | at each start | releases them |
//!
//! Perf offers no way to enable, disable or reprogram an inherited copy, hence the last row.
//!
//! A pinned event that loses its hardware counter stops its clock too, and perf forgets that it did
//! once the thread exits. So threads also get a *witness*, an event that needs no PMU. It is enabled
//! last, and read and disabled first; a counter whose time falls behind it was evicted.

use crate::{
    abi::{self, pmu_notify_value as Value},
    config::{Config, Target, MAX_COUNTERS},
    event::{self, Kind, Spec},
    refusal::{Outcome, Refusal},
    session::Session,
    sys::{self, Event, Options, Place, Task, GFP},
    totals::{self, Values},
};
use core::sync::atomic::{
    fence,
    Ordering::{Relaxed, SeqCst},
};
use kernel::prelude::*;

/// The counters, and a witness.
const MAX_EVENTS: usize = MAX_COUNTERS + 1;

struct Placed {
    event: Event,
    counter: usize,
    lane: usize,
    /// Its count when its period last restarted.
    origin: u64,
}

/// What has been checked and made ready before there is a session.
pub(crate) struct Plan {
    pub(crate) specs: KVec<Spec>,
    options: Options,
    _anchors: KVec<Event>,
}

impl Plan {
    pub(crate) fn new(config: &Config) -> Outcome<Self> {
        let mut options = Options {
            addresses: config.fields & abi::PMU_NOTIFY_FIELD_ADDR != 0,
            user_stacks: config.fields & abi::PMU_NOTIFY_FIELD_USER_STACK != 0,
            ..Options::default()
        };
        let anchors = event::try_all(&config.specs, options)?;
        options.remove_on_exec = config.delivery.signal().is_some();
        if let Target::Process { children, .. } = config.target {
            (options.threads, options.children) = (true, children);
        }

        let mut specs = KVec::new();
        specs.extend_from_slice(&config.specs, GFP)?;
        if config.target.task().is_some() && specs.iter().any(|spec| spec.kind() == Kind::Hardware)
        {
            specs.push(Spec::witness(), GFP)?;
        }
        Ok(Self {
            specs,
            options,
            _anchors: anchors,
        })
    }
}

pub(crate) struct Placement {
    plan: Plan,
    target: Target,
    /// In the order made. For CPUs: CPU by CPU, a cell for each counter.
    events: KVVec<Option<Placed>>,
    enabled: bool,
    /// Tasks whose `execs` is still this get events that wait for an exec.
    before_exec: Option<u64>,
    /// Each counter's time enabled, when last enabled.
    enabled_at: [u64; MAX_EVENTS],
    /// Each counter's whole periods, before its events' origins.
    past_periods: [u64; MAX_EVENTS],
}

impl Placement {
    /// Makes the events that exist while stopped.
    pub(crate) fn new(plan: Plan, target: Target, session: &Session) -> Outcome<Self> {
        let cells = match &target {
            Target::Cpus(set) => set.len().saturating_mul(plan.specs.len()),
            _ => 0,
        };
        let mut this = Self {
            plan,
            target,
            events: sys::table(cells, |_| Ok(None))?,
            enabled: false,
            before_exec: None,
            enabled_at: [0; MAX_EVENTS],
            past_periods: [0; MAX_EVENTS],
        };
        match &this.target {
            Target::Thread(task) => {
                this.attach(&task.hold(), session)?;
                Refusal::PID.unless(this.events.len() == this.plan.specs.len())?;
                session.lineage.attached.store(true, Relaxed);
            }
            Target::Cpus(_) => this.fill_cpus(session)?,
            Target::Process { .. } => {}
        }
        Ok(this)
    }

    pub(crate) fn target(&self) -> &Target {
        &self.target
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.enabled
    }

    pub(crate) fn has_periods(&self) -> bool {
        self.first_with_period().is_some()
    }

    pub(crate) fn first_with_period(&self) -> Option<usize> {
        self.plan.specs.iter().position(|spec| spec.period() != 0)
    }

    fn placed(&self) -> impl DoubleEndedIterator<Item = &Placed> {
        self.events.iter().flatten()
    }

    fn make(
        &self,
        counter: usize,
        place: Place<'_>,
        options: Options,
        session: &Session,
    ) -> Result<Placed> {
        let spec = self.plan.specs.get(counter).ok_or(EINVAL)?;
        let mut event = Event::new(spec.raw(), options, place, session.counters.get(counter))?;
        let lane = match place {
            Place::Cpu(cpu) => cpu,
            Place::Task(_) => 0,
        };
        if counter < session.width {
            let cell = lane.saturating_mul(session.width).saturating_add(counter);
            event = event.listed(&session.parts.peeks, cell);
        }
        rebase_alarm(session, lane, counter, 0);
        Ok(Placed {
            event,
            counter,
            lane,
            origin: 0,
        })
    }

    /// Gives `task` the events that it has neither been given nor inherited.
    fn attach(&mut self, task: &Task, session: &Session) -> Outcome {
        // A search takes longer with each monitor of the task, so none is made in vain.
        let may_have_some = !self.events.is_empty();
        // This keeps off the exec lock where there is nothing to do.
        if may_have_some && session.has_events(task) {
            return Ok(());
        }
        task.without_exec(|| {
            if !session.lineage.may_attach(task) {
                return Ok(());
            }
            let waits = self.before_exec == Some(task.execs());
            let options = Options {
                enabled: self.enabled && !waits,
                enable_on_exec: waits,
                ..self.plan.options
            };
            for (index, counter) in session.counters.iter().enumerate() {
                if may_have_some && Event::exists(task, counter) {
                    continue;
                }
                self.events.reserve(1, sys::gfp_for_users())?;
                match self.make(index, Place::Task(task), options, session) {
                    Ok(placed) => self.events.push(Some(placed), GFP)?,
                    Err(error) if error == ESRCH => break,
                    Err(error) => return Err(blame(error, index, session)),
                }
            }
            Ok(())
        })?
    }

    /// Attaches to every thread of a process.
    fn fill_threads(&mut self, session: &Session) -> Outcome {
        let (lineage, Some(threads)) = (&session.lineage, &session.parts.threads) else {
            return Ok(());
        };
        loop {
            lineage.has_straggler.store(false, Relaxed);
            // Pairs with `Threads::join`: either we find a new thread, or it sees `inheriting`.
            fence(SeqCst);
            for task in (0..threads.slots()).filter_map(|slot| threads.member(slot)) {
                self.attach(&task, session)?;
                sys::yield_cpu();
            }
            if !lineage.has_straggler.load(Relaxed) {
                return Ok(());
            }
        }
    }

    /// Replaces the events that went offline with their CPUs, and makes those of new CPUs.
    fn fill_cpus(&mut self, session: &Session) -> Outcome {
        let width = self.plan.specs.len();
        let cells =
            (0..self.target.lanes()).flat_map(|cpu| (0..width).map(move |index| (cpu, index)));
        for (cell, (cpu, index)) in cells.enumerate() {
            let slot = self.events.get_mut(cell).ok_or(Refusal::CPUS)?;
            if let Some(gone) = slot.take_if(|placed| placed.event.is_detached()) {
                let value = gone.event.read();
                session.totals.keep(index, value);
                self.bank_periods(index, value.count.wrapping_sub(gone.origin));
            } else if slot.is_some() {
                continue;
            }
            if !self.target.uses_lane(cpu) || !sys::cpu_online(cpu) {
                continue;
            }
            let placed = match self.make(index, Place::Cpu(cpu), self.plan.options, session) {
                Ok(placed) => placed,
                // It has just gone again, or is of a kind that does not have this event.
                Err(error) if error == ENODEV || error == ENOENT => continue,
                Err(error) => return Err(blame(error, index, session)),
            };
            if self.enabled {
                session.parts.epoch.fetch_add(1, Relaxed);
                placed.event.enable();
                // The CPU has been running tasks for a moment already.
                session.totals.mark_incomplete(index);
            }
            *self.events.get_mut(cell).ok_or(Refusal::CPUS)? = Some(placed);
        }
        Ok(())
    }

    /// Catches up with CPUs and threads that have arrived.
    pub(crate) fn refresh(&mut self, session: &Session) -> Outcome {
        if let Target::Cpus(_) = self.target {
            return self.fill_cpus(session);
        }
        if self.enabled && session.lineage.has_straggler.load(Relaxed) {
            self.fill_threads(session)?;
        }
        Ok(())
    }

    /// Makes the next `enable` wait for the process to exec, or not.
    pub(crate) fn wait_for_exec(&mut self, wait: bool, session: &Session) {
        let threads = session.parts.threads.as_ref().filter(|_| wait);
        let any =
            threads.and_then(|threads| (0..threads.slots()).find_map(|slot| threads.member(slot)));
        self.before_exec = any.map(|task| task.execs());
    }

    /// Enables all that it can, even if it then fails. Gives the raw values from just before.
    pub(crate) fn enable(&mut self, before: &mut Values, session: &Session) -> Outcome {
        for (at, sum) in self.sums().iter().enumerate() {
            if let Some(enabled_at) = self.enabled_at.get_mut(at) {
                *enabled_at = sum.time_enabled;
            }
            if at < session.width {
                before.push(*sum);
            }
        }
        self.enabled = true;
        if self.target.is_process() {
            session.lineage.inheriting.store(true, Relaxed);
            self.fill_threads(session)?;
            session.lineage.attached.store(true, Relaxed);
            // Pairs with `Session::forked`, which counts a straggler as missed from now on.
            fence(SeqCst);
            self.refresh(session)?;
        } else {
            session.parts.epoch.fetch_add(1, Relaxed);
            self.placed().for_each(|placed| placed.event.enable());
        }
        match self.placed().find(|placed| placed.event.is_evicted()) {
            Some(placed) => Err(Refusal::NO_FREE_COUNTER.of(placed.counter)),
            None => Ok(()),
        }
    }

    /// Gives the last raw values. Afterwards no callback is under way, and none will be.
    pub(crate) fn disable(&mut self, last: &mut Values, session: &Session) {
        self.enabled = false;
        if !self.target.is_process() {
            self.placed()
                .rev()
                .for_each(|placed| placed.event.disable());
            return self.read(last, session);
        }
        session.lineage.inheriting.store(false, Relaxed);
        session.lineage.attached.store(false, Relaxed);
        // The counts must be read before the release, and no overflow may come after them.
        session.user_counters().for_each(|counter| counter.close());
        self.read(last, session);
        for placed in core::mem::replace(&mut self.events, KVVec::new()) {
            drop(placed);
            sys::yield_cpu();
        }
        for (index, value) in last.iter().enumerate() {
            self.bank_periods(index, value.count);
        }
    }

    /// The raw value of each counter and of the witness.
    fn sums(&self) -> [Value; MAX_EVENTS] {
        let mut sums = [Value::default(); MAX_EVENTS];
        for placed in self.placed().rev() {
            if let Some(sum) = sums.get_mut(placed.counter) {
                *sum = totals::add(*sum, placed.event.read());
            }
        }
        sums
    }

    /// Replaces `values` with the raw ones.
    pub(crate) fn read(&self, values: &mut Values, session: &Session) {
        let sums = self.sums();
        let times = sums.iter().zip(&self.enabled_at);
        let mut times = times.map(|(sum, since)| sum.time_enabled.wrapping_sub(*since));
        let witnessed = times.clone().nth(session.width).unwrap_or(0);
        let missed = session
            .parts
            .threads
            .as_ref()
            .is_some_and(|threads| threads.missed() != 0);

        values.clear();
        for mut value in sums.into_iter().take(session.width) {
            if times.next().is_some_and(|time| time < witnessed) {
                value.state |= abi::PMU_NOTIFY_VALUE_EVICTED;
            }
            if missed {
                value.state |= abi::PMU_NOTIFY_VALUE_INCOMPLETE;
            }
            values.push(value);
        }
        session.parts.throttled.mark(values);
    }

    fn periods_in(&self, counter: usize, count: u64) -> u64 {
        let period = self.plan.specs.get(counter).map_or(0, Spec::period);
        count.checked_div(period).unwrap_or(0)
    }

    fn bank_periods(&mut self, counter: usize, count: u64) {
        let periods = self.periods_in(counter, count);
        if let Some(past) = self.past_periods.get_mut(counter) {
            *past = past.wrapping_add(periods);
        }
    }

    /// How many whole periods `counter` has ever counted.
    pub(crate) fn periods(&self, counter: usize) -> u64 {
        let own = self.placed().filter(|placed| placed.counter == counter);
        let counts = own.map(|placed| placed.event.read().count.wrapping_sub(placed.origin));
        let present = if self.target.is_process() {
            self.periods_in(counter, counts.fold(0, u64::wrapping_add))
        } else {
            counts
                .map(|count| self.periods_in(counter, count))
                .fold(0, u64::wrapping_add)
        };
        present.wrapping_add(self.past_periods.get(counter).copied().unwrap_or(0))
    }

    /// Checks a new period for `counter`, to give to `restart_periods`.
    pub(crate) fn try_period(
        &self,
        counter: usize,
        period: u64,
        session: &Session,
    ) -> Outcome<Spec> {
        let spec = self
            .plan
            .specs
            .get(counter)
            .filter(|_| counter < session.width);
        let spec = spec.ok_or(Refusal::INDEX)?;
        let check = || {
            Refusal::NO_PERIOD.unless(spec.period() != 0)?;
            let spec = spec.with_period(period)?;
            // Only a PMU's driver has more to say, and a breakpoint's trial would need a free slot.
            if spec.kind() == Kind::Hardware {
                spec.try_one(Options::default())?;
            }
            Outcome::Ok(spec)
        };
        check().map_err(|refusal| refusal.of(counter))
    }

    /// Puts every overflow a whole period away, after `change`. The events must be disabled.
    pub(crate) fn restart_periods(
        &mut self,
        change: Option<(usize, Spec)>,
        session: &Session,
    ) -> Outcome {
        let mut past = self.past_periods;
        for (counter, past) in past.iter_mut().enumerate() {
            *past = self.periods(counter);
        }
        self.past_periods = past;
        if let Some((index, spec)) = change {
            *self.plan.specs.get_mut(index).ok_or(Refusal::INDEX)? = spec;
            session
                .counters
                .get(index)
                .ok_or(Refusal::INDEX)?
                .set_period(spec.period());
        }

        let mut result = Ok(());
        for placed in self.events.iter_mut().flatten() {
            placed.origin = placed.event.read().count;
            rebase_alarm(session, placed.lane, placed.counter, placed.origin);
            match self.plan.specs.get(placed.counter).map_or(0, Spec::period) {
                0 => {}
                period => result = result.and(placed.event.set_period(period)),
            }
        }
        Ok(result?)
    }

    /// Disables the calling thread's events, and so those of the threads that it goes on to create.
    pub(crate) fn leave(&self) {
        self.placed()
            .rev()
            .for_each(|placed| placed.event.disable_for_caller());
    }
}

fn rebase_alarm(session: &Session, lane: usize, counter: usize, count: u64) {
    for alarm in session
        .user_counters()
        .filter_map(|counter| counter.alarm())
    {
        alarm.rebase(lane, counter, count);
    }
}

/// For an event that passed its trial, and then could not be made.
fn blame(error: Error, counter: usize, session: &Session) -> Refusal {
    let refusal = if error == ENOSPC {
        Refusal::NO_FREE_COUNTER
    } else {
        error.into()
    };
    if counter < session.width {
        refusal.of(counter)
    } else {
        refusal
    }
}

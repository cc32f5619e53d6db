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

use crate::{
    abi::{self, pmu_notify_stats, pmu_notify_value as Value},
    common::{
        attr::Options,
        spec::{Kind, Spec},
        totals,
    },
    config::{event, Config, Target, MAX_COUNTERS},
    counter::{
        group::{Group, Values},
        overflow::Counter,
    },
    support::refusal::{Outcome, Refusal},
    sys::{self, Event, IrqOff, Place, Task, GFP},
};
use core::sync::atomic::{
    fence,
    Ordering::{Relaxed, SeqCst},
};
use kernel::prelude::*;

struct Placed {
    event: Event,
    counter: usize,
    lane: usize,
}

impl Placed {
    /// Settles its account, and those of its copies. It must just have been read.
    fn retire(&self, group: &Group) {
        let counter = group.counters.get(self.counter);
        if let Some(counter) = counter.filter(|counter| counter.period() != 0) {
            self.event
                .each_instance(|instance| counter.gaps().retire(instance, counter.period(), 0));
        }
    }
}

/// What has been checked and made ready before there is a group.
pub(crate) struct Plan {
    specs: KVec<Spec>,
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
        Ok(Self {
            specs,
            options,
            _anchors: anchors,
        })
    }
}

pub(crate) struct Events {
    plan: Plan,
    target: Target,
    /// In the order made. For CPUs: CPU by CPU, a cell for each counter.
    events: KVVec<Option<Placed>>,
    enabled: bool,
    /// Tasks whose `execs` is still this get events that wait for an exec.
    before_exec: Option<u64>,
    /// Each counter's time on a PMU, in the events that have been released.
    past_time: [u64; MAX_COUNTERS],
}

impl Events {
    /// Makes the events that exist while stopped.
    pub(crate) fn new(plan: Plan, target: Target, group: &Group) -> Outcome<Self> {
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
            past_time: [0; MAX_COUNTERS],
        };
        match &this.target {
            Target::Thread(task) => {
                this.attach(&task.hold(), group)?;
                Refusal::PID.unless(this.events.len() == this.plan.specs.len())?;
                group.membership.attached.store(true, Relaxed);
            }
            Target::Cpus(_) => this.fill_cpus(group)?,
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

    /// A bit for each counter that is one of a pass's times.
    pub(crate) fn times(&self) -> u16 {
        let specs = self.plan.specs.iter().rev();
        specs.fold(0, |bits, spec| bits << 1 | u16::from(spec.is_time()))
    }

    fn placed(&self) -> impl DoubleEndedIterator<Item = &Placed> {
        self.events.iter().flatten()
    }

    fn make(
        &self,
        counter: usize,
        place: Place<'_>,
        options: Options,
        group: &Group,
    ) -> Result<Placed> {
        let spec = self.plan.specs.get(counter).ok_or(EINVAL)?;
        let event = Event::new(spec.raw(), options, place, group.counters.get(counter))?;
        let lane = match place {
            Place::Cpu(cpu) => cpu,
            Place::Task(_) => 0,
        };
        let cell = lane.saturating_mul(group.width).saturating_add(counter);
        rebase_alarm(group, lane, counter, 0);
        Ok(Placed {
            event: event.listed(&group.parts.peeks, cell),
            counter,
            lane,
        })
    }

    /// Gives `task` the events that it has neither been given nor inherited.
    fn attach(&mut self, task: &Task, group: &Group) -> Outcome {
        // A search takes longer with each monitor of the task, so none is made in vain.
        let may_have_some = !self.events.is_empty();
        // This keeps off the exec lock where there is nothing to do.
        if may_have_some && group.has_events(task) {
            return Ok(());
        }
        task.without_exec(|| {
            if !group.membership.may_attach(task) {
                return Ok(());
            }
            let waits = self.before_exec == Some(task.execs());
            let options = Options {
                enabled: self.enabled && !waits,
                enable_on_exec: waits,
                ..self.plan.options
            };
            for (index, counter) in group.counters.iter().enumerate() {
                if may_have_some && Event::exists(task, counter) {
                    continue;
                }
                self.events.reserve(1, sys::gfp_for_users())?;
                match self.make(index, Place::Task(task), options, group) {
                    Ok(placed) => self.events.push(Some(placed), GFP)?,
                    Err(error) if error == ESRCH => break,
                    Err(error) => return Err(blame(error, index)),
                }
            }
            Ok(())
        })?
    }

    /// Attaches to every thread of a process.
    fn fill_threads(&mut self, group: &Group) -> Outcome {
        let (membership, Some(threads)) = (&group.membership, &group.parts.threads) else {
            return Ok(());
        };
        loop {
            membership.has_straggler.store(false, Relaxed);
            // Pairs with `Threads::join`: either we find a new thread, or it sees `inheriting`.
            fence(SeqCst);
            for task in (0..threads.slots()).filter_map(|slot| threads.member(slot)) {
                self.attach(&task, group)?;
                sys::yield_cpu();
            }
            if !membership.has_straggler.load(Relaxed) {
                return Ok(());
            }
        }
    }

    /// Replaces the events that went offline with their CPUs, and makes those of new CPUs.
    fn fill_cpus(&mut self, group: &Group) -> Outcome {
        let width = self.plan.specs.len();
        let cells =
            (0..self.target.lanes()).flat_map(|cpu| (0..width).map(move |index| (cpu, index)));
        for (cell, (cpu, index)) in cells.enumerate() {
            let slot = self.events.get_mut(cell).ok_or(Refusal::CPUS)?;
            if let Some(gone) = slot.take_if(|placed| placed.event.is_detached()) {
                let value = gone.event.read();
                IrqOff::with(|irq_off| group.totals.keep(index, value, irq_off));
                gone.retire(group);
                self.keep_time(index, value);
            } else if slot.is_some() {
                continue;
            }
            if !self.target.uses_lane(cpu) || !sys::cpu_online(cpu) {
                continue;
            }
            let placed = match self.make(index, Place::Cpu(cpu), self.plan.options, group) {
                Ok(placed) => placed,
                // It has just gone again, or is of a kind that does not have this event.
                Err(error) if error == ENODEV || error == ENOENT => continue,
                Err(error) => return Err(blame(error, index)),
            };
            if self.enabled {
                group.parts.epoch.fetch_add(1, Relaxed);
                placed.event.enable();
                // The CPU has been running tasks for a moment already.
                IrqOff::with(|irq_off| group.totals.mark_incomplete(index, irq_off));
            }
            *self.events.get_mut(cell).ok_or(Refusal::CPUS)? = Some(placed);
        }
        Ok(())
    }

    /// Catches up with CPUs and threads that have arrived.
    pub(crate) fn refresh(&mut self, group: &Group) -> Outcome {
        if let Target::Cpus(_) = self.target {
            return self.fill_cpus(group);
        }
        if self.enabled && group.membership.has_straggler.load(Relaxed) {
            self.fill_threads(group)?;
        }
        Ok(())
    }

    /// Makes the next `enable` wait for the process to exec, or not.
    pub(crate) fn wait_for_exec(&mut self, wait: bool, group: &Group) {
        let threads = group.parts.threads.as_ref().filter(|_| wait);
        let any =
            threads.and_then(|threads| (0..threads.slots()).find_map(|slot| threads.member(slot)));
        self.before_exec = any.map(|task| task.execs());
    }

    /// Enables all that it can, even if it then fails. Gives the raw values from just before.
    pub(crate) fn enable(&mut self, before: &mut Values, group: &Group) -> Outcome {
        self.sum(before);
        self.enabled = true;
        if self.target.is_process() {
            group.membership.inheriting.store(true, Relaxed);
            self.fill_threads(group)?;
            group.membership.attached.store(true, Relaxed);
            // Pairs with `Group::forked`, which counts a straggler as missed from now on.
            fence(SeqCst);
            self.refresh(group)?;
        } else {
            group.parts.epoch.fetch_add(1, Relaxed);
            self.placed().for_each(|placed| placed.event.enable());
        }
        Ok(())
    }

    /// Refuses an enabled event that has found no free counter.
    pub(crate) fn check_room(&self) -> Outcome {
        match self.placed().find(|placed| placed.event.is_evicted()) {
            Some(placed) => Err(Refusal::NO_FREE_COUNTER.of(placed.counter)),
            None => Ok(()),
        }
    }

    /// Gives the last raw values. Afterwards no callback is under way, and none will be.
    pub(crate) fn disable(&mut self, last: &mut Values, group: &Group) {
        self.enabled = false;
        if !self.target.is_process() {
            self.placed()
                .rev()
                .for_each(|placed| placed.event.disable());
            return self.read(last, group);
        }
        group.membership.inheriting.store(false, Relaxed);
        group.membership.attached.store(false, Relaxed);
        // The counts must be read before the release, and no overflow may come after them.
        group.counters().for_each(|counter| counter.close());
        self.read(last, group);
        self.placed().for_each(|placed| placed.retire(group));
        for placed in core::mem::replace(&mut self.events, KVVec::new()) {
            drop(placed);
            sys::yield_cpu();
        }
        for (index, value) in last.iter().enumerate() {
            self.keep_time(index, *value);
        }
    }

    /// Replaces `sums` with what each counter's events have counted.
    fn sum(&self, sums: &mut Values) {
        sums.clear();
        for _ in self.plan.specs.iter() {
            sums.push(Value::default());
        }
        for placed in self.placed().rev() {
            let mut value = placed.event.read();
            if self.target.is_process() {
                placed.event.each_instance(|instance| {
                    if instance.is_evicted() {
                        value.state |= abi::PMU_NOTIFY_VALUE_EVICTED;
                    }
                });
            }
            if let Some(sum) = sums.get_mut(placed.counter) {
                *sum = totals::add(*sum, value);
            }
        }
    }

    /// Replaces `values` with the raw ones.
    pub(crate) fn read(&self, values: &mut Values, group: &Group) {
        let parts = &group.parts;
        self.sum(values);
        let incomplete = parts.threads.as_ref().is_some_and(|all| all.missed() != 0);
        for (counter, value) in values.iter_mut().enumerate() {
            if incomplete {
                value.state |= abi::PMU_NOTIFY_VALUE_INCOMPLETE;
            }
            // A thread that had gone before the sum has left its mark by now.
            value.state |= parts.evicted.state(counter) | parts.throttled.state(counter);
        }
    }

    fn keep_time(&mut self, counter: usize, last: Value) {
        if let Some(past) = self.past_time.get_mut(counter) {
            *past = past.wrapping_add(last.time_running);
        }
    }

    /// Adds the figures of `counter`, which has this `index`, to `stats`.
    pub(crate) fn add_to(&self, stats: &mut pmu_notify_stats, index: usize, counter: &Counter) {
        let (gaps, period) = (counter.gaps(), counter.period());
        if period == 0 {
            return;
        }
        let mut tally = gaps.settled();
        let mut time = self.past_time.get(index).copied().unwrap_or(0);
        for placed in self.placed().filter(|placed| placed.counter == index) {
            time = time.wrapping_add(placed.event.read().time_running);
            placed
                .event
                .each_instance(|instance| gaps.add_open(&mut tally, instance, period));
        }
        counter.add_to(stats, tally.periods);
        // A pause is timed a moment after the read.
        let throttled_time = tally.throttled_time.min(time);
        stats.throttled_time = stats.throttled_time.wrapping_add(throttled_time);
        stats.running_time = stats.running_time.wrapping_add(time);
    }

    /// Checks a new period for `counter`, to give to `restart_periods`.
    pub(crate) fn try_period(&self, counter: usize, period: u64) -> Outcome<Spec> {
        let spec = self.plan.specs.get(counter).ok_or(Refusal::INDEX)?;
        let check = || {
            Refusal::NO_PERIOD.unless(spec.period() != 0)?;
            let spec = spec.with_period(period, event::PLATFORM)?;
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
        group: &Group,
    ) -> Outcome {
        for placed in self.placed() {
            let counter = group.counters.get(placed.counter);
            let counter = counter.ok_or(Refusal::INDEX)?;
            let count = placed.event.read().count;
            rebase_alarm(group, placed.lane, placed.counter, count);
            placed
                .event
                .each_instance(|instance| counter.gaps().restart(instance, counter.period()));
        }
        // The trial was on one kind of core, and another may still refuse.
        if let Err(error) = self.program_periods(change) {
            self.program_periods(None)?;
            return Err(error.into());
        }
        if let Some((index, spec)) = change {
            *self.plan.specs.get_mut(index).ok_or(Refusal::INDEX)? = spec;
            let counter = group.counters.get(index).ok_or(Refusal::INDEX)?;
            counter.set_period(spec.period());
        }
        Ok(())
    }

    fn program_periods(&self, change: Option<(usize, Spec)>) -> Result {
        self.placed().try_for_each(|placed| {
            let spec = match &change {
                Some((index, spec)) if *index == placed.counter => Some(spec),
                _ => self.plan.specs.get(placed.counter),
            };
            match spec.map_or(0, Spec::period) {
                0 => Ok(()),
                period => placed.event.set_period(period),
            }
        })
    }

    /// Disables the calling thread's events, and so those of the threads that it goes on to create.
    pub(crate) fn leave(&self) {
        self.placed()
            .rev()
            .for_each(|placed| placed.event.disable_for_caller());
    }
}

fn rebase_alarm(group: &Group, lane: usize, counter: usize, count: u64) {
    for alarm in group.counters().filter_map(Counter::alarm) {
        alarm.rebase(lane, counter, count);
    }
}

/// For an event that passed its trial, and then could not be made.
fn blame(error: Error, counter: usize) -> Refusal {
    let refusal = if error == ENOSPC {
        Refusal::NO_FREE_COUNTER
    } else {
        error.into()
    };
    refusal.of(counter)
}

// SPDX-License-Identifier: MIT OR Apache-2.0

//! The life of a monitor on `perf_event_open`, from its configuration to its teardown.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use pmu_notify_common::refusal::Refusal as Reason;
use pmu_notify_common::spec::Spec;

use super::debts::Debts;
use super::event::PLATFORM;
use super::feed::Feed;
use super::sample::Format;
use super::set::{Manner, Plan, Set, Totals};
use super::tasks::Tasks;
use crate::abi;
use crate::layout::MAX_COUNTERS;
use crate::os::{self, Epoll};
use crate::reasons::{Lack, Refusal};
use crate::thread::thread_id;

#[derive(Clone, Copy, Default, PartialEq)]
enum Phase {
    #[default]
    Stopped,
    Running,
    /// Running, or waiting for an exec that will start it.
    FromExec,
    TornDown,
}

/// What a reset makes new.
#[derive(Default)]
struct Epoch {
    zero: Totals,
    throttled: [u64; MAX_COUNTERS],
    /// Some threads went uncounted for a moment.
    has_gap: bool,
    /// The counters whose events have been seen without a hardware counter.
    evicted: [bool; MAX_COUNTERS],
}

/// What a monitor is opened with.
pub(super) struct Parts {
    pub(super) specs: Vec<Spec>,
    /// A bit for each counter that has the event of the one before it.
    pub(super) joined: u32,
    pub(super) tasks: Tasks,
    pub(super) manner: Manner,
    pub(super) feeds: Vec<Feed>,
    pub(super) debts: Debts,
    pub(super) epoll: Arc<Epoll>,
}

pub(super) struct State {
    pub(super) parts: Parts,
    /// Whether the present caller may, and so can make new events.
    pub(super) may_allocate: bool,
    phase: Phase,
    set: Set,
    /// Whether `set` has ever been on, or an exec may have turned it on.
    is_used: bool,
    /// What earlier sets have counted.
    kept: Totals,
    epoch: Epoch,
    /// The overflows that `take_overflows` has told of.
    taken: [u64; MAX_COUNTERS],
}

impl Parts {
    fn make_set(&self, on_exec: bool) -> Result<Set, Refusal> {
        let Self {
            specs,
            feeds,
            tasks,
            manner,
            ..
        } = self;
        let set = Plan {
            specs,
            feeds,
            tasks,
            manner: *manner,
            on_exec,
        }
        .make()?;
        let sampling = set
            .events
            .iter()
            .filter(|(counter, _)| specs[*counter].period() != 0);
        for (_, event) in sampling.filter(|_| manner.trap.is_none()) {
            self.epoll.add(event.as_fd()).map_err(Refusal::system)?;
        }
        Ok(set)
    }

    fn feed(&self, counter: usize) -> Option<&Feed> {
        self.feeds.iter().find(|feed| feed.counter == counter)
    }

    /// The time for which none of the counters of a counter's event was on a PMU, and should have been.
    fn shortfall(&self, totals: &Totals, counter: usize) -> u64 {
        let is_joined = |counter: &usize| (self.joined >> counter) & 1 != 0;
        let first = (0..=counter).rfind(|it| !is_joined(it)).unwrap_or(0);
        let others = (first + 1..self.specs.len()).take_while(is_joined);
        let running: u64 = others.chain([first]).map(|it| totals[it].running).sum();
        totals[counter].enabled.saturating_sub(running)
    }
}

impl State {
    pub(super) fn new(parts: Parts) -> Result<Self, Refusal> {
        Ok(Self {
            set: parts.make_set(false)?,
            parts,
            may_allocate: false,
            phase: Phase::Stopped,
            is_used: false,
            kept: Totals::default(),
            epoch: Epoch::default(),
            taken: [0; MAX_COUNTERS],
        })
    }

    pub(super) fn check_alive(&self) -> Result<(), Refusal> {
        Ok(Reason::TORN_DOWN.unless(self.phase != Phase::TornDown)?)
    }

    pub(super) fn is_running(&self) -> bool {
        matches!(self.phase, Phase::Running | Phase::FromExec)
    }

    /// Counts the records that have come. Once it has stopped, no thread is told of any.
    #[inline]
    pub(super) fn catch_up(&mut self) {
        let Parts {
            feeds,
            specs,
            debts,
            ..
        } = &mut self.parts;
        for feed in feeds {
            let counter = feed.counter;
            feed.count(&specs[counter], |thread, place| {
                debts.note(counter, thread, place)
            });
        }
        if !self.is_running() {
            self.parts.debts.write_off(|_| true);
        }
    }

    /// An event that has been evicted cannot be read, so that is remembered until a reset.
    pub(super) fn totals(&mut self) -> Result<Totals, Refusal> {
        let mut totals = self.kept;
        self.set
            .add_to(&mut totals, &mut self.epoch.evicted)
            .map(|()| totals)
    }

    /// Perf can miss a thread that is being made just then, so a process gets a second pass.
    fn turn(&self, on: bool) -> Result<(), Refusal> {
        let passes = 1 + u8::from(self.parts.manner.children || self.parts.tasks.count() > 1);
        (0..passes).try_for_each(|_| {
            if on {
                self.set.enable()
            } else {
                self.set.disable()
            }
        })
    }

    /// Whether the events still wait for their exec.
    fn awaits_exec(&mut self) -> Result<bool, Refusal> {
        Ok(self.phase == Phase::FromExec && self.totals()?[0].enabled == self.kept[0].enabled)
    }

    /// Perf can change nothing in an event's inherited copies, so a process gets new events.
    fn renew(&mut self, on_exec: bool) -> Result<(), Refusal> {
        if !self.may_allocate {
            return Err(Lack::Handler.into());
        }
        if self.parts.manner.children && self.is_used {
            return Err(Lack::Children.into());
        }
        let new = self.parts.make_set(on_exec)?;
        self.set.disable()?;
        self.kept = self.totals()?;
        self.epoch.has_gap |= self.set.doubtful_threads != 0 && self.is_used;
        (self.set, self.is_used) = (new, on_exec);
        Ok(())
    }

    fn resume(&mut self) -> Result<(), Refusal> {
        self.is_used = true;
        self.turn(true)
    }

    pub(super) fn start(&mut self, from_zero: bool) -> Result<(), Refusal> {
        Reason::RUNNING.unless(!self.is_running())?;
        Reason::PID.unless(!self.is_hung_up())?;
        if from_zero {
            self.reset()?;
        }
        if self.set.events.is_empty() {
            self.renew(false)?;
        }
        self.phase = Phase::Running;
        self.resume()
    }

    pub(super) fn start_on_exec(&mut self) -> Result<(), Refusal> {
        Reason::RUNNING.unless(!self.is_running())?;
        Reason::TARGET.unless(self.parts.tasks.is_process() && self.parts.manner.trap.is_none())?;
        self.renew(true)?;
        self.phase = Phase::FromExec;
        Ok(())
    }

    pub(super) fn stop(&mut self) -> Result<(), Refusal> {
        Reason::STOPPED.unless(self.is_running())?;
        self.turn(false)?;
        // A start would hide an eviction.
        self.totals()?;
        if self.awaits_exec()? {
            // The exec would still start them.
            (self.set, self.is_used) = (Set::default(), false);
        }
        self.phase = Phase::Stopped;
        self.catch_up();
        Ok(())
    }

    pub(super) fn tear_down(&mut self) {
        // It is refused only if it has stopped already.
        let _ = self.stop();
        self.phase = Phase::TornDown;
    }

    /// Starts every period again, or only that of one counter, which has had the period `old`.
    fn restart(&mut self, changed: Option<(usize, u64)>) -> Result<(), Refusal> {
        let (is_process, on_exec) = (self.parts.tasks.is_process(), self.awaits_exec()?);
        let resumes = self.is_running() && !on_exec;
        match is_process {
            true => self.renew(on_exec)?,
            false => self.set.disable()?,
        }
        let totals = self.totals()?;
        let is_meant =
            |feed: &&mut Feed| changed.is_none_or(|(counter, _)| counter == feed.counter);
        for feed in self.parts.feeds.iter_mut().filter(is_meant) {
            let period = self.parts.specs[feed.counter].period();
            let old = changed.map_or(period, |(_, old)| old);
            if !is_process {
                self.set.events[feed.counter].1.set_period(period)?;
            }
            feed.end_period(totals[feed.counter].count, old, old != period);
        }
        if !resumes {
            return Ok(());
        }
        self.phase = Phase::Running;
        let is_caller = self.parts.tasks.count() == 1 && self.parts.tasks.id == thread_id();
        self.epoch.has_gap |= !is_caller && is_process;
        self.resume()
    }

    pub(super) fn reset(&mut self) -> Result<(), Refusal> {
        if self.is_used && !self.parts.feeds.is_empty() {
            self.restart(None)?;
        }
        self.catch_up();
        self.totals()?;
        if self.epoch.evicted.contains(&true) {
            // Only then can the events be read again, to find their zero.
            self.set.enable()?;
            if !self.is_running() {
                self.set.disable()?;
            }
        }
        self.epoch = Epoch::default();
        self.epoch.zero = self.totals()?;
        for feed in &self.parts.feeds {
            self.epoch.throttled[feed.counter] = feed.throttled;
        }
        Ok(())
    }

    pub(super) fn set_period(&mut self, counter: usize, period: u64) -> Result<(), Refusal> {
        let feed = self
            .parts
            .feed(counter)
            .ok_or(Reason::NO_PERIOD.of(counter))?;
        if !feed.has_room_for_a_period() {
            return Err(Lack::Drain.into());
        }
        let old = self.parts.specs[counter];
        let new = old
            .with_period(period, PLATFORM)
            .map_err(|reason| reason.of(counter))?;
        self.parts.specs[counter] = new;
        let result = self.restart(Some((counter, old.period())));
        if result.is_err() {
            self.parts.specs[counter] = old;
            if self.phase == Phase::Running {
                self.resume()?;
            }
        }
        result
    }

    pub(super) fn leave(&mut self) -> Result<(), Refusal> {
        Reason::TARGET.unless(self.parts.tasks.is_process())?;
        if !self.may_allocate {
            return Err(Lack::Handler.into());
        }
        let (thread, threads) = (thread_id(), self.parts.tasks.threads()?);
        if !threads.contains(&thread) {
            return Ok(());
        }
        self.parts.tasks.left.push(thread);
        self.restart(None).inspect_err(|_| {
            self.parts.tasks.left.pop();
        })
    }

    pub(super) fn read(&mut self, counts: &mut abi::pmu_notify_counts) -> Result<(), Refusal> {
        let totals = self.totals()?;
        self.catch_up();
        let (parts, epoch) = (&self.parts, &self.epoch);
        for (counter, value) in counts.values.iter_mut().enumerate().take(parts.specs.len()) {
            let (now, zero) = (totals[counter], epoch.zero[counter]);
            let running = now.running.saturating_sub(zero.running);
            let fell_short =
                parts.shortfall(&totals, counter) > parts.shortfall(&epoch.zero, counter);
            let was_throttled = |feed: &Feed| feed.throttled > epoch.throttled[counter];
            let states = [
                (
                    running == 0 && !epoch.evicted[counter],
                    abi::PMU_NOTIFY_VALUE_NEVER_RAN,
                ),
                (
                    epoch.evicted[counter] || fell_short && parts.tasks.is_process(),
                    abi::PMU_NOTIFY_VALUE_EVICTED,
                ),
                (
                    epoch.has_gap || self.set.doubtful_threads != 0,
                    abi::PMU_NOTIFY_VALUE_INCOMPLETE,
                ),
                (
                    parts.feed(counter).is_some_and(was_throttled),
                    abi::PMU_NOTIFY_VALUE_THROTTLED,
                ),
            ];
            *value = abi::pmu_notify_value {
                count: now.count.saturating_sub(zero.count),
                time_enabled: now.enabled.saturating_sub(zero.enabled).max(running),
                time_running: running,
                state: states.iter().map(|&(set, bit)| u32::from(set) * bit).sum(),
                reserved: 0,
            };
        }
        Ok(())
    }

    /// Whether the target has exited, with all that inherited an event with a period. Perf cannot tell
    /// that of the others: an event without a ring always polls as hung up.
    pub(super) fn is_hung_up(&self) -> bool {
        let is_over = |(_, event): &(_, super::event::Event)| {
            let events = os::poll([Some(event.as_fd())], Some(Duration::ZERO));
            events.is_ok_and(|[events]| events & libc::POLLHUP != 0)
        };
        self.parts.tasks.has_exited() && self.set.events.iter().all(is_over)
    }

    pub(super) fn stats(
        &mut self,
        counter: Option<usize>,
    ) -> Result<abi::pmu_notify_stats, Refusal> {
        let (totals, hung_up) = (self.totals()?, self.is_hung_up());
        self.catch_up();
        self.parts.debts.write_off_the_dead();
        let Parts {
            specs,
            tasks,
            feeds,
            debts,
            ..
        } = &self.parts;
        let mut stats = abi::pmu_notify_stats {
            state: (u32::from(self.is_running()) * abi::PMU_NOTIFY_STATE_RUNNING)
                | (u32::from(hung_up) * abi::PMU_NOTIFY_STATE_HUNG_UP),
            threads: if hung_up { 0 } else { tasks.count() },
            missed_threads: self.set.doubtful_threads,
            ..Default::default()
        };
        for feed in feeds
            .iter()
            .filter(|feed| counter.is_none_or(|it| it == feed.counter))
        {
            let (total, fates) = (totals[feed.counter], debts.fates[feed.counter]);
            let heard = feed.samples + total.lost;
            stats.overflows += heard - fates.suppressed;
            match feed.format {
                Format::Nothing => stats.delivered += heard,
                Format::Place => {
                    stats.delivered += fates.delivered;
                    stats.merged += fates.merged;
                    stats.lost += fates.lost + total.lost;
                    stats.pending += debts.pending(feed.counter);
                    stats.suppressed += fates.suppressed;
                }
                Format::Whole { .. } => {
                    stats.delivered += feed.samples;
                    stats.recorded += feed.samples;
                    stats.lost += total.lost;
                    stats.dropped += total.lost;
                }
            }
            // Perf gives only the sum of a process's counts, with all its unfinished periods.
            if !tasks.is_process() {
                let periods = feed.whole_periods(total.count, specs[feed.counter].period());
                stats.skipped += periods.saturating_sub(heard);
            }
            stats.throttled += feed.throttled;
            stats.throttled_time += feed.throttled_time.min(total.running);
            stats.running_time += total.running;
        }
        Ok(stats)
    }

    /// Each counter's overflows since the last call or, with `peek`, without being one.
    pub(super) fn new_overflows(&mut self, peek: bool) -> Result<[u64; MAX_COUNTERS], Refusal> {
        let (totals, mut new) = (self.totals()?, [0; MAX_COUNTERS]);
        self.catch_up();
        for feed in &self.parts.feeds {
            let (all, taken) = (
                feed.samples + totals[feed.counter].lost,
                &mut self.taken[feed.counter],
            );
            new[feed.counter] = all.saturating_sub(*taken);
            if !peek {
                *taken = all.max(*taken);
            }
        }
        Ok(new)
    }

    pub(super) fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let rings = self.parts.feeds.iter().flat_map(Feed::rings);
        let events = self.set.all().chain(rings.map(|(ring, _)| &ring.owner));
        events.map(AsFd::as_fd).chain(self.parts.tasks.fds())
    }
}

// SPDX-License-Identifier: MIT OR Apache-2.0

//! A monitor's events on the threads that its target has now. Later threads inherit them.
//!
//! An event that is inherited can have a ring only if it keeps to one CPU. So in a process, a counter
//! with a period has an event for each thread and CPU.

use std::ffi::c_int;
use std::time::Duration;

use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use pmu_notify_common::refusal::Refusal as Reason;
use pmu_notify_common::spec::{Kind, Spec};

use super::event::{self, Event, Reading, ANY_CPU};
use super::feed::Feed;
use super::tasks::Tasks;
use crate::layout::MAX_COUNTERS;
use crate::os;
use crate::reasons::Refusal;
use crate::thread::thread_id;

/// How often to start again for a process that makes threads meanwhile.
const ATTEMPTS: usize = 20;
/// For a thread that is being made, and has no events, to appear.
const SETTLING: Duration = Duration::from_micros(500);

/// What is the same for each set of a monitor.
#[derive(Clone, Copy)]
pub(super) struct Manner {
    pub(super) children: bool,
    /// If set, an overflow sends its thread a SIGTRAP with this in it.
    pub(super) trap: Option<u64>,
    /// Whether no record may wait in the PMU's own buffer.
    pub(super) at_once: bool,
}

/// What each counter's events add up to.
pub(super) type Totals = [Reading; MAX_COUNTERS];

#[derive(Default)]
pub(super) struct Set {
    /// Each with its counter.
    pub(super) events: Vec<(usize, Event)>,
    /// In a process, one dummy for each thread. It runs only while all the events should, so it
    /// shows up an inherited one that has lost its hardware counter, which perf does not report.
    clocks: Vec<Event>,
    /// Threads that appeared while it was made. Each may have all its events, some or none.
    pub(super) doubtful_threads: u64,
}

/// What a set is made from.
pub(super) struct Plan<'a> {
    pub(super) specs: &'a [Spec],
    pub(super) feeds: &'a [Feed],
    pub(super) tasks: &'a Tasks,
    pub(super) manner: Manner,
    pub(super) on_exec: bool,
}

impl Plan<'_> {
    fn following(&self, mut attr: perf_event_attr) -> perf_event_attr {
        let inherit = self.tasks.is_process();
        attr.set_inherit(inherit.into());
        attr.set_inherit_thread((inherit && !self.manner.children).into());
        attr.set_enable_on_exec(self.on_exec.into());
        attr.set_remove_on_exec(self.manner.trap.is_some().into());
        attr
    }

    fn sampling(&self, spec: &Spec, feed: &Feed) -> perf_event_attr {
        let mut attr = self.following(event::attr(spec.raw()));
        attr.sample_period = spec.period();
        attr.read_format |= u64::from(perf::PERF_FORMAT_LOST);
        attr.set_precise_ip(spec.raw().precise_ip.into());
        attr.wakeup_events = (self.manner.at_once && attr.precise_ip() != 0).into();
        attr.set_sigtrap(self.manner.trap.is_some().into());
        attr.sig_data = self.manner.trap.unwrap_or(0);
        feed.format.request(&mut attr);
        attr
    }

    fn add_clock(&self, set: &mut Set, thread: libc::pid_t) -> Result<(), Refusal> {
        let plain = self.following(event::dummy());
        // Perf swaps the events of sibling threads at a context switch, with their unfinished
        // periods. From Linux 6.12 an event with these fields stops that.
        let mut keeping_apart = plain;
        keeping_apart.sample_type = (perf::PERF_SAMPLE_READ | perf::PERF_SAMPLE_TID).into();
        let attempts = [keeping_apart, plain]
            .into_iter()
            .skip(self.feeds.is_empty().into());
        let mut errno = libc::EINVAL;
        for attr in attempts {
            match Event::open(attr, thread, ANY_CPU) {
                Ok(clock) => {
                    set.clocks.push(clock);
                    return Ok(());
                }
                Err(failure) => errno = failure,
            }
        }
        Err(event::diagnose(errno, plain, thread))
    }

    fn add_counter(
        &self,
        set: &mut Set,
        counter: usize,
        thread: libc::pid_t,
    ) -> Result<(), Refusal> {
        let spec = &self.specs[counter];
        let refusal = |errno: c_int, attr| event::diagnose(errno, attr, thread).of(counter);
        let Some(feed) = self.feeds.iter().find(|feed| feed.counter == counter) else {
            let attr = self.following(event::attr(spec.raw()));
            let event = Event::open(attr, thread, ANY_CPU).map_err(|errno| refusal(errno, attr))?;
            set.events.push((counter, event));
            return Ok(());
        };
        let (attr, before) = (self.sampling(spec, feed), set.events.len());
        for (ring, cpu) in feed.rings() {
            match Event::open(attr, thread, cpu) {
                Ok(event) => {
                    event.set_output(&ring.owner)?;
                    set.events.push((counter, event));
                }
                // The CPU is of another kind.
                Err(libc::ENOENT) if spec.kind() == Kind::Hardware => {}
                Err(errno) => return Err(refusal(errno, attr)),
            }
        }
        match set.events.len() > before {
            true => Ok(()),
            false => Err(refusal(libc::ENOENT, attr)),
        }
    }

    fn attach(&self, threads: &[libc::pid_t]) -> Result<Set, Refusal> {
        let mut set = Set::default();
        for &thread in threads {
            let mut add = || {
                if self.tasks.is_process() {
                    self.add_clock(&mut set, thread)?;
                }
                (0..self.specs.len())
                    .try_for_each(|counter| self.add_counter(&mut set, counter, thread))
            };
            match add() {
                // That thread has exited.
                Err(refusal) if refusal.errno == libc::ESRCH => {}
                result => result?,
            }
        }
        Reason::PID.unless(!set.events.is_empty())?;
        Ok(set)
    }

    /// The events are off. A thread that appears meanwhile may or may not have inherited them, and
    /// must neither be missed nor counted twice; so the work starts again.
    pub(super) fn make(&self) -> Result<Set, Refusal> {
        let (mut threads, mut attempts) = (self.tasks.threads()?, 1..ATTEMPTS);
        loop {
            let mut set = self.attach(&threads)?;
            if self.tasks.is_process() && threads != [thread_id()] {
                os::pause(SETTLING);
            }
            let now = self.tasks.threads()?;
            let is_new = |thread: &&libc::pid_t| threads.binary_search(thread).is_err();
            set.doubtful_threads = now.iter().filter(is_new).count() as u64;
            if set.doubtful_threads == 0 || attempts.next().is_none() {
                return Ok(set);
            }
            threads = now;
        }
    }
}

impl Set {
    pub(super) fn all(&self) -> impl DoubleEndedIterator<Item = &Event> {
        self.events
            .iter()
            .map(|(_, event)| event)
            .chain(&self.clocks)
    }

    pub(super) fn enable(&self) -> Result<(), Refusal> {
        self.all().try_for_each(|event| event.turn(true))
    }

    pub(super) fn disable(&self) -> Result<(), Refusal> {
        self.all().rev().try_for_each(|event| event.turn(false))
    }

    /// Adds what it has counted. In a process the time enabled is that of the clocks.
    pub(super) fn add_to(&self, totals: &mut Totals, evicted: &mut [bool]) -> Result<(), Refusal> {
        for clock in &self.clocks {
            let time = clock.read()?.unwrap_or_default().running;
            totals.iter_mut().for_each(|total| total.enabled += time);
        }
        for (counter, event) in &self.events {
            let total = &mut totals[*counter];
            let Some(reading) = event.read()? else {
                evicted[*counter] = true;
                continue;
            };
            total.count += reading.count;
            total.enabled += u64::from(self.clocks.is_empty()) * reading.enabled;
            total.running += reading.running;
            total.lost += reading.lost;
        }
        Ok(())
    }
}

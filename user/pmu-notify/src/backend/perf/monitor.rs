// SPDX-License-Identifier: MIT OR Apache-2.0

//! The operations on a monitor, by `perf_event_open`. What perf cannot promise is refused.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use pmu_notify_common::checks::{check_overflows, check_rings};
use pmu_notify_common::refusal::Refusal as Reason;
use pmu_notify_common::spec::{Kind, Spec};

use super::debts::{Debts, Due};
use super::event::{self, ANY_CPU, CALLER, PLATFORM};
use super::feed::Feed;
use super::lock::Lock;
use super::ring::Ring;
use super::sample::Format;
use super::set::Manner;
use super::state::{Parts, State};
use super::tasks::{self, Tasks};
use crate::backend::config::{Command, Mode, Options};
use crate::layout::MAX_COUNTERS;
use crate::os::{self, Epoll};
use crate::reasons::{Lack, Refusal};
use crate::signal;
use crate::thread::thread_id;
use crate::{abi, error};

/// The bytes of a ring that only the library reads: some 1,300 overflows of a thread that blocks the
/// signal. More than that are lost.
const OWN_RING_SIZE: u32 = 32 << 10;
const DEFAULT_THREADS: u32 = 4096;

pub(crate) struct Perf {
    epoll: Arc<Epoll>,
    state: Lock<State>,
    /// If so, new periods take new events.
    is_process: bool,
}

/// What the traps of this copy of the library carry.
pub(crate) fn trap_tag() -> u64 {
    static TAG: u8 = 0;
    &raw const TAG as u64
}

fn check(specs: &[Spec], mode: Mode, options: &Options, tasks: &Tasks) -> Result<(), Refusal> {
    let is_signal = matches!(mode, Mode::Signal { .. });
    // Nothing could keep the handler's own return from causing the next signal.
    let signalling_tracepoint =
        |spec: &Spec| is_signal && spec.kind() == Kind::Tracepoint && spec.period() != 0;
    let lacks = [
        (options.within || matches!(mode, Mode::Kernel), Lack::Kernel),
        (options.alarm.is_some(), Lack::Alarm),
        (options.eventfd.is_some(), Lack::Eventfd),
        (
            options.fields & abi::PMU_NOTIFY_FIELD_VALUES != 0,
            Lack::Values,
        ),
        (specs.iter().any(signalling_tracepoint), Lack::Tracepoint),
        (is_signal && options.children, Lack::ChildSignals),
    ];
    if let Some((_, lack)) = lacks.into_iter().find(|(asked, _)| *asked) {
        return Err(lack.into());
    }
    let config = options.config(mode)?.0;
    check_rings(&config, PLATFORM)?;
    check_overflows(&config, specs)?;
    Reason::TARGET.unless(tasks.is_process() || !options.children)?;
    if let Mode::Signal { signal, .. } = mode {
        let is_catchable = (1..=libc::SIGRTMAX()).contains(&signal)
            && ![libc::SIGKILL, libc::SIGSTOP].contains(&signal);
        Reason::SIGNAL.unless(is_catchable)?;
        Reason::STRANGER.unless(signal::is_alive(tasks.id))?;
    }
    Ok(())
}

fn feeds(
    specs: &[Spec],
    mode: Mode,
    options: &Options,
    tasks: &Tasks,
) -> Result<Vec<Feed>, Refusal> {
    let whole = Format::Whole {
        time: !options.no_sample_times,
        fields: options.fields,
    };
    let (format, size, watermark) = match mode {
        Mode::Rings(size) => (whole, size, options.watermark.unwrap_or(size / 2)),
        Mode::Signal { .. } => (Format::Place, OWN_RING_SIZE, OWN_RING_SIZE),
        _ => (Format::Nothing, OWN_RING_SIZE, 0),
    };
    let feed = |counter: usize| {
        let (thread, cpus) = match tasks.is_process() {
            true => (CALLER, tasks::cpus()),
            false => (tasks.id, vec![ANY_CPU]),
        };
        let ring = |cpu| Ring::new(thread, cpu, size as usize, watermark);
        let rings: Result<_, _> = cpus.into_iter().map(ring).collect();
        Ok(Feed::new(counter, format, rings?))
    };
    (0..specs.len())
        .filter(|&counter| specs[counter].period() != 0)
        .map(feed)
        .collect()
}

impl Perf {
    pub(crate) fn open(
        counters: &[abi::pmu_notify_event],
        joined: u32,
        mode: Mode,
        options: &Options,
        in_handler: fn() -> bool,
    ) -> Result<Self, Refusal> {
        let (specs, tasks) = (event::validate(counters)?, Tasks::find(&options.target)?);
        check(&specs, mode, options, &tasks)?;
        let hardware = specs
            .iter()
            .enumerate()
            .filter(|(_, spec)| spec.kind() == Kind::Hardware);
        let trials =
            hardware.map(|(counter, spec)| event::try_out(event::attr(spec.raw()), counter));
        trials.collect::<Result<Vec<_>, _>>()?;

        let epoll = Arc::new(Epoll::new().map_err(Refusal::system)?);
        tasks
            .exit_fd()
            .map(|fd| epoll.add(fd))
            .transpose()
            .map_err(Refusal::system)?;
        let is_signal = matches!(mode, Mode::Signal { .. });
        let threads = match options.max_threads {
            _ if !is_signal => 0,
            _ if !tasks.is_process() => MAX_COUNTERS as u32,
            0 => DEFAULT_THREADS,
            threads => threads.min(16 * DEFAULT_THREADS),
        };
        let state = State::new(Parts {
            feeds: feeds(&specs, mode, options, &tasks)?,
            debts: Debts::with_room(threads as usize),
            manner: Manner {
                children: options.children,
                trap: is_signal.then(trap_tag),
                at_once: !matches!(mode, Mode::Rings(_)) || options.watermark.is_some(),
            },
            epoll: epoll.clone(),
            specs,
            joined,
            tasks,
        })?;
        let signal = match mode {
            Mode::Signal { signal, .. } => Some(signal),
            _ => None,
        };
        Ok(Self {
            epoll,
            is_process: state.parts.tasks.is_process(),
            state: Lock::new(state, in_handler, signal),
        })
    }

    fn with<T>(&self, work: impl FnOnce(&mut State) -> Result<T, Refusal>) -> Result<T, Refusal> {
        self.state
            .with(|state| state.check_alive().and_then(|()| work(state)))
    }

    /// For work that may need new events.
    fn renewing(
        &self,
        work: impl FnOnce(&mut State) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        if !self.is_process {
            return self.with(work);
        }
        self.state.with_heap(|state, may_allocate| {
            state.may_allocate = may_allocate;
            state.check_alive().and_then(|()| work(state))
        })
    }

    #[inline(never)]
    pub(crate) fn command(&self, command: Command) -> Result<(), Refusal> {
        match command {
            Command::Start => self.renewing(|state| state.start(false)),
            Command::StartFromZero => self.renewing(|state| state.start(true)),
            Command::StartOnExec => self.renewing(State::start_on_exec),
            Command::Reset => self.renewing(State::reset),
            Command::Leave => self.renewing(State::leave),
            Command::TearDown => self.with(|state| {
                state.tear_down();
                Ok(())
            }),
        }
    }

    #[inline(never)]
    pub(crate) fn read(
        &self,
        stop: bool,
        counts: &mut abi::pmu_notify_counts,
    ) -> Result<(), Refusal> {
        self.with(|state| {
            if stop {
                state.stop()?;
            }
            state.read(counts)
        })
    }

    pub(crate) fn set_period(&self, counter: usize, period: u64) -> Result<(), Refusal> {
        self.renewing(|state| state.set_period(counter, period))
    }

    pub(crate) fn set_budget(&self, overflows: u64) -> Result<(), Refusal> {
        self.with(|state| {
            if state.parts.manner.trap.is_none() && overflows != 0 {
                return Err(Lack::Budget.into());
            }
            state.catch_up();
            state.parts.debts.budget = Some(overflows).filter(|&overflows| overflows != 0);
            Ok(())
        })
    }

    pub(crate) fn stats(&self, counter: Option<usize>) -> Result<abi::pmu_notify_stats, Refusal> {
        self.with(|state| state.stats(counter))
    }

    pub(crate) fn take_overflows(&self) -> Result<[u64; MAX_COUNTERS], Refusal> {
        self.epoll.clear();
        self.with(|state| state.new_overflows(false))
    }

    /// Waits, and tells whether there is something to read and whether the target is gone.
    pub(crate) fn wait(&self, timeout: Option<Duration>) -> error::Result<[bool; 2]> {
        let is_over = self.with(|state| Ok(state.is_hung_up()))?;
        let [events] = os::poll(
            [Some(self.as_fd())],
            if is_over {
                Some(Duration::ZERO)
            } else {
                timeout
            },
        )?;
        if events != 0 {
            self.epoll.clear();
        }
        Ok(self.with(|state| {
            let readable = match state.parts.feeds.first().map(|feed| feed.format) {
                Some(Format::Nothing) => state.new_overflows(true)?.iter().any(|&new| new != 0),
                Some(Format::Whole { .. }) => state.parts.feeds.iter().any(Feed::has_unread),
                _ => false,
            };
            let hung_up = state.is_hung_up();
            Ok([readable && (events != 0 || hung_up), hung_up])
        })?)
    }

    /// Gives `handle` the records that the rings hold now, as the ABI's, a roomful at a time.
    /// Returns whether more have come meanwhile.
    pub(crate) fn drain(
        &self,
        room: &mut Vec<u64>,
        handle: &mut dyn FnMut(&[u64]),
    ) -> Result<bool, Refusal> {
        self.epoll.clear();
        // The feed and the lane, and where that ended when its turn came.
        let (mut feed, mut lane, mut end) = (0, 0, None);
        loop {
            room.clear();
            let (is_done, more) = self.with(|state| {
                state.catch_up();
                let Parts { feeds, specs, .. } = &mut state.parts;
                while let Some(it) = feeds.get_mut(feed) {
                    let until = *end.get_or_insert(it.counted(lane));
                    it.drain(lane, until, &specs[it.counter], room);
                    if it.lanes[lane].ring.tail() < until {
                        return Ok((false, false));
                    }
                    (lane, end) = ((lane + 1) % it.lanes.len(), None);
                    feed += usize::from(lane == 0);
                }
                let more = feeds.iter().any(Feed::has_unread);
                // Perf marks a gap only once another record follows it.
                if !more && (!state.is_running() || state.is_hung_up()) {
                    let totals = state.totals()?;
                    for feed in &mut state.parts.feeds {
                        feed.tell_of_lost(totals[feed.counter].lost, room);
                    }
                }
                Ok((true, more))
            })?;
            handle(room);
            if is_done {
                return Ok(more);
            }
        }
    }

    /// For the handler of a trap, which has the signals blocked: what the calling thread is to be
    /// told now, and whether there is more. If it is not `listening`, all waits for its next trap.
    #[inline]
    pub(crate) fn take_due(&self, listening: bool) -> Option<(Due, bool)> {
        let mut state = self.state.lock_in_handler()?;
        state.catch_up();
        listening.then(|| state.parts.debts.take(thread_id()))?
    }

    /// For the same caller, if it cannot pass that on.
    pub(crate) fn lose(&self, due: Due) {
        if let Some(mut state) = self.state.lock_in_handler() {
            state.parts.debts.lose(due);
        }
    }

    /// Visits its descriptors, unless it is in use, as it may be for ever in a forked child.
    pub(crate) fn for_each_fd(&self, mut visit: impl FnMut(BorrowedFd<'_>)) {
        if let Some(state) = self.state.try_lock() {
            state.fds().for_each(&mut visit);
        }
        visit(self.as_fd());
    }
}

impl AsFd for Perf {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.epoll.as_fd()
    }
}

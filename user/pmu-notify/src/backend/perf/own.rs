// SPDX-License-Identifier: MIT OR Apache-2.0

//! A monitor that only counts the hardware events of the thread that opened it.
//!
//! The events run from the first start on, so a start and a stop are snapshots too. Each counter has
//! a *mark*: while the monitor runs, the reading that stands for zero; while it is stopped, its
//! total. A start and a stop both turn the one into the other, by taking it from the reading.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{fence, AtomicU32, AtomicU64, AtomicUsize, Ordering::*};
use std::time::Duration;

use pmu_notify_common::refusal::Refusal as Reason;
use pmu_notify_common::spec::Kind;

use super::page::{Figures, Page};
use super::{event, registers};
use crate::backend::config::{Command, Mode, Options};
use crate::event::Machine;
use crate::reasons::{Lack, Refusal};
use crate::thread::{self, Home};
use crate::{abi, os};

// Bits of the state.
const RUNNING: u64 = 1 << 0;
/// Some events are off.
const COLD: u64 = 1 << 1;
/// Which of each counter's two marks holds. A change writes the other, so a read never waits for one.
const SIDE: u64 = 1 << 2;
/// Each change adds this, which also turns the side.
const STEP: u64 = SIDE;

/// How many pauses to wait for a change that a handler may have jumped out of.
const PATIENCE: (u32, Duration) = (5000, Duration::from_millis(1));

struct Counter {
    page: Page,
    marks: [[AtomicU64; 3]; 2],
    /// `PMU_NOTIFY_VALUE_EVICTED`, if it has been since the last reset.
    eviction: AtomicU32,
}

impl Counter {
    #[inline(always)]
    fn mark(&self, state: u64) -> Figures {
        let [count, enabled, running] = &self.marks[usize::from(state & SIDE != 0)];
        [
            count.load(Relaxed),
            enabled.load(Relaxed),
            running.load(Relaxed),
        ]
    }

    /// Sets a word of the mark of the state that comes after this one.
    #[inline(always)]
    fn turn(&self, state: u64, keep: u64, word: usize, reading: u64) {
        let side = usize::from(state & SIDE != 0);
        let present = self.marks[side][word].load(Relaxed) & keep;
        self.marks[1 - side][word].store(reading.wrapping_sub(present), Relaxed);
    }

    #[inline(always)]
    fn value(&self, [count, time_enabled, time_running]: Figures) -> abi::pmu_notify_value {
        let state = (u32::from(time_running == 0) * abi::PMU_NOTIFY_VALUE_NEVER_RAN)
            | (self.eviction.load(Relaxed) & abi::PMU_NOTIFY_VALUE_EVICTED);
        abi::pmu_notify_value {
            count,
            time_enabled,
            time_running,
            state,
            reserved: 0,
        }
    }

    #[cold]
    #[inline(never)]
    fn ask(&self, revive: bool) -> Result<Figures, Refusal> {
        let (mut figures, mut evicted) = self.page.ask()?;
        if evicted && revive {
            self.page.turn(true)?;
            (figures, evicted) = self.page.ask()?;
        }
        self.eviction
            .fetch_or(u32::from(evicted) * abi::PMU_NOTIFY_VALUE_EVICTED, Relaxed);
        Ok(figures)
    }
}

/// Invariant: the events are those of the thread at `home`, and it has at least one.
pub(crate) struct Own {
    counters: Box<[Counter]>,
    home: Home,
    thread: libc::pid_t,
    state: AtomicU64,
    /// The pointer of the thread that is changing the state, or 0.
    writer: AtomicUsize,
}

/// Comes before anything that may enter the kernel. A `QUICK` call fails there and changes nothing,
/// so it needs no stack frame and leaves errno alone. Its caller then makes the ordinary one.
#[inline(always)]
fn slowly<const QUICK: bool>() -> Result<(), Refusal> {
    Ok(Reason::MEMORY.unless(!QUICK)?)
}

#[inline(always)]
fn minus(a: Figures, b: Figures) -> Figures {
    [
        a[0].wrapping_sub(b[0]),
        a[1].wrapping_sub(b[1]),
        a[2].wrapping_sub(b[2]),
    ]
}

impl Own {
    /// Gives `None` if the request or the machine does not suit.
    pub(crate) fn open(
        counters: &[abi::pmu_notify_event],
        mode: Mode,
        options: &Options,
    ) -> Option<Self> {
        let specs = event::validate(counters).ok()?;
        let suits = registers::EXISTS
            && matches!(mode, Mode::Count)
            && options.are_only_this_thread()
            && specs
                .iter()
                .all(|spec| spec.kind() == Kind::Hardware && spec.raw().precise_ip == 0)
            && Machine::this().has_one_kind_of_core();
        let open = |(index, spec)| {
            // SAFETY: there is one kind of core.
            let page = unsafe { Page::open(spec, index) }?;
            Some(Counter {
                page,
                marks: Default::default(),
                eviction: AtomicU32::new(0),
            })
        };
        let counters: Box<[Counter]> =
            suits.then(|| specs.iter().enumerate().map(open).collect::<Option<_>>())??;
        counters
            .iter()
            .try_for_each(|counter| counter.page.turn(false))
            .ok()?;
        // INVARIANT: they were opened on this thread, and `validate` wants one.
        Some(Self {
            counters,
            home: Home::current()?,
            thread: thread::thread_id(),
            state: AtomicU64::new(COLD),
            writer: AtomicUsize::new(0),
        })
    }

    /// `caller` is the calling thread's pointer.
    #[inline(always)]
    fn now<const QUICK: bool>(&self, counter: &Counter, caller: usize) -> Result<Figures, Refusal> {
        if self.home.is(caller) {
            // SAFETY: by the invariant the event is the caller's.
            if let Some(figures) = unsafe { counter.page.figures() } {
                return Ok(figures);
            }
        }
        slowly::<QUICK>()?;
        counter.ask(false)
    }

    /// A start and a stop run the very same loop, so that all the counters see the same length.
    ///
    /// # Safety
    ///
    /// The caller is at home.
    #[inline(never)]
    unsafe fn turn_counts(&self, state: u64, keep: u64) -> bool {
        // SAFETY: by the invariant the event is then the caller's.
        let count = |counter: &Counter| unsafe { counter.page.count() };
        self.counters.iter().all(|counter| {
            count(counter)
                .map(|count| counter.turn(state, keep, 0, count))
                .is_some()
        })
    }

    #[inline(always)]
    fn turn_times(&self, state: u64, keep: u64) -> bool {
        for counter in &self.counters {
            let Some((enabled, running)) = counter.page.times() else {
                return false;
            };
            counter.turn(state, keep, 1, enabled);
            counter.turn(state, keep, 2, running);
        }
        true
    }

    /// Sets each next mark to the reading, less the bits of the present one that are in `keep`. The
    /// work on the times is kept out of the interval. At a start, a counter that was evicted tries again.
    #[inline(always)]
    fn turn_marks<const QUICK: bool>(
        &self,
        state: u64,
        keep: u64,
        caller: usize,
        is_start: bool,
    ) -> Result<(), Refusal> {
        // SAFETY: it is called only at home.
        let counts = || unsafe { self.turn_counts(state, keep) };
        let is_done = self.home.is(caller)
            && match is_start {
                true => self.turn_times(state, keep) && counts(),
                false => counts() && self.turn_times(state, keep),
            };
        for counter in self.counters.iter().filter(|_| !is_done) {
            slowly::<QUICK>()?;
            for (word, reading) in counter.ask(is_start)?.into_iter().enumerate() {
                counter.turn(state, keep, word, reading);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn try_lock(&self, caller: usize) -> bool {
        self.writer
            .compare_exchange(0, caller, Acquire, Relaxed)
            .is_ok()
    }

    #[cold]
    #[inline(never)]
    fn wait_for_lock(&self, caller: usize) -> Result<(), Refusal> {
        let (pauses, length) = PATIENCE;
        let is_another = |_: &u32| self.writer.load(Relaxed) != caller;
        let got_it = (0..pauses).take_while(is_another).any(|_| {
            os::pause(length);
            self.try_lock(caller)
        });
        got_it.then_some(()).ok_or(Lack::Interrupted.into())
    }

    /// `work` is given the state and the caller's thread pointer. It sets each next mark, and gives the flags.
    #[inline(always)]
    fn change<const QUICK: bool>(
        &self,
        work: impl FnOnce(u64, usize) -> Result<u64, Refusal>,
    ) -> Result<(), Refusal> {
        let caller = thread::pointer();
        if !self.try_lock(caller) {
            slowly::<QUICK>()?;
            self.wait_for_lock(caller)?;
        }
        // A reader that sees one of the new marks then sees the last state too.
        fence(Release);
        let result = work(self.state.load(Relaxed), caller);
        let result = result.map(|new| self.state.store(new.wrapping_add(STEP), Release));
        self.writer.store(0, Release);
        result
    }

    #[inline(always)]
    pub(crate) fn start<const QUICK: bool>(&self, from_zero: bool) -> Result<(), Refusal> {
        self.change::<QUICK>(
            #[inline(always)]
            |state, caller| {
                if state & (RUNNING | COLD) != 0 {
                    Reason::RUNNING.unless(state & RUNNING == 0)?;
                    slowly::<QUICK>()?;
                    self.switch(true)?;
                }
                if from_zero {
                    self.forget_evictions();
                }
                let keep = if from_zero { 0 } else { u64::MAX };
                self.turn_marks::<QUICK>(state, keep, caller, true)?;
                Ok(state & !COLD | RUNNING)
            },
        )
    }

    #[inline(always)]
    pub(crate) fn stop<const QUICK: bool>(
        &self,
        mut give: impl FnMut(usize, abi::pmu_notify_value),
    ) -> Result<(), Refusal> {
        self.change::<QUICK>(
            #[inline(always)]
            |state, caller| {
                Reason::STOPPED.unless(state & RUNNING != 0)?;
                self.turn_marks::<QUICK>(state, u64::MAX, caller, false)?;
                for (index, counter) in self.counters.iter().enumerate() {
                    give(index, counter.value(counter.mark(state ^ SIDE)));
                }
                Ok(state & !RUNNING)
            },
        )
    }

    /// `give` may be given a counter more than once. The last time holds.
    #[inline(always)]
    pub(crate) fn read<const QUICK: bool>(
        &self,
        mut give: impl FnMut(usize, abi::pmu_notify_value),
    ) -> Result<(), Refusal> {
        let caller = thread::pointer();
        loop {
            let state = self.state.load(Acquire);
            for (index, counter) in self.counters.iter().enumerate() {
                let total = match state & RUNNING {
                    0 => counter.mark(state),
                    _ => minus(self.now::<QUICK>(counter, caller)?, counter.mark(state)),
                };
                give(index, counter.value(total));
            }
            fence(Acquire);
            if self.state.load(Relaxed) == state {
                return Ok(());
            }
        }
    }

    /// The bare counts of a running monitor, from no zero in particular; `None` for one that is off the PMU.
    /// Returns false, and gives nothing, unless the caller is its thread.
    #[inline(always)]
    pub(crate) fn glance(&self, mut give: impl FnMut(usize, Option<u64>)) -> bool {
        if !self.home.is(thread::pointer()) {
            return false;
        }
        for (index, counter) in self.counters.iter().enumerate() {
            // SAFETY: by the invariant the event is the caller's.
            give(index, unsafe { counter.page.count() });
        }
        true
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.counters.len()
    }

    #[inline(always)]
    fn forget_evictions(&self) {
        for counter in &self.counters {
            counter.eviction.store(0, Relaxed);
        }
    }

    #[cold]
    fn switch(&self, on: bool) -> Result<(), Refusal> {
        self.counters
            .iter()
            .try_for_each(|counter| counter.page.turn(on))
    }

    #[inline]
    pub(crate) fn command(&self, command: Command) -> Result<(), Refusal> {
        match command {
            Command::Start => self.start::<false>(false),
            Command::StartFromZero => self.start::<false>(true),
            Command::StartOnExec | Command::Leave => Err(Reason::TARGET.into()),
            Command::Reset => self.change::<false>(|state, caller| {
                self.forget_evictions();
                if state & RUNNING != 0 {
                    self.turn_marks::<false>(state, 0, caller, true)?;
                } else {
                    for counter in &self.counters {
                        (0..3).for_each(|word| counter.turn(state, 0, word, 0));
                    }
                }
                Ok(state)
            }),
            // Only a drop asks for this, so nobody reads the marks again.
            Command::TearDown => self.switch(false),
        }
    }

    pub(crate) fn stats(&self) -> abi::pmu_notify_stats {
        let hung_up = !crate::signal::is_alive(self.thread);
        let is_running = self.state.load(Relaxed) & RUNNING != 0;
        abi::pmu_notify_stats {
            state: (u32::from(is_running) * abi::PMU_NOTIFY_STATE_RUNNING)
                | (u32::from(hung_up) * abi::PMU_NOTIFY_STATE_HUNG_UP),
            threads: (!hung_up).into(),
            ..Default::default()
        }
    }

    pub(crate) fn fds(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.counters.iter().map(|counter| counter.page.as_fd())
    }
}

/// It hangs up when the thread exits.
impl AsFd for Own {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.counters[0].page.as_fd()
    }
}

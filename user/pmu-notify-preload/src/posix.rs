// SPDX-License-Identifier: MIT OR Apache-2.0

//! POSIX timers on this process's CPU clocks.
//!
//! Each is a real timer, which is armed only as a limit. Its signal must carry the program's own value, so a
//! handler of ours sends it. That arrives as our handler returns, at the code that was interrupted.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{mem, process, ptr};

use libc::{clockid_t, itimerspec, pid_t, sigevent, timespec};
use pmu_notify::private::{block_until_return, thread_id, thread_of, would_wait, TimerSignal};
use pmu_notify::{Builder, Notification};

use crate::environment::tell_witness;
use crate::shared::Shared;
use crate::source::Source;
use crate::timer;

const MAX_TIMERS: usize = 4096;

const NEVER: timespec = timespec {
    tv_sec: 0,
    tv_nsec: 0,
};
pub const OFF: itimerspec = itimerspec {
    it_interval: NEVER,
    it_value: NEVER,
};

pub fn is_zero(time: timespec) -> bool {
    time.tv_sec == 0 && time.tv_nsec == 0
}

pub fn is_a_limit(setting: &itimerspec) -> bool {
    timer::is_a_limit(
        setting.it_value.tv_sec,
        setting.it_interval.tv_sec,
        is_zero(setting.it_interval),
    )
}

/// If not, the program may take the signal by `sigwait`, in any thread.
fn is_caught(signal: c_int) -> bool {
    // SAFETY: zeroes are a valid action, and the call writes only that.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction != libc::SIG_DFL
    }
}

/// Whose events a timer follows.
#[derive(Clone, Copy, PartialEq)]
pub enum Clock {
    Process,
    Thread(pid_t),
}

impl Clock {
    /// Gives `None` for a clock that is not one of this process's CPU clocks.
    pub fn of(clock: clockid_t) -> Option<Self> {
        // The kernel's encoding, of which the low bits 3 stand for a device.
        const OF_THREAD: clockid_t = 4;
        match (clock, thread_of(clock)) {
            (libc::CLOCK_PROCESS_CPUTIME_ID, _) => Some(Self::Process),
            (libc::CLOCK_THREAD_CPUTIME_ID, _) => Some(Self::Thread(thread_id())),
            _ if clock >= 0 || clock & 3 == 3 => None,
            (_, 0) if clock & OF_THREAD != 0 => Some(Self::Thread(thread_id())),
            (_, thread) if clock & OF_THREAD != 0 => Some(Self::Thread(thread)),
            (_, pid) => (pid == 0 || pid as u32 == process::id()).then_some(Self::Process),
        }
    }
}

struct Timer {
    /// The real one's.
    handle: usize,
    clock: Clock,
    signal: c_int,
    value: usize,
    /// If not, the thread that overflows.
    receiver: Option<pid_t>,
    setting: itimerspec,
    /// The overflows that wait for its next signal, and those that rode on its last.
    owed: u64,
    overrun: u32,
}

/// Our handler takes this lock, and may have interrupted `malloc`. So whoever holds it never allocates.
static TIMERS: Shared<Vec<Timer>> = Shared::new();

/// Calls of our handler that no timer's signal came of.
static WITHHELD: AtomicU64 = AtomicU64::new(0);

fn on_overflow(notification: &Notification<'_>) {
    block_until_return();
    let thread = thread_id();
    let follows = |timer: &&mut Timer| {
        [Clock::Process, Clock::Thread(thread)].contains(&timer.clock)
            && !is_zero(timer.setting.it_value)
    };
    TIMERS.if_claimed(|timers| {
        for timer in timers.iter_mut().filter(follows) {
            let receiver = timer.receiver.unwrap_or(thread);
            timer.owed += notification.overflows();
            let overrun = (timer.owed - 1).min(c_int::MAX as u64) as u32;
            let signal = TimerSignal::new(timer.signal, timer.handle as u32, overrun, timer.value);
            // SAFETY: it is the context of the running handler.
            let is_blocked = unsafe { would_wait(timer.signal, notification.context().cast()) };
            // The profiler's own handler would otherwise be called for its own events.
            let must_wait = receiver == thread && is_blocked;
            let receiver = match must_wait {
                false => Some(receiver),
                true => (!is_caught(timer.signal)).then(|| timer.receiver.unwrap_or(0)),
            };
            if receiver.is_none_or(|receiver| signal.send(receiver).is_err()) {
                WITHHELD.fetch_add(1, Relaxed);
                continue;
            }
            (timer.owed, timer.overrun) = (0, overrun);
            timer.setting.it_value = timer.setting.it_interval;
        }
    });
}

fn with_timer<T>(handle: usize, work: impl FnOnce(&mut Timer) -> T) -> Option<T> {
    TIMERS.if_claimed(|timers| {
        timers
            .iter_mut()
            .find(|timer| timer.handle == handle)
            .map(work)
    })?
}

/// A timer's setting and its last overrun, if it is one of ours.
pub fn get(handle: usize) -> Option<(itimerspec, u32)> {
    with_timer(handle, |timer| (timer.setting, timer.overrun))
}

/// The one monitor for all of them. It runs while any is on.
#[derive(Default)]
pub struct Posix {
    source: Source,
    is_running: bool,
}

impl Posix {
    pub fn check(&mut self) {
        self.is_running &= !self.source.was_closed();
    }

    /// Starts or stops the monitor, as the timers now need.
    fn follow(&mut self) -> Result<(), c_int> {
        let is_needed =
            TIMERS.claim(|timers| timers.iter().any(|timer| !is_zero(timer.setting.it_value)));
        // SAFETY: the handler makes only system calls, under a lock that is held with signals blocked
        // and for nothing but those.
        let open = |builder: Builder| unsafe { builder.open_immediate(on_overflow) };
        let monitor = self.source.get_or_open(open);
        let result = monitor.and_then(|monitor| match (self.is_running, is_needed) {
            (false, true) => monitor.start().inspect(|()| tell_witness()),
            (true, false) => monitor.stop().map(drop),
            _ => Ok(()),
        });
        result.map_err(|error| self.source.complain(&error))?;
        self.is_running = is_needed;
        Ok(())
    }

    /// Takes over a new timer that sends a signal. With no `event` that is as POSIX has it.
    pub fn adopt(
        &mut self,
        handle: usize,
        clock: Clock,
        event: Option<&sigevent>,
    ) -> Result<(), c_int> {
        self.follow()?;
        if TIMERS.claim(|timers| timers.capacity()) == 0 {
            let room = Vec::with_capacity(MAX_TIMERS);
            TIMERS.claim(|timers| *timers = room);
        }
        let directed = event.filter(|event| event.sigev_notify == libc::SIGEV_THREAD_ID);
        let timer = Timer {
            handle,
            clock,
            signal: event.map_or(libc::SIGALRM, |event| event.sigev_signo),
            value: event.map_or(handle, |event| event.sigev_value.sival_ptr as usize),
            receiver: directed.map(|event| event.sigev_notify_thread_id),
            setting: OFF,
            owed: 0,
            overrun: 0,
        };
        let add = |timers: &mut Vec<Timer>| (timers.len() < MAX_TIMERS).then(|| timers.push(timer));
        TIMERS.claim(add).ok_or(libc::EAGAIN)
    }

    /// Gives the earlier setting. The times are only ever compared with zero, and given back.
    pub fn set(&mut self, handle: usize, new: itimerspec) -> Result<itimerspec, c_int> {
        let is_valid =
            |time: timespec| time.tv_sec >= 0 && (0..1_000_000_000).contains(&time.tv_nsec);
        if !(is_valid(new.it_value) && is_valid(new.it_interval)) {
            return Err(libc::EINVAL);
        }
        let old = with_timer(handle, |timer| mem::replace(&mut timer.setting, new));
        self.follow().and(old.ok_or(libc::EINVAL))
    }

    pub fn remove(&mut self, handle: usize) -> Result<(), c_int> {
        TIMERS.claim(|timers| timers.retain(|timer| timer.handle != handle));
        if self.is_running {
            self.follow()
        } else {
            Ok(())
        }
    }

    pub fn report(&self) {
        self.source.report(WITHHELD.load(Relaxed));
    }
}

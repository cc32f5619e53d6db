// SPDX-License-Identifier: MIT OR Apache-2.0

//! A monitor that behaves like `ITIMER_PROF`.

use std::ffi::c_int;
use std::io::Write;
use std::{fmt, mem};

use libc::{itimerval, timeval};
use pmu_notify::{Builder, Monitor};

use crate::environment;

/// Writes a line to stderr, with no lock and no allocation.
fn say(message: fmt::Arguments<'_>) {
    let mut line = [0; 1024];
    let mut rest = &mut line[..];
    let _ = writeln!(rest, "pmu_notify: {message}");
    let unused = rest.len();
    let line = &line[..line.len() - unused];
    // SAFETY: the call only reads `line`, for its length.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

/// What the program asked for. The times are only ever compared with zero, and given back.
#[derive(Clone, Copy)]
pub struct Setting(itimerval);

fn is_zero(time: timeval) -> bool {
    time.tv_sec == 0 && time.tv_usec == 0
}

impl Setting {
    pub const OFF: Self = {
        let zero = timeval {
            tv_sec: 0,
            tv_usec: 0,
        };
        Self(itimerval {
            it_interval: zero,
            it_value: zero,
        })
    };

    pub fn new(value: &itimerval) -> Result<Self, c_int> {
        let valid = |time: timeval| time.tv_sec >= 0 && (0..1_000_000).contains(&time.tv_usec);
        if !(valid(value.it_value) && valid(value.it_interval)) {
            return Err(libc::EINVAL);
        }
        Ok(Self(*value))
    }

    pub fn is_on(self) -> bool {
        !is_zero(self.0.it_value)
    }

    fn is_one_shot(self) -> bool {
        self.is_on() && is_zero(self.0.it_interval)
    }
}

impl From<Setting> for itimerval {
    fn from(setting: Setting) -> Self {
        setting.0
    }
}

pub struct Timer {
    /// Opened when the timer is first turned on, and kept. It runs while the setting is on.
    monitor: Option<Monitor>,
    setting: Setting,
    /// The signals that had been sent when a one-shot was set.
    sent_before: u64,
    complained: bool,
}

impl Timer {
    pub const fn new() -> Self {
        Self {
            monitor: None,
            setting: Setting::OFF,
            sent_before: 0,
            complained: false,
        }
    }

    pub fn get(&self) -> Setting {
        let fired = |monitor: &Monitor| {
            monitor
                .stats()
                .is_ok_and(|stats| stats.delivered > self.sent_before)
        };
        if self.setting.is_one_shot() && self.monitor.as_ref().is_some_and(fired) {
            return Setting::OFF;
        }
        self.setting
    }

    /// Returns the previous setting, or an errno.
    pub fn set(&mut self, new: Setting) -> Result<Setting, c_int> {
        let previous = self.get();
        self.apply(new).map_err(|error| {
            if !mem::replace(&mut self.complained, true) {
                say(format_args!("the profiler gets no samples: {error}"));
            }
            error.errno()
        })?;
        self.setting = new;
        Ok(previous)
    }

    fn apply(&mut self, new: Setting) -> pmu_notify::Result<()> {
        let monitor = match &self.monitor {
            Some(monitor) => monitor,
            None if !new.is_on() => return Ok(()),
            None => {
                let (event, period) = environment::read()?;
                self.monitor.insert(
                    Builder::new()
                        .sample(event, period)
                        .open_signalling(libc::SIGPROF, 0)?,
                )
            }
        };
        if new.is_one_shot() {
            self.sent_before = monitor.stats()?.delivered;
            monitor.set_budget(1)?;
        } else if new.is_on() {
            monitor.set_budget(0)?;
        }
        // Some profilers set the timer from every thread. That must not restart the periods.
        match (self.setting.is_on(), new.is_on()) {
            (false, true) => monitor.start(),
            (true, false) => monitor.stop().map(drop),
            _ => Ok(()),
        }
    }

    /// Tells the user of periods that the profiler, which takes each signal for one, knows nothing of.
    pub fn report(&self) {
        let Some(Ok(s)) = self.monitor.as_ref().map(Monitor::stats) else {
            return;
        };
        let lost = s.lost + s.pending;
        if s.merged + lost + s.skipped + s.throttled + s.missed_threads != 0 {
            say(format_args!(
                "the profiler got {} signals; it missed {} merged, {lost} lost and {} skipped \
                 periods, {} throttlings and {} threads",
                s.delivered, s.merged, s.skipped, s.throttled, s.missed_threads
            ));
        }
        if s.throttled != 0 {
            say(format_args!(
                "the event was throttled for {:.3} ms, {:.1}% of the run; raise the period",
                s.throttled_time.as_secs_f64() * 1e3,
                s.throttled_share() * 100.0
            ));
        }
    }
}

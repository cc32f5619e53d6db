// SPDX-License-Identifier: MIT OR Apache-2.0

//! A monitor that behaves like `ITIMER_PROF` or `ITIMER_VIRTUAL`.

use std::ffi::c_int;

use libc::{itimerval, timeval};
use pmu_notify::Monitor;

use crate::environment::tell_witness;
use crate::source::Source;

/// What the program asked for. The times are only ever compared with zero, and given back.
#[derive(Clone, Copy)]
pub struct Setting(itimerval);

fn is_zero(time: timeval) -> bool {
    time.tv_sec == 0 && time.tv_usec == 0
}

/// Whether a timer is so slow that it limits a program's time, and is no profiler's.
pub fn is_a_limit(
    first_seconds: libc::time_t,
    later_seconds: libc::time_t,
    is_one_shot: bool,
) -> bool {
    first_seconds >= 1 && (is_one_shot || later_seconds >= 1)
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

    pub fn is_a_limit(self) -> bool {
        is_a_limit(
            self.0.it_value.tv_sec,
            self.0.it_interval.tv_sec,
            self.is_one_shot(),
        )
    }

    pub fn is_one_shot(self) -> bool {
        self.is_on() && is_zero(self.0.it_interval)
    }
}

impl From<Setting> for itimerval {
    fn from(setting: Setting) -> Self {
        setting.0
    }
}

pub struct Timer {
    signal: c_int,
    /// It runs while the setting is on.
    pub source: Source,
    setting: Setting,
    /// The signals that had been sent when a one-shot was set.
    sent_before: u64,
}

impl Timer {
    pub fn new(signal: c_int) -> Self {
        Self {
            signal,
            source: Source::default(),
            setting: Setting::OFF,
            sent_before: 0,
        }
    }

    /// Turns it off if the program has closed its monitor. The next setting opens another.
    pub fn check(&mut self) {
        if self.source.was_closed() {
            self.setting = Setting::OFF;
        }
    }

    pub fn get(&self) -> Setting {
        let fired = |monitor: &Monitor| {
            monitor
                .stats()
                .is_ok_and(|stats| stats.delivered > self.sent_before)
        };
        if self.setting.is_one_shot() && self.source.monitor().is_some_and(fired) {
            return Setting::OFF;
        }
        self.setting
    }

    /// Returns the previous setting, or an errno.
    pub fn set(&mut self, new: Setting) -> Result<Setting, c_int> {
        let previous = self.get();
        self.apply(new)
            .map_err(|error| self.source.complain(&error))?;
        self.setting = new;
        Ok(previous)
    }

    fn apply(&mut self, new: Setting) -> pmu_notify::Result<()> {
        if !new.is_on() && !self.setting.is_on() {
            return Ok(());
        }
        let monitor = self
            .source
            .get_or_open(|builder| builder.open_signalling(self.signal, 0))?;
        if new.is_one_shot() {
            self.sent_before = monitor.stats()?.delivered;
            monitor.set_budget(1)?;
        } else if new.is_on() {
            monitor.set_budget(0)?;
        }
        // Some profilers set the timer from every thread. That must not restart the periods.
        match (self.setting.is_on(), new.is_on()) {
            (false, true) => monitor.start().inspect(|()| tell_witness()),
            (true, false) => monitor.stop().map(drop),
            _ => Ok(()),
        }
    }
}

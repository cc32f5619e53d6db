// SPDX-License-Identifier: MIT OR Apache-2.0

//! All the timers of the process.

use std::ffi::c_int;

use libc::{ITIMER_PROF, ITIMER_VIRTUAL};

use crate::posix::Posix;
use crate::real;
use crate::shared::Shared;
use crate::source::say;
use crate::timer::{Setting, Timer};

pub struct Profiler {
    prof: Timer,
    virtual_time: Timer,
    pub posix: Posix,
}

impl Default for Profiler {
    fn default() -> Self {
        Self {
            prof: Timer::new(libc::SIGPROF),
            virtual_time: Timer::new(libc::SIGVTALRM),
            posix: Posix::default(),
        }
    }
}

static PROFILER: Shared<Profiler> = Shared::new();

impl Profiler {
    /// Each looks for closed descriptors before any opens new ones, which could take their numbers.
    fn checked(&mut self) -> &mut Self {
        self.prof.check();
        self.virtual_time.check();
        self.posix.check();
        self
    }

    /// `which` is one for which [`is_ours`] holds.
    pub fn itimer(&mut self, which: c_int) -> &mut Timer {
        match which {
            ITIMER_PROF => &mut self.prof,
            _ => &mut self.virtual_time,
        }
    }
}

pub fn is_ours(which: c_int) -> bool {
    matches!(which, ITIMER_PROF | ITIMER_VIRTUAL)
}

pub fn claim<T>(work: impl FnOnce(&mut Profiler) -> T) -> T {
    PROFILER.claim(|profiler| work(profiler.checked()))
}

pub fn if_claimed<T>(work: impl FnOnce(&mut Profiler) -> T) -> Option<T> {
    PROFILER.if_claimed(|profiler| work(profiler.checked()))
}

/// Runs a function of the C library's that sets `ITIMER_PROF` without calling ours. It finds the
/// real timer as it has left it, and what it sets is then taken over.
pub fn lending_the_timer<T>(function: impl FnOnce() -> T) -> (T, Result<(), c_int>) {
    let ours = if_claimed(|profiler| profiler.prof.set(Setting::OFF));
    if let Some(setting) = ours.and_then(Result::ok).filter(|setting| setting.is_on()) {
        real::swap_itimer(ITIMER_PROF, setting);
    }
    let result = function();
    let theirs = real::swap_itimer(ITIMER_PROF, Setting::OFF);
    let taken = theirs
        .is_on()
        .then(|| claim(|profiler| profiler.prof.set(theirs)));
    (result, taken.transpose().map(drop))
}

/// Tells the user, at exit, of what the profile lacks.
pub fn report() {
    if_claimed(|profiler| {
        profiler.prof.source.report(0);
        profiler.virtual_time.source.report(0);
        profiler.posix.report();
    });
    for (which, name) in [
        (ITIMER_PROF, "ITIMER_PROF"),
        (ITIMER_VIRTUAL, "ITIMER_VIRTUAL"),
    ] {
        let setting = real::swap_itimer(which, Setting::OFF);
        if setting.is_on() {
            real::swap_itimer(which, setting);
        }
        // What is left of a limit may be short, so a timer without an interval proves nothing.
        if setting.is_on() && !setting.is_one_shot() && !setting.is_a_limit() {
            say(format_args!(
                "{name} was set without the C library, so it has followed time and not the event"
            ));
        }
    }
}

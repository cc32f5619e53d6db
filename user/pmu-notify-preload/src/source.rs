// SPDX-License-Identifier: MIT OR Apache-2.0

//! The monitor behind a timer, and what the user is told of it.

use std::ffi::c_int;
use std::io::Write;
use std::os::fd::{AsRawFd, RawFd};
use std::{fmt, mem};

use pmu_notify::private::descriptors;
use pmu_notify::{Builder, Monitor, Result};

use crate::environment;

/// Writes a line to stderr, with no lock and no allocation.
pub fn say(message: fmt::Arguments<'_>) {
    let mut line = [0; 1024];
    let mut rest = &mut line[..];
    let _ = writeln!(rest, "pmu_notify: {message}");
    let unused = rest.len();
    let line = &line[..line.len() - unused];
    // SAFETY: the call only reads `line`, for its length.
    unsafe { libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len()) };
}

/// A descriptor, with the device and the inode of its file.
type Identity = (RawFd, Option<(libc::dev_t, libc::ino_t)>);

fn identity(fd: RawFd) -> Identity {
    // SAFETY: zeroes are a valid `stat`, and the call writes only that.
    unsafe {
        let mut file = mem::zeroed();
        (
            fd,
            (libc::fstat(fd, &mut file) == 0).then_some((file.st_dev, file.st_ino)),
        )
    }
}

#[derive(Default)]
pub struct Source {
    /// Opened when it is first needed, and kept.
    monitor: Option<Monitor>,
    files: Vec<Identity>,
    complained: bool,
}

impl Source {
    pub fn monitor(&self) -> Option<&Monitor> {
        self.monitor.as_ref()
    }

    /// `open` is given a builder that has the event.
    pub fn get_or_open(
        &mut self,
        open: impl FnOnce(Builder) -> Result<Monitor>,
    ) -> Result<&Monitor> {
        let monitor = match self.monitor.take() {
            Some(monitor) => monitor,
            None => {
                let (event, period) = environment::read()?;
                let monitor = open(Builder::new().sample(event, period))?;
                // A visitor must not allocate.
                let mut count = 0;
                descriptors(&monitor, |_| count += 1);
                self.files = Vec::with_capacity(count);
                descriptors(&monitor, |fd| self.files.push(identity(fd.as_raw_fd())));
                monitor
            }
        };
        Ok(self.monitor.insert(monitor))
    }

    /// Says why the profiler gets nothing, the first time, and gives the errno.
    pub fn complain(&mut self, error: &pmu_notify::Error) -> c_int {
        if !mem::replace(&mut self.complained, true) {
            say(format_args!("the profiler gets no samples: {error}"));
        }
        error.errno()
    }

    /// Forgets a monitor whose descriptors are gone, and whose numbers may be the program's by now.
    fn forget_if_closed(&mut self) -> bool {
        let is_closed =
            self.monitor.is_some() && self.files.iter().any(|&file| identity(file.0) != file);
        if is_closed {
            mem::forget(self.monitor.take());
        }
        is_closed
    }

    /// Returns whether the program has closed the monitor since the last call.
    pub fn was_closed(&mut self) -> bool {
        let was_closed = self.forget_if_closed();
        if was_closed {
            say(format_args!(
                "the program has closed the event's descriptors, and the profiler has had no samples \
                 since then; start the profiler after that, or use `pmu-notify record`"
            ));
        }
        was_closed
    }

    /// Tells the user of periods that the profiler, which takes each signal for one, knows nothing of.
    /// `withheld` is the calls that became no signal.
    pub fn report(&self, withheld: u64) {
        let Some(Ok(mut s)) = self.monitor().map(Monitor::stats) else {
            return;
        };
        (s.delivered, s.merged) = (s.delivered.saturating_sub(withheld), s.merged + withheld);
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

impl Drop for Source {
    fn drop(&mut self) {
        self.forget_if_closed();
    }
}

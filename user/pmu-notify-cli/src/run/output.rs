// SPDX-License-Identifier: MIT OR Apache-2.0

//! Standard output, messages and progress.

use super::stall::{self, Stalled};
use anyhow::{Context, Result};
use pmu_notify_profile::{printable, saved::Doubts};
use std::fmt::Display;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

static PROGRESS_SHOWN: AtomicBool = AtomicBool::new(false);
/// Why standard output, and standard error, take no more.
static STDOUT_FAILURE: OnceLock<io::Error> = OnceLock::new();
static STDERR_FAILURE: OnceLock<io::Error> = OnceLock::new();

fn write(to: impl AsFd, failure: &OnceLock<io::Error>, text: &str) {
    if failure.get().is_none() {
        if let Err(error) = stall::write_all(to.as_fd(), text.as_bytes()) {
            failure.get_or_init(|| error);
        }
    }
}

/// There is nowhere left to report a failure.
fn write_to_stderr(text: &str) {
    write(io::stderr(), &STDERR_FAILURE, text);
}

/// Writes to standard output in mid-run. A failure must not cost the run its result, so it is kept
/// for [`check`].
pub fn stream(text: impl Display) {
    clear_progress();
    write(io::stdout(), &STDOUT_FAILURE, &text.to_string());
}

/// Fails if any write to standard output has.
pub fn check() -> Result<()> {
    let Some(error) = STDOUT_FAILURE.get() else {
        return Ok(());
    };
    let copy = match (error.raw_os_error(), Stalled::of(error)) {
        (Some(errno), _) => io::Error::from_raw_os_error(errno),
        (_, Some(stalled)) => io::Error::other(stalled),
        _ => error.kind().into(),
    };
    Err(copy).context("cannot write to standard output")
}

/// Writes to standard output at once. Unlike `print!`, it survives a closed pipe.
pub fn print(text: impl Display) -> Result<()> {
    stream(text);
    check()
}

/// Writes a line to standard error.
pub fn say(text: impl Display) {
    clear_progress();
    write_to_stderr(&format!("{text}\n"));
}

/// Tells of something that makes a result less than whole.
pub fn warn(text: impl Display) {
    say(format_args!("warning: {}", printable(&text.to_string())));
}

/// Tells of a run's doubts as it ends.
pub fn warn_of(doubts: &Doubts) {
    doubts.iter().for_each(|doubt| warn(&doubt.message));
}

/// Removes the line of progress, if there is one.
pub fn clear_progress() {
    if PROGRESS_SHOWN.swap(false, Ordering::Relaxed) {
        write_to_stderr("\r\x1b[K");
    }
}

/// A line on a terminal that says how a long job is going.
pub struct Progress {
    start: Instant,
    next: Option<Duration>,
}

impl Progress {
    /// Stays silent for a second, and for good unless standard error is our terminal.
    pub fn new() -> Self {
        // SAFETY: neither call takes a pointer.
        let foreground = unsafe { libc::tcgetpgrp(libc::STDERR_FILENO) == libc::getpgrp() };
        Progress {
            start: Instant::now(),
            next: (io::stderr().is_terminal() && foreground).then_some(Duration::from_secs(1)),
        }
    }

    /// Calls `status` and shows the result, if that is due.
    pub fn show(&mut self, status: impl FnOnce() -> String) {
        let Some(next) = self.next else { return };
        let now = self.start.elapsed();
        if now >= next {
            self.next = Some(now + Duration::from_millis(250));
            // The cursor waits at the margin, so the command's own output overwrites this.
            let line = format!("\x1b[K[{} s] {}\r", now.as_secs(), status());
            write_to_stderr(&line);
            PROGRESS_SHOWN.store(true, Ordering::Relaxed);
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        clear_progress();
    }
}

/// The context of an error in writing a file.
pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// The context of an error in reading a file.
pub fn cannot_read(path: &Path) -> String {
    format!("cannot read {}", path.display())
}

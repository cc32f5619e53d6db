// SPDX-License-Identifier: MIT OR Apache-2.0

//! Writes that a stalled reader cannot hold up once the user has asked us to finish.
//!
//! Such requests are blocked during a run, so they do not end a `write`; and the descriptor is
//! shared with other programs, so it cannot be made non-blocking. A timer ends the call instead.

use super::signals;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use std::{fmt, io, mem, ptr, thread};

/// How often a write that waits looks for a request to finish.
const TICK: Duration = Duration::from_millis(250);
/// How long a reader may then take nothing.
const PATIENCE: Duration = Duration::from_secs(1);
/// It is ignored by default, so a handler that does nothing takes no meaning from it.
const ALARM: i32 = libc::SIGURG;

/// A write was given up, after this signal.
#[derive(Clone, Copy, Debug)]
pub struct Stalled(pub i32);

impl Stalled {
    pub fn of(error: &io::Error) -> Option<Self> {
        error.get_ref()?.downcast_ref().copied()
    }
}

impl fmt::Display for Stalled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("its reader has stalled, and a signal has ended the wait")
    }
}

impl std::error::Error for Stalled {}

/// Makes system calls fail with `EINTR` at this interval; zero ends that.
fn interrupt_every(interval: Duration) {
    static TIMER: OnceLock<Option<usize>> = OnceLock::new();
    let create = || {
        signals::make_harmless(ALARM);
        let mut timer = ptr::null_mut();
        // SAFETY: zeros are a valid `sigevent` and an empty `sigset_t`; the pointers are to locals.
        let status = unsafe {
            let (mut event, mut alarm): (libc::sigevent, libc::sigset_t) = mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, ALARM);
            libc::sigaddset(&mut alarm, ALARM);
            libc::sigprocmask(libc::SIG_UNBLOCK, &alarm, ptr::null_mut());
            libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer)
        };
        (status == 0).then_some(timer as usize)
    };
    let Some(timer) = *TIMER.get_or_init(create) else {
        return;
    };
    let time = libc::timespec {
        tv_sec: interval.as_secs() as _,
        tv_nsec: interval.subsec_nanos() as _,
    };
    let setting = libc::itimerspec {
        it_interval: time,
        it_value: time,
    };
    // SAFETY: the timer is never deleted, and `setting` is a local.
    unsafe { libc::timer_settime(timer as _, 0, &setting, ptr::null_mut()) };
}

/// Writes all of `bytes`, or fails; perhaps with [`Stalled`].
pub fn write_all(fd: BorrowedFd, bytes: &[u8]) -> io::Result<()> {
    interrupt_every(TICK);
    let result = keep_writing(fd, bytes);
    interrupt_every(Duration::ZERO);
    result
}

fn keep_writing(fd: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    let mut deadline = None;
    while !bytes.is_empty() {
        // SAFETY: the pointer and the length are those of `bytes`.
        match unsafe { libc::write(fd.as_raw_fd(), bytes.as_ptr().cast(), bytes.len()) } {
            0 => return Err(io::ErrorKind::WriteZero.into()),
            written @ 1.. => (bytes, deadline) = (&bytes[written as usize..], None),
            _ => {
                let error = io::Error::last_os_error();
                match error.kind() {
                    io::ErrorKind::Interrupted => {}
                    // Another program has made the descriptor non-blocking.
                    io::ErrorKind::WouldBlock => thread::sleep(Duration::from_millis(1)),
                    _ => return Err(error),
                }
                if let Some(signal) = signals::request_to_finish() {
                    let now = Instant::now();
                    if now >= *deadline.get_or_insert(now + PATIENCE) {
                        return Err(io::Error::other(Stalled(signal)));
                    }
                }
            }
        }
    }
    Ok(())
}

// SPDX-License-Identifier: MIT OR Apache-2.0

//! Ctrl-C and its like, as events to wait for.

use anyhow::{Context, Result};
use std::fs::File;
use std::io::{self, Read};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd};
use std::ptr;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

/// The last request to finish that has been read, or 0.
static TAKEN: AtomicI32 = AtomicI32::new(0);

/// The signal that has asked us to finish, if one has. This does not take it.
pub fn request_to_finish() -> Option<i32> {
    // SAFETY: the pointers are to a local set, for which zeros are valid.
    let is_pending = |&signal: &i32| unsafe {
        let mut pending = MaybeUninit::zeroed().assume_init();
        libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1
    };
    let mut requests = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP].into_iter();
    let taken = Some(TAKEN.load(Relaxed)).filter(|&signal| signal != 0);
    taken.or_else(|| requests.find(is_pending))
}

/// Makes a signal only interrupt a system call. Unlike ignoring it, this ends at an `exec`.
pub fn make_harmless(signal: i32) {
    extern "C" fn nothing(_: i32) {}
    // SAFETY: the pointer is to a local, for which zeros are valid, and the handler touches nothing.
    unsafe {
        let mut action: libc::sigaction = MaybeUninit::zeroed().assume_init();
        action.sa_sigaction = nothing as extern "C" fn(i32) as usize;
        libc::sigaction(signal, &action, ptr::null_mut());
    }
}

/// Whether the program that started this one has it ignore a signal.
pub fn is_ignored(signal: i32) -> bool {
    // SAFETY: the pointer is to a local, for which zeros are valid.
    unsafe {
        let mut action: libc::sigaction = MaybeUninit::zeroed().assume_init();
        libc::sigaction(signal, ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// A request to finish.
#[derive(Clone, Copy)]
pub struct Interruption {
    pub signal: i32,
    /// A terminal signals the whole job, so a command of ours has had it too.
    pub from_terminal: bool,
}

/// While this lives, SIGINT, SIGTERM and SIGHUP are read rather than fatal.
pub struct Signals {
    file: File,
    old_mask: libc::sigset_t,
}

impl Signals {
    pub fn catch() -> Result<Self> {
        // SAFETY: every pointer is to a local of the right type, for which zeros are valid.
        // `signalfd` makes the descriptor, and nothing else owns it.
        unsafe {
            let mut mask = MaybeUninit::zeroed().assume_init();
            let mut old_mask = mask;
            libc::sigaddset(&mut mask, libc::SIGINT);
            libc::sigaddset(&mut mask, libc::SIGTERM);
            // Under nohup, it stays ignored.
            if !is_ignored(libc::SIGHUP) {
                libc::sigaddset(&mut mask, libc::SIGHUP);
            }
            let fd = libc::signalfd(-1, &mask, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK);
            if fd < 0 {
                return Err(io::Error::last_os_error()).context("cannot watch for signals");
            }
            libc::sigprocmask(libc::SIG_BLOCK, &mask, &mut old_mask);
            Ok(Signals {
                file: File::from_raw_fd(fd),
                old_mask,
            })
        }
    }

    /// Takes a signal that has arrived, without waiting.
    pub fn interruption(&self) -> Option<Interruption> {
        let mut info = [0; size_of::<libc::signalfd_siginfo>()];
        (&self.file).read_exact(&mut info).ok()?;
        let field = |at: usize| info[at..].first_chunk().copied().map(i32::from_ne_bytes);
        let signal = field(std::mem::offset_of!(libc::signalfd_siginfo, ssi_signo))?;
        TAKEN.store(signal, Relaxed);
        Some(Interruption {
            signal,
            from_terminal: field(std::mem::offset_of!(libc::signalfd_siginfo, ssi_code))?
                == libc::SI_KERNEL,
        })
    }

    /// Puts the signal mask back as it was. This is safe between fork and exec.
    pub fn restore(&self) {
        // SAFETY: `old_mask` is a valid set.
        unsafe { libc::sigprocmask(libc::SIG_SETMASK, &self.old_mask, ptr::null_mut()) };
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // The work is done, so a signal that came meanwhile has nothing left to stop.
        while self.interruption().is_some() {}
        self.restore();
    }
}

// SPDX-License-Identifier: MIT OR Apache-2.0

//! Sharing a signal with the rest of the program.
//!
//! The library's handler goes on top of whatever was there, and passes on the signals that are not
//! its own. It is never removed, because a signal may still be queued when its monitor has gone.
//!
//! Somebody may put a handler on top of ours that passes signals down in turn, and we may then go
//! on top again. Each installation is therefore a *link*, with its own entry point and its own
//! memory of what lies below, and the chain cannot loop.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::*};
use std::{mem, ptr};

use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS};

use crate::error::{invalid, Error, ErrorKind, Result};

type Entry = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// The handler to install for each link. It gives `pass_down` its own index.
pub(super) type Entries = [Entry; MAX_LINKS];

struct Link {
    signal: c_int,
    below: libc::sigaction,
}

const MAX_LINKS: usize = 32;

/// Invariant: each is null, or a box that is never freed or changed.
static LINKS: [AtomicPtr<Link>; MAX_LINKS] = [const { AtomicPtr::new(ptr::null_mut()) }; MAX_LINKS];

fn link(index: usize) -> Option<&'static Link> {
    // SAFETY: by the invariant of `LINKS`, a link that is there lasts for ever and has no writer.
    unsafe { LINKS.get(index)?.load(Acquire).as_ref() }
}

/// Gives a foreign signal the treatment that it would have had without the link `index`.
///
/// # Safety
///
/// The other arguments are those of a running signal handler.
#[cold]
pub(super) unsafe extern "C" fn pass_down(
    signal: c_int,
    info: *mut libc::siginfo_t,
    context: *mut c_void,
    index: usize,
) {
    let Some(Link { below, .. }) = link(index) else {
        return;
    };
    // SAFETY: every call is async-signal-safe. `below` came from `sigaction`, so its flags tell the
    // type of its handler, which gets the arguments that the kernel would have given it.
    unsafe {
        match (below.sa_sigaction, signal) {
            (libc::SIG_IGN, _)
            | (libc::SIG_DFL, libc::SIGCHLD | libc::SIGCONT | libc::SIGURG | libc::SIGWINCH) => {}
            (libc::SIG_DFL, libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU) => {
                libc::raise(libc::SIGSTOP);
            }
            (libc::SIG_DFL, _) => {
                // It is blocked now, and ends the process when this handler returns.
                libc::signal(signal, libc::SIG_DFL);
                libc::raise(signal);
            }
            (handler, _) => {
                // The return from the signal restores the mask.
                libc::pthread_sigmask(libc::SIG_BLOCK, &below.sa_mask, ptr::null_mut());
                if below.sa_flags & libc::SA_SIGINFO != 0 {
                    mem::transmute::<usize, Entry>(handler)(signal, info, context);
                } else {
                    mem::transmute::<usize, extern "C" fn(c_int)>(handler)(signal);
                }
            }
        }
    }
}

fn action(signal: c_int, new: Option<&libc::sigaction>) -> Result<libc::sigaction> {
    // SAFETY: zeroes are a valid `sigaction`, and each pointer is a reference or null.
    let (status, old) = unsafe {
        let mut old = mem::zeroed();
        (
            libc::sigaction(signal, new.map_or(ptr::null(), ptr::from_ref), &mut old),
            old,
        )
    };
    if status != 0 {
        return Err(invalid(
            format!("signal {signal} cannot be caught"),
            "choose another, such as SIGPROF or a real-time signal",
        ));
    }
    Ok(old)
}

fn is_ours(action: &libc::sigaction, entries: &Entries) -> bool {
    entries
        .iter()
        .any(|&entry| entry as usize == action.sa_sigaction)
}

/// Routes `signal`, or one of the library's choice, to one of `entries`.
///
/// Only one thread may be in this function at a time.
pub(super) fn catch(signal: Option<c_int>, entries: &Entries) -> Result<c_int> {
    let signal = signal.map_or_else(|| choose(entries), Ok)?;
    let below = action(signal, None)?;
    if is_ours(&below, entries) {
        return Ok(signal);
    }
    let fits = |link: &Link| {
        link.signal == signal
            && (link.below.sa_sigaction, link.below.sa_flags)
                == (below.sa_sigaction, below.sa_flags)
    };
    let index = (0..MAX_LINKS)
        .find(|&index| link(index).is_none_or(fits))
        .ok_or_else(|| {
            Error::new(
                ErrorKind::Limit,
                libc::EBUSY,
                "the library's signal handler has been replaced too often",
                "let the library choose its own signal",
            )
        })?;
    if link(index).is_none() {
        // INVARIANT: the box is leaked, and takes the place of null.
        LINKS[index].store(Box::into_raw(Box::new(Link { signal, below })), Release);
    }
    // SAFETY: zeroes are a valid `sigaction`, with an empty mask.
    let mut ours: libc::sigaction = unsafe { mem::zeroed() };
    ours.sa_sigaction = entries[index] as usize;
    ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | below.sa_flags & libc::SA_ONSTACK;
    action(signal, Some(&ours)).map(|_| signal)
}

/// A real-time signal that nothing else seems to use.
fn choose(entries: &Entries) -> Result<c_int> {
    static CHOSEN: AtomicI32 = AtomicI32::new(0);

    let chosen = CHOSEN.load(Relaxed);
    if action(chosen, None).is_ok_and(|action| is_ours(&action, entries)) {
        return Ok(chosen);
    }
    let mask = set_mask(libc::SIG_BLOCK, None);
    // Programs count up from the first, and debuggers and run-times take the last few.
    let signal = (libc::SIGRTMIN()..libc::SIGRTMAX() - 3)
        .rev()
        .filter(|&signal| {
            action(signal, None).is_ok_and(|action| action.sa_sigaction == libc::SIG_DFL)
        })
        // One that is blocked may be meant for `sigwait` or a signalfd.
        // SAFETY: the call only reads `mask`, which `pthread_sigmask` has filled in.
        .min_by_key(|&signal| unsafe { libc::sigismember(&mask, signal) })
        .ok_or_else(|| {
            Error::new(
                ErrorKind::Limit,
                libc::EBUSY,
                "every real-time signal is in use",
                "name a signal to share",
            )
        })?;
    CHOSEN.store(signal, Relaxed);
    Ok(signal)
}

/// Returns the calling thread's mask as it was.
fn set_mask(how: c_int, set: Option<&libc::sigset_t>) -> libc::sigset_t {
    // SAFETY: zeroes are a valid set, and each pointer is a reference or null.
    unsafe {
        let mut old = mem::zeroed();
        libc::pthread_sigmask(how, set.map_or(ptr::null(), ptr::from_ref), &mut old);
        old
    }
}

/// Blocks the calling thread's signals until it is dropped, except those that report its faults.
pub struct AllBlocked(libc::sigset_t);

impl AllBlocked {
    /// Blocks them.
    #[allow(clippy::new_without_default)]
    pub fn new() -> Self {
        // SAFETY: zeroes are a valid set, and the calls write only to that set.
        let all = unsafe {
            let mut all = mem::zeroed();
            libc::sigfillset(&mut all);
            for fault in [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS] {
                libc::sigdelset(&mut all, fault);
            }
            all
        };
        Self(set_mask(libc::SIG_BLOCK, Some(&all)))
    }
}

impl Drop for AllBlocked {
    fn drop(&mut self) {
        set_mask(libc::SIG_SETMASK, Some(&self.0));
    }
}

// SPDX-License-Identifier: MIT OR Apache-2.0

//! Sharing a signal with the rest of the program.
//!
//! The library's handler goes on top of whatever was there, and passes on the signals that are not
//! its own. It is never removed, because a signal may still be queued when its monitor has gone, and
//! somebody may have chained to it. So its code is never unloaded either.
//!
//! Somebody may put a handler on top of ours that passes signals down in turn, and we may then go
//! on top again. Each installation is therefore a *link*, with its own entry point and its own
//! memory of what lies below, and the chain cannot loop.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicI32, AtomicPtr, Ordering::*};
use std::{mem, ptr};

use crate::error::{invalid, Error, ErrorKind, Result};
use crate::signal::{all_but_faults, is_blocked};

type Entry = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// The handler to install for each link. It gives `pass_down` its own index.
pub(super) type Entries = [Entry; MAX_LINKS];

/// Which signal a handler wants, and on which stack.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Wish {
    /// If not, the library chooses.
    pub(crate) signal: Option<c_int>,
    /// If not, it runs on the thread's alternate stack, where there is one.
    pub(crate) thread_stack: bool,
}

impl Wish {
    fn stack_flag(self) -> c_int {
        c_int::from(!self.thread_stack) * libc::SA_ONSTACK
    }
}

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

/// The link that an action is the entry of.
fn link_of(action: &libc::sigaction, entries: &Entries) -> Option<usize> {
    let is_it = |&entry: &Entry| entry as usize == action.sa_sigaction;
    entries.iter().position(is_it)
}

/// A link that passes `signal` down to `below`.
fn link_above(signal: c_int, below: libc::sigaction) -> Result<usize> {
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
    Ok(index)
}

/// Routes a signal to one of `entries`. `is_used` tells whether one serves a monitor now.
///
/// Only one thread may be in this function at a time.
pub(super) fn catch(
    wish: Wish,
    is_used: impl Fn(c_int) -> bool,
    entries: &Entries,
) -> Result<c_int> {
    let signal = wish.signal.map_or_else(|| choose(wish, entries), Ok)?;
    let present = action(signal, None)?;
    let moves = present.sa_flags & libc::SA_ONSTACK != wish.stack_flag();
    let index = match link_of(&present, entries) {
        Some(_) if !moves => return Ok(signal),
        Some(index) => index,
        None => link_above(signal, present)?,
    };
    let below_needs_its_stack =
        link(index).is_some_and(|link| link.below.sa_flags & libc::SA_ONSTACK != 0);
    if moves && is_used(signal) || wish.thread_stack && below_needs_its_stack {
        return Err(invalid(
            format!("signal {signal} has a handler that runs on the other stack"),
            "let the library choose its own signal",
        ));
    }
    // SAFETY: zeroes are a valid `sigaction`, with an empty mask.
    let mut ours: libc::sigaction = unsafe { mem::zeroed() };
    ours.sa_sigaction = entries[index] as usize;
    ours.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | wish.stack_flag();
    if signal == libc::SIGTRAP {
        // The handler of perf's traps takes a lock, which no other handler may then wait for.
        ours.sa_mask = all_but_faults();
    }
    action(signal, Some(&ours)).map(|_| signal)
}

/// A real-time signal that nothing else seems to use.
fn choose(wish: Wish, entries: &Entries) -> Result<c_int> {
    static CHOICES: [AtomicI32; 2] = [const { AtomicI32::new(0) }; 2];

    let choice = &CHOICES[usize::from(wish.thread_stack)];
    let chosen = choice.load(Relaxed);
    if action(chosen, None).is_ok_and(|action| link_of(&action, entries).is_some()) {
        return Ok(chosen);
    }
    // Programs count up from the first, and debuggers and run-times take the last few.
    let signal = (libc::SIGRTMIN()..libc::SIGRTMAX() - 3)
        .rev()
        .filter(|&signal| {
            action(signal, None).is_ok_and(|action| action.sa_sigaction == libc::SIG_DFL)
        })
        // One that is blocked may be meant for `sigwait` or a signalfd.
        .min_by_key(|&signal| is_blocked(signal))
        .ok_or_else(|| {
            Error::new(
                ErrorKind::Limit,
                libc::EBUSY,
                "every real-time signal is in use",
                "name a signal to share",
            )
        })?;
    choice.store(signal, Relaxed);
    Ok(signal)
}

// SPDX-License-Identifier: MIT OR Apache-2.0

//! The process's one timer, reached from any thread or signal handler.
//!
//! It is tagged with a pid. A child therefore starts with its timer off, as it would with the real
//! one, and a `vfork` child that turns it off before an exec leaves its parent's memory alone.

use std::cell::UnsafeCell;
use std::mem;
use std::sync::atomic::{AtomicU32, Ordering::*};
use std::time::Duration;
use std::{process, thread};

use pmu_notify::private::AllBlocked;

use crate::timer::Timer;

struct Shared {
    /// The pid whose timer this is.
    owner: AtomicU32,
    /// The lock: 0, or the holder's pid.
    holder: AtomicU32,
    /// Invariant: only the thread that holds the lock uses it.
    timer: UnsafeCell<Timer>,
}

// SAFETY: by its invariant one thread at a time uses the timer, and the rest is atomic.
unsafe impl Sync for Shared {}

static SHARED: Shared = Shared {
    owner: AtomicU32::new(0),
    holder: AtomicU32::new(0),
    timer: UnsafeCell::new(Timer::new()),
};

/// Runs `work` on this process's timer, and makes one if there is none.
pub fn claim<T>(work: impl FnOnce(&mut Timer) -> T) -> T {
    // A handler that calls `setitimer` must not find its own thread holding the lock.
    let _blocked = AllBlocked::new();
    let pid = process::id();
    let previous = loop {
        // Any other pid is that of an ancestor, which held the lock as it forked.
        match SHARED.holder.swap(pid, Acquire) {
            holder if holder == pid => thread::sleep(Duration::from_micros(50)),
            previous => break previous,
        }
    };
    // INVARIANT: this is the one place that reaches the timer, and the lock is now ours.
    let timer = SHARED.timer.get();
    if SHARED.owner.swap(pid, Relaxed) != pid {
        // SAFETY: we hold the lock, so nothing else uses the timer. An inherited one that was in
        // use may be half written, and is not read.
        unsafe {
            match previous {
                0 => drop(mem::replace(&mut *timer, Timer::new())),
                _ => timer.write(Timer::new()),
            }
        }
    }
    // SAFETY: we hold the lock until `work` has returned, so this is the only reference.
    let result = work(unsafe { &mut *timer });
    SHARED.holder.store(0, Release);
    result
}

/// Runs `work` on this process's timer, if it has one.
pub fn if_claimed<T>(work: impl FnOnce(&mut Timer) -> T) -> Option<T> {
    (SHARED.owner.load(Relaxed) == process::id()).then(|| claim(work))
}

// SPDX-License-Identifier: MIT OR Apache-2.0

//! State of the process's, reached from any thread or signal handler.
//!
//! It is tagged with a pid. A child therefore starts with its timers off, as it would with the real
//! ones, and a `vfork` child that turns one off before an exec leaves its parent's memory alone.

use std::cell::UnsafeCell;
use std::sync::atomic::{AtomicU32, Ordering::*};
use std::time::Duration;
use std::{mem, process, thread};

use pmu_notify::private::AllBlocked;

pub struct Shared<T> {
    /// The pid whose value this is.
    owner: AtomicU32,
    /// The lock: 0, or the holder's pid.
    holder: AtomicU32,
    /// Invariant: only the thread that holds the lock uses it.
    value: UnsafeCell<Option<T>>,
}

// SAFETY: by its invariant one thread at a time uses the value, and the rest is atomic.
unsafe impl<T: Send> Sync for Shared<T> {}

impl<T: Default> Shared<T> {
    pub const fn new() -> Self {
        Self {
            owner: AtomicU32::new(0),
            holder: AtomicU32::new(0),
            value: UnsafeCell::new(None),
        }
    }

    /// Runs `work` on this process's value, and makes one if there is none.
    pub fn claim<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        // A handler that calls `setitimer` must not find its own thread holding the lock.
        let _blocked = AllBlocked::new();
        let pid = process::id();
        let previous = loop {
            // Any other pid is that of an ancestor, which held the lock as it forked.
            match self.holder.swap(pid, Acquire) {
                holder if holder == pid => thread::sleep(Duration::from_micros(50)),
                previous => break previous,
            }
        };
        // INVARIANT: this is the one place that reaches the value, and the lock is now ours.
        let value = self.value.get();
        if self.owner.swap(pid, Relaxed) != pid {
            // SAFETY: we hold the lock, so nothing else uses the value. An inherited one that was in
            // use may be half written, and is not read.
            unsafe {
                match previous {
                    0 => drop(mem::take(&mut *value)),
                    _ => value.write(None),
                }
            }
        }
        // SAFETY: we hold the lock until `work` has returned, so this is the only reference.
        let result = work(unsafe { &mut *value }.get_or_insert_default());
        self.holder.store(0, Release);
        result
    }

    /// Runs `work` on this process's value, if it has one.
    pub fn if_claimed<R>(&self, work: impl FnOnce(&mut T) -> R) -> Option<R> {
        (self.owner.load(Relaxed) == process::id()).then(|| self.claim(work))
    }
}

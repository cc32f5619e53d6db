// SPDX-License-Identifier: GPL-2.0

//! Locks that can be moved, so that what holds them needs no pinning.

use super::{checked, Foreign};
use core::{cell::UnsafeCell, ptr::NonNull};
use kernel::prelude::*;

unsafe extern "C" {
    safe fn pmn_spin_new() -> *mut Foreign;
    fn pmn_spin_lock(lock: *mut Foreign);
    fn pmn_spin_unlock(lock: *mut Foreign);
}

pub(crate) type Mutex<T> = Pin<KBox<kernel::sync::Mutex<T>>>;

/// Allocates a [`Mutex`]. A macro, so that each caller gets a lockdep class of its own.
macro_rules! mutex {
    ($value:expr) => {
        KBox::pin_init(kernel::new_mutex!($value), $crate::sys::GFP)
    };
}
pub(crate) use mutex;

/// A `raw_spinlock_t`, which tracepoint probes may take even under `PREEMPT_RT`. It leaves
/// interrupts on, so it is for task context only. All of them share one lockdep class.
///
/// # Invariants
///
/// `lock` came from `pmn_spin_new`, and guards `value`.
pub(crate) struct SpinLock<T> {
    lock: NonNull<Foreign>,
    value: UnsafeCell<T>,
}

// SAFETY: Any thread may use or free the lock, and `T` may move with it.
unsafe impl<T: Send> Send for SpinLock<T> {}
// SAFETY: The lock gives the value to one thread at a time.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    pub(crate) fn new(value: T) -> Result<Self> {
        Ok(Self {
            lock: checked(pmn_spin_new())?,
            value: UnsafeCell::new(value),
        })
    }

    pub(crate) fn with<R>(&self, body: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: The lock is valid, by the invariant.
        unsafe { pmn_spin_lock(self.lock.as_ptr()) };
        // SAFETY: We hold the lock that guards the value.
        let result = body(unsafe { &mut *self.value.get() });
        // SAFETY: Locked above.
        unsafe { pmn_spin_unlock(self.lock.as_ptr()) };
        result
    }
}

impl<T> Drop for SpinLock<T> {
    fn drop(&mut self) {
        // SAFETY: By the invariant, it came from `kmalloc`. Nobody borrows `self`, so nobody holds
        // the lock.
        unsafe { kernel::bindings::kfree(self.lock.as_ptr().cast()) };
    }
}

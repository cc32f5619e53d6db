// SPDX-License-Identifier: GPL-2.0

//! Locks that can be moved, so that what holds them needs no pinning.

use super::{ffi, GFP};
use core::cell::UnsafeCell;
use kernel::{bindings, prelude::*, types::Opaque};

pub(crate) type Mutex<T> = Pin<KBox<kernel::sync::Mutex<T>>>;

/// Allocates a [`Mutex`]. A macro, so that each caller gets a lockdep class of its own.
macro_rules! mutex {
    ($value:expr) => {
        KBox::pin_init(kernel::new_mutex!($value), $crate::sys::GFP)
    };
}
pub(crate) use mutex;

/// What lockdep knows a kind of lock by. Only the address of a static one matters.
pub(super) struct LockClass(Opaque<bindings::lock_class_key>);

// SAFETY: Only lockdep touches it, under its own lock.
unsafe impl Sync for LockClass {}

impl LockClass {
    pub(super) const fn new() -> Self {
        Self(Opaque::uninit())
    }

    pub(super) fn key(&'static self) -> *mut bindings::lock_class_key {
        self.0.get()
    }
}

/// A `raw_spinlock_t`, which tracepoint probes may take even under `PREEMPT_RT`. It leaves
/// interrupts on, so it is for task context only. All of them share one lockdep class.
///
/// # Invariants
///
/// `lock` is initialised, and guards `value`.
pub(crate) struct SpinLock<T> {
    lock: KBox<Opaque<ffi::raw_spinlock>>,
    value: UnsafeCell<T>,
}

// SAFETY: Any thread may use or free the lock, and `T` may move with it.
unsafe impl<T: Send> Send for SpinLock<T> {}
// SAFETY: The lock gives the value to one thread at a time.
unsafe impl<T: Send> Sync for SpinLock<T> {}

impl<T> SpinLock<T> {
    pub(crate) fn new(value: T) -> Result<Self> {
        let lock = KBox::new(Opaque::uninit(), GFP)?;
        // SAFETY: Nobody else has the lock yet, and it never leaves its box.
        unsafe { ffi::pmn_spin_init(lock.get()) };
        let value = UnsafeCell::new(value);
        // INVARIANT: It has just been initialised, and only `with` reaches the value.
        Ok(Self { lock, value })
    }

    pub(crate) fn with<R>(&self, body: impl FnOnce(&mut T) -> R) -> R {
        // SAFETY: The invariant has the lock initialised.
        unsafe { ffi::pmn_spin_lock(self.lock.get()) };
        // SAFETY: We hold the lock that guards the value.
        let result = body(unsafe { &mut *self.value.get() });
        // SAFETY: Locked above.
        unsafe { ffi::pmn_spin_unlock(self.lock.get()) };
        result
    }
}

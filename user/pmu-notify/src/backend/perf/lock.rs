// SPDX-License-Identifier: MIT OR Apache-2.0

//! A lock that signal handlers take too.
//!
//! Its holder has the signals blocked, so no handler waits for its own thread. A handler may have
//! interrupted `malloc`, so none waits for a holder that allocates either.

use std::ffi::c_int;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Mutex, MutexGuard, TryLockError};
use std::time::Duration;
use std::{hint, iter};

use crate::os;
use crate::reasons::{Lack, Refusal};
use crate::signal::{is_blocked, AllBlocked};

const SPINS: usize = 100;
const PAUSE: Duration = Duration::from_micros(50);

pub(super) struct Lock<T> {
    value: Mutex<T>,
    /// How many hold it, or wait for it, to allocate.
    allocators: AtomicU32,
    /// Tells whether the caller is in one of the library's handlers.
    in_handler: fn() -> bool,
    /// The monitor's signal, whose handler may be the program's own.
    signal: Option<c_int>,
}

impl<T> Lock<T> {
    pub(super) fn new(value: T, in_handler: fn() -> bool, signal: Option<c_int>) -> Self {
        Self {
            value: Mutex::new(value),
            allocators: AtomicU32::new(0),
            in_handler,
            signal,
        }
    }

    #[inline]
    pub(super) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.value.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    /// For a caller that has the signals blocked. It gives up if somebody may be allocating.
    #[inline]
    pub(super) fn lock_in_handler(&self) -> Option<MutexGuard<'_, T>> {
        self.try_lock().or_else(|| self.contend())
    }

    #[cold]
    fn contend(&self) -> Option<MutexGuard<'_, T>> {
        let waits = iter::repeat_n(hint::spin_loop as fn(), SPINS)
            .chain(iter::repeat((|| os::pause(PAUSE)) as fn()));
        waits
            .take_while(|_| self.allocators.load(SeqCst) == 0)
            .find_map(|wait| {
                wait();
                self.try_lock()
            })
    }

    fn may_be_in_handler(&self) -> bool {
        self.signal.is_some_and(is_blocked) || (self.in_handler)()
    }

    /// `work` must not allocate.
    pub(super) fn with<R>(
        &self,
        work: impl FnOnce(&mut T) -> Result<R, Refusal>,
    ) -> Result<R, Refusal> {
        loop {
            let blocked = AllBlocked::new();
            if let Some(mut value) = self.lock_in_handler() {
                return work(&mut value);
            }
            drop(blocked);
            if self.may_be_in_handler() {
                return Err(Lack::Interrupted.into());
            }
            os::pause(PAUSE);
        }
    }

    /// `work` is told whether it may allocate.
    pub(super) fn with_heap<R>(
        &self,
        work: impl FnOnce(&mut T, bool) -> Result<R, Refusal>,
    ) -> Result<R, Refusal> {
        if self.may_be_in_handler() {
            return self.with(|value| work(value, false));
        }
        let _blocked = AllBlocked::new();
        self.allocators.fetch_add(1, SeqCst);
        let result = loop {
            if let Some(mut value) = self.try_lock() {
                break work(&mut value, true);
            }
            os::pause(PAUSE);
        };
        self.allocators.fetch_sub(1, SeqCst);
        result
    }
}

// SPDX-License-Identifier: MIT OR Apache-2.0

//! State that a forked child does not inherit.
//!
//! The kernel wipes it, so it works for `_Fork` and raw `clone` too, which run no fork handlers.

use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::*};
use std::{mem, ptr};

use crate::error::{Error, ErrorKind, Result};
use crate::os::Mapping;

/// A type for which all zero bytes are a value.
///
/// # Safety
///
/// That is true, and the type holds only atomics.
pub(crate) unsafe trait Zeroed: Sync {}

// SAFETY: it is an atomic, and zero bytes are the number 0.
unsafe impl Zeroed for AtomicU64 {}

/// A `T` that starts as zeroes, is never freed, and is zeroes again in a forked child.
///
/// # Invariants
///
/// The pointer is null, or to a `T` that is never unmapped.
pub(crate) struct Wiped<T>(AtomicPtr<T>);

impl<T: Zeroed> Wiped<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// The value, if it has been made. It is async-signal-safe.
    #[inline]
    pub(crate) fn get(&self) -> Option<&T> {
        // SAFETY: by the invariant a `T` that is there stays. It is `Zeroed`, so survives a wipe.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub(crate) fn get_or_make(&self) -> Result<&T> {
        loop {
            if let Some(value) = self.get() {
                return Ok(value);
            }
            let new = Mapping::new(None, size_of::<T>(), true)
                .map_err(|error| Error::system("cannot map the library's state", &error))?;
            let (none, start) = (ptr::null_mut(), new.words().as_ptr() as *mut T);
            // SAFETY: the range is that of the new mapping, so a fork wipes nothing else.
            if unsafe { libc::madvise(start.cast(), size_of::<T>(), libc::MADV_WIPEONFORK) } != 0 {
                return Err(Error::last(
                    "cannot set MADV_WIPEONFORK on the library's state",
                ));
            }
            // INVARIANT: zeroes are a `T`, and the mapping that is published is leaked.
            let published = self.0.compare_exchange(none, start, Release, Relaxed);
            if published.is_ok() {
                mem::forget(new);
            }
        }
    }
}

/// Tells the process that made something from its descendants, without a system call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Owner {
    current: &'static AtomicU64,
    number: u64,
}

impl Owner {
    /// The calling process.
    pub(crate) fn current() -> Result<Self> {
        static CURRENT: Wiped<AtomicU64> = Wiped::new();
        // A child inherits this one, so its number is above those of all its ancestors.
        static NEXT: AtomicU64 = AtomicU64::new(1);

        let current = CURRENT.get_or_make()?;
        let _ = current.compare_exchange(0, NEXT.fetch_add(1, SeqCst), SeqCst, SeqCst);
        Ok(Self {
            current,
            number: current.load(SeqCst),
        })
    }

    #[inline]
    pub(crate) fn is_current(self) -> bool {
        self.current.load(Relaxed) == self.number
    }

    #[inline]
    pub(crate) fn check(self) -> Result<()> {
        if self.is_current() {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::WrongState,
            libc::EBADFD,
            "the monitor belongs to the process that opened it",
            "open another after the fork",
        ))
    }
}

// SPDX-License-Identifier: MIT OR Apache-2.0

//! State that a forked child does not inherit.
//!
//! The kernel wipes it, so it works for `_Fork` and raw `clone` too, which run no fork handlers.

use std::mem::size_of;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU64, Ordering::*};

use crate::{Error, ErrorKind, Result};

/// A type for which all zero bytes are a value.
///
/// # Safety
///
/// That is true, and the type holds only atomics.
pub(crate) unsafe trait Zeroed: Sync {}

// SAFETY: it is an atomic integer.
unsafe impl Zeroed for AtomicU64 {}

/// A `T` that starts as zeroes, is never freed, and is zeroes again in a forked child.
pub(crate) struct Wiped<T>(AtomicPtr<T>);

impl<T: Zeroed> Wiped<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    /// The value, if it has been made. It is async-signal-safe.
    #[inline]
    pub(crate) fn get(&self) -> Option<&T> {
        // SAFETY: the pointer is null, or to a mapping that stays for ever and holds a valid `T`.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    pub(crate) fn get_or_make(&self) -> Result<&T> {
        loop {
            if let Some(value) = self.get() {
                return Ok(value);
            }
            let size = size_of::<T>();
            // Filled now, so that a handler causes no page faults here.
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
            // SAFETY: the mapping is new, and is unmapped only if it was never shared.
            unsafe {
                let new = libc::mmap(
                    ptr::null_mut(),
                    size,
                    libc::PROT_READ | libc::PROT_WRITE,
                    flags,
                    -1,
                    0,
                );
                if new == libc::MAP_FAILED {
                    return Err(Error::last("cannot map the library's state"));
                }
                if libc::madvise(new, size, libc::MADV_WIPEONFORK) != 0 {
                    let error = Error::last("cannot set MADV_WIPEONFORK on the library's state");
                    libc::munmap(new, size);
                    return Err(error);
                }
                if self
                    .0
                    .compare_exchange(ptr::null_mut(), new.cast(), Release, Relaxed)
                    .is_err()
                {
                    libc::munmap(new, size);
                }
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

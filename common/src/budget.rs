// SPDX-License-Identifier: MIT OR Apache-2.0

//! How many more overflows a monitor may deliver. Everything here is safe in NMI.
//!
//! `perf_event_refresh` does not reach inherited events, so the module keeps this itself. Without
//! a limit the word is only read, and no CPU takes its cache line from another.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

const UNLIMITED: u64 = u64::MAX;

pub struct Budget(AtomicU64);

impl Budget {
    pub fn unlimited() -> Self {
        Self(AtomicU64::new(UNLIMITED))
    }

    pub fn set(&self, limit: Option<u64>) {
        self.0.store(limit.unwrap_or(UNLIMITED), Relaxed);
    }

    #[inline]
    pub fn is_limited(&self) -> bool {
        self.0.load(Relaxed) != UNLIMITED
    }

    /// Returns false if it is spent.
    #[inline]
    pub fn take(&self) -> bool {
        self.change(|left| left.checked_sub(1))
    }

    /// Gives back what was taken for an overflow that the owner did not hear of.
    pub fn refund(&self) {
        self.change(|left| left.checked_add(1));
    }

    fn change(&self, change: impl Fn(u64) -> Option<u64>) -> bool {
        let mut left = self.0.load(Relaxed);
        while left != UNLIMITED {
            let Some(new) = change(left) else {
                return false;
            };
            match self.0.compare_exchange_weak(left, new, Relaxed, Relaxed) {
                Ok(_) => break,
                Err(now) => left = now,
            }
        }
        true
    }
}

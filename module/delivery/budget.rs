// SPDX-License-Identifier: GPL-2.0

//! How many more overflows a monitor may deliver. Everything here is safe in NMI.
//!
//! `perf_event_refresh` does not reach inherited events, so the module keeps this itself. Without
//! a limit the word is only read, and no CPU takes its cache line from another.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

const UNLIMITED: u64 = u64::MAX;

pub(crate) struct Budget(AtomicU64);

impl Budget {
    pub(crate) fn unlimited() -> Self {
        Self(AtomicU64::new(UNLIMITED))
    }

    pub(crate) fn set(&self, limit: Option<u64>) {
        self.0.store(limit.unwrap_or(UNLIMITED), Relaxed);
    }

    #[inline]
    pub(crate) fn is_limited(&self) -> bool {
        self.0.load(Relaxed) != UNLIMITED
    }

    /// Returns false if it is spent.
    #[inline]
    pub(crate) fn take(&self) -> bool {
        !self.is_limited() || self.change(|left| left.checked_sub(1))
    }

    /// Gives back what was taken for an overflow that the owner did not hear of.
    pub(crate) fn refund(&self) {
        if self.is_limited() {
            self.change(|left| left.checked_add(1));
        }
    }

    // Its successor, `try_update`, needs Rust 1.95.
    #[allow(deprecated)]
    fn change(&self, change: impl Fn(u64) -> Option<u64>) -> bool {
        let keep_unlimited = |left| {
            if left == UNLIMITED {
                Some(left)
            } else {
                change(left)
            }
        };
        self.0
            .fetch_update(Relaxed, Relaxed, keep_unlimited)
            .is_ok()
    }
}

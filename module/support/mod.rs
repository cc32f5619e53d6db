// SPDX-License-Identifier: GPL-2.0

//! What every layer above may use: refusals, quotas, and sets that need no lock to read.

pub(crate) mod list;
pub(crate) mod presence;
pub(crate) mod quota;
pub(crate) mod refusal;
pub(crate) mod threads;

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Adds one CPU's or thread's part of a statistic to its sum.
pub(crate) fn accumulate(sum: &mut u64, part: &AtomicU64) {
    *sum = sum.wrapping_add(part.load(Relaxed));
}

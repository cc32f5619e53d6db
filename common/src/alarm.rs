// SPDX-License-Identifier: MIT OR Apache-2.0

//! Alarms: did one counter rise by a threshold within a period of another?

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Both raw counts at the start of a lane's window. Aligned, because each CPU writes its own.
#[derive(Default)]
#[repr(align(64))]
pub struct Window {
    pub watched: AtomicU64,
    pub clock: AtomicU64,
}

impl Window {
    /// Ends it at these counts, and starts the next. Returns whether it fires, or `None` if that
    /// cannot be known.
    pub fn close(
        &self,
        watched: Option<u64>,
        clock: Option<u64>,
        period: u64,
        threshold: u64,
    ) -> Option<bool> {
        let rise = |count: u64, start: &AtomicU64| count.wrapping_sub(start.swap(count, Relaxed));
        let watched = watched.map(|count| rise(count, &self.watched));
        let length = rise(clock?, &self.clock);
        // After skipped periods the window is that many times longer, and its rate is what counts.
        let periods = length.saturating_add(period / 2).checked_div(period)?;
        Some(watched? >= threshold.saturating_mul(periods.max(1)))
    }
}

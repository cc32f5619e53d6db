// SPDX-License-Identifier: GPL-2.0

//! Alarms: did one counter rise by a threshold within a period of another?

use crate::{
    config::Config,
    sys::{self, IrqOff, Peeks},
};
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use kernel::{prelude::*, sync::Arc};

/// Both raw counts at the start of a lane's window. Aligned, because each CPU writes its own.
#[derive(Default)]
#[repr(align(64))]
struct Window {
    watched: AtomicU64,
    clock: AtomicU64,
}

pub(crate) struct Alarm {
    windows: KVVec<Window>,
    peeks: Arc<Peeks>,
    counters: usize,
    watched: usize,
    /// The counter whose period is the window.
    clock: usize,
    threshold: u64,
}

impl Alarm {
    pub(crate) fn new(config: &Config, clock: usize, peeks: &Arc<Peeks>) -> Result<Option<Self>> {
        let Some((watched, threshold)) = config.alarm else {
            return Ok(None);
        };
        Ok(Some(Self {
            windows: sys::table(config.target.lanes(), |_| Ok(Window::default()))?,
            peeks: peeks.clone(),
            counters: config.specs.len(),
            watched,
            clock,
            threshold,
        }))
    }

    /// Starts `lane`'s window at a counter's raw `count`. Its event must be disabled.
    pub(crate) fn rebase(&self, lane: usize, counter: usize, count: u64) {
        match self.windows.get(lane) {
            Some(window) if counter == self.watched => window.watched.store(count, Relaxed),
            Some(window) if counter == self.clock => window.clock.store(count, Relaxed),
            _ => {}
        }
    }

    /// Ends `lane`'s window. Returns whether it fires, or `None` if that cannot be known.
    pub(crate) fn close_window(&self, lane: usize, period: u64, irq_off: &IrqOff) -> Option<bool> {
        let window = self.windows.get(lane)?;
        let rise = |counter: usize, start: &AtomicU64| {
            let cell = lane.wrapping_mul(self.counters).wrapping_add(counter);
            let count = self.peeks.peek(cell, irq_off).count()?;
            Some(count.wrapping_sub(start.swap(count, Relaxed)))
        };
        let (watched, length) = (
            rise(self.watched, &window.watched),
            rise(self.clock, &window.clock),
        );
        // After skipped periods the window is that many times longer, and its rate is what counts.
        let periods = length?
            .saturating_add(period / 2)
            .checked_div(period)?
            .max(1);
        Some(watched? >= self.threshold.saturating_mul(periods))
    }
}

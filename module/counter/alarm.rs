// SPDX-License-Identifier: GPL-2.0

//! A counter's alarm: a window for each lane, and the readings that end it.

use crate::{
    common::alarm::Window,
    config::Config,
    sys::{self, IrqOff, Peeks},
};
use core::sync::atomic::Ordering::Relaxed;
use kernel::{prelude::*, sync::Arc};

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
        let count = |counter: usize| {
            let cell = lane.wrapping_mul(self.counters).wrapping_add(counter);
            self.peeks.peek(cell, irq_off)
        };
        window.close(
            count(self.watched),
            count(self.clock),
            period,
            self.threshold,
        )
    }
}

// SPDX-License-Identifier: GPL-2.0

//! From what the events have counted to what the user is told.
//!
//! ```text
//!   running:  value = offset + raw        stopped:  value = offset
//! ```
//!
//! So start, stop and reset need only move the offsets, and events can come and go. The control
//! mutex orders the writers. A sequence count lets the target thread read without it.

use crate::{
    abi::{self, pmu_notify_value as Value},
    config::MAX_COUNTERS,
    sys::{Buffer, IrqOff},
};
use core::sync::atomic::{
    fence, AtomicBool, AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

/// A value for each counter of a monitor.
pub(crate) type Values = Buffer<Value, MAX_COUNTERS>;

/// The sum wraps, since an offset stands for a negative number while running.
#[inline]
pub(crate) fn add(a: Value, b: Value) -> Value {
    Value {
        count: a.count.wrapping_add(b.count),
        time_enabled: a.time_enabled.wrapping_add(b.time_enabled),
        time_running: a.time_running.wrapping_add(b.time_running),
        state: a.state | b.state,
        reserved: 0,
    }
}

/// What cancels `value`'s numbers.
#[inline]
fn negated(value: Value) -> Value {
    Value {
        count: value.count.wrapping_neg(),
        time_enabled: value.time_enabled.wrapping_neg(),
        time_running: value.time_running.wrapping_neg(),
        ..Value::default()
    }
}

#[derive(Default)]
struct Offset {
    count: AtomicU64,
    time_enabled: AtomicU64,
    time_running: AtomicU64,
    state: AtomicU32,
}

impl Offset {
    #[inline]
    fn get(&self) -> Value {
        Value {
            count: self.count.load(Relaxed),
            time_enabled: self.time_enabled.load(Relaxed),
            time_running: self.time_running.load(Relaxed),
            state: self.state.load(Relaxed),
            reserved: 0,
        }
    }

    #[inline]
    fn set(&self, value: Value) {
        self.count.store(value.count, Relaxed);
        self.time_enabled.store(value.time_enabled, Relaxed);
        self.time_running.store(value.time_running, Relaxed);
        self.state.store(value.state, Relaxed);
    }
}

#[inline]
fn shown(mut value: Value) -> Value {
    if value.time_running | value.count == 0 {
        value.state |= abi::PMU_NOTIFY_VALUE_NEVER_RAN;
    }
    value
}

/// The counters that have met with one mishap since they were enabled, a bit for each.
#[derive(Default)]
pub(crate) struct Marks<const STATE: u32>(AtomicU32);

/// Perf stops a throttled counter but not its clock, so its times do not show the gap.
pub(crate) type Throttled = Marks<{ abi::PMU_NOTIFY_VALUE_THROTTLED }>;

/// Perf forgets that a thread had lost its hardware counter once the thread has gone.
pub(crate) type Evicted = Marks<{ abi::PMU_NOTIFY_VALUE_EVICTED }>;

impl<const STATE: u32> Marks<STATE> {
    /// Safe in NMI.
    pub(crate) fn add(&self, counter: usize) {
        self.0.fetch_or(1u32.wrapping_shl(counter as u32), Relaxed);
    }

    pub(crate) fn clear(&self) {
        self.0.store(0, Relaxed);
    }

    /// Says so in the raw `values`.
    #[inline]
    pub(crate) fn mark(&self, values: &mut [Value]) {
        let mut counters = self.0.load(Relaxed);
        for value in values {
            if counters & 1 != 0 {
                value.state |= STATE;
            }
            counters >>= 1;
        }
    }
}

#[derive(Default)]
pub(crate) struct Totals {
    /// Odd while a writer is at work.
    sequence: AtomicU32,
    running: AtomicBool,
    offsets: [Offset; MAX_COUNTERS],
}

impl Totals {
    #[inline]
    pub(crate) fn is_running(&self) -> bool {
        self.running.load(Relaxed)
    }

    /// Turns raw values into the user's. The caller holds the mutex, or is in `unless_changed`.
    #[inline]
    pub(crate) fn show(&self, values: &mut [Value]) {
        let running = self.is_running();
        for (value, offset) in values.iter_mut().zip(&self.offsets) {
            *value = shown(if running {
                add(offset.get(), *value)
            } else {
                offset.get()
            });
        }
    }

    /// What `read` gives, or `None` if a writer has come between.
    #[inline]
    pub(crate) fn unless_changed<T>(&self, read: impl FnOnce() -> Option<T>) -> Option<T> {
        let before = self.sequence.load(Acquire);
        let result = read()?;
        fence(Acquire);
        (self.sequence.load(Relaxed) == before & !1).then_some(result)
    }

    /// Interrupts are off so that a reader never waits long.
    #[inline]
    fn write(&self, _irq_off: &IrqOff, change: impl FnOnce()) {
        let before = self.sequence.load(Relaxed);
        self.sequence.store(before.wrapping_add(1), Relaxed);
        fence(Release);
        change();
        self.sequence.store(before.wrapping_add(2), Release);
    }

    /// Counts on from `raw`: from zero if `reset`, else from where it stopped.
    #[inline]
    pub(crate) fn start(&self, raw: &[Value], reset: bool, irq_off: &IrqOff) {
        self.write(irq_off, || {
            for (raw, offset) in raw.iter().zip(&self.offsets) {
                let so_far = if reset {
                    Value::default()
                } else {
                    offset.get()
                };
                offset.set(add(so_far, negated(*raw)));
            }
            self.running.store(true, Relaxed);
        });
    }

    /// Stops at the raw `values`, and turns them into the user's.
    #[inline]
    pub(crate) fn stop(&self, values: &mut [Value], irq_off: &IrqOff) {
        self.write(irq_off, || {
            for (value, offset) in values.iter_mut().zip(&self.offsets) {
                let total = add(offset.get(), *value);
                offset.set(total);
                *value = shown(total);
            }
            self.running.store(false, Relaxed);
        });
    }

    pub(crate) fn reset(&self, raw: &[Value]) {
        IrqOff::with(|irq_off| {
            if self.is_running() {
                self.start(raw, true, irq_off);
            } else {
                let zero = |offset: &Offset| offset.set(Value::default());
                self.write(irq_off, || self.offsets.iter().for_each(zero));
            }
        });
    }

    /// Notes, if running, that a counter has missed a thread or a CPU.
    pub(crate) fn mark_incomplete(&self, counter: usize) {
        let gap = Value {
            state: abi::PMU_NOTIFY_VALUE_INCOMPLETE,
            ..Value::default()
        };
        self.keep(counter, gap);
    }

    /// Keeps, if running, what will no longer be part of a counter's raw value.
    pub(crate) fn keep(&self, counter: usize, value: Value) {
        if let (true, Some(offset)) = (self.is_running(), self.offsets.get(counter)) {
            IrqOff::with(|irq_off| self.write(irq_off, || offset.set(add(offset.get(), value))));
        }
    }
}

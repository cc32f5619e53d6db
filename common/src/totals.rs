// SPDX-License-Identifier: MIT OR Apache-2.0

//! From what the events have counted to what the user is told.
//!
//! ```text
//!   running:  value = offset + raw        stopped:  value = offset
//! ```
//!
//! So start, stop and reset need only move the offsets, and events can come and go. The control
//! mutex orders the writers. A sequence count lets the target thread read without it.

use super::abi::{self, pmu_notify_value as Value};
use core::marker::PhantomData;
use core::sync::atomic::{
    fence, AtomicBool, AtomicU32, AtomicU64,
    Ordering::{Acquire, Relaxed, Release},
};

/// The sum wraps, since an offset stands for a negative number while running.
#[inline]
pub fn add(a: Value, b: Value) -> Value {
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
pub struct Marks<const STATE: u32>(AtomicU32);

/// Perf stops a throttled counter but not its clock, so its times do not show the gap.
pub type Throttled = Marks<{ abi::PMU_NOTIFY_VALUE_THROTTLED }>;

/// Perf forgets that a thread had lost its hardware counter once the thread has gone.
pub type Evicted = Marks<{ abi::PMU_NOTIFY_VALUE_EVICTED }>;

impl<const STATE: u32> Marks<STATE> {
    /// Safe in NMI.
    pub fn add(&self, counter: usize) {
        self.0.fetch_or(1u32.wrapping_shl(counter as u32), Relaxed);
    }

    pub fn clear(&self) {
        self.0.store(0, Relaxed);
    }

    /// What to add to the state of a counter's raw value.
    #[inline]
    pub fn state(&self, counter: usize) -> u32 {
        (self.0.load(Relaxed).wrapping_shr(counter as u32) & 1).wrapping_mul(STATE)
    }
}

/// A writer shows an `IrqOff`, as proof that no reader can interrupt it and wait for ever.
pub struct Totals<IrqOff> {
    /// Odd while a writer is at work.
    sequence: AtomicU32,
    running: AtomicBool,
    offsets: [Offset; abi::PMU_NOTIFY_MAX_COUNTERS as usize],
    _proof: PhantomData<fn(&IrqOff)>,
}

impl<IrqOff> Default for Totals<IrqOff> {
    fn default() -> Self {
        Self {
            sequence: AtomicU32::new(0),
            running: AtomicBool::new(false),
            offsets: Default::default(),
            _proof: PhantomData,
        }
    }
}

impl<IrqOff> Totals<IrqOff> {
    #[inline]
    pub fn is_running(&self) -> bool {
        self.running.load(Relaxed)
    }

    /// Turns a raw value into the user's. The caller holds the mutex, or is in `consistently`.
    #[inline]
    pub fn show(&self, counter: usize, raw: Value) -> Value {
        let offset = self.offsets[counter % self.offsets.len()].get();
        shown(if self.is_running() {
            add(offset, raw)
        } else {
            offset
        })
    }

    /// Runs `read` until no writer has come between.
    #[inline]
    pub fn consistently<T>(&self, mut read: impl FnMut() -> T) -> T {
        loop {
            let before = self.sequence.load(Acquire);
            let result = read();
            fence(Acquire);
            if self.sequence.load(Relaxed) == before & !1 {
                return result;
            }
        }
    }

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
    pub fn start(&self, raw: &[Value], reset: bool, irq_off: &IrqOff) {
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
    pub fn stop(&self, values: &mut [Value], irq_off: &IrqOff) {
        self.write(irq_off, || {
            for (value, offset) in values.iter_mut().zip(&self.offsets) {
                let total = add(offset.get(), *value);
                offset.set(total);
                *value = shown(total);
            }
            self.running.store(false, Relaxed);
        });
    }

    pub fn reset(&self, raw: &[Value], irq_off: &IrqOff) {
        if self.is_running() {
            self.start(raw, true, irq_off);
        } else {
            let zero = |offset: &Offset| offset.set(Value::default());
            self.write(irq_off, || self.offsets.iter().for_each(zero));
        }
    }

    /// Notes, if running, that a counter has missed a thread or a CPU.
    pub fn mark_incomplete(&self, counter: usize, irq_off: &IrqOff) {
        let gap = Value {
            state: abi::PMU_NOTIFY_VALUE_INCOMPLETE,
            ..Value::default()
        };
        self.keep(counter, gap, irq_off);
    }

    /// Keeps, if running, what will no longer be part of a counter's raw value.
    pub fn keep(&self, counter: usize, value: Value, irq_off: &IrqOff) {
        if let (true, Some(offset)) = (self.is_running(), self.offsets.get(counter)) {
            self.write(irq_off, || offset.set(add(offset.get(), value)));
        }
    }
}

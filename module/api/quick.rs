// SPDX-License-Identifier: GPL-2.0

//! Read, start and stop, for a thread that only counts one event of its own.
//!
//! That is the common case, and whatever these calls cost ends up in the user's numbers. With one
//! counter the value stays in registers, and unless `TIMED` no clock is read. Each call either does
//! all that the general one would, or changes nothing and returns `None`, so that the general one
//! runs and gives any refusal.

use crate::{
    abi::{self, pmu_notify_call, pmu_notify_counts, pmu_notify_value as Value},
    api::ioctl::VALUES,
    common::ring::{pair, WORD},
    counter::{group::Group, totals::untimed},
    monitor::Monitor,
    sys::{IrqOff, User},
};
use core::{mem::size_of, slice};
use kernel::prelude::*;

/// The first word of an argument that is a `T` and has no flags.
const fn plain<T>() -> u64 {
    pair(size_of::<T>() as u32, 0)
}

/// Untimed, `running` stands in for the time: all that is asked of it is whether it has risen.
#[inline(always)]
fn raw<const TIMED: bool>(group: &Group, running: u64, irq_off: &IrqOff) -> Option<Value> {
    if TIMED {
        return group.parts.peeks.read_own(0, irq_off);
    }
    Some(Value {
        count: group.parts.peeks.count_own(0, irq_off)?,
        time_running: running,
        ..Value::default()
    })
}

#[inline(always)]
fn put<const TIMED: bool>(user: User, value: Value) -> Result {
    let value = if TIMED { value } else { untimed(value) };
    user.at(VALUES).put_value(value)
}

#[inline(always)]
pub(crate) fn read<const TIMED: bool>(monitor: &Monitor, user: User) -> Option<Result> {
    (user.word_or_zero() == plain::<pmu_notify_counts>()).then_some(())?;
    let value = IrqOff::with(
        #[inline(always)]
        |irq_off| {
            let group = &monitor.session(irq_off)?.group;
            group.totals.unless_changed(|| {
                let raw = raw::<TIMED>(group, 0, irq_off)?;
                // One that is not counting may never have run, and must say so.
                let counting = raw.state == 0 && (!TIMED || raw.time_running != 0);
                group.totals.running_value(raw, TIMED).filter(|_| counting)
            })
        },
    )?;
    put::<TIMED>(user, value).ok().map(Ok)
}

#[inline(always)]
pub(crate) fn start<const TIMED: bool>(monitor: &Monitor, user: User) -> Option<Result> {
    const RESET: u64 = pair(0, abi::PMU_NOTIFY_START_RESET);
    let word = user.word_or_zero();
    (word & !RESET == plain::<pmu_notify_call>()).then_some(())?;
    monitor.snapshot(
        false,
        #[inline(always)]
        |group, irq_off| {
            let raw = raw::<TIMED>(group, 0, irq_off).filter(|raw| raw.state == 0)?;
            group.totals.start(&[raw], word & RESET != 0, irq_off);
            Some(Ok(()))
        },
    )
}

#[inline(always)]
pub(crate) fn stop<const TIMED: bool>(monitor: &Monitor, user: User) -> Option<Result> {
    (user.word_or_zero() == plain::<pmu_notify_counts>()).then_some(())?;
    // A stop cannot be undone, so see first that the pages for its result are writable.
    user.at(VALUES).put_word(0).ok()?;
    let last = VALUES + size_of::<Value>() - WORD;
    user.at(last).put_word(0).ok()?;
    let value = monitor.snapshot(
        true,
        #[inline(always)]
        |group, irq_off| {
            let mut value = raw::<TIMED>(group, 1, irq_off)?;
            group.totals.stop(slice::from_mut(&mut value), irq_off);
            Some(value)
        },
    )?;
    Some(put::<TIMED>(user, value))
}

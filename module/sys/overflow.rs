// SPDX-License-Identifier: GPL-2.0

//! The overflow callback, and what is safe to do in it.
//!
//! It may run in an NMI, in a fault handler or under the runqueue lock. An [`Overflow`] therefore
//! offers nothing that locks, allocates or sleeps.

use super::{shared::Header, Buffer, Foreign, IrqOff, Shared, Task};
use crate::{abi, counter::Counter};
use core::ptr::NonNull;

unsafe extern "C" {
    safe fn pmn_context_may_lock() -> bool;
    safe fn pmn_is_user_address(address: u64) -> bool;
    fn pmn_overflow_postpone(event: *mut Foreign, events: u64);
    fn pmn_kernel_stack(frames: *mut u64, room: u32) -> u32;
    safe fn pmn_user_frame(ip: &mut u64, frame: &mut u64) -> bool;
    safe fn pmn_user_caller(ip: &mut u64, frame: &mut u64) -> bool;
}

/// One run of the callback.
///
/// # Invariants
///
/// It exists only during that run, on its CPU, with interrupts off. The pointers are the current
/// task and the event that overflowed.
#[repr(C)]
pub(crate) struct Overflow {
    pub(crate) ip: u64,
    /// The event's data address, or 0.
    pub(crate) address: u64,
    /// In the initial pid namespace.
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) cpu: u32,
    /// `PMU_NOTIFY_SAMPLE_*` and `EXITING`.
    pub(crate) flags: u32,
    task: NonNull<Task>,
    event: *mut Foreign,
}

impl Overflow {
    /// The task has begun to exit.
    pub(crate) const EXITING: u32 = 1 << 31;

    /// Whether the PMU's driver restarts a throttled counter at once.
    pub(crate) const IGNORES_THROTTLING: bool = cfg!(CONFIG_RISCV);

    #[inline(always)]
    pub(crate) fn task(&self) -> &Task {
        // SAFETY: By the invariant, it is the current task.
        unsafe { self.task.as_ref() }
    }

    #[inline(always)]
    pub(crate) fn in_kernel(&self) -> bool {
        self.flags & abi::PMU_NOTIFY_SAMPLE_KERNEL != 0
    }

    /// Whether spinlocks may be taken: user mode holds none.
    #[inline]
    pub(crate) fn may_lock(&self) -> bool {
        !self.in_kernel() && pmn_context_may_lock()
    }

    /// Lets `events` more pass before a hardware counter calls back again.
    pub(crate) fn postpone(&self, events: u64) {
        // SAFETY: By the invariant; the driver uses the field only on this CPU.
        unsafe { pmn_overflow_postpone(self.event, events) };
    }

    /// Replaces `frames` with the kernel's stack, from `ip` outwards. Returns whether it is whole.
    pub(crate) fn kernel_stack<const N: usize>(&self, frames: &mut Buffer<u64, N>) -> bool {
        // SAFETY: The shim writes at most `N` frames, and returns how many.
        unsafe { frames.refill(|room| pmn_kernel_stack(room, N as u32) as usize) };
        let whole = frames.len() < N;
        // The unwinder starts in this callback. If it never got to `ip`, only that is known.
        let Some(start) = frames.iter().position(|frame| *frame == self.ip) else {
            frames.clear();
            frames.push(self.ip);
            return false;
        };
        frames.remove_first(start);
        whole
    }

    /// Where the task is in user mode, and then its callers by their frame pointers. A frame that
    /// is not in memory, or that does not lie above the last, ends the walk.
    pub(crate) fn user_stack(&self) -> impl Iterator<Item = u64> + '_ {
        let (mut ip, mut frame) = (0, 0);
        let first = pmn_user_frame(&mut ip, &mut frame).then_some(ip);
        let mut floor = 0;
        let callers = core::iter::from_fn(move || {
            let plausible = frame > floor && frame % 8 == 0;
            floor = frame;
            (plausible && pmn_user_caller(&mut ip, &mut frame) && ip != 0).then_some(ip)
        });
        first.into_iter().chain(callers)
    }
}

pub(crate) fn is_user_address(address: u64) -> bool {
    pmn_is_user_address(address)
}

/// # Safety
///
/// `counter` must be the context of the event that overflowed, and interrupts must be off.
#[no_mangle]
unsafe extern "C" fn pmn_on_overflow(counter: *mut Header, overflow: &Overflow) {
    // SAFETY: `Event::new` made this the context, and the event holds a reference until it is
    // released. Perf calls back with preemption off, so a grace period then outlasts this call.
    let counter = unsafe { Shared::<Counter>::borrow_raw(counter) };
    // SAFETY: The shim has turned interrupts off around this call.
    counter.overflow(overflow, &unsafe { IrqOff::assume() });
}

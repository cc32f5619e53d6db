// SPDX-License-Identifier: GPL-2.0

//! The overflow callback, and what is safe to do in it.
//!
//! It may run in an NMI, in a fault handler or under the runqueue lock. An [`Overflow`] therefore
//! offers nothing that locks, allocates or sleeps.

use super::{Buffer, Foreign, Instance, IrqOff, Shared, Task};
use crate::{abi, counter::overflow::Counter};
use core::ptr::NonNull;

unsafe extern "C" {
    safe fn pmn_context_may_lock() -> bool;
    safe fn pmn_is_user_address(address: u64) -> bool;
    fn pmn_overflow_postpone(event: super::event::Raw, events: u64);
    fn pmn_kernel_stack(frames: *mut u64, room: u32) -> u32;
    fn pmn_interrupted_ip(regs: NonNull<Foreign>) -> u64;
    fn pmn_user_regs_saved(regs: NonNull<Foreign>) -> Saved;
    safe fn pmn_user_frame(ip: &mut u64, frame: &mut u64) -> bool;
    safe fn pmn_user_caller(ip: &mut u64, frame: &mut u64) -> bool;
}

/// How many of its user registers a task has saved since it last entered the kernel.
#[repr(u32)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Saved {
    Nothing,
    // Only the shim makes it.
    #[allow(dead_code)]
    Ip,
    All,
}

/// One run of the callback.
///
/// # Invariants
///
/// It exists only during that run, on its CPU, with interrupts off. The pointers are the current
/// task, the event that overflowed and the registers that perf gave.
#[repr(C)]
pub(crate) struct Overflow {
    pub(crate) ip: u64,
    /// The event's data address, or 0.
    pub(crate) address: u64,
    /// In the initial pid namespace.
    pub(crate) pid: u32,
    pub(crate) tid: u32,
    pub(crate) cpu: u32,
    /// `PMU_NOTIFY_SAMPLE_*` and `PRIVATE`.
    pub(crate) flags: u32,
    task: NonNull<Task>,
    event: super::event::Raw,
    regs: NonNull<Foreign>,
}

impl Overflow {
    /// The task is running a virtual machine, as the kernel's own accounting of time sees it.
    /// Perf's view of that is not exported.
    pub(crate) const IN_GUEST: u32 = 1 << 29;
    /// The event's notes hold a pause, which is therefore over.
    pub(crate) const RESUMED: u32 = 1 << 30;
    /// The task has begun to exit.
    pub(crate) const EXITING: u32 = 1 << 31;
    /// The flags that are not the ABI's.
    pub(crate) const PRIVATE: u32 = Self::IN_GUEST | Self::RESUMED | Self::EXITING;

    /// Whether the PMU's driver restarts a throttled counter at once.
    pub(crate) const IGNORES_THROTTLING: bool = cfg!(CONFIG_RISCV);

    #[inline(always)]
    pub(crate) fn task(&self) -> &Task {
        // SAFETY: By the invariant, it is the current task.
        unsafe { self.task.as_ref() }
    }

    pub(crate) fn instance(&self) -> Instance<'_> {
        // SAFETY: Only our events have this callback, and perf frees none that is in it.
        unsafe { Instance::new(self.event) }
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
        // The unwinder starts in this callback. A precise IP is not on the stack, and takes the
        // place of the one that was interrupted a few instructions later.
        let find = |ip| frames.iter().position(|frame| *frame == ip);
        // SAFETY: The registers last as long as the callback.
        let interrupted = || find(unsafe { pmn_interrupted_ip(self.regs) });
        let Some(start) = find(self.ip).or_else(interrupted) else {
            frames.clear();
            frames.push(self.ip);
            return false;
        };
        frames.remove_first(start);
        if let Some(first) = frames.first_mut() {
            *first = self.ip;
        }
        whole
    }

    pub(super) fn saved(&self) -> Saved {
        // SAFETY: The registers last as long as the callback, and the shim returns a `Saved`.
        unsafe { pmn_user_regs_saved(self.regs) }
    }

    /// Where the task is in user mode, if it has been there and that can be known.
    pub(crate) fn user_ip(&self) -> Option<u64> {
        if !self.in_kernel() {
            return Some(self.ip);
        }
        let mut ip = 0;
        let known = self.saved() != Saved::Nothing && pmn_user_frame(&mut ip, &mut 0);
        // A `sysenter` saves 0 at first.
        (known && ip != 0).then_some(ip)
    }

    /// Adds `user_ip`, and then its callers by their frame pointers. A frame that is not in memory,
    /// or that does not lie above the last, ends the walk. Returns false if it is cut short.
    pub(crate) fn add_user_stack<const N: usize>(&self, frames: &mut Buffer<u64, N>) -> bool {
        let (mut ip, mut frame) = (0, 0);
        if !pmn_user_frame(&mut ip, &mut frame) {
            return true;
        }
        let mut floor = 0;
        let mut callers = core::iter::from_fn(move || {
            let plausible = frame > floor && frame % 8 == 0;
            floor = frame;
            (plausible && pmn_user_caller(&mut ip, &mut frame) && ip != 0).then_some(ip)
        });
        self.user_ip().is_some_and(|first| frames.push(first))
            && self.saved() == Saved::All
            && callers.all(|caller| frames.push(caller))
    }
}

pub(crate) fn is_user_address(address: u64) -> bool {
    pmn_is_user_address(address)
}

/// # Safety
///
/// `counter` must be the context of the event that overflowed, and interrupts must be off.
#[no_mangle]
unsafe extern "C" fn pmn_on_overflow(counter: *mut core::ffi::c_void, overflow: &Overflow) {
    // SAFETY: `Event::new` made this the context, and the event holds a reference until it is
    // released. Perf calls back with preemption off, so a grace period then outlasts this call.
    let counter = unsafe { Shared::<Counter>::borrow_raw(counter) };
    // SAFETY: The shim has turned interrupts off around this call.
    counter.overflow(overflow, &unsafe { IrqOff::assume() });
}

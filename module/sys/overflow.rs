// SPDX-License-Identifier: GPL-2.0

//! The overflow callback, and what is safe to do in it.
//!
//! It may run in an NMI, in a fault handler or under the runqueue lock. An [`Overflow`] therefore
//! offers nothing that locks, allocates or sleeps.

use super::{
    ffi::{self, pmn_saved as Saved},
    stack,
    upcalls::Overflows,
    Buffer, Instance, IrqOff, Shared, Task, User,
};
use crate::abi;
use crate::common::link::{Block, Isa, Link};
use core::{ffi::c_void, mem::size_of, ops::Deref};

/// What an event calls back.
pub(crate) trait OverflowHandler: Send + Sync + 'static {
    /// Runs in any context up to NMI.
    fn overflow(&self, overflow: &Overflow, irq_off: &IrqOff);
    /// The current task is about to exit, or `execs`, and has this instance. Interrupts are off.
    fn part_with(&self, instance: Instance<'_>, execs: bool);
}

/// One run of the callback.
///
/// # Invariants
///
/// It exists only during that run, on its CPU, with interrupts off. The pointers are the current
/// task, the event that overflowed and the registers that perf gave.
#[repr(transparent)]
pub(crate) struct Overflow(ffi::pmn_overflow);

impl Deref for Overflow {
    type Target = ffi::pmn_overflow;

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl Overflow {
    /// The task is running a virtual machine, as the kernel's own accounting of time sees it.
    /// Perf's view of that is not exported.
    pub(crate) const IN_GUEST: u32 = ffi::PMN_OVERFLOW_IN_GUEST;
    /// The event's notes hold a pause, which is therefore over.
    pub(crate) const RESUMED: u32 = ffi::PMN_OVERFLOW_RESUMED;
    /// The task has begun to exit.
    pub(crate) const EXITING: u32 = ffi::PMN_OVERFLOW_EXITING;
    /// The flags that are not the ABI's.
    pub(crate) const PRIVATE: u32 = Self::IN_GUEST | Self::RESUMED | Self::EXITING;

    /// Whether the PMU's driver restarts a throttled counter at once.
    pub(crate) const IGNORES_THROTTLING: bool = cfg!(CONFIG_RISCV);

    #[inline]
    pub(crate) fn task(&self) -> &Task {
        // SAFETY: The invariant makes it the current task, which is alive.
        unsafe { Task::from_raw(self.0.task) }
    }

    pub(crate) fn instance(&self) -> Instance<'_> {
        // SAFETY: Only our events have this callback, and perf frees none that is in it.
        unsafe { Instance::new(self.event) }
    }

    #[inline]
    pub(crate) fn in_kernel(&self) -> bool {
        self.flags & abi::PMU_NOTIFY_SAMPLE_KERNEL != 0
    }

    /// Whether it has come in the work of a probe: ftrace's, or this module's.
    pub(crate) fn is_in_a_probe(&self) -> bool {
        self.in_kernel() && ffi::pmn_is_probing(self.ip)
    }

    /// Whether spinlocks may be taken: user mode holds none.
    #[inline]
    pub(crate) fn may_lock(&self) -> bool {
        !self.in_kernel() && !cfg!(CONFIG_PREEMPT_RT) && self.in_nmi == 0
    }

    /// Lets `events` more pass before a hardware counter calls back again.
    pub(crate) fn postpone(&self, events: u64) {
        // SAFETY: The invariant puts us in the event's callback, on the only CPU that uses the field.
        unsafe { ffi::pmn_event_postpone(self.event, events) };
    }

    /// Replaces `frames` with the kernel's stack, from `ip` outwards. Returns whether it is whole.
    pub(crate) fn kernel_stack<const N: usize>(&self, frames: &mut Buffer<u64, N>) -> bool {
        // A precise IP is not on the stack, and takes the place of the one that was interrupted a
        // few instructions later.
        // SAFETY: The registers last as long as the callback.
        let interrupted = || unsafe { ffi::pmn_interrupted_ip(self.regs) };
        let mut whole = stack::from(self.ip, 0, interrupted, frames);
        // SAFETY: The registers last as long as the callback.
        let link = || unsafe { ffi::pmn_link_register(self.regs) };
        // The unwinder hides the trampolines of probes on returns, so this must too.
        let is_caller = |isa: Isa| {
            isa.judge(self.ip, link(), kernel_code) == Link::Caller
                && isa.follows_call(link(), kernel_code)
        };
        if Isa::NATIVE.is_some_and(is_caller) {
            whole &= frames.push(0);
            if let Some(callers @ [_, ..]) = frames.get_mut(1..) {
                // Each moves outwards by one.
                let shift = |inner, caller: &mut u64| core::mem::replace(caller, inner);
                callers.iter_mut().fold(link(), shift);
            }
        }
        whole
    }

    pub(super) fn saved(&self) -> Saved {
        // SAFETY: The registers last as long as the callback.
        unsafe { ffi::pmn_user_regs_saved(self.regs) }
    }

    /// Where the task is in user mode, if it has been there and that can be known.
    pub(crate) fn user_ip(&self) -> Option<u64> {
        if !self.in_kernel() {
            return Some(self.ip);
        }
        let regs = ffi::pmn_user_regs();
        // A `sysenter` saves 0 at first.
        (regs.from_user && regs.ip != 0 && self.saved() != Saved::Nothing).then_some(regs.ip)
    }

    /// Adds `user_ip`, and then its callers by the link register and the frame pointers. A frame
    /// that is not in memory, or that does not lie above the last, ends the walk. Returns false if
    /// it is cut short.
    pub(crate) fn add_user_stack<const N: usize>(&self, frames: &mut Buffer<u64, N>) -> bool {
        /// Where a frame's saved frame pointer and return address lie, before its frame pointer.
        const OFFSET: u64 = if cfg!(CONFIG_RISCV) { 16 } else { 0 };
        let regs = ffi::pmn_user_regs();
        if !regs.from_user {
            return true;
        }
        let (mut frame, mut floor) = (regs.frame, 0);
        let code = |address| User::new(address).peek();
        let leafs_caller = Isa::NATIVE.and_then(|isa| match isa.judge(regs.ip, regs.link, code) {
            Link::Stale => None,
            Link::Caller => Some(regs.link),
            Link::CallerWithFrame => {
                let [_, above] = User::new(frame.wrapping_sub(OFFSET)).peek()?;
                // Otherwise it is a whole frame, which the function has begun to undo.
                (above != regs.link).then(|| {
                    frame = above;
                    regs.link
                })
            }
        });
        let framed = core::iter::from_fn(move || {
            if frame <= floor || frame % 8 != 0 {
                return None;
            }
            let [above, ip] = User::new(frame.wrapping_sub(OFFSET)).peek()?;
            (floor, frame) = (frame, above);
            #[cfg(CONFIG_ARM64)]
            let ip = ffi::pmn_strip_signature(ip);
            (ip != 0).then_some(ip)
        });
        let mut callers = leafs_caller.into_iter().chain(framed);
        self.user_ip().is_some_and(|first| frames.push(first))
            && self.saved() == Saved::All
            && callers.all(|caller| frames.push(caller))
    }
}

fn kernel_code(address: u64) -> Option<Block> {
    let (mut block, address) = (Block::default(), address as *const c_void);
    // SAFETY: The kernel catches a fault at the address, and `block` has that size.
    let status = unsafe {
        ffi::copy_from_kernel_nofault(block.as_mut_ptr().cast(), address, size_of::<Block>())
    };
    (status == 0).then_some(block)
}

pub(crate) fn is_user_address(address: u64) -> bool {
    ffi::pmn_is_user_address(address)
}

/// # Safety
///
/// `handler` must be the context of the event that is overflowing, `overflow` must tell of that, and
/// interrupts must be off.
#[no_mangle]
pub(super) unsafe extern "C" fn pmn_on_overflow(
    handler: *mut c_void,
    overflow: *const ffi::pmn_overflow,
) {
    // SAFETY: `Event::new` made this the context, and the event holds a reference until it is
    // released. Perf calls back with preemption off, so a grace period then outlasts this call.
    let handler = unsafe { Shared::<Overflows>::borrow_raw(handler) };
    // SAFETY: The shim has filled the struct in, and turned interrupts off around this call.
    // INVARIANT: The handler cannot keep the borrow.
    let (overflow, irq_off) = unsafe { (&*overflow.cast(), IrqOff::assume()) };
    OverflowHandler::overflow(handler, overflow, &irq_off);
}
